"""What the per-file tasks share: a branch for each chunk, whose files have fingerprints of their own."""

from typing import Any

from analysis.cache.fingerprints import fingerprint
from analysis.support.text import safe_name
from tasks.batch.workflow import BatchWorkflow
from tasks.core import outputs, storage, terminal
from tasks.core.parallel import parallel_map
from tasks.core.project import Piece


class PieceWorkflow(BatchWorkflow):
    """A workflow with a branch for each chunk of its `datasets`."""

    exclude_index = True

    @property
    def datasets(self) -> list[str]:
        """The names of the datasets that it works on."""
        return list(self.analysis.all_datasets)

    def pieces(self, datasets: list[str]) -> list[Piece]:
        """Return the chunks of some datasets."""
        pieces = []
        for dataset in datasets:
            pieces += self.project.pieces(dataset)
        return pieces

    def create_branch_map(self) -> list[Piece]:
        return self.pieces(self.datasets)

    def chunk_entries(self, item: Piece) -> int:
        """Return the number of entries that a branch reads."""
        return item.chunk.stop - item.chunk.start

    def piece_target(
        self, piece: Piece, depends_on: Any, suffix: str = "parquet", reader: outputs.Reader = None
    ) -> outputs.Output:
        """Return a file that is named after what it `depends_on`, so that a new input file leaves the others alone."""
        folder = storage.folder(self.task_family, "chunks")
        return self.target_in(folder, f"{safe_name(piece.dataset)}_{fingerprint(depends_on)}.{suffix}", reader)

    def working_target(self, name: str, reader: outputs.Reader = None) -> outputs.Output:
        """Return a file of the merge that is not blind. It is no result, so it lies among those of the chunks."""
        folder = storage.folder(self.task_family, "chunks")
        return self.target_in(folder, f"{self.fingerprint}_{name}", reader)

    def required_branches(self) -> dict[str, Any]:
        """Return none: luigi is slow with thousands of tasks, so `run_branches` does them."""
        return {}

    def run_branches(self) -> None:
        """Do the branches whose files are missing, on all workers."""
        missing = [branch for branch, _ in self.collection.iter_missing(keys=True)]
        if missing:
            terminal.detail(f"  {self.title}: {len(missing)} of {len(self.branch_map)} chunks to do")

        def run_branch(branch: int) -> None:
            self.as_branch(branch).run()

        report = terminal.progress(self.title)
        for n_done, _ in enumerate(parallel_map(run_branch, missing), 1):
            report(n_done / len(missing))
