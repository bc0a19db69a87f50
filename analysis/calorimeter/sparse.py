"""DBSCAN for hits with few neighbours each: list every pair of neighbours once, then only walk that list.

A cell is as wide as the radius. To meet each pair once, a point looks only forward: at the later points of its own
cell, at the next cell in its row, and at the three nearest cells in the row above.
"""

# numba converts among integer types where mypy would not.
# mypy: disable-error-code="arg-type"

import numpy as np
from numba import njit
from numpy.typing import NDArray

from analysis.calorimeter.forest import find_root, number_clusters
from analysis.calorimeter.grid import (
    ROUNDING_MARGIN,
    WEIGHT,
    Floats,
    Indices,
    Integers,
    merge_stacks,
    near,
    sort_into_cells,
    stack_order,
)

MAX_CANDIDATES = 24  # pairs to test, per hit. This bounds the memory, and beyond it the search by cells is faster.
ROW_STOP, ABOVE_START, ABOVE_STOP = range(3)  # the points that a cell looks at, in its own row and in the one above


@njit(cache=True, nogil=True)
def _forward_ranges(start: Indices, keys: Integers, stride: int) -> tuple[Indices, int]:
    """Return each cell's ROW_STOP, ABOVE_START and ABOVE_STOP, and a bound on the number of pairs to test.

    `start` says where each cell's points start; `keys` and `stride` are those of `Cells`.
    """
    ranges = np.empty((len(start) - 1, 3), np.uint32)
    n_candidates = 0
    first_above = 0
    for cell in range(len(ranges)):
        has_next = keys[cell + 1] == keys[cell] + 1
        key_above = keys[cell] + stride
        while keys[first_above] < key_above - 1:
            first_above += 1
        n_above = 0
        for step in range(3):
            n_above += keys[first_above + step] <= key_above + 1
        ranges[cell, ROW_STOP] = start[cell + 1 + has_next]
        ranges[cell, ABOVE_START] = start[first_above]
        ranges[cell, ABOVE_STOP] = start[first_above + n_above]

        points_in_cell = np.int64(start[cell + 1]) - start[cell]
        points_in_row = np.int64(ranges[cell, ROW_STOP]) - start[cell]
        points_above = np.int64(ranges[cell, ABOVE_STOP]) - ranges[cell, ABOVE_START]
        n_candidates += points_in_cell * (points_in_row + points_above)
    return ranges, n_candidates


@njit(cache=True, nogil=True)
def _neighbour_pairs(points: Floats, start: Indices, ranges: Indices, n_candidates: int, radius: float) -> Indices:
    """Return a row of two points for each pair of neighbours."""
    pairs = np.empty((n_candidates, 2), np.uint32)
    n_pairs = np.uint64(0)
    for cell in range(len(ranges)):
        for point in range(start[cell], start[cell + 1]):
            # One loop covers both rows by jumping over the points in between. Every candidate is written down, and only
            # a neighbour is counted. So the processor has no branch to mispredict.
            row_stop = np.int64(ranges[cell, ROW_STOP])
            jump = np.int64(ranges[cell, ABOVE_START]) - row_stop
            for index in range(point + 1, ranges[cell, ABOVE_STOP] - jump):
                other = np.uint32(index + jump * (index >= row_stop))
                pairs[n_pairs, 0] = point
                pairs[n_pairs, 1] = other
                n_pairs += np.uint64(near(points, point, points, other, radius))
    return pairs[:n_pairs]


@njit(cache=True, nogil=True)
def label_by_pairs(
    x: Floats, y: Floats, weights: Floats, radius: float, threshold: float
) -> tuple[Integers, NDArray[np.bool_]] | None:
    """Return each hit's cluster and whether it is core, or None if the hits are too crowded. There must be a hit."""
    cells = sort_into_cells(x, y, radius * (1 + ROUNDING_MARGIN), stack_order(x, y))
    points, point_of_hit, start = merge_stacks(x, y, weights, cells)
    ranges, n_candidates = _forward_ranges(start, cells.keys, cells.stride)
    if n_candidates > MAX_CANDIDATES * len(x):
        return None
    pairs = _neighbour_pairs(points, start, ranges, n_candidates, radius)

    # A point is core if it and its neighbours weigh enough.
    weight_nearby = points[:, WEIGHT].copy()
    for pair in range(len(pairs)):
        one, other = pairs[pair, 0], pairs[pair, 1]
        weight_nearby[one] += points[other, WEIGHT]
        weight_nearby[other] += points[one, WEIGHT]
    is_core = weight_nearby >= threshold
    hit_is_core = is_core[point_of_hit]

    # Core points that are neighbours share a cluster.
    parent = np.arange(len(points), dtype=np.uint32)
    for pair in range(len(pairs)):
        one, other = pairs[pair, 0], pairs[pair, 1]
        if is_core[one] & is_core[other]:
            root = find_root(parent, one)
            other_root = find_root(parent, other)
            parent[max(root, other_root)] = min(root, other_root)
    core_cluster = number_clusters(parent, point_of_hit, hit_is_core)

    # Any other point takes the lowest cluster among its core neighbours. Read without a sign, NOISE is the highest.
    unsigned_cluster = core_cluster.view(np.uint32)
    point_label = unsigned_cluster.copy()
    for pair in range(len(pairs)):
        one, other = pairs[pair, 0], pairs[pair, 1]
        point_label[one] = min(point_label[one], unsigned_cluster[other])
        point_label[other] = min(point_label[other], unsigned_cluster[one])

    labels = np.empty(len(x), np.int64)
    for hit, point in enumerate(point_of_hit):
        labels[hit] = np.int32(point_label[point])
    return labels, hit_is_core
