"""The conventional view of the scores: each event counts in the class of its highest score."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from analysis.records.classifier import ScoreStacks
from analysis.study.blinding import shown_in_regions
from analysis.study.histograms import Histograms
from analysis.study.model import Search
from analysis.study.scored import Batch, Channel

STACK_BINS = 15


def score_cells(scores: NDArray[np.float32], edges: Sequence[float]) -> NDArray[np.intp]:
    """With n bins between the edges, c * n + i for an event whose highest score is class c's, in bin i."""
    return scores.argmax(1) * (len(edges) - 1) + np.searchsorted(edges[1:-1], scores.max(1), side="right")


def score_stacks(
    search: Search, stream: Iterable[Mapping[Channel, Batch]], sample: NDArray[np.float32], unblind: bool
) -> ScoreStacks:
    """Histograms of the highest score in each class, summed over the channels.

    Args:
        search: The processes, the channels and the blinding.
        stream: The events.
        sample: Scores that fix the range.
        unblind: Whether the data are shown in all bins.
    """
    highest = sample.max(1).astype(float)
    edges = np.histogram_bin_edges(highest, STACK_BINS).tolist()
    sums = {each: Histograms.empty(len(search.processes), sample.shape[1] * STACK_BINS) for each in search.channels}
    for batches in stream:
        for channel, batch in batches.items():
            sums[channel].fill(batch, lambda scores: score_cells(scores, edges))
    # Blinded channel by channel: a large channel that is shown elsewhere could be subtracted from a sum.
    shown = {channel: each for channel, each in shown_in_regions(search, sums, unblind).items() if each is not None}
    blinded = [channel for channel in shown if search.region(channel).kind == "signal" and not unblind]
    return ScoreStacks(
        yields=np.sum([each.yields for each in sums.values()], axis=0).tolist(),
        variances=np.sum([each.variances for each in sums.values()], axis=0).tolist(),
        data=[None if None in counts else sum(counts) for counts in zip(*shown.values(), strict=True)] or None,
        edges=edges,
        sidebands={channel.name: [count is not None for count in shown[channel]] for channel in blinded},
    )
