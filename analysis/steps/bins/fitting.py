"""Fit the bins of all channels on a sample."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.binning.base import Binning
from analysis.binning.bins import Bins
from analysis.binning.joint import BinnedChannel, Changes, OpenChannel, joint_partitions
from analysis.binning.partition import Partition, guarded
from analysis.binning.registry import make_binning
from analysis.binning.sample import ScoredEvents, require_probabilities
from analysis.steps.likelihood.filling import MAX_SUMS
from analysis.steps.likelihood.guarding import fill, naming, nominal_arrays
from analysis.steps.likelihood.histograms import Histograms
from analysis.steps.likelihood.search import AnyBins, Search
from analysis.steps.scoring.batches import Channel, ChannelBatches, batches_of

FISHER = "fisher"


class OwnBinning(NamedTuple):
    """The method and k of a channel that does not follow the others'. None follows them all the same."""

    method: str | type[Binning] | None
    k: int | None


class _Learned(NamedTuple):
    estimator: Binning
    is_fisher: bool
    events: ScoredEvents
    ks: dict[int, int]  # for each k of the analysis, this channel's


def fit_bins(
    search: Search,
    sample: ChannelBatches,
    method: str | type[Binning],
    ks: Sequence[int],
    signal_scores: Sequence[int],
    seed: int = 0,
    own: Mapping[Channel, OwnBinning | AnyBins] | None = None,
) -> dict[int, dict[Channel, AnyBins]]:
    """For each k the bins of each channel. A channel with fewer than k events is asked for that many.

    Args:
        search: The likelihood.
        sample: The simulated events of the channels of the fit.
        method: The name of a method, or its class.
        ks: The numbers of bins asked for.
        signal_scores: The signal-like score columns.
        seed: Added to the configured one.
        own: The channels with a method or k of their own, or with bins that stay as they are.
    """
    own, options = own or {}, {"signal": search.signals, "random_state": search.config.binning.seed + seed}
    fixed = {channel: each for channel, each in own.items() if isinstance(each, AnyBins) and channel in sample}
    learned = {}
    for channel in (channel for channel in sample if channel not in fixed):
        choice = given if isinstance(given := own.get(channel), OwnBinning) else OwnBinning(None, None)
        with naming(search, channel):
            events = ScoredEvents.checked(*nominal_arrays(sample[channel]), search.signals)
        estimator = make_binning(choice.method or method, signal_scores=list(signal_scores), **options)
        possible = {k: min(choice.k or k, len(events.process)) for k in ks}
        learned[channel] = _Learned(estimator, (choice.method or method) == FISHER, events, possible)

    proposed = dict(_fisher_partitions(search, sample, learned, fixed))
    for channel, each in learned.items():
        if channel not in proposed:
            with naming(search, channel):
                proposed[channel] = each.estimator.partitions(each.ks.values(), each.events)
    fitted = {}
    for k in ks:
        partitions = [proposed[channel][each.ks[k]] for channel, each in learned.items()]
        found = fixed | dict(zip(learned, guarded(partitions) if partitions else [], strict=True))
        fitted[k] = {channel: found[channel] for channel in sample}
    return fitted


def _fisher_partitions(
    search: Search, sample: ChannelBatches, learned: Mapping[Channel, _Learned], fixed: Mapping[Channel, AnyBins]
) -> Iterator[tuple[Channel, dict[int, Partition]]]:
    """Those of the channels that `fisher` bins for a signal; the others of the fit count for what they measure."""
    if not any(each.is_fisher for each in learned.values()):
        return
    together = [(list(learned), list(fixed))] if search.config.binning.joint else [([each], []) for each in learned]
    for channels, with_bins in together:
        present = [
            processes
            for processes in search.strengths
            if any(_has_weight(learned[channel].events, processes) for channel in channels)
        ]
        if not present:
            continue
        opened = [_opened(search, channel, learned[channel]) for channel in channels]
        filled = _filled(search, sample, {channel: fixed[channel] for channel in with_bins})
        binned = [_binned(search, channel, fixed[channel], sums) for channel, sums in filled.items()]
        shapes = partial(_shapes_in_cells, search, sample, channels)
        found = joint_partitions(opened, binned, shapes, present, search.config.fit.mc_statistics)
        for channel, asked, partitions in zip(channels, opened, found, strict=True):
            estimator, is_fisher, events, _ = learned[channel]
            if is_fisher:
                modelled = [estimator.with_variance_model(partition, events) for partition in partitions]
                yield channel, dict(zip(asked.ks, modelled, strict=True))


def _has_weight(events: ScoredEvents, processes: Sequence[int]) -> bool:
    return bool(events.weight[np.isin(events.process, processes)].any())


def _opened(search: Search, channel: Channel, learned: _Learned) -> OpenChannel:
    with naming(search, channel):
        ks = learned.estimator.checked_ks(learned.ks.values(), learned.events)
        require_probabilities(learned.events.scores)
    model, rates = learned.estimator.densities(learned.events), search.unedited_nuisances.rate_changes(channel)
    return OpenChannel(learned.events, model, ks if learned.is_fisher else [], rates)


def _binned(search: Search, channel: Channel, bins: AnyBins, sums: Histograms) -> BinnedChannel:
    rates = search.unedited_nuisances.rate_changes(channel)
    return BinnedChannel(sums.yields, sums.variances, bins.centres, rates, _changes(search, channel, sums))


def _shapes_in_cells(
    search: Search, sample: ChannelBatches, channels: Sequence[Channel], cells: Sequence[Bins]
) -> Iterator[Changes]:
    """A pass over the variations fills as many channels as the memory allows."""
    if not search.unedited_nuisances.shapes:
        yield from ({} for _ in channels)
        return
    size = 4 * len(search.unedited_nuisances.shapes) * len(search.processes) * max(each.n_bins for each in cells)
    step = max(MAX_SUMS // size, 1)
    for start in range(0, len(channels), step):
        bins = dict(zip(channels[start : start + step], cells[start : start + step], strict=True))
        yield from (_changes(search, channel, sums) for channel, sums in _filled(search, sample, bins).items())


def _filled(search: Search, sample: ChannelBatches, bins: Mapping[Channel, AnyBins]) -> dict[Channel, Histograms]:
    return fill(search, bins, batches_of({channel: sample[channel] for channel in bins})) if bins else {}


def _changes(search: Search, channel: Channel, sums: Histograms) -> dict[str, NDArray]:
    shapes = search.unedited_nuisances.shapes_in(channel, sums)
    return {name: (shape.up - shape.down) / 2 for name, shape in shapes.items()}
