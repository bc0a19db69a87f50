"""The workflow on HTCondor gives the numbers of a local run, whatever happens to its jobs."""

import base64
import json
import os
import shutil
import signal
import subprocess
import time

import pytest

from tests.grid.conftest import STORAGE, wait_for
from tests.tasks.law_runner import Law
from tests.tasks.studies import own_scores, small_demo, write_scores

pytestmark = pytest.mark.grid
HTCONDOR = ("--workflow", "htcondor")

# A selection that waits while the file `wait` exists, and says so.
SELECTION = """
import os, pathlib, time
from analysis.events.selection import Selected

def select(events, *, signals):
    folder = pathlib.Path(signals)
    if (folder / "wait").exists():
        (folder / f"job_{os.getpgid(0)}").touch()
    while (folder / "wait").exists():
        time.sleep(0.1)
    if token := os.environ.get("BEARER_TOKEN_FILE"):
        (folder / "seen").write_text(open(token).read() + open(os.environ["X509_USER_PROXY"]).read())
    return Selected({"likely": events.s > 0.05})
"""


def stored(law, name):
    return {path.parent.name: json.loads(path.read_text()) for path in law.output.rglob(name)}


def assert_clean(law):
    assert not list(law.output.rglob("*.partial"))
    wait_for(lambda: not law.grid.queue(), 30)


def test_the_demo_with_nothing_shared_gives_the_local_numbers(remote, base, tmp_path):
    jes = {"jes": {"shift": {"Jet_pt": {"up": "Jet_pt * 1.03", "down": "Jet_pt * 0.97"}}, "processes": "TT"}}
    scan = {"k": [20], "splits": 2, "methods": "fisher"}
    local = Law(tmp_path, PYTHONPATH=str(base / "code"))
    for law, arguments in ((local, ()), (remote, HTCONDOR)):
        law.write(small_demo(batch=remote.batch, uncertainties=jes, scan=scan))
        log = law.run("Report", "--k", 20, "--method", "fisher", *arguments)

    assert "htcondor job" in log
    for name in ("limit.json", "scan.json", "bias.json", "cutflow.json"):
        assert stored(remote, name) == stored(local, name) != {}
    assert list(remote.output.rglob("report.html"))
    assert_clean(remote)


def prepare(law):
    """A two-job selection of a file on the storage; returns the folder of signals and the local run's cutflow."""
    signals = law.base / "signals"
    signals.mkdir(mode=0o777)
    signals.chmod(0o777)
    write_scores(law.grid.stored(f"{law.base.name}.parquet"))
    dataset = {"files": f"{STORAGE}/{law.base.name}.parq*", "process_column": "process", "weight": "weight"}
    selection = {"selection": "cuts.py:select", "selection_options": {"signals": str(signals)}}
    local = Law(law.base / "local", PYTHONPATH=str(law.base.parent / "code"))
    local.folder.mkdir()
    for each in (law, local):
        each.write(own_scores(datasets={"all": dataset}, batch=law.batch | {"chunk_size": 1500}, **selection))
        each.write(SELECTION, "cuts.py")
    local.run("SelectEvents")
    return signals, stored(local, "cutflow.json")


def finish(process):
    log = process.communicate()[0]
    assert process.returncode == 0, log


def start_and_wait_for_jobs(law, signals):
    (signals / "wait").touch()
    process = law.start("SelectEvents", *HTCONDOR)
    wait_for(lambda: len(list(signals.glob("job_*"))) == 2 or process.poll() is not None)
    assert process.poll() is None, process.communicate()[0]
    return process


@pytest.mark.parametrize("accident", ["sigkill", "condor_rm", "condor_hold"])
def test_a_lost_job_is_sent_again(shared, accident):
    signals, expected = prepare(shared)
    process = start_and_wait_for_jobs(shared, signals)
    if accident == "sigkill":
        os.killpg(int(next(signals.glob("job_*")).name[4:]), signal.SIGKILL)
    else:
        shared.grid("run", accident, shared.grid.queue()[0])
    wait_for(lambda: len(list(signals.glob("job_*"))) == 3)
    (signals / "wait").unlink()
    finish(process)
    assert stored(shared, "cutflow.json") == expected
    assert_clean(shared)


def test_a_killed_submitter_picks_its_jobs_up_again_and_two_runs_share_them(remote):
    signals, expected = prepare(remote)
    process = start_and_wait_for_jobs(remote, signals)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    runs = [remote.start("SelectEvents", *HTCONDOR) for _ in range(2)]
    next(line for line in runs[0].stdout if "running: 2" in line or "waiting" in line)
    assert len(remote.grid.queue()) == 2
    (signals / "wait").unlink()
    for run in runs:
        finish(run)
    assert stored(remote, "cutflow.json") == expected
    assert_clean(remote)


def test_a_jobs_error_reaches_the_user(shared):
    prepare(shared)
    shared.write(SELECTION.replace("events.s ", "events.score "), "cuts.py")
    message = shared.fail("SelectEvents", *HTCONDOR, "--retries", 0)
    assert "cuts.py" in message
    assert "score" in message
    assert_clean(shared)


def token(seconds_left):
    claims = json.dumps({"exp": time.time() + seconds_left})
    return f"e30.{base64.urlsafe_b64encode(claims.encode()).decode()}.secret-signature"


def write_proxy(path, clock=()):
    subject = ["-subj", "/CN=tester", "-days", "1", "-keyout", "-", "-out", "-"]
    command = [*clock, "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject]
    key, marker, certificate = subprocess.run(command, capture_output=True, check=True, text=True).stdout.partition(
        "-----BEGIN CERT"
    )
    path.write_text(marker + certificate + key)


def test_credentials_reach_jobs_and_no_bundle_or_log(remote, base):
    signals, expected = prepare(remote)
    proxy, bearer = remote.base / "proxy.pem", remote.base / "token"
    remote.environment |= {"X509_USER_PROXY": str(proxy), "BEARER_TOKEN_FILE": str(bearer)}
    write_proxy(proxy, ["faketime", "3 days ago"])
    bearer.write_text(token(-10))
    for path in (proxy, bearer):
        shutil.chown(path, "nobody")
        path.chmod(0o600)
    assert "proxy has expired" in remote.fail("SelectEvents", *HTCONDOR)
    write_proxy(proxy)
    assert "token has expired" in remote.fail("SelectEvents", *HTCONDOR)
    assert not remote.grid.queue()

    bearer.write_text(token(3600))
    log = remote.run("SelectEvents", *HTCONDOR)
    assert stored(remote, "cutflow.json") == expected
    assert (signals / "seen").read_text() == bearer.read_text() + proxy.read_text()
    secrets = ["secret-signature", proxy.read_text().splitlines()[-3]]
    files = [
        path
        for path in (base / "jobs").rglob("*")
        if path.is_file() and not path.name.startswith(("python_", "packages_"))
    ]
    search = subprocess.run(["zgrep", "-lF", "-e", secrets[0], "-e", secrets[1], *files], capture_output=True)
    assert (search.returncode, search.stdout) == (1, b"")
    assert not any(secret in log for secret in secrets)
