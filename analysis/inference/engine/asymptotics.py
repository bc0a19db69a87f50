"""CLs from the test statistic q-tilde and its Asimov value (Cowan, Cranmer, Gross and Vitells, arXiv:1007.1727)."""

import math
from collections.abc import Iterable
from functools import cache, cached_property
from statistics import NormalDist

from numpy.typing import NDArray

from analysis.errors import AnalysisError
from analysis.inference.engine.likelihood import asimov_data, bins_of_negative_signal
from analysis.inference.engine.model import FitModel
from analysis.inference.engine.profile import COARSE_TOLERANCE, Conditional, Profile, bindings_of, find_root
from analysis.inference.engine.ranges import Binding

BANDS = (-2, -1, 0, 1, 2)
OVERWHELMING = 10.0  # standard deviations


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

    @property
    def q_background(self) -> float:
        """The square of the significance with which the data reject the background."""
        return 2 * (self.observed.fits[0].nll - self.best.nll)

    @property
    def is_overwhelming(self) -> bool:
        """Whether the data lie so far from the background that fits with little signal are torn out of shape."""
        return self.q_background > OVERWHELMING**2

    def q_observed(self, mu: float, tolerance: float) -> tuple[float, float]:
        """q-tilde and its slope."""
        if mu <= self.best.mu:
            return 0.0, 0.0
        fit = self.observed.at(mu, tolerance)
        if self.observed.undercuts(self.best):
            del self.best
            return self.q_observed(mu, tolerance)
        return 2 * (fit.nll - self.best.nll), 2 * fit.slope

    @cached_property
    def negative_signal(self) -> NDArray:
        return bins_of_negative_signal(self.model)

    def is_impossible(self, mu: float) -> bool:
        """Whether so much signal makes a bin's total negative, whatever the other parameters. It is then excluded."""
        return bool(self.negative_signal.any()) and self.asimov.at_if_possible(mu, COARSE_TOLERANCE) is None

    def bounded_limit(self, alpha: float, band: int) -> float:
        """Return a band's limit. In place of an unbounded one, return the highest below it, or else the observed."""
        for lower_band in range(band, BANDS[0] - 1, -1):
            limit = self.expected_limit(alpha, lower_band)
            if math.isfinite(limit):
                return limit
        return self.observed_limit(alpha)

    def bindings(self, observed: float, expected: Iterable[float]) -> list[Binding]:
        """Return the ranges that bind in the fits behind an observed result at one mu, and expected ones at others."""
        fits = [self.observed.fits[0]]
        if not self.data_are_asimov:
            fits += [self.best, self.observed.nearest(observed)]
        fits += [self.asimov.nearest(mu) for mu in (observed, *expected) if math.isfinite(mu)]
        return bindings_of(fits)

    def _expected_limit(self, alpha: float, band: int) -> float:
        """It is infinite if other parameters can absorb any signal at less than the cost that this band needs."""
        target = separation_at_limit(alpha, band) ** 2 / 2

        def probe(mu: float) -> tuple[float, float]:
            fit = self.asimov.at_if_possible(mu, COARSE_TOLERANCE)
            if fit is None:
                return math.inf, math.nan
            return fit.nll / target, fit.reach(target)

        guess = self.asimov.fits[-1].reach(target)
        if not 0 < guess < self.observed.overwhelming_mu:
            guess = max(self.observed.overwhelming_mu, self.asimov.fits[-1].mu)
        # The parabola's error is of third order in the last move.
        return find_root(probe, guess, self.observed.hopeless_mu, 3e-3)

    def _observed_limit(self, alpha: float) -> float:
        median = self.expected_limit(alpha, 0)
        if self.data_are_asimov:
            return self.require_bounded(median)
        target = math.sqrt(-math.log(alpha))

        def probe(mu: float) -> tuple[float, float]:
            """Follow sqrt(-ln CLs), which is nearly linear in mu, unlike CLs itself."""
            asimov = self.asimov.at_if_possible(mu, COARSE_TOLERANCE)
            if asimov is None:
                return math.inf, math.nan
            q, slope = self.q_observed(mu, COARSE_TOLERANCE)
            step = 1e-6 * mu
            here = math.sqrt(abs(log_cls(q, 2 * asimov.nll)))
            there = math.sqrt(abs(log_cls(q + step * slope, 2 * (asimov.nll + step * asimov.slope))))
            estimate = mu + step * (target - here) / (there - here) if there > here else math.nan
            return here / target, estimate

        guess = self.best.mu + (median if math.isfinite(median) else self.observed.overwhelming_mu)
        return self.require_bounded(find_root(probe, guess, self.observed.hopeless_mu, 2e-4))

    def require_bounded(self, limit: float) -> float:
        """Return a limit without which there is no result, or raise if it is infinite."""
        if math.isinf(limit):
            name = self.model.names[self.model.poi]
            raise AnalysisError(
                f"there is no limit: the other parameters can absorb any value of {name!r}, "
                "as a free factor or a very wide uncertainty does if nothing else measures it"
            )
        return limit
