"""How modifiers depend on their parameters: pyhf's default interpolations, with two derivatives."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Stands in for a factor of exactly zero, so that dividing a product by one factor still gives the others.
ALMOST_ZERO = 1e-60
GRID = np.linspace(-3, 3, 41)  # where a nuisance parameter is tried for a second minimum

FREE_FACTOR = 0.0  # as `lo` and `hi`, it marks a factor that is the parameter itself; a normsys's are positive

_POWERS = np.arange(7)
_DIFFERENTIATE = np.diag(_POWERS[1:].astype(float), k=-1)  # coefficients @ this are those of the derivative
_DERIVATIVES = np.array([np.linalg.matrix_power(_DIFFERENTIATE, order) for order in range(3)])  # (orders, 7, 7)
# The value, slope and curvature of each power at +1, then at -1: (6, powers).
_POWERS_AT_ENDS = np.concatenate([_DERIVATIVES @ 1.0**_POWERS, _DERIVATIVES @ (-1.0) ** _POWERS])
# From those six numbers of a polynomial to its coefficients of the powers 1 to 6.
_MATCH_ENDS = np.linalg.inv(_POWERS_AT_ENDS[:, 1:])


class Factors:
    """Evaluates the factors that multiply whole samples. Its entries must come in the order of their rows.

    A `normsys` (pyhf's code 4) is hi^alpha above 1, lo^-alpha below -1, and between them the sixth-order polynomial
    that joins both smoothly. A free factor is the polynomial `alpha` everywhere.
    """

    def __init__(self, entries: Sequence[tuple[int, int, float, float]], rows: int, parameters: int) -> None:
        """Take the entries as tuples of (row, parameter, lo, hi). A row is one sample of a stack."""
        row, parameter, lo, hi = np.array(entries, dtype=float).T
        self.row = row.astype(np.intp)
        self.parameter = parameter.astype(np.intp)
        self.shape = (rows, parameters)
        is_free = hi == FREE_FACTOR
        self.reach = np.where(is_free, np.inf, 1.0)  # the |alpha| up to which the polynomial holds
        # Beyond it the factor is exp(rate x alpha). Adding `is_free` gives free factors a rate of ln 1 = 0.
        self.rate_up = np.log(hi + is_free)
        self.rate_down = -np.log(lo + is_free)

        # The constant term is 1. The others match the exponentials' value, slope and curvature at both ends.
        at_plus_one = [hi - 1, hi * self.rate_up, hi * self.rate_up**2]
        at_minus_one = [lo - 1, lo * self.rate_down, lo * self.rate_down**2]
        coefficients = np.ones((len(row), len(_POWERS)))
        coefficients[:, 1:] = (_MATCH_ENDS @ np.array(at_plus_one + at_minus_one)).T
        coefficients[is_free] = _POWERS == 1
        self.polynomials = (coefficients @ _DERIVATIVES).transpose(1, 0, 2).copy()  # (entries, orders, powers)

        self._rows, self._row_starts = _runs(self.row)
        self._by_parameter = np.argsort(self.parameter, kind="stable")
        self._parameters, self._parameter_starts = _runs(self.parameter[self._by_parameter])

    def with_derivatives(self, values: NDArray) -> NDArray:
        """Return each entry's factor, slope and curvature: (3, entries), or (3, entries, toys) for values of toys."""
        alphas = values.reshape(-1, self.shape[1]).T  # (parameters, toys)
        toys = alphas.shape[1]
        powers = np.empty((len(_POWERS), *alphas.shape))
        powers[0] = 1.0
        powers[1] = alphas
        powers[2] = alphas * alphas
        powers[3:5] = powers[1:3] * powers[2]
        powers[5:] = powers[3:5] * powers[2]
        powers = powers.take(self.parameter, axis=1)  # (powers, entries, toys)
        result = np.empty((3, *powers.shape[1:]))
        np.matmul(self.polynomials, powers.swapaxes(0, 1), out=result.swapaxes(0, 1))

        factor, slope, curvature = result.reshape(3, -1)  # flat views, which write into the result
        outside = np.flatnonzero(np.abs(powers[1]) > self.reach[:, None])
        if outside.size:
            alpha = powers[1].take(outside)
            entry = outside // toys
            rate = np.where(alpha > 0, self.rate_up[entry], self.rate_down[entry])
            exponential = np.exp(rate * alpha)
            factor[outside] = exponential
            slope[outside] = rate * exponential
            curvature[outside] = rate**2 * exponential
        factor[factor == 0] = ALMOST_ZERO
        return result.reshape(3, -1, *values.shape[:-1])

    def product_by_row(self, entries: NDArray) -> NDArray:
        """Return the product over each row's entries: from (entries, [toys]) to ([toys], rows)."""
        product = np.ones((self.shape[0], *entries.shape[1:]))
        product[self._rows] = np.multiply.reduceat(entries, self._row_starts)
        return product.T

    def sum_by_parameter(self, entries: NDArray) -> NDArray:
        """Return the sum over each parameter's entries: from (entries, [toys]) to ([toys], parameters)."""
        total = np.zeros((self.shape[1], *entries.shape[1:]))
        total[self._parameters] = np.add.reduceat(entries[self._by_parameter], self._parameter_starts)
        return total.T

    @cached_property
    def on_grid(self) -> NDArray:
        """Each entry's factor at each value of GRID, as (entries, grid)."""
        values = GRID[:, None].repeat(self.shape[1], axis=1)
        return self.with_derivatives(values)[0]


def _runs(ordered: NDArray) -> tuple[NDArray, NDArray]:
    """Return the distinct values of a sorted array, and the index at which each begins."""
    is_new = np.concatenate([[True], ordered[1:] != ordered[:-1]])
    starts = is_new.nonzero()[0]
    return ordered[starts], starts


class EvenResponse(NamedTuple):
    """A smooth |alpha| and its two derivatives, each in the shape of alpha."""

    value: NDArray
    slope: NDArray
    curvature: NDArray


def even_response(alpha: NDArray) -> EvenResponse:
    """Return a smooth |alpha|. A `histosys` (pyhf's code 4p) adds alpha x its odd part + this x its even part."""
    # Between -1 and 1 it is (15 alpha^2 - 10 alpha^4 + 3 alpha^6) / 8, which joins |alpha| with two derivatives.
    inner = np.minimum(np.maximum(alpha, -1.0), 1.0)
    square = inner * inner
    value = square * (1.875 + square * (0.375 * square - 1.25)) + np.abs(alpha - inner)
    slope = inner * (3.75 + square * (2.25 * square - 5))
    curvature = 3.75 + square * (11.25 * square - 15)
    return EvenResponse(value, slope, curvature)
