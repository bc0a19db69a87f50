"""The limit against k for each method, and the choice among them, made on events that did not fit the bins."""

from collections.abc import Mapping, Sequence

import numpy as np

from analysis.records.scan import MEDIAN, Point, ScanResult, SplitLimits, recommend, saturated
from analysis.steps.scan.splits import judge_bias

DIGITS = 6  # of a gain: equal bins must give none at all, however their sums were rounded
Choice = tuple[str, int]
"""A method and a k."""


def summarise_scan(
    limits: Mapping[Choice, tuple[int, list[float]]], splits: Mapping[Choice, Sequence[SplitLimits]], standard: Choice
) -> ScanResult:
    """Return the points of a scan, the k at which each method saturates, and the recommended point.

    Args:
        limits: The number of bins and the five expected limits from all events, by method and k.
        splits: The limits of all splits, by method and k.
        standard: The method and k that the gains are measured against.
    """
    points = {}
    for (method, k), (n_bins, expected) in limits.items():
        bias = judge_bias(k, splits[method, k])
        gain, gain_error = _gain(splits[method, k], splits[standard])
        points[method, k] = Point(
            method=method,
            k=k,
            n_bins=n_bins,
            expected=expected,
            held_out=bias.test[MEDIAN],
            gain=gain,
            gain_error=gain_error,
            bias_ratio=bias.ratio,
            bias_ratio_error=bias.ratio_error,
            verdict=bias.verdict,
            spurious=bias.spurious,
            spurious_error=bias.spurious_error,
        )

    by_method: dict[str, list[Point]] = {}
    for point in points.values():
        by_method.setdefault(point.method, []).append(point)
    saturation = {method: saturated(of_method).k for method, of_method in by_method.items()}
    every_point = list(points.values())
    return ScanResult(every_point, points[standard], saturation, recommend(every_point))


def _gain(splits: Sequence[SplitLimits], standard: Sequence[SplitLimits]) -> tuple[float, float]:
    """Return the gain, and by how much it would change with another seed and another simulated sample of this size.

    The two halves of a split are independent samples, so half their difference is the fluctuation of their mean.
    """
    limits = np.array([split.test_halves for split in splits])  # splits x 2 halves
    standard_limits = np.array([split.test_halves for split in standard])
    gains = 1 - limits / standard_limits
    sample_variance = np.mean((gains[:, 0] - gains[:, 1]) ** 2) / 4
    seed_variance = gains.mean(axis=1).var(ddof=1)
    error = np.sqrt(sample_variance + seed_variance)
    return round(float(gains.mean()), DIGITS), round(float(error), DIGITS)
