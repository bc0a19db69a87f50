import shutil
import subprocess
import sys

import awkward as ak
import numpy as np
import pytest
import uproot

from analysis.errors import AnalysisError
from analysis.events.plan import Plan, make_plan
from analysis.events.readers.files import Chunk
from analysis.events.select import select_chunk
from tests.events.helpers import column, configure, nano_columns, select, write_root

SELECTION = """
from __future__ import annotations
import awkward as ak
from analysis.events.selection import Selected, any_trigger

def select(events, least: float = 1, weighted=False):
    from tools.cuts import JET_PT
    jets = events.Jet[events.Jet.pt > JET_PT]
    first, second = ak.firsts(jets), ak.firsts(jets[:, 1:])
    return Selected(
        cuts={"trigger": any_trigger(events, ["IsoMu24"]), "jets": ak.num(jets) >= least, "eta": abs(first.eta) < 2},
        features={"mass": (first + second).mass, "met": events.MET.pt},
        weight=events.MET.pt if weighted else None,
    )
"""
DATASET = {"files": "a.root", "weight": 1}


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "first"
    (folder / "tools").mkdir(parents=True)
    (folder / "mine.py").write_text(SELECTION)
    (folder / "tools/cuts.py").write_text("from .numbers import JET_PT")
    (folder / "tools/numbers.py").write_text("JET_PT = 60")
    return folder


def plan_of(folder, dataset=DATASET, **keys):
    config = configure(folder, dataset, **{"selection": "mine.py:select"} | keys)
    return make_plan(config, config.all_datasets["d"])


def test_a_users_selection_sees_edits_and_runs_from_copies(folder, tmp_path):
    columns = nano_columns(60)
    chunk = Chunk(str(write_root(folder / "a.root", columns)), "", 0, 60)
    for least_pt in (60, 90):
        (folder / "tools/numbers.py").write_text(f"JET_PT = {least_pt}")
        plan = plan_of(folder, selection_options={"weighted": "no"})
        table = select_chunk(plan, chunk)
        eta = columns["Jet_eta"][columns["Jet_pt"] > least_pt]
        passed = columns["HLT_IsoMu24"] & ak.to_numpy(ak.any(abs(eta[:, :1]) < 2, axis=1))
        assert column(table, "entry").tolist() == np.flatnonzero(passed).tolist()
        assert np.isnan(column(table, "feature:mass")).tolist() == (ak.num(eta)[passed] == 1).tolist()
        assert set(column(table, "event_weight")) == {1}
    weighted = select_chunk(plan_of(folder, selection_options={"weighted": True}), chunk)
    assert column(weighted, "event_weight").tolist() == columns["MET_pt"][passed].tolist()

    for path in plan.files():
        (copy := tmp_path / "job" / path.relative_to("/")).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    identity = plan.fingerprint()
    shutil.rmtree(folder / "tools")
    moved = Plan.model_validate_json(plan.model_dump_json()).relocated(tmp_path / "job")
    assert moved.fingerprint() == identity
    assert column(select_chunk(moved, chunk), "entry").tolist() == column(table, "entry").tolist()


