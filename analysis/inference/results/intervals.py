"""Feldman-Cousins intervals, and the signal-injection test."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError
from analysis.inference.engine.asymptotics import alpha_of
from analysis.inference.engine.newton import FitError
from analysis.inference.engine.profile import Profile, bindings_of, with_signed_mu
from analysis.inference.engine.ranges import range_warnings
from analysis.inference.engine.toys.ensemble import BLOCK, REPLICAS, TIE, Ensemble
from analysis.inference.engine.toys.hypotheses import hypothesis_of
from analysis.inference.engine.toys.settings import PRECISION, ToyCount, ToyRun, ToySettings
from analysis.inference.models.edits import with_asimov_data
from analysis.inference.models.reader import read_model
from analysis.inference.models.spec import Workspace
from analysis.inference.results.measurement import half_width

STEPS = 8  # to the asymptotic end of the interval
HALVINGS = 6  # of the step in which the interval ends
ISLANDS = 3  # rejected steps in a row that end it; with discrete data, a rejected value may lie between accepted ones
FURTHEST = 100 * STEPS


@dataclass(frozen=True)
class Interval:
    """A confidence interval for a signal strength that cannot be negative.

    Args:
        mu: The best value.
        low: The lower end; 0 makes the interval an upper limit.
        high: The upper end.
        low_error: The statistical error of `low` from the number of toys.
        high_error: The same for `high`.
        toys: How many toys there were.
        calculator: Always `toys`.
        warnings: What a reader must know, first of all whether a parameter's range binds.
    """

    mu: float
    low: float
    high: float
    low_error: float
    high_error: float
    toys: ToyCount
    calculator: str = "toys"
    warnings: list[str] = field(default_factory=list)


def feldman_cousins(
    workspace: Workspace,
    confidence_level: float = 0.95,
    toys: int | None = None,
    seed: int = 0,
    precision: float = PRECISION,
    run: ToyRun | None = None,
) -> Interval:
    """All signal strengths at which the data's profile likelihood ratio is no worse than that share of the toys'.

    Args:
        workspace: A pyhf workspace.
        confidence_level: From 0.5 to below 1.
        toys: A fixed number of toys for each end, in place of a precision.
        seed: Decides the toys.
        precision: Toys are added until the error of each end is this fraction of the interval's length.
        run: To follow the toys' progress, or to share them among jobs.
    """
    alpha, settings = alpha_of(confidence_level), ToySettings("toys", toys, seed, precision, run)
    construction = _Construction(Profile(model := read_model(workspace), model.data), alpha, settings)

    def estimate() -> tuple[Interval, float]:
        (low, low_error), (high, high_error) = construction.end(-1), construction.end(+1)
        interval = Interval(construction.best.mu, low, high, low_error, high_error, construction.ensemble.count())
        return interval, max(low_error, high_error) / (high - low or math.inf)

    interval, profile = construction.ensemble.until_precise(estimate), construction.profile
    fits = [construction.best, profile.nearest(interval.low), profile.nearest(interval.high)]
    return replace(interval, warnings=range_warnings(bindings_of(fits)))


class _Construction:
    def __init__(self, profile: Profile, alpha: float, settings: ToySettings) -> None:
        self.profile, self.alpha, self.best = profile, alpha, profile.best()
        q = NormalDist().inv_cdf(alpha / 2) ** 2
        self.widths = {direction: half_width(profile, self.best, direction, q) for direction in (-1, 1)}
        # Each end needs toys on both of its sides.
        below = {max(self.best.mu - self.widths[-1] * times, 0.1 * self.best.mu) for times in (1, 2)}
        mus = sorted(below | {self.best.mu + self.widths[1] * times for times in (0, 1, 2)})
        fits = [profile.at_if_possible(mu) for mu in mus]
        sources = [hypothesis_of(profile, fit) for fit in fits if fit]
        self.ensemble = Ensemble(profile.model, sources, sources[-2], settings)
        self.ensemble.best()

    def p_values(self, mu: float, replicas: int = 0) -> NDArray:
        """From all toys, then from each bootstrap sample."""
        fit = self.profile.at_if_possible(mu)
        if fit is None:
            return np.zeros(replicas + 1)
        weights = np.exp(self.ensemble.log_weights(hypothesis_of(self.profile, fit)))
        statistic = self.ensemble.statistic(mu, fitted=fit.values)
        beyond = weights * (statistic >= 2 * (fit.nll - self.best.nll) - TIE)
        return np.array([times @ beyond / (times @ weights) for times in self.ensemble.replicas(replicas)])

    def end(self, direction: int) -> tuple[float, float]:
        """One end of the interval, and its error."""
        if not self.widths[direction]:
            return 0.0, 0.0
        # The first half of the asymptotic interval is taken to be accepted, unless its end is not.
        step, accepted, tried = direction * self.widths[direction] / STEPS, 0, STEPS // 2 - 1

        def value(steps: float) -> float:
            return max(self.best.mu + steps * step, 0.0)

        while tried - accepted < ISLANDS or tried < STEPS:
            tried += 1
            if tried > FURTHEST:
                raise FitError(f"the toys accept every signal strength up to {value(tried):g}")
            if self.p_values(value(tried))[0] > self.alpha:
                accepted = tried
                if value(accepted) == 0:
                    return 0.0, 0.0
        inside, outside = float(accepted), accepted + 1.0 if accepted else float(STEPS // 2)
        (near,), (far,) = self.p_values(value(inside)), self.p_values(value(outside))
        slope = (near - far) / abs(value(outside) - value(inside))
        for _ in range(HALVINGS):
            middle = (inside + outside) / 2
            inside, outside = (middle, outside) if self.p_values(value(middle))[0] > self.alpha else (inside, middle)
        return value((inside + outside) / 2), float(self.p_values(value(inside), REPLICAS)[1:].std(ddof=1) / slope)


@dataclass(frozen=True)
class Injection:
    """What the fit makes of a known signal.

    Args:
        injected: The true signal strength.
        fitted: The best value for Asimov data, which should equal it.
        low: The lower end of its 68% interval.
        high: The upper end.
        toy_quantiles: The 16%, 50% and 84% quantiles of the toys' best values, which cannot be negative.
        coverage: The share of toys whose 68% interval holds the true value. It is more near zero.
        coverage_error: Its statistical error.
        toys: How many toys there were.
        warnings: Whether a parameter's range binds within the interval.
    """

    injected: float
    fitted: float
    low: float
    high: float
    toy_quantiles: tuple[float, ...]
    coverage: float
    coverage_error: float
    toys: ToyCount
    warnings: list[str] = field(default_factory=list)

    @property
    def median_error(self) -> float:
        """The statistical error of the toys' median: that of a normal sample as wide as the 68% interval."""
        width = (self.high - self.low) / 2
        return width * math.sqrt(math.pi / 2 / self.toys.total)


