"""CLs and upper limits from toys. The nuisance parameters of a hypothesis are those of its fit to the data."""

import collections
import copy
import functools
import itertools
import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.asymptotics import BANDS, AsymptoticCLs
from analysis.inference.engine.newton import TOLERANCE, FitError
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
    def __init__(
        self,
        asymptotic: AsymptoticCLs,
        mus: list[float],
        settings: ToySettings,
        replicas: int,
        span: int = 0,
        ceiling: float = math.inf,
        name: str = "toys",
    ) -> None:
        """The toys are drawn without a signal, with each of `mus`, and below the background as far as the data lie.

        They can stand for any mu up to the first `span` of those. No mu above `ceiling` will be tested, so a toy's best
        mu may stop there, where it could otherwise run off without end.
        """
        self.asymptotic, self.replicas, self.first_fits = asymptotic, replicas, list(asymptotic.observed.fits)
        self._hypothesis = functools.cache(self._fit_hypothesis)
        self.background, *signals = (self._hypothesis(mu) for mu in (0.0, *mus))
        sources = [self.background, *signals, *self._deficits(signals[0]), *self._between([0.0, *mus[:span]])]
        self.ensemble = Ensemble(asymptotic.model, sources, signals[0], settings, name, highest_mu=2 * ceiling)
        self._known: dict[tuple[float, int], NDArray] = {}

    def _fit_hypothesis(self, mu: float) -> Hypothesis:
        """Always fitted from the same start, so that every job finds the same one, and its weights can be reused."""
        profile = copy.copy(self.asymptotic.observed)
        profile.fits = list(self.first_fits)
        return hypothesis_of(profile, profile.at(mu))

    def _between(self, mus: list[float]) -> list[Hypothesis]:
        """Sources for the wide gaps. An excess that pulls the signal's uncertainties puts close mus far apart."""
        observables = Observables(self.asymptotic.model)
        sources: list[Hypothesis] = []
        gaps = collections.deque(itertools.pairwise((mu, self._hypothesis(mu)) for mu in mus))
        while gaps and len(sources) < MOST_SOURCES:
            low, high = gaps.popleft()
            if -2 * observables.log_ratio(high[1], low[1])[1] > WIDEST_GAP**2:
                middle = (mu := (low[0] + high[0]) / 2), self._hypothesis(mu)
                sources.append(middle[1])
                gaps += (low, middle), (middle, high)
        return sources

    def _deficits(self, signal: Hypothesis) -> list[Hypothesis]:
        """Sources that lie 1.5 sigma below the background, and where the data lie if that is further."""
        observables = Observables(self.asymptotic.model)
        slopes, offset = observables.log_ratio(signal, self.background)
        if not offset < 0:
            return []
        amounts = DEFICITS / min(math.sqrt(-2 * offset), 1e3)
        tilts = [observables.tilted(self.background, signal, amount) for amount in amounts]
        data = joined(self.asymptotic.model.data)
        nearest = int(np.argmin([abs(slopes @ (joined(tilt.means) - data)) for tilt in tilts]))
        return [tilts[index] for index in sorted({0, nearest})]

    def __call__(self, mu: float) -> NDArray:
        """The observed CLs and the five expected: a row from all toys, then one from each bootstrap sample."""
        key = mu, len(self.ensemble.blocks)
        if key not in self._known:
            self._known[key] = self._evaluate(mu)
        return self._known[key]

    def _evaluate(self, mu: float) -> NDArray:
        if self.asymptotic.is_impossible(mu):
            return np.zeros((self.replicas + 1, len(BANDS) + 1))
        ensemble, observed = self.ensemble, self.asymptotic.q_observed(mu, TOLERANCE)[0]
        q = ensemble.statistic(mu, upper=True, fitted=self._hypothesis(mu).values)
        order = np.argsort(-q)
        falling = q[order]
        weights = np.exp([ensemble.log_weights(each)[order] for each in (self._hypothesis(mu), self.background)])
        rows = []
        for times in ensemble.replicas(self.replicas):
            signal, background = np.cumsum(weights * times[order], axis=1)
            thresholds = np.append(observed, falling[np.searchsorted(background, BAND_TAILS * background[-1])])
            # A tie counts as at least as extreme. Data beyond every toy are judged by the most extreme one.
            last = np.maximum(np.searchsorted(-falling, TIE - thresholds, side="right") - 1, (background == 0).sum())
            rows.append(np.where(thresholds > TIE, np.minimum(signal[last] / background[last], 1.0), 1.0))
        table = np.array(rows)
        if self.asymptotic.is_blind:
            table[:, OBSERVED] = table[:, MEDIAN]
        return table


def toy_cls(asymptotic: AsymptoticCLs, mu: float, settings: ToySettings) -> Estimates:
    best = asymptotic.best.mu
    cls = _ToyCLs(asymptotic, [mu, best] if 0 < best < mu else [mu], settings, REPLICAS)

    def estimate() -> tuple[Estimates, float]:
        table = cls(mu)
        errors = table[1:].std(axis=0, ddof=1)
        # CLs changes about four times as fast as the limit.
        relative = errors / np.maximum(4 * table[0], 1e-300)
        return Estimates(table[0].tolist(), errors.tolist(), cls.ensemble.count()), relative[[0, 3]].max()

    return cls.ensemble.until_precise(estimate)


