"""A real ARC compute element in front of the test pool."""

import re
import shutil

from tests.grid.daemons import CONFIGS, USER, Daemons

# ARC itself looks for finished jobs only every ten seconds, so a loop beside it looks more often.
SERVICE = """
while sleep 1; do
    grep -qs INLRMS control/processing/* || continue
    $ARC_LOCATION/share/arc/scan-condor-job --config $PWD/running.conf $PWD/control
done &
exec arched --foreground -c arched.xml
"""


class ComputeElement(Daemons):
    """Its jobs wait and run in `pool`, so that is where accidents happen to them."""

    name = "arc"
    URL = "https://localhost:11443/arex"

    def __init__(self, site, pool, authority):
        shutil.rmtree(site.folder / self.name, ignore_errors=True)  # of an earlier one
        super().__init__(site)
        self.pool, self.software = pool, site.software / "root/usr"
        for name in ("host.pem", "host.key", "certificates"):
            (self.folder / name).symlink_to(authority.folder / name)
        text = (CONFIGS / "arched.xml").read_text()
        (self.folder / "arched.xml").write_text(
            text.replace("@VAR@", str(self.folder)).replace("@ROOT@", str(self.software.parent))
        )

        for name in ("sessions", "control", "control/rte/enabled/ENV", "control/rte/params/ENV"):
            site.make_folder(self.folder / name)
        shutil.copy(self.software / "share/arc/rte/ENV/PROXY", self.folder / "control/rte/enabled/ENV")
        (self.folder / "control/rte/params/ENV/PROXY").write_text(f"X509_CERT_DIR={authority.certificates}\n")

    def start(self):
        """Start it, unless it runs."""
        if self.running:
            return
        (self.folder / "control/info.xml").unlink(missing_ok=True)
        environment = ["env", f"PYTHONPATH={self.software}/lib/python3/dist-packages", f"TMPDIR={self.folder}"]
        parser = self.software / "lib/arc/arcconfig-parser"
        self.site.run(*environment, parser, "--config", self.config, "--runconfig", "arc/running.conf", "--save")

        # In a namespace for processes, whose end is also that of its helpers.
        alone = ["unshare", "--pid", "--fork", "setpriv", "--pdeathsig", "KILL"]
        user = ["--reuid", USER.pw_uid, "--regid", USER.pw_gid, "--clear-groups"]
        self.launch("arched", *alone, *user, *environment, "sh", "-c", SERVICE, root=True)
        self.wait_until((self.folder / "control/info.xml").exists)

    def sessions(self):
        """The folders of the jobs that it still keeps."""
        return [path for path in (self.folder / "sessions").iterdir() if path.is_dir()]

    def states(self):
        """The states of its jobs, as it reports them."""
        reports = "".join(path.read_text() for path in (self.folder / "control/jobs").rglob("xml"))
        return re.findall(r"arcrest:([A-Z]+)", reports)

    def holds(self, original):
        """Whether the folder of a job has a copy of a file."""
        copies = [path for folder in self.sessions() for path in folder.iterdir() if path.is_file()]
        return any(copy.read_bytes() == original.read_bytes() for copy in copies)

    def occupied(self):
        return self.pool.occupied()

    def queue(self):
        return self.pool.queue()
