import json

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot

from analysis.config import load_config
from analysis.errors import AnalysisError
from analysis.events.bookkeeping.cutflow import Cutflow
from analysis.events.bookkeeping.summary import summarise
from analysis.events.readers.files import find_files
from analysis.steps.selection.check_inputs import check_dataset
from tests.events.cms_tutorial import cms_tutorial
from tests.events.helpers import column, configure, select, summary_of, vary, write_root

X = {"cuts": {"positive": "x > 0"}, "features": ["x"]}
EVENTS = {"x": [1.0, -1.0, 2.0, 3.0], "genWeight": [1.0, 2.0, -1.0, 4.0]}


def flat(tmp_path, columns=EVENTS, runs=None, dataset=(), **keys):
    write_root(tmp_path / "a.root", columns, runs)
    dataset = {"files": "*.root", **(dict(dataset) or {"cross_section": 3.0})}
    return configure(tmp_path, dataset, **{"selection": X} | keys)


def test_all_runs_rows_count_once_even_in_files_without_selected_events(tmp_path):
    write_root(tmp_path / "b.root", {name: np.empty(0) for name in EVENTS}, {"genEventSumw_": [5.0]})
    write_root(
        tmp_path / "c.root", {"x": [-1.0], "genWeight": [9.0]}, {"genEventSumw": [0, 7.0], "genEventSumw_": [8.0, 0]}
    )
    summary = summary_of(flat(tmp_path, runs={"genEventSumw": [10.0, 20.0]}), chunk_size=3)["sources"]["d"]
    assert summary["scale"] == pytest.approx(3.0 * 2000 / 50)
    assert summary["cutflow"] == [
        {"cut": "all events", "events": 5, "yield": pytest.approx(15 * 120)},
        {"cut": "positive", "events": 3, "yield": pytest.approx(4 * 120)},
    ]


@pytest.mark.parametrize(
    ("dataset", "expected"),
    [
        ({"cross_section": 3.0, "unskimmed": True}, 6000 * 4 / 6),
        ({"cross_section": 3.0, "sum_of_weights": 8}, 6000 * 4 / 8),
        ({"cross_section": 3.0, "unskimmed": True, "weight": "x"}, 6000 * 11 / 6),
        ({"cross_section": 3.0, "unskimmed": True, "cut": "x < 3"}, 0),
        ({"cross_section": 3.0, "unskimmed": True, "generator_weight": "sign(genWeight)"}, 6000 * 1 / 2),
        ({"weight": "2 * x"}, 12),
    ],
)
def test_normalisation(tmp_path, dataset, expected):
    assert summary_of(flat(tmp_path, dataset=dataset))["yields"]["S"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("columns", "runs", "dataset", "message"),
    [
        (EVENTS, None, (), r"a\.root: .*no Runs tree.*'sum_of_weights'.*'unskimmed: true'"),
        (EVENTS, {"genEventSumw": [-1.0]}, (), "line .*datasets.d: the sum of generator weights .* is -1"),
        (EVENTS | {"genWeight": [1, np.nan, 1, 1]}, {"genEventSumw": [9.0]}, (), "generator weight.*NaN.*entry 1"),
        (EVENTS | {"w": [1, 1, np.inf, 1]}, None, {"weight": "w"}, r"the weight \(w\) is NaN, infinite.*entry 2"),
        ({"x": [1.0]}, None, {"cross_section": 1, "unskimmed": True}, "no column 'genWeight'.*'generator_weight'"),
        ({"X": [1.0]}, None, {"weight": 1}, "cut 'positive'.*no column 'x'; did you mean 'X'"),
        ({"x": [-1.0]}, None, {"weight": 1}, "processes.S: .*the cut 'positive' rejects all 1 events .* dataset 'd'"),
        ({"x": ak.Array([[1.0]])}, None, {"weight": 1}, "gives a list for each event"),
        (EVENTS, None, {"weight": 1, "tree": "events"}, "no tree 'events'; did you mean 'Events'"),
    ],
)
def test_refusals(tmp_path, columns, runs, dataset, message):
    with pytest.raises(AnalysisError, match=message):
        summary_of(flat(tmp_path, columns, runs, dataset))


def test_missing_values_lose_no_yield_unless_reported(tmp_path):
    columns = {"x": [1, 1, 1, 1, np.nan], "y": [np.nan, np.inf, -999, 4, 4], "z": [-999, 1, 1, 1e300, 1]}
    selection = {"cuts": ["x > 0", "z < 1e301"], "features": {"y": "y / 2", "z": "z"}}
    config = flat(tmp_path, columns, dataset={"weight": 1}, selection=selection, placeholders=-999)
    table, cutflow = select(config)
    np.testing.assert_equal(column(table, "feature:y"), [np.nan, np.nan, np.nan, 2])
    assert (cutflow.non_finite, cutflow.undecided) == ({"y": 3, "z": 2}, {"x > 0": 1})
    warnings = summarise(config, {"d": cutflow}).warnings
    assert "y (75%), z (50%)" in warnings[0]
    assert "1 events fail the cut 'x > 0' with NaN" in warnings[1]
    config = flat(tmp_path, columns, dataset={"weight": 1}, selection=selection, placeholders={"z": -999})
    assert column(select(config)[0], "feature:y")[2] == -499.5


