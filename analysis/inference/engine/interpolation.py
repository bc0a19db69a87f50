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

    Each entry is (row, parameter, lo, hi), in the order of rows.
    A `normsys` (code 4) is hi^alpha above 1, lo^-alpha below -1, and between them the sixth-order polynomial that
    joins both smoothly. With lo = hi = 0 the factor is the parameter itself.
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
        self._rows, self._row_starts = _runs(self.row)
        self._by_parameter = np.argsort(self.parameter, kind="stable")
        self._parameters, self._parameter_starts = _runs(self.parameter[self._by_parameter])

    def each(self, values: NDArray) -> NDArray:
        """Each entry's factor and its two derivatives: (3, entries), or (3, entries, toys) for values of each toy."""
        columns = values.reshape(-1, self.shape[1]).T
        powers = np.empty((7, *columns.shape))
        powers[0], powers[1], powers[2] = 1.0, columns, columns * columns
        powers[3:5] = powers[1:3] * powers[2]
        powers[5:] = powers[3:5] * powers[2]
        powers = powers.take(self.parameter, axis=1)
        result = np.empty((3, *powers.shape[1:]))
        np.matmul(self.polynomials, powers.swapaxes(0, 1), out=result.swapaxes(0, 1))
        factor, slope, curvature = result.reshape(3, -1)
        outside = np.flatnonzero(np.abs(powers[1]) > self.reach[:, None])
        if outside.size:
            alpha, entry = powers[1].take(outside), outside // columns.shape[1]
            rate = np.where(alpha > 0, self.rate_up[entry], self.rate_down[entry])
            factor[outside] = exponential = np.exp(rate * alpha)
            slope[outside], curvature[outside] = rate * exponential, rate**2 * exponential
        factor[factor == 0] = ALMOST_ZERO
        return result.reshape(3, -1, *values.shape[:-1])

    def product_by_row(self, entries: NDArray) -> NDArray:
        product = np.ones((self.shape[0], *entries.shape[1:]))
        product[self._rows] = np.multiply.reduceat(entries, self._row_starts)
        return product.T

    def sum_by_parameter(self, entries: NDArray) -> NDArray:
        total = np.zeros((self.shape[1], *entries.shape[1:]))
        total[self._parameters] = np.add.reduceat(entries[self._by_parameter], self._parameter_starts)
        return total.T

    @cached_property
    def on_grid(self) -> NDArray:
        """Each entry's factor at each value of GRID."""
        return self.each(GRID[:, None].repeat(self.shape[1], axis=1))[0]


def _runs(ordered: NDArray) -> tuple[NDArray, NDArray]:
    """The distinct values, and where each begins."""
    starts = np.concatenate([[True], ordered[1:] != ordered[:-1]]).nonzero()[0]
    return ordered[starts], starts


def even_response(alpha: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """A smooth |alpha| and its derivatives. A `histosys` (code 4p) adds alpha x odd part + this x even part."""
    inner = np.minimum(np.maximum(alpha, -1.0), 1.0)
    square = inner * inner
    value = square * (1.875 + square * (0.375 * square - 1.25)) + np.abs(alpha - inner)
    return value, inner * (3.75 + square * (2.25 * square - 5)), 3.75 + square * (11.25 * square - 15)
