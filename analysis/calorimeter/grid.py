"""Sort hits into square cells, in time and memory linear in the hits however far apart they lie.

numba's cache watches only the file of the function that is called from Python. After an edit here or in forest.py,
touch the files of this package.
"""

# numba converts among integer types where mypy would not.
# mypy: disable-error-code="arg-type, return-value"

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Indices = NDArray[np.uint32]  # half the memory, and numba need not test them for being negative

MAX_REACH = 2  # the neighbours of a hit lie at most this many cells away
ROUNDING_MARGIN = 1e-5  # on the side of a cell; far above the rounding error of a cell's number
HASH_BITS, GOLDEN_RATIO = 6, np.uint64(0x9E3779B97F4A7C15)
END = np.iinfo(np.int64).max
PADDING = 8  # keys that a search may read past the last cell


@njit(cache=True, nogil=True)
def _cell_numbers(values: Floats, side: float) -> Indices:
    """Each hit's cell along one axis, from zero to a few times the number of hits."""
    lowest = highest = values[0]
    for value in values:
        lowest, highest = min(lowest, value), max(highest, value)
    numbers = np.empty(len(values), np.uint32)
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
def _counting_sort(order: Indices, numbers: Indices, size: int) -> Indices:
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
def stack_order(x: Floats, y: Floats) -> Indices:
    """The hits by a short hash of their spot. Sorted on into cells, the hits of one spot then follow one another."""
    x_bits, y_bits, hashes = x.view(np.uint64), y.view(np.uint64), np.empty(len(x), np.uint32)
    for hit in range(len(x)):
        folded = (x_bits[hit] >> np.uint64(32)) * GOLDEN_RATIO + (y_bits[hit] >> np.uint64(32))
        hashes[hit] = ((folded ^ (folded >> np.uint64(32))) * GOLDEN_RATIO) >> np.uint64(64 - HASH_BITS)
    return _counting_sort(np.arange(len(x), dtype=np.uint32), hashes, 2**HASH_BITS)


@njit(cache=True, nogil=True)
def sort_into_cells(
    x: Floats, y: Floats, side: float, order: Indices
) -> tuple[Indices, Indices, Indices, Integers, int]:
    """Returns (order, cell of each hit, start, keys, stride) for one hit or more. Within a cell, `order` is kept.

    The occupied cell `c` holds the hits `order[start[c]:start[c + 1]]`. Its key is `row * stride + column`; keys
    ascend, padded with END. So the cells of a row that are near a hit hold one contiguous run of hits.
    """
    columns, rows = _cell_numbers(x, side), _cell_numbers(y, side)
    stride = np.int64(columns.max()) + MAX_REACH + 1
    order = _counting_sort(_counting_sort(order, columns, stride), rows, rows.max() + 1)
    start, keys = np.empty(len(x) + 1, np.uint32), np.empty(len(x) + PADDING, np.int64)
    cell_of, cells, previous = np.empty_like(order), 0, -1
    for position, hit in enumerate(order):
        key = rows[hit] * stride + columns[hit]
        start[cells], keys[cells] = position, key
        cells += key != previous
        cell_of[hit], previous = cells - 1, key
    start[cells], keys[cells : cells + PADDING] = len(x), END
    return order, cell_of, start[: cells + 1], keys[: cells + PADDING], stride


@njit(cache=True, nogil=True)
def merge_stacks(x: Floats, y: Floats, weights: Floats, order: Indices, start: Indices) -> tuple[Floats, Indices]:
    """Rows of (x, y, weight) in sorted order, and each hit's row; `start` is changed to count rows.

    Projected layers stack many hits on one spot. Those that follow one another in their cell become one point.
    """
    points, point_of = np.empty((len(x), 3)), np.empty_like(order)
    points_before = np.empty(len(x) + 1, np.uint32)
    count, last_x, last_y, weight = 0, np.nan, np.nan, 0.0
    for position, hit in enumerate(order):
        points_before[position] = count
        stacked = (x[hit] == last_x) & (y[hit] == last_y)
        count += not stacked
        last_x, last_y, weight = x[hit], y[hit], weights[hit] + (weight if stacked else 0.0)
        point = point_of[hit] = np.uint32(count - 1)
        points[point, 0], points[point, 1], points[point, 2] = last_x, last_y, weight
    points_before[-1] = count
    for cell in range(len(start)):
        start[cell] = points_before[start[cell]]
    return points[:count], point_of


@njit(cache=True, nogil=True, inline="always")
def near(points: Floats, point: int, others: Floats, other: int, radius: float) -> bool:
    return (points[point, 0] - others[other, 0]) ** 2 + (points[point, 1] - others[other, 1]) ** 2 <= radius**2
