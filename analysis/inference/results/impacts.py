"""Where the fit moves each nuisance parameter, and how much each moves mu."""

import dataclasses
import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.held_fits import HeldFits
from analysis.inference.engine.likelihood import Point
from analysis.inference.engine.model import FitModel
from analysis.inference.engine.profile import Profile, with_signed_mu
from analysis.inference.engine.ranges import Binding, binding_of, bindings_at, range_warnings
from analysis.inference.models.reader import read_model
from analysis.inference.models.spec import Workspace
from analysis.inference.results.covariance import best_point, covariance, free_ranges
from analysis.inference.results.measurement import half_width
from analysis.support.threads import on_one_thread

UNDETERMINED = 0.25  # an error of this fraction of a parameter's range
MC_STATISTICS = "MC statistics of all bins"


@dataclass(frozen=True)
class Impact:
    """A constrained parameter's value and error are in units of its pre-fit uncertainty, from its nominal value.

    The impacts are the shifts of mu with the parameter held elsewhere: one pre-fit error from its best value, or at an
    end of its 68% profile interval. Those ends lie `error_up` above and `error_down` below the best value, while
    `error` comes from the Hessian. A free parameter has no pre-fit error, so those two impacts are 0.
    """

    name: str
    value: float
    error: float
    constrained: bool
    prefit_up: float
    prefit_down: float
    postfit_up: float
    postfit_down: float
    error_up: float | None = None
    error_down: float | None = None

    @property
    def has_pull(self) -> bool:
        """Whether it is one parameter, and not the row for the MC statistics of all bins."""
        return not math.isnan(self.value)


@dataclass(frozen=True)
class BinFactorSummary:
    """The factors of single bins. `impact` is their part of mu's error, in quadrature.

    `mc_impact` is the part of the constrained ones alone, which stand for the MC statistics.
    """

    count: int
    rms_pull: float
    largest_pull: float
    impact: float
    mc_impact: float = 0.0


@dataclass(frozen=True)
class Impacts:
    """`parameters` come with the largest post-fit impact first; the impacts are shifts from `mu`.

    `undetermined` names the free parameters that the data hardly confine within their bounds. If there are any,
    the errors and impacts reflect those bounds. `warnings` says so, after any range that binds.
    """

    mu: float
    mu_error: float
    parameters: list[Impact]
    bin_factors: BinFactorSummary
    undetermined: list[str]
    warnings: list[str] = field(default_factory=list)

    def ranking(self) -> list[Impact]:
        """Return the `parameters`, and in its place among them a row named `MC_STATISTICS` for those of all bins.

        That row has no pull, so its value and error are NaN. Its impacts are its part of mu's error.
        """
        size = self.bin_factors.mc_impact
        if not size:
            return self.parameters
        of_all_bins = Impact(MC_STATISTICS, math.nan, math.nan, True, 0.0, 0.0, postfit_up=size, postfit_down=-size)
        return sorted([*self.parameters, of_all_bins], key=_largest_first)


def _largest_first(impact: Impact) -> float:
    return -max(abs(impact.postfit_up), abs(impact.postfit_down))


@on_one_thread()
def pulls_and_impacts(workspace: Workspace) -> Impacts:
    """Return each nuisance parameter's pull and its impacts on mu.

    Pulls are those of the model as written, with mu >= 0. Impacts let mu be negative, as a bound would hide them.

    Args:
        workspace: A pyhf workspace. While blind, give it a signal first, by `with_asimov_data(workspace, mu=1)`:
            without one, no uncertainty of the signal has an impact.
    """
    model = read_model(workspace)
    physical = best_point(model)
    physical_matrix = covariance(model, physical)

    unbounded = with_signed_mu(model)
    best, matrix = physical, physical_matrix
    if physical.values[model.poi] <= 0:
        profile = Profile(unbounded, model.data, physical.values)
        profile.at(0.0)
        best = profile.likelihood(profile.best().values)
        matrix = covariance(unbounded, best)
    impacts, bindings = _impacts(HeldFits(unbounded, best, matrix), physical, physical_matrix)
    impacts.sort(key=_largest_first)

    variance = _variance_of_mu(unbounded, best, matrix)
    summary = _summary(model, physical, *_impacts_of_bin_factors(unbounded, best, variance))

    is_loose = np.sqrt(matrix.diagonal()) > UNDETERMINED * free_ranges(model, best)
    undetermined = [model.names[index] for index in is_loose.nonzero()[0]]
    warnings = range_warnings([*bindings_at(physical), *bindings_at(best), *bindings])
    for name in undetermined:
        warnings.append(f"{name!r} is confined only by its bounds, which therefore decide the errors and impacts.")
    return Impacts(float(best.values[model.poi]), math.sqrt(variance), impacts, summary, undetermined, warnings)


