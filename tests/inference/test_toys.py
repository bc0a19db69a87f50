"""Toys against sums over Poisson counts, published tables, Combine and pyhf."""

import dataclasses
import itertools
import json

import numpy as np
import pyhf
import pytest
from scipy.optimize import brentq
from scipy.special import xlogy
from scipy.stats import norm, poisson

from analysis.errors import AnalysisError
from analysis.inference import (
    FitError,
    ToyRun,
    cls,
    discovery_significance,
    feldman_cousins,
    goodness_of_fit,
    quick_expected_limits,
    upper_limit,
)
from analysis.inference.engine import many_fits as batch
from analysis.inference.engine.likelihood import Likelihood, asimov_data
from analysis.inference.engine.newton import minimize
from analysis.inference.engine.toys.hypotheses import Observables, joined
from analysis.inference.models.reader import read_model
from tests.inference.models import (
    combine_case,
    counting,
    modifier,
    random_search,
    random_workspace,
    ratio_of_two_rates,
    sample,
    search_workspace,
    signal,
    sparse_workspace,
    workspace_of,
)
from tests.inference.peers import pyhf_model

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SMALL = counting([2.0, 1.0], [0.8, 4.0], [1, 3], modifier("normsys", "rate", {"lo": 0.7, "hi": 1.3}))


def exact_limit(b, n):
    return brentq(lambda s: poisson.logcdf(n, s + b) - poisson.logcdf(n, b) - np.log(0.05), 1, 1000)


@pytest.mark.parametrize(
    "b, n", [(0, 0), (0.01, 0), (0.4, 1), (3.2, 3), (3.2, 20), (12.4, 0), (30.4, 8), (60.4, 0), (2.3, 400)]
)
def test_the_default_limit_of_a_counting_experiment_is_exact(b, n):
    limit = upper_limit(counting([1.0], [b], [n]), toys=3_000)
    counts = [n, *poisson.ppf(norm.cdf([-2, -1, 0, 1, 2]), b)]
    found, errors = np.array([limit.observed, *limit.expected]), [limit.observed_error, *limit.expected_errors]
    assert limit.calculator == "toys"
    assert (np.abs(found - [exact_limit(b, count) for count in counts]) < 4 * np.array(errors) + 1e-3 * found).all()
    assert limit.observed_error < 0.01 * limit.observed


def test_cls_of_two_bins_is_the_sum_over_their_counts():
    s, b, n = np.array([2.0, 1.5]), np.array([0.3, 2.5]), (1, 2)
    counts, mus = np.array(list(itertools.product(range(25), repeat=2))), np.linspace(0, 1, 2001)[:, None]
    log_likelihood = xlogy(counts[:, None], mus * s + b).sum(axis=2) - (mus * s + b).sum(axis=1)
    q = 2 * (log_likelihood.max(axis=1) - log_likelihood[:, -1])
    tail = counts[q >= q[25 * n[0] + n[1]]]
    exact = poisson.pmf(tail, s + b).prod(axis=1).sum() / poisson.pmf(tail, b).prod(axis=1).sum()
    test = cls(counting(s, b, n), 1.0, calculator="toys", toys=10_000, seed=0)
    assert test.toys.total == 20_000
    assert test.observed == pytest.approx(exact, abs=3 * test.observed_error)
    assert test.observed_error < 0.02 * exact


def test_stated_errors_are_the_spread_between_seeds():
    tests = [cls(SMALL, 2.0, "toys", toys=250, seed=seed) for seed in range(30)]
    values = np.array([[test.observed, test.expected[2]] for test in tests])
    errors = np.array([[test.observed_error, test.expected_errors[2]] for test in tests])
    assert values.std(axis=0, ddof=1) / errors.mean(axis=0) == pytest.approx([1, 1], abs=0.4)


@pytest.mark.parametrize("name", ["few_events", "bins_25", "bins_250"])
def test_agrees_with_combine(shared_data, name):
    workspace, combine = combine_case(shared_data, name)
    for point in combine["toy_cls"]:
        test = cls(workspace, point["mu"], calculator="toys", toys=1_500)
        assert test.observed == pytest.approx(point["cls"], abs=2 * np.hypot(point["error"], test.observed_error))


