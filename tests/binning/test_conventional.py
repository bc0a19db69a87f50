"""K-means, equal bins and TransfoD against their definitions."""

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin

from analysis.binning import KMeansBinning, MaxScoreBinning, TransfoDBinning
from tests.binning.toys import gaussian_events, templates


@pytest.mark.parametrize("transform", [np.asarray, np.log, lambda scores: 1e-9 * scores, lambda scores: scores + 1000])
def test_kmeans_is_nearly_as_tight_as_the_full_algorithm(transform):
    scores, process, _ = gaussian_events(n_events=12_000)
    scores = transform(scores)
    estimator = KMeansBinning(k=12).fit(scores, process)
    bins = estimator.predict(scores)
    inertia = np.square(scores - estimator.bins_.centres[bins]).sum()
    assert inertia < 1.25 * KMeans(12, random_state=0).fit(scores).inertia_
    assert (bins == pairwise_distances_argmin(scores, estimator.bins_.centres)).mean() > 0.9


def test_maxscore_has_equal_bins_in_each_class():
    scores, process, weight = gaussian_events()
    expected = 3 * scores.argmax(axis=1) + np.digitize(scores.max(axis=1), [0.5, 0.75])
    bins = MaxScoreBinning(k=12).fit(scores, process, weight).predict(scores)
    assert adjusted_rand_score(expected, bins) == 1


def test_with_fewer_bins_than_classes_the_signal_class_keeps_its_own():
    scores, process, weight = gaussian_events(8)
    scores, process = scores[:, ::-1], 7 - process
    bins = MaxScoreBinning(k=2, signal=7).fit(scores, process, weight).predict(scores)
    assert adjusted_rand_score(scores.argmax(axis=1) == 7, bins) == 1


def test_transfod_at_110_bins_is_20_plus_20_and_0_plus_10():
    scores, process, weight = gaussian_events(8, 160_000, uneven=False)
    estimator = TransfoDBinning(k=110).fit(scores, process, weight)
    yields, _ = templates(estimator.predict(scores), process, weight)
    signal, background = yields[0], yields[1:].sum(axis=0)
    for column, (z_s, z_b) in enumerate([(20, 20)] + 7 * [(0, 10)]):
        own = estimator.bins_.centres.argmax(axis=1) == column
        z = z_s * signal[own] / signal[own].sum() + z_b * background[own] / background[own].sum()
        np.testing.assert_allclose(z, np.ones(z_s + z_b), atol=0.02)
