"""Columns that an uncertainty replaces by expressions of the nominal ones."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from analysis.config.expression import names_behind
from analysis.errors import AnalysisError
from analysis.events.changes import ReusingScope
from analysis.events.expressions import operations as ops
from analysis.events.readers.columns import Placeholders, without_placeholders

LOSSES_TO_REFUSE = 50  # no real shift takes all of this many values away


def shifted_column(
    name: str,
    expression: str,
    raw: ReusingScope,
    masked: Callable[[Mapping[str, Any]], ReusingScope],
    placeholders: Placeholders,
    affected: np.ndarray | None,
) -> Any:
    """A column under a shift. A missing value stays missing in arithmetic, but may appear or go with another column.

    So `pt * 1.1` leaves the -10 of "no jet" alone, while `pt_up` brings a jet that only the shift lifts over a cut.

    Args:
        name: The column.
        expression: Its new value.
        raw: The nominal columns.
        masked: Gives them with NaN for placeholders, and with the columns of its argument in the place of others.
        placeholders: The values that stand for a missing one.
        affected: The events to shift; None for all.
    """
    what, old = f"the shift of {name}", raw.columns[name]
    if ops.kind(old) == "O":
        raise AnalysisError(f"column {name!r} cannot be shifted, as it holds no numbers")
    value = raw.replacement(name, expression, what)
    if not ops.same_shape(old, value):
        raise AnalysisError(f"{what} ({expression}) must have a value for each one of {name}")
    before, counts = ops.flat(old) if ops.is_list(old) else (old, None)

    def flat(values: Any) -> np.ndarray:
        return np.broadcast_to(values, len(before)) if counts is None else ops.flat(values)[0]

    def is_missing(values: np.ndarray) -> np.ndarray:
        return np.isnan(without_placeholders(values, name, placeholders))

    after = ops.like(flat(value), before)  # a shift by nothing must round to the very same values
    vanishes = np.isnan(flat(masked({}).replacement(name, expression, what)) if placeholders else after)
    if affected is not None:
        affected = affected if counts is None else np.repeat(affected, counts)
        after, vanishes = np.where(affected, after, before), vanishes & affected
    broken = np.isinf(after) & ~vanishes & np.isfinite(before)
    if vanishes.any():
        was_missing = is_missing(before)
        lost = vanishes & ~was_missing
        if lost.any() and name in (used := _columns_behind(expression, raw)):
            broken |= lost & np.isnan(flat(_without_own(name, used, masked).replacement(name, expression, what)))
        if lost.sum() >= LOSSES_TO_REFUSE and is_missing(after[~vanishes]).all():
            raise AnalysisError(f"{what} ({expression}) is missing wherever {name} has a value")
        unmarked = vanishes & ~is_missing(after)
        after = np.where(unmarked & was_missing, before, after)
        if (unmarked & lost).any():
            own = placeholders.get(name, []) if isinstance(placeholders, Mapping) else placeholders
            after = np.where(unmarked & lost, own[0] if own else np.nan, after)
    if broken.any():
        raise AnalysisError(f"{what} ({expression}) is NaN or infinite where {name} is not")
    return np.array(after) if counts is None else ops.unflat(np.ascontiguousarray(after), counts)


def _columns_behind(expression: str, scope: ReusingScope) -> set[str]:
    names = names_behind(expression, scope.define)
    return {spelt for name in names for spelt in (name, name.replace(".", "_")) if spelt in scope.columns}


def _without_own(name: str, used: set[str], masked: Callable[[Mapping[str, Any]], ReusingScope]) -> ReusingScope:
    """A scope in which only the column itself is missing: a NaN there was computed from it, not taken from another."""
    columns = masked({}).columns
    filled = {each: ops.fill(columns[each], 1) for each in used}
    return masked(filled | {name: ops.real(columns[name]) * np.nan})
