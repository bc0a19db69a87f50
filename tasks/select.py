"""From input files to tables of selected events."""

import functools
from typing import Any

import luigi

from analysis.cache.fingerprints import code_fingerprint, fingerprint
from analysis.errors import AnalysisError, suggestion
from tasks import terminal
from tasks.blinding import Blindable
from tasks.inputs import SimulateEvents
from tasks.outputs import Input
from tasks.pieces import PieceWorkflow
from tasks.project import Piece
from tasks.stage import Stage
from tasks.workflow import Outputs

NORMALISATION = (
    *("sources.*.name", "sources.*.era", "sources.*.luminosity", "periods.*.golden_json", "processes.*.signal"),
    *("sources.*.collision_group", "sources.*.is_nominal", "sources.*.dataset.replaces"),
    *(f"sources.*.dataset.{key}" for key in ("data", "process", "process_column", "cross_section", "sum_of_weights")),
    "sources.*.dataset.weight",
)


class SelectEvents(Blindable, PieceWorkflow):
    """Apply the selection to every chunk, then add up the cutflow and normalise each dataset."""

    dataset = luigi.Parameter(default="", description="the one dataset to select; default: all")

    select = Stage("analysis.stages.select:select_events")
    add_up = Stage("analysis.stages.cutflow:add_up_cutflow", NORMALISATION)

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
        return [(piece.source, self.piece_fingerprint(piece)) for piece in self.pieces(self.sources)]

    def create_branch_map(self) -> list[Piece]:
        self.project.refuse_shared_files(self.sources)
        return super().create_branch_map()

    @functools.cached_property
    def _recipe(self) -> str:
        return self.work_fingerprint(self.select, ignoring=("dataset", "unblind"))

    def piece_fingerprint(self, piece: Piece) -> str:
        return fingerprint(self._recipe, piece.key)

    def events_fingerprint(self, source: str) -> str:
        """Of a dataset's selected events and their sum of weights, whatever the chunks and the names of the cuts."""
        files = [file.identity for file in self.project.files(source)]
        plan = self.project.plan_fingerprint(source, cut_names=False)
        sum_of_weights = self.analysis.sources[source].dataset.sum_of_weights
        return fingerprint(self._recipe, plan, files, sum_of_weights, code_fingerprint(self.add_up.stage.function))

    def branch_output(self, item: Piece) -> Outputs:
        own = self.piece_fingerprint(item)
        record = self.piece_target(item, own, "json", "analysis.records.selection:ChunkRecord")
        return {"events": self.piece_target(item, own), "record": record}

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
        datasets = {name: [self._chunk(piece) for piece in self.pieces([name])] for name in self.sources}
        cutflow, duplicates = self.add_up(datasets, self.unblind)
        for warning in cutflow.warnings if not self.unblind else ():
            terminal.say(f"warning: {warning}")
        self.merged_output()["duplicates"].dump(duplicates)
        self.merged_output()["cutflow"].dump(cutflow)

    def _chunk(self, piece: Piece) -> Any:
        from analysis.stages.cutflow import SelectedChunk

        output, entries = self.branch_output(piece), piece.chunk.stop - piece.chunk.start
        return SelectedChunk(
            piece.place, entries, output["record"].load(), lambda columns: output["events"].load(columns=columns)
        )

    def simulation(self) -> Input:
        """Loads as `SelectedEvents`, of the datasets of the nominal prediction."""
        names = [name for name, source in self.analysis.sources.items() if source.is_nominal]

        def load() -> Any:
            from analysis.stages.training_sample import SelectedEvents

            chunks = {name: [self.branch_output(piece)["events"] for piece in self.pieces([name])] for name in names}
            return SelectedEvents(self.merged_output()["cutflow"].load(), chunks)

        return Input(fingerprint({name: self.events_fingerprint(name) for name in names}), load)

    def show_merged(self) -> None:
        sources = self.merged_output()["cutflow"].load().sources
        rows = []
        for name, source in sources.items():
            entries = "blind" if source.entries is None else f"{source.entries:,}"
            rows.append((name, entries, f"{source.events:,}", f"{source.yield_:.6g}"))
        terminal.show_table("Selected events", ["dataset", "read", "selected", "yield"], rows)
        super().show_merged()


def selection(task: Any) -> SelectEvents:
    """The selection of all datasets, as the tasks after it require it."""
    return SelectEvents.req(task, dataset="", unblind=False)
