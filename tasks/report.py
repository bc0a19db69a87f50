"""The figures, and the page that holds them."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import luigi

from analysis import events
from analysis.config.inputs import BUILT_IN_SELECTIONS
from analysis.records.report import SCAN_TITLES, FigureEntry, FigureIndex, InputList, ListedFile, ReportSummary
from analysis.report.figure_groups import groups_for
from tasks import fit
from tasks.base import Task
from tasks.combination import WorkspaceTask
from tasks.core import storage, terminal
from tasks.core.fit_options import CALCULATOR
from tasks.core.project import DEMO_CONFIG
from tasks.core.step import WHOLE, Step
from tasks.core.workflow import Outputs, Workflow
from tasks.parts import BY
from tasks.report_sources import Sources, sources_of_analysis, sources_of_workspace

TABLES = ("yields.csv", "yields.tex", "hepdata.zip")
CUTFLOW_TABLES = ("cutflow.csv", "cutflow.tex")
REPEATED_OPTIONS = ("hypothesis", "workspace", "combine", "nuisances", "mass", "keyword_value", "by", "poi")


class Report(WorkspaceTask, Workflow):
    """Run the whole analysis, and write report.html with its figures beside it.

    With --workspace or --combine, the report is on the fit of that workspace or combination.
    """

    compare = luigi.BoolParameter(description="compare the classifiers too; a 'comparison' section implies it")
    scan = luigi.BoolParameter(description="compare other binnings too; a 'scan' section implies it")
    calculator = CALCULATOR
    by = BY
    poi = luigi.Parameter(default="", description="whose impacts to show; for files, also those to measure: a,b")

    draw = Step("analysis.steps.report:draw_figures", WHOLE)
    write = Step("analysis.steps.report:write_page", WHOLE)
    write_on_workspace = Step("analysis.steps.report:write_workspace_page", WHOLE)
    preload = ("matplotlib.backends.backend_pdf",)

    @property
    def step_config(self) -> Any:
        """The configuration, or None for a report on files alone."""
        return None if self.workspace else self.analysis

    @cached_property
    def _sources(self) -> Sources:
        """Where each result comes from. A branch has only those that its group of figures takes."""
        if self.is_branch():
            workflow = self.as_workflow()
            return {name: workflow._sources[name] for name in workflow._groups[self.branch_data]}
        return sources_of_workspace(self) if self.files else sources_of_analysis(self)

    @cached_property
    def _groups(self) -> dict[str, list[str]]:
        return groups_for(self._sources)

    def requires(self) -> list[Task]:
        required = [source.task for source in self._sources.values()]
        if not (self.is_branch() or self.files):
            required.append(fit.WriteDatacard.req(self))
        return required

    def input(self) -> Outputs:
        return {name: source.target() for name, source in self._sources.items()}

    def options(self) -> dict[str, Any]:
        if self.files:
            return super().options() | {"origin": self.command()}
        files = {}
        for dataset, listed in self.input_list.datasets.items():
            files[dataset] = [[file.path, file.size, file.identity] for file in listed]
        datacard = fit.WriteDatacard.req(self).fingerprint  # so that a finished report has a current one beside it
        return super().options() | {"origin": [self.config_text, self.selection_code, self.command(), files, datacard]}

    @property
    def config_text(self) -> str:
        """The configuration's files as they were when it was read."""
        return self.analysis.layers.as_text()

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
        if not self.workspace and self.analysis.path != DEMO_CONFIG:
            words += ["--config", str(self.analysis.path)]
        for setting in self.set:
            words += ["--set", setting]
        for option in REPEATED_OPTIONS:
            if getattr(self, option):
                words += [f"--{option.replace('_', '-')}", getattr(self, option)]
        if self.calculator != "auto":
            words += ["--calculator", self.calculator]
        if self.compare:
            words.append("--compare")
        if self.scan:
            words.append("--scan")
        return words

    @cached_property
    def input_list(self) -> InputList:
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
        outputs: dict[str, Any] = {"summary": self.target("summary.json", ReportSummary)}
        if not self.files:
            outputs["inputs"] = self.target("inputs.json", InputList)
        for name in TABLES if self.files else TABLES + CUTFLOW_TABLES:
            outputs[name] = self.target(name)
        if "measured" in self._sources:
            outputs["measurement.tex"] = self.target("measurement.tex")
        outputs["page"] = self.target("report.html")
        # The figures' names depend on the channels, which are not known in advance, so their folder stands for them.
        outputs["figures"] = self.folder
        return outputs

    def _load_results(self) -> dict[str, Any]:
        return {name: target.load() for name, target in self.input().items()}

    def run(self) -> None:
        entries = []
        written = []
        for entry, files in self.draw(self.branch_data, self._load_results(), of_workspace=bool(self.files)):
            entries.append(entry)
            for name, content in files.items():
                target = self.target(name)
                storage.write(target, content)
                written.append(target)
        storage.sweep(written)
        self.output()["index"].dump(FigureIndex(entries))

    def merge(self) -> None:
        entries = []
        for _, branch in self.branch_outputs():
            entries += branch["index"].load().figures
        output = self.merged_output()
        if self.files:
            files, summary = self._page_on_workspace(entries)
        else:
            files, summary = self._page_on_analysis(entries)
            output["inputs"].dump(self.input_list)
        output["summary"].dump(summary)
        for name, content in files.items():
            self.target(name).dump(content)

    def _page_on_analysis(self, entries: list[FigureEntry]) -> Any:
        from analysis.report.page import Origin
        from analysis.report.results import Results

        origin = Origin(self.config_text, self.command(), self.input_list.datasets, self.selection_code)
        return self.write(Results(**self._load_results()), entries, self._read_figure, origin)

    def _page_on_workspace(self, entries: list[FigureEntry]) -> Any:
        from analysis.report.results import WorkspaceResults

        names = list(self.files)
        command = self.command()
        if self.combine:
            names.insert(0, self.analysis.name)
            command += ["--method", self.method, "--k", str(self.k)]
            if self.unblind:
                command.append("--unblind")
        results = WorkspaceResults(**self._load_results())
        return self.write_on_workspace(" + ".join(names), results, entries, self._read_figure, command)

    def _read_figure(self, name: str) -> bytes:
        return self.target(name).load()

    def show_merged(self) -> None:
        output = self.merged_output()
        summary = output["summary"].load()
        terminal.say("\n".join(["", *summary.sentences]))
        if summary.table:
            terminal.show_table(SCAN_TITLES[summary.quantity], *summary.table)
        if summary.recommended:
            terminal.say(f"For the recommended binning: {summary.recommended}")
        terminal.say(f"Report: {output['page'].abspath}")
