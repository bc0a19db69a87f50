"""The results that compare the parts of any workspace, and that sum its yields."""

from dataclasses import dataclass

from analysis import inference
from analysis.records.fit import FitRecord
from analysis.records.totals import YieldSummary
from analysis.support.unbounded import MaybeUnbounded


@dataclass(frozen=True)
class PartLimit:
    """The upper limit on mu from one part alone. `observed` is None while blind."""

    name: str
    expected: list[MaybeUnbounded]
    observed: float | None
    calculator: str


@dataclass(frozen=True, kw_only=True)
class CompatibilityRecord(FitRecord, inference.Compatibility):
    """compatibility.json. While blind, the strengths are those of Asimov data with mu = 1, and there is no p-value.

    Attributes:
        limits: That of each part that has one by itself, and last that of all together.
        confidence_level: Of those limits.
    """

    limits: list[PartLimit]
    confidence_level: float


@dataclass(frozen=True, kw_only=True)
class WorkspaceYieldsRecord(FitRecord):
    """workspace_yields.json: the yields by region and by bin, and which of the processes are signals."""

    summary: YieldSummary
    signals: list[str]
    backgrounds: list[str]
