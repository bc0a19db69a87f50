"""Asimov data, held parameters, masks, correlations, scans, the breakdown, injections and patchsets."""

import copy

import numpy as np
import pyhf
import pytest
from scipy.special import xlogy

from analysis.errors import AnalysisError
from analysis.inference import (
    best_fit,
    fit_parameters,
    fix_parameters,
    injection_test,
    mask_channels,
    patchset_limits,
    postfit_yields,
    pulls_and_impacts,
    scan_pair,
    scan_parameter,
    signed_significance,
    uncertainty_breakdown,
    upper_limit,
    with_asimov_data,
)
from tests.inference.models import ODD, counting, modifier, odd_workspace, patchset_of, sample, signal, workspace_of
from tests.inference.peers import pyhf_model


def rate(name, size):
    return modifier("normsys", name, {"lo": 1 / (1 + size), "hi": 1 + size})


def test_asimov_data_give_back_what_was_injected():
    workspace = odd_workspace()
    before, truth = copy.deepcopy(workspace), {"jet scale": 0.7, f"mu_{ODD}": 1.3}
    injected = with_asimov_data(workspace, 2.5, truth)
    fit = fit_parameters(injected)
    assert fit.values == pytest.approx(dict.fromkeys(fit.values, 0) | truth | {"mu": 2.5}, abs=1e-5)
    assert workspace == before
    with pyhf_model(injected) as (model, data):
        assert pyhf.infer.mle.fit(data, model)[model.config.poi_index] == pytest.approx(2.5, abs=1e-3)


def test_an_injected_signal_gives_its_uncertainty_an_impact():
    blind = workspace_of({"SR": ([signal([50.0], rate("theory", 0.2)), sample("b", [100.0])], [100.0])})
    (impact,) = pulls_and_impacts(with_asimov_data(blind, mu=1)).parameters
    assert (impact.prefit_up, impact.prefit_down) == pytest.approx((1 / 1.2 - 1, 0.2), abs=1e-4)


def test_correlations_match_cabinetry():
    import cabinetry

    workspace, backend = odd_workspace(), pyhf.get_backend()
    theirs = cabinetry.fit.fit(*cabinetry.model_utils.model_and_data(workspace), tolerance=1e-4, strategy=2)
    pyhf.set_backend(*backend)
    ours = fit_parameters(workspace)
    order = [theirs.labels.index(name) for name in ours.values]
    assert np.array(ours.correlation) == pytest.approx(theirs.corr_mat[np.ix_(order, order)], abs=0.01)


def test_background_only_fit_to_a_control_region():
    free = modifier("normfactor", "top")
    workspace = workspace_of(
        {"SR": ([signal([5.0]), sample("top", [10.0], free)], [99.0]), "CR": ([sample("top", [400.0], free)], [500.0])}
    )
    control = mask_channels(workspace, ["SR"])
    fit = fit_parameters(control, fixed={"mu": 0})
    assert (fit.values["top"], fit.errors["top"], fit.errors["mu"]) == pytest.approx(
        (1.25, 500**0.5 / 400, 0), rel=1e-4
    )
    assert with_asimov_data(workspace, 0, fit.values)["observations"][0]["data"] == pytest.approx([12.5])
    assert postfit_yields(workspace, mu=0).channels[0].total == pytest.approx([599 / 41])
    assert best_fit(fix_parameters(workspace, {"top": 2})).mu == pytest.approx((99 - 20) / 5)
    with pytest.raises(AnalysisError, match="there is no signal"):
        upper_limit(control)


def two_strengths():
    other = sample("other", [2.0, 9.0, 4.0], modifier("normfactor", "mu_other"))
    background = sample("background", [30.0, 25.0, 200.0], rate("rate", 0.1))
    settings = [{"name": "mu_other", "bounds": [[-10, 10]]}, {"name": "mu", "bounds": [[-10, 10]]}]
    return workspace_of({"SR": ([signal([12.0, 5.0, 1.0]), other, background], [47, 36, 215])}, settings)


def test_scans_match_refits_with_pyhf():
    workspace = two_strengths()
    pair, nuisance = scan_pair(workspace, "mu", "mu_other", points=5), scan_parameter(workspace, "rate")
    with pyhf_model(workspace) as (model, data):
        best, lowest = pyhf.infer.mle.fit(data, model, return_fitted_val=True)

        def q(**held):
            start = [held.get(name, value) for name, value in zip(model.config.par_order, best, strict=True)]
            fixed = [name in held for name in model.config.par_order]
            return pyhf.infer.mle.fit(data, model, start, fixed_params=fixed, return_fitted_val=True)[1] - lowest

        for scan in (pair.first, pair.second, nuisance):
            found = [q(**{scan.name: value}) for value in (scan.low, scan.high, scan.scan_values[3])]
            assert found == pytest.approx([1, 1, scan.scan_q[3]], abs=1e-3)
        for i, j in ((1, 3), (4, 4), (2, 1)):
            assert q(mu=pair.x[i], mu_other=pair.y[j]) == pytest.approx(pair.q[i][j], abs=2e-3)
    assert pair.correlation < -0.3


