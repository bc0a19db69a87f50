"""How a network is trained: which events each epoch draws, and how much it is held back on a small sample."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from analysis.classifiers.data import keep_probability
from analysis.classifiers.descent import Descent
from analysis.classifiers.descent_loops import locate
from analysis.classifiers.embedding import first_values, fit_knots, inverse_gaps
from analysis.classifiers.inputs import BLOCK_EVENTS
from analysis.classifiers.method import softmax
from analysis.config.classifier import DNN

EPOCH_FRACTION = 0.4
BATCHES_AN_EPOCH = 32  # at least; small samples get smaller batches
WARM_UP_STEPS = 100
NOISE_ROWS = 4096
# The best values by held-out loss on a small and on a large sample; in between they follow the logarithm of the size.
KNOTS_BY_EVENTS = {4_000: 8, 400_000: 20}
NOISE_BY_EVENTS_AN_INPUT = {30: 0.6, 3000: 0.2}
MANY_INPUTS = 100  # among fewer there is less to sort out, and the noise would only blur them


def _for_size(size: float, values: Mapping[int, float]) -> float:
    return float(np.interp(np.log(size), np.log(list(values)), list(values.values())))


class Trainer:
    """A network in training, and its events.

    Args:
        settings: The layers and the optimiser's settings.
        inputs: One column an event.
        label: Each event's class.
        weight: Positive, or zero for an event that must not be learnt.
        n_classes: The number of classes.
        rng: The source of all randomness.
    """

    def __init__(
        self, settings: DNN, inputs: NDArray, label: NDArray, weight: NDArray, n_classes: int, rng: np.random.Generator
    ) -> None:
        self._settings, self._label, self._weight, self._rng = settings, label, weight, rng
        n_events = int(np.count_nonzero(weight))
        self.knots = fit_knots(inputs, round(_for_size(n_events, KNOTS_BY_EVENTS)))
        self.descent = Descent(first_values(inputs, self.knots, rng), [*settings.layers, n_classes], rng)
        self._positions = locate(inputs, self.knots, inverse_gaps(self.knots))
        self._epoch_events = EPOCH_FRACTION * n_events
        self._batch_size = min(settings.batch_size, int(self._epoch_events) // BATCHES_AN_EPOCH + 1)
        self._error = np.full(len(label), 0.3)
        # Noise on the embedded inputs drowns those that have not earned a large scale. One table serves all batches.
        shape = NOISE_ROWS + self._batch_size, len(self.descent.weights.layers[0]) - 1
        spread = _for_size(n_events / len(inputs), NOISE_BY_EVENTS_AN_INPUT) * min(1, len(inputs) / MANY_INPUTS) ** 0.5
        self._noise = spread * rng.standard_normal(shape, np.float32)

    def epoch(self) -> float:
        """Train for one epoch, and return its mean loss."""
        rng, size = self._rng, self._batch_size
        # No time goes into events that hardly move the network: the light ones, and those that it gets right.
        chance = keep_probability(np.sqrt(self._weight * (self._error + 0.02)), self._epoch_events)
        rows = rng.permutation(np.flatnonzero(rng.random(len(chance)) < chance))
        if len(rows) < size:
            return self.loss(np.flatnonzero(self._weight), self._weight)
        batches = rows[len(rows) % size :].reshape(-1, size)
        weights = self._weight[batches] / chance[batches]
        weights = (weights / (weights.mean() * size)).astype(np.float32)
        loss = 0.0
        for batch, weight in zip(batches, weights, strict=True):
            noise = self._noise[rng.integers(NOISE_ROWS) :][:size]
            probability = self.descent.differentiate(self._positions[batch], self._label[batch], weight, noise)
            self._error[batch] = 1 - probability
            loss -= float(weight @ np.log(probability))
            # Decay by the epoch, not by the step, holds a small sample's network tighter than a large one's.
            warmth = min(1, (self.descent.steps + 1) / WARM_UP_STEPS)
            decay = self._settings.weight_decay / len(batches)
            self.descent.step(warmth * self._settings.learning_rate, warmth * decay)
        return loss / len(batches)

    def loss(self, rows: NDArray[np.intp], weight: NDArray) -> float:
        """The averaged network's cross entropy on some rows, with the weights of all events."""
        blocks = np.array_split(rows, len(rows) // BLOCK_EVENTS + 1)
        logits = np.hstack([self.descent.average.forward(self._positions[block])[2] for block in blocks])
        probability = softmax(logits.astype(float))[self._label[rows], np.arange(len(rows))]
        return -float(np.average(np.log(probability.clip(min=1e-30)), weights=weight[rows]))
