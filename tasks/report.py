"""The figures, and the page that holds them."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import luigi

from analysis import events
from analysis.config.inputs import BUILT_IN_SELECTIONS
from analysis.records.report import FigureIndex, InputList, ListedFile, ReportSummary
from analysis.report.figure_groups import groups_for
from analysis.systematics import shape_systematics
from tasks import checks, fit, limits
from tasks.base import Task
from tasks.bins import BinnedTask, BuildHistograms, ClusterScores
from tasks.blinding import Blindable
from tasks.checks import EvaluateScores
from tasks.control_plots import CompareDistributions
from tasks.core import storage, terminal
from tasks.core.fit_options import CALCULATOR
from tasks.core.project import DEMO_CONFIG
from tasks.core.step import WHOLE, Step
from tasks.core.workflow import Outputs, Workflow
from tasks.scan import BiasTestSplit, KScan
from tasks.selection import SelectEvents
from tasks.signals import FitStrengths, ScanHypotheses
from tasks.training import CompareClassifiers, TrainClassifier, training_task

TABLES = ("yields.csv", "yields.tex", "cutflow.csv", "cutflow.tex", "hepdata.zip")


class Source(NamedTuple):
    """The task that gives one of the report's results, and the key of that result if it has several outputs."""

    task: Task
    key: str | None = None

    def target(self) -> Any:
        outputs = self.task.merged_output() if isinstance(self.task, Workflow) else self.task.output()
        return outputs[self.key] if self.key else outputs


Sources = dict[str, Source]
"""By the name of a field of `analysis.report.results.Results`."""


