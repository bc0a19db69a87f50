"""The fits, on our own workspace or on anyone's."""

import io
import itertools
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from analysis import inference
from analysis.inference.engine.profile import Profile
from analysis.inference.engine.ranges import describe_bindings, is_about_a_range
from analysis.inference.models.edits import matching
from analysis.inference.models.reader import read_model
from analysis.inference.models.spec import Workspace, read_spec
from analysis.records import fit as records
from analysis.records.yields import BinnedYields

ASIMOV = "background-only Asimov data"
AFTER_CONTROL_FIT = "the control regions' data, and elsewhere Asimov data of the background that they measure"
Fitted = TypeVar("Fitted", bound=records.FitRecord)


@dataclass(frozen=True)
class FitInput:
    """What is to be fitted.

    Args:
        workspace: A pyhf workspace.
        histograms: What it was made from; None for someone else's, whose data are taken as observed.
        injected: Fit Asimov data with this signal strength in place of the workspace's.
        fixed: Parameters to hold, and where.
        masked: Channels to leave out.
    """

    workspace: Workspace
    histograms: BinnedYields | None = None
    injected: float | None = None
    fixed: Mapping[str, float] = field(default_factory=dict)
    masked: Sequence[str] = ()

    @property
    def blind(self) -> bool:
        return self.histograms is not None and self.histograms.blind

    @property
    def has_no_observation(self) -> bool:
        return self.blind and self.injected is None

    def with_signal_if_blind(self) -> "FitInput":
        """For results that show nothing of the signal's uncertainties without one."""
        return replace(self, injected=1.0) if self.has_no_observation else self

    def edited(self) -> Workspace:
        workspace = self.workspace
        if self.injected is not None:  # blind data may hold normalisations from the control regions
            workspace = inference.with_asimov_data(workspace, self.injected, fitted=self.blind)
        return inference.fix_parameters(inference.mask_channels(workspace, self._masked_channels()), self.fixed)

    def _masked_channels(self) -> list[str]:
        """A region's name stands for its channels in all eras."""
        if self.histograms is None:
            return list(self.masked)
        in_fit = [channel["name"] for channel in self.workspace["channels"]]
        categories = {name: self.histograms.channels[name].category or "" for name in in_fit}
        channels = []
        for pattern in self.masked:
            regions = matching(pattern, set(categories.values()))
            of_regions = [name for name, category in categories.items() if category in regions]
            matches = of_regions + matching(pattern, in_fit)
            channels += matches or [pattern]  # which `mask_channels` then refuses
        return channels

    def edited_and_mu(self) -> tuple[Workspace, float | None]:
        """For results that can hold the signal strength too."""
        others = dict(self.fixed)
        mu = others.pop(read_spec(self.workspace).poi, None) if others else None
        return replace(self, fixed=others).edited(), mu

    def record(self, kind: type[Fitted], result: object = None, **more: Any) -> Fitted:
        """A result of `analysis.inference`, with a note of what was fitted and with `more` fields."""
        data = ASIMOV if self.blind else "observed"
        if self.histograms and self.histograms.from_control_fit:
            data = AFTER_CONTROL_FIT
        if self.injected is not None:
            data = f"Asimov data with mu = {self.injected:g}"
        fields: dict[str, Any] = (vars(result) if result else {}) | more | {"blind": self.blind, "data": data}
        fields |= {"injected": self.injected, "fixed": dict(self.fixed), "masked": list(self.masked)}
        warnings = [*fields.get("warnings", ()), *self._control_fit_warnings()]
        if (toys := fields.get("toys")) and toys.failed:
            warnings.append(f"The fits of {toys.failed} of {toys.total} toys failed; they count as far as they got.")
        if self.histograms:
            fields |= {name: getattr(self.histograms, name) for name in ("method", "k", "n_bins", "n_merged")}
            warnings += self.histograms.warnings
        fields["warnings"] = sorted(dict.fromkeys(warnings), key=is_about_a_range, reverse=True)
        return kind(**fields)

    def _control_fit_warnings(self) -> list[str]:
        """Injected data take their background from the fit to the control regions, so its bounds shape them too."""
        if self.injected is None or not (self.histograms and self.histograms.from_control_fit):
            return []
        model = read_model(self.workspace, needs_background=True)
        return describe_bindings(Profile(model, model.data).at(0.0).bindings)


