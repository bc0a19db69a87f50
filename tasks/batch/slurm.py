"""Slurm."""

import math
import shlex
from typing import Any

from law.contrib.slurm import SlurmJobManager

from analysis.errors import AnalysisError
from tasks.batch.system import BatchSystem, Job, Payload, run

ALIVE = {"SUSPENDED", "STOPPED", "SIGNALING", "RESIZING"}  # law takes these for failures
NEVER_STARTS = ("held", "partitionconfig", "partitiontimelimit", "badconstraints", "perjob")


class Slurm(BatchSystem, SlurmJobManager):
    command = "sbatch"
    shares_files = True

    def send(self, payload: Payload, jobs: list[Job]) -> list[Any]:
        settings = payload.settings
        if settings.grid_resource:
            raise AnalysisError("batch.grid_resource needs --workflow htcondor")
        own_options = [line.removeprefix("#SBATCH").strip() for line in settings.submit_lines]
        if unused := [line for line in own_options if not line.startswith("-")]:
            raise AnalysisError(f"Slurm would ignore {unused[0]!r} of batch.submit_lines; give options such as --qos=x")
        account = [f"--account={settings.accounting_group}"] if settings.accounting_group else []
        for job in jobs:
            options = [
                f"--job-name={payload.owner} --no-requeue --cpus-per-task={settings.cores}",
                f"--mem={job.memory_mb}M --time={math.ceil(job.seconds / 60)} --output={job.log.name}",
            ]
            header = "".join(f"#SBATCH {option}\n" for option in [*options, *account, *own_options])
            command = shlex.join([str(payload.script), job.branches])
            job.log.with_suffix(".sh").write_text(f"#!/bin/sh\n{header}exec bash {command}\n")
        return [self.submit(job.log.with_suffix(".sh"), retries=2) for job in jobs]

    def query(self, job_id: list[int], **options: Any) -> dict[int, Any]:
        """Unlike law's, this needs no accounting database. A job that Slurm has forgotten is judged by its outputs."""
        jobs = ",".join(map(str, job_id))
        answer = run("squeue", "--noheader", "--states=all", "--format=%i %T %r", f"--jobs={jobs}")
        if answer.returncode and "Invalid job id" not in answer.stderr:
            raise AnalysisError(f"squeue: {answer.stderr.strip()}")
        states = {each: self.job_status_dict(each, self.FINISHED) for each in job_id}
        for line in answer.stdout.splitlines():
            each, state, reason = line.split(maxsplit=2)
            status = self.RUNNING if state in ALIVE else self.map_status(state)
            if status == self.PENDING and any(word in reason.lower() for word in NEVER_STARTS):
                status = self.FAILED
            error = f"{state} ({reason})" if status == self.FAILED else None
            states[int(each)] = self.job_status_dict(int(each), status, error=error)
        return states

    def cancel_all(self, owner: str) -> None:
        run("scancel", "--me", f"--name={owner}")
