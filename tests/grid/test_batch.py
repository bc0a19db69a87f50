"""On HTCondor and Slurm, the numbers are right and no job is left behind, whatever happens to the jobs."""

import os
import re
import signal

import pytest

from tests.grid.daemons import wait_for
from tests.grid.studies import SELECTION, Study, assert_clean

pytestmark = pytest.mark.grid


def test_killed_and_removed_jobs_are_sent_again(shared, system):
    study = Study(shared, system)
    process = study.start_waiting_jobs()
    os.kill(study.job_processes()[0], signal.SIGKILL)
    wait_for(lambda: len(study.job_processes()) == 3)
    system.remove(system.queue()[-1])
    wait_for(lambda: len(study.job_processes()) == 4)
    assert study.finish(process).count("goes again, with 1024 MB and 7200 s") == 2


def test_a_suspended_job_is_left_alone_and_a_held_one_sent_again(shared, system):
    study = Study(shared, system)
    process = study.start_waiting_jobs()
    suspended, held = system.queue()
    system.suspend(suspended)
    system.hold(held)
    wait_for(lambda: len(study.job_processes()) == 3)
    system.resume(suspended)
    assert study.finish(process).count("goes again") == 1


def test_a_killed_run_picks_its_jobs_up_again_and_two_runs_share_them(shared, system):
    study = Study(shared, system)
    process = study.start_waiting_jobs()
    next(line for line in process.stdout if "running: 2" in line)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    jobs = system.queue()
    runs = [shared.start(*study.arguments) for _ in range(2)]
    for run in runs:
        next(line for line in run.stdout if "running: 2" in line or "waiting" in line)
    assert system.queue() == jobs
    study.finish(*runs)


def test_a_job_that_runs_out_of_memory_gets_more(shared, system):
    study = Study(shared, system, memory_gb=0.75, chunks_per_job=2)
    study.signal("greedy")
    process = shared.start(*study.arguments)
    assert "with 1536 MB and 7200 s" in next(line for line in process.stdout if "goes again" in line)
    (study.signals / "greedy").rename(study.signals / "wait")
    wait_for(study.job_processes)
    assert system.request(system.queue()[-1]) == (1536, 7200)
    study.finish(process)


def test_an_htcondor_job_that_runs_out_of_time_gets_more(shared, htcondor):
    study = Study(shared, htcondor, hours=1 / 360, chunks_per_job=2)
    study.signal("wait")
    process = shared.start(*study.arguments)
    assert "with 1024 MB and 20 s" in next(line for line in process.stdout if "goes again" in line)
    next(line for line in process.stdout if line.startswith("submitted"))
    assert htcondor.request(htcondor.queue()[-1]) == (1024, 20)
    study.finish(process)


def test_a_slurm_job_that_runs_out_of_time_gets_more(shared, slurm):
    study = Study(shared, slurm)
    process = study.start_waiting_jobs()
    slurm.use_up_time(slurm.queue()[0])
    wait_for(lambda: len(study.job_processes()) == 3)
    assert slurm.request(slurm.queue()[-1]) == (1024, 14400)
    study.finish(process)


def test_a_jobs_error_reaches_the_user(shared, system):
    study = Study(shared, system)
    shared.write(SELECTION.replace("events.s ", "events.score "), "cuts.py")
    message = shared.fail(*study.arguments, "--retries", 0)
    assert "cuts.py" in message
    assert "score" in message
    assert_clean(shared, system)


def test_a_line_that_would_be_ignored_is_an_error(shared, system):
    study = Study(shared, system, submit_lines=["prority = 4"])
    assert re.search(r"would ignore '\w+ = 4'", shared.fail(*study.arguments))
    assert not system.queue()


def test_slurm_jobs_that_can_never_start_are_an_error(shared, slurm):
    study = Study(shared, slurm, hours=48)
    assert "PartitionTimeLimit" in shared.fail(*study.arguments, "--retries", 0)
    assert "invalid partition" in shared.fail(*study.arguments, "--slurm-partition", "long")
    assert_clean(shared, slurm)


def test_a_compute_element_gets_the_limits(shared, htcondor):
    study = Study(
        shared, htcondor, grid_resource="condor element@localhost 127.0.0.1", hours=1.5, cores=2, chunks_per_job=2
    )
    process = study.start_waiting_jobs()
    at_the_element = ("-constraint", "JobUniverse == 5", "-af", "maxWallTime", "maxMemory", "xcount")
    assert shared.site.run("condor_q", *at_the_element).split() == ["90", "1024", "2"]
    study.finish(process)


def test_an_image_that_a_slurm_worker_cannot_start_is_an_error(shared, slurm):
    study = Study(shared, slurm, image="/images/el9.sif", chunks_per_job=2)
    assert "no apptainer to start batch.image" in shared.fail(*study.arguments, "--retries", 0)
