"""The options that say which workspace is fitted, and the task that joins several."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import luigi

from analysis.config.workspace_edits import PlacedEdit, read_edits
from analysis.errors import AnalysisError
from analysis.support.text import counted, safe_name
from tasks.bins import BinnedTask, BuildHistograms
from tasks.blinding import UNBLIND, check_has_data
from tasks.core import terminal
from tasks.core.fit_options import KEYWORD_VALUE, MASS, parse_list, workspace_file
from tasks.core.outputs import Input
from tasks.core.step import Step
from tasks.core.workflow import Outputs

LISTED_PARAMETERS = 12


class WorkspaceTask(BinnedTask):
    """A task on the analysis's workspace, on files in its place, or on both together."""

    workspace = luigi.Parameter(default="", description="workspaces or datacards to fit instead of ours: a.json,b.txt")
    combine = luigi.Parameter(default="", description="workspaces or datacards to fit together with ours")
    nuisances = luigi.Parameter(default="", description="a YAML file whose section 'nuisances' edits those")
    mass = MASS
    keyword_value = KEYWORD_VALUE
    unblind = UNBLIND

    exclude_index = True

    @cached_property
    def files(self) -> dict[str, str]:
        """The files of --workspace or --combine, by the names of their analyses."""
        if self.workspace and self.combine:
            raise AnalysisError("--workspace leaves your analysis out, and --combine keeps it: give all files to one")
        taken = [self.own_name] if self.combine else []
        return named_files(self.workspace or self.combine, taken)

    @property
    def own_name(self) -> str:
        """The name of the configuration's analysis in a combination."""
        return safe_name(self.analysis.path.stem) or "analysis"

    @property
    def analysis_names(self) -> list[str]:
        """The names of all analyses in the fit."""
        return list(self.files) if self.workspace else [self.own_name, *self.files]

    @property
    def is_put_together(self) -> bool:
        """Whether the workspace is the work of `CombineWorkspaces`."""
        return len(self.analysis_names) > 1 or bool(self.nuisances)

    @property
    def label(self) -> str:
        parts = [*self.files, self.mass]
        if not self.workspace:
            parts.insert(0, super().label)
        return safe_name("_".join(parts)) if self.files else super().label

    def options(self) -> dict[str, Any]:
        if self.unblind and not self.workspace:
            check_has_data(self)
        if (self.mass or self.keyword_value) and not self.files:
            raise AnalysisError("--mass and --keyword-value are for a datacard; for your own signals, use --hypothesis")
        if self.nuisances and not self.files:
            raise AnalysisError("--nuisances is for --workspace and --combine; your configuration has its own section")
        if self.set and self.workspace:
            raise AnalysisError("--set changes your configuration, which --workspace leaves out; use --nuisances")
        return super().options()

    @cached_property
    def file_inputs(self) -> dict[str, Input]:
        """The `files`. They are read once, so that what is fitted is what the fingerprint stands for."""
        return {name: workspace_file(path, self.mass, self.keyword_value) for name, path in self.files.items()}


def named_files(option: str, taken: list[str]) -> dict[str, str]:
    """Return the files of an option such as `a.txt,run3=b.json`, each by its given name or else by its own."""
    items = [option] if os.path.isfile(option) else parse_list(option)  # one file may have a comma in its name
    if option and not items:
        raise AnalysisError(f"{option!r} names no file")
    stems = taken + [Path(item).stem for item in items]
    files: dict[str, str] = {}
    for number, item in enumerate(items, start=1):
        name, has_name, path = item.partition("=")
        if not has_name or os.path.isfile(item):
            path = item
            name = Path(item).stem
            if stems.count(name) > 1:  # as for 2017/datacard.txt and 2018/datacard.txt
                name = f"{Path(item).absolute().parent.name}_{name}"
        name = safe_name(name) or f"a{number}"
        path = os.path.expanduser(path.strip())
        if any(os.path.realpath(path) == os.path.realpath(other) for other in files.values()):
            raise AnalysisError(f"{path} is given twice, which would count its events twice")
        if name in files or name in taken:
            raise AnalysisError(f"two analyses are called {name!r}; name them, as in first=a.txt,second=b.json")
        files[name] = path
    return files


def show_joined(joined: dict[str, list[str]]) -> None:
    """Print which parameters the analyses of a combination share."""
    if joined:
        names = list(joined)[:LISTED_PARAMETERS]
        if len(joined) > LISTED_PARAMETERS:
            names.append("...")
        terminal.say(f"Joined {counted(len(joined), 'parameter')}: {', '.join(names)}")


class CombineWorkspaces(WorkspaceTask):
    """Join workspaces and datacards, with your analysis or without it, and edit their parameters."""

    own_file = luigi.ChoiceParameter(
        default="workspace.json",
        choices=["workspace.json", "search_workspace.json", "strengths_workspace.json"],
        description="which workspace of BuildHistograms --combine takes; default: workspace.json",
    )

    step = Step("analysis.steps.fits.combination:combine_analyses")

    @cached_property
    def _edits(self) -> list[PlacedEdit]:
        return read_edits(self.nuisances) if self.nuisances else []

    def options(self) -> dict[str, Any]:
        if not self.files:
            raise AnalysisError("give the files to join as --workspace a.txt,b.json, or to join yours as --combine")
        edits = [[placed.pattern, placed.edit.model_dump()] for placed in self._edits]
        return super().options() | {"nuisances": edits, "names": self.analysis_names}

    def requires(self) -> Any:
        return [] if self.workspace else BuildHistograms.req(self)

    def input(self) -> dict[str, Any]:
        inputs: dict[str, Any] = {"files": list(self.file_inputs.values())}
        if self.combine:
            built = {target.basename: target for target in self.requires().output().values()}
            if self.own_file not in built:
                raise AnalysisError(f"--own-file {self.own_file}: this analysis has no such workspace")
            inputs["workspace"] = built[self.own_file]
            inputs["histograms"] = built["histograms.json"]
        return inputs

    def output(self) -> Outputs:
        return {
            "combination": self.target("combination.json", "analysis.records.combination:CombinationRecord"),
            "workspace": self.target("workspace.json"),
        }

    def fit_inputs(self) -> Outputs:
        """Return the files that a fit of this workspace takes, by the names of the fields of a `FitInput`."""
        inputs = self.output()
        if self.combine:
            inputs["histograms"] = self.input()["histograms"]
        return inputs

    def run(self) -> None:
        from analysis.steps.fits.combination import Member

        inputs = self.input()
        members = {}
        if self.combine:
            own = Member(self.analysis.path.name, inputs["workspace"].load(), inputs["histograms"].load())
            members[self.own_name] = own
        for name, path in self.files.items():
            members[name] = Member(path, self.file_inputs[name].load())
        workspace, record = self.step(members, self._edits)
        self.output()["workspace"].dump(workspace)
        self.output()["combination"].dump(record)

    def show(self) -> None:
        show_joined(self.output()["combination"].load().joined)
        super().show()
