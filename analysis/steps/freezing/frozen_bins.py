"""Frozen bins for the analysis as it is now."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from analysis.binning.bins import Bins
from analysis.binning.merging import BinSums, effective_events, guard_channels
from analysis.config import Analysis
from analysis.errors import AnalysisError
from analysis.records.bins import FittedBins
from analysis.steps.bins.regions import channel_record
from analysis.steps.likelihood.guarding import fill, naming
from analysis.steps.likelihood.search import Search, with_bins
from analysis.steps.scoring.batches import Channel
from analysis.steps.scoring.datasets import ScoredDatasets

TOLERANCE = 2.0
"""Frozen bins are never merged, so they pass with MC variances up to this many times what the guard allows."""


def reuse_bins(
    config: Analysis, frozen: FittedBins, processes: Sequence[str], simulation: ScoredDatasets
) -> FittedBins:
    """Return the frozen bins of each region that learns its bins; the others' come from the configuration.

    Args:
        config: The keys that define the likelihood.
        frozen: The bins as they were stored.
        processes: The processes of the analysis when it was frozen, in their order then.
        simulation: All simulated events.
    """
    if simulation.classes != frozen.classes:
        raise AnalysisError(
            f"{config.where('frozen')}: the bins were frozen for the scores {', '.join(frozen.classes)}, "
            f"and now there are {', '.join(simulation.classes)}"
        )
    search = Search(config, simulation.channels)
    frozen_indices = [processes.index(name) if name in processes else None for name in search.processes]
    learned = {}
    for channel in search.channels:
        if not search.region(channel).is_learned:
            continue
        bins = _frozen_for(search, frozen, channel)
        if bins.variance_model:
            bins = replace(bins, variance_model=bins.variance_model.renumbered(frozen_indices))
        learned[channel] = bins
    _require_safe(search, learned, simulation)

    channels = {channel.name: channel_record(search, channel, learned.get(channel)) for channel in search.channels}
    n_bins = sum(record.any_bins.n_bins for record in channels.values() if record.kind != "validation")
    n_merged = sum(bins.n_merged for bins in search.fitted(learned).values())
    return replace(frozen, channels=channels, n_bins=n_bins, n_merged=n_merged)


def _frozen_for(search: Search, frozen: FittedBins, channel: Channel) -> Bins:
    """Return the frozen bins of a channel. A new era takes the bins of the last one that was frozen."""
    bins_by_era = {}
    for record in frozen.channels.values():
        if record.category == channel.category:
            bins_by_era[record.era] = record.bins
    of_last_era = next(reversed(bins_by_era.values()), None)
    bins = bins_by_era.get(channel.era) or of_last_era
    if bins is None:
        raise AnalysisError(
            f"{search.config.where('frozen')}: no bins were frozen for the channel {channel.name!r}; give it "
            "'variable' and 'edges' under 'regions', or freeze anew"
        )
    return bins


def _require_safe(search: Search, bins: Mapping[Channel, Bins], simulation: ScoredDatasets) -> None:
    """Refuse bins of the fit that the guard would merge with today's simulation, even with the `TOLERANCE`."""
    bins_in_fit = search.fitted(bins)
    if not bins_in_fit:
        return
    histograms = fill(search, bins_in_fit, simulation.nominal_stream(bins_in_fit))
    sums = search.bin_sums(with_bins(histograms, bins_in_fit))
    mappings = guard_channels([_with_tolerance(channel_sums) for channel_sums in sums.values()])
    for channel, mapping in zip(sums, mappings, strict=True):
        n_unsafe = len(mapping) - 1 - mapping.max()  # `mapping` has the number that each bin gets after merging
        if n_unsafe:
            fewest = effective_events(sums[channel].background, sums[channel].background_variance).min()
            with naming(search, channel):
                raise AnalysisError(
                    f"the simulation is now too small for {n_unsafe} of the {len(mapping)} frozen bins (the poorest "
                    f"has {fewest:.2g} effective background events), so the limit would be too good; add simulation, "
                    "or freeze anew"
                )


def _with_tolerance(sums: BinSums) -> BinSums:
    """Return the sums with MC variances that are smaller by the `TOLERANCE`."""
    tolerant = sums._replace(
        signal_variance=sums.signal_variance / TOLERANCE, background_variance=sums.background_variance / TOLERANCE
    )
    if sums.prediction_variance is None:
        return tolerant
    return tolerant._replace(prediction_variance=sums.prediction_variance / TOLERANCE)
