"""What a scan claims: its excluded ranges and its global significance, for peaks on a flat background."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr
from scipy.stats import multivariate_normal

from analysis.config.hypotheses import Hypotheses
from analysis.inference import signed_significance
from analysis.records.yields import BinnedYields, ChannelYields
from analysis.report.hypotheses import sentences
from analysis.steps.fits.fit import FitInput, compute_limit, compute_significance
from analysis.steps.hypotheses.excluded_ranges import covered_ranges, excluded_ranges
from analysis.steps.hypotheses.look_elsewhere import global_significance, trials_factor
from analysis.steps.hypotheses.scan import Fitted, gather_limits
from tests.inference.models import counting, modifier

EDGES = np.arange(100.0, 301, 2)
BACKGROUND = np.full(len(EDGES) - 1, 400.0)
WIDTH, NORM_ERROR = 4.0, 0.1


def peak(mass, events=500, tail=0.0):
    core = np.diff(ndtr((EDGES - mass) / WIDTH))
    broad = np.diff(ndtr((EDGES - mass) / 50))
    return events * (core + tail * broad)


def same_bins(mass):
    return np.arange(len(BACKGROUND))


def own_bins(mass):
    """Five bins of rising S / B, as a method would learn them."""
    distance = np.abs((EDGES[1:] + EDGES[:-1]) / 2 - mass)
    return np.digitize(distance, WIDTH * np.array([0.5, 1.0, 1.5, 2.5]))


def workspace_of(signal, data, bins):
    summed = [np.bincount(bins, values).tolist() for values in (signal, BACKGROUND, data)]
    return counting(*summed, modifier("normsys", "norm", {"hi": 1 + NORM_ERROR, "lo": 1 / (1 + NORM_ERROR)}))


def stored(value):
    return SimpleNamespace(load=lambda: value)


def scan_of(signals, data=BACKGROUND, binning=same_bins):
    fitted = {}
    for mass, signal in signals.items():
        bins = binning(mass)
        workspace = workspace_of(signal, data, bins)
        yields = [np.bincount(bins, values).tolist() for values in (signal, BACKGROUND)]
        rivals = {str(other): np.bincount(bins, signals[other]).tolist() for other in signals if other != mass}
        channels = {workspace["channels"][0]["name"]: ChannelYields(yields, [], None, [], rival_signals=rivals)}
        histograms = BinnedYields(
            "", 1, 1, 0, [], ["S", "B"], blind=False, added_yield={}, warnings=[], channels=channels
        )
        limit = compute_limit(FitInput(workspace), 0.95, "native", calculator="asymptotic")
        significance = compute_significance(FitInput(workspace), calculator="asymptotic")
        fitted[str(mass)] = Fitted(*map(stored, (limit, workspace, histograms, significance)))
    section = Hypotheses(points=dict.fromkeys(fitted, "X"), unit="GeV")
    return gather_limits(section, ["S"], fitted, dict.fromkeys(fitted), cutflow=None)


def test_the_excluded_range_ends_where_the_limit_crosses_the_theory():
    masses = np.array([100.0, 200, 300, 500])
    assert excluded_ranges(masses, np.exp((masses - 420) / 90)) == [(100, pytest.approx(420))]
    assert excluded_ranges(masses, [2, 0.5, 2, 0.5]) == [(150, 250), (400, 500)]
    assert excluded_ranges(masses, [1, 2, 3, 4]) == []


def test_between_two_points_the_limit_is_weaker_by_their_overlap():
    assert covered_ranges([0, 3], [0.25, 2], [1.0]) == [(0, pytest.approx(2))]
    assert covered_ranges([0, 3], [0.25, 2], [0.5]) == [(0, pytest.approx(1))]
    assert covered_ranges([0, 1, 2], [0.4] * 3, [0.5, 0.3]) == [(0, 1), (2, 2)]
    assert covered_ranges([0, 1], [0.001, 0.001], [0.1]) == [(0, 0), (1, 1)]


def test_an_unbounded_limit_ends_a_range_at_its_neighbour():
    assert covered_ranges([0, 1, 2], [0.1, 0.1, np.inf], [1.0, 1.0]) == [(0, 1)]


def test_no_range_spans_a_coupling_of_zero():
    assert covered_ranges([-2, -1, 1, 2], [0.1, 0.4, 0.4, 0.1], [1.0] * 3) == [(-2, -1), (1, 2)]


@given(st.lists(st.tuples(st.floats(0.01, 0.99) | st.floats(1.01, 100), st.floats(-1, 1)), min_size=1, max_size=8))
def test_a_point_is_in_a_range_just_if_it_is_excluded(points):
    limits, overlaps = zip(*points, strict=True)
    ranges = covered_ranges(range(len(limits)), limits, overlaps[:-1])
    for value, limit in enumerate(limits):
        assert any(low <= value <= high for low, high in ranges) == (limit < 1)


def test_the_overlap_is_the_correlation_under_the_backgrounds_covariance():
    signals = {190: peak(190, tail=3), 198: peak(198, events=50, tail=3)}
    covariance = np.diag(BACKGROUND) + np.log1p(NORM_ERROR) ** 2 * np.outer(BACKGROUND, BACKGROUND)
    both = np.array(list(signals.values()))
    products = both @ np.linalg.solve(covariance, both.T)
    expected = products[0, 1] / np.sqrt(products[0, 0] * products[1, 1])
    assert scan_of(signals).points[0].overlap_with_next == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("tail", [0, 2])
@pytest.mark.parametrize("binning", [same_bins, own_bins])
@pytest.mark.parametrize("step", [4, 10, 16, 50])
def test_a_signal_between_two_points_is_not_excluded(step, binning, tail):
    signals = {mass: peak(mass, tail=tail) for mass in (180, 180 + step)}
    for truth in (180 + step / 4, 180 + step / 2):
        scan = scan_of(signals, BACKGROUND + peak(truth, tail=tail), binning)
        assert not any(low <= truth <= high for low, high in scan.observed.ranges)


@pytest.mark.parametrize("binning", [same_bins, own_bins])
def test_a_fine_grid_excludes_a_range_and_a_coarse_one_only_its_points(binning):
    scan = scan_of({mass: peak(mass) for mass in (150, 156, 162, 200)}, binning=binning)
    assert scan.observed.ranges == scan.expected.ranges == [(150, 162), (200, 200)]
    assert (
        sentences(scan)[0]
        == "Excluded at 95% CL: mass from 150 GeV (where the scan starts) to 162 GeV, and at 200 GeV."
    )
    assert sentences(scan)[2].endswith("too far apart to exclude a signal between them from 162 GeV to 200 GeV.")
    assert sentences(scan)[3] == "No hypothesis shows an excess."


@pytest.mark.parametrize("local", [0.5, 3.0, 6.0])
def test_the_trials_factor_of_separate_and_of_equal_hypotheses(local):
    p_value = ndtr(-local)
    any_of_ten = -np.expm1(10 * np.log1p(-p_value))
    assert trials_factor(local, np.eye(10)) == pytest.approx(any_of_ten / p_value, rel=0.01)
    assert trials_factor(local, np.ones((10, 10))) == pytest.approx(1)


def test_the_global_p_value_of_correlated_hypotheses_is_the_normal_integral():
    correlations = np.exp(-(np.subtract.outer(np.arange(4), np.arange(4)) ** 2) / 4)
    expected = 1 - multivariate_normal(cov=correlations, seed=0).cdf(np.full(4, 2.0))
    significance, p_value = global_significance(2.0, correlations)
    assert p_value == pytest.approx(expected, rel=0.012)  # three times the error of the draws
    assert ndtr(-significance) == pytest.approx(p_value)


def test_a_huge_excess_has_a_finite_global_significance():
    significance, _ = global_significance(50.0, np.eye(100))
    assert significance == pytest.approx(50 - np.log(100) / 50, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("binning", [same_bins, own_bins])
def test_the_global_p_value_is_the_share_of_toys_with_such_an_excess(binning):
    signals, toys = {mass: peak(mass) for mass in range(180, 204, 4)}, 600
    excess = scan_of(signals, BACKGROUND + peak(192, events=75), binning).largest_excess
    rng, beyond = np.random.default_rng(0), 0
    for _ in range(toys):
        # The background is off by its uncertainty, which is the same to the fit as a measurement of it that is.
        data = rng.poisson(BACKGROUND * (1 + NORM_ERROR) ** rng.normal())
        workspaces = [workspace_of(signal, data, binning(mass)) for mass, signal in signals.items()]
        beyond += max(map(signed_significance, workspaces)) >= excess.local_significance
    print(excess, beyond / toys)
    error = np.sqrt(excess.global_p_value * (1 - excess.global_p_value) / toys)
    assert excess.name == "192"
    assert beyond / toys == pytest.approx(excess.global_p_value, abs=3 * error)
    assert ndtr(-excess.local_significance) < excess.global_p_value - 6 * error  # so the local one would fail
