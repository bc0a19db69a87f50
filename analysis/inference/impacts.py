"""Where the fit moves each nuisance parameter, and how much each moves mu."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from analysis.inference.diagnostics import covariance, physical_fit
from analysis.inference.likelihood import Likelihood, Point
from analysis.inference.model import Model
from analysis.inference.newton import minimize
from analysis.inference.profile import Profile, first_with_likelihood
from analysis.inference.reader import read_model
from analysis.inference.spec import Workspace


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
    """`parameters` come with the largest post-fit impact first; the impacts are shifts from `mu`."""

    mu: float
    mu_error: float
    parameters: list[Impact]
    bin_factors: BinFactorSummary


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
    matrix = covariance(model, best)

    def shift(index: int, distance: float) -> float:
        lower, upper = model.bounds(-math.inf, math.inf)
        lower[index] = upper[index] = np.clip(best.values[index] + distance, lower[index], upper[index])
        if lower[index] == best.values[index]:
            return 0.0
        along = matrix[index] * (lower[index] - best.values[index]) / (matrix[index, index] or math.inf)
        start = first_with_likelihood(
            profile.likelihood, [best.values + along, best.values, physical.values], lower, upper
        )
        return float(minimize(profile.likelihood, start, lower, upper).values[poi] - best.values[poi])

    records = []
    for index in (parameters.floating & ~model.per_bin).nonzero()[0].tolist():
        if index != poi:
            before, after = parameters.width[index], math.sqrt(matrix[index, index])
            shifts = [shift(index, distance) for distance in (before, -before, after, -after)]
            pull = float(pulls[index]), float(errors[index]), bool(constrained[index])
            records.append(Impact(model.names[index], *pull, *shifts))
    records.sort(key=lambda record: -max(abs(record.postfit_up), abs(record.postfit_down)))
    variance = float(matrix[poi, poi])
    summary = _summary(model, physical, variance - _variance_without_bin_factors(model, best))
    return Impacts(float(best.values[poi]), math.sqrt(variance), records, summary)


def _variance_without_bin_factors(model: Model, best: Point) -> float:
    pinned = dataclasses.replace(
        model,
        bin_factors=model.bin_factors._replace(lower=best.gamma, upper=best.gamma),
        parameters=model.parameters._replace(
            lower=np.where(model.per_bin, best.values, model.parameters.lower),
            upper=np.where(model.per_bin, best.values, model.parameters.upper),
        ),
    )
    return float(covariance(pinned, Likelihood(pinned, model.data)(best.values))[model.poi, model.poi])


def _summary(model: Model, point: Point, variance: float) -> BinFactorSummary:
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
