"""The compiled loops of the network's training, which has one row an event."""

import numpy as np
from numpy import float32
from numpy.typing import NDArray

from analysis.classifiers.forward import HALF, ONE, SOFTNESS, compiled, ramp

STEPS_BETWEEN_KNOTS = 2048  # a position among up to 31 knots then fits into 16 bits
MOMENTUM, MEMORY = float32(0.9), float32(0.99)  # Adam's beta 1 and beta 2


@compiled
def locate(inputs: NDArray, knots: NDArray, inverse_gaps: NDArray) -> NDArray:
    """Where each input lies among its knots, with one row an event; a missing one lies one knot past the last."""
    positions = np.empty((inputs.shape[1], len(inputs)), np.uint16)
    for start in range(0, len(positions), 1024):
        for row in range(len(inputs)):
            x = inputs[row, start : start + 1024]
            position = np.zeros(len(x), float32)
            for index in range(inverse_gaps.shape[1]):
                knot, inverse_gap = knots[row, index], inverse_gaps[row, index]
                for event in range(len(x)):
                    position[event] += ramp(x[event], knot, inverse_gap)
            for event in range(len(x)):
                found = position[event] if np.isfinite(x[event]) else knots.shape[1]
                positions[start + event, row] = found * STEPS_BETWEEN_KNOTS + 0.5
    return positions


@compiled
def _split(position: int) -> tuple[np.uint64, float32]:
    """The knot below a position, and the share of the way to the next."""
    knot, steps = divmod(np.uint64(position), np.uint64(STEPS_BETWEEN_KNOTS))
    return knot, float32(np.int32(steps)) * float32(1 / STEPS_BETWEEN_KNOTS)


@compiled
def look_up(positions: NDArray, segments: NDArray) -> NDArray:
    """The two functions of each input. A segment holds both functions' values at a knot, then their rises."""
    embedded = np.empty((*positions.shape, 2), float32)
    for event in range(len(positions)):
        for column in range(positions.shape[1]):
            knot, share = _split(positions[event, column])
            embedded[event, column, 0] = segments[column, knot, 0] + share * segments[column, knot, 2]
            embedded[event, column, 1] = segments[column, knot, 1] + share * segments[column, knot, 3]
    return embedded.reshape(len(positions), -1)


@compiled
def segment_gradient(positions: NDArray, gradient: NDArray, n_segments: int) -> NDArray:
    """The gradient by `look_up`'s segments, from that by its result."""
    total = np.zeros((positions.shape[1], n_segments, 4), float32)
    for event in range(len(positions)):
        for column in range(positions.shape[1]):
            knot, share = _split(positions[event, column])
            first, second = gradient[event, 2 * column], gradient[event, 2 * column + 1]
            total[column, knot, 0] += first
            total[column, knot, 1] += second
            total[column, knot, 2] += share * first
            total[column, knot, 3] += share * second
    return total


@compiled
def activate(products: NDArray, bias: NDArray) -> NDArray:
    """The nodes, from products + bias. `products` is overwritten by the slopes."""
    nodes = np.empty_like(products)
    for event in range(len(products)):
        slopes, outputs = products[event], nodes[event]
        for node in range(len(bias)):
            x = slopes[node] + bias[node]
            inverse = ONE / np.sqrt(x * x + SOFTNESS)
            gate = HALF + HALF * x * inverse
            outputs[node] = x * gate
            slopes[node] = gate + HALF * SOFTNESS * x * inverse * inverse * inverse
    return nodes


@compiled
def adam(weights: NDArray, gradient: NDArray, moments: NDArray, step: int, rate: float) -> None:
    """One step of Adam, counted from 1, on flat arrays. `moments` has two rows."""
    length = float32(rate * np.sqrt(1 - MEMORY**step) / (1 - MOMENTUM**step))
    mean, square = moments[0], moments[1]
    for index in range(len(weights)):
        # The constant keeps an idle weight's moments from becoming subnormal numbers, which are 100 times slower.
        slope = gradient[index] + float32(1e-15)
        mean[index] = MOMENTUM * mean[index] + (ONE - MOMENTUM) * slope
        square[index] = MEMORY * square[index] + (ONE - MEMORY) * slope * slope
        weights[index] -= length * mean[index] / (np.sqrt(square[index]) + float32(1e-8))
