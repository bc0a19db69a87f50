"""The bins of each region: learned by the analysis's method or by its own, or fixed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from analysis.binning.base import Binning
from analysis.binning.bins import Bins
from analysis.binning.fixed_bins import FixedBins
from analysis.config.regions import INCLUSIVE, Region
from analysis.errors import AnalysisError
from analysis.records.bins import ChannelBins
from analysis.records.regions import described
from analysis.steps.bins.fitting import OwnBinning, fit_bins
from analysis.steps.likelihood.search import AnyBins, Search
from analysis.steps.scoring.batches import Channel, ChannelBatches

Estimator = str | type[Binning]
"""A method as `make_binning` takes it: its name, or for a user's its class."""


@dataclass(frozen=True)
class Estimators:
    """The binning methods of an analysis.

    Attributes:
        default: The method of every region that names none.
        classes: The users' classes that regions ask for, by their names in the configuration.
    """

    default: Estimator
    classes: Mapping[str, Estimator] = field(default_factory=dict)


def bin_regions(
    search: Search,
    sample: ChannelBatches,
    estimators: Estimators | Estimator,
    ks: Sequence[int],
    signal_scores: Sequence[int],
    seed: int = 0,
) -> dict[int, dict[Channel, AnyBins]]:
    """Return for each k the bins of each channel of the sample. A validation region has no say in the others' bins.

    Args:
        search: The likelihood.
        sample: The simulated events.
        estimators: The methods.
        ks: The numbers of bins asked for, in the regions without a k of their own.
        signal_scores: The signal-like score columns.
        seed: Added to the configured one.
    """
    if not isinstance(estimators, Estimators):
        estimators = Estimators(default=estimators)
    choices = {channel: _choice_of_region(search, channel, estimators) for channel in sample}

    bins_by_k: dict[int, dict[Channel, AnyBins]] = {k: {} for k in ks}
    for group in search.binned_together(sample):
        sample_of_group = {channel: sample[channel] for channel in group}
        fitted = fit_bins(search, sample_of_group, estimators.default, ks, signal_scores, seed, choices)
        for k, bins in fitted.items():
            bins_by_k[k] |= bins

    for k, bins in bins_by_k.items():  # back into the order of the sample
        bins_by_k[k] = {channel: bins[channel] for channel in sample}
    return bins_by_k


def _choice_of_region(search: Search, channel: Channel, estimators: Estimators) -> OwnBinning | FixedBins:
    """Return what the configuration says of a channel's bins: its fixed ones, or how to learn them."""
    region = search.region(channel)
    if not region.is_learned:
        return fixed_bins(region)
    if not search.config.classifier.gives_scores:
        raise AnalysisError(
            f"{search.config.where('classifier')}: with no classifier there are no scores to bin, so give "
            f"{channel.category or INCLUSIVE!r} a 'variable' and 'edges', or 'k: 1', under 'regions'"
        )
    method = estimators.classes.get(region.method, region.method) if region.method else None
    return OwnBinning(method, region.k)


def fixed_bins(region: Region) -> FixedBins:
    """Return the bins of a region that does not learn them. Without edges it is one bin."""
    return FixedBins(tuple(region.edges or ()), region.overflow)


def channel_record(search: Search, channel: Channel, bins: AnyBins | None) -> ChannelBins:
    """Return what bins.json holds of a channel: what its region is for, and its bins if they are learned."""
    learned_bins = bins if isinstance(bins, Bins) else None
    region_fields = described(search.region(channel))
    return ChannelBins(channel.era, channel.category, learned_bins, **vars(region_fields))
