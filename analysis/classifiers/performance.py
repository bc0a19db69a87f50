"""How well scores separate the processes: ROC curves, their areas and the confusion matrix."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.errors import AnalysisError

ROC_POINTS = 100


@dataclass(frozen=True)
class Roc:
    """The ROC curve of one class against the rest, and `auc`, the area under it.

    The curve is empty, and the area None, if either side has no positive yield.
    """

    false_positive_rate: list[float]
    true_positive_rate: list[float]
    auc: float | None


@dataclass(frozen=True)
class Performance:
    """How well a classifier's scores separate the processes.

    Attributes:
        roc: A curve for each score column.
        signal_roc: The curve of all signals against all backgrounds, from the sum of the signal's columns.
        signal_auc: The area under that curve.
        confusion: `confusion[p][c]` is the share of process p whose highest score is in column c.
    """

    roc: list[Roc]
    signal_roc: Roc
    signal_auc: float | None
    confusion: list[list[float]]


def roc(score: NDArray, is_member: NDArray, weight: NDArray) -> Roc:
    """Return the ROC curve of the members of a class against all other events. Weights may be negative.

    Its area is the weighted share of the pairs (member, other event) in which the member scores higher. A tie counts
    half.
    """
    member_weight = weight * is_member
    other_weight = weight * ~is_member
    if member_weight.sum() <= 0 or other_weight.sum() <= 0:
        return Roc([], [], None)

    # The cut is lowered from above the highest score. Events with the same score pass it together.
    order = np.argsort(-score)
    last_passing = np.append(np.flatnonzero(np.diff(score[order])), len(order) - 1)

    def passing_share(side_weight: NDArray) -> NDArray:
        passing = np.cumsum(side_weight[order])[last_passing]
        return np.append(0, passing) / side_weight.sum()

    true_rate = passing_share(member_weight)
    false_rate = passing_share(other_weight)
    area = float(np.trapezoid(true_rate, false_rate))
    kept = _points_to_keep(true_rate, false_rate)
    return Roc(false_rate[kept].tolist(), true_rate[kept].tolist(), area)


def _points_to_keep(true_rate: NDArray, false_rate: NDArray) -> NDArray[np.intp]:
    """Return the indices of enough points to draw a curve.

    They lie at even steps along it, and at geometric steps of the false-positive rate, which a search keeps low.
    """
    # Negative weights can make a rate fall, and searchsorted needs one that only rises.
    way_along = np.maximum.accumulate(true_rate + false_rate)
    rising_false_rate = np.maximum.accumulate(false_rate)
    even = np.searchsorted(way_along, np.linspace(0, 2, ROC_POINTS))
    geometric = np.searchsorted(rising_false_rate, np.geomspace(1e-5, 1, ROC_POINTS))
    last = len(true_rate) - 1
    return np.unique(np.concatenate([[0], even, geometric, [last]]).clip(max=last))


def evaluate(
    scores: ArrayLike,
    process: ArrayLike,
    weight: ArrayLike,
    signals: Sequence[int],
    signal_classes: Sequence[int],
    n_processes: int,
) -> Performance:
    """Return the ROC curves and the confusion matrix, measured with the events' signed physical weights.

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
    scores = np.asarray(scores)
    process = np.asarray(process, np.intp)
    weight = np.asarray(weight, float)
    if scores.ndim != 2 or not process.shape == weight.shape == scores.shape[:1]:
        raise AnalysisError("scores must have the shape (events, classes), with one process and weight an event")
    if not (np.isfinite(scores).all() and np.isfinite(weight).all()):
        raise AnalysisError("some scores or weights are not finite")

    is_signal = np.isin(process, signals)
    n_columns = scores.shape[1]
    columns_are_processes = n_columns == n_processes and set(signals) == set(signal_classes)
    curves = []
    for column in range(n_columns):
        if columns_are_processes:
            is_member = process == column
        elif column in signal_classes:
            is_member = is_signal
        else:
            is_member = ~is_signal
        curves.append(roc(scores[:, column], is_member, weight))

    signal_score = scores[:, list(signal_classes)].sum(axis=1)
    signal_curve = roc(signal_score, is_signal, weight)
    confusion = _confusion_matrix(scores, process, weight, n_processes)
    return Performance(curves, signal_curve, signal_curve.auc, confusion.tolist())


def _confusion_matrix(scores: NDArray, process: NDArray, weight: NDArray, n_processes: int) -> NDArray:
    """Return a row for each process, with the share of its yield that has its highest score in each column."""
    n_columns = scores.shape[1]
    cell = process * n_columns + scores.argmax(axis=1)
    yields = np.bincount(cell, weight, minlength=n_processes * n_columns)
    yields = yields.reshape(n_processes, n_columns).clip(min=0)
    totals = yields.sum(axis=1, keepdims=True)
    return yields / np.where(totals > 0, totals, 1)
