"""The limit against k for each method, and the choice among them, made on events that did not fit the bins."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from analysis.study.splits import MEDIAN, TOLERATED_SPURIOUS_SIGNAL, SplitLimits, judge_bias
from analysis.unbounded import MaybeUnbounded

SATURATION = 0.02
DIGITS = 6  # of a gain: equal bins must give none at all, however their sums were rounded
Choice = tuple[str, int]


@dataclass(frozen=True)
class Point:
    """`expected` is from all events. `gain` is 1 - limit / standard limit, both from the test halves."""

    method: str
    k: int
    n_bins: int
    expected: list[MaybeUnbounded]
    held_out: float
    gain: float
    gain_error: float
    bias_ratio: float
    bias_ratio_error: float
    verdict: str
    spurious: float | None = None  # not in results of format 1
    spurious_error: float | None = None

    @property
    def may_be_recommended(self) -> bool:
        """The published limit comes from the events that fitted the bins, so bins that flatter them are no choice."""
        return self.verdict != "biased" and _spurious_size(self) <= TOLERATED_SPURIOUS_SIGNAL


@dataclass(frozen=True)
class ScanResult:
    points: list[Point]
    standard: Point
    saturation: dict[str, int]
    recommended: Point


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
    saturation = {method: _saturated(of_method).k for method, of_method in by_method.items()}
    every_point = list(points.values())
    return ScanResult(every_point, points[standard], saturation, recommend(every_point))


def recommend(points: Sequence[Point]) -> Point:
    """Choose the best method that may be recommended, at the k where it saturates.

    If there is none, this returns the point that comes closest, and the report says that it recommends nothing.
    """
    sound = [point for point in points if point.may_be_recommended]
    if not sound:
        return min(points, key=lambda point: (point.verdict == "biased", _spurious_size(point)))
    winner = min(sound, key=lambda point: point.held_out).method
    return _saturated([point for point in sound if point.method == winner])


def _gain(splits: Sequence[SplitLimits], standard: Sequence[SplitLimits]) -> tuple[float, float]:
    """The gain, and by how much it would change with another seed and another simulated sample of this size.

    The two halves of a split are independent samples, so half their difference is the fluctuation of their mean.
    """
    gains = 1 - np.array([each.test_halves for each in splits]) / [each.test_halves for each in standard]
    of_the_sample = np.mean((gains[:, 0] - gains[:, 1]) ** 2) / 4
    of_the_seed = gains.mean(axis=1).var(ddof=1)
    return round(float(gains.mean()), DIGITS), round(float(np.sqrt(of_the_sample + of_the_seed)), DIGITS)


def _spurious_size(point: Point) -> float:
    return abs(point.spurious or 0.0)


def _saturated(points: Sequence[Point]) -> Point:
    best = min(point.held_out for point in points)
    return min((point for point in points if point.held_out <= best * (1 + SATURATION)), key=lambda point: point.k)
