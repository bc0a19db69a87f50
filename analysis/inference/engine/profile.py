"""The profile likelihood in the parameter of interest: fits that start from their neighbours, and root finding."""

import contextlib
import copy
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.landscape.minima import Landscape
from analysis.inference.engine.likelihood import Likelihood, nominal_totals
from analysis.inference.engine.minima import ROUGH_TOLERANCE, WORTHWHILE, lowest_minimum
from analysis.inference.engine.model import Data, FitModel
from analysis.inference.engine.newton import (
    PERFECT,
    TOLERANCE,
    FitError,
    NoLikelihoodError,
    block_of,
    first_with_likelihood,
    minimize,
    solve_convex,
)
from analysis.inference.engine.ranges import Binding, bindings_at

# Enough where q is of order one: a fit includes its last step, so its error is about this to the power 1.5.
COARSE_TOLERANCE = 1e-6
PLAIN_SIGNAL = 10.0  # standard deviations, before any fit
MANY_TIMES = 10.0  # a free factor may go on until its samples outweigh all data so many times
LARGEST_REWARD = 0.5  # of the nll, which is one sigma


class Conditional(NamedTuple):
    """The best fit at one mu, and how it changes with mu."""

    mu: float
    nll: float
    slope: float  # of the profiled nll, by mu
    curvature: float
    values: NDArray  # (parameters,)
    tangent: NDArray  # (parameters,): the derivative of `values` by mu
    means: Data  # what it expects, before its last small step
    bindings: list[Binding]

    @property
    def is_perfect(self) -> bool:
        """Whether the data are an Asimov set for this mu."""
        return abs(self.nll) < PERFECT

    def starts_for(self, mu: float) -> list[NDArray]:
        """Return starts for a fit at mu: this one carried along its tangent, and as it is in case that fails."""
        return [self.values + (mu - self.mu) * self.tangent, self.values]

    def reach(self, nll: float, direction: int = 1) -> float:
        """Return the mu at which the local parabola reaches `nll`, on the branch rising towards `direction`, or NaN."""
        rise = nll - self.nll
        slope = direction * self.slope
        # The root of slope x + curvature x^2 / 2 = rise. If it has none, that of the straight line serves.
        discriminant = slope**2 + 2 * self.curvature * rise
        slope_there = math.sqrt(discriminant) if discriminant > 0 else slope
        if slope + slope_there > 0:
            return self.mu + direction * 2 * rise / (slope + slope_there)
        return math.nan


