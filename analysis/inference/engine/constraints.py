"""The terms of the negative log-likelihood, each zero at a perfect match, and the optimum of a bin's own factor.

Bins and parameters run along the last axis. A leading axis, if there is one, runs over toys.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.model import Parameters

# The term of a bin without data is its expectation, which a fit would gladly make negative (pyhf lets it). A wall of
# this curvature at zero keeps it non-negative, to about 1 / WALL events, and changes nothing above zero.
WALL = 1e6
CUT_OFF = 1e3  # the curvature of a wall that gives way; a fit could not find a narrower corner
NEGLIGIBLE = 1e-30  # a yield below this is zero
NO_WALL = -np.inf  # as the foot of a bin's wall


class Walls(NamedTuple):
    """Below its `foot`, a bin's term continues as a parabola of this `curvature`. Both have a value for each bin."""

    curvature: NDArray | float
    foot: NDArray

    @classmethod
    def soft(cls, counts: NDArray, curvature: float) -> "Walls":
        """Return a wall for every bin, from where its term would be steeper. Then any parameters have a likelihood."""
        # A Poisson term has the curvature count / expectation^2.
        return cls(curvature, np.sqrt(counts / curvature))

    @classmethod
    def at_zero(cls, is_empty: NDArray, curvature: NDArray | float) -> "Walls":
        """Return walls that keep the expectations of the empty bins from falling below zero."""
        return cls(curvature, np.where(is_empty, 0.0, NO_WALL))


class Poisson:
    """Gives the terms of fixed counts n as a function of their expectations m: m - n - n ln(m / n)."""

    def __init__(self, counts: NDArray, walls: Walls | None = None, least_slopes: NDArray | None = None) -> None:
        """Take the counts, any other walls than those at zero, and the slopes at which empty bins' walls give way."""
        self.counts = counts
        self.empty = counts == 0
        self.has_walls = bool(walls or self.empty.any())
        if self.has_walls:
            self.inverse_counts = 1 / np.where(self.empty, np.inf, counts)
            self.wall, self.foot = walls or Walls.at_zero(self.empty, WALL)
            self.deepest: NDArray | float = -np.inf  # below this depth a wall goes on as a straight line
            if least_slopes is not None:
                if walls is None:
                    self.wall = np.where(np.isfinite(least_slopes), CUT_OFF, WALL)
                self.deepest = np.where(self.empty, (least_slopes - 1) / self.wall, -np.inf)
        else:
            self.inverse_counts = 1 / counts

    def __call__(self, expected: NDArray) -> tuple[NDArray, NDArray]:
        """Return the terms and their slopes, 1 - n / m."""
        expected, depth = self._split(expected)
        surplus = expected - self.counts
        terms = surplus - self.counts * np.log1p(surplus * self.inverse_counts)
        slope = surplus / expected
        if depth is not None:
            curved = np.maximum(depth, self.deepest)
            terms += depth * slope + self.wall * curved * (depth - 0.5 * curved)
            slope += self.wall * curved
        return terms, slope

    def curvature(self, expected: NDArray) -> NDArray:
        """Return the terms' second derivatives: n / m^2, or the wall's inside it."""
        expected, depth = self._split(expected)
        curvature = self.counts / (expected * expected)
        if depth is None:
            return curvature
        return np.where((depth < -NEGLIGIBLE) & (depth > self.deepest), self.wall, curvature)

    def _split(self, expected: NDArray) -> tuple[NDArray, NDArray | None]:
        """Return the expectations as far as the walls, and their (negative) depth in them, or None if all are out."""
        if not self.has_walls or (expected > self.foot + NEGLIGIBLE).all():
            return expected, None
        above_foot = np.maximum(expected, self.foot + NEGLIGIBLE)
        depth = np.minimum(expected - self.foot, 0.0)
        return above_foot, depth


