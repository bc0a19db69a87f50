"""The figures, and the page that holds them."""

from functools import cached_property
from typing import Any

import luigi

from analysis.records.report import FigureIndex, InputList, ListedFile, ReportSummary
from analysis.report import GROUPS
from tasks import fit, storage, terminal
from tasks.base import Task
from tasks.bins import BinnedTask, BuildHistograms, ClusterScores
from tasks.blinding import Blindable
from tasks.compare import CompareClassifiers
from tasks.performance import EvaluateScores
from tasks.project import DEMO_CONFIG
from tasks.scan import BiasTestSplit, KScan
from tasks.select import SelectEvents
from tasks.stage import WHOLE, Stage
from tasks.toys import WithCalculator
from tasks.train import training_task
from tasks.workflow import Outputs, Workflow

Results = dict[str, tuple[Task, str | None]]
"""For each field of `analysis.report.page.Results`, the task that gives it and which of its outputs that is."""


class Report(BinnedTask, Blindable, WithCalculator, Workflow):
    """Run the whole analysis, and write report.html with its figures beside it."""

    compare = luigi.BoolParameter(description="compare the classifiers too; a 'comparison' section implies it")

    draw = Stage("analysis.stages.report:draw_figures", WHOLE)
    write = Stage("analysis.stages.report:write_page", WHOLE)
    preload = ("matplotlib.backends.backend_pdf",)

    @cached_property
    def _results(self) -> Results:
        if self.is_branch():
            return {name: self.as_workflow()._results[name] for name in GROUPS[self.branch_data]}
        results: Results = {
            "cutflow": (SelectEvents.req(self, dataset="", unblind=self.unblind), "cutflow"),
            "performance": (EvaluateScores.req(self), None),
            "binning": (ClusterScores.req(self), None),
            "histograms": (BuildHistograms.req(self), "histograms"),
            "limit": (fit.ComputeLimit.req(self, workspace="", confidence_level=0.0), None),
            "significance": (fit.ComputeSignificance.req(self, workspace=""), None),
            "best_fit": (fit.FitSignalStrength.req(self, workspace=""), None),
            "impacts": (fit.ComputeImpacts.req(self, workspace=""), None),
            "postfit": (fit.ComputePostfit.req(self, workspace=""), None),
            "goodness_of_fit": (fit.GoodnessOfFit.req(self, workspace=""), None),
            "bias": (BiasTestSplit.req(self), "result"),
            "scan": (KScan.req(self), "result"),
        }
        if training := training_task(self):
            results["training"] = training, "training"
        if self.compare or self.analysis.comparison:
            results["comparison"] = CompareClassifiers.req(self), "result"
        return results

    def requires(self) -> list[Task]:
        required = [task for task, _ in self._results.values()]
        return required if self.is_branch() else [*required, fit.WriteDatacard.req(self)]

    def input(self) -> Outputs:
        return {
            name: task.merged_output()[key]
            if isinstance(task, Workflow)
            else task.output()[key]
            if key
            else task.output()
            for name, (task, key) in self._results.items()
        }

    def options(self) -> dict[str, Any]:
        files = {name: [list(vars(file).values()) for file in each] for name, each in self.files.datasets.items()}
        datacard = fit.WriteDatacard.req(self).fingerprint  # so that a finished report has a current one beside it
        return super().options() | {"origin": [self.config_text, self.command(), files, datacard]}

    @cached_property
    def config_text(self) -> str:
        """Read once, for the fingerprint: the file may be edited while the analysis runs."""
        return self.analysis.path.read_text(encoding="utf-8", errors="replace")

    def command(self) -> list[str]:
        config = [] if self.analysis.path == DEMO_CONFIG else ["--config", str(self.analysis.path)]
        return ["law", "run", "Report", *config, *(["--compare"] if self.compare else [])]

    @cached_property
    def files(self) -> InputList:
        found = {name: self.project.files(name) for name in self.analysis.sources}
        return InputList({name: [ListedFile(f.path, f.size, f.identity) for f in each] for name, each in found.items()})

    def create_branch_map(self) -> list[str]:
        return [group for group, needs in GROUPS.items() if set(needs) <= set(self._results)]

    def branch_output(self, item: str) -> Outputs:
        return {"index": self.target(f"figures_{item}.json", FigureIndex)}

    def merged_output(self) -> Outputs:
        # The figures' names depend on the channels, which are not known in advance, so their folder stands for them.
        return {
            "inputs": self.target("inputs.json", InputList),
            "summary": self.target("summary.json", ReportSummary),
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
        origin = Origin(self.config_text, self.command(), self.files.datasets)
        page, summary = self.write(records, entries, lambda name: self.target(name).load(), origin)
        output["inputs"].dump(self.files)
        output["summary"].dump(summary)
        output["page"].dump(page)

    def show_merged(self) -> None:
        output = self.merged_output()
        summary = output["summary"].load()
        terminal.say("\n".join(["", *summary.sentences]))
        terminal.show_table("Expected limits before the fit, on background-only Asimov data", *summary.table)
        if summary.recommended:
            terminal.say(f"For the recommended binning: {summary.recommended}")
        terminal.say(f"Report: {output['page'].abspath}")
