"""The events that a binning is fitted on, checked once for every method."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.errors import AnalysisError

MAX_PROCESSES = 1000
# Eight scores stored with eight significant bits sum to 1 only within 0.4%; two decimals do worse.
SUM_TOLERANCE = 0.05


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


def require_probabilities(scores: NDArray) -> None:
    if len(scores) == 0:
        return
    sums = np.einsum("ij->i", scores)
    if scores.min() < 0:
        problem = f"one is {scores.min():.4g}"
    elif sums.min() < 1 - SUM_TOLERANCE or sums.max() > 1 + SUM_TOLERANCE:
        problem = f"those of one event sum to {sums[np.abs(sums - 1.0).argmax()]:.4g}"
    else:
        return
    raise AnalysisError(
        f"this binning method needs scores that are probabilities and sum to 1, but {problem}; "
        "apply a softmax to logits and give the score of every class (only the method 'kmeans' takes any numbers, "
        "and a scan or report compares it with the others)"
    )


def as_indices(values: ArrayLike, name: str, stop: int) -> NDArray[np.intp]:
    indices = np.atleast_1d(values)
    whole = indices.dtype.kind in "iu" or (indices.dtype.kind == "f" and (indices == np.rint(indices)).all())
    if indices.ndim != 1 or not whole:
        raise AnalysisError(f"{name} must hold integer indices, not {indices.dtype} of shape {indices.shape}")
    if indices.size and not 0 <= indices.min() <= indices.max() < stop:
        raise AnalysisError(f"{name} must lie between 0 and {stop - 1}, but spans {indices.min()} to {indices.max()}")
    return indices.astype(np.intp, copy=False)


@dataclass(frozen=True, eq=False)
class Sample:
    scores: NDArray
    process: NDArray[np.intp]
    weight: NDArray[np.float64]
    signal: NDArray[np.intp]  # which processes

    @classmethod
    def checked(
        cls,
        scores: ArrayLike,
        process: ArrayLike,
        weight: ArrayLike | None,
        signal: ArrayLike,
        n_scores: int | None = None,
    ) -> "Sample":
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
    def background_weight(self) -> NDArray[np.float64]:
        """The weights, with zero for the signal."""
        return self.weight - self.signal_weight
