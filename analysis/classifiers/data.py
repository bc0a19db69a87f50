"""The events that a classifier learns from, and how they are divided."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.errors import AnalysisError
from analysis.events.random_numbers import uniform

Arrays = dict[str, NDArray]
Progress = Callable[[float], None]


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
    """

    features: NDArray[np.float32]
    feature_names: Sequence[str]
    process: NDArray[np.integer]
    weight: NDArray[np.floating]
    event_id: NDArray[np.uint64]
    processes: Sequence[str]
    signals: Sequence[int]

    def __post_init__(self) -> None:
        for name, dtype in ("features", np.float32), ("process", None), ("weight", float), ("event_id", None):
            object.__setattr__(self, name, np.asarray(getattr(self, name), dtype))  # a frame would be indexed by label
        object.__setattr__(self, "feature_names", list(self.feature_names))
        n_events, indices = len(self.process), range(len(self.processes))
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
        if not np.isin(self.process, indices).all():
            raise AnalysisError(f"process must hold indices into the {len(indices)} processes")
        if not set() < set(self.signals) < set(indices):
            raise AnalysisError("processes: a classifier needs at least one signal and one background")

    @property
    def is_signal(self) -> NDArray[np.bool_]:
        """Which events belong to a signal."""
        return np.isin(self.process, self.signals)

    def take(self, rows: NDArray) -> Self:
        """Some of the events, given by a mask or by their indices."""
        return replace(
            self,
            features=self.features[rows],
            process=self.process[rows],
            weight=self.weight[rows],
            event_id=self.event_id[rows],
        )


def feature_columns(features: ArrayLike, names: Sequence[str]) -> NDArray[np.float32]:
    """Features with one row an event, checked and turned into one column an event."""
    features = np.asarray(features, np.float32)
    if features.shape[1:] != (len(names),):
        raise AnalysisError(
            f"the model takes {len(names)} features an event ({', '.join(names)}), "
            f"not an array of shape {features.shape}"
        )
    return np.ascontiguousarray(features.T)


def fold_of(event_id: ArrayLike, folds: int) -> NDArray[np.intp]:
    """The fold of each event: a function of its identity alone.

    Args:
        event_id: The events' identities.
        folds: The number of folds.
    """
    return (uniform(event_id, "fold") * folds).astype(np.intp)


def set_aside(label: NDArray, draw: NDArray, fraction: float) -> NDArray[np.bool_]:
    """The given fraction of every label, to the nearest event: those with the lowest random `draw`."""
    aside = np.zeros(len(label), bool)
    for value in np.unique(label):
        members = label == value
        aside[members] = draw[members] < np.quantile(draw[members], fraction)
    return aside


def validation_events(events: TrainingSet) -> NDArray[np.bool_]:
    """The events that decide when to stop: a fortieth of a large sample, up to a fifth of a small one."""
    fraction = float(np.clip(15 / np.sqrt(len(events.process)), 0.025, 0.2))
    return set_aside(events.process, uniform(events.event_id, "validation"), fraction)


def keep_probability(importance: NDArray, n_events: float) -> NDArray[np.float64]:
    """Probabilities proportional to `importance`, but at most one, that sum to about `n_events`."""
    if np.count_nonzero(importance) <= n_events:
        return (importance > 0).astype(float)
    ascending = np.sort(importance.astype(float))
    n_certain = np.arange(len(ascending))[::-1]
    scale = (n_events - n_certain) / np.maximum(np.cumsum(ascending), np.finfo(np.float32).tiny)
    return np.minimum(1.0, importance * scale.max())
