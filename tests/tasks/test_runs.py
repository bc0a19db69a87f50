"""Finding a result again, and what the terminal shows."""

import dataclasses
import json
import os
import pty
import subprocess
import sys
from types import SimpleNamespace

import pytest

from analysis.config import load_config
from analysis.errors import AnalysisError
from analysis.inference import upper_limit
from analysis.notebook import analyse
from analysis.records.report import FigureEntry, FigureIndex
from analysis.records.runs import Run
from tasks.cli import run_commands as cli_runs
from tasks.core import outputs, runs, storage, terminal
from tasks.core.run_files import needed_only_by
from tasks.core.run_history import find_only_run, find_run, superseded, with_request, with_tag
from tests.inference.models import counting
from tests.tasks.law_runner import Law, named_file, tasks_done
from tests.tasks.studies import own_scores, write_scores

UNCERTAINTIES = {
    "slope": {"weight": {"up": "1 + a / 5"}, "processes": "A"},
    "scale": {"shift": {"s": {"up": "s * 1.02", "down": "s * 0.98"}}},
}


def clusterbin(law, *arguments, answer=""):
    command = [sys.executable, "-c", "from tasks.cli import main; main()", *arguments]
    done = subprocess.run(command, cwd=law.folder, env=law.environment, input=answer, capture_output=True, text=True)
    return done.stdout + done.stderr


def day(number):
    return f"2026-01-{number:02}T12:00:00+00:00"


