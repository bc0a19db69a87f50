"""The simulation is resampled, and the truth is known: no fluctuation of it may pass for a signal or a sensitivity."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from analysis.binning import METHODS, Bins, MaxScoreBinning, make_binning
from analysis.binning.merging import BinSums, guard_channels
from analysis.inference import ChannelTemplates, Rate, best_fit, build_workspace, upper_limit
from tests.binning.toys import gaussian_events, templates

RATES = [Rate("a", 1 / 1.1, 1.1, ["a"]), Rate("b", 1 / 1.2, 1.2, ["b"])]


def workspace(yields, variances, data=None):
    return build_workspace([ChannelTemplates("all", yields, variances, data=data)], "sab", "s", RATES).workspace


def test_background_alone_shows_no_signal_though_its_own_variances_would():
    rng, pulls, process = np.random.default_rng(0), [], np.arange(9000) % 3

    def simulate():
        scores = softmax(1.5 * np.eye(3)[process] + rng.normal(size=(len(process), 3)), 1)
        return scores, process, np.where(process == 0, 0.01, 5 * rng.lognormal(0, 0.7, len(process)))

    for _ in range(12):
        # Two halves of one sample fluctuate against each other, so that their mean shows little but the bias.
        halves = simulate(), simulate()
        for own, other in (halves, halves[::-1]):
            bins = MaxScoreBinning(k=60).fit(*own).bins_
            yields, variances = templates(bins.predict(own[0]), *own[1:])
            truth = (
                yields[1:].sum(0) + np.bincount(bins.predict(other[0]), other[2] * (other[1] > 0), bins.n_bins)
            ) / 2
            fits = [
                best_fit(workspace(yields, each, truth)) for each in (bins.mc_variances(yields, variances), variances)
            ]
            pulls.append([2 * fit.mu / (fit.high - fit.mu) for fit in fits])
    modelled, own = np.mean(pulls, axis=0)
    assert own > 0.4 and abs(modelled) < 0.2


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_signal", [100, 1000, 10_000])
def test_scores_without_information_give_the_counting_limit(method, n_signal):
    rng = np.random.default_rng(n_signal)
    process = np.r_[np.zeros(n_signal, int), rng.integers(1, 3, 12_000)]
    scores, weight = softmax(rng.normal(size=(len(process), 3)), 1), np.where(process == 0, 20 / n_signal, 1 / 12)
    binning = make_binning(method, k=100, norm_uncertainty=[0, 0.1, 0.2]).fit(scores, process, weight)
    limits = [
        upper_limit(workspace(*templates(bins, process, weight))) for bins in (binning.predict(scores), 0 * process)
    ]
    assert limits[0].expected[2] == pytest.approx(limits[1].expected[2], rel=0.03)


def test_a_control_region_keeps_its_bins_beside_a_signal_region():
    centres, background = np.arange(4.0)[:, None], np.array([900.0, 400, 200, 100])
    control = BinSums(np.array([0.01, 0, 0.02, 0]), np.array([1e-4, 0, 2e-4, 0]), background, background, centres)
    signal = np.array([1.0, 2, 4, 8])
    search = BinSums(signal, signal / 100, background, background, centres)
    assert guard_channels([control])[0].tolist() == [0, 0, 0, 0]
    assert [mapping.tolist() for mapping in guard_channels([control, search])] == [[0, 1, 2, 3]] * 2


@pytest.fixture(scope="module")
def fitted():
    scores, process, weight = gaussian_events(3, 30_000)
    bins = MaxScoreBinning(k=30).fit(scores, process, weight).bins_
    return bins, *templates(bins.predict(scores), process, weight)


@given(decades=st.floats(-6, 6))
def test_variances_do_not_depend_on_the_scale_of_the_signal(fitted, decades):
    bins, yields, variances = fitted
    scale = np.array([[10**decades], [1], [1]])
    scaled = bins.mc_variances(yields * scale, variances * scale**2)
    assert scaled == pytest.approx(bins.mc_variances(yields, variances) * scale**2)


def test_a_heavy_event_keeps_an_error_and_a_rich_simulation_overrules_the_model(fitted):
    bins, yields, variances = fitted
    heavy = variances.copy()
    heavy[1, 5] += 1e9
    assert bins.mc_variances(yields, heavy)[1:, 5].sum() >= 1e9 / 4
    stored = bins.to_dict()
    stored["variance_model"] |= {"variances": np.full((3, bins.n_bins), 1 / bins.n_bins), "unevenness": [1e-16] * 3}
    assert Bins.from_dict(stored).mc_variances(yields, variances) == pytest.approx(variances, rel=0.01)


def test_bins_saved_without_a_model_use_their_own_variances(fitted):
    bins, yields, variances = fitted
    stored = {key: value for key, value in bins.to_dict().items() if key != "variance_model"}
    assert (Bins.from_dict(stored).mc_variances(yields, variances) == variances).all()
