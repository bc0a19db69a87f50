"""The limit against k for each method, and the choice among them, made on events that did not fit the bins."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from analysis.study.splits import MEDIAN, SplitLimits, judge_bias, paired_ratio

SATURATION = 0.02
Choice = tuple[str, int]


@dataclass(frozen=True)
class Point:
    """`expected` is from all events. `gain` is 1 - limit / standard limit, both from the test halves."""

    method: str
    k: int
    n_bins: int
    expected: list[float]
    held_out: float
    gain: float
    gain_error: float
    bias_ratio: float
    bias_ratio_error: float
    verdict: str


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
        ratio, error = paired_ratio(*([each.test[MEDIAN] for each in splits[c]] for c in ((method, k), standard)))
        points[method, k] = Point(
            method, k, n_bins, expected, bias.test[MEDIAN], 1 - ratio, error, bias.ratio, bias.ratio_error, bias.verdict
        )

    by_method = {method: [p for p in points.values() if p.method == method] for method, _ in points}
    saturation = {method: _saturated(each).k for method, each in by_method.items()}
    # The published limit comes from the events that fitted the bins, so a binning that flatters them is no choice.
    sound = [point for point in points.values() if point.verdict != "biased"] or list(points.values())
    winner = min(sound, key=lambda point: point.held_out).method
    recommended = _saturated([point for point in sound if point.method == winner])
    return ScanResult(list(points.values()), points[standard], saturation, recommended)


def _saturated(points: Sequence[Point]) -> Point:
    best = min(point.held_out for point in points)
    return min((point for point in points if point.held_out <= best * (1 + SATURATION)), key=lambda point: point.k)
