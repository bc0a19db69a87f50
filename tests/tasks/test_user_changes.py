"""Which of a user's edits train the classifier again, and what a job gets of them."""

import importlib
import json
import os
import shutil
import sys

import luigi
import pytest

import tasks
from analysis.classifiers.custom import _instance
from tasks.core import project
from tests.tasks.studies import own_scores, write_scores

SELECTION = """
import os, sys
from pathlib import Path
sys.path.append(str(Path(__file__).parent / "lib"))
from analysis.events.selection import Selected
from limits import LEAST

def select(events):
    return Selected(cuts={"high": events.s > LEAST + float(os.getenv("MORE", 0))}, features={"s": events.s})
"""
PYTHON = {"selection": "mine.py:select", "classifier": "dnn"}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTERBIN_OUTPUT", str(tmp_path / "output"))
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/limits.py").write_text("LEAST = 0.1")
    (tmp_path / "mine.py").write_text(SELECTION)
    write_scores(tmp_path / "scores.parquet", 200)
    return tmp_path


def training(folder, **changes):
    (folder / "analysis.yaml").write_text(own_scores(**PYTHON | changes))
    project.load_project.cache_clear()
    luigi.task_register.Register.clear_instance_cache()
    return tasks.TrainDNN(config=str(folder / "analysis.yaml"))


@pytest.mark.parametrize(
    ("name", "old", "new", "selects", "trains"),
    [
        ("mine.py", "(events):", '(events):  # mine\n    """Select."""', False, False),
        ("lib/limits.py", "0.1", "0.10  # of the score", False, False),
        ("mine.py", '"high"', '"high score"', True, False),
        ("mine.py", "s >", "s <", True, True),
        ("lib/limits.py", "0.1", "0.2", True, True),
    ],
)
def test_an_edit_of_the_selection(folder, name, old, new, selects, trains):
    def fingerprints():
        task = training(folder)
        return task.fingerprint, tasks.SelectEvents(config=task.config).fingerprint

    before = fingerprints()
    (folder / name).write_text((folder / name).read_text().replace(old, new))
    after = fingerprints()
    assert (after[0] != before[0], after[1] != before[1]) == (trains, selects)


def test_a_variable_trains_again_but_no_chunk_size_or_name_of_a_cut(folder, monkeypatch):
    before = training(folder).fingerprint
    assert training(folder, batch={"chunk_size": 30}).fingerprint == before
    monkeypatch.setenv("MORE", "0.1")
    assert training(folder).fingerprint != before
    named = {training(folder, selection={"cuts": {name: "s > 0"}, "features": "s"}).fingerprint for name in "ab"}
    assert len(named) == 1


def with_cuts(folder, in_python, names, **changes):
    """The training after the same two cuts under these names."""
    first, second = names
    selection = "mine.py:select" if in_python else {"cuts": {first: "s > 0.3", second: "a < 0.5"}, "features": "s"}
    cuts = f"{{'{first}': events.s > 0.3, '{second}': events.a < 0.5}}"
    (folder / "mine.py").write_text(f"select = lambda events: Selected(cuts={cuts}, features={{'s': events.s}})")
    datasets = {
        name: {"files": "scores.parquet", "cut": f"event % 3 == {n}", "weight": 1} for n, name in enumerate("SAB")
    }
    return training(folder, selection=selection, datasets=datasets, **changes)


@pytest.mark.parametrize("in_python", [False, True])
def test_the_name_of_a_cut_counts_where_a_correction_keeps_the_yield_before_it(folder, in_python):
    inputs, output = [{"name": "x", "type": "real"}], {"name": "w", "type": "real"}
    correction = {"name": "f", "version": 1, "inputs": inputs, "output": output, "data": 2.0}
    (folder / "factor.json").write_text(json.dumps({"schema_version": 2, "corrections": [correction]}))
    corrections = {"f": {"file": "factor.json", "inputs": {"x": "s"}, "keep_yield": {"before": "tag"}}}

    def fingerprint(*names):
        return with_cuts(folder, in_python, names, corrections=corrections).fingerprint

    assert fingerprint("tag", "jets") != fingerprint("jets", "tag")
    assert fingerprint("tag", "jets") == fingerprint("tag", "two jets")


@pytest.mark.parametrize("in_python", [False, True])
def test_the_name_of_a_cut_counts_where_an_uncertainty_keeps_the_yield_before_it(folder, in_python):
    weight = {"up": "1 + s", "down": "1 - s"}
    uncertainties = {"kept": {"weight": weight, "keep_yield": {"before": "tag"}}, "free": {"weight": weight}}

    def fingerprints(*names):
        task = with_cuts(folder, in_python, names, uncertainties=uncertainties)
        return tasks.VaryEvents(config=task.config).dataset_fingerprints["A"]

    before, after = fingerprints("tag", "jets"), fingerprints("jets", "tag")
    assert [name for name in before if before[name] != after[name]] == ["kept"]


@pytest.mark.parametrize(
    ("body", "runs_again_for"),
    [
        ("return 1  # not self.analysis", []),
        ("return self.analysis.binning.k", ["binning"]),
        ("return self.analysis.binning.k, self.step_config.name", ["binning", "name"]),
        ("return getattr(self, 'analysis').name", ["binning", "name", "plots"]),
        ("return self.project.config.name", ["binning", "name", "plots"]),
        ("return load_config(self.config)", ["binning", "name", "plots"]),
        ("return print(self.analysis)", ["binning", "name", "plots"]),
    ],
)
def test_a_users_task_depends_on_the_sections_that_it_reads(folder, monkeypatch, body, runs_again_for):
    source = f"from tasks.base import Task\nclass Reader(Task):\n    def run(self):\n        {body}\n"
    (folder / "my_reader.py").write_text(source)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.delitem(sys.modules, "my_reader", raising=False)
    reader = importlib.import_module("my_reader").Reader

    def fingerprint(**changes):
        return reader(config=training(folder, **changes).config).fingerprint

    edits = {"binning": {"k": 7}, "name": "other", "plots": {"variables": {"s": {}}}}
    before = fingerprint()
    assert [key for key, value in edits.items() if fingerprint(**{key: value}) != before] == runs_again_for


def test_a_link_to_another_file_trains_again(folder):
    found = set()
    for index in range(2):
        (folder / f"{index}.csv").write_text(f"s,process,weight\n{index},S,1")
        os.utime(folder / f"{index}.csv", (1, 1))
        (folder / "link.csv").unlink(missing_ok=True)
        (folder / "link.csv").symlink_to(f"{index}.csv")
        dataset = {"files": "link.csv", "process_column": "process", "weight": "weight"}
        found.add(training(folder, datasets={"all": dataset}).fingerprint)
    assert len(found) == 2


def test_a_job_runs_a_users_classifier_as_it_was_sent(folder, monkeypatch):
    (folder / "net.py").write_text(
        f"import os, sys\nsys.path.insert(0, '{folder}/lib')\nfrom limits import LEAST\n"
        "class Net:\n    fit = predict = lambda self: (LEAST, os.getenv('MORE'))"
    )
    monkeypatch.setenv("MORE", "5")
    sender = training(folder, classifier={"kind": "net.py:Net"}).project
    sender.classifier_code(sender.config.classifier)
    content, files = sender.snapshot()
    for path in files:
        (copy := folder / "job" / path.relative_to("/")).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    (folder / "lib/limits.py").write_text("LEAST = 0.9")
    monkeypatch.delenv("MORE")
    with _instance(project.Project.from_snapshot(json.loads(content), folder / "job").config.classifier) as net:
        assert net.fit() == (0.1, "5")
