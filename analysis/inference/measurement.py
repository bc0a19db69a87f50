"""The size of a signal: its significance, its best-fit strength, and the likelihood around that."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from analysis.errors import AnalysisError
from analysis.inference.asymptotics import log_tail
from analysis.inference.likelihood import asimov_data, nominal_totals
from analysis.inference.model import Model
from analysis.inference.newton import Fit, NegativeYieldError, NoLikelihoodError
from analysis.inference.profile import Profile, find_root
from analysis.inference.reader import read_model
from analysis.inference.spec import Workspace

SCAN_POINTS = 20  # on each side of the best fit
SCAN_REACH = 2.5  # times the distance to each end of the 68% interval

Result = TypeVar("Result")


@dataclass(frozen=True)
class Significance:
    """In standard deviations. `expected` is the median for mu = 1; `p_value` belongs to `observed`."""

    observed: float
    expected: float
    p_value: float


@dataclass(frozen=True)
class BestFit:
    """`low` and `high` are the ends of the 68% interval, where q = -2 ln(likelihood ratio) is 1.

    `at_boundary` says that `low` is instead the mu at which a bin without data runs out of expected events.
    """

    mu: float
    low: float
    high: float
    scan_mu: tuple[float, ...]
    scan_q: tuple[float, ...]
    at_boundary: bool


def discovery_significance(workspace: Workspace) -> Significance:
    """From the test statistic q0. The expectation takes the nuisance parameters of the fit to the data at mu = 1."""
    model = read_model(workspace)
    profile = Profile(model, model.data)
    background = profile.at(0.0)
    observed = math.sqrt(max(2 * (background.nll - profile.best().nll), 0.0))
    if background.is_perfect:  # blind data: fitting a signal that is known to be absent would drag the background down
        observed, values = 0.0, model.with_mu(background.values, 1.0)
        gamma = profile.likelihood(background.values).gamma
    else:
        values = profile.at(1.0).values
        gamma = profile.likelihood(values).gamma
    asimov = Profile(model, asimov_data(model, values, gamma), values)
    asimov.at(1.0)
    return Significance(observed, math.sqrt(max(2 * asimov.at(0.0).nll, 0.0)), math.exp(log_tail(observed)))


def best_fit(workspace: Workspace) -> BestFit:
    """mu may be negative here: a bound at zero would bias it upwards and shorten its interval."""
    model = read_model(workspace)

    def measure(floor: float) -> BestFit:
        profile = Profile(model, model.data)
        best = profile.best(floor)
        mu = float(best.values[model.poi])
        below, above = _half_width(profile, best, -1, mu - floor), _half_width(profile, best, 1, math.inf)
        if math.isinf(above) or math.isinf(min(below, mu - floor)):
            raise AnalysisError(
                f"{model.names[model.poi]!r} has no 68% interval: other parameters can absorb any value"
            )
        scan = {mu: 0.0}
        for width in (-min(below, mu - floor), above):
            for trial in np.maximum(mu + np.linspace(0, SCAN_REACH * width, SCAN_POINTS + 1)[1:], floor).tolist():
                try:
                    scan[trial] = max(2 * (profile.at(trial).nll - best.nll), 0.0)
                except (NegativeYieldError, NoLikelihoodError):
                    if trial >= 0:
                        raise
                    break  # a negative signal has emptied a bin, and the scan ends here
        points = sorted(scan)
        low = max(mu - below, floor)
        return BestFit(mu, low, mu + above, tuple(points), tuple(scan[point] for point in points), low == floor)

    return with_negative_mu(model, measure)


def with_negative_mu(model: Model, measure: Callable[[float], Result]) -> Result:
    """Call `measure` with the lowest mu that keeps every bin's expectation from turning negative.

    A bin with data sees to that itself, as its likelihood falls to zero. An empty bin needs a bound.
    """
    background, both = nominal_totals(model)
    exposed = (model.counts == 0) & (both > background)
    floor = -float((background[exposed] / (both - background)[exposed]).min(initial=np.inf))
    # The other parameters move the point at which the bin runs out, so back off until the fits stay clear of it.
    for fraction in (0.999, 0.9, 0.8, 0.6, 0.4, 0.2):
        try:
            return measure(fraction * floor)
        except NegativeYieldError:
            continue
    return measure(0.0)


def _half_width(profile: Profile, best: Fit, direction: int, room: float) -> float:
    """How far from the best fit q reaches 1; infinity if it does not within `room`."""
    model = profile.model
    mu, target = float(best.values[model.poi]), best.nll + 0.5
    room = min(room, profile.hopeless_mu)
    if room == 0:
        return math.inf

    def probe(distance: float) -> tuple[bool, float]:
        try:
            fit = profile.at(mu + direction * min(distance, room))
        except NoLikelihoodError:  # a negative signal has emptied a bin that has data
            return True, math.nan
        estimate = direction * (fit.reach(target, direction) - mu)
        return fit.nll > target, estimate if estimate < room else math.nan

    guess = direction * (profile.at(mu).reach(target, direction) - mu)
    return find_root(probe, min(guess if guess > 0 else math.inf, profile.overwhelming_mu, room), room, 1e-4)
