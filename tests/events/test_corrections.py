import json

import awkward as ak
import correctionlib
import numpy as np
import pytest

from analysis.errors import AnalysisError
from analysis.systematics import shape_systematics
from tests.events.helpers import column, configure, nano_columns, select, vary, write_root

SIDES = {"nominal": "nominal", "up": "up", "down": "down"}


def corrected(tmp_path, flow="error", **changes):
    """Factors 2 and 3 for pT from 10 to 20 and 20 to 30; ten times that for up, and a tenth for down."""
    bins = {"nodetype": "binning", "input": "pt", "edges": [10.0, 20.0, 30.0], "flow": flow}
    sides = [
        {"key": key, "value": bins | {"content": [2.0 * f, 3.0 * f]}}
        for key, f in zip(SIDES, (1, 10, 0.1), strict=True)
    ]
    definition = {
        "name": "id",
        "version": 1,
        "inputs": [{"name": "side", "type": "string"}, {"name": "pt", "type": "real"}],
        "output": {"name": "weight", "type": "real"},
        "data": {"nodetype": "category", "input": "side", "content": sides},
    }
    (tmp_path / "sf.json").write_text(json.dumps({"schema_version": 2, "corrections": [definition]}))
    write_root(tmp_path / "a.root", {"x": [1, 1, 1, 1, 0], "Mu_pt": ak.Array([[], [15, 25], [99], [1, 15], [99.0]])})
    correction = {"file": "sf.json", "inputs": {"pt": "Mu_pt", "side": SIDES}, "where": "Mu_pt > 5"} | changes
    selection = {"cuts": "x", "features": "x"}
    return configure(tmp_path, {"files": "a.root", "weight": 0.5}, selection=selection, corrections={"id": correction})


def test_the_product_over_objects_and_its_variations(tmp_path):
    config = corrected(tmp_path)
    assert list(shape_systematics(config)) == ["id"]
    (table, cutflow), found = select(config, chunk_size=1), vary(config, chunk_size=1)
    assert column(table, "event_weight").tolist() == found["nominal"].weight.tolist() == [0.5, 3, 1.5, 1]
    assert found["id:up"].weight.tolist() == [0.5, 300, 15, 10]
    assert found["id:down"].weight == pytest.approx([0.5, 0.03, 0.15, 0.1])
    assert cutflow.out_of_range == {"id": 1}


@pytest.mark.parametrize(
    ("flow", "outside", "factor"), [("clamp", "nearest", 3), (7.0, "nearest", 7), ("error", "unity", 1)]
)
def test_beyond_the_bins(tmp_path, flow, outside, factor):
    table, cutflow = select(corrected(tmp_path, flow, outside=outside))
    assert (column(table, "event_weight")[2], cutflow.out_of_range) == (0.5 * factor, {"id": 1})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"outside": "error"}, "no bin for pt = 99"),
        ({"name": "ID"}, "did you mean 'id'"),
        ({"inputs": {"pT": "Mu_pt", "side": "nominal"}}, r"its inputs are side \(string\), pt \(real\)"),
        ({"inputs": {"pt": "Mu_pt", "side": "central"}}, "central.*its keys are down, nominal, up"),
        ({"inputs": {"pt": "Mu_pt[0]", "side": "up"}, "where": None}, "missing or NaN"),
        ({"file": "a.root"}, r"a\.root: cannot read the corrections"),
    ],
)
def test_mistakes(tmp_path, changes, message):
    with pytest.raises(AnalysisError, match=message):
        select(corrected(tmp_path, **changes))


def test_real_corrections_on_the_selected_muons(shared_data, tmp_path):
    columns = nano_columns() | {"Pileup_nTrueInt": np.linspace(1, 80, 200)}
    pileup, muon = (
        str(shared_data / "public/corrections" / n) for n in ("puWeights_2024.json.gz", "muon_mvaTTH_2022_SF.json.gz")
    )
    sides = {"nominal": "nominal", "up": "systup", "down": "systdown"}
    corrections = {
        "pileup": {"file": pileup, "inputs": {"nTrueInt": "Pileup_nTrueInt", "variation": SIDES}},
        "muon": {
            "file": muon,
            "inputs": {"eta": "Muon_eta", "pt": "Muon_pt", "scale_factors": sides},
            "where": "Muon_selected",
        },
    }
    dataset = {"files": write_root(tmp_path / "a.root", columns), "cross_section": 1, "unskimmed": True}
    found = vary(configure(tmp_path, dataset, corrections=corrections))
    pileup, muon = (next(iter(correctionlib.CorrectionSet.from_file(path).values())) for path in (pileup, muon))
    muons = ak.zip([columns[f"Muon_{name}"] for name in ("pt", "eta", "tightId", "pfRelIso04_all")]).tolist()
    for name, first, second in [
        ("nominal", "nominal", "nominal"),
        ("pileup:up", "up", "nominal"),
        ("muon:down", "nominal", "systdown"),
    ]:
        expected = [
            columns["genWeight"][i]
            * pileup.evaluate(columns["Pileup_nTrueInt"][i], first)
            * np.prod(
                [
                    muon.evaluate(eta, pt, second)
                    for pt, eta, tight, iso in muons[i]
                    if pt > 20 and abs(eta) < 2.4 and tight and iso < 0.15
                ]
            )
            for i in found[name].entry
        ]
        assert found[name].weight == pytest.approx(expected)
