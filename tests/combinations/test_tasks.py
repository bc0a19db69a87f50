"""Combinations through `law run`: of files, and of a blind analysis with a datacard."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml

from analysis.errors import AnalysisError
from analysis.inference import combine_workspaces, read_datacard, upper_limit
from analysis.records import CompatibilityRecord, WorkspaceYieldsRecord
from analysis.systematics.workspace_edits import edit_nuisances
from tasks.combination import named_files
from tests.combinations.test_joining import RATE
from tests.inference.models import counting
from tests.report.test_page import text_of
from tests.tasks.law_runner import Law, named_file, tasks_done

CARD = """imax 1
jmax 1
kmax *
bin SR
observation {observed}
bin SR SR
process S other
process 0 1
rate 40 700
lumi lnN - 1.05
mu_B rateParam SR other 1
"""


def test_files_are_named_by_their_stems_or_folders(tmp_path):
    assert named_files("a.txt, run3=b.json", []) == {"a": "a.txt", "run3": "b.json"}
    assert list(named_files("2017/card.txt,2018/card.txt", [])) == ["2017_card", "2018_card"]
    odd = tmp_path / "m=1,5.json"
    odd.touch()
    assert named_files(str(odd), []) == {"m_1_5": str(odd)}
    for option, words in ("a.txt,b=./a.txt", "given twice"), ("x=a.txt,x=b.txt", "two analyses"), (",", "no file"):
        with pytest.raises(AnalysisError, match=words):
            named_files(option, [])


@pytest.mark.slow
def test_files_in_any_mix_with_edits_up_to_a_report(tmp_path):
    law = Law(tmp_path)
    plain = counting([30], [400], [440], RATE)
    law.write(json.dumps(plain), "<b>plain.json")
    law.write(CARD.format(observed=690).replace("mu_B", "# mu_B"), "card.txt")
    law.write("nuisances:\n  rate: {rename: lumi, analyses: b_plain}\n", "edits.yaml")
    options = ["--workspace", "card.txt,<b>plain.json", "--nuisances", "edits.yaml", "--calculator", "asymptotic"]
    page = named_file(law.run("Report", *options, "--workers", 1), "report.html")

    log = law.run("ComputeLimit", *options)
    assert not tasks_done(log) and "Joined 2 parameters: " in log
    limit = json.loads(named_file(log, ".json").read_text())
    parts = read_datacard(tmp_path / "card.txt"), edit_nuisances(plain, {"rate": {"rename": "lumi"}})
    assert limit["observed"] == pytest.approx(upper_limit(combine_workspaces(parts), calculator="asymptotic").observed)
    assert limit["joined"] == {"mu": ["card", "b_plain"], "lumi": ["card", "b_plain"]}

    assert f"upper limit is {limit['observed']:.3g}" in text_of(page.read_text()) and "<b>" not in page.read_text()
    for figure in ("limits_of_parts", "strengths_of_parts", "impacts", "correlations", "channels_postfit_1"):
        assert f"{figure}.pdf" in page.read_text() and page.with_name(f"{figure}.pdf").exists()
    assert "card_SR,signal,before,other,background,700" in page.with_name("yields.csv").read_text()

    law.write("nuisances:\n  rate: {rename: lumi, analyses: plian}\n", "edits.yaml")
    assert "edits.yaml, line 2: nuisances.rate: 'plian' is none of the analyses" in law.fail("ComputeLimit", *options)


def write_analysis(law):
    """A search in two bins, with a control region whose data are 1.2 times the simulation."""
    rng = np.random.default_rng(0)
    for name, counts in {"S": (200, 1800, 0), "B": (8000, 2000, 20_000), "data": (960, 271, 2400)}.items():
        x = np.repeat([0.5, 1.5, 2.5], counts)
        pd.DataFrame({"x": rng.permutation(x), "weight": 0.01 if name == "S" else 0.1}).to_parquet(
            law.folder / f"{name}.parquet"
        )
    datasets = {name: {"files": f"{name}.parquet", "weight": "weight"} for name in "SB"}
    config = {
        "event_id": [],
        "selection": {"features": ["x"], "channels": {"SR": "x < 2", "CR": "x > 2"}},
        "classifier": "none",
        "fit": {"expected_from": "control_fit"},
        "processes": {"S": {"signal": True}, "B": {"floating": True}},
        "regions": {"SR": {"variable": "x", "edges": [0, 1, 2]}, "CR": {"control": True}},
        "datasets": datasets | {"data": {"files": "data.parquet", "data": True}},
    }
    law.write(yaml.safe_dump(config, sort_keys=False))


@pytest.mark.slow
def test_a_blind_analysis_blinds_the_datacard_too(tmp_path):
    law = Law(tmp_path)
    write_analysis(law)
    law.write(CARD.format(observed=8317), "card.txt")
    options = ["--combine", "card.txt", "--calculator", "asymptotic", "--workers", 1]
    page = named_file(law.run("Report", *options), "report.html")
    assert "Blind." in text_of(page.read_text()) and "observed 95%" not in text_of(page.read_text())

    def stored(name):
        (path,) = (path for path in law.output.rglob(name) if "BuildHistograms" not in path.parts)
        return path

    counts = {
        entry["name"]: entry["data"] for entry in json.loads(stored("workspace.json").read_text())["observations"]
    }
    assert counts["analysis_CR"] == [2400]
    assert counts["analysis_SR"] + counts["card_SR"] == pytest.approx([960, 240, 1.2 * 700], rel=1e-3)
    shown = WorkspaceYieldsRecord.load(stored("workspace_yields.json")).summary.channels
    assert shown["card_SR"].data == [None] and shown["analysis_SR"].data[1] is None
    parts = CompatibilityRecord.load(stored("compatibility.json"))
    alone = {"analysis": None, "combined": None}  # the card needs our control region for a limit
    assert parts.p_value is None and {limit.name: limit.observed for limit in parts.limits} == alone
    assert [part.mu for part in parts.parts] == pytest.approx([1, 1], abs=0.01)

    blind = json.loads(stored("limit.json").read_text())
    law.write(CARD.format(observed=850), "card.txt")
    assert law.result("ComputeLimit", *options) == blind
    seen = law.result("CombineWorkspaces", "--combine", "card.txt", "--unblind")
    assert [entry["data"] for entry in seen["observations"] if entry["name"] == "card_SR"] == [[850]]
