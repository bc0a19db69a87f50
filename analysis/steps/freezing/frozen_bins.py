"""Frozen bins for the analysis as it is now."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from analysis.binning.bins import Bins
from analysis.binning.merging import effective_events, guard_channels
from analysis.config import Analysis
from analysis.errors import AnalysisError
from analysis.records.bins import ChannelBins, FittedBins
from analysis.records.regions import described
from analysis.steps.likelihood.guarding import fill, naming
from analysis.steps.likelihood.search import Filled, Search
from analysis.steps.scoring.batches import Channel
from analysis.steps.scoring.datasets import ScoredDatasets

TOLERANCE = 2.0
"""Frozen bins are never merged, so they pass with MC variances up to this many times what the guard allows."""


def reuse_bins(
    config: Analysis, frozen: FittedBins, processes: Sequence[str], simulation: ScoredDatasets
) -> FittedBins:
    """The frozen bins of each region that learns its bins; the others' come from the configuration.

    Args:
        config: The keys that define the likelihood.
        frozen: The bins as they were stored.
        processes: Those of the analysis at that time, in its order.
        simulation: All simulated events.
    """
    if simulation.classes != frozen.classes:
        raise AnalysisError(
            f"{config.where('frozen')}: the bins were frozen for the scores {', '.join(frozen.classes)}, "
            f"and now there are {', '.join(simulation.classes)}"
        )
    search = Search(config, simulation.channels)
    places = [processes.index(name) if name in processes else None for name in search.processes]
    learned = {}
    for channel in (channel for channel in search.channels if search.region(channel).is_learned):
        bins = _frozen_for(search, frozen, channel)
        learned[channel] = replace(bins, variance_model=bins.variance_model and bins.variance_model.renumbered(places))
    _require_safe(search, learned, simulation)
    channels = {
        channel.name: ChannelBins(*channel, learned.get(channel), **vars(described(search.region(channel))))
        for channel in search.channels
    }
    n_bins = sum(each.any_bins.n_bins for each in channels.values() if each.kind != "validation")
    return replace(
        frozen,
        channels=channels,
        n_bins=n_bins,
        n_merged=sum(each.n_merged for each in search.fitted(learned).values()),
    )


def _frozen_for(search: Search, frozen: FittedBins, channel: Channel) -> Bins:
    """A new era takes the bins of the last one that was frozen."""
    by_era = {each.era: each.bins for each in frozen.channels.values() if each.category == channel.category}
    if (bins := by_era.get(channel.era) or next(reversed(by_era.values()), None)) is None:
        raise AnalysisError(
            f"{search.config.where('frozen')}: no bins were frozen for the channel {channel.name!r}; give it "
            "'variable' and 'edges' under 'regions', or freeze anew"
        )
    return bins


def _require_safe(search: Search, bins: Mapping[Channel, Bins], simulation: ScoredDatasets) -> None:
    if not (fitted := search.fitted(bins)):
        return
    stream = ({c: batch for c, batch in batches.items() if c in fitted} for batches in simulation.stream(varied=False))
    sums = {c: search.bin_sums(Filled(each, fitted[c])) for c, each in fill(search, fitted, stream).items()}
    eased = [
        each._replace(
            signal_variance=each.signal_variance / TOLERANCE, background_variance=each.background_variance / TOLERANCE
        )
        for each in sums.values()
    ]
    for (channel, each), mapping in zip(sums.items(), guard_channels(eased), strict=True):
        if unsafe := len(mapping) - 1 - mapping.max():
            fewest = effective_events(each.background, each.background_variance).min()
            with naming(search, channel):
                raise AnalysisError(
                    f"the simulation is now too small for {unsafe} of the {len(mapping)} frozen bins (the poorest has "
                    f"{fewest:.2g} effective background events), so the limit would be too good; add simulation, or "
                    "freeze anew"
                )
