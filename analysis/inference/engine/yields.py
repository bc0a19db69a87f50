"""What a model expects in each bin, and the derivatives of that by the parameters.

Values may have a leading axis of toys, and then so have the yields and the gradient of their weighted sum.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.interpolation import EvenResponse, even_response
from analysis.inference.engine.model import FitModel, Stack
from analysis.inference.engine.morphing import Morph, WeightedMorph, sum_by_bin
from analysis.inference.engine.products import GRID, Product


class Yields:
    """Computes what the model expects for given parameters, before the bins' own factors.

    `parts` has the shape (2, [toys], bins): the sum of the samples without the bin's factor, then of those with it.
    In a bin with a pooled MC error, that error is the second part.
    """

    def __init__(self, model: FitModel, values: NDArray) -> None:
        self.model = model
        self.values = values  # ([toys], parameters)
        self.toys = values.shape[:-1]  # () for a single fit
        kinds = [kind.at(values) for kind in model.factor_kinds]
        self.row_factors = kinds[0] if len(kinds) == 1 else Product(kinds)
        self.factors = self.row_factors.value  # ([toys], rows)
        self.parts = np.zeros((2, *self.toys, len(model.counts)))
        for stack in model.linear_stacks:
            factors = self.factors[..., stack.rows]
            part = factors @ stack.nominal
            if stack.shape_parameters.size:
                weights = self.amounts(stack)[..., None] * factors[..., None, :]  # ([toys], 2 x shapes, samples)
                part += weights.reshape(*self.toys, -1) @ stack.shift_rows
            self.parts[int(stack.scaled), ..., stack.bins] = part
        self.morphs = [Morph(bundle, values) for bundle in model.bundles]
        self.cell_factors = [morph.on_cells(self.factors) for morph in self.morphs]
        for morph, factors in zip(self.morphs, self.cell_factors, strict=True):
            part = self.parts[int(morph.bundle.kind.scaled)]
            part[..., morph.bundle.bins] += sum_by_bin(morph.template, factors)
        self.pools = [pool.at(self.factors) for pool in model.pooled_errors]
        for pool in self.pools:
            self.parts[1, ..., pool.bins] = pool.error

    @cached_property
    def even(self) -> EvenResponse:
        """How much of a shape's even part each parameter adds, with the derivatives."""
        return even_response(self.values)

    def amounts(self, stack: Stack) -> NDArray:
        """Return how much of each odd part is added, then of each even part, as ([toys], 2 x shapes)."""
        shapes = stack.shape_parameters
        return np.concatenate([self.values[..., shapes], self.even.value[..., shapes]], axis=-1)

    def total(self, gamma: NDArray | None = None) -> NDArray:
        """Return each bin's expectation with these factors of the bins, or else with their start values."""
        if gamma is None:
            gamma = self.model.bin_factors.start
        rest, scaled = self.parts
        return rest + scaled * gamma

    @cached_property
    def templates(self) -> list[NDArray]:
        """Each stack's samples with their shapes shifted and before any factor, as (samples, bins)."""
        morphed = {}  # by the stack's first row
        for morph in self.morphs:
            for stack, place in zip(morph.bundle.stacks, morph.bundle.places, strict=True):
                morphed[stack.rows.start] = morph.template[place]
        templates = []
        for stack in self.model.stacks:
            template = stack.nominal
            if stack.rows.start in morphed:
                template = morphed[stack.rows.start]
            elif stack.shape_parameters.size:
                shift = self.amounts(stack) @ stack.shifts.reshape(-1, template.size)
                template = template + shift.reshape(template.shape)
            templates.append(template)
        return templates

    def in_bin(self, index: int) -> dict[str, float]:
        """Return each sample's yield in one bin of the model, by the sample's name."""
        by_sample: dict[str, float] = {}
        for stack, template in zip(self.model.stacks, self.templates, strict=True):
            if stack.bins.start <= index < stack.bins.stop:
                yields = self.factors[stack.rows] * template[:, index - stack.bins.start]
                by_sample.update(zip(stack.samples, yields.tolist(), strict=True))
        return by_sample

    @cached_property
    def parts_by_sample(self) -> list[NDArray]:
        """What each stack's samples add to the two parts, as (2, samples, bins)."""
        by_stack = []
        for stack, template in zip(self.model.stacks, self.templates, strict=True):
            parts = np.zeros((2, *template.shape))
            parts[int(stack.scaled)] = template
            for pool in self.pools:
                if pool.rows.start <= stack.rows.start < pool.rows.stop:
                    parts[1] = pool.slopes_within(stack.rows, stack.bins)
            by_stack.append(self.factors[stack.rows, None] * parts)
        return by_stack

    def parts_of(self, is_chosen: NDArray) -> NDArray:
        """Return the `parts` of only those rows that a mask marks."""
        parts = np.zeros_like(self.parts)
        for stack, by_sample in zip(self.model.stacks, self.parts_by_sample, strict=True):
            parts[:, stack.bins] += is_chosen[stack.rows] @ by_sample
        return parts

    def jacobians(self, is_chosen: NDArray | None = None) -> NDArray:
        """Return the derivatives of both parts, or of those of the rows in a mask, as (2, parameters, bins)."""
        factors = self.factors
        factor_slopes = self.row_factors.slopes.T  # (parameters, rows)
        if is_chosen is not None:
            factors, factor_slopes = factors * is_chosen, factor_slopes * is_chosen
        jacobians = np.zeros((2, len(self.values), len(self.model.counts)))
        # By the product rule, a parameter acts through the factors and through the shapes.
        for stack, template in zip(self.model.stacks, self.templates, strict=True):
            jacobians[int(stack.scaled), :, stack.bins] += factor_slopes[:, stack.rows] @ template
        for stack in self.model.linear_stacks:
            shapes = stack.shape_parameters
            if shapes.size:
                odd, even = factors[stack.rows] @ stack.shifts  # each is (shapes, bins)
                jacobians[int(stack.scaled), shapes, stack.bins] += odd + self.even.slope[shapes, None] * even
        for morph in self.morphs:
            morph.add_slopes(jacobians[int(morph.bundle.kind.scaled)], factors)
        for pool in self.pools:
            of_error = self.row_factors.slopes[pool.rows].T @ pool.slopes
            if is_chosen is not None:  # their part is their variance / the error
                share = factors[pool.rows] @ pool.slopes * pool.inverse
                of_error = 2 * factor_slopes[:, pool.rows] @ pool.slopes - share * of_error
            jacobians[1, :, pool.bins] = of_error
        return jacobians