class Constraints:
    """Gives the terms of the auxiliary measurements, whose results are `centres`.

    A Gaussian term is precision x (value - centre)^2 / 2. A Poisson term is that of events x centre counts, where
    events x value are expected.
    """

    def __init__(self, parameters: Parameters, centres: NDArray) -> None:
        self.parameters = parameters
        self.centres = centres
        self.counted = parameters.events.nonzero()[0]  # the parameters with a Poisson constraint
        self.events = parameters.events[self.counted]
        self.is_skewed = parameters.skew.any()
        self.poisson: Poisson | None = None
        if self.counted.size:
            self.poisson = Poisson(self.events * centres[..., self.counted])

    def _precision(self, values: NDArray) -> NDArray:
        """Return the precision of each Gaussian on that side of its centre where the value lies."""
        if not self.is_skewed:
            return self.parameters.precision
        side = np.sign(values - self.centres)
        return self.parameters.precision / (1 + side * self.parameters.skew) ** 2

    def __call__(self, values: NDArray) -> tuple[NDArray, NDArray]:
        """Return the sum of the terms, and its derivative by each parameter."""
        distance = values - self.centres
        slope = distance * self._precision(values)
        total = 0.5 * np.vecdot(slope, distance)
        if self.poisson:
            terms, slopes = self.poisson(self.events * values[..., self.counted])
            total += terms.sum(axis=-1)
            slope[..., self.counted] = self.events * slopes
        return total, slope

    def curvature(self, values: NDArray) -> NDArray:
        """Return the second derivative by each parameter, for a single fit."""
        if not self.poisson:
            return self._precision(values)
        curvature = self._precision(values).copy()
        expected = self.events * values[self.counted]
        curvature[self.counted] = self.events**2 * self.poisson.curvature(expected)
        return curvature


class BinFactors(Constraints):
    """A bin expects gamma x scaled + rest. Its best gamma is the root of a quadratic (Barlow and Beeston; Conway)."""

    def __init__(self, parameters: Parameters, centres: NDArray, main: Poisson) -> None:
        super().__init__(parameters, centres)
        self.main = main
        self.not_gaussian = ((parameters.precision == 0) & parameters.floating).nonzero()[0]
        self.pull = parameters.precision * centres

    def optimum(self, scaled: NDArray, rest: NDArray) -> NDArray:
        """Return each bin's best gamma, given the yields that it scales and those that it does not."""
        main = self.main
        # In gamma, a bin's term has the slope scaled x (expectation - count) / expectation. That is a ratio of two
        # lines, (p gamma + q) / (r gamma + s).
        r = scaled
        s = rest
        if main.has_walls:  # above its foot an empty bin has the slope `scaled`
            r = np.where(main.empty, 0.0, scaled)
            s = np.where(main.empty, 1.0, rest)
        p = scaled * r
        q = scaled * (s - main.counts)
        gamma = self._solve(p, q, r, s)
        if not main.has_walls:
            return gamma
        in_wall = gamma * scaled + rest < main.foot
        if not in_wall.any():
            return gamma

        # Below its foot, the slope of any term is one line.
        slope_at_foot = 1 - main.counts / (main.foot + NEGLIGIBLE)
        offset = slope_at_foot + main.wall * (rest - main.foot)
        return self._solve(
            p=np.where(in_wall, main.wall * scaled**2, p),
            q=np.where(in_wall, scaled * offset, q),
            r=np.where(in_wall, 0.0, r),
            s=np.where(in_wall, 1.0, s),
        )

    def _solve(self, p: NDArray, q: NDArray, r: NDArray, s: NDArray) -> NDArray:
        """Return the gamma at which (p gamma + q) / (r gamma + s) cancels the slope of the constraint."""
        # A Gaussian constraint has the slope precision x (gamma - centre), which gives a gamma^2 + b gamma + c = 0.
        precision = self.parameters.precision
        a = precision * r
        b = p + precision * s - self.pull * r
        c = q - self.pull * s
        if self.not_gaussian.size:  # a Poisson constraint, or none, has the slope events x (1 - centre / gamma)
            bins = (..., self.not_gaussian)
            events = self.parameters.events
            a[bins] = (p + events * r)[bins]
            b[bins] = (q + events * (s - self.centres * r))[bins]
            c[bins] = (-events * self.centres * s)[bins]
        # Of the two forms of the root, take the one in which nothing cancels.
        half_sum = 0.5 * (np.sqrt(np.abs(b * b - 4 * a * c)) + np.abs(b))
        rising_root = np.where(b > 0, -c / half_sum, half_sum / a)
        # fmax also turns the 0 / 0 of a factor without any effect into a number
        return np.fmin(np.fmax(rising_root, self.parameters.lower), self.parameters.upper)
