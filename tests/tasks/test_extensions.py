"""The manual's examples of a user's task and binning method, and the process that the tasks run in."""

import json
import os
import re
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tasks
from analysis.errors import AnalysisError
from analysis.inference import cls
from tasks.base import Task
from tasks.cli import LAW_CONFIG
from tests.tasks.law_runner import ROOT, named_file, tasks_done
from tests.tasks.studies import own_scores, write_extensions, write_scores

HALVED = """
from tasks import SelectEvents

class Halved(SelectEvents):
    share = luigi.FloatParameter(default=0.5)

    def run(self):
        super().run()
        table = self.output()["events"].load()
        self.output()["events"].dump(table[: int(self.share * len(table))])
"""


def users_law(law, *arguments):
    """As setup.sh starts it, with the study's law.cfg."""
    command = [sys.executable, "-P", "-c", "from tasks.cli import run_law; run_law()", *map(str, arguments)]
    done = subprocess.run(command, cwd=law.folder, env=law.environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def study(law):
    write_scores(law.folder / "scores.parquet", 3000)
    write_extensions(law.folder)
    law.write(own_scores())
    law.write(LAW_CONFIG + "my_tasks\n", "law.cfg")
    return law


@pytest.mark.slow
def test_the_manuals_task_on_the_manuals_binning_method(study):
    def edited(name, old, new):
        study.write((study.folder / name).read_text().replace(old, new), name)
        return users_law(study, *command)

    command = ["run", "ScanCLs", "--step", 0.5, "--k", 10, "--method", "my_binning.py:AroundSignal", "--workers", 1]
    users_law(study, "index")
    scan = json.loads(named_file(users_law(study, *command), "cls.json").read_text())
    (workspace,) = (json.loads(path.read_text()) for path in study.output.rglob("workspace.json"))
    assert len(workspace["observations"][0]["data"]) > 5
    assert scan["1.0"] == pytest.approx(cls(workspace, 1.0).expected)

    study.write("# a comment\n" + (study.folder / "my_binning.py").read_text(), "my_binning.py")
    assert tasks_done(edited("my_tasks.py", ").expected)", ").observed)")) == {"ScanCLs"}
    assert tasks_done(edited("my_binning.py", "min(k,", "min(k - 1,")) == {
        "ClusterScores",
        "BuildHistograms",
        "ScanCLs",
    }


def test_a_subclass_runs_its_own_code_with_its_own_parameters(study):
    study.write("import luigi\n" + HALVED, "my_tasks.py")
    for share in (0.5, 0.1):
        users_law(study, "run", "my_tasks.Halved", "--share", share)
    assert sorted(pq.read_metadata(path).num_rows for path in study.output.glob("Halved/chunks/all_*.parquet")) == [
        300,
        1500,
    ]


def python(code, **variables):
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | variables
    return subprocess.run([sys.executable, "-P", "-c", code], env=environment, capture_output=True, text=True)


WEIGHING = """
import numpy as np, pyarrow.parquet as pq
from analysis.events.selection import Selected

def select(events):
    factor = pq.read_table("factor.parquet")["factor"][0].as_py()
    return Selected(cuts={"all": events.s > -1}, weight=np.full(len(events), factor))
"""
PACKING = """
import luigi, tasks
from tasks.batch import payload

with luigi.cmdline_parser.CmdlineParser.global_instance(["SelectEvents"]) as parser:
    print(payload._project(parser.get_task_obj()))
"""


@pytest.mark.slow
def test_a_job_reads_its_copy_of_a_file_that_the_selection_names_relatively(study, tmp_path_factory):
    study.write(WEIGHING, "mine.py")
    study.write(own_scores(selection="mine.py:select"))
    pq.write_table(pa.table({"factor": [2.0]}), study.folder / "factor.parquet")
    as_sender = {"cwd": study.folder, "env": study.environment, "text": True}
    archive = subprocess.check_output([sys.executable, "-P", "-c", PACKING], **as_sender).split()[-1]
    pq.write_table(pa.table({"factor": [5.0]}), study.folder / "factor.parquet")

    worker = tmp_path_factory.mktemp("worker")
    subprocess.run(["tar", "-xf", archive], cwd=worker, check=True)
    environment = study.environment | {"CLUSTERBIN_SNAPSHOT": str(worker / "project"), "CLUSTERBIN_JOB_START": "0"}
    subprocess.run([sys.executable, "-P", "-m", "tasks.batch.job", "0"], cwd=worker, env=environment, check=True)
    (table,) = study.output.glob("SelectEvents/chunks/all_*.parquet")
    stored = pq.read_table(study.folder / "scores.parquet")["weight"].to_numpy()
    assert pq.read_table(table)["event_weight"].to_numpy() == pytest.approx(2 * stored)


@pytest.mark.parametrize("package", ["analysis", "numpy"])
def test_a_package_that_hides_ours_gets_one_message(tmp_path, package):
    (tmp_path / package).mkdir()
    (tmp_path / package / "__init__.py").touch()
    done = python("import tasks", PYTHONPATH=f"{tmp_path}:{ROOT}")
    assert done.returncode
    assert re.fullmatch(f"error: {tmp_path / package} hides .*PYTHONPATH.*\n", done.stderr)


def test_importing_the_tasks_changes_nothing():
    code = """
import logging, os, sys, law, luigi
def state():
    config = luigi.configuration.get_config()
    options = {name: dict(config.items(name)) for name in ("core", "worker") if config.has_section(name)}
    return dict(os.environ), dict(vars(luigi.interface)), options, list(logging.getLogger("luigi-interface").filters)
before = state()
import tasks
assert state() == before and "numpy" not in sys.modules
"""
    done = python(code, OMP_NUM_THREADS="3")
    assert done.returncode == 0, done.stderr


def test_an_edit_during_the_run_is_not_stored_under_the_old_fingerprint(study, monkeypatch):
    monkeypatch.setenv("CLUSTERBIN_OUTPUT", str(study.output))
    task = tasks.ClusterScores(config=str(study.folder / "analysis.yaml"), method="my_binning.py:AroundSignal")
    target, code = task.output(), (study.folder / "my_binning.py").read_text()
    study.write("# a comment\n" + code, "my_binning.py")
    target.dump(b"fine")
    study.write(code.replace("min(k,", "min(k - 1,"), "my_binning.py")
    with pytest.raises(AnalysisError, match="AroundSignal changed during this run"):
        target.dump(b"stale")


def test_a_task_that_a_notebook_defines_again_gets_new_outputs(study, monkeypatch):
    monkeypatch.setenv("CLUSTERBIN_OUTPUT", str(study.output))
    config = str(study.folder / "analysis.yaml")
    first, second = (type("Cell", (Task,), {"__module__": "__main__", "run": print})(config=config) for _ in range(2))
    assert first.fingerprint != second.fingerprint
