"""The shape uncertainties that matter most, for the hundreds of fits of the bias test and the scan."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from analysis.events.variations import uncertainty_of
from analysis.steps.likelihood.histograms import Histograms
from analysis.steps.likelihood.search import Search
from analysis.steps.scoring.batches import ChannelBatches, OnDemand, batches_of

SLICES = 5  # of the signal's score, each with an equal share of the signal


def leading_shapes(
    search: Search, sample: ChannelBatches, signal_scores: Sequence[int], max_templates: int
) -> list[str] | None:
    """The uncertainties that move the signal strength most, as many as fit; None if all do.

    Args:
        search: The likelihood.
        sample: The simulated events.
        signal_scores: The signal-like score columns.
        max_templates: The most directions x processes x channels.
    """
    directions = dict.fromkeys(name for batches in sample.values() for batch in batches for name in batch.varied)
    room, sizes = max_templates // (len(search.processes) * len(sample)), Counter(map(uncertainty_of, directions))
    if len(directions) <= room:
        return None
    impacts, kept = _squared_impacts(search, sample, list(signal_scores)), []
    for name in sorted(sizes, key=lambda name: -impacts[name]):
        if sizes[name] <= room:
            kept.append(name)
            room -= sizes[name]
    return kept


def with_shapes(sample: ChannelBatches, names: Collection[str]) -> ChannelBatches:
    """The same events, with the directions of only some uncertainties.

    Args:
        sample: The simulated events.
        names: The uncertainties to keep.
    """
    return {
        channel: [
            replace(
                each, varied=OnDemand((d for d in each.varied if uncertainty_of(d) in names), each.varied.__getitem__)
            )
            for each in batches
        ]
        for channel, batches in sample.items()
    }


def _squared_impacts(search: Search, sample: ChannelBatches, columns: list[int]) -> dict[str, float]:
    """To first order, on a fit to a few slices of the signal's score with the signal at its limit."""
    nominal = [batch.nominal for batches in sample.values() for batch in batches]
    of_signal = np.concatenate([each.scores[search.is_signal[each.process]][:, columns].sum(1) for each in nominal])
    edges = np.quantile(of_signal, np.arange(1, SLICES) / SLICES)

    def slice_of(scores: NDArray[np.float32]) -> NDArray[np.intp]:
        return np.searchsorted(edges, scores[:, columns].sum(1))

    sums = {channel: Histograms.empty(len(search.processes), SLICES) for channel in sample}
    for batches in batches_of(sample):
        for channel, batch in batches.items():
            sums[channel].fill(batch, slice_of)

    information = 0.0
    shifts: dict[str, NDArray] = {}
    for each in sums.values():
        signal, variance = each.yields[search.is_signal].sum(0), np.add(*search.background(each))
        weight = np.divide(signal, variance, out=np.zeros(SLICES), where=variance > 0)
        information += weight @ signal
        for direction, change in each.change.items():
            shifts[direction] = shifts.get(direction, 0.0) + change @ weight
    strengths = np.where(search.is_signal, 2 / np.sqrt(information), 1.0)
    impacts: dict[str, float] = {}
    for direction, shift in shifts.items():
        impacts[uncertainty_of(direction)] = impacts.get(uncertainty_of(direction), 0.0) + float(shift @ strengths) ** 2
    return impacts
