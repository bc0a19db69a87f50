"""The events that a classifier learns from, and how they are divided."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.errors import AnalysisError
from analysis.events.random_numbers import uniform

Arrays = dict[str, NDArray]
Progress = Callable[[float], None]  # is called with the fraction of the work that is done


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Simulated events to train on.

    Args:
        features: One row an event. NaN marks a missing value.
        feature_names: The names of the columns.
        process: Each event's index into `processes`.
        weight: Signed weights that sum to the expected yields.
        event_id: A number that identifies each event, and decides its fold.
        processes: The names of the processes.
        signals: The indices of the signal processes.
        factors: If an event counts in several processes at once, the factors on its weight in each, of shape
            (events, processes). They are never negative.
    """

    features: NDArray[np.float32]
    feature_names: Sequence[str]
    process: NDArray[np.integer]
    weight: NDArray[np.floating]
    event_id: NDArray[np.uint64]
    processes: Sequence[str]
    signals: Sequence[int]
    factors: NDArray[np.float32] | None = None

    def __post_init__(self) -> None:
        # Plain arrays, because a column of a data frame would be indexed by label. The class is frozen, hence setattr.
        object.__setattr__(self, "features", np.asarray(self.features, np.float32))
        object.__setattr__(self, "process", np.asarray(self.process))
        object.__setattr__(self, "weight", np.asarray(self.weight, float))
        object.__setattr__(self, "event_id", np.asarray(self.event_id))
        object.__setattr__(self, "feature_names", list(self.feature_names))

        n_events = len(self.process)
        process_indices = range(len(self.processes))
        if not self.feature_names:
            raise AnalysisError("classifier.features: there is no feature to train on")
        if self.features.shape != (n_events, len(self.feature_names)):
            raise AnalysisError(
                f"features have shape {self.features.shape} for {n_events} events and {len(self.feature_names)} names"
            )
        if not self.weight.shape == self.event_id.shape == (n_events,):
            raise AnalysisError("process, weight and event_id must have one entry an event")
        if not np.isfinite(self.weight).all():
            raise AnalysisError("some event weights are not finite")
        if not np.isin(self.process, process_indices).all():
            raise AnalysisError(f"process must hold indices into the {len(process_indices)} processes")
        leaves_a_background = set(self.signals) < set(process_indices)
        if len(self.signals) == 0 or not leaves_a_background:
            raise AnalysisError("processes: a classifier needs at least one signal and one background")

    @property
    def is_signal(self) -> NDArray[np.bool_]:
        """A mask of the events that belong to a signal process."""
        return np.isin(self.process, self.signals)

    def take(self, rows: NDArray) -> Self:
        """Return the events that `rows` picks, which is a mask or an array of indices."""
        return replace(
            self,
            features=self.features[rows],
            process=self.process[rows],
            weight=self.weight[rows],
            event_id=self.event_id[rows],
            factors=None if self.factors is None else self.factors[rows],
        )


def feature_columns(features: ArrayLike, names: Sequence[str]) -> NDArray[np.float32]:
    """Check features that have one row an event, and return them with one column an event."""
    features = np.asarray(features, np.float32)
    if features.shape[1:] != (len(names),):
        raise AnalysisError(
            f"the model takes {len(names)} features an event ({', '.join(names)}), "
            f"not an array of shape {features.shape}"
        )
    return np.ascontiguousarray(features.T)


def fold_of(event_id: ArrayLike, folds: int) -> NDArray[np.intp]:
    """Return the fold of each event, from 0 to `folds` - 1. It depends on the event's identity alone."""
    return (uniform(event_id, "fold") * folds).astype(np.intp)


def set_aside(label: NDArray, draw: NDArray, fraction: float) -> NDArray[np.bool_]:
    """Return a mask that picks `fraction` of each class, to the nearest event.

    Args:
        label: Each event's class.
        draw: A random number for each event. Those with the lowest are picked.
        fraction: Between 0 and 1.
    """
    is_aside = np.zeros(len(label), bool)
    for class_label in np.unique(label):
        members = label == class_label
        is_aside[members] = draw[members] < np.quantile(draw[members], fraction)
    return is_aside


def validation_events(events: TrainingSet) -> NDArray[np.bool_]:
    """Return a mask of the events that decide when a training stops.

    They are 15 sqrt(n) of n events, but at least a fortieth and at most a fifth.
    """
    fraction = float(np.clip(15 / np.sqrt(len(events.process)), 0.025, 0.2))
    return set_aside(events.process, uniform(events.event_id, "validation"), fraction)


def keep_probability(importance: NDArray, n_events: float) -> NDArray[np.float64]:
    """Return the probability with which to keep each event, so that about `n_events` are kept.

    It is min(1, factor * importance), with one factor for all events.
    """
    if np.count_nonzero(importance) <= n_events:
        return (importance > 0).astype(float)
    # If the k most important events are certain, the others must sum to n_events - k, and that gives a factor.
    # A wrong k overrates the sum of the probabilities, so the right factor is the largest.
    ascending = np.sort(importance.astype(float))
    n_certain = np.arange(len(ascending))[::-1]
    importance_of_others = np.maximum(np.cumsum(ascending), np.finfo(np.float32).tiny)
    factors = (n_events - n_certain) / importance_of_others
    return np.minimum(1.0, importance * factors.max())


def evenly_spaced(n_events: int, at_most: int) -> slice:
    """Return the slice that takes every n-th event, with the smallest n that leaves no more than `at_most`."""
    return slice(None, None, math.ceil(n_events / at_most))
