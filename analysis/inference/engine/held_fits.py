"""Many refits at once, each with one parameter held away from its best value. They give the impacts."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.likelihood import Point
from analysis.inference.engine.many_fits import Fits, Terrain, fit_all
from analysis.inference.engine.model import FitModel
from analysis.support.progress import Progress

TOLERANCE = 1e-8  # mu is then good to 1e-4 of its error
# Tried in turn: a shape that is moved by its pre-fit error may leave a bin that has data without expected events.
SHORTER_MOVES = (1.0, 0.999, 0.9, 0.5, 0.1)
NEAR_THE_END = 0.02  # in sqrt(q). The rest of the way is taken as linear, which errs in second order.
MOST_ROUNDS = 30
FITS_OF_A_PARAMETER = 5  # on average: both ends of its interval, of which some need more, and both pre-fit moves
FASTEST_GROWTH = 4.0  # of a distance, in one round


class IntervalEnds(NamedTuple):
    """For each end: how far it is from the best value, what it does to mu, and whether a bound sets it."""

    distances: NDArray
    shifts_of_mu: NDArray
    at_bound: NDArray


class HeldFits:
    """Makes the refits around a best fit, whose covariance is `matrix`. In every array here, a row is one refit."""

    def __init__(self, model: FitModel, best: Point, matrix: NDArray) -> None:
        self.model = model
        self.best = best
        self.matrix = matrix
        self.terrain = Terrain.around(best, ~model.parameters.floating)
        self._progress = Progress()
        self._planned = FITS_OF_A_PARAMETER * int(np.count_nonzero(~model.per_bin))
        self._done = 0

    def shifts_of_mu(self, indices: NDArray, moves: NDArray) -> NDArray:
        """Return the shift of mu with each of `indices` in turn moved that far, or as far as it can go."""
        moves = np.sign(moves) * np.minimum(np.abs(moves), self._room(indices, moves))
        shifts = np.zeros(len(indices))
        rows = np.flatnonzero(moves)
        for fraction in SHORTER_MOVES:
            if not rows.size:
                break
            changes = self._first_order(indices[rows]) * (fraction * moves[rows, None])
            fits = self._fit(indices[rows], changes)
            fitted_shifts = (fits.values - self.best.values)[:, self.model.poi]
            shifts[rows] = np.where(fits.converged, fitted_shifts, 0.0)
            rows = rows[~fits.converged]
        return shifts

    def at_interval_ends(self, indices: NDArray, directions: NDArray) -> IntervalEnds:
        """Move each of `indices` in turn up (+1) or down (-1), until q = -2 ln(likelihood ratio) is 1.

        The search starts at the Hessian's error, and follows sqrt(q), which is nearly linear in the distance. So most
        ends need one fit, and the others one or two more.
        """
        room = self._room(indices, directions)
        hessian_errors = np.sqrt(self.matrix.diagonal()[indices])
        searches = []
        for error, distance_to_bound in zip(hessian_errors, room, strict=True):
            searches.append(_Search(min(error, distance_to_bound), distance_to_bound))
        slopes = self._first_order(indices) * directions[:, None]  # of all parameters, by the distance
        for _ in range(MOST_ROUNDS):
            rows = np.flatnonzero([not search.is_done for search in searches])
            if not rows.size:
                break
            distances = np.array([searches[row].trial for row in rows])
            fits = self._fit(indices[rows], slopes[rows] * distances[:, None])
            changes = fits.values - self.best.values
            heights = np.sqrt(2 * np.maximum(fits.nll - self.best.nll, 0.0))
            for position, row in enumerate(rows):
                if fits.converged[position]:
                    slopes[row] = changes[position] / distances[position]
                    searches[row].learn(heights[position], changes[position, self.model.poi])
                else:  # a bin has run out of expected events on the way
                    searches[row].turn_back()
        return IntervalEnds(
            distances=np.array([search.end.distance for search in searches]),
            shifts_of_mu=np.array([search.end.shift_of_mu for search in searches]),
            at_bound=np.array([search.end.distance >= search.room for search in searches]),
        )

    def _room(self, indices: NDArray, directions: NDArray) -> NDArray:
        """Return the distance from each best value to the bound in its direction."""
        parameters = self.model.parameters
        bounds = np.where(directions > 0, parameters.upper[indices], parameters.lower[indices])
        return np.abs(bounds - self.best.values[indices])

    def _first_order(self, indices: NDArray) -> NDArray:
        """Return how all parameters j follow each i of `indices`, cov(i, j) / var(i), as (refits, parameters)."""
        variances = self.matrix.diagonal()[indices]
        slopes = self.matrix[indices] / np.where(variances > 0, variances, np.inf)[:, None]
        slopes[np.arange(len(indices)), indices] = 1.0
        return slopes

    def _fit(self, indices: NDArray, changes: NDArray) -> Fits:
        """Start from the best fit plus `changes`, and hold each of `indices` where it starts."""
        parameters = self.model.parameters
        starts = np.clip(self.best.values + changes, parameters.lower, parameters.upper)
        held = np.arange(len(self.model.names)) == indices[:, None]
        confined = parameters.holding(held, starts)
        bounds = confined.lower, confined.upper
        safe = np.broadcast_to(self.best.values, starts.shape)
        self._planned = max(self._planned, self._done + len(starts))

        def report(fraction: float) -> None:
            self._progress((self._done + fraction * len(starts)) / self._planned, "of the impacts")

        fits = fit_all(self.model, self.model.data, starts, bounds, self.terrain, safe, TOLERANCE, report)
        self._done += len(starts)
        return fits


class _Stop(NamedTuple):
    """One refit along the way. `height` is sqrt(q)."""

    distance: float
    height: float
    shift_of_mu: float


class _Search:
    """The secant method for one end of an interval, kept between the distances known to be too short and too long.

    `trial` is the distance to fit next, and `end` the best answer so far.
    """

    def __init__(self, trial: float, room: float) -> None:
        self.trial = trial
        self.room = room
        self.too_short = 0.0
        self.too_long = np.inf
        self.end = _Stop(0.0, 0.0, 0.0)
        self.is_done = trial == 0

    def learn(self, height: float, shift_of_mu: float) -> None:
        """Take the result of the fit at `trial`."""
        previous = self.end
        self.end = _Stop(self.trial, height, shift_of_mu)
        if height < 1:
            self.too_short = self.trial
        else:
            self.too_long = self.trial
        if self.too_short >= self.room:
            self.is_done = True
            return

        rise = height - previous.height
        share = (1 - height) / rise if rise else np.inf  # of the last move, that is still to go
        estimate = self.trial + share * (self.trial - previous.distance)
        is_plausible = self.too_short <= estimate <= self.too_long
        if is_plausible and estimate < self.room and abs(height - 1) < NEAR_THE_END:
            self.end = _Stop(estimate, 1.0, shift_of_mu + share * (shift_of_mu - previous.shift_of_mu))
            self.is_done = True
        else:
            self._go_on(estimate if is_plausible else np.inf)

    def turn_back(self) -> None:
        """Take it that the data have no likelihood at `trial`."""
        self.too_long = self.trial
        self._go_on(np.inf)

    def _go_on(self, estimate: float) -> None:
        """Choose the next trial: the estimate if it is safe, and otherwise a longer stride or a bisection."""
        if np.isinf(self.too_long):
            self.trial = min(estimate, FASTEST_GROWTH * self.trial, self.room)
        elif estimate < self.too_long:
            self.trial = estimate
        else:
            self.trial = (self.too_short + self.too_long) / 2
        self.is_done = self.too_long - self.too_short < 1e-4 * self.too_short