class Report(BinnedTask, Blindable, Workflow):
    """Run the whole analysis, and write report.html with its figures beside it."""

    compare = luigi.BoolParameter(description="compare the classifiers too; a 'comparison' section implies it")
    calculator = CALCULATOR

    draw = Step("analysis.steps.report:draw_figures", WHOLE)
    write = Step("analysis.steps.report:write_page", WHOLE)
    preload = ("matplotlib.backends.backend_pdf",)

    @cached_property
    def _sources(self) -> Sources:
        """Where each result comes from. A branch has only those that its group of figures takes."""
        if self.is_branch():
            workflow = self.as_workflow()
            return {name: workflow._sources[name] for name in workflow._groups[self.branch_data]}
        return self._event_sources() | self._fit_sources() | self._classifier_sources() | self._optional_sources()

    def _event_sources(self) -> Sources:
        return {
            "cutflow": Source(SelectEvents.req(self, dataset="", unblind=self.unblind), "cutflow"),
            "binning": Source(ClusterScores.req(self)),
            "histograms": Source(BuildHistograms.req(self), "histograms"),
            "totals": Source(checks.SummariseYields.req(self)),
            "best_bins": Source(checks.DescribeBins.req(self)),
        }

    def _fit_sources(self) -> Sources:
        is_measurement = self.analysis.plots.measurement
        injected = "1" if is_measurement and not self.unblind else ""
        # A measurement's page shows no limit or significance, so they are not worth any toys.
        calculator = "asymptotic" if is_measurement else self.calculator
        return {
            "limit": Source(limits.ComputeLimit.req(self, workspace="", confidence_level=0.0, calculator=calculator)),
            "significance": Source(limits.ComputeSignificance.req(self, workspace="", calculator=calculator)),
            "best_fit": Source(fit.FitSignalStrength.req(self, workspace="", inject=injected)),
            "impacts": Source(fit.ComputeImpacts.req(self, workspace="")),
            "goodness_of_fit": Source(limits.GoodnessOfFit.req(self, workspace="")),
            "parameters": Source(fit.FitParameters.req(self, workspace="")),
            "breakdown": Source(fit.ComputeBreakdown.req(self, workspace="")),
            "injection": Source(fit.InjectSignal.req(self, workspace="", toys=0)),
        }

    def _classifier_sources(self) -> Sources:
        config = self.analysis
        sources = {}
        if config.classifier.gives_scores:
            sources["performance"] = Source(EvaluateScores.req(self))
            if not config.frozen:  # a frozen analysis can choose no other bins
                sources["bias"] = Source(BiasTestSplit.req(self), "result")
                sources["scan"] = Source(KScan.req(self), "result")
        training = training_task(self)
        if training:
            sources["training"] = Source(training, "training")
        if isinstance(training, TrainClassifier):
            sources["checks"] = Source(checks.CheckClassifier.req(self))
        if self.compare or config.comparison:
            sources["comparison"] = Source(CompareClassifiers.req(self), "result")
        return sources

    def _optional_sources(self) -> Sources:
        config = self.analysis
        sources = {}
        if config.plots.control_plots:
            sources["distributions"] = Source(CompareDistributions.req(self))
        if config.plots.templates != 0 and shape_systematics(config):
            sources["templates"] = Source(checks.CompareTemplates.req(self))
        if config.hypotheses:
            sources["hypotheses"] = Source(ScanHypotheses.req(self))
        if config.strengths:
            sources["strengths"] = Source(FitStrengths.req(self, workspace=""))
        return sources

    @cached_property
    def _groups(self) -> dict[str, list[str]]:
        return groups_for(self._sources)

    def requires(self) -> list[Task]:
        required = [source.task for source in self._sources.values()]
        if not self.is_branch():
            required.append(fit.WriteDatacard.req(self))
        return required

    def input(self) -> Outputs:
        return {name: source.target() for name, source in self._sources.items()}

    def options(self) -> dict[str, Any]:
        files = {}
        for dataset, listed in self.files.datasets.items():
            files[dataset] = [[file.path, file.size, file.identity] for file in listed]
        datacard = fit.WriteDatacard.req(self).fingerprint  # so that a finished report has a current one beside it
        return super().options() | {"origin": [self.config_text, self.selection_code, self.command(), files, datacard]}

    @cached_property
    def config_text(self) -> str:
        """Read once, for the fingerprint: the file may be edited while the analysis runs."""
        return self.analysis.path.read_text(encoding="utf-8", errors="replace")

    @cached_property
    def selection_code(self) -> dict[str, str]:
        """The text of the Python files of the selection, by name; for a built-in one, those of its package."""
        if self.analysis.selection in BUILT_IN_SELECTIONS:
            package = Path(events.__file__).with_name(str(self.analysis.selection))
            paths = sorted(package.glob("[a-z]*.py"))
        else:
            any_dataset = next(iter(self.analysis.all_datasets))
            code = self.project.plan(any_dataset).code
            paths = [Path(file) for file in code.files] if code else []

        texts = {}
        for path in paths:
            if path.suffix == ".py":
                name = os.path.relpath(path, paths[0].parent)
                texts[name] = path.read_text(encoding="utf-8", errors="replace")
        return texts

    def command(self) -> list[str]:
        """Return the words of the command that writes this report, without the binning and --unblind."""
        words = ["law", "run", "Report"]
        if self.analysis.path != DEMO_CONFIG:
            words += ["--config", str(self.analysis.path)]
        if self.hypothesis:
            words += ["--hypothesis", self.hypothesis]
        if self.compare:
            words.append("--compare")
        return words

    @cached_property
    def files(self) -> InputList:
        listed = {}
        for name, dataset in self.analysis.all_datasets.items():
            # The size of a file that is already selected tells the number of its collisions.
            hides_size = dataset.entry.is_collisions and not self.unblind
            listed[name] = [
                ListedFile(file.path, None if hides_size else file.size, file.identity)
                for file in self.project.files(name)
            ]
        return InputList(listed)

    def create_branch_map(self) -> list[str]:
        return list(self._groups)

    def branch_output(self, item: str) -> Outputs:
        return {"index": self.target(f"figures_{item}.json", FigureIndex)}

    def merged_output(self) -> Outputs:
        # The figures' names depend on the channels, which are not known in advance, so their folder stands for them.
        return {
            "inputs": self.target("inputs.json", InputList),
            "summary": self.target("summary.json", ReportSummary),
            **{name: self.target(name) for name in TABLES},
            "page": self.target("report.html"),
            "figures": self.folder,
        }

    def _load_results(self) -> dict[str, Any]:
        return {name: target.load() for name, target in self.input().items()}

    def run(self) -> None:
        entries = []
        written = []
        for entry, files in self.draw(self.branch_data, self._load_results()):
            entries.append(entry)
            for name, content in files.items():
                target = self.target(name)
                storage.write(target, content)
                written.append(target)
        storage.sweep(written)
        self.output()["index"].dump(FigureIndex(entries))

    def merge(self) -> None:
        from analysis.report.page import Origin
        from analysis.report.results import Results

        entries = []
        for _, branch in self.branch_outputs():
            entries += branch["index"].load().figures
        origin = Origin(self.config_text, self.command(), self.files.datasets, self.selection_code)
        results = Results(**self._load_results())
        files, summary = self.write(results, entries, lambda name: self.target(name).load(), origin)

        output = self.merged_output()
        output["inputs"].dump(self.files)
        output["summary"].dump(summary)
        for key in (*TABLES, "page"):
            output[key].dump(files[output[key].basename])

    def show_merged(self) -> None:
        output = self.merged_output()
        summary = output["summary"].load()
        terminal.say("\n".join(["", *summary.sentences]))
        if summary.table:
            terminal.show_table("Expected limits before the fit, on background-only Asimov data", *summary.table)
        if summary.recommended:
            terminal.say(f"For the recommended binning: {summary.recommended}")
        terminal.say(f"Report: {output['page'].abspath}")
