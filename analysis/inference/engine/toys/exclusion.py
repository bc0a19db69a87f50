"""CLs and upper limits from toys. The nuisance parameters of a hypothesis are those of its fit to the data."""

import collections
import functools
import itertools
import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.asymptotics import BANDS, AsymptoticCLs
from analysis.inference.engine.newton import TOLERANCE, FitError
from analysis.inference.engine.toys import strata
from analysis.inference.engine.toys.ensemble import REPLICAS, TIE, Ensemble
from analysis.inference.engine.toys.hypotheses import Hypothesis, Observables, hypothesis_of, joined
from analysis.inference.engine.toys.settings import ToyCount, ToySettings

# The share of background-only toys whose q-tilde is at least that of each band.
BAND_TAILS = np.array([NormalDist().cdf(band) for band in BANDS])
FINE_STEP = math.log(2) / 8  # between the values of ln mu at which toys are fitted
COARSE_STEP = math.log(2) / 2
STEEPNESS = 1.3  # typical of ln(-ln CLs) against ln mu: 1 without background, and up to 2.5 with much of it
PATIENCE = 4  # moves by that slope, after which a search strides out or bisects
HALVINGS = 5  # of a step, at most
DEFICITS = -np.append(np.linspace(1.5, 15, 10), np.geomspace(18, 100, 8))  # to try, in standard deviations
WIDEST_GAP = 3.0  # between neighbouring sources, in standard deviations
MOST_SOURCES = 24  # to fill gaps with
FURTHEST = 1e3  # from the asymptotic limit, as a factor
UNBOUNDED = 100  # times the highest bounded limit; if the formulae find no limit for a band, the toys look this far
OBSERVED, MEDIAN = 0, 3  # columns of the table of CLs


class Estimates(NamedTuple):
    """The observed value and the five expected, and their statistical errors."""

    values: list[float]
    errors: list[float]
    toys: ToyCount


