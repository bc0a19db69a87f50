"""The negative log-likelihood with every bin's own factor at its optimum, and its exact gradient and Hessian.

Values and data may have a leading axis of toys, and then so have the likelihood and its gradient.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.constraints import WALL, BinFactors, Constraints, Poisson, Walls
from analysis.inference.engine.interpolation import even_response
from analysis.inference.engine.model import Data, FitModel, Stack


class Yields:
    """What the model expects for given parameters, before the bins' own factors."""

    def __init__(self, model: FitModel, values: NDArray) -> None:
        self.model, self.values, self.toys = model, values, values.shape[:-1]
        self.entries = model.factors.each(values)
        self.factors = model.factors.product_by_row(self.entries[0])
        # The samples without the bin's factor, then those with it.
        self.parts = np.zeros((2, *self.toys, len(model.counts)))
        for stack in model.stacks:
            factors = self.factors[..., stack.rows]
            part = factors @ stack.nominal
            if stack.shape_parameters.size:
                weights = self.amounts(stack)[..., None] * factors[..., None, :]
                part += weights.reshape(*self.toys, -1) @ stack.shift_rows
            self.parts[int(stack.scaled), ..., stack.bins] = part

    @cached_property
    def even(self) -> tuple[NDArray, NDArray, NDArray]:
        return even_response(self.values)

    def amounts(self, stack: Stack) -> NDArray:
        """How much of each odd part is added, then of each even part."""
        shapes = stack.shape_parameters
        return np.concatenate([self.values[..., shapes], self.even[0][..., shapes]], axis=-1)

    def total(self, gamma: NDArray | None = None) -> NDArray:
        return self.parts[0] + self.parts[1] * (self.model.bin_factors.start if gamma is None else gamma)

    @cached_property
    def templates(self) -> list[NDArray]:
        """Each stack's samples with their shapes shifted, before any factor."""
        templates = [stack.nominal for stack in self.model.stacks]
        for index, stack in enumerate(self.model.stacks):
            if stack.shape_parameters.size:
                shift = self.amounts(stack) @ stack.shifts.reshape(-1, stack.nominal.size)
                templates[index] = stack.nominal + shift.reshape(stack.nominal.shape)
        return templates

    def in_bin(self, index: int) -> dict[str, float]:
        return {
            sample: float(value)
            for stack, template in zip(self.model.stacks, self.templates, strict=True)
            if stack.bins.start <= index < stack.bins.stop
            for sample, value in zip(
                stack.samples, self.factors[stack.rows] * template[:, index - stack.bins.start], strict=True
            )
        }

    @cached_property
    def log_slopes(self) -> NDArray:
        """F'/F for each row's product F and each parameter."""
        factors, log_slopes = self.model.factors, np.zeros(self.model.factors.shape)
        log_slopes[factors.row, factors.parameter] = self.entries[1] / self.entries[0]
        return log_slopes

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


class WeightedYield:
    """The sum over parts and bins of weight x yield, and its derivatives. No Jacobian is needed for them."""

    def __init__(self, yields: Yields, weights: tuple[NDArray, NDArray]) -> None:
        self.yields = yields
        self.sums = np.empty_like(yields.factors)  # of each row, before its factors
        self.odd, self.even = np.zeros((2, *yields.values.shape))  # what a unit of each part of a shape adds
        self.shifts: list[tuple[Stack, NDArray]] = []  # the same for each sample, before its factors
        for stack in yields.model.stacks:
            weight, shapes = weights[stack.scaled][..., stack.bins], stack.shape_parameters
            self.sums[..., stack.rows] = weight @ stack.nominal.T
            if shapes.size:
                shifts = (weight @ stack.shift_rows.T).reshape(*yields.toys, 2 * len(shapes), -1)
                self.sums[..., stack.rows] += (yields.amounts(stack)[..., None, :] @ shifts)[..., 0, :]
                both = (shifts @ yields.factors[..., stack.rows, None])[..., 0]
                self.odd[..., shapes] += both[..., : len(shapes)]
                self.even[..., shapes] += both[..., len(shapes) :]
                self.shifts.append((stack, shifts))
        # What a unit of each entry's factor adds.
        self.levers = (yields.factors * self.sums).T[yields.model.factors.row] / yields.entries[0]

    def gradient(self) -> NDArray:
        yields = self.yields
        gradient = yields.model.factors.sum_by_parameter(self.levers * yields.entries[1])
        return gradient + self.odd + yields.even[1] * self.even if self.shifts else gradient

    def hessian(self) -> NDArray:
        yields = self.yields
        slopes = yields.log_slopes * yields.factors[:, None]
        hessian = (slopes.T * self.sums) @ yields.log_slopes
        diagonal = yields.model.factors.sum_by_parameter(self.levers * yields.entries[2])
        hessian.flat[:: len(hessian) + 1] = diagonal + yields.even[2] * self.even if self.shifts else diagonal
        if not self.shifts:
            return hessian
        mixed = np.zeros_like(hessian)
        for stack, shifts in self.shifts:
            shapes, (odd, even) = stack.shape_parameters, shifts.reshape(2, len(stack.shape_parameters), -1)
            mixed[shapes] += (odd + yields.even[1][shapes, None] * even) @ slopes[stack.rows]
        return hessian + mixed + mixed.T


