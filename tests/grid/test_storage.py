"""Outputs arrive whole or not at all."""

import json
import subprocess

import pytest

from tests.grid.daemons import wait_for
from tests.grid.studies import Study
from tests.tasks.studies import own_scores, write_scores

pytestmark = pytest.mark.grid
UPLOAD = """
from tasks.core import storage
storage.write(storage.file(storage.folder("big"), "file"), b"0123" * 50_000_000)
"""


def test_an_upload_survives_a_crash_of_the_storage(remote):
    upload = subprocess.Popen(remote.python("-c", UPLOAD), env=remote.environment)
    wait_for(lambda: remote.outputs("*.partial"), pause=0.002)
    remote.storage.crash("alone")
    assert not remote.outputs("file")
    remote.storage.start()
    assert upload.wait() == 0
    (written,) = remote.outputs("big/*")
    whole = written.read_bytes() == b"0123" * 50_000_000
    assert whole


def test_a_server_that_is_down_is_an_error_and_not_a_missing_file(remote):
    write_scores(remote.folder / "scores.parquet")
    remote.write(own_scores())
    remote.run("SelectEvents")
    remote.environment["CLUSTERBIN_STORAGE_RETRIES"] = "1"
    remote.storage.crash("alone")
    assert "cannot reach root://" in remote.fail("SelectEvents", "--print-status", 0)
    assert "cannot reach root://" in remote.fail("SelectEvents")
    remote.storage.start()
    assert "done " not in remote.run("SelectEvents")


def test_clean_leaves_the_users_files_on_the_storage(remote):
    write_scores(remote.folder / "scores.parquet")
    for level in (0.8, 0.9, 0.95):
        remote.write(own_scores(fit={"confidence_level": level}))
        remote.run("ComputeLimit", "--k", 5)
    entry = min(remote.outputs("runs/*.json"), key=lambda path: path.stat().st_mtime)
    run = json.loads(entry.read_text())
    folder = run["result"].rpartition("/")[0]
    entry.write_text(json.dumps(run | {"needs": [folder]}))  # as older entries do
    for checksum in remote.outputs(f"{entry.name}.*"):
        checksum.unlink()
    (entry.parents[1] / folder / "higgsCombine.root").touch()

    clean = remote.python("-c", "from tasks.cli import main; main()", "clean", "--yes")
    subprocess.run(clean, env=remote.environment, check=True)
    left = sorted(sorted(path.name for path in each.iterdir()) for each in remote.outputs("ComputeLimit/*"))
    assert left == [[".checksums", "limit.json"], ["higgsCombine.root"]]
    assert "done " not in remote.run("ComputeLimit", "--k", 5)


@pytest.mark.parametrize("place", ["shared", "remote"])
def test_a_full_disk(request, place):
    law = request.getfixturevalue(place)
    study = Study(law)
    disk = law.storage.disk("alone") / law.base.name if law.server else law.output
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128k,mode=777", "tmpfs", disk], check=True)
    try:
        assert "space" in law.fail("SelectEvents").lower()
        assert not law.outputs("*.partial")
        subprocess.run(["mount", "-o", "remount,size=10m", disk], check=True)
        law.run("SelectEvents")
        study.assert_right()
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
