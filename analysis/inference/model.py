"""A HistFactory model as arrays.

The yield of a sample in a bin is

    (product of the sample's factors) x (nominal + sum of shape shifts) x (the bin's own factor, if it carries one).

`parameters` are fitted by Newton's method. `bin_factors`, one for each bin, have a closed-form optimum.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.inference.interpolation import Factors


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


class Data(NamedTuple):
    """The counts and the auxiliary measurements."""

    counts: NDArray
    centres: NDArray
    bin_centres: NDArray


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
        """Whether a variation might move a yield the same way on both sides; log-symmetric rates cannot."""
        up, down = self.factors.rate_up, self.factors.rate_down
        return any(stack.shape_parameters.size for stack in self.stacks) or bool(
            (abs(up - down) > abs(up + down) / 4).any()
        )

    def with_mu(self, values: NDArray, mu: float) -> NDArray:
        changed = values.copy()
        changed[self.poi] = mu
        return changed

    def bounds(self, lowest_mu: float, highest_mu: float) -> tuple[NDArray, NDArray]:
        return self.with_mu(self.parameters.lower, lowest_mu), self.with_mu(self.parameters.upper, highest_mu)

    def describe_bin(self, index: int) -> str:
        name, bins = next((name, bins) for name, bins in self.channels.items() if index < bins.stop)
        return f"channel {name!r}, bin {index - bins.start}"
