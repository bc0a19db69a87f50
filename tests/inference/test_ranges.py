"""A range that binds is named by every result, and a free factor is found however far off it starts."""

import warnings
from functools import partial

import numpy as np
import pytest

from analysis import inference
from analysis.inference import ChannelTemplates, RangeWarning, build_workspace
from analysis.inference.engine.ranges import describe_bindings
from analysis.inference.results.propagation import Propagation
from analysis.records.yields import BinnedYields
from analysis.steps.fits import diagnostics as toolbox
from analysis.steps.fits import fit as stages
from analysis.steps.fits.control_fit import with_fitted_background
from tests.inference.asymptotic import cls, discovery_significance, goodness_of_fit, upper_limit
from tests.inference.models import counting, modifier, sample, signal, workspace_of

RESULTS = {
    "limit": upper_limit,
    "limit from toys": partial(inference.upper_limit, calculator="toys", toys=250),
    "cls": cls,
    "significance": discovery_significance,
    "best fit": inference.best_fit,
    "impacts": inference.pulls_and_impacts,
    "goodness of fit": goodness_of_fit,
    "postfit": inference.postfit_yields,
    "parameters": inference.fit_parameters,
    "breakdown": inference.uncertainty_breakdown,
    "scan": partial(inference.scan_parameter, name="top"),
    "pair": partial(inference.scan_pair, first="mu", second="top", points=3),
    "interval": partial(inference.feldman_cousins, toys=250),
}


def needing(factor, **settings):
    """Without a signal, the data are `factor` times the simulation of a floating process."""
    top = modifier("normfactor", "top")
    control = [sample("top", [3000 / factor, 1000 / factor], top)], [3000.0, 1000.0]
    search = [signal([100.0]), sample("top", [1000 / factor], top)], [1000.0]
    return workspace_of({"control": control, "search": search}, [{"name": "top", **settings}])


@pytest.mark.parametrize("name", RESULTS)
@pytest.mark.parametrize(
    ("workspace", "stop"),
    [
        (needing(2.1, bounds=[[0.5, 2]]), "'top' stops at its upper bound of 2"),
        (needing(0.48, bounds=[[0.5, 2]]), "'top' stops at its lower bound of 0.5"),
        (needing(10.5), "'top' stops at its upper bound of 10"),
    ],
    ids=["upper", "lower", "pyhf's default"],
)
def test_every_result_names_a_range_that_binds(name, workspace, stop):
    with pytest.warns(RangeWarning, match=stop):
        result = RESULTS[name](workspace)
    assert stop in result.warnings[0]


@pytest.mark.parametrize("name", RESULTS)
def test_a_range_that_does_not_bind_goes_unmentioned(name):
    with warnings.catch_warnings(action="error", category=RangeWarning):
        assert RESULTS[name](needing(1.7, bounds=[[0.5, 2]])).warnings == []


@pytest.mark.filterwarnings("ignore::analysis.inference.RangeWarning")
def test_a_range_that_binds_only_at_the_limit_is_named_there_alone():
    """The best factor is 1, and a signal at the limit takes it to 0.98."""
    workspace = needing(1.0, bounds=[[0.99, 2]])
    assert inference.postfit_yields(workspace).warnings == []
    assert "lower bound of 0.99" in upper_limit(workspace).warnings[0]
    assert upper_limit(workspace).expected[4] < 0.99 * upper_limit(needing(1.0)).expected[4]


@pytest.mark.filterwarnings("ignore::analysis.inference.RangeWarning")
@pytest.mark.parametrize(
    ("modifiers", "stop"),
    [
        ([modifier("normsys", "rate", {"lo": 0.9, "hi": 1.1})], "'rate' stops at its upper bound of 5"),
        ([modifier("shapefactor", "free")], "the factor of channel 'SR', bin 1 stops at its upper bound of 10"),
    ],
)
def test_pyhfs_other_default_ranges_are_named(modifiers, stop):
    workspace = counting([5.0, 0.0], [100.0, 100.0], [150.0, 1500.0], *modifiers)
    assert stop in inference.postfit_yields(workspace).warnings[0]


def test_a_factor_at_zero_blames_no_range():
    samples = [
        signal([9.0, 0.0]),
        sample("rest", [100.0, 100.0]),
        sample("rare", [0.0, 5.0], modifier("normfactor", "k")),
    ]
    with warnings.catch_warnings(action="error", category=RangeWarning):
        (note,) = inference.postfit_yields(workspace_of({"SR": (samples, [105.0, 90.0])})).warnings
    assert "takes 'k' to zero, the least that a normalisation can be" in note


