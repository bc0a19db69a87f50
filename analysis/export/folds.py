"""An event's fold in ONNX, from its numbers. The hashes are those of the workflow, to the last bit."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from analysis.events.random_numbers import mix, salt
from analysis.export.tensor import Graph

EVENTS = "events"  # the name of the first axis of every input and output
PIECES = 4
PIECE_SIZE = 2**16
"""A float holds whole numbers only up to 2**24, so a 64-bit number travels as four floats of 16 bits each."""


def fold_from_integers(graph: Graph, numbering: Sequence[str], n_folds: int) -> Any:
    """Add the input `event_numbers`, or without a numbering `event_id`, and return the tensor of folds."""
    if not numbering:
        return _fold_of(graph.input("event_id", np.uint64, [EVENTS]), n_folds)
    numbers = graph.input("event_numbers", np.int64, [EVENTS, len(numbering)]).T
    return _fold_of(_event_id(numbers, len(numbering)), n_folds)


def fold_from_floats(graph: Graph, numbering: Sequence[str], n_folds: int) -> Any:
    """Do the same for numbers that come in pieces. An event with a piece that is no 16-bit number gets the fold -1."""
    if numbering:
        given = graph.input("event_numbers", np.float32, [EVENTS, len(numbering), PIECES])
        event_id = _event_id(_joined(given.T), len(numbering))
    else:
        given = graph.input("event_id", np.float32, [EVENTS, PIECES])
        event_id = _joined(given.T).astype(np.uint64)

    pieces = given.apply("Flatten", axis=1)
    mistakes = np.where(np.rint(pieces.clip(0, PIECE_SIZE - 1)) == pieces, 0, 1)
    is_valid = np.sum(mistakes, axis=1) == 0
    return np.where(is_valid, _fold_of(event_id, n_folds), -1)


def _joined(pieces: Any) -> Any:
    """Return whole numbers from their pieces, which lie along the first axis, the lowest first."""
    pieces = pieces.astype(np.int64)
    number = pieces[PIECES - 1]
    for index in reversed(range(PIECES - 1)):
        number = number * PIECE_SIZE + pieces[index]
    return number


def _event_id(numbers: Any, n_numbers: int) -> Any:
    """Follows `analysis.events.bookkeeping.event_numbers.event_ids`. `numbers` has a column for each event."""
    event_id: Any = np.uint64(0)
    for row in range(n_numbers):
        number = numbers[row]
        # A number from -2**31 to -1 was stored as an int32, and stands for 2**32 more.
        has_wrapped = (number < 0).astype(np.int64) - (number < -(2**31)).astype(np.int64)
        unsigned = (number + has_wrapped * 2**32).astype(np.uint64)
        event_id = mix(event_id ^ unsigned)
    return event_id


def _fold_of(event_id: Any, n_folds: int) -> Any:
    """Follows `analysis.classifiers.fold_of`."""
    highest_bits: Any = mix(event_id ^ salt("fold")) >> np.uint64(11)  # the 53 that a double holds
    uniform = highest_bits.astype(np.float64) * 2.0**-53
    return (uniform * n_folds).astype(np.int64)
