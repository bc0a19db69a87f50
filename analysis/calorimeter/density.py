"""Exact DBSCAN (Ester et al., KDD 1996) in the plane, on cells whose diagonal is the radius.

All hits of such a cell are neighbours. So a heavy cell is core without a search, and clusters are unions of cells.
No list of neighbours is ever stored.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from analysis.calorimeter.grid import MAX_REACH, ROUNDING_MARGIN, Floats, Integers, sort_into_cells

NOISE = -1
ROWS = 2 * MAX_REACH + 1
FEW = 16  # up to this many hits a side, comparing all pairs beats comparing bounding boxes
Windows = NDArray[np.int32]


@njit(cache=True, nogil=True)
def _windows(keys: Integers, stride: int) -> Windows:
    """[cell, row] is the range of the occupied cells within reach in that row."""
    windows = np.empty((len(keys) - 1, ROWS, 2), np.int32)
    for row in range(ROWS):
        first = last = 0
        for cell in range(len(windows)):
            centre = keys[cell] + (row - MAX_REACH) * stride
            while keys[first] < centre - MAX_REACH:
                first += 1
            while keys[last] <= centre + MAX_REACH:
                last += 1
            windows[cell, row, 0], windows[cell, row, 1] = first, last
    return windows


@njit(cache=True, nogil=True)
def _find_core(
    x: Floats, y: Floats, weights: Floats, start: Integers, windows: Windows, radius: float, threshold: float
) -> NDArray[np.bool_]:
    core = np.ones(len(x), np.bool_)
    for cell in range(len(windows)):
        total = 0.0
        for hit in range(start[cell], start[cell + 1]):
            total += weights[hit]
        if total >= threshold:
            continue
        for hit in range(start[cell], start[cell + 1]):
            total = 0.0
            for row in (2, 1, 3, 0, 4):  # the nearest first
                for other in range(start[windows[cell, row, 0]], start[windows[cell, row, 1]]):
                    total += weights[other] * ((x[hit] - x[other]) ** 2 + (y[hit] - y[other]) ** 2 <= radius**2)
                if total >= threshold:
                    break
            core[hit] = total >= threshold
    return core


@njit(cache=True, nogil=True, inline="always")
def _first_few_touch(points: Floats, start: int, stop: int, other_start: int, other_stop: int, radius: float) -> bool:
    for hit in range(start, min(stop, start + FEW)):
        for other in range(other_start, min(other_stop, other_start + FEW)):
            if (points[hit, 0] - points[other, 0]) ** 2 + (points[hit, 1] - points[other, 1]) ** 2 <= radius**2:
                return True
    return False


@njit(cache=True, nogil=True)
def _crowds_touch(points: Floats, start: int, stop: int, other_start: int, other_stop: int, radius: float) -> bool:
    """Whether two ranges of points hold a pair of neighbours: halve them until their bounding boxes decide.

    Points move within their range.
    """
    pending = [(start, stop, other_start, other_stop)]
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


@njit(cache=True, nogil=True, inline="always")
def _root(parent: Integers, cell: int) -> int:
    while parent[cell] != cell:
        parent[cell] = parent[parent[cell]]
        cell = parent[cell]
    return cell


@njit(cache=True, nogil=True)
def _join_cells(cores: Floats, start: Integers, windows: Windows, radius: float) -> Integers:
    """For each cell, the lowest cell that a chain of neighbouring core hits leads to."""
    parent = np.arange(len(windows))
    for cell in range(len(windows)):
        first, last = start[cell], start[cell + 1]
        if first == last:
            continue
        root = cell
        for row in range(MAX_REACH, -1, -1):
            for other in range(windows[cell, row, 0], min(cell, windows[cell, row, 1])):
                other_first, other_last = start[other], start[other + 1]
                if other_first == other_last:
                    continue
                other_root = _root(parent, other)
                if other_root != root and (
                    _first_few_touch(cores, first, last, other_first, other_last, radius)
                    or (
                        max(last - first, other_last - other_first) > FEW
                        and _crowds_touch(cores, first, last, other_first, other_last, radius)
                    )
                ):
                    parent[max(root, other_root)] = min(root, other_root)
                    root = min(root, other_root)
    for cell in range(len(parent)):
        parent[cell] = parent[parent[cell]]
    return parent


@njit(cache=True, nogil=True)
def label_by_density(
    x: Floats, y: Floats, weights: Floats, radius: float, threshold: float
) -> tuple[Integers, NDArray[np.bool_]]:
    """Each hit's cluster and whether it is core, for one hit or more and weights that are not negative.

    As in scikit-learn, clusters are numbered by their first core hit, and a border hit joins the lowest in reach.
    """
    order, start, keys, stride = sort_into_cells(x, y, radius / np.sqrt(2) * (1 - ROUNDING_MARGIN))
    x, y, windows = x[order], y[order], _windows(keys, stride)
    core = _find_core(x, y, weights[order], start, windows, radius, threshold)

    cores, core_cell, core_start = np.empty((len(x), 2)), np.empty(len(x), np.int64), np.zeros_like(start)
    labels, is_core, count = np.empty(len(x), np.int64), np.empty_like(core), 0
    for cell in range(len(windows)):
        for hit in range(start[cell], start[cell + 1]):
            cores[count, 0], cores[count, 1], core_cell[count] = x[hit], y[hit], cell
            labels[order[hit]], is_core[order[hit]] = cell, core[hit]
            count += core[hit]
        core_start[cell + 1] = count
    root = _join_cells(cores, core_start, windows, radius)

    number, clusters = np.full(len(root), NOISE), 0
    for hit in range(len(x)):
        if is_core[hit]:
            cell = root[labels[hit]]
            if number[cell] == NOISE:
                number[cell] = clusters
                clusters += 1
            labels[hit] = number[cell]

    core_label = number[root[core_cell[:count]]]
    for cell in range(len(windows)):
        for hit in range(start[cell], start[cell + 1]):
            if core[hit]:
                continue
            lowest = clusters
            for row in range(ROWS):
                for other in range(core_start[windows[cell, row, 0]], core_start[windows[cell, row, 1]]):
                    near = (x[hit] - cores[other, 0]) ** 2 + (y[hit] - cores[other, 1]) ** 2 <= radius**2
                    lowest = min(lowest, core_label[other] if near else clusters)
            labels[order[hit]] = lowest if lowest < clusters else NOISE
    return labels, is_core
