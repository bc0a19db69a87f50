"""Which task gives each result of a report."""

from typing import Any, NamedTuple

from analysis.systematics import shape_systematics
from tasks import checks, fit, limits
from tasks.base import Task
from tasks.bins import BuildHistograms, ClusterScores
from tasks.checks import EvaluateScores
from tasks.control_plots import CompareDistributions
from tasks.core.workflow import Workflow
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
    summarising = SummariseWorkspace.req(report)
    sources = _fit_sources(report) | {"workspace_yields": Source(summarising)}
    if report.is_put_together:
        sources["combination"] = Source(summarising.combining(), "combination")
    if report.by or len(report.analysis_names) > 1:
        sources["compatibility"] = _parts_source(report)
    return sources


def _parts_source(report: Any) -> Source:
    return Source(CompareParts.req(report, confidence_level=0.0))


def _event_sources(report: Any) -> Sources:
    return {
        "cutflow": Source(SelectEvents.req(report, dataset="", unblind=report.unblind), "cutflow"),
        "binning": Source(ClusterScores.req(report)),
        "histograms": Source(BuildHistograms.req(report), "histograms"),
        "totals": Source(checks.SummariseYields.req(report)),
        "best_bins": Source(checks.DescribeBins.req(report)),
    }


def _fit_sources(report: Any) -> Sources:
    is_measurement = not report.files and report.analysis.plots.measurement
    injected = "1" if is_measurement and not report.unblind else ""
    # A measurement's page shows no limit or significance, so they are not worth any toys.
    calculator = "asymptotic" if is_measurement else report.calculator
    return {
        "limit": Source(limits.ComputeLimit.req(report, confidence_level=0.0, calculator=calculator)),
        "significance": Source(limits.ComputeSignificance.req(report, calculator=calculator)),
        "best_fit": Source(fit.FitSignalStrength.req(report, inject=injected)),
        "impacts": Source(fit.ComputeImpacts.req(report)),
        "goodness_of_fit": Source(limits.GoodnessOfFit.req(report)),
        "parameters": Source(fit.FitParameters.req(report)),
        "breakdown": Source(fit.ComputeBreakdown.req(report)),
    }


def _classifier_sources(report: Any) -> Sources:
    config = report.analysis
    sources = {}
    if config.classifier.gives_scores:
        sources["performance"] = Source(EvaluateScores.req(report))
        if not config.frozen:  # a frozen analysis can choose no other bins
            sources["bias"] = Source(BiasTestSplit.req(report), "result")
            sources["scan"] = Source(KScan.req(report), "result")
    training = training_task(report)
    if training:
        sources["training"] = Source(training, "training")
    if isinstance(training, TrainClassifier):
        sources["checks"] = Source(checks.CheckClassifier.req(report))
    if report.compare or config.comparison:
        sources["comparison"] = Source(CompareClassifiers.req(report), "result")
    return sources


def _further_sources(report: Any) -> Sources:
    config = report.analysis
    sources = {"injection": Source(fit.InjectSignal.req(report, toys=0))}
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
