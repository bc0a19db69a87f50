"""A smooth model of each process's yield and MC variance as functions of the scores.

The model has a few numbers a process, so bins that are made from it cannot follow single events.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax

from analysis.binning.regression import fit_shares, fit_size, whitening
from analysis.binning.rules import bounded_exp, log_scores
from analysis.binning.sample import CANCELS_BELOW, ScoredEvents, probability_problem
from analysis.binning.variances import VarianceModel

N_POINTS = 50_000
SMALL_OFFSET = 1e-7  # the model is linear in log(score + offset), which is flat for scores below the offset
TAIL = 0.1  # if SMALL_OFFSET would flatten a score in more than this share of the events...
FAR_TAIL = 0.001  # ...it is lowered until it flattens only this share
LARGE_OFFSET = 0.05  # a second logarithm, flat for small scores, lets the model bend where the network saturates


@dataclass(frozen=True, eq=False)
class Densities:
    """Two densities for each part of the sample: first all those of |w|, then all those of w^2.

    A part is a process that has any weight, or the events of one sign of a signal whose signs largely cancel.

    Attributes:
        processes: The process of each part.
        net_share: Sum w / sum |w| of each part; zero for a background whose sum is negative.
        offsets: Those of `log_scores`.
        slopes: The logarithm of each density is `slopes @ log_scores`, up to a term that all have in common.
        values: The densities at some events, of shape (densities, points). They stand for all events together.
        points: The rows of those events.
        unevenness: Sum w^4 / (sum w^2)^2 of each part.
        heaviest: The largest |w| of each part.
    """

    processes: NDArray[np.intp]
    net_share: NDArray
    offsets: NDArray
    slopes: NDArray
    values: NDArray
    points: NDArray[np.intp]
    unevenness: NDArray
    heaviest: NDArray

    def variance_model(self, bin_of_point: NDArray[np.intp], n_bins: int) -> VarianceModel:
        """Return how these densities share out each process among the bins."""
        is_part = self.processes == np.arange(self.processes.max() + 1)[:, None]  # (processes, parts)

        def shares_of_bins(densities: NDArray) -> NDArray:
            by_part = np.array([np.bincount(bin_of_point, density, n_bins) for density in densities])
            by_process = is_part @ by_part
            totals = by_process.sum(axis=1, keepdims=True)
            return by_process / np.where(totals > 0, totals, 1.0)

        sizes, squares = np.split(self.values, 2)
        # A few heavy events can make the size of the weights rise so steeply that one far point gets all the variance.
        squares = np.minimum(squares, self.heaviest[:, None] * sizes)
        unevenness = (is_part * self.unevenness).max(axis=1)
        return VarianceModel(shares_of_bins(sizes), shares_of_bins(squares), unevenness)


@dataclass(frozen=True, eq=False)
class Parts:
    """The parts of a sample, with the sums of their weights. Only `of_event` has an entry for each event."""

    processes: NDArray[np.intp]
    of_event: NDArray[np.intp]
    is_signal: NDArray[np.bool_]
    net: NDArray  # sum w
    totals: NDArray  # sum |w|
    squares: NDArray  # sum w^2
    fourth_powers: NDArray  # sum w^4
    heaviest: NDArray  # the largest |w|

    @classmethod
    def of(cls, sample: ScoredEvents) -> "Parts":
        size = np.abs(sample.weight)
        process_totals = np.bincount(sample.process, size)
        process_net = np.bincount(sample.process, sample.weight)
        is_signal_process = np.isin(np.arange(len(process_totals)), sample.signal)
        is_split = is_signal_process & (np.abs(process_net) < CANCELS_BELOW * process_totals)

        # Each process has two places, of which the second is for the negative events of a signal that is split.
        place = 2 * sample.process + (is_split[sample.process] & (sample.weight < 0))
        is_present = np.bincount(place, size) > 0
        processes = np.flatnonzero(is_present) // 2
        part_of_place = np.maximum(is_present.cumsum() - 1, 0)  # an event without weight may go to any part
        part = part_of_place[place]

        square = size * size
        heaviest = np.zeros(len(processes))
        np.maximum.at(heaviest, part, size)
        return cls(
            processes=processes,
            of_event=part,
            is_signal=is_signal_process[processes],
            net=np.bincount(part, sample.weight),
            totals=np.bincount(part, size),
            squares=np.bincount(part, square),
            fourth_powers=np.bincount(part, square**2),
            heaviest=heaviest,
        )

    @property
    def effective_events(self) -> NDArray:
        """The effective events of each part, without regard to their signs."""
        return self.totals**2 / self.squares

    @property
    def importance(self) -> NDArray:
        """How many events each part counts for in the fit.

        The parts are nearly balanced: a small process must fit too, but one of a few events must not bend the rest.
        """
        relative = self.effective_events**0.25
        return relative * (self.effective_events.sum() / relative.sum())


@dataclass(frozen=True, eq=False)
class Points:
    """The events that the model is fitted to."""

    rows: NDArray[np.intp]  # in the sample
    part: NDArray[np.intp]
    size: NDArray  # |w|
    mass: NDArray  # what the point stands for; the masses of a part add up to its importance
    focus: NDArray  # a further factor in the fit, which is large where the signal is


def fit_densities(
    sample: ScoredEvents, signal_columns: NDArray[np.bool_], rng: np.random.Generator, n_points: int = N_POINTS
) -> Densities:
    """Return the model, fitted to about `n_points` events. Scores that are not probabilities are taken for logits."""
    probabilities = softmax(sample.scores, axis=1) if probability_problem(sample.scores) else sample.scores
    parts = Parts.of(sample)
    points = _thinned(sample, parts, signal_odds(probabilities, signal_columns), rng, n_points)

    scores = probabilities[points.rows]
    offsets = score_offsets(scores)
    logs = log_scores(scores, offsets)
    basis = whitening(logs)
    features = basis @ logs

    # First, each part's share of the mass at a point. Then how the size of its weights depends on the point.
    claim = np.zeros((len(parts.processes), len(logs)))
    claim[:, : scores.shape[1]] = _claimed_slopes(parts, signal_columns)
    claim = claim @ np.linalg.inv(basis)
    share_slopes = fit_shares(features, points.part, points.mass * points.focus, claim) @ basis
    size_slopes = fit_size_slopes(parts, points, features) @ basis

    # The density of w^2 is that of |w| times the size. The last slope, a constant, turns masses back into weights.
    slopes = np.vstack([share_slopes, share_slopes + size_slopes])
    sums = np.append(parts.totals, parts.squares)
    slopes[:, -1] += np.log(sums / np.tile(parts.importance, 2))
    log_norm = logsumexp(share_slopes @ logs, axis=0)

    net = np.where(parts.is_signal, parts.net, np.maximum(parts.net, 0))
    return Densities(
        processes=parts.processes,
        net_share=net / parts.totals,
        offsets=offsets,
        slopes=slopes - slopes.mean(axis=0),
        values=points.mass * bounded_exp(slopes @ logs - log_norm),
        points=points.rows,
        unevenness=parts.fourth_powers / parts.squares**2,
        heaviest=parts.heaviest,
    )


def _thinned(sample: ScoredEvents, parts: Parts, odds: NDArray, rng: np.random.Generator, n_points: int) -> Points:
    """Return about `n_points` of the events, leaving out most where they matter least. `odds` are the signal's."""
    size = np.abs(sample.weight)
    mass = size * (parts.importance / parts.totals)[parts.of_event]

    # The limit is decided by the few background events that look like signal. A factor that depends only on the
    # scores makes the model fit best there, and biases nothing.
    focus = np.sqrt(odds + 0.03)
    influence = mass * np.where(parts.is_signal[parts.of_event], 1, 3 * focus)

    chance = sampling_chance(influence, n_points)
    rows = np.flatnonzero(rng.random(len(chance)) < chance)
    return Points(rows, parts.of_event[rows], size[rows], mass[rows] / chance[rows], focus[rows])


