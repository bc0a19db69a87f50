"""The bins of each region: learned by the analysis's method or by its own, or fixed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from analysis.binning.base import Binning
from analysis.binning.fixed_bins import FixedBins
from analysis.config.regions import INCLUSIVE
from analysis.errors import AnalysisError
from analysis.steps.bins.fitting import OwnBinning, fit_bins
from analysis.steps.likelihood.search import AnyBins, Search
from analysis.steps.scoring.batches import Channel, ChannelBatches

Estimator = str | type[Binning]
"""A method as `make_binning` takes it: its name, or for a user's its class."""


@dataclass(frozen=True)
class Estimators:
    """That of the analysis, and by their names in the configuration the users' classes that regions ask for."""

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
    """For each k the bins of each channel of the sample. A validation region has no say in those of the others.

    Args:
        search: The likelihood.
        sample: The simulated events.
        estimators: The methods.
        ks: The numbers of bins asked for, in the regions without a k of their own.
        signal_scores: The signal-like score columns.
        seed: Added to the configured one.
    """
    methods = estimators if isinstance(estimators, Estimators) else Estimators(estimators)
    own: dict[Channel, OwnBinning | FixedBins] = {}
    for channel in sample:
        region = search.region(channel)
        if region.is_learned and not search.config.classifier.gives_scores:
            raise AnalysisError(
                f"{search.config.where('classifier')}: with no classifier there are no scores to bin, so give "
                f"{channel.category or INCLUSIVE!r} a 'variable' and 'edges', or 'k: 1', under 'regions'"
            )
        if region.is_learned:
            own[channel] = OwnBinning(region.method and methods.classes.get(region.method, region.method), region.k)
        else:
            own[channel] = FixedBins(tuple(region.edges or ()), region.overflow)
    found: dict[int, dict[Channel, AnyBins]] = {k: {} for k in ks}
    for group in search.binned_together(sample):
        part = {channel: sample[channel] for channel in group}
        for k, bins in fit_bins(search, part, methods.default, ks, signal_scores, seed, own).items():
            found[k] |= bins
    return {k: {channel: bins[channel] for channel in sample} for k, bins in found.items()}