def injection_test(
    workspace: Workspace, mus: Sequence[float] = (0.0, 1.0, 2.0), toys: int = 1_000, seed: int = 0
) -> list[Injection]:
    """Fit Asimov data and toys with known signal strengths. The workspace's own data are not used.

    Args:
        workspace: A pyhf workspace.
        mus: The signal strengths to inject.
        toys: For each of them.
        seed: Decides the toys.
    """
    settings, results = ToySettings("toys", toys, seed), []
    for mu in mus:
        if not 0 <= mu < math.inf:
            raise AnalysisError(f"the signal strength to inject must be a number of 0 or more, not {mu}")
        model = read_model(with_asimov_data(workspace, mu))
        profile = Profile(with_signed_mu(model), model.data)
        best = profile.best()
        low, high = best.mu - half_width(profile, best, -1), best.mu + half_width(profile, best, +1)
        truth, typical = profile.at(mu), profile.at(high)
        ensemble = Ensemble(
            model,
            [hypothesis_of(profile, truth)],
            hypothesis_of(profile, typical),
            settings,
            hypotheses=1,
            block_size=min(toys or BLOCK, BLOCK),
        )
        quantiles = np.quantile(ensemble.best()[1], [NormalDist().cdf(sigma) for sigma in (-1, 0, 1)])
        covered = ensemble.statistic(float(mu), fitted=truth.values) <= 1
        injection = Injection(
            injected=mu,
            fitted=best.mu,
            low=low,
            high=high,
            toy_quantiles=tuple(quantiles.tolist()),
            coverage=float(covered.mean()),
            coverage_error=float(covered.std() / math.sqrt(len(covered))),
            toys=ensemble.count(),
            warnings=range_warnings(bindings_of([best, profile.nearest(low), typical])),
        )
        results.append(injection)
    return results
