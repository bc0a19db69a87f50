"""A binned model as arrays.

The yield of a sample in a bin is

    (product of the sample's factors) x (nominal + sum of shape shifts) x (the bin's own factor, if it carries one).

`parameters` are fitted by Newton's method. `bin_factors`, one for each bin, have a closed-form optimum.
Models from datacards also have the templates of `morphing` and the MC errors of `pooled_errors`.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError, suggestion
from analysis.inference.engine.interpolation import Factors
from analysis.inference.engine.pooled_errors import PooledErrors
from analysis.inference.engine.products import FactorKind

if TYPE_CHECKING:
    from analysis.inference.engine.bundles import Bundle


class Parameters(NamedTuple):
    """Parameters with their constraints, one in each position of the arrays.

    A fixed one has equal bounds and no constraint.
    """

    start: NDArray
    lower: NDArray
    upper: NDArray
    centre: NDArray  # the auxiliary measurement, in units of the parameter
    precision: NDArray  # 1 / sigma^2 of a Gaussian constraint, else 0
    events: NDArray  # the expected count of a Poisson constraint at a value of 1, else 0
    skew: NDArray  # a Gaussian has the width sigma (1 + skew) above its centre, and sigma (1 - skew) below

    @property
    def floating(self) -> NDArray:
        """A mask of the parameters that a fit may move."""
        return self.lower < self.upper

    @property
    def information(self) -> NDArray:
        """1 / sigma^2 of either kind of constraint. The variance of a count grows with its centre."""
        return self.precision + self.events / np.maximum(self.centre, 1.0)

    @property
    def width(self) -> NDArray:
        """The uncertainty before the fit; 0 without a constraint."""
        information = self.information
        return np.divide(1, np.sqrt(information), out=np.zeros_like(information), where=information > 0)

    @property
    def nominal(self) -> NDArray:
        """The values before the fit: the centre of a constraint, or else the start."""
        values = np.where(self.width > 0, self.centre, self.start)
        return np.clip(values, self.lower, self.upper)

    @property
    def unconstrained(self) -> NDArray:
        """A mask of the floating parameters that only the data confine, such as free normalisations."""
        return self.floating & (self.width == 0)

    def is_inside(self, values: NDArray) -> NDArray:
        """Return a mask of the values that lie at neither of their bounds."""
        return (values > self.lower) & (values < self.upper)

    def holding(self, held: NDArray, values: NDArray) -> "Parameters":
        """Return the parameters with both bounds of those in the mask `held` at their `values`."""
        lower = np.where(held, values, self.lower)
        upper = np.where(held, values, self.upper)
        return self._replace(lower=lower, upper=upper)


class Data(NamedTuple):
    """The counts and the auxiliary measurements."""

    counts: NDArray  # ([toys], bins)
    centres: NDArray  # ([toys], parameters)
    bin_centres: NDArray  # ([toys], bins): the auxiliary measurements of the bins' own factors

    def of_toys(self, rows: NDArray | slice | int) -> "Data":
        """Return the data of some of the toys. Data without an axis of toys serve every row."""
        if self.counts.ndim == 1:
            return self
        return Data(self.counts[rows], self.centres[rows], self.bin_centres[rows])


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
        """The shifts as a matrix of (2 x shapes x samples, bins)."""
        return self.shifts.reshape(-1, self.shifts.shape[-1])

    @property
    def numbers_in_a_fit(self) -> int:
        """About how many numbers it adds to the largest arrays of a fit."""
        return len(self.shift_rows)


@dataclass(frozen=True)
class FitModel:
    """All that a fit needs. The bins of all channels lie end to end, and `channels` says where each one's are."""

    channels: dict[str, slice]
    linear_stacks: list[Stack]  # those that are in no bundle
    factors: Factors
    names: list[str]  # of the parameters
    interpolated: NDArray  # marks the parameters of normsys and histosys modifiers
    per_bin: NDArray  # marks the parameters that are further factors of single bins
    parameters: Parameters
    bin_factors: Parameters
    poi: int  # the index of the parameter of interest, which is called mu throughout
    counts: NDArray  # (bins,)
    other_factors: tuple[FactorKind, ...] = ()  # formulas and log-normals
    bundles: tuple["Bundle", ...] = ()
    pooled_errors: tuple[PooledErrors, ...] = ()
    # The range of a parameter of interest that occurs only in formulas. None for a signal strength.
    poi_range: tuple[float, float] | None = None
    pois: tuple[int, ...] = ()  # the indices of all parameters of interest
    in_formulas: frozenset[int] = frozenset()  # those of the parameters that some formula uses

    @property
    def floating_pois(self) -> list[int]:
        """The indices of the parameters of interest that are not fixed."""
        return [index for index in self.pois if self.parameters.floating[index]]

    # The slope of each empty bin's term where it expects less than nothing. -inf forbids that, as does None in all.
    slopes_below_zero: NDArray | None = None

    @cached_property
    def least_slopes(self) -> NDArray | None:
        """The `slopes_below_zero`, if mu may be negative. Toys and limits need expectations that can be counted."""
        return self.slopes_below_zero if self.mu_range[0] < 0 else None

    @cached_property
    def stacks(self) -> list[Stack]:
        """All stacks, in the order of their rows."""
        bundled = [stack for bundle in self.bundles for stack in bundle.stacks]
        return sorted([*self.linear_stacks, *bundled], key=lambda stack: stack.rows.start)

    @cached_property
    def factor_kinds(self) -> list[FactorKind]:
        """The kinds of factor whose product multiplies each sample."""
        kinds: list[FactorKind] = [self.factors, *self.other_factors]
        return [kind for kind in kinds if kind.size]

    @cached_property
    def numbers_in_factors(self) -> int:
        """About how many numbers it takes to evaluate all factors."""
        return sum(kind.size for kind in self.factor_kinds)

    @property
    def data(self) -> Data:
        """The observed counts and auxiliary measurements."""
        return Data(self.counts, self.parameters.centre, self.bin_factors.centre)

    @cached_property
    def may_have_several_minima(self) -> bool:
        """Whether a bin has two factors, or a variation might move a yield the same way on both sides."""
        is_lopsided = any(kind.is_lopsided for kind in self.factor_kinds)
        has_shapes = any(stack.shape_parameters.size for stack in self.stacks)
        return bool(has_shapes or is_lopsided or self.per_bin.any())

    @cached_property
    def further_factors(self) -> dict[int, list[int]]:
        """By bin, the parameters that are factors of that bin alone."""
        bin_of_row = []  # a stack with such a factor has only one bin
        for stack in self.stacks:
            bin_of_row += [stack.bins.start] * len(stack.samples)
        parameters_by_bin = defaultdict(set)
        for entry in np.flatnonzero(self.per_bin[self.factors.parameter]):
            index = bin_of_row[self.factors.row[entry]]
            parameters_by_bin[index].add(int(self.factors.parameter[entry]))
        return {index: sorted(parameters) for index, parameters in parameters_by_bin.items()}

    @cached_property
    def numbers_in_a_fit(self) -> int:
        """About how many numbers one of many simultaneous fits adds to the largest arrays."""
        in_stacks = sum(stack.numbers_in_a_fit for stack in self.linear_stacks)
        in_stacks += sum(bundle.numbers_in_a_fit for bundle in self.bundles)
        return 8 * (len(self.counts) + self.numbers_in_factors + 4 * len(self.names)) + in_stacks

    @cached_property
    def numbers_in_shapes(self) -> int:
        """How many numbers all shape variations hold."""
        return sum(stack.shifts.size for stack in self.stacks)

    @cached_property
    def work_of_a_fit(self) -> float:
        """A measure of the time that a toy's fit takes. Its steps grow in number with the parameters."""
        work_of_a_step = len(self.counts) + self.numbers_in_factors + self.numbers_in_shapes / 30
        return len(self.names) * work_of_a_step

    @property
    def is_costly(self) -> bool:
        """Whether the toys that a small model gets would take minutes."""
        return self.work_of_a_fit > 1e5

    @property
    def mu_range(self) -> tuple[float, float]:
        """The lower and the upper bound of the parameter of interest."""
        return self.parameters.lower[self.poi], self.parameters.upper[self.poi]

    def with_mu(self, values: NDArray, mu: float | NDArray) -> NDArray:
        """Return a copy of an array over the parameters, with `mu` in the place of the parameter of interest."""
        changed = values.copy()
        changed[..., self.poi] = mu
        return changed

    def bounds(self, lowest_mu: float, highest_mu: float) -> tuple[NDArray, NDArray]:
        """Return the lower and the upper bounds of all parameters, with this range for mu."""
        return self.with_mu(self.parameters.lower, lowest_mu), self.with_mu(self.parameters.upper, highest_mu)

    def with_mu_between(self, lowest: float, highest: float) -> "FitModel":
        """Return the model with this range for mu."""
        lower, upper = self.bounds(lowest, highest)
        return replace(self, parameters=self.parameters._replace(lower=lower, upper=upper))

    def index_of(self, name: str) -> int:
        """Return the index of a parameter, or raise if it is unknown or the factor of a single bin."""
        known = [self.names[index] for index in np.flatnonzero(~self.per_bin)]
        if name not in known:
            raise AnalysisError(f"the fit has no parameter {name!r}{suggestion(name, known)}")
        return self.names.index(name)

    def describe_bin(self, index: int) -> str:
        """Return the channel of one of the model's bins and its number there, as words for a message."""
        for name, bins in self.channels.items():
            if index < bins.stop:
                return f"channel {name!r}, bin {index - bins.start}"
        raise IndexError(f"the model has no bin {index}")
