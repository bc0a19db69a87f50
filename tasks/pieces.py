"""What the per-file tasks share: a branch for each chunk, and event counts that merges can check."""

import abc
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import luigi

from analysis.errors import AnalysisError
from tasks import storage, terminal
from tasks.batch.workflow import BatchWorkflow
from tasks.fingerprint import fingerprint, safe_name
from tasks.parallel import parallel_map
from tasks.project import Piece
from tasks.workflow import Outputs

if TYPE_CHECKING:
    import pyarrow as pa

    from analysis.study.tables import Stratum

Counts = list[tuple[str, str, int]]
"""Rows of channel, process and number of events."""


class PieceWorkflow(BatchWorkflow):
    """Each branch writes a table of events and a small record of what is in it."""

    varied = luigi.BoolParameter(description="do the passes for shape uncertainties, not the nominal one")

    exclude_index = True

    @property
    def label(self) -> str:
        return "varied" if self.varied else ""

    @property
    def sources(self) -> list[str]:
        return list(self.analysis.sources)

    def pieces(self, sources: list[str]) -> list[Piece]:
        return self.project.pieces(sources, self.varied)

    def create_branch_map(self) -> list[Piece]:
        return self.pieces(self.sources)

    def branches_per_job(self) -> int:
        return self.analysis.batch.chunks_per_job

    @abc.abstractmethod
    def piece_fingerprint(self, piece: Piece) -> str:
        """Each piece has its own, so that a new or mended file leaves the others alone."""

    def fingerprint_of(self, sources: list[str]) -> str:
        return fingerprint([(piece.source, self.piece_fingerprint(piece)) for piece in self.pieces(sources)])

    def lineage(self) -> Any:
        return self.fingerprint_of(self.sources)

    def branch_output(self, item: Piece) -> Outputs:
        name = f"{safe_name(item.source)}_{self.piece_fingerprint(item)}"
        folder = storage.folder(self.task_family, "varied_chunks" if self.varied else "chunks")
        return {"events": storage.file(folder, f"{name}.parquet"), "record": storage.file(folder, f"{name}.json")}

    @abc.abstractmethod
    def process(self, piece: Piece) -> tuple["pa.Table", dict[str, Any]]:
        """The piece's table, and what its record holds besides the counts."""

    def run(self) -> None:
        self.as_workflow().run_piece(self.branch_data)

    def run_piece(self, piece: Piece) -> None:
        from analysis.study.tables import count_events

        (table, record), output = self.process(piece), self.branch_output(piece)
        storage.write_table(output["events"], table)
        storage.write_result(output["record"], {"counts": as_rows(count_events(table)), **record})

    def required_branches(self) -> dict[str, Any]:
        return {}

    def run_branches(self) -> None:
        missing = [self.branch_map[branch] for branch, _ in self.collection.iter_missing(keys=True)]
        terminal.say(f"  {self.title}: {len(missing)} of {len(self.branch_map)} chunks to do")
        report = terminal.progress(self.title)
        for done, _ in enumerate(parallel_map(self.run_piece, missing), 1):
            report(done / len(missing))

    def read_piece(self, piece: Piece, columns: list[str] | None = None) -> "pa.Table":
        return storage.read_table(self.branch_output(piece)["events"], columns)

    def records(self, source: str) -> list[dict[str, Any]]:
        return [storage.read_json(self.branch_output(piece)["record"]) for piece in self.pieces([source])]


def as_rows(counts: "Counter[Stratum]") -> Counts:
    return sorted((*stratum, count) for stratum, count in counts.items())


def add_counts(many: Iterable[Counts]) -> "Counter[Stratum]":
    total: Counter[Stratum] = Counter()
    for rows in many:
        total.update({(channel, process): count for channel, process, count in rows})
    return total


def check_count(what: str, found: int, expected: int) -> None:
    if found != expected:
        raise AnalysisError(
            f"{storage.output_location()}: found {found:,} {what} where there should be {expected:,}; "
            "an output was damaged or replaced, so remove it with --remove-output and run again"
        )
