"""The templates of a `Bundle`, and their derivatives.

Combine's templates are not linear in their shape variations. They are made in four steps, and HistFactory's in one:

1. The shifts of its shapes are added, as in a `Stack`: to its yields, or for shapeN to their logarithms.
2. The sum is cut off at a floor just above zero, or for shapeN exponentiated.
3. The result is scaled back to the nominal total, if the stack keeps that.
4. In some cells, that is bins of single samples, a parameter of the MC statistics scales or shifts it.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.bundles import Bundle
from analysis.inference.engine.interpolation import even_response
from analysis.inference.engine.products import GRID


class Morph:
    """Holds the `template` of a bundle, as ([toys], samples, bins), and the steps that led to it."""

    def __init__(self, bundle: Bundle, values: NDArray) -> None:
        self.bundle = bundle
        self.toys = values.shape[:-1]
        self.alphas = values.take(bundle.shape_parameters, axis=-1)
        self.even = even_response(self.alphas, bundle.sharpness)
        amounts = np.concatenate([self.alphas, self.even.value], axis=-1)
        shift = (amounts @ bundle.shift_matrix).reshape(*self.toys, *bundle.nominal.shape)

        # `positive` is the result of step 2, and `positive_slope` its derivative by the shift.
        if not bundle.kind.is_morphed:
            self.positive, self.positive_slope = bundle.nominal + shift, np.ones(())
        elif bundle.kind.is_logarithmic:
            growing = bundle.nominal * np.exp(shift)
            self.positive, self.positive_slope = growing + bundle.floor, growing
        else:
            height = np.maximum(shift + (bundle.nominal - bundle.floor), 0.0)
            self.corner = np.minimum(height / bundle.rounding, 1.0)  # from 0 at the floor to 1 where the corner ends
            self.positive = bundle.floor + height * self.corner * (2 - self.corner)
            self.positive_slope = self.corner * (4 - 3 * self.corner)

        self.normalised = self.positive
        if bundle.kind.keeps_totals:
            self.positive_totals = bundle.sum_by_row(self.positive)
            self.scale = bundle.on_cells(bundle.totals / self.positive_totals)
            self.normalised = self.positive * self.scale

        self.template = self.normalised
        cells = bundle.cells
        if cells.parameter.size:
            in_cells = self.normalised[..., cells.sample, cells.bin]
            cell_values = values[..., cells.parameter]
            is_factor = cells.error == 0
            self.cell_factors = np.where(is_factor, cell_values, 1.0)
            self.cell_slopes = np.where(is_factor, in_cells, cells.error)  # of the template, by the cell's parameter
            self.template = self.normalised.copy()
            self.template[..., cells.sample, cells.bin] = in_cells * self.cell_factors + cells.error * cell_values

    def on_cells(self, factors: NDArray) -> NDArray:
        """Return each cell's factor, given those of all rows of the model."""
        return factors.take(self.bundle.rows[self.bundle.row_of_cell], axis=-1)

    def times_cell_factors(self, array: NDArray) -> NDArray:
        """Return an array of (..., samples, bins) times the factors of step 4."""
        cells = self.bundle.cells
        if not cells.parameter.size:
            return array
        scaled = array.copy()
        scaled[..., cells.sample, cells.bin] *= self.cell_factors
        return scaled

    # All that follows is of a single fit.

    @property
    def positive_curvature(self) -> NDArray | float:
        """The second derivative of `positive` by the shift."""
        if not self.bundle.kind.is_morphed:
            return 0.0
        if self.bundle.kind.is_logarithmic:
            return self.positive_slope
        in_corner = (self.corner > 0) & (self.corner < 1)
        return in_corner * (4 - 6 * self.corner) / self.bundle.rounding

    def shift_slopes(self, is_chosen: NDArray) -> NDArray:
        """Return the derivatives of the shift in the cells that a mask marks, as (shapes, cells)."""
        odd, even = self.bundle.shifts[:, :, is_chosen]
        return odd + self.even.slope[:, None] * even

    @cached_property
    def positive_slopes(self) -> NDArray:
        """The derivatives of `positive`, as (shapes, samples, bins)."""
        odd, even = self.bundle.shifts
        slopes = self.even.slope[:, None, None] * even
        slopes += odd
        slopes *= self.positive_slope
        return slopes

    @cached_property
    def growth(self) -> NDArray:
        """The relative derivative of the sum of `positive`, which step 3 takes out, as (shapes, rows)."""
        return self.bundle.sum_by_row(self.positive_slopes) / self.positive_totals

    @cached_property
    def normalised_slopes(self) -> NDArray:
        """The derivatives of `normalised`, as (shapes, samples, bins)."""
        if not self.bundle.kind.keeps_totals:
            return self.positive_slopes
        return self.positive_slopes * self.scale - self.bundle.on_cells(self.growth) * self.normalised

    @cached_property
    def template_slopes(self) -> NDArray:
        """The derivatives of `template`, as (shapes, samples, bins)."""
        return self.times_cell_factors(self.normalised_slopes)

    def add_slopes(self, jacobian: NDArray, factors: NDArray) -> None:
        """Add the derivatives of the yields, with the rows' `factors` held, to a `jacobian` of (parameters, bins)."""
        bundle = self.bundle
        cells = bundle.cells
        on_cells = self.on_cells(factors)
        jacobian[bundle.shape_parameters[:, None], bundle.bins] += sum_by_bin(self.template_slopes, on_cells)
        if cells.parameter.size:
            jacobian[cells.parameter, bundle.bins[cells.bin]] += on_cells[cells.sample, cells.bin] * self.cell_slopes


