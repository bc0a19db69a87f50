"""From input files to tables of selected events."""

import functools
from typing import TYPE_CHECKING, Any

import luigi

from analysis.errors import AnalysisError, suggestion
from tasks import storage, terminal
from tasks.fingerprint import fingerprint
from tasks.inputs import SimulateEvents
from tasks.pieces import PieceWorkflow, add_counts, as_rows, check_count
from tasks.project import Piece
from tasks.workflow import Outputs

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa


class SelectEvents(PieceWorkflow):
    """Apply the selection to every chunk, then add up the cutflow and normalise each dataset."""

    dataset = luigi.Parameter(default="", description="the one dataset to select; default: all")

    libraries = ("analysis.events.select", "analysis.study.tables", "pyarrow.parquet")

    @property
    def sources(self) -> list[str]:
        known = super().sources
        if self.dataset and self.dataset not in known:
            raise AnalysisError(f"{self.analysis.path}: no dataset {self.dataset!r}{suggestion(self.dataset, known)}")
        return [self.dataset] if self.dataset else known

    def requires(self) -> Any:
        return SimulateEvents.req(self) if self.project.simulated else []

    def create_branch_map(self) -> list[Piece]:
        self.project.refuse_shared_files(self.sources)
        return super().create_branch_map()

    def settings(self) -> Any:
        return [(name, self.normalisation(name)) for name in self.sources], list(self.analysis.processes)

    def normalisation(self, name: str) -> tuple[float | None, ...]:
        source = self.analysis.sources[name]
        return source.luminosity, source.dataset.cross_section, source.dataset.sum_of_weights

    def piece_fingerprint(self, piece: Piece) -> str:
        return fingerprint(piece.key, self.revision)

    def merged_output(self) -> Outputs:
        if self.varied:
            return {}
        return {"duplicates": self.target("duplicates.parquet"), "cutflow": self.target("cutflow.json")}

    def process(self, piece: Piece) -> tuple["pa.Table", dict[str, Any]]:
        from analysis.events.bookkeeping.cutflow import Cutflow
        from analysis.events.select import select_chunk

        plan = self.project.plan(piece.source, piece.variation)
        table = select_chunk(plan, piece.chunk)
        piece.file.check_unchanged()
        if plan.identity() != self.project.plan_identity(piece.source, piece.variation):
            raise AnalysisError(f"{self.analysis.path}: the selection's files changed during this run; run again")
        return table, {"cutflow": Cutflow.of(table.schema).to_dict()}

    def merge(self) -> None:
        from analysis.events.bookkeeping.cutflow import Cutflow, merge
        from analysis.events.bookkeeping.repeats import find_repeats
        from analysis.events.bookkeeping.summary import summarise

        if self.varied:
            return
        cutflows, counts = {}, {}
        for name in self.sources:
            records = self.records(name)
            cutflows[name] = merge([Cutflow.from_dict(record["cutflow"]) for record in records])
            counts[name] = as_rows(add_counts(record["counts"] for record in records))
            expected = sum(file.entries for file in self.project.files(name))
            check_count(f"entries of {name}", cutflows[name].entries, expected)
        readers = {name: [functools.partial(self.read_piece, p) for p in self.pieces([name])] for name in self.sources}
        repeats = find_repeats(self.analysis, readers)
        summary = summarise(self.analysis, cutflows, repeats)
        for warning in summary.warnings:
            terminal.say(f"warning: {warning}")
        self._write_duplicates(repeats.rows)
        storage.write_result(self.merged_output()["cutflow"], {**summary.model_dump(), "counts": counts})

    def _write_duplicates(self, rows: dict[str, list["np.ndarray"]]) -> None:
        import pyarrow as pa

        table = {
            "piece": [_data_key(piece) for name in rows for piece in self.pieces([name])],
            "rows": [each for chunks in rows.values() for each in chunks],
        }
        schema = pa.schema({"piece": pa.string(), "rows": pa.list_(pa.int64())})
        storage.write_table(self.merged_output()["duplicates"], pa.table(table, schema))

    @functools.cached_property
    def _duplicates(self) -> dict[str, Any]:
        table = storage.read_table(self.merged_output()["duplicates"])
        return dict(zip(table["piece"].to_pylist(), table["rows"], strict=True))

    def duplicate_rows(self, piece: Piece) -> "np.ndarray":
        return self._duplicates[_data_key(piece)].values.to_numpy()

    def summary(self) -> dict[str, Any]:
        return storage.read_json(self.merged_output()["cutflow"])

    def show_merged(self) -> None:
        if not self.varied:
            rows = [
                (name, f"{each['entries']:,}", f"{each['events']:,}", f"{each['yield']:.6g}")
                for name, each in self.summary()["sources"].items()
                if not self.analysis.sources[name].dataset.data  # the total would give away the blinded bins
            ]
            terminal.show_table("Selected events", ["dataset", "read", "selected", "yield"], rows)
        super().show_merged()


def _data_key(piece: Piece) -> str:
    return fingerprint(piece.source, piece.key)
