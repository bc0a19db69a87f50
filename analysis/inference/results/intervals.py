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
from analysis.support.threads import on_one_thread

STEPS = 8  # to the asymptotic end of the interval
HALVINGS = 6  # of the step in which the interval ends
ISLANDS = 3  # rejected steps in a row that end it; with discrete data, a rejected value may lie between accepted ones
FURTHEST = 100 * STEPS
PASSES = 2 * (STEPS + HALVINGS)  # about as many values of mu are tested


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


@on_one_thread()
def feldman_cousins(
    workspace: Workspace,
    confidence_level: float = 0.95,
    toys: int | None = None,
    seed: int = 0,
    precision: float = PRECISION,
    run: ToyRun | None = None,
) -> Interval:
    """Return the signal strengths at which the data's likelihood ratio is no worse than that share of the toys'.

    Args:
        workspace: A pyhf workspace.
        confidence_level: From 0.5 to below 1.
        toys: A fixed number of toys for each end, in place of a precision.
        seed: Decides the toys.
        precision: Toys are added until the error of each end is this fraction of the interval's length.
        run: To follow the toys' progress, or to share them among jobs.
    """
    alpha = alpha_of(confidence_level)
    settings = ToySettings("toys", toys, seed, precision, run)
    model = read_model(workspace).with_mu_between(0.0, math.inf)
    profile = Profile(model, model.data)
    construction = _Construction(profile, alpha, settings)

    def estimate() -> tuple[Interval, float]:
        low, low_error = construction.end(-1)
        high, high_error = construction.end(+1)
        interval = Interval(construction.best.mu, low, high, low_error, high_error, construction.ensemble.count())
        return interval, max(low_error, high_error) / (high - low or math.inf)

    interval = construction.ensemble.until_precise(estimate)
    fits = [construction.best, profile.nearest(interval.low), profile.nearest(interval.high)]
    return replace(interval, warnings=range_warnings(bindings_of(fits)))


class _Construction:
    """Neyman's construction: it tests one mu after another, all with one set of toys."""

    def __init__(self, profile: Profile, alpha: float, settings: ToySettings) -> None:
        self.profile = profile
        self.alpha = alpha
        self.best = profile.best()
        q = NormalDist().inv_cdf(alpha / 2) ** 2
        # The distances to the ends of the asymptotic interval, by direction.
        self.widths = {direction: half_width(profile, self.best, direction, q) for direction in (-1, 1)}
        # Each end needs toys on both of its sides.
        below = {max(self.best.mu - self.widths[-1] * times, 0.1 * self.best.mu) for times in (1, 2)}
        above = {self.best.mu + self.widths[1] * times for times in (0, 1, 2)}
        fits = [profile.at_if_possible(mu) for mu in sorted(below | above)]
        sources = [hypothesis_of(profile, fit) for fit in fits if fit]
        self.ensemble = Ensemble(profile.model, sources, sources[-2], settings, passes=PASSES)
        self.ensemble.best()

    def p_values(self, mu: float, replicas: int = 0) -> NDArray:
        """Return the p-value of mu from all toys, then from each bootstrap sample."""
        fit = self.profile.at_if_possible(mu)
        if fit is None:
            return np.zeros(replicas + 1)
        weights = np.exp(self.ensemble.log_weights(hypothesis_of(self.profile, fit)))
        statistic = self.ensemble.statistic(mu, fitted=fit.values)
        observed = 2 * (fit.nll - self.best.nll)
        beyond = weights * (statistic >= observed - TIE)
        return np.array([times @ beyond / (times @ weights) for times in self.ensemble.replicas(replicas)])

    def accepts(self, mu: float) -> bool:
        """Return whether mu lies in the interval."""
        return self.p_values(mu)[0] > self.alpha

    def end(self, direction: int) -> tuple[float, float]:
        """Return the lower (-1) or the upper (+1) end of the interval, and its error."""
        if not self.widths[direction]:
            return 0.0, 0.0
        step = direction * self.widths[direction] / STEPS

        def mu_at(steps: float) -> float:
            return max(self.best.mu + steps * step, 0.0)

        # Walk outwards. The first half of the asymptotic interval is taken to be accepted, unless its end is not.
        accepted = 0
        tried = STEPS // 2 - 1
        while tried - accepted < ISLANDS or tried < STEPS:
            tried += 1
            if tried > FURTHEST:
                raise FitError(f"the toys accept every signal strength up to {mu_at(tried):g}")
            if self.accepts(mu_at(tried)):
                accepted = tried
                if mu_at(accepted) == 0:
                    return 0.0, 0.0

        # Bisect between the last accepted step and the next one tried.
        inside = float(accepted)
        outside = accepted + 1.0 if accepted else float(STEPS // 2)
        fall = self.p_values(mu_at(inside))[0] - self.p_values(mu_at(outside))[0]
        slope = fall / abs(mu_at(outside) - mu_at(inside))
        for _ in range(HALVINGS):
            middle = (inside + outside) / 2
            if self.accepts(mu_at(middle)):
                inside = middle
            else:
                outside = middle
        p_value_error = self.p_values(mu_at(inside), REPLICAS)[1:].std(ddof=1)
        return mu_at((inside + outside) / 2), float(p_value_error / slope)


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


@on_one_thread()
def injection_test(
    workspace: Workspace, mus: Sequence[float] = (0.0, 1.0, 2.0), toys: int = 1_000, seed: int = 0
) -> list[Injection]:
    """Return what the fit makes of Asimov data and of toys with each signal strength. The data are not used.

    Args:
        workspace: A pyhf workspace.
        mus: The signal strengths to inject.
        toys: For each of them.
        seed: Decides the toys.
    """
    settings = ToySettings("toys", toys, seed)
    return [_inject(workspace, mu, settings) for mu in mus]


def _inject(workspace: Workspace, mu: float, settings: ToySettings) -> Injection:
    if not 0 <= mu < math.inf:
        raise AnalysisError(f"the signal strength to inject must be a number of 0 or more, not {mu}")
    model = read_model(with_asimov_data(workspace, mu))
    profile = Profile(with_signed_mu(model), model.data)
    best = profile.best()
    low = best.mu - half_width(profile, best, -1)
    high = best.mu + half_width(profile, best, +1)

    truth = profile.at(mu)
    typical = profile.at(high)
    ensemble = Ensemble(
        model,
        [hypothesis_of(profile, truth)],
        hypothesis_of(profile, typical),
        settings,
        hypotheses=1,
        block_size=min(settings.toys or BLOCK, BLOCK),
    )
    quantiles = np.quantile(ensemble.best().mu, [NormalDist().cdf(sigma) for sigma in (-1, 0, 1)])
    covered = ensemble.statistic(float(mu), fitted=truth.values) <= 1
    return Injection(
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
