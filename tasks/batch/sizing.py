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
TIME_MARGIN = 4  # a worker may be slower than the submit node
# As the batch systems, the sites' policies and Python put it.
OUT_OF_MEMORY = re.compile(r"memory|oom.kill|killed: vmem", re.IGNORECASE)
# ARC says vmem of any killed job whose virtual memory was large, also if it has run out of time.
OUT_OF_TIME = re.compile(
    r"TIMEOUT|(?i:(job|execute) duration|wall ?(clock )?time|run ?time\b|killed: (wall|cput|vmem))"
)


class Request(NamedTuple):
    """What a job asks the batch system for."""

    memory_mb: int
    seconds: int

    def after(self, failure: str) -> "Request":
        """Return the next request of a job that failed with this message: twice as much of what it has run out of."""
        return Request(
            2 * self.memory_mb if OUT_OF_MEMORY.search(failure) else self.memory_mb,
            2 * self.seconds if OUT_OF_TIME.search(failure) else self.seconds,
        )


def size_jobs(task: "BatchWorkflow") -> tuple[int, Request]:
    """Return the number of branches in one job, and a job's first request.

    What the settings leave open is measured, by running the largest of the missing chunks here.
    """
    batch = task.analysis.batch
    entries = _missing_chunks(task)
    branches = task.tasks_per_job or (batch.chunks_per_job if entries else 1)
    memory_mb = math.ceil((batch.memory_gb or DEFAULT_MEMORY_GB) * 1024)
    seconds = math.ceil(batch.hours * 3600)
    if len(entries) <= 1 or (branches and batch.memory_gb):
        return branches or 1, Request(memory_mb, seconds)

    largest = max(entries, key=lambda branch: entries[branch])
    chunk_seconds, chunk_mb = _cost(task.as_branch(largest))
    if not branches:
        job_seconds = min(JOB_SECONDS, seconds / TIME_MARGIN)
        chunks_per_core = max(1, int(job_seconds / chunk_seconds))
        branches = min(MOST_CHUNKS, batch.cores * chunks_per_core)
    if not batch.memory_gb:
        memory_mb = max(LEAST_MEMORY_MB, math.ceil(MEMORY_MARGIN * chunk_mb * batch.cores))
    terminal.say(
        f"  {task.title}: a chunk took {chunk_seconds:.1f} s and {chunk_mb} MB here, "
        f"so a job gets up to {branches} chunks and {memory_mb} MB"
    )
    return branches, Request(memory_mb, seconds)


def _missing_chunks(task: "BatchWorkflow") -> dict[int, int]:
    """Return the number of entries of each unfinished branch that works on a chunk."""
    entries = {}
    for branch, _ in task.collection.iter_missing(keys=True):
        if count := task.chunk_entries(task.branch_map[branch]):
            entries[branch] = count
    return entries


def _cost(branch: "BatchWorkflow") -> tuple[float, int]:
    """Run a branch here. Returns its seconds, and the peak of this process's memory in MB."""
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # Linux forgets the peak of earlier tasks
    start = time.monotonic()
    branch.run()
    return time.monotonic() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
