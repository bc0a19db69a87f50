"""Fit the bins of all channels on a sample."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.binning.base import Binning
from analysis.binning.bins import Bins
from analysis.binning.joint import BinnedChannel, Changes, OpenChannel, joint_partitions
from analysis.binning.measuring import measuring_partitions
from analysis.binning.partition import Partition, guarded
from analysis.binning.registry import make_binning
from analysis.binning.sample import ScoredEvents, require_probabilities
from analysis.steps.bins.eras import Pools, pooled_events, pools_of_eras
from analysis.steps.bins.measuring import ratios_in_training, term_densities
from analysis.steps.likelihood.filling import MAX_SUMS, fill_each, fill_together
from analysis.steps.likelihood.guarding import guard_again, naming, nominal_arrays, sharing_bins
from analysis.steps.likelihood.histograms import Histograms
from analysis.steps.likelihood.search import AnyBins, Search
from analysis.steps.scoring.batches import Batch, Channel, ChannelBatches, batches_of

FISHER = "fisher"

Partitions = dict[Channel, dict[int, Partition]]
"""The partitions of each channel, by the number of bins that it asks for."""


class OwnBinning(NamedTuple):
    """The method and k that a channel asks for. Where one is None, the channel follows the analysis."""

    method: str | type[Binning] | None
    k: int | None


class _Learned(NamedTuple):
    """A channel whose bins are to be learned, with its method and its events."""

    estimator: Binning
    is_fisher: bool
    events: ScoredEvents
    signal_scores: Sequence[int]
    ks: dict[int, int]  # for each k of the analysis, this channel's


def fit_bins(
    search: Search,
    sample: ChannelBatches,
    method: str | type[Binning],
    ks: Sequence[int],
    signal_scores: Sequence[int],
    seed: int = 0,
    choices: Mapping[Channel, OwnBinning | AnyBins] | None = None,
) -> dict[int, dict[Channel, AnyBins]]:
    """Return for each k the bins of each channel. A channel with fewer than k events is asked for that many.

    Args:
        search: The likelihood.
        sample: The simulated events of the channels of the fit.
        method: The name of a method, or its class.
        ks: The numbers of bins asked for.
        signal_scores: The signal-like score columns.
        seed: Added to the configured one.
        choices: The channels with a method or k of their own, or with bins that stay as they are.
    """
    choices = choices or {}
    fixed = {}
    for channel, choice in choices.items():
        if channel in sample and not isinstance(choice, OwnBinning):
            fixed[channel] = choice

    def learners(events_by_channel: ChannelBatches) -> dict[Channel, _Learned]:
        learned = {}
        for channel, batches in events_by_channel.items():
            choice = choices.get(channel, OwnBinning(method=None, k=None))
            if isinstance(choice, OwnBinning):
                choice = OwnBinning(choice.method or method, choice.k)
                learned[channel] = _learner(search, channel, batches, choice, ks, signal_scores, seed)
        return learned

    learned = learners(sample)
    pools = pools_of_eras(search, learned)
    shares_bins = len(pools) < len(learned)
    if shares_bins:
        pooled_sample = pooled_events(sample, pools)
        pooled = _unguarded(search, pooled_sample, learners(pooled_sample), fixed, ks)
        unguarded = [_for_each_era(partitions, pools, learned) for partitions in pooled]
    else:
        unguarded = _unguarded(search, sample, learned, fixed, ks)

    if shares_bins or (search.config.parameters and learned):
        final = _filled_and_guarded(search, sample, unguarded, fixed)
    else:
        final = [dict(zip(learned, guarded(list(partitions.values())), strict=True)) for partitions in unguarded]

    bins_by_k = {}
    for k, learned_bins in zip(ks, final, strict=True):
        bins = fixed | learned_bins
        bins_by_k[k] = {channel: bins[channel] for channel in sample}
    return bins_by_k


def _learner(
    search: Search,
    channel: Channel,
    batches: Sequence[Batch],
    choice: OwnBinning,
    ks: Sequence[int],
    signal_scores: Sequence[int],
    seed: int,
) -> _Learned:
    """Return a channel with its events and with the method that the `choice` names."""
    assert choice.method
    with naming(search, channel):
        events = ScoredEvents.checked(*nominal_arrays(batches), search.signals)
    estimator = make_binning(
        choice.method,
        signal_scores=list(signal_scores),
        signal=search.signals,
        random_state=search.config.binning.seed + seed,
    )
    channel_ks = {k: min(choice.k or k, len(events.process)) for k in ks}
    return _Learned(estimator, choice.method == FISHER, events, signal_scores, channel_ks)


def _unguarded(
    search: Search,
    sample: ChannelBatches,
    learned: Mapping[Channel, _Learned],
    fixed: Mapping[Channel, AnyBins],
    ks: Sequence[int],
) -> list[dict[Channel, Partition]]:
    """Return for each k of the analysis the partition of each learned channel."""
    proposed = _proposed_partitions(search, sample, learned, fixed)
    by_k = []
    for k in ks:
        by_k.append({channel: proposed[channel][learner.ks[k]] for channel, learner in learned.items()})
    return by_k


def _for_each_era(
    pooled: Mapping[Channel, Partition], pools: Pools, learned: Mapping[Channel, _Learned]
) -> dict[Channel, Partition]:
    """Give each era the bins of its pool, with a model of the MC variances of its own simulation."""
    partitions = {}
    for first_era, eras in pools.items():
        for channel in eras:
            learner = learned[channel]
            partitions[channel] = learner.estimator.with_variance_model(pooled[first_era], learner.events)
    return partitions


def _filled_and_guarded(
    search: Search,
    sample: ChannelBatches,
    unguarded: Sequence[Mapping[Channel, Partition]],
    fixed: Mapping[Channel, AnyBins],
) -> list[dict[Channel, Bins]]:
    """Return for each set of partitions what `guarded` does, where the guard needs all terms or each era's sums."""
    binnings = []
    for partitions in unguarded:
        binnings.append({**fixed, **{channel: partition.bins for channel, partition in partitions.items()}})
    nominal = {channel: [Batch(batch.nominal) for batch in batches] for channel, batches in sample.items()}

    final = []
    for binning, histograms in zip(binnings, fill_each(search, binnings, partial(batches_of, nominal)), strict=True):
        filled = guard_again(search, binning, histograms)
        learned = {}
        for channel, of_channel in filled.items():
            if isinstance(of_channel.bins, Bins) and channel not in fixed:
                learned[channel] = of_channel.bins

        in_order: dict[Channel, Bins] = {}
        for eras in sharing_bins(learned):
            signal = np.sum([search.signal(filled[channel].histograms)[0] for channel in eras], axis=0)
            rank = signal.argsort(kind="stable").argsort()
            in_order |= {channel: learned[channel].merged(rank) for channel in eras}
        final.append(in_order)
    return final


