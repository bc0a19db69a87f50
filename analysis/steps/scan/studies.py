"""Studies of the binning itself: is it biased, and which method and k are best?"""

from collections.abc import Mapping, Sequence

from analysis.config import Analysis
from analysis.records.scan import BiasRecord, ExpectedLimit, ScanRecord, SplitRecord
from analysis.steps.bins.cluster import guarded_bins
from analysis.steps.bins.regions import Estimators
from analysis.steps.likelihood.abcd import search_with_estimates
from analysis.steps.likelihood.filling import fill_each
from analysis.steps.likelihood.guarding import signal_columns
from analysis.steps.likelihood.search import Filled
from analysis.steps.scan.comparison import Choice, summarise_scan
from analysis.steps.scan.leading_shapes import leading_shapes, with_shapes
from analysis.steps.scan.splits import expected_limits, judge_bias, split_limits
from analysis.steps.scoring.datasets import ScoredDatasets, ScoreSample


def limits_of_split(
    config: Analysis, sample: ScoreSample, events: ScoredDatasets, estimators: Estimators, ks: Sequence[int], split: int
) -> dict[int, SplitRecord]:
    """Fit the bins on each half of the sample, and return the limits from both halves for each k.

    Args:
        config: The keys that define the likelihood.
        sample: The events to split.
        events: All events, which are read only for a background by the ABCD method.
        estimators: The methods for `make_binning`.
        ks: The numbers of bins asked for.
        split: Which of the random splits.
    """
    search = search_with_estimates(config, list(sample.batches), events)
    signal_scores = signal_columns(sample.batches, search.is_signal)
    shapes = leading_shapes(search, sample.batches, signal_scores, config.scan.max_templates)
    batches = sample.batches if shapes is None else with_shapes(sample.batches, shapes)
    limits_by_k = split_limits(search, batches, estimators, ks, split, signal_scores)
    return {k: SplitRecord(**vars(limits), shapes=shapes) for k, limits in limits_by_k.items()}


def limits_of_all_events(
    config: Analysis, sample: ScoreSample, simulation: ScoredDatasets, estimators: Estimators, ks: Sequence[int]
) -> dict[int, ExpectedLimit]:
    """Return for each k the expected limit from all events, whose median is that of a blind ComputeLimit.

    Args:
        config: The keys that define the likelihood.
        sample: The events to fit the bins on.
        simulation: All simulated events, with their variations.
        estimators: The methods for `make_binning`.
        ks: The numbers of bins asked for.
    """
    search = search_with_estimates(config, list(sample.batches), simulation)
    bins_by_k = guarded_bins(search, sample, simulation, estimators, ks)
    sums_by_k = fill_each(search, list(bins_by_k.values()), simulation.stream)
    limits = {}
    for k, bins in bins_by_k.items():
        filled = {channel: Filled(sums, bins[channel]) for channel, sums in next(sums_by_k).items()}
        expected = expected_limits(search, filled)
        n_bins = sum(channel_bins.n_bins for channel_bins in search.fitted(bins).values())
        limits[k] = ExpectedLimit(n_bins, expected)
    return limits


def judge_splits(method: str, splits: Mapping[Choice, Sequence[SplitRecord]]) -> BiasRecord:
    """Return the verdict of the bias test for each k.

    Args:
        method: The method that was tested.
        splits: The limits of all splits, by method and k.
    """
    tests = [judge_bias(k, splits_of_k) for (_, k), splits_of_k in splits.items()]
    any_splits = next(iter(splits.values()))  # every k has as many splits, with the same shapes
    return BiasRecord(method, splits=len(any_splits), tests=tests, shapes=any_splits[0].shapes)


def rank_binnings(
    limits: Mapping[Choice, ExpectedLimit], splits: Mapping[Choice, Sequence[SplitRecord]], standard: Choice
) -> ScanRecord:
    """Return the gain of every binning over the standard one, and the recommendation.

    Args:
        limits: The limits from all events, by method and k.
        splits: The limits of all splits, by method and k.
        standard: The method and k to compare with.
    """
    bands = {choice: (limit.n_bins, limit.expected) for choice, limit in limits.items()}
    result = summarise_scan(bands, splits, standard)
    return ScanRecord(**vars(result), splits=len(splits[standard]), shapes=splits[standard][0].shapes)
