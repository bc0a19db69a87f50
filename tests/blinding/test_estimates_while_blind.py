"""A background from data whose selection takes in the blinded collisions."""

import json

import numpy as np
import pytest
import yaml

from tests.blinding import toy
from tests.tasks.law_runner import Law


@pytest.mark.slow
@pytest.mark.parametrize("weight_if_isolated", [0, -0.01])
def test_they_are_dropped_without_a_weight_and_else_warned_of(tmp_path, weight_if_isolated):
    law, rng = Law(tmp_path), np.random.default_rng(0)
    collisions = toy.collisions(rng)
    toy.write_simulation(tmp_path, rng)
    toy.write_data(tmp_path, collisions)
    fakes = {
        "files": "data_*.parquet",
        "from_data": True,
        "selection_options": {"loosest": 1.5},
        "weight": f"where(iso < 0.15, {weight_if_isolated}, 0.1)",
    }
    config = {
        "processes": {"low": {"signal": True}, "top": {}, "fakes": {}},
        "selection": {"define": {"loosest": 0.15}, "cuts": "iso < loosest"},
        "classifier": {"scores": ["score_low"]},
        "binning": {"method": "transfod", "k": 4},
        "datasets": {
            "low": {"files": "low.parquet", "weight": "weight"},
            "top": {"files": "top.parquet", "weight": "weight"},
            "fakes": fakes,
            "data": {"files": "data_*.parquet", "data": True},
        },
    }
    law.write(yaml.safe_dump(config))
    law.run("BuildHistograms", "--workers", 1)
    cutflow, histograms = (
        json.loads(next(law.output.glob(f"*/*/{name}.json")).read_text()) for name in ("cutflow", "histograms")
    )
    is_warned = any("give away blinded data" in warning for warning in histograms["warnings"])
    assert is_warned == bool(weight_if_isolated)
    counted = len(collisions) if weight_if_isolated else (collisions.iso >= 0.15).sum()
    assert cutflow["sources"]["fakes"]["events"] == counted
