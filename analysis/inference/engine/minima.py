"""Looks for a lower minimum than the one that Newton's method has met.

If both sides of a variation move the yields the same way, its parameter can reach one yield at two values, and the
likelihood has two minima. The Poisson terms are convex in the yields, so they lie above their tangent. A parameter
that gains nowhere with those terms replaced by the tangent is therefore at its best; only the others are refitted.

Two factors on one bin make two minima too, if the data pull their product far from one: either can take the pull.

Nearly all of those refits lead back to the first minimum. The fits along a profile lie close together, so a start that
has led back is not tried again until the fits have moved on.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.likelihood import Likelihood, Point
from analysis.inference.engine.many_fits import Terrain, fit_together
from analysis.inference.engine.newton import Fit, FitError, minimize, within
from analysis.inference.engine.products import GRID

LONG_WAY = 0.1  # a fit that falls further than this may have picked its minimum by chance
LARGE_LONG_WAY = 1.0  # in a large model, whose hundreds of parameters add up to the former in most fits
ROUGH_TOLERANCE = 1e-3  # enough to see which minimum a fit is heading for
WORTHWHILE = 1e-5  # the smallest gain in the negative log-likelihood that counts as another minimum
FAR_PULL = 1.5  # of the product of a bin's factors, up or down; nearer to one, their terms are convex
ELSEWHERE = 0.1  # a parameter that has moved further than this may be in another minimum
NEAR = 0.25  # two starts that differ by less in every parameter lead to the same minimum
MANY = 4  # starts, from which on it pays to descend from them together


def lowest_minimum(
    likelihood: Likelihood,
    point: Point,
    lower: NDArray,
    upper: NDArray,
    tolerance: float,
    searched: Sequence[NDArray],
    dead_ends: list[NDArray] | None = None,
) -> Fit:
    """Return the lowest minimum to be found from `point`.

    `searched` are minima that have had this search before. `dead_ends` are the starts that only led back to the first
    minimum in earlier searches with the same data, and those of this search are added.
    """
    model = likelihood.model
    fit = minimize(likelihood, point, lower, upper, tolerance)
    if not model.may_have_several_minima or any(_coincide(fit.values, values) for values in searched):
        return fit
    if dead_ends is None or not model.is_costly:  # in a small model it costs little to try every start
        dead_ends = []

    search = _Search(likelihood, lower, upper, tolerance, point.values, fit, dead_ends)
    long_way = LARGE_LONG_WAY if model.is_costly else LONG_WAY
    if point.nll > fit.nll + long_way:  # products of parameters can make further minima, which the tangent cannot see
        for sign in (0, -1):  # from the nominal values, then from the mirror image
            values = search.best.values
            search.try_start(np.where(model.interpolated, sign * values, values))
    while search.try_starts(search.promising_starts()):
        pass
    dead_ends += search.dead_ends
    return search.best


@dataclass
class _Search:
    """Holds the lowest minimum so far, and tries other starts against it."""

    likelihood: Likelihood
    lower: NDArray
    upper: NDArray
    tolerance: float
    first_start: NDArray
    best: Fit
    earlier_dead_ends: list[NDArray]
    dead_ends: list[NDArray] = field(default_factory=list)

    def promising_starts(self) -> list[NDArray]:
        """Return the starts near the best minimum from which a fit might reach a lower one."""
        point = self.best.point
        return _other_sides(self.likelihood, point, self.lower, self.upper) + _other_shares(self.likelihood, point)

    def try_starts(self, starts: list[NDArray]) -> bool:
        """Return whether any start gives a new best minimum. The first that does ends the round."""
        starts = [start for start in starts if self._is_new(start)]
        # Fits made together need no Hessians, which in a large model pays even for one.
        if len(starts) >= (1 if self.likelihood.model.is_costly else MANY):
            starts = self._sifted(starts)
        return any(self.try_start(start) for start in starts)

    def _sifted(self, starts: list[NDArray]) -> list[NDArray]:
        """Make rough fits from all starts, and return the ends of those that are worth a fit, the lowest first."""
        point = self.best.point
        terrain = Terrain.around(point, self.lower == self.upper)
        bounds = self.lower, self.upper
        model = self.likelihood.model
        rough = fit_together(model, self.likelihood.data, np.array(starts), bounds, terrain, ROUGH_TOLERANCE / 10)
        sifted = []
        for row in np.argsort(rough.nll):
            if not rough.converged[row] or self._is_promising(rough.values[row], rough.nll[row]):
                sifted.append(rough.values[row])
            elif not self._is_elsewhere(rough.values[row]):
                self.dead_ends.append(starts[row])
        return sifted

    def try_start(self, start: NDArray) -> bool:
        """Fit from `start`, and return whether that gave a new best minimum."""
        if _coincide(start, self.first_start) or not self._is_new(start):
            return False
        point = self.likelihood(within(start, self.lower, self.upper))
        try:
            rough = minimize(self.likelihood, point, self.lower, self.upper, ROUGH_TOLERANCE)
            if not self._is_promising(rough.values, rough.nll):
                if not self._is_elsewhere(rough.values):
                    self.dead_ends.append(start)
                return False
            fit = minimize(self.likelihood, rough.point, self.lower, self.upper, self.tolerance)
        except FitError:  # there is no minimum on that side
            return False
        is_lower = fit.nll < self.best.nll - WORTHWHILE
        if is_lower:
            self.best = fit
            self.dead_ends, self.earlier_dead_ends = [], []  # they led to a minimum that has lost
        return is_lower

    def _is_new(self, start: NDArray) -> bool:
        """Return whether a start is far from all the dead ends of earlier searches."""
        if not self.earlier_dead_ends:
            return True
        model = self.likelihood.model
        distances = np.abs(np.array(self.earlier_dead_ends) - start)
        has_near_nuisances = (distances[:, model.interpolated | model.per_bin] < NEAR).all(axis=1)
        # The signal must be within one sigma too, as it is measured with all else held.
        has_near_mu = distances[:, model.poi] ** 2 * abs(self.best.point.hessian[model.poi, model.poi]) < 1
        return not (has_near_nuisances & has_near_mu).any()

    def _is_elsewhere(self, values: NDArray) -> bool:
        """Return whether a rough fit has ended away from the best minimum."""
        model = self.likelihood.model
        distances = np.abs(values - self.best.values)[model.interpolated | model.per_bin]
        return bool((distances > ELSEWHERE).any())

    def _is_promising(self, values: NDArray, nll: float) -> bool:
        """Return whether a rough fit is nearly as low as the best and elsewhere, or else clearly lower."""
        margin = 10 * ROUGH_TOLERANCE
        if self._is_elsewhere(values):
            return nll < self.best.nll + margin
        return nll < self.best.nll - margin


def _coincide(values: NDArray, others: NDArray) -> bool:
    return bool((np.abs(values - others) <= 1e-4 * np.abs(values) + 1e-7).all())


def _other_sides(likelihood: Likelihood, point: Point, lower: NDArray, upper: NDArray) -> list[NDArray]:
    """Return, for each parameter that might gain elsewhere, a start at the promising value nearest to its mirror image.

    Also the most promising on its own side is a start: with lo = 1, a normsys dips below 1 between 0 and -1 sigma.
    """
    values = point.values[:, None]  # the arrays here are (parameters, grid)
    change = _change_along_tangent(likelihood, point)
    is_allowed = (lower[:, None] <= GRID) & (upper[:, None] >= GRID) & likelihood.model.interpolated[:, None]
    promising = is_allowed & (change < -WORTHWHILE) & (np.abs(GRID - values) > ELSEWHERE)
    is_across = GRID * values <= 0
    across = _moved_to_grid(point.values, promising & is_across, rank=np.abs(GRID + values))
    on_its_side = promising & ~is_across
    if likelihood.model.is_costly:
        # Beyond 1 sigma a variation no longer turns, and a start far out there takes hundreds of steps to come back.
        on_its_side &= np.abs(GRID) < 1 + ELSEWHERE
    return across + _moved_to_grid(point.values, on_its_side, rank=change)


def _change_along_tangent(likelihood: Likelihood, point: Point) -> NDArray:
    """Return the change of the nll with one parameter moved to a value of GRID, as (parameters, grid).

    The Poisson terms are replaced by their tangent, so the true change is no lower.
    """
    values = point.values[:, None]
    centres = likelihood.constraints.centres[:, None]
    of_constraints = 0.5 * ((GRID - centres) ** 2 - (values - centres) ** 2)
    return point.tangent.changes_on_grid() + of_constraints


def _moved_to_grid(values: NDArray, candidates: NDArray, rank: NDArray) -> list[NDArray]:
    """Return a start for each parameter with candidates on GRID, with it moved to the one of the lowest rank."""
    starts = []
    for index in np.flatnonzero(candidates.any(axis=1)):
        ranks = np.where(candidates[index], rank[index], np.inf)
        start = values.copy()
        start[index] = GRID[ranks.argmin()]
        starts.append(start)
    return starts


def _other_shares(likelihood: Likelihood, point: Point) -> list[NDArray]:
    """Return, for each bin whose factors are pulled far, starts that give the whole pull to each of them in turn."""
    starts = []
    for index, factors in likelihood.model.further_factors.items():
        product = point.values[factors].prod() * point.gamma[index]
        if not 1 / FAR_PULL < product < FAR_PULL:
            for taker in (None, *factors):  # None leaves it to the factor that is solved in closed form
                start = point.values.copy()
                start[factors] = 1.0
                if taker is not None:
                    start[taker] = product
                starts.append(start)
    return starts
