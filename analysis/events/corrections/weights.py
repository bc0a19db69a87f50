"""The generator weights of simulated events, and their sum."""

import warnings

import numpy as np

from analysis.config.inputs import GENERATOR_WEIGHT
from analysis.errors import AnalysisError
from analysis.events.expressions.evaluate import Scope
from analysis.events.plan import Plan
from analysis.events.readers.columns import ChunkColumns
from analysis.events.selection import InputWarning


def check_finite(weights: np.ndarray, what: str, entries: np.ndarray) -> np.ndarray:
    """The weights as they are, or an error that names `what` and the first of the `entries` with a bad one."""
    if (bad := ~np.isfinite(weights)).any():
        raise AnalysisError(
            f"{what} is NaN, infinite, empty or a placeholder in {bad.sum():,} events, first in entry {entries[bad][0]}"
        )
    return weights


def generator_weights(plan: Plan, columns: ChunkColumns, scope: Scope) -> np.ndarray:
    """The weights whose sum before any cut stands for the cross section; ones if there is none."""
    expression = plan.generator_weight or GENERATOR_WEIGHT
    if plan.sum_from is None:
        return np.ones(columns.length)
    if not plan.generator_weight and GENERATOR_WEIGHT not in columns:
        if plan.sum_from == "configuration" and plan.weight:
            return np.ones(columns.length)
        raise AnalysisError(
            f"the file has no column {GENERATOR_WEIGHT!r}; name the weight whose sum stands for the cross section "
            "as 'generator_weight' (1 for unweighted events), or say 'data: true' for collisions"
        )
    weights = scope.per_event(expression, "generator_weight").astype(np.float64)
    return check_finite(weights, f"the generator weight ({expression})", columns.start + np.arange(columns.length))


def generator_sum(plan: Plan, columns: ChunkColumns, weights: np.ndarray) -> float:
    """This chunk's share of the dataset's sum of generator weights."""
    if plan.sum_from == "events":
        if columns.start == 0 and plan.generator_weight is None and columns.file.was_skimmed():
            message = "'unskimmed' is set, but the Runs tree counts more events than the file has"
            warnings.warn(f"{message}, so the yield is too high", InputWarning, stacklevel=1)
        return float(weights.sum())
    if plan.sum_from != "runs" or columns.start:
        return 0.0
    total = columns.file.generator_sum()
    if total is None:
        raise AnalysisError(
            "the file has no Runs tree with genEventSumw, so a skim cannot be told from a whole sample; give the "
            "dataset its 'sum_of_weights' before any skim, or 'unskimmed: true' if no event was ever removed"
        )
    if not np.isfinite(total):
        raise AnalysisError(f"genEventSumw in the Runs tree is {total}")
    return total
