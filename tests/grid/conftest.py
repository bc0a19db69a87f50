"""The daemons as fixtures, and `law run` as their user."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.grid.catalogue import Rucio
from tests.grid.compute_element import ComputeElement
from tests.grid.credentials import Authority
from tests.grid.daemons import HTCondor, Site, Slurm, Storage
from tests.grid.guarded import GuardedStorage
from tests.tasks.law_runner import ROOT, Law


class GridLaw(Law):
    """With a `server`, outputs go there and jobs see none of our files; without, they see all and write to a folder."""

    def __init__(self, storage, server=None):
        self.storage, self.site, self.server = storage, storage.site, server
        self.base = Path(tempfile.mkdtemp(dir=self.site.folder))
        for name in ("", "study", "private/code", "private/venv", "private/study"):
            self.site.make_folder(self.base / name).chmod(0o755)
        self.installation = self.base / "private" if server else self.site.folder
        self.working_folder = self.base / ("private/study" if server else "study")
        self.worker_cache = str(self.site.make_folder("cache"))  # spares all jobs but the first unpacking Python
        self.jobs = self.site.folder / "jobs"
        super().__init__(
            self.base / "study",
            **self.site.environment,
            PYTHONPATH=str(self.installation / "code"),
            CLUSTERBIN_JOBS=str(self.site.make_folder("jobs")),
        )
        if server:
            self.environment["CLUSTERBIN_OUTPUT"] = f"{storage.url(server)}/{self.base.name}"

    def python(self, *arguments):
        mounts = self.site.shared_environment
        if self.server:
            sources = {"code": self.site.folder / "code", "venv": sys.prefix, "study": self.folder}
            mounts = {self.installation / name: source for name, source in sources.items()}
        python = self.installation / "venv/bin/python"
        return self.site.command(python, *arguments, mounts=mounts, folder=self.working_folder)

    def command(self, task, *arguments):
        name = task if "." in task else f"tasks.{task}"
        return self.python(self.installation / "venv/bin/law", "run", name, *arguments)

    def start(self, task, *arguments):
        self.site.runs.append(super().start(task, *arguments))
        return self.site.runs[-1]

    def outputs(self, pattern):
        folders = [disk / self.base.name for disk in self.storage.disks(self.server)] if self.server else [self.output]
        return [path for folder in folders for path in folder.rglob(pattern)]

    def stored(self, name):
        """The results of this name, by their fingerprinted folders."""
        return {path.parent.name: json.loads(path.read_text()) for path in self.outputs(name)}


class GuardedLaw(GridLaw):
    """A user of the guarded storage, who has no credential until one is renewed."""

    def __init__(self, storage, server=None, scheme="davs"):
        super().__init__(storage, server)
        self.authority = storage.authority
        self.secrets = self.site.make_folder(self.base / "secrets")
        self.environment |= self.authority.environment
        if server:
            self.environment["CLUSTERBIN_OUTPUT"] = f"{storage.url(server, scheme)}/{self.base.name}"

    def renew_proxy(self, seconds=12 * 3600, **options):
        self.environment["X509_USER_PROXY"] = str(self.authority.proxy(self.secrets / "proxy", seconds, **options))

    def renew_token(self, seconds=3600, **options):
        self.environment["BEARER_TOKEN_FILE"] = str(self.authority.token(self.secrets / "token", seconds, **options))


@contextlib.contextmanager
def temporary_site():
    # Not in /tmp, which HTCondor hides from its jobs.
    with tempfile.TemporaryDirectory(prefix="clusterbin-test-", dir="/srv") as name:
        folder = Path(name)
        folder.chmod(0o755)
        software = Path(os.environ.get("CLUSTERBIN_TEST_DAEMONS") or folder / "software")
        subprocess.run([Path(__file__).with_name("install.sh"), software], check=True)
        for package in ("analysis", "tasks"):
            shutil.copytree(ROOT / package, folder / "code" / package)
        subprocess.run([sys.executable, "-m", "compileall", "-q", folder / "code"], check=True)
        subprocess.run(["chown", "-R", "nobody", folder / "code"], check=True)
        site = Site(folder, software)
        try:
            site.run(Path(sys.executable).resolve(), "--version")  # fails if the Python lies in root's home
            yield site
        finally:
            site.close()


@pytest.fixture(scope="session")
def site():
    if os.geteuid():
        pytest.skip("a network of its own for the daemons takes root")
    with temporary_site() as site:
        yield site


@pytest.fixture(scope="session")
def running_storage(site):
    with Storage(site) as storage:
        yield storage


@pytest.fixture
def storage(running_storage):
    running_storage.start()  # what the last test has killed
    yield running_storage
    running_storage.site.end_runs()


@pytest.fixture(scope="session")
def authority(site):
    return Authority(site)


@pytest.fixture(scope="session")
def running_guarded(site, authority):
    with GuardedStorage(site, authority) as storage:
        yield storage


@pytest.fixture
def guarded(running_guarded):
    running_guarded.start()
    yield running_guarded
    running_guarded.site.end_runs()


@pytest.fixture(scope="session")
def running_rucio(running_guarded):
    with Rucio(running_guarded) as rucio:
        yield rucio


@pytest.fixture
def rucio(running_rucio, guarded):
    return running_rucio


@pytest.fixture(scope="session")
def htcondor(site):
    with HTCondor(site) as pool:
        yield pool


@pytest.fixture(scope="session")
def slurm(site):
    with Slurm(site) as cluster:
        yield cluster


@pytest.fixture(scope="module")  # its scripts cost CPU even while it has no job
def running_element(site, htcondor, authority):
    with ComputeElement(site, htcondor, authority) as element:
        yield element


@pytest.fixture
def arc(running_element):
    running_element.start()  # if the last test has stopped it
    yield running_element
    running_element.site.end_runs()
    for job in running_element.queue():
        running_element.pool.remove(job)


@pytest.fixture(params=["htcondor", "slurm"])
def system(request):
    system = request.getfixturevalue(request.param)
    yield system
    system.site.end_runs()
    for job in system.queue():
        system.remove(job)


@pytest.fixture
def remote(storage):
    return GridLaw(storage, "alone")


@pytest.fixture
def shared(storage):
    return GridLaw(storage)
