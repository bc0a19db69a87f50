"""What each channel is for, and the yields of all regions before and after a fit."""

from dataclasses import dataclass, field

from analysis.config.regions import Kind, Region
from analysis.records.base import Record


@dataclass(frozen=True, kw_only=True)
class RegionFields:
    """A channel that is not `learned` has `edges` along an axis with a `label`, or else is one bin."""

    kind: Kind = "signal"
    learned: bool = True
    edges: list[float] | None = None
    overflow: bool = False
    label: str | None = None


@dataclass(frozen=True)
class FixedSideband:
    """The fixed bins of a signal region, and for each whether the control plots take its events while blind."""

    edges: list[float]
    overflow: bool
    is_sideband: list[bool]


def described(region: Region) -> RegionFields:
    """Return what the records say of a region of the configuration."""
    return RegionFields(
        kind=region.kind,
        learned=region.is_learned,
        edges=region.edges,
        overflow=region.overflow,
        label=region.label or region.variable,
    )


@dataclass(frozen=True)
class Prediction:
    """The yields in the bins of one channel. `total_error` holds all uncertainties, with their correlations."""

    samples: dict[str, list[float]]
    total: list[float]
    total_error: list[float]


@dataclass(frozen=True)
class RegionYields:
    """`before` holds the signal at mu = 0, and `after` at the fitted mu."""

    kind: Kind
    before: Prediction
    after: Prediction


@dataclass(frozen=True)
class FittedParameter:
    """A `free` parameter has no constraint, as a floating normalisation. The others are in standard deviations."""

    name: str
    value: float
    error: float
    free: bool


@dataclass(frozen=True)
class RegionFit(Record):
    """regions.json. `fitted_to` names the channels whose data were fitted; if there is none, `after` is `before`."""

    fitted_to: list[str]
    background_only: bool
    parameters: list[FittedParameter]
    channels: dict[str, RegionYields]
    warnings: list[str] = field(default_factory=list)
