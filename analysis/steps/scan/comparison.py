"""The limit against k for each method, and the choice among them, made on events that did not fit the bins."""

from collections.abc import Mapping, Sequence

import numpy as np

from analysis.records.scan import MEDIAN, Point, ScanResult, SplitLimits, recommend, saturated
from analysis.steps.scan.splits import judge_bias

DIGITS = 6  # of a gain: equal bins must give none at all, however their sums were rounded
Choice = tuple[str, int]


def summarise_scan(
    limits: Mapping[Choice, tuple[int, list[float]]], splits: Mapping[Choice, Sequence[SplitLimits]], standard: Choice
) -> ScanResult:
    """`limits` holds the number of bins and the five bands of each method and k."""
    points = {}
    for (method, k), (n_bins, expected) in limits.items():
        bias = judge_bias(k, splits[method, k])
        gain, error = _gain(splits[method, k], splits[standard])
        tests = bias.ratio, bias.ratio_error, bias.verdict, bias.spurious, bias.spurious_error
        points[method, k] = Point(method, k, n_bins, expected, bias.test[MEDIAN], gain, error, *tests)

    by_method: dict[str, list[Point]] = {}
    for point in points.values():
        by_method.setdefault(point.method, []).append(point)
    saturation = {method: saturated(of_method).k for method, of_method in by_method.items()}
    every_point = list(points.values())
    return ScanResult(every_point, points[standard], saturation, recommend(every_point))


def _gain(splits: Sequence[SplitLimits], standard: Sequence[SplitLimits]) -> tuple[float, float]:
    """The gain, and by how much it would change with another seed and another simulated sample of this size.

    The two halves of a split are independent samples, so half their difference is the fluctuation of their mean.
    """
    gains = 1 - np.array([each.test_halves for each in splits]) / [each.test_halves for each in standard]
    of_the_sample = np.mean((gains[:, 0] - gains[:, 1]) ** 2) / 4
    of_the_seed = gains.mean(axis=1).var(ddof=1)
    return round(float(gains.mean()), DIGITS), round(float(np.sqrt(of_the_sample + of_the_seed)), DIGITS)
