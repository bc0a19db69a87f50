"""The confidence regions of two parameters of interest."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.landscape.calibration import Calibration, sigmas_of
from analysis.inference.engine.landscape.minima import Landscape
from analysis.inference.engine.landscape.scans import Scan, scan_grid
from analysis.inference.engine.toys.settings import ToySettings

POINTS = 41  # along each side of the grid
MARGIN = 3.2  # the height in sigma up to which the grid reaches; the 95% contour lies at 2.45
LEAST_P_VALUE = 1e-100
ANCHORS = 16
ANCHORED = 0.03, 0.4  # the asymptotic p-values between which the anchors lie: both contours, and a little more


@dataclass(frozen=True)
class Contours:
    """Two parameters at once, with all others profiled.

    Args:
        first: The name of one parameter.
        second: That of the other.
        x: The values of the first on a grid.
        y: Those of the second.
        q: -2 ln(likelihood ratio); `q[i][j]` belongs to `x[i]` and `y[j]`. None where the data have no likelihood.
        p_values: On the same grid. The 68.3% region is where they exceed 0.317, and the 95% region 0.05.
        calculator: `asymptotic` or `toys`.
    """

    first: str
    second: str
    x: list[float]
    y: list[float]
    q: list[list[float | None]]
    p_values: list[list[float]]
    calculator: str


def contours_of(landscape: Landscape, first: Scan, second: Scan, toys: ToySettings | None) -> Contours:
    """Return the regions of two parameters from the scans of each. The p-values come from `toys`, if they are given."""
    axes = [_axis(landscape, first), _axis(landscape, second)]
    grid = scan_grid(landscape, first.held + second.held, axes)
    q = grid.heights(landscape) ** 2
    p_values = np.exp(-q / 2)  # of chi-squared with two degrees of freedom
    if toys:
        p_values = _calibrated(landscape, grid, p_values, toys)
    shown_q = q.astype(object)
    shown_q[~np.isfinite(q)] = None
    names = [landscape.model.names[index] for index in grid.held]
    return Contours(
        first=names[0],
        second=names[1],
        x=axes[0].tolist(),
        y=axes[1].tolist(),
        q=shown_q.reshape(POINTS, POINTS).tolist(),
        p_values=p_values.reshape(POINTS, POINTS).tolist(),
        calculator="toys" if toys else "asymptotic",
    )


def _axis(landscape: Landscape, scan: Scan) -> NDArray:
    """Return values of a parameter across the regions. They are even, but skip what lies between islands."""
    places = scan.places[:, 0]
    is_low = scan.heights(landscape) < MARGIN
    rows = np.flatnonzero(is_low)
    span = slice(max(rows[0] - 1, 0), rows[-1] + 2)
    places, is_low = places[span], is_low[span]
    steps = np.diff(places)
    is_gap = ~(is_low[:-1] | is_low[1:])
    steps[is_gap] = np.minimum(steps[is_gap], steps[~is_gap].sum() / POINTS)
    distance = np.concatenate([[0.0], steps.cumsum()])
    return np.interp(np.linspace(0, distance[-1], POINTS), distance, places)


def _calibrated(landscape: Landscape, grid: Scan, p_values: NDArray, settings: ToySettings) -> NDArray:
    """Return the p-values on the grid, corrected by toys at anchors along the contours."""
    cells = np.indices((POINTS, POINTS)).reshape(2, -1).T
    candidates = np.flatnonzero((p_values > ANCHORED[0]) & (p_values < ANCHORED[1]))
    if not candidates.size:
        return p_values
    rows = candidates[_far_apart(cells[candidates], ANCHORS)]
    calibration = Calibration(landscape, settings)
    calibration.add_anchors(grid, rows)
    # Twice the error of an interval's end, since each cell takes the mean of several anchors.
    calibration.refine(calibration.tests, error=4 * sigmas_of(0.05) * settings.precision)
    calibration.count()  # raises if too many fits failed
    # What is interpolated is the toys' correction to the standard deviations that the formula gives.
    asymptotic = np.vectorize(sigmas_of)(p_values.clip(LEAST_P_VALUE))
    from_toys = grid.heights(landscape)[rows] * [anchor.ratio for anchor in calibration.anchors()]
    corrections = _interpolated(from_toys / asymptotic[rows], cells[rows], cells)
    return np.vectorize(math.erfc)(asymptotic * corrections / np.sqrt(2))


def _interpolated(values: NDArray, anchor_cells: NDArray, cells: NDArray) -> NDArray:
    """Return the mean of the anchors' values at each cell, in which nearer anchors weigh more."""
    squared_distances = ((cells[:, None] - anchor_cells) ** 2).sum(axis=2)
    weights = 1 / (squared_distances + 1.0) ** 2
    return weights @ values / weights.sum(axis=1)


def _far_apart(cells: NDArray, count: int) -> list[int]:
    """Return the indices of up to `count` cells, each as far as can be from those before it."""
    chosen = [0]
    distances = np.full(len(cells), np.inf)
    while len(chosen) < min(count, len(cells)):
        distances = np.minimum(distances, np.linalg.norm(cells - cells[chosen[-1]], axis=1))
        chosen.append(int(distances.argmax()))
    return chosen
