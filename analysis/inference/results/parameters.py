"""The measurement of all parameters of interest: their intervals, correlations and contours."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from analysis.errors import AnalysisError
from analysis.inference.engine.landscape.minima import Landscape
from analysis.inference.engine.landscape.scans import Scan, scan_along
from analysis.inference.engine.model import FitModel
from analysis.inference.engine.profile import with_signed_mu
from analysis.inference.engine.ranges import Binding, bindings_at, range_warnings
from analysis.inference.engine.toys.settings import PRECISION, Calculator, ToySettings
from analysis.inference.models.reader import read_model
from analysis.inference.models.spec import Workspace, predicted_values
from analysis.inference.results.contours import Contours, contours_of
from analysis.inference.results.covariance import covariance
from analysis.inference.results.parameter_intervals import IntervalSearch, MeasuredParameter
from analysis.support.progress import with_progress
from analysis.support.threads import on_one_thread

MOST_WITH_CONTOURS = 4  # parameters; they make six pairs
UNDERCUT = 1e-3  # a scan that gets so far below the best fit has found a lower minimum


@dataclass(frozen=True)
class Measurement:
    """The parameters of interest.

    Args:
        parameters: Each one by name, with all others profiled.
        others_fixed: Each one with the other parameters of interest held at their predictions. Empty for a single one.
        correlation: Their correlation matrix at the best fit, from the Hessian, in the order of `parameters`.
        contours: The regions of each pair among the first four.
        warnings: What a reader must know, first of all whether a parameter's range binds.
    """

    parameters: dict[str, MeasuredParameter]
    others_fixed: dict[str, MeasuredParameter]
    correlation: list[list[float]]
    contours: list[Contours]
    warnings: list[str] = field(default_factory=list)


@on_one_thread()
def measure_parameters(
    workspace: Workspace,
    names: Sequence[str] | None = None,
    calculator: Calculator = "auto",
    toys: int | None = None,
    seed: int = 0,
    precision: float = PRECISION,
    contours: bool = True,
) -> Measurement:
    """Return the best values and the 68% and 95% intervals of parameters, and the contours of their pairs.

    Args:
        workspace: What is to be fitted.
        names: The parameters to measure. By default they are the workspace's parameters of interest. Those of them
            that are left out are profiled.
        calculator: `auto` takes toys for a parameter if they move an end of an interval by more than 3% of its half
            width. `asymptotic` trusts Wilks' theorem, and `toys` never does.
        toys: A fixed number of toys for each tested value, in place of a precision.
        seed: Decides the toys.
        precision: Toys are added until the error of each end is this fraction of the interval's length.
        contours: Whether to scan the pairs, which takes most of the time.
    """
    settings = ToySettings(calculator, toys, seed, precision)
    model = with_signed_mu(read_model(workspace))
    measured = _indices(model, names) if names else model.floating_pois
    interest = sorted({*measured, *model.floating_pois})
    predictions = model.parameters.start.copy()
    for name, value in (predicted_values(workspace) or {model.names[model.poi]: 1.0}).items():
        predictions[model.index_of(name)] = value

    landscape = Landscape(model, model.data, interest, start=predictions)
    scans = _scans_from_the_lowest_minimum(landscape, measured)
    bindings = bindings_at(landscape.best)
    parameters = {}
    for index in with_progress(measured, "of the parameters' intervals"):
        parameters[model.names[index]] = _measured(landscape, scans[index], settings, bindings)

    others_fixed = {}
    if len(interest) > 1:
        for index in with_progress(measured, "of the intervals with the others fixed"):
            alone = _alone(landscape, index)
            (scan,) = _scans_from_the_lowest_minimum(alone, [index]).values()
            others_fixed[model.names[index]] = _measured(alone, scan, settings, bindings)

    regions = []
    pairs = list(combinations(measured[:MOST_WITH_CONTOURS], 2)) if contours else []
    for first, second in with_progress(pairs, "of the contours"):
        calculators = {parameters[model.names[index]].calculator for index in (first, second)}
        regions.append(contours_of(landscape, scans[first], scans[second], settings if "toys" in calculators else None))
    return Measurement(parameters, others_fixed, _correlation(landscape, measured), regions, range_warnings(bindings))


def _indices(model: FitModel, names: Sequence[str]) -> list[int]:
    """Return the indices of the parameters to measure, or raise if one cannot be."""
    indices = [model.index_of(name) for name in dict.fromkeys(names)]
    for index in indices:
        if not model.parameters.floating[index]:
            raise AnalysisError(f"{model.names[index]!r} is fixed, so it cannot be measured")
    return indices


def _scans_from_the_lowest_minimum(landscape: Landscape, indices: Sequence[int]) -> dict[int, Scan]:
    """Return a scan of each parameter. If one of them finds a lower minimum, all begin again."""
    while True:
        scans = {index: scan_along(landscape, index) for index in with_progress(indices, "of the scans")}
        lowest = min(scans.values(), key=lambda scan: scan.fits.nll.min()).fits
        best_so_far = landscape.best.nll
        if lowest.nll.min() < best_so_far - UNDERCUT:
            landscape.add_minimum(lowest.values[lowest.nll.argmin()])
        if landscape.best.nll >= best_so_far - UNDERCUT / 2:
            return scans


def _measured(landscape: Landscape, scan: Scan, settings: ToySettings, bindings: list[Binding]) -> MeasuredParameter:
    """Return the parameter of a scan, and add the ranges that bind its intervals to `bindings`."""
    search = IntervalSearch(landscape, scan, settings)
    parameter = search.measure(prediction=float(landscape.start[scan.held[0]]))
    bindings += search.bindings()
    return parameter


def _alone(landscape: Landscape, index: int) -> Landscape:
    """Return the likelihood in which all parameters of interest but one are held at their predictions."""
    model = landscape.model
    is_held = np.isin(np.arange(len(model.names)), landscape.interest)
    is_held[index] = False
    held_model = replace(model, parameters=model.parameters.holding(is_held, landscape.start))
    return Landscape(held_model, landscape.data, [index], landscape.start)


def _correlation(landscape: Landscape, indices: Sequence[int]) -> list[list[float]]:
    """Return the correlation matrix of some parameters at the best fit."""
    if len(indices) == 1:
        return [[1.0]]
    matrix = covariance(landscape.model, landscape.best)[np.ix_(indices, indices)]
    errors = np.sqrt(matrix.diagonal())
    errors[errors == 0] = 1.0  # of a parameter that is pressed against a bound
    correlation = matrix / np.outer(errors, errors)
    np.fill_diagonal(correlation, 1.0)
    return correlation.tolist()
