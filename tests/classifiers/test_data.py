from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from analysis.classifiers import TrainingSet, fold_of
from analysis.classifiers.data import keep_probability
from analysis.classifiers.weights import class_weights, positive_weights
from analysis.errors import AnalysisError


@pytest.mark.parametrize("stride", [1, 5, 2**32])
def test_folds_are_even_for_regular_ids(stride):
    assert chisquare(np.bincount(fold_of(np.arange(20_000) * stride, 5))).pvalue > 1e-3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"feature_names": ["x"]}, "shape"),
        ({"signals": []}, "one signal"),
        ({"signals": [0, 1, 2]}, "one background"),
        ({"processes": ["a", "b"]}, "indices"),
        ({"weight": np.full(6000, np.nan)}, "not finite"),
        ({"weight": np.ones(3)}, "one entry"),
    ],
)
def test_an_inconsistent_training_set_is_refused(events, change, message):
    with pytest.raises(AnalysisError, match=message):
        replace(events, **change)


@given(st.lists(st.just(0.0) | st.floats(1e-6, 1e6), min_size=1, max_size=30), st.integers(1, 30))
def test_keep_probabilities_sum_to_the_number_asked_for(importance, n_events):
    importance = np.array(importance)
    probability = keep_probability(importance, n_events)
    assert probability.sum() == pytest.approx(min(n_events, np.count_nonzero(importance)))
    np.testing.assert_array_equal(probability > 0, importance > 0)
    assert probability.max() <= 1


@given(st.integers(0, 1000), st.floats(0, 0.4), st.floats(0, 3))
def test_positive_weights_keep_every_positive_yield(seed, negative_share, spread):
    rng = np.random.default_rng(seed)
    process = rng.integers(3, size=600)
    weight = rng.lognormal(0, spread, 600) * np.where(rng.random(600) < negative_share, -1, 1)
    positive = positive_weights(rng.normal(size=(600, 2)), process, weight)
    assert positive.min() >= 0
    np.testing.assert_allclose(np.bincount(process, positive), np.bincount(process, weight).clip(min=0))


@pytest.mark.parametrize("case", ["negative share", "falling spectrum", "few heavy events"])
def test_positive_weights_keep_the_shape(case):
    rng = np.random.default_rng(0)
    x = rng.random((40_000, 2))
    weight = {
        "negative share": np.where(rng.random(40_000) < 0.4 * x[:, 0], -1.0, 1.0),
        "falling spectrum": np.exp(-8 * x[:, 0]),
        "few heavy events": np.where((x[:, 0] < 0.2) & (rng.random(40_000) < 0.1), 100.0, 1.0),
    }[case]
    positive = positive_weights(x, np.zeros(40_000, int), weight)
    expected, found = (np.histogram(x[:, 0], 5, (0, 1), weights=each)[0] for each in (weight, positive))
    np.testing.assert_allclose(found, expected, rtol=0.2)


def test_the_shift_of_the_logits_undoes_the_class_shares_except_for_tiny_classes():
    label = np.repeat([0, 1, 3], [1000, 100, 5])
    weight, shift = class_weights(label, np.linspace(1, 50, 1105), 4)
    shares = np.bincount(label, weight)
    assert shares[0] > shares[1] > shares[3]
    priors = shares * np.exp(shift)
    np.testing.assert_allclose(priors / priors[0], [1, 1, 0, 0.01])


def test_the_columns_of_a_shuffled_frame_are_taken_by_position():
    frame = pd.DataFrame({"x": [5, 6, 7], "process": [0, 1, 1], "weight": [1, 2, 3]}, index=[2, 0, 1])
    events = TrainingSet(frame[["x"]], frame.columns[:1], frame.process, frame.weight, frame.index, ["s", "b"], [0])
    first = events.take(np.array([0]))
    assert (first.features.tolist(), first.weight.tolist(), first.feature_names) == ([[5]], [1], ["x"])
