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
    """Return an array of numbers, which is no copy if the values are one already. An error calls them `name`."""
    try:
        array = np.asarray(values)
        if array.dtype == object:  # as pandas' nullable columns are
            array = array.astype(float)
    except (TypeError, ValueError) as error:
        raise AnalysisError(f"{name} must be an array of numbers: {error}") from None
    if array.dtype.kind not in "fiu":
        raise AnalysisError(f"{name} must be numbers, not {array.dtype}")
    return array


def as_scores(scores: ArrayLike, n_scores: int | None = None) -> NDArray:
    """Return the scores as a table of finite numbers, which is no copy if they are one already."""
    table = as_numbers(scores, "scores")
    if table.ndim != 2 or table.shape[1] == 0:
        raise AnalysisError(f"scores must be numbers of shape (events, classes), not {table.dtype} of {table.shape}")
    if n_scores not in (None, table.shape[1]):
        raise AnalysisError(f"scores have {table.shape[1]} columns, but the bins are for {n_scores}")
    extremes = [table.min(initial=0), table.max(initial=0)]  # any NaN or infinity shows in these
    if not np.isfinite(extremes).all():
        row, column = np.argwhere(~np.isfinite(table))[0]
        raise AnalysisError(f"scores must be finite, but column {column} of event {row} is {table[row, column]}")
    return table


def probability_problem(scores: NDArray) -> str | None:
    """Return why these scores are no probabilities, or None if they are."""
    if len(scores) == 0:
        return None
    sums = np.einsum("ij->i", scores)  # of each row, faster than `sum` for so few columns
    if scores.min() < 0:
        return f"one is {scores.min():.4g}"
    if sums.min() < 1 - SUM_TOLERANCE or sums.max() > 1 + SUM_TOLERANCE:
        worst_event = np.abs(sums - 1.0).argmax()
        return f"those of one event sum to {sums[worst_event]:.4g}"
    return None


def require_probabilities(scores: NDArray) -> None:
    """Raise an error unless the scores are probabilities."""
    if problem := probability_problem(scores):
        raise AnalysisError(
            f"this binning method needs scores that are probabilities and sum to 1, but {problem}; "
            "apply a softmax to logits and give the score of every class (only the method 'kmeans' takes any numbers, "
            "and a scan or report compares it with the others)"
        )


def leading_columns(parts: Iterable[Any], is_signal: NDArray[np.bool_]) -> list[int]:
    """Return the score columns in which a signal has the highest mean, weighted by |w|.

    Args:
        parts: Events, each with `scores`, `process` and `weight`.
        is_signal: Which processes are signals.
    """
    n_processes = len(is_signal)
    sums = np.zeros((1, n_processes))  # grows to (scores, processes)
    totals = np.zeros(n_processes)
    for events in parts:
        size = np.abs(events.weight)
        totals = totals + np.bincount(events.process, size, n_processes)
        sums = sums + np.array([np.bincount(events.process, size * column, n_processes) for column in events.scores.T])

    means = np.divide(sums, totals, out=np.full(sums.shape, -np.inf), where=totals > 0)
    lead = means[:, is_signal].max(axis=1) - means[:, ~is_signal].max(axis=1)
    if (lead > 0).any():
        return np.flatnonzero(lead > 0).tolist()
    return [int(lead.argmax())]  # the column in which a signal comes closest


def as_indices(values: ArrayLike, name: str, stop: int) -> NDArray[np.intp]:
    """Return the values as a list of indices below `stop`. An error calls them `name`."""
    indices = np.atleast_1d(values)
    are_integers = indices.dtype.kind in "iu"
    are_whole_floats = indices.dtype.kind == "f" and (indices == np.rint(indices)).all()
    if indices.ndim != 1 or not (are_integers or are_whole_floats):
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
        models: What methods have fitted to these events, which other methods may use again.
    """

    scores: NDArray
    process: NDArray[np.intp]
    weight: NDArray[np.float64]
    signal: NDArray[np.intp]
    models: dict[tuple, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def checked(
        cls,
        scores: ArrayLike,
        process: ArrayLike,
        weight: ArrayLike | None,
        signal: ArrayLike,
        n_scores: int | None = None,
    ) -> "ScoredEvents":
        """Return the events as arrays, or raise an error that says what is wrong with them."""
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
        is_signal = np.isin(np.arange(MAX_PROCESSES), self.signal)
        return self.weight * is_signal[self.process]

    @cached_property
    def signal_size(self) -> NDArray[np.float64]:
        """The signal's weights, but without their signs if a dip is as much a part of the signal as a peak."""
        sizes = np.abs(self.signal_weight)
        signs_cancel = self.signal_weight.sum() < CANCELS_BELOW * sizes.sum()
        return sizes if signs_cancel else self.signal_weight

    @cached_property
    def background_weight(self) -> NDArray[np.float64]:
        """The weights, with zero for the signal."""
        return self.weight - self.signal_weight
