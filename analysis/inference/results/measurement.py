"""A parameter's best value, its interval with all others profiled, and the likelihood around it."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError
from analysis.inference.engine.constraints import NEGLIGIBLE
from analysis.inference.engine.likelihood import Likelihood, Point
from analysis.inference.engine.many_fits import Terrain, fit_all
from analysis.inference.engine.model import FitModel
from analysis.inference.engine.newton import FitError
from analysis.inference.engine.profile import (
    COARSE_TOLERANCE,
    Conditional,
    Profile,
    bindings_of,
    find_root,
    with_signed_mu,
)
from analysis.inference.engine.ranges import Binding, binding_of, range_warnings
from analysis.inference.models.reader import read_model
from analysis.inference.models.spec import Workspace
from analysis.inference.results.covariance import covariance
from analysis.support.progress import Progress
from analysis.support.threads import on_one_thread

SCAN_POINTS = 20  # on each side of the best fit
SCAN_REACH = 2.5  # times the distance to each end of the 68% interval
SCAN_HEIGHT = 25.0  # the q beyond which it ends early
Q_95 = 3.84  # a range that binds only beyond this changes nothing that is read off a scan
PAIR_REACH = 3.2  # as SCAN_REACH, for two parameters, whose 95% contour lies at 2.45
MAX_PAIR_POINTS = 201
EMPTIED = 0.01  # the fraction of its count below which a bin has run out of expected events


@dataclass(frozen=True)
class BestFit:
    """The signal strength.

    Args:
        mu: Its best value.
        low: The lower end of the 68% interval, where q = -2 ln(likelihood ratio) is 1.
        high: The upper end.
        scan_mu: Values around the best one.
        scan_q: q at each of them.
        at_boundary: Whether the interval ends at a bin with next to no data, whose expectation may not fall below zero.
        warnings: What a reader must know, first of all whether a parameter's range binds.
    """

    mu: float
    low: float
    high: float
    scan_mu: tuple[float, ...]
    scan_q: tuple[float, ...]
    at_boundary: bool
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ParameterScan:
    """Any parameter, as a `BestFit` gives the signal strength. `at_boundary` is also set if its range ends there."""

    name: str
    value: float
    low: float
    high: float
    scan_values: tuple[float, ...]
    scan_q: tuple[float, ...]
    at_boundary: bool
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class PairScan:
    """Two parameters at once. The 68% and 95% contours are at q = 2.28 and 5.99.

    Args:
        first: The first parameter, with all others profiled.
        second: The second, likewise.
        correlation: Of the two, from the Hessian.
        x: The values of the first parameter on the grid.
        y: Those of the second.
        q: `q[i][j]` belongs to `x[i]` and `y[j]`. It is None where the data have no likelihood.
        warnings: Those of both scans.
    """

    first: ParameterScan
    second: ParameterScan
    correlation: float
    x: list[float]
    y: list[float]
    q: list[list[float | None]]
    warnings: list[str] = field(default_factory=list)


@on_one_thread()
def best_fit(workspace: Workspace) -> BestFit:
    """Return the signal strength with its interval. It may be negative: a bound at zero would bias it upwards.

    Args:
        workspace: A pyhf workspace.
    """
    model = with_signed_mu(read_model(workspace))
    scan, _ = _scan(model, model.poi)
    return BestFit(scan.value, scan.low, scan.high, scan.scan_values, scan.scan_q, scan.at_boundary, scan.warnings)


@on_one_thread()
def scan_parameter(workspace: Workspace, name: str) -> ParameterScan:
    """Return one parameter's best value, 68% interval and likelihood, with all others profiled, mu too.

    Args:
        workspace: A pyhf workspace.
        name: Any parameter but a factor of single bins.
    """
    model = with_signed_mu(read_model(workspace))
    scan, _ = _scan(model, model.index_of(name))
    return scan


@on_one_thread()
def interval_half_widths(workspace: Workspace, names: Sequence[str]) -> dict[str, float]:
    """Return half the length of each named parameter's 68% interval, with all others profiled and without a scan."""
    model = with_signed_mu(read_model(workspace))
    best = Profile(model, model.data).best()
    half_widths = {}
    for name in names:
        index = model.index_of(name)
        profile = Profile(dataclasses.replace(model, poi=index), model.data, best.values)
        fit = profile.at(float(best.values[index]))
        half_widths[name] = (half_width(profile, fit, -1) + half_width(profile, fit, +1)) / 2
    return half_widths


@on_one_thread()
def scan_pair(workspace: Workspace, first: str, second: str, points: int = 31) -> PairScan:
    """Return the likelihood on a grid of two parameters, with all others profiled.

    Args:
        workspace: A pyhf workspace.
        first: The name of one parameter, such as a signal strength.
        second: The name of another.
        points: Along each side of the grid.
    """
    if first == second or not 2 <= points <= MAX_PAIR_POINTS:
        raise AnalysisError(
            f"a scan of a pair needs two different parameters, and 2 to {MAX_PAIR_POINTS} points a side"
        )
    model = with_signed_mu(read_model(workspace))
    pair = [model.index_of(first), model.index_of(second)]
    first_scan, first_fit = _scan(model, pair[0])
    second_scan, second_fit = _scan(model, pair[1])
    lowest = min(first_fit, second_fit, key=lambda fit: fit.nll)
    best = Likelihood(model, model.data)(lowest.values)
    matrix = covariance(model, best)

    x = _grid_axis(model, pair[0], first_scan, points)
    y = _grid_axis(model, pair[1], second_scan, points)
    grid = np.stack(np.meshgrid(x, y, indexing="ij"), axis=-1).reshape(-1, 2)
    q = _q_on_grid(model, best, matrix, pair, grid).reshape(points, points)

    block = matrix[np.ix_(pair, pair)]
    product_of_errors = math.sqrt(block[0, 0] * block[1, 1])
    correlation = float(block[0, 1] / (product_of_errors or 1.0))
    warnings = list(dict.fromkeys(first_scan.warnings + second_scan.warnings))
    return PairScan(first_scan, second_scan, correlation, x.tolist(), y.tolist(), q.tolist(), warnings)