def test_a_scan_ends_at_the_range_of_its_parameter():
    workspace = counting(
        [3.0, 0], [10.0, 20], [14, 20], rate("rate", 0.01), parameters=[{"name": "rate", "bounds": [[-0.5, 5]]}]
    )
    scan = scan_parameter(workspace, "rate")
    assert (scan.low, scan.scan_values[0], scan.high) == pytest.approx((-0.5, -0.5, 1), abs=2e-3)
    assert scan.at_boundary


def test_breakdown_of_a_linear_problem_adds_in_quadrature():
    b, errors = (
        1e6,
        [rate("jet 1", 1e-3), rate("jet 2", 2e-3), rate("lumi", 3e-3), modifier("staterror", "mc", [500.0])],
    )
    found = uncertainty_breakdown(counting([1000.0], [b], [b + 1000], *errors), {"jets": ["jet *"]})
    parts = [found.total, found.data_statistics, found.systematics, found.mc_statistics, *found.groups]
    assert [part.name for part in found.groups] == ["other systematics", "jets"]
    assert [part.up**2 for part in parts] == pytest.approx([15.25, 1, 14.25, 0.25, 9, 5], rel=0.02)


def test_injected_signals_come_back_and_their_intervals_cover():
    workspace = counting([40.0, 10.0], [100.0, 900.0], [0, 0], rate("rate", 0.1))
    for row in injection_test(workspace, [1, 3], toys=2_000):
        assert row.fitted == pytest.approx(row.injected)
        assert row.toy_quantiles == pytest.approx((row.low, row.injected, row.high), abs=0.04)
        assert row.coverage == pytest.approx(0.683, abs=3 * row.coverage_error)


def test_the_error_of_the_toys_median_is_its_scatter():
    workspace, seeds = counting([40.0, 10.0], [100.0, 900.0], [0, 0], rate("rate", 0.1)), 60
    rows = [injection_test(workspace, [2], toys=100, seed=seed)[0] for seed in range(seeds)]
    scatter = np.std([row.toy_quantiles[1] for row in rows], ddof=1)
    assert scatter == pytest.approx(rows[0].median_error, rel=3 / np.sqrt(2 * seeds))


def test_a_quick_injection_test_throws_only_the_toys_that_it_is_asked_for():
    (row,) = injection_test(counting([40.0], [100.0], [0]), [1], toys=20)
    assert row.toys.total == 20


def test_signed_significance_is_the_root_of_the_deviance():
    for n in (80, 130):
        exact = np.sign(n - 100) * np.sqrt(2 * (100 - n + n * np.log(n / 100)))
        assert signed_significance(counting([7.0], [100.0], [n])) == pytest.approx(exact)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("width, count", [(2.2, 3), (2.6, 3), (3.0, 8), (4.0, 2)])
def test_takes_the_lower_minimum_of_two_factors_on_one_bin(width, count, order):
    factors = [modifier("shapesys", "wide", [10 * width]), modifier("staterror", "mc", [20.0])][::order]
    wide, mc = np.meshgrid(*[np.geomspace(1e-3, 1.5, 1500)] * 2)
    expected, events = 100 * wide * mc, (10 / width) ** 2
    nll = expected - count + xlogy(count, count / expected) + events * (wide - 1 - np.log(wide)) + (mc - 1) ** 2 / 0.08
    fit = fit_parameters(counting([1.0], [100.0], [count], *factors), fixed={"mu": 0})
    assert fit.deviance == pytest.approx(2 * nll.min(), abs=1e-3)


def test_a_patchset_gives_each_signals_limit():
    background = workspace_of({"SR": ([sample("b", [900.0], rate("rate", 0.02))], [910])})
    patchset = patchset_of(background, {100: [30.0], 200: [0.0], 300: [10.0]})
    rows = patchset_limits(background, patchset, confidence_level=0.9)
    assert rows[0].values == {"mass": 100}
    assert rows[0].limit == upper_limit(pyhf.PatchSet(patchset).apply(background, "mass_100"), 0.9)
    assert rows[1].limit is None and "there is no signal" in rows[1].problem
    assert rows[2].limit.observed == pytest.approx(3 * rows[0].limit.observed)
    assert patchset_limits(background, patchset, workers=2, confidence_level=0.9) == rows
    for arguments, message in (
        ((two_strengths(), patchset), "another workspace"),
        ((background,) * 2, "no pyhf patch"),
    ):
        with pytest.raises(AnalysisError, match=message):
            patchset_limits(*arguments)
    with pytest.raises(AnalysisError, match="this is a patchset"):
        upper_limit(patchset)


@pytest.mark.parametrize(
    "function, arguments, message",
    [
        (scan_parameter, ["rat"], "no parameter 'rat'; did you mean 'rate'"),
        (scan_pair, ["mu", "mu"], "two different"),
        (fix_parameters, [{"rate": 7}], "range is -5 to 5"),
        (fix_parameters, [{"mu": 1}], "parameter of interest"),
        (fit_parameters, [{"mu": np.nan}], "must be a number"),
        (mask_channels, [["sr"]], "did you mean 'SR'"),
        (mask_channels, [["SR"]], "every channel"),
        (with_asimov_data, [-9], "bin 0 is negative"),
        (uncertainty_breakdown, [{"jets": ["JET*"]}], "group 'jets'"),
        (injection_test, [[-1]], "0 or more"),
    ],
)
def test_mistakes_are_named(function, arguments, message):
    with pytest.raises(AnalysisError, match=message):
        function(two_strengths(), *arguments)
