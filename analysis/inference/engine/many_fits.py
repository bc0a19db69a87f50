"""Many fits at once, by a quasi-Newton method (BFGS) that starts each from one shared covariance.

A step needs only the likelihood and its gradient, so its cost does not grow with the square of the parameters.
The few fits that this does not finish are left to `newton`.
"""

import contextlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.constraints import WALL, Walls
from analysis.inference.engine.likelihood import Likelihood, Point
from analysis.inference.engine.model import Data, FitModel
from analysis.inference.engine.newton import FitError, minimize, solve_convex, within

TOLERANCE = 1e-4  # on the fall that one more step promises; the result includes that step
MAX_STEPS = 60  # and one more for each parameter
LONGEST_STEP = 3.0  # of a constrained parameter, in units of its constraint
MAX_NUMBERS = 4_000_000  # in one array; more fits than fill it are made in turns
STIFFNESS = 30.0  # of a wall, over the curvature that the rest of the likelihood gives its bin's expectation
HARDENING = 2.0  # with each move
WALL_MOVES = 12

Bounds = tuple[NDArray, NDArray]


class Fits(NamedTuple):
    """One row a fit. One that has not `converged` holds the lowest point that it reached."""

    values: NDArray
    nll: NDArray
    converged: NDArray
    retried: NDArray

    def put(self, rows: NDArray, others: "Fits") -> None:
        for column, new in zip(self, others, strict=True):
            column[rows] = new


class Terrain(NamedTuple):
    """What the fits have in common: the inverse curvature, and for each bin a wall that is stiff in comparison."""

    covariance: NDArray
    walls: NDArray

    @classmethod
    def around(cls, point: Point, held: NDArray) -> "Terrain":
        """At a typical point, without the `held` parameters. Their ranges confine those that the data do not."""
        parameters, free = point.likelihood.model.parameters, np.flatnonzero(~held)
        ranges, block = (parameters.upper - parameters.lower)[free], np.ix_(free, free)
        covariance = np.zeros_like(point.linearised)
        if free.size:
            covariance[block] = solve_convex(point.linearised[block] + np.diag(ranges**-2.0), np.eye(len(free)))[0]
        return cls(covariance, STIFFNESS / np.maximum(point.expected_variance(covariance), STIFFNESS / WALL))


def fit_all(
    model: FitModel,
    data: Data,
    start: NDArray,
    bounds: Bounds,
    terrain: Terrain,
    safe: NDArray | None = None,
    tolerance: float = TOLERANCE,
) -> Fits:
    """`fit_together`, and then Newton's method for each fit that has not converged.

    Where a `start` leaves a bin without a likelihood, the fit begins at its row of `safe` instead.
    """
    fits = fit_together(model, data, start, bounds, terrain, tolerance)
    lower, upper = (np.broadcast_to(bound, start.shape) for bound in bounds)
    if safe is not None and (rows := np.flatnonzero(np.isinf(fits.nll))).size:
        row_bounds = lower[rows], upper[rows]
        fits.put(rows, fit_together(model, data.of_toys(rows), safe[rows], row_bounds, terrain, tolerance))
    for row in np.flatnonzero(~fits.converged).tolist():
        fits.retried[row], likelihood = True, Likelihood(model, data.of_toys(row))
        for values in (fits.values[row], model.parameters.start):
            with contextlib.suppress(FitError):  # it stays marked as not converged
                point = likelihood(within(values, lower[row], upper[row]))
                fit = minimize(likelihood, point, lower[row], upper[row], tolerance / 10)
                fits.values[row], fits.nll[row], fits.converged[row] = fit.values, fit.nll, True
                break
    return fits