def test_data_pass_the_golden_json_and_are_told_apart(tmp_path):
    (tmp_path / "golden.json").write_text('{"7": [[5, 9], [1, 2], [6, 7]], "10": [[3, 3]]}')
    runs, blocks = [6, 7, 7, 7, 7, 7, 8, 10, 10], [1, 1, 2, 3, 9, 10, 1, 3, 4]
    columns = {"x": np.ones(9), "run": runs, "luminosityBlock": blocks, "event": np.ones(9, int)}
    table, _ = select(flat(tmp_path, columns, dataset={"data": True}, golden_json="golden.json"))
    assert column(table, "entry").tolist() == [1, 2, 4, 7]
    assert len(set(column(table, "event_id"))) == 4
    assert table["process"].to_pylist() == [""] * 4
    with pytest.raises(AnalysisError, match=r"'golden JSON' rejects all 9 events.*for this year"):
        summary_of(
            flat(tmp_path, columns | {"run": np.ones(9, int)}, dataset={"data": True}, golden_json="golden.json")
        )
    table, cutflow = select(flat(tmp_path, {"x": [1, 1], "event": [1, 1]}, dataset={"data": True}))
    assert len(set(column(table, "event_id"))) == 2
    assert "counts twice" in next(iter(cutflow.warnings))


def test_channels(tmp_path):
    config = flat(
        tmp_path, dataset={"weight": "x"}, selection=X | {"channels": {"low": "x < 2", "high": "x > 2", "no": "x > 9"}}
    )
    table, cutflow = select(config)
    assert table["channel"].to_pylist() == ["low", "high"]
    assert column(table, "feature:x").tolist() == [1, 3]
    assert cutflow.cuts["in a channel"] == {"S": (2, 4)}
    assert summarise(config, {"d": cutflow}).channels == ["low", "high"]
    assert Cutflow.from_dict(json.loads(json.dumps(cutflow.to_dict(), sort_keys=True))) == cutflow
    with pytest.raises(AnalysisError, match="format 99"):
        Cutflow.from_dict(cutflow.to_dict() | {"format_version": 99})
    with pytest.raises(AnalysisError, match="'a' and 'b' overlap, so 1 events would count twice"):
        select(flat(tmp_path, dataset={"weight": 1}, selection=X | {"channels": {"a": "x <= 2", "b": "x >= 2"}}))


def scores(tmp_path, keys=(), **changes):
    columns = {"kind": ["S", "B", "B"], "w": [1.0, 2.0, 3.0], "p S": [0.75, 0.25, 0.5], "other": [0.5, 0.125, 0.25]}
    pq.write_table(pa.table(columns | changes), tmp_path / "a.parquet")
    dataset = {"files": "a.parquet", "process_column": "kind", "weight": "w"}
    return configure(tmp_path, dataset, selection=None, classifier={"scores": "p S"}, **dict(keys))


def test_external_scores_and_variations_of_one_process(tmp_path):
    uncertainties = {
        "w": {"weight": {"up": "2", "down": "1 / (w - 1)"}, "processes": "B"},
        "s": {"shift": {"p S": {"up": "other", "down": "`p S` / 2"}}, "processes": "B"},
    }
    config = scores(tmp_path, {"uncertainties": uncertainties})
    table, cutflow = select(config)
    assert table["process"].to_pylist() == ["S", "B", "B"]
    assert cutflow.by_process == {"S": (1, 1), "B": (2, 5)}
    found = vary(config)
    assert [found[f"w:{side}"].weight.tolist() for side in ("up", "down")] == [[1, 4, 6], [1, 2, 1.5]]
    assert found["s:up"].features["p S"].tolist() == [0.75, 0.125, 0.25]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kind": ["S", "b", "B"]}, "is 'b' in entry 1, which is not under 'processes'; did you mean 'B'"),
        ({"kind": ["S", None, "B"]}, "is '' in entry 1"),
        ({"kind": ["B", "B", "B"]}, "processes.S: no event is left"),
        ({"p S": [0.5, None, 0.5]}, "the score 'p S' is NaN"),
    ],
)
def test_bad_scores(tmp_path, changes, message):
    with pytest.raises(AnalysisError, match=message):
        summary_of(scores(tmp_path, **changes))


def test_a_datasets_cut_may_leave_out_a_process(tmp_path):
    (tmp_path / "a.csv").write_text("kind,x\nS,1\ndata,2\nB,3\n")
    dataset = {"files": "a.csv", "process_column": "kind", "weight": "x", "cut": "kind != 'data'"}
    assert summary_of(configure(tmp_path, dataset, selection=X))["yields"] == {"S": 1, "B": 3}


