"""The figures, and the page that holds them."""

from functools import cached_property
from typing import Any

import luigi

from analysis.report import GROUPS
from tasks import fit, storage, terminal
from tasks.base import Task
from tasks.bins import BinnedTask, Blindable, BuildHistograms, ClusterScores
from tasks.compare import CompareClassifiers
from tasks.fingerprint import safe_name
from tasks.performance import EvaluateScores
from tasks.project import DEMO_CONFIG
from tasks.scan import BiasTestSplit, KScan, scan_table
from tasks.select import SelectEvents
from tasks.train import TRAININGS
from tasks.workflow import Outputs, Workflow

RESULTS: dict[str, tuple[type[Task], str | None]] = {
    "cutflow": (SelectEvents, "cutflow"),
    "performance": (EvaluateScores, None),
    "binning": (ClusterScores, None),
    "histograms": (BuildHistograms, "histograms"),
    "limit": (fit.ComputeLimit, None),
    "significance": (fit.ComputeSignificance, None),
    "best_fit": (fit.FitSignalStrength, None),
    "impacts": (fit.ComputeImpacts, None),
    "postfit": (fit.ComputePostfit, None),
    "goodness_of_fit": (fit.GoodnessOfFit, None),
    "bias": (BiasTestSplit, "result"),
    "scan": (KScan, "result"),
}
"""The task that gives each result, and which of its outputs that is."""


class Report(BinnedTask, Blindable, Workflow):
    """Run the whole analysis, and write report.html with its figures beside it."""

    compare = luigi.BoolParameter(description="compare the classifiers too; a 'comparison' section implies it")

    libraries = ("analysis.report.figures", "analysis.report.page", "matplotlib.backends.backend_pdf")

    def _results(self) -> dict[str, tuple[type[Task], str | None]]:
        results = dict(RESULTS)
        if self.analysis.classifier.kind in TRAININGS:
            results["training"] = TRAININGS[self.analysis.classifier.kind], "training"
        if self.compare or self.analysis.comparison:
            results["comparison"] = CompareClassifiers, "result"
        return results

    def requires(self) -> dict[str, Task]:
        results = self._results()
        if self.is_branch():
            return {name: results[name][0].req(self) for name in GROUPS[self.branch_data]}
        return {name: task.req(self) for name, (task, _) in results.items()} | {"datacard": fit.WriteDatacard.req(self)}

    def read_results(self) -> dict[str, Any]:
        required = type(self).requires(self)
        return {
            name: storage.read_json(required[name].output()[key] if key else required[name].output())
            for name, (_, key) in self._results().items()
            if name in required
        }

    def settings(self) -> Any:
        return self.analysis, self.config_text, self.command(), self.input_files()

    @cached_property
    def config_text(self) -> str:
        """Read once, for the fingerprint: the file may be edited while the analysis runs."""
        return self.analysis.path.read_text(encoding="utf-8", errors="replace")

    def command(self) -> list[str]:
        config = [] if self.analysis.path == DEMO_CONFIG else ["--config", str(self.analysis.path)]
        return ["law", "run", "Report", *config, *["--compare"] * self.compare]

    def input_files(self) -> dict[str, list[dict[str, Any]]]:
        return {
            name: [
                {"path": file.path, "size": file.size, "identity": file.identity} for file in self.project.files(name)
            ]
            for name in self.analysis.sources
        }

    def create_branch_map(self) -> list[str]:
        return [group for group, needs in GROUPS.items() if set(needs) <= set(self._results())]

    def branch_output(self, item: str) -> Outputs:
        return {"index": self.target(f"figures_{item}.json")}

    def merged_output(self) -> Outputs:
        # The figures' names depend on the channels, which are not known in advance, so their folder stands for them.
        files = {"inputs": "inputs.json", "summary": "summary.json", "page": "report.html"}
        return {**{key: self.target(name) for key, name in files.items()}, "figures": self.folder}

    def run(self) -> None:
        from analysis.plots.style import Style, render
        from analysis.report import figures

        style, report = Style.of(self.analysis), self.as_workflow()
        index, written = [], []
        for drawing in getattr(figures, self.branch_data)(style, **self.read_results()):
            index.append({"section": drawing.section, "file_stem": safe_name(drawing.name), "caption": drawing.caption})
            for suffix, content in render(drawing.figure).items():
                written.append(report.target(f"{safe_name(drawing.name)}.{suffix}"))
                storage.write(written[-1], content)
        storage.sweep(written)
        storage.write_result(self.output()["index"], {"figures": index})

    def merge(self) -> None:
        from analysis.report.answer import Answer
        from analysis.report.page import Origin, Picture, render_page

        results, output = self.read_results(), self.merged_output()
        pictures = [
            Picture(**entry, png=storage.read(self.target(f"{entry['file_stem']}.png")))
            for _, branch in self.branch_outputs()
            for entry in storage.read_json(branch["index"])["figures"]
        ]
        origin = Origin(self.config_text, self.command(), self.input_files())
        answer = Answer.of(results["limit"], results["bias"], results["scan"])
        summary = {
            "sentences": answer.sentences(),
            "table": scan_table([answer.asked], answer.scan),
            "recommended": None if answer.is_recommended else origin.command_for(answer.scan["recommended"]),
        }
        storage.write_result(output["inputs"], {"datasets": origin.files})
        storage.write_result(output["summary"], summary)
        storage.write(output["page"], render_page(self.analysis, results, pictures, origin).encode())

    def show_merged(self) -> None:
        output = self.merged_output()
        summary = storage.read_json(output["summary"])
        terminal.say("\n".join(["", *summary["sentences"]]))
        terminal.show_table(f"Expected limits, on {fit.ASIMOV}", *summary["table"])
        if summary["recommended"]:
            terminal.say(f"For the recommended binning: {summary['recommended']}")
        terminal.say(f"Report: {output['page'].abspath}")
