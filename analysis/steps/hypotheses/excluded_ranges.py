"""From the limits at the points of a scan to the ranges of its parameter that they exclude."""

import math
from collections.abc import Sequence
from itertools import groupby

Range = tuple[float, float]
# Distant signals can overlap this much through an uncertainty of the background, which says nothing of those between.
LEAST_OVERLAP = 0.2


def covered_ranges(values: Sequence[float], limits: Sequence[float], overlaps: Sequence[float]) -> list[Range]:
    """Find where a signal is excluded, even if it lies between two points.

    Such a signal resembles each of the two at least as much as they resemble each other. So their fits see at least
    the share of it that is their overlap, and between them the limits count as weaker by that factor.

    Args:
        values: The parameter at each point, rising.
        limits: The limit on mu at each.
        overlaps: The overlap of each point with the next.

    Returns:
        The ends of each range. An excluded point that reaches no further is a range with equal ends.
    """
    curve = [(values[0], limits[0])]
    for index, overlap in enumerate(overlaps):
        low, high = values[index : index + 2]
        spans_zero = low < 0 < high  # where the signal of a coupling may vanish
        weakening = math.inf if overlap < LEAST_OVERLAP or spans_zero else 1 / overlap
        curve.append((low, limits[index] * weakening))
        curve.append((high, limits[index + 1] * weakening))
        curve.append((high, limits[index + 1]))
    curve_values, curve_limits = zip(*curve, strict=True)
    return excluded_ranges(curve_values, curve_limits)


def excluded_ranges(values: Sequence[float], limits: Sequence[float]) -> list[Range]:
    """Return the ranges in which a curve of limits on mu is below 1.

    The logarithm of the limit is linear between two values, and the curve ends with the first and the last.

    Args:
        values: The parameter, rising.
        limits: The limit on mu at each value.
    """

    def edge(inside: int, outside: int) -> float:
        """Return where the curve crosses 1, between an excluded point and its neighbour that is not."""
        if not 0 <= outside < len(values):
            return values[inside]
        depth = -math.log(limits[inside])
        share = depth / (depth + math.log(limits[outside]))
        return values[inside] + share * (values[outside] - values[inside])

    ranges = []
    for is_excluded, run in groupby(range(len(values)), lambda index: limits[index] < 1):
        if is_excluded:
            indices = list(run)
            start = edge(inside=indices[0], outside=indices[0] - 1)
            end = edge(inside=indices[-1], outside=indices[-1] + 1)
            ranges.append((start, end))
    return ranges
