"""The fits, on our own workspace or on anyone's."""

import io
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from analysis import inference
from analysis.inference.engine.ranges import describe_bindings, is_about_a_range
from analysis.inference.models.edits import fit_of_backgrounds, matching
from analysis.inference.models.spec import Workspace, predicted_values, read_spec
from analysis.records import fit as records
from analysis.records.combination import ChannelOrigin, CombinationRecord
from analysis.records.yields import BinnedYields
from analysis.steps.fits.combination import origins_of

ASIMOV = "background-only Asimov data"
AFTER_CONTROL_FIT = "the control regions' data, and elsewhere Asimov data of the background that they measure"
PREDICTED = "Asimov data of the prediction"
PREDICTED_AFTER_CONTROL_FIT = "the control regions' data, and elsewhere Asimov data of the prediction after their fit"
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
        injected_values: Fit Asimov data with these values of parameters, and the predictions for all others.
        poi: The parameter that the result is about, in place of the workspace's first.
        combination: How the workspace was put together, if it was. Then `histograms` are those of one analysis in it.
    """

    workspace: Workspace
    histograms: BinnedYields | None = None
    injected: float | None = None
    fixed: Mapping[str, float] = field(default_factory=dict)
    masked: Sequence[str] = ()
    injected_values: Mapping[str, float] = field(default_factory=dict)
    poi: str | None = None
    combination: CombinationRecord | None = None

    @property
    def blind(self) -> bool:
        """Whether the workspace is ours, and has Asimov data in place of the blinded collisions."""
        return self.histograms is not None and self.histograms.blind

    @property
    def has_no_observation(self) -> bool:
        """Whether the data hold neither collisions nor an injected signal, so that an observed result means nothing."""
        return self.blind and not self._is_injected

    @property
    def poi_name(self) -> str:
        """What tables and figures call the parameter that the result is about. Any signal strength is mu."""
        return self.poi or self._first_name

    def with_signal_if_blind(self) -> "FitInput":
        """Return this input, with mu = 1 injected if it has no observation.

        Some results show nothing of the signal's uncertainties without a signal. The blind data of an analysis with
        `parameters` stand for their values already.
        """
        if self.has_no_observation and not predicted_values(self.workspace):
            return replace(self, injected=1.0)
        return self

    def origins(self) -> dict[str, ChannelOrigin]:
        """Return the analysis, the region and the era of each channel of the workspace, by the channel's name."""
        if self.combination:
            return self.combination.channels
        return origins_of(self.workspace, self.histograms)

    def edited(self) -> Workspace:
        """Return the workspace with the injected data, without the masked channels, and with the parameters held."""
        workspace = self._with_injected_data() if self._is_injected else self.workspace
        if self.poi:
            workspace = inference.with_poi(workspace, self.poi)
        workspace = inference.mask_channels(workspace, self._masked_channels())
        return inference.fix_parameters(workspace, self.fixed)

    def edited_for_search(self) -> Workspace:
        """Return the `edited` workspace for a limit or a significance, whose blind data must lack what it looks for."""
        if self.has_no_observation and self.poi:
            return replace(self, injected_values={self.poi: 0.0}).edited()
        return self.edited()

    def edited_and_mu(self) -> tuple[Workspace, float | None]:
        """Return the `edited` workspace with a free signal strength, and the value at which to hold that, if any."""
        others = dict(self.fixed)
        mu = None
        if others:
            poi = self.poi or read_spec(self.workspace).poi
            mu = others.pop(poi, None)
        workspace = replace(self, fixed=others).edited()
        return workspace, mu

    def record(self, kind: type[Fitted], result: object = None, **more: Any) -> Fitted:
        """Return a record of some kind, which also says what was fitted.

        Args:
            kind: The class of the record.
            result: A result of `analysis.inference`, whose fields the record takes.
            more: Further fields, which win over those.
        """
        fields: dict[str, Any] = {}
        if result:
            fields.update(vars(result))
        fields.update(more)
        fields.update(
            blind=self.blind,
            data=self._description_of_data(),
            poi=self.poi_name,
            injected=self.injected,
            fixed=dict(self.fixed),
            masked=list(self.masked),
            joined=self.combination.joined if self.combination else {},
        )

        warnings = list(fields.get("warnings", ()))
        warnings += self._control_fit_warnings()
        toys = fields.get("toys")
        if toys and toys.failed:
            warnings.append(f"The fits of {toys.failed} of {toys.total} toys failed; they count as far as they got.")

        histograms = self.histograms
        if histograms:
            fields.update(
                method=histograms.method,
                k=histograms.k,
                n_bins=None if self.combination else histograms.n_bins,
                n_merged=histograms.n_merged,
            )
            warnings += histograms.warnings

        distinct_warnings = dict.fromkeys(warnings)
        fields["warnings"] = sorted(distinct_warnings, key=is_about_a_range, reverse=True)  # those of ranges first
        return kind(**fields)

    @property
    def _is_after_control_fit(self) -> bool:
        return self.histograms is not None and self.histograms.from_control_fit

    @property
    def _is_injected(self) -> bool:
        return self.injected is not None or bool(self.injected_values)

    @property
    def _first_name(self) -> str:
        return next(iter(predicted_values(self.workspace)), "mu")

    def _with_injected_data(self) -> Workspace:
        """Return the workspace with Asimov data. Blind data may hold normalisations from the control regions."""
        first = read_spec(self.workspace).poi
        values = {first: 1.0} | predicted_values(self.workspace) | dict(self.injected_values)
        mu = values.pop(first) if self.injected is None else self.injected
        return inference.with_asimov_data(self.workspace, mu, values, fitted=self.blind)

    def _description_of_data(self) -> str:
        if self._is_injected:
            values = self.injected_values if self.injected is None else {self._first_name: self.injected}
            return "Asimov data with " + ", ".join(f"{name} = {value:g}" for name, value in values.items())
        if self.blind and predicted_values(self.workspace):
            return PREDICTED_AFTER_CONTROL_FIT if self._is_after_control_fit else PREDICTED
        if self._is_after_control_fit:
            return AFTER_CONTROL_FIT
        return ASIMOV if self.blind else "observed"

    def _masked_channels(self) -> list[str]:
        """Return the names of the channels to leave out. That of a region or an analysis stands for all of its own."""
        if not self.masked:
            return []
        origins = self.origins()
        regions = {origin.region_in_fit for origin in origins.values()}
        channels = []
        for pattern in self.masked:
            matches = matching(pattern, origins)
            matching_regions = matching(pattern, regions)
            for name, origin in origins.items():
                if origin.region_in_fit in matching_regions or origin.analysis == pattern:
                    matches.append(name)
            channels += matches or [pattern]  # which `mask_channels` then refuses
        return channels

    def _control_fit_warnings(self) -> list[str]:
        """Return warnings of the bounds that the fit to the control regions meets, since they shape injected data."""
        if not (self._is_injected and self._is_after_control_fit):
            return []
        return describe_bindings(fit_of_backgrounds(self.workspace).bindings)


