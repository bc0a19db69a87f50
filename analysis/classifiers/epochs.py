"""How a network is trained: which events each epoch draws, and how much it is held back on a small sample."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from analysis.classifiers.data import keep_probability
from analysis.classifiers.descent import Descent
from analysis.classifiers.descent_loops import locate
from analysis.classifiers.embedding import N_FUNCTIONS, first_values, fit_knots, inverse_gaps
from analysis.classifiers.inputs import BLOCK_EVENTS
from analysis.classifiers.method import cross_entropy, softmax
from analysis.config.classifier import DNN

EPOCH_FRACTION = 0.4  # of the events are drawn in an epoch
BATCHES_AN_EPOCH = 32  # at least; small samples get smaller batches
WARM_UP_STEPS = 100  # in which the learning rate and the decay rise from zero
FIRST_ERROR = 0.3  # is assumed of an event until it has been drawn
ERROR_FLOOR = 0.02  # is added to each error, so that an event that the network gets right is still drawn at times
NOISE_ROWS = 4096
# The best values by held-out loss on a small and on a large sample; in between they follow the logarithm of the size.
KNOTS_BY_EVENTS = {4_000: 8, 400_000: 20}
NOISE_BY_EVENTS_AN_INPUT = {30: 0.6, 3000: 0.2}
MANY_INPUTS = 100  # among fewer there is less to sort out, and the noise would only blur them


def _for_size(size: float, values: Mapping[int, float]) -> float:
    """Return the value for a sample of this size, interpolated in log(size) between the given ones."""
    log_sizes = np.log(list(values))
    return float(np.interp(np.log(size), log_sizes, list(values.values())))


class Trainer:
    """A network in training, and its events.

    Args:
        settings: The layers and the optimiser's settings.
        inputs: One column an event.
        label: Each event's class, or a row of its shares in all classes.
        weight: Positive, or zero for an event that must not be learnt.
        n_classes: The number of classes.
        rng: The source of all randomness.
    """

    def __init__(
        self, settings: DNN, inputs: NDArray, label: NDArray, weight: NDArray, n_classes: int, rng: np.random.Generator
    ) -> None:
        self._settings = settings
        self._label = label
        self._weight = weight
        self._rng = rng
        n_events = int(np.count_nonzero(weight))
        n_inputs = len(inputs)

        self.knots = fit_knots(inputs, round(_for_size(n_events, KNOTS_BY_EVENTS)))
        self.descent = Descent(first_values(inputs, self.knots, rng), [*settings.layers, n_classes], rng)
        self._positions = locate(inputs, self.knots, inverse_gaps(self.knots))

        self._epoch_events = EPOCH_FRACTION * n_events
        self._batch_size = min(settings.batch_size, int(self._epoch_events) // BATCHES_AN_EPOCH + 1)
        # An event's error is one minus the probability that its true class got when it was last drawn.
        self._error = np.full(len(label), FIRST_ERROR)

        # Noise on the embedded inputs drowns those that have not earned a large scale. One table serves all batches.
        noise_width = _for_size(n_events / n_inputs, NOISE_BY_EVENTS_AN_INPUT)
        noise_width *= min(1, n_inputs / MANY_INPUTS) ** 0.5
        noise_shape = NOISE_ROWS + self._batch_size, N_FUNCTIONS * n_inputs
        self._noise = noise_width * rng.standard_normal(noise_shape, np.float32)

    def epoch(self) -> float:
        """Train for one epoch, and return its mean loss."""
        # No time goes into events that hardly move the network: the light ones, and those that it gets right.
        importance = np.sqrt(self._weight * (self._error + ERROR_FLOOR))
        probability = keep_probability(importance, self._epoch_events)
        is_drawn = self._rng.random(len(probability)) < probability
        rows = self._rng.permutation(np.flatnonzero(is_drawn))
        if len(rows) < self._batch_size:
            return self.loss(np.flatnonzero(self._weight), self._weight)

        n_left_over = len(rows) % self._batch_size
        batches = rows[n_left_over:].reshape(-1, self._batch_size)
        # The drawn events are reweighted to stand for all, and a batch's weights sum to one on average.
        weights = self._weight[batches] / probability[batches]
        weights = (weights / (weights.mean() * self._batch_size)).astype(np.float32)
        # Decay by the epoch, not by the step, holds a small sample's network tighter than a large one's.
        decay = self._settings.weight_decay / len(batches)
        total_loss = 0.0
        for batch, weight in zip(batches, weights, strict=True):
            total_loss += self._step(batch, weight, decay)
        return total_loss / len(batches)

    def _step(self, batch: NDArray[np.intp], weight: NDArray[np.float32], decay: float) -> float:
        """Learn from the events in `batch`, and return their loss before the step."""
        first_noise_row = self._rng.integers(NOISE_ROWS)
        noise = self._noise[first_noise_row : first_noise_row + len(batch)]
        true_class_probability = self.descent.differentiate(self._positions[batch], self._label[batch], weight, noise)
        self._error[batch] = 1 - true_class_probability
        warm_up = min(1, (self.descent.steps + 1) / WARM_UP_STEPS)
        self.descent.step(warm_up * self._settings.learning_rate, warm_up * decay)
        return -float(weight @ np.log(true_class_probability))

    def loss(self, rows: NDArray[np.intp], weight: NDArray) -> float:
        """Return the averaged network's mean cross entropy on some rows. `weight` has an entry for every event."""
        block_logits = []
        for block in np.array_split(rows, len(rows) // BLOCK_EVENTS + 1):
            block_logits.append(self.descent.average.forward(self._positions[block]).logits)
        probability = softmax(np.hstack(block_logits).astype(float))
        return float(np.average(cross_entropy(probability, self._label[rows]), weights=weight[rows]))
