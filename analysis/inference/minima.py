"""Looks for a lower minimum than the one that Newton's method has met.

If both sides of a variation move the yields the same way, its parameter can reach one yield at two values, and the
likelihood has two minima. The Poisson terms are convex in the yields, so they lie above their tangent. A parameter
that gains nowhere with those terms replaced by the tangent is therefore at its best; only the others are refitted.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from analysis.inference.interpolation import GRID, even_response
from analysis.inference.likelihood import Likelihood, Point
from analysis.inference.newton import Fit, FitError, minimize, within

LONG_WAY = 0.1  # a fit that falls further than this may have picked its minimum by chance
ROUGH_TOLERANCE = 1e-3  # enough to see which minimum a fit is heading for
WORTHWHILE = 1e-5  # the smallest gain in the negative log-likelihood that counts as another minimum


def lowest_minimum(
    likelihood: Likelihood, point: Point, lower: NDArray, upper: NDArray, tolerance: float, searched: Sequence[NDArray]
) -> Fit:
    """`searched` are minima from which this search has been made before."""
    model, fit = likelihood.model, minimize(likelihood, point, lower, upper, tolerance)
    if not model.may_have_several_minima or any(_coincide(fit.values, values) for values in searched):
        return fit

    def improved(start: NDArray) -> Fit:
        if _coincide(start, point.values):
            return fit
        try:
            other = minimize(likelihood, likelihood(within(start, lower, upper)), lower, upper, ROUGH_TOLERANCE)
            elsewhere = np.abs(other.values - fit.values)[model.interpolated].max() > 0.1
            if other.nll < fit.nll + (10 * ROUGH_TOLERANCE if elsewhere else -10 * ROUGH_TOLERANCE):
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
        for index, value in _other_sides(likelihood, fit.point, lower, upper):
            start = fit.values.copy()
            start[index] = value
            fit = improved(start)
        if fit is before:
            return fit


def _coincide(values: NDArray, others: NDArray) -> bool:
    return bool((np.abs(values - others) <= 1e-4 * np.abs(values) + 1e-7).all())


def _other_sides(likelihood: Likelihood, point: Point, lower: NDArray, upper: NDArray) -> list[tuple[int, float]]:
    """For each parameter that might gain elsewhere, the promising value nearest to its mirror image.

    Also the most promising on its own side: with lo = 1, a normsys dips below 1 between 0 and -1 sigma.
    """
    model, yields, values = likelihood.model, point.yields, point.values
    sums, odd, even = np.empty(len(yields.factors)), np.zeros(len(values)), np.zeros(len(values))
    for stack, template in zip(model.stacks, yields.templates, strict=True):
        weight = point.slopes[stack.scaled][stack.bins]
        sums[stack.rows] = template @ weight
        shape_odd, shape_even = stack.shifts @ weight @ yields.factors[stack.rows]
        odd[stack.shape_parameters] += shape_odd
        even[stack.shape_parameters] += shape_even
    centres = likelihood.constraints.centres[:, None]
    change = (
        odd[:, None] * (GRID - values[:, None])
        + even[:, None] * (even_response(GRID)[0] - yields.even[0][:, None])
        + 0.5 * ((GRID - centres) ** 2 - (values[:, None] - centres) ** 2)
    )
    factors = model.factors
    relative = factors.on_grid / factors.each(values)[0][:, None] - 1
    np.add.at(change, factors.parameter, (yields.factors * sums)[factors.row, None] * relative)
    promising = (change < -WORTHWHILE) & (np.abs(GRID - values[:, None]) > 0.1)
    promising &= (lower[:, None] <= GRID) & (upper[:, None] >= GRID) & model.interpolated[:, None]
    across = GRID * values[:, None] <= 0
    return [
        (index, GRID[np.where(side[index], rank[index], np.inf).argmin()])
        for side, rank in ((promising & across, np.abs(GRID + values[:, None])), (promising & ~across, change))
        for index in side.any(axis=1).nonzero()[0].tolist()
    ]
