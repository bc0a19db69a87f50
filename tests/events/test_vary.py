import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.errors import AnalysisError
from analysis.events.plan import make_plan
from analysis.events.readers.event_file import EventFile
from analysis.events.variations import Variation
from analysis.events.vary import vary_chunk
from analysis.systematics import plan_variations
from tests.events.helpers import chunks_of, column, configure, nano_columns, select, vary, write_root

DATASET = {"files": "a.root", "weight": "genWeight"}
PYTHON = """
import awkward as ak
from analysis.events.selection import Selected

def select(events):
    jets = events.Jet[events.Jet.pt > 40]
    features = {"ht": ak.sum(jets.pt, axis=1), "muon": ak.firsts(events.Muon.pt), "met": events.MET.pt}
    return Selected({"jets": ak.num(jets) >= 2}, features, {"a": events.MET.pt < 40, "b": events.MET.pt >= 40})
"""
EXPRESSIONS = {
    "define": {"MET_pt": "MET_pt + 1", "good": "Jet.pt > 40", "muons": "count(Muon_pt > 20)"},
    "cuts": ["count(good) >= 2", "muons < 3"],
    "features": {"ht": "sum(Jet_pt[good])", "muon": "Muon_pt[0]", "met": "MET_pt", "twice": "MET_pt + 1"},
    "channels": {"a": "MET_pt < 40", "b": "MET_pt >= 40"},
    "weight": "1 + count(good) / 10",
}
FACTORS = {"Jet_pt": 1.25, "Muon_pt": 0.75, "MET_pt": 1.5}


def scaled(name, up, down=1):
    return {"shift": {name: {"up": f"{name} * {up}", "down": f"{name} * {down}"}}}


def directions(config):
    source = config.all_datasets["d"]
    variations = plan_variations(config, source).values()
    return {each.name: each for each in vary_chunk(make_plan(config, source), next(chunks_of(config)), variations)}


@pytest.mark.parametrize("selection", ["vh_bb", EXPRESSIONS, "mine.py:select"], ids=["built-in", "yaml", "python"])
def test_a_shift_gives_the_events_of_a_file_with_shifted_values(tmp_path, selection):
    (tmp_path / "mine.py").write_text(PYTHON)
    columns = nano_columns(300)
    write_root(tmp_path / "a.root", columns)
    uncertainties = {name: scaled(name, factor) for name, factor in FACTORS.items()}
    found = directions(configure(tmp_path, DATASET, selection=selection, uncertainties=uncertainties))
    nominal = found["nominal"]
    names = list(nominal.features)
    nominal_scores = nominal.changed_features(names)
    for name, factor in {"MET_phi": 1, **FACTORS}.items():
        write_root(tmp_path / "b.root", columns | {name: columns[name] * np.float32(factor)})
        table, _ = select(configure(tmp_path, DATASET | {"files": "b.root"}, selection=selection))
        events = found.get(f"{name}:up", nominal)
        assert events.entry.tolist() == column(table, "entry").tolist()
        assert events.event_id.tolist() == column(table, "event_id").tolist()
        assert events.weight.tolist() == column(table, "event_weight").tolist()
        assert events.channel.to_pylist() == table["channel"].to_pylist()
        expected = np.stack([column(table, f"feature:{each}") for each in names], axis=1)
        scores = nominal_scores[events.nominal_row]
        scores[events.changed] = events.changed_features(names)
        np.testing.assert_equal(scores, expected)
        assert not events.same_events
    assert 0 < found["Muon_pt:up"].changed.sum() < len(found["Muon_pt:up"].entry)
    for name in FACTORS:
        by_nothing = found[f"{name}:down"]
        assert by_nothing.same_events
        assert not by_nothing.changed.any()
        assert by_nothing.weight.tolist() == nominal.weight.tolist()


def test_each_column_is_read_once(tmp_path, monkeypatch):
    write_root(tmp_path / "a.root", nano_columns(2500))
    reads, read = Counter(), EventFile.read
    monkeypatch.setattr(EventFile, "read", lambda file, name, *rows: reads.update([name]) or read(file, name, *rows))
    uncertainties = {name: scaled(name, 2, 0.5) for name in FACTORS} | {"w": {"weight": {"up": "MET_pt", "down": 1}}}
    found = directions(configure(tmp_path, DATASET, uncertainties=uncertainties))
    assert len(found) == 9
    assert set(reads.values()) == {1}
    assert found["w:up"].same_events
    assert found["w:up"].weight == pytest.approx(found["nominal"].weight * found["nominal"].features["met"])


def test_each_uncertainty_has_an_identity_of_its_own(tmp_path):
    def identities(**uncertainties):
        config = configure(tmp_path, DATASET, uncertainties=uncertainties)
        variations = plan_variations(config, config.all_datasets["d"])
        assert all(Variation.model_validate_json(each.model_dump_json()) == each for each in variations.values())
        return {"": make_plan(config, config.all_datasets["d"]).fingerprint()} | {
            n: v.fingerprint() for n, v in variations.items()
        }

    before = identities(jes=scaled("Jet_pt", 2))
    after = identities(met=scaled("MET_pt", 2), jes=scaled("Jet_pt", 2), other=scaled("x", 2) | {"processes": "B"})
    assert after == before | {"met": after["met"]}
    assert identities(jes=scaled("Jet_pt", 3))["jes"] != before["jes"]


def shifted(folder, columns, expression, placeholders=-10, cut="true"):
    pq.write_table(pa.table(columns), folder / "a.parquet")
    config = configure(
        folder,
        {"files": "a.parquet", "weight": 1},
        placeholders=placeholders,
        selection={"cuts": cut, "features": {"value": "pt" if cut == "true" else "1"}},
        uncertainties={"s": {"shift": {"pt": {"up": expression, "down": "pt"}}}},
    )
    return vary(config)["s:up"]


