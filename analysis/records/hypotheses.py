"""The limits on all hypotheses of a scan."""

from dataclasses import dataclass

from analysis.records.base import Record


@dataclass(frozen=True)
class HypothesisLimit:
    """One point of a scan.

    Attributes:
        name: As in the configuration.
        value: The scanned parameter's; None if the name is no number.
        cross_section: In pb, what mu = 1 stands for; None if that is not known.
        expected: The five expected limits on mu, from -2 to +2 sigma.
        observed: The observed limit on mu; None while blind.
        n_bins: Of its fit.
    """

    name: str
    value: float | None
    cross_section: float | None
    expected: list[float]
    observed: float | None
    n_bins: int | None


@dataclass(frozen=True)
class Excluded:
    """The hypotheses whose limit on mu is below 1, and the ranges of the parameter that this excludes."""

    points: list[str]
    ranges: list[tuple[float, float]]


@dataclass(frozen=True)
class HypothesisScan(Record):
    """hypotheses.json. The points rise in `value` if all have one. `observed` is None while blind."""

    parameter: str
    unit: str
    confidence_level: float
    points: list[HypothesisLimit]
    expected: Excluded
    observed: Excluded | None
    warnings: list[str]

    @property
    def is_numeric(self) -> bool:
        """Whether every hypothesis is named by a value of the parameter."""
        return all(point.value is not None for point in self.points)

    @property
    def in_pb(self) -> bool:
        """Whether every hypothesis has a cross section."""
        return all(point.cross_section for point in self.points)

    @property
    def axis_label(self) -> str:
        """The parameter with its unit."""
        return f"{self.parameter} [{self.unit}]" if self.unit else self.parameter

    def scale(self, point: HypothesisLimit) -> float:
        """The factor from mu to what tables and figures show, which is pb if all points have that."""
        return point.cross_section if self.in_pb and point.cross_section else 1.0
