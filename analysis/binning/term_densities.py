"""The smooth model of `densities`, for events that also count in the terms of a polynomial."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from analysis.binning.densities import (
    N_POINTS,
    Densities,
    Parts,
    Points,
    fit_size_slopes,
    sampling_chance,
    score_offsets,
    signal_odds,
)
from analysis.binning.regression import fit_shares, whitening
from analysis.binning.rules import bounded_exp, log_scores
from analysis.binning.sample import ScoredEvents

SHARE_OF_TERMS = 2.0  # all classes of a polynomial together get about as many points as this many processes


@dataclass(frozen=True, eq=False)
class TermClasses:
    """The classes of one process's polynomial. Each term is the difference of two of them.

    Attributes:
        process: The index of the process.
        events: The rows of its events in the sample.
        weights: Their weights in each class, of shape (events, classes).
        rows: For each class, the row of its term among those of a `Dependence`.
        signs: The sign with which each class counts in that term.
        columns: The score that a classifier has learnt for each class, or None if the scores are others.
    """

    process: int
    events: NDArray[np.intp]
    weights: NDArray
    rows: NDArray[np.intp]
    signs: NDArray
    columns: NDArray[np.intp] | None


def fit_term_densities(
    sample: ScoredEvents,
    polynomials: Sequence[TermClasses],
    process_columns: Sequence[int | None],
    signal_columns: NDArray[np.bool_],
    rng: np.random.Generator,
) -> Densities:
    """Return the model of the processes, followed by that of the classes, as parts of their terms.

    An event counts in all its classes at once. So the ratios among them, which tell the parameters apart, are fitted
    without the noise that a label for each event would have.

    Args:
        sample: The events, whose scores are probabilities.
        polynomials: The classes of those processes that have any.
        process_columns: The score that a classifier has learnt for each process, or None.
        signal_columns: Which scores are high where the parameters act.
        rng: Chooses the events of the fit.
    """
    parts = Parts.of(sample)
    parts = replace(parts, is_signal=np.zeros(len(parts.processes), bool))  # every process has a part in the variance
    polynomials = [classes for classes in polynomials if classes.weights.any()]
    totals = [np.abs(classes.weights).sum(axis=0).clip(1e-300) for classes in polynomials]
    # A class counts for as many events as its process.
    importances = [parts.importance[parts.of_event[classes.events[0]]] for classes in polynomials]
    mass_per_weight = [importance / total for importance, total in zip(importances, totals, strict=True)]

    points, masses = _thinned(sample, parts, polynomials, mass_per_weight, signal_columns, rng)
    scores = sample.scores[points.rows]
    offsets = score_offsets(scores)
    logs = log_scores(scores, offsets)
    basis = whitening(logs)
    features = basis @ logs

    columns = [process_columns[process] for process in parts.processes]
    for classes in polynomials:
        columns += (
            [process_columns[classes.process]] * len(classes.rows) if classes.columns is None else [*classes.columns]
        )
    claim = np.zeros((len(columns), len(logs)))
    for part, column in enumerate(columns):
        if column is not None:
            claim[part, column] = 1.0

    mass = masses.sum(axis=1)
    share_slopes = fit_shares(features, masses / mass[:, None], mass, claim @ np.linalg.inv(basis)) @ basis
    size_slopes = np.zeros_like(share_slopes)
    size_slopes[: len(parts.processes)] = fit_size_slopes(parts, points, features) @ basis

    # As in `fit_densities`. No variance is needed of a class, so its density of w^2 is just that of |w|.
    weight_per_mass = [parts.totals / parts.importance, *(1 / factors for factors in mass_per_weight)]
    square_per_mass = [parts.squares / parts.importance, *weight_per_mass[1:]]
    slopes = np.vstack([share_slopes, share_slopes + size_slopes])
    slopes[:, -1] += np.log(np.concatenate(weight_per_mass + square_per_mass))
    values = mass * bounded_exp(slopes @ logs - logsumexp(share_slopes @ logs, axis=0))

    net_shares = [parts.net / parts.totals]
    for classes, total in zip(polynomials, totals, strict=True):
        net_shares.append(classes.signs * classes.weights.sum(axis=0) / total)
    no_spread = np.zeros(len(columns))
    return Densities(
        processes=np.concatenate([parts.processes, *(classes.rows for classes in polynomials)]),
        net_share=np.concatenate(net_shares),
        offsets=offsets,
        slopes=slopes - share_slopes.mean(axis=0),
        values=values,
        points=points.rows,
        unevenness=no_spread,
        heaviest=no_spread,
    )


def _thinned(
    sample: ScoredEvents,
    parts: Parts,
    polynomials: Sequence[TermClasses],
    mass_per_weight: Sequence[NDArray],
    signal_columns: NDArray[np.bool_],
    rng: np.random.Generator,
) -> tuple[Points, NDArray]:
    """Return the events of the fit, and their masses in all parts and classes, of shape (points, parts + classes)."""
    size = np.abs(sample.weight)
    mass = size * (parts.importance / parts.totals)[parts.of_event]
    focus = np.sqrt(signal_odds(sample.scores, signal_columns) + 0.03)
    influence = mass * focus
    for classes, factors in zip(polynomials, mass_per_weight, strict=True):
        influence[classes.events] += SHARE_OF_TERMS * np.abs(classes.weights) @ factors / len(factors)
    chance = sampling_chance(influence, N_POINTS)
    rows = np.flatnonzero(rng.random(len(chance)) < chance)
    points = Points(rows, parts.of_event[rows], size[rows], mass[rows] / chance[rows], focus[rows])

    masses = [np.eye(len(parts.processes))[points.part] * points.mass[:, None]]
    for classes, factors in zip(polynomials, mass_per_weight, strict=True):
        _, among_points, among_events = np.intersect1d(rows, classes.events, assume_unique=True, return_indices=True)
        in_classes = np.zeros((len(rows), len(factors)))
        in_classes[among_points] = np.abs(classes.weights[among_events]) * factors
        masses.append(in_classes / chance[rows, None])
    return points, np.hstack(masses)