def compute_limit(fitted: FitInput, confidence_level: float, backend: str, **toys: Any) -> records.LimitRecord:
    """The CLs upper limit on the signal strength.

    Args:
        fitted: The workspace.
        confidence_level: Such as 0.95.
        backend: "native", or "pyhf" for the slow reference.
        toys: The calculator and the settings of toys, as `upper_limit` takes them.
    """
    limit = inference.upper_limit(fitted.edited(), confidence_level, backend, **toys)
    hidden = {"observed": None, "observed_error": 0.0} if fitted.has_no_observation else {}
    return fitted.record(records.LimitRecord, limit, confidence_level=confidence_level, backend=backend, **hidden)


def compute_significance(fitted: FitInput, local: bool = False, **toys: Any) -> records.SignificanceRecord:
    """The discovery significance.

    Args:
        fitted: The workspace.
        local: Whether its signal is one of several hypotheses, which the record then says.
        toys: The calculator and the settings of toys.
    """
    hidden = {"observed": None, "p_value": None, "observed_error": 0.0} if fitted.has_no_observation else {}
    significance = inference.discovery_significance(fitted.edited(), **toys)
    return fitted.record(records.SignificanceRecord, significance, local=local, **hidden)


def compute_interval(fitted: FitInput, confidence_level: float, **toys: Any) -> records.IntervalRecord:
    """The Feldman-Cousins interval.

    Args:
        fitted: The workspace.
        confidence_level: Such as 0.95.
        toys: The settings of toys.
    """
    interval = inference.feldman_cousins(fitted.edited(), confidence_level, **toys)
    return fitted.record(records.IntervalRecord, interval, confidence_level=confidence_level)


def fit_signal_strength(fitted: FitInput) -> records.BestFitRecord:
    """The best-fit signal strength and its likelihood scan.

    Args:
        fitted: The workspace.
    """
    return fitted.record(records.BestFitRecord, inference.best_fit(fitted.edited()))


def compute_impacts(fitted: FitInput) -> records.ImpactsRecord:
    """The pull of each nuisance parameter, and its impact on the signal strength. While blind, at mu = 1.

    Args:
        fitted: The workspace.
    """
    fitted = fitted.with_signal_if_blind()
    impacts = inference.pulls_and_impacts(fitted.edited())
    return fitted.record(records.ImpactsRecord, impacts)


def compute_postfit(fitted: FitInput) -> records.PostfitRecord:
    """The yields after the fit.

    Args:
        fitted: The workspace.
    """
    return fitted.record(records.PostfitRecord, inference.postfit_yields(*fitted.edited_and_mu()))


def judge_fit(fitted: FitInput, **toys: Any) -> records.GoodnessOfFitRecord:
    """The fit against the saturated model.

    Args:
        fitted: The workspace.
        toys: The calculator and the settings of toys.
    """
    return fitted.record(records.GoodnessOfFitRecord, inference.goodness_of_fit(*fitted.edited_and_mu(), **toys))


def throw_toys(
    stage: Callable[..., object], fitted: FitInput, arguments: dict[str, Any], run: inference.ToyRun
) -> bytes:
    """One job's share of the toys of a result, as a file for `read_toys`.

    Args:
        stage: The function that gives the result.
        fitted: The workspace.
        arguments: The stage's other arguments, which must fix the number of toys.
        run: Says which share this is.
    """
    stage(fitted, run=run, **arguments)
    names, rows = [name for name, table in run.fits.items() for _ in table], [*itertools.chain(*run.fits.values())]
    np.savez(content := io.BytesIO(), names=names, rows=rows)
    return content.getvalue()


def read_toys(files: Iterable[bytes]) -> dict[str, np.ndarray]:
    """The fits of all jobs, for `ToyRun`.

    Args:
        files: What `throw_toys` gave.
    """
    fits: dict[Any, Any] = {}
    for share in (np.load(io.BytesIO(content)) for content in files):
        names, starts, sizes = np.unique(share["names"], return_index=True, return_counts=True)
        rows = share["rows"]
        fits |= {str(name): rows[start : start + size] for name, start, size in zip(names, starts, sizes, strict=True)}
    return fits


def export_datacard(workspace: Workspace) -> dict[str, bytes]:
    """The files of a shape datacard for CMS Combine, by name.

    Args:
        workspace: A pyhf workspace.
    """
    with tempfile.TemporaryDirectory() as scratch:
        inference.write_datacard(workspace, Path(scratch))
        return {path.name: path.read_bytes() for path in Path(scratch).iterdir()}