def fit_size_slopes(parts: Parts, points: Points, features: NDArray) -> NDArray[np.float64]:
    """Return the slopes of the logarithm of each background's typical |w|, of shape (parts, features)."""
    n_parts = len(parts.processes)
    typical_size = parts.squares / parts.totals
    has_points = np.bincount(points.part, minlength=n_parts) > 0

    slopes = np.zeros((n_parts, len(features)))
    for part in np.flatnonzero(~parts.is_signal & has_points):
        in_part = points.part == part
        mass = points.mass[in_part]
        relative_size = points.size[in_part] / typical_size[part]
        # Squared weights have fewer effective events than the weights: (sum w^2)^2 / sum w^4.
        mean_square = np.average(relative_size**2, weights=mass)
        events = parts.effective_events[part] / max(mean_square, 1)
        weight = mass * points.focus[in_part] * (events / parts.importance[part])
        slopes[part] = fit_size(features[:, in_part], relative_size, weight)
    return slopes


def score_offsets(scores: NDArray) -> NDArray[np.float64]:
    """Return a small and a large offset for each score, of shape (2, scores).

    The small one flattens only the far tail, however confident the network is.
    """
    positive = np.where(scores > 0, scores, 1).astype(float)
    far_tail, tail = np.quantile(positive, [FAR_TAIL, TAIL], axis=0)
    floor = np.where(tail < SMALL_OFFSET, far_tail, SMALL_OFFSET)
    # A score that was rounded to zero lies somewhere below the smallest that was not.
    small = np.clip(positive.min(axis=0) / 2, floor, LARGE_OFFSET)
    large = np.full(len(small), LARGE_OFFSET)
    return np.array([small, large])


def signal_odds(scores: NDArray, signal_columns: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return how much more signal-like each event is than one with equal scores, up to a factor of ten."""
    signal_score = scores @ signal_columns.astype(scores.dtype)
    signal_score = np.minimum(signal_score, 1).astype(float)
    odds = signal_score / (1 + 1e-9 - signal_score)
    even_odds = signal_columns.sum() / max((~signal_columns).sum(), 1)
    return np.minimum(odds / even_odds, 10)


def sampling_chance(influence: NDArray, n_points: int) -> NDArray[np.float64]:
    """Return probabilities in proportion to the influence, and at most 1, that keep about `n_points` events."""
    if np.count_nonzero(influence) <= n_points:
        return (influence > 0).astype(float)
    chance = influence
    for _ in range(4):  # what the cap at 1 takes away is shared out again
        chance = np.minimum(chance * (n_points / chance.sum()), 1)
    return chance


def _claimed_slopes(parts: Parts, signal_columns: NDArray) -> NDArray[np.float64]:
    """Return the slopes of a perfect network, of shape (parts, scores).

    A process follows its own score if the scores are those of the processes, or else the mean of those of its kind.
    """
    n_scores = len(signal_columns)
    scores_are_processes = parts.processes.max() < n_scores and (
        (signal_columns[parts.processes] == parts.is_signal).all()
    )
    if scores_are_processes:
        follows = parts.processes[:, None] == np.arange(n_scores)
    else:
        follows = parts.is_signal[:, None] == signal_columns
    return follows / np.maximum(follows.sum(axis=1, keepdims=True), 1)
