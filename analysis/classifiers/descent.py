"""One step of the network's training: the gradient of the cross entropy, Adam, and the average of the weights."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from analysis.classifiers import descent_loops as loops
from analysis.classifiers.method import softmax

AVERAGING = 8  # the average spans about the last 1 / AVERAGING of all steps so far
NEGLIGIBLE = 1e-12  # smaller probabilities would lead to subnormal numbers, which are slow


class Weights:
    """All of a network's numbers in one flat array, with a view of each part.

    Args:
        shapes: That of the embedding's values, then that of each layer, whose last row is the bias.
    """

    def __init__(self, shapes: Sequence[tuple[int, ...]]) -> None:
        ends = np.cumsum([np.prod(shape) for shape in shapes])
        self.flat = np.zeros(ends[-1], np.float32)
        parts = np.split(self.flat, ends[:-1])
        self.values, *self.layers = (part.reshape(shape) for part, shape in zip(parts, shapes, strict=True))

    def forward(self, positions: NDArray, noise: NDArray | None = None) -> tuple[list[NDArray], list[NDArray], NDArray]:
        """What enters each layer and its nodes' slopes, with one row an event; and the logits, with one column."""
        rises = np.zeros_like(self.values)
        rises[:, :-2] = np.diff(self.values[:, :-1], axis=1)
        entering, slopes = [loops.look_up(positions, np.concatenate([self.values, rises], axis=2))], []
        if noise is not None:
            entering[0] += noise
        for index, layer in enumerate(self.layers[:-1]):
            slopes.append(entering[-1] @ layer[:-1])
            nodes = loops.activate(slopes[-1], layer[-1])
            if is_residual(index, layer):
                nodes += entering[-1]
            entering.append(nodes)
        last = self.layers[-1]
        return entering, slopes, last[:-1].T @ entering[-1].T + last[-1:].T


def is_residual(index: int, layer: NDArray) -> bool:
    """A hidden layer that is as wide as the one before adds its nodes to that one's."""
    return index > 0 and len(layer) - 1 == layer.shape[1]


class Descent:
    """A network in training.

    Args:
        values: The embedding's first values.
        widths: The nodes in each hidden layer, then the number of classes.
        rng: Draws the layers' first weights.
    """

    def __init__(self, values: NDArray, widths: Sequence[int], rng: np.random.Generator) -> None:
        widths = [len(values) * values.shape[2], *widths]
        shapes = [values.shape, *((entering + 1, leaving) for entering, leaving in pairwise(widths))]
        self.weights, self.gradient, self.average = (Weights(shapes) for _ in range(3))
        self.weights.values[:] = values
        for layer in self.weights.layers:
            layer[:-1] = rng.normal(size=layer[:-1].shape) / np.sqrt(len(layer) - 1)
        self._moments, self.steps = np.zeros((2, len(self.weights.flat)), np.float32), 0

    def differentiate(
        self, positions: NDArray, label: NDArray, weight: NDArray, noise: NDArray | None = None
    ) -> NDArray[np.float32]:
        """Set `gradient` to that of the weighted sum of cross entropies; return each label's probability."""
        entering, slopes, logits = self.weights.forward(positions, noise)
        error, events = softmax(logits).clip(min=NEGLIGIBLE), np.arange(len(label))
        probability = error[label, events]
        error[label, events] -= 1
        leaving, ones = (error * weight).T, np.ones(len(label), np.float32)
        carried = leaving
        for index in reversed(range(len(entering))):
            layer, gradient = self.weights.layers[index], self.gradient.layers[index]
            np.matmul(entering[index].T, leaving, out=gradient[:-1])
            np.matmul(ones, leaving, out=gradient[-1])
            by_entering = leaving @ layer[:-1].T
            if index < len(slopes) and is_residual(index, layer):
                by_entering += carried
            carried = by_entering
            if index:
                leaving = np.multiply(slopes[index - 1], carried, out=slopes[index - 1])

        by_segment = loops.segment_gradient(positions, carried, self.weights.values.shape[1])
        by_value, by_rise = by_segment[:, :, :2], by_segment[:, :-2, 2:]
        self.gradient.values[:] = by_value
        self.gradient.values[:, :-2] -= by_rise
        self.gradient.values[:, 1:-1] += by_rise
        return probability

    def step(self, rate: float, decay: float) -> None:
        """Shrink the layers' weights by exp(-decay), move all along `gradient`, and update `average`."""
        self.steps += 1
        for layer in self.weights.layers:
            layer[:-1] *= np.float32(np.exp(-decay))
        loops.adam(self.weights.flat, self.gradient.flat, self._moments, self.steps, rate)
        share = np.float32(AVERAGING / (self.steps + AVERAGING - 1))
        self.average.flat += share * (self.weights.flat - self.average.flat)
