"""Combine's MC error of a whole bin, which follows the factors of its samples.

The error is sqrt(sum over samples of factor^2 x variance). The bin expects its total plus that error times the bin's
own parameter, which has a unit Gaussian constraint. So in these bins, the error is the part that gamma scales.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class PooledErrors:
    """The MC variances of all samples of one channel. They are 0 in a bin that has no pooled error."""

    rows: slice
    bins: slice
    variances: NDArray  # (samples, bins)

    def at(self, factors: NDArray) -> "PooledError":
        """Return the errors for the factors of all rows of the model, which are ([toys], rows)."""
        return PooledError(self, factors[..., self.rows])


class PooledError:
    """Holds each bin's `error` for given factors, as ([toys], bins), and gives its derivatives by those factors."""

    def __init__(self, pool: PooledErrors, factors: NDArray) -> None:
        self.rows, self.bins, self.variances = pool.rows, pool.bins, pool.variances
        self.factors = factors
        self.error = np.sqrt((factors * factors) @ pool.variances)
        self.inverse = 1 / np.where(self.error > 0, self.error, np.inf)

    @cached_property
    def slopes(self) -> NDArray:
        """The derivatives in a single fit, as (samples, bins). Times its factor, each is a sample's share."""
        return self.factors[:, None] * self.variances * self.inverse

    def gradient(self, weight: NDArray) -> NDArray:
        """Return the derivatives of the sum of weight x error, as ([toys], samples)."""
        return self.factors * ((weight * self.inverse) @ self.variances.T)

    def hessian(self, weight: NDArray) -> NDArray:
        """Return the second derivatives of that sum in a single fit, as (samples, samples)."""
        scaled = weight * self.inverse
        return np.diag(self.variances @ scaled) - (self.slopes * scaled) @ self.slopes.T
