"""DBSCAN for crowded hits, on cells whose diagonal is the radius.

All hits of such a cell are neighbours. So a heavy cell is core without a search, and clusters are unions of cells.
No list of neighbours is ever stored.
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
    Floats,
    Indices,
    Integers,
    merge_stacks,
    near,
    sort_into_cells,
    stack_order,
)

ROWS = 2 * MAX_REACH + 1
FEW = 16  # up to this many hits a side, comparing all pairs beats comparing bounding boxes

# Between the crowds, the time goes into mispredicted branches. So two loops below first take a fixed number of
# steps, which is nearly always enough, and leave the rest to a loop that seldom runs.
STEPS = PADDING


@njit(cache=True, nogil=True)
def _windows(keys: Integers, stride: int) -> Indices:
    """[cell, row] is the range of the occupied cells within reach in that row."""
    windows = np.empty((len(keys) - PADDING, ROWS, 2), np.uint32)
    firsts = np.zeros(ROWS, np.uint32)
    for cell in range(len(windows)):
        for row in range(ROWS):
            centre = keys[cell] + (row - MAX_REACH) * stride
            first, skipped = firsts[row], STEPS
            while skipped == STEPS:
                skipped = 0
                for step in range(STEPS):
                    skipped += keys[np.uint64(first + step)] < centre - MAX_REACH
                first = np.uint32(first + skipped)
            within = 0
            for step in range(ROWS):
                within += keys[np.uint64(first + step)] <= centre + MAX_REACH
            firsts[row], windows[cell, row, 0], windows[cell, row, 1] = first, first, first + within
    return windows


@njit(cache=True, nogil=True, inline="always")
def _list_candidates(candidates: Indices, windows: Indices, cell: int, start: Indices) -> int:
    """Write the points in a cell's windows into `candidates`, and return their number."""
    count = 0
    for row in range(ROWS):
        first = np.int64(start[windows[cell, row, 0]])
        length = start[windows[cell, row, 1]] - first
        for step in range(STEPS):
            candidates[np.uint64(count + step)] = first + step
        for step in range(STEPS, length):
            candidates[np.uint64(count + step)] = first + step
        count += length
    return count


@njit(cache=True, nogil=True)
def _find_core(points: Floats, start: Indices, windows: Indices, radius: float, threshold: float) -> NDArray[np.bool_]:
    core, candidates = np.ones(len(points), np.bool_), np.empty(len(points) + STEPS, np.uint32)
    for cell in range(len(windows)):
        total = 0.0
        for point in range(start[cell], start[cell + 1]):
            total += points[point, 2]
        if total >= threshold:
            continue
        count = _list_candidates(candidates, windows, cell, start)
        for point in range(start[cell], start[cell + 1]):
            total = 0.0
            for index in range(count):
                other = candidates[index]
                total += points[other, 2] * near(points, point, points, other, radius)
            core[point] = total >= threshold
    return core


@njit(cache=True, nogil=True, inline="always")
def _first_few_touch(points: Floats, start: int, stop: int, other_start: int, other_stop: int, radius: float) -> bool:
    for hit in range(start, min(stop, start + FEW)):
        for other in range(other_start, min(other_stop, other_start + FEW)):
            if near(points, hit, points, other, radius):
                return True
    return False


@njit(cache=True, nogil=True)
def _crowds_touch(points: Floats, start: int, stop: int, other_start: int, other_stop: int, radius: float) -> bool:
    """Whether two ranges of points hold a pair of neighbours: halve them until their bounding boxes decide.

    Points move within their range.
    """
    pending = [(np.int64(start), np.int64(stop), np.int64(other_start), np.int64(other_stop))]
    while pending:
        start, stop, other_start, other_stop = pending.pop()
        gap, widest, widest_axis, other_is_widest = 0.0, 0.0, 0, False
        for axis in range(2):
            one, other = points[start:stop, axis], points[other_start:other_stop, axis]
            low, high, other_low, other_high = one.min(), one.max(), other.min(), other.max()
            gap += max(0.0, low - other_high, other_low - high) ** 2
            width = max(high - low, other_high - other_low)
            if width > widest:
                widest, widest_axis, other_is_widest = width, axis, width > high - low
        if gap > radius**2:
            continue
        if _first_few_touch(points, start, stop, other_start, other_stop, radius):
            return True
        if max(stop - start, other_stop - other_start) > FEW:
            if other_is_widest:
                start, stop, other_start, other_stop = other_start, other_stop, start, stop
            crowd, middle = points[start:stop], (start + stop) // 2
            crowd[:] = crowd[np.argsort(crowd[:, widest_axis], kind="mergesort")]
            pending.append((start, middle, other_start, other_stop))
            pending.append((middle, stop, other_start, other_stop))
    return False


