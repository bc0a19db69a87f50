"""Closer looks at a fit, and limits for a whole patchset."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from analysis import inference
from analysis.config import Analysis
from analysis.inference.models.edits import can_inject
from analysis.inference.models.reader import read_model
from analysis.inference.models.spec import Workspace, read_spec
from analysis.inference.results.patchsets import Mapper
from analysis.records import fit as records
from analysis.steps.fits.fit import FitInput
from analysis.systematics.naming import parameter_groups

QUICK_INJECTION = 10_000_000  # toys x bins x parameters


def fit_parameters(fitted: FitInput) -> records.ParametersRecord:
    """The best values of the parameters, with errors and correlations. While blind, at mu = 1 unless that is held.

    Args:
        fitted: The workspace.
    """
    if read_spec(fitted.workspace).poi not in fitted.fixed:
        fitted = fitted.with_signal_if_blind()
    fit = inference.fit_parameters(replace(fitted, fixed={}).edited(), fitted.fixed)
    return fitted.record(records.ParametersRecord, fit)


def break_down(
    config: Analysis | None, fitted: FitInput, groups: Mapping[str, Sequence[str]]
) -> records.BreakdownRecord:
    """The error of the signal strength by source. While blind, at mu = 1.

    Args:
        config: The uncertainties and their groups, or None to take `groups`.
        fitted: The workspace.
        groups: The parameters of each group.
    """
    fitted = fitted.with_signal_if_blind()
    workspace = fitted.edited()
    if config:
        groups = parameter_groups(config, list(read_spec(workspace).kinds))
    return fitted.record(records.BreakdownRecord, inference.uncertainty_breakdown(workspace, groups))


def scan_likelihood(fitted: FitInput, names: Sequence[str]) -> records.LikelihoodScanRecord:
    """The profile likelihood of one parameter or of two. While blind, at mu = 1.

    Args:
        fitted: The workspace.
        names: Of the parameters.
    """
    fitted = fitted.with_signal_if_blind()
    if len(names) == 1:
        scan = inference.scan_parameter(fitted.edited(), names[0])
        return fitted.record(records.LikelihoodScanRecord, scans=[scan], pair=None, warnings=scan.warnings)
    pair = inference.scan_pair(fitted.edited(), names[0], names[1])
    return fitted.record(
        records.LikelihoodScanRecord, scans=[pair.first, pair.second], pair=pair, warnings=pair.warnings
    )


def inject_signals(fitted: FitInput, mus: Sequence[float], toys: int, seed: int) -> records.InjectionRecord:
    """Fits to Asimov data and toys with known signal strengths.

    Args:
        fitted: The workspace, whose own data are not used.
        mus: The signal strengths.
        toys: For each of them; 0 chooses from 20 to 2,000, by the size of the model.
        seed: Decides the toys.
    """
    workspace = fitted.edited()
    if not toys:
        model = read_model(workspace)
        toys = min(max(QUICK_INJECTION // (len(model.counts) * len(model.names)), 20), 2_000)
    impossible = [mu for mu in mus if mu > 0 and not can_inject(workspace, mu)]
    possible = [mu for mu in mus if mu not in impossible]
    injections = inference.injection_test(workspace, possible or mus, toys, seed)  # if none is left, it says why
    warnings = []
    for injection in injections:
        warnings += injection.warnings
    warnings += [f"A signal strength of {mu:g} is left out, as it makes a bin's total negative." for mu in impossible]
    record = fitted.record(records.InjectionRecord, injections=injections, warnings=list(dict.fromkeys(warnings)))
    return replace(record, data="Asimov data and toys")


def limits_of_patchset(
    background: Workspace, patchset: dict[str, Any], mapper: Mapper, confidence_level: float, **toys: Any
) -> records.PatchsetRecord:
    """The upper limit for each signal of a patchset.

    Args:
        background: The background-only workspace.
        patchset: Its patchset.
        mapper: A function like `map`, which shares out the work.
        confidence_level: Such as 0.95.
        toys: The calculator and the settings of toys.
    """
    patches = inference.patchset_limits(background, patchset, mapper, confidence_level=confidence_level, **toys)
    return records.PatchsetRecord(confidence_level, patches)
