"""Many fits at once, by a quasi-Newton method (BFGS) that starts each from one shared covariance.

A step needs only the likelihood and its gradient, so its cost does not grow with the square of the parameters.
The few fits that this does not finish are left to `newton`.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.constraints import NO_WALL, WALL, Walls
from analysis.inference.engine.likelihood import Likelihood, Point
from analysis.inference.engine.model import Data, FitModel
from analysis.inference.engine.newton import FitError, minimize, solve_convex, within
from analysis.support.progress import Progress

TOLERANCE = 1e-4  # on the fall that one more step promises; the result includes that step
MAX_STEPS = 60  # and one more for each parameter
LONGEST_STEP = 3.0  # of a constrained parameter, in units of its constraint
MAX_NUMBERS = 4_000_000  # in one array; more fits than fill it are made in turns
STIFFNESS = 30.0  # of a wall, over the curvature that the rest of the likelihood gives its bin's expectation
HARDENING = 2.0  # with each move
WALL_MOVES = 12

Bounds = tuple[NDArray, NDArray]
Report = Callable[[float], None]  # is called with the fraction of the fits that is done


class Fits(NamedTuple):
    """One row a fit. One that has not `converged` holds the lowest point that it reached."""

    values: NDArray
    nll: NDArray
    converged: NDArray
    retried: NDArray

    @classmethod
    def unfinished(cls, values: NDArray) -> "Fits":
        """Return fits that stand at these values, which are not copied, and have no result yet."""
        count = len(values)
        return cls(values, np.empty(count), np.zeros(count, dtype=bool), np.zeros(count, dtype=bool))

    def put(self, rows: NDArray | slice, others: "Fits") -> None:
        """Overwrite these rows with other fits."""
        for column, new in zip(self, others, strict=True):
            column[rows] = new


class Terrain(NamedTuple):
    """What the fits have in common: the inverse curvature, and for each bin a wall that is stiff in comparison."""

    covariance: NDArray
    walls: NDArray

    @classmethod
    def around(cls, point: Point, held: NDArray) -> "Terrain":
        """Return the terrain at a typical point, without the `held` parameters."""
        parameters = point.likelihood.model.parameters
        free = np.flatnonzero(~held)
        covariance = np.zeros_like(point.linearised)
        if free.size:
            block = np.ix_(free, free)
            ranges = (parameters.upper - parameters.lower)[free]  # they confine what the data do not
            hessian = point.linearised[block] + np.diag(ranges**-2.0)
            covariance[block], _ = solve_convex(hessian, np.eye(len(free)))
        variance = np.maximum(point.expected_variance(covariance), STIFFNESS / WALL)
        return cls(covariance, STIFFNESS / variance)


def fit_all(
    model: FitModel,
    data: Data,
    start: NDArray,
    bounds: Bounds,
    terrain: Terrain,
    safe: NDArray | None = None,
    tolerance: float = TOLERANCE,
    report: Report | None = None,
) -> Fits:
    """Return the fits of `fit_together`, finished by Newton's method where they have not converged.

    Where a `start` leaves a bin without a likelihood, the fit begins at its row of `safe` instead.
    """
    fits = fit_together(model, data, start, bounds, terrain, tolerance, report)
    lower = np.broadcast_to(bounds[0], start.shape)
    upper = np.broadcast_to(bounds[1], start.shape)
    rows = np.flatnonzero(np.isinf(fits.nll))
    if safe is not None and rows.size:
        row_bounds = lower[rows], upper[rows]
        fits.put(rows, fit_together(model, data.of_toys(rows), safe[rows], row_bounds, terrain, tolerance))
    for row in np.flatnonzero(~fits.converged).tolist():
        fits.retried[row] = True
        likelihood = Likelihood(model, data.of_toys(row))
        for values in (fits.values[row], model.parameters.start):
            point = likelihood(within(values, lower[row], upper[row]))
            try:
                fit = minimize(likelihood, point, lower[row], upper[row], tolerance / 10)
            except FitError:  # it stays marked as not converged
                continue
            fits.values[row] = fit.values
            fits.nll[row] = fit.nll
            fits.converged[row] = True
            break
    return fits


def fit_together(
    model: FitModel,
    data: Data,
    start: NDArray,
    bounds: Bounds,
    terrain: Terrain,
    tolerance: float = TOLERANCE,
    report: Report | None = None,
) -> Fits:
    """Return a fit from each row of `start`. The data and the bounds are either shared or have a row for each."""
    lower = np.broadcast_to(bounds[0], start.shape)
    upper = np.broadcast_to(bounds[1], start.shape)
    # Each step reads all templates, so a large model needs enough fits at once to be worth that.
    room = max(MAX_NUMBERS, 2 * model.numbers_in_shapes)
    fits_in_a_turn = max(room // model.numbers_in_a_fit, 1)
    start = within(start, lower, upper)
    fits = Fits.unfinished(start)
    report = report or partial(Progress(), of_what=f"of {len(start):,} fits")
    for first in range(0, len(start), fits_in_a_turn):
        rows = slice(first, first + fits_in_a_turn)
        row_bounds = lower[rows], upper[rows]
        fits.put(rows, _fit_within_walls(model, data.of_toys(rows), start[rows], row_bounds, terrain, tolerance))
        report(rows.stop / max(len(start), rows.stop))
    return fits


def _fit_within_walls(
    model: FitModel, data: Data, start: NDArray, bounds: Bounds, terrain: Terrain, tolerance: float
) -> Fits:
    """Return fits in which no empty bin expects a negative number of events.

    A hard wall at zero would stall the method. So the wall is soft, and where a fit ends inside it, it moves out by
    that depth and the fit goes on (an augmented Lagrangian).
    """
    lower, upper = bounds
    fits = Fits.unfinished(start)
    rows = np.arange(len(start))  # the fits that go on
    is_empty = np.broadcast_to(data.counts == 0, (len(start), len(model.counts)))
    walls = Walls.at_zero(is_empty, terrain.walls) if is_empty.any() else None
    for _ in range(WALL_MOVES):
        likelihood = Likelihood(model, data.of_toys(rows), walls)
        latest, expected = _descend(
            likelihood, fits.values[rows], lower[rows], upper[rows], terrain.covariance, tolerance
        )
        fits.put(rows, latest)
        if walls is None:
            break
        foot = np.maximum(walls.foot, 0.0)
        depth = np.clip(walls.foot - expected, 0.0, -likelihood.main.deepest)
        fits.nll[rows] -= 0.5 * (walls.curvature * foot**2).sum(axis=1)  # what the moved wall adds at zero
        still_to_gain = (walls.curvature * (depth - foot) ** 2).sum(axis=1)
        unsettled = latest.converged & (still_to_gain > tolerance)
        rows = rows[unsettled]
        fits.converged[rows] = False
        if not rows.size:
            break
        next_foot = np.where(is_empty[rows], depth[unsettled] / HARDENING, NO_WALL)
        walls = Walls(walls.curvature * HARDENING, next_foot)
    return fits


class _Metric:
    """Each fit's inverse Hessian: the shared one, plus a term u v + v u from each of its steps.

    With hundreds of parameters, moving the terms through memory is most of a fit's time. So they are rarely copied.
    """

    def __init__(self, shared: NDArray, fits: int) -> None:
        self.shared = shared
        self.length = 0  # how many vectors of `pairs` are in use
        self.pairs = np.empty((fits, 16, len(shared)))  # u and v of the first step, of the second, ...; then room

    def times(self, vectors: NDArray) -> NDArray:
        """Return each fit's inverse Hessian times its row of `vectors`."""
        pairs = self.pairs[:, : self.length]
        overlaps = (pairs @ vectors[:, :, None])[..., 0]
        return vectors @ self.shared + _sum_of_partners(overlaps, pairs)

    def columns(self, rows: NDArray, indices: NDArray) -> NDArray:
        """Return one column of the inverse Hessian for each fit of `rows`: that of its entry in `indices`."""
        pairs = self.pairs[rows, : self.length]
        return self.shared[indices] + _sum_of_partners(pairs[np.arange(len(rows)), :, indices], pairs)

    def learn(self, step: NDArray, change: NDArray, predicted: NDArray, usable: NDArray) -> NDArray:
        """Learn that this `change` in the gradient calls for `step`, not `predicted`, and return the new term's v."""
        # The BFGS update, with u = step, rho = 1 / (step . change) and
        # v = rho ((1 + rho change . predicted) step / 2 - predicted).
        rho = np.where(usable, 1 / np.vecdot(step, change), 0.0)[:, None]
        stretch = 0.5 * (1 + rho * np.vecdot(change, predicted)[:, None])
        partner = rho * (stretch * step - predicted)
        if self.length == self.pairs.shape[1]:
            self.pairs = np.concatenate([self.pairs, np.empty_like(self.pairs)], axis=1)
        self.pairs[:, self.length] = step
        self.pairs[:, self.length + 1] = partner
        self.length += 2
        return partner

    def keep(self, going: NDArray) -> NDArray:
        """Keep the fits that are `going`, by moving the last ones into the gaps, and return their new order."""
        order = np.arange(np.count_nonzero(going))
        gaps = np.flatnonzero(~going[: len(order)])
        order[gaps] = len(order) + np.flatnonzero(going[len(order) :])
        self.pairs[gaps] = self.pairs[order[gaps]]
        self.pairs = self.pairs[: len(order)]
        return order