class _ToyCLs:
    """Gives CLs at any mu from one set of toys."""

    def __init__(
        self,
        asymptotic: AsymptoticCLs,
        mus: list[float],
        settings: ToySettings,
        replicas: int,
        span: int = 0,
        ceiling: float = math.inf,
        name: str = "toys",
        tested: int = 1,
    ) -> None:
        """Draw the toys without a signal, with each of `mus`, and below the background as far as the data lie.

        They can stand for any mu up to the first `span` of those. No mu above `ceiling` will be tested, so a toy's best
        mu may stop there, where it could otherwise run off without end. About `tested` values of mu will be tested.
        """
        self.asymptotic = asymptotic
        self.replicas = replicas
        self.first_profile = asymptotic.observed.copy()
        self._hypothesis = functools.cache(self._fit_hypothesis)
        self.background = self._hypothesis(0.0)
        signals = [self._hypothesis(mu) for mu in mus]
        sources = [self.background, *signals]
        sources += self._deficits(signals[0])
        sources += self._between([0.0, *mus[:span]])
        self.ensemble = Ensemble(
            asymptotic.model, sources, signals[0], settings, name, highest_mu=2 * ceiling, passes=1 + tested
        )
        self._known: dict[tuple[float, int], NDArray] = {}

    def _fit_hypothesis(self, mu: float) -> Hypothesis:
        """Fit the data at mu, always from the same start. So every job finds the same one, and can reuse weights."""
        profile = self.first_profile.copy()
        return hypothesis_of(profile, profile.at(mu))

    def _between(self, mus: list[float]) -> list[Hypothesis]:
        """Return sources for the wide gaps. An excess that pulls the signal's errors puts close mus far apart."""
        observables = Observables(self.asymptotic.model)
        sources: list[Hypothesis] = []
        gaps = collections.deque(itertools.pairwise(mus))
        while gaps and len(sources) < MOST_SOURCES:
            low, high = gaps.popleft()
            ratio = observables.log_ratio(self._hypothesis(high), self._hypothesis(low))
            if -2 * ratio.offset > WIDEST_GAP**2:  # the square of their separation
                middle = (low + high) / 2
                sources.append(self._hypothesis(middle))
                gaps.append((low, middle))
                gaps.append((middle, high))
        return sources

    def _deficits(self, signal: Hypothesis) -> list[Hypothesis]:
        """Return sources that lie 1.5 sigma below the background, and where the data lie if that is further."""
        observables = Observables(self.asymptotic.model)
        slopes, offset = observables.log_ratio(signal, self.background)
        if not offset < 0:
            return []
        separation = math.sqrt(-2 * offset)
        amounts = DEFICITS / min(separation, 1e3)
        tilts = [observables.tilted(self.background, signal, amount) for amount in amounts]
        data = joined(self.asymptotic.model.data)
        distances = [abs(slopes @ (joined(tilt.means) - data)) for tilt in tilts]
        nearest = int(np.argmin(distances))
        if nearest == 0:
            return [tilts[0]]
        return [tilts[0], tilts[nearest]]

    def __call__(self, mu: float) -> NDArray:
        """Return the observed CLs and the five expected: a row from all toys, then one from each bootstrap sample."""
        key = mu, len(self.ensemble.blocks)
        if key not in self._known:
            self._known[key] = self._evaluate(mu)
        return self._known[key]

    def _evaluate(self, mu: float) -> NDArray:
        if self.asymptotic.is_impossible(mu):
            return np.zeros((self.replicas + 1, len(BANDS) + 1))
        ensemble = self.ensemble
        observed_q, _ = self.asymptotic.q_observed(mu, TOLERANCE)
        signal = self._hypothesis(mu)
        q = ensemble.statistic(mu, upper=True, fitted=signal.values)
        order = np.argsort(-q)
        falling_q = q[order]
        signal_weights = np.exp(ensemble.log_weights(signal)[order])
        background_weights = np.exp(ensemble.log_weights(self.background)[order])
        rows = []
        for replica in strata.replicas(ensemble, self.background, signal, self.replicas):
            signal_tail = np.cumsum(signal_weights * replica.signal[order])
            background_tail = np.cumsum(background_weights * replica.null[order])
            rows.append(_cls_from_tails(observed_q, falling_q, signal_tail, background_tail))
        table = np.array(rows)
        if self.asymptotic.is_blind:
            table[:, OBSERVED] = table[:, MEDIAN]
        return table


def _cls_from_tails(observed_q: float, falling_q: NDArray, signal_tail: NDArray, background_tail: NDArray) -> NDArray:
    """Return the observed CLs and the five expected. A tail is the probability of a q-tilde at least each toy's."""
    band_toys = np.searchsorted(background_tail, BAND_TAILS * background_tail[-1])
    thresholds = np.append(observed_q, falling_q[band_toys])
    # A tie counts as at least as extreme. Data beyond every toy are judged by the most extreme one.
    last_toy = np.searchsorted(-falling_q, TIE - thresholds, side="right") - 1
    first_with_weight = (background_tail == 0).sum()
    last_toy = np.maximum(last_toy, first_with_weight)
    cls = np.minimum(signal_tail[last_toy] / background_tail[last_toy], 1.0)
    return np.where(thresholds > TIE, cls, 1.0)


def toy_cls(asymptotic: AsymptoticCLs, mu: float, settings: ToySettings) -> Estimates:
    """Return the observed CLs of one signal strength and the five expected."""
    source_mus = [mu]
    if 0 < asymptotic.best.mu < mu:
        source_mus.append(asymptotic.best.mu)
    cls = _ToyCLs(asymptotic, source_mus, settings, REPLICAS)

    def estimate() -> tuple[Estimates, float]:
        table = cls(mu)
        values = table[0]
        errors = table[1:].std(axis=0, ddof=1)
        # CLs changes about four times as fast as the limit.
        relative_errors = errors / np.maximum(4 * values, 1e-300)
        estimates = Estimates(values.tolist(), errors.tolist(), cls.ensemble.count())
        return estimates, relative_errors[[OBSERVED, MEDIAN]].max()

    return cls.ensemble.until_precise(estimate)


