"""Combine's log-normal factors, and those of HistFactory that hardly differ from such.

A factor is hi^alpha for large alpha and lo^-alpha for large -alpha, and between them its logarithm is a polynomial.
That logarithm is alpha x an odd part + a smooth |alpha| x an even part. So all factors take one product of matrices.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.interpolation import even_response, is_lopsided
from analysis.inference.engine.products import GRID, Groups

# The smooth |alpha| is exact from 1 / the sharpness on.
COMBINE_SHARPNESS = 2.0
NORMSYS_SHARPNESS = 1.0


def normsys_departure(logs: NDArray) -> NDArray:
    """Return a bound on how far each normsys is from its log-normal, relatively. `logs` are ln lo and ln hi."""
    log_lo, log_hi = logs
    even = np.abs(log_hi + log_lo) / 2
    largest = np.abs(logs).max(axis=0)
    return 0.1 * even * largest + 1e-4 * largest**7


class LogNormals:
    """The log-normal factors of a model."""

    def __init__(
        self, row: NDArray, parameter: NDArray, logs: NDArray, rows: int, parameters: int, sharpness: float
    ) -> None:
        """Take each entry's row and parameter, and ln lo and ln hi as (2, entries). Entries may share both."""
        self.parameters = parameters
        self.sharpness = sharpness
        self.used, column = np.unique(parameter, return_inverse=True)
        log_lo, log_hi = logs
        self.parts = np.zeros((2, len(self.used), rows))
        self.odd, self.even = self.parts
        np.add.at(self.odd, (column, row), (log_hi - log_lo) / 2)
        np.add.at(self.even, (column, row), (log_hi + log_lo) / 2)
        self.size = rows + len(self.used)
        self.is_lopsided = is_lopsided(self.odd + self.even, self.odd - self.even)

    def at(self, values: NDArray) -> "_LogNormalValues":
        return _LogNormalValues(self, values)

    @cached_property
    def entries(self) -> tuple[NDArray, NDArray]:
        """The column and the row of each factor that is not always 1."""
        column, row = np.nonzero(self.parts.any(axis=0))
        return column, row

    @cached_property
    def by_parameter(self) -> Groups:
        """The `entries`, by the model's parameters."""
        return Groups(self.used[self.entries[0]], self.parameters)

    @cached_property
    def on_grid(self) -> NDArray:
        """The factor of each of the `entries` at each value of GRID, as (entries, grid)."""
        odd = self.odd[self.entries][:, None]
        even = self.even[self.entries][:, None]
        return np.exp(odd * GRID + even * even_response(GRID, self.sharpness).value)


class _LogNormalValues:
    """The `RowFactors` of log-normals."""

    def __init__(self, factors: LogNormals, values: NDArray) -> None:
        self.factors = factors
        self.alphas = values[..., factors.used]
        self.even = even_response(self.alphas, factors.sharpness)
        self.value = np.exp(self.alphas @ factors.odd + self.even.value @ factors.even)

    @cached_property
    def _log_slopes(self) -> NDArray:
        """The derivatives of the factors' logarithms, as (used parameters, rows)."""
        return self.factors.odd + self.even.slope[:, None] * self.factors.even

    @cached_property
    def slopes(self) -> NDArray:
        slopes = np.zeros((self.factors.parameters, len(self.value)))
        slopes[self.factors.used] = self._log_slopes * self.value
        return slopes.T

    def gradient(self, weights: NDArray) -> NDArray:
        factors = self.factors
        weighted = weights * self.value
        gradient = np.zeros((*weights.shape[:-1], factors.parameters))
        gradient[..., factors.used] = weighted @ factors.odd.T + self.even.slope * (weighted @ factors.even.T)
        return gradient

    def hessian(self, weights: NDArray) -> NDArray:
        factors = self.factors
        weighted = weights * self.value
        # (exp L)'' = exp L x (L' L' + L'')
        block = (self._log_slopes * weighted) @ self._log_slopes.T
        block += np.diag(self.even.curvature * (factors.even @ weighted))
        hessian = np.zeros((factors.parameters, factors.parameters))
        hessian[np.ix_(factors.used, factors.used)] = block
        return hessian

    def changes_on_grid(self, weights: NDArray) -> NDArray:
        factors = self.factors
        column, row = factors.entries
        now = np.exp(
            self.alphas[column] * factors.odd[column, row] + self.even.value[column] * factors.even[column, row]
        )
        levers = (weights * self.value)[row] / now
        return factors.by_parameter.sum(levers[:, None] * (factors.on_grid - now[:, None]))
