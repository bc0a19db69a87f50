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
            self.step(self.branch_data, path := Path(scratch, "events.root"))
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
        from analysis.events.readers.files import FileStat, find_files
        from analysis.steps.selection.check_inputs import channels_of, check_source, distinct_problems, unknown_names

        rows, problems, checks = [], [], []
        for name, source in self.analysis.all_datasets.items():
            try:
                simulated = [
                    self.project.simulated_target(each) for each in self.project.simulated if each.source == name
                ]
                files = [FileStat(each.abspath, each.stat().st_size, 0) for each in simulated]
                check = check_source(self.analysis, source, files or find_files(source, self.analysis))
            except AnalysisError as error:
                problems.append(str(error))
                continue
            checks.append(check)
            # In files that are already selected, the total less the visible bins gives away the blinded ones.
            entries = "blind" if source.entry.is_collisions else f"{check.entries:,}"
            rows.append((name, check.files, check.format, entries, check.sum_of_weights or ""))
            for note in check.notes:
                terminal.say(f"note: {name}: {note}")
        terminal.show_table("Input files", ["dataset", "files", "format", "entries", "sum of weights"], rows)
        problems += distinct_problems(checks) + unknown_names(self.analysis, checks)
        if problems:
            raise AnalysisError("\n  ".join([f"{len(problems)} problem(s) with the input files:", *problems]))
        features = next((check.cutflow.features for check in checks if check.cutflow), [])
        terminal.say(f"Channels: {', '.join(channels_of(checks)) or INCLUSIVE}")
        terminal.say(f"Features: {', '.join(dict.fromkeys(map(list_of, features)))}")
        terminal.say("Nothing is missing.")
        self.checked = True


NORMALISATION = (
    *(
        "all_datasets.*.name",
        "all_datasets.*.era",
        "all_datasets.*.luminosity",
        "all_eras.*.golden_json",
        "processes.*.signal",
    ),
    *("all_datasets.*.collision_group", "all_datasets.*.is_nominal", "all_datasets.*.entry.replaces"),
    *(
        f"all_datasets.*.entry.{key}"
        for key in ("data", "process", "process_column", "cross_section", "sum_of_weights")
    ),
    "all_datasets.*.entry.weight",
)


class SelectEvents(Blindable, PieceWorkflow):
    """Apply the selection to every chunk, then add up the cutflow and normalise each dataset."""

    dataset = luigi.Parameter(default="", description="the one dataset to select; default: all")

    select = Step("analysis.steps.selection.select:select_events")
    add_up = Step("analysis.steps.selection.cutflow:add_up_cutflow", NORMALISATION)

    @property
    def sources(self) -> list[str]:
        known = super().sources
        if self.dataset and self.dataset not in known:
            raise AnalysisError(f"{self.analysis.path}: no dataset {self.dataset!r}{suggestion(self.dataset, known)}")
        return [self.dataset] if self.dataset else known

    def requires(self) -> Any:
        if self.unblind and self.is_workflow():  # the same chunks: only the cutflow differs
            return self.req(self, unblind=False)
        return SimulateEvents.req(self) if self.project.simulated else []

    def input(self) -> list[tuple[str, str]]:
        return [(piece.source, piece.key) for piece in self.pieces(self.sources)]

    def create_branch_map(self) -> list[Piece]:
        self.project.refuse_shared_files(self.sources)
        return super().create_branch_map()

    @functools.cached_property
    def _selecting(self) -> str:
        return self.work_fingerprint(self.select, ignoring=("dataset", "unblind"))

    def events_fingerprint(self, source: str) -> str:
        """Return that of a dataset's selected events and their sum of weights.

        It depends neither on the chunks, nor on the names of the cuts, nor on the wording of the cutflow's warnings.
        """
        files = [file.identity for file in self.project.files(source)]
        plan = self.project.plan_fingerprint(source, cut_names=False)
        sum_of_weights = self.analysis.all_datasets[source].entry.sum_of_weights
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
        piece, output = self.branch_data, self.output()
        table, record = self.select(self.project.plan(piece.source), piece.chunk)
        self.project.check_unchanged(piece)
        output["events"].dump(table)
        output["record"].dump(record)

    def merge(self) -> None:
        datasets = {}
        for name in self.sources:
            datasets[name] = [self._chunk(piece) for piece in self.project.pieces(name)]
        cutflow, duplicates = self.add_up(datasets, self.unblind)
        if not self.unblind:  # otherwise the blind selection, which this one requires, has warned
            for warning in cutflow.warnings:
                terminal.say(f"warning: {warning}")
        self.merged_output()["duplicates"].dump(duplicates)
        self.merged_output()["cutflow"].dump(cutflow)

    def _chunk(self, piece: Piece) -> Any:
        from analysis.steps.selection.cutflow import SelectedChunk

        output, entries = self.branch_output(piece), piece.chunk.stop - piece.chunk.start
        return SelectedChunk(
            piece.place, entries, output["record"].load(), lambda columns: output["events"].load(columns=columns)
        )

    def tables(self, source: str) -> list[Output]:
        """Return the table of selected events of each of a dataset's chunks."""
        return [self.branch_output(piece)["events"] for piece in self.project.pieces(source)]

    def simulation(self) -> Input:
        """Return an input that loads as the `SelectedEvents` of the datasets of the nominal prediction."""
        names = [name for name, source in self.analysis.all_datasets.items() if source.is_nominal]

        def load() -> Any:
            from analysis.steps.training.sample import SelectedEvents

            cutflow = self.merged_output()["cutflow"].load()
            return SelectedEvents(cutflow, {name: self.tables(name) for name in names})

        return Input({name: self.events_fingerprint(name) for name in names}, load)

    def show_merged(self) -> None:
        sources = self.merged_output()["cutflow"].load().sources
        rows = []
        for name, source in sources.items():
            entries = "blind" if source.entries is None else f"{source.entries:,}"
            rows.append((name, entries, f"{source.events:,}", f"{source.yield_:.6g}"))
        terminal.show_table("Selected events", ["dataset", "read", "selected", "yield"], rows)
        super().show_merged()


def selection(task: Any) -> SelectEvents:
    """Return the selection of all datasets, as the tasks after it require it."""
    return SelectEvents.req(task, dataset="", unblind=False)
