"""How well scores separate the processes: ROC curves, their areas and the confusion matrix."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.errors import AnalysisError

ROC_POINTS = 100


@dataclass(frozen=True)
class Roc:
    """A class against the rest. The curve is empty, and `auc` None, if either has no positive yield."""

    false_positive_rate: list[float]
    true_positive_rate: list[float]
    auc: float | None


@dataclass(frozen=True)
class Performance:
    """`roc` has one entry a score column. `confusion[p][c]` is the share of process p whose highest score is c."""

    roc: list[Roc]
    signal_roc: Roc
    signal_auc: float | None
    confusion: list[list[float]]


def roc(score: NDArray, is_member: NDArray, weight: NDArray) -> Roc:
    """With signed weights; the area is the weighted share of pairs in the right order, where a tie counts half."""
    members, others = weight * is_member, weight * ~is_member
    if members.sum() <= 0 or others.sum() <= 0:
        return Roc([], [], None)
    order = np.argsort(-score)
    ends = np.append(np.flatnonzero(np.diff(score[order])), len(order) - 1)
    true, false = (np.append(0, np.cumsum(part[order])[ends]) / part.sum() for part in (members, others))
    # Even steps along the curve, and geometric ones at the low false-positive rates where a search works.
    kept = np.r_[
        0,
        np.searchsorted(np.maximum.accumulate(true + false), np.linspace(0, 2, ROC_POINTS)),
        np.searchsorted(np.maximum.accumulate(false), np.geomspace(1e-5, 1, ROC_POINTS)),
        len(ends),
    ]
    kept = np.unique(kept.clip(max=len(ends)))
    return Roc(false[kept].tolist(), true[kept].tolist(), float(np.trapezoid(true, false)))


def evaluate(
    scores: ArrayLike,
    process: ArrayLike,
    weight: ArrayLike,
    signals: Sequence[int],
    signal_classes: Sequence[int],
    n_processes: int,
) -> Performance:
    """Measure with the events' signed physical weights.

    With one column a process, column i belongs to process i. Otherwise a signal column is measured on all signals
    against all backgrounds, and any other column the other way round.

    Args:
        scores: One row an event.
        process: Each event's process index.
        weight: Each event's signed weight.
        signals: The indices of the signal processes.
        signal_classes: The indices of the signal's score columns.
        n_processes: The number of processes.
    """
    scores, process, weight = np.asarray(scores), np.asarray(process, np.intp), np.asarray(weight, float)
    if scores.ndim != 2 or not process.shape == weight.shape == scores.shape[:1]:
        raise AnalysisError("scores must have the shape (events, classes), with one process and weight an event")
    if not (np.isfinite(scores).all() and np.isfinite(weight).all()):
        raise AnalysisError("some scores or weights are not finite")
    is_signal, n_columns = np.isin(process, signals), scores.shape[1]
    if n_columns == n_processes and set(signals) == set(signal_classes):
        members = [process == column for column in range(n_columns)]
    else:
        members = [is_signal if column in signal_classes else ~is_signal for column in range(n_columns)]
    curves = [roc(column, is_member, weight) for column, is_member in zip(scores.T, members, strict=True)]
    signal = roc(scores[:, list(signal_classes)].sum(axis=1), is_signal, weight)
    yields = np.bincount(process * n_columns + scores.argmax(axis=1), weight, n_processes * n_columns)
    yields = yields.reshape(n_processes, n_columns).clip(min=0)
    totals = yields.sum(axis=1, keepdims=True)
    return Performance(curves, signal, signal.auc, (yields / np.where(totals > 0, totals, 1)).tolist())
