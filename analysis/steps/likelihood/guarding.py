"""Fill the bins of every channel, and guard them again."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from analysis.binning.bins import Bins
from analysis.binning.merging import guard_channels, require_positive_background
from analysis.binning.sample import leading_columns
from analysis.errors import AnalysisError
from analysis.steps.likelihood.filling import fill_together
from analysis.steps.likelihood.histograms import Histograms
from analysis.steps.likelihood.search import AnyBins, Filled, Search
from analysis.steps.scoring.batches import Batch, Channel, ChannelBatches, Scored


def nominal_arrays(batches: Iterable[Batch]) -> tuple[NDArray[np.float32], NDArray[np.intp], NDArray[np.float64]]:
    """The scores, processes and weights of all these events."""
    events = Scored.joined([batch.nominal for batch in batches])
    return events.scores, events.process, events.weight


def signal_columns(sample: ChannelBatches, is_signal: NDArray[np.bool_]) -> list[int]:
    """The score columns in which a signal ranks highest. Measured, as another network has its own order."""
    return leading_columns([batch.nominal for batches in sample.values() for batch in batches], is_signal)


@contextlib.contextmanager
def naming(search: Search, channel: Channel) -> Iterator[None]:
    """Puts the configuration and the channel before the message of an error."""
    try:
        yield
    except AnalysisError as error:
        raise AnalysisError(f"{search.config.path}: channel {channel.name!r}: {error}") from error


def fill(
    search: Search, bins: Mapping[Channel, AnyBins], stream: Iterable[Mapping[Channel, Batch]]
) -> dict[Channel, Histograms]:
    """The sums of weights in one binning."""
    return fill_together(search, [bins], stream)[0]


def guard_again(
    search: Search, bins: Mapping[Channel, AnyBins], histograms: Mapping[Channel, Histograms]
) -> dict[Channel, Filled]:
    """The bins and their sums, once the guard has seen these sums: other events than fitted the bins may starve one."""
    filled = {channel: Filled(histograms[channel], each) for channel, each in bins.items()}
    learned = {channel: each for channel, each in bins.items() if isinstance(each, Bins)}
    sums = {channel: search.bin_sums(filled[channel]) for channel in learned}
    for channel, each in sums.items():
        with naming(search, channel):
            require_positive_background(each.background)
    for group in filter(None, search.binned_together(learned)):
        for channel, mapping in zip(group, guard_channels([sums[each] for each in group]), strict=True):
            filled[channel] = Filled(histograms[channel].merged(mapping), learned[channel].merged(mapping))
    return filled
