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
FEWEST_INJECTION_TOYS = 20
MOST_INJECTION_TOYS = 2_000


def fit_parameters(fitted: FitInput) -> records.ParametersRecord:
    """Return the best values of the parameters, with errors and correlations.

    While blind, the data have a signal with mu = 1, unless the signal strength is held.
    """
    if (fitted.poi or read_spec(fitted.workspace).poi) not in fitted.fixed:
        fitted = fitted.with_signal_if_blind()
    workspace = replace(fitted, fixed={}).edited()  # the fit itself holds them
    fit = inference.fit_parameters(workspace, fitted.fixed)
    return fitted.record(records.ParametersRecord, fit)


def break_down(
    config: Analysis | None, fitted: FitInput, groups: Mapping[str, Sequence[str]]
) -> records.BreakdownRecord:
    """Return the error of the signal strength by source. While blind, the data have a signal with mu = 1.

    Args:
        config: The uncertainties and their groups, or None to take `groups`.
        fitted: What is to be fitted.
        groups: The parameters of each group.
    """
    fitted = fitted.with_signal_if_blind()
    workspace = fitted.edited()
    if not groups:
        groups = _known_groups(config, fitted, list(read_spec(workspace).kinds))
    breakdown = inference.uncertainty_breakdown(workspace, groups)
    return fitted.record(records.BreakdownRecord, breakdown)


def _known_groups(config: Analysis | None, fitted: FitInput, parameters: list[str]) -> dict[str, list[str]]:
    """Return the groups that the configuration and the analyses of a combination have among these parameters."""
    groups = parameter_groups(config, parameters) if config else {}
    if fitted.combination:
        for group, members in fitted.combination.groups.items():
            present = [name for name in members if name in parameters]  # a mask may have taken some
            if present:
                groups[group] = groups.get(group, []) + present
    return groups


def scan_likelihood(fitted: FitInput, names: Sequence[str]) -> records.LikelihoodScanRecord:
    """Return the profile likelihood of one or two parameters, by default the `poi`. While blind, mu is 1."""
    fitted = fitted.with_signal_if_blind()
    workspace = fitted.edited()
    names = names or [read_spec(workspace).poi]
    if len(names) == 1:
        scan = inference.scan_parameter(workspace, names[0])
        return fitted.record(records.LikelihoodScanRecord, scans=[scan], pair=None, warnings=scan.warnings)
    pair = inference.scan_pair(workspace, names[0], names[1])
    scans = [pair.first, pair.second]
    return fitted.record(records.LikelihoodScanRecord, scans=scans, pair=pair, warnings=pair.warnings)


def inject_signals(fitted: FitInput, mus: Sequence[float], toys: int, seed: int) -> records.InjectionRecord:
    """Return the fits to Asimov data and toys with known signal strengths.

    Args:
        fitted: The workspace, whose own data are not used.
        mus: The signal strengths.
        toys: Their number for each strength; 0 chooses from 20 to 2,000, by the size of the model.
        seed: Decides the toys.
    """
    workspace = fitted.edited()
    n_toys = toys or _quick_number_of_toys(workspace)

    possible = []
    impossible = []
    for mu in mus:
        if mu > 0 and not can_inject(workspace, mu):
            impossible.append(mu)
        else:
            possible.append(mu)
    injections = inference.injection_test(workspace, possible or mus, n_toys, seed)  # if none is left, it says why

    warnings = []
    for injection in injections:
        warnings += injection.warnings
    for mu in impossible:
        warnings.append(f"A signal strength of {mu:g} is left out, as it makes a bin's total negative.")
    record = fitted.record(records.InjectionRecord, injections=injections, warnings=warnings)
    return replace(record, data="Asimov data and toys")


def _quick_number_of_toys(workspace: Workspace) -> int:
    model = read_model(workspace)
    cost_of_toy = len(model.counts) * len(model.names)
    n_toys = max(QUICK_INJECTION // cost_of_toy, FEWEST_INJECTION_TOYS)
    return min(n_toys, MOST_INJECTION_TOYS)


def limits_of_patchset(
    background: Workspace, patchset: dict[str, Any], mapper: Mapper, confidence_level: float, **toys: Any
) -> records.PatchsetRecord:
    """Return the upper limit for each signal of a patchset.

    Args:
        background: The background-only workspace.
        patchset: Its patchset.
        mapper: A function like `map`, which shares out the work.
        confidence_level: Such as 0.95.
        toys: The calculator and the settings of toys.
    """
    patches = inference.patchset_limits(background, patchset, mapper, confidence_level=confidence_level, **toys)
    return records.PatchsetRecord(confidence_level, patches)
