"""An ARC compute element, through ARC's own commands."""

import json
import math
import random
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from law.contrib.arc import ARCJobFileFactory, ARCJobManager
from law.util import iter_chunks

from analysis.config.batch import BatchSettings
from analysis.errors import AnalysisError
from analysis.storage.credentials import find_proxy
from tasks.batch import credentials
from tasks.batch.system import BatchSystem, Job, Payload, run

PROXY_ENVIRONMENT = "ENV/PROXY"  # without it, the element keeps the proxy from the job
PROXY_IN_JOB = "user.proxy"  # where that environment puts it
BY_PROXY = "--x509-authentication"  # or ARC would log in with the token, which is meant for the storage
DELEGATE_PROXY = "--x509-delegation"  # or a job would find the token in the place of its proxy
ALIVE = ("Hold", "Other", "Undefined")  # law takes these for failures; ARC says "Hold" of a suspended job
# In arcstat's output: a job of which the element's own batch system gives no state, as when HTCondor holds it.
IN_NO_STATE = re.compile(r"^Job: (\S+)\n(?: .*\n)*? Specific state: OTHER$", re.MULTILINE)
# In arcsub's verbose output: its errors, and why the element does not match the job.
REFUSAL = re.compile(r"^(?:ERROR: (?!One or multiple)|VERBOSE: (?=Matchmaking.*(?:not|problem)))(.*)", re.MULTILINE)


class _Sent(NamedTuple):
    """What a later run must know of a job: the run time that it has asked for, and the path of its token, if any."""

    seconds: int
    token: str


