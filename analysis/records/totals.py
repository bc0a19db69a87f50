"""The yields of each region and process, before and after the fit."""

from dataclasses import dataclass, field

from analysis.config.regions import Kind
from analysis.records.base import Record
from analysis.records.distributions import Distribution
from analysis.records.regions import FittedParameter

ORDERED = "Bin, in order of S / B"
RANKED = "log10(S / B)"
RANKED_NEGATIVE = "log10(-S / B)"


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float


@dataclass(frozen=True)
class Totals:
    """The signal is as predicted, unless its strength was fitted. Errors respect all correlations."""

    processes: dict[str, Estimate]
    background: Estimate
    total: Estimate


@dataclass(frozen=True)
class RegionTotals:
    """One region, over all eras. `data` is None if any of its bins is blinded, and `after` if no data were fitted."""

    name: str
    kind: Kind
    channels: list[str]
    n_bins: int
    data: float | None
    before: Totals
    after: Totals | None


@dataclass(frozen=True)
class FittedValues:
    """The parameters after a fit to the data of `channels`. `mu` is None for a background-only fit.

    `free` names those without a constraint. `parameters` has the analysis's own if they were fitted, and `mu` is then
    the first. `yields_in_bins` has, by channel and process, the yields that free factors of single bins multiply.
    `pulls` has the parameters that these channels measure, the constrained ones in standard deviations.
    """

    channels: list[str]
    mu: float | None
    names: list[str]
    values: list[float]
    covariance: list[list[float]]
    free: list[str]
    parameters: dict[str, float] = field(default_factory=dict)
    yields_in_bins: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    pulls: list[FittedParameter] = field(default_factory=list)


@dataclass(frozen=True)
class OrderedBins:
    """The learned bins of one region in order of rising S / B.

    If its eras share their bins, or there is only one, they are summed and `numbers` has the number of each in the fit.
    Otherwise each era's bins stand by themselves, and `numbers` is None.
    """

    bins: Distribution
    numbers: list[int] | None


@dataclass(frozen=True)
class YieldSummary(Record):
    """yields.json.

    Attributes:
        regions: Signal regions first, and of those the most sensitive first.
        channels: The bins of each, in the same order.
        ranked: The bins of all signal regions, joined by their log10(S / B); or by log10(-S / B), as its name says.
        sensitivity: The sum of S^2 / B over the bins of each signal channel.
        fit: None if no data were fitted.
        warnings: Of that fit.
        components: For each list of weights, what each of its parameters holds of each member.
        ranked_negative: If the signal has both a peak and a dip, the bins of the dip, which `ranked` then lacks.
        ordered: The bins of each region that has learned them.
    """

    regions: list[RegionTotals]
    channels: dict[str, Distribution]
    ranked: Distribution
    sensitivity: dict[str, float]
    fit: FittedValues | None
    warnings: list[str] = field(default_factory=list)
    ranked_negative: Distribution | None = None
    components: dict[str, list[list[float]]] = field(default_factory=dict)
    ordered: dict[str, OrderedBins] = field(default_factory=dict)
