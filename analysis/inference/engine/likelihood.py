"""The negative log-likelihood with every bin's own factor at its optimum, and its exact gradient and Hessian.

Values and data may have a leading axis of toys, and then so have the likelihood and its gradient.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.constraints import WALL, BinFactors, Constraints, Poisson, Walls
from analysis.inference.engine.interpolation import EvenResponse, even_response
from analysis.inference.engine.model import Data, FitModel, Stack


class Yields:
    """Computes what the model expects for given parameters, before the bins' own factors.

    `parts` has the shape (2, [toys], bins): the sum of the samples without the bin's factor, then of those with it.
    """

    def __init__(self, model: FitModel, values: NDArray) -> None:
        self.model = model
        self.values = values  # ([toys], parameters)
        self.toys = values.shape[:-1]  # () for a single fit
        # Each is (entries, [toys]).
        self.entry_factors, self.entry_slopes, self.entry_curvatures = model.factors.with_derivatives(values)
        self.factors = model.factors.product_by_row(self.entry_factors)  # ([toys], rows)
        self.parts = np.zeros((2, *self.toys, len(model.counts)))
        for stack in model.stacks:
            factors = self.factors[..., stack.rows]
            part = factors @ stack.nominal
            if stack.shape_parameters.size:
                weights = self.amounts(stack)[..., None] * factors[..., None, :]  # ([toys], 2 x shapes, samples)
                part += weights.reshape(*self.toys, -1) @ stack.shift_rows
            self.parts[int(stack.scaled), ..., stack.bins] = part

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
        templates = []
        for stack in self.model.stacks:
            template = stack.nominal
            if stack.shape_parameters.size:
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
    def log_slopes(self) -> NDArray:
        """F'/F for each row's product of factors F and each parameter, as (rows, parameters)."""
        factors = self.model.factors
        log_slopes = np.zeros(factors.shape)
        log_slopes[factors.row, factors.parameter] = self.entry_slopes / self.entry_factors
        return log_slopes

    def jacobians(self) -> NDArray:
        """Return the derivatives of both parts, as (2, parameters, bins)."""
        factor_slopes = self.log_slopes.T * self.factors  # (parameters, rows)
        jacobians = np.zeros((2, len(self.values), len(self.model.counts)))
        for stack, template in zip(self.model.stacks, self.templates, strict=True):
            # By the product rule, a parameter acts through the factors and through the shapes.
            block = factor_slopes[:, stack.rows] @ template
            shapes = stack.shape_parameters
            if shapes.size:
                odd, even = self.factors[stack.rows] @ stack.shifts  # each is (shapes, bins)
                block[shapes] += odd + self.even.slope[shapes, None] * even
            jacobians[int(stack.scaled), :, stack.bins] = block
        return jacobians


class WeightedYield:
    """Gives the derivatives of the sum of weight x yield over both parts and all bins, without a Jacobian.

    With the slopes of the bins' terms as weights, this sum is the tangent of those terms, and has their gradient.
    """

    def __init__(self, yields: Yields, weights: tuple[NDArray, NDArray]) -> None:
        self.yields = yields
        self.sums = np.empty_like(yields.factors)  # of each row, before its factors
        # What a unit of each part of a shape adds, as ([toys], parameters).
        self.odd, self.even = np.zeros((2, *yields.values.shape))
        # What it adds through each sample and before that one's factors, as ([toys], 2 x shapes, samples).
        self.shifts: list[tuple[Stack, NDArray]] = []
        for stack in yields.model.stacks:
            weight = weights[stack.scaled][..., stack.bins]
            self.sums[..., stack.rows] = weight @ stack.nominal.T
            if stack.shape_parameters.size:
                self._add_shapes(stack, weight)
        # What a unit of each entry's factor adds, as (entries, [toys]).
        row_totals = (yields.factors * self.sums).T
        self.levers = row_totals[yields.model.factors.row] / yields.entry_factors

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
        yields = self.yields
        of_factors = yields.model.factors.sum_by_parameter(self.levers * yields.entry_slopes)
        if not self.shifts:
            return of_factors
        return of_factors + self.odd + yields.even.slope * self.even

    def hessian(self) -> NDArray:
        """Return the second derivatives of a single fit, as (parameters, parameters)."""
        yields = self.yields
        # For two different parameters, a product of factors F has the second derivative F (F_i / F) (F_j / F).
        factor_slopes = yields.log_slopes * yields.factors[:, None]  # (rows, parameters)
        hessian = (factor_slopes.T * self.sums) @ yields.log_slopes
        diagonal = yields.model.factors.sum_by_parameter(self.levers * yields.entry_curvatures)
        if not self.shifts:
            np.fill_diagonal(hessian, diagonal)
            return hessian
        np.fill_diagonal(hessian, diagonal + yields.even.curvature * self.even)

        # One parameter shifts a sample's shape, and another changes its factor.
        mixed = np.zeros_like(hessian)
        for stack, shifts in self.shifts:
            shapes = stack.shape_parameters
            odd, even = shifts.reshape(2, len(shapes), -1)
            shape_slopes = odd + yields.even.slope[shapes, None] * even
            mixed[shapes] += shape_slopes @ factor_slopes[stack.rows]
        return hessian + mixed + mixed.T


class Likelihood:
    """Joins a model and its data. Called with the parameters' values, it returns the `Point` there."""

    def __init__(self, model: FitModel, data: Data, walls: Walls | None = None) -> None:
        self.model = model
        self.data = data
        self.walls = walls
        self.main = Poisson(data.counts, walls)
        self.constraints = Constraints(model.parameters, data.centres)
        self.bin_factors = BinFactors(model.bin_factors, data.bin_centres, self.main)

    def of_toys(self, rows: NDArray) -> "Likelihood":
        """Return the likelihood of some of the toys."""
        walls = None
        if self.walls:
            walls = Walls(self.walls.curvature, self.walls.foot[rows])
        return Likelihood(self.model, self.data.of_toys(rows), walls)

    @np.errstate(all="ignore")  # parameters without a likelihood give an infinite value, which the fit steps back from
    def __call__(self, values: NDArray) -> "Point":
        return Point(self, values)


