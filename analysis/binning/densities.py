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
SMALL_OFFSET = 1e-7
# If that would flatten a score in more than the first fraction of the events, it is lowered to flatten the second.
TAIL, FAR_TAIL = 0.1, 0.001
LARGE_OFFSET = 0.05  # a second logarithm, flat for small scores, lets the model bend where the network saturates


@dataclass(frozen=True, eq=False)
class Densities:
    """Two densities for each part of the sample: first all those of |w|, then all those of w^2.

    A part is a process that has any weight, or the events of one sign of a signal whose signs largely cancel.
    """

    processes: NDArray[np.intp]  # that of each part
    net_share: NDArray  # sum w / sum |w| of each part; zero for a background whose sum is negative
    offsets: NDArray  # of `log_scores`
    slopes: NDArray  # (densities, features): of their logarithms, up to a term that all have in common
    values: NDArray  # (densities, points): at some events, each scaled to stand for those that are left out
    points: NDArray[np.intp]  # the rows of those events
    unevenness: NDArray  # sum w^4 / (sum w^2)^2 of each part
    heaviest: NDArray  # the largest |w| of each part

    def variance_model(self, bin_of_point: NDArray[np.intp], n_bins: int) -> VarianceModel:
        """How these densities share out each process among the bins."""
        sizes, squares = np.split(self.values, 2)
        # A few heavy events can make the size of the weights rise so steeply that one far point gets all the variance.
        squares = np.minimum(squares, self.heaviest[:, None] * sizes)
        sums = np.array([np.bincount(bin_of_point, density, n_bins) for density in (*sizes, *squares)])
        is_part = self.processes == np.arange(self.processes.max() + 1)[:, None]  # (processes, parts)
        by_process = is_part @ np.array(np.split(sums, 2))
        totals = by_process.sum(axis=2, keepdims=True)
        yields, variances = by_process / np.where(totals > 0, totals, 1.0)
        return VarianceModel(yields, variances, (is_part * self.unevenness).max(axis=1))


def fit_densities(
    sample: ScoredEvents, signal_columns: NDArray[np.bool_], rng: np.random.Generator, n_points: int = N_POINTS
) -> Densities:
    """Fit the model to about `n_points` of the events. Scores that are not probabilities are taken for logits."""
    probabilities = softmax(sample.scores, axis=1) if probability_problem(sample.scores) else sample.scores
    size = np.abs(sample.weight)
    processes, process = _parts(sample)
    is_signal = np.isin(processes, sample.signal)
    square = size * size
    totals, net, squares, fourths = (np.bincount(process, each) for each in (size, sample.weight, square, square**2))
    heaviest = np.zeros(len(processes))
    np.maximum.at(heaviest, process, size)
    effective = totals**2 / squares
    # Nearly balanced classes: a small process must fit too, but one of a few events must not bend the rest.
    importance = effective**0.25 * (effective.sum() / (effective**0.25).sum())
    mass = size * (importance / totals)[process]

    # The limit is decided by the few background events that look like signal. A factor that depends only on the
    # scores makes the model fit best there, and biases nothing.
    focus = np.sqrt(_signal_odds(probabilities, signal_columns) + 0.03)
    # The sample is thinned where events matter least.
    chance = _sampling_chance(mass * np.where(is_signal[process], 1, 3 * focus), n_points)
    kept = np.flatnonzero(rng.random(len(chance)) < chance)
    scores, process, size, focus = probabilities[kept], process[kept], size[kept], focus[kept]
    mass = mass[kept] / chance[kept]

    offsets = _offsets(scores)
    logs = log_scores(scores, offsets)
    basis = whitening(logs)
    features = basis @ logs
    claim = np.zeros((len(processes), len(logs)))
    claim[:, : scores.shape[1]] = _claimed_slopes(processes, is_signal, signal_columns)
    shares = fit_shares(features, process, mass * focus, claim @ np.linalg.inv(basis)) @ basis

    typical_size = squares / totals
    sizes = np.zeros_like(shares)
    for index in np.flatnonzero(~is_signal & (np.bincount(process, minlength=len(processes)) > 0)):
        own = process == index
        relative = size[own] / typical_size[index]
        # Squared weights have fewer effective events than the weights: (sum w^2)^2 / sum w^4.
        events = effective[index] / max(np.average(relative**2, weights=mass[own]), 1)
        sizes[index] = fit_size(features[:, own], relative, (mass * focus)[own] * (events / importance[index])) @ basis

    slopes = np.vstack([shares, shares + sizes])
    slopes[:, -1] += np.log(np.append(totals, squares) / np.tile(importance, 2))
    values = mass * bounded_exp(slopes @ logs - logsumexp(shares @ logs, axis=0))
    net_share = np.where(is_signal, net, np.maximum(net, 0)) / totals
    unevenness = fourths / squares**2
    return Densities(processes, net_share, offsets, slopes - slopes.mean(axis=0), values, kept, unevenness, heaviest)


def _parts(sample: ScoredEvents) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the process of each part of the model, and the part of each event."""
    size = np.abs(sample.weight)
    totals = np.bincount(sample.process, size)
    net = np.bincount(sample.process, sample.weight)
    is_split = np.isin(np.arange(len(totals)), sample.signal) & (np.abs(net) < CANCELS_BELOW * totals)
    # Each process has two places, of which the second is for the negative events of a signal that is split.
    place = 2 * sample.process + (is_split[sample.process] & (sample.weight < 0))
    is_present = np.bincount(place, size) > 0
    return np.flatnonzero(is_present) // 2, np.maximum(is_present.cumsum() - 1, 0)[place]


def _offsets(scores: NDArray) -> NDArray[np.float64]:
    """Shape (2, scores). The small offset flattens only the far tail, however confident the network is."""
    positive = np.where(scores > 0, scores, 1).astype(float)
    far_tail, tail = np.quantile(positive, [FAR_TAIL, TAIL], axis=0)
    floor = np.where(tail < SMALL_OFFSET, far_tail, SMALL_OFFSET)
    # A score that was rounded to zero lies somewhere below the smallest that was not.
    small = np.clip(positive.min(axis=0) / 2, floor, LARGE_OFFSET)
    return np.array([small, np.full(len(small), LARGE_OFFSET)])


def _signal_odds(scores: NDArray, signal_columns: NDArray[np.bool_]) -> NDArray[np.float64]:
    """How much more signal-like each event is than one with equal scores, up to a factor of ten."""
    signal = np.minimum(scores @ signal_columns.astype(scores.dtype), 1).astype(float)
    even_odds = signal_columns.sum() / max((~signal_columns).sum(), 1)
    return np.minimum(signal / (1 + 1e-9 - signal) / even_odds, 10)


def _sampling_chance(influence: NDArray, n_points: int) -> NDArray[np.float64]:
    """Probabilities in proportion to the influence, and at most 1, that keep about `n_points` events."""
    if np.count_nonzero(influence) <= n_points:
        return (influence > 0).astype(float)
    chance = influence
    for _ in range(4):
        chance = np.minimum(chance * (n_points / chance.sum()), 1)
    return chance


def _claimed_slopes(processes: NDArray, is_signal: NDArray, signal_columns: NDArray) -> NDArray[np.float64]:
    """The slopes of a perfect network: a process follows its own score, or else the mean of those of its kind."""
    if processes.max() < len(signal_columns) and (signal_columns[processes] == is_signal).all():
        follows = processes[:, None] == np.arange(len(signal_columns))
    else:
        follows = is_signal[:, None] == signal_columns
    return follows / np.maximum(follows.sum(axis=1, keepdims=True), 1)
