from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.errors import AnalysisError
from analysis.inference import asimov_significance, best_cut, evaluate_cut


def textbook(s, b, sigma):
    """Cowan's formula as it is printed, with enough digits to survive its cancellations."""
    with localcontext(prec=120):
        s, b, v = Decimal(s), Decimal(b), Decimal(sigma) ** 2
        first = (s + b) * ((s + b) * (b + v) / (b * b + (s + b) * v)).ln()
        return float((2 * (first - b * b / v * (1 + v * s / (b * (b + v))).ln())).sqrt())


def test_reproduces_the_published_table():
    b = np.array([1.3, 3.8, 3.8, 388.6, 493434, 2109732])
    s = [4.7, 5.2, 13.2, 134, 4992, 9717]
    sigma = b * [0.231, 0.237, 0.158, 0.0207, 0.00142, 0.000206]
    assert asimov_significance(s, b, sigma).round(1).tolist() == [2.8, 2.0, 4.6, 5.9, 5.0, 6.4]


@given(st.floats(-8, 5), st.floats(-3, 9), st.floats(-12, 1))
def test_is_stable_for_any_ratio(log_s, log_b, log_relative):
    s, b, sigma = 10**log_s, 10**log_b, 10 ** (log_b + log_relative)
    assert asimov_significance(s, b, sigma) == pytest.approx(textbook(s, b, sigma), rel=1e-8, abs=0)


def test_without_uncertainty_and_without_signal():
    assert asimov_significance(10, 100) == pytest.approx(np.sqrt(2 * (110 * np.log(1.1) - 10)))
    assert asimov_significance(0, 5, 1) == 0


@pytest.mark.parametrize("arguments", [(1, 0), (-1, 1), (1, 1, -1), (np.nan, 1), (1, np.inf)])
def test_refuses_impossible_yields(arguments):
    with pytest.raises(AnalysisError, match="b > 0"):
        asimov_significance(*arguments)


@given(st.integers(0, 10_000))
def test_best_cut_is_the_best_of_all_cuts_with_ties_and_negative_weights(seed):
    rng = np.random.default_rng(seed)
    is_signal = rng.random(300) < 0.3
    score = rng.normal(is_signal, 1).round(1)
    weight = rng.exponential(1, 300) * np.where(rng.random(300) < 0.1, -1, 1)
    best = {}
    for threshold in np.unique(score):
        signal, background = (weight[(score >= threshold) & (is_signal == kind)] for kind in (True, False))
        if background.sum() > 0 and background.sum() ** 2 >= 10 * (background**2).sum() and signal.sum() > 0:
            best[threshold] = textbook(signal.sum(), background.sum(), 0.25 * background.sum())
    cut = best_cut(score, is_signal, weight)
    assert cut.significance == pytest.approx(max(best.values()))
    assert best[cut.threshold] == pytest.approx(cut.significance)


def test_exactly_the_minimum_of_events_is_enough():
    score, is_signal = np.arange(31), np.arange(31) == 30
    assert best_cut(score, is_signal, np.full(31, 0.1)).threshold == 20
    with pytest.raises(AnalysisError, match="31 effective events"):
        best_cut(score, is_signal, np.ones(31), min_effective=31)


def test_errors_match_the_scatter_of_samples():
    rng = np.random.default_rng(0)
    cuts = []
    for _ in range(400):
        is_signal = rng.random(rng.poisson(2000)) < 0.5
        cuts.append(evaluate_cut(rng.normal(is_signal, 1), is_signal, np.where(is_signal, 0.02, 0.3), 1.0))
    for name in ("signal", "background", "significance"):
        scatter = np.std([getattr(cut, name) for cut in cuts])
        assert np.mean([getattr(cut, f"{name}_error") for cut in cuts]) == pytest.approx(scatter, rel=0.1)


def test_a_cut_without_background_claims_nothing():
    assert evaluate_cut([0, 1], [False, True], [1, 1], 0.5).significance == 0


@pytest.mark.parametrize("events", [([], [], []), ([1, 2], [True], [1, 1]), ([np.nan], [True], [1])])
def test_refuses_bad_events(events):
    with pytest.raises(AnalysisError, match="a cut needs"):
        best_cut(*events)
