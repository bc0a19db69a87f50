"""The unblinded workspaces of the demo and the examples, and what Combine v10 made of their datacards."""

import gzip
import json
from pathlib import Path

import pytest

from analysis.inference import best_fit, with_asimov_data
from tests.inference.asymptotic import upper_limit
from tests.inference.combine import assert_agrees_with_combine


def example(name):
    return json.loads(gzip.decompress((Path(__file__).parent / f"examples/{name}.json.gz").read_bytes()))


@pytest.mark.parametrize("name", ["demo", "vh", "mass-scan"])
def test_a_search(name):
    assert_agrees_with_combine(example(name)["workspace"], example(name)["combine"])


@pytest.mark.filterwarnings("ignore:A parameter's range")
def test_the_measurement():
    """No background can describe its data, so the expected limits are compared on the blind workspace."""
    stored = example("ttbar")
    workspace, combine = stored["workspace"], stored["combine"]
    fit = best_fit(workspace)
    assert fit.mu == pytest.approx(combine["mu"], abs=0.1 * combine["error"])
    assert (fit.high - fit.low) / 2 == pytest.approx(combine["error"], rel=0.02)
    assert upper_limit(workspace).observed == pytest.approx(combine["observed"], rel=0.015)

    config = workspace["measurements"][0]["config"]
    config["parameters"] = [setting for setting in config["parameters"] if "sigmas" not in setting]
    assert_agrees_with_combine(with_asimov_data(workspace, mu=0), stored["combine_blind"])
