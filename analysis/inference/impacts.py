"""Where the fit moves each nuisance parameter, and how much each moves mu."""

import contextlib
import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from analysis.inference.diagnostics import covariance, free_ranges, physical_fit
from analysis.inference.likelihood import Point
from analysis.inference.measurement import half_width
from analysis.inference.model import FitModel
from analysis.inference.newton import NoLikelihoodError, minimize
from analysis.inference.profile import Profile, first_with_likelihood
from analysis.inference.reader import read_model
from analysis.inference.spec import Workspace

# Tried in turn: a floating process at zero, say, may leave a bin that has data without any expected events.
SHORTER_SHIFTS = (1.0, 0.999, 0.9, 0.5, 0.1)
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
    """Pulls are those of the model as written, with mu >= 0. Impacts let mu be negative, as a bound would hide them."""
    model = read_model(workspace)
    parameters, poi = model.parameters, model.poi
    physical = physical_fit(model)
    constrained = parameters.width > 0
    unit = np.where(constrained, parameters.width, 1.0)
    pulls = (physical.values - parameters.centre * constrained) / unit
    errors = np.sqrt(covariance(model, physical).diagonal()) / unit

    profile = Profile(model, model.data)
    best = profile.likelihood(profile.best(floor=-math.inf).values)
    lower, upper = model.bounds(-math.inf, math.inf)
    unbounded = dataclasses.replace(model, parameters=parameters._replace(lower=lower, upper=upper))
    matrix = covariance(unbounded, best)

    def refit(index: int, value: float) -> float:
        held = np.arange(len(lower)) == index
        bounds = np.where(held, value, lower), np.where(held, value, upper)
        along = matrix[index] * (value - best.values[index]) / (matrix[index, index] or math.inf)
        start = first_with_likelihood(profile.likelihood, [best.values + along, best.values, physical.values], *bounds)
        return float(minimize(profile.likelihood, start, *bounds).values[poi] - best.values[poi])

    def shift(index: int, distance: float) -> float:
        centre = best.values[index]
        value = np.clip(centre + distance, lower[index], upper[index])
        if value == centre:
            return 0.0
        for fraction in SHORTER_SHIFTS:
            with contextlib.suppress(NoLikelihoodError):
                return refit(index, value + (1 - fraction) * (centre - value))
        return 0.0  # no step to that side has a likelihood, as at a bound

    records = []
    for index in (parameters.floating & ~model.per_bin).nonzero()[0].tolist():
        if index != poi:
            before, after = parameters.width[index], math.sqrt(matrix[index, index])
            shifts = [shift(index, distance) for distance in (before, -before, after, -after)]
            pull = float(pulls[index]), float(errors[index]), bool(constrained[index])
            records.append(Impact(model.names[index], *pull, *shifts))
    records.sort(key=lambda record: -max(abs(record.postfit_up), abs(record.postfit_down)))
    variance = _variance_of_mu(unbounded, best)
    summary = _summary(model, physical, variance - _variance_of_mu(_without_bin_factors(unbounded, best), best))
    loose = (np.sqrt(matrix.diagonal()) > UNDETERMINED * free_ranges(model)).nonzero()[0]
    return Impacts(float(best.values[poi]), math.sqrt(variance), records, summary, [model.names[i] for i in loose])


def _without_bin_factors(model: FitModel, best: Point) -> FitModel:
    return dataclasses.replace(
        model,
        bin_factors=model.bin_factors._replace(lower=best.gamma, upper=best.gamma),
        parameters=model.parameters._replace(
            lower=np.where(model.per_bin, best.values, model.parameters.lower),
            upper=np.where(model.per_bin, best.values, model.parameters.upper),
        ),
    )


def _variance_of_mu(model: FitModel, best: Point) -> float:
    """From the Hessian, unless a nearly empty bin makes that far too steep; then from the interval's upper half."""
    profile = Profile(model, model.data, best.values)
    if best.expected.min() < 1:
        return half_width(profile, profile.at(float(best.values[model.poi])), +1) ** 2
    return float(covariance(model, profile.likelihood(best.values))[model.poi, model.poi])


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
