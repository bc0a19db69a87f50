"""What clusterbin needs of a batch system."""

import abc
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

from law.job.base import BaseJobManager

from analysis.config.batch import BatchSettings
from analysis.errors import AnalysisError


class Job(NamedTuple):
    """What sets one job apart from the others of its workflow."""

    branches: str  # the script's one argument, such as 3+4+5
    memory_mb: int
    seconds: int
    log: Path


class Payload(NamedTuple):
    """What all jobs of a workflow share. The script finds the files in its working directory, or in place."""

    script: Path
    files: list[Path]
    proxy: Path | None
    token: Path | None
    owner: str  # marks the jobs in the queue
    settings: BatchSettings

    @property
    def carried(self) -> list[Path]:
        """The files that a batch system copies to the job, besides the script and the proxy."""
        return [*self.files, self.token] if self.token else self.files


class BatchSystem(BaseJobManager):
    """One of law's job managers, whose `query` and `cancel` it keeps or mends, with two methods more."""

    command: str
    """The program that submits."""

    shares_files = False
    """Whether jobs see the submit node's files, unless `batch.shared_filesystem` says otherwise."""

    is_on_grid = False
    """Whether jobs take the user's credentials along even if no input or output is remote."""

    job_grouping_submit = True

    def __init__(self, job_folder: Path, **options: Any) -> None:
        super().__init__(**options)
        self.job_folder = job_folder

    @abc.abstractmethod
    def send(self, payload: Payload, jobs: list[Job]) -> list[Any]:
        """Queue the jobs, and return their ids."""

    @abc.abstractmethod
    def cancel_all(self, owner: str) -> None:
        """Remove a workflow's jobs from the queue, with those whose ids a killed run has lost."""

    def starts_image(self, settings: BatchSettings) -> bool:
        """Whether `send` has the system start `batch.image`. Otherwise the job's script does."""
        return False

    def submit_group(self, job_files: list[Any], **options: Any) -> list[Any]:
        """Serve law's call to submit, which hands on what `create_job_file` of the workflow has returned."""
        payload, jobs = job_files[0]
        try:
            return self.send(payload, jobs)
        except Exception as error:  # law raises nothing more specific
            one_line = " ".join(str(error).split())
            raise AnalysisError(f"{self.command}: {one_line}") from error

    def query_batch(self, job_ids: list[Any], **options: Any) -> dict[Any, Any]:
        """Return the jobs' states, and remove the failed ones: law would leave a held job in the queue."""
        states = super().query_batch(job_ids, **options)
        answered = {job: state for job, state in states.items() if not isinstance(state, Exception)}
        self.cancel_batch([job for job, state in answered.items() if state["status"] == self.FAILED])
        return states


def run(*command: object) -> subprocess.CompletedProcess[str]:
    """Run a command, and return its exit code and what it has printed. A failure raises nothing."""
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")
