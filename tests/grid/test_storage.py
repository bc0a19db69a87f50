"""Outputs arrive whole or not at all."""

import subprocess
import sys

import pytest

from tests.grid.conftest import wait_for
from tests.grid.test_batch import prepare, stored
from tests.tasks.law_runner import ROOT
from tests.tasks.studies import own_scores, write_scores

pytestmark = pytest.mark.grid
UPLOAD = "from tasks import storage; storage.write(storage.file(storage.folder('big'), 'file'), b'0123' * 100_000_000)"


def test_an_upload_survives_a_crash_of_the_storage(remote):
    upload = subprocess.Popen([sys.executable, "-c", UPLOAD], env=remote.environment, cwd=ROOT)
    wait_for(lambda: any(path.stat().st_size for path in remote.output.glob("big/.*.partial")))
    remote.grid("crash")
    try:
        assert not (remote.output / "big/file").exists()
    finally:
        remote.grid("start")
    assert upload.wait() == 0
    assert [path.name for path in (remote.output / "big").iterdir()] == ["file"]
    whole = (remote.output / "big/file").read_bytes() == b"0123" * 100_000_000
    (remote.output / "big/file").unlink()
    assert whole


def test_a_server_that_is_down_is_an_error_and_not_a_missing_file(remote):
    write_scores(remote.folder / "scores.parquet")
    remote.write(own_scores())
    remote.run("ComputeLimit", "--k", 5)
    remote.environment["CLUSTERBIN_STORAGE_RETRIES"] = "1"
    remote.grid("crash")
    try:
        assert "cannot reach root://" in remote.fail("ComputeLimit", "--k", 5, "--print-status", 0)
        assert "cannot reach root://" in remote.fail("ComputeLimit", "--k", 5)
    finally:
        remote.grid("start")
    assert "done " not in remote.run("ComputeLimit", "--k", 5)
    remote.run("ComputeLimit", "--k", 5, "--remove-output", "0,a")
    assert not stored(remote, "limit.json")


@pytest.mark.parametrize("place", ["shared", "remote"])
def test_a_full_disk(request, place):
    law = request.getfixturevalue(place)
    _, expected = prepare(law)
    law.output.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128k,mode=777", "tmpfs", law.output], check=True)
    try:
        assert "space" in law.fail("SelectEvents").lower()
        assert not list(law.output.rglob("*.partial"))
        subprocess.run(["mount", "-o", "remount,size=10m", law.output], check=True)
        law.run("SelectEvents")
        assert stored(law, "cutflow.json") == expected
    finally:
        subprocess.run(["umount", "--lazy", law.output], check=True)
