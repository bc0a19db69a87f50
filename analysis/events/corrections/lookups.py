"""Corrections that expressions call, and the flat rows of inputs that every correction is evaluated on."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from analysis.config.corrections import Lookup
from analysis.errors import suggestion
from analysis.events.corrections.files import rows_of, stored_correction
from analysis.events.expressions import operations as ops


class ObjectRows(NamedTuple):
    """One row for each of some objects of a chunk, or for each of some events."""

    event: np.ndarray
    position: np.ndarray
    """The place of each object in its event."""
    counts: np.ndarray | None
    """The length of the objects' list in each event of the chunk; None if the rows are events."""

    @classmethod
    def in_events(cls, values: Sequence[Any], events: np.ndarray) -> Self:
        """Return the objects that these events have in the first list among `values`; without a list, the events."""
        lists = [value for value in values if ops.is_list(value)]
        if not lists:
            return cls(events, np.zeros(len(events), np.int64), None)
        _, counts = ops.flat(lists[0])
        wanted_counts = counts[events]
        start_of_event = np.repeat(ops.list_starts(wanted_counts), wanted_counts)
        position = np.arange(len(start_of_event)) - start_of_event
        return cls(np.repeat(events, wanted_counts), position, counts)

    def where(self, chosen: np.ndarray) -> Self:
        """Return the rows for which `chosen` is true."""
        return type(self)(self.event[chosen], self.position[chosen], self.counts)

    def of(self, value: Any) -> np.ndarray:
        """Return for each row its part of a value, which is a number, one number an event, or a list an event."""
        if not ops.is_list(value):
            if np.ndim(value) == 0:
                return np.full(len(self.event), value)
            return np.asarray(value)[self.event]
        if self.counts is None:
            raise ValueError("its inputs are one number an event, so nothing else of it can be a list")
        content, counts = ops.flat(value)
        if (counts != self.counts)[self.event].any():
            raise ValueError("it combines lists of different lengths")
        return content[ops.list_starts(counts)[self.event] + self.position]


def look_up(lookups: Mapping[str, Lookup], name: str, arguments: Sequence[Any]) -> Any:
    """Return the value of `lookup("name", ...)` in an expression, which is missing where an argument is.

    Args:
        lookups: The corrections that can be called.
        name: One of them.
        arguments: Its inputs in the file's order: texts, numbers, or columns.
    """
    if name not in lookups:
        raise ValueError(f"there is no entry {name!r} under 'lookups'{suggestion(name, lookups)}")
    entry = lookups[name]
    correction = stored_correction(entry.file, entry.name)
    given_as_text = [isinstance(argument, str) for argument in arguments]
    wanted_as_text = [kind == "string" for kind in correction.types.values()]
    if given_as_text != wanted_as_text:
        raise ValueError(f"the inputs of {name!r} are {correction.describe_inputs()}; put a string in quotes")

    inputs = dict(zip(correction.types, arguments, strict=True))
    numbers = {input_name: value for input_name, value in inputs.items() if not isinstance(value, str)}
    columns = [value for value in numbers.values() if getattr(value, "ndim", 0) > 0]
    n_events = len(columns[0]) if columns else 1
    rows = ObjectRows.in_events(columns, np.arange(n_events))
    is_known = np.ones(len(rows.event), bool)
    for input_name, value in numbers.items():
        inputs[input_name] = rows.of(value)
        is_known &= ~np.isnan(inputs[input_name])

    values = np.full(len(is_known), np.nan)
    values[is_known], _ = correction.evaluate_within(rows_of(inputs, is_known), int(is_known.sum()), entry.outside)
    if rows.counts is not None:
        return ops.unflat(values, rows.counts)
    return values if columns else values[0]
