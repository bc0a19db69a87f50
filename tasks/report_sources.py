"""Which task gives each result of a report."""

from typing import Any, NamedTuple

from analysis.errors import AnalysisError, suggestion
from analysis.systematics import shape_systematics
from tasks import checks, fit, limits
from tasks.base import Task
from tasks.bins import BuildHistograms, ClusterScores
from tasks.checks import EvaluateScores
from tasks.control_plots import CompareDistributions
from tasks.core.fit_options import parse_list
from tasks.core.workflow import Workflow
from tasks.cross_sections import MeasureCrossSections
from tasks.measure import MeasureParameters
from tasks.parts import CompareParts, SummariseWorkspace
from tasks.scan import BiasTestSplit, KScan
from tasks.selection import SelectEvents
from tasks.signals import FitStrengths, ScanHypotheses
from tasks.training import CompareClassifiers, TrainClassifier, training_task


class Source(NamedTuple):
    """The task that gives one of the report's results, and the key of that result if it has several outputs."""

    task: Task
    key: str | None = None

    def target(self) -> Any:
        outputs = self.task.merged_output() if isinstance(self.task, Workflow) else self.task.output()
        return outputs[self.key] if self.key else outputs


Sources = dict[str, Source]
"""By the name of a field of `Results` or `WorkspaceResults` in `analysis.report.results`."""


def sources_of_analysis(report: Any) -> Sources:
    """Return the sources of the report on the configuration's analysis."""
    return _event_sources(report) | _fit_sources(report) | _classifier_sources(report) | _further_sources(report)


def sources_of_workspace(report: Any) -> Sources:
    """Return the sources of the report on a workspace or a combination."""
    summarising = SummariseWorkspace.req(report, poi="")
    sources = _fit_sources(report) | {"workspace_yields": Source(summarising)}
    if report.is_put_together:
        sources["combination"] = Source(summarising.combining(), "combination")
    if report.by or (len(report.analysis_names) > 1 and "measured" not in sources):
        sources["compatibility"] = _parts_source(report)
    return sources


def _parts_source(report: Any) -> Source:
    return Source(CompareParts.req(report, poi="", confidence_level=0.0))


def _event_sources(report: Any) -> Sources:
    sources = {
        "cutflow": Source(SelectEvents.req(report, dataset="", unblind=report.unblind), "cutflow"),
        "binning": Source(ClusterScores.req(report)),
        "histograms": Source(BuildHistograms.req(report), "histograms"),
        "totals": Source(checks.SummariseYields.req(report)),
    }
    if not report.analysis.parameters:
        sources["best_bins"] = Source(checks.DescribeBins.req(report))
    return sources


def _fit_sources(report: Any) -> Sources:
    predictions = _parameters_of_interest(report)
    sources = _measurement_sources(report, predictions) if predictions or report.poi else _search_sources(report)
    poi = next(iter(parse_list(report.poi)), "")
    return sources | {
        "impacts": Source(fit.ComputeImpacts.req(report, poi=poi)),
        "breakdown": Source(fit.ComputeBreakdown.req(report, poi=poi)),
        "goodness_of_fit": Source(limits.GoodnessOfFit.req(report, poi="")),
        "parameters": Source(fit.FitParameters.req(report, poi="")),
    }


def _parameters_of_interest(report: Any) -> dict[str, float]:
    """Return the prediction for each parameter that the configuration or a file declares. A search has none."""
    predictions: dict[str, float] = {}
    if not report.workspace:
        predictions = {name: parameter.value for name, parameter in report.analysis.parameters.items()}
    for name, file in report.file_inputs.items():
        from analysis.inference.models.spec import predicted_values, read_spec

        try:
            workspace = file.load()
            read_spec(workspace, needs_poi=False)
        except AnalysisError as error:
            raise AnalysisError(f"{report.files[name]}: {error}") from error
        predictions = predicted_values(workspace) | predictions
    return predictions


def _measurement_sources(report: Any, predictions: dict[str, float]) -> Sources:
    """Return the sources of a report on parameters of interest, which have these predictions."""
    undeclared = [name for name in parse_list(report.poi) if name not in predictions]
    if undeclared and not report.files:
        hint = suggestion(undeclared[0], predictions)
        raise AnalysisError(f"--poi {undeclared[0]}: the configuration's 'parameters' have no such entry{hint}")

    # A datacard cannot say which of its free parameters are of interest, so --poi adds to those that are declared.
    names = ",".join([*predictions, *undeclared]) if undeclared else ""
    sources = {"measured": Source(MeasureParameters.req(report, poi=names))}
    if report.workspace:
        injected = ",".join(f"{name}={value!r}" for name, value in predictions.items()) or "1"
        sources["expected_measurement"] = Source(MeasureParameters.req(report, poi=names, inject=injected))
    elif report.unblind:
        sources["expected_measurement"] = Source(MeasureParameters.req(report, poi=names, unblind=False))
    if report.files:
        return sources

    if report.analysis.truth_bins:
        sources["cross_sections"] = Source(MeasureCrossSections.req(report), "record")
    if "mu" in predictions:
        sources["limit"] = Source(limits.ComputeLimit.req(report, poi="", confidence_level=0.0))
    return sources


def _search_sources(report: Any) -> Sources:
    is_measurement = not report.files and report.analysis.plots.measurement
    injected = "1" if is_measurement and not report.unblind else ""
    # A measurement's page shows no limit or significance, so they are not worth any toys.
    calculator = "asymptotic" if is_measurement else report.calculator
    return {
        "limit": Source(limits.ComputeLimit.req(report, confidence_level=0.0, calculator=calculator)),
        "significance": Source(limits.ComputeSignificance.req(report, calculator=calculator)),
        "best_fit": Source(fit.FitSignalStrength.req(report, inject=injected)),
    }


def _classifier_sources(report: Any) -> Sources:
    config = report.analysis
    sources = {}
    if config.classifier.gives_scores:
        sources["performance"] = Source(EvaluateScores.req(report))
        if not config.frozen:  # a frozen analysis can choose no other bins
            sources |= _binning_sources(report)
    training = training_task(report)
    if training:
        sources["training"] = Source(training, "training")
    if isinstance(training, TrainClassifier):
        sources["checks"] = Source(checks.CheckClassifier.req(report))
    if report.compare or config.comparison:
        sources["comparison"] = Source(CompareClassifiers.req(report), "result")
    return sources


def _binning_sources(report: Any) -> Sources:
    """The report's own bins are always tested for a bias. Other bins take long, and are studied only on request."""
    sections = report.analysis.model_fields_set
    scans = report.scan or "scan" in sections
    only_k = not (scans or "bias_test" in sections)
    sources = {"bias": Source(BiasTestSplit.req(report, only_k=only_k), "result")}
    if scans:
        sources["scan"] = Source(KScan.req(report), "result")
    return sources


def _further_sources(report: Any) -> Sources:
    config = report.analysis
    sources = {}
    if not config.parameters:
        sources["injection"] = Source(fit.InjectSignal.req(report, toys=0))
    if report.by:
        sources["compatibility"] = _parts_source(report)
    if config.plots.control_plots:
        sources["distributions"] = Source(CompareDistributions.req(report))
    if config.plots.templates != 0 and shape_systematics(config):
        sources["templates"] = Source(checks.CompareTemplates.req(report))
    if config.hypotheses:
        sources["hypotheses"] = Source(ScanHypotheses.req(report))
    if config.strengths:
        sources["strengths"] = Source(FitStrengths.req(report))
    return sources
