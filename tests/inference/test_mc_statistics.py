import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.inference import ChannelTemplates, Rate, Shape, best_fit, build_workspace
from tests.inference.asymptotic import upper_limit
from tests.inference.models import combine_case


@pytest.mark.parametrize(
    "name", ["bins_25", "bins_250", "few_events", "two_channels", "signal_shape", "floating_half", "floating_double"]
)
def test_asymptotic_results_are_combines(name, shared_data):
    workspace, combine = combine_case(shared_data, name)
    limit = upper_limit(workspace)
    assert limit.expected[2] == pytest.approx(combine["expected"][2], rel=0.01)
    assert [limit.observed, *limit.expected] == pytest.approx([combine["observed"], *combine["expected"]], rel=0.03)
    assert best_fit(workspace).mu == pytest.approx(combine["mu"], abs=0.1 * combine["mu_up"])


def results(channel, processes):
    rates = [Rate("a", 0.9, 1.1, ["a"]), Rate("lumi", 0.95, 1.05, processes)]
    workspace = build_workspace([channel], processes, ["s"], rates).workspace
    limit, fit = upper_limit(workspace), best_fit(workspace)
    return np.array([limit.observed, *limit.expected, fit.mu, fit.low, fit.high])


@given(st.integers(0, 10_000), st.floats(-4, 4))
def test_no_fit_depends_on_the_scale_of_the_signal_or_the_order_of_bins_and_processes(seed, decades):
    rng = np.random.default_rng(seed)
    yields = rng.uniform(50, 400, (3, 12)) * [[0.05], [1], [1]]
    variances, up = yields**2 / rng.uniform(10, 300, yields.shape), yields * rng.normal(1.03, 0.02, yields.shape)
    shape = Shape(up, 2 * yields - up, variances / 50, variances / 50)
    channel = ChannelTemplates("SR", yields, variances, {"x": shape}, rng.random((12, 3)), rng.poisson(yields.sum(0)))
    scale, rows, bins = np.array([[10**decades], [1], [1]]), rng.permutation(3), rng.permutation(12)

    def moved(values, power):
        return (values * scale**power)[np.ix_(rows, bins)]

    other = replace(
        channel,
        yields=moved(yields, 1),
        variances=moved(variances, 2),
        shapes={"x": Shape(*map(moved, vars(shape).values(), (1, 1, 2, 2)))},
        positions=channel.positions[bins],
        data=channel.data[bins],
    )
    expected = results(channel, list("sab"))
    assert results(other, ["sab"[row] for row in rows]) * 10**decades == pytest.approx(expected, abs=2e-3 * expected[3])


def test_one_parameter_for_the_signal_acts_as_a_factor_in_each_bin_would():
    yields = np.array([[2.0, 5, 9, 4], [900, 300, 100, 20]])
    variances = yields**2 / [[5, 12, 20, 8], [400, 300, 100, 50]]
    ours = build_workspace([ChannelTemplates("SR", yields, variances)], "sb", "s").workspace
    exact = json.loads(json.dumps(ours))
    errors = {"name": "own", "type": "staterror", "data": np.sqrt(variances[0]).tolist()}
    exact["channels"][0]["samples"][0]["modifiers"][1:] = [errors]
    without = build_workspace([ChannelTemplates("SR", yields, variances * [[0], [1]])], "sb", "s").workspace
    limits = [upper_limit(workspace).expected[2] for workspace in (ours, exact, without)]
    assert limits[0] == pytest.approx(limits[1], rel=0.03)  # at an error of 18%, a log-normal is not quite a Gaussian
    assert limits[0] > 1.04 * limits[2]