def entry(run_id, **fields):
    texts = {"id": run_id, "name": "analysis", "task": "ComputeLimit", "date": day(1), "tag": "", "result": ""}
    tables = {"yields": {}, "settings": {}, "code": {}, "inputs": {}, "needs": []}
    return Run(**texts | tables | {"blind": True, "expected": None, "observed": None} | fields)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Three limits: a tagged one, one with another weight, and its successor with the first weight again."""
    law = Law(tmp_path_factory.mktemp("runs"))
    law.events, law.limits = write_scores(law.folder / "scores.parquet"), []
    for weight, uncertainties, tag in (("weight", {}, "first"), ("2 * weight", {}, ""), ("weight", UNCERTAINTIES, "")):
        dataset = {"files": "scores.parquet", "process_column": "process", "weight": weight}
        law.write(own_scores(datasets={"all": dataset}, uncertainties=uncertainties, name="mine"))
        law.limits.append(law.result("ComputeLimit", "--k", 5, "--method", "fisher", "--tag", tag)["expected"][2])
    return law


@pytest.mark.slow
def test_runs_and_diff(study):
    rows = [line.split() for line in clusterbin(study, "runs").splitlines() if "ComputeLimit" in line]
    assert [(row[1], row[-3], float(row[-2])) for row in rows] == [
        ("mine", "blind", pytest.approx(limit, rel=1e-3)) for limit in study.limits
    ]
    assert "first" in rows[0] and (study.output / rows[0][-1]).is_file()

    changes = {
        tuple(line.split()[:2]): line.split()[2:]
        for line in clusterbin(study, "diff", "first", rows[1][0]).splitlines()
    }
    assert changes["configuration", "datasets.all.weight"] == ["weight", "2", "*", "weight"]
    before, after = (float(number.replace(",", "")) for number in changes["yields", "A"])
    assert after == pytest.approx(2 * before, rel=1e-3) and ("limit", "expected") in changes
    assert "did you mean 'first'" in clusterbin(study, "diff", "frist", "first")


@pytest.mark.slow
def test_one_call_in_a_notebook_gives_the_limit_of_the_workflow(study):
    found = analyse(
        study.events,
        ["s", "a", "b"],
        load_config(study.folder / "analysis.yaml").model_dump()["processes"],
        UNCERTAINTIES,
        k=5,
    )
    newest = max(study.output.rglob("workspace.json"), key=lambda path: path.stat().st_mtime)
    workspaces = found.workspace, json.loads(newest.read_text())
    ours, theirs = (upper_limit(workspace, calculator="asymptotic").expected[2] for workspace in workspaces)
    assert ours == pytest.approx(theirs, rel=2e-3)  # the workflow sorts its events
    assert found.limit.expected[2] == pytest.approx(study.limits[2], abs=3 * 2**0.5 * found.limit.expected_errors[2])
    assert found.bins["inclusive"].n_bins == 5


@pytest.mark.slow
def test_clean_asks_first_and_leaves_all_that_a_kept_result_needs(study):
    for folder in (study.output / "ComputeLimit").iterdir():
        (folder / "notes.txt").write_text("not ours")

    def count(name):
        return len(list(study.output.rglob(name)))

    chunks = count("all_*.parquet")
    assert "Nothing was removed" in clusterbin(study, "clean", answer="n\n") and count("limit.json") == 3
    assert "Removed." in clusterbin(study, "clean", answer="y\n")
    assert (count("limit.json"), count("bins.json"), count("notes.txt")) == (2, 2, 3)
    assert count("all_*.parquet") == count("all_*.parquet.*") == chunks - 2
    assert len(list((study.output / "ClusterScores").iterdir())) == 2
    assert "Nothing to remove" in clusterbin(study, "clean")
    assert tasks_done(study.run("ComputeSignificance", "--k", 5, "--method", "fisher")) == {"ComputeSignificance"}


@pytest.mark.slow
def test_going_back_to_an_earlier_configuration_keeps_its_result(law):
    write_scores(law.folder / "scores.parquet")
    for level in (0.95, 0.9, 0.95):
        law.write(own_scores(fit={"confidence_level": level}))
        wanted = named_file(law.run("ComputeLimit", "--k", 5), ".json")
    clusterbin(law, "clean", "--yes")
    assert list(law.output.rglob("limit.json")) == [wanted]


@pytest.mark.slow
def test_clean_keeps_the_results_of_other_analyses_and_other_commands(law):
    for name in ("scores.parquet", "others.parquet"):
        write_scores(law.folder / name)
    others = {"all": {"files": "others.parquet", "process_column": "process", "weight": "2 * weight"}}
    law.write(own_scores(fit={"confidence_level": 0.9}), "second.yaml")
    law.write(own_scores())
    law.run("ComputeLimit", "--k", 3)
    law.run("ComputeLimit", "--k", 3, "--config", "second.yaml")
    law.run("ComputeLimit", "--k", 3, "--confidence-level", 0.68)
    law.write(own_scores(datasets=others))
    law.run("ComputeLimit", "--k", 3)
    for observed in (9000, 9200):
        law.write(json.dumps(counting([50], [9000], [observed])), "workspace.json")
        law.run("ComputeLimit", "--workspace", "workspace.json", "--calculator", "asymptotic")
    assert "Nothing to remove" in clusterbin(law, "clean", "--yes")
    assert len(list(law.output.rglob("limit.json"))) == 6


@pytest.mark.slow
def test_tags_add_up(law):
    law.write(json.dumps(counting([50], [9000], [9000])), "workspace.json")
    for tag in ("approved", "paper", ""):
        law.run("ComputeLimit", "--workspace", "workspace.json", "--calculator", "asymptotic", "--tag", tag)
    assert "approved,paper" in clusterbin(law, "runs")
    assert "0 differences" in clusterbin(law, "diff", "approved", "paper")


@pytest.mark.parametrize(
    ("fields", "is_superseded"),
    [
        ({}, True),
        ({"tag": "mine"}, False),
        ({"blind": False}, False),
        ({"blind": None, "observed": 1.0}, False),
        ({"requests": {"muons": day(1), "electrons": day(1)}}, False),
        ({"requests": {"muons": day(2)}}, False),
        ({"requests": {}}, False),
    ],
)
def test_a_result_is_superseded_only_if_each_of_its_requests_has_a_later_one(fields, is_superseded):
    older = dataclasses.replace(with_request(entry("older"), "muons", day(1)), **fields)
    newer = with_request(entry("newer"), "muons", day(2))
    assert superseded([older, newer]) == ([older] if is_superseded else [])


def test_the_entries_of_release_0_3_are_read_and_never_superseded(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTERBIN_OUTPUT", str(tmp_path))
    (tmp_path / "runs").mkdir()
    for number, tag in enumerate(["approved", "", ""], 1):
        fields = json.loads(entry(f"run{number}", date=day(number), tag=tag).to_bytes())
        del fields["requests"], fields["tag_dates"]
        (tmp_path / f"runs/run{number}.json").write_text(json.dumps(fields))
    cli_runs.clean([], is_confirmed=True)
    assert len(runs.all_runs()) == 3
    approved = find_run(runs.all_runs(), "approved")
    assert with_tag(approved, "paper", day(9)).tags == {"approved": day(1), "paper": day(9)}


def test_a_shared_tag_means_the_result_that_got_it_last_but_removes_nothing():
    first = with_tag(with_tag(entry("first"), "best", day(1)), "paper", day(3))
    second = with_tag(entry("second"), "best", day(2))
    assert find_run([second, first], "best") is second
    with pytest.raises(AnalysisError, match="name one by its id"):
        find_only_run([second, first], "best")
    with pytest.raises(AnalysisError, match="no results match ''"):  # as from a shell variable that is not set
        find_only_run([entry("untagged")], "")


def test_a_file_outside_the_output_folder_is_never_removed():
    dropped = entry("mine", needs=["../paper/figures/limit.pdf", "ComputeLimit/1/limit.json"])
    assert needed_only_by([dropped], [dropped]) == ["ComputeLimit/1/limit.json"]


def test_clean_takes_only_our_files_from_a_folder_that_an_older_entry_names(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTERBIN_OUTPUT", str(tmp_path))
    needs = card, report, limit = ["WriteDatacard/1", "Report/2", "ComputeLimit/3"]
    for folder, name, content in [
        ("runs", "old.json", entry("old", needs=needs)),
        (card, "datacard.txt", "imax 1"),
        (limit, "limit.json", {}),
        (report, "figures_fit.json", FigureIndex([FigureEntry("fit", "impacts", "")])),
    ]:
        outputs.output(storage.folder(folder), name).dump(content)
    (tmp_path / card / "fits").mkdir()
    theirs = {f"{card}/higgsCombine.root", f"{card}/fits/datacard.txt", f"{report}/impacts.tex", f"{report}/mine.png"}
    for path in (*theirs, f"{report}/impacts.png", f"{report}/impacts.pdf"):
        (tmp_path / path).touch()
    cli_runs.clean(["old"], is_confirmed=True)
    assert {str(path.relative_to(tmp_path)) for path in tmp_path.glob("[A-Z]*/**/*") if path.is_file()} == theirs
    assert not (tmp_path / limit).exists()


def test_a_folder_and_its_files_stand_for_each_other():
    dropped, kept = (SimpleNamespace(needs=each) for each in (["A/1/x", "B/1", "C/1"], ["A/1", "B/1/x"]))
    assert needed_only_by([dropped], [dropped, kept]) == ["C/1"]


@pytest.mark.slow
def test_a_terminal_keeps_one_line_of_progress_and_help_starts_with_the_own_options(study):
    ours, theirs = pty.openpty()
    environment = study.environment | {"CLUSTERBIN_VERBOSE": ""}
    subprocess.run(
        study.command("ComputeLimit", "--k", 3), cwd=study.folder, env=environment, stdout=theirs, check=True
    )
    shown = os.read(ours, 100_000).decode()
    assert "] ClusterScores" in shown
    assert not any("ClusterScores" in line.rpartition(terminal.ERASE_LINE)[2] for line in shown.split("\n"))
    options = study.run("ComputeLimit", "--help").partition("options:")[2]
    assert options.index("--confidence-level") < options.index("--method") < options.index("--print-status")


def test_numbers_in_tables_have_no_needless_exponent(capsys):
    terminal.show_table("", list("abcd"), [[27_441.3, -2.8e-63, 0.5, 0.000123456]])
    assert capsys.readouterr().out.split()[-4:] == ["27,440", "0", "0.5", "0.0001235"]