def fit_together(
    model: FitModel, data: Data, start: NDArray, bounds: Bounds, terrain: Terrain, tolerance: float = TOLERANCE
) -> Fits:
    """Minimise from each row of `start`. The data and the bounds are either shared or have a row for each."""
    lower, upper = (np.broadcast_to(bound, start.shape) for bound in bounds)
    # Each step reads all templates, so a large model needs enough fits at once to be worth that.
    room = max(MAX_NUMBERS, 2 * model.numbers_in_shapes)
    start, turn = within(start, lower, upper), max(room // model.numbers_in_a_fit, 1)
    turns = [
        _fit_within_walls(model, data.of_toys(rows), start[rows], (lower[rows], upper[rows]), terrain, tolerance)
        for rows in (slice(first, first + turn) for first in range(0, max(len(start), 1), turn))
    ]
    return Fits(*map(np.concatenate, zip(*turns, strict=True)))


def _fit_within_walls(
    model: FitModel, data: Data, start: NDArray, bounds: Bounds, terrain: Terrain, tolerance: float
) -> Fits:
    """A hard wall at the zero of an empty bin would stall the method. So the wall is soft, and where a fit ends inside
    it, it moves out by that depth and the fit goes on (an augmented Lagrangian)."""
    fits = Fits(start, np.empty(len(start)), *np.zeros((2, len(start)), dtype=bool))
    rows, empty = np.arange(len(start)), np.broadcast_to(data.counts == 0, (len(start), len(model.counts)))
    walls = Walls(terrain.walls, np.where(empty, 0.0, -np.inf)) if empty.any() else None
    for _ in range(WALL_MOVES if len(start) else 0):
        lower, upper = (bound[rows] for bound in bounds)
        likelihood = Likelihood(model, data.of_toys(rows), walls)
        values, nll, converged, expected = _descend(
            likelihood, start[rows], lower, upper, terrain.covariance, tolerance
        )
        fits.values[rows], fits.nll[rows], fits.converged[rows] = values, nll, converged
        if walls is None:
            break
        before, after = np.maximum(walls.foot, 0.0), np.maximum(walls.foot - expected, 0.0)
        fits.nll[rows] -= 0.5 * (walls.curvature * before**2).sum(axis=1)
        unsettled = converged & ((walls.curvature * (after - before) ** 2).sum(axis=1) > tolerance)
        rows = rows[unsettled]
        fits.converged[rows] = False
        if not rows.size:
            break
        walls = Walls(walls.curvature * HARDENING, np.where(empty[rows], after[unsettled] / HARDENING, -np.inf))
    return fits


class _Metric:
    """Each fit's inverse Hessian: the shared one, plus a term u v + v u from each of its steps.

    With hundreds of parameters, moving the terms through memory is most of a fit's time. So they are rarely copied.
    """

    def __init__(self, shared: NDArray, fits: int) -> None:
        self.shared, self.length = shared, 0
        self.pairs = np.empty((fits, 16, len(shared)))  # u and v of the first step, of the second, ...; then room

    def times(self, vectors: NDArray) -> NDArray:
        pairs = self.pairs[:, : self.length]
        return vectors @ self.shared + _sum_of_partners((pairs @ vectors[:, :, None])[..., 0], pairs)

    def columns(self, rows: NDArray, indices: NDArray) -> NDArray:
        """For some of the fits, one column each."""
        pairs = self.pairs[rows, : self.length]
        return self.shared[indices] + _sum_of_partners(pairs[np.arange(len(rows)), :, indices], pairs)

    def learn(self, step: NDArray, change: NDArray, predicted: NDArray, usable: NDArray) -> NDArray:
        """From now on, that `change` in the gradient calls for `step`, not `predicted`. Returns v, as u is the step."""
        inverse = np.where(usable, 1 / np.vecdot(step, change), 0.0)[:, None]
        other = inverse * (0.5 * (1 + inverse * np.vecdot(change, predicted)[:, None]) * step - predicted)
        if self.length == self.pairs.shape[1]:
            self.pairs = np.concatenate([self.pairs, np.empty_like(self.pairs)], axis=1)
        self.pairs[:, self.length], self.pairs[:, self.length + 1] = step, other
        self.length += 2
        return other

    def keep(self, going: NDArray) -> NDArray:
        """Drop the other fits, by moving the last ones into their places. Returns the new order."""
        order = np.arange(np.count_nonzero(going))
        gaps = np.flatnonzero(~going[: len(order)])
        order[gaps] = len(order) + np.flatnonzero(going[len(order) :])
        self.pairs[gaps] = self.pairs[order[gaps]]
        self.pairs = self.pairs[: len(order)]
        return order


def _sum_of_partners(amounts: NDArray, pairs: NDArray) -> NDArray:
    """Each u times the amount of its v, and each v times that of its u."""
    return (amounts[:, None, np.arange(pairs.shape[1]) ^ 1] @ pairs)[:, 0]


@np.errstate(all="ignore")  # a trial without a likelihood is rejected
def _descend(
    everyones: Likelihood, start: NDArray, lower: NDArray, upper: NDArray, covariance: NDArray, tolerance: float
) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Each fit's values, its negative log-likelihood, whether it converged, and its bins' expectations."""
    likelihood, parameters, metric = everyones, everyones.model.parameters, _Metric(covariance, len(start))
    point, rows, length = likelihood(start), np.arange(len(start)), np.ones(len(start))
    values, nll, gradient, expected = start, point.nlls, point.gradient, point.expected
    results, minima, converged = start.copy(), nll.copy(), np.zeros(len(start), dtype=bool)
    per_width = np.sqrt(parameters.precision + parameters.events) / LONGEST_STEP
    uphill = metric.times(gradient)
    for _ in range(MAX_STEPS + len(covariance)):
        step = _bounded_step(metric, -uphill, lower - values, upper - values)
        fall = -0.5 * np.vecdot(gradient, step)
        # One steep step can shrink the learnt metric until any gradient seems small, so ask the shared one too.
        pull = np.where(np.where(gradient > 0, values > lower, values < upper), gradient, 0.0)
        done = (np.abs(fall) < tolerance) & (np.vecdot(pull @ covariance, pull) < 20 * tolerance) & (nll < np.inf)
        going = ~done & (nll < np.inf) & (length > 1e-6) & (fall > 0)
        if not going.all():
            results[rows] = np.where(done[:, None], within(values + step, lower, upper), values)
            minima[rows], converged[rows] = np.where(done, nll - fall, nll), done
            state, order = (rows, values, nll, gradient, uphill, length, step, lower, upper), metric.keep(going)
            rows, values, nll, gradient, uphill, length, step, lower, upper = (part[order] for part in state)
            if not rows.size:
                break
            likelihood = everyones.of_toys(rows)
        longest = np.abs(step * per_width).max(axis=1)
        trial = likelihood(within(values + (length / np.maximum(longest, 1))[:, None] * step, lower, upper))
        better = trial.nlls <= nll
        step = np.where(better[:, None], trial.values - values, 0.0)
        change = np.where(better[:, None], trial.gradient - gradient, 0.0)
        curved = np.vecdot(step, change) > -1e-3 * np.vecdot(step, gradient)
        gradient, before = gradient + change, uphill
        uphill = metric.times(gradient)
        other = metric.learn(step, change, uphill - before, curved)
        uphill += step * np.vecdot(other, gradient)[:, None] + other * np.vecdot(step, gradient)[:, None]
        length = np.where(curved, 1.0, np.where(better, 3 * length, length / 4))
        values = np.where(better[:, None], trial.values, values)
        nll = np.minimum(trial.nlls, nll)
        expected[rows[better]] = trial.expected[better]
    results[rows], minima[rows] = values, nll
    return results, minima, converged, expected


def _bounded_step(metric: _Metric, step: NDArray, least: NDArray, most: NDArray) -> NDArray:
    """Bends the quasi-Newton step: the parameter that meets its bound first stays there, and the others go on."""
    rows, reached = np.arange(len(step)), np.zeros_like(step)
    held: list[tuple[NDArray, NDArray]] = []  # in each round, the parameter that stopped and how the others follow it
    while True:
        aim = step[rows]
        outside = (aim > most) | (aim < least)
        blocked = np.flatnonzero(outside.any(axis=1))
        if not blocked.size or len(held) == step.shape[1]:
            return step
        rows, aim, reached, least, most = (part[blocked] for part in (rows, aim, reached, least, most))
        bound = np.where(aim > most, most, least)
        fraction = np.where(outside[blocked], (bound - reached) / (aim - reached), np.inf)
        held = [(index[blocked], follow[blocked]) for index, follow in held]
        each, first = np.arange(len(rows)), fraction.argmin(axis=1)
        follow = metric.columns(rows, first)
        for index, earlier in held:
            follow -= earlier * follow[each, index, None]
        follow /= follow[each, first, None]
        reached = within(reached + fraction[each, first, None] * (aim - reached), least, most)
        reached[each, first] = bound[each, first]
        aim += follow * (reached - aim)[each, first, None]
        aim[each, first] = reached[each, first]
        step[rows] = aim
        held.append((first, follow))
