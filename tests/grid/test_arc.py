"""On an ARC compute element, the numbers are right and no job is left behind, whatever happens to the jobs."""

import os
import signal
from pathlib import Path

import pytest

from tests.grid.daemons import wait_for
from tests.grid.studies import SELECTION, Study

pytestmark = pytest.mark.grid
AMPLE_GB = 4  # ARC blames any removal on the memory, if the job's virtual memory is above its request


@pytest.fixture
def law(shared, authority):
    shared.environment |= authority.environment | {"X509_USER_PROXY": str(authority.proxy(shared.base / "proxy"))}
    return shared


def arc_study(law, arc, **batch):
    return Study(law, arc, grid_resource=f"arc {arc.URL}", **batch)


def line_with(text, process):
    return next(line for line in process.stdout if text in line)


def test_arc_jobs_are_sent_again_if_killed_or_removed_but_outlive_other_accidents(law, arc):
    study = arc_study(law, arc, memory_gb=AMPLE_GB)
    process = study.start_waiting_jobs()
    os.kill(study.job_processes()[0], signal.SIGKILL)
    wait_for(lambda: len(arc.queue()) == 1)
    arc.pool.remove(arc.queue()[0])
    for _ in range(2):
        assert "with 4096 MB and 7200 s" in line_with("goes again", process)
    study.wait_for_jobs(4, process)

    # A job is suspended, the run is killed, and the element is down when the next run starts.
    jobs = arc.queue()
    arc.pool.suspend(jobs[0])
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    wait_for(lambda: "HELD" in arc.states())
    arc.stop()
    process = law.start(*study.arguments)
    line_with("pending: 2", process)
    arc.start()
    line_with("running: 2", process)
    assert arc.queue() == jobs
    arc.pool.resume(jobs[0])
    assert "goes again" not in study.finish(process)
    wait_for(lambda: not arc.sessions(), 60)


def test_arc_jobs_that_are_held_go_again_and_slow_ones_get_more_time(law, arc):
    study = arc_study(law, arc, memory_gb=AMPLE_GB, hours=1 / 360, chunks_per_job=2)
    study.signal("wait")
    with arc.occupied():
        process = law.start(*study.arguments)
        wait_for(lambda: len(arc.queue()) == 2)
        arc.pool.hold(arc.queue()[-1])
    assert "with 4096 MB and 10 s: the compute element holds the job" in line_with("goes again", process)
    assert "with 4096 MB and 20 s" in line_with("goes again", process)
    (job,) = wait_for(arc.queue)
    assert law.site.run("condor_q", job, "-af", "JobTimeLimit") == "20\n"
    study.finish(process)


def test_arc_jobs_that_run_out_of_memory_get_more_and_their_errors_reach_the_user(law, arc):
    study = Study(law, arc, memory_gb=0.75, chunks_per_job=2)
    law.write(SELECTION.replace("events.s ", "events.score "), "cuts.py")
    study.signal("greedy")
    process = law.start(*study.arguments, "--retries", 1, "--arc-ce", arc.URL)
    assert "with 1536 MB" in line_with("goes again", process)
    (study.signals / "greedy").rmdir()
    (job,) = wait_for(arc.queue)
    assert law.site.run("condor_q", job, "-af", "RequestMemory") == "1536\n"
    message = line_with("error: SelectEvents", process)
    assert "cuts.py" in message
    assert "score" in message
    assert process.wait()


def test_arc_mistakes_get_one_message(law, arc, authority):
    def message(**batch):
        study = Study(law, arc, **{"grid_resource": f"arc {arc.URL}", "chunks_per_job": 2} | batch)
        return law.fail(*study.arguments, "--retries", 0)

    assert "name the compute element" in message(grid_resource=None)
    assert "would ignore 'queue = grid'" in message(submit_lines=["queue = grid"])
    assert "RunTimeEnvironment requirements not satisfied" in message(submit_lines=['(runTimeEnvironment = "NONE")'])
    authority.proxy(Path(law.environment["X509_USER_PROXY"]), seconds=-10)
    assert "has expired: renew it with `voms-proxy-init -voms physics`" in message()
    del law.environment["X509_USER_PROXY"]
    assert "needs a proxy; make one with `voms-proxy-init" in message()
    assert not arc.queue()


def test_arc_as_a_resource_of_htcondor_gets_the_proxy_and_the_limits(law, arc):
    study = Study(law, arc.pool, grid_resource=f"arc {arc.URL}", hours=1.5, memory_gb=1.25, chunks_per_job=2)
    process = study.start_waiting_jobs(1)
    at_the_element = ("-constraint", "JobUniverse == 5", "-af", "JobTimeLimit", "RequestMemory")
    assert law.site.run("condor_q", *at_the_element).split() == ["5400", "1280"]
    assert "PRIVATE KEY" in Path(study.job_variables()["X509_USER_PROXY"]).read_text()
    study.finish(process)