def test_the_fit_to_some_regions_keeps_its_bindings():
    workspace = needing(2.1, bounds=[[0.5, 2]])
    after = Propagation.before_fit(workspace).after_fit(workspace, ["control"], mu=0.0)
    assert "'top' stops at its upper bound of 2" in describe_bindings(after.bindings)[0]


@pytest.mark.filterwarnings("ignore::analysis.inference.RangeWarning")
@pytest.mark.parametrize(
    "stage",
    [
        partial(stages.compute_limit, confidence_level=0.95, backend="native", calculator="asymptotic"),
        stages.compute_impacts,
        partial(toolbox.scan_likelihood, names=["mu"]),
        partial(toolbox.scan_likelihood, names=["mu", "top"]),
    ],
)
def test_the_stored_record_has_the_warning(stage):
    record = stage(stages.FitInput(needing(2.1, bounds=[[0.5, 2]])))
    assert "'top' stops at its upper bound of 2" in type(record).from_bytes(record.to_bytes()).warnings[0]


def summary(workspace):
    limit, fit = upper_limit(workspace), inference.best_fit(workspace)
    impacts = inference.pulls_and_impacts(workspace)
    assert limit.warnings == fit.warnings == impacts.warnings == []
    return [limit.observed, *limit.expected, fit.low, fit.high, impacts.mu_error, abs(impacts.parameters[0].postfit_up)]


@pytest.mark.parametrize("factor", [1e-4, 130, 1e6])
def test_results_do_not_depend_on_the_scale_of_a_floating_process(factor):
    assert summary(needing(factor, bounds=[[0, 1e9]])) == pytest.approx(summary(needing(1.0)), rel=1e-3)


@pytest.mark.parametrize("events", [10, 1e5])
def test_abcd_from_unit_histograms_has_the_closed_form(events):
    counts = {"A": 10 * events, "B": 3 * events, "C": 2 * events, "D": 0.7 * events}
    channels = [
        ChannelTemplates(name, np.array([[float(name == "D")], [1.0]]), np.zeros((2, 1)), data=np.array([count]))
        for name, count in counts.items()
    ]
    floating = [
        inference.Floating("all", ["fakes"]),
        inference.Floating("b_over_a", ["fakes"], ["B", "D"]),
        inference.Floating("c_over_a", ["fakes"], ["C", "D"]),
    ]
    workspace = build_workspace(channels, ["signal", "fakes"], ["signal"], floating=floating).workspace
    fit = inference.fit_parameters(workspace)
    predicted = counts["B"] * counts["C"] / counts["A"]
    variance = counts["D"] + predicted**2 * (1 / counts["A"] + 1 / counts["B"] + 1 / counts["C"])
    assert (fit.values["mu"], fit.errors["mu"]) == pytest.approx((counts["D"] - predicted, variance**0.5), rel=1e-4)
    assert fit.warnings == upper_limit(workspace).warnings == []


def test_a_subtraction_is_not_refused_for_the_start_value_of_a_free_factor():
    samples = [signal([20.0, 0]), sample("top", [1.0, 2.0], modifier("normfactor", "top")), sample("sub", [-50.0, -60])]
    workspace = workspace_of({"SR": (samples, [90.0, 200.0])}, [{"name": "top", "bounds": [[0, 1e4]]}])
    assert inference.fit_parameters(workspace).values == pytest.approx({"mu": 0.5, "top": 130}, rel=1e-5)
    assert cls(workspace, upper_limit(workspace).observed).observed == pytest.approx(0.05, abs=1e-4)


def test_the_pyhf_backend_says_when_it_disagrees():
    """pyhf lets the expectation of a bin without data fall below zero, which the native fit does not."""
    workspace = counting([10.0, -0.1], [100.0, 0.0], [104.0, 0.0])
    native, theirs = upper_limit(workspace), upper_limit(workspace, backend="pyhf")
    assert theirs.warnings[0].startswith(f"The native limit is {native.observed:.4g}.")
    assert upper_limit(needing(1.0), backend="pyhf").warnings == []


def test_blind_results_name_a_range_that_binds_in_the_control_fit():
    """The injected data agree with the factor at its bound, so their own fit presses against nothing."""
    workspace = with_fitted_background(needing(2.1, bounds=[[0.5, 2]]), ["control"])
    histograms = BinnedYields("maxscore", 3, 3, 0, [], ["signal", "top"], True, [], {}, from_control_fit=True)
    record = toolbox.fit_parameters(stages.FitInput(workspace, histograms))
    assert record.injected == 1
    assert "'top' stops at its upper bound of 2" in record.warnings[0]
