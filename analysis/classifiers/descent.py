"""One step of the network's training: the gradient of the cross entropy, Adam, and the average of the weights."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.classifiers import descent_loops as loops
from analysis.classifiers.embedding import N_FUNCTIONS
from analysis.classifiers.method import softmax

AVERAGING = 8  # the average spans about the last 1 / AVERAGING of all steps so far
NEGLIGIBLE = 1e-12  # smaller probabilities would lead to subnormal numbers, which are slow


class ForwardPass(NamedTuple):
    """What a network computes for a batch of events."""

    layer_inputs: list[NDArray]  # what enters each layer, with one row an event
    slopes: list[NDArray]  # the derivative of each hidden layer's activation, with one row an event
    logits: NDArray  # one column an event


class Weights:
    """All of a network's numbers in one flat array, `flat`. `values` and `layers` are views of its parts.

    Args:
        shapes: The shape of the embedding's values, then that of each layer. A layer's last row is its bias.
    """

    def __init__(self, shapes: Sequence[tuple[int, ...]]) -> None:
        ends = np.cumsum([np.prod(shape) for shape in shapes])
        self.flat = np.zeros(ends[-1], np.float32)
        parts = np.split(self.flat, ends[:-1])
        views = [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
        self.values = views[0]
        self.layers = views[1:]

    def forward(self, positions: NDArray, noise: NDArray | None = None) -> ForwardPass:
        """Send events through the network, and return the logits with all that the gradient needs.

        Args:
            positions: Where each input lies among its knots, as from `descent_loops.locate`.
            noise: Is added to the embedded inputs.
        """
        # Nothing rises from the last knot, or from the entry after it, which is for a missing input.
        rises = np.zeros_like(self.values)
        rises[:, :-2] = np.diff(self.values[:, :-1], axis=1)
        segments = np.concatenate([self.values, rises], axis=2)
        nodes = loops.look_up(positions, segments)
        if noise is not None:
            nodes += noise

        layer_inputs, slopes = [nodes], []
        for index, layer in enumerate(self.layers[:-1]):
            matrix, bias = layer[:-1], layer[-1]
            products = nodes @ matrix
            nodes = loops.activate(products, bias)
            slopes.append(products)  # `activate` has overwritten them with the slopes
            if is_residual(index, layer):
                nodes += layer_inputs[-1]
            layer_inputs.append(nodes)

        matrix, bias = self.layers[-1][:-1], self.layers[-1][-1]
        logits = matrix.T @ nodes.T + bias[:, None]
        return ForwardPass(layer_inputs, slopes, logits)


def is_residual(index: int, layer: NDArray) -> bool:
    """Return whether a hidden layer adds its nodes to those of the one before, as it does if they are equally wide."""
    n_entering, n_leaving = layer[:-1].shape
    return index > 0 and n_entering == n_leaving


class Descent:
    """A network in training: its `weights`, their `gradient`, and their `average` over the last steps.

    Args:
        values: The embedding's first values.
        widths: The nodes in each hidden layer, then the number of classes.
        rng: Draws the layers' first weights.
    """

    def __init__(self, values: NDArray, widths: Sequence[int], rng: np.random.Generator) -> None:
        shapes = [values.shape]
        for n_entering, n_leaving in pairwise([N_FUNCTIONS * len(values), *widths]):
            shapes.append((n_entering + 1, n_leaving))
        self.weights = Weights(shapes)
        self.gradient = Weights(shapes)
        self.average = Weights(shapes)
        self._moments = np.zeros((2, len(self.weights.flat)), np.float32)
        self.steps = 0

        self.weights.values[:] = values
        for layer in self.weights.layers:
            matrix = layer[:-1]
            matrix[:] = rng.normal(size=matrix.shape) / np.sqrt(len(matrix))  # keeps the variance of the nodes

    def differentiate(
        self, positions: NDArray, label: NDArray, weight: NDArray, noise: NDArray | None = None
    ) -> NDArray[np.float32]:
        """Set `gradient` to that of the loss, which is the weighted sum of the events' cross entropies.

        Args:
            positions, noise: As for `Weights.forward`.
            label: Each event's class, or a row of its shares in all classes.
            weight: Each event's weight.

        Returns:
            The probability that the network gives to each event's true class. For shares it is exp(-divergence),
            which is also 1 if the network is right.
        """
        forward = self.weights.forward(positions, noise)
        events = np.arange(len(label))
        probability = softmax(forward.logits).clip(min=NEGLIGIBLE)

        # d_x is the derivative of the loss by x. That by a logit is its probability, less one for the true class.
        if label.ndim == 1:
            true_class_probability = probability[label, events]
            probability[label, events] -= 1
        else:
            true_class_probability = np.exp(np.vecdot(label, np.log(probability.T / label.clip(min=NEGLIGIBLE))))
            probability -= label.T
        d_logits = (probability * weight).T
        d_embedded = self._differentiate_layers(forward, d_logits)
        self._differentiate_embedding(positions, d_embedded)
        return true_class_probability

    def _differentiate_layers(self, forward: ForwardPass, d_logits: NDArray) -> NDArray:
        """Set the layers' gradients by backpropagation, and return the derivative by the embedded inputs."""
        last = len(self.weights.layers) - 1
        d_nodes = self._differentiate_layer(last, forward.layer_inputs[last], d_logits)
        for index in reversed(range(last)):
            slopes = forward.slopes[index]
            d_products = np.multiply(slopes, d_nodes, out=slopes)
            d_entering = self._differentiate_layer(index, forward.layer_inputs[index], d_products)
            if is_residual(index, self.weights.layers[index]):
                d_entering += d_nodes
            d_nodes = d_entering
        return d_nodes

    def _differentiate_layer(self, index: int, entering: NDArray, d_products: NDArray) -> NDArray:
        """Set the gradient of one layer, products = entering @ matrix + bias. Return the derivative by `entering`."""
        gradient = self.gradient.layers[index]
        ones = np.ones(len(entering), np.float32)  # a product with them is a faster sum over the events
        np.matmul(entering.T, d_products, out=gradient[:-1])
        np.matmul(ones, d_products, out=gradient[-1])
        matrix = self.weights.layers[index][:-1]
        return d_products @ matrix.T

    def _differentiate_embedding(self, positions: NDArray, d_embedded: NDArray) -> None:
        """Set the gradient of the embedding's values."""
        d_segments = loops.segment_gradient(positions, d_embedded, self.weights.values.shape[1])
        d_values = d_segments[:, :, :N_FUNCTIONS]
        d_rises = d_segments[:, :-2, N_FUNCTIONS:]
        # A rise is the value at the next knot less that at its own.
        self.gradient.values[:] = d_values
        self.gradient.values[:, :-2] -= d_rises
        self.gradient.values[:, 1:-1] += d_rises

    def step(self, rate: float, decay: float) -> None:
        """Shrink the layers' matrices by exp(-decay), move all weights against `gradient`, and update `average`."""
        self.steps += 1
        for layer in self.weights.layers:
            layer[:-1] *= np.float32(np.exp(-decay))
        loops.adam(self.weights.flat, self.gradient.flat, self._moments, self.steps, rate)
        share_of_newest = np.float32(AVERAGING / (self.steps + AVERAGING - 1))
        self.average.flat += share_of_newest * (self.weights.flat - self.average.flat)
