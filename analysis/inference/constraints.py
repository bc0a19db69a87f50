"""The terms of the negative log-likelihood, each zero at a perfect match, and the optimum of a bin's own factor."""

import numpy as np
from numpy.typing import NDArray

from analysis.inference.model import Parameters


class Poisson:
    """Counts as a function of their expectations. Like pyhf's, an empty bin's term is its expectation, of any sign."""

    def __init__(self, counts: NDArray) -> None:
        self.counts = counts
        self.empty = (counts == 0).nonzero()[0]
        self.inverse = np.divide(1, counts, out=np.zeros_like(counts), where=counts > 0)

    def __call__(self, expected: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """The terms and their two derivatives."""
        surplus = expected - self.counts
        slope, curvature = surplus / expected, self.counts / (expected * expected)
        if self.empty.size:
            slope[self.empty], curvature[self.empty] = 1.0, 0.0
        return surplus - self.counts * np.log1p(surplus * self.inverse), slope, curvature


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
        # The slope in gamma, times the expectation lever x gamma + offset to clear its denominator, is quadratic.
        lever, offset = scaled, rest
        if self.main.empty.size:  # these have no denominator
            lever, offset = scaled.copy(), rest.copy()
            lever[self.main.empty], offset[self.main.empty] = 0.0, 1.0
        precision, observed, drift = self.parameters.precision, self.main.counts * scaled, scaled - self.pull
        a, b, c = precision * lever, precision * offset + lever * drift, offset * drift - observed
        if self.not_gaussian.size:  # a Poisson constraint, or none: clear a denominator gamma too
            these, events = self.not_gaussian, self.parameters.events
            rate, count = scaled + events, events * self.centres
            a[these] = (rate * lever)[these]
            b[these] = (rate * offset - observed - count * lever)[these]
            c[these] = (-count * offset)[these]
        root = np.sqrt(np.abs(b * b - 4 * a * c))
        rising_root = np.where(b > 0, -2 * c / (b + root), (root - b) / (2 * a))
        # fmax also turns the 0 / 0 of a factor without any effect into a number
        return np.fmin(np.fmax(rising_root, self.parameters.lower), self.parameters.upper)
