import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from analysis.steps.likelihood.blinding import visible_bins
from analysis.steps.likelihood.histograms import Histograms

IS_SIGNAL = np.array([True, False])


def channel(signal, background):
    yields = np.array([signal, background], float)
    return Histograms(yields, np.abs(yields) / 100, np.zeros(len(signal)))


@given(st.integers(0, 10_000), st.integers(1, 300), st.floats(-6, 6))
def test_as_much_is_shown_as_two_percent_allow_whatever_the_bins_and_the_scale(seed, n_bins, decades):
    rng = np.random.default_rng(seed)
    signal, background = rng.lognormal(0, 2, (2, n_bins)), 1 + rng.lognormal(3, 2, (2, n_bins))
    visible = np.array(visible_bins([channel(*each) for each in zip(signal, background, strict=True)], IS_SIGNAL))
    scaled = visible_bins([channel(*each) for each in zip(10**decades * signal, background, strict=True)], IS_SIGNAL)
    share, purity = signal**2 / background / (signal**2 / background).sum(), signal / background
    assert (visible == scaled).all()
    assert share[visible].sum() <= 0.02 < share[visible].sum() + share[~visible][purity[~visible].argmin()]
    assert purity[visible].max(initial=0) < purity[~visible].min()


def test_a_bin_without_background_opens_no_other():
    (visible,) = visible_bins([channel([0, 0.01, 5, 1, 1], [0, 100, 10, 1e-9, -1])], IS_SIGNAL)
    assert visible.tolist() == [True, True, False, False, False]


def test_a_threshold_only_hides_more():
    sums = channel([0.01, 0.5, 50], [100, 100, 100])
    assert visible_bins([sums], IS_SIGNAL, blind_above=0.01)[0].tolist() == [True, False, False]
    assert visible_bins([sums], IS_SIGNAL, blind_above=100)[0].tolist() == [True, True, False]
