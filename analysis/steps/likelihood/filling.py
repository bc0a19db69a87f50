"""Fill many binnings in one pass over the events."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from analysis.binning.fixed_bins import FixedBins
from analysis.steps.likelihood.histograms import Histograms
from analysis.steps.likelihood.search import AnyBins, Search
from analysis.steps.scoring.batches import Batch, Channel

MAX_SUMS = 40_000_000
"""The sums of weights that one pass may hold: 320 MB."""

Stream = Iterable[Mapping[Channel, Batch]]
Binning = Mapping[Channel, AnyBins]
Binnings = Sequence[Binning]


def fill_together(
    search: Search, binnings: Binnings, stream: Stream, with_terms: bool = True
) -> list[dict[Channel, Histograms]]:
    """Return the sums of weights in each binning, from one pass over the events in `stream`.

    A binning has the bins of those channels that it is to fill. Without `with_terms`, a polynomial is filled only at
    the predicted values of its parameters.
    """
    filled = [_empty_histograms(search, binning, with_terms) for binning in binnings]
    for batches in stream:
        for channel, batch in batches.items():
            for binning, histograms in zip(binnings, filled, strict=True):
                bins = binning.get(channel)
                if bins:
                    assign = bins if isinstance(bins, FixedBins) else bins.predict
                    histograms[channel].fill(batch, assign)

    for histograms in filled:
        _take_ready_histograms(search, histograms)
    return filled


def fill_each(search: Search, binnings: Binnings, stream: Callable[[], Stream]) -> Iterator[dict[Channel, Histograms]]:
    """Yield the sums of weights in one binning after the other.

    Each call of `stream` starts a pass over the events. Only an analysis too large for memory needs more than one.
    """
    for group in _groups_that_fit_in_memory(search, binnings):
        filled = fill_together(search, group, stream())
        while filled:
            yield filled.pop(0)  # so that its memory is freed once the caller is done with it


def _empty_histograms(search: Search, binning: Binning, with_terms: bool) -> dict[Channel, Histograms]:
    n_terms = search.rows.n_terms if with_terms else {}
    n_processes = len(search.processes)
    histograms = {}
    for channel, bins in binning.items():
        histograms[channel] = Histograms.empty(n_processes, bins.n_bins, n_terms)
    return histograms


def _take_ready_histograms(search: Search, histograms: Mapping[Channel, Histograms]) -> None:
    """Put in the histograms that are given for some processes, in place of their events."""
    for channel, sums in histograms.items():
        for process, ready in search.ready_histograms(channel).items():
            sums.take_ready(search.processes.index(process), ready)


def _groups_that_fit_in_memory(search: Search, binnings: Binnings) -> list[list[Binning]]:
    """Split the binnings, in their order, into groups of at most `MAX_SUMS` sums. A larger binning is alone."""
    # Each process has a yield and a variance, and for both sides of each shape a change and its noise.
    n_shapes = len(search.unedited_nuisances.shapes)
    sums_per_bin = len(search.processes) * (2 + 4 * n_shapes)
    for n_terms in search.rows.n_terms.values():  # each term has a covariance with every other
        sums_per_bin += n_terms * (1 + n_terms + 4 * n_shapes)

    groups: list[list[Binning]] = []
    sums_left = 0
    for binning in binnings:
        n_bins = sum(bins.n_bins for bins in binning.values())
        n_sums = sums_per_bin * n_bins
        if n_sums > sums_left:
            groups.append([])
            sums_left = MAX_SUMS
        groups[-1].append(binning)
        sums_left -= n_sums
    return groups
