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
FLAT = 1e-9  # a curvature below this, relative to the Hessian's diagonal, is none
WORTH_SCIPY = 500  # parameters, from which on reusing a Cholesky factor saves more time than scipy's import takes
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
    """Return the minimum within the bounds that is reached from `point`, or raise a `FitError`."""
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


def first_with_likelihood(likelihood: Likelihood, starts: list[NDArray], lower: NDArray, upper: NDArray) -> Point:
    """Return the point at the first start that has a likelihood, or else at the last."""
    for start in starts:
        point = likelihood(within(start, lower, upper))
        if math.isfinite(point.nll):
            break
    return point


def _descend(likelihood: Likelihood, point: Point, lower: NDArray, upper: NDArray, tolerance: float, steps: int) -> Fit:
    """Take up to `steps` Newton steps, until the next one promises a fall below `tolerance`."""
    if math.isinf(point.nll):
        raise NoLikelihoodError(f"the fit finds no valid model: {_lowest_bin(likelihood, point)}")
    for iteration in range(steps):
        step, convex = _bounded_step(point, lower, upper, far=iteration < FAR_ITERATIONS)
        promised_fall = -(point.gradient @ step) / 2  # to the minimum of the parabola
        if promised_fall > tolerance:
            better = _line_search(likelihood, point, step, lower, upper)
            if better is None and promised_fall < 1 / WALL:  # less than a wall's own imprecision
                return Fit(point.values, point.nll, point.gradient, point)
            if better is None and not convex:  # next to the zero of a square, the linearised step is far too long
                better = _leave_saddle(likelihood, point, lower, upper)
            if better is None:
                break
        else:
            better = None if convex else _leave_saddle(likelihood, point, lower, upper)
            if better is None:  # this is the minimum, and the parabola gives the last small step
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
    """Return hessian^-1 vector, and whether the Hessian is convex.

    If it is not, the substitute takes its place, or else the Hessian with its negative curvatures turned positive.
    """
    for matrix in (hessian, substitute):
        if matrix is None:
            continue
        ridged = matrix.copy()
        diagonal = slice(None, None, len(matrix) + 1)
        ridged.flat[diagonal] *= 1 + RIDGE
        solution = _solve_if_convex(ridged, vector)
        if solution is not None:
            return solution, matrix is hessian
    curvatures, directions = _principal_axes(hessian)
    positive_curvatures = np.maximum(np.abs(curvatures), FLAT)
    solution = directions / positive_curvatures @ (directions.T @ vector)
    return solution, curvatures[0] > -FLAT


def block_of(matrix: NDArray, indices: NDArray) -> NDArray:
    """Return the rows and columns of a matrix that some rising indices name. If those are all, it is not copied."""
    if len(indices) == len(matrix):
        return matrix
    return matrix.take(indices, axis=0).take(indices, axis=1)


def _solve_if_convex(matrix: NDArray, vector: NDArray) -> NDArray | None:
    """Return matrix^-1 vector, or None unless the matrix is positive definite."""
    try:
        factor = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return None
    if len(matrix) < WORTH_SCIPY:
        return np.linalg.solve(matrix, vector)
    from scipy.linalg import cho_solve

    return cho_solve((factor, True), vector, check_finite=False)


def is_positive_definite(matrix: NDArray) -> bool:
    """Return whether a symmetric matrix curves upwards in every direction."""
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def _principal_axes(hessian: NDArray) -> tuple[NDArray, NDArray]:
    """Return rising curvatures and their directions (columns), after scaling each parameter to a curvature of one."""
    scale = np.sqrt(np.abs(hessian.diagonal()))
    scale[scale < NEGLIGIBLE**0.5] = 1.0
    curvatures, directions = np.linalg.eigh(hessian / np.outer(scale, scale))
    return curvatures, directions / scale[:, None]


def _movable(point: Point, lower: NDArray, upper: NDArray) -> NDArray:
    """Return the indices of the parameters that are neither fixed nor pressed against a bound."""
    clear_of_lower = (point.values > lower) | (point.gradient <= 0)
    clear_of_upper = (point.values < upper) | (point.gradient >= 0)
    return (clear_of_lower & clear_of_upper & (lower < upper)).nonzero()[0]


