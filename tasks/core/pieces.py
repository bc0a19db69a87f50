"""What the per-file tasks share: a branch for each chunk, whose files have fingerprints of their own."""

from typing import Any

from analysis.cache.fingerprints import fingerprint
from analysis.support.text import safe_name
from tasks.batch.workflow import BatchWorkflow
from tasks.core import outputs, storage, terminal
from tasks.core.parallel import parallel_map
from tasks.core.project import Piece


class PieceWorkflow(BatchWorkflow):
    exclude_index = True

    @property
    def sources(self) -> list[str]:
        return list(self.analysis.all_datasets)

    def pieces(self, sources: list[str]) -> list[Piece]:
        """Return the chunks of some datasets."""
        pieces = []
        for source in sources:
            pieces += self.project.pieces(source)
        return pieces

    def create_branch_map(self) -> list[Piece]:
        return self.pieces(self.sources)

    def chunk_entries(self, item: Piece) -> int:
        return item.chunk.stop - item.chunk.start

    def piece_target(
        self, piece: Piece, depends_on: Any, suffix: str = "parquet", reader: outputs.Reader = None
    ) -> outputs.Output:
        """Return a file that is named after what it `depends_on`, so that a new input file leaves the others alone."""
        folder = storage.folder(self.task_family, "chunks")
        return self.target_in(folder, f"{safe_name(piece.source)}_{fingerprint(depends_on)}.{suffix}", reader)

    def working_target(self, name: str, reader: outputs.Reader = None) -> outputs.Output:
        """Return a file of the merge that is not blind. It is no result, so it lies among those of the chunks."""
        folder = storage.folder(self.task_family, "chunks")
        return self.target_in(folder, f"{self.fingerprint}_{name}", reader)

    def required_branches(self) -> dict[str, Any]:
        return {}

    def run_branches(self) -> None:
        missing = [branch for branch, _ in self.collection.iter_missing(keys=True)]
        if missing:
            terminal.detail(f"  {self.title}: {len(missing)} of {len(self.branch_map)} chunks to do")
        report = terminal.progress(self.title)
        for done, _ in enumerate(parallel_map(lambda branch: self.as_branch(branch).run(), missing), 1):
            report(done / len(missing))
