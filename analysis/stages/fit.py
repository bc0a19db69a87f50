"""The fits, on our own workspace or on anyone's."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from analysis import inference
from analysis.inference.spec import Workspace
from analysis.records import fit as records
from analysis.records.yields import BinnedYields

ASIMOV = "background-only Asimov data"
Fitted = TypeVar("Fitted", bound=records.FitRecord)


@dataclass(frozen=True)
class FitInput:
    """`histograms` is None for someone else's workspace, whose data are taken as observed."""

    workspace: Workspace
    histograms: BinnedYields | None = None

    @property
    def blind(self) -> bool:
        return self.histograms is not None and self.histograms.blind

    def record(self, kind: type[Fitted], result: object, **more: Any) -> Fitted:
        """A result of `analysis.inference`, with a note of what was fitted and with `more` fields."""
        fields = vars(result) | more | {"blind": self.blind, "data": ASIMOV if self.blind else "observed"}
        if self.histograms:
            fields |= {
                name: getattr(self.histograms, name) for name in ("method", "k", "n_bins", "n_merged", "added_yield")
            }
            fields["warnings"] = [*self.histograms.warnings, *fields.get("warnings", ())]
        return kind(**fields)


def compute_limit(fitted: FitInput, confidence_level: float, backend: str) -> records.LimitRecord:
    """The CLs upper limit on the signal strength.

    Args:
        fitted: The workspace.
        confidence_level: Such as 0.95.
        backend: "native", or "pyhf" for the slow reference.
    """
    limit = inference.upper_limit(fitted.workspace, confidence_level, backend)
    observed = None if fitted.blind else limit.observed
    return fitted.record(
        records.LimitRecord, limit, observed=observed, confidence_level=confidence_level, backend=backend
    )


def compute_significance(fitted: FitInput) -> records.SignificanceRecord:
    """The discovery significance.

    Args:
        fitted: The workspace.
    """
    hidden = {"observed": None, "p_value": None} if fitted.blind else {}
    return fitted.record(records.SignificanceRecord, inference.discovery_significance(fitted.workspace), **hidden)


def fit_signal_strength(fitted: FitInput) -> records.BestFitRecord:
    """The best-fit signal strength and its likelihood scan.

    Args:
        fitted: The workspace.
    """
    return fitted.record(records.BestFitRecord, inference.best_fit(fitted.workspace))


def compute_impacts(fitted: FitInput) -> records.ImpactsRecord:
    """The pull of each nuisance parameter, and its impact on the signal strength.

    Args:
        fitted: The workspace.
    """
    impacts = inference.pulls_and_impacts(fitted.workspace)
    cause = "is confined only by its bounds, which therefore decide the errors and impacts."
    return fitted.record(
        records.ImpactsRecord, impacts, warnings=[f"{name!r} {cause}" for name in impacts.undetermined]
    )


def compute_postfit(fitted: FitInput) -> records.PostfitRecord:
    """The yields after the fit.

    Args:
        fitted: The workspace.
    """
    return fitted.record(records.PostfitRecord, inference.postfit_yields(fitted.workspace))


def judge_fit(fitted: FitInput) -> records.GoodnessOfFitRecord:
    """The fit against the saturated model.

    Args:
        fitted: The workspace.
    """
    return fitted.record(records.GoodnessOfFitRecord, inference.goodness_of_fit(fitted.workspace))


def export_datacard(workspace: Workspace) -> dict[str, bytes]:
    """The files of a shape datacard for CMS Combine, by name.

    Args:
        workspace: A pyhf workspace.
    """
    with tempfile.TemporaryDirectory() as scratch:
        inference.write_datacard(workspace, Path(scratch))
        return {path.name: path.read_bytes() for path in Path(scratch).iterdir()}