@pytest.mark.slow
def test_agrees_with_pyhf():
    ours, toys = cls(SMALL, 1.0, calculator="toys"), 800
    np.random.seed(0)  # noqa: NPY002, which pyhf draws from
    with pyhf_model(SMALL) as (model, data):
        # Its hypotest also asks for the bands, which fails with this numpy.
        calculator = pyhf.infer.calculators.ToyCalculator(data, model, ntoys=toys, track_progress=False)
        signal, background, theirs = calculator.pvalues(calculator.teststatistic(1.0), *calculator.distributions(1.0))
    error = theirs * np.sqrt((1 / signal + 1 / background - 2) / toys)
    assert ours.observed == pytest.approx(theirs, abs=3 * error)


def test_many_events_give_the_asymptotic_limit_at_the_stated_precision():
    workspace = search_workspace(25, mu=10.0)
    default, toys = upper_limit(workspace), upper_limit(workspace, calculator="toys")
    assert (default.calculator, default.toys, default.observed_error) == ("asymptotic", None, 0)
    assert (toys.observed, *toys.expected) == pytest.approx((default.observed, *default.expected), rel=0.035)
    assert max(np.divide(toys.expected_errors, toys.expected)) <= 0.01


@pytest.mark.parametrize("seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 15))])
def test_the_default_is_near_the_toy_limit(seed):
    workspace = random_search(seed)
    default, toys = (upper_limit(workspace, calculator=name, toys=1_500) for name in ("auto", "toys"))
    found, true = (np.array([limit.observed, *limit.expected]) for limit in (default, toys))
    assert (np.abs(found - true) < 0.03 * true + 2 * np.array([toys.observed_error, *toys.expected_errors])).all()


@pytest.mark.parametrize(
    "workspace",
    [
        pytest.param(random_search(3109), id="a wide efficiency moves the lowest band by 16%"),
        pytest.param(random_search(3024), id="few events move the outer bands by 7%"),
        pytest.param(search_workspace(25, 6, 2, mu=0.0, one_sided=True), id="one-sided shapes move the limit by 11%"),
    ],
)
def test_the_default_takes_toys_wherever_one_of_the_six_limits_needs_them(workspace):
    assert cls(workspace, 1.0, toys=1).calculator == "toys"


def with_excess(count):
    efficiency = modifier("normsys", "efficiency", {"lo": 1 / 1.3, "hi": 1.3})
    return workspace_of({"SR": ([signal([100.0], efficiency), sample("background", [1e4])], [count])})


def test_expected_limits_hold_where_an_excess_pulls_the_signals_efficiency():
    """Each limit must be where toys that are thrown for that one signal strength give 5%."""
    limit = upper_limit(with_excess(11_000), calculator="toys", toys=5_000)
    assert sorted(limit.expected) == list(limit.expected)
    assert cls(with_excess(11_000), limit.expected[2], "toys", 10_000).expected[2] == pytest.approx(0.05, abs=0.015)


def test_the_default_takes_toys_for_the_bands_beside_a_discovery():
    """The excess pulls the signal's efficiency up at low mu, and toys that are drawn from there have other bands."""
    efficiency = modifier("normsys", "efficiency", {"lo": 1 / 1.4, "hi": 1.4})
    background = sample("background", [3000.0], modifier("normsys", "rate", {"lo": 1 / 1.02, "hi": 1.02}))
    workspace = workspace_of({"SR": ([signal([100.0], efficiency), background], [3600.0])})
    assert discovery_significance(workspace).observed > 6
    default, formulae = upper_limit(workspace, toys=3_000), upper_limit(workspace, calculator="asymptotic")
    assert default.calculator == "toys"
    assert default.observed == pytest.approx(formulae.observed, abs=3 * default.observed_error)
    distances = np.abs(np.subtract(default.expected, formulae.expected)) / default.expected_errors
    assert distances.max() > 3


def test_an_overwhelming_excess_leaves_the_observed_limit_precise():
    """It is the one-sided end of the efficiency's log-normal, which the counts hardly widen."""
    limit = upper_limit(with_excess(20_000), toys=1_000)
    assert limit.calculator == "toys"
    assert limit.observed_error < 0.015 * limit.observed
    assert limit.observed == pytest.approx(100 * 1.3 ** norm.isf(0.05), abs=3 * limit.observed_error)


def test_a_measurement_whose_bands_hold_takes_no_toys():
    workspace = counting([1e5, 2e4], [1e5, 1e5], [200_000, 120_000])
    limit = upper_limit(workspace)
    assert limit.calculator == discovery_significance(workspace).calculator == "asymptotic"
    assert quick_expected_limits(workspace) == limit.expected


def test_toys_keep_the_bounded_limits_beside_an_unbounded_band():
    limit = upper_limit(ratio_of_two_rates(), toys=1_000)
    assert (limit.calculator, limit.expected[4], limit.expected_errors[4]) == ("toys", np.inf, 0)
    assert limit.observed == pytest.approx(3.91, abs=3 * limit.observed_error)


def test_one_sided_shapes_send_the_scan_to_toys():
    workspace = search_workspace(6, 3, 7, one_sided=True)
    assert quick_expected_limits(workspace)[2] > 1.02 * upper_limit(workspace, calculator="asymptotic").expected[2]


def test_the_default_needs_no_toys_for_more_events_than_can_be_drawn():
    assert upper_limit(counting([1e9], [1e19], [1e19])).calculator == "asymptotic"


def test_an_uncertain_signal_takes_the_limit_without_events_below_three():
    """Of the toys without an event, those count whose auxiliary measurement is at least the data's."""
    width = np.log(1.1)

    def exact_cls(s):
        pull = brentq(lambda theta: theta + width * s * np.exp(width * theta), -1, 0)
        return np.exp(-s * np.exp(width * pull)) * norm.cdf(pull) / 0.5

    efficiency = modifier("normsys", "efficiency", {"lo": 1 / 1.1, "hi": 1.1})
    limit = upper_limit(workspace_of({"SR": ([signal([1.0], efficiency), sample("b", [0.4])], [0])}), toys=4_000)
    exact = brentq(lambda s: exact_cls(s) - 0.05, 1, 5)
    assert round(exact, 2) == 2.83
    assert limit.observed == pytest.approx(exact, abs=4 * limit.observed_error)


def test_no_limit_on_an_exactly_known_signal_is_below_three_events():
    """Blind, with a signal that is well apart from the background."""
    workspace = counting([2.4, 0.1], [0.02, 10.3], [0.02, 10.3], modifier("staterror", "mc", [0.005, 0.1]))
    limit = upper_limit(workspace)
    assert limit.observed == limit.expected[2] == pytest.approx(3 / 2.45, rel=0.02)
    assert min(limit.expected) > 2.98 / 2.5
    assert quick_expected_limits(workspace)[2] == pytest.approx(limit.expected[2], rel=0.02)


def test_the_scale_of_the_signal_changes_nothing():
    limits = [scale * upper_limit(counting([scale], [2.5], [2]), toys=500).observed for scale in (1e-4, 1, 1e4)]
    assert limits == pytest.approx([limits[1]] * 3, rel=1e-4)


@pytest.mark.parametrize("b, n", [(0.01, 3), (0.5, 8), (3.2, 4), (20.0, 46)])
def test_significance_is_the_poisson_tail_up_to_five_sigma(b, n):
    found = discovery_significance(counting([5.4], [b], [n]))
    exact = norm.isf(poisson.sf([n - 1, poisson.median(5.4 + b) - 1], b))
    assert found.calculator == "toys"
    assert (found.observed, found.expected) == pytest.approx(exact, abs=0.04)
    assert found.p_value == pytest.approx(norm.sf(found.observed))


def test_significance_with_many_events_and_a_large_uncertainty_is_the_asymptotic_one():
    workspace = counting([500.0], [1e4], [10_700], modifier("shapesys", "error", [100.0]))
    default, toys = discovery_significance(workspace), discovery_significance(workspace, calculator="toys")
    assert default.calculator == "asymptotic" and default.observed > 4.8
    assert (toys.observed, toys.expected) == pytest.approx((default.observed, default.expected), rel=0.025)


def test_goodness_of_fit_with_few_events_is_the_sum_over_their_counts():
    b, n = np.array([0.2, 0.6, 1.5]), (2, 0, 3)
    counts = np.array(list(itertools.product(range(12), repeat=3)))
    deviance = 2 * (b - counts + xlogy(counts, counts / b)).sum(axis=1)
    exact = poisson.pmf(counts[deviance >= deviance[144 * n[0] + 12 * n[1] + n[2]]], b).prod(axis=1).sum()
    found = goodness_of_fit(counting([1.0, 0, 0], b, n), mu=0, precision=0.002)
    assert found.calculator == "toys" and found.p_value_error <= 0.002
    assert found.p_value == pytest.approx(exact, abs=3 * found.p_value_error)


@pytest.mark.parametrize("b, n, ends", [(0, 0, (0, 2.44)), (0, 3, (1.10, 7.42)), (3, 6, (0.15, 8.47))])
def test_feldman_and_cousins_table(b, n, ends):
    """Their 90% intervals for a Poisson signal (Phys. Rev. D 57, 3873, table IV)."""
    interval = feldman_cousins(counting([1.0], [b], [n]), 0.9, toys=2_500)
    assert interval.low == pytest.approx(ends[0], abs=3 * interval.low_error + 0.02)
    assert interval.high == pytest.approx(ends[1], abs=3 * interval.high_error + 0.02)
    assert interval.high_error < 0.04 * interval.high


def test_jobs_that_share_the_toys_change_no_digit():
    whole, fits, fitted = upper_limit(SMALL, toys=750, seed=3), {}, []
    for job in range(3):
        upper_limit(SMALL, toys=750, seed=3, run=(run := ToyRun(share=(job, 3))))
        fits |= run.fits
    shared = len(fits)
    assert upper_limit(SMALL, toys=750, seed=3, run=ToyRun(lambda *step: fitted.append(step), fits=fits)) == whole
    assert len(fitted) <= len(fits) - shared < 0.2 * shared
    assert upper_limit(SMALL, toys=750, seed=4).observed != whole.observed


@pytest.mark.parametrize(
    "workspace", [random_workspace(2), random_workspace(6), sparse_workspace(1), sparse_workspace(2)]
)
def test_fits_made_together_end_in_the_minima_of_single_fits(workspace):
    model = read_model(workspace)
    values, observables = model.parameters.nominal, Observables(model)
    means = asimov_data(model, values, model.bin_factors.nominal)
    data = observables.split(observables.draw(np.tile(joined(means), (30, 1)), np.random.default_rng(0)))
    terrain = batch.Terrain.around(Likelihood(model, means)(values), ~model.parameters.floating)
    bounds = model.bounds(0, np.inf)
    fits = batch.fit_together(model, data, np.tile(values, (30, 1)), bounds, terrain)
    assert fits.converged.all()
    for row in range(0, 30, 3):
        likelihood = Likelihood(model, data.of_toys(row))
        assert fits.nll[row] == pytest.approx(minimize(likelihood, likelihood(fits.values[row]), *bounds).nll, abs=5e-4)


def test_a_fit_that_stalls_is_retried_and_counted(monkeypatch):
    usual = cls(SMALL, 1.0, "toys", toys=250)
    monkeypatch.setattr(batch, "MAX_STEPS", 3)
    retried = cls(SMALL, 1.0, "toys", toys=250)
    assert retried.toys.retried > usual.toys.retried == retried.toys.failed == 0
    assert retried.observed == pytest.approx(usual.observed, rel=1e-3)

    def fail(*arguments):
        raise FitError("no minimum")

    monkeypatch.setattr(batch, "minimize", fail)
    with pytest.raises(FitError, match=f"{retried.toys.retried} of 500 toys failed"):
        cls(SMALL, 1.0, "toys", toys=250)


@pytest.mark.parametrize(
    "arguments", [{"calculator": "exact"}, {"toys": 0}, {"toys": 1.5}, {"toys": 10**9}, {"seed": -1}, {"precision": 0}]
)
def test_refuses_bad_arguments(arguments):
    with pytest.raises(AnalysisError, match=str(*arguments.values())):
        upper_limit(SMALL, **arguments)


@pytest.mark.parametrize("result", [upper_limit, cls, discovery_significance, goodness_of_fit, feldman_cousins])
def test_results_are_plain_and_finite(result):
    found = result(SMALL, toys=250)
    assert found.calculator == "toys"
    json.dumps(dataclasses.asdict(found), allow_nan=False)
