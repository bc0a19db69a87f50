"""A selection of two chunks whose jobs a test can watch and hold up."""

from pathlib import Path

from tests.grid.conftest import GridLaw
from tests.grid.daemons import wait_for
from tests.tasks.studies import own_scores, write_scores

SELECTION = """
import os, time
import numpy as np
from analysis.events.selection import Selected

def select(events, *, signals):
    if os.path.exists(f"{signals}/wait"):
        os.mkdir(f"{signals}/job_{os.getpid()}")
    while os.path.exists(f"{signals}/wait"):
        time.sleep(0.1)
    if os.path.exists(f"{signals}/greedy"):
        memory = np.ones(800_000_000, np.uint8)
        time.sleep(10)
    return Selected({"likely": events.s > 0.05})
"""
_local_cutflow = {}


class Study:
    def __init__(self, law, system=None, files=None, **batch):
        self.law, self.system = law, system
        self.arguments = ("SelectEvents", "--workflow", system.name if system else "local")
        self.signals = law.site.make_folder("signals")
        for path in self.signals.iterdir():
            path.rmdir()
        self.write(law, files or self.served_files(), batch)

    def served_files(self):
        if not (scores := self.law.storage.disk("alone") / "scores.parquet").exists():
            write_scores(scores)
        return f"{self.law.storage.url('alone')}/scores.parq*"

    def write(self, law, files, batch):
        dataset = {"files": files, "process_column": "process", "weight": "weight"}
        defaults = {"chunk_size": 3000, "chunks_per_job": 1, "memory_gb": 1, "disk_gb": 2}
        batch = defaults | {"worker_cache": law.worker_cache} | batch
        selection = {"selection": "cuts.py:select", "selection_options": {"signals": str(self.signals)}}
        law.write(own_scores(datasets={"all": dataset}, batch=batch, **selection))
        law.write(SELECTION, "cuts.py")

    def signal(self, name):
        (self.signals / name).mkdir()

    def job_processes(self):
        return [int(path.name.removeprefix("job_")) for path in self.signals.glob("job_*")]

    def job_variables(self):
        """The environment of a job that waits in the selection."""
        entries = Path(f"/proc/{self.job_processes()[0]}/environ").read_text().split("\0")
        return dict(entry.split("=", 1) for entry in entries if entry)

    def start_waiting_jobs(self, count=2):
        self.signal("wait")
        process = self.law.start(*self.arguments)
        self.wait_for_jobs(count, process)
        return process

    def wait_for_jobs(self, count, process):
        wait_for(lambda: len(self.job_processes()) == count or process.poll() is not None)
        assert process.poll() is None, process.communicate()[0]

    def finish(self, *processes):
        """Let the jobs go on, and check that these runs succeed with the local numbers. Returns the first one's log."""
        (self.signals / "wait").rmdir()
        logs = [process.communicate()[0] for process in processes]
        assert not any(process.returncode for process in processes), logs
        self.assert_right()
        return logs[0]

    def assert_right(self):
        if not _local_cutflow:
            local = GridLaw(self.law.storage)
            write_scores(local.folder / "scores.parquet")
            self.write(local, "scores.parquet", {})
            local.run("SelectEvents")
            _local_cutflow.update(local.stored("cutflow.json"))
        assert list(self.law.stored("cutflow.json").values()) == list(_local_cutflow.values()) != []
        assert_clean(self.law, self.system)


def assert_clean(law, system):
    assert not law.outputs("*.partial")
    wait_for(lambda: not system or not system.queue())