def toy_limits(asymptotic: AsymptoticCLs, alpha: float, settings: ToySettings, coarse: bool = False) -> Estimates:
    """Return the observed limit and the five expected.

    A `coarse` search fits at fewer values of mu, and gives only the five expected limits, without errors.
    """
    if coarse or not asymptotic.is_overwhelming:
        return _limits_together(asymptotic, alpha, settings, with_observed=not coarse, coarse=coarse)
    # The observed limit lies so far from the bands that no toy serves both.
    guess = asymptotic.observed_limit(alpha)
    cls = _ToyCLs(asymptotic, [guess, asymptotic.best.mu], settings, REPLICAS, name="observed", tested=3)
    observed = _Search(cls, guess, FINE_STEP, alpha, math.inf).until_precise({OBSERVED: guess})
    bands = _limits_together(asymptotic, alpha, settings, with_observed=False, coarse=False)
    return Estimates(observed.values + bands.values, observed.errors + bands.errors, observed.toys + bands.toys)


def _limits_together(
    asymptotic: AsymptoticCLs, alpha: float, settings: ToySettings, with_observed: bool, coarse: bool
) -> Estimates:
    """Find the five expected limits, and perhaps the observed one before them, from one set of toys."""
    guesses = {OBSERVED: asymptotic.observed_limit(alpha)} if with_observed else {}
    for column, band in enumerate(BANDS, 1):
        guesses[column] = asymptotic.bounded_limit(alpha, band)
    median = asymptotic.bounded_limit(alpha, 0)
    highest = asymptotic.bounded_limit(alpha, BANDS[-1])
    source_mus = [median, highest]
    if guesses.get(OBSERVED, 0.0) > highest:
        source_mus += [asymptotic.best.mu, guesses[OBSERVED]]
    ceiling = math.inf
    if math.isinf(asymptotic.expected_limit(alpha, BANDS[-1])):
        ceiling = UNBOUNDED * max(guesses.values())
        source_mus.append(ceiling)
    replicas = 0 if coarse else REPLICAS
    step = COARSE_STEP if coarse or asymptotic.model.is_costly else FINE_STEP
    # Each limit lies between two nodes, which its neighbours may share.
    nodes_in_range = math.ceil(math.log(max(guesses.values()) / min(guesses.values())) / step) + 1
    tested = min(nodes_in_range, 2 * len(guesses))
    cls = _ToyCLs(asymptotic, source_mus, settings, replicas, span=2, ceiling=ceiling, tested=tested)
    limits = _Search(cls, median, step, alpha, ceiling).until_precise(guesses)
    if coarse:
        asymptotic.require_bounded(limits.values[BANDS.index(0)])
    bands = slice(-len(BANDS), None)
    limits.values[bands] = sorted(limits.values[bands])  # bands that nearly coincide may cross by chance
    return limits


