"""Fill the bins of every channel, and guard them again."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from analysis.binning.bins import Bins
from analysis.binning.merging import guard_channels, require_positive_background
from analysis.binning.sample import leading_columns
from analysis.errors import AnalysisError
from analysis.steps.likelihood.filling import fill_together
from analysis.steps.likelihood.histograms import Histograms
from analysis.steps.likelihood.search import AnyBins, Filled, Search, with_bins
from analysis.steps.scoring.batches import Batch, Channel, ChannelBatches, Scored


def nominal_arrays(batches: Iterable[Batch]) -> tuple[NDArray[np.float32], NDArray[np.intp], NDArray[np.float64]]:
    """Return the scores, processes and weights of all these events."""
    events = Scored.joined([replace(batch.nominal, terms=None) for batch in batches])
    return events.scores, events.process, events.weight


def signal_columns(sample: ChannelBatches, is_signal: NDArray[np.bool_]) -> list[int]:
    """Return the score columns in which a signal ranks highest. They are measured, as each network has its order."""
    events = []
    for batches in sample.values():
        events += [batch.nominal for batch in batches]
    return leading_columns(events, is_signal)


@contextlib.contextmanager
def naming(search: Search, channel: Channel) -> Iterator[None]:
    """Put the configuration and the channel before the message of an error that is raised in this context."""
    try:
        yield
    except AnalysisError as error:
        raise AnalysisError(f"{search.config.path}: channel {channel.name!r}: {error}") from error


def fill(
    search: Search, bins: Mapping[Channel, AnyBins], stream: Iterable[Mapping[Channel, Batch]]
) -> dict[Channel, Histograms]:
    """Return the sums of weights in the bins of each channel, from one pass over the events."""
    return fill_together(search, [bins], stream)[0]


def guard_again(
    search: Search, bins: Mapping[Channel, AnyBins], histograms: Mapping[Channel, Histograms]
) -> dict[Channel, Filled]:
    """Merge the learned bins that these sums leave starved, and return the final bins with their sums.

    The guard has seen only the events that fitted the bins, and other events may starve one.
    """
    filled = with_bins(histograms, bins)

    learned = {channel: channel_bins for channel, channel_bins in bins.items() if isinstance(channel_bins, Bins)}
    for channel in learned:
        background, _ = search.background(histograms[channel])
        with naming(search, channel):
            require_positive_background(background)

    for together in search.binned_together(bins):
        groups = sharing_bins({channel: learned[channel] for channel in together if channel in learned})
        of_fit = {channel: filled[channel] for channel in together}
        # The merges that one era needs may not be enough for the others.
        while groups and _merge_once(search, of_fit, groups):
            pass
        filled |= of_fit
    return filled


def sharing_bins(bins: Mapping[Channel, Bins]) -> list[list[Channel]]:
    """Return the channels in groups that have the very same rule, as the eras of a region may."""
    groups: dict[int, list[Channel]] = {}
    for channel, channel_bins in bins.items():
        groups.setdefault(id(channel_bins.rule), []).append(channel)
    return list(groups.values())


def _merge_once(search: Search, filled: dict[Channel, Filled], groups: Sequence[Sequence[Channel]]) -> bool:
    """Merge the bins of each group as its neediest channel asks. Return whether another channel asked otherwise."""
    channels = list(itertools.chain.from_iterable(groups))
    bin_sums = search.bin_sums(filled)
    mappings = dict(zip(channels, guard_channels([bin_sums[channel] for channel in channels]), strict=True))
    is_unsettled = False
    for group in groups:
        mapping = min((mappings[channel] for channel in group), key=np.max)
        merges = mapping.max() + 1 < len(mapping)
        for channel in group:
            is_unsettled |= merges and not np.array_equal(mappings[channel], mapping)
            bins = filled[channel].bins
            assert isinstance(bins, Bins)
            filled[channel] = Filled(filled[channel].histograms.merged(mapping), bins.merged(mapping))
    return is_unsettled
