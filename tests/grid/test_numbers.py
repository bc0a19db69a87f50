"""Batch jobs give the numbers of a local run, to the last bit."""

import re

import numpy as np
import pytest

from tests.grid.conftest import GridLaw
from tests.grid.studies import Study, assert_clean
from tests.tasks.studies import small_demo

pytestmark = pytest.mark.grid


def run_demo(law, task, workflow):
    jes = {"jes": {"shift": {"Jet_pt": {"up": "Jet_pt * 1.03", "down": "Jet_pt * 0.97"}}, "processes": "TT"}}
    batch = {"worker_cache": law.worker_cache}
    scan = {"k": [20], "splits": 2, "methods": "fisher"}
    law.write(small_demo(uncertainties=jes, scan=scan, batch=batch, plots={"control_plots": False}))
    return law.run(task, "--k", 20, "--method", "fisher", "--workflow", workflow)


@pytest.fixture(scope="module")
def local(running_storage):
    law = GridLaw(running_storage)
    run_demo(law, "Report", "local")
    return law


def assert_local_numbers(law, local, log, names):
    assert "goes again" not in log
    assert re.search(r"SelectEvents: a chunk took .* so a job gets up to \d+ chunks", log)
    for name in names:
        assert law.stored(name) != {}
        assert law.stored(name).items() <= local.stored(name).items()


def test_the_demo_on_htcondor_with_nothing_shared(remote, htcondor, local):
    log = run_demo(remote, "Report", "htcondor")
    assert_local_numbers(remote, local, log, ["cutflow.json", "limit.json", "scan.json", "bias.json"])
    assert remote.outputs("report.html")
    assert list(remote.site.folder.glob("cache/*/*/packages/numpy"))
    assert_clean(remote, htcondor)


def test_the_demo_on_slurm(shared, slurm, local):
    log = run_demo(shared, "ComputeLimit", "slurm")
    assert "job(s), on slurm" in log
    assert_local_numbers(shared, local, log, ["cutflow.json", "limit.json"])
    assert_clean(shared, slurm)


def test_toys_and_control_plots_on_slurm(shared, slurm):
    local = GridLaw(shared.storage)
    for law, workflow in ((local, "local"), (shared, "slurm")):
        Study(law)
        law.run("BuildHistograms", "--k", 5)
        toys = law.run("ComputeLimit", "--k", 5, "--calculator=toys", "--toys=1000", "--jobs=2", "--workflow", workflow)
        plots = law.run("FillDistributions", "--workflow", workflow)
    assert "going to submit 2" in toys
    assert "going to submit 2" in plots
    assert shared.stored("limit.json") == local.stored("limit.json") != {}
    (ours,), (theirs,) = shared.outputs("*_era_0.npz"), local.outputs("*_era_0.npz")
    np.testing.assert_equal(dict(np.load(ours)), dict(np.load(theirs)))
