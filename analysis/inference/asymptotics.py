"""CLs from the test statistic q-tilde and its Asimov value (Cowan, Cranmer, Gross and Vitells, arXiv:1007.1727)."""

import math
from functools import cache, cached_property
from statistics import NormalDist

from analysis.errors import AnalysisError
from analysis.inference.likelihood import asimov_data
from analysis.inference.model import FitModel
from analysis.inference.profile import COARSE_TOLERANCE, Conditional, Profile, find_root

BANDS = (-2, -1, 0, 1, 2)


def alpha_of(confidence_level: float) -> float:
    if not 0.5 <= confidence_level < 1:
        raise AnalysisError(f"the confidence level must be at least 0.5 and below 1, not {confidence_level}")
    return 1 - confidence_level


def log_tail(z: float) -> float:
    """The logarithm of the probability that a standard normal exceeds z."""
    if z < 35:
        return math.log(0.5 * math.erfc(z / math.sqrt(2)))
    return -z * z / 2 - math.log(z * math.sqrt(2 * math.pi)) + math.log1p(-1 / z**2 + 3 / z**4)


def height_of(q: float, q_asimov: float) -> float:
    """How many standard deviations above the background the data lie, by their q-tilde."""
    separation = math.sqrt(q_asimov)
    return separation - math.sqrt(max(q, 0.0)) if q <= q_asimov else (q_asimov - q) / (2 * separation)


def log_cls(q: float, q_asimov: float) -> float:
    if q_asimov <= 0:
        return 0.0
    height = height_of(q, q_asimov)
    return log_tail(math.sqrt(q_asimov) - height) - log_tail(-height)


def expected_cls(q_asimov: float, band: int) -> float:
    return math.exp(log_tail(math.sqrt(max(q_asimov, 0.0)) - band) - log_tail(-band))


def separation_at_limit(alpha: float, band: int) -> float:
    """The square root of the Asimov q at which a band's expected CLs equals alpha."""
    return band - NormalDist().inv_cdf(alpha * NormalDist().cdf(band))


class AsymptoticCLs:
    """The profile likelihoods of the data, and of the Asimov set of the background-only fit to the data."""

    def __init__(self, model: FitModel) -> None:
        self.model = model
        self.expected_limit = cache(self._expected_limit)
        self.observed_limit = cache(self._observed_limit)
        self.observed = self.asimov = Profile(model, model.data)
        background = self.observed.at(0.0)
        self.data_are_asimov = background.is_perfect
        if not self.data_are_asimov:
            gamma = self.observed.likelihood(background.values).gamma
            self.asimov = Profile(model, asimov_data(model, background.values, gamma), background.values)
            self.asimov.at(0.0)

    @property
    def is_blind(self) -> bool:
        """Whether the data are an Asimov set that no experiment could count."""
        return self.data_are_asimov and bool((self.model.counts % 1).any())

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

    def _expected_limit(self, alpha: float, band: int) -> float:
        target = separation_at_limit(alpha, band) ** 2 / 2

        def probe(mu: float) -> tuple[float, float]:
            fit = self.asimov.at(mu, COARSE_TOLERANCE)
            return fit.nll / target, fit.reach(target)

        guess = self.asimov.fits[-1].reach(target)
        if not 0 < guess < self.observed.overwhelming_mu:
            guess = max(self.observed.overwhelming_mu, self.asimov.fits[-1].mu)
        # The parabola's error is of third order in the last move.
        return self._finite(find_root(probe, guess, self.observed.hopeless_mu, 3e-3), f"{band:+d} sigma expected")

    def _observed_limit(self, alpha: float) -> float:
        median = self.expected_limit(alpha, 0)
        if self.data_are_asimov:
            return median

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
