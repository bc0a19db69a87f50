"""What the per-file tasks share: a branch for each chunk, whose files have fingerprints of their own."""

import abc
from typing import Any

import luigi

from analysis.names import safe_name
from tasks import outputs, storage, terminal
from tasks.batch.workflow import BatchWorkflow
from tasks.parallel import parallel_map
from tasks.project import Piece


class PieceWorkflow(BatchWorkflow):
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

    def piece_target(self, piece: Piece, suffix: str = "parquet", reader: outputs.Reader = None) -> outputs.Output:
        folder = storage.folder(self.task_family, "varied_chunks" if self.varied else "chunks")
        return outputs.output(folder, f"{safe_name(piece.source)}_{self.piece_fingerprint(piece)}.{suffix}", reader)

    def required_branches(self) -> dict[str, Any]:
        return {}

    def run_branches(self) -> None:
        missing = [branch for branch, _ in self.collection.iter_missing(keys=True)]
        if missing:
            terminal.say(f"  {self.title}: {len(missing)} of {len(self.branch_map)} chunks to do")
        report = terminal.progress(self.title)
        for done, _ in enumerate(parallel_map(lambda branch: self.as_branch(branch).run(), missing), 1):
            report(done / len(missing))
