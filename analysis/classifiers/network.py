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
from analysis.classifiers.weights import class_weights, shared_labels
from analysis.config.classifier import DNN


class Network(Method):
    """A trained network.

    Its arrays are the embedding's `knots` and `values`, and `layer_0`, `layer_1` and so on, each with the bias as its
    last row. A model file of format 1 has a `scaling` in place of the embedding.
    """

    def __init__(self, arrays: Arrays, feature_names: Sequence[str]) -> None:
        super().__init__(arrays, feature_names)
        n_layers = sum(name.startswith("layer_") for name in arrays)
        self.layers = [arrays[f"layer_{index}"] for index in range(n_layers)]
        self.is_embedded = "scaling" not in arrays
        if self.is_embedded:
            self.knots = arrays["knots"]
            self.values = arrays["values"]
            self.inverse_gaps = inverse_gaps(self.knots)
            self._padded_layers = [forward.padded(layer) for layer in self.layers]
            forward.check_shapes(self.n_inputs, self.knots, self.values, self.layers)

    @staticmethod
    def fit(settings: DNN, fold: Fold) -> Fitted:
        """Train a network, and return it as it was after the epoch with the lowest validation loss."""
        events = fold.events
        n_classes = len(events.processes)
        label: NDArray = events.process
        if fold.weight_by_class is None:
            weight, logit_shift = class_weights(label, fold.weight, n_classes)
        else:
            label, weight, logit_shift = shared_labels(fold.weight_by_class)
        is_validation = validation_events(events)
        inputs, input_arrays = training_inputs(events.features, events.feature_names)
        trainer = Trainer(settings, inputs, label, weight * ~is_validation, n_classes, fold.rng)
        del inputs  # frees their memory; the trainer keeps a smaller form
        average = trainer.descent.average

        train_loss, validation_loss = [], []
        for epoch in range(settings.epochs):
            train_loss.append(trainer.epoch())
            validation_loss.append(trainer.loss(np.flatnonzero(is_validation), weight))
            best_epoch = int(np.argmin(validation_loss))
            if best_epoch == epoch:
                best_layers = [layer.copy() for layer in average.layers]
                best_values = average.values.copy()
            elif epoch - best_epoch >= settings.patience:
                break
            fold.progress((epoch + 1) / settings.epochs)

        output_bias = best_layers[-1][-1]
        output_bias += logit_shift
        arrays = input_arrays | {"knots": trainer.knots}
        for index, layer in enumerate(best_layers):
            arrays[f"layer_{index}"] = layer
        arrays["values"] = best_values
        history = {"train_loss": train_loss, "validation_loss": validation_loss, "best_step": best_epoch}
        return Fitted(arrays, history)

    def logits(self, inputs: NDArray[np.float32]) -> NDArray:
        if not self.is_embedded:
            scaled = scale(self.arrays, inputs.T).T
            return self.plain_logits(scaled.astype(float))

        tiles = forward.embed(inputs, self.knots, self.inverse_gaps, self.values)
        for index, (matrix, bias) in enumerate(self._padded_layers[:-1]):
            entering = tiles
            tiles = forward.dense(entering, matrix)
            forward.activate(tiles, bias)
            if is_residual(index, self.layers[index]):
                tiles += entering

        output_matrix, _ = self._padded_layers[-1]
        output_bias = self.layers[-1][-1]
        products = forward.untiled(forward.dense(tiles, output_matrix))
        return products[: len(output_bias)] + output_bias[:, None]  # without the padding

    def plain_logits(self, nodes: NDArray) -> NDArray:
        """Return the logits of a network of format 1, which has ReLU layers, from its scaled inputs."""
        for index, layer in enumerate(self.layers):
            if index > 0:
                nodes = np.maximum(nodes, 0)
            matrix, bias = layer[:-1], layer[-1]
            nodes = matrix.T @ nodes + bias[:, None]
        return nodes
