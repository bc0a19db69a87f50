"""How modifiers depend on their parameters: pyhf's default interpolations, with two derivatives."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.inference.engine.products import GRID, Groups

# Stands in for a factor of exactly zero, so that dividing a product by one factor still gives the others.
ALMOST_ZERO = 1e-60
FREE_FACTOR = 0.0  # as `lo` and `hi`, it marks a factor that is the parameter itself; a normsys's are positive

_POWERS = np.arange(7)
_DIFFERENTIATE = np.diag(_POWERS[1:].astype(float), k=-1)  # coefficients @ this are those of the derivative
_DERIVATIVES = np.array([np.linalg.matrix_power(_DIFFERENTIATE, order) for order in range(3)])  # (orders, 7, 7)
# The value, slope and curvature of each power at +1, then at -1: (6, powers).
_POWERS_AT_ENDS = np.concatenate([_DERIVATIVES @ 1.0**_POWERS, _DERIVATIVES @ (-1.0) ** _POWERS])
# From those six numbers of a polynomial to its coefficients of the powers 1 to 6.
_MATCH_ENDS = np.linalg.inv(_POWERS_AT_ENDS[:, 1:])


class Factors:
    """Evaluates HistFactory's factors on whole samples.

    A `normsys` (pyhf's code 4) is hi^alpha above 1, lo^-alpha below -1, and between them the sixth-order polynomial
    that joins both smoothly. A free factor is the polynomial `alpha` everywhere.
    """

    def __init__(self, entries: ArrayLike, rows: int, parameters: int) -> None:
        """Take the entries as tuples of (row, parameter, lo, hi). A row is one sample of a stack."""
        row, parameter, lo, hi = np.array(entries, dtype=float).reshape(-1, 4).T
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

        self.by_row = Groups(self.row, rows)
        self.by_parameter = Groups(self.parameter, parameters)
        self.size = len(self.row)

    @property
    def is_lopsided(self) -> bool:
        return is_lopsided(self.rate_up, self.rate_down)

    def at(self, values: NDArray) -> "_FactorValues":
        return _FactorValues(self, values)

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

    @cached_property
    def on_grid(self) -> NDArray:
        """Each entry's factor at each value of GRID, as (entries, grid)."""
        values = GRID[:, None].repeat(self.shape[1], axis=1)
        return self.with_derivatives(values)[0]


class _FactorValues:
    """The `RowFactors` of `Factors`."""

    def __init__(self, factors: Factors, values: NDArray) -> None:
        self.factors = factors
        # Each is (entries, [toys]).
        self.entries, self.entry_slopes, self.entry_curvatures = factors.with_derivatives(values)
        self.value = factors.by_row.product(self.entries).T

    @cached_property
    def _log_slopes(self) -> NDArray:
        """F'/F for each row's product F and each parameter, as (rows, parameters)."""
        log_slopes = np.zeros(self.factors.shape)
        log_slopes[self.factors.row, self.factors.parameter] = self.entry_slopes / self.entries
        return log_slopes

    @cached_property
    def slopes(self) -> NDArray:
        return self._log_slopes * self.value[:, None]

    def _levers(self, weights: NDArray) -> NDArray:
        """Return what a unit of each entry's factor adds to the weighted sum, as (entries, [toys])."""
        return (weights * self.value).T[self.factors.row] / self.entries

    def gradient(self, weights: NDArray) -> NDArray:
        return self.factors.by_parameter.sum(self._levers(weights) * self.entry_slopes).T

    def hessian(self, weights: NDArray) -> NDArray:
        # For two different parameters, a product F has the second derivative F (F_i / F) (F_j / F).
        used = self.factors.by_parameter.filled
        if 2 * len(used) > self.factors.shape[1]:
            hessian = (self.slopes.T * weights) @ self._log_slopes
        else:  # as in a datacard, most of whose parameters have other kinds of factor
            hessian = np.zeros((self.factors.shape[1],) * 2)
            hessian[np.ix_(used, used)] = (self.slopes[:, used].T * weights) @ self._log_slopes[:, used]
        np.fill_diagonal(hessian, self.factors.by_parameter.sum(self._levers(weights) * self.entry_curvatures))
        return hessian

    def changes_on_grid(self, weights: NDArray) -> NDArray:
        changes = self.factors.on_grid - self.entries[:, None]
        return self.factors.by_parameter.sum(self._levers(weights)[:, None] * changes)


def is_lopsided(rate_up: NDArray, rate_down: NDArray) -> bool:
    """Return whether any factor exp(rate x alpha) has very different rates on its two sides."""
    return bool((abs(rate_up - rate_down) > abs(rate_up + rate_down) / 4).any())


class EvenResponse(NamedTuple):
    """A smooth |alpha| and its two derivatives, each in the shape of alpha."""

    value: NDArray
    slope: NDArray
    curvature: NDArray


def even_response(alpha: NDArray, sharpness: NDArray | float | None = None) -> EvenResponse:
    """Return a smooth |alpha|, which is exact beyond 1, or else beyond 1 / `sharpness`.

    A `histosys` (pyhf's code 4p) adds alpha x its odd part + this x its even part.
    """
    if sharpness is not None:
        value, slope, curvature = even_response(alpha * sharpness)
        return EvenResponse(value / sharpness, slope, curvature * sharpness)
    # Between -1 and 1 it is (15 alpha^2 - 10 alpha^4 + 3 alpha^6) / 8, which joins |alpha| with two derivatives.
    inner = np.minimum(np.maximum(alpha, -1.0), 1.0)
    square = inner * inner
    value = square * (1.875 + square * (0.375 * square - 1.25)) + np.abs(alpha - inner)
    slope = inner * (3.75 + square * (2.25 * square - 5))
    curvature = 3.75 + square * (11.25 * square - 15)
    return EvenResponse(value, slope, curvature)
