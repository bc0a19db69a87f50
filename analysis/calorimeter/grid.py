"""Sort hits into square cells, in time and memory linear in the hits however far apart they lie.

Projected layers stack many hits on one spot. In the compiled loops of this package, a *hit* is a row of the input, and
a *point* is such a stack, with the sum of its hits' weights.

numba's cache watches only the file of the function that is called from Python. After an edit here or in forest.py,
touch the files of this package.
"""

# numba converts among integer types where mypy would not.
# mypy: disable-error-code="arg-type, return-value"

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Indices = NDArray[np.uint32]  # half the memory, and numba need not test them for being negative

MAX_REACH = 2  # the neighbours of a hit lie at most this many cells away
ROUNDING_MARGIN = 1e-5  # on the side of a cell; far above the rounding error of a cell's number
HASH_BITS = 6
GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # 2^64 divided by it; a product with this mixes a number's bits
END = np.iinfo(np.int64).max  # a key above that of any cell
PADDING = 8  # keys that a search may read past the last cell
X, Y, WEIGHT = range(3)  # the columns of an array of points


class Cells(NamedTuple):
    """The occupied cells of a grid. Cell `c` holds the hits `hits[start[c] : start[c + 1]]`.

    A cell's key is `row * stride + column`, and the cells are sorted by it. So the cells of one row that are near a hit
    hold one unbroken run of hits.
    """

    hits: Indices
    start: Indices
    cell_of_hit: Indices
    keys: Integers  # followed by PADDING times END
    stride: int


@njit(cache=True, nogil=True)
def _cell_numbers(values: Floats, side: float) -> Indices:
    """Return each hit's cell along one axis, from zero to a few times the number of hits."""
    lowest = highest = values[0]
    for value in values:
        lowest = min(lowest, value)
        highest = max(highest, value)
    numbers = np.empty(len(values), np.uint32)
    n_cells = (highest - lowest) / side
    if n_cells < 4 * len(values) + 1000:
        inverse_side = 1 / side
        for hit, value in enumerate(values):
            numbers[hit] = int((value - lowest) * inverse_side)
        return numbers

    # Mostly empty space. After each gap that no pair of neighbours can span, the count goes on just out of reach.
    origin = previous_value = lowest
    number_at_origin = number = 0
    for hit in np.argsort(values, kind="mergesort"):
        value = values[hit]
        if value - previous_value > MAX_REACH * side:
            origin = value
            number_at_origin = number + MAX_REACH + 1
        number = number_at_origin + int((value - origin) / side)
        numbers[hit] = number
        previous_value = value
    return numbers


@njit(cache=True, nogil=True)
def _counting_sort(hits: Indices, numbers: Indices, limit: int) -> Indices:
    """Return the hits sorted by their `numbers`, which lie below `limit`. Hits with equal numbers keep their order."""
    counts = np.zeros(limit + 1, np.int64)
    for number in numbers:
        counts[number + 1] += 1
    next_place = np.cumsum(counts)
    sorted_hits = np.empty_like(hits)
    for hit in hits:
        number = numbers[hit]
        sorted_hits[next_place[number]] = hit
        next_place[number] += 1
    return sorted_hits


@njit(cache=True, nogil=True)
def stack_order(x: Floats, y: Floats) -> Indices:
    """Return the hits in the order of a short hash of their spot.

    Once they are sorted on into cells, the hits of one spot nearly always follow one another.
    """
    x_bits, y_bits = x.view(np.uint64), y.view(np.uint64)
    half = np.uint64(32)
    hashes = np.empty(len(x), np.uint32)
    for hit in range(len(x)):
        mixed = (x_bits[hit] >> half) * GOLDEN_RATIO + (y_bits[hit] >> half)
        mixed = (mixed ^ (mixed >> half)) * GOLDEN_RATIO
        hashes[hit] = mixed >> np.uint64(64 - HASH_BITS)
    return _counting_sort(np.arange(len(x), dtype=np.uint32), hashes, 2**HASH_BITS)


@njit(cache=True, nogil=True)
def sort_into_cells(x: Floats, y: Floats, side: float, order: Indices) -> Cells:
    """Return the cells of this side that hold the hits, of which there must be one. In a cell, hits keep `order`."""
    columns = _cell_numbers(x, side)
    rows = _cell_numbers(y, side)
    stride = np.int64(columns.max()) + MAX_REACH + 1  # so that the end of a row is out of reach of the next one's start
    hits = _counting_sort(order, columns, stride)
    hits = _counting_sort(hits, rows, rows.max() + 1)

    start = np.empty(len(x) + 1, np.uint32)
    keys = np.empty(len(x) + PADDING, np.int64)
    cell_of_hit = np.empty_like(hits)
    n_cells = 0
    previous_key = -1
    for place, hit in enumerate(hits):
        # Each hit is written down as the start of a new cell, which only counts if its key is new. That saves a branch.
        key = rows[hit] * stride + columns[hit]
        start[n_cells] = place
        keys[n_cells] = key
        n_cells += key != previous_key
        cell_of_hit[hit] = n_cells - 1
        previous_key = key
    start[n_cells] = len(x)
    keys[n_cells : n_cells + PADDING] = END
    return Cells(hits, start[: n_cells + 1], cell_of_hit, keys[: n_cells + PADDING], stride)


@njit(cache=True, nogil=True)
def merge_stacks(x: Floats, y: Floats, weights: Floats, cells: Cells) -> tuple[Floats, Indices, Indices]:
    """Turn the hits that follow one another on one spot into one point.

    Returns:
        The points, with the columns X, Y and WEIGHT; each hit's point; and where each cell's points start.
    """
    points = np.empty((len(x), 3))
    point_of_hit = np.empty(len(x), np.uint32)
    points_before = np.empty(len(x) + 1, np.uint32)  # for each place in `cells.hits`
    n_points = 0
    last_x = last_y = np.nan  # equals no hit's
    weight = 0.0
    for place, hit in enumerate(cells.hits):
        points_before[place] = n_points
        is_stacked = (x[hit] == last_x) & (y[hit] == last_y)
        n_points += not is_stacked
        last_x, last_y = x[hit], y[hit]
        weight = weights[hit] + (weight if is_stacked else 0.0)
        point = np.uint32(n_points - 1)
        point_of_hit[hit] = point
        points[point, X] = last_x
        points[point, Y] = last_y
        points[point, WEIGHT] = weight
    points_before[-1] = n_points
    point_start = np.empty_like(cells.start)
    for cell, place in enumerate(cells.start):
        point_start[cell] = points_before[place]
    return points[:n_points], point_of_hit, point_start


@njit(cache=True, nogil=True, inline="always")
def near(points: Floats, point: int, others: Floats, other: int, radius: float) -> bool:
    """Return whether `points[point]` and `others[other]` are neighbours."""
    dx = points[point, X] - others[other, X]
    dy = points[point, Y] - others[other, Y]
    return dx**2 + dy**2 <= radius**2