@njit(cache=True, nogil=True)
def _join_cells(cores: Floats, start: Indices, windows: Indices, radius: float) -> Indices:
    """The forest that joins the cells with neighbouring core points."""
    parent = np.arange(len(windows), dtype=np.uint32)
    for cell in range(len(windows)):
        first, last = start[cell], start[cell + 1]
        if first == last:
            continue
        root = np.uint32(cell)
        for row in range(MAX_REACH, -1, -1):
            for other in range(windows[cell, row, 0], min(cell, windows[cell, row, 1])):
                other_first, other_last = start[other], start[other + 1]
                if other_first == other_last:
                    continue
                other_root = find_root(parent, other)
                if other_root != root and (
                    _first_few_touch(cores, first, last, other_first, other_last, radius)
                    or (
                        max(last - first, other_last - other_first) > FEW
                        and _crowds_touch(cores, first, last, other_first, other_last, radius)
                    )
                ):
                    parent[max(root, other_root)] = min(root, other_root)
                    root = min(root, other_root)
    return parent


@njit(cache=True, nogil=True)
def _only_cores(points: Floats, core: NDArray[np.bool_], start: Indices) -> tuple[Floats, Indices]:
    """The core points' (x, y), and where those of each cell start."""
    cores, cores_before = np.empty((core.sum() + 1, 2)), np.zeros(len(points) + 1, np.uint32)
    for point in range(len(points)):
        count = cores_before[point]
        cores[count, 0], cores[count, 1] = points[point, 0], points[point, 1]
        cores_before[point + 1] = count + core[point]
    return cores[:-1], cores_before[start]


@njit(cache=True, nogil=True)
def label_by_cells(
    x: Floats, y: Floats, weights: Floats, radius: float, threshold: float
) -> tuple[Integers, NDArray[np.bool_]]:
    """Each hit's cluster and whether it is core, for one hit or more and weights that are not negative."""
    order, cell_of, start, keys, stride = sort_into_cells(
        x, y, radius / np.sqrt(2) * (1 - ROUNDING_MARGIN), stack_order(x, y)
    )
    windows = _windows(keys, stride)
    points, point_of = merge_stacks(x, y, weights, order, start)
    core = _find_core(points, start, windows, radius, threshold)
    cores, core_start = _only_cores(points, core, start)
    is_core = core[point_of]
    cluster = number_clusters(_join_cells(cores, core_start, windows, radius), cell_of, is_core)

    # Core points take the cluster of their cell; each other point the lowest among its core neighbours.
    label, cell_of_point = np.empty(len(points), np.int32), np.empty(len(points), np.uint32)
    for hit, point in enumerate(point_of):
        cell_of_point[point] = cell_of[hit]
    core_label, count = np.empty(len(cores) + 1, np.uint32), 0
    for point in range(len(points)):
        label[point] = core_label[count] = cluster[cell_of_point[point]]
        count += core[point]
    candidates = np.empty(len(cores) + STEPS, np.uint32)
    for point in np.flatnonzero(~core):
        lowest = np.uint32(NOISE)  # unsigned, so above every cluster
        for index in range(_list_candidates(candidates, windows, cell_of_point[point], core_start)):
            other = candidates[index]
            noise_if_far = near(points, point, cores, other, radius) - 1
            lowest = min(lowest, np.uint32(core_label[other] | noise_if_far))
        label[point] = lowest
    labels = np.empty(len(x), np.int64)
    for hit, point in enumerate(point_of):
        labels[hit] = label[point]
    return labels, is_core
