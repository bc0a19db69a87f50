"""The conventional view of the scores: each event counts in the class of its highest score."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from analysis.binning.fixed_bins import FixedBins
from analysis.records.classifier import ScoreStacks
from analysis.records.regions import FixedSideband
from analysis.steps.likelihood.blinding import SHARE_OF_SIDEBAND, masked, visible_in_signal_regions
from analysis.steps.likelihood.histograms import Histograms
from analysis.steps.likelihood.search import Search
from analysis.steps.scoring.batches import Batch, Channel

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
        unblind: Whether the data are shown.
    """
    highest = sample.max(1).astype(float)
    edges = np.histogram_bin_edges(highest, STACK_BINS).tolist()
    is_blind = search.has_data and not unblind
    n_processes, n_cells = len(search.processes), sample.shape[1] * STACK_BINS
    sums = {channel: Histograms.empty(n_processes, n_cells) for channel in search.channels}
    fixed_bins = _fixed_signal_bins(search) if is_blind else {}
    fixed_sums = {channel: Histograms.empty(n_processes, bins.n_bins) for channel, bins in fixed_bins.items()}
    for batches in stream:
        for channel, batch in batches.items():
            sums[channel].fill(batch, lambda scores: score_cells(scores, edges))
            if channel in fixed_bins:
                fixed_sums[channel].fill(batch, fixed_bins[channel])

    sidebands = visible_in_signal_regions(search, sums, SHARE_OF_SIDEBAND) if is_blind else {}
    in_own_bins = visible_in_signal_regions(search, sums | fixed_sums, SHARE_OF_SIDEBAND) if fixed_bins else {}
    fixed_sidebands = {}
    for channel, bins in fixed_bins.items():
        fixed_sidebands[channel.name] = FixedSideband(list(bins.edges), bins.overflow, in_own_bins[channel].tolist())

    # While blind, the data of these bins are judged with all other plots, and shown in distributions.json alone.
    data = np.sum([channel_sums.data for channel_sums in sums.values()], axis=0)
    return ScoreStacks(
        yields=np.sum([channel_sums.yields for channel_sums in sums.values()], axis=0).tolist(),
        variances=np.sum([channel_sums.variances for channel_sums in sums.values()], axis=0).tolist(),
        data=masked(data, np.full(len(data), unblind)) if search.has_data else None,
        edges=edges,
        sidebands={channel.name: is_in_sideband.tolist() for channel, is_in_sideband in sidebands.items()},
        fixed_sidebands=fixed_sidebands,
    )


def _fixed_signal_bins(search: Search) -> dict[Channel, FixedBins]:
    found = {}
    for channel in search.channels:
        region = search.region(channel)
        if region.kind == "signal" and region.edges:
            found[channel] = FixedBins(tuple(region.edges), region.overflow)
    return found