class Profile:
    """Fits one data set at any mu. It keeps its `fits`, and starts each new one from the nearest."""

    def __init__(self, model: FitModel, data: Data, start: NDArray | None = None) -> None:
        self.model = model
        self.likelihood = Likelihood(model, data)
        self.start = model.parameters.start if start is None else start
        self.fits: list[Conditional] = []
        self.dead_ends: list[NDArray] = []  # of the searches for lower minima

    def copy(self) -> "Profile":
        """Return a profile with the same fits so far, whose further fits leave this one as it is."""
        twin = copy.copy(self)
        twin.fits = list(self.fits)
        twin.dead_ends = list(self.dead_ends)
        return twin

    @cached_property
    def overwhelming_mu(self) -> float:
        """Where the signal alone outnumbers the data. When another parameter is profiled, its whole range."""
        parameters = self.model.parameters
        poi = self.model.poi
        if math.isfinite(parameters.upper[poi]):
            return float(parameters.upper[poi] - parameters.lower[poi])
        background, both = nominal_totals(self.model)
        return float((self.model.counts.sum() + 1) / np.abs(both - background).sum())

    @property
    def hopeless_mu(self) -> float:
        """Where searches give up. Only a parameter's bound could still turn the likelihood beyond it."""
        return 1e6 * self.overwhelming_mu

    def at(self, mu: float, tolerance: float = TOLERANCE) -> Conditional:
        """Return the fit with the parameter of interest held at mu."""
        starts = [self.start, self.model.parameters.start]
        if self.fits:
            starts = self.nearest(mu).starts_for(mu) + starts
        return self._fit(starts, mu, mu, tolerance)

    def at_if_possible(self, mu: float, tolerance: float = TOLERANCE) -> Conditional | None:
        """Return the fit at mu, or None if a negative signal leaves a bin that has data without expected events."""
        try:
            return self.at(mu, tolerance)
        except NoLikelihoodError:
            return None

    def nearest(self, mu: float) -> Conditional:
        """Return the fit so far that is nearest to mu; of equally near ones, the latest."""
        return min(reversed(self.fits), key=lambda fit: abs(fit.mu - mu))

    def best(self) -> Conditional:
        """Return the fit with mu free within its range, started from the lowest of the fits so far."""
        floor, ceiling = self.model.mu_range
        if not self.model.in_formulas.isdisjoint(self.model.floating_pois):
            return self._lowest_of_all_minima()
        if not self.fits and floor < 0:  # below zero lie long valleys, which a fit from afar may fall into
            with contextlib.suppress(FitError):
                self.at(self._first_guesses[0])
        if self.fits:
            lowest = min(self.fits, key=lambda fit: fit.nll)
            starts = [lowest.values]
        else:
            starts = [self.model.with_mu(self.start, mu) for mu in self._first_guesses]
        best = self._fit(starts, floor, ceiling, TOLERANCE)
        if best.is_perfect:
            return best
        two_sigma = best.reach(best.nll + 2)
        if not (self.model.may_have_several_minima and two_sigma < min(self.overwhelming_mu, ceiling)):
            return best
        # Get a second opinion by coming from two sigma above. If that fails, the first stands.
        with contextlib.suppress(FitError):
            bounds = self.model.bounds(two_sigma, two_sigma)
            start_above = first_with_likelihood(self.likelihood, best.starts_for(two_sigma), *bounds)
            above = minimize(self.likelihood, start_above, *bounds, ROUGH_TOLERANCE)
            from_above = self._fit([above.values], floor, ceiling, TOLERANCE)
            if from_above.nll < best.nll - WORTHWHILE:
                return from_above
        return best

    def _lowest_of_all_minima(self) -> Conditional:
        """Return the best fit where formulas of the parameters of interest can make several minima."""
        landscape = Landscape(self.model, self.likelihood.data, self.model.floating_pois, self.start)
        if self.fits:
            landscape.add_minimum(min(self.fits, key=lambda fit: fit.nll).values)
        return self._fit([landscape.best.values], *self.model.mu_range, TOLERANCE)

    @cached_property
    def _first_guesses(self) -> list[float]:
        """The mus to start from. Zero leads unless the data plainly hold a signal, which a measurement may need."""
        if self.model.poi_range:  # the yields need not be linear in it
            return [float(self.start[self.model.poi])]
        background, both = nominal_totals(self.model)
        signal = both - background
        counts = self.likelihood.data.counts
        # By least squares, with the variance counts + 1, mu = excess / information +- 1 / sqrt(information).
        weights = signal / (counts + 1)
        excess = weights @ (counts - background)
        information = weights @ signal
        with_signal = excess / information if excess > 0 else self.overwhelming_mu
        if excess > PLAIN_SIGNAL * math.sqrt(information):
            return [with_signal]
        return [0.0, with_signal]

    def undercuts(self, best: Conditional) -> bool:
        """Return whether a later fit shows that `best` was only a local minimum."""
        return any(fit.nll < best.nll - 2 * WORTHWHILE for fit in self.fits)

    def _fit(self, starts: list[NDArray], lowest_mu: float, highest_mu: float, tolerance: float) -> Conditional:
        """Fit with mu in this range, from the first start that has a likelihood. Keep the fit and return it."""
        poi = self.model.poi
        lower, upper = self.model.bounds(lowest_mu, highest_mu)
        start = first_with_likelihood(self.likelihood, starts, lower, upper)
        searched = [earlier.values for earlier in self.fits[-3:]]
        fit = lowest_minimum(self.likelihood, start, lower, upper, tolerance, searched, self.dead_ends)

        # As mu moves, the gradient by the free parameters stays zero: H[free, free] tangent = -H[mu, free].
        is_free = (fit.values > lower) & (fit.values < upper)
        is_free[poi] = False
        free = is_free.nonzero()[0]
        hessian = fit.point.hessian
        tangent = np.zeros(len(lower))
        tangent[poi] = 1.0
        tangent[free], _ = solve_convex(block_of(hessian, free), -hessian[poi, free])
        conditional = Conditional(
            mu=float(fit.values[poi]),
            nll=fit.nll,
            slope=float(fit.gradient[poi]),
            curvature=float(hessian[poi] @ tangent),
            values=fit.values,
            tangent=tangent,
            means=Data(fit.point.expected.clip(0), fit.point.values, fit.point.gamma),
            bindings=bindings_at(fit.point, fit.values, fit.gradient),
        )
        self.fits.append(conditional)
        return conditional