class _Response(NamedTuple):
    """The derivatives from which the Hessian is made."""

    jacobian: NDArray  # (parameters, bins): of the expectations, at fixed gamma
    curvature: NDArray  # (bins,): of each term, by its expectation
    coupling: NDArray  # (parameters, bins): the mixed derivative of the nll, by a parameter and a gamma
    gamma_variance: NDArray  # (bins,): with all parameters held; 0 at a bound


class Point:
    """The likelihood at given values. `nll` is measured from the saturated model, so it is half the deviance.

    Each gamma follows the other parameters unless a bound holds it. That leaves the gradient as it is, and takes
    coupling^2 x gamma's variance off the Hessian (a Schur complement).
    """

    def __init__(self, likelihood: Likelihood, values: NDArray) -> None:
        self.likelihood = likelihood
        self.values = values
        self.yields = Yields(likelihood.model, values)
        rest, scaled = self.yields.parts
        self.gamma = likelihood.bin_factors.optimum(scaled, rest)
        self.expected = rest + self.gamma * scaled
        terms, self.slope = likelihood.main(self.expected)
        penalty, penalty_slope = likelihood.constraints(values)
        gamma_penalty, _ = likelihood.bin_factors(self.gamma)
        total = terms.sum(axis=-1) + penalty + gamma_penalty
        self.nlls = np.fmin(total, np.inf)  # one for each toy; NaN too is no likelihood
        self.tangent = WeightedYield(self.yields, (self.slope, self.slope * self.gamma))
        self.gradient = self.tangent.gradient() + penalty_slope

    @cached_property
    def nll(self) -> float:
        """The negative log-likelihood of a single fit. It is infinite where the data have no likelihood."""
        return float(self.nlls)

    @cached_property
    def hessian(self) -> NDArray:
        """The exact second derivatives of `nll`, as (parameters, parameters)."""
        return self.linearised + self.tangent.hessian()

    @cached_property
    def linearised(self) -> NDArray:
        """The Hessian as if the yields were linear in the parameters (Gauss-Newton)."""
        jacobian, curvature, coupling, gamma_variance = self._response
        hessian = (jacobian * curvature) @ jacobian.T - (coupling * gamma_variance) @ coupling.T
        diagonal = slice(None, None, len(hessian) + 1)
        hessian.flat[diagonal] += self.likelihood.constraints.curvature(self.values)
        return hessian

    @cached_property
    @np.errstate(all="ignore")
    def _response(self) -> _Response:
        likelihood = self.likelihood
        scaled = self.yields.parts[1]
        curvature = likelihood.main.curvature(self.expected)
        of_rest, of_scaled = self.yields.jacobians()
        jacobian = of_rest + self.gamma * of_scaled

        lever = curvature * scaled  # how gamma changes the slope of its bin's term
        coupling = jacobian * lever + of_scaled * self.slope
        gamma_curvature = lever * scaled + likelihood.bin_factors.curvature(self.gamma)
        is_inside = likelihood.model.bin_factors.is_inside(self.gamma)
        gamma_variance = np.where(is_inside, 1 / gamma_curvature, 0.0)
        return _Response(jacobian, curvature, coupling, gamma_variance)

    @property
    def expected_slopes(self) -> NDArray:
        """How each parameter changes each bin's expectation, with the bins' own factors held."""
        return self._response.jacobian

    def gamma_response(self) -> tuple[NDArray, NDArray]:
        """Return how each bin's own factor follows each parameter, and its variance when they are all held."""
        variance = self._response.gamma_variance
        return -variance * self._response.coupling, variance

    def expected_variance(self, covariance: NDArray) -> NDArray:
        """Return the variance of each bin's total, to first order, given the covariance of the parameters."""
        response = self._response
        scaled = self.yields.parts[1]
        slopes = response.jacobian - scaled * response.gamma_variance * response.coupling  # with gamma following
        from_parameters = ((covariance @ slopes) * slopes).sum(axis=0)
        return from_parameters + scaled**2 * response.gamma_variance


def nominal_totals(model: FitModel) -> NDArray:
    """Return each bin's expectation before any fit, at mu = 0 and at mu = 1, as (2, bins)."""
    starts = np.array([model.parameters.start, model.parameters.start])
    values = model.with_mu(starts, np.array([0.0, 1.0]))
    return Yields(model, values).total()


def bins_of_negative_signal(model: FitModel) -> NDArray:
    """Mark the bins that the signal lowers. Each limits mu from above, as its total must stay positive."""
    background, both = nominal_totals(model)
    return both < background


def asimov_data(model: FitModel, values: NDArray, gamma: NDArray, lowest: float = 1 / WALL) -> Data:
    """Return the data, auxiliary measurements included, that the given parameters describe exactly.

    A count below `lowest` becomes zero: it is what a wall leaves of an empty bin.
    """
    expected = Yields(model, values).total(gamma)
    return Data(np.where(expected > lowest, expected, 0.0), values, gamma)
