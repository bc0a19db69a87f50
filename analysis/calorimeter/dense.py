"""DBSCAN for crowded hits, on cells whose diagonal is the radius.

All hits of such a cell are neighbours. So a heavy cell is core without a search, and clusters are unions of cells.
No list of neighbours is ever stored. Throughout, the points of cell `c` are those from `start[c]` to `start[c + 1]`.
"""

# numba converts among integer types where mypy would not.
# mypy: disable-error-code="arg-type, assignment, call-overload"

import numpy as np
from numba import njit
from numpy.typing import NDArray

from analysis.calorimeter.forest import NOISE, find_root, number_clusters
from analysis.calorimeter.grid import (
    MAX_REACH,
    PADDING,
    ROUNDING_MARGIN,
    WEIGHT,
    Floats,
    Indices,
    Integers,
    X,
    Y,
    merge_stacks,
    near,
    sort_into_cells,
    stack_order,
)

WINDOW = 2 * MAX_REACH + 1  # a point's neighbours lie in a square with this many cells a side
FIRST, STOP = range(2)  # of a range of cells
FEW = 16  # up to this many points in each of two cells, comparing all pairs beats comparing bounding boxes

# Between the crowds, the time goes into mispredicted branches. So two loops below first take a fixed number of
# steps, which is nearly always enough, and leave the rest to a loop that seldom runs.
STEPS = PADDING


@njit(cache=True, nogil=True)
def _windows(keys: Integers, stride: int) -> Indices:
    """Return the occupied cells within reach of each cell, as ranges: `windows[cell, row]` is (FIRST, STOP)."""
    windows = np.empty((len(keys) - PADDING, WINDOW, 2), np.uint32)
    previous_first = np.zeros(WINDOW, np.uint32)  # keys ascend, so each row's search goes on where it was
    for cell in range(len(windows)):
        for row in range(WINDOW):
            middle_key = keys[cell] + (row - MAX_REACH) * stride
            first = previous_first[row]
            n_skipped = STEPS
            while n_skipped == STEPS:
                n_skipped = 0
                for step in range(STEPS):
                    n_skipped += keys[np.uint64(first + step)] < middle_key - MAX_REACH
                first = np.uint32(first + n_skipped)
            n_within = 0
            for step in range(WINDOW):
                n_within += keys[np.uint64(first + step)] <= middle_key + MAX_REACH
            previous_first[row] = first
            windows[cell, row, FIRST] = first
            windows[cell, row, STOP] = first + n_within
    return windows


@njit(cache=True, nogil=True, inline="always")
def _list_candidates(candidates: Indices, windows: Indices, cell: int, start: Indices) -> int:
    """Write the points within reach of a cell into `candidates`, and return their number.

    `candidates` needs STEPS spare entries.
    """
    n_candidates = 0
    for row in range(WINDOW):
        first = np.int64(start[windows[cell, row, FIRST]])
        n_in_row = start[windows[cell, row, STOP]] - first
        for step in range(STEPS):  # what lies beyond the row is not counted, and is overwritten by the next one
            candidates[np.uint64(n_candidates + step)] = first + step
        for step in range(STEPS, n_in_row):
            candidates[np.uint64(n_candidates + step)] = first + step
        n_candidates += n_in_row
    return n_candidates


@njit(cache=True, nogil=True)
def _find_core(points: Floats, start: Indices, windows: Indices, radius: float, threshold: float) -> NDArray[np.bool_]:
    """Return which points are core."""
    is_core = np.ones(len(points), np.bool_)
    candidates = np.empty(len(points) + STEPS, np.uint32)
    for cell in range(len(windows)):
        cell_weight = 0.0
        for point in range(start[cell], start[cell + 1]):
            cell_weight += points[point, WEIGHT]
        if cell_weight >= threshold:
            continue
        n_candidates = _list_candidates(candidates, windows, cell, start)
        for point in range(start[cell], start[cell + 1]):
            weight_nearby = 0.0
            for index in range(n_candidates):
                other = candidates[index]
                weight_nearby += points[other, WEIGHT] * near(points, point, points, other, radius)
            is_core[point] = weight_nearby >= threshold
    return is_core


@njit(cache=True, nogil=True, inline="always")
def _first_few_touch(points: Floats, start: int, stop: int, other_start: int, other_stop: int, radius: float) -> bool:
    """Return whether there is a pair of neighbours among the first FEW points of two ranges."""
    for point in range(start, min(stop, start + FEW)):
        for other in range(other_start, min(other_stop, other_start + FEW)):
            if near(points, point, points, other, radius):
                return True
    return False