def with_signed_mu(model: FitModel) -> FitModel:
    """Return the model in which mu may be negative, until the signal cancels all events many times over.

    Only a floating background that grows to match can take a fit so far, and then nothing else would stop it.
    A parameter of interest that is no signal strength gets the range that its workspace gives it.
    """
    if model.poi_range:
        return model.with_mu_between(*model.poi_range)
    background, both = nominal_totals(model)
    events = max(model.counts.sum(), np.abs(background).sum()) + 1
    signal = np.abs(both - background).sum()
    signed = model.with_mu_between(-MANY_TIMES * events / signal, math.inf)
    return replace(signed, slopes_below_zero=None) if _runs_away(signed) else signed


def _runs_away(model: FitModel) -> bool:
    """Return whether empty bins that reward a negative expectation improve the fit by more than one sigma."""
    if model.least_slopes is None or model.least_slopes.max() <= 0:
        return False
    walled = replace(model, slopes_below_zero=None)
    try:
        reward = Profile(walled, model.data).best().nll - Profile(model, model.data).best().nll
        return reward > LARGEST_REWARD
    except FitError:
        return True


def bindings_of(fits: Iterable[Conditional]) -> list[Binding]:
    """Return the ends of ranges that hold back any of the fits."""
    bindings = []
    for fit in fits:
        bindings += fit.bindings
    return bindings


def find_root(probe: Callable[[float], tuple[float, float]], guess: float, ceiling: float, precision: float) -> float:
    """Return the positive x at which a rising function crosses its target, or infinity if it has not by `ceiling`.

    `probe(x)` gives the function over its target, and its own estimate of the crossing. The estimate is followed while
    it stays within the bracket and closes in. It is returned once both x and the function are within `precision`:
    where a parameter meets its bound the function turns steeply, and a small move alone proves nothing.
    """
    below, above = 0.0, math.inf  # the bracket
    x = guess
    last_move = math.inf
    for _ in range(200):
        ratio, estimate = probe(x)
        move = abs(estimate - x)
        if move <= precision * x and abs(ratio - 1) <= 3 * precision:
            return estimate
        if ratio > 1:
            above = x
        else:
            below = x
        if below >= ceiling:
            return math.inf
        if above - below <= 1e-9 * below:
            return below
        is_closing_in = below < estimate < above and move < 0.7 * last_move
        if math.isinf(above):  # stride out
            estimate = min(estimate, 10 * x) if estimate > x else 3 * x
        elif not is_closing_in:  # bisect in ln x
            estimate = math.sqrt(below * above) if below else above / 4
        last_move = abs(estimate - x)
        x = estimate
    raise FitError(f"the search along the parameter of interest did not converge near {x:g}")