def compute_limit(fitted: FitInput, confidence_level: float, backend: str, **toys: Any) -> records.LimitRecord:
    """Return the CLs upper limit on the signal strength.

    Args:
        fitted: What is to be fitted.
        confidence_level: Such as 0.95.
        backend: "native", or "pyhf" for the slow reference.
        toys: The calculator and the settings of toys, as `upper_limit` takes them.
    """
    limit = inference.upper_limit(fitted.edited_for_search(), confidence_level, backend, **toys)
    hidden = {}
    if fitted.has_no_observation:
        hidden = {"observed": None, "observed_error": 0.0}
    return fitted.record(records.LimitRecord, limit, confidence_level=confidence_level, backend=backend, **hidden)


def compute_significance(fitted: FitInput, local: bool = False, **toys: Any) -> records.SignificanceRecord:
    """Return the discovery significance.

    Args:
        fitted: What is to be fitted.
        local: Whether its signal is one of several hypotheses, which the record then says.
        toys: The calculator and the settings of toys.
    """
    significance = inference.discovery_significance(fitted.edited_for_search(), **toys)
    hidden = {}
    if fitted.has_no_observation:
        hidden = {"observed": None, "p_value": None, "observed_error": 0.0}
    return fitted.record(records.SignificanceRecord, significance, local=local, **hidden)