def _sum_of_partners(amounts: NDArray, pairs: NDArray) -> NDArray:
    """Return the sum of each u times the amount of its v, and each v times that of its u."""
    partners = np.arange(pairs.shape[1]) ^ 1  # 1, 0, 3, 2, ...
    return (amounts[:, None, partners] @ pairs)[:, 0]


@np.errstate(all="ignore")  # a trial without a likelihood is rejected
def _descend(
    of_all_fits: Likelihood, start: NDArray, lower: NDArray, upper: NDArray, covariance: NDArray, tolerance: float
) -> tuple[Fits, NDArray]:
    """Run BFGS from each row of `start`. Return the fits, and what each expects in its bins."""
    parameters = of_all_fits.model.parameters
    per_longest_step = np.sqrt(parameters.information) / LONGEST_STEP
    point = of_all_fits(start)
    fits = Fits.unfinished(start.copy())
    expected = point.expected

    # From here on, an array has one row for each fit that is still going, and `rows` says which.
    likelihood = of_all_fits
    rows = np.arange(len(start))
    values = start
    nll = point.nlls
    gradient = point.gradient
    metric = _Metric(covariance, len(start))
    uphill = metric.times(gradient)  # minus the quasi-Newton step
    length = np.ones(len(start))  # the multiple of it to try
    for _ in range(MAX_STEPS + len(covariance)):
        step = _bounded_step(metric, -uphill, lower - values, upper - values)
        fall = -0.5 * np.vecdot(gradient, step)
        # One steep step can shrink the learnt metric until any gradient seems small, so ask the shared one too.
        can_move = np.where(gradient > 0, values > lower, values < upper)
        pull = np.where(can_move, gradient, 0.0)
        is_flat = np.vecdot(pull @ covariance, pull) < 20 * tolerance
        has_likelihood = nll < np.inf
        done = (np.abs(fall) < tolerance) & is_flat & has_likelihood
        going = ~done & has_likelihood & (length > 1e-6) & (fall > 0)
        if not going.all():
            fits.values[rows] = np.where(done[:, None], within(values + step, lower, upper), values)
            fits.nll[rows] = np.where(done, nll - fall, nll)
            fits.converged[rows] = done
            kept = metric.keep(going)
            rows = rows[kept]
            values = values[kept]
            nll = nll[kept]
            gradient = gradient[kept]
            uphill = uphill[kept]
            length = length[kept]
            step = step[kept]
            lower, upper = lower[kept], upper[kept]
            if not rows.size:
                break
            likelihood = of_all_fits.of_toys(rows)

        # Try the step. A fit that it does not improve stays where it is.
        overreach = np.abs(step * per_longest_step).max(axis=1)
        fraction = length / np.maximum(overreach, 1)
        trial = likelihood(within(values + fraction[:, None] * step, lower, upper))
        better = trial.nlls <= nll
        promised = np.vecdot(gradient, values - trial.values)
        retreat = _retreat(promised, rise=trial.nlls - nll)
        step = np.where(better[:, None], trial.values - values, 0.0)
        change = np.where(better[:, None], trial.gradient - gradient, 0.0)
        is_curved = np.vecdot(step, change) > -1e-3 * np.vecdot(step, gradient)
        values = np.where(better[:, None], trial.values, values)
        nll = np.minimum(trial.nlls, nll)
        gradient = gradient + change
        expected[rows[better]] = trial.expected[better]

        # Learn from it, and add the metric's new term to the next direction.
        previous_uphill = uphill
        uphill = metric.times(gradient)
        partner = metric.learn(step, change, uphill - previous_uphill, is_curved)
        uphill += step * np.vecdot(partner, gradient)[:, None] + partner * np.vecdot(step, gradient)[:, None]
        length = np.where(better, 3 * length, retreat * fraction)
        # In a curved valley, a whole step right after a short one would fail again.
        length = np.where(is_curved, np.minimum(2 * fraction, 1.0), length)
    fits.values[rows] = values
    fits.nll[rows] = nll
    return fits, expected


