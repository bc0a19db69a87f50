"""Jobs against storage that checks credentials: the inputs demand a token and the outputs a proxy, or the reverse."""

import subprocess
from pathlib import Path

import pytest

from tests.grid.conftest import GuardedLaw
from tests.grid.daemons import wait_for
from tests.grid.studies import Study
from tests.tasks.studies import write_scores

pytestmark = pytest.mark.grid


def guarded_study(guarded, system, inputs, outputs, **batch):
    """A study of one job. `inputs` and `outputs` are each a server and a scheme."""
    law = GuardedLaw(guarded, None if system.name == "slurm" else outputs[0])  # Slurm's jobs see our files
    law.environment["CLUSTERBIN_OUTPUT"] = f"{guarded.url(*outputs)}/{law.base.name}"
    law.output = guarded.disk(outputs[0]) / law.base.name
    law.renew_proxy()
    law.renew_token()
    write_scores(guarded.disk(inputs[0]) / "for_jobs.parquet")
    element = f"arc {system.URL}" if system.name == "arc" else None
    files = f"{guarded.url(*inputs)}/for_jobs.parquet"
    return Study(law, system, files=files, chunks_per_job=2, grid_resource=element, **batch)


def secrets(law):
    """A line of the proxy's key, and the token's signature."""
    key = (law.secrets / "proxy").read_text().split("PRIVATE KEY-----")[1]
    return [key.split()[5], (law.secrets / "token").read_text().strip().rpartition(".")[2]]


@pytest.mark.parametrize(
    ("name", "inputs", "outputs"),
    [
        ("htcondor", ("token", "davs"), ("proxy", "root")),
        ("slurm", ("token", "root"), ("proxy", "davs")),
        ("arc", ("proxy", "davs"), ("token", "davs")),
    ],
    ids=["htcondor", "slurm", "arc"],
)
def test_credentials_that_are_renewed_reach_waiting_jobs_and_no_log(request, guarded, name, inputs, outputs):
    system = request.getfixturevalue(name)
    study = guarded_study(guarded, system, inputs, outputs, worker_cache=".")  # so Python is fetched with them
    law = study.law
    study.signal("wait")
    with system.occupied():
        process = law.start(*study.arguments)
        wait_for(lambda: len(system.queue()) == 2 or process.poll() is not None)
        assert process.poll() is None, process.communicate()[0]
        old_secrets = secrets(law)
        law.renew_proxy()
        law.renew_token()
        if name == "arc":  # which gets them at the run's next poll
            wait_for(lambda: system.holds(law.secrets / "proxy") and system.holds(law.secrets / "token"))

    study.wait_for_jobs(1, process)
    variables = study.job_variables()
    assert Path(variables["X509_USER_PROXY"]).read_text() == (law.secrets / "proxy").read_text()
    assert Path(variables["BEARER_TOKEN_FILE"]).read_text() == (law.secrets / "token").read_text()
    log = study.finish(process)
    assert "goes again" not in log

    (law.jobs / "run.log").write_text(log)
    files = [path for path in law.jobs.rglob("*") if path.is_file() and not path.name.startswith("python_")]
    patterns = [f"-e{secret}" for secret in old_secrets + secrets(law)]
    search = subprocess.run(["zgrep", "-lF", *patterns, *files], capture_output=True)
    assert (search.returncode, search.stdout) == (1, b"")


def test_credentials_that_are_about_to_expire_send_no_job(guarded, htcondor):
    study = guarded_study(guarded, htcondor, ("token", "davs"), ("token", "davs"))
    law = study.law
    law.renew_proxy(seconds=-10)
    assert "has expired: renew it with `voms-proxy-init -voms physics`" in law.fail(*study.arguments)
    law.renew_proxy()
    law.renew_token(seconds=200)
    assert "expires within 5 minutes: renew it with `htgettoken`" in law.fail(*study.arguments)
    assert not htcondor.queue()


def test_credentials_reading_and_writing_are_reported_by_the_check_of_a_site(guarded, htcondor):
    law = guarded_study(guarded, htcondor, ("token", "davs"), ("proxy", "davs")).law
    log = law.run("CheckSite", "--workflow", "htcondor")
    assert "worker localhost: Debian" in log
    assert "ok      credentials: a proxy for 12.0 hours, a token for 1.0 hours" in log
    assert f"ok      reading: {guarded.url('token')}/for_jobs.parquet" in log
    assert "ok      writing" in log
    assert not law.outputs("CheckSite/*")

    write_scores(law.folder / "private.parquet")
    Study(law, files="private.parquet")
    process = law.start("CheckSite", "--workflow", "htcondor")
    log = process.communicate()[0]
    assert process.returncode
    assert "FAILED  reading" in log
    assert "advice: workers do not see this folder" in log
    assert "ok      writing" in log
    assert "1 of the 4 checks failed" in log
