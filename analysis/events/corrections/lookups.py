"""Corrections that expressions call, and the flat rows of inputs that every correction is evaluated on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from analysis.config.corrections import Lookup
from analysis.errors import suggestion
from analysis.events.corrections.files import stored_correction
from analysis.events.expressions import operations as ops


class ObjectRows:
    """One row for each object of some events, or for each event if none of the values is a list.

    Args:
        values: Numbers, one number an event, or a list an event.
        events: The indices of the events.
    """

    def __init__(self, values: Sequence[Any], events: np.ndarray) -> None:
        lists = [value for value in values if ops.is_list(value)]
        self.has_lists, self._events = bool(lists), events
        self.counts = ops.flat(lists[0])[1][events] if lists else np.ones(len(events), np.int64)
        self.event = np.repeat(np.arange(len(events)), self.counts)
        """For each row, the place of its event among the `events`."""
        self.position = np.arange(len(self.event)) - (np.cumsum(self.counts) - self.counts)[self.event]
        """For each row, the place of its object in the event."""

    def of(self, value: Any) -> np.ndarray:
        """A value for each row."""
        if not ops.is_list(value):
            return np.asarray(value)[self._events][self.event] if np.ndim(value) else np.full(len(self.event), value)
        content, counts = ops.flat(value)
        if not np.array_equal(counts[self._events], self.counts):
            raise ValueError("it combines lists of different lengths")
        return content[(np.cumsum(counts) - counts)[self._events][self.event] + self.position]


def look_up(lookups: Mapping[str, Lookup], name: str, arguments: Sequence[Any]) -> Any:
    """The value of `lookup("name", ...)`, which is missing where an argument is.

    Args:
        lookups: The corrections that can be called.
        name: One of them.
        arguments: Its inputs in the file's order: texts, numbers, or columns.
    """
    if name not in lookups:
        raise ValueError(f"there is no entry {name!r} under 'lookups'{suggestion(name, lookups)}")
    correction = stored_correction(lookups[name].file, lookups[name].name)
    if [isinstance(each, str) for each in arguments] != [kind == "string" for kind in correction.types.values()]:
        raise ValueError(f"the inputs of {name!r} are {correction.describe_inputs()}; put a string in quotes")
    inputs = dict(zip(correction.types, arguments, strict=True))
    numbers = {key: value for key, value in inputs.items() if not isinstance(value, str)}
    lengths = [len(value) for value in numbers.values() if getattr(value, "ndim", 0)]
    rows = ObjectRows(list(numbers.values()), np.arange(max(lengths, default=1)))
    flat = {key: rows.of(value) for key, value in numbers.items()}
    known = np.ones(len(rows.event), bool)
    for column in flat.values():
        known &= ~np.isnan(column)
    values = np.full(len(known), np.nan)
    inputs |= {key: column[known] for key, column in flat.items()}
    values[known] = correction.evaluate_within(inputs, int(known.sum()), lookups[name].outside)[0]
    if rows.has_lists:
        return ops.unflat(values, rows.counts)
    return values if lengths else values[0]
