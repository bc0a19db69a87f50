"""How modifiers depend on their parameters: pyhf's default interpolations, with two derivatives."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

# Stands in for a factor of exactly zero, so that dividing a product by one factor still gives the others.
ALMOST_ZERO = 1e-60
GRID = np.linspace(-3, 3, 41)  # where a nuisance parameter is tried for a second minimum

_POWERS = np.arange(7)
_DIFFERENTIATE = np.diag(_POWERS[1:].astype(float), k=-1)  # coefficients @ this are those of the derivative
_DERIVATIVES = np.array([np.linalg.matrix_power(_DIFFERENTIATE, order) for order in range(3)])
# From the value, slope and curvature at +1 and at -1 to the coefficients of the powers 1 to 6.
_MATCH_ENDS = np.linalg.inv(np.concatenate([_DERIVATIVES @ end**_POWERS for end in (1.0, -1.0)])[:, 1:])


class Factors:
    """The factors that multiply whole samples.

    Each entry is (row, parameter, lo, hi). A `normsys` (code 4) is hi^alpha above 1, lo^-alpha below -1, and between
    them the sixth-order polynomial that joins both smoothly. With lo = hi = 0 the factor is the parameter itself.
    """

    def __init__(self, entries: Sequence[tuple[int, int, float, float]], rows: int, parameters: int) -> None:
        row, parameter, lo, hi = np.array(entries, dtype=float).T
        self.row, self.parameter = row.astype(np.intp), parameter.astype(np.intp)
        self.shape = (rows, parameters)
        linear = hi == 0
        self.reach = np.where(linear, np.inf, 1.0)
        self.rate_up, self.rate_down = np.log(hi + linear), -np.log(lo + linear)
        up, down = self.rate_up, self.rate_down
        ends = np.array([hi - 1, hi * up, hi * up**2, lo - 1, lo * down, lo * down**2])
        coefficients = np.ones((len(row), 7))
        coefficients[:, 1:] = (_MATCH_ENDS @ ends).T
        coefficients[linear] = _POWERS == 1
        self.polynomials = (coefficients @ _DERIVATIVES).transpose(1, 0, 2).copy()

    def __call__(self, values: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Each row's product F; F'/F for each row and parameter; F''/F for each entry."""
        factor, slope, curvature = self.each(values)
        product = np.ones(self.shape[0])
        np.multiply.at(product, self.row, factor)
        log_slope = np.zeros(self.shape)
        log_slope[self.row, self.parameter] = slope / factor
        return product, log_slope, curvature / factor

    def each(self, values: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Each entry's factor and its two derivatives."""
        powers = (values[:, None] ** _POWERS)[self.parameter]
        factor, slope, curvature = (self.polynomials @ powers[:, :, None])[:, :, 0].T
        alpha = powers[:, 1]
        outside = (np.abs(alpha) > self.reach).nonzero()[0]
        if outside.size:
            rate = np.where(alpha > 0, self.rate_up, self.rate_down)[outside]
            factor[outside] = exponential = np.exp(rate * alpha[outside])
            slope[outside], curvature[outside] = rate * exponential, rate**2 * exponential
        factor[factor == 0] = ALMOST_ZERO
        return factor, slope, curvature

    @cached_property
    def on_grid(self) -> NDArray:
        """Each entry's factor at each value of GRID."""
        return np.array([self.each(np.full(self.shape[1], alpha))[0] for alpha in GRID]).T


def even_response(alpha: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """A smooth |alpha| and its derivatives. A `histosys` (code 4p) adds alpha x odd part + this x even part."""
    inner = np.minimum(np.maximum(alpha, -1.0), 1.0)
    square = inner * inner
    value = square * (1.875 + square * (0.375 * square - 1.25)) + np.abs(alpha - inner)
    return value, inner * (3.75 + square * (2.25 * square - 5)), 3.75 + square * (11.25 * square - 15)
