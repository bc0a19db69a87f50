"""The shape uncertainties that matter most, for the hundreds of fits of the bias test and the scan."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from analysis.events.variations import uncertainty_of
from analysis.steps.likelihood.histograms import Histograms
from analysis.steps.likelihood.search import Search
from analysis.steps.scoring.batches import Batch, Channel, ChannelBatches, OnDemand, batches_of, direction_names

SLICES = 5  # of the signal's score, each with an equal share of the signal


def leading_shapes(
    search: Search, sample: ChannelBatches, signal_scores: Sequence[int], max_templates: int
) -> list[str] | None:
    """Return the uncertainties that move the signal strength most, as many as there is room for; None for all.

    Args:
        search: The likelihood.
        sample: The simulated events.
        signal_scores: The signal-like score columns.
        max_templates: The most directions x processes x channels.
    """
    directions = direction_names(sample)
    room = max_templates // (len(search.processes) * len(sample))  # for so many directions
    if len(directions) <= room:
        return None

    n_directions = Counter(map(uncertainty_of, directions))
    impacts = _squared_impacts(search, sample, list(signal_scores))
    kept = []
    for uncertainty in sorted(n_directions, key=lambda name: -impacts[name]):
        if n_directions[uncertainty] <= room:
            kept.append(uncertainty)
            room -= n_directions[uncertainty]
    return kept


def with_shapes(sample: ChannelBatches, uncertainties: Collection[str]) -> ChannelBatches:
    """Return the same events, with the directions of only these uncertainties."""

    def with_fewer_directions(batch: Batch) -> Batch:
        directions = [direction for direction in batch.varied if uncertainty_of(direction) in uncertainties]
        return replace(batch, varied=OnDemand(directions, batch.varied.__getitem__))

    reduced = {}
    for channel, batches in sample.items():
        reduced[channel] = [with_fewer_directions(batch) for batch in batches]
    return reduced


def _squared_impacts(search: Search, sample: ChannelBatches, signal_scores: list[int]) -> dict[str, float]:
    """Return by how much each uncertainty moves the signal strength, squared and up to a common factor.

    This is to first order, in a fit to a few slices of the signal's score with the signal at its limit. Such a fit
    weighs the events of a slice with S / V, for a signal S and a background of variance V.
    """
    information = 0.0  # the sum of S^2 / V, which is 1 / variance of the signal strength
    shifts: dict[str, NDArray] = {}  # of the weighted events, by direction, for each process
    for sums in _fill_slices(search, sample, signal_scores).values():
        signal = sums.yields[search.is_signal].sum(axis=0)
        background, mc_variance = search.background(sums)
        variance = background + mc_variance
        weight = np.divide(signal, variance, out=np.zeros(SLICES), where=variance > 0)
        information += weight @ signal
        for direction, change in sums.change.items():
            shifts[direction] = shifts.get(direction, 0.0) + change @ weight

    limit = 2 / np.sqrt(information)  # about two standard deviations
    strengths = np.where(search.is_signal, limit, 1.0)
    impacts: dict[str, float] = {}
    for direction, shift in shifts.items():
        uncertainty = uncertainty_of(direction)
        impacts[uncertainty] = impacts.get(uncertainty, 0.0) + float(shift @ strengths) ** 2
    return impacts


def _fill_slices(search: Search, sample: ChannelBatches, signal_scores: list[int]) -> dict[Channel, Histograms]:
    """Return the sums of weights of each channel in slices of the signal's score, with all variations."""

    def signal_score(scores: NDArray[np.float32]) -> NDArray[np.float32]:
        return scores[:, signal_scores].sum(axis=1)

    of_signal_events = []
    for batches in sample.values():
        for batch in batches:
            is_signal = search.is_signal[batch.nominal.process]
            of_signal_events.append(signal_score(batch.nominal.scores[is_signal]))
    edges = np.quantile(np.concatenate(of_signal_events), np.arange(1, SLICES) / SLICES)

    def slice_of(scores: NDArray[np.float32]) -> NDArray[np.intp]:
        return np.searchsorted(edges, signal_score(scores))

    sums = {channel: Histograms.empty(len(search.processes), SLICES) for channel in sample}
    for by_channel in batches_of(sample):
        for channel, batch in by_channel.items():
            sums[channel].fill(batch, slice_of)
    return sums
