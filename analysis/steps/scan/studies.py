"""Studies of the binning itself: is it biased, and which method and k are best?"""

from collections.abc import Mapping, Sequence

from analysis.config import Analysis
from analysis.inference import quick_expected_limits
from analysis.records.scan import BiasRecord, ExpectedLimit, ScanRecord, SplitRecord
from analysis.steps.bins.cluster import guarded_bins
from analysis.steps.bins.regions import Estimators
from analysis.steps.likelihood.filling import fill_each
from analysis.steps.likelihood.guarding import signal_columns
from analysis.steps.likelihood.search import Filled, Search
from analysis.steps.scan.comparison import Choice, summarise_scan
from analysis.steps.scan.leading_shapes import leading_shapes, with_shapes
from analysis.steps.scan.splits import judge_bias, split_limits
from analysis.steps.scoring.datasets import ScoredDatasets, ScoreSample


def limits_of_split(
    config: Analysis, sample: ScoreSample, estimator: Estimators, ks: Sequence[int], split: int
) -> dict[int, SplitRecord]:
    """Fit the bins on each half of the sample, and give the limits from both halves for each k.

    Args:
        config: The keys that define the likelihood.
        sample: The events to split.
        estimator: The method for `make_binning`.
        ks: The numbers of bins asked for.
        split: Which of the random splits.
    """
    model = Search(config, list(sample.batches))
    columns = signal_columns(sample.batches, model.is_signal)
    shapes = leading_shapes(model, sample.batches, columns, config.scan.max_templates)
    events = sample.batches if shapes is None else with_shapes(sample.batches, shapes)
    found = split_limits(model, events, estimator, ks, split, columns)
    return {k: SplitRecord(**vars(limits), shapes=shapes) for k, limits in found.items()}


def limits_of_all_events(
    config: Analysis, sample: ScoreSample, simulation: ScoredDatasets, estimator: Estimators, ks: Sequence[int]
) -> dict[int, ExpectedLimit]:
    """For each k the expected limit from all events, whose median is that of a blind ComputeLimit.

    Args:
        config: The keys that define the likelihood.
        sample: The events to fit the bins on.
        simulation: All simulated events, with their variations.
        estimator: The method for `make_binning`.
        ks: The numbers of bins asked for.
    """
    model, limits = Search(config, list(sample.batches)), {}
    fitted = guarded_bins(model, sample, simulation, estimator, ks)
    filled = fill_each(model, list(fitted.values()), simulation.stream)
    for k, bins in fitted.items():
        workspace = model.workspace({c: Filled(sums, bins[c]) for c, sums in next(filled).items()}).workspace
        expected = quick_expected_limits(workspace, config.fit.confidence_level)
        limits[k] = ExpectedLimit(sum(each.n_bins for each in model.fitted(bins).values()), list(expected))
    return limits


def judge_splits(method: str, splits: Mapping[Choice, Sequence[SplitRecord]]) -> BiasRecord:
    """The verdict of the bias test for each k.

    Args:
        method: The method that was tested.
        splits: The limits of all splits, by method and k.
    """
    first = next(iter(splits.values()))
    return BiasRecord(method, len(first), [judge_bias(k, each) for (_, k), each in splits.items()], first[0].shapes)


def rank_binnings(
    limits: Mapping[Choice, ExpectedLimit], splits: Mapping[Choice, Sequence[SplitRecord]], standard: Choice
) -> ScanRecord:
    """The gain of every binning over the standard one, and the recommendation.

    Args:
        limits: The limits from all events, by method and k.
        splits: The limits of all splits, by method and k.
        standard: The method and k to compare with.
    """
    bands = {choice: (limit.n_bins, limit.expected) for choice, limit in limits.items()}
    result = summarise_scan(bands, splits, standard)
    return ScanRecord(**vars(result), splits=len(splits[standard]), shapes=splits[standard][0].shapes)
