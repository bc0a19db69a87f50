"""The paper's method: K-means clusters of the score vectors."""

from collections.abc import Iterator

import numpy as np
from sklearn.cluster import MiniBatchKMeans

from analysis.binning.base import Binning, Variations
from analysis.binning.partition import Partition
from analysis.binning.rules import NearestPoint
from analysis.binning.sample import Sample

BATCH_EVENTS = 10_000
ITERATIONS = 20  # more leave the limit as it is


class KMeansBinning(Binning):
    """Mini-batch K-means on the scores, which need not be probabilities. Every event counts once, whatever its weight.

    The centres start at random events, as in the paper, which leaves more of them among the signal than k-means++.
    """

    def _partitions(self, ks: list[int], sample: Sample, variations: Variations) -> Iterator[Partition]:
        for k in ks:
            rng = np.random.default_rng(self.random_state)
            model = MiniBatchKMeans(k, init="random", compute_labels=False, random_state=rng.integers(2**31))
            size = min(max(BATCH_EVENTS, k), len(sample.scores))
            # `fit` would pass over all events to draw each batch, which costs more than the step itself.
            for _ in range(ITERATIONS):
                batch = rng.choice(len(sample.scores), size, replace=False)
                model.partial_fit(sample.scores[batch])
            rule = NearestPoint.rounded(model.cluster_centers_.astype(float))
            yield Partition.filled(rule, sample, rule.cells(sample.scores), model.cluster_centers_)
