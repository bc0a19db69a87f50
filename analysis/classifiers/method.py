"""What a kind of classifier implements. `analysis.config.classifier` names the class of each kind.

Three words recur in this package. *Features* are what the selection gives. *Inputs* are what a classifier makes of them
and learns from. *Logits* are its outputs, which `softmax` turns into the scores.
"""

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
    weight_by_class: NDArray[np.float32] | None = None
    """If events count in several classes, their positive weights in each. `events` has drawn one class for each."""


class Fitted(NamedTuple):
    """What a training gives: all that was learnt, and an account of how it went that can be written as JSON."""

    arrays: Arrays
    history: dict[str, Any]


class Method(ABC):
    """A trained classifier, ready to score.

    Args:
        arrays: What `fit` returned.
        feature_names: The names of the features that it was fitted on.
    """

    def __init__(self, arrays: Arrays, feature_names: Sequence[str]) -> None:
        self.arrays = arrays
        self._object_inputs = ObjectInputs(feature_names)
        # A model without the array `inputs` has no objects, and takes the features as they are.
        self.n_inputs = len(arrays["inputs"]) if "inputs" in arrays else len(feature_names)

    @staticmethod
    @abstractmethod
    def fit(settings: Any, fold: Fold) -> Fitted:
        """Train one model with this kind's settings, and return its arrays and history."""

    @staticmethod
    def classes(events: TrainingSet) -> tuple[list[str], list[int]]:
        """Return the names of the score columns, and the indices of those that belong to the signal."""
        return list(events.processes), [int(index) for index in events.signals]

    @abstractmethod
    def logits(self, inputs: NDArray[np.float32]) -> NDArray:
        """Return a row of logits for each class. They and the inputs have one column an event."""

    def inputs(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the inputs that the model was trained on. They and the features have one column an event."""
        if "inputs" not in self.arrays:
            return features
        return self._object_inputs(features)[self.arrays["inputs"]]

    def predict(self, features: NDArray[np.float32], events: NDArray[np.intp]) -> NDArray[np.float32]:
        """Return the scores of some events, with one row an event.

        Args:
            features: One column an event.
            events: The indices of the columns to score; at least one.
        """
        # The last block is filled up, because the order in which numpy adds depends on an array's shape.
        n_fillers = -len(events) % BLOCK_EVENTS
        blocks = np.pad(events, (0, n_fillers), "edge").reshape(-1, BLOCK_EVENTS)
        block_scores = []
        with np.errstate(all="ignore"):
            for block in blocks:
                inputs = self.inputs(features.take(block, axis=1))
                block_scores.append(softmax(self.logits(inputs)))
        scores = np.concatenate(block_scores, axis=1, dtype=np.float32)
        return scores[:, : len(events)].T


def softmax(logits: NDArray) -> NDArray:
    """Return the probabilities exp(logit) / sum(exp(logits)). They and the logits have one column an event."""
    powers = np.exp(logits - np.max(logits, axis=0, keepdims=True))  # the shift cancels, and prevents an overflow
    return powers / np.sum(powers, axis=0, keepdims=True)


def cross_entropy(probability: NDArray, label: NDArray) -> NDArray:
    """Return each event's loss, -log(probability of its true class). The probabilities have one column an event.

    In place of its class, an event may have a row of shares in all classes as its label. Its loss is then the
    Kullback-Leibler divergence, which is the same for a share of 1.
    """
    if label.ndim == 2:
        return np.vecdot(label, np.log(label.clip(min=1e-30) / probability.T.clip(min=1e-30)))
    true_class_probability = np.take_along_axis(probability, label[None], axis=0)[0]
    return -np.log(true_class_probability.clip(min=1e-30))
