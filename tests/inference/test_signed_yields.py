"""Negative samples, and signals that lower some bins or all, against pyhf and sums over Poisson counts."""

import numpy as np
import pyhf
import pytest
from scipy.optimize import brentq
from scipy.stats import norm, poisson

from analysis import inference
from analysis.errors import AnalysisError
from analysis.steps.fits.diagnostics import inject_signals
from analysis.steps.fits.fit import FitInput
from tests.inference.asymptotic import cls, discovery_significance, upper_limit
from tests.inference.models import counting, modifier, sample, signal, workspace_of
from tests.inference.peers import pyhf_cls, pyhf_model

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:analysis")
SIGNALS = {"a peak and a dip": [24.0, 8.0, -20.0], "negative in total": [4.0, -10.0, -14.0], "only dips": [-9.0] * 3}


def with_interference(shape, counts=(372.0, 175.0, 101.0)):
    errors = modifier("staterror", "mc", [6.0, 4.0, 3.0])
    tilt = modifier("histosys", "tilt", {"lo_data": [-50.0, -30.0, 14.0], "hi_data": [-34.0, -32.0, 4.0]})
    samples = [
        signal(shape, modifier("normsys", "efficiency", {"lo": 0.9, "hi": 1.1})),
        sample("background", [400.0, 210.0, 100.0], errors, modifier("normsys", "rate", {"lo": 0.95, "hi": 1.05})),
        sample("interference", [-40.0, -30.0, 10.0], errors, tilt, modifier("normsys", "k", {"lo": 0.8, "hi": 1.25})),
    ]
    return workspace_of({"SR": (samples, counts)}, [{"name": "mu", "bounds": [[0, 5]]}])


@pytest.mark.parametrize("name", SIGNALS)
def test_asymptotic_results_are_pyhfs(name):
    workspace = with_interference(SIGNALS[name])
    limit, significance = upper_limit(workspace), discovery_significance(workspace)
    assert pyhf_cls(workspace, limit.observed)[0] == pytest.approx(0.05, abs=1e-4)
    assert pyhf_cls(workspace, limit.expected[2])[3] == pytest.approx(0.05, abs=1e-4)
    fit, (channel,) = inference.best_fit(workspace), inference.postfit_yields(workspace).channels
    with pyhf_model(workspace) as (model, data):
        p_values = pyhf.infer.hypotest(0.0, data, model, test_stat="q0", return_expected=True)
        best, lowest = pyhf.infer.mle.fit(data, model, return_fitted_val=True)
        at_high = pyhf.infer.mle.fixed_poi_fit(fit.high, data, model, return_fitted_val=True)[1]
        by_sample = model.main_model.expected_data(best, return_by_sample=True)
    assert (significance.observed, significance.expected) == pytest.approx(norm.isf(p_values), abs=1e-3)
    assert (fit.mu, at_high - lowest) == pytest.approx((best[model.config.poi_index], 1), abs=1e-3)
    for sample_name, yields in zip(model.config.samples, by_sample, strict=True):
        assert channel.samples[sample_name] == pytest.approx(yields, abs=0.02)


@pytest.mark.parametrize("name", SIGNALS)
def test_the_default_is_near_the_toys(name):
    workspace = with_interference(SIGNALS[name])
    default, toys = (inference.upper_limit(workspace, calculator=way, toys=1_500) for way in ("auto", "toys"))
    found, true = np.array([default.observed, *default.expected]), np.array([toys.observed, *toys.expected])
    assert (np.abs(found - true) < 0.03 * true + 2 * np.array([toys.observed_error, *toys.expected_errors])).all()


@pytest.mark.parametrize(("b", "n"), [(20.4, 20), (20.4, 12), (8.0, 11)])
def test_the_limit_on_a_deficit_is_the_sum_over_counts(b, n):
    """High counts speak against such a signal, so CLs is the ratio of the upper tails."""

    def exact_limit(count):
        return brentq(lambda s: poisson.sf(count - 1, b - s) / poisson.sf(count - 1, b) - 0.05, 0, b)

    limit = inference.upper_limit(counting([-1.0], [b], [n]), toys=2_000)
    counts = [n, *poisson.ppf(norm.cdf([2, 1, 0, -1, -2]), b)]
    found, errors = np.array([limit.observed, *limit.expected]), [limit.observed_error, *limit.expected_errors]
    assert limit.calculator == "toys"
    assert (np.abs(found - [exact_limit(count) for count in counts]) < 4 * np.array(errors) + 2e-3 * found).all()


def test_the_significance_of_a_deficit_is_the_lower_tail():
    result = inference.discovery_significance(counting([-10.0], [20.0], [8.0]), toys=2_000)
    assert result.observed == pytest.approx(norm.isf(poisson.cdf(8, 20)), abs=4 * result.observed_error)


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_the_scale_of_a_negative_signal_changes_nothing(scale):
    """At the larger scale, the predicted signal would make the totals negative."""
    workspace = with_interference(SIGNALS["a peak and a dip"])
    scaled = with_interference(scale * np.array(SIGNALS["a peak and a dip"]))
    assert scale * np.array(upper_limit(scaled).expected) == pytest.approx(upper_limit(workspace).expected, rel=1e-4)
    assert scale * inference.best_fit(scaled).high == pytest.approx(inference.best_fit(workspace).high, rel=1e-4)
    assert discovery_significance(scaled).observed == pytest.approx(discovery_significance(workspace).observed)


def test_a_signal_that_makes_a_total_negative_is_excluded_and_not_injected():
    workspace = counting([5.0, -4.0], [50.0, 6.0], [50.0, 6.0])
    assert cls(workspace, 1.4).observed > 0 == cls(workspace, 1.6).observed
    record = inject_signals(FitInput(workspace), [0.0, 1.0, 2.0], toys=20, seed=0)
    assert [injection.fitted for injection in record.injections] == pytest.approx([0, 1], abs=1e-5)
    assert record.warnings == ["A signal strength of 2 is left out, as it makes a bin's total negative."]
    with pytest.raises(AnalysisError, match="bin 1 is negative"):
        inject_signals(FitInput(workspace), [2.0], toys=20, seed=0)


@pytest.mark.parametrize("count", [0.0, 0.02])
def test_a_limit_that_an_emptied_bin_sets_says_so(count):
    limit = upper_limit(counting([1.0, -0.01], [100.0, 0.02], [100.0, count]))
    assert limit.observed == pytest.approx(2, rel=0.15)  # the wall of a bin without data gives way by 0.003 events
    assert "cancels the background of channel 'SR', bin 1" in limit.warnings[0]


def test_a_negative_signal_in_an_otherwise_empty_bin_forbids_nothing():
    limit = upper_limit(counting([1.0, -0.01], [100.0, 0.0], [104.0, 0.0]))
    alone = upper_limit(counting([1.0], [100.0], [104.0]))
    assert (limit.observed, *limit.expected) == pytest.approx((alone.observed, *alone.expected))
    assert limit.warnings == []


def test_an_interval_ends_where_a_negative_signal_empties_a_bin():
    fit = inference.best_fit(counting([-2.0], [3.0], [0.0]))
    assert (fit.low, fit.mu, fit.high) == pytest.approx((1.25, 1.5, 1.5), abs=1e-3)
    assert fit.at_boundary
