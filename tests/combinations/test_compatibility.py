"""A signal strength for each part, against closed forms, pyhf, and data drawn from one true strength."""

import json

import numpy as np
import pyhf
import pytest
from scipy import stats

from analysis.errors import AnalysisError
from analysis.inference import channel_compatibility, upper_limit
from analysis.steps.fits.compatibility import compare_parts
from analysis.steps.fits.fit import FitInput
from tests.inference.models import modifier, sample, signal, workspace_of

RATE = modifier("normsys", "rate", {"lo": 0.9, "hi": 1.1})


def counts_in_channels(counts, *modifiers):
    return workspace_of({name: ([signal([20]), sample("b", [100], *modifiers)], [n]) for name, n in counts.items()})


def test_counting_experiments_have_a_closed_form():
    counts = {"a": 150, "b": 85, "c": 125}
    result = channel_compatibility(counts_in_channels(counts))
    assert [part.mu for part in result.parts] == pytest.approx([2.5, -0.75, 1.25], abs=1e-3)
    assert result.common.mu == pytest.approx(1, abs=1e-3)
    q = 2 * sum(n * np.log(n / 120) for n in counts.values())
    assert (result.statistic, result.p_value) == pytest.approx((q, stats.chi2.sf(q, 2)), rel=1e-3)
    for part, n in zip(result.parts, counts.values(), strict=True):
        expected = 100 + 20 * np.array([part.low, part.high])
        assert 2 * (expected - n - n * np.log(expected / n)) == pytest.approx([1, 1], abs=2e-3)


def test_shared_nuisance_parameters_are_profiled_as_in_pyhf():
    workspace = counts_in_channels({"a": 150, "b": 95, "c": 125}, RATE)
    result = channel_compatibility(workspace, {"first": ["a"], "rest": ["b", "c"]})
    separate = json.loads(json.dumps(workspace))
    separate["channels"][0]["samples"][0]["modifiers"][0]["name"] = "first"
    minima = []
    for spec in map(pyhf.Workspace, (workspace, separate)):
        minima.append(pyhf.infer.mle.fit(spec.data(spec.model()), spec.model(), return_fitted_val=True)[1])
    assert result.statistic == pytest.approx(minima[0] - minima[1], abs=2e-3) and result.degrees_of_freedom == 1


def test_a_channel_without_events_ends_at_its_boundary():
    channels = {"a": ([signal([2]), sample("b", [3])], [6]), "empty": ([signal([2]), sample("b", [1])], [0])}
    for order in (channels, dict(reversed(channels.items()))):
        result = channel_compatibility(workspace_of(order))
        assert {part.name: part.mu for part in result.parts} == pytest.approx({"a": 1.5, "empty": -0.5}, abs=0.01)
        assert any("runs out of events" in warning for warning in result.warnings)


def test_a_part_that_only_measures_a_free_factor_is_a_control_region():
    workspace = counts_in_channels({"top": 150, "a": 110, "b": 125})
    workspace["channels"][0]["samples"][1]["modifiers"].append(modifier("normfactor", "top"))
    workspace["measurements"][0]["config"]["parameters"].append({"name": "top", "bounds": [[-1e12, 1e12]]})
    result = channel_compatibility(workspace)
    assert [part.name for part in result.parts] == ["a", "b"] and result.degrees_of_freedom == 1


@pytest.mark.slow
def test_the_p_value_is_uniform_if_there_is_one_strength():
    rng = np.random.default_rng(0)
    p_values = []
    for _ in range(40):
        counts = rng.poisson(20 + 100 * 1.1 ** rng.normal(), 3)
        p_values.append(channel_compatibility(counts_in_channels(dict(zip("abc", counts, strict=True)), RATE)).p_value)
    assert stats.kstest(p_values, "uniform").pvalue > 0.05


def test_each_limit_is_that_of_the_part_with_the_control_regions():
    factor = modifier("normfactor", "top")
    channels = {
        "sr_2017": ([signal([20]), sample("b", [100], factor)], [130]),
        "sr_2018": ([signal([9]), sample("b", [60], factor)], [60]),
        "control": ([sample("b", [900], factor)], [1000]),
    }
    result = compare_parts(FitInput(workspace_of(channels)), "era", 0.9, calculator="asymptotic")
    assert [limit.name for limit in result.limits] == ["2017", "2018", "combined"]
    for limit, left_out in zip(result.limits, ("sr_2018", "sr_2017", None), strict=True):
        alone = workspace_of({name: channel for name, channel in channels.items() if name != left_out})
        assert limit.observed == pytest.approx(upper_limit(alone, 0.9, calculator="asymptotic").observed)


@pytest.mark.parametrize(
    ("by", "words"),
    [("era", "'a' has no era"), ([("x", "z*")], "no channel matches"), ([("x", "a"), ("y", "*")], "only one part")],
)
def test_bad_parts(by, words):
    with pytest.raises(AnalysisError, match=words):
        compare_parts(FitInput(counts_in_channels({"a": 150, "b": 85})), by, 0.95)
