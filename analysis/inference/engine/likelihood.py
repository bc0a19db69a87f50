"""The negative log-likelihood with every bin's own factor at its optimum, and its exact gradient and Hessian.

Values and data may have a leading axis of toys, and then so have the likelihood and its gradient.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.constraints import WALL, BinFactors, Constraints, Poisson, Walls
from analysis.inference.engine.model import Data, FitModel
from analysis.inference.engine.yields import WeightedYield, Yields


class Likelihood:
    """Joins a model and its data. Called with the parameters' values, it returns the `Point` there."""

    def __init__(self, model: FitModel, data: Data, walls: Walls | None = None) -> None:
        self.model = model
        self.data = data
        self.walls = walls
        self.main = Poisson(data.counts, walls, model.least_slopes)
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
