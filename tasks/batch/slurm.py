"""Slurm, whose workers see the files of the submit node."""

import math
import shlex
from typing import Any

from law.contrib.slurm import SlurmJobManager

from analysis.errors import AnalysisError
from tasks.batch.system import BatchSystem, Job, Payload, run

ALIVE = {"SUSPENDED", "STOPPED", "SIGNALING", "RESIZING"}  # law takes these for failures
# Parts of the reasons for which a job would wait for ever.
NEVER_STARTS = ("held", "partitionconfig", "partitiontimelimit", "badconstraints", "perjob")


class Slurm(BatchSystem, SlurmJobManager):
    """Sends each job with a small script of its own, which holds its options."""

    command = "sbatch"
    shares_files = True

    def send(self, payload: Payload, jobs: list[Job]) -> list[Any]:
        settings = payload.settings
        if settings.grid_resource:
            raise AnalysisError("batch.grid_resource needs --workflow htcondor")
        user_options = [line.removeprefix("#SBATCH").strip() for line in settings.submit_lines]
        for line in user_options:
            if not line.startswith("-"):
                raise AnalysisError(f"Slurm would ignore {line!r} of batch.submit_lines; give options such as --qos=x")
        account = [f"--account={settings.accounting_group}"] if settings.accounting_group else []

        for job in jobs:
            options = [
                f"--job-name={payload.owner} --no-requeue --cpus-per-task={settings.cores}",
                f"--mem={job.memory_mb}M --time={math.ceil(job.seconds / 60)} --output={job.log.name}",
                *account,
                *user_options,
            ]
            header = "".join(f"#SBATCH {option}\n" for option in options)
            command = shlex.join([str(payload.script), job.branches])
            job.log.with_suffix(".sh").write_text(f"#!/bin/sh\n{header}exec bash {command}\n")
        return [self.submit(job.log.with_suffix(".sh"), retries=2) for job in jobs]

    def query(self, job_id: list[int], **options: Any) -> dict[int, Any]:
        """Return law's record of the state of each job. Unlike law's own query, this needs no accounting database."""
        listed = ",".join(map(str, job_id))
        answer = run("squeue", "--noheader", "--states=all", "--format=%i %T %r", f"--jobs={listed}")
        if answer.returncode and "Invalid job id" not in answer.stderr:
            raise AnalysisError(f"squeue: {answer.stderr.strip()}")

        # A job that Slurm has forgotten counts as finished, and is then judged by its outputs.
        states = {job: self.job_status_dict(job, self.FINISHED) for job in job_id}
        for line in answer.stdout.splitlines():
            job, state, reason = line.split(maxsplit=2)
            status = self.RUNNING if state in ALIVE else self.map_status(state)
            if status == self.PENDING and any(word in reason.lower() for word in NEVER_STARTS):
                status = self.FAILED
            error = f"{state} ({reason})" if status == self.FAILED else None
            states[int(job)] = self.job_status_dict(int(job), status, error=error)
        return states

    def cancel_all(self, owner: str) -> None:
        run("scancel", "--me", f"--name={owner}")
