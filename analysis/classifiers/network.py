"""The multi-class network: embedded inputs, a few dense layers, and the average of its weights over the training."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from analysis.classifiers import forward
from analysis.classifiers.data import Arrays, validation_events
from analysis.classifiers.descent import is_residual
from analysis.classifiers.embedding import inverse_gaps
from analysis.classifiers.epochs import Trainer
from analysis.classifiers.inputs import training_inputs
from analysis.classifiers.method import Fitted, Fold, Method
from analysis.classifiers.scaling import scale
from analysis.classifiers.weights import class_weights
from analysis.config.classifier import DNN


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
            forward.check_shapes(self.n_inputs, self.knots, self.values, self.layers)

    @staticmethod
    def fit(settings: DNN, fold: Fold) -> Fitted:
        events, n_classes = fold.events, len(fold.events.processes)
        weight, rebalancing = class_weights(events.process, fold.weight, n_classes)
        validation = validation_events(events)
        inputs, kept = training_inputs(events.features, events.feature_names)
        trainer = Trainer(settings, inputs, events.process, weight * ~validation, n_classes, fold.rng)
        del inputs
        average = trainer.descent.average

        train_loss, validation_loss = [], []
        for epoch in range(settings.epochs):
            train_loss.append(trainer.epoch())
            validation_loss.append(trainer.loss(np.flatnonzero(validation), weight))
            best_step = int(np.argmin(validation_loss))
            if best_step == epoch:
                best = {f"layer_{index}": layer.copy() for index, layer in enumerate(average.layers)}
                best["values"] = average.values.copy()
            elif epoch - best_step >= settings.patience:
                break
            fold.progress((epoch + 1) / settings.epochs)

        best[f"layer_{len(settings.layers)}"][-1] += rebalancing
        history = {"train_loss": train_loss, "validation_loss": validation_loss, "best_step": best_step}
        return Fitted(kept | {"knots": trainer.knots} | best, history)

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
        return forward.untiled(forward.dense(tiles, self._padded[-1][0]))[: len(bias)] + bias

    def plain_logits(self, nodes: NDArray) -> NDArray:
        """Those of a network in format 1, which has scaled inputs and ReLU layers."""
        for index, layer in enumerate(self.layers):
            nodes = layer[:-1].T @ (np.maximum(nodes, 0) if index else nodes) + layer[-1:].T
        return nodes
