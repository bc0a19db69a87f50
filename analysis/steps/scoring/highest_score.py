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
    """Return the cell of each event: the bins between the `edges` for the first class, then for the second, and so on.

    An event counts in the class of its highest score, and in the bin of that score.
    """
    n_bins = len(edges) - 1
    best_class = scores.argmax(axis=1)
    score_bin = np.searchsorted(edges[1:-1], scores.max(axis=1), side="right")
    return best_class * n_bins + score_bin


def score_stacks(
    search: Search, stream: Iterable[Mapping[Channel, Batch]], sample: NDArray[np.float32], unblind: bool
) -> ScoreStacks:
    """Return histograms of the highest score in each class, summed over the channels.

    Args:
        search: The processes, the channels and the blinding.
        stream: The events.
        sample: Scores that fix the range.
        unblind: Whether the data are shown.
    """
    highest = sample.max(1).astype(float)
    edges = np.histogram_bin_edges(highest, STACK_BINS).tolist()
    is_blind = search.has_data and not unblind
    n_processes = len(search.processes)
    n_cells = sample.shape[1] * STACK_BINS
    sums = {channel: Histograms.empty(n_processes, n_cells) for channel in search.channels}
    fixed_bins = _fixed_signal_bins(search) if is_blind else {}
    fixed_sums = {channel: Histograms.empty(n_processes, bins.n_bins) for channel, bins in fixed_bins.items()}
    for batches in stream:
        for channel, batch in batches.items():
            sums[channel].fill(batch, lambda scores: score_cells(scores, edges))
            if channel in fixed_bins:
                fixed_sums[channel].fill(batch, fixed_bins[channel])

    sidebands = _sidebands(search, sums) if is_blind else {}
    fixed_sidebands = {}
    if fixed_bins:
        is_visible = _sidebands(search, sums | fixed_sums)
        for channel, bins in fixed_bins.items():
            fixed_sidebands[channel.name] = FixedSideband(list(bins.edges), bins.overflow, is_visible[channel].tolist())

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


def _sidebands(search: Search, sums: Mapping[Channel, Histograms]) -> dict[Channel, NDArray[np.bool_]]:
    """Return which bins of each signal region the control plots may take collisions from.

    With a polynomial there are none. An interference may cancel in a bin, and yet show in a plot of its events.
    """
    if not search.rows.polynomials:
        return visible_in_signal_regions(search, sums, SHARE_OF_SIDEBAND)
    searched = [channel for channel in sums if search.region(channel).kind == "signal"]
    return {channel: np.zeros(len(sums[channel].data), bool) for channel in searched}


def _fixed_signal_bins(search: Search) -> dict[Channel, FixedBins]:
    """Return the bins of those signal regions that have fixed edges."""
    fixed_bins = {}
    for channel in search.channels:
        region = search.region(channel)
        if region.kind == "signal" and region.edges:
            fixed_bins[channel] = FixedBins(tuple(region.edges), region.overflow)
    return fixed_bins
