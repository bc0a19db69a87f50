"""Fill many binnings in one pass over the events."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from analysis.binning.fixed_bins import FixedBins
from analysis.steps.likelihood.histograms import Histograms
from analysis.steps.likelihood.search import AnyBins, Search
from analysis.steps.scoring.batches import Batch, Channel

MAX_SUMS = 40_000_000
"""The sums of weights that one pass may hold: 320 MB."""

Stream = Iterable[Mapping[Channel, Batch]]
Binnings = Sequence[Mapping[Channel, AnyBins]]


def fill_together(search: Search, binnings: Binnings, stream: Stream) -> list[dict[Channel, Histograms]]:
    """The sums of weights in each binning, from one pass.

    Args:
        search: The search.
        binnings: Each has the bins of the channels to fill.
        stream: The events.
    """
    n_processes = len(search.processes)
    filled = [{c: Histograms.empty(n_processes, each.n_bins) for c, each in bins.items()} for bins in binnings]
    for batches in stream:
        for channel, batch in batches.items():
            for bins, histograms in zip(binnings, filled, strict=True):
                if own := bins.get(channel):
                    histograms[channel].fill(batch, own if isinstance(own, FixedBins) else own.predict)
    for histograms in filled:
        for channel, sums in histograms.items():
            for process, ready in search.region(channel).histograms_in(channel.era).items():
                sums.take_ready(search.processes.index(process), ready)
    return filled


def fill_each(search: Search, binnings: Binnings, stream: Callable[[], Stream]) -> Iterator[dict[Channel, Histograms]]:
    """The same, one binning after the other. Only an analysis too large for memory needs more than one pass.

    Args:
        search: The search.
        binnings: Each has the bins of all channels.
        stream: Starts a pass over the events.
    """
    sums_a_bin = len(search.processes) * (2 + 4 * len(search.unedited_nuisances.shapes))
    groups: list[list[Mapping[Channel, AnyBins]]] = []
    room = 0
    for bins in binnings:
        size = sums_a_bin * sum(each.n_bins for each in bins.values())
        if size > room:
            groups.append([])
            room = MAX_SUMS
        groups[-1].append(bins)
        room -= size
    for group in groups:
        filled = fill_together(search, group, stream())
        while filled:
            yield filled.pop(0)
