"""What reaches a worker that shares nothing with the submit node, and what does not."""

from pathlib import Path

import pytest

from tests.grid.studies import Study

pytestmark = pytest.mark.grid


def job_logs(law, task):
    newest = max(law.jobs.glob(f"{task}_*"), key=lambda folder: folder.stat().st_mtime)
    return [path.read_text() for path in newest.rglob("job_*.log")]


def test_a_job_on_a_stock_pool_fetches_python_and_refuses_a_damaged_copy(remote, htcondor):
    study = Study(remote, htcondor, worker_cache=".", chunks_per_job=2)
    process = study.start_waiting_jobs(1)
    worker = Path(f"/proc/{study.job_processes()[0]}/root")
    assert not (worker / "tmp").samefile("/tmp")
    study.finish(process)
    (python,) = remote.outputs("bundles/*")
    assert f"fetched Python: {python.stat().st_size} bytes" in job_logs(remote, "SelectEvents")[0]

    with python.open("r+b") as stream:
        stream.write(b"damage")
    assert "damaged; remove it" in remote.fail("CheckSite", "--workflow", "htcondor")


def test_a_worker_that_sees_the_environment_fetches_nothing(shared, htcondor):
    shared.environment["CLUSTERBIN_OUTPUT"] = f"{shared.storage.url('alone')}/{shared.base.name}"
    shared.run(*Study(shared, htcondor, chunks_per_job=2).arguments)
    (log,) = job_logs(shared, "SelectEvents")
    assert "work starts" in log
    assert "fetched" not in log
