"""Combine's MC error of a whole bin, which follows the factors of its samples.

The error is sqrt(sum over samples of factor^2 x variance). The bin expects its total plus that error times the bin's
own parameter, which has a unit Gaussian constraint. So in these bins, the error is the part that gamma scales.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class PooledErrors:
    """The MC variances of the samples of some neighbouring channels. They are 0 in a bin that has no pooled error."""

    rows: slice
    bins: slice
    variances: NDArray  # (samples, bins)

    def at(self, factors: NDArray) -> "PooledError":
        """Return the errors for the factors of all rows of the model, which are ([toys], rows)."""
        return PooledError(self, factors[..., self.rows])


def joined_pools(pools: Iterable[PooledErrors], most_bins: int) -> tuple[PooledErrors, ...]:
    """Return the pools with those of neighbouring channels joined, since a few large arrays are faster than many."""
    joined: list[PooledErrors] = []
    for pool in pools:
        if not joined or joined[-1].bins.stop != pool.bins.start or pool.bins.stop - joined[-1].bins.start > most_bins:
            joined.append(pool)
            continue
        last = joined.pop()
        new_rows = pool.rows.stop - last.rows.stop
        samples, bins = pool.variances.shape
        variances = np.pad(last.variances, [(0, new_rows), (0, bins)])
        variances[-samples:, -bins:] = pool.variances
        joined.append(
            PooledErrors(slice(last.rows.start, pool.rows.stop), slice(last.bins.start, pool.bins.stop), variances)
        )
    return tuple(joined)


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

    def slopes_within(self, rows: slice, bins: slice) -> NDArray:
        """Return the `slopes` of some of the model's rows and bins."""
        own_rows = slice(rows.start - self.rows.start, rows.stop - self.rows.start)
        own_bins = slice(bins.start - self.bins.start, bins.stop - self.bins.start)
        return self.slopes[own_rows, own_bins]

    def gradient(self, weight: NDArray) -> NDArray:
        """Return the derivatives of the sum of weight x error, as ([toys], samples)."""
        return self.factors * ((weight * self.inverse) @ self.variances.T)

    def times_hessian(self, matrix: NDArray, weight: NDArray) -> NDArray:
        """Return a matrix of (..., samples) times the second derivatives of that sum in a single fit."""
        scaled = weight * self.inverse
        return matrix * (self.variances @ scaled) - (matrix @ self.slopes * scaled) @ self.slopes.T
