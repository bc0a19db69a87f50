"""How well the model describes the data: post-fit yields and goodness of fit, from the best fit with mu >= 0."""

import itertools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from analysis.inference.constraints import NEGLIGIBLE
from analysis.inference.likelihood import Point
from analysis.inference.model import FitModel
from analysis.inference.newton import RIDGE, FitError, is_positive_definite
from analysis.inference.profile import Profile
from analysis.inference.reader import read_model
from analysis.inference.spec import Workspace


@dataclass(frozen=True)
class PostfitChannel:
    name: str
    samples: dict[str, list[float]]
    total: list[float]
    total_error: list[float]
    data: list[float]


@dataclass(frozen=True)
class Postfit:
    mu: float
    channels: list[PostfitChannel]


@dataclass(frozen=True)
class GoodnessOfFit:
    """`p_value` is None if the fit has as many free parameters as bins, which leaves nothing to test."""

    statistic: float
    degrees_of_freedom: int
    p_value: float | None


def postfit_yields(workspace: Workspace) -> Postfit:
    model = read_model(workspace)
    point = physical_fit(model)
    errors = np.sqrt(np.maximum(point.expected_variance(covariance(model, point)), 0.0))
    channels = []
    for name, bins in model.channels.items():
        samples: dict[str, list[float]] = {}
        for stack, template in zip(model.stacks, point.yields.templates, strict=True):
            if bins.start <= stack.bins.start < bins.stop:
                yields = point.yields.factors[stack.rows, None] * template * point.gamma[stack.bins] ** stack.scaled
                for sample, row in zip(stack.samples, yields, strict=True):
                    samples.setdefault(sample, []).extend(_plain(row))
        total, data = _plain(point.expected[bins]), model.counts[bins].tolist()
        channels.append(PostfitChannel(name, samples, total, errors[bins].tolist(), data))
    return Postfit(float(point.values[model.poi]), channels)


def goodness_of_fit(workspace: Workspace) -> GoodnessOfFit:
    """Against the saturated model, with a chi-square distribution: that needs several events in most bins."""
    from scipy.special import chdtrc

    model = read_model(workspace)
    point = physical_fit(model)
    free = sum(np.count_nonzero(group.floating & (group.width == 0)) for group in (model.parameters, model.bin_factors))
    could_be_filled = point.yields.jacobians().any(axis=(0, 1)) | (point.expected > 0)
    degrees, statistic = int(np.count_nonzero(could_be_filled) - free), max(2 * point.nll, 0.0)
    return GoodnessOfFit(statistic, degrees, float(chdtrc(degrees, statistic)) if degrees > 0 else None)


def physical_fit(model: FitModel) -> Point:
    profile = Profile(model, model.data)
    return profile.likelihood(profile.best().values)


def covariance(model: FitModel, point: Point) -> NDArray:
    """The inverse Hessian. Pressed against a bound with the slope g, a parameter has a variance of at most 1 / g^2.

    Where the data cannot tell free parameters apart, as with fewer bins than those, their ranges stand in for priors.
    """
    parameters = model.parameters
    inside = (point.values > parameters.lower) & (point.values < parameters.upper)
    ranges = free_ranges(model)
    # On a bound the curvature may be negative; then hold those parameters fixed.
    for hessian, free in itertools.product((point.hessian, point.linearised), (parameters.floating, inside)):
        stiffness, block = hessian + np.diag(point.gradient**2), np.ix_(free, free)
        margin = RIDGE * np.abs(stiffness.diagonal())
        for prior in (np.zeros_like(ranges), np.maximum(ranges**-2, 100 * margin)):
            if is_positive_definite((stiffness + np.diag(prior - margin))[block]):
                result = np.zeros_like(stiffness)
                result[block] = np.linalg.inv((stiffness + np.diag(prior))[block])
                if prior.any() or (result.diagonal() <= ranges**2).all():
                    return result
    raise FitError("the fit has no uncertainties, as the likelihood does not rise around its best values")


def free_ranges(model: FitModel) -> NDArray:
    """The width of each free parameter's bounds; infinite for the others. mu gets one far beyond any real error."""
    parameters = model.parameters
    ranges = np.where(parameters.floating & (parameters.width == 0), parameters.upper - parameters.lower, np.inf)
    return model.with_mu(ranges, 1e3 * Profile(model, model.data).overwhelming_mu)


def _plain(yields: NDArray) -> list[float]:
    return np.where(np.abs(yields) > NEGLIGIBLE, yields, 0.0).tolist()
