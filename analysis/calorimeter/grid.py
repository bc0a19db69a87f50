"""Sort hits into square cells, in time and memory linear in the hits however far apart they lie."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

MAX_REACH = 2  # the neighbours of a hit lie at most this many cells away
ROUNDING_MARGIN = 1e-5  # on the side of a cell; far above the rounding error of a cell's number
END = np.iinfo(np.int64).max


@njit(cache=True, nogil=True)
def _cell_numbers(values: Floats, side: float) -> Integers:
    """Each hit's cell along one axis, from zero to a few times the number of hits."""
    lowest = highest = values[0]
    for value in values:
        lowest, highest = min(lowest, value), max(highest, value)
    numbers = np.empty(len(values), np.int64)
    if (highest - lowest) / side < 4 * len(values) + 1000:
        scale = 1 / side
        for hit, value in enumerate(values):
            numbers[hit] = int((value - lowest) * scale)
        return numbers
    # Mostly empty space: shorten each gap that no pair of neighbours can span.
    origin, previous, first, number = lowest, lowest, 0, 0
    for hit in np.argsort(values, kind="mergesort"):
        if values[hit] - previous > MAX_REACH * side:
            origin, first = values[hit], number + MAX_REACH + 1
        previous = values[hit]
        number = numbers[hit] = first + int((previous - origin) / side)
    return numbers


@njit(cache=True, nogil=True)
def _counting_sort(order: Integers, numbers: Integers, size: int) -> Integers:
    """`order` stably sorted by `numbers[order]`."""
    position = np.zeros(size + 1, np.int64)
    for number in numbers:
        position[number + 1] += 1
    position = np.cumsum(position)
    result = np.empty_like(order)
    for hit in order:
        number = numbers[hit]
        result[position[number]] = hit
        position[number] += 1
    return result


@njit(cache=True, nogil=True)
def sort_into_cells(x: Floats, y: Floats, side: float) -> tuple[Integers, Integers, Integers, int]:
    """Returns (order, start, keys, stride) for one hit or more.

    The occupied cell `c` holds the hits `order[start[c]:start[c + 1]]`. Its key is `row * stride + column`; keys
    ascend, and END follows the last. So the cells of a row that are near a hit hold one contiguous run of hits.
    """
    columns, rows = _cell_numbers(x, side), _cell_numbers(y, side)
    stride = columns.max() + MAX_REACH + 1
    order = _counting_sort(_counting_sort(np.arange(len(x)), columns, stride), rows, rows.max() + 1)
    start, keys = np.empty(len(x) + 1, np.int64), np.empty(len(x) + 1, np.int64)
    cells, previous = 0, -1
    for position, hit in enumerate(order):
        key = rows[hit] * stride + columns[hit]
        start[cells], keys[cells] = position, key
        cells += key != previous
        previous = key
    start[cells], keys[cells] = len(x), END
    return order, start[: cells + 1], keys[: cells + 1], stride
