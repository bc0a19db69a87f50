"""Each mistake ends in one message, no traceback and a non-zero exit."""

import re
import shutil

import pytest
import yaml

from analysis.errors import AnalysisError
from tasks.cli.options import check_options
from tests.tasks.studies import own_scores, write_scores


@pytest.fixture
def study(law):
    write_scores(law.folder / "scores.parquet", events=300)
    law.write(own_scores())
    return law


@pytest.mark.parametrize(
    ("changes", "arguments", "parts"),
    [
        ({"luminosty": 1}, [], ["analysis.yaml", "luminosty", "'luminosity'"]),
        ({"luminosty": 1}, ["--print-status", 0], ["'luminosity'"]),
        (
            {"datasets": {"all": {"files": "no*.root", "process_column": "p", "weight": 1}}},
            [],
            ["all.files", "no*.root"],
        ),
        ({"processes": {"S": {}, "A": {}, "B": {}}}, [], ["signal"]),
        ({}, ["--k", 301], ["k = 301", "300"]),
        (
            {"selection": {"channels": {"few": "event < 9", "rest": "event >= 9"}}},
            ["--k", 2],
            ["'few'", "simulated background events"],
        ),
        ({}, ["--workers", 0], ["--workers"]),
        ({}, ["--k", 0], ["--k 0"]),
        ({}, ["--method", "fischer"], ["'fisher'"]),
        ({}, ["--unblind"], ["--unblind", "data"]),
        ({}, ["--confidence-level", 95], ["95", "fraction"]),
        ({}, ["--config", "absent.yaml"], ["absent.yaml"]),
        ({}, ["--workspace", "analysis.yaml"], ["analysis.yaml", "not a whole datacard"]),
        ({"classifier": {"scores": ["s", "a", "bb"]}, "batch": {"chunk_size": 30}}, [], ["scores.parquet", "'bb'"]),
    ],
)
def test_one_clear_message(study, changes, arguments, parts):
    study.write(own_scores(**changes))
    message = study.fail("ComputeLimit", *arguments)
    assert all(part in message for part in parts), message


def test_a_copy_of_a_file_does_not_count_twice(study):
    shutil.copy(study.folder / "scores.parquet", study.folder / "scores (1).parquet")
    assert "scores (1).parquet" in study.fail("SelectEvents")


@pytest.mark.slow
def test_a_truncated_file_is_named_and_finished_work_is_kept(study):
    study.run("SelectEvents")
    write_scores(broken := study.folder / "scores_2.parquet", seed=1)
    whole = broken.read_bytes()
    broken.write_bytes(whole[: len(whole) // 2])
    assert "scores_2.parquet" in study.fail("SelectEvents")
    assert "scores_2.parquet" in study.fail("CheckInputs")
    broken.write_bytes(whole)
    assert "1 of 2 chunks to do" in study.run("SelectEvents")
    assert "Nothing is missing" in study.run("CheckInputs")


@pytest.mark.slow
def test_the_check_does_not_give_away_the_total_of_selected_data(study):
    write_scores(study.folder / "data.parquet", events=777, seed=1)
    config = yaml.safe_load(own_scores())
    config["datasets"]["data"] = {"files": "data.parquet", "data": True}
    (study.folder / "analysis.yaml").write_text(yaml.safe_dump(config))
    log = study.run("CheckInputs")
    assert re.search(r"data +1 +Parquet +blind", log)
    assert re.search(r"all +1 +Parquet +\d", log)
    assert "Features: s, a, b" in log


def test_an_output_folder_that_cannot_be_made(study):
    study.output.touch()
    assert str(study.output) in study.fail("SelectEvents")


def test_a_branch_that_does_not_exist(study):
    assert "branches 0 to 0" in study.fail("SelectEvents", "--branch", 9)


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["--methd", "fisher"], "no option --methd; did you mean '--method'"),
        (["--k", "ten"], "--k cannot be 'ten': give a whole number"),
        (["--precision=1%"], "give a number"),
        (["--calculator", "exact"], "asymptotic"),
    ],
)
def test_a_mistyped_option_gets_one_line(arguments, message):
    with pytest.raises(AnalysisError, match=message):
        check_options(["tasks.ComputeLimit", *arguments])


def test_options_that_luigi_understands_pass(law):
    options = "--unbl", "--worker-wait-interval=0.1", "--log-level", "INFO", "--SelectEvents-workflow", "local"
    assert "did you mean '--k'" in law.fail("ComputeLimit", *options, "--kk", 5)
