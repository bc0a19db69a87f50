"""From input files to tables of selected events."""

import functools
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import luigi

from analysis.cache.fingerprints import code_fingerprint, fingerprint
from analysis.config.mentions import list_of
from analysis.config.regions import INCLUSIVE
from analysis.errors import AnalysisError, suggestion
from tasks.base import Task
from tasks.batch.workflow import BatchWorkflow
from tasks.blinding import Blindable
from tasks.core import storage, terminal
from tasks.core.outputs import Input, Output
from tasks.core.pieces import PieceWorkflow
from tasks.core.project import SIMULATOR, Piece
from tasks.core.step import Step
from tasks.core.wiring import wiring_fingerprint
from tasks.core.workflow import Outputs

if TYPE_CHECKING:
    from analysis.demo.plan import SimulatedFile


class SimulateEvents(BatchWorkflow):
    """Write the demo's ROOT files."""

    step = Step(SIMULATOR)

    def options(self) -> dict[str, Any]:
        return super().options() | {"files": self.project.simulated}

    def create_branch_map(self) -> list["SimulatedFile"]:
        if not self.project.simulated:
            raise AnalysisError(f"{self.analysis.path}: there is nothing to simulate without a 'simulation' section")
        return self.project.simulated

    def branch_output(self, item: "SimulatedFile") -> Outputs:
        return {"events": self.project.simulated_target(item)}

    def run(self) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "events.root")
            self.step(self.branch_data, path)
            storage.write(self.output()["events"], path.read_bytes())


class CheckInputs(Task):
    """Say what the input files hold and what is missing. Writes nothing, and runs every time."""

    checked = False

    def requires(self) -> Any:
        return SimulateEvents.req(self, workflow="local") if self.project.simulated else []

    def output(self) -> list[storage.File]:
        return []

    def complete(self) -> bool:
        return self.checked

    def run(self) -> None:
        """Check every dataset, so that one error can list all the problems."""
        from analysis.steps.selection.check_inputs import channels_of, distinct_problems, unknown_names

        checks = []
        problems = []
        rows = []
        for name, dataset in self.analysis.all_datasets.items():
            try:
                check = self._check_dataset(name)
            except AnalysisError as error:
                problems.append(str(error))
                continue
            checks.append(check)
            # In files that are already selected, the total less the visible bins gives away the blinded ones.
            entries = "blind" if dataset.entry.is_collisions else f"{check.entries:,}"
            rows.append((name, check.files, check.format, entries, check.sum_of_weights or ""))
            for note in check.notes:
                terminal.say(f"note: {name}: {note}")
        terminal.show_table("Input files", ["dataset", "files", "format", "entries", "sum of weights"], rows)

        problems += distinct_problems(checks)
        problems += unknown_names(self.analysis, checks)
        if problems:
            heading = f"{len(problems)} problem(s) with the input files:"
            raise AnalysisError("\n  ".join([heading, *problems]))

        cutflows = [check.cutflow for check in checks if check.cutflow]
        features = cutflows[0].features if cutflows else []
        lists_once = dict.fromkeys(list_of(feature) for feature in features)
        terminal.say(f"Channels: {', '.join(channels_of(checks)) or INCLUSIVE}")
        terminal.say(f"Features: {', '.join(lists_once)}")
        terminal.say("Nothing is missing.")
        self.checked = True

    def _check_dataset(self, name: str) -> Any:
        """Return what a dataset's files hold, whether they are simulated here or the user's."""
        from analysis.events.readers.files import FileStat, find_files
        from analysis.steps.selection.check_inputs import check_dataset

        dataset = self.analysis.all_datasets[name]
        simulated = []
        for planned in self.project.simulated_of(name):
            target = self.project.simulated_target(planned)
            simulated.append(FileStat(target.abspath, target.stat().st_size, 0))
        return check_dataset(self.analysis, dataset, simulated or find_files(dataset, self.analysis))


NORMALISATION = (
    "all_datasets.*.name",
    "all_datasets.*.era",
    "all_datasets.*.luminosity",
    "all_datasets.*.collision_group",
    "all_datasets.*.is_nominal",
    "all_datasets.*.entry.replaces",
    "all_datasets.*.entry.data",
    "all_datasets.*.entry.process",
    "all_datasets.*.entry.process_column",
    "all_datasets.*.entry.cross_section",
    "all_datasets.*.entry.sum_of_weights",
    "all_datasets.*.entry.weight",
    "all_eras.*.golden_json",
    "processes.*.signal",
    "processes.*.abcd",
    "abcd_channels",
    "truth_bins",
    "all_datasets.*.truth_bins",
)
"""The keys of the configuration that turn the selected events into yields."""


