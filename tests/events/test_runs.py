"""Runs and luminosity blocks: the golden JSON, and corrections that have bins of runs."""

import json

import awkward as ak
import numpy as np
import pytest

from analysis.errors import AnalysisError
from tests.events.helpers import column, configure, select, write_root

DATA = {"files": "a.root", "data": True}
JETS = {"file": "by_run.json", "data_correction": "whole"}
FEATURE = {"features": {"pt": "Jet_pt[0]"}}


def write_collisions(folder, runs, blocks=1):
    ones = np.ones(len(runs), np.int64)
    columns = {"run": runs, "luminosityBlock": blocks * ones, "event": np.arange(len(runs))}
    for field, value in {"pt": 100.0, "eta": 0.0, "rawFactor": 0.0}.items():
        columns[f"Jet_{field}"] = ak.unflatten(value * ones, ones)
    write_root(folder / "a.root", columns)


def write_correction(folder, flow="error", nodetype="binning"):
    """The factors 1.1 and 1.2 for the runs from 1000 and from 2000 up to 2999, as a level of a compound correction."""
    by_run = {"nodetype": nodetype, "content": [1.1, 1.2], "flow": flow}
    if nodetype == "binning":
        by_run |= {"input": "run", "edges": [1000.0, 2000.0, 3000.0]}
    else:
        by_run |= {"inputs": ["JetEta", "run"], "edges": [[-5.0, 5.0], {"n": 2, "low": 1000.0, "high": 3000.0}]}
    common = {
        "inputs": [{"name": name, "type": "real"} for name in ("run", "JetEta", "JetPt")],
        "output": {"name": "factor", "type": "real"},
    }
    residual = common | {"name": "residual", "version": 1, "data": by_run}
    whole = common | {"name": "whole", "stack": ["residual"], "inputs_update": [], "input_op": "*", "output_op": "*"}
    content = {"schema_version": 2, "corrections": [residual], "compound_corrections": [whole]}
    (folder / "by_run.json").write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("flow", "nodetype", "run"), [("error", "binning", 3000), ("clamp", "binning", 999), (1.0, "multibinning", 9000)]
)
def test_a_jet_correction_refuses_a_run_that_it_does_not_cover(tmp_path, flow, nodetype, run):
    write_correction(tmp_path, flow, nodetype)
    write_collisions(tmp_path, [1000, 2999, run])
    with pytest.raises(
        AnalysisError, match=f"whole in .*by_run.json covers the runs 1000 to 2999, but not the run {run}"
    ):
        select(configure(tmp_path, DATA, jets=JETS, selection=FEATURE))


@pytest.mark.parametrize(("dataset", "keys"), [(DATA | {"cut": "run < 3000"}, {}), (DATA, {"golden_json": "g.json"})])
def test_a_run_that_is_left_out_needs_no_correction(tmp_path, dataset, keys):
    write_correction(tmp_path)
    write_collisions(tmp_path, [1000, 2999, 3000])
    (tmp_path / "g.json").write_text('{"1000": [[1, 1]], "2999": [[1, 1]]}')
    table, _ = select(configure(tmp_path, dataset, jets=JETS, selection=FEATURE, **keys))
    assert column(table, "feature:pt") == pytest.approx([110, 120])


def test_a_lookup_and_a_scale_factor_have_no_nearest_run(tmp_path):
    write_correction(tmp_path)
    write_collisions(tmp_path, [1000, 3000])
    entry = {"file": "by_run.json", "name": "residual"}
    selection = {"features": {"f": 'lookup("by_run", run, 9, 100)'}}
    with pytest.raises(AnalysisError, match="but not the run 3000"):
        select(configure(tmp_path, DATA, lookups={"by_run": entry}, selection=selection))
    table, _ = select(configure(tmp_path, DATA, lookups={"by_run": entry | {"outside": "unity"}}, selection=selection))
    assert column(table, "feature:f") == pytest.approx([1.1, 1])

    factor = entry | {"inputs": {"run": "run", "JetEta": "Jet_eta", "JetPt": "Jet_pt"}}
    with pytest.raises(AnalysisError, match=r"correction 'sf'.*but not the run 3000"):
        select(configure(tmp_path, {"files": "a.root", "weight": 1}, corrections={"sf": factor}, selection=FEATURE))


@pytest.mark.parametrize(
    "text",
    [
        '{"5": [[1.0, 2.0], [4, 4]]}',
        '{"5": [["1", "2"], ["4", 4]]}',
        '{"5.0": [[1, 2]], "5": [[4, 4]]}',
        '\ufeff{"5": [[1, 2]],\r\n "5": [[4, 4]]}',
    ],
)
def test_spellings_of_a_golden_json(tmp_path, text):
    write_collisions(tmp_path, [5] * 5, np.arange(1, 6))
    (tmp_path / "g.json").write_text(text)
    table, _ = select(configure(tmp_path, DATA, golden_json="g.json", selection=FEATURE))
    assert column(table, "entry").tolist() == [0, 1, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"5": [[1.5, 2]]}', "run '5': 1.5 is no whole number"),
        ('{"5": [[null, 2]]}', "run '5': null is no whole number"),
        ('{"5": [[-1, 2]]}', "run '5': -1 is no whole number"),
        ('{"5": [[3, 2]]}', r"run '5': the range \[3, 2\] ends before it starts"),
        ('{"5": [1, 2]}', "run '5': 1 is no pair"),
        ('{"5": 1}', "run '5': its blocks are no list"),
        ('{"runs": [[1, 2]]}', "run 'runs': \"runs\" is no whole number"),
        ("[[1, 2]]", "a golden JSON has the form"),
    ],
)
def test_mistakes_in_a_golden_json(tmp_path, text, message):
    write_collisions(tmp_path, [5])
    (tmp_path / "g.json").write_text(text)
    with pytest.raises(AnalysisError, match=rf"g\.json: {message}"):
        select(configure(tmp_path, DATA, golden_json="g.json", selection=FEATURE))
