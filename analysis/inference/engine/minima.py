"""Looks for a lower minimum than the one that Newton's method has met.

If both sides of a variation move the yields the same way, its parameter can reach one yield at two values, and the
likelihood has two minima. The Poisson terms are convex in the yields, so they lie above their tangent. A parameter
that gains nowhere with those terms replaced by the tangent is therefore at its best; only the others are refitted.

Two factors on one bin make two minima too, if the data pull their product far from one: either can take the pull.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.interpolation import GRID, even_response
from analysis.inference.engine.likelihood import Likelihood, Point
from analysis.inference.engine.many_fits import Terrain, fit_together
from analysis.inference.engine.newton import Fit, FitError, minimize, within

LONG_WAY = 0.1  # a fit that falls further than this may have picked its minimum by chance
ROUGH_TOLERANCE = 1e-3  # enough to see which minimum a fit is heading for
WORTHWHILE = 1e-5  # the smallest gain in the negative log-likelihood that counts as another minimum
FAR_PULL = 1.5  # of the product of a bin's factors, up or down; nearer to one, their terms are convex
MANY = 4  # starts, from which on it pays to descend from them together


def lowest_minimum(
    likelihood: Likelihood, point: Point, lower: NDArray, upper: NDArray, tolerance: float, searched: Sequence[NDArray]
) -> Fit:
    """`searched` are minima from which this search has been made before."""
    model, fit = likelihood.model, minimize(likelihood, point, lower, upper, tolerance)
    if not model.may_have_several_minima or any(_coincide(fit.values, values) for values in searched):
        return fit

    def is_promising(values: NDArray, nll: float) -> bool:
        elsewhere = (np.abs(values - fit.values)[model.interpolated | model.per_bin] > 0.1).any()
        return nll < fit.nll + (10 * ROUGH_TOLERANCE if elsewhere else -10 * ROUGH_TOLERANCE)

    def improved(start: NDArray) -> Fit:
        if _coincide(start, point.values):
            return fit
        try:
            other = minimize(likelihood, likelihood(within(start, lower, upper)), lower, upper, ROUGH_TOLERANCE)
            if is_promising(other.values, other.nll):
                other = minimize(likelihood, other.point, lower, upper, tolerance)
                return other if other.nll < fit.nll - WORTHWHILE else fit
        except FitError:  # there is no minimum on that side
            pass
        return fit

    if point.nll > fit.nll + LONG_WAY:  # products of parameters can make further minima, which the tangent cannot see
        for sign in (0, -1):
            fit = improved(np.where(model.interpolated, sign * fit.values, fit.values))
    while True:
        before = fit
        starts = _other_sides(likelihood, fit.point, lower, upper) + _other_shares(likelihood, fit.point)
        if len(starts) >= MANY:
            terrain = Terrain.around(fit.point, lower == upper)
            rough = fit_together(
                model, likelihood.data, np.array(starts), (lower, upper), terrain, ROUGH_TOLERANCE / 10
            )
            starts = [
                rough.values[row]
                for row in np.argsort(rough.nll)
                if not rough.converged[row] or is_promising(rough.values[row], rough.nll[row])
            ]
        for start in starts:
            fit = improved(start)
            if fit is not before:  # the other starts are about the old minimum
                break
        if fit is before:
            return fit


def _coincide(values: NDArray, others: NDArray) -> bool:
    return bool((np.abs(values - others) <= 1e-4 * np.abs(values) + 1e-7).all())


def _other_sides(likelihood: Likelihood, point: Point, lower: NDArray, upper: NDArray) -> list[NDArray]:
    """For each parameter that might gain elsewhere, a start at the promising value nearest to its mirror image.

    Also the most promising on its own side: with lo = 1, a normsys dips below 1 between 0 and -1 sigma.
    """
    model, yields, values = likelihood.model, point.yields, point.values
    odd, even = point.tangent.odd, point.tangent.even
    centres = likelihood.constraints.centres[:, None]
    change = (
        odd[:, None] * (GRID - values[:, None])
        + even[:, None] * (even_response(GRID)[0] - yields.even[0][:, None])
        + 0.5 * ((GRID - centres) ** 2 - (values[:, None] - centres) ** 2)
    )
    factors = model.factors
    change += factors.sum_by_parameter(point.tangent.levers[:, None] * (factors.on_grid - yields.entries[0][:, None])).T
    promising = (change < -WORTHWHILE) & (np.abs(GRID - values[:, None]) > 0.1)
    promising &= (lower[:, None] <= GRID) & (upper[:, None] >= GRID) & model.interpolated[:, None]
    across = GRID * values[:, None] <= 0
    return [
        np.where(np.arange(len(values)) == index, GRID[np.where(side[index], rank[index], np.inf).argmin()], values)
        for side, rank in ((promising & across, np.abs(GRID + values[:, None])), (promising & ~across, change))
        for index in side.any(axis=1).nonzero()[0].tolist()
    ]


def _other_shares(likelihood: Likelihood, point: Point) -> list[NDArray]:
    """For each bin whose factors are pulled far, starts that give the whole pull to each of them in turn."""
    starts = []
    for index, factors in likelihood.model.further_factors.items():
        product = point.values[factors].prod() * point.gamma[index]
        if not 1 / FAR_PULL < product < FAR_PULL:
            for taker in (None, *factors):  # None leaves it to the factor that is solved in closed form
                starts.append(point.values.copy())
                starts[-1][factors] = [product if factor == taker else 1.0 for factor in factors]
    return starts
