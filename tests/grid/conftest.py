"""A real HTCondor pool and XRootD server on loopback, and `law run` as their user."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from tests.tasks.law_runner import ROOT, Law

SCRIPT = str(Path(__file__).with_name("local-grid.sh"))
STORAGE = "root://127.0.0.1:11094/"
# Only this process and its children see what is mounted here: no job can read the code, packages or study.
PRIVATE_VIEW = """
cd .. && mount --bind "$1/code" private/code && mount --bind "$2" private/venv && mount --bind study private/study &&
    cd private/study && shift 2 && exec "$@"
"""


class Grid:
    def __init__(self, folder):
        self.folder = folder
        self.environment = os.environ | {"LOCAL_GRID_DIR": str(folder)}

    def __call__(self, *arguments):
        return subprocess.run(
            [SCRIPT, *arguments], env=self.environment, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    def queue(self, constraint="true"):
        return self("run", "condor_q", "-allusers", "-constraint", constraint, "-af:j", "JobStatus").split()[::2]

    def stored(self, url):
        return self.folder / "var" / "storage" / url.removeprefix(STORAGE).lstrip("/")


class GridLaw(Law):
    """With `shared`, jobs see our files and write to a folder; without, they see nothing but the storage."""

    def __init__(self, grid, base, shared):
        self.grid, self.base, self.shared = grid, Path(tempfile.mkdtemp(dir=base)), shared
        for name in ("study", "private/code", "private/venv", "private/study"):
            (self.base / name).mkdir(parents=True)
        for path in (self.base, self.base / "study"):
            path.chmod(0o777)
        super().__init__(self.base / "study", LOCAL_GRID_DIR=str(grid.folder), CLUSTERBIN_JOBS=str(base / "jobs"))
        self.environment["PYTHONPATH"] = str(base / "code" if shared else self.base / "private/code")
        self.batch = {"memory_gb": 1, "disk_gb": 2, "chunks_per_job": 2, "worker_cache": str(base)}
        if not shared:
            self.environment["CLUSTERBIN_OUTPUT"] = f"{STORAGE}/{self.base.name}"
            self.output = grid.stored(self.environment["CLUSTERBIN_OUTPUT"])

    def command(self, task, *arguments):
        if self.shared:
            return [SCRIPT, "run", *super().command(task, *arguments)]
        venv = self.base / "private/venv/bin"
        law = [venv / "python", venv / "law", "run", f"tasks.{task}", *arguments]
        view = ["unshare", "--mount", "sh", "-c", PRIVATE_VIEW, "sh", self.base.parent, sys.prefix]
        return list(map(str, [*view, SCRIPT, "run", *law]))


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


@pytest.fixture(scope="session")
def base():
    """Not pytest's own folder, which the pool's user cannot enter."""
    if os.geteuid():
        pytest.skip("hiding the checkout from the jobs takes root")
    with tempfile.TemporaryDirectory(prefix="clusterbin-test-", dir="/tmp") as name:
        Path(name).chmod(0o777)
        for package in ("analysis", "tasks"):
            shutil.copytree(ROOT / package, Path(name, "code", package))
        yield Path(name)


@pytest.fixture(scope="session")
def grid(base):
    grid = Grid(Path(os.environ.get("LOCAL_GRID_DIR") or base / "grid"))
    grid("install")
    try:
        grid("start")
        yield grid
    finally:
        grid("stop")


@pytest.fixture
def remote(grid, base):
    return GridLaw(grid, base, shared=False)


@pytest.fixture
def shared(grid, base):
    return GridLaw(grid, base, shared=True)
