"""The fit of several signal strengths at once."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from analysis import inference
from analysis.inference.models.spec import Workspace
from analysis.records.strengths import StrengthsRecord
from analysis.steps.fits.fit import FitInput

MOST_WITH_CONTOURS = 4


def fit_strengths(fitted: FitInput, names: Sequence[str]) -> StrengthsRecord:
    """Return each strength with the others profiled, their correlations, and contours for pairs of the first four.

    Args:
        fitted: A workspace with these parameters. What it injects, it injects into all; while blind that is 1.
        names: The strengths, the workspace's parameter of interest first.
    """
    if fitted.has_no_observation:
        fitted = replace(fitted, injected=1.0)
    workspace = _edited_workspace(fitted, names)
    free = [name for name in names if name not in fitted.fixed]

    # The scan of a pair holds the scans of both its strengths.
    pairs = []
    scans = {}
    for first, second in combinations(free[:MOST_WITH_CONTOURS], 2):
        pair = inference.scan_pair(workspace, first, second)
        pairs.append(pair)
        scans[pair.first.name] = pair.first
        scans[pair.second.name] = pair.second

    strengths = []
    for name in free:
        if name not in scans:
            scans[name] = inference.scan_parameter(workspace, name)
        strengths.append(scans[name])

    warnings = []
    for strength in strengths:
        warnings += strength.warnings
    for strength in strengths:
        if strength.at_boundary:
            warnings.append(f"The interval of {strength.name} ends at a boundary, where its coverage is not exact.")

    correlation = _correlation(workspace, free)
    record = fitted.record(
        StrengthsRecord, strengths=strengths, correlation=correlation, pairs=pairs, warnings=warnings
    )
    if fitted.injected is not None:
        return replace(record, data=f"Asimov data with mu = {fitted.injected:g}")
    return record


def _edited_workspace(fitted: FitInput, names: Sequence[str]) -> Workspace:
    """Return the workspace that `FitInput.edited` gives, but with the signal injected into all these strengths."""
    workspace = fitted.workspace
    if fitted.injected is not None:
        values = dict.fromkeys(names, fitted.injected)
        workspace = inference.with_asimov_data(workspace, fitted.injected, values, fitted=fitted.blind)
    return replace(fitted, workspace=workspace, injected=None).edited()


def _correlation(workspace: Workspace, names: Sequence[str]) -> list[list[float]]:
    """Return the correlation matrix of some parameters after the fit."""
    fit = inference.fit_parameters(workspace)
    all_names = list(fit.values)
    places = [all_names.index(name) for name in names]
    matrix = np.array(fit.correlation)
    return matrix[np.ix_(places, places)].tolist()