def toy_limits(asymptotic: AsymptoticCLs, alpha: float, settings: ToySettings, coarse: bool = False) -> Estimates:
    """A `coarse` search fits at fewer values of mu, and gives only the five expected limits, without errors."""
    if coarse or not asymptotic.is_overwhelming:
        return _limits_together(asymptotic, alpha, settings, with_observed=not coarse, coarse=coarse)
    # The observed limit lies so far from the bands that no toy serves both.
    guess = asymptotic.observed_limit(alpha)
    cls = _ToyCLs(asymptotic, [guess, asymptotic.best.mu], settings, REPLICAS, name="observed")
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
    median, highest = asymptotic.bounded_limit(alpha, 0), asymptotic.bounded_limit(alpha, BANDS[-1])
    source_mus = [median, highest]
    if guesses.get(OBSERVED, 0.0) > highest:
        source_mus += [asymptotic.best.mu, guesses[OBSERVED]]
    ceiling = math.inf
    if math.isinf(asymptotic.expected_limit(alpha, BANDS[-1])):
        ceiling = UNBOUNDED * max(guesses.values())
        source_mus.append(ceiling)
    cls = _ToyCLs(asymptotic, source_mus, settings, 0 if coarse else REPLICAS, span=2, ceiling=ceiling)
    step = COARSE_STEP if coarse or asymptotic.model.is_costly else FINE_STEP
    found = _Search(cls, median, step, alpha, ceiling).until_precise(guesses)
    if coarse:
        asymptotic.require_bounded(found.values[BANDS.index(0)])
    found.values[-len(BANDS) :] = sorted(found.values[-len(BANDS) :])  # bands that nearly coincide may cross by chance
    return found


class _Search:
    """Finds limits between the nodes of a fixed grid in ln mu, so that all searches and all jobs share their fits."""

    def __init__(self, cls: _ToyCLs, anchor: float, step: float, alpha: float, ceiling: float) -> None:
        self.cls, self.anchor, self.step, self.alpha, self.ceiling = cls, anchor, step, alpha, ceiling

    def until_precise(self, guesses: dict[int, float]) -> Estimates:
        """Return the limit for each column of the table of CLs, with each search starting at its guess."""
        asymptotic, ensemble, latest = self.cls.asymptotic, self.cls.ensemble, dict(guesses)

        def estimate() -> tuple[Estimates, float]:
            errors, worst = [], 0.0
            for column, guess in latest.items():
                limit, relative_error = self.crossing(column, guess) if math.isfinite(guess) else (guess, 0.0)
                latest[column] = asymptotic.require_bounded(limit) if column == OBSERVED else limit
                errors.append(limit * relative_error if math.isfinite(limit) else 0.0)
                worst = max(worst, relative_error)
            return Estimates(list(latest.values()), errors, ensemble.count()), worst

        # An overwhelming excess spreads the bands' toys so thinly that more of them hardly help.
        return ensemble.until_precise(estimate, few=asymptotic.is_overwhelming and OBSERVED not in guesses)

    def height(self, node: float, column: int) -> NDArray:
        """ln(ln CLs / ln alpha), which is zero at the limit and nearly linear in ln mu."""
        cls = self.cls(self.anchor * math.exp(node * self.step))[:, column]
        return np.log(np.log(np.clip(cls, 1e-300, 0.999)) / math.log(self.alpha))

    def crossing(self, column: int, guess: float) -> tuple[float, float]:
        """Return a limit and its relative error. The limit is infinite if the toys exclude no signal."""
        start = node = round(math.log(guess / self.anchor) / self.step)
        last_node = math.floor(math.log(min(FURTHEST * guess, self.ceiling) / self.anchor) / self.step)
        below, above, tries = -math.inf, math.inf, 0
        while above - below > 1:
            if below >= last_node:
                return math.inf, 0.0
            if (start - node) * self.step > math.log(FURTHEST):
                raise FitError(f"the toys give no limit within a factor of {FURTHEST:g} of the asymptotic {guess:g}")
            height = self.height(node, column)[0]
            below, above = (node, above) if height < 0 else (below, node)
            move = round(np.clip(-height / STEEPNESS, -1, 1) / self.step)
            tries += 1
            if tries > PATIENCE and math.isinf(above):  # CLs is nearly flat
                move = 2 ** (tries - PATIENCE)
            elif tries > PATIENCE and math.isfinite(below):
                move = round((below + above) / 2) - node
            node = int(np.clip(node + move, below + 1, min(above - 1, last_node)))
        # A large excess makes CLs fall within one step, and discrete data can make it jump.
        for _ in range(HALVINGS):
            if self.height(above, column)[0] - self.height(below, column)[0] < 3 * STEEPNESS * self.step:
                break
            middle = (below + above) / 2
            below, above = (middle, above) if self.height(middle, column)[0] < 0 else (below, middle)
        low, high = self.height(below, column), self.height(above, column)
        fraction = low[0] / (low[0] - high[0])
        position, error = below + fraction * (above - below), 0.0
        if len(low) > 1:
            slope = max((high[0] - low[0]) / ((above - below) * self.step), STEEPNESS / 3)
            error = float((low + fraction * (high - low))[1:].std(ddof=1) / slope)
        if self.cls.ensemble.run.share[1] > 1:  # with all jobs' toys, the limit may lie beyond the next node
            margin = min(3 * error / self.step, 1)
            for node in (math.floor(position - margin), math.ceil(position + margin)):
                self.height(node, column)
        return self.anchor * math.exp(position * self.step), error