def _bounded_step(point: Point, lower: NDArray, upper: NDArray, far: bool) -> tuple[NDArray, bool]:
    """Return the Newton step, and whether the Hessian was convex.

    A parameter that meets its bound on the way stays there, and the others go on. While the fit is `far` from its
    minimum, the linearised Hessian stands in for one that is not convex.
    """
    free = _movable(point, lower, upper)
    step = np.zeros(len(lower))
    gradient = point.gradient
    least, most = lower - point.values, upper - point.values
    all_convex = True
    while free.size:
        substitute = block_of(point.linearised, free) if far else None
        move, convex = solve_convex(block_of(point.hessian, free), -gradient[free], substitute)
        all_convex &= convex
        room = np.where(move > 0, most[free], least[free]) - step[free]
        blocked = (np.abs(move) > np.abs(room)).nonzero()[0]
        if not blocked.size:
            step[free] += move
            break
        fractions = room[blocked] / move[blocked]
        first = blocked[fractions.argmin()]
        step[free] += fractions.min() * move
        stopped = free[first]
        step[stopped] = most[stopped] if move[first] > 0 else least[stopped]
        free = np.delete(free, first)
        gradient = gradient * (1 - fractions.min())  # along a Newton step it shrinks in proportion
    return step, all_convex


def _line_search(likelihood: Likelihood, point: Point, step: NDArray, lower: NDArray, upper: NDArray) -> Point | None:
    """Halve the step until it gives a small part of the fall that it promises, and return that point or None."""
    promised = float(point.gradient @ step)
    rounding = 1e-14 * (point.nll + math.sqrt(likelihood.main.counts.sum()))
    # Without data the likelihood has no curvature, and a step may promise far more than there is to gain.
    longest = min(1.0, 1e3 * (abs(point.nll) + 1) / -promised)
    for halvings in range(45):
        length = longest * 0.5**halvings
        enough = point.nll + 1e-4 * length * promised + rounding  # Armijo's condition
        trial = likelihood(within(point.values + length * step, lower, upper))
        if enough < trial.nll < math.inf:
            # Large yields make narrow, curved valleys; a second step brings a good first one back to the floor.
            second_step, _ = _bounded_step(trial, lower, upper, far=True)
            trial = likelihood(within(trial.values + second_step, lower, upper))
        if trial.nll <= enough:
            return trial
    return None


def _leave_saddle(likelihood: Likelihood, point: Point, lower: NDArray, upper: NDArray) -> Point | None:
    """Return a lower point along the most negative curvature, or None.

    One-sided variations make a saddle of the nominal values.
    """
    free = _movable(point, lower, upper)
    direction = np.zeros(len(lower))
    _, axes = _principal_axes(block_of(point.hessian, free))
    direction[free] = axes[:, 0]
    direction /= np.abs(direction).max()
    for length in (0.5, 0.1, 0.02):
        forward = likelihood(within(point.values + length * direction, lower, upper))
        backward = likelihood(within(point.values - length * direction, lower, upper))
        best = backward if backward.nll < forward.nll else forward
        if best.nll < point.nll - 1e-9:
            return best
    return None


def within(values: NDArray, lower: NDArray, upper: NDArray) -> NDArray:
    """Return the values clipped to their bounds. For small arrays this is faster than `np.clip`."""
    return np.minimum(np.maximum(values, lower), upper)


def _lowest_bin(likelihood: Likelihood, point: Point) -> str:
    """Describe the bin with data that expects the fewest events, for a message."""
    model = likelihood.model
    has_data = likelihood.main.counts > 0
    index = int(np.where(has_data, point.expected, np.inf).argmin())
    samples = point.yields.in_bin(index)
    return (
        f"at {model.names[model.poi]} = {point.values[model.poi]:g}, {model.describe_bin(index)} expects "
        f"{point.expected[index]:g} events (the lowest sample is {min(samples, key=samples.__getitem__)!r})"
    )
