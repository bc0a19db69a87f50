"""The bias test and the scan, and the parts that they are made of."""

from collections.abc import Sequence
from dataclasses import dataclass

from analysis.records.base import Record
from analysis.support.unbounded import MaybeUnbounded

SATURATION = 0.02  # a limit within this fraction of the best counts as equally good
BANDS = 5
MEDIAN = 2  # its place among the five expected limits
TOLERATED_SPURIOUS_SIGNAL = 0.2  # in standard deviations of the fitted signal strength


@dataclass(frozen=True)
class SplitLimits:
    """Expected limits (five bands) of one split, averaged over its two directions.

    Each half is once the training and once the test half, so its own fluctuations cancel in the ratio, and in the
    spurious signal.
    """

    train: list[MaybeUnbounded]
    test: list[MaybeUnbounded]
    test_halves: list[float]  # the median limit of each direction
    spurious: float


@dataclass(frozen=True)
class Bias:
    """`ratio` is test over train. `spurious` is the significance that background alone is expected to show."""

    k: int
    train: list[MaybeUnbounded]
    test: list[MaybeUnbounded]
    ratio: float
    ratio_error: float
    verdict: str
    spurious: float | None = None  # not in results of format 1
    spurious_error: float | None = None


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


def recommend(points: Sequence[Point]) -> Point:
    """Choose the best method that may be recommended, at the k where it saturates.

    If there is none, this returns the point that comes closest, and the report says that it recommends nothing.
    """
    sound = [point for point in points if point.may_be_recommended]
    if not sound:
        return min(points, key=lambda point: (point.verdict == "biased", _spurious_size(point)))
    winner = min(sound, key=lambda point: point.held_out).method
    return saturated([point for point in sound if point.method == winner])


def saturated(points: Sequence[Point]) -> Point:
    """Return the point with the fewest bins whose held-out limit is about as good as the best."""
    best = min(point.held_out for point in points)
    about_as_good = [point for point in points if point.held_out <= best * (1 + SATURATION)]
    return min(about_as_good, key=lambda point: point.k)


def _spurious_size(point: Point) -> float:
    return abs(point.spurious or 0.0)


@dataclass(frozen=True, kw_only=True)
class SplitRecord(Record, SplitLimits):
    """One split, for one method and k. `shapes` names the shape uncertainties in its fits; None stands for all."""

    shapes: list[str] | None = None


@dataclass(frozen=True)
class ExpectedLimit(Record):
    """The five bands from all simulated events, for one method and k."""

    n_bins: int
    expected: list[MaybeUnbounded]


@dataclass(frozen=True)
class BiasRecord(Record):
    """bias.json: a test for each k. `shapes` is that of its splits."""

    method: str
    splits: int
    tests: list[Bias]
    shapes: list[str] | None = None


@dataclass(frozen=True, kw_only=True)
class ScanRecord(Record, ScanResult):
    """scan.json. `shapes` is that of its splits; the limits from all events have every uncertainty."""

    splits: int
    shapes: list[str] | None = None
