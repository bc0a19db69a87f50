"""What a kind of classifier implements. `analysis.config.classifier` names the class of each kind."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.classifiers.data import Arrays, Progress, TrainingSet
from analysis.classifiers.inputs import BLOCK_EVENTS, ObjectInputs


@dataclass(frozen=True, eq=False)
class Fold:
    """What one model is trained on."""

    events: TrainingSet
    weight: NDArray[np.float64]
    """Positive weights that describe the same distributions as the events' own."""
    held_out: TrainingSet
    """The events that the model will score. Nothing in the model may depend on them."""
    rng: np.random.Generator
    progress: Progress


class Fitted(NamedTuple):
    """The outcome of a training."""

    arrays: Arrays
    history: dict[str, Any]


class Method(ABC):
    """A trained classifier, ready to score.

    Args:
        arrays: What `fit` returned.
        feature_names: The names of the features that it was fitted on.
    """

    def __init__(self, arrays: Arrays, feature_names: Sequence[str]) -> None:
        self.arrays, self._derive = arrays, ObjectInputs(feature_names)
        self.n_inputs = len(arrays.get("inputs", feature_names))

    @staticmethod
    @abstractmethod
    def fit(settings: Any, fold: Fold) -> Fitted:
        """Train one model with this kind's settings."""

    @staticmethod
    def classes(events: TrainingSet) -> tuple[list[str], list[int]]:
        """The names of the score columns, and the indices of the signal's."""
        return list(events.processes), [int(index) for index in events.signals]

    @abstractmethod
    def logits(self, inputs: NDArray[np.float32]) -> NDArray:
        """From inputs to logits, both with one column an event."""

    def inputs(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        """From features to inputs, both with one column an event."""
        return self._derive(features)[self.arrays["inputs"]] if "inputs" in self.arrays else features

    def predict(self, features: NDArray[np.float32], events: NDArray[np.intp]) -> NDArray[np.float32]:
        """The scores of some events, one row each.

        Args:
            features: One column an event.
            events: The columns to score; at least one.
        """
        # The last block is filled up, because the order in which numpy adds depends on an array's shape.
        blocks = np.pad(events, (0, -len(events) % BLOCK_EVENTS), "edge").reshape(-1, BLOCK_EVENTS)
        with np.errstate(all="ignore"):
            scores = [softmax(self.logits(self.inputs(features.take(block, axis=1)))) for block in blocks]
        return np.concatenate(scores, axis=1, dtype=np.float32)[:, : len(events)].T


def softmax(logits: NDArray) -> NDArray:
    """Probabilities from logits, both with one column an event."""
    powers = np.exp(logits - np.max(logits, axis=0, keepdims=True))
    return powers / np.sum(powers, axis=0, keepdims=True)
