"""Corrections that expressions call, and the flat rows of inputs that every correction is evaluated on."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from analysis.config.corrections import Lookup
from analysis.errors import suggestion
from analysis.events.corrections.files import stored_correction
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
        """The objects of the first list among the values in these events, or the events if there is no list."""
        first = next((value for value in values if ops.is_list(value)), None)
        if first is None:
            return cls(events, np.zeros(len(events), np.int64), None)
        counts = ops.flat(first)[1]
        own = counts[events]
        return cls(np.repeat(events, own), np.arange(own.sum()) - np.repeat(np.cumsum(own) - own, own), counts)

    def where(self, chosen: np.ndarray) -> Self:
        return type(self)(self.event[chosen], self.position[chosen], self.counts)

    def of(self, value: Any) -> np.ndarray:
        """For each row its part of a value: a number, one number an event, or a list an event."""
        if not ops.is_list(value):
            return np.asarray(value)[self.event] if np.ndim(value) else np.full(len(self.event), value)
        if self.counts is None:
            raise ValueError("its inputs are one number an event, so nothing else of it can be a list")
        content, counts = ops.flat(value)
        if (counts != self.counts)[self.event].any():
            raise ValueError("it combines lists of different lengths")
        return content[(np.cumsum(counts) - counts)[self.event] + self.position]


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
    rows = ObjectRows.in_events(list(numbers.values()), np.arange(max(lengths, default=1)))
    flat = {key: rows.of(value) for key, value in numbers.items()}
    known = np.ones(len(rows.event), bool)
    for column in flat.values():
        known &= ~np.isnan(column)
    values = np.full(len(known), np.nan)
    inputs |= {key: column[known] for key, column in flat.items()}
    values[known] = correction.evaluate_within(inputs, int(known.sum()), lookups[name].outside)[0]
    if rows.counts is not None:
        return ops.unflat(values, rows.counts)
    return values if lengths else values[0]