def test_eras_have_their_own_luminosity_and_options(tmp_path):
    write_root(tmp_path / "a.root", EVENTS)
    datasets = {name: {"files": "a.root", "cross_section": 1, "sum_of_weights": 1000} for name in "SB"}
    eras = {
        2016: {"luminosity": 10, "datasets": datasets},
        2017: {"luminosity": 30, "datasets": datasets, "selection_options": {"least": 2.5}},
    }
    selection = {"define": {"least": 1.5}, "cuts": "x > least", "features": "x"}
    summary = summary_of(configure(tmp_path, {}, eras=eras, datasets={}, luminosity=None, selection=selection), None)
    assert {name: each["yield"] for name, each in summary["sources"].items() if "S" in name} == {
        "2016/S": 30,
        "2017/S": 120,
    }
    assert summary["events"] == {"S": 3, "B": 3}


def test_check_reports_each_problem_and_a_misread_weight(tmp_path):
    uncertainties = {"scale": {"weight": {"up": "genWeight", "down": "0.9"}}}
    config = flat(tmp_path, runs={"genEventSumw": [10.0]}, uncertainties=uncertainties)

    def check():
        return check_dataset(config, config.all_datasets["d"], find_files(config.all_datasets["d"], config))

    good = check()
    assert (good.format, good.entries, good.sum_of_weights, good.cutflow.events, good.problems) == (
        "TTree",
        4,
        10,
        3,
        [],
    )
    assert [note[:33] for note in good.notes] == ["scale:up scales the yield by 3: a"]
    (tmp_path / "b.root").write_text("<html>")
    write_root(tmp_path / "c.root", EVENTS)
    write_root(tmp_path / "d.root", {"genWeight": [1.0]}, {"genEventSumw": [10.0]})
    for problem, expected in zip(check().problems, ["not a ROOT file", "no Runs tree", "no column 'x'"], strict=True):
        assert expected in problem


def test_cms_tutorial(shared_data, tmp_path):
    folder = shared_data / "public/flat/cms_hep_tutorial"
    (tmp_path / "analysis.yaml").write_text(cms_tutorial(folder))
    summary = summary_of(load_config(tmp_path / "analysis.yaml"), None)
    for name, source in summary["sources"].items():
        events = uproot.open(folder / f"{name.lower()}.root")["events"].arrays(
            filter_name=["Muon_P*", "trig*", "EventW*"]
        )
        passed = events.triggerIsoMu24 & ak.any(events.Muon_Px**2 + events.Muon_Py**2 > 25**2, axis=1)
        assert source["events"] == ak.sum(passed) > 0
        assert source["yield"] == pytest.approx(np.asarray(events.EventWeight[passed], float).sum())
    assert summary["warnings"] == []


def test_cabinetry_trees(shared_data, tmp_path):
    folder, selection = shared_data / "public/flat/cabinetry", {"cuts": "lep_charge > 0", "features": "jet_pt"}
    shift = {"model": {"shift": {"weight": {"up": "weight_up", "down": "weight_down"}}}}
    dataset = {"files": folder / "prediction.root", "weight": "weight"}
    with pytest.raises(AnalysisError, match="its trees are 'signal', 'background', 'background_varied'; choose one"):
        select(configure(tmp_path, dataset, selection=selection))
    for tree, direction, weight in [
        ("signal", "nominal", "weight"),
        ("background_varied", "nominal", "weight"),
        ("background", "model:up", "weight_up"),
    ]:
        uncertainties = {} if direction == "nominal" else shift
        config = configure(tmp_path, dataset, selection=selection, tree=tree, uncertainties=uncertainties)
        expected = uproot.open(dataset["files"])[tree].arrays(weight, "lep_charge > 0")[weight]
        assert vary(config)[direction].weight.tolist() == expected.tolist()
    table, _ = select(configure(tmp_path, {"files": folder / "data.root", "data": True}, selection=selection))
    assert len(table) == ak.sum(uproot.open(folder / "data.root")["pseudodata/lep_charge"].array() > 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "branch"),
    [
        ("missing_luminosityBlock", "Jet_pt"),
        ("scouting_nano", "ScoutingJet_pt"),
        ("nano_dy_empty", "Jet_pt"),
        ("nano_tt_v15", "Jet_pt"),
    ],
)
def test_expressions_on_the_files_that_vh_bb_cannot_use(shared_data, tmp_path, name, branch):
    path = shared_data / f"public/nanoaod/{name}.root"
    selection = {"cuts": f"any({branch} > 25)", "features": f"{branch}[0]"}
    table, _ = select(configure(tmp_path, {"files": path, "cross_section": 1, "unskimmed": True}, selection=selection))
    events = uproot.open(path)["Events"].arrays([branch, "genWeight"])
    assert column(table, "event_weight").tolist() == events.genWeight[ak.any(events[branch] > 25, axis=1)].tolist()
    assert (len(table) == 0) == (name == "nano_dy_empty")
