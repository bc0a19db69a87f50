"""What reaches a worker that shares nothing with the submit node, and what does not."""

import base64
import json
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from tests.grid.studies import Study

pytestmark = pytest.mark.grid


def job_logs(law, task):
    newest = max(law.jobs.glob(f"{task}_*"), key=lambda folder: folder.stat().st_mtime)
    return [path.read_text() for path in newest.rglob("job_*.log")]


def test_a_job_on_a_stock_pool_fetches_only_what_it_imports(remote, htcondor):
    study = Study(remote, htcondor)
    process = study.start_waiting_jobs()
    worker = Path(f"/proc/{study.job_processes()[0]}/root")
    assert not (worker / "tmp").samefile("/tmp")
    study.finish(process)

    (everything,) = (remote.storage.disk("alone") / remote.base.name / "bundles").iterdir()
    for log in job_logs(remote, "SelectEvents"):
        fetched = {part: int(size) for part, size in re.findall(r"fetched (\S+): (\d+) bytes", log)}
        assert "numpy" in fetched
        assert not {"matplotlib", "sklearn", "onnxruntime", "numpy.tests"} & set(fetched)
        assert sum(fetched.values()) < everything.stat().st_size / 2


def test_a_worker_that_sees_the_environment_fetches_nothing(shared, htcondor):
    shared.environment["CLUSTERBIN_OUTPUT"] = f"{shared.storage.url('alone')}/{shared.base.name}"
    shared.run(*Study(shared, htcondor, chunks_per_job=2).arguments)
    (log,) = job_logs(shared, "SelectEvents")
    assert "work starts" in log
    assert "fetched" not in log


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


def test_credentials_reach_jobs_and_no_archive_or_log(remote, htcondor):
    study = Study(remote, htcondor)
    proxy, bearer = remote.base / "proxy.pem", remote.base / "token"
    remote.environment |= {"X509_USER_PROXY": str(proxy), "BEARER_TOKEN_FILE": str(bearer)}
    write_proxy(proxy, ["faketime", "3 days ago"])
    bearer.write_text(token(-10))
    for path in (proxy, bearer):
        shutil.chown(path, "nobody")
        path.chmod(0o600)
    assert "proxy has expired" in remote.fail(*study.arguments)
    write_proxy(proxy)
    assert "token has expired" in remote.fail(*study.arguments)
    assert not htcondor.queue()

    bearer.write_text(token(3600))
    process = study.start_waiting_jobs()
    job = Path(f"/proc/{study.job_processes()[0]}")
    variables = dict(entry.split("=", 1) for entry in (job / "environ").read_text().split("\0") if entry)
    for name, original in (("X509_USER_PROXY", proxy), ("BEARER_TOKEN_FILE", bearer)):
        assert variables[name] != str(original)
        assert Path(variables[name]).read_text() == original.read_text()
    log = study.finish(process)

    secrets = ["secret-signature", proxy.read_text().splitlines()[-3]]
    files = [
        path for path in remote.jobs.rglob("*") if path.is_file() and not path.name.startswith(("python_", "packages_"))
    ]
    search = subprocess.run(["zgrep", "-lF", "-e", secrets[0], "-e", secrets[1], *files], capture_output=True)
    assert (search.returncode, search.stdout) == (1, b"")
    assert not any(secret in log for secret in secrets)
