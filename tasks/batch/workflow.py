"""law's HTCondor workflow, made to trust outputs only and to leave no job behind."""

import fcntl
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any

import law
from law.contrib.htcondor import HTCondorJobManager, HTCondorWorkflow
from law.contrib.htcondor.workflow import HTCondorWorkflowProxy

from analysis.errors import AnalysisError
from tasks import storage, terminal
from tasks.fingerprint import fingerprint
from tasks.workflow import MergingProxy, Workflow


class _JobManager(HTCondorJobManager):
    def query(self, job_id: Any, **options: Any) -> Any:
        """law resubmits a held job, but leaves it in the queue."""
        states = super().query(job_id, **options)
        found = states.values() if isinstance(job_id, list | tuple) else [states]
        if failed := [state["job_id"] for state in found if state["status"] == self.FAILED]:
            self.cancel(failed, pool=options.get("pool"), scheduler=options.get("scheduler"), silent=True)
        return states


class _HTCondorProxy(HTCondorWorkflowProxy, MergingProxy):
    def run(self) -> None:
        task = self.task
        if not shutil.which("condor_submit"):
            raise AnalysisError("--workflow htcondor: condor_submit is not on PATH; run this on a submit node")
        try:
            task.job_folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise AnalysisError(f"cannot create {task.job_folder}: {error.strerror}; set CLUSTERBIN_JOBS") from None
        with (task.job_folder / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                terminal.say(f"  {task.title}: waiting for another run that is sending the same jobs")
                fcntl.flock(lock, fcntl.LOCK_EX)
            self._existing_branches = None
            self._skip_jobs.clear()
            self._submit_and_poll()
            if task.is_controlling_remote_jobs() or not self.get_cached_output()["collection"].exists():
                return
            self._remove_leftover_jobs()
            self.get_cached_output()["jobs"].remove()
        self.finish()

    def _submit_and_poll(self) -> None:
        self.task.polling = (time.monotonic(), self.task.poll_interval)
        self.task.htcondor_poll_callback(None)
        try:
            super().run()
        except Exception as error:
            failed = [job for job in self.job_data.jobs.values() if job["status"] == self.job_manager.FAILED]
            if not failed or isinstance(error, AnalysisError):
                raise
            self._remove_leftover_jobs()
            raise AnalysisError(f"{self.task.title}: a job failed at every attempt: {_cause(failed[0])}") from error

    def dump_job_data(self) -> None:
        with self._dump_lock:  # law's own dump leaves half a file when it is killed
            storage.write_json(self.get_cached_output()["jobs"], self.job_data)

    def _remove_leftover_jobs(self) -> None:
        from tasks.batch.submit import OWNER_ATTRIBUTE

        command = ["condor_rm", "-constraint", f'{OWNER_ATTRIBUTE} == "{self.task.job_folder.name}"']
        for flag, value in (("-pool", self.task.htcondor_pool), ("-name", self.task.htcondor_scheduler)):
            command += [flag, value] if value != law.NO_STR else []
        subprocess.run(command, capture_output=True)


def _cause(job: dict[str, Any]) -> str:
    log = Path(job["extra"].get("log", ""))
    lines = log.read_text(errors="replace").splitlines() if log.is_file() else []
    ours = [line.removeprefix(terminal.ERROR_PREFIX) for line in lines if line.startswith(terminal.ERROR_PREFIX)]
    return f"{ours[-1] if ours else job['error']}" + (f" (log: {log})" if lines else "")


class _OnHTCondor(HTCondorWorkflow):
    workflow_proxy_cls = _HTCondorProxy
    exclude_index = True


class BatchWorkflow(Workflow, _OnHTCondor):
    """A workflow whose branches are worth a batch job."""

    retries = HTCondorWorkflow.retries.copy(default=3, add_default_to_description=True)
    transfer_logs = HTCondorWorkflow.transfer_logs.copy(default=True, add_default_to_description=True)
    tasks_per_job = HTCondorWorkflow.tasks_per_job.copy(
        default=0, description="the number of branches in one job; default: batch.chunks_per_job for chunks, else 1"
    )

    exclude_index = True
    exclude_params_req = {"tasks_per_job"}
    polling: tuple[float, float]

    def _initialize_workflow(self, force: bool = False) -> None:
        if self.is_workflow() and self.effective_workflow == "htcondor" and not self.tasks_per_job:
            self.tasks_per_job = self.branches_per_job()
        super()._initialize_workflow(force)

    def branches_per_job(self) -> int:
        return 1

    def process_resources(self) -> dict[str, int]:
        return {}  # law would list the outputs to count resources that we do not declare

    @property
    def job_folder(self) -> Path:
        name = f"{self.task_family}_{fingerprint(storage.output_location(), self.fingerprint, self.branches)}"
        return storage.jobs_folder(name)

    def htcondor_output_directory(self) -> law.LocalDirectoryTarget:
        return law.LocalDirectoryTarget(str(self.job_folder))

    def htcondor_create_job_file_factory(self, **options: Any) -> Any:
        return super().htcondor_create_job_file_factory(dir=str(self.job_folder), mkdtemp=True, **options)

    def htcondor_job_manager_cls(self) -> type:
        return _JobManager

    def htcondor_job_config(self, config: Any, job_num: Any, branches: Any) -> Any:
        from tasks.batch.submit import configure_job

        return configure_job(config, self.project, self.job_folder, self.job_folder.name)

    def htcondor_check_job_completeness(self) -> bool:
        return True  # law takes a job that was killed by SIGKILL for finished

    def htcondor_use_local_scheduler(self) -> bool:
        return True

    def htcondor_cmdline_args(self) -> dict[str, str]:
        return {"--workers": str(self.analysis.batch.cores)}

    def htcondor_post_submit_delay(self) -> float:
        return 1.0

    def htcondor_poll_callback(self, poll_data: Any) -> None:
        """Poll often at first, and then ever more rarely, down to once in --poll-interval."""
        start, longest = self.polling
        self.poll_interval = min(longest, max(1.0, (time.monotonic() - start) / 20) / 60)
