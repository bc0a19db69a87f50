"""Fits that are valid but poorly determined: fewer bins than free parameters, and bins that are nearly empty."""

import dataclasses
import json

import numpy as np
import pyhf
import pytest
from scipy.optimize import brentq
from scipy.stats import norm

from analysis.inference import (
    ChannelTemplates,
    RangeWarning,
    Rate,
    Shape,
    best_fit,
    build_workspace,
    postfit_yields,
    pulls_and_impacts,
)
from tests.inference.asymptotic import cls, discovery_significance, goodness_of_fit, upper_limit
from tests.inference.models import counting, modifier, sample, signal, workspace_of
from tests.inference.peers import pyhf_model

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def random_analysis(seed):
    """Any mix of floating processes, single bins, shapes, control regions, exact templates, and Poisson data."""
    rng = np.random.default_rng(seed)
    size, scale = int(rng.integers(2, 7)), 10 ** rng.uniform(-1, 6)
    processes = [f"p{index}" for index in range(size)]
    totals = np.append(np.sqrt(scale) * 10 ** rng.uniform(-2, 1), scale * 10 ** rng.uniform(-2, 0, size - 1))
    strengths = np.append(rng.choice([0, 0, 1, 3]), rng.uniform(0.8, 1.2, size - 1))
    blind, n_shapes, channels = rng.random() < 0.4, rng.choice([0, 1, 3]), []
    for index in range(rng.integers(1, 4)):
        scores = rng.dirichlet(np.full(size, 0.7), rng.choice([1, 1, 2, 5, 25]))
        yields = totals[:, None] * (scores / scores.sum(axis=0)).T
        yields[0] *= index == 0 or rng.random() < 0.6
        variances = np.minimum(yields * totals[:, None] / 1000, yields[1:].sum(axis=0) ** 2 / 60) * (rng.random() < 0.8)
        shapes = {}
        for shape in range(n_shapes):
            change = yields * (rng.normal(0, 0.05, (size, size)) @ scores.T)
            down = yields - rng.choice([1, 0.8, -0.5]) * change
            shapes[f"shape{shape}"] = Shape(yields + change, down, 0.1 * variances, 0.1 * variances)
        data = None if blind else rng.poisson(strengths @ yields)
        channels.append(ChannelTemplates(f"c{index}", yields, variances, shapes, scores, data))
    widths = rng.choice([1, 1, 1.05, 1.2, 2], size)
    rates = [Rate(f"norm_{name}", 1 / width, width, [name]) for name, width in zip(processes, widths, strict=True)]
    floating = [name for name in processes[1:] if rng.random() < 0.3]
    return build_workspace(channels, processes, processes[:1], rates, floating, rng.random() < 0.7).workspace


@pytest.mark.parametrize("seed", [*range(10), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(10, 120))])
def test_every_result_exists_and_they_agree(seed):
    workspace = random_analysis(seed)
    functions = upper_limit, best_fit, pulls_and_impacts, postfit_yields, discovery_significance, goodness_of_fit
    limit, fit, impacts, postfit, *_ = results = [function(workspace) for function in functions]
    json.dumps([dataclasses.asdict(result) for result in results], allow_nan=False)
    assert fit.low <= fit.mu < fit.high
    assert impacts.undetermined or impacts.mu == pytest.approx(fit.mu, abs=0.02 * (fit.high - fit.low))
    assert impacts.undetermined or postfit.mu == pytest.approx(max(fit.mu, 0), abs=0.02 * (fit.high - fit.low))
    assert impacts.mu_error > 0.1 * min(fit.high - fit.mu, fit.mu - fit.low)
    assert cls(workspace, limit.observed).observed == pytest.approx(0.05, abs=1e-4)


@pytest.mark.parametrize("floating", [["top"], ["top", "fakes"]])
@pytest.mark.parametrize("data", [None, np.array([400])])
def test_one_bin_with_floating_processes(floating, data):
    """The fit matches the count, whose error is then Poisson's; only the bounds confine the parameters."""
    yields = np.array([[5.0], [300], [100]])
    channel = ChannelTemplates("all", yields, 0.1 * yields, data=data)
    workspace = build_workspace([channel], ["signal", "top", "fakes"], ["signal"], floating=floating).workspace
    assert postfit_yields(workspace).channels[0].total_error == pytest.approx([20], rel=1e-3)
    impacts = pulls_and_impacts(workspace)
    assert "mu_top" in impacts.undetermined
    assert impacts.mu_error > best_fit(workspace).high > 60


def test_a_negative_mu_that_nothing_stops_ends_at_ten_times_the_data_and_says_so():
    free = modifier("normfactor", "free")
    with pytest.warns(RangeWarning, match="'mu' stops at its lower bound of -200"):
        fit = best_fit(counting([5.0], [99.0], [99.0], free, parameters=[{"name": "free", "bounds": [[0, 1e6]]}]))
    assert (fit.low, fit.at_boundary) == (pytest.approx(-10 * (99 + 1) / 5), True)


