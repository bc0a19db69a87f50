"""What more data, more simulation or no systematics would bring."""

from dataclasses import dataclass

from analysis.records.base import Record
from analysis.support.unbounded import MaybeUnbounded


@dataclass(frozen=True)
class Scenario:
    """The analysis under other conditions.

    Attributes:
        luminosity: A factor on that of all eras.
        simulation: A factor on the number of simulated events; infinite for a simulation without MC errors.
        process: The one process that gets this simulation; None stands for all.
        systematics: Whether the fit has the systematic uncertainties. MC errors and free factors are none.
    """

    luminosity: float = 1.0
    simulation: MaybeUnbounded = 1.0
    process: str | None = None
    systematics: bool = True


@dataclass(frozen=True)
class Projection:
    """The expected result in one scenario.

    Attributes:
        limit: The median limit on mu; None in a measurement.
        errors: Half the length of the 68% interval of each parameter of interest, if the data are as predicted.
    """

    scenario: Scenario
    limit: float | None
    errors: dict[str, float]


@dataclass(frozen=True)
class ProjectionsRecord(Record):
    """projections.json. The first projection is the analysis as it is. `luminosity` is that one's in 1/fb, or 0."""

    luminosity: float
    projections: list[Projection]
