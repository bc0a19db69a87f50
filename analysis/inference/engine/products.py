"""What every kind of factor on whole samples provides, and the product of several kinds.

A row is one sample of a stack. Values and weights may have a leading axis of toys, and then so has the gradient.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

GRID = np.linspace(-3, 3, 41)  # where a nuisance parameter is tried for a second minimum


class RowFactors(Protocol):
    """The factor on each row, at given values of the parameters. The methods differentiate sum(weights x value)."""

    value: NDArray  # ([toys], rows)

    @property
    def slopes(self) -> NDArray:
        """The derivatives of `value` in a single fit, as (rows, parameters)."""

    def gradient(self, weights: NDArray) -> NDArray:
        """Return the first derivatives, as ([toys], parameters)."""

    def hessian(self, weights: NDArray) -> NDArray:
        """Return the second derivatives in a single fit, as (parameters, parameters)."""

    def changes_on_grid(self, weights: NDArray) -> NDArray | float:
        """Return the change with one parameter moved to each value of GRID, as (parameters, grid)."""


class FactorKind(Protocol):
    """All factors of one kind in a model."""

    @property
    def size(self) -> int:
        """About how many numbers it takes to evaluate them."""

    @property
    def is_lopsided(self) -> bool:
        """Whether a nuisance parameter might move a factor the same way on both sides."""

    def at(self, values: NDArray) -> RowFactors:
        """Return the factors at these values of the parameters, which are ([toys], parameters)."""


class Product:
    """The product of several kinds of `RowFactors`. It never divides by one, so they may be zero."""

    def __init__(self, kinds: Sequence[RowFactors]) -> None:
        self.kinds = kinds
        self.value = self._without()

    def _without(self, *left_out: RowFactors) -> NDArray:
        values = [kind.value for kind in self.kinds if kind not in left_out]
        return math.prod(values, start=np.ones(1))

    @cached_property
    def slopes(self) -> NDArray:
        return _sum(self._without(kind)[:, None] * kind.slopes for kind in self.kinds)

    def gradient(self, weights: NDArray) -> NDArray:
        return _sum(kind.gradient(weights * self._without(kind)) for kind in self.kinds)

    def hessian(self, weights: NDArray) -> NDArray:
        # (f g)'' = f'' g + f g'' + 2 f' g'
        hessian = _sum(kind.hessian(weights * self._without(kind)) for kind in self.kinds)
        for position, first in enumerate(self.kinds[:-1]):
            used = np.flatnonzero(first.slopes.any(axis=0))  # the parameters that this kind depends on
            for second in self.kinds[position + 1 :]:
                mixed = (first.slopes[:, used].T * weights * self._without(first, second)) @ second.slopes
                hessian[used] += mixed
                hessian[:, used] += mixed.T
        return hessian

    def changes_on_grid(self, weights: NDArray) -> NDArray | float:
        return sum(kind.changes_on_grid(weights * self._without(kind)) for kind in self.kinds)


def _sum(arrays: Iterable[NDArray]) -> NDArray:
    return reduce(np.add, arrays)


class Groups:
    """Adds or multiplies the entries that belong together. Each entry has the number of its group."""

    def __init__(self, group_of_entry: NDArray, groups: int) -> None:
        self.groups = groups
        order = np.argsort(group_of_entry, kind="stable")
        ordered = group_of_entry[order]
        self.order = slice(None) if (ordered == group_of_entry).all() else order
        is_first = np.ones(len(ordered), dtype=bool)
        is_first[1:] = ordered[1:] != ordered[:-1]
        self.starts = is_first.nonzero()[0]
        self.filled = ordered[self.starts]

    def sum(self, entries: NDArray) -> NDArray:
        """Return the sum of each group: from (entries, ...) to (groups, ...)."""
        total = np.zeros((self.groups, *entries.shape[1:]))
        total[self.filled] = np.add.reduceat(entries[self.order], self.starts)
        return total

    def product(self, entries: NDArray) -> NDArray:
        """Return the product of each group: from (entries, ...) to (groups, ...)."""
        product = np.ones((self.groups, *entries.shape[1:]))
        product[self.filled] = np.multiply.reduceat(entries[self.order], self.starts)
        return product
