"""Columns that an uncertainty replaces by expressions of the nominal ones."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from analysis.config.expression import names_behind
from analysis.errors import AnalysisError
from analysis.events.changes import ReusingScope
from analysis.events.expressions import operations as ops
from analysis.events.readers.columns import Placeholders, placeholders_of, without_placeholders

LOSSES_TO_REFUSE = 50  # no real shift takes all of this many values away

MaskedScope = Callable[[Mapping[str, Any]], ReusingScope]


def shifted_column(
    name: str,
    expression: str,
    raw: ReusingScope,
    masked: MaskedScope,
    placeholders: Placeholders,
    affected: np.ndarray | None,
) -> Any:
    """Return a column under a shift.

    A missing value stays missing in arithmetic, but may appear or go with another column. So `pt * 1.1` leaves the -10
    of "no jet" alone, while `pt_up` brings a jet that only the shift lifts over a cut.

    Args:
        name: The column.
        expression: Its new value.
        raw: The nominal columns.
        masked: Gives them with NaN for placeholders, and with the columns of its argument in the place of others.
        placeholders: The values that stand for a missing one.
        affected: The events to shift; None for all.
    """
    return _Shift(name, expression, raw, masked, placeholders).column(affected)


class _Shift:
    """The shift of one column. Its arrays are flat: they have a value for each event, or for each element of a list."""

    def __init__(
        self, name: str, expression: str, raw: ReusingScope, masked: MaskedScope, placeholders: Placeholders
    ) -> None:
        self._name = name
        self._expression = expression
        self._raw = raw
        self._masked = masked
        self._placeholders = placeholders
        self._nominal = raw.columns[name]
        if ops.kind(self._nominal) == "O":
            raise AnalysisError(f"column {name!r} cannot be shifted, as it holds no numbers")
        self._before: np.ndarray = self._nominal
        self._counts: np.ndarray | None = None  # the length of each event's list, if the column has lists
        if ops.is_list(self._nominal):
            self._before, self._counts = ops.flat(self._nominal)

    def column(self, affected: np.ndarray | None) -> Any:
        before = self._before
        after = ops.like(self._evaluate(self._raw), before)  # a shift by nothing must round to the very same values
        is_undefined = np.isnan(self._evaluate(self._masked({})) if self._placeholders else after)
        if affected is not None:
            if self._counts is not None:
                affected = np.repeat(affected, self._counts)
            after = np.where(affected, after, before)
            is_undefined &= affected

        is_broken = np.isinf(after) & ~is_undefined & np.isfinite(before)
        if is_undefined.any():
            is_lost = is_undefined & ~self._is_missing(before)
            if is_lost.sum() >= LOSSES_TO_REFUSE and self._is_missing(after[~is_undefined]).all():
                raise self._error(f"is missing wherever {self._name} has a value")
            if is_lost.any():
                is_broken |= is_lost & self._is_computed_from_itself()
            after = self._marked_as_missing(after, is_undefined, is_lost)
        if is_broken.any():
            raise self._error(f"is NaN or infinite where {self._name} is not")

        if self._counts is None:
            return np.array(after)
        return ops.unflat(np.ascontiguousarray(after), self._counts)

    def _evaluate(self, scope: ReusingScope) -> np.ndarray:
        value = scope.replacement(self._name, self._expression, f"the shift of {self._name}")
        if not ops.same_shape(self._nominal, value):
            raise self._error(f"must have a value for each one of {self._name}")
        if self._counts is None:
            return np.broadcast_to(value, len(self._before))
        return ops.flat(value)[0]

    def _is_missing(self, values: np.ndarray) -> np.ndarray:
        return np.isnan(without_placeholders(values, self._name, self._placeholders))

    def _marked_as_missing(self, after: np.ndarray, is_undefined: np.ndarray, is_lost: np.ndarray) -> np.ndarray:
        """Undo arithmetic on placeholders: -999 * 1.1 is no value, but no longer looks like a missing one."""
        needs_mark = is_undefined & ~self._is_missing(after)
        after = np.where(needs_mark & ~is_lost, self._before, after)
        if (needs_mark & is_lost).any():
            marks = placeholders_of(self._name, self._placeholders) or [np.nan]
            after = np.where(needs_mark & is_lost, marks[0], after)
        return after

    def _is_computed_from_itself(self) -> np.ndarray:
        """Where the new value comes from the column's old one, so that a NaN was not just taken from another column."""
        columns = self._masked({}).columns
        used = set()
        for name in names_behind(self._expression, self._raw.define):
            used |= {spelling for spelling in (name, name.replace(".", "_")) if spelling in self._raw.columns}
        if self._name not in used:
            return np.zeros(len(self._before), bool)

        # With this column missing everywhere and no other missing anywhere, NaN shows what depends on it.
        trial = {name: ops.fill(columns[name], 1) for name in used}
        trial[self._name] = ops.real(columns[self._name]) * np.nan
        return np.isnan(self._evaluate(self._masked(trial)))

    def _error(self, cause: str) -> AnalysisError:
        return AnalysisError(f"the shift of {self._name} ({self._expression}) {cause}")
