"""Asymptotic CLs tests and upper limits with the test statistic q-tilde, as pyhf defines them."""

import math
from dataclasses import dataclass
from functools import cached_property

from analysis.errors import AnalysisError
from analysis.inference.asymptotics import BANDS, expected_cls, log_cls, separation_at_limit
from analysis.inference.likelihood import asimov_data
from analysis.inference.model import FitModel
from analysis.inference.newton import TOLERANCE
from analysis.inference.profile import COARSE_TOLERANCE, Conditional, Profile, find_root
from analysis.inference.reader import read_model
from analysis.inference.spec import Workspace


@dataclass(frozen=True)
class Limit:
    """Upper limits on the parameter of interest. `expected` runs from -2 to +2 sigma."""

    observed: float
    expected: tuple[float, ...]


@dataclass(frozen=True)
class HypothesisTest:
    """CLs values. `expected` runs from -2 to +2 sigma."""

    observed: float
    expected: tuple[float, ...]


def cls(workspace: Workspace, mu: float = 1.0) -> HypothesisTest:
    if not 0 <= mu < math.inf:
        raise AnalysisError(f"the signal strength to test must be a number of 0 or more, not {mu}")
    calculator = _Calculator(read_model(workspace, needs_background=True))
    q_asimov = 2 * calculator.asimov.at(mu).nll if mu else 0.0
    q = q_asimov if calculator.data_are_asimov else calculator.q_observed(mu, TOLERANCE)[0]
    return HypothesisTest(math.exp(log_cls(q, q_asimov)), tuple(expected_cls(q_asimov, band) for band in BANDS))


def upper_limit(workspace: Workspace, confidence_level: float = 0.95, backend: str = "native") -> Limit:
    """The signal strengths at which CLs = 1 - confidence_level, wherever the workspace bounds that parameter."""
    if not 0.5 <= confidence_level < 1:
        raise AnalysisError(f"the confidence level must be at least 0.5 and below 1, not {confidence_level}")
    if backend not in ("native", "pyhf"):
        raise AnalysisError(f"unknown backend {backend!r}; choose 'native' or 'pyhf'")
    alpha = 1 - confidence_level
    calculator = _Calculator(read_model(workspace, needs_background=True))
    expected = tuple(calculator.expected_limit(alpha, band) for band in BANDS)
    observed = expected[2] if calculator.data_are_asimov else calculator.observed_limit(alpha, expected[2])
    if backend == "pyhf":
        from analysis.inference.reference import pyhf_limits

        observed, expected = pyhf_limits(workspace, alpha, observed, expected)
    return Limit(observed, expected)


class _Calculator:
    """The profile likelihoods of the data, and of the Asimov set of the background-only fit to the data."""

    def __init__(self, model: FitModel) -> None:
        self.model = model
        self.observed = self.asimov = Profile(model, model.data)
        background = self.observed.at(0.0)
        self.data_are_asimov = background.is_perfect
        if not self.data_are_asimov:
            gamma = self.observed.likelihood(background.values).gamma
            self.asimov = Profile(model, asimov_data(model, background.values, gamma), background.values)
            self.asimov.at(0.0)

    @cached_property
    def best(self) -> Conditional:
        return self.observed.best()

    def q_observed(self, mu: float, tolerance: float) -> tuple[float, float]:
        """q-tilde and its slope."""
        if mu <= self.best.mu:
            return 0.0, 0.0
        fit = self.observed.at(mu, tolerance)
        if self.observed.undercuts(self.best):
            del self.best
            return self.q_observed(mu, tolerance)
        return 2 * (fit.nll - self.best.nll), 2 * fit.slope

    def expected_limit(self, alpha: float, band: int) -> float:
        target = separation_at_limit(alpha, band) ** 2 / 2

        def probe(mu: float) -> tuple[float, float]:
            fit = self.asimov.at(mu, COARSE_TOLERANCE)
            return fit.nll / target, fit.reach(target)

        guess = self.asimov.fits[-1].reach(target)
        if not 0 < guess < self.observed.overwhelming_mu:
            guess = max(self.observed.overwhelming_mu, self.asimov.fits[-1].mu)
        # The parabola's error is of third order in the last move.
        return self._finite(find_root(probe, guess, self.observed.hopeless_mu, 3e-3), f"{band:+d} sigma expected")

    def observed_limit(self, alpha: float, median: float) -> float:
        def probe(mu: float) -> tuple[float, float]:
            (q, slope), asimov = self.q_observed(mu, COARSE_TOLERANCE), self.asimov.at(mu, COARSE_TOLERANCE)
            step = 1e-6 * mu
            # Nearly linear in mu, unlike CLs itself.
            here, there = (
                math.sqrt(abs(log_cls(q + move * slope, 2 * (asimov.nll + move * asimov.slope)))) for move in (0, step)
            )
            target = math.sqrt(-math.log(alpha))
            return here / target, mu + step * (target - here) / (there - here) if there > here else math.nan

        guess = median + self.best.mu
        return self._finite(find_root(probe, guess, self.observed.hopeless_mu, 2e-4), "observed")

    def _finite(self, limit: float, which: str) -> float:
        if math.isinf(limit):
            raise AnalysisError(
                f"there is no {which} limit: the uncertainties can absorb any value of "
                f"{self.model.names[self.model.poi]!r}, as happens when the signal's bins hold too few simulated events"
            )
        return limit
