"""Where the fit moves each nuisance parameter, and how much each moves mu."""

import contextlib
import dataclasses
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from analysis.inference.batch import Terrain, fit_together
from analysis.inference.covariance import best_point, covariance, free_ranges
from analysis.inference.likelihood import Point
from analysis.inference.measurement import half_width
from analysis.inference.model import FitModel
from analysis.inference.newton import NoLikelihoodError, minimize
from analysis.inference.profile import Profile, first_with_likelihood
from analysis.inference.reader import read_model
from analysis.inference.spec import Workspace

# Tried in turn: a floating process at zero, say, may leave a bin that has data without any expected events.
SHORTER_SHIFTS = (1.0, 0.999, 0.9, 0.5, 0.1)
TOLERANCE = 1e-9  # mu is then good to 1e-4 of its error
UNDETERMINED = 0.25  # an error of this fraction of a parameter's range


@dataclass(frozen=True)
class Impact:
    """A constrained parameter's value and error are in units of its pre-fit uncertainty, from its nominal value.

    The impacts are the shifts of mu with the parameter held one pre-fit or post-fit error from its best value. A free
    parameter has no pre-fit error, so those two are 0.
    """

    name: str
    value: float
    error: float
    constrained: bool
    prefit_up: float
    prefit_down: float
    postfit_up: float
    postfit_down: float


@dataclass(frozen=True)
class BinFactorSummary:
    """The factors of single bins, such as MC statistics. `impact` is their part of mu's error, in quadrature."""

    count: int
    rms_pull: float
    largest_pull: float
    impact: float


@dataclass(frozen=True)
class Impacts:
    """`parameters` come with the largest post-fit impact first; the impacts are shifts from `mu`.

    `undetermined` names the free parameters that the data hardly confine within their bounds. If there are any,
    the errors and impacts reflect those bounds.
    """

    mu: float
    mu_error: float
    parameters: list[Impact]
    bin_factors: BinFactorSummary
    undetermined: list[str]


def pulls_and_impacts(workspace: Workspace) -> Impacts:
    """Pulls are those of the model as written, with mu >= 0. Impacts let mu be negative, as a bound would hide them.

    Args:
        workspace: A pyhf workspace. While blind, give it a signal first, by `with_asimov_data(workspace, mu=1)`:
            without one, no uncertainty of the signal has an impact.
    """
    model = read_model(workspace)
    parameters, poi = model.parameters, model.poi
    physical = best_point(model)
    constrained = parameters.width > 0
    unit = np.where(constrained, parameters.width, 1.0)
    pulls = (physical.values - parameters.centre * constrained) / unit
    best, matrix = physical, covariance(model, physical)
    errors = np.sqrt(matrix.diagonal()) / unit

    unbounded = model.with_mu_between(-math.inf, math.inf)
    if physical.values[poi] <= 0:
        profile = Profile(unbounded, model.data, physical.values)
        profile.at(0.0)
        best = profile.likelihood(profile.best(floor=-math.inf).values)
        matrix = covariance(unbounded, best)
    shown = np.flatnonzero(model.with_mu(parameters.floating & ~model.per_bin, False))
    before, after = parameters.width[shown], np.sqrt(matrix.diagonal()[shown])
    distances = np.column_stack([before, -before, after, -after])
    shifts = _shifts_of_mu(unbounded, best, physical, matrix, shown.repeat(4), distances.ravel()).reshape(-1, 4)
    records = [
        Impact(model.names[index], float(pulls[index]), float(errors[index]), bool(constrained[index]), *row)
        for index, row in zip(shown, shifts.tolist(), strict=True)
    ]
    records.sort(key=lambda record: -max(abs(record.postfit_up), abs(record.postfit_down)))
    variance = _variance_of_mu(unbounded, best, matrix)
    without_bin_factors = holding(unbounded, best, model.per_bin, np.ones(len(model.counts), dtype=bool))
    summary = _summary(model, physical, variance - _variance_of_mu(without_bin_factors, best))
    loose = (np.sqrt(matrix.diagonal()) > UNDETERMINED * free_ranges(model)).nonzero()[0]
    return Impacts(float(best.values[poi]), math.sqrt(variance), records, summary, [model.names[i] for i in loose])


def _shifts_of_mu(
    model: FitModel, best: Point, physical: Point, matrix: NDArray, indices: NDArray, distances: NDArray
) -> NDArray:
    """With each of `indices` in turn held that distance from its best value, or at its bound."""
    likelihood, parameters = best.likelihood, model.parameters
    moves = np.clip(best.values[indices] + distances, parameters.lower[indices], parameters.upper[indices])
    moves -= best.values[indices]
    held = np.arange(len(model.names)) == indices[:, None]
    variances = matrix.diagonal()[indices]
    slopes = np.where(held, 1.0, matrix[indices] / np.where(variances > 0, variances, np.inf)[:, None])
    starts = best.values + slopes * moves[:, None]
    bounds = np.where(held, starts, parameters.lower), np.where(held, starts, parameters.upper)
    fits = fit_together(model, model.data, starts, bounds, Terrain.around(best, ~parameters.floating), TOLERANCE)
    mus = np.where(fits.converged & (moves != 0), fits.values[:, model.poi], best.values[model.poi])
    for row in np.flatnonzero(~fits.converged & (moves != 0)):
        for fraction in SHORTER_SHIFTS:  # if none has a likelihood, it is as at a bound
            start = best.values + slopes[row] * moves[row] * fraction
            holds = parameters.holding(held[row], start)
            with contextlib.suppress(NoLikelihoodError):
                point = first_with_likelihood(
                    likelihood, [start, best.values, physical.values], holds.lower, holds.upper
                )
                mus[row] = minimize(likelihood, point, holds.lower, holds.upper).values[model.poi]
                break
    return mus - best.values[model.poi]


def holding(model: FitModel, best: Point, parameters: NDArray, bin_factors: NDArray) -> FitModel:
    """The model with the marked parameters and factors held at their best values."""
    return dataclasses.replace(
        model,
        parameters=model.parameters.holding(parameters, best.values),
        bin_factors=model.bin_factors.holding(bin_factors, best.gamma),
    )


def _variance_of_mu(model: FitModel, best: Point, matrix: NDArray | None = None) -> float:
    """From the Hessian, unless a nearly empty bin makes that far too steep; then from the interval's upper half."""
    profile = Profile(model, model.data, best.values)
    if best.expected.min() < 1:
        return half_width(profile, profile.at(float(best.values[model.poi])), +1) ** 2
    if matrix is None:
        matrix = covariance(model, profile.likelihood(best.values))
    return float(matrix[model.poi, model.poi])


def _summary(model: FitModel, point: Point, variance: float) -> BinFactorSummary:
    count, pulls = 0, []
    for group, values, among in (
        (model.bin_factors, point.gamma, True),
        (model.parameters, point.values, model.per_bin),
    ):
        count += int(np.count_nonzero(group.floating & among))
        constrained = (group.width > 0) & among
        pulls += ((values - group.centre)[constrained] / group.width[constrained]).tolist()
    rms = math.hypot(*pulls) / math.sqrt(len(pulls) or 1)
    return BinFactorSummary(count, rms, max(pulls, key=abs, default=0.0), math.sqrt(max(variance, 0.0)))
