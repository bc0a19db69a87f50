"""Significance, best fit, pulls, impacts, post-fit yields and goodness of fit."""

import dataclasses
import json

import numpy as np
import pyhf
import pytest
from scipy.optimize import brentq
from scipy.stats import chi2, norm

from analysis.inference import asimov_significance, best_fit, postfit_yields, pulls_and_impacts
from benchmarks.coverage import run_toys
from tests.inference.asymptotic import discovery_significance, goodness_of_fit
from tests.inference.models import (
    counting,
    modifier,
    odd_workspace,
    random_workspace,
    sample,
    search_workspace,
    signal,
    sparse_workspace,
    workspace_of,
)
from tests.inference.peers import pyhf_model

RESULTS = [discovery_significance, best_fit, pulls_and_impacts, postfit_yields, goodness_of_fit]


@pytest.fixture(scope="module")
def cabinetry_fit():
    import cabinetry

    model, data = cabinetry.model_utils.model_and_data(odd_workspace())
    before = pyhf.get_backend()
    yield cabinetry, model, data, cabinetry.fit.fit(model, data, goodness_of_fit=True, tolerance=1e-4, strategy=2)
    pyhf.set_backend(*before)


def test_pulls_match_cabinetry(cabinetry_fit):
    *_, fit = cabinetry_fit
    impacts = pulls_and_impacts(odd_workspace())
    ours = {record.name: (record.value, record.error) for record in impacts.parameters}
    ours["mu"] = impacts.mu, impacts.mu_error
    theirs = dict(zip(fit.labels, zip(fit.bestfit, fit.uncertainty, strict=True), strict=True))
    assert set(ours) == {label for label in theirs if not label.startswith("staterror")}
    for name, (value, error) in ours.items():
        assert value == pytest.approx(theirs[name][0], abs=2e-3)
        assert error == pytest.approx(theirs[name][1], rel=0.01)  # Minuit's mapping of bounds shrinks errors by 0.6%
    assert impacts.bin_factors.count == 5


def test_postfit_and_goodness_match_cabinetry(cabinetry_fit):
    cabinetry, model, _, fit = cabinetry_fit
    prediction = cabinetry.model_utils.prediction(model, fit_results=fit)
    for channel in postfit_yields(odd_workspace()).channels:
        index = model.config.channels.index(channel.name)
        for name, yields in channel.samples.items():
            assert yields == pytest.approx(prediction.model_yields[index][model.config.samples.index(name)], rel=2e-3)
        assert channel.total == pytest.approx(np.sum(list(channel.samples.values()), axis=0))
        assert channel.total_error == pytest.approx(prediction.total_stdev_model_bins[index][-1], rel=0.03)
    assert goodness_of_fit(odd_workspace()).p_value == pytest.approx(fit.goodness_of_fit, abs=1e-4)


def test_impacts_and_interval_match_refits_with_pyhf():
    workspace = odd_workspace()
    impacts, fit = pulls_and_impacts(workspace), best_fit(workspace)
    with pyhf_model(workspace) as (model, data):
        best, lowest = pyhf.infer.mle.fit(data, model, return_fitted_val=True)
        for mu, q in [(fit.low, 1), (fit.high, 1), (fit.scan_mu[-1], fit.scan_q[-1])]:
            value = pyhf.infer.mle.fixed_poi_fit(mu, data, model, return_fitted_val=True)[1]
            assert value - lowest == pytest.approx(q, abs=1e-4)
        record = next(record for record in impacts.parameters if record.name == "jet scale")
        index = model.config.par_slice(record.name).start
        moves = [
            (1, record.prefit_up, None),
            (record.error_up, record.postfit_up, 1),
            (-record.error_down, record.postfit_down, 1),
        ]
        for distance, impact, q in moves:
            start, fixed = list(best), model.config.suggested_fixed()
            start[index], fixed[index] = best[index] + distance, True
            shifted, value = pyhf.infer.mle.fit(data, model, start, fixed_params=fixed, return_fitted_val=True)
            assert q is None or value - lowest == pytest.approx(q, abs=2e-3)
            assert (shifted - best)[model.config.poi_index] == pytest.approx(impact, abs=1e-3)


def test_impacts_match_combine():
    """The numbers are from Combine 10.6's MultiDimFit --algo impact. The Hessian's error of the factor is 0.58."""
    free, efficiency = modifier("normfactor", "free"), modifier("normsys", "efficiency", {"lo": 1 / 1.4, "hi": 1.4})
    control = [sample("background", [3.0], free)], [3.0]
    search = [signal([5.0, 2.0], efficiency), sample("background", [3.0, 1.0], free)], [14.0, 5.0]
    rate, factor = pulls_and_impacts(workspace_of({"control": control, "search": search})).parameters
    assert (factor.error_down, factor.error_up) == pytest.approx((0.4735, 0.6949), abs=1e-3)
    assert (factor.postfit_down, factor.postfit_up) == pytest.approx((0.2707, -0.3959), rel=5e-3)
    assert (rate.postfit_down, rate.postfit_up) == pytest.approx((0.8492, -0.6151), rel=0.01)  # Minos is 0.5% off here


