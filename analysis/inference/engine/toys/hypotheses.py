"""What toys are drawn from: the means of the counts and of the auxiliary measurements."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.constraints import NEGLIGIBLE
from analysis.inference.engine.likelihood import asimov_data
from analysis.inference.engine.model import Data, FitModel
from analysis.inference.engine.profile import Conditional, Profile

MOST_EVENTS = 1e12  # beyond that a count is Gaussian, and numpy's Poisson numbers lose their precision
STEEPEST_TILT = 3.0  # the logarithm of the largest factor by which a tilt raises a count


class Hypothesis(NamedTuple):
    """A truth from which toys can be drawn."""

    values: NDArray  # of the parameters; for a tilted hypothesis, only a place to start fits from
    means: Data


class LogRatio(NamedTuple):
    """ln(L / L of a base hypothesis) is slopes @ (data - the base's means) + offset."""

    slopes: NDArray  # (observables,)
    offset: float


def hypothesis_of(profile: Profile, fit: Conditional) -> Hypothesis:
    """Return the hypothesis that the parameters of a fit are true."""
    gamma = profile.likelihood(fit.values).gamma
    return Hypothesis(fit.values, asimov_data(profile.model, fit.values, gamma))


class Observables:
    """All that is measured, side by side: the counts, then the centres of the parameters and of the bins' factors.

    Each is a Poisson count divided by `events`, Gaussian with `precision`, or not random.
    """

    def __init__(self, model: FitModel) -> None:
        bins = len(model.counts)
        self.events = np.concatenate([np.ones(bins), model.parameters.events, model.bin_factors.events])
        self.precision = np.concatenate([np.zeros(bins), model.parameters.precision, model.bin_factors.precision])
        self.counted = self.events > 0
        self.gaussian = self.precision > 0
        self.edges = [bins, bins + len(model.names)]

    def split(self, joined: NDArray) -> Data:
        """Return observables that lie side by side as `Data`."""
        parts = np.split(joined, self.edges, axis=-1)
        return Data(*map(np.ascontiguousarray, parts))

    def draw(self, means: NDArray, rng: np.random.Generator) -> NDArray:
        """Return one toy for each row of `means`."""
        drawn = means.copy()
        events = self.events[self.counted]
        expected = events * means[:, self.counted]
        counts = rng.poisson(expected.clip(max=MOST_EVENTS)).astype(float)
        is_huge = expected > MOST_EVENTS
        counts[is_huge] = rng.normal(expected[is_huge], np.sqrt(expected[is_huge]))
        drawn[:, self.counted] = counts / events

        noise = rng.standard_normal((len(means), self.gaussian.sum()))
        drawn[:, self.gaussian] += noise / np.sqrt(self.precision[self.gaussian])
        return drawn

    def log_ratio(self, hypothesis: Hypothesis, base: Hypothesis) -> LogRatio:
        """Return the log-likelihood ratio of two hypotheses, which is linear in the data."""
        change, log_factor = self._change(hypothesis, base)
        # With the means m and m0, a count n adds n ln(m / m0) - (m - m0),
        # and a Gaussian x adds precision ((x - m0) (m - m0) - (m - m0)^2 / 2).
        slopes = self.events * log_factor + self.precision * change
        poisson_offset = self.events @ (joined(base.means) * log_factor - change)
        gaussian_offset = 0.5 * self.precision @ change**2
        return LogRatio(slopes, float(poisson_offset - gaussian_offset))

    def tilted(self, base: Hypothesis, towards: Hypothesis, amount: float) -> Hypothesis:
        """Return L of base x (their ratio)^amount. It fills one tail of that ratio, even beyond a signal of zero."""
        change, log_factor = self._change(towards, base)
        means = joined(base.means)
        factor = np.exp(np.minimum(amount * log_factor, STEEPEST_TILT))
        tilted_means = np.where(self.counted, means * factor, means + amount * change)
        return Hypothesis(base.values, self.split(tilted_means))

    def _change(self, hypothesis: Hypothesis, base: Hypothesis) -> tuple[NDArray, NDArray]:
        """Return the difference of the means, and the logarithm of their ratio where they are counts."""
        new = joined(hypothesis.means)
        old = joined(base.means)
        change = new - old
        larger = np.maximum(new, old).clip(NEGLIGIBLE)
        smaller = np.minimum(new, old).clip(NEGLIGIBLE)
        # Not the logarithm of the ratio, which would lose a small change of a very large count.
        log_size = np.log1p((larger - smaller) / smaller)
        return change, self.counted * np.sign(change) * log_size


def joined(data: Data) -> NDArray:
    """Return the parts of the data side by side, in the order of `Observables`."""
    return np.concatenate(data, axis=-1)