@pytest.mark.parametrize("scale", [1, 1e3, 7e5])
def test_a_signal_that_free_bins_absorb_is_undetermined(scale):
    s, b, n = scale * np.array([[0.13, 0.21, 0.17], [3.1, 5.3, 7.7], [3.0, 5.0, 7.0]])
    workspace = counting(s, b, n, modifier("shapefactor", "free"))
    assert pulls_and_impacts(workspace).undetermined == ["mu"]
    assert postfit_yields(workspace).channels[0].total_error == pytest.approx(np.sqrt(n), rel=1e-3)


def test_a_determined_fit_has_no_undetermined_parameter():
    impacts = pulls_and_impacts(counting([3.0, 0.0], [10.0, 20.0], [13.0, 20.0], modifier("normfactor", "free")))
    assert impacts.undetermined == []
    assert impacts.mu_error == pytest.approx(np.sqrt(13 + 20 / 4) / 3)


@pytest.mark.parametrize(("s", "b"), [(2.0, 0.5), (1e7, 300.0)])
def test_error_of_mu_without_any_data(s, b):
    """-2 ln L is 2 (mu s + b), so q is 1 half an event above the empty bin."""
    assert pulls_and_impacts(counting([s], [b], [0])).mu_error == pytest.approx(0.5 / s, rel=1e-3)


@pytest.mark.parametrize("b", [1e-2, 1e-3, 1e-4])
def test_a_nearly_empty_asimov_bin_ends_the_interval(b):
    fit = best_fit(counting([1.0, 1.0], [b, 100.0], [b, 100.0]))
    assert fit.low == pytest.approx(-b, rel=1e-3)
    assert fit.at_boundary


def test_impacts_of_a_free_factor_follow_the_poisson_interval():
    """The second bin measures the factor with 0.3 events. In the first, mu takes over what it gives up of 0.2."""
    (impact,) = pulls_and_impacts(counting([2.0, 0], [0.2, 0.3], [4.2, 0.3], modifier("normfactor", "free"))).parameters
    low, high = (brentq(lambda x: 0.6 * (x - 1 - np.log(x)) - 1, *side) for side in ((1e-3, 1), (1, 10)))
    assert (impact.error_down, impact.error_up) == pytest.approx((1 - low, high - 1), rel=2e-3)
    assert (impact.postfit_down, impact.postfit_up) == pytest.approx((0.1 * (1 - low), 0.1 * (1 - high)), rel=2e-3)


@pytest.mark.parametrize("b", [1e5, 1e6, 1e7])
def test_limit_where_a_parameter_meets_its_bound(b):
    """Until the floating background is zero it absorbs the signal; from there on it is a plain counting experiment."""
    samples = [signal([b]), sample("free", [b], modifier("normfactor", "free"))]
    workspace = workspace_of({"SR": (samples, [b])})
    limit = upper_limit(workspace)
    assert (limit.expected[2] - 1) * np.sqrt(b) == pytest.approx(1.96, rel=5e-3)
    for band, mu in enumerate(limit.expected):
        assert cls(workspace, mu).expected[band] == pytest.approx(0.05, abs=1e-4)


def test_takes_the_lower_of_two_minima_on_one_side():
    """With lo = 1 the background dips by 0.2% near -0.35 sigma; the signal goes on falling beyond that."""
    samples = [
        signal([224.0], modifier("normsys", "alpha", {"hi": 1.2, "lo": 0.9})),
        sample("background", [47_000.0], modifier("normsys", "alpha", {"hi": 1.02, "lo": 1.0})),
    ]
    workspace = workspace_of({"SR": (samples, [47_000.0])})
    alphas = np.linspace(-4, 1, 2001)
    with pyhf_model(workspace) as (model, data):
        batched = pyhf.Workspace(workspace).model(batch_size=len(alphas))
        at_rest = model.logpdf([0.0, 0.0], data)[0]
        for mu in np.arange(2, 5, 0.1):
            values = np.column_stack(
                [alphas if name == "alpha" else 0 * alphas + mu for name in model.config.par_order]
            )
            q = 2 * (at_rest - batched.logpdf(values, data).max())
            assert norm.isf(cls(workspace, mu).observed / 2) ** 2 == pytest.approx(q, abs=1e-3)


def measurement_with_a_tiny_bin():
    """At mu = 0 the data pull a shape so far that the first bin runs out of events."""
    tag = modifier("histosys", "tag", {"hi_data": [0.8e-6, 620, 330], "lo_data": [1.2e-6, 390, 290]})
    rest = sample("rest", [1e-6, 500, 300], tag, modifier("normsys", "tag", {"hi": 1.25, "lo": 0.8}))
    return workspace_of({"SR": ([signal([3e-6, 2000, 2500]), rest], [4e-6, 2500, 2800])})


@pytest.mark.parametrize("workspace", [measurement_with_a_tiny_bin(), counting([4.0, 9.0], [0.0, 5.0], [4.0, 14.0])])
def test_a_measurement_needs_no_fit_without_its_signal(workspace):
    for result in (best_fit, pulls_and_impacts, postfit_yields):
        assert result(workspace).mu == pytest.approx(1, abs=1e-6)
    assert goodness_of_fit(workspace).statistic == pytest.approx(0, abs=1e-9)
