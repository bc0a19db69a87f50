"""The terms of the negative log-likelihood, each zero at a perfect match, and the optimum of a bin's own factor."""

import numpy as np
from numpy.typing import NDArray

from analysis.inference.model import Parameters

# The term of a bin without data is its expectation, which a fit would gladly make negative (pyhf lets it). A wall of
# this curvature at zero keeps it non-negative, to about 1 / WALL events, and changes nothing above zero.
WALL = 1e6
NEGLIGIBLE = 1e-30  # a yield below this is zero


class Poisson:
    """The terms of fixed counts, as a function of their expectations.

    With a `soft_wall`, every term continues as a parabola of that curvature once it would become steeper. Then any
    parameters have a likelihood, which helps a fit to find its way.
    """

    def __init__(self, counts: NDArray, soft_wall: float | None = None) -> None:
        self.counts, self.wall = counts, soft_wall or WALL
        self.inverse = np.divide(1, counts, out=np.zeros_like(counts), where=counts > 0)
        self.walled = np.arange(len(counts)) if soft_wall else (counts == 0).nonzero()[0]
        self.foot = np.sqrt(counts[self.walled] / self.wall)  # where each wall begins

    def __call__(self, expected: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """The terms and their two derivatives."""
        walled = self.walled
        if walled.size:
            depth = np.minimum(expected[walled] - self.foot, 0.0)
            expected = expected.copy()
            expected[walled] = np.maximum(expected[walled], self.foot + NEGLIGIBLE)
        surplus = expected - self.counts
        terms = surplus - self.counts * np.log1p(surplus * self.inverse)
        slope, curvature = surplus / expected, self.counts / (expected * expected)
        if walled.size:
            terms[walled] += depth * (slope[walled] + 0.5 * self.wall * depth)
            slope[walled] += self.wall * depth
            curvature[walled[depth < -NEGLIGIBLE]] = self.wall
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
        main, walled = self.main, self.main.walled
        slope = np.array([scaled * scaled, scaled * (rest - main.counts), scaled, rest])
        if not walled.size:
            return self._solve(*slope)
        # Above its foot an empty bin has the slope `scaled`; below, the slope of any term is a line in gamma.
        lever, at_foot = scaled[walled], 1 - main.wall * main.foot
        zero, one, empty = np.zeros_like(lever), np.ones_like(lever), main.foot == 0
        slope[:, walled[empty]] = np.array([zero, lever, zero, one])[:, empty]
        gamma = self._solve(*slope)
        below = (gamma * scaled + rest)[walled] < main.foot
        if not below.any():
            return gamma
        offset = at_foot + main.wall * (rest[walled] - main.foot)
        slope[:, walled[below]] = np.array([main.wall * lever**2, lever * offset, zero, one])[:, below]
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
