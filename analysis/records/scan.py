"""The bias test and the scan, and the parts that they are made of."""

from dataclasses import dataclass

from analysis.records.base import Record
from analysis.study.scan import ScanResult
from analysis.study.splits import Bias, SplitLimits
from analysis.unbounded import MaybeUnbounded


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