class SelectEvents(Blindable, PieceWorkflow):
    """Apply the selection to every chunk, then add up the cutflow and normalise each dataset."""

    dataset = luigi.Parameter(default="", description="the one dataset to select; default: all")

    select = Step("analysis.steps.selection.select:select_events")
    add_up = Step("analysis.steps.selection.cutflow:add_up_cutflow", NORMALISATION)

    @property
    def datasets(self) -> list[str]:
        """The one that --dataset names, or else all."""
        known = super().datasets
        if not self.dataset:
            return known
        if self.dataset not in known:
            raise AnalysisError(f"{self.analysis.path}: no dataset {self.dataset!r}{suggestion(self.dataset, known)}")
        return [self.dataset]

    def requires(self) -> Any:
        if self.unblind and self.is_workflow():  # the same chunks: only the cutflow differs
            return self.req(self, unblind=False)
        return SimulateEvents.req(self) if self.project.simulated else []

    def input(self) -> list[tuple[str, str]]:
        """Return what stands for each chunk in the fingerprint. The input files are no task's outputs."""
        return [(piece.dataset, piece.key) for piece in self.pieces(self.datasets)]

    def create_branch_map(self) -> list[Piece]:
        self.project.refuse_shared_files(self.datasets)
        return super().create_branch_map()

    @functools.cached_property
    def _selecting(self) -> str:
        """The fingerprint of the code that selects a chunk."""
        return self.work_fingerprint(self.select, ignoring=("dataset", "unblind"))

    def events_fingerprint(self, dataset: str) -> str:
        """Return the fingerprint of a dataset's selected events and their sum of weights.

        It depends neither on the chunks, nor on the names of the cuts, nor on the wording of the cutflow's warnings.
        """
        files = [file.identity for file in self.project.files(dataset)]
        plan = self.project.plan_fingerprint(dataset, cut_names=False)
        sum_of_weights = self.analysis.all_datasets[dataset].entry.sum_of_weights
        adding_up = code_fingerprint(self.add_up.step.function, sentences=False)
        merging = wiring_fingerprint(type(self), "merge")
        return fingerprint(self._selecting, plan, files, sum_of_weights, adding_up, merging)

    def branch_output(self, item: Piece) -> Outputs:
        depends_on = self._selecting, item.key
        record = self.piece_target(item, depends_on, "json", "analysis.records.selection:ChunkRecord")
        return {"events": self.piece_target(item, depends_on), "record": record}

    def merged_output(self) -> Outputs:
        cutflow = self.target("cutflow.json", "analysis.records.selection:CutflowRecord")
        return {"cutflow": cutflow, "duplicates": self.working_target("duplicates.parquet")}

    def run(self) -> None:
        piece = self.branch_data
        table, record = self.select(self.project.plan(piece.dataset), piece.chunk)
        self.project.check_unchanged(piece)
        output = self.output()
        output["events"].dump(table)
        output["record"].dump(record)

    def merge(self) -> None:
        datasets = {}
        for name in self.datasets:
            datasets[name] = [self._chunk(piece) for piece in self.project.pieces(name)]
        cutflow, duplicates = self.add_up(datasets, self.unblind)
        if not self.unblind:  # otherwise the blind selection, which this one requires, has warned
            for warning in cutflow.warnings:
                terminal.say(f"warning: {warning}")
        self.merged_output()["duplicates"].dump(duplicates)
        self.merged_output()["cutflow"].dump(cutflow)

    def _chunk(self, piece: Piece) -> Any:
        """Return the `SelectedChunk` of a finished branch."""
        from analysis.steps.selection.cutflow import SelectedChunk

        output = self.branch_output(piece)

        def read_columns(columns: Any) -> Any:
            return output["events"].load(columns=columns)

        entries = piece.chunk.stop - piece.chunk.start
        return SelectedChunk(piece.chunk_id, entries, output["record"].load(), read_columns)

    def tables(self, dataset: str) -> list[Output]:
        """Return the table of selected events of each of a dataset's chunks."""
        return [self.branch_output(piece)["events"] for piece in self.project.pieces(dataset)]

    def simulation(self) -> Input:
        """Return an input that loads as the `SelectedEvents` of the datasets of the nominal prediction."""
        names = [name for name, dataset in self.analysis.all_datasets.items() if dataset.is_nominal]

        def load() -> Any:
            from analysis.steps.training.sample import SelectedEvents

            cutflow = self.merged_output()["cutflow"].load()
            return SelectedEvents(cutflow, {name: self.tables(name) for name in names})

        return Input({name: self.events_fingerprint(name) for name in names}, load)

    def show_merged(self) -> None:
        cutflow = self.merged_output()["cutflow"].load()
        rows = []
        for name, dataset in cutflow.sources.items():
            entries = "blind" if dataset.entries is None else f"{dataset.entries:,}"
            rows.append((name, entries, f"{dataset.events:,}", f"{dataset.yield_:.6g}"))
        terminal.show_table("Selected events", ["dataset", "read", "selected", "yield"], rows)
        super().show_merged()


def selection(task: Any) -> SelectEvents:
    """Return the selection of all datasets, as the tasks after it require it."""
    return SelectEvents.req(task, dataset="", unblind=False)
