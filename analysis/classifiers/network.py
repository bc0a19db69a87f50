"""The multi-class network: embedded inputs, a few dense layers, and the average of its weights over the training."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from analysis.classifiers import descent_loops, forward
from analysis.classifiers.data import Arrays, keep_probability, validation_events
from analysis.classifiers.descent import Descent, Weights, is_residual
from analysis.classifiers.embedding import CHANNELS, first_values, fit_knots, inverse_gaps
from analysis.classifiers.inputs import BLOCK_EVENTS, training_inputs
from analysis.classifiers.method import Fitted, Fold, Method, softmax
from analysis.classifiers.scaling import scale
from analysis.classifiers.weights import class_weights
from analysis.config.classifier import DNN

EPOCH_FRACTION = 0.4
BATCHES_AN_EPOCH = 32  # at least; small samples get smaller batches
WARM_UP_STEPS = 100
NOISE = 0.2
KNOTS = 20
NOISE_ROWS = 4096


class Network(Method):
    """`arrays` holds the embedding's `knots` and `values`, and `layer_0`, ..., each with the bias as its last row."""

    def __init__(self, arrays: Arrays, feature_names: Sequence[str]) -> None:
        super().__init__(arrays, feature_names)
        self.layers = [arrays[f"layer_{index}"] for index in range(sum(name.startswith("layer_") for name in arrays))]
        self.is_embedded = "scaling" not in arrays
        if self.is_embedded:
            self.knots, self.values = arrays["knots"], arrays["values"]
            self.inverse_gaps = inverse_gaps(self.knots)
            self._padded = [forward.padded(layer) for layer in self.layers]
            widths = [CHANNELS * self.n_inputs, *(layer.shape[1] for layer in self.layers[:-1])]
            if (
                self.values.shape != (self.n_inputs, self.knots.shape[1] + 1, CHANNELS)
                or len(self.knots) != self.n_inputs
                or [len(layer) - 1 for layer in self.layers] != widths
            ):
                raise ValueError("its layers are damaged")  # the compiled loops check no index

    @staticmethod
    def fit(settings: DNN, fold: Fold) -> Fitted:
        events, rng, label = fold.events, fold.rng, fold.events.process
        inputs, kept = training_inputs(events.features, events.feature_names)
        knots = fit_knots(inputs, KNOTS)
        descent = Descent(first_values(inputs, knots, rng), [*settings.layers, len(events.processes)], rng)
        positions = descent_loops.locate(inputs, knots, inverse_gaps(knots))
        del inputs
        weight, rebalancing = class_weights(label, fold.weight, len(events.processes))
        validation = validation_events(events)
        validation_sample = positions[validation], label[validation], weight[validation]
        epochs = _Epochs(settings, descent, positions, label, weight * ~validation, rng)

        train_loss, validation_loss = [], []
        for epoch in range(settings.epochs):
            train_loss.append(epochs.run())
            validation_loss.append(_loss(descent.average, *validation_sample))
            best_step = int(np.argmin(validation_loss))
            if best_step == epoch:
                best = {f"layer_{index}": layer.copy() for index, layer in enumerate(descent.average.layers)}
                best["values"] = descent.average.values.copy()
            elif epoch - best_step >= settings.patience:
                break
            fold.progress((epoch + 1) / settings.epochs)

        best[f"layer_{len(settings.layers)}"][-1] += rebalancing
        history = {"train_loss": train_loss, "validation_loss": validation_loss, "best_step": best_step}
        return Fitted(kept | {"knots": knots} | best, history)

    def logits(self, inputs: NDArray[np.float32]) -> NDArray:
        if not self.is_embedded:
            return self.plain_logits(scale(self.arrays, inputs.T).T.astype(float))
        tiles = forward.embed(inputs, self.knots, self.inverse_gaps, self.values)
        for index, (matrix, bias) in enumerate(self._padded[:-1]):
            entering, tiles = tiles, forward.dense(tiles, matrix)
            forward.activate(tiles, bias)
            if is_residual(index, self.layers[index]):
                tiles += entering
        bias = self.layers[-1][-1:].T
        products = forward.dense(tiles, self._padded[-1][0]).reshape(len(tiles), -1, forward.TILE)
        return products.transpose(1, 0, 2)[: len(bias)].reshape(len(bias), -1) + bias

    def plain_logits(self, nodes: NDArray) -> NDArray:
        """Those of a network in format 1, which has scaled inputs and ReLU layers."""
        for index, layer in enumerate(self.layers):
            nodes = layer[:-1].T @ (np.maximum(nodes, 0) if index else nodes) + layer[-1:].T
        return nodes


class _Epochs:
    """Draws the events of each epoch, and takes its steps."""

    def __init__(
        self,
        settings: DNN,
        descent: Descent,
        positions: NDArray,
        label: NDArray,
        weight: NDArray,
        rng: np.random.Generator,
    ) -> None:
        self.settings, self.descent, self.rng = settings, descent, rng
        self.positions, self.label, self.weight = positions, label, weight
        self.n_events = EPOCH_FRACTION * np.count_nonzero(weight)
        self.batch_size = min(settings.batch_size, int(self.n_events) // BATCHES_AN_EPOCH + 1)
        self.error = np.full(len(label), 0.3)
        width = len(descent.weights.layers[0]) - 1
        self.noise = NOISE * rng.standard_normal((NOISE_ROWS + self.batch_size, width), np.float32)

    def run(self) -> float:
        """Train for one epoch, and return its mean loss."""
        # No time goes into events that hardly move the network: the light ones, and those that it gets right.
        probability = keep_probability(np.sqrt(self.weight * (self.error + 0.02)), self.n_events)
        rows = self.rng.permutation(np.flatnonzero(self.rng.random(len(probability)) < probability))
        batches = rows[len(rows) % self.batch_size :].reshape(-1, self.batch_size)
        weights = self.weight[batches] / probability[batches]
        weights = (weights / (weights.mean() * self.batch_size)).astype(np.float32)
        loss = 0.0
        for batch, weight in zip(batches, weights, strict=True):
            noise = self.noise[self.rng.integers(NOISE_ROWS) :][: self.batch_size]
            found = self.descent.differentiate(self.positions[batch], self.label[batch], weight, noise)
            self.error[batch] = 1 - found
            loss -= float(weight @ np.log(found))
            # Decay by the epoch, not by the step, holds a small sample's network tighter than a large one's.
            warmth = min(1, (self.descent.steps + 1) / WARM_UP_STEPS)
            self.descent.step(warmth * self.settings.learning_rate, warmth * self.settings.weight_decay / len(batches))
        return loss / len(batches)


def _loss(network: Weights, positions: NDArray, label: NDArray, weight: NDArray) -> float:
    starts = range(0, len(label), BLOCK_EVENTS)
    logits = np.hstack([network.forward(positions[start : start + BLOCK_EVENTS])[2] for start in starts])
    probability = softmax(logits.astype(float))[label, np.arange(len(label))]
    return -float(np.average(np.log(probability.clip(min=1e-30)), weights=weight))
