"""Fill the bins of every channel, and guard them again."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from analysis.binning.bins import Bins
from analysis.binning.merging import guard_channels
from analysis.binning.sample import leading_columns
from analysis.errors import AnalysisError
from analysis.study.filling import fill_together
from analysis.study.histograms import Histograms
from analysis.study.model import AnyBins, Filled, Search
from analysis.study.scored import Batch, Channel, ChannelBatches, Scored

Arrays = tuple[NDArray[np.float32], NDArray[np.intp], NDArray[np.float64]]


def nominal_arrays(batches: Iterable[Batch]) -> Arrays:
    """The scores, processes and weights of all these events."""
    events = Scored.joined([batch.nominal for batch in batches])
    return events.scores, events.process, events.weight


def signal_columns(sample: ChannelBatches, is_signal: NDArray[np.bool_]) -> list[int]:
    """The score columns in which a signal ranks highest. Measured, as another network has its own order."""
    sums, totals = np.zeros((1, len(is_signal))), np.zeros(len(is_signal))
    for events in (batch.nominal for batches in sample.values() for batch in batches):
        size = np.abs(events.weight)
        totals = totals + np.bincount(events.process, size, len(is_signal))
        sums = sums + np.array([np.bincount(events.process, size * s, len(is_signal)) for s in events.scores.T])
    return leading_columns(sums, totals, is_signal)


@contextlib.contextmanager
def naming(model: Search, channel: Channel) -> Iterator[None]:
    try:
        yield
    except AnalysisError as error:
        raise AnalysisError(f"{model.config.path}: channel {channel.name!r}: {error}") from error


def fill(
    model: Search, bins: Mapping[Channel, AnyBins], stream: Iterable[Mapping[Channel, Batch]]
) -> dict[Channel, Histograms]:
    return fill_together(model, [bins], stream)[0]


def guard_again(
    model: Search, bins: Mapping[Channel, AnyBins], histograms: Mapping[Channel, Histograms]
) -> dict[Channel, Filled]:
    """The bins and their sums, once the guard has seen these sums: other events than fitted the bins may starve one."""
    filled = {channel: Filled(histograms[channel], each) for channel, each in bins.items()}
    learned = {channel: each for channel, each in bins.items() if isinstance(each, Bins)}
    sums = {channel: model.bin_sums(filled[channel]) for channel in learned}
    for channel, each in sums.items():
        if (total := each.background.sum()) <= 0:
            with naming(model, channel):
                raise AnalysisError(f"the total background is {total:.4g}; bins need a positive one")
    for group in filter(None, model.binned_together(learned)):
        for channel, mapping in zip(group, guard_channels([sums[each] for each in group]), strict=True):
            filled[channel] = Filled(histograms[channel].merged(mapping), learned[channel].merged(mapping))
    return filled
