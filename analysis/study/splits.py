"""The bias test: fit the bins on one half of the events, and compare the limits from both halves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from analysis.binning import Bins
from analysis.errors import AnalysisError
from analysis.hashing import uniform
from analysis.inference import upper_limit
from analysis.study.clustering import Sample, batches_of, fill_and_guard, fit_bins
from analysis.study.model import Model
from analysis.study.scored import Batch, Channel, Scored

MEDIAN = 2
TOLERATED_BIAS = 0.02
EXCLUDED_BIAS = 0.10


@dataclass(frozen=True)
class SplitLimits:
    """Expected limits (five bands) of one split, averaged over its two directions.

    Each half is once the training and once the test half, so its own fluctuations cancel in the ratio.
    """

    train: list[float]
    test: list[float]


@dataclass(frozen=True)
class Bias:
    k: int
    train: list[float]
    test: list[float]
    ratio: float
    ratio_error: float
    verdict: str


def _half(sample: Sample, purpose: str, first: bool) -> Sample:
    def halve(events: Scored) -> Scored:
        half = events.take((uniform(events.event_id, purpose) < 0.5) == first)
        return replace(half, weights={name: 2 * weight for name, weight in half.weights.items()})

    return {
        channel: [Batch(halve(batch.nominal), [halve(each) for each in batch.varied]) for batch in batches]
        for channel, batches in sample.items()
    }


def _limit(model: Model, bins: Mapping[Channel, Bins], half: Sample) -> Sequence[float]:
    workspace = model.workspace(fill_and_guard(model, bins, batches_of(half))[1]).workspace
    return upper_limit(workspace, model.config.fit.confidence_level).expected


def split_limits(
    model: Model, sample: Sample, method: str, ks: Sequence[int], split: int, signal_scores: Sequence[int]
) -> dict[int, SplitLimits]:
    halves = [_half(sample, f"split {model.config.binning.seed} {split}", first) for first in (True, False)]
    limits = np.zeros((len(ks), 2, 5))
    try:
        for train, test in (halves, halves[::-1]):
            for row, bins in enumerate(fit_bins(model, train, method, ks, signal_scores).values()):
                limits[row] += np.array([_limit(model, bins, half) for half in (train, test)]) / 2
    except AnalysisError as error:
        raise AnalysisError(f"{error} (in a test of {method!r} on half of the simulated events)") from error
    return {k: SplitLimits(*pair.tolist()) for k, pair in zip(ks, limits, strict=True)}


def paired_ratio(numerator: ArrayLike, denominator: ArrayLike) -> tuple[float, float]:
    """The mean ratio over splits, and its standard error."""
    ratios = np.divide(numerator, denominator)
    return float(ratios.mean()), float(ratios.std(ddof=1) / np.sqrt(len(ratios)))


def judge_bias(k: int, splits: Sequence[SplitLimits]) -> Bias:
    train, test = np.array([each.train for each in splits]), np.array([each.test for each in splits])
    ratio, error = paired_ratio(test[:, MEDIAN], train[:, MEDIAN])
    likely, certain = error * stdtrit(len(splits) - 1, [0.95, 0.99])
    verdict = "inconclusive"
    if ratio - 1 > max(TOLERATED_BIAS, certain):  # a scan makes dozens of these tests
        verdict = "biased"
    elif ratio - 1 <= max(TOLERATED_BIAS, likely) and ratio - 1 + likely < EXCLUDED_BIAS:
        verdict = "unbiased"
    return Bias(k, train.mean(0).tolist(), test.mean(0).tolist(), ratio, error, verdict)
