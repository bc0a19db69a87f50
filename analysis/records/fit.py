"""The results of `analysis.inference`, each with a note of what was fitted."""

from dataclasses import dataclass, field

from analysis import inference
from analysis.records.base import Record


@dataclass(frozen=True, kw_only=True)
class FitRecord(Record):
    """`data` names the data in words. The binning is None for someone else's workspace.

    `injected` is the signal strength of Asimov data that have one. `fixed` and `masked` are what the fit left out.
    `poi` names the parameter that the result's `mu` stands for.
    In a combination, `joined` names for each shared parameter the analyses that share it.
    """

    blind: bool
    data: str
    method: str | None = None
    k: int | None = None
    n_bins: int | None = None
    n_merged: int | None = None
    added_yield: dict[str, float] | None = None
    """Only in the files of releases up to 0.3, which set negative yields to zero."""
    warnings: list[str] = field(default_factory=list)
    poi: str = "mu"
    injected: float | None = None
    fixed: dict[str, float] = field(default_factory=dict)
    masked: list[str] = field(default_factory=list)
    joined: dict[str, list[str]] = field(default_factory=dict)

    @property
    def symbol(self) -> str:
        """The `poi` as a page or a figure writes it."""
        return "μ" if self.poi == "mu" else self.poi


@dataclass(frozen=True, kw_only=True)
class LimitRecord(FitRecord, inference.Limit):
    """limit.json. `observed` is None while blind."""

    observed: float | None  # type: ignore[assignment]
    confidence_level: float
    backend: str


@dataclass(frozen=True, kw_only=True)
class SignificanceRecord(FitRecord, inference.Significance):
    """significance.json. `observed` and `p_value` are None while blind.

    It is `local` if the signal is one of several hypotheses. Then hypotheses.json has the global significance.
    """

    observed: float | None  # type: ignore[assignment]
    p_value: float | None  # type: ignore[assignment]
    local: bool = False


@dataclass(frozen=True, kw_only=True)
class BestFitRecord(FitRecord, inference.BestFit):
    """best_fit.json."""


@dataclass(frozen=True, kw_only=True)
class ImpactsRecord(FitRecord, inference.Impacts):
    """impacts.json."""


@dataclass(frozen=True, kw_only=True)
class PostfitRecord(FitRecord, inference.Postfit):
    """postfit.json."""


@dataclass(frozen=True, kw_only=True)
class GoodnessOfFitRecord(FitRecord, inference.GoodnessOfFit):
    """goodness_of_fit.json."""


@dataclass(frozen=True, kw_only=True)
class IntervalRecord(FitRecord, inference.Interval):
    """interval.json."""

    confidence_level: float


@dataclass(frozen=True, kw_only=True)
class ParametersRecord(FitRecord, inference.ParameterFit):
    """parameters.json."""


@dataclass(frozen=True, kw_only=True)
class BreakdownRecord(FitRecord, inference.Breakdown):
    """breakdown.json."""


@dataclass(frozen=True, kw_only=True)
class LikelihoodScanRecord(FitRecord):
    """likelihood_scan.json: each parameter by itself, and for two of them the grid as well."""

    scans: list[inference.ParameterScan]
    pair: inference.PairScan | None


@dataclass(frozen=True, kw_only=True)
class InjectionRecord(FitRecord):
    """injection.json."""

    injections: list[inference.Injection]


@dataclass(frozen=True)
class PatchsetRecord(Record):
    """patchset_limits.json."""

    confidence_level: float
    patches: list[inference.PatchLimit]
