"""Backgrounds by the ABCD method: the yields from which the fit of their free factors starts."""

from collections.abc import Sequence

import numpy as np

from analysis.config import Analysis
from analysis.config.histograms import Counts, ReadyHistogram
from analysis.steps.bins.regions import fixed_bins
from analysis.steps.likelihood.guarding import fill
from analysis.steps.likelihood.search import Search
from analysis.steps.scoring.batches import Channel
from analysis.steps.scoring.datasets import ScoredDatasets

FEWEST_EVENTS = 0.5  # in a bin of B, C or D; a factor cannot move a yield of zero


def search_with_estimates(config: Analysis, channels: Sequence[Channel], events: ScoredDatasets) -> Search:
    """Return the analysis in some channels, with its ABCD backgrounds as ready histograms.

    In B, C and D such a background is the data minus all others, and in A it is B x C / D. It has no errors, since the
    fit of its free factors finds them.

    Args:
        config: The keys that define the likelihood.
        channels: Those that the selection has filled.
        events: The simulation, and the collisions if the analysis has such a background.
    """
    search = Search(config, channels)
    if not config.abcd_channels:
        return search
    control = [channel for channel in channels if channel.category in config.abcd_channels]
    control = [channel for channel in control if search.region(channel).control]
    bins = {channel: fixed_bins(search.region(channel)) for channel in control}
    histograms = fill(search, bins, events.nominal_stream(control))

    estimates: dict[Channel, dict[str, ReadyHistogram]] = {}
    for row, (name, process) in enumerate(config.processes.items()):
        if not process.abcd:
            continue
        for era in config.all_eras:
            a, b, c, d = (Channel(era, category) for category in process.abcd.channels)
            yields = {}
            for channel in (b, c, d):
                sums = histograms[channel]
                background, _ = search.background(sums)
                others = background - sums.yields[row]  # its own simulation may serve the training
                yields[channel] = np.maximum(sums.data - others, FEWEST_EVENTS)
            yields[a] = yields[b] * yields[c] / yields[d]
            for channel, estimate in yields.items():
                histogram = ReadyHistogram(nominal=Counts(yields=estimate.tolist()))
                estimates.setdefault(channel, {})[name] = histogram
    return Search(config, channels, estimates)
