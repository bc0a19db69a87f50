"""DBSCAN for hits with few neighbours each: list every pair of neighbours once, then only walk that list."""

# numba converts among integer types where mypy would not.
# mypy: disable-error-code="arg-type"

import numpy as np
from numba import njit
from numpy.typing import NDArray

from analysis.calorimeter.forest import find_root, number_clusters
from analysis.calorimeter.grid import (
    ROUNDING_MARGIN,
    Floats,
    Indices,
    Integers,
    merge_stacks,
    near,
    sort_into_cells,
    stack_order,
)

MAX_CANDIDATES = 24  # pairs to test, per hit. This bounds the memory, and beyond it the search by cells is faster.


@njit(cache=True, nogil=True)
def _forward_cells(start: Indices, keys: Integers, stride: int) -> tuple[Indices, int]:
    """For each cell, where its neighbours' points end in its own row and start and end in the next; and the pairs."""
    edges, candidates, first = np.empty((len(start) - 1, 3), np.uint32), 0, 0
    for cell in range(len(edges)):
        above = keys[cell] + stride
        while keys[first] < above - 1:
            first += 1
        last = first + (keys[first] <= above + 1) + (keys[first + 1] <= above + 1) + (keys[first + 2] <= above + 1)
        edges[cell] = start[cell + 1 + (keys[cell + 1] == keys[cell] + 1)], start[first], start[last]
        reached = np.int64(edges[cell, 0]) - start[cell] + edges[cell, 2] - edges[cell, 1]
        candidates += (np.int64(start[cell + 1]) - start[cell]) * reached
    return edges, candidates


@njit(cache=True, nogil=True)
def _neighbours(points: Floats, start: Indices, edges: Indices, candidates: int, radius: float) -> Indices:
    pairs, count = np.empty((candidates, 2), np.uint32), np.uint64(0)
    for cell in range(len(edges)):
        for point in range(start[cell], start[cell + 1]):
            # One loop over both rows, and a write that is only kept for neighbours: no branch to mispredict.
            end, jump = np.int64(edges[cell, 0]), np.int64(edges[cell, 1]) - edges[cell, 0]
            for index in range(point + 1, edges[cell, 2] - jump):
                other = np.uint32(index + jump * (index >= end))
                pairs[count, 0], pairs[count, 1] = point, other
                count += np.uint64(near(points, point, points, other, radius))
    return pairs[:count]


@njit(cache=True, nogil=True)
def label_by_pairs(
    x: Floats, y: Floats, weights: Floats, radius: float, threshold: float
) -> tuple[Integers, NDArray[np.bool_]] | None:
    """Each hit's cluster and whether it is core, for one hit or more; None if they are too crowded."""
    order, _, start, keys, stride = sort_into_cells(x, y, radius * (1 + ROUNDING_MARGIN), stack_order(x, y))
    points, point_of = merge_stacks(x, y, weights, order, start)
    edges, candidates = _forward_cells(start, keys, stride)
    if candidates > MAX_CANDIDATES * len(x):
        return None
    pairs = _neighbours(points, start, edges, candidates, radius)

    total = points[:, 2].copy()
    for pair in range(len(pairs)):
        one, other = pairs[pair, 0], pairs[pair, 1]
        total[one] += points[other, 2]
        total[other] += points[one, 2]
    core = total >= threshold

    parent = np.arange(len(points), dtype=np.uint32)
    for pair in range(len(pairs)):
        one, other = pairs[pair, 0], pairs[pair, 1]
        if core[one] & core[other]:
            one, other = find_root(parent, one), find_root(parent, other)
            parent[max(one, other)] = min(one, other)
    is_core = core[point_of]
    cluster = number_clusters(parent, point_of, is_core).view(np.uint32)  # unsigned, noise is above every cluster

    label = cluster.copy()
    for pair in range(len(pairs)):
        one, other = pairs[pair, 0], pairs[pair, 1]
        label[one], label[other] = min(label[one], cluster[other]), min(label[other], cluster[one])
    labels = np.empty(len(x), np.int64)
    for hit, point in enumerate(point_of):
        labels[hit] = np.int32(label[point])
    return labels, is_core
