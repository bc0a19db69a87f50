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
    values: NDArray  # of the parameters; for a tilted hypothesis, only a place to start fits from
    means: Data


def hypothesis_of(profile: Profile, fit: Conditional) -> Hypothesis:
    return Hypothesis(fit.values, asimov_data(profile.model, fit.values, profile.likelihood(fit.values).gamma))


class Observables:
    """All that is measured, side by side. Each is a Poisson count divided by `events`, Gaussian, or not random."""

    def __init__(self, model: FitModel) -> None:
        groups, bins = (model.parameters, model.bin_factors), len(model.counts)
        self.events = np.concatenate([np.ones(bins), *(group.events for group in groups)])
        self.precision = np.concatenate([np.zeros(bins), *(group.precision for group in groups)])
        self.counted, self.gaussian = self.events > 0, self.precision > 0
        self.edges = [bins, bins + len(model.names)]

    def split(self, joined: NDArray) -> Data:
        return Data(*map(np.ascontiguousarray, np.split(joined, self.edges, axis=-1)))

    def draw(self, means: NDArray, rng: np.random.Generator) -> NDArray:
        """One toy for each row of `means`."""
        drawn, events, gaussian = means.copy(), self.events[self.counted], self.gaussian
        expected = events * means[:, self.counted]
        counts, huge = rng.poisson(expected.clip(max=MOST_EVENTS)).astype(float), expected > MOST_EVENTS
        counts[huge] = rng.normal(expected[huge], np.sqrt(expected[huge]))
        drawn[:, self.counted] = counts / events
        drawn[:, gaussian] += rng.standard_normal((len(means), gaussian.sum())) / np.sqrt(self.precision[gaussian])
        return drawn

    def log_ratio(self, hypothesis: Hypothesis, base: Hypothesis) -> tuple[NDArray, float]:
        """ln(L / L of base) is slopes @ (data - base's means) + offset. Returns the slopes and the offset."""
        change, log_factor = self._change(hypothesis, base)
        slopes = self.events * log_factor + self.precision * change
        offset = self.events @ (joined(base.means) * log_factor - change) - 0.5 * self.precision @ change**2
        return slopes, float(offset)

    def tilted(self, base: Hypothesis, towards: Hypothesis, amount: float) -> Hypothesis:
        """L of base x (their ratio)^amount: it fills one tail of that ratio, even beyond a signal of zero."""
        (change, log_factor), means = self._change(towards, base), joined(base.means)
        factor = np.exp(np.minimum(amount * log_factor, STEEPEST_TILT))
        return Hypothesis(base.values, self.split(np.where(self.counted, means * factor, means + amount * change)))

    def _change(self, hypothesis: Hypothesis, base: Hypothesis) -> tuple[NDArray, NDArray]:
        """The difference of the means, and the logarithm of their ratio where they are counts."""
        new, old = joined(hypothesis.means), joined(base.means)
        larger, smaller = (pick(new, old).clip(NEGLIGIBLE) for pick in (np.maximum, np.minimum))
        # Not the logarithm of the ratio, which would lose a small change of a very large count.
        return new - old, self.counted * np.sign(new - old) * np.log1p((larger - smaller) / smaller)


def joined(data: Data) -> NDArray:
    return np.concatenate(data, axis=-1)
