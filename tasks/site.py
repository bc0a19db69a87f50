"""One tiny job that tries all that the real jobs need of a site."""

import importlib
import os
import secrets
import sys
import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import luigi

from analysis.errors import AnalysisError
from analysis.events.readers.files import friends_of
from analysis.storage.urls import is_remote
from tasks.batch import credentials
from tasks.batch.workflow import BatchWorkflow
from tasks.core import storage, terminal
from tasks.core.environment import LIBRARIES
from tasks.core.input_files import InputFile
from tasks.core.project import SNAPSHOT_VARIABLE
from tasks.core.workflow import Outputs

PATIENCE_SECONDS = 60
ADVICE = {
    "waiting": "if the job is still pending, the site is busy or no worker fits its requests; `condor_q "
    "-better-analyze`, `squeue --me` or `arcinfo --long` tells which",
    "software": "the worker's Linux differs from the submit node's: set batch.image to an image of the latter",
    "credentials": "renew them, and keep them in a folder that the batch system can read, which /tmp seldom is",
    "local input": "workers do not see this folder: move the files to one that they see, or name them by their URLs",
    "remote input": "if the server refuses, your credentials lack the right to read; if it is silent, ask the site "
    "whether workers may reach it; if its certificate is unknown, workers need the grid's CA folder in X509_CERT_DIR",
    "local output": "workers cannot write to this folder: set CLUSTERBIN_OUTPUT to one that they share, or to a URL",
    "remote output": "if the server refuses, your credentials lack the right to write there; if it is silent, ask "
    "the site whether workers may reach it, or set CLUSTERBIN_OUTPUT to storage nearby",
    "no log": "the job never started, or was removed. Check batch.accounting_group and batch.submit_lines, and that "
    "the batch system can read CLUSTERBIN_JOBS and your credentials",
}


class CheckSite(BatchWorkflow):
    """Send one tiny job that reports its system, credentials, reading and writing. Runs every time."""

    attempt = luigi.Parameter(default=secrets.token_hex(4), description="tells this check from earlier ones")
    retries = BatchWorkflow.retries.copy(default=0)
    _has_advised = False

    def create_branch_map(self) -> list[Any]:
        return [None]

    def branch_output(self, item: Any) -> Outputs:
        return {"probe": self.target("probe.json")}

    def complete(self) -> bool:
        """A job does not ask the storage, which is what it is to test."""
        return SNAPSHOT_VARIABLE not in os.environ and super().complete()

    def run(self) -> None:
        os.environ.setdefault("CLUSTERBIN_STORAGE_RETRIES", "1")
        passed = [
            _report("software", _load_libraries, ADVICE["software"]),
            _report("credentials", credentials.describe, ADVICE["credentials"]),
        ]
        for dataset, file in self._one_file_of_each_server():
            advice = ADVICE["remote input" if is_remote(file.path) else "local input"]
            passed.append(_report("reading", partial(self._read, dataset, file), advice))
        advice = ADVICE["remote output" if is_remote(storage.output_location()) else "local output"]
        passed.append(_report("writing", self._write, advice))
        if not all(passed):
            raise AnalysisError(f"{passed.count(False)} of the {len(passed)} checks failed")

    def _one_file_of_each_server(self) -> list[tuple[str, InputFile]]:
        """Return the files with their datasets. Local files count as one server, and simulated ones are outputs."""
        chosen: dict[str, tuple[str, InputFile]] = {}
        for dataset in self.analysis.all_datasets:
            if not self.project.simulated_of(dataset):
                file = self.project.files(dataset)[0]
                on_disk = file.replicas.on_disk if file.replicas else []
                first_choice = on_disk[0] if on_disk else file.path
                chosen.setdefault(urlsplit(first_choice).netloc, (dataset, file))
        return list(chosen.values())

    def _read(self, name: str, file: InputFile) -> str:
        from analysis.events.readers.opening import inspect_file

        dataset = self.analysis.all_datasets[name]
        friends = friends_of(dataset, self.analysis)
        _, identity = inspect_file(file.path, dataset.entry.tree, friends, file.replicas)
        if identity != file.identity:
            raise AnalysisError(f"{file.path} is another file here than on the submit node")
        return file.path

    def _write(self) -> str:
        probe = self.output()["probe"]
        probe.dump({"attempt": self.attempt})
        probe.load()  # which compares the checksum
        return storage.output_location()

    def batch_poll_callback(self, poll_data: Any) -> None:
        super().batch_poll_callback(poll_data)
        if self.waited_seconds() > PATIENCE_SECONDS and not self._has_advised:
            self._has_advised = True
            terminal.say(f"  advice: {ADVICE['waiting']}")

    def jobs_ended(self, logs: list[Path]) -> None:
        for log in logs:
            report = log.read_text(errors="replace").strip() if log.is_file() else ""
            report = report or f"FAILED  starting: the job has left no log\n        advice: {ADVICE['no log']}"
            terminal.say(textwrap.indent(report, "  "))

    def show_merged(self) -> None:
        self.folder.remove()
        terminal.say(f"CheckSite: all checks have passed with --workflow {self.workflow}")


def _report(subject: str, check: Callable[[], str], advice: str) -> bool:
    """Print what a check finds, or its error with the advice. Return whether it has passed."""
    try:
        terminal.say(f"ok      {subject}: {check()}")
    except (AnalysisError, ImportError, OSError) as error:
        terminal.say(f"FAILED  {subject}: {error}\n        advice: {advice}")
        return False
    return True


def _load_libraries() -> str:
    for library in LIBRARIES:
        importlib.import_module(library)
    return f"all libraries load in {sys.executable}"