def _proposed_partitions(
    search: Search, sample: ChannelBatches, learned: Mapping[Channel, _Learned], fixed: Mapping[Channel, AnyBins]
) -> Partitions:
    """Return what the methods propose for the learned channels, before the guard has seen it."""
    proposed: Partitions = {}
    if any(learner.is_fisher for learner in learned.values()):
        if search.config.binning.joint:
            proposed = _fisher_partitions(search, sample, learned, fixed)
        else:
            for channel, learner in learned.items():
                proposed |= _fisher_partitions(search, sample, {channel: learner}, fixed={})

    for channel, learner in learned.items():
        if channel not in proposed:
            with naming(search, channel):
                proposed[channel] = learner.estimator.partitions(learner.ks.values(), learner.events)
    return proposed


def _fisher_partitions(
    search: Search, sample: ChannelBatches, learned: Mapping[Channel, _Learned], fixed: Mapping[Channel, AnyBins]
) -> Partitions:
    """Return the partitions of the channels that `fisher` bins, chosen together; none if no channel has a signal.

    The channels with another method or with fixed bins count for what they measure.
    """
    strengths = []  # the signal processes of each signal strength that these channels have events of
    for processes in search.protected if search.config.parameters else search.strengths:
        if any(_has_weight(learner.events, processes) for learner in learned.values()):
            strengths.append(processes)
    if not strengths:
        return {}

    ratios = ratios_in_training(search, sample)
    open_channels = {}
    for channel, learner in learned.items():
        open_channels[channel] = _open_channel(search, channel, learner, sample[channel], ratios)
    fixed_sums = _fill_from_sample(search, sample, fixed, with_terms=True)
    binned_channels = [_binned_channel(search, channel, fixed[channel], sums) for channel, sums in fixed_sums.items()]
    shapes = partial(_shapes_in_cells, search, sample, list(learned))
    channels = list(open_channels.values()), binned_channels, shapes
    mc_statistics = search.config.fit.mc_statistics
    if search.config.parameters:
        seed = search.config.binning.seed
        partitions_by_channel = measuring_partitions(*channels, search.rows.dependence, mc_statistics, seed)
    else:
        partitions_by_channel = joint_partitions(*channels, strengths, mc_statistics)
    if partitions_by_channel is None:
        return {}

    proposed = {}
    for channel, partitions in zip(learned, partitions_by_channel, strict=True):
        learner = learned[channel]
        if learner.is_fisher:
            modelled = [learner.estimator.with_variance_model(partition, learner.events) for partition in partitions]
            proposed[channel] = dict(zip(open_channels[channel].ks, modelled, strict=True))
    return proposed


