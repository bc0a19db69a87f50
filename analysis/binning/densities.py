"""A smooth model of each process's yield and MC variance as functions of the scores.

The model has a few numbers a process, so bins that are made from it cannot follow single events.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from analysis.binning.rules import log_scores, relative_exp
from analysis.binning.sample import Sample

N_POINTS = 50_000
SMALLEST_FLOOR = 1e-7
# Both in events: the pull of the slopes towards the network's own claim, and towards weights that are alike everywhere.
YIELD_PRIOR = 10.0
VARIANCE_PRIOR = 3.0
BAL=.75
FOC=.5
TOL=1e-6


@dataclass(frozen=True, eq=False)
class Densities:
    """The model, and its values at points that stand for the whole sample."""

    floor: NDArray  # (scores,), added before the logarithm
    processes: NDArray[np.intp]  # those that have any weight
    slopes: NDArray  # (2 x processes, scores + 1): the log densities of the weights' sizes, then of their squares
    focus: Callable
    point_focus: NDArray
    net_share: NDArray  # (processes,): what negative weights leave of the sum of the sizes
    logs: NDArray  # (scores + 1, points)
    values: NDArray  # (2 x processes, points): the sum of the densities over the events that a point stands for


def fit_densities(sample: Sample, signal_columns: NDArray[np.bool_], rng: np.random.Generator) -> Densities:
    size = np.abs(sample.weight)
    totals = np.bincount(sample.process, size)
    processes = np.flatnonzero(totals)
    process = np.maximum(np.cumsum(totals > 0) - 1, 0)[sample.process]
    totals, net, squares = (np.bincount(process, values) for values in (size, sample.weight, size**2))
    effective = totals**2 / squares
    # A process counts with a mild power of its effective events: small ones must fit too, but not drown the rest.
    importance = effective ** (1-BAL) * effective.sum() / (effective ** (1-BAL)).sum()
    mass = size * (importance / totals)[process]

    odds = _signal_odds(sample.scores, signal_columns)
    focus = (odds + 0.03) ** FOC
    is_signal = np.isin(processes, sample.signal)
    chance = _sampling_chance(mass * np.where(is_signal[process], 1, focus*3))
    kept = np.flatnonzero(rng.random(len(chance)) < chance)
    process, size, mass, focus = process[kept], size[kept], mass[kept] / chance[kept], focus[kept]

    scores = sample.scores[kept]
    floor = np.maximum(np.where(scores > 0, scores, 1).min(axis=0).astype(float) / 2, SMALLEST_FLOOR)
    logs = log_scores(scores, floor)
    whitening = _whitening(logs)
    features = whitening @ logs
    claim = _claimed_slopes(processes, is_signal, signal_columns)
    shares = _fit_shares(features, process, mass * focus, claim @ np.linalg.inv(whitening)) @ whitening
    slopes = np.vstack([shares, shares])
    slopes[:, -1] += np.tile(np.log(totals / importance), 2)
    for index, typical in enumerate(squares / totals):
        own = process == index
        relative = size[own] / typical
        weight = (mass * focus)[own] / importance[index]
        weight = weight/(weight @ relative**2 * typical / totals[index]*1+1e-300) if 0 else weight*VN(size[own],mass[own],totals[index],importance[index],effective[index])
        slopes[len(processes) + index] += _fit_weight_size(features[:, own], relative, weight) @ whitening
        slopes[len(processes) + index, -1] += np.log(typical)

    exponents = shares @ logs
    log_norm = exponents.max(axis=0) + np.log(relative_exp(exponents).sum(axis=0))
    values = mass * np.exp(slopes @ logs - log_norm)
    return Densities(floor, processes, slopes, lambda s: (_signal_odds(s, signal_columns) + 0.03) ** FOC, focus, np.maximum(net, 0) / totals, logs, values)

def VN(size,mass,total,imp,eff):
    if not len(size): return 1
    m=mass/mass.sum()
    return eff*(m@size)**3/(m@size**3)

def _signal_odds(scores: NDArray, signal_columns: NDArray[np.bool_]) -> NDArray[np.float64]:
    """How much more signal-like than an undecided event each one is, up to a factor of ten."""
    signal = np.minimum(scores @ signal_columns.astype(scores.dtype), 1).astype(float)
    return np.minimum(signal / (1 + 1e-9 - signal) * max((~signal_columns).sum(), 1) / signal_columns.sum(), 10)


def _sampling_chance(influence: NDArray) -> NDArray[np.float64]:
    """Probabilities in proportion to the influence, and at most 1, that keep about N_POINTS events."""
    if np.count_nonzero(influence) <= N_POINTS:
        return (influence > 0).astype(float)
    chance = influence
    for _ in range(4):
        chance = np.minimum(chance * (N_POINTS / chance.sum()), 1)
    return chance


def _whitening(logs: NDArray) -> NDArray[np.float64]:
    """The matrix that centres and decorrelates the logarithms, and keeps the row of ones."""
    mean = logs[:-1].mean(axis=1)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(logs[:-1], bias=True)))
    whitening = np.eye(len(logs))
    whitening[:-1, :-1] = (axes / np.sqrt(variances + 0.01)).T  # a direction without spread is not blown up
    whitening[:-1, -1] = -whitening[:-1, :-1] @ mean
    return whitening


def _claimed_slopes(processes: NDArray, is_signal: NDArray, signal_columns: NDArray) -> NDArray[np.float64]:
    """The slopes of a perfect network: a process follows its own score, or else the mean of those of its kind."""
    n_scores = len(signal_columns)
    if processes.max() < n_scores and (signal_columns[processes] == is_signal).all():
        follows = processes[:, None] == np.arange(n_scores)
    else:
        follows = is_signal[:, None] == signal_columns
    return np.pad(follows / np.maximum(follows.sum(axis=1, keepdims=True), 1), ((0, 0), (0, 1)))


def _fit_shares(features: NDArray, process: NDArray, weight: NDArray, claim: NDArray) -> NDArray[np.float64]:
    """Multinomial logistic regression. The slopes are a free multiple of the claim, plus penalised corrections."""
    n_processes, total = len(claim), weight.sum()
    moments = np.array([features[:, process == index] @ weight[process == index] for index in range(n_processes)])
    penalty = np.append(np.full(len(features) - 1, YIELD_PRIOR), 0.01)
    # Steps in units of the rough curvature take a fraction of the iterations.
    unit = np.sqrt(total / (moments[:, -1:] + penalty))
    features32, weight32 = features.astype(np.float32), weight.astype(np.float32)

    def unpack(parameters: NDArray) -> tuple[NDArray, NDArray]:
        correction = parameters[1:].reshape(claim.shape) * unit
        return (1 + parameters[0]) * claim + correction, correction

    def loss(parameters: NDArray) -> tuple[float, NDArray]:
        slopes, correction = unpack(parameters)
        exponents = slopes.astype(np.float32) @ features32
        highest = exponents.max(axis=0)
        exponents -= highest
        odds = np.exp(np.maximum(exponents, -50, out=exponents), out=exponents)  # tinier numbers slow the processor
        norm = odds.sum(axis=0)
        value = weight @ (highest + np.log(norm)) - (slopes * moments).sum() + (penalty * correction**2).sum() / 2
        gradient = odds @ (features32 * (weight32 / norm)).T - moments
        return value / total, np.append((gradient * claim).sum(), (gradient + penalty * correction) * unit) / total

    options = {"maxiter": 150, "maxcor": 30, "ftol": TOL}
    r=minimize(loss, np.zeros(claim.size + 1), jac=True, method="L-BFGS-B", options=options)
    global NIT; NIT=r.nfev
    return unpack(r.x)[0]


def _fit_weight_size(features: NDArray, size: NDArray, weight: NDArray) -> NDArray[np.float64]:
    """Gamma regression: the slopes of the logarithm of the mean size, found by damped Newton steps."""
    slopes = np.zeros(len(features))
    for _ in range(12):
        ratio = size * np.exp(-slopes @ features)
        curvature = (features * (weight * (1 + ratio) / 2)) @ features.T + VARIANCE_PRIOR * np.eye(len(features))
        slopes += np.linalg.solve(curvature, features @ (weight * (ratio - 1)) - VARIANCE_PRIOR * slopes)
    return slopes
