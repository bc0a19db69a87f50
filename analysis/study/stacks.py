"""The conventional view of the scores: each event counts in the class of its highest score."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.study.histograms import Histograms
from analysis.study.model import Search
from analysis.study.scored import Batch, Channel

STACK_BINS = 15


def score_stacks(
    model: Search, stream: Iterable[Mapping[Channel, Batch]], sample: NDArray[np.float32], unblind: bool
) -> dict[str, Any]:
    """Histograms over all channels; bin `class * STACK_BINS + i` lies between edges i and i + 1.

    `sample` holds scores that fix the range.
    """
    highest = sample.max(1).astype(float)
    edges = np.histogram_bin_edges(highest, STACK_BINS)

    def assign(scores: NDArray[np.float32]) -> NDArray[np.intp]:
        return scores.argmax(1) * STACK_BINS + np.searchsorted(edges[1:-1], scores.max(1), side="right")

    histograms = Histograms.empty(len(model.processes), sample.shape[1] * STACK_BINS)
    for batches in stream:
        for batch in batches.values():
            histograms.fill(batch, assign)
    (data,) = model.shown_data([histograms], unblind)
    return {
        "edges": edges.tolist(),
        "yields": histograms.yields.tolist(),
        "variances": histograms.variances.tolist(),
        "data": data,
    }