def compute_interval(fitted: FitInput, confidence_level: float, **toys: Any) -> records.IntervalRecord:
    """Return the Feldman-Cousins interval at a confidence level such as 0.95. `toys` are the settings of toys."""
    interval = inference.feldman_cousins(fitted.edited(), confidence_level, **toys)
    return fitted.record(records.IntervalRecord, interval, confidence_level=confidence_level)


def fit_signal_strength(fitted: FitInput) -> records.BestFitRecord:
    """Return the best-fit signal strength and its likelihood scan."""
    best_fit = inference.best_fit(fitted.edited())
    return fitted.record(records.BestFitRecord, best_fit)


def compute_impacts(fitted: FitInput) -> records.ImpactsRecord:
    """Return the pull of each nuisance parameter, and its impact on the signal strength.

    While blind, the data have a signal with mu = 1.
    """
    fitted = fitted.with_signal_if_blind()
    impacts = inference.pulls_and_impacts(fitted.edited())
    return fitted.record(records.ImpactsRecord, impacts)


def compute_postfit(fitted: FitInput) -> records.PostfitRecord:
    """Return the yields after the fit."""
    workspace, mu = fitted.edited_and_mu()
    yields = inference.postfit_yields(workspace, mu)
    return fitted.record(records.PostfitRecord, yields)


def judge_fit(fitted: FitInput, **toys: Any) -> records.GoodnessOfFitRecord:
    """Return the goodness of the fit against the saturated model. `toys` are the calculator and its settings."""
    workspace, mu = fitted.edited_and_mu()
    goodness = inference.goodness_of_fit(workspace, mu, **toys)
    return fitted.record(records.GoodnessOfFitRecord, goodness)


def throw_toys(
    step: Callable[..., object], fitted: FitInput, arguments: dict[str, Any], run: inference.ToyRun
) -> bytes:
    """Fit one job's share of the toys of a result, and return those fits as a file for `read_toys`.

    Args:
        step: The function that gives the result.
        fitted: What is to be fitted.
        arguments: The step's other arguments, which must fix the number of toys.
        run: Says which share this is, and gathers the fits.
    """
    step(fitted, run=run, **arguments)

    # The tables of fits are stored one below the other, and each row with the name of its table.
    names: list[str] = []
    rows: list[np.ndarray] = []
    for name, table in run.fits.items():
        names += [name] * len(table)
        rows.extend(table)
    content = io.BytesIO()
    np.savez(content, names=names, rows=rows)
    return content.getvalue()


def read_toys(files: Iterable[bytes]) -> dict[str, np.ndarray]:
    """Return the fits in the files that `throw_toys` gave for all jobs, as `ToyRun` takes them."""
    fits = {}
    for content in files:
        share = np.load(io.BytesIO(content))
        rows = share["rows"]
        names, starts, sizes = np.unique(share["names"], return_index=True, return_counts=True)
        for name, start, size in zip(names, starts, sizes, strict=True):
            fits[str(name)] = rows[start : start + size]
    return fits


def export_datacard(workspace: Workspace) -> dict[str, bytes]:
    """Return the files of a pyhf workspace's shape datacard for CMS Combine, by name."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        inference.write_datacard(workspace, folder)
        return {path.name: path.read_bytes() for path in folder.iterdir()}
