"""From scored events to bins."""

from collections.abc import Sequence

from analysis.config import Analysis
from analysis.errors import AnalysisError
from analysis.records.bins import FittedBins
from analysis.steps.bins.regions import Estimators, bin_regions, channel_record
from analysis.steps.likelihood.filling import fill_together
from analysis.steps.likelihood.guarding import guard_again, signal_columns
from analysis.steps.likelihood.search import AnyBins, Search
from analysis.steps.scoring.batches import Channel
from analysis.steps.scoring.datasets import ScoredDatasets, ScoreSample


def cluster_scores(
    config: Analysis, sample: ScoreSample, simulation: ScoredDatasets, method: str, k: int, estimators: Estimators
) -> FittedBins:
    """Return the bins of each channel, fitted on the sample and guarded on all simulated events.

    Args:
        config: The keys that define the likelihood.
        sample: The events to fit on.
        simulation: All simulated events.
        method: The name of the method, as the user gave it.
        k: The number of bins asked for in each channel.
        estimators: The methods for `make_binning`.
    """
    search = Search(config, list(sample.batches))
    bins = guarded_bins(search, sample, simulation, estimators, [k])[k]
    bins_in_fit = search.fitted(bins).values()
    return FittedBins(
        method,
        k,
        n_bins=sum(channel_bins.n_bins for channel_bins in bins_in_fit),
        n_merged=sum(channel_bins.n_merged for channel_bins in bins_in_fit),
        classes=sample.record.classes,
        channels={channel.name: channel_record(search, channel, bins[channel]) for channel in bins},
    )


def guarded_bins(
    search: Search, sample: ScoreSample, simulation: ScoredDatasets, estimators: Estimators, ks: Sequence[int]
) -> dict[int, dict[Channel, AnyBins]]:
    """Return for each k the bins of each channel, fitted on the sample and guarded on all simulated events.

    Args:
        search: The likelihood.
        sample: The events to fit on.
        simulation: All simulated events, read only if the sample lacks some.
        estimators: The methods for `make_binning`.
        ks: The numbers of bins asked for.
    """
    any_is_learned = any(search.region(channel).is_learned for channel in sample.batches)
    if any_is_learned and max(ks) > sample.record.events:
        raise AnalysisError(
            f"{search.config.path}: k = {max(ks)} is above the {sample.record.events:,} selected simulated events; "
            "lower --k, or the lists scan.k and bias_test.k"
        )
    signal_scores = signal_columns(sample.batches, search.is_signal)
    bins_by_k = bin_regions(search, sample.batches, estimators, ks, signal_scores)
    if sample.record.whole:  # the guard has seen all events already
        return bins_by_k

    sums_by_k = fill_together(search, list(bins_by_k.values()), simulation.stream(varied=False))
    guarded = {}
    for k, sums in zip(bins_by_k, sums_by_k, strict=True):
        filled = guard_again(search, bins_by_k[k], sums)
        guarded[k] = {channel: filled[channel].bins for channel in filled}
    return guarded
