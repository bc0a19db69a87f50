"""Combine's templates, which are not linear in their shape variations, and their derivatives.

A sample's template is made in four steps:

1. The shifts of its shapes are added, as in a `Stack`: to its yields, or for shapeN to their logarithms.
2. The sum is cut off at a floor just above zero, or for shapeN exponentiated.
3. The result is scaled back to the nominal total, if the stack has `totals`.
4. In some cells, that is bins of single samples, a parameter of the MC statistics scales or shifts it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.interpolation import EvenResponse, even_response
from analysis.inference.engine.model import Stack
from analysis.inference.engine.products import GRID

FLOOR = 1e-9  # Combine's least yield of a sample in a bin; relative to its total, if that is kept
# A fit cannot settle on the corner of the cut. So that is rounded off, over this share of a cell's largest shift.
ROUNDING = 0.02


class Cells(NamedTuple):
    """The cells that have a parameter. It is a factor where `error` is 0, and else adds that error times itself."""

    parameter: NDArray
    sample: NDArray
    bin: NDArray
    error: NDArray


@dataclass(frozen=True)
class MorphedStack(Stack):
    """Samples of one channel that Combine's interpolation morphs.

    Attributes:
        sharpness: Of each shape's smooth |alpha|, which is exact from 1 / sharpness on. None if all have 1.
        is_logarithmic: Whether the shifts are those of the yields' logarithms.
        totals: What each sample adds up to, as (samples, 1). None if they are left as the cut makes them.
        cells: Its parameters of single cells.
    """

    sharpness: NDArray | None
    is_logarithmic: bool
    totals: NDArray | None
    cells: Cells

    @cached_property
    def shift_matrix(self) -> NDArray:
        """The shifts as a matrix of (2 x shapes, samples x bins)."""
        return self.shifts.reshape(-1, self.nominal.size)

    @cached_property
    def floor(self) -> NDArray | float:
        """The least yield of each sample."""
        return FLOOR if self.totals is None else FLOOR * self.totals

    @cached_property
    def rounding(self) -> NDArray:
        """How far above the floor the corner of the cut reaches in each cell."""
        largest_shift = np.abs(self.shifts).sum(axis=0).max(axis=0, initial=0.0)
        return np.maximum(ROUNDING * largest_shift, 1e-3 * FLOOR)

    @property
    def numbers_in_a_fit(self) -> int:
        return 8 * (self.nominal.size + len(self.shape_parameters))

    def at(self, values: NDArray, even: EvenResponse) -> "Morph":
        """Return the templates, given the parameters' values as ([toys], parameters) and their `even_response`."""
        return Morph(self, values, even)


class Morph:
    """Holds the `template` of a `MorphedStack`, as ([toys], samples, bins), and the steps that led to it."""

    def __init__(self, stack: MorphedStack, values: NDArray, even: EvenResponse) -> None:
        self.stack = stack
        self.toys = values.shape[:-1]
        self.alphas = values.take(stack.shape_parameters, axis=-1)
        if stack.sharpness is None:
            self.even = EvenResponse(*[part.take(stack.shape_parameters, axis=-1) for part in even])
        else:
            self.even = even_response(self.alphas, stack.sharpness)
        amounts = np.concatenate([self.alphas, self.even.value], axis=-1)
        shift = (amounts @ stack.shift_matrix).reshape(*self.toys, *stack.nominal.shape)

        # `positive` is the result of step 2, and `positive_slope` its derivative by the shift.
        if stack.is_logarithmic:
            growing = stack.nominal * np.exp(shift)
            self.positive, self.positive_slope = growing + stack.floor, growing
        else:
            height = np.maximum(stack.nominal + shift - stack.floor, 0.0)
            self.corner = np.minimum(height / stack.rounding, 1.0)  # from 0 at the floor to 1 where the corner ends
            self.positive = stack.floor + height * self.corner * (2 - self.corner)
            self.positive_slope = self.corner * (4 - 3 * self.corner)

        self.normalised = self.positive
        if stack.totals is not None:
            self.scale = stack.totals / self.positive.sum(axis=-1, keepdims=True)
            self.normalised = self.positive * self.scale

        self.template = self.normalised
        cells = stack.cells
        if cells.parameter.size:
            in_cells = self.normalised[..., cells.sample, cells.bin]
            cell_values = values[..., cells.parameter]
            is_factor = cells.error == 0
            self.cell_factors = np.where(is_factor, cell_values, 1.0)
            self.cell_slopes = np.where(is_factor, in_cells, cells.error)  # of the template, by the cell's parameter
            self.template = self.normalised.copy()
            self.template[..., cells.sample, cells.bin] = in_cells * self.cell_factors + cells.error * cell_values

    def times_cell_factors(self, array: NDArray) -> NDArray:
        """Return an array of (..., samples, bins) times the factors of step 4."""
        cells = self.stack.cells
        if not cells.parameter.size:
            return array
        scaled = array.copy()
        scaled[..., cells.sample, cells.bin] *= self.cell_factors
        return scaled

    # All that follows is of a single fit.

    @property
    def positive_curvature(self) -> NDArray:
        """The second derivative of `positive` by the shift."""
        if self.stack.is_logarithmic:
            return self.positive_slope
        in_corner = (self.corner > 0) & (self.corner < 1)
        return in_corner * (4 - 6 * self.corner) / self.stack.rounding

    @cached_property
    def shift_slopes(self) -> NDArray:
        """The derivatives of the shift, as (shapes, samples, bins)."""
        odd, even = self.stack.shifts
        return odd + self.even.slope[:, None, None] * even

    @cached_property
    def growth(self) -> NDArray:
        """The relative derivative of the sum of `positive`, which step 3 takes out, as (shapes, samples)."""
        return np.vecdot(self.shift_slopes, self.positive_slope) / self.positive.sum(axis=-1)

    @cached_property
    def normalised_slopes(self) -> NDArray:
        """The derivatives of `normalised`, as (shapes, samples, bins)."""
        slopes = self.shift_slopes * self.positive_slope
        if self.stack.totals is None:
            return slopes
        return slopes * self.scale - self.growth[..., None] * self.normalised

    @cached_property
    def template_slopes(self) -> NDArray:
        """The derivatives of `template`, as (shapes, samples, bins)."""
        return self.times_cell_factors(self.normalised_slopes)

    def add_slopes(self, jacobian: NDArray, factors: NDArray) -> None:
        """Add the derivatives of factors @ template, with these held, to a `jacobian` of (parameters, bins)."""
        cells = self.stack.cells
        jacobian[self.stack.shape_parameters] += factors @ self.template_slopes
        if cells.parameter.size:
            jacobian[cells.parameter, cells.bin] += factors[cells.sample] * self.cell_slopes