def _has_weight(events: ScoredEvents, processes: Sequence[int]) -> bool:
    """Return whether any event of these processes has a weight other than 0."""
    is_of_processes = np.isin(events.process, processes)
    return bool(events.weight[is_of_processes].any())


def _open_channel(
    search: Search, channel: Channel, learner: _Learned, batches: Sequence[Batch], ratios: Mapping[int, NDArray]
) -> OpenChannel:
    """Return a learned channel as `joint_partitions` takes it. One with another method asks for no partition."""
    estimator = learner.estimator
    with naming(search, channel):
        ks = estimator.checked_ks(learner.ks.values(), learner.events)
        require_probabilities(learner.events.scores)
    if search.config.parameters:
        densities = term_densities(
            search, batches, learner.events, ratios, learner.signal_scores, estimator.random_state
        )
    else:
        densities = estimator.densities(learner.events)
    return OpenChannel(learner.events, densities, ks if learner.is_fisher else [], _rate_changes(search, channel))


def _binned_channel(search: Search, channel: Channel, bins: AnyBins, sums: Histograms) -> BinnedChannel:
    """Return a channel with fixed bins as `joint_partitions` takes it."""
    yields = search.rows.yields(sums)
    variances = search.rows.stacked(sums.variances)
    shapes = _shape_changes(search, channel, sums)
    return BinnedChannel(yields, variances, bins.centres, _rate_changes(search, channel), shapes)


def _rate_changes(search: Search, channel: Channel) -> dict[str, NDArray]:
    """Return each rate parameter's relative change of each of the model's rows."""
    rates = search.unedited_nuisances.rate_changes(channel)
    return {name: changes[search.rows.processes] for name, changes in rates.items()}


def _shapes_in_cells(
    search: Search, sample: ChannelBatches, channels: Sequence[Channel], cells: Sequence[Bins]
) -> Iterator[Changes]:
    """Yield for each channel what the shape uncertainties change in its `cells`, which are fine bins.

    A pass over the variations fills as many channels as the memory allows.
    """
    n_shapes = len(search.unedited_nuisances.shapes)
    if not n_shapes:
        for _ in channels:
            yield {}
        return
    most_cells = max(bins.n_bins for bins in cells)
    sums_per_channel = 4 * n_shapes * len(search.processes) * most_cells  # two directions, with two sums each
    channels_per_pass = max(MAX_SUMS // sums_per_channel, 1)
    for start in range(0, len(channels), channels_per_pass):
        in_pass = slice(start, start + channels_per_pass)
        bins = dict(zip(channels[in_pass], cells[in_pass], strict=True))
        for channel, sums in _fill_from_sample(search, sample, bins, with_terms=False).items():
            yield _shape_changes(search, channel, sums)


def _fill_from_sample(
    search: Search, sample: ChannelBatches, bins: Mapping[Channel, AnyBins], with_terms: bool
) -> dict[Channel, Histograms]:
    """Return the sums of weights in the channels that `bins` names, with all variations."""
    if not bins:
        return {}
    events = {channel: sample[channel] for channel in bins}
    return fill_together(search, [bins], batches_of(events), with_terms)[0]


def _shape_changes(search: Search, channel: Channel, sums: Histograms) -> dict[str, NDArray]:
    """Return by how much one standard deviation of each shape uncertainty changes the prediction (rows x bins)."""
    shapes = search.unedited_nuisances.shapes_in(channel, sums)
    return {name: search.rows.stacked((shape.up - shape.down) / 2) for name, shape in shapes.items()}
