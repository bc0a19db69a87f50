"""From scored events to bins."""

from collections.abc import Sequence

from analysis.binning.bins import Bins
from analysis.config import Analysis
from analysis.errors import AnalysisError
from analysis.records.bins import ChannelBins, FittedBins
from analysis.records.regions import described
from analysis.steps.bins.regions import Estimators, bin_regions
from analysis.steps.likelihood.filling import fill_together
from analysis.steps.likelihood.guarding import guard_again, signal_columns
from analysis.steps.likelihood.search import AnyBins, Search
from analysis.steps.scoring.batches import Channel
from analysis.steps.scoring.datasets import ScoredDatasets, ScoreSample


def cluster_scores(
    config: Analysis, sample: ScoreSample, simulation: ScoredDatasets, method: str, k: int, estimator: Estimators
) -> FittedBins:
    """Fit the bins of each channel on the sample, and guard them on all simulated events.

    Args:
        config: The keys that define the likelihood.
        sample: The events to fit on.
        simulation: All simulated events.
        method: The name of the method, as the user gave it.
        k: The number of bins asked for in each channel.
        estimator: The methods for `make_binning`.
    """
    search = Search(config, list(sample.batches))
    bins = guarded_bins(search, sample, simulation, estimator, [k])[k]
    return FittedBins(
        method,
        k,
        n_bins=sum(each.n_bins for each in search.fitted(bins).values()),
        n_merged=sum(each.n_merged for each in search.fitted(bins).values()),
        classes=sample.record.classes,
        channels={
            channel.name: ChannelBins(
                channel.era,
                channel.category,
                each if isinstance(each, Bins) else None,
                **vars(described(search.region(channel))),
            )
            for channel, each in bins.items()
        },
    )


def guarded_bins(
    search: Search, sample: ScoreSample, simulation: ScoredDatasets, estimator: Estimators, ks: Sequence[int]
) -> dict[int, dict[Channel, AnyBins]]:
    """The bins of each channel, for each k.

    Args:
        search: The likelihood.
        sample: The events to fit on.
        simulation: All simulated events, read only if the sample lacks some.
        estimator: The method for `make_binning`.
        ks: The numbers of bins asked for.
    """
    if max(ks) > sample.record.events and any(search.region(each).is_learned for each in sample.batches):
        raise AnalysisError(
            f"{search.config.path}: k = {max(ks)} is above the {sample.record.events:,} selected simulated events; "
            "lower --k, or the lists scan.k and bias_test.k"
        )
    fitted = bin_regions(search, sample.batches, estimator, ks, signal_columns(sample.batches, search.is_signal))
    if sample.record.whole:
        return fitted
    sums = fill_together(search, list(fitted.values()), simulation.stream(varied=False))
    guarded = {k: guard_again(search, bins, each) for (k, bins), each in zip(fitted.items(), sums, strict=True)}
    return {k: {channel: each.bins for channel, each in filled.items()} for k, filled in guarded.items()}
