"""The negative log-likelihood with every bin's own factor at its optimum, and its exact gradient and Hessian."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from analysis.inference.constraints import WALL, BinFactors, Constraints, Poisson
from analysis.inference.interpolation import even_response
from analysis.inference.model import Data, FitModel


class Yields:
    """What the model expects for given parameters, before the bins' own factors."""

    def __init__(self, model: FitModel, values: NDArray) -> None:
        self.model = model
        self.factors, self.log_slopes, self.relative_curvatures = model.factors(values)
        self.values = values
        self.templates = []
        self.parts = np.zeros((2, len(model.counts)))  # the samples without the bin's factor, then those with it
        for stack in model.stacks:
            template = stack.nominal
            if stack.shape_parameters.size:
                amounts = np.concatenate([values[stack.shape_parameters], self.even[0][stack.shape_parameters]])
                template = template + (amounts @ stack.shifts.reshape(len(amounts), -1)).reshape(template.shape)
            self.templates.append(template)
            self.parts[int(stack.scaled), stack.bins] = self.factors[stack.rows] @ template

    @cached_property
    def even(self) -> tuple[NDArray, NDArray, NDArray]:
        return even_response(self.values)

    def total(self, gamma: NDArray | None = None) -> NDArray:
        return self.parts[0] + self.parts[1] * (self.model.bin_factors.start if gamma is None else gamma)

    def in_bin(self, index: int) -> dict[str, float]:
        return {
            sample: float(value)
            for stack, template in zip(self.model.stacks, self.templates, strict=True)
            if stack.bins.start <= index < stack.bins.stop
            for sample, value in zip(
                stack.samples, self.factors[stack.rows] * template[:, index - stack.bins.start], strict=True
            )
        }

    def jacobians(self) -> NDArray:
        """The derivatives of both parts: (2, parameters, bins)."""
        slopes = self.log_slopes.T * self.factors
        jacobians = np.zeros((2, len(self.values), len(self.model.counts)))
        for stack, template in zip(self.model.stacks, self.templates, strict=True):
            block = slopes[:, stack.rows] @ template
            if stack.shape_parameters.size:
                odd, even = self.factors[stack.rows] @ stack.shifts
                block[stack.shape_parameters] += odd + self.even[1][stack.shape_parameters, None] * even
            jacobians[int(stack.scaled), :, stack.bins] = block
        return jacobians

    def weighted_hessian(self, weights: tuple[NDArray, NDArray]) -> NDArray:
        """The second derivatives of the sum over parts and bins of weight x yield."""
        model, size = self.model, len(self.values)
        slopes = self.log_slopes * self.factors[:, None]
        sums, mixed, diagonal = np.empty(len(self.factors)), np.zeros((size, size)), np.zeros(size)
        for stack, template in zip(model.stacks, self.templates, strict=True):
            weight, shapes = weights[stack.scaled][stack.bins], stack.shape_parameters
            sums[stack.rows] = template @ weight
            if shapes.size:
                odd, even = (stack.shifts.reshape(-1, len(weight)) @ weight).reshape(2, len(shapes), -1)
                mixed[shapes] += (odd + self.even[1][shapes, None] * even) @ slopes[stack.rows]
                diagonal[shapes] += self.even[2][shapes] * (even @ self.factors[stack.rows])
        hessian = (slopes.T * sums) @ self.log_slopes
        own_curvatures = (self.factors * sums)[model.factors.row] * self.relative_curvatures
        hessian.flat[:: size + 1] = diagonal + np.bincount(model.factors.parameter, own_curvatures, size)
        return hessian + mixed + mixed.T


class Likelihood:
    def __init__(self, model: FitModel, data: Data, soft_wall: float | None = None) -> None:
        self.model, self.data = model, data
        self.main = Poisson(data.counts, soft_wall)
        self.constraints = Constraints(model.parameters, data.centres)
        self.bin_factors = BinFactors(model.bin_factors, data.bin_centres, self.main)
        self.all_scaled = all(stack.scaled for stack in model.stacks)

    @np.errstate(all="ignore")  # parameters without a likelihood give an infinite value, which the fit steps back from
    def __call__(self, values: NDArray) -> "Point":
        return Point(self, values)


class Point:
    """The likelihood at one set of values. `nll` is measured from the saturated model, so it is half the deviance."""

    def __init__(self, likelihood: Likelihood, values: NDArray) -> None:
        self.values = values
        self.yields = yields = Yields(likelihood.model, values)
        rest, scaled = yields.parts
        self.gamma = gamma = likelihood.bin_factors.optimum(scaled, rest)
        self.expected = rest + gamma * scaled
        terms, slope, curvature = likelihood.main(self.expected)
        penalty, penalty_slope, penalty_curvature = likelihood.constraints(values)
        bin_penalty, _, bin_curvature = likelihood.bin_factors(gamma)
        self.nll = float(terms.sum() + penalty + bin_penalty)
        if not math.isfinite(self.nll):
            self.nll = math.inf
            return

        # Each gamma follows the other parameters unless a bound holds it. That leaves the gradient as it is,
        # and takes coupling^2 x gamma's variance off the Hessian (a Schur complement).
        bounds = likelihood.model.bin_factors
        lever = curvature * scaled
        stiffness = lever * scaled + bin_curvature
        self.gamma_variance = np.where((gamma > bounds.lower) & (gamma < bounds.upper), 1 / stiffness, 0.0)
        self.couplings = lever, lever * gamma + slope
        follows = self.couplings[1] * self.gamma_variance
        self.jacobians = of_rest, of_scaled = yields.jacobians()
        self.slopes = slope, slope * gamma  # in the two parts of the yields
        self.gradient = of_scaled @ self.slopes[1] + penalty_slope
        self.hessian = (of_scaled * (curvature * gamma * gamma - self.couplings[1] * follows)) @ of_scaled.T
        if not likelihood.all_scaled:
            self.gradient += of_rest @ slope
            mixed = (of_rest * (curvature * gamma - lever * follows)) @ of_scaled.T
            self.hessian += (of_rest * (curvature - lever * lever * self.gamma_variance)) @ of_rest.T + mixed + mixed.T
        self.hessian.flat[:: len(values) + 1] += penalty_curvature
        self.linearised = self.hessian  # as if the yields were linear in the parameters (Gauss-Newton)
        self.hessian = self.linearised + yields.weighted_hessian(self.slopes)

    def expected_variance(self, covariance: NDArray) -> NDArray:
        """Of each bin's total, to first order, given the covariance of the parameters."""
        (of_rest, of_scaled), scaled = self.jacobians, self.yields.parts[1]
        gamma_slopes = -(of_rest * self.couplings[0] + of_scaled * self.couplings[1]) * self.gamma_variance
        slopes = of_rest + self.gamma * of_scaled + scaled * gamma_slopes
        return ((covariance @ slopes) * slopes).sum(axis=0) + scaled**2 * self.gamma_variance


def nominal_totals(model: FitModel) -> list[NDArray]:
    """Each bin's expectation before any fit, at mu = 0 and at mu = 1."""
    return [Yields(model, model.with_mu(model.parameters.start, mu)).total() for mu in (0.0, 1.0)]


def asimov_data(model: FitModel, values: NDArray, gamma: NDArray) -> Data:
    """The data, auxiliary measurements included, that the given parameters describe exactly."""
    expected = Yields(model, values).total(gamma)
    return Data(np.where(expected > 1 / WALL, expected, 0.0), values, gamma)
