"""law's remote workflow on any of our batch systems, made to trust outputs only and to leave no job behind."""

import contextlib
import fcntl
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import law
from law.contrib.arc import ARCWorkflow
from law.contrib.htcondor import HTCondorWorkflow
from law.contrib.slurm import SlurmWorkflow
from law.workflow.remote import BaseRemoteWorkflow, BaseRemoteWorkflowProxy

from analysis.cache.fingerprints import fingerprint
from analysis.errors import AnalysisError
from tasks.batch import SYSTEMS, credentials
from tasks.batch.sizing import Request, size_jobs
from tasks.batch.system import BatchSystem, Job, Payload
from tasks.core import storage, terminal
from tasks.core.workflow import MergingProxy, Workflow

# In a job's log: our own message, the end of a traceback, or Slurm's report of too much memory.
ERROR_STARTS = (terminal.ERROR_PREFIX, r"(?=\S*Error\b)", r"slurmstepd.*?: error: (?=.*(?:memory|oom))")
ERROR_LINE = re.compile(rf"^(?:{'|'.join(ERROR_STARTS)})(.*)", re.MULTILINE)


class _BatchProxy(BaseRemoteWorkflowProxy, MergingProxy):
    """What law runs in place of a whole workflow: it sends the jobs, waits for them and merges."""

    workflow_type = "batch"

    def run(self) -> None:
        task = self.task
        command = self.job_manager.command
        if not shutil.which(command):
            raise AnalysisError(f"--workflow {task.workflow}: {command} is not on PATH; use a submit node")

        with self._alone():
            outputs = self.get_cached_output()
            only_controls = task.is_controlling_remote_jobs()  # as with --cancel-jobs
            resumes = outputs["jobs"].exists() and not task.ignore_submission
            if not only_controls and not resumes:
                task.tasks_per_job, self.job_data["first_request"] = size_jobs(task)
                self.job_data.tasks_per_job = task.tasks_per_job
            self._send_and_wait()
            if only_controls or not outputs["collection"].exists():
                return
            self._wind_up()
        self.finish()

    def _send_and_wait(self) -> None:
        """Run law's own loop, and turn its failures into messages."""
        task = self.task
        task.start_polling()
        try:
            super().run()
        except Exception as error:
            failed = [job for job in self.job_data.jobs.values() if job["status"] == BatchSystem.FAILED]
            if failed:
                self._wind_up()
                message = f"{task.title}: a job failed at every attempt: {_cause(failed[0])}"
                raise AnalysisError(f"{message} (log: {_log(failed[0])})") from error
            if type(error) is Exception:  # law's, when the queue does not answer or --walltime is over
                raise AnalysisError(f"{task.title}: {error}; the same command finds the jobs again") from error
            raise

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        """Keep other runs from sending the same jobs meanwhile."""
        folder = self.task.job_folder
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise AnalysisError(f"cannot create {folder}: {error.strerror}; set CLUSTERBIN_JOBS") from None
        with (folder / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                terminal.say(f"  {self.task.title}: waiting for another run that is sending the same jobs")
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _wind_up(self) -> None:
        """Remove the jobs that are left, and our record of them."""
        self.job_manager.cancel_all(self.task.job_folder.name)
        self.get_cached_output()["jobs"].remove()
        self.task.jobs_ended([_log(job) for job in self.job_data.jobs.values()])

    def create_job_manager(self, **options: Any) -> BatchSystem:
        """Return the batch system, with the task's options for it: --slurm-partition becomes `partition`."""
        prefix = f"{self.task.workflow}_"
        for name, value in self.task.param_kwargs.items():
            if name.startswith(prefix):
                options[name.removeprefix(prefix)] = law.get_param(value)
        return SYSTEMS[self.task.workflow](self.task.job_folder, **options)

    def create_job_file_factory(self, **options: Any) -> None:
        """Each batch system writes its own files."""

    @cached_property
    def payload(self) -> Payload:
        from tasks.batch.payload import pack

        return pack(self.task, self.job_manager, Path(tempfile.mkdtemp(dir=self.task.job_folder)))

    def _request(self, number: int) -> Request:
        return Request(*self.job_data.get(f"request_{number}", self.job_data["first_request"]))

    def submit(self, retry_jobs: dict[int, list[int]] | None = None) -> Any:
        """Send the jobs that wait, and the failed ones in `retry_jobs` with more of what they have lacked."""
        for number in retry_jobs or ():
            cause = _cause(self.job_data.jobs[number])
            request = self._request(number).after(cause)
            self.job_data[f"request_{number}"] = request
            terminal.say(f"  job {number} goes again, with {request.memory_mb} MB and {request.seconds} s: {cause}")
        return super().submit(retry_jobs)

    def create_job_file(self, jobs: dict[int, list[int]]) -> dict[str, Any]:
        """law hands "job" to the batch system, and then "config" to the next method, once for each job."""
        if self.payload.proxy or self.payload.token:  # they may have run out since the first jobs went
            credentials.valid_proxy()
            credentials.valid_token()
        folder = Path(tempfile.mkdtemp(dir=self.payload.script.parent))
        sent = []
        for number, branches in jobs.items():
            request = self._request(number)
            argument = "+".join(map(str, branches))
            sent.append(Job(argument, request.memory_mb, request.seconds, folder / f"job_{number}.log"))
        return {"job": (self.payload, sent), "config": iter(sent)}

    def get_extra_submission_data(self, job_file: Any, job_id: Any, config: Iterator[Job], log: Any = None) -> Any:
        return {"log": str(next(config).log)}

    def destination_info(self) -> str:
        return f"on {self.task.workflow}"

    def dump_job_data(self) -> None:
        storage.write_json(self.get_cached_output()["jobs"], self.job_data)  # law's would leave half a file if killed


def _log(job: dict[str, Any]) -> Path:
    return Path(job["extra"].get("log", ""))


def _cause(job: dict[str, Any]) -> str:
    """Return the last error in a failed job's log, and what the batch system says."""
    log = _log(job)
    errors = ERROR_LINE.findall(log.read_text(errors="replace")) if log.is_file() else []
    return "; ".join(filter(None, [*errors[-1:], job["error"]]))


class _OnBatch(BaseRemoteWorkflow):
    workflow_proxy_cls = _BatchProxy
    exclude_index = True


class BatchWorkflow(Workflow, _OnBatch):
    """A workflow whose branches are worth a batch job."""

    retries = BaseRemoteWorkflow.retries.copy(default=3, add_default_to_description=True)
    tasks_per_job = BaseRemoteWorkflow.tasks_per_job.copy(
        default=0, description="the number of branches in one job; default: batch.chunks_per_job for chunks, else 1"
    )
    arc_ce = ARCWorkflow.arc_ce.copy()
    htcondor_pool = HTCondorWorkflow.htcondor_pool.copy()
    htcondor_scheduler = HTCondorWorkflow.htcondor_scheduler.copy()
    slurm_partition = SlurmWorkflow.slurm_partition.copy()

    exclude_index = True
    exclude_params_req = {"tasks_per_job"}
    poll_interval: float

    def chunk_entries(self, item: Any) -> int:
        """Return the size of a branch's work if it is light enough to be timed on the submit node, and else 0."""
        return 0

    def jobs_ended(self, logs: list[Path]) -> None:
        """Receive the paths of the jobs' logs, once all jobs have finished or one has failed for good."""

    @classmethod
    def find_workflow_cls(cls, name: str | None = None, fallback_to_first: bool = False) -> type:
        return super().find_workflow_cls("batch" if name in SYSTEMS else name, fallback_to_first)

    def process_resources(self) -> dict[str, int]:
        return {}  # law would list the outputs to count resources that we do not declare

    @property
    def job_folder(self) -> Path:
        """The folder of its submit files and logs. Its name also marks its jobs in the queue."""
        name = fingerprint(self.workflow, storage.output_location(), self.fingerprint, self.branches)
        return storage.jobs_folder(f"{self.task_family}_{name}")

    def batch_output_directory(self) -> law.LocalDirectoryTarget:
        return law.LocalDirectoryTarget(str(self.job_folder))

    def start_polling(self) -> None:
        """Start the clock of `batch_poll_callback`."""
        self._polling_start = time.monotonic()
        self._longest_poll_interval = self.poll_interval
        self.batch_poll_callback(None)

    def waited_seconds(self) -> float:
        """Return the time since `start_polling`."""
        return time.monotonic() - self._polling_start

    def batch_poll_callback(self, poll_data: Any) -> None:
        """Poll often at first, and then ever more rarely, down to once in --poll-interval."""
        pause_seconds = max(1.0, self.waited_seconds() / 20)
        self.poll_interval = min(self._longest_poll_interval, pause_seconds / 60)  # law counts minutes

    # law's other hooks. It would take a job that was killed by SIGKILL for finished.
    batch_check_job_completeness = batch_dump_intermediate_job_data = staticmethod(lambda: True)
    batch_check_job_completeness_delay = batch_post_submit_delay = staticmethod(lambda: 0)
    batch_output_postfix = staticmethod(lambda: "")
    batch_post_poll_callback = staticmethod(lambda success, duration: None)
    batch_workflow_requires = dict
    batch_workflow_run_context = contextlib.nullcontext
    batch_job_kwargs: dict[str, Any] = {}
