"""A change reruns what depends on it and nothing else, and no accident changes a number."""

import copy
import json
import os
import re
import signal

import luigi
import pytest
import yaml

import tasks
from tasks.core import project
from tests.tasks.studies import own_scores, small_demo, write_scores

STAGES = ["SelectEvents", "TrainDNN", "ClusterScores", "BuildHistograms", "ComputeLimit", "KScan", "Report"]


def fingerprints(folder, text, **parameters):
    (folder / "analysis.yaml").write_text(text)
    project.load_project.cache_clear()
    luigi.task_register.Register.clear_instance_cache()
    found = {}
    for name in STAGES:
        task = getattr(tasks, name)
        own = {key: value for key, value in parameters.items() if key in task.get_param_names()}
        found[name] = task(config=str(folder / "analysis.yaml"), **own).fingerprint
    return found


def with_process(name, **changes):
    processes = yaml.safe_load(small_demo())["processes"]
    return {"processes": processes | {name: processes[name] | changes}}


JES = {"jes": {"shift": {"Jet_pt": {"up": "Jet_pt * 1.03", "down": "Jet_pt * 0.97"}}}}


@pytest.mark.parametrize(
    ("changes", "parameters", "first"),
    [
        ({"selection_options": {"working_point": 0.5}}, {}, "SelectEvents"),
        ({"classifier": {"folds": 3}}, {}, "TrainDNN"),
        ({}, {"k": 30}, "ClusterScores"),
        (with_process("TT", norm_uncertainty=0.2), {}, "BuildHistograms"),
        ({"uncertainties": JES}, {}, "BuildHistograms"),
        ({}, {"unblind": True}, "BuildHistograms"),
        ({"fit": {"confidence_level": 0.9}}, {}, "ComputeLimit"),
        (with_process("TT", label="top pairs"), {}, "Report"),
        ({"name": "other"}, {}, "Report"),
    ],
)
def test_a_change_reaches_the_tasks_that_depend_on_it(tmp_path, monkeypatch, changes, parameters, first):
    monkeypatch.setenv("CLUSTERBIN_OUTPUT", str(tmp_path))
    before = fingerprints(tmp_path, small_demo())
    after = fingerprints(tmp_path, small_demo(**changes), **parameters)
    expected = set(STAGES[STAGES.index(first) :])
    if "unblind" in parameters:  # the scan never sees data, and the cutflow now shows them
        expected ^= {"KScan", "SelectEvents"}
    assert {name for name in STAGES if before[name] != after[name]} == expected


@pytest.mark.parametrize("changes", [{"luminosity": 0.02}, {"simulation": {"events": 20_000, "signal_strength": 50}}])
def test_luminosity_and_data_need_no_new_training(tmp_path, monkeypatch, changes):
    monkeypatch.setenv("CLUSTERBIN_OUTPUT", str(tmp_path))
    before, after = fingerprints(tmp_path, small_demo()), fingerprints(tmp_path, small_demo(**changes))
    assert before["TrainDNN"] == after["TrainDNN"]
    assert before["ComputeLimit"] != after["ComputeLimit"]


@pytest.mark.slow
def test_a_killed_run_finishes_with_the_same_numbers_on_one_worker(finished_demo, law):
    law.write(small_demo())
    for moment in ("  SelectEvents", "done  TrainDNN"):
        process = law.start("ComputeLimit", "--k", 20, "--workers", 2)
        next(line for line in process.stdout if line.startswith(moment))
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
    assert law.result("ComputeLimit", "--k", 20, "--workers", 1) == finished_demo.limit


@pytest.mark.slow
def test_two_runs_at_once_agree_and_leave_no_half_file(law):
    write_scores(law.folder / "scores.parquet")
    law.write(own_scores(batch={"chunk_size": 500}))
    runs = [law.start("ComputeLimit", "--k", 10) for _ in range(2)]
    logs = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], logs
    assert logs[0].splitlines()[-3:] == logs[1].splitlines()[-3:]
    assert not list(law.output.rglob("*.partial"))


def test_only_a_new_or_replaced_file_is_selected_again(law):
    write_scores(law.folder / "scores_1.parquet")
    write_scores(law.folder / "scores_2.parquet", seed=1)
    law.write(own_scores())
    before = law.result("SelectEvents")
    os.utime(law.folder / "scores_1.parquet")
    events = write_scores(law.folder / "scores_2.parquet", seed=2)

    assert "1 of 2 chunks to do" in law.run("SelectEvents")
    first = write_scores(law.folder / "unused.parquet")
    after = law.result("SelectEvents")["yields"]["A"]
    assert after != before["yields"]["A"]
    assert after == pytest.approx(sum(each.weight[each.process == "A"].sum() for each in (first, events)))


