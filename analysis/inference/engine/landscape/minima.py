"""Finds every minimum of the likelihood in the parameters of interest.

A yield such as 1 + a c + b c^2 reaches one value at two values of c, so a fit ends in whichever minimum lies nearer to
its start. The fits here begin at many places, from the next standard deviation to the ends of the ranges.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.likelihood import Likelihood, Point
from analysis.inference.engine.many_fits import Bounds, Fits, Terrain, fit_all, fit_together
from analysis.inference.engine.minima import lowest_minimum
from analysis.inference.engine.model import Data, FitModel
from analysis.inference.engine.newton import TOLERANCE, first_with_likelihood, within

STARTS = 12  # for each parameter of interest
DEEPEST = 12.5  # of the negative log-likelihood above the best: five sigma. Higher minima change no interval
SAME_PLACE = 0.2  # in widths; minima that are nearer to each other count as one
MOST_MINIMA = 8
FURTHEST = 1e6  # in widths, where a range has no end
LADDER = 2.0 ** np.arange(-40, 41)  # the distances among which a width is sought


class Landscape:
    """The likelihood of one data set, with its minima.

    `interest` holds the indices of the parameters of interest that float. If the yields are `linear` in them, there
    is only one minimum to look for.
    """

    def __init__(self, model: FitModel, data: Data, interest: Sequence[int], start: NDArray) -> None:
        self.model = model
        self.data = data
        self.interest = list(interest)
        self.linear = model.in_formulas.isdisjoint(interest)
        self.likelihood = Likelihood(model, data)
        self.start = start
        self.minima: list[Point] = []  # the lowest first
        self.add_minimum(start)
        if not self.linear:
            self._search()

    @property
    def best(self) -> Point:
        """The lowest minimum so far."""
        return self.minima[0]

    @cached_property
    def widths(self) -> NDArray:
        """For each parameter of interest, how far it alone must move to change the yields by one sigma; else 0.

        The Hessian cannot tell this, since it vanishes where a parameter enters only by its square.
        """
        best = self.best
        asimov = Likelihood(self.model, Data(best.expected.clip(0), best.values, best.gamma))
        widths = np.zeros(len(best.values))
        for index in self.interest:
            widths[index] = np.inf
            for direction in (-1, 1):
                trials = np.tile(best.values, (len(LADDER), 1))
                trials[:, index] += direction * LADDER
                is_seen = asimov(trials).nlls > 0.5
                distance = LADDER[is_seen.argmax()] if is_seen.any() else LADDER[-1]
                widths[index] = min(widths[index], distance)
        parameters = self.model.parameters
        return np.minimum(widths, parameters.upper - parameters.lower)

    def range_of(self, index: int) -> tuple[float, float]:
        """Return the ends of a parameter's range, or a place far away for an end that it lacks."""
        parameters = self.model.parameters
        centre = self.best.values[index]
        reach = FURTHEST * self.widths[index]
        return max(parameters.lower[index], centre - reach), min(parameters.upper[index], centre + reach)

    def add_minimum(self, start: NDArray) -> None:
        """Fit from `start`, and keep the minimum if it is new and low enough."""
        lower, upper = self.model.parameters.lower, self.model.parameters.upper
        point = first_with_likelihood(self.likelihood, [start, self.model.parameters.start], lower, upper)
        fit = lowest_minimum(self.likelihood, point, lower, upper, TOLERANCE, searched=[])
        found = self.likelihood(fit.values)
        if not self.minima:
            self.minima = [found]
            return
        kept: list[Point] = []
        candidates = sorted([*self.minima, found], key=self._rank)
        for candidate in candidates:
            if candidate.nll < candidates[0].nll + DEEPEST and not self._is_among(candidate.values, kept):
                kept.append(candidate)
        self.minima = kept[:MOST_MINIMA]

    def fit_at(self, held: Sequence[int], places: NDArray, starts: Sequence[NDArray]) -> Fits:
        """Return the lowest fit at each row of `places`, which gives values to the `held` parameters.

        Each of the `starts` is either one set of values for all places, or has a row for each.
        """
        lower, upper = holding(self.model, held, places)
        terrain = self.terrain(held)
        return lowest_fits(self.model, self.data, starts, (lower, upper), terrain)

    def starts_holding(self, held: Sequence[int]) -> list[NDArray]:
        """Return the minima from which fits should start while some parameters are held."""
        if self.has_rivals(held):
            return [minimum.values for minimum in self.minima]
        return [self.best.values]

    def has_rivals(self, held: Sequence[int]) -> bool:
        """Return whether the parameters of interest that are not held can have several minima."""
        return not self.linear and bool(set(self.interest) - set(held))

    def terrain(self, held: Sequence[int] = ()) -> Terrain:
        """Return the curvature with which fits take their first steps while some parameters are held."""
        is_held = ~self.model.parameters.floating
        is_held[list(held)] = True
        # Not at the minimum itself, where a parameter that enters by its square has no effect at all.
        parameters = self.model.parameters
        aside = within(self.best.values + self.widths / 2, parameters.lower, parameters.upper)
        point = self.best if self.linear else self.likelihood(aside)
        return Terrain.around(point if np.isfinite(point.nll) else self.best, is_held)

    def _search(self) -> None:
        """Fit from many starts, and keep the distinct minima."""
        bounds = self.model.parameters.lower, self.model.parameters.upper
        fits = fit_all(self.model, self.data, self._scattered_starts(), bounds, self.terrain())
        tried: list[Point] = []
        for row in np.argsort(fits.nll):
            if not fits.nll[row] < self.best.nll + DEEPEST or len(tried) == 2 * MOST_MINIMA:
                break
            if not self._is_among(fits.values[row], self.minima + tried):
                tried.append(self.likelihood(fits.values[row]))
                self.add_minimum(fits.values[row])

    def _scattered_starts(self) -> NDArray:
        """Return starts around the first minimum. Half of them move one parameter, and the others move all."""
        rng = np.random.default_rng(0)
        count = STARTS * len(self.interest)
        starts = np.tile(self.best.values, (2 * count, 1))
        for position, index in enumerate(self.interest):
            ends = np.array(self.range_of(index)) - self.best.values[index]
            room = np.abs(ends) / self.widths[index] + 1
            # Distances are even in their logarithm, as a second minimum may lie at any scale.
            fractions = np.linspace(0, 1, STARTS // 2 + 1)[1:, None]
            steps = np.sign(ends) * (room**fractions - 1)
            starts[position * STARTS : (position + 1) * STARTS, index] += self.widths[index] * steps.ravel()

            sides = rng.integers(2, size=count)
            distances = room[sides] ** (rng.random(count) * np.linspace(0.2, 1, count)) - 1
            starts[count:, index] += self.widths[index] * np.sign(ends[sides]) * distances
        return starts if len(self.interest) > 1 else starts[:count]

    def _rank(self, minimum: Point) -> tuple[float, float]:
        """Order minima by height. Of equally low ones, such as c and -c, the one nearest to the start leads."""
        offsets = (minimum.values - self.start)[self.interest] / self.widths[self.interest]
        return round(minimum.nll, 5), float(np.abs(offsets).sum() - 1e-3 * offsets.sum())

    def _is_among(self, values: NDArray, minima: Sequence[Point]) -> bool:
        for minimum in minima:
            distances = np.abs(values - minimum.values)[self.interest]
            if (distances <= SAME_PLACE * self.widths[self.interest]).all():
                return True
        return False


def holding(model: FitModel, held: Sequence[int], places: NDArray) -> Bounds:
    """Return bounds with a row for each row of `places`, at which they hold some parameters."""
    lower = np.tile(model.parameters.lower, (len(places), 1))
    upper = np.tile(model.parameters.upper, (len(places), 1))
    lower[:, list(held)] = places
    upper[:, list(held)] = places
    return lower, upper


def lowest_fits(model: FitModel, data: Data, starts: Sequence[NDArray], bounds: Bounds, terrain: Terrain) -> Fits:
    """Return for each row of the bounds the lowest of the fits from all `starts`."""
    shape = bounds[0].shape
    lowest = fit_together(model, data, np.broadcast_to(starts[0], shape), bounds, terrain)
    for start in starts[1:]:
        keep_lower(lowest, fit_together(model, data, np.broadcast_to(start, shape), bounds, terrain))

    # Only a winner is worth the slower and safer method.
    rows = np.flatnonzero(~lowest.converged)
    if rows.size:
        row_bounds = bounds[0][rows], bounds[1][rows]
        lowest.put(rows, fit_all(model, data.of_toys(rows), lowest.values[rows], row_bounds, terrain))
    return lowest


def keep_lower(fits: Fits, rivals: Fits, margin: float = 1e-4) -> NDArray:
    """Overwrite the fits that their rivals undercut by more than a fit's own precision, and return those rows."""
    rows = np.flatnonzero(rivals.nll < fits.nll - margin)
    fits.put(rows, Fits(*(column[rows] for column in rivals)))
    return rows