class WeightedMorph:
    """Gives the derivatives of the sum of weight x factor x template, by the parameters of the template."""

    def __init__(self, morph: Morph, factors: NDArray, weight: NDArray) -> None:
        """Take the factor of each sample, as ([toys], samples), and the weight of each bin, as ([toys], bins)."""
        self.morph = morph
        self.weight = weight
        stack = morph.stack
        self.sums = np.vecdot(morph.template, weight[..., None, :])  # of each sample, before its factors

        # The chain rule, backwards through the steps. Each array is the derivative of the sum by a step's result.
        self.by_template = factors[..., None] * weight[..., None, :]
        self.by_normalised = morph.times_cell_factors(self.by_template)
        self.by_positive = self.by_normalised
        if stack.totals is not None:
            mean = np.vecdot(self.by_normalised, morph.normalised)[..., None] / stack.totals
            self.by_positive = (self.by_normalised - mean) * morph.scale
        by_shift = (self.by_positive * morph.positive_slope).reshape(*morph.toys, -1)
        by_amount = by_shift @ stack.shift_matrix.T
        shapes = len(stack.shape_parameters)
        self.odd, self.even = by_amount[..., :shapes], by_amount[..., shapes:]

    def add_gradient(self, gradient: NDArray) -> None:
        """Add the first derivatives to a `gradient` of ([toys], parameters)."""
        morph = self.morph
        cells = morph.stack.cells
        gradient[..., morph.stack.shape_parameters] += self.odd + morph.even.slope * self.even
        if cells.parameter.size:
            gradient[..., cells.parameter] += self.by_template[..., cells.sample, cells.bin] * morph.cell_slopes

    def add_second_derivatives(self, half: NDArray, sum_slopes: NDArray) -> None:
        """Add the second derivatives to two matrices.

        Args:
            half: Takes half of those by two parameters of the template, as (parameters, parameters).
            sum_slopes: Takes those by one such parameter and a sample's factor, as (parameters, samples).
        """
        morph = self.morph
        shapes = morph.stack.shape_parameters
        cells = morph.stack.cells
        sum_slopes[shapes] += np.tensordot(morph.template_slopes, self.weight, axes=1)
        half[shapes, shapes] += 0.5 * morph.even.curvature * self.even
        self._add_bends(half)
        if morph.stack.totals is not None:  # step 3 makes one shape's effect depend on what another does to the total
            effects = np.vecdot(morph.normalised_slopes, self.by_normalised)
            half[np.ix_(shapes, shapes)] -= effects @ morph.growth.T
        if cells.parameter.size:
            sum_slopes[cells.parameter, cells.sample] += self.weight[cells.bin] * morph.cell_slopes
            # A cell's factor multiplies what the shapes do there.
            levers = (cells.error == 0) * self.by_template[cells.sample, cells.bin]
            half[np.ix_(shapes, cells.parameter)] += morph.normalised_slopes[:, cells.sample, cells.bin] * levers

    def _add_bends(self, half: NDArray) -> None:
        """Add what the curvature of step 2 gives. For a cut, that is in the few cells that lie in its corner."""
        morph = self.morph
        shapes = morph.stack.shape_parameters
        curvatures = self.by_positive * morph.positive_curvature
        is_bent = curvatures != 0
        if is_bent.any():
            slopes = np.zeros((len(half), is_bent.sum()))
            slopes[shapes] = morph.shift_slopes[:, is_bent]
            half[shapes] += (slopes[shapes] * (0.5 * curvatures[is_bent])) @ slopes.T

    def add_changes_on_grid(self, changes: NDArray) -> None:
        """Add to `changes`, of (parameters, grid), what each shape does at each value of GRID, to first order."""
        morph = self.morph
        even_on_grid = even_response(GRID[:, None], morph.stack.sharpness).value.T
        of_odd_parts = self.odd[:, None] * (GRID - morph.alphas[:, None])
        of_even_parts = self.even[:, None] * (even_on_grid - morph.even.value[:, None])
        changes[morph.stack.shape_parameters] += of_odd_parts + of_even_parts