def _grid_axis(model: FitModel, index: int, scan: ParameterScan, points: int) -> NDArray:
    """Return evenly spaced values of one parameter, which span the 95% contour as far as its range allows."""
    ends = scan.value + PAIR_REACH * (np.array([scan.low, scan.high]) - scan.value)
    low, high = ends.clip(model.parameters.lower[index], model.parameters.upper[index])
    return np.linspace(low, high, points)


def _q_on_grid(model: FitModel, best: Point, matrix: NDArray, pair: list[int], grid: NDArray) -> NDArray:
    """Return q with a pair of parameters held at each row of `grid`, or None where that fit fails."""
    # The other parameters start where the covariance `matrix` takes them.
    block = matrix[np.ix_(pair, pair)]
    start = best.values + (grid - best.values[pair]) @ np.linalg.pinv(block) @ matrix[pair]
    start[:, pair] = grid
    held = np.isin(np.arange(len(model.names)), pair)
    confined = model.parameters.holding(held, start)
    terrain = Terrain.around(best, held | ~model.parameters.floating)
    fits = fit_all(model, model.data, start, (confined.lower, confined.upper), terrain)
    q = np.maximum(2 * (fits.nll - best.nll), 0.0).astype(object)
    q[~fits.converged] = None
    return q


def _scan(model: FitModel, index: int) -> tuple[ParameterScan, Conditional]:
    """Return one parameter's scan and the best fit. A scan that meets a lower minimum starts again from there."""
    if not model.parameters.floating[index]:
        raise AnalysisError(f"{model.names[index]!r} is fixed, so it cannot be scanned")
    profile = Profile(model, model.data)
    best = profile.best()
    if index != model.poi:  # it takes the place of mu
        profile = Profile(dataclasses.replace(model, poi=index), model.data, best.values)
        best = profile.at(float(best.values[index]))
    while True:
        scan, bindings = _around(profile, best)
        if not profile.undercuts(best):
            return dataclasses.replace(scan, warnings=range_warnings(bindings)), best
        best = profile.best()


def _around(profile: Profile, best: Conditional) -> tuple[ParameterScan, list[Binding]]:
    """Return the scan, and the ranges that bind within its 95% interval."""
    model = profile.model
    centre = best.mu
    lower, upper = model.mu_range
    below = half_width(profile, best, -1)
    above = half_width(profile, best, +1)
    low, high = centre - below, centre + above
    bindings = bindings_of([best, profile.nearest(low), profile.nearest(high)])
    ends_at_lower = below >= centre - lower
    ends_at_upper = above >= upper - centre
    if ends_at_lower:
        bindings += binding_of(model, model.poi, upper=False)
    if ends_at_upper:
        bindings += binding_of(model, model.poi, upper=True)
    at_boundary = ends_at_lower or ends_at_upper or _empties_a_bin(profile, low) or _empties_a_bin(profile, high)

    q_by_value = {centre: 0.0}
    lowest = max(centre - SCAN_REACH * below, lower)
    highest = min(centre + SCAN_REACH * above, upper)
    progress = Progress()
    for side, end in enumerate((lowest, highest)):
        for done, trial in enumerate(np.linspace(centre, end, SCAN_POINTS + 1)[1:].tolist()):
            progress((side + done / SCAN_POINTS) / 2, "of the scan")
            try:
                fit = profile.at(trial, COARSE_TOLERANCE)
            except FitError:  # the scan is only drawn, so it may end early
                break
            q = 2 * (fit.nll - best.nll)
            if q > SCAN_HEIGHT:
                break
            if q < Q_95:
                bindings += fit.bindings
            q_by_value[trial] = max(q, 0.0)
    points, heights = zip(*sorted(q_by_value.items()), strict=True)
    return ParameterScan(model.names[model.poi], centre, low, high, points, heights, bool(at_boundary)), bindings


def _empties_a_bin(profile: Profile, mu: float) -> bool:
    """Return whether the fit at mu leaves a bin with next to none of its count, which ends the interval."""
    fit = profile.at_if_possible(mu)
    if fit is None:
        return True
    expected = profile.likelihood(fit.values).expected
    return bool((expected < EMPTIED * profile.model.counts - NEGLIGIBLE).any())


def half_width(profile: Profile, best: Conditional, direction: int, q: float = 1.0) -> float:
    """Return how far from the best fit -2 ln(likelihood ratio) reaches `q`, or else the parameter's range ends."""
    model = profile.model
    mu = best.mu
    target = best.nll + q / 2
    lower, upper = model.mu_range
    room = float(abs((upper if direction > 0 else lower) - mu))
    if not room:
        return 0.0

    def probe(distance: float) -> tuple[float, float]:
        fit = profile.at_if_possible(mu + direction * min(distance, room))
        if fit is None:
            return math.inf, math.nan
        return 2 * (fit.nll - best.nll) / q, direction * (fit.reach(target, direction) - mu)

    guess = direction * (best.reach(target, direction) - mu)
    if not 0 < guess < profile.overwhelming_mu:
        guess = profile.overwhelming_mu
    crossing = find_root(probe, min(guess, room), min(profile.hopeless_mu, room), precision=1e-4)
    width = min(crossing, room)
    if math.isinf(width):
        raise AnalysisError(f"{model.names[model.poi]!r} has no 68% interval: other parameters can absorb any value")
    return width