class Likelihood:
    def __init__(self, model: FitModel, data: Data, walls: Walls | None = None) -> None:
        self.model, self.data, self.walls = model, data, walls
        self.main = Poisson(data.counts, walls)
        self.constraints = Constraints(model.parameters, data.centres)
        self.bin_factors = BinFactors(model.bin_factors, data.bin_centres, self.main)

    def of_toys(self, rows: NDArray) -> "Likelihood":
        walls = self.walls and self.walls._replace(foot=self.walls.foot[rows])
        return Likelihood(self.model, self.data.of_toys(rows), walls)

    @np.errstate(all="ignore")  # parameters without a likelihood give an infinite value, which the fit steps back from
    def __call__(self, values: NDArray) -> "Point":
        return Point(self, values)


class Point:
    """The likelihood at given values. `nll` is measured from the saturated model, so it is half the deviance.

    Each gamma follows the other parameters unless a bound holds it. That leaves the gradient as it is, and takes
    coupling^2 x gamma's variance off the Hessian (a Schur complement).
    """

    def __init__(self, likelihood: Likelihood, values: NDArray) -> None:
        self.likelihood, self.values = likelihood, values
        self.yields = yields = Yields(likelihood.model, values)
        rest, scaled = yields.parts
        self.gamma = gamma = likelihood.bin_factors.optimum(scaled, rest)
        self.expected = rest + gamma * scaled
        terms, self.slope = likelihood.main(self.expected)
        penalty, penalty_slope = likelihood.constraints(values)
        total = terms.sum(axis=-1) + penalty + likelihood.bin_factors(gamma)[0]
        self.nlls = np.fmin(total, np.inf)  # NaN too is no likelihood
        self.tangent = WeightedYield(yields, (self.slope, self.slope * gamma))
        self.gradient = self.tangent.gradient() + penalty_slope

    @cached_property
    def nll(self) -> float:
        return float(self.nlls)

    @cached_property
    def hessian(self) -> NDArray:
        return self.linearised + self.tangent.hessian()

    @cached_property
    def linearised(self) -> NDArray:
        """The Hessian as if the yields were linear in the parameters (Gauss-Newton)."""
        jacobian, curvature, coupling, gamma_variance = self._response
        hessian = (jacobian * curvature) @ jacobian.T - (coupling * gamma_variance) @ coupling.T
        hessian.flat[:: len(hessian) + 1] += self.likelihood.constraints.curvature(self.values)
        return hessian

    @cached_property
    @np.errstate(all="ignore")
    def _response(self) -> tuple[NDArray, NDArray, NDArray, NDArray]:
        """The bins' derivatives at fixed gamma; their terms' curvature; gamma's couplings; its variance."""
        likelihood, gamma, scaled = self.likelihood, self.gamma, self.yields.parts[1]
        bounds, curvature = likelihood.model.bin_factors, likelihood.main.curvature(self.expected)
        of_rest, of_scaled = self.yields.jacobians()
        jacobian, lever = of_rest + gamma * of_scaled, curvature * scaled
        stiffness = lever * scaled + likelihood.bin_factors.curvature(gamma)
        variance = np.where((gamma > bounds.lower) & (gamma < bounds.upper), 1 / stiffness, 0.0)
        return jacobian, curvature, jacobian * lever + of_scaled * self.slope, variance

    @property
    def expected_slopes(self) -> NDArray:
        """How each parameter changes each bin's expectation, with the bins' own factors held."""
        return self._response[0]

    def gamma_response(self) -> tuple[NDArray, NDArray]:
        """How each bin's own factor follows each parameter, and its variance when they are all held."""
        _, _, coupling, variance = self._response
        return -variance * coupling, variance

    def expected_variance(self, covariance: NDArray) -> NDArray:
        """Of each bin's total, to first order, given the covariance of the parameters."""
        (jacobian, _, coupling, gamma_variance), scaled = self._response, self.yields.parts[1]
        slopes = jacobian - scaled * gamma_variance * coupling
        return ((covariance @ slopes) * slopes).sum(axis=0) + scaled**2 * gamma_variance


def nominal_totals(model: FitModel) -> NDArray:
    """Each bin's expectation before any fit, at mu = 0 and at mu = 1."""
    return Yields(model, model.with_mu(np.array([model.parameters.start] * 2), np.arange(2.0))).total()


def bins_of_negative_signal(model: FitModel) -> NDArray:
    """Mark the bins that the signal lowers. Each limits mu from above, as its total must stay positive."""
    background, both = nominal_totals(model)
    return both < background


def asimov_data(model: FitModel, values: NDArray, gamma: NDArray, lowest: float = 1 / WALL) -> Data:
    """The data, auxiliary measurements included, that the given parameters describe exactly.

    A count below `lowest` becomes zero: it is what a wall leaves of an empty bin.
    """
    expected = Yields(model, values).total(gamma)
    return Data(np.where(expected > lowest, expected, 0.0), values, gamma)
