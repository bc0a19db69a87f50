"""Ctrl-C in the middle of a write."""

import signal
import subprocess
import sys

import pytest

TASK = """
import os, signal, time
from tasks.base import Task
from tasks.core.parallel import parallel_map

def press_ctrl_c(_):
    os.killpg(0, signal.SIGINT)
    time.sleep(30)

class Write(Task):
    def output(self):
        return self.target("result.bin")

    def run(self):
        os.fsync = press_ctrl_c
        self.output().dump(b"half")

class Map(Write):
    def run(self):
        list(parallel_map(lambda seconds: time.sleep(seconds) if seconds else press_ctrl_c(0), [0, 30]))
"""
# As from a terminal, even if the tests run in the background, where Ctrl-C is ignored.
LAW = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); import tasks.cli; tasks.cli.run_law()"


@pytest.mark.slow
@pytest.mark.parametrize(("task", "workers"), [("Write", 1), ("Write", 2), ("Map", 2)])
def test_ctrl_c_gives_one_line_and_no_half_result(law, task, workers):
    law.write(TASK, "mine.py")
    command = [sys.executable, "-c", LAW, "run", f"mine.{task}", "--workers", str(workers)]
    done = subprocess.run(
        command, cwd=law.folder, env=law.environment, capture_output=True, text=True, start_new_session=True
    )
    assert done.stderr == "Interrupted. What was finished is kept.\n"
    assert done.returncode == -signal.SIGINT  # so that a loop in a shell stops too
    assert not list(law.output.rglob("result.bin"))
