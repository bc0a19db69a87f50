"""How much work a job gets, and how much memory and time it asks for."""

import contextlib
import math
import re
import resource
import time
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tasks.core import terminal

if TYPE_CHECKING:
    from tasks.batch.workflow import BatchWorkflow

JOB_SECONDS = 600  # long enough for the start not to count, and short enough to lose little
MOST_CHUNKS = 1000  # their numbers must fit on a command line
DEFAULT_MEMORY_GB = 2.0
LEAST_MEMORY_MB = 1024
MEMORY_MARGIN = 1.5
# As the batch systems, the sites' policies and Python put it.
OUT_OF_MEMORY = re.compile(r"memory|oom.kill", re.IGNORECASE)
OUT_OF_TIME = re.compile(r"TIMEOUT|(?i:(job|execute) duration|wall ?(clock )?time|run ?time\b)")


class Request(NamedTuple):
    memory_mb: int
    seconds: int

    def after(self, failure: str) -> "Request":
        """Twice as much of what the job has run out of."""
        return Request(
            2 * self.memory_mb if OUT_OF_MEMORY.search(failure) else self.memory_mb,
            2 * self.seconds if OUT_OF_TIME.search(failure) else self.seconds,
        )


def size_jobs(task: "BatchWorkflow") -> tuple[int, Request]:
    """The branches of one job, and its first request. What the settings leave open, the largest chunk decides."""
    batch = task.analysis.batch
    missing = [branch for branch, _ in task.collection.iter_missing(keys=True)]
    entries = {branch: count for branch in missing if (count := task.chunk_entries(task.branch_map[branch]))}
    branches = task.tasks_per_job or (batch.chunks_per_job if entries else 1)
    memory_mb, seconds = math.ceil((batch.memory_gb or DEFAULT_MEMORY_GB) * 1024), math.ceil(batch.hours * 3600)
    if len(entries) > 1 and not (branches and batch.memory_gb):
        took, used_mb = _cost(task.as_branch(max(entries, key=entries.__getitem__)))
        branches = branches or min(MOST_CHUNKS, batch.cores * max(1, int(min(JOB_SECONDS, seconds / 4) / took)))
        if not batch.memory_gb:
            memory_mb = max(LEAST_MEMORY_MB, math.ceil(MEMORY_MARGIN * used_mb * batch.cores))
        terminal.say(
            f"  {task.title}: a chunk took {took:.1f} s and {used_mb} MB here, "
            f"so a job gets up to {branches} chunks and {memory_mb} MB"
        )
    return branches or 1, Request(memory_mb, seconds)


def _cost(branch: "BatchWorkflow") -> tuple[float, int]:
    """Run a branch here. Returns its seconds, and the peak of this process's memory in MB."""
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # Linux forgets the peak of earlier tasks
    start = time.monotonic()
    branch.run()
    return time.monotonic() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
