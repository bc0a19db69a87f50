"""Real XRootD, HTCondor and Slurm daemons, in a network of their own that has nothing but loopback."""

import contextlib
import os
import pwd
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

USER = pwd.getpwnam("nobody")  # XRootD and HTCondor's jobs refuse to run as root
CONFIGS = Path(__file__).with_name("configs")


def wait_for(condition, seconds=600, pause=0.1):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return found


class Site:
    """The network, and commands that run inside it."""

    def __init__(self, folder, software):
        self.folder, self.software = folder, software
        self.environment = {
            "PATH": f"{software}/bin:/usr/sbin:/usr/bin:/bin",
            "CONDOR_CONFIG": str(folder / "htcondor/htcondor.conf"),
            "SLURM_CONF": str(folder / "slurm/slurm.conf"),
            "ARC_LOCATION": f"{software}/root/usr",
            "HOME": str(self.make_folder("home")),
            "USER": USER.pw_name,
        }
        self.runs = []
        self.shared_environment = {self.make_folder("venv"): sys.prefix}
        # Slurm finds no IPv4 where 127.0.0.1 is the only address. `cat` holds the network until we end.
        hold = "ip link set lo up && ip address add 127.0.0.2 dev lo && hostname localhost && echo up && exec cat"
        self._network = subprocess.Popen(
            ["unshare", "--net", "--uts", "sh", "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self._network.stdout.readline() == b"up\n"

    def close(self):
        self.end_runs()
        self._network.communicate()

    def end_runs(self):
        """End what a failed test has left running."""
        while self.runs:
            if (run := self.runs.pop()).poll() is None:
                os.killpg(run.pid, signal.SIGKILL)
                run.wait()

    def make_folder(self, name):
        (self.folder / name).mkdir(parents=True, exist_ok=True)
        shutil.chown(self.folder / name, USER.pw_uid, USER.pw_gid)
        return self.folder / name

    def command(self, *arguments, root=False, mounts=None, folder="."):
        """A command line that runs in `folder`. Only it and its children see `mounts`, sources by their targets."""
        enter = ["nsenter", "--net", "--uts", "--target", self._network.pid]
        if mounts:
            steps = [["mount", "--bind", source, target] for target, source in mounts.items()] + [["cd", folder]]
            script = " && ".join(shlex.join(map(str, step)) for step in steps)
            enter += ["unshare", "--mount", "sh", "-c", f'{script} && exec "$@"', "sh"]
        user = [] if root else ["--reuid", USER.pw_uid, "--regid", USER.pw_gid, "--clear-groups"]
        return list(map(str, [*enter, "setpriv", "--pdeathsig", "TERM", *user, *arguments]))

    def run(self, *arguments, check=True):
        command = self.command(*arguments)
        done = subprocess.run(command, env=self.environment, cwd=self.folder, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout


class Daemons:
    """The daemons of one service. As a context, they run for as long as it lasts."""

    name: str

    def __init__(self, site):
        self.site, self.folder, self.running = site, site.make_folder(self.name), {}
        self.config = self.folder / f"{self.name}.conf"
        text = (CONFIGS / self.config.name).read_text()
        self.config.write_text(text.replace("@VAR@", str(self.folder)).replace("@ROOT@", f"{site.software}/root"))

    def launch(self, name, *arguments, **options):
        with (self.folder / f"{name}.out").open("w") as log:
            self.running[name] = subprocess.Popen(
                self.site.command(*arguments, **options),
                env=self.site.environment,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def log(self, name):
        return (self.folder / f"{name}.out").read_text(errors="replace")

    def wait_until(self, ready):
        def check():
            for name, process in self.running.items():
                assert process.poll() is None, self.log(name)
            return ready()

        wait_for(check)

    def end(self, name, how=signal.SIGKILL):
        process = self.running.pop(name)
        process.send_signal(how)
        process.wait()

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *error):
        self.stop()

    def stop(self):
        for name in reversed(list(self.running)):
            self.end(name)


class Storage(Daemons):
    """One server that stands alone, and a redirector in front of the servers `one` and `two`."""

    name = "xrootd"
    PORTS = {"alone": 11094, "redirector": 11095, "one": 11096, "two": 11097}

    def url(self, server):
        return f"root://127.0.0.1:{self.PORTS[server]}/"

    def disk(self, server):
        return self.site.make_folder(f"{self.name}/{server}_disk")

    def disks(self, server):
        """The disks of a server, or of all behind a redirector."""
        return [self.disk(name) for name in (["one", "two"] if server == "redirector" else [server])]

    def start(self):
        """Start whatever does not run."""
        for server in self.PORTS:
            self.disk(server)
            for program in ["xrootd"] if server == "alone" else ["cmsd", "xrootd"]:
                if (name := f"{server}_{program}") not in self.running:
                    self.launch(name, program, "-I", "v4", "-n", server, "-c", self.config)
        self.wait_until(lambda: all("initialization completed" in self.log(name) for name in self.running))
        locate = ("timeout", 5, "xrdfs", self.url("redirector"), "locate", "*")
        self.wait_until(lambda: self.site.run(*locate, check=False).count("Server") == 2)

    def crash(self, server):
        for name in [name for name in self.running if name.startswith(f"{server}_")]:
            self.end(name)


class HTCondor(Daemons):
    name = "htcondor"

    def start(self):
        for name in ("log", "spool", "execute", "lock"):
            (self.folder / name).mkdir(exist_ok=True)
            shutil.chown(self.folder / name, "daemon", "daemon")
        trust = f"X509_CERT_DIR={self.site.folder}/authority/certificates"  # for an ARC compute element
        # Only root can give each job its own /tmp.
        self.launch("master", "env", trust, "condor_master", "-f", root=True, mounts=self.site.shared_environment)
        self.wait_until(lambda: "Scheduler" in (ads := self._advertised()) and "Machine" in ads)

    def _advertised(self):
        return self.site.run("condor_status", "-any", "-af", "MyType", check=False)

    def stop(self):
        self.end("master", signal.SIGQUIT)  # it ends its daemons and jobs

    def queue(self):
        return self.site.run("condor_q", "-allusers", "-af:j", "JobStatus").split()[::2]

    def request(self, job):
        return tuple(map(int, self.site.run("condor_q", job, "-af", "RequestMemory", "AllowedJobDuration").split()))

    def remove(self, job):
        self.site.run("condor_rm", job, check=False)

    @contextlib.contextmanager
    def occupied(self):
        """Fill the worker with another job, so that ours wait."""
        lines = ["executable=/bin/sleep", "arguments=600", "request_cpus=2"]
        job = self.site.run("condor_submit", "-terse", *lines, "/dev/null", "-queue", 1).split()[0]
        try:
            wait_for(lambda: self.site.run("condor_q", job, "-af", "JobStatus") == "2\n")
            yield
        finally:
            self.remove(job)

    def hold(self, job):
        self.site.run("condor_hold", job)

    def suspend(self, job):
        self.site.run("condor_suspend", job)
        wait_for(lambda: self.site.run("condor_q", job, "-af", "JobStatus") == "7\n")

    def resume(self, job):
        self.site.run("condor_continue", job)


class Slurm(Daemons):
    name = "slurm"

    def start(self):
        key = self.folder / "munge.key"
        key.write_bytes(os.urandom(128))
        key.chmod(0o600)
        shutil.chown(key, USER.pw_uid)
        (self.folder / "cgroup.conf").write_text("CgroupPlugin=disabled\n")
        files = [f"--{kind}-file={self.folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        self.launch("munge", "munged", "--foreground", "--force", f"--socket={self.folder}/munge.socket", *files)
        self.wait_until((self.folder / "munge.socket").exists)
        self.launch("controller", "slurmctld", "-D")
        self.launch(
            "node", "slurmd", "-D", "-d", self.site.software / "bin/slurmstepd", mounts=self.site.shared_environment
        )
        self.wait_until(lambda: "idle" in self.site.run("sinfo", check=False))

    def stop(self):
        try:
            if "node" in self.running and self.running["node"].poll() is None:
                self.site.run("scancel", "--me")  # jobs outlive the daemons
                wait_for(lambda: not self.queue(), 60)
        finally:
            for name in reversed(list(self.running)):
                self.end(name, signal.SIGTERM)

    def queue(self):
        return self.site.run("squeue", "--noheader", "--format=%i", "--sort=i").split()

    def request(self, job):
        memory, limit = self.site.run("squeue", "--noheader", "--format=%m %l", f"--jobs={job}").split()
        hours, minutes, _ = map(int, limit.split(":"))
        return float(memory[:-1]) * {"M": 1, "G": 1024}[memory[-1]], 3600 * hours + 60 * minutes

    def remove(self, job):
        self.site.run("scancel", job)

    @contextlib.contextmanager
    def occupied(self):
        """Fill the worker with another job, so that ours wait."""
        job = self.site.run("sbatch", "--parsable", "--exclusive", "--output=/dev/null", "--wrap=sleep 600").strip()
        try:
            yield
        finally:
            self.remove(job)

    def hold(self, job):
        self.site.run("scontrol", "update", f"job={job}", "requeue=1")
        self.site.run("scontrol", "requeuehold", job)

    def suspend(self, job):
        self.site.run("scontrol", "suspend", job)

    def resume(self, job):
        self.site.run("scontrol", "resume", job)

    def use_up_time(self, job):
        """Slurm's limits are whole minutes, which are too long to wait for."""
        self.site.run("scontrol", "update", f"job={job}", "endtime=now+1")
