"""HTCondor: the local pool, or a compute element."""

import math
import re
from typing import Any

from law.contrib.htcondor import HTCondorJobManager

from analysis.config.batch import BatchSettings
from analysis.errors import AnalysisError
from tasks.batch.arc import PROXY_ENVIRONMENT
from tasks.batch.system import BatchSystem, Job, Payload, run

OWNER = "ClusterbinWorkflow"  # the attribute that marks a workflow's jobs
SENDING_OUTPUT, SUSPENDED = "6", "7"  # values of JobStatus that law takes for failures
# Each kind of compute element has its own words for the limits.
GRID_LINES = {
    "condor": {"+maxWallTime": "($(seconds) + 59) / 60", "+maxMemory": "$(memory)", "+xcount": "$(request_cpus)"},
    "arc": {"arc_resources": "<WallTime>$(seconds)</WallTime>", "arc_rte": PROXY_ENVIRONMENT},
    "batch": {"batch_runtime": "$(seconds)"},
}


class HTCondor(BatchSystem, HTCondorJobManager):
    """Sends all jobs of a workflow with one submit file."""

    command = "condor_submit"

    @classmethod
    def map_status(cls, status_flag: str) -> str:
        return cls.RUNNING if status_flag in (SENDING_OUTPUT, SUSPENDED) else super().map_status(status_flag)

    def starts_image(self, settings: BatchSettings) -> bool:
        return not settings.grid_resource

    def send(self, payload: Payload, jobs: list[Job]) -> list[Any]:
        submit_file = jobs[0].log.with_name("jobs.sub")
        for path in (submit_file, payload.proxy, payload.token):
            if re.search(r'[,$"\n]', str(path)):
                raise AnalysisError(f'HTCondor cannot read a path with a comma, a $ or a ": {path}')

        lines = [f"initialdir = {submit_file.parent}"]
        lines += [f"{key} = {value}" for key, value in self._lines(payload).items() if value is not None]
        lines += payload.settings.submit_lines
        lines.append("queue branches, memory, seconds, log_name from (")
        lines += [f"{job.branches} {job.memory_mb} {job.seconds} {job.log.name}" for job in jobs]
        lines.append(")\n")
        submit_file.write_text("\n".join(lines))

        dry_run = run(self.command, "-dry-run", "/dev/null", submit_file)
        if unused := re.search(r"the line '(.*)' was unused", dry_run.stderr):
            raise AnalysisError(f"{submit_file}: HTCondor would ignore {unused[1]!r}; check batch.submit_lines")
        return self.submit(submit_file, job_files=jobs, retries=2)

    def _lines(self, payload: Payload) -> dict[str, object]:
        """Return the lines of the submit file by their keys. One whose value is None is not written."""
        settings, token = payload.settings, payload.token
        grid_lines = GRID_LINES[settings.grid_resource.split()[0]] if settings.grid_resource else {}
        return {
            "universe": "grid" if settings.grid_resource else "vanilla",
            # ARC's own clients take this ending, but HTCondor would then wait for the element for ever.
            "grid_resource": settings.grid_resource and settings.grid_resource.rstrip("/").removesuffix("/arex"),
            "container_image": settings.image if self.starts_image(settings) else None,
            "executable": payload.script,
            "arguments": "$(branches)",
            "output": "$(log_name)",
            "log": "htcondor.log",  # CERN wants one
            "should_transfer_files": "yes",
            "transfer_input_files": ",".join(map(str, payload.carried)),
            "transfer_output_files": '""',
            "request_memory": "$(memory)",
            "request_disk": f"{math.ceil(settings.disk_gb * 1024)}MB",
            "request_cpus": settings.cores,
            # This is CERN's word. With DESY's, +RequestRuntime, a job would never start in a stock pool.
            "+MaxRuntime": "$(seconds)",
            "allowed_job_duration": "$(seconds)",  # allowed_execute_duration misses a job that starts at once
            **grid_lines,
            "accounting_group": settings.accounting_group,
            "x509userproxy": payload.proxy,
            "scitokens_file": token,
            "encrypt_input_files": token.name if token else None,
            f"+{OWNER}": f'"{payload.owner}"',
            # A held job stays until we have read the reason, but must not outlive a killed run for long.
            "periodic_remove": "JobStatus == 5 && time() - EnteredCurrentStatus > 3600",
        }

    def cancel_all(self, owner: str) -> None:
        pool = ["-pool", self.pool] if self.pool else []
        scheduler = ["-name", self.scheduler] if self.scheduler else []
        run("condor_rm", *pool, *scheduler, "-constraint", f'{OWNER} == "{owner}"')