@pytest.mark.parametrize("seed", range(5))
def test_significance_matches_pyhf(seed):
    workspace = random_workspace(seed)
    ours = discovery_significance(workspace)
    with pyhf_model(workspace) as (model, data):
        observed, expected = pyhf.infer.hypotest(0.0, data, model, test_stat="q0", return_expected=True)
    assert (ours.observed, ours.expected) == pytest.approx(norm.isf([observed, expected]), abs=1e-3)
    assert ours.p_value == pytest.approx(observed, abs=1e-4)


def test_blind_results_against_closed_forms():
    workspace = counting([30.0], [100.0], [100.0], modifier("shapesys", "error", [10.0]))
    significance, fit, impacts = discovery_significance(workspace), best_fit(workspace), pulls_and_impacts(workspace)
    assert (significance.observed, significance.p_value) == (0, 0.5)
    assert significance.expected == pytest.approx(asimov_significance(30, 100, 10))
    assert fit.mu == 0 and fit.low < 0 < fit.high
    assert (impacts.mu_error, impacts.bin_factors.impact) == pytest.approx((np.sqrt(200) / 30, 10 / 30))
    assert [row.postfit_up for row in impacts.ranking()] == pytest.approx([10 / 30])
    assert postfit_yields(workspace).channels[0].total_error == pytest.approx([10])
    assert dataclasses.astuple(goodness_of_fit(workspace))[:3] == (pytest.approx(0), 0, None)


def test_deficit_gives_a_negative_mu_with_the_poisson_interval():
    fit = best_fit(counting([10.0], [10.0], [3.0]))
    ends = [brentq(lambda x: 2 * (x - 3 - 3 * np.log(x / 3)) - 1, *side) for side in ((0.01, 3), (3, 10))]
    assert (fit.mu, fit.low, fit.high) == pytest.approx((-0.7, *(end / 10 - 1 for end in ends)), abs=1e-6)
    assert not fit.at_boundary


def test_empty_bin_stops_a_negative_mu():
    fit = best_fit(counting([2.0], [3.0], [0.0]))
    assert (fit.mu, fit.low, fit.high) == pytest.approx((-1.5, -1.5, -1.25), abs=1e-3)
    assert fit.at_boundary


def test_goodness_of_fit_is_the_deviance():
    b, n = np.array([10.0, 20.0, 30.0]), np.array([15.0, 14.0, 33.0])
    result = goodness_of_fit(counting([1.0, 0.0, 0.0], b, n))
    deviance = 2 * (b - n + n * np.log(n / b))[1:].sum()
    assert dataclasses.astuple(result)[:3] == pytest.approx((deviance, 2, chi2.sf(deviance, 2)))


def test_parameters_that_the_data_cannot_separate_are_named():
    factors = [modifier("normfactor", name) for name in ("one", "two")]
    assert pulls_and_impacts(counting([3.0, 0.0], [10.0, 20.0], [14.0, 20.0], *factors)).undetermined == ["one", "two"]


@pytest.mark.parametrize("result", RESULTS)
@pytest.mark.parametrize("workspace", [search_workspace(25, 2), sparse_workspace(1), sparse_workspace(2, blind=True)])
def test_results_are_plain_finite_and_repeatable(result, workspace):
    first, second = (json.dumps(dataclasses.asdict(result(workspace)), allow_nan=False) for _ in range(2))
    assert first == second


@pytest.mark.slow
def test_toys_are_unbiased_and_covered():
    fitted, inside, below_limit = run_toys(search_workspace(25, 1), 50, toys=500)
    assert fitted.mean() == pytest.approx(50, abs=3 * fitted.std() / np.sqrt(500))
    assert inside.mean() == pytest.approx(0.683, abs=0.06)
    assert below_limit.mean() == pytest.approx(0.95, abs=0.03)


def test_free_factors_of_bins_are_no_mc_statistics():
    """The fakes of the search are measured in a second channel, which adds its own 25 to the variance of 225."""
    fakes = sample("fakes", [25.0], modifier("shapefactor", "per_bin"))
    search = [signal([30.0]), sample("background", [100.0], modifier("shapesys", "error", [10.0])), fakes], [125.0]
    summary = pulls_and_impacts(workspace_of({"search": search, "control": ([fakes], [25.0])})).bin_factors
    assert (summary.impact, summary.mc_impact) == pytest.approx((np.sqrt(125) / 30, 10 / 30), rel=1e-3)
