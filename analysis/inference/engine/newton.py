"""Newton's method within bounds. It returns a minimum or raises; it never returns where it happened to stop."""

import contextlib
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError
from analysis.inference.engine.constraints import NEGLIGIBLE, WALL, Walls
from analysis.inference.engine.likelihood import Likelihood, Point

TOLERANCE = 1e-10  # on the fall in the negative log-likelihood that one more step promises
PERFECT = 1e-16  # a negative log-likelihood below this is the saturated model's
MAX_ITERATIONS = 300
# With the softest wall, which does the travelling: a negative signal against a floating background is a long valley.
LONGEST_WAY = 10 * MAX_ITERATIONS
# Far from the minimum, negative curvature comes from large residuals and is best ignored (Gauss-Newton). If it
# outlasts this many iterations it is a saddle, which only the true Hessian leaves quickly.
FAR_ITERATIONS = 6
PATIENCE = 25  # iterations, before a fit starts again with soft walls that harden
SOFT_WALLS = (1e1, 1e2, 1e3, 1e4, 1e5, 1e6)
RIDGE = 1e-12  # relative to the Hessian's diagonal; keeps exactly degenerate parameters solvable


class FitError(AnalysisError):
    """A fit found no valid minimum."""


class NoLikelihoodError(FitError):
    """A bin that has data is left with no expected events, or fewer."""


class Fit(NamedTuple):
    """`values`, `nll` and `gradient` include the last small step, beyond the `point` that was evaluated."""

    values: NDArray
    nll: float
    gradient: NDArray
    point: Point


def minimize(likelihood: Likelihood, point: Point, lower: NDArray, upper: NDArray, tolerance: float = TOLERANCE) -> Fit:
    if abs(point.nll) < PERFECT:  # a step could only add rounding errors
        return Fit(point.values, point.nll, point.gradient, point)
    if math.isfinite(point.nll):
        with contextlib.suppress(FitError):
            return _descend(likelihood, point, lower, upper, tolerance, PATIENCE)
    # The start has no likelihood, or the fit creeps along the curved edge at which a bin's expectation ends.
    values = point.values
    for wall in SOFT_WALLS:
        softer = Likelihood(likelihood.model, likelihood.data, Walls.soft(likelihood.data.counts, wall))
        steps = LONGEST_WAY if wall == SOFT_WALLS[0] else MAX_ITERATIONS
        values = _descend(softer, softer(values), lower, upper, 1e-7, steps).values
    # Even the hardest wall gives way in a bin with a tiny count, so go back towards the start until it is not crossed.
    for fraction in (0.0, 1e-3, 0.1, 1.0):
        restart = likelihood(values + fraction * (point.values - values))
        if math.isfinite(restart.nll):
            break
    return _descend(likelihood, restart, lower, upper, tolerance, MAX_ITERATIONS)


def _descend(likelihood: Likelihood, point: Point, lower: NDArray, upper: NDArray, tolerance: float, steps: int) -> Fit:
    if math.isinf(point.nll):
        raise NoLikelihoodError(f"the fit finds no valid model: {_lowest_bin(likelihood, point)}")
    for iteration in range(steps):
        step, convex = _bounded_step(point, lower, upper, far=iteration < FAR_ITERATIONS)
        if -(point.gradient @ step) > 2 * tolerance:
            better = _line_search(likelihood, point, step, lower, upper)
            if better is None and -(point.gradient @ step) < 2 / WALL:  # less than a wall's own imprecision
                return Fit(point.values, point.nll, point.gradient, point)
            if better is None:
                break
        elif convex or (better := _leave_saddle(likelihood, point, lower, upper)) is None:
            gradient = point.gradient + point.hessian @ step
            nll = point.nll + 0.5 * float((point.gradient + gradient) @ step)
            return Fit(within(point.values + step, lower, upper), nll, gradient, point)
        point = better
    model = likelihood.model
    restless = model.names[np.abs(point.gradient * step).argmax()]
    raise FitError(
        f"the fit near {model.names[model.poi]} = {point.values[model.poi]:g} did not converge; "
        f"the parameter furthest from rest is {restless!r}"
    )


def solve_convex(hessian: NDArray, vector: NDArray, substitute: NDArray | None = None) -> tuple[NDArray, bool]:
    """hessian^-1 vector, and whether the Hessian is convex. If not, the substitute or its absolute value serves."""
    for matrix in (hessian,) if substitute is None else (hessian, substitute):
        ridged = matrix.copy()
        ridged.flat[:: len(matrix) + 1] *= 1 + RIDGE
        if is_positive_definite(ridged):
            return np.linalg.solve(ridged, vector), matrix is hessian
    curvatures, directions = _principal_axes(hessian)
    return directions / np.maximum(np.abs(curvatures), 1e-9) @ (directions.T @ vector), curvatures[0] > -1e-9


