"""The size of a signal: its significance, its best-fit strength, and the likelihood around that."""

import math
from dataclasses import dataclass

import numpy as np

from analysis.errors import AnalysisError
from analysis.inference.asymptotics import log_tail
from analysis.inference.constraints import NEGLIGIBLE
from analysis.inference.likelihood import asimov_data
from analysis.inference.newton import FitError, NoLikelihoodError
from analysis.inference.profile import Conditional, Profile, find_root
from analysis.inference.reader import read_model
from analysis.inference.spec import Workspace

SCAN_POINTS = 20  # on each side of the best fit
SCAN_REACH = 2.5  # times the distance to each end of the 68% interval
SCAN_HEIGHT = 25.0  # the q beyond which it ends early
EMPTIED = 0.01  # the fraction of its count below which a bin has run out of expected events


@dataclass(frozen=True)
class Significance:
    """In standard deviations. `expected` is the median for mu = 1; `p_value` belongs to `observed`."""

    observed: float
    expected: float
    p_value: float


@dataclass(frozen=True)
class BestFit:
    """`low` and `high` are the ends of the 68% interval, where q = -2 ln(likelihood ratio) is 1.

    `at_boundary` says that `low` is held up by a bin with next to no data, whose expectation may not fall below zero.
    """

    mu: float
    low: float
    high: float
    scan_mu: tuple[float, ...]
    scan_q: tuple[float, ...]
    at_boundary: bool


def discovery_significance(workspace: Workspace) -> Significance:
    """From the test statistic q0. The expectation takes the nuisance parameters of the fit to the data at mu = 1."""
    model = read_model(workspace, needs_background=True)
    profile = Profile(model, model.data)
    background = profile.at(0.0)
    best = profile.best()
    observed = math.sqrt(max(2 * (background.nll - best.nll), 0.0)) if best.mu > 0 else 0.0
    # On blind data, a fit with a signal that is known to be absent would drag the background down.
    source = background if background.is_perfect else profile.at(1.0)
    values, gamma = model.with_mu(source.values, 1.0), profile.likelihood(source.values).gamma
    asimov = Profile(model, asimov_data(model, values, gamma), values)
    asimov.at(1.0)
    return Significance(observed, math.sqrt(max(2 * asimov.at(0.0).nll, 0.0)), math.exp(log_tail(observed)))


def best_fit(workspace: Workspace) -> BestFit:
    """mu may be negative here: a bound at zero would bias it upwards and shorten its interval."""
    model = read_model(workspace)
    profile = Profile(model, model.data)
    while True:
        best = profile.best(floor=-math.inf)
        result = _around(profile, best)
        if not profile.undercuts(best):
            return result


def _around(profile: Profile, best: Conditional) -> BestFit:
    mu = best.mu
    below, above = (half_width(profile, best, direction) for direction in (-1, 1))
    at_boundary = _empties_a_bin(profile, mu - below)
    scan = {mu: 0.0}
    for width in (-below, above):
        for trial in (mu + np.linspace(0, SCAN_REACH * width, SCAN_POINTS + 1)[1:]).tolist():
            try:
                q = 2 * (profile.at(trial).nll - best.nll)
            except FitError:  # the scan is only drawn, so it may end early
                break
            if q > SCAN_HEIGHT:
                break
            scan[trial] = max(q, 0.0)
    points = sorted(scan)
    return BestFit(mu, mu - below, mu + above, tuple(points), tuple(scan[point] for point in points), at_boundary)


def _empties_a_bin(profile: Profile, mu: float) -> bool:
    """Asimov data are never quite zero, but a bin with far less than one event ends the interval all the same."""
    try:
        expected = profile.likelihood(profile.at(mu).values).expected
    except NoLikelihoodError:
        return True
    return bool((expected < EMPTIED * profile.model.counts - NEGLIGIBLE).any())


def half_width(profile: Profile, best: Conditional, direction: int) -> float:
    """How far from the best fit q reaches 1."""
    model = profile.model
    mu, target = best.mu, best.nll + 0.5

    def probe(distance: float) -> tuple[float, float]:
        try:
            fit = profile.at(mu + direction * distance)
        except NoLikelihoodError:  # a negative signal has emptied a bin that has data
            return math.inf, math.nan
        return 2 * (fit.nll - best.nll), direction * (fit.reach(target, direction) - mu)

    guess = direction * (best.reach(target, direction) - mu)
    width = find_root(
        probe, guess if 0 < guess < profile.overwhelming_mu else profile.overwhelming_mu, profile.hopeless_mu, 1e-4
    )
    if math.isinf(width):
        raise AnalysisError(f"{model.names[model.poi]!r} has no 68% interval: other parameters can absorb any value")
    return width