class _Search:
    """Finds limits between the nodes of a fixed grid in ln mu, so that all searches and all jobs share their fits."""

    def __init__(self, cls: _ToyCLs, anchor: float, step: float, alpha: float, ceiling: float) -> None:
        self.cls = cls
        self.anchor = anchor  # the mu of node 0
        self.step = step  # in ln mu
        self.alpha = alpha
        self.ceiling = ceiling

    def until_precise(self, guesses: dict[int, float]) -> Estimates:
        """Return the limit for each column of the table of CLs, with each search starting at its guess."""
        asymptotic = self.cls.asymptotic
        ensemble = self.cls.ensemble
        limits = dict(guesses)

        def estimate() -> tuple[Estimates, float]:
            errors = []
            worst = 0.0
            for column, limit in limits.items():
                relative_error = 0.0
                if math.isfinite(limit):
                    limit, relative_error = self.crossing(column, limit)
                if column == OBSERVED:
                    asymptotic.require_bounded(limit)
                limits[column] = limit
                errors.append(limit * relative_error if math.isfinite(limit) else 0.0)
                worst = max(worst, relative_error)
            return Estimates(list(limits.values()), errors, ensemble.count()), worst

        # An overwhelming excess spreads the bands' toys so thinly that more of them hardly help.
        return ensemble.until_precise(estimate, few=asymptotic.is_overwhelming and OBSERVED not in guesses)

    def mu_at(self, node: float) -> float:
        """Return the signal strength at a node, or between two."""
        return self.anchor * math.exp(node * self.step)

    def height(self, node: float, column: int) -> NDArray:
        """Return ln(ln CLs / ln alpha) from all toys, then from each bootstrap sample.

        It is zero at the limit and rises nearly linearly with ln mu.
        """
        cls = self.cls(self.mu_at(node))[:, column]
        log_cls = np.log(np.clip(cls, 1e-300, 0.999))
        return np.log(log_cls / math.log(self.alpha))

    def crossing(self, column: int, guess: float) -> tuple[float, float]:
        """Return a limit and its relative error. The limit is infinite if the toys exclude no signal."""
        below, above = self._bracket(column, guess)
        if math.isinf(above):
            return math.inf, 0.0
        below, above = self._narrow(column, below, above)
        low = self.height(below, column)
        high = self.height(above, column)
        fraction = low[0] / (low[0] - high[0])
        position = below + fraction * (above - below)

        error = 0.0
        if len(low) > 1:  # the spread of the bootstrap samples' heights at the limit, turned into one of ln mu
            slope = (high[0] - low[0]) / ((above - below) * self.step)
            heights = low + fraction * (high - low)
            error = float(heights[1:].std(ddof=1) / max(slope, STEEPNESS / 3))
        _, jobs = self.cls.ensemble.run.share
        if jobs > 1:  # with all jobs' toys, the limit may lie beyond the next node, so fit there too
            margin = min(3 * error / self.step, 1)
            self.height(math.floor(position - margin), column)
            self.height(math.ceil(position + margin), column)
        return self.mu_at(position), error

    def _bracket(self, column: int, guess: float) -> tuple[float, float]:
        """Return the neighbouring nodes below and above the limit. The upper is infinite if none is excluded."""
        first_node = round(math.log(guess / self.anchor) / self.step)
        highest_mu = min(FURTHEST * guess, self.ceiling)
        last_node = math.floor(math.log(highest_mu / self.anchor) / self.step)
        below, above = -math.inf, math.inf
        node = first_node
        tries = 0
        while above - below > 1:
            if below >= last_node:
                return below, math.inf
            if (first_node - node) * self.step > math.log(FURTHEST):
                raise FitError(f"the toys give no limit within a factor of {FURTHEST:g} of the asymptotic {guess:g}")
            height = self.height(node, column)[0]
            if height < 0:
                below = node
            else:
                above = node
            tries += 1
            if tries > PATIENCE and math.isinf(above):  # CLs is nearly flat
                move = 2 ** (tries - PATIENCE)
            elif tries > PATIENCE and math.isfinite(below):
                move = round((below + above) / 2) - node
            else:
                move = round(np.clip(-height / STEEPNESS, -1, 1) / self.step)
            node = int(np.clip(node + move, below + 1, min(above - 1, last_node)))
        return below, above

    def _narrow(self, column: int, below: float, above: float) -> tuple[float, float]:
        """Halve a bracket while CLs falls steeply in it, as with a large excess or with discrete data."""
        for _ in range(HALVINGS):
            rise = self.height(above, column)[0] - self.height(below, column)[0]
            if rise < 3 * STEEPNESS * self.step:
                break
            middle = (below + above) / 2
            if self.height(middle, column)[0] < 0:
                below = middle
            else:
                above = middle
        return below, above
