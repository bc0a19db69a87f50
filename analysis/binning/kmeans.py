"""The paper's method: K-means clusters of the score vectors."""

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import MiniBatchKMeans

from analysis.binning.base import Binning
from analysis.binning.rules import NearestPoint
from analysis.binning.sample import ScoredEvents, leading_columns

BATCH_EVENTS = 10_000
ITERATIONS = 20  # more leave the limit as it is


class KMeansBinning(Binning):
    """Mini-batch K-means on the scores, which need not be probabilities. Every event counts once, whatever its weight.

    The centres start at random events, as in the paper, which leaves more of them among the signal than k-means++.
    """

    def rule(self, k: int, events: ScoredEvents) -> NearestPoint:
        rng = np.random.default_rng(self.random_state)
        model = MiniBatchKMeans(k, init="random", compute_labels=False, random_state=rng.integers(2**31))
        n_events = len(events.scores)
        batch_size = min(max(BATCH_EVENTS, k), n_events)
        # `fit` would pass over all events to draw each batch, which costs more than the step itself.
        for _ in range(ITERATIONS):
            batch = rng.choice(n_events, batch_size, replace=False)
            model.partial_fit(events.scores[batch])
        return NearestPoint.rounded(model.cluster_centers_.astype(float))

    def _signal_columns(self, sample: ScoredEvents) -> NDArray[np.bool_]:
        """Return which columns are a signal's. Unless given they are measured, as this method takes any columns."""
        if self.signal_scores is not None:
            return super()._signal_columns(sample)
        is_signal = np.isin(np.arange(sample.process.max() + 1), sample.signal)
        columns = leading_columns([sample], is_signal)
        return np.isin(np.arange(sample.scores.shape[1]), columns)
