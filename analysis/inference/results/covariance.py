"""The best values of all parameters, with their errors and correlations from the Hessian."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError
from analysis.inference.engine.likelihood import Point
from analysis.inference.engine.model import FitModel
from analysis.inference.engine.newton import RIDGE, FitError, is_positive_definite
from analysis.inference.engine.profile import MANY_TIMES, Profile, with_signed_mu
from analysis.inference.engine.ranges import bindings_at, range_warnings
from analysis.inference.models.edits import fix_parameters
from analysis.inference.models.reader import read_model
from analysis.inference.models.spec import Workspace, read_spec
from analysis.support.threads import on_one_thread


@dataclass(frozen=True)
class ParameterFit:
    """All parameters but the factors of single bins.

    Args:
        values: The best values, by name.
        errors: Their errors; 0 for a fixed parameter.
        correlation: The correlation matrix, in the order of `values`.
        deviance: Twice the log-likelihood ratio to the saturated model.
        warnings: What a reader must know, first of all whether a parameter's range binds.
    """

    values: dict[str, float]
    errors: dict[str, float]
    correlation: list[list[float]]
    deviance: float
    warnings: list[str] = field(default_factory=list)


@on_one_thread()
def fit_parameters(workspace: Workspace, fixed: Mapping[str, float] | None = None) -> ParameterFit:
    """Return the result of one fit, in which the signal strength may be negative.

    Args:
        workspace: A pyhf workspace.
        fixed: Parameters to hold, and where. `{"mu": 0}` gives the background-only fit.
    """
    others = dict(fixed or {})
    mu = others.pop(read_spec(workspace).poi, None)
    model = model_with_mu(fix_parameters(workspace, others), mu)
    if mu is None:
        model = with_signed_mu(model)
    point = best_point(model)
    shown = np.flatnonzero(~model.per_bin)
    names = [model.names[index] for index in shown]
    matrix = covariance(model, point)[np.ix_(shown, shown)]
    errors = np.sqrt(matrix.diagonal())
    scale = np.where(errors > 0, errors, 1.0)
    correlation = matrix / np.outer(scale, scale)
    np.fill_diagonal(correlation, 1.0)
    return ParameterFit(
        values=dict(zip(names, point.values[shown].tolist(), strict=True)),
        errors=dict(zip(names, errors.tolist(), strict=True)),
        correlation=correlation.tolist(),
        deviance=max(2 * point.nll, 0.0),
        warnings=range_warnings(bindings_at(point)),
    )


def model_with_mu(workspace: Workspace, mu: float | None) -> FitModel:
    """Return the model with the signal strength held at `mu`, or else free above zero."""
    if mu is None:
        return read_model(workspace)
    if not math.isfinite(mu):
        raise AnalysisError(f"the signal strength to hold must be a number, not {mu}")
    return read_model(workspace, needs_background=mu == 0, needs_signal=False).with_mu_between(mu, mu)


def best_point(model: FitModel) -> Point:
    """Return the likelihood at its minimum. The range of mu is the model's, and may be a single value."""
    profile = Profile(model, model.data)
    lowest_mu, highest_mu = model.mu_range
    fit = profile.best() if lowest_mu < highest_mu else profile.at(float(lowest_mu))
    return profile.likelihood(fit.values)


def covariance(model: FitModel, point: Point) -> NDArray:
    """Return the inverse Hessian. A parameter pressed against a bound with the slope g has a variance below 1 / g^2.

    Where the data cannot tell free parameters apart, as with fewer bins than those, their ranges stand in for priors.
    """
    parameters = model.parameters
    inside = parameters.is_inside(point.values)
    ranges = free_ranges(model, point)
    # On a bound the curvature may be negative; then hold those parameters fixed.
    for hessian, free in itertools.product((point.hessian, point.linearised), (parameters.floating, inside)):
        stiffness = hessian + np.diag(point.gradient**2)
        block = np.ix_(free, free)
        margin = RIDGE * np.abs(stiffness.diagonal())
        no_prior = np.zeros_like(ranges)
        range_prior = np.maximum(ranges**-2, 100 * margin)
        for prior in (no_prior, range_prior):
            if is_positive_definite((stiffness + np.diag(prior - margin))[block]):
                result = np.zeros_like(stiffness)
                result[block] = np.linalg.inv((stiffness + np.diag(prior))[block])
                if prior.any() or (result.diagonal() <= ranges**2).all():
                    return result
    raise FitError("the fit has no uncertainties, as the likelihood does not rise around its best values")


def free_ranges(model: FitModel, point: Point) -> NDArray:
    """Return how far each free parameter can go; infinity for the others. mu's range is far beyond any real error.

    A factor's range counts only until its samples outweigh all data many times, since its bounds may lie anywhere.
    """
    parameters = model.parameters
    is_free = parameters.unconstrained
    ranges = np.where(is_free, parameters.upper - parameters.lower, np.inf)
    events_per_unit = np.abs(point.expected_slopes).sum(axis=1)
    has_effect = is_free & (events_per_unit > 0)
    overwhelming = (model.counts.sum() + 1) / events_per_unit[has_effect]
    ranges[has_effect] = np.minimum(ranges[has_effect], MANY_TIMES * overwhelming)
    if parameters.floating[model.poi]:
        ranges[model.poi] = 1e3 * Profile(model, model.data).overwhelming_mu
    return ranges
