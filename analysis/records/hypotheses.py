"""The limits on all hypotheses of a scan."""

from dataclasses import dataclass, field

from analysis.records.base import Record
from analysis.support.unbounded import MaybeUnbounded

Place = tuple[float, float]
"""The values of two scanned parameters."""
Outline = list[Place]
"""A closed line with the excluded area on its left."""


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
        overlap_with_next: How alike its signal and that of the next point look to their fits, 1 at most.
        local_significance: Of the data's excess for this hypothesis alone; None while blind.
        at: In a scan of two parameters, their values.
    """

    name: str
    value: float | None
    cross_section: float | None
    expected: list[MaybeUnbounded]
    observed: float | None
    n_bins: int | None
    overlap_with_next: float | None = None
    local_significance: float | None = None
    at: Place | None = None


@dataclass(frozen=True)
class Excluded:
    """What a scan excludes.

    Attributes:
        points: The hypotheses whose limit on mu is below 1.
        ranges: Those of the parameter. An excluded point that reaches no further is a range with equal ends.
        gaps: The ranges between two excluded neighbours in which a signal could have been missed.
    """

    points: list[str]
    ranges: list[tuple[float, float]]
    gaps: list[tuple[float, float]] = field(default_factory=list)


@dataclass(frozen=True)
class ScanAxis:
    """A scanned parameter."""

    name: str
    unit: str

    @property
    def label(self) -> str:
        """The name with the unit."""
        return f"{self.name} [{self.unit}]" if self.unit else self.name


@dataclass(frozen=True)
class Plane:
    """The exclusion contours of a scan of two parameters.

    Attributes:
        x: The first parameter.
        y: The second.
        expected: The outlines of the excluded areas for each of the five expected limits, from -2 to +2 sigma.
        observed: Those for the observed limits; None while blind.
        too_far_apart: The excluded points that have a triangle between them in which nothing can be excluded.
    """

    x: ScanAxis
    y: ScanAxis
    expected: list[list[Outline]]
    observed: list[Outline] | None
    too_far_apart: list[str]


@dataclass(frozen=True)
class LargestExcess:
    """The hypothesis with the largest local significance.

    `global_p_value` is the chance that background alone shows as much for any hypothesis of the scan.
    """

    name: str
    local_significance: float
    global_significance: float
    global_p_value: float


@dataclass(frozen=True)
class HypothesisScan(Record):
    """hypotheses.json. The points rise in `value` if all have one. `observed` is None while blind.

    `largest_excess` is None while blind, and if no hypothesis shows an excess. A scan of two parameters has
    a `plane`, and its `parameter` is "point".
    """

    parameter: str
    unit: str
    confidence_level: float
    points: list[HypothesisLimit]
    expected: Excluded
    observed: Excluded | None
    warnings: list[str]
    largest_excess: LargestExcess | None = None
    plane: Plane | None = None

    @property
    def has_significances(self) -> bool:
        """Whether every hypothesis has its local significance."""
        return all(point.local_significance is not None for point in self.points)

    @property
    def is_numeric(self) -> bool:
        """Whether every hypothesis is named by a value of the parameter."""
        return all(point.value is not None for point in self.points)

    @property
    def is_curve(self) -> bool:
        """Whether the limits are a function of the parameter."""
        return self.is_numeric and len(self.points) > 1

    @property
    def in_pb(self) -> bool:
        """Whether every hypothesis has a cross section."""
        return all(point.cross_section for point in self.points)

    @property
    def axis_label(self) -> str:
        """The parameter with its unit."""
        return ScanAxis(self.parameter, self.unit).label

    def scale(self, point: HypothesisLimit) -> float:
        """Return the factor from mu to what tables and figures show, which is pb if all points have that."""
        return point.cross_section if self.in_pb and point.cross_section else 1.0
