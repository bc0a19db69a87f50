"""The terms of the negative log-likelihood, each zero at a perfect match, and the optimum of a bin's own factor."""

import numpy as np
from numpy.typing import NDArray

from analysis.inference.model import Parameters

# The term of a bin without data is its expectation, which a fit would gladly make negative (pyhf lets it). A wall of
# this curvature at zero keeps it non-negative, to about 1 / WALL events, and changes nothing above zero.
WALL = 1e6
NEGLIGIBLE = 1e-30  # a yield below this is zero


class Poisson:
    """The terms of fixed counts, as a function of their expectations."""

    def __init__(self, counts: NDArray, wall: float = WALL) -> None:
        self.counts, self.wall = counts, wall
        self.empty = (counts == 0).nonzero()[0]
        self.inverse = np.divide(1, counts, out=np.zeros_like(counts), where=counts > 0)

    def __call__(self, expected: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """The terms and their two derivatives."""
        surplus = expected - self.counts
        slope, curvature = surplus / expected, self.counts / (expected * expected)
        terms = surplus - self.counts * np.log1p(surplus * self.inverse)
        if self.empty.size:
            deficit = np.minimum(expected[self.empty], 0.0)
            terms[self.empty] += 0.5 * self.wall * deficit**2
            slope[self.empty], curvature[self.empty] = 1 + self.wall * deficit, self.wall * (deficit < -NEGLIGIBLE)
        return terms, slope, curvature


class Constraints:
    def __init__(self, parameters: Parameters, centres: NDArray) -> None:
        self.parameters, self.centres = parameters, centres
        self.counted = parameters.events.nonzero()[0]
        self.events = parameters.events[self.counted]
        self.poisson = Poisson(self.events * centres[self.counted]) if self.counted.size else None

    def __call__(self, values: NDArray) -> tuple[float, NDArray, NDArray]:
        """The sum of the terms, and each one's two derivatives."""
        distance = values - self.centres
        curvature = self.parameters.precision
        slope = distance * curvature
        total = 0.5 * (slope @ distance)
        if self.poisson:
            terms, slopes, curvatures = self.poisson(self.events * values[self.counted])
            total += terms.sum()
            curvature = curvature.copy()
            slope[self.counted], curvature[self.counted] = self.events * slopes, self.events**2 * curvatures
        return total, slope, curvature


class BinFactors(Constraints):
    """A bin expects gamma x scaled + rest. Its best gamma is the root of a quadratic (Barlow and Beeston; Conway)."""

    def __init__(self, parameters: Parameters, centres: NDArray, main: Poisson) -> None:
        super().__init__(parameters, centres)
        self.main = main
        self.not_gaussian = ((parameters.precision == 0) & parameters.floating).nonzero()[0]
        self.pull = parameters.precision * centres

    def optimum(self, scaled: NDArray, rest: NDArray) -> NDArray:
        # In gamma, a bin's term has the slope scaled x (expectation - count) / expectation: a ratio of two lines.
        slope = [scaled * scaled, scaled * (rest - self.main.counts), scaled, rest]
        empty = self.main.empty
        if not empty.size:
            return self._solve(*slope)
        slope = [part.copy() for part in slope]
        slope[0][empty], slope[1][empty], slope[2][empty], slope[3][empty] = 0.0, scaled[empty], 0.0, 1.0
        gamma = self._solve(*slope)
        walled = empty[(gamma * scaled + rest)[empty] < 0]
        if not walled.size:
            return gamma
        slope[0][walled] += self.main.wall * scaled[walled] ** 2
        slope[1][walled] += self.main.wall * scaled[walled] * rest[walled]
        return self._solve(*slope)

    def _solve(self, p: NDArray, q: NDArray, r: NDArray, s: NDArray) -> NDArray:
        """The gamma at which (p gamma + q) / (r gamma + s) cancels the slope of the constraint."""
        precision = self.parameters.precision
        a, b, c = precision * r, p + precision * s - self.pull * r, q - self.pull * s
        if self.not_gaussian.size:  # a Poisson constraint, or none, has the slope events x (1 - centre / gamma)
            these, events = self.not_gaussian, self.parameters.events
            a[these] = (p + events * r)[these]
            b[these] = (q + events * (s - self.centres * r))[these]
            c[these] = (-events * self.centres * s)[these]
        root = np.sqrt(np.abs(b * b - 4 * a * c))
        rising_root = np.where(b > 0, -2 * c / (b + root), (root - b) / (2 * a))
        # fmax also turns the 0 / 0 of a factor without any effect into a number
        return np.fmin(np.fmax(rising_root, self.parameters.lower), self.parameters.upper)