def _retreat(promised: NDArray, rise: NDArray) -> NDArray:
    """Return the share of a failed step to try next: to the minimum of the parabola through both of its ends."""
    return np.fmin(np.fmax(0.5 * promised / (promised + rise), 0.1), 0.5)


def _bounded_step(metric: _Metric, step: NDArray, least: NDArray, most: NDArray) -> NDArray:
    """Return the steps bent to lie between `least` and `most`.

    The parameter that meets its bound first stays there and the others go on, until no bound is in the way.
    """
    rows = np.arange(len(step))  # the fits whose step is still blocked
    reached = np.zeros_like(step)  # how far they have come
    held: list[tuple[NDArray, NDArray]] = []  # in each round, the parameter that stopped and how the others follow it
    while True:
        aim = step[rows]
        outside = (aim > most) | (aim < least)
        blocked = np.flatnonzero(outside.any(axis=1))
        if not blocked.size or len(held) == step.shape[1]:
            return step
        rows = rows[blocked]
        aim = aim[blocked]
        reached = reached[blocked]
        least, most = least[blocked], most[blocked]
        bound = np.where(aim > most, most, least)
        fraction = np.where(outside[blocked], (bound - reached) / (aim - reached), np.inf)
        held = [(index[blocked], follow[blocked]) for index, follow in held]
        every_row = np.arange(len(rows))
        first = fraction.argmin(axis=1)  # the parameter that stops
        # How the others follow it, with those that stopped earlier held.
        follow = metric.columns(rows, first)
        for index, earlier in held:
            follow -= earlier * follow[every_row, index, None]
        follow /= follow[every_row, first, None]
        # Go as far as its bound, and aim anew from there.
        reached = within(reached + fraction[every_row, first, None] * (aim - reached), least, most)
        reached[every_row, first] = bound[every_row, first]
        aim += follow * (reached - aim)[every_row, first, None]
        aim[every_row, first] = reached[every_row, first]
        step[rows] = aim
        held.append((first, follow))