def sum_by_bin(cells: NDArray, factors: NDArray) -> NDArray:
    """Return the sum over the samples of cells x factors, which both are (..., samples, bins)."""
    return np.einsum("...sb,...sb->...b", cells, factors)


class WeightedMorph:
    """Gives the derivatives of the sum of weight x factor x template, by the parameters of the template."""

    def __init__(self, morph: Morph, factors: NDArray, weight: NDArray) -> None:
        """Take each cell's factor, as ([toys], samples, bins), and each bin's weight, as ([toys], bins)."""
        self.morph = morph
        self.weight = weight
        bundle = morph.bundle
        self.sums = bundle.sum_by_row(morph.template * weight[..., None, :])  # of each sample, before its factors

        # The chain rule, backwards through the steps. Each array is the derivative of the sum by a step's result.
        self.by_template = factors * weight[..., None, :]
        self.by_normalised = morph.times_cell_factors(self.by_template)
        self.by_positive = self.by_normalised
        if bundle.kind.keeps_totals:
            means = bundle.sum_by_row(self.by_normalised * morph.normalised) / bundle.totals
            self.by_positive = (self.by_normalised - bundle.on_cells(means)) * morph.scale
        by_shift = (self.by_positive * morph.positive_slope).reshape(*morph.toys, -1)
        by_amount = by_shift @ bundle.shift_matrix.T
        shapes = len(bundle.shape_parameters)
        self.odd, self.even = by_amount[..., :shapes], by_amount[..., shapes:]

    def add_gradient(self, gradient: NDArray) -> None:
        """Add the first derivatives to a `gradient` of ([toys], parameters)."""
        morph = self.morph
        cells = morph.bundle.cells
        gradient[..., morph.bundle.shape_parameters] += self.odd + morph.even.slope * self.even
        if cells.parameter.size:
            gradient[..., cells.parameter] += self.by_template[..., cells.sample, cells.bin] * morph.cell_slopes

    def add_second_derivatives(self, half: NDArray, sum_slopes: NDArray) -> None:
        """Add the second derivatives to two matrices.

        Args:
            half: Takes half of those by two parameters of the template, as (parameters, parameters).
            sum_slopes: Takes those by one such parameter and a row's factor, as (parameters, the bundle's rows).
        """
        morph = self.morph
        bundle = morph.bundle
        shapes = bundle.shape_parameters
        cells = bundle.cells
        sum_slopes[shapes] += bundle.sum_by_row(morph.template_slopes, self.weight)
        half[shapes, shapes] += 0.5 * morph.even.curvature * self.even
        self._add_bends(half)
        if bundle.kind.keeps_totals:  # step 3 makes one shape's effect depend on what another does to the total
            effects = bundle.sum_by_row(morph.normalised_slopes * self.by_normalised)
            half[np.ix_(shapes, shapes)] -= effects @ morph.growth.T
        if cells.parameter.size:
            rows = bundle.row_of_cell[cells.sample, cells.bin]
            sum_slopes[cells.parameter, rows] += self.weight[cells.bin] * morph.cell_slopes
            # A cell's factor multiplies what the shapes do there.
            levers = (cells.error == 0) * self.by_template[cells.sample, cells.bin]
            half[np.ix_(shapes, cells.parameter)] += morph.normalised_slopes[:, cells.sample, cells.bin] * levers

    def _add_bends(self, half: NDArray) -> None:
        """Add what the curvature of step 2 gives. For a cut, that is in the few cells that lie in its corner."""
        shapes = self.morph.bundle.shape_parameters
        curvatures = self.by_positive * self.morph.positive_curvature
        is_bent = curvatures != 0
        if is_bent.any():
            slopes = self.morph.shift_slopes(is_bent)
            half[np.ix_(shapes, shapes)] += (slopes * (0.5 * curvatures[is_bent])) @ slopes.T

    def add_changes_on_grid(self, changes: NDArray) -> None:
        """Add to `changes`, of (parameters, grid), what each shape does at each value of GRID, to first order."""
        morph = self.morph
        even_on_grid = even_response(GRID, morph.bundle.sharpness[:, None]).value
        of_odd_parts = self.odd[:, None] * (GRID - morph.alphas[:, None])
        of_even_parts = self.even[:, None] * (even_on_grid - morph.even.value[:, None])
        changes[morph.bundle.shape_parameters] += of_odd_parts + of_even_parts
