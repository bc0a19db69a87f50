"""A look-up that only a control plot calls."""

import json
import shutil

import pytest

from analysis.config import load_config
from analysis.records.plot_sums import PlotSums
from tasks.core.project import Project
from tests.tasks.law_runner import named_file, tasks_done
from tests.tasks.studies import own_scores, write_scores

PLOTS = {"variables": {"factor": {"expression": 'lookup("table", a)', "edges": [0, 1, 2, 3]}}}


def write_table(law, value):
    correction = {"name": "c", "version": 1, "inputs": [{"name": "x", "type": "real"}], "data": value}
    correction["output"] = {"name": "factor", "type": "real"}
    law.write(json.dumps({"schema_version": 2, "corrections": [correction]}), "table.json")


@pytest.fixture
def study(law):
    write_scores(law.folder / "scores.parquet")
    write_table(law, 0.5)
    law.write(own_scores(lookups={"table": {"file": "table.json"}}, plots=PLOTS))
    return law


@pytest.mark.slow
def test_a_changed_file_fills_the_plots_again_and_selects_nothing(study):
    assert "Nothing is missing" in study.run("CheckInputs")
    for filled, value in enumerate([0.5, 1.5]):
        write_table(study, value)
        log = study.run("FillDistributions")
        sums = PlotSums.load(named_file(log, ".npz"))
        assert sums.yields.sum(axis=0)[:3].nonzero()[0].tolist() == [filled]
    assert tasks_done(log) == {"PlanDistributions", "FillDistributions"}


def test_a_job_takes_the_file_along(study, monkeypatch):
    monkeypatch.setenv("CLUSTERBIN_OUTPUT", str(study.output))
    sender, root = Project(load_config(study.folder / "analysis.yaml")), study.folder / "job"
    (content, (file,)), identity = sender.snapshot(), sender.plot_variables_fingerprint("")
    copy = root / file.relative_to("/")
    copy.parent.mkdir(parents=True)
    shutil.move(file, copy)
    job = Project.from_snapshot(json.loads(content), root)
    assert job.plot_variables("").files() == [copy] and job.plot_variables_fingerprint("") == identity
