"""The weight of each simulated event, and its variations."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from analysis.config.inputs import GENERATOR_WEIGHT
from analysis.errors import AnalysisError
from analysis.events.corrections.scale_factors import ScaleFactor
from analysis.events.expressions.evaluate import Scope
from analysis.events.plan import SIDES, Plan
from analysis.events.readers.columns import ChunkColumns
from analysis.events.selection import InputWarning


def check_finite(weights: np.ndarray, what: str, entries: np.ndarray) -> np.ndarray:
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


@dataclass
class Weights:
    nominal: np.ndarray
    varied: dict[str, np.ndarray] = field(default_factory=dict)
    out_of_range: dict[str, int] = field(default_factory=dict)


def corrected(
    plan: Plan,
    scope: Scope,
    rows: np.ndarray,
    base: np.ndarray,
    belongs: Callable[[list[str] | None], np.ndarray],
    entries: np.ndarray,
) -> Weights:
    """Multiply the base weights of the selected rows by the corrections. `belongs` finds the rows of some processes."""
    factors: dict[str, dict[str, np.ndarray]] = {}
    out_of_range = {}
    for name, correction in plan.corrections.items():
        scale_factor, affected = ScaleFactor(name, correction), belongs(correction.processes)[rows]
        factors[name] = {side: np.ones(len(rows)) for side in ("nominal", *SIDES * correction.is_varied)}
        for side, factor in factors[name].items():
            factor[affected], outside = scale_factor(scope, rows[affected], side)
            check_finite(factor, f"correction {name!r}", entries)
            if side == "nominal" and outside:
                out_of_range[name] = outside

    def product(changed: str = "", side: str = "nominal") -> np.ndarray:
        return np.prod(
            [base, *(each[side if name == changed else "nominal"] for name, each in factors.items())], axis=0
        )

    weights = Weights(product(), out_of_range=out_of_range)
    for side in SIDES:
        weights.varied |= {f"{name}:{side}": product(name, side) for name, each in factors.items() if side in each}
        for name, variation in plan.variations.items():
            what = f"uncertainties.{name}.weight.{side}"
            factor = scope.per_event(getattr(variation.factor, side), what)[rows]
            factor = check_finite(np.where(belongs(variation.processes)[rows], factor, 1.0), what, entries)
            weights.varied[f"{name}:{side}"] = weights.nominal * factor
    return weights
