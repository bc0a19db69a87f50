"""The events that a binning is fitted on, checked once for every method."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.errors import AnalysisError

MAX_PROCESSES = 1000
# Eight scores stored with eight significant bits sum to 1 only within 0.4%; two decimals do worse.
SUM_TOLERANCE = 0.05
CANCELS_BELOW = 0.6  # sum w / sum |w|; a signal below it may be an interference, with a peak and a dip


def as_numbers(values: ArrayLike, name: str) -> NDArray:
    """An array, not copied if it is one already. pandas' nullable columns arrive as objects."""
    try:
        array = np.asarray(values)
        array = array.astype(float) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise AnalysisError(f"{name} must be an array of numbers: {error}") from None
    if array.dtype.kind not in "fiu":
        raise AnalysisError(f"{name} must be numbers, not {array.dtype}")
    return array


def as_scores(scores: ArrayLike, n_scores: int | None = None) -> NDArray:
    """A table of finite numbers, not copied if it is one already."""
    table = as_numbers(scores, "scores")
    if table.ndim != 2 or table.shape[1] == 0:
        raise AnalysisError(f"scores must be numbers of shape (events, classes), not {table.dtype} of {table.shape}")
    if n_scores not in (None, table.shape[1]):
        raise AnalysisError(f"scores have {table.shape[1]} columns, but the bins are for {n_scores}")
    if not np.isfinite([table.min(initial=0), table.max(initial=0)]).all():
        row, column = np.argwhere(~np.isfinite(table))[0]
        raise AnalysisError(f"scores must be finite, but column {column} of event {row} is {table[row, column]}")
    return table


def probability_problem(scores: NDArray) -> str | None:
    """Why these scores are no probabilities; None if they are."""
    if len(scores) == 0:
        return None
    sums = np.einsum("ij->i", scores)
    if scores.min() < 0:
        return f"one is {scores.min():.4g}"
    if sums.min() < 1 - SUM_TOLERANCE or sums.max() > 1 + SUM_TOLERANCE:
        return f"those of one event sum to {sums[np.abs(sums - 1.0).argmax()]:.4g}"
    return None


def require_probabilities(scores: NDArray) -> None:
    if problem := probability_problem(scores):
        raise AnalysisError(
            f"this binning method needs scores that are probabilities and sum to 1, but {problem}; "
            "apply a softmax to logits and give the score of every class (only the method 'kmeans' takes any numbers, "
            "and a scan or report compares it with the others)"
        )


def leading_columns(parts: Iterable[Any], is_signal: NDArray[np.bool_]) -> list[int]:
    """The score columns in which a signal has the highest mean, weighted by |w|.

    Args:
        parts: Events, each with `scores`, `process` and `weight`.
        is_signal: Which processes are signals.
    """
    sums, totals = np.zeros((1, len(is_signal))), np.zeros(len(is_signal))
    for events in parts:
        size = np.abs(events.weight)
        totals = totals + np.bincount(events.process, size, len(is_signal))
        sums = sums + np.array([np.bincount(events.process, size * s, len(is_signal)) for s in events.scores.T])
    means = np.divide(sums, totals, out=np.full(sums.shape, -np.inf), where=totals > 0)
    lead = means[:, is_signal].max(1) - means[:, ~is_signal].max(1)
    return np.flatnonzero(lead > 0).tolist() or [int(lead.argmax())]


def as_indices(values: ArrayLike, name: str, stop: int) -> NDArray[np.intp]:
    indices = np.atleast_1d(values)
    whole = indices.dtype.kind in "iu" or (indices.dtype.kind == "f" and (indices == np.rint(indices)).all())
    if indices.ndim != 1 or not whole:
        raise AnalysisError(f"{name} must hold integer indices, not {indices.dtype} of shape {indices.shape}")
    if indices.size and not 0 <= indices.min() <= indices.max() < stop:
        raise AnalysisError(f"{name} must lie between 0 and {stop - 1}, but spans {indices.min()} to {indices.max()}")
    return indices.astype(np.intp, copy=False)


@dataclass(frozen=True, eq=False)
class ScoredEvents:
    """The simulated events that bins are fitted on.

    Attributes:
        scores: Of shape (events, scores).
        process: Each event's process, as an index.
        weight: Each event's signed weight.
        signal: The indices of the signal processes.
    """

    scores: NDArray
    process: NDArray[np.intp]
    weight: NDArray[np.float64]
    signal: NDArray[np.intp]
    models: dict[tuple, Any] = field(default_factory=dict, repr=False)  # what methods have fitted, and may share

    @classmethod
    def checked(
        cls,
        scores: ArrayLike,
        process: ArrayLike,
        weight: ArrayLike | None,
        signal: ArrayLike,
        n_scores: int | None = None,
    ) -> "ScoredEvents":
        scores = as_scores(scores, n_scores)
        process = as_indices(process, "process", MAX_PROCESSES)
        weight = np.ones(len(scores)) if weight is None else as_numbers(weight, "sample_weight").astype(float)
        signal = np.unique(as_indices(signal, "signal", MAX_PROCESSES))
        if not process.shape == weight.shape == scores.shape[:1]:
            raise AnalysisError(
                f"{len(scores)} events have scores, but process has shape {process.shape} and sample_weight "
                f"{weight.shape}"
            )
        if not np.isfinite(weight).all():
            raise AnalysisError(f"sample_weight is not finite for event {np.isfinite(weight).argmin()}")
        if signal.size == 0:
            raise AnalysisError("signal must name at least one process")
        return cls(scores, process, weight, signal)

    @cached_property
    def signal_weight(self) -> NDArray[np.float64]:
        """The weights, with zero for the background."""
        return self.weight * np.isin(np.arange(MAX_PROCESSES), self.signal)[self.process]

    @cached_property
    def signal_size(self) -> NDArray[np.float64]:
        """The signal's weights, but without their signs if a dip is as much a part of the signal as a peak."""
        sizes = np.abs(self.signal_weight)
        return sizes if self.signal_weight.sum() < CANCELS_BELOW * sizes.sum() else self.signal_weight

    @cached_property
    def background_weight(self) -> NDArray[np.float64]:
        """The weights, with zero for the signal."""
        return self.weight - self.signal_weight