class ARC(BatchSystem, ARCJobManager):
    """Keeps a workflow's jobs in a list of their own, and a folder for each with what has been fetched of it."""

    command = "arcsub"
    is_on_grid = True

    def __init__(self, job_folder: Path, **options: Any) -> None:
        super().__init__(job_folder, job_list=str(job_folder / "arc_jobs.dat"), **options)
        self._unknown_since: dict[str, float] = {}

    @classmethod
    def map_status(cls, status: str) -> str:
        return cls.RUNNING if status in ALIVE else super().map_status(status)

    def send(self, payload: Payload, jobs: list[Job]) -> list[Any]:
        if not payload.proxy:
            raise AnalysisError(f"an ARC compute element needs a proxy; make one with {credentials.NEW_PROXY}")
        elements = self._elements(payload.settings)
        job_ids = []
        for group in iter_chunks(jobs, self.chunk_size_submit):
            descriptions = [_write_description(payload, job) for job in group]
            group_ids = self._submit(random.choice(elements), descriptions)
            for job_id, job in zip(group_ids, group, strict=True):
                job.log.symlink_to(self._fetched(job_id) / job.log.name)
                self._note(job_id, _Sent(job.seconds, str(payload.token or "")))
            job_ids += group_ids
        return job_ids

    def _elements(self, settings: BatchSettings) -> Sequence[str]:
        kind, _, element = (settings.grid_resource or "").partition(" ")
        if not self.ce and kind != "arc":
            raise AnalysisError("name the compute element, as `grid_resource: arc HOST` in `batch` or with --arc-ce")
        return self.ce or [element.strip()]

    def _submit(self, element: str, descriptions: list[Path]) -> list[str]:
        """Return the new jobs' ids. law's `submit` uses an option that ARC 7 lacks, and drops why it was refused."""
        options = ("-C", element, "-T", "arcrest", DELEGATE_PROXY, "--debug=VERBOSE")
        answer = self._run(self.command, *options, *descriptions)
        job_ids = re.findall(self.submission_job_id_cre.pattern, answer, re.MULTILINE)
        if len(job_ids) < len(descriptions):
            if job_ids:
                self.cancel(job_ids)
            reasons = "; ".join(dict.fromkeys(REFUSAL.findall(answer))) or "it gives no answer"
            advice = f"`arcinfo {BY_PROXY} --long -C {element}` shows what it offers"
            raise AnalysisError(f"{element} does not take {descriptions[0]}: {reasons}; {advice}")
        return job_ids

    def query_batch(self, job_ids: list[Any], **options: Any) -> dict[Any, Any]:
        credentials.valid_proxy()  # in `query`, law would take an expired proxy for a passing fault
        return super().query_batch(job_ids, **options)

    def query(self, job_id: list[str], **options: Any) -> dict[str, Any]:
        """Return law's record of the state of each job. Jobs that have ended are fetched, and so leave the element."""
        answer = self._run("arcstat", "--long", *job_id)
        reported = self.parse_query_output(answer)
        unknown = re.findall(self.status_missing_job_cre.pattern, answer, re.MULTILINE)
        unknown += IN_NO_STATE.findall(answer)
        states = {}
        for job in job_id:
            if job in unknown or job not in reported:
                states[job] = self._state_without_news(job)
            else:
                states[job] = reported[job]
                self._unknown_since.pop(job, None)
                if states[job]["status"] == self.PENDING:
                    self._renew_credentials(job)

        ended = [job for job, state in states.items() if state["status"] in (self.FINISHED, self.FAILED)]
        if ended:
            self._run("arcget", "--dir", self.job_folder / "fetched", *ended)
        return states

    def _state_without_news(self, job: str) -> dict[str, Any]:
        """The element may be restarting, or the job lost. We wait for as long as the job may run."""
        since = self._unknown_since.setdefault(job, time.monotonic())
        if time.monotonic() - since < self._sent(job).seconds:
            return self.job_status_dict(job, self.PENDING)
        return self.job_status_dict(job, self.FAILED, error="the compute element holds the job, or has lost it")

    def _renew_credentials(self, job: str) -> None:
        """Hand a waiting job the proxy and the token, if they are newer than its own."""
        sent = self._sent(job)
        files = {Path(sent.token).name: Path(sent.token)} if sent.token else {}
        if proxy := find_proxy():
            files[PROXY_IN_JOB] = proxy.path
        renewed = {name: path for name, path in files.items() if _is_newer(path, self._note_file(job))}
        if not renewed:
            return
        # The element copies the proxy when it queues the job: `arcrenew` serves before that, and our copy after.
        self._run("arcrenew", job)
        copies = [run("arccp", BY_PROXY, "--force", path, f"{job}/session/{name}") for name, path in renewed.items()]
        if not any(copy.returncode for copy in copies):  # else the next poll tries again
            self._note_file(job).touch()

    def _note(self, job: str, sent: _Sent) -> None:
        self._note_file(job).write_text(json.dumps(sent))

    def _sent(self, job: str) -> _Sent:
        return _Sent(*json.loads(self._note_file(job).read_text()))

    def _note_file(self, job: str) -> Path:
        """The file of a job's `_Sent`. Its time says when the job last got credentials."""
        return self.job_folder / f"{self._fetched(job).name}.json"

    def _fetched(self, job: str) -> Path:
        """The folder that `arcget` makes for a job."""
        return self.job_folder / "fetched" / job.rpartition("/")[2]

    def cancel(self, job_id: list[str], **options: Any) -> dict[str, None]:
        self._run("arckill", *job_id)
        return dict.fromkeys(job_id)

    def cleanup(self, job_id: list[str], **options: Any) -> dict[str, None]:
        self._run("arcclean", *job_id)
        return dict.fromkeys(job_id)

    def cancel_all(self, owner: str) -> None:
        self._run("arckill", "--all")
        self._run("arcclean", "--all")

    def _run(self, command: str, *arguments: object) -> str:
        """Run one of ARC's commands on this workflow's list of jobs, and return all that it has printed."""
        answer = run(command, BY_PROXY, "--joblist", self.job_list, *arguments)
        return f"{answer.stderr}\n{answer.stdout}"


def _is_newer(path: Path, other: Path) -> bool:
    return path.exists() and path.stat().st_mtime > other.stat().st_mtime


def _write_description(payload: Payload, job: Job) -> Path:
    """Write a job's description in xRSL, and return its path."""
    settings = payload.settings
    for line in settings.submit_lines:
        if not re.fullmatch(r"\(.+=.+\)", line.strip()):
            raise AnalysisError(f'ARC would ignore {line!r} of batch.submit_lines; give lines such as (queue = "x")')
    carried = [payload.script, *payload.carried]
    for path in carried:
        if '"' in str(path):
            raise AnalysisError(f'ARC cannot read a path with a ": {path}')

    attributes = {
        "executable": payload.script.name,
        "arguments": job.branches,
        "jobName": payload.owner,
        "inputFiles": [(path.name, path) for path in carried],
        "stdout": job.log.name,
        "join": "yes",
        "count": settings.cores,
        "countPerNode": settings.cores,
        "memory": math.ceil(job.memory_mb / settings.cores),  # for each core
        "disk": math.ceil(settings.disk_gb * 1024),
        "wallTime": f"{job.seconds} seconds",
        "runTimeEnvironment": PROXY_ENVIRONMENT,
    }
    lines = [ARCJobFileFactory.create_line(key, value) for key, value in attributes.items()]
    path = job.log.with_suffix(".xrsl")
    path.write_text("\n".join(["&", *lines, *settings.submit_lines, ""]))
    return path
