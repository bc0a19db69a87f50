"""Makes a few hundred fitted toys worth thousands, with the linear likelihood ratio as a control variate.

A toy's test statistic follows the log-likelihood ratio of the two fixed hypotheses closely. That ratio is linear in the
data, so its distribution is known exactly. The toys are sorted by it into strata, and each stratum is given its exact
probability in place of the one that its toys happen to add up to. Only the scatter within the strata is then left to
chance. Where the statistic does not follow the ratio this gains nothing, but it assumes nothing either.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.toys.ensemble import Ensemble
from analysis.inference.engine.toys.hypotheses import Hypothesis, Observables, joined

BLUR = 1 / 250  # of a ratio's reach. Gaussian noise of this width is added, which makes its distribution smooth.
RESOLVED = 1e-9  # a smaller probability of a stratum is lost in rounding, and is left to its toys


class Replica(NamedTuple):
    """How often each toy counts in one estimate, under each of two hypotheses."""

    null: NDArray
    signal: NDArray


def replicas(ensemble: Ensemble, null: Hypothesis, signal: Hypothesis, count: int) -> Iterator[Replica]:
    """Yield the replica of all toys, then `count` bootstrap samples. Strata pay only where fits are costly."""
    ratios = []
    if ensemble.model.is_costly:
        ratios = [LinearRatio(ensemble.observables, null, signal, truth) for truth in (null, signal)]
    blur = BLUR * max((ratio.reach for ratio in ratios), default=0.0)
    if not blur:
        for times in ensemble.replicas(count):
            yield Replica(times, times)
        return

    null_log_weights = ensemble.log_weights(null)
    signal_log_weights = ensemble.log_weights(signal)
    noise = np.random.default_rng([ensemble.settings.seed, *b"blur"]).normal(0, blur, ensemble.total)
    strata = _Strata(signal_log_weights - null_log_weights + noise)
    null_probabilities, signal_probabilities = (ratio.probabilities(strata.edges, blur) for ratio in ratios)
    for times in ensemble.replicas(count):
        yield Replica(
            null=strata.rescaled(times, np.exp(null_log_weights), null_probabilities),
            signal=strata.rescaled(times, np.exp(signal_log_weights), signal_probabilities),
        )


class _Strata:
    """Splits n toys by their ratios into about sqrt(n) strata of equally many."""

    def __init__(self, ratios: NDArray) -> None:
        count = math.isqrt(len(ratios))
        self.edges = np.quantile(ratios, np.arange(1, count) / count)
        self.of_toy = np.searchsorted(self.edges, ratios)

    def rescaled(self, times: NDArray, weights: NDArray, probabilities: NDArray) -> NDArray:
        """Return how often each toy must count for the weights of each stratum to add up to its probability."""
        sums = np.bincount(self.of_toy, times * weights, minlength=len(probabilities))
        is_known = (probabilities > RESOLVED) & (sums > RESOLVED**2)
        factors = np.divide(probabilities, sums, out=np.ones_like(sums), where=is_known)
        return times * factors[self.of_toy]


class LinearRatio:
    """The distribution of ln(L of signal / L of null), for data that are drawn from `truth`.

    The ratio is the sum of step x count over the Poisson counts, plus a Gaussian variable. It lies within `reach` of
    its `mean`, but for a negligible probability.
    """

    def __init__(self, observables: Observables, null: Hypothesis, signal: Hypothesis, truth: Hypothesis) -> None:
        counted = observables.counted
        gaussian = observables.gaussian
        slopes, offset = observables.log_ratio(signal, null)
        self.mean = slopes @ (joined(truth.means) - joined(null.means)) + offset
        self.events = (joined(truth.means) * observables.events)[counted]
        self.steps = slopes[counted] / observables.events[counted]
        self.gaussian_variance = (slopes[gaussian] ** 2 / observables.precision[gaussian]).sum()
        self.variance = self.events @ self.steps**2 + self.gaussian_variance
        self.reach = 9 * math.sqrt(self.variance) + 9 * np.abs(self.steps).max()

    def probabilities(self, edges: NDArray, blur: float) -> NDArray:
        """Return the probabilities below, between and above the edges, for the ratio plus noise of width `blur`."""
        reach = self.reach + 8 * blur
        # The characteristic function, which the blur makes vanish beyond a frequency of 8 / blur.
        spacing = math.pi / reach
        frequencies = np.arange(spacing / 2, 8 / blur, spacing)
        phases = np.outer(frequencies, self.steps)
        of_counts = (np.expm1(1j * phases) - 1j * phases) @ self.events
        of_gaussians = -0.5 * (self.gaussian_variance + blur**2) * frequencies**2
        characteristic = np.exp(of_counts + of_gaussians)

        # Gil-Pelaez: P(below x) = 1/2 - the integral of Im(exp(-i t x) characteristic(t)) / (pi t) over t > 0.
        distances = np.clip(edges - self.mean, -reach, reach)
        waves = np.exp(-1j * np.outer(distances, frequencies))
        below = 0.5 - (waves @ (characteristic / frequencies)).imag * spacing / math.pi
        return np.diff(below, prepend=0.0, append=1.0)
