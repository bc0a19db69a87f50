"""The fit of several signal strengths at once."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from analysis import inference
from analysis.records.strengths import StrengthsRecord
from analysis.steps.fits.fit import FitInput

MOST_WITH_CONTOURS = 4


def fit_strengths(fitted: FitInput, names: Sequence[str]) -> StrengthsRecord:
    """Each strength with the others profiled, their correlations, and the likelihood of each two among the first four.

    Args:
        fitted: A workspace with these parameters. What it injects, it injects into all; while blind that is 1.
        names: The strengths, the workspace's parameter of interest first.
    """
    fitted = fitted.with_signal_if_blind()
    workspace = fitted.workspace
    if (mu := fitted.injected) is not None:
        workspace = inference.with_asimov_data(workspace, mu, dict.fromkeys(names, mu), fitted=fitted.blind)
    workspace = replace(fitted, workspace=workspace, injected=None).edited()
    free = [name for name in names if name not in fitted.fixed]
    pairs = [inference.scan_pair(workspace, *pair) for pair in combinations(free[:MOST_WITH_CONTOURS], 2)]
    scanned = {each.name: each for pair in pairs for each in (pair.first, pair.second)}
    strengths = [scanned.get(name) or inference.scan_parameter(workspace, name) for name in free]
    fit = inference.fit_parameters(workspace)
    places = [list(fit.values).index(name) for name in free]
    warnings = []
    for strength in strengths:
        warnings += strength.warnings
    for strength in strengths:
        if strength.at_boundary:
            warnings.append(f"The interval of {strength.name} ends at a boundary, where its coverage is not exact.")
    return fitted.record(
        StrengthsRecord,
        strengths=strengths,
        correlation=np.array(fit.correlation)[np.ix_(places, places)].tolist(),
        pairs=pairs,
        warnings=list(dict.fromkeys(warnings)),
    )