def test_the_identity_holds_just_what_selecting_depends_on(folder):
    scaled = {"files": "a.root", "cross_section": 1}
    identity = plan_of(folder, scaled).fingerprint()
    jes = {"shift": {"Jet_pt": {"up": "Jet_pt * 2", "down": "Jet_pt / 2"}}}
    uncertainties = {
        "jes": jes,
        "w": {"weight": {"up": 2, "down": 0.5}},
        "r": {"rate": 0.1},
        "b": jes | {"processes": "B"},
    }
    unchanged = plan_of(folder, {"files": "b.root", "cross_section": 2}, luminosity=9, uncertainties=uncertainties)
    assert unchanged.fingerprint() == identity
    others = [
        plan_of(folder, scaled | change).fingerprint() for change in ({"unskimmed": True}, {"cut": "x"}, {"tree": "t"})
    ]
    others.append(plan_of(folder, scaled, selection_options={"least": 2}).fingerprint())
    for name in ("tools/numbers.py", "table.json", "table.json"):
        (folder / name).write_text(f"JET_PT = {len(others)}")
        others.append(plan_of(folder, scaled, selection_files=[name] * (name == "table.json")).fingerprint())
    assert len({identity, *others}) == len(others) + 1


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "return events.Jet.btagDeepFlav",
            "mine.py, line 3 .*no column 'Jet_btagDeepFlav'; did you mean 'Jet_btagDeepFlavB'",
        ),
        ("return events['Jets']", "line 3 .*no column or collection 'Jets'; did you mean 'Jet'"),
        ("return 1 / 0", "line 3 .*ZeroDivisionError"),
        ("return (", "mine.py, line 3: '.' was never closed"),
        ("return {}", "must return .*Selected"),
        ("return Selected({'a': events.Jet.pt > 0})", "cut 'a' needs one number for each event"),
        ("return Selected({'a': events.MET.pt})", "cut 'a' must be true or false"),
        ("return Selected({}, {'a': events.MET.pt[:3]})", "feature 'a' needs one number for each of 10 events"),
        ("return Selected({})", "no features"),
    ],
)
def test_mistakes_in_a_selection(folder, body, message):
    (folder / "mine.py").write_text(
        f"from analysis.events.selection import Selected\ndef select(events):\n    {body}\n"
    )
    write_root(folder / "a.root", nano_columns(10))
    with pytest.raises(AnalysisError, match=message):
        select(configure(folder, DATASET, selection="mine.py:select"))


def test_flat_files_keep_their_column_names(folder):
    (folder / "mine.py").write_text(
        "from analysis.events.selection import Selected\nselect = lambda e: Selected({'a': e.w > 1}, {'a': e.w_up})"
    )
    (folder / "a.csv").write_text("w,w_up,name\n1,2,x\n3,4,y\n5,,z\n")
    table, _ = select(configure(folder, {"files": "a.csv", "weight": "w"}, selection="mine.py:select"))
    np.testing.assert_equal(column(table, "feature:a"), [4, np.nan])


def test_slimmed_collections_are_plain_records(folder):
    columns = nano_columns(10)
    write_root(folder / "a.root", {name: columns[name] for name in ("Jet_pt", "MET_pt")})
    (folder / "mine.py").write_text(
        "import awkward as ak\nfrom analysis.events.selection import Selected\n"
        "select = lambda e: Selected({}, {'a': ak.sum(e.Jet.pt, axis=1) + e.MET.pt})"
    )
    table, _ = select(configure(folder, DATASET, selection="mine.py:select"))
    np.testing.assert_allclose(column(table, "feature:a"), ak.sum(columns["Jet_pt"], axis=1) + columns["MET_pt"])


def test_planning_needs_no_numpy(folder):
    plan_of(folder)
    (folder / "a.root").touch()
    code = (
        "import sys; from analysis.config import load_config; from analysis.events import plan\n"
        "from analysis.events.bookkeeping import cutflow; from analysis.events.readers import files\n"
        "config = load_config(sys.argv[1]); source = config.all_datasets['d']\n"
        "files.find_files(source, config); plan.make_plan(config, source).fingerprint()\n"
        "assert 'numpy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, folder / "analysis.yaml"], check=True)


@pytest.mark.slow
def test_coffeas_cross_references_work(shared_data, folder):
    path = shared_data / "public/nanoaod/nano_dy.root"
    (folder / "mine.py").write_text(
        "import awkward as ak\nfrom analysis.events.selection import Selected\n"
        "select = lambda e: Selected({}, {'pt': ak.firsts(e.Muon).matched_jet.pt, 'scale': e.LHEScaleWeight[:, 1]})"
    )
    table, _ = select(configure(folder, {"files": path, "weight": 1}, selection="mine.py:select"), chunk_size=25)
    events = uproot.open(path)["Events"].arrays(["Jet_pt", "Muon_jetIdx", "LHEScaleWeight"]).tolist()
    index = [(event["Muon_jetIdx"] or [-1])[0] for event in events]
    expected = [event["Jet_pt"][i] if i >= 0 else np.nan for event, i in zip(events, index, strict=True)]
    np.testing.assert_equal(column(table, "feature:pt"), expected)
    assert column(table, "feature:scale").tolist() == [event["LHEScaleWeight"][1] for event in events]
