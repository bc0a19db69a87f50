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
NEGLIGIBLE = 1e-30  # a yield below this is zero


class Walls(NamedTuple):
    """Below its foot, a bin's term continues as a parabola of this curvature. A foot of -inf is no wall."""

    curvature: NDArray | float
    foot: NDArray

    @classmethod
    def soft(cls, counts: NDArray, curvature: float) -> "Walls":
        """For every bin, from where its term would become steeper. Then any parameters have a likelihood."""
        return cls(curvature, np.sqrt(counts / curvature))


class Poisson:
    """The terms of fixed counts, as a function of their expectations."""

    def __init__(self, counts: NDArray, walls: Walls | None = None) -> None:
        self.counts, self.empty = counts, counts == 0
        self.has_walls = bool(walls or self.empty.any())
        self.inverse = 1 / (np.where(self.empty, np.inf, counts) if self.has_walls else counts)
        if self.has_walls:
            walls = walls or Walls(WALL, np.where(self.empty, 0.0, -np.inf))
            self.wall, self.foot = walls.curvature, walls.foot

    def __call__(self, expected: NDArray) -> tuple[NDArray, NDArray]:
        """The terms and their slopes."""
        expected, depth = self._split(expected)
        surplus = expected - self.counts
        terms, slope = surplus - self.counts * np.log1p(surplus * self.inverse), surplus / expected
        if depth is not None:
            terms += depth * (slope + 0.5 * self.wall * depth)
            slope += self.wall * depth
        return terms, slope

    def curvature(self, expected: NDArray) -> NDArray:
        expected, depth = self._split(expected)
        curvature = self.counts / (expected * expected)
        return curvature if depth is None else np.where(depth < -NEGLIGIBLE, self.wall, curvature)

    def _split(self, expected: NDArray) -> tuple[NDArray, NDArray | None]:
        """The expectations as far as the walls, and how deep they reach into them; None if none does."""
        if not self.has_walls or (expected > self.foot + NEGLIGIBLE).all():
            return expected, None
        return np.maximum(expected, self.foot + NEGLIGIBLE), np.minimum(expected - self.foot, 0.0)


class Constraints:
    def __init__(self, parameters: Parameters, centres: NDArray) -> None:
        self.parameters, self.centres = parameters, centres
        self.counted = parameters.events.nonzero()[0]
        self.events = parameters.events[self.counted]
        self.poisson = Poisson(self.events * centres[..., self.counted]) if self.counted.size else None

    def __call__(self, values: NDArray) -> tuple[NDArray, NDArray]:
        """The sum of the terms, and each one's slope."""
        distance = values - self.centres
        slope = distance * self.parameters.precision
        total = 0.5 * np.vecdot(slope, distance)
        if self.poisson:
            terms, slopes = self.poisson(self.events * values[..., self.counted])
            total += terms.sum(axis=-1)
            slope[..., self.counted] = self.events * slopes
        return total, slope

    def curvature(self, values: NDArray) -> NDArray:
        if not self.poisson:
            return self.parameters.precision
        curvature = self.parameters.precision.copy()
        curvature[self.counted] = self.events**2 * self.poisson.curvature(self.events * values[self.counted])
        return curvature


class BinFactors(Constraints):
    """A bin expects gamma x scaled + rest. Its best gamma is the root of a quadratic (Barlow and Beeston; Conway)."""

    def __init__(self, parameters: Parameters, centres: NDArray, main: Poisson) -> None:
        super().__init__(parameters, centres)
        self.main = main
        self.not_gaussian = ((parameters.precision == 0) & parameters.floating).nonzero()[0]
        self.pull = parameters.precision * centres

    def optimum(self, scaled: NDArray, rest: NDArray) -> NDArray:
        # In gamma, a bin's term has the slope scaled x (expectation - count) / expectation: a ratio of two lines.
        main, r, s = self.main, scaled, rest
        if main.has_walls:  # above its foot an empty bin has the slope `scaled`
            r, s = np.where(main.empty, 0.0, scaled), np.where(main.empty, 1.0, rest)
        lines = scaled * r, scaled * (s - main.counts), r, s
        gamma = self._solve(*lines)
        if not main.has_walls or not (below := gamma * scaled + rest < main.foot).any():
            return gamma
        # Below its foot, the slope of any term is one line.
        offset = 1 - main.counts / (main.foot + NEGLIGIBLE) + main.wall * (rest - main.foot)
        walled = main.wall * scaled**2, scaled * offset, 0.0, 1.0
        return self._solve(*(np.where(below, inside, outside) for inside, outside in zip(walled, lines, strict=True)))

    def _solve(self, p: NDArray, q: NDArray, r: NDArray, s: NDArray) -> NDArray:
        """The gamma at which (p gamma + q) / (r gamma + s) cancels the slope of the constraint."""
        precision = self.parameters.precision
        a, b, c = precision * r, p + precision * s - self.pull * r, q - self.pull * s
        if self.not_gaussian.size:  # a Poisson constraint, or none, has the slope events x (1 - centre / gamma)
            these, events = (..., self.not_gaussian), self.parameters.events
            a[these] = (p + events * r)[these]
            b[these] = (q + events * (s - self.centres * r))[these]
            c[these] = (-events * self.centres * s)[these]
        half_sum = 0.5 * (np.sqrt(np.abs(b * b - 4 * a * c)) + np.abs(b))
        rising_root = np.where(b > 0, -c / half_sum, half_sum / a)
        # fmax also turns the 0 / 0 of a factor without any effect into a number
        return np.fmin(np.fmax(rising_root, self.parameters.lower), self.parameters.upper)