@given(
    absent=st.sampled_from([-10, np.nan]),
    factor=st.sampled_from([0.8, 1.25]),
    expression=st.sampled_from(["other", "other * 1", "where(pt > 50, pt * FACTOR, other)"]),
    by_column=st.booleans(),
)
def test_a_stored_variation_brings_and_takes_objects(tmp_path_factory, absent, factor, expression, by_column):
    pt = np.arange(20.0, 60, 2)
    columns = {"pt": np.where(pt > 30, pt, absent), "other": np.where(pt * factor > 30, pt * factor, absent)}
    placeholders = {"pt": -10, "other": [-99, -10]} if by_column else -10
    arguments = tmp_path_factory.mktemp("shift"), columns, expression.replace("FACTOR", str(factor)), placeholders
    assert shifted(*arguments, cut="pt > 30").entry.tolist() == np.flatnonzero(pt * factor > 30).tolist()
    expected = np.where(pt * factor > 30, pt * factor, np.nan)
    np.testing.assert_allclose(shifted(*arguments).features["value"], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("expression", "placeholders", "cut", "entries"),
    [
        ("pt * 1.5", [-10, -99], "pt == -10", [0]),
        ("pt + 50", -10, "pt > 0", [1, 2]),
        ("pt * factor", [-10, -1], "pt == 80", [1]),
        ("mev / 1000", [-10], "pt == -10", [2]),
        ("other", {"pt": -10, "other": -99}, "pt == -10", [1]),
        ("max(jets[jets > 30])", -10, "pt > 0", [0]),
    ],
)
def test_placeholders_under_a_shift(tmp_path, expression, placeholders, cut, entries):
    columns = {"pt": [-10.0, 40, 50], "factor": [-1, 2, 1], "mev": [1e3, 1e3, -10], "other": [1, -99, 1]}
    columns["jets"] = [[31.0], [29.0], []]
    assert shifted(tmp_path, columns, expression, placeholders, cut).entry.tolist() == entries


def test_placeholders_in_lists_under_a_shift(tmp_path):
    columns = {"pt": [[-10.0, 40], [], [50.0]], "other": [[32.0, 44], [], [-10.0]]}
    assert shifted(tmp_path, columns, "other", cut="count(pt > 30) == 2 || pt[0] == -10").entry.tolist() == [0, 2]
    assert shifted(tmp_path, columns, "pt * 2", cut="pt[0] == -10 && pt[1] == 80").entry.tolist() == [0]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("pt * factor", "is NaN or infinite where pt is not"),
        ("sqrt(50 - pt)", "is NaN or infinite where pt is not"),
        ("1 / (pt - 40)", "is NaN or infinite where pt is not"),
        ("empty", r"is missing wherever pt has a value \(in s:up\)"),
    ],
)
def test_a_value_does_not_vanish_by_accident(tmp_path, expression, message):
    columns = {"pt": np.arange(100.0), "factor": [-10] + [1] * 99, "empty": [-10] * 100}
    with pytest.raises(AnalysisError, match=message):
        shifted(tmp_path, columns, expression)


def test_a_selection_sees_the_dataset_and_the_era(tmp_path):
    write_root(tmp_path / "a.root", {"x": [1.0, 2.0]})
    (tmp_path / "mine.py").write_text(
        "from analysis.events.selection import Selected\n"
        "def select(events):\n"
        "    is_special = (events.metadata['dataset'], events.metadata['era']) == ('S', '2018')\n"
        "    return Selected({'a': (events.x > 1) | is_special}, {'x': events.x})"
    )
    datasets = {name: {"files": "a.root", "weight": 1} for name in "SB"}
    eras = {"datasets": {}, "luminosity": None, "eras": {era: {"datasets": datasets} for era in (2017, 2018)}}
    expressions = {"cuts": "x > 1 || (dataset == 'S' && era == '2018' && !is_data)", "features": "x"}
    for selection in (expressions, "mine.py:select"):
        config = configure(tmp_path, {}, selection=selection, **eras)
        assert {name: len(select(config, name)[0]) for name in config.all_datasets} == {
            "2017/S": 1,
            "2017/B": 1,
            "2018/S": 2,
            "2018/B": 1,
        }
        assert len({make_plan(config, config.all_datasets[name]).fingerprint() for name in ("2017/S", "2018/S")}) == 2
    config = configure(tmp_path, {}, selection={"features": "x"}, **eras)
    assert len({make_plan(config, config.all_datasets[name]).fingerprint() for name in ("2017/S", "2018/S")}) == 1


def test_cuts_that_a_function_knows_nothing_of(tmp_path):
    """vh_bb gives features for the events that pass its own cuts only."""
    columns = nano_columns(300)
    write_root(tmp_path / "a.root", columns)
    (tmp_path / "golden.json").write_text(json.dumps({"1": [[1, 20]]}))
    whole, _ = select(configure(tmp_path, {"files": "a.root", "data": True}))
    keys = {"golden_json": "golden.json", "filters": {"three jets": "count(Jet_selected) > 2"}}
    table, cutflow = select(configure(tmp_path, {"files": "a.root", "data": True, "cut": "event % 2"}, **keys))
    entry = column(whole, "entry")
    expected = whole.filter((entry < 200) & (entry % 2 == 1) & (column(whole, "feature:n_jets") > 2))
    assert len(table) > 5
    assert table.equals(expected)
    assert list(cutflow.cuts)[:5] == ["all events", "golden JSON", "dataset cut", "three jets", "trigger"]