@njit(cache=True, nogil=True)
def _crowds_touch(points: Floats, start: int, stop: int, other_start: int, other_stop: int, radius: float) -> bool:
    """Return whether two ranges of points hold a pair of neighbours.

    The ranges are halved until their bounding boxes decide, or few points are left. This reorders each range's points.
    """
    pending = [(np.int64(start), np.int64(stop), np.int64(other_start), np.int64(other_stop))]
    while pending:
        start, stop, other_start, other_stop = pending.pop()

        # The distance between the two bounding boxes, and the longest of their sides.
        gap_squared = longest_side = 0.0
        longest_axis = X
        other_is_longer = False
        for axis in range(2):
            values = points[start:stop, axis]
            other_values = points[other_start:other_stop, axis]
            low, high = values.min(), values.max()
            other_low, other_high = other_values.min(), other_values.max()
            gap_squared += max(0.0, low - other_high, other_low - high) ** 2
            side = max(high - low, other_high - other_low)
            if side > longest_side:
                longest_side = side
                longest_axis = axis
                other_is_longer = side > high - low
        if gap_squared > radius**2:
            continue
        if _first_few_touch(points, start, stop, other_start, other_stop, radius):
            return True
        if max(stop - start, other_stop - other_start) <= FEW:
            continue

        # Undecided, so the box with that longest side is cut in two.
        if other_is_longer:
            start, other_start = other_start, start
            stop, other_stop = other_stop, stop
        crowd = points[start:stop]
        crowd[:] = crowd[np.argsort(crowd[:, longest_axis], kind="mergesort")]
        middle = (start + stop) // 2
        pending.append((start, middle, other_start, other_stop))
        pending.append((middle, stop, other_start, other_stop))
    return False


@njit(cache=True, nogil=True)
def _join_cells(cores: Floats, start: Indices, windows: Indices, radius: float) -> Indices:
    """Return the parents of a forest of cells, in which cells with neighbouring core points are joined."""
    parent = np.arange(len(windows), dtype=np.uint32)
    for cell in range(len(windows)):
        first, stop = start[cell], start[cell + 1]
        if first == stop:
            continue
        root = np.uint32(cell)
        # Only earlier cells are tried, so each pair is met once: those in the cell's own row, then in the rows before.
        for row in range(MAX_REACH, -1, -1):
            for other in range(windows[cell, row, FIRST], min(cell, windows[cell, row, STOP])):
                other_first, other_stop = start[other], start[other + 1]
                if other_first == other_stop:
                    continue
                other_root = find_root(parent, other)
                if other_root == root:
                    continue
                touch = _first_few_touch(cores, first, stop, other_first, other_stop, radius)
                if not touch and max(stop - first, other_stop - other_first) > FEW:
                    touch = _crowds_touch(cores, first, stop, other_first, other_stop, radius)
                if touch:
                    parent[max(root, other_root)] = min(root, other_root)
                    root = min(root, other_root)
    return parent


@njit(cache=True, nogil=True)
def _only_cores(points: Floats, is_core: NDArray[np.bool_], start: Indices) -> tuple[Floats, Indices]:
    """Return the core points' (x, y), and where those of each cell start."""
    # Every point is written down, and only a core one is counted. That saves a branch, and needs one spare row.
    cores = np.empty((is_core.sum() + 1, 2))
    cores_before = np.zeros(len(points) + 1, np.uint32)
    for point in range(len(points)):
        n_cores = cores_before[point]
        cores[n_cores, X] = points[point, X]
        cores[n_cores, Y] = points[point, Y]
        cores_before[point + 1] = n_cores + is_core[point]
    return cores[:-1], cores_before[start]


@njit(cache=True, nogil=True)
def label_by_cells(
    x: Floats, y: Floats, weights: Floats, radius: float, threshold: float
) -> tuple[Integers, NDArray[np.bool_]]:
    """Return each hit's cluster and whether it is core. There must be a hit, and no weight may be negative."""
    side = radius / np.sqrt(2) * (1 - ROUNDING_MARGIN)
    cells = sort_into_cells(x, y, side, stack_order(x, y))
    windows = _windows(cells.keys, cells.stride)
    points, point_of_hit, start = merge_stacks(x, y, weights, cells)
    cell_of_point = np.empty(len(points), np.uint32)
    for hit, point in enumerate(point_of_hit):
        cell_of_point[point] = cells.cell_of_hit[hit]

    is_core = _find_core(points, start, windows, radius, threshold)
    hit_is_core = is_core[point_of_hit]
    cores, core_start = _only_cores(points, is_core, start)
    parent = _join_cells(cores, core_start, windows, radius)
    cluster_of_cell = number_clusters(parent, cells.cell_of_hit, hit_is_core)

    # A core point takes the cluster of its cell. `core_label` follows `cores`, and is filled in the same way.
    point_label = np.empty(len(points), np.int32)
    core_label = np.empty(len(cores) + 1, np.uint32)
    n_cores = 0
    for point in range(len(points)):
        point_label[point] = core_label[n_cores] = cluster_of_cell[cell_of_point[point]]
        n_cores += is_core[point]

    # Any other point takes the lowest cluster among its core neighbours. Read without a sign, NOISE is the highest.
    candidates = np.empty(len(cores) + STEPS, np.uint32)
    for point in np.flatnonzero(~is_core):
        lowest = np.uint32(NOISE)
        n_candidates = _list_candidates(candidates, windows, cell_of_point[point], core_start)
        for index in range(n_candidates):
            core = candidates[index]
            # Without a branch: this is 0 for a neighbour, and else -1, whose bits turn any label into NOISE.
            noise_if_far = near(points, point, cores, core, radius) - 1
            lowest = min(lowest, np.uint32(core_label[core] | noise_if_far))
        point_label[point] = lowest

    labels = np.empty(len(x), np.int64)
    for hit, point in enumerate(point_of_hit):
        labels[hit] = point_label[point]
    return labels, hit_is_core