def is_positive_definite(matrix: NDArray) -> bool:
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def _principal_axes(hessian: NDArray) -> tuple[NDArray, NDArray]:
    """Rising curvatures and their directions, after scaling each parameter to a curvature of one."""
    scale = np.sqrt(np.abs(hessian.diagonal()))
    scale[scale < NEGLIGIBLE**0.5] = 1.0
    curvatures, directions = np.linalg.eigh(hessian / np.outer(scale, scale))
    return curvatures, directions / scale[:, None]


def _movable(point: Point, lower: NDArray, upper: NDArray) -> NDArray:
    """The indices of the parameters that are neither fixed nor pressed against a bound."""
    values, gradient = point.values, point.gradient
    return (((values > lower) | (gradient <= 0)) & ((values < upper) | (gradient >= 0)) & (lower < upper)).nonzero()[0]


def _bounded_step(point: Point, lower: NDArray, upper: NDArray, far: bool) -> tuple[NDArray, bool]:
    """The Newton step. A parameter that meets its bound on the way stays there, and the others go on."""
    free = _movable(point, lower, upper)
    step, gradient = np.zeros(len(lower)), point.gradient
    least, most = lower - point.values, upper - point.values
    all_convex = True
    while free.size:
        block = free[:, None], free
        move, convex = solve_convex(point.hessian[block], -gradient[free], point.linearised[block] if far else None)
        all_convex &= convex
        room = np.where(move > 0, most[free], least[free]) - step[free]
        blocked = (np.abs(move) > np.abs(room)).nonzero()[0]
        if not blocked.size:
            step[free] += move
            break
        fractions = room[blocked] / move[blocked]
        first = blocked[fractions.argmin()]
        step[free] += fractions.min() * move
        step[free[first]] = (most if move[first] > 0 else least)[free[first]]
        free = np.delete(free, first)
        gradient = gradient * (1 - fractions.min())  # along a Newton step it shrinks in proportion
    return step, all_convex


def _line_search(likelihood: Likelihood, point: Point, step: NDArray, lower: NDArray, upper: NDArray) -> Point | None:
    promised = float(point.gradient @ step)
    rounding = 1e-14 * (point.nll + math.sqrt(likelihood.main.counts.sum()))
    # Without data the likelihood has no curvature, and a step may promise far more than there is to gain.
    longest = min(1.0, 1e3 * (abs(point.nll) + 1) / -promised)
    for length in (longest * 0.5**halvings for halvings in range(45)):
        enough = point.nll + 1e-4 * length * promised + rounding
        trial = likelihood(within(point.values + length * step, lower, upper))
        if enough < trial.nll < math.inf:
            # Large yields make narrow, curved valleys; a second step brings a good first one back to the floor.
            trial = likelihood(within(trial.values + _bounded_step(trial, lower, upper, far=True)[0], lower, upper))
        if trial.nll <= enough:
            return trial
    return None


def _leave_saddle(likelihood: Likelihood, point: Point, lower: NDArray, upper: NDArray) -> Point | None:
    """A lower point along the most negative curvature. One-sided variations make a saddle of the nominal values."""
    free = _movable(point, lower, upper)
    direction = np.zeros(len(lower))
    direction[free] = _principal_axes(point.hessian[free][:, free])[1][:, 0]
    direction /= np.abs(direction).max()
    for length in (0.5, 0.1, 0.02):
        trials = [likelihood(within(point.values + sign * length * direction, lower, upper)) for sign in (1, -1)]
        best = min(trials, key=lambda trial: trial.nll)
        if best.nll < point.nll - 1e-9:
            return best
    return None


def within(values: NDArray, lower: NDArray, upper: NDArray) -> NDArray:
    return np.minimum(np.maximum(values, lower), upper)


def _lowest_bin(likelihood: Likelihood, point: Point) -> str:
    model, index = likelihood.model, int(np.where(likelihood.main.counts > 0, point.expected, np.inf).argmin())
    samples = point.yields.in_bin(index)
    return (
        f"at {model.names[model.poi]} = {point.values[model.poi]:g}, {model.describe_bin(index)} expects "
        f"{point.expected[index]:g} events (the lowest sample is {min(samples, key=samples.__getitem__)!r})"
    )
