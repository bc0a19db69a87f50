"""The fine cells that the Fisher method groups into bins."""

import numpy as np
from numpy.typing import NDArray

from analysis.binning.densities import Densities
from analysis.binning.rules import Discriminant

FEWEST_CELLS, MOST_CELLS = 256, 1024
POINTS_A_CELL = 16
MAX_REGIONS = 12


def fine_cells(model: Densities, numerator: NDArray, denominator: NDArray, has_region: NDArray) -> Discriminant:
    """Intervals of a ratio of densities, in a region for each of the largest processes that may have one."""
    variance, totals = denominator @ model.values, model.values.sum(axis=1)
    n_regions = min(int(np.count_nonzero(has_region)), MAX_REGIONS)
    largest = np.argsort(-(has_region * denominator * totals), kind="stable")[:n_regions]
    regions = np.eye(len(totals))[largest] / totals[largest, None]
    n_cells = min(max(len(variance) // POINTS_A_CELL, FEWEST_CELLS), MOST_CELLS)
    edges = _edges(numerator @ model.values / variance, variance, n_cells // n_regions)
    return Discriminant(model.offsets, model.slopes, numerator, denominator, regions, edges)


def _edges(sensitivity: NDArray, variance: NDArray, n_intervals: int) -> NDArray[np.float64]:
    """Edges whose density is the cube root of the variance's: the finest quantiser with that many intervals."""
    values, index = np.unique(sensitivity, return_inverse=True)
    knots = np.unique(np.linspace(0, len(values) - 1, 1000).astype(int))
    steps = np.cbrt(np.diff(np.bincount(index, variance).cumsum()[knots]) * np.diff(values[knots]) ** 2)
    scale = np.append(0, steps.cumsum())
    wanted = np.interp(np.linspace(0, scale[-1], n_intervals + 1)[1:-1], scale, values[knots])
    # Midway between two values, an edge is far from any event compared with the rounding of the arithmetic.
    gaps = np.flatnonzero(np.diff(values) > 1e-9 * np.abs(values).max())
    gaps = gaps[np.isin(np.arange(len(gaps)), np.searchsorted(values[gaps + 1], wanted))]
    return (values[gaps] + values[gaps + 1]) / 2


def populated_rows(variance: NDArray, rule: Discriminant) -> NDArray[np.intp]:
    """Numbers the cells that hold any of the model's points; each other cell goes with the fullest of its interval."""
    n_regions = len(rule.regions)
    by_interval = variance.reshape(-1, n_regions)
    fullest = by_interval.argmax(axis=1) + n_regions * np.arange(len(by_interval))
    owner = np.where(variance > 0, np.arange(len(variance)), fullest.repeat(n_regions))
    return np.unique(owner, return_inverse=True)[1]
