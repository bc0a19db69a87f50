"""A HistFactory model as arrays.

The yield of a sample in a bin is

    (product of the sample's factors) x (nominal + sum of shape shifts) x (the bin's own factor, if it carries one).

`parameters` are fitted by Newton's method. `bin_factors`, one for each bin, have a closed-form optimum.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError, suggestion
from analysis.inference.engine.interpolation import Factors


class Parameters(NamedTuple):
    """Parameters with their constraints. A fixed one has equal bounds and no constraint."""

    start: NDArray
    lower: NDArray
    upper: NDArray
    centre: NDArray  # the auxiliary measurement, in units of the parameter
    precision: NDArray  # 1 / sigma^2 of a Gaussian constraint, else 0
    events: NDArray  # the expected count of a Poisson constraint at a value of 1, else 0

    @property
    def floating(self) -> NDArray:
        return self.lower < self.upper

    @property
    def width(self) -> NDArray:
        """The uncertainty before the fit; 0 without a constraint."""
        information = self.precision + self.events
        return np.divide(1, np.sqrt(information), out=np.zeros_like(information), where=information > 0)

    @property
    def nominal(self) -> NDArray:
        return np.clip(np.where(self.width > 0, self.centre, self.start), self.lower, self.upper)

    def holding(self, held: NDArray, values: NDArray) -> "Parameters":
        return self._replace(lower=np.where(held, values, self.lower), upper=np.where(held, values, self.upper))


class Data(NamedTuple):
    """The counts and the auxiliary measurements."""

    counts: NDArray
    centres: NDArray
    bin_centres: NDArray

    def of_toys(self, rows: NDArray | slice | int) -> "Data":
        """Some of many data sets. A single one serves every row."""
        return self if self.counts.ndim == 1 else Data(*(part[rows] for part in self))


@dataclass(frozen=True)
class Stack:
    """Samples over a run of bins in one channel, which either all carry the bins' own factors or all do not."""

    samples: list[str]
    rows: slice  # of the model's factors
    bins: slice
    scaled: bool
    nominal: NDArray  # (samples, bins)
    shape_parameters: NDArray  # (shapes,)
    shifts: NDArray  # (2, shapes, samples, bins): the odd and the even part of each variation

    @property
    def shift_rows(self) -> NDArray:
        return self.shifts.reshape(-1, self.shifts.shape[-1])


@dataclass(frozen=True)
class FitModel:
    channels: dict[str, slice]
    stacks: list[Stack]
    factors: Factors
    names: list[str]
    interpolated: NDArray  # marks the parameters of normsys and histosys modifiers
    per_bin: NDArray  # marks the parameters that are further factors of single bins
    parameters: Parameters
    bin_factors: Parameters
    poi: int
    counts: NDArray

    @property
    def data(self) -> Data:
        return Data(self.counts, self.parameters.centre, self.bin_factors.centre)

    @cached_property
    def may_have_several_minima(self) -> bool:
        """Whether a bin has two factors, or a variation might move a yield the same way on both sides."""
        up, down = self.factors.rate_up, self.factors.rate_down
        lopsided_rates = (abs(up - down) > abs(up + down) / 4).any()
        return any(stack.shape_parameters.size for stack in self.stacks) or bool(lopsided_rates or self.per_bin.any())

    @cached_property
    def further_factors(self) -> dict[int, list[int]]:
        """By bin, the parameters that are factors of that bin alone."""
        own, found = self.per_bin[self.factors.parameter], defaultdict(set)
        bin_of_row = np.concatenate([np.full(len(stack.samples), stack.bins.start) for stack in self.stacks])
        for index, parameter in zip(bin_of_row[self.factors.row[own]], self.factors.parameter[own], strict=True):
            found[int(index)].add(int(parameter))
        return {index: sorted(parameters) for index, parameters in found.items()}

    @cached_property
    def numbers_in_a_fit(self) -> int:
        """About how many numbers one of many simultaneous fits adds to the largest arrays."""
        shifts = sum(len(stack.shift_rows) for stack in self.stacks)
        return 8 * (len(self.counts) + len(self.factors.row) + 4 * len(self.names)) + shifts

    @cached_property
    def numbers_in_shapes(self) -> int:
        return sum(stack.shifts.size for stack in self.stacks)

    @cached_property
    def is_costly(self) -> bool:
        """Whether a limit from toys would take minutes. A fit's steps grow with the parameters, so this is its work."""
        return len(self.names) * (len(self.counts) + len(self.factors.row) + self.numbers_in_shapes / 30) > 1e5

    def with_mu(self, values: NDArray, mu: float | NDArray) -> NDArray:
        changed = values.copy()
        changed[..., self.poi] = mu
        return changed

    def bounds(self, lowest_mu: float, highest_mu: float) -> tuple[NDArray, NDArray]:
        return self.with_mu(self.parameters.lower, lowest_mu), self.with_mu(self.parameters.upper, highest_mu)

    def with_mu_between(self, lowest: float, highest: float) -> "FitModel":
        lower, upper = self.bounds(lowest, highest)
        return replace(self, parameters=self.parameters._replace(lower=lower, upper=upper))

    def index_of(self, name: str) -> int:
        known = [each for each, per_bin in zip(self.names, self.per_bin, strict=True) if not per_bin]
        if name not in known:
            raise AnalysisError(f"the fit has no parameter {name!r}{suggestion(name, known)}")
        return self.names.index(name)

    def describe_bin(self, index: int) -> str:
        name, bins = next((name, bins) for name, bins in self.channels.items() if index < bins.stop)
        return f"channel {name!r}, bin {index - bins.start}"