def test_an_edit_of_the_selection_code_takes_effect(law):
    write_scores(law.folder / "scores.parquet")
    law.write(own_scores(selection="cuts.py:select"))
    code = (
        "from analysis.events.selection import Selected\ndef select(events): return Selected({'c': events.event < N})"
    )
    for number in (100, 200):
        law.write(code.replace("N", str(number)), "cuts.py")
        assert sum(law.result("SelectEvents")["events"].values()) == number


def zeros_inside(content):
    return content[: len(content) // 2] + bytes(64) + content[len(content) // 2 + 64 :]


@pytest.mark.parametrize(
    ("pattern", "damage", "command"),
    [
        ("ScoreEvents/chunks/TT*.parquet", zeros_inside, ["BuildHistograms", "--unblind"]),
        ("ComputeLimit/*/limit.json", lambda content: content[:-30], ["ComputeLimit"]),
        ("BuildHistograms/*/workspace.json", lambda content: content.replace(b"1", b"2", 1), ["FitSignalStrength"]),
    ],
)
@pytest.mark.slow
def test_damage_gets_one_message_whose_advice_works(demo, pattern, damage, command):
    (path,) = demo.output.glob(pattern)
    sound = path.read_bytes()
    path.write_bytes(damage(sound))
    assert re.match(f"error: {path} is damaged .*; delete this file and run again", demo.fail(*command, "--k", 20))
    path.unlink()
    demo.run(*command, "--k", 20)
    assert path.read_bytes() == sound


@pytest.mark.slow
def test_laws_own_options(demo):
    status = demo.run("ComputeLimit", "--k", 20, "--print-status", -1)
    assert "existent" in status
    assert "absent" not in status
    assert "TrainDNN" in demo.run("Report", "--print-deps", 3)
    (path,) = [
        line for line in demo.run("ComputeLimit", "--k", 20, "--print-output", 0).split() if "limit.json" in line
    ]
    with open(path.removeprefix("file://")) as stream:
        assert json.load(stream) == demo.limit
    demo.run("ComputeLimit", "--k", 20, "--remove-output", "3,a")
    assert not list(demo.output.rglob("limit.json"))
    assert demo.result("ComputeLimit", "--k", 20) == demo.limit


def test_every_parameter_has_help():
    classes = [each for each in vars(tasks).values() if isinstance(each, type)]
    assert len(classes) > 20
    assert [
        (each, name) for each in classes for name, parameter in each.get_params() if not parameter.description
    ] == []


@pytest.mark.slow
def test_each_shift_reaches_the_workspace_under_its_present_name(law):
    write_scores(law.folder / "scores.parquet")
    shift = {"shift": {"s": {"up": "s * 0.9", "down": "s"}}, "processes": "A"}
    for names in (["old"], ["new", "twin"]):
        law.write(own_scores(uncertainties={name: copy.deepcopy(shift) for name in names}))
        (channel,) = law.result("BuildHistograms", "--k", 5)["channels"]
        assert [each["name"] for each in channel["samples"][1]["modifiers"] if each["type"] == "histosys"] == names


def test_moving_a_file_to_another_dataset_is_a_change(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTERBIN_OUTPUT", str(tmp_path))
    files = [f"{index}.parquet" for index in range(3)]
    for seed, name in enumerate(files):
        write_scores(tmp_path / name, 50, seed)
    found = []
    for border in (1, 2):
        slices = {"low": files[:border], "high": files[border:]}
        datasets = {name: {"files": each, "process_column": "process", "weight": 1} for name, each in slices.items()}
        found.append(fingerprints(tmp_path, own_scores(datasets=datasets)))
    assert all(found[0][name] != found[1][name] for name in STAGES)


@pytest.mark.slow
def test_an_option_for_another_task_does_not_reach_the_scan(law):
    write_scores(law.folder / "scores.parquet")
    law.write(own_scores(scan={"k": 5, "methods": "maxscore", "splits": 2}))
    binning = ("--method", "maxscore", "--k", 5)
    assert "would have no effect" in law.fail("Report", *binning, "--ComputeLimit-confidence-level", 0.68)
    scan = law.result("KScan", *binning, "--ComputeLimit-confidence-level", 0.68)
    assert scan["points"][0]["expected"] == law.result("ComputeLimit", *binning)["expected"]


def test_each_build_from_python_sees_the_present_configuration(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTERBIN_OUTPUT", str(tmp_path))
    events = write_scores(tmp_path / "scores.parquet", 50)
    task = tasks.SelectEvents(config=str(tmp_path / "analysis.yaml"))
    for weight in (1, 100):
        datasets = {"all": {"files": "scores.parquet", "process_column": "process", "weight": weight}}
        (tmp_path / "analysis.yaml").write_text(own_scores(datasets=datasets))
        assert luigi.build([task])
        assert task.output()["cutflow"].load().yields["A"] == weight * (events.process == "A").sum()
