"""From the limits at points in a plane of two parameters to the areas that they exclude."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import Delaunay

from analysis.records.hypotheses import Outline, Place
from analysis.steps.hypotheses.excluded_ranges import LEAST_OVERLAP

ROUNDING = 1e-9

Side = tuple[int, int]
"""The indices of two points, the lower one first."""


class Triangle(NamedTuple):
    """Three neighbouring points, counterclockwise. A signal within is excluded if the limit is below `threshold`."""

    corners: list[int]
    threshold: float

    @property
    def sides(self) -> list[tuple[int, int]]:
        """The start and the end of each side."""
        return list(pairwise([*self.corners, self.corners[0]]))


def triangles_between(places: Sequence[Place], overlaps: NDArray) -> list[Triangle]:
    """Cut the plane between the points into triangles, and find what it takes to exclude a signal in each.

    Such a signal resembles each corner at least as much as the two least alike corners resemble each other. So the
    fits see at least that share of it, as between two points of a line.

    Args:
        places: Both parameters at each point. They may not all lie on one line.
        overlaps: The overlap of each pair of points.
    """
    values = np.array(places)
    # Each axis counts in its typical step, so that the units do not decide which points are neighbours.
    steps = [np.median(np.diff(np.unique(axis))) for axis in values.T]
    scaled = (values - values.min(axis=0)) / steps

    triangles = []
    for corners in Delaunay(scaled).simplices:
        sides = scaled[corners[1:]] - scaled[corners[0]]
        if abs(np.linalg.det(sides)) < ROUNDING:  # three points of a straight border
            continue
        overlap = float(overlaps[np.ix_(corners, corners)].min())
        lowest, highest = values[corners].min(axis=0), values[corners].max(axis=0)
        spans_zero = ((lowest < 0) & (highest > 0)).any()  # where the signal of a coupling may vanish
        threshold = 0.0 if overlap < LEAST_OVERLAP or spans_zero else overlap
        triangles.append(Triangle(corners.tolist(), threshold))
    return triangles


def excluded_outlines(places: Sequence[Place], limits: Sequence[float], triangles: Sequence[Triangle]) -> list[Outline]:
    """Return the outlines of the excluded areas. The logarithm of the limit on mu is linear within a triangle.

    An outline is closed, and has the excluded area on its left. So that of a hole runs clockwise.
    """
    usable = []
    for triangle in triangles:
        if triangle.threshold and all(0 < limits[corner] < math.inf for corner in triangle.corners):
            usable.append(triangle)
    stops = _stops(places, limits, usable)

    # A step that two triangles take in opposite directions lies inside an area.
    steps: set[tuple[Place, Place]] = set()
    for triangle in usable:
        polygon = _excluded_part(triangle, stops)
        for start, end in pairwise(polygon + polygon[:1]):
            if (end, start) in steps:
                steps.remove((end, start))
            elif start != end:
                steps.add((start, end))
    return list(_joined(steps))


def doubtful_points(limits: Sequence[float], triangles: Sequence[Triangle]) -> list[int]:
    """Return the corners of the triangles in which nothing is excluded, although each corner is."""
    doubtful = set()
    for triangle in triangles:
        at_corners = [limits[corner] for corner in triangle.corners]
        if triangle.threshold <= min(at_corners) and max(at_corners) < 1:
            doubtful.update(triangle.corners)
    return sorted(doubtful)


def _stops(
    places: Sequence[Place], limits: Sequence[float], triangles: Sequence[Triangle]
) -> dict[Side, list[tuple[Place, float]]]:
    """Return along each side its ends, and where the limit passes the threshold of a triangle that has this side.

    Each of these places comes with the limit there.
    """
    thresholds: dict[Side, set[float]] = defaultdict(set)
    for triangle in triangles:
        for side in triangle.sides:
            thresholds[min(side), max(side)].add(triangle.threshold)

    stops = {}
    for (first, last), on_side in thresholds.items():
        (x, y), (last_x, last_y) = places[first], places[last]
        low, high = sorted([limits[first], limits[last]])
        crossings = []
        for threshold in sorted(on_side, reverse=bool(limits[first] > limits[last])):
            if low < threshold < high:
                share = math.log(threshold / limits[first]) / math.log(limits[last] / limits[first])
                crossings.append(((x + share * (last_x - x), y + share * (last_y - y)), threshold))
        stops[first, last] = [((x, y), limits[first]), *crossings, ((last_x, last_y), limits[last])]
    return stops


def _excluded_part(triangle: Triangle, stops: dict[Side, list[tuple[Place, float]]]) -> list[Place]:
    """Return the corners of the excluded part of a triangle, counterclockwise."""
    around = []
    for start, end in triangle.sides:
        along = stops[start, end] if start < end else stops[end, start][::-1]
        around += along[:-1]  # the next side starts with the last
    return [place for place, limit in around if limit <= triangle.threshold]


def _joined(steps: set[tuple[Place, Place]]) -> Iterator[Outline]:
    """Yield the closed lines that these steps make up."""
    onwards: dict[Place, list[Place]] = defaultdict(list)
    for start, end in sorted(steps):
        onwards[start].append(end)
    for start, ends in onwards.items():
        while ends:
            outline = [start, ends.pop()]
            while outline[-1] != start:
                outline.append(onwards[outline[-1]].pop())
            yield outline