def _impacts(held: HeldFits, physical: Point, physical_matrix: NDArray) -> tuple[list[Impact], list[Binding]]:
    """Return each nuisance parameter's pull and impacts, and the ranges that cut a profile interval short."""
    model = held.model
    parameters = model.parameters
    widths = parameters.width
    shown = np.flatnonzero(model.with_mu(parameters.floating & ~model.per_bin, False))
    # Each parameter has two rows: up, then down.
    indices = shown.repeat(2)
    directions = np.tile([1.0, -1.0], len(shown))
    postfit = held.at_interval_ends(indices, directions)
    prefit_shifts = held.shifts_of_mu(indices, directions * widths[indices])

    impacts = []
    for position, index in enumerate(shown.tolist()):
        up, down = 2 * position, 2 * position + 1
        constrained = bool(widths[index] > 0)
        origin = parameters.centre[index] if constrained else 0.0
        unit = widths[index] if constrained else 1.0
        impact = Impact(
            name=model.names[index],
            value=float((physical.values[index] - origin) / unit),
            error=float(math.sqrt(physical_matrix[index, index]) / unit),
            constrained=constrained,
            prefit_up=float(prefit_shifts[up]),
            prefit_down=float(prefit_shifts[down]),
            postfit_up=float(postfit.shifts_of_mu[up]),
            postfit_down=float(postfit.shifts_of_mu[down]),
            error_up=float(postfit.distances[up] / unit),
            error_down=float(postfit.distances[down] / unit),
        )
        impacts.append(impact)
    bindings = []
    for row in postfit.at_bound.nonzero()[0]:
        bindings += binding_of(model, indices[row], upper=directions[row] > 0)
    return impacts, bindings


def holding(model: FitModel, best: Point, parameters: NDArray, bin_factors: NDArray) -> FitModel:
    """Return the model with the marked parameters and factors held at their best values."""
    return dataclasses.replace(
        model,
        parameters=model.parameters.holding(parameters, best.values),
        bin_factors=model.bin_factors.holding(bin_factors, best.gamma),
    )


def _variance_of_mu(model: FitModel, best: Point, matrix: NDArray | None = None) -> float:
    """Return it from the Hessian, or from the interval's upper half if a nearly empty bin makes that too steep."""
    profile = Profile(model, model.data, best.values)
    if best.expected.min() < 1:
        fit = profile.at(float(best.values[model.poi]))
        return half_width(profile, fit, +1) ** 2
    if matrix is None:
        matrix = covariance(model, profile.likelihood(best.values))
    return float(matrix[model.poi, model.poi])


def _impacts_of_bin_factors(model: FitModel, best: Point, variance: float) -> tuple[float, float]:
    """Return what all factors of single bins add to mu's error in quadrature, and what the constrained ones add."""

    def impact_of(parameters: NDArray, bin_factors: NDArray) -> float:
        left = _variance_of_mu(holding(model, best, parameters, bin_factors), best)
        return math.sqrt(max(variance - left, 0.0))

    of_all = impact_of(model.per_bin, np.ones(len(model.counts), dtype=bool))
    free_parameters = model.per_bin & model.parameters.floating & (model.parameters.width == 0)
    free_bins = model.bin_factors.floating & (model.bin_factors.width == 0)
    if not (free_parameters.any() or free_bins.any()):
        return of_all, of_all
    return of_all, impact_of(model.per_bin & ~free_parameters, ~free_bins)


def _summary(model: FitModel, point: Point, impact: float, mc_impact: float) -> BinFactorSummary:
    """Return the summary of the factors of single bins, which have these impacts."""
    count = 0
    pulls = []
    for factors, values, is_per_bin in (
        (model.bin_factors, point.gamma, True),
        (model.parameters, point.values, model.per_bin),
    ):
        count += int(np.count_nonzero(factors.floating & is_per_bin))
        constrained = (factors.width > 0) & is_per_bin
        distances = (values - factors.centre)[constrained]
        pulls += (distances / factors.width[constrained]).tolist()
    return BinFactorSummary(
        count=count,
        rms_pull=math.hypot(*pulls) / math.sqrt(len(pulls) or 1),
        largest_pull=max(pulls, key=abs, default=0.0),
        impact=impact,
        mc_impact=mc_impact,
    )
