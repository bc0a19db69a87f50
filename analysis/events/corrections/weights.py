"""The generator weights of simulated events, and their sum."""

import warnings
from typing import Any

import awkward as ak
import numpy as np

from analysis.config.expression import names_in
from analysis.config.inputs import GENERATOR_WEIGHT
from analysis.errors import AnalysisError
from analysis.events.changes import ChangedColumns
from analysis.events.expressions import operations as ops
from analysis.events.expressions.evaluate import Scope
from analysis.events.functions import run_function
from analysis.events.plan import Function, Plan
from analysis.events.readers.columns import ChunkColumns
from analysis.events.selection import InputWarning


def check_finite(weights: np.ndarray, what: str, entries: np.ndarray) -> np.ndarray:
    """Return the weights as they are, or raise an error that names `what` and the first bad one of the `entries`."""
    is_bad = ~np.isfinite(weights)
    if is_bad.any():
        raise AnalysisError(
            f"{what} is NaN, infinite, empty or a placeholder in {is_bad.sum():,} events, "
            f"first in entry {entries[is_bad][0]}"
        )
    return weights


def generator_weights(plan: Plan, columns: ChunkColumns, scope: Scope) -> np.ndarray:
    """Return the weights whose sum before any cut stands for the cross section; ones if there is no cross section."""
    if plan.sum_from is None:
        return np.ones(columns.length)
    if not plan.generator_weight and GENERATOR_WEIGHT not in columns:
        if plan.sum_from == "configuration" and plan.weight:  # then `weight` is what the given sum is the sum of
            return np.ones(columns.length)
        raise AnalysisError(
            f"the file has no column {GENERATOR_WEIGHT!r}; name the weight whose sum stands for the cross section "
            "as 'generator_weight' (1 for unweighted events), or say 'data: true' for collisions"
        )
    expression = plan.generator_weight or GENERATOR_WEIGHT
    weights = scope.per_event(expression, "generator_weight").astype(np.float64)
    entries = columns.start + np.arange(columns.length)
    return check_finite(weights, f"the generator weight ({expression})", entries)


def generator_sum(plan: Plan, columns: ChunkColumns, weights: np.ndarray) -> float:
    """Return this chunk's share of the dataset's sum of generator weights."""
    is_first_chunk = columns.start == 0
    if plan.sum_from == "events":
        if is_first_chunk and plan.generator_weight is None and columns.file.was_skimmed():
            message = "'unskimmed' is set, but the Runs tree counts more events than the file has"
            warnings.warn(f"{message}, so the yield is too high", InputWarning, stacklevel=1)
        return float(weights.sum())
    if plan.sum_from != "runs" or not is_first_chunk:  # the first chunk brings the sum of its whole file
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


def refuse_generator_weight_twice(plan: Plan, columns: ChangedColumns, selection_weight: Any) -> None:
    """Raise an error if the weight that a Python selection returns has the generator's weight as a factor.

    It has if its sign turns with that weight's. Only code that names the column is run again to find out.
    """
    if plan.sum_from is None or selection_weight is None or columns.start:
        return
    if not isinstance(plan.selection, Function) or plan.selection.code is None:
        return
    code_files = [path.read_bytes() for path in plan.files() if path.suffix == ".py"]
    for name in names_in(plan.generator_weight or GENERATOR_WEIGHT):
        if name not in columns or not any(name.encode() in code for code in code_files):
            continue
        turned = ChangedColumns(columns, {}, columns.lookups, replaced={name: -ops.real(columns[name])})
        try:
            turned_weight = run_function(plan.selection, turned, plan.labels).weight
        except AnalysisError:
            continue  # the function does not take such weights, so it does more with them than multiply
        if _are_opposite(selection_weight, turned_weight):
            raise AnalysisError(
                f"{plan.selection.name} returns a weight that has {name} as a factor; with a 'cross_section', {name} "
                "is already applied, so 'weight' holds only further factors"
            )


def _are_opposite(weight: Any, other_weight: Any) -> bool:
    if other_weight is None or np.isscalar(weight) or len(weight) != len(other_weight):
        return False
    first = np.ma.filled(ak.to_numpy(weight).astype(np.float64), np.nan)
    second = np.ma.filled(ak.to_numpy(other_weight).astype(np.float64), np.nan)
    return bool(np.nan_to_num(first).any()) and np.allclose(first, -second, rtol=1e-5, atol=0, equal_nan=True)
