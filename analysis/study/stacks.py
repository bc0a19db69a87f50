"""The conventional view of the scores: each event counts in the class of its highest score."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.study.histograms import Histograms
from analysis.study.model import Search
from analysis.study.scored import Batch, Channel

STACK_BINS = 15


def score_cells(scores: NDArray[np.float32], edges: Sequence[float]) -> NDArray[np.intp]:
    """With n bins between the edges, c * n + i for an event whose highest score is class c's, in bin i."""
    return scores.argmax(1) * (len(edges) - 1) + np.searchsorted(edges[1:-1], scores.max(1), side="right")


def score_stacks(
    model: Search, stream: Iterable[Mapping[Channel, Batch]], sample: NDArray[np.float32], unblind: bool
) -> dict[str, Any]:
    """Histograms over all channels; bin `class * STACK_BINS + i` lies between edges i and i + 1.

    `sample` holds scores that fix the range.
    """
    highest = sample.max(1).astype(float)
    edges = np.histogram_bin_edges(highest, STACK_BINS).tolist()
    sums = {each: Histograms.empty(len(model.processes), sample.shape[1] * STACK_BINS) for each in model.channels}
    for batches in stream:
        for channel, batch in batches.items():
            sums[channel].fill(batch, lambda scores: score_cells(scores, edges))
    # Blinded channel by channel: a large channel that is shown elsewhere could be subtracted from a sum.
    shown = {channel: each for channel, each in model.shown_in_regions(sums, unblind).items() if each is not None}
    blinded = [channel for channel in shown if model.region(channel).kind == "signal" and not unblind]
    return {
        "edges": edges,
        "yields": np.sum([each.yields for each in sums.values()], axis=0).tolist(),
        "variances": np.sum([each.variances for each in sums.values()], axis=0).tolist(),
        "data": [None if None in counts else sum(counts) for counts in zip(*shown.values(), strict=True)] or None,
        "sidebands": {channel.name: [count is not None for count in shown[channel]] for channel in blinded},
    }
