"""The figures, and the page that holds them."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import luigi

from analysis import events
from analysis.config.inputs import BUILT_IN_SELECTIONS
from analysis.records.report import FigureIndex, InputList, ListedFile, ReportSummary
from analysis.report import groups_for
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
Results = dict[str, tuple[Task, str | None]]
"""For each field of `analysis.report.page.Results`, the task that gives it and which of its outputs that is."""


class Report(BinnedTask, Blindable, Workflow):
    """Run the whole analysis, and write report.html with its figures beside it."""

    compare = luigi.BoolParameter(description="compare the classifiers too; a 'comparison' section implies it")
    calculator = CALCULATOR

    draw = Step("analysis.steps.report:draw_figures", WHOLE)
    write = Step("analysis.steps.report:write_page", WHOLE)
    preload = ("matplotlib.backends.backend_pdf",)

    @cached_property
    def _results(self) -> Results:
        if self.is_branch():
            return {name: self.as_workflow()._results[name] for name in self.as_workflow()._groups[self.branch_data]}
        config = self.analysis
        injected = "1" if config.plots.measurement and not self.unblind else ""
        # A measurement's page shows no limit or significance, so they are not worth any toys.
        calculator = "asymptotic" if config.plots.measurement else self.calculator
        results: Results = {
            "cutflow": (SelectEvents.req(self, dataset="", unblind=self.unblind), "cutflow"),
            "binning": (ClusterScores.req(self), None),
            "histograms": (BuildHistograms.req(self), "histograms"),
            "totals": (checks.SummariseYields.req(self), None),
            "best_bins": (checks.DescribeBins.req(self), None),
            "limit": (limits.ComputeLimit.req(self, workspace="", confidence_level=0.0, calculator=calculator), None),
            "significance": (limits.ComputeSignificance.req(self, workspace="", calculator=calculator), None),
            "best_fit": (fit.FitSignalStrength.req(self, workspace="", inject=injected), None),
            "impacts": (fit.ComputeImpacts.req(self, workspace=""), None),
            "goodness_of_fit": (limits.GoodnessOfFit.req(self, workspace=""), None),
            "parameters": (fit.FitParameters.req(self, workspace=""), None),
            "breakdown": (fit.ComputeBreakdown.req(self, workspace=""), None),
            "injection": (fit.InjectSignal.req(self, workspace="", toys=0), None),
        }
        if has_scores := config.classifier.gives_scores:
            results["performance"] = EvaluateScores.req(self), None
        if has_scores and not config.frozen:  # a frozen analysis can choose no other bins
            results |= {"bias": (BiasTestSplit.req(self), "result"), "scan": (KScan.req(self), "result")}
        if training := training_task(self):
            results["training"] = training, "training"
        if isinstance(training, TrainClassifier):
            results["checks"] = checks.CheckClassifier.req(self), None
        if self.compare or config.comparison:
            results["comparison"] = CompareClassifiers.req(self), "result"
        if config.plots.control_plots:
            results["distributions"] = CompareDistributions.req(self), None
        if config.plots.templates != 0 and shape_systematics(config):
            results["templates"] = checks.CompareTemplates.req(self), None
        if config.hypotheses:
            results["hypotheses"] = ScanHypotheses.req(self), None
        if config.strengths:
            results["strengths"] = FitStrengths.req(self, workspace=""), None
        return results

    @cached_property
    def _groups(self) -> dict[str, list[str]]:
        return groups_for(set(self._results))

    def requires(self) -> list[Task]:
        required = [task for task, _ in self._results.values()]
        return required if self.is_branch() else [*required, fit.WriteDatacard.req(self)]

    def input(self) -> Outputs:
        def output(task: Task, key: str | None) -> Any:
            outputs = task.merged_output() if isinstance(task, Workflow) else task.output()
            return outputs[key] if key else outputs

        return {name: output(*source) for name, source in self._results.items()}

    def options(self) -> dict[str, Any]:
        files = {name: [list(vars(file).values()) for file in each] for name, each in self.files.datasets.items()}
        datacard = fit.WriteDatacard.req(self).fingerprint  # so that a finished report has a current one beside it
        return super().options() | {"origin": [self.config_text, self.selection_code, self.command(), files, datacard]}

    @cached_property
    def config_text(self) -> str:
        """Read once, for the fingerprint: the file may be edited while the analysis runs."""
        return self.analysis.path.read_text(encoding="utf-8", errors="replace")

    @cached_property
    def selection_code(self) -> dict[str, str]:
        """The text of the Python files of the selection, by name; for a built-in one, those of its package."""
        code = self.project.plan(next(iter(self.analysis.all_datasets))).code
        paths = [Path(each) for each in code.files] if code else []
        if self.analysis.selection in BUILT_IN_SELECTIONS:
            paths = sorted(Path(events.__file__).with_name(str(self.analysis.selection)).glob("[a-z]*.py"))
        folder = paths[0].parent if paths else None
        return {
            os.path.relpath(path, folder): path.read_text(encoding="utf-8", errors="replace")
            for path in paths
            if path.suffix == ".py"
        }

    def command(self) -> list[str]:
        config = [] if self.analysis.path == DEMO_CONFIG else ["--config", str(self.analysis.path)]
        hypothesis = ["--hypothesis", self.hypothesis] if self.hypothesis else []
        return ["law", "run", "Report", *config, *hypothesis, *(["--compare"] if self.compare else [])]

    @cached_property
    def files(self) -> InputList:
        listed = {}
        for name, source in self.analysis.all_datasets.items():
            # The size of a file that is already selected tells the number of its collisions.
            hides_size = source.entry.is_collisions and not self.unblind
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

    def run(self) -> None:
        entries, written = [], []
        for entry, files in self.draw(self.branch_data, {name: each.load() for name, each in self.input().items()}):
            entries.append(entry)
            for name, content in files.items():
                written.append(self.target(name))
                storage.write(written[-1], content)
        storage.sweep(written)
        self.output()["index"].dump(FigureIndex(entries))

    def merge(self) -> None:
        from analysis.report.page import Origin

        records, output = {name: each.load() for name, each in self.input().items()}, self.merged_output()
        entries = [entry for _, branch in self.branch_outputs() for entry in branch["index"].load().figures]
        origin = Origin(self.config_text, self.command(), self.files.datasets, self.selection_code)
        files, summary = self.write(records, entries, lambda name: self.target(name).load(), origin)
        output["inputs"].dump(self.files)
        output["summary"].dump(summary)
        for target in (output[name] for name in (*TABLES, "page")):
            target.dump(files[target.basename])

    def show_merged(self) -> None:
        output = self.merged_output()
        summary = output["summary"].load()
        terminal.say("\n".join(["", *summary.sentences]))
        if summary.table:
            terminal.show_table("Expected limits before the fit, on background-only Asimov data", *summary.table)
        if summary.recommended:
            terminal.say(f"For the recommended binning: {summary.recommended}")
        terminal.say(f"Report: {output['page'].abspath}")
