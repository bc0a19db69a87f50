"""The fine cells that the Fisher method groups into bins."""

import numpy as np
from numpy.typing import NDArray

from analysis.binning.densities import Densities
from analysis.binning.rules import Discriminant

FEWEST_CELLS, MOST_CELLS = 256, 1024
POINTS_A_CELL = 16
MAX_REGIONS = 12


def fine_cells(model: Densities, numerator: NDArray, denominator: NDArray, has_region: NDArray) -> Discriminant:
    """Return a rule that cuts the scores into regions, and each region into intervals of the sensitivity.

    A point lies in the region of the process that is most enriched there. Only the largest processes get one.

    Args:
        model: The densities.
        numerator: The coefficient of each density in the numerator of the sensitivity.
        denominator: The coefficient of each in its denominator, which is the variance.
        has_region: Not zero for each density that may have a region.
    """
    totals = model.values.sum(axis=1)  # (densities,)
    n_regions = min(int(np.count_nonzero(has_region)), MAX_REGIONS)
    importance = has_region * denominator * totals
    largest = np.argsort(-importance, kind="stable")[:n_regions]
    regions = np.eye(len(totals))[largest] / totals[largest, None]  # each row picks a density, and normalises it

    variance = denominator @ model.values  # (points,)
    sensitivity = numerator @ model.values / variance
    n_cells = min(max(len(variance) // POINTS_A_CELL, FEWEST_CELLS), MOST_CELLS)
    edges = _edges(sensitivity, variance, n_cells // n_regions)
    return Discriminant(model.offsets, model.slopes, numerator, denominator, regions, edges)


def _edges(sensitivity: NDArray, variance: NDArray, n_intervals: int) -> NDArray[np.float64]:
    """Return edges whose density is the cube root of the variance's: the finest quantiser with that many intervals."""
    values, value_of_point = np.unique(sensitivity, return_inverse=True)
    knots = np.unique(np.linspace(0, len(values) - 1, 1000).astype(int))
    variance_below = np.bincount(value_of_point, variance).cumsum()

    # Between two knots, the integral of (dD / dr)^(1/3) over the sensitivity r is (dD dr^2)^(1/3).
    steps = np.cbrt(np.diff(variance_below[knots]) * np.diff(values[knots]) ** 2)
    integral = np.append(0, steps.cumsum())
    equal_parts = np.linspace(0, integral[-1], n_intervals + 1)[1:-1]
    ideal_edges = np.interp(equal_parts, integral, values[knots])

    # Midway between two values, an edge is far from any event compared with the rounding of the arithmetic.
    gaps = np.flatnonzero(np.diff(values) > 1e-9 * np.abs(values).max())  # gap i lies above values[i]
    gap_of_edge = np.searchsorted(values[gaps + 1], ideal_edges)
    has_edge = np.isin(np.arange(len(gaps)), gap_of_edge)
    gaps = gaps[has_edge]
    return (values[gaps] + values[gaps + 1]) / 2


def populated_rows(variance: NDArray, rule: Discriminant) -> NDArray[np.intp]:
    """Return a row for each cell, given the model's variance in each.

    A cell that holds any of the model's points has a row of its own. Any other goes with the fullest of its interval.
    """
    n_regions = len(rule.regions)
    by_interval = variance.reshape(-1, n_regions)  # (intervals, regions)
    first_cell = n_regions * np.arange(len(by_interval))
    fullest_cell = first_cell + by_interval.argmax(axis=1)
    owner = np.where(variance > 0, np.arange(len(variance)), fullest_cell.repeat(n_regions))
    _, row_of_cell = np.unique(owner, return_inverse=True)
    return row_of_cell
