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
FAR_TAIL = 35  # standard deviations; beyond this, erfc soon underflows


def alpha_of(confidence_level: float) -> float:
    """Return the CLs at which a limit lies, 1 - confidence level."""
    if not 0.5 <= confidence_level < 1:
        raise AnalysisError(f"the confidence level must be at least 0.5 and below 1, not {confidence_level}")
    return 1 - confidence_level


def log_tail(z: float) -> float:
    """Return the logarithm of the probability that a standard normal exceeds z."""
    if z < FAR_TAIL:
        return math.log(0.5 * math.erfc(z / math.sqrt(2)))
    # The tail's asymptotic series: exp(-z^2 / 2) / (z sqrt(2 pi)) x (1 - 1 / z^2 + 3 / z^4).
    log_leading_term = -z * z / 2 - math.log(z * math.sqrt(2 * math.pi))
    return log_leading_term + math.log1p(-1 / z**2 + 3 / z**4)


def height_of(q: float, q_asimov: float) -> float:
    """Return how many standard deviations above the background the data lie, by their q-tilde.

    This inverts the Wald approximation of q-tilde. The two hypotheses lie sqrt(q_asimov) standard deviations apart.
    """
    separation = math.sqrt(q_asimov)
    if q <= q_asimov:  # the best mu is positive
        return separation - math.sqrt(max(q, 0.0))
    return (q_asimov - q) / (2 * separation)


def log_cls(q: float, q_asimov: float) -> float:
    """Return ln CLs, where CLs = P(q-tilde >= q | signal) / P(q-tilde >= q | background)."""
    if q_asimov <= 0:
        return 0.0
    height = height_of(q, q_asimov)
    return log_tail(math.sqrt(q_asimov) - height) - log_tail(-height)


def expected_cls(q_asimov: float, band: int) -> float:
    """Return the CLs of data that lie `band` standard deviations above the background."""
    separation = math.sqrt(max(q_asimov, 0.0))
    return math.exp(log_tail(separation - band) - log_tail(-band))


def separation_at_limit(alpha: float, band: int) -> float:
    """Return the square root of the Asimov q at which a band's expected CLs equals alpha."""
    normal = NormalDist()
    # This solves Phi(band - separation) / Phi(band) = alpha.
    return band - normal.inv_cdf(alpha * normal.cdf(band))


class AsymptoticCLs:
    """Holds the two profile likelihoods from which the formulae give CLs and limits.

    `observed` is that of the data, and `asimov` that of the Asimov set of the background-only fit to the data. The
    first fit of each is the one at mu = 0. `expected_limit` and `observed_limit` remember their results.
    """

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
        """The fit to the data with mu free."""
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
        """Return the data's q-tilde at mu, and its derivative by mu."""
        if mu <= self.best.mu:
            return 0.0, 0.0
        fit = self.observed.at(mu, tolerance)
        if self.observed.undercuts(self.best):
            del self.best  # it was only a local minimum, and is fitted again when next asked for
            return self.q_observed(mu, tolerance)
        return 2 * (fit.nll - self.best.nll), 2 * fit.slope

    @cached_property
    def negative_signal(self) -> NDArray:
        """A mask of the bins that the signal lowers."""
        return bins_of_negative_signal(self.model)

    def is_impossible(self, mu: float) -> bool:
        """Return whether so much signal makes a bin's total negative whatever the other parameters, and is excluded."""
        if not self.negative_signal.any():
            return False
        return self.asimov.at_if_possible(mu, COARSE_TOLERANCE) is None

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
        for mu in (observed, *expected):
            if math.isfinite(mu):
                fits.append(self.asimov.nearest(mu))
        return bindings_of(fits)

    def _expected_limit(self, alpha: float, band: int) -> float:
        """Return a band's limit. It is infinite if other parameters can absorb any signal at less than its cost."""
        target = separation_at_limit(alpha, band) ** 2 / 2  # of the Asimov nll, which is q_asimov / 2

        def probe(mu: float) -> tuple[float, float]:
            fit = self.asimov.at_if_possible(mu, COARSE_TOLERANCE)
            if fit is None:
                return math.inf, math.nan
            return fit.nll / target, fit.reach(target)

        guess = self.asimov.fits[-1].reach(target)
        if not 0 < guess < self.observed.overwhelming_mu:
            guess = max(self.observed.overwhelming_mu, self.asimov.fits[-1].mu)
        # The parabola's error is of third order in the last move.
        return find_root(probe, guess, self.observed.hopeless_mu, precision=3e-3)

    def _observed_limit(self, alpha: float) -> float:
        """Return the mu at which the data's CLs equals alpha, or raise if there is none."""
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
            here = math.sqrt(abs(log_cls(q, 2 * asimov.nll)))
            # The slopes of both fits give its value a small step further, and so Newton's estimate of the root.
            step = 1e-6 * mu
            next_q = q + step * slope
            next_q_asimov = 2 * (asimov.nll + step * asimov.slope)
            there = math.sqrt(abs(log_cls(next_q, next_q_asimov)))
            if there > here:
                return here / target, mu + step * (target - here) / (there - here)
            return here / target, math.nan

        distance = median if math.isfinite(median) else self.observed.overwhelming_mu
        limit = find_root(probe, self.best.mu + distance, self.observed.hopeless_mu, precision=2e-4)
        return self.require_bounded(limit)

    def require_bounded(self, limit: float) -> float:
        """Return a limit without which there is no result, or raise if it is infinite."""
        if math.isinf(limit):
            name = self.model.names[self.model.poi]
            raise AnalysisError(
                f"there is no limit: the other parameters can absorb any value of {name!r}, "
                "as a free factor or a very wide uncertainty does if nothing else measures it"
            )
        return limit