class WeightedYield:
    """Gives the derivatives of the sum of weight x yield over both parts and all bins, without a Jacobian.

    With the slopes of the bins' terms as weights, this sum is the tangent of those terms, and has their gradient.
    """

    def __init__(self, yields: Yields, weights: tuple[NDArray, NDArray]) -> None:
        self.yields = yields
        self.weights = weights
        self.sums = np.empty_like(yields.factors)  # the derivative by each row's factor
        # What a unit of each part of a shape adds, as ([toys], parameters).
        self.odd, self.even = np.zeros((2, *yields.values.shape))
        # What it adds through each sample and before that one's factors, as ([toys], 2 x shapes, samples).
        self.shifts: list[tuple[Stack, NDArray]] = []
        for stack in yields.model.linear_stacks:
            weight = weights[stack.scaled][..., stack.bins]
            self.sums[..., stack.rows] = weight @ stack.nominal.T
            if stack.shape_parameters.size:
                self._add_shapes(stack, weight)
        self.morphs = []
        for morph, factors in zip(yields.morphs, yields.cell_factors, strict=True):
            bundle = morph.bundle
            weighted = WeightedMorph(morph, factors, weights[bundle.kind.scaled].take(bundle.bins, axis=-1))
            self.sums[..., bundle.rows] = weighted.sums
            self.morphs.append(weighted)
        for pool in yields.pools:
            self.sums[..., pool.rows] += pool.gradient(weights[1][..., pool.bins])

    def _add_shapes(self, stack: Stack, weight: NDArray) -> None:
        """Add the shape variations of one stack, whose bins have this weight."""
        yields = self.yields
        shapes = stack.shape_parameters
        shifts = (weight @ stack.shift_rows.T).reshape(*yields.toys, 2 * len(shapes), -1)
        self.shifts.append((stack, shifts))
        by_sample = yields.amounts(stack)[..., None, :] @ shifts
        self.sums[..., stack.rows] += by_sample[..., 0, :]
        by_shape = (shifts @ yields.factors[..., stack.rows, None])[..., 0]
        self.odd[..., shapes] += by_shape[..., : len(shapes)]
        self.even[..., shapes] += by_shape[..., len(shapes) :]

    def gradient(self) -> NDArray:
        """Return the first derivatives, as ([toys], parameters)."""
        gradient = self.yields.row_factors.gradient(self.sums)
        if self.shifts:
            gradient = gradient + self.odd + self.yields.even.slope * self.even
        for weighted in self.morphs:
            weighted.add_gradient(gradient)
        return gradient

    def hessian(self) -> NDArray:
        """Return the second derivatives of a single fit, as (parameters, parameters)."""
        yields = self.yields
        hessian = yields.row_factors.hessian(self.sums)
        if not (self.shifts or self.morphs):
            return hessian

        factor_slopes = yields.row_factors.slopes  # (rows, parameters)
        half = np.diag(0.5 * yields.even.curvature * self.even)  # its transpose is added at the end
        # One parameter shifts a sample's shape, and another changes its factor.
        for stack, shifts in self.shifts:
            shapes = stack.shape_parameters
            odd, even = shifts.reshape(2, len(shapes), -1)
            shape_slopes = odd + yields.even.slope[shapes, None] * even
            half[shapes] += shape_slopes @ factor_slopes[stack.rows]
        if self.morphs:
            self._add_half_of_morphs(half, factor_slopes)
        return hessian + half + half.T

    def _add_half_of_morphs(self, half: NDArray, factor_slopes: NDArray) -> None:
        """Add half of the second derivatives that the bundles and the pooled errors bring."""
        # How `sums` follow the parameters, as (parameters, rows).
        sum_slopes = np.zeros(factor_slopes.T.shape)
        for weighted in self.morphs:
            rows = weighted.morph.bundle.rows
            of_bundle = np.zeros((len(half), len(rows)))
            weighted.add_second_derivatives(half, of_bundle)
            sum_slopes[:, rows] = of_bundle
        for pool in self.yields.pools:
            weight = self.weights[1][pool.bins]
            sum_slopes[:, pool.rows] += pool.times_hessian(factor_slopes[pool.rows].T, 0.5 * weight)
        half += sum_slopes @ factor_slopes

    def changes_on_grid(self) -> NDArray:
        """Return the change of the sum with one parameter moved to each value of GRID, as (parameters, grid)."""
        yields = self.yields
        of_odd_parts = self.odd[:, None] * (GRID - yields.values[:, None])
        of_even_parts = self.even[:, None] * (even_response(GRID).value - yields.even.value[:, None])
        changes = of_odd_parts + of_even_parts + yields.row_factors.changes_on_grid(self.sums)
        for weighted in self.morphs:
            weighted.add_changes_on_grid(changes)
        return changes
