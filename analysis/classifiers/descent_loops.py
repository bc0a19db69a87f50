"""The compiled loops of the network's training, which has one row an event.

Each input is stored once as its *position* among its knots: the number of the knot below it plus the share of the way
to the next, in units of 1 / STEPS_BETWEEN_KNOTS. A *segment* is the piece of the two functions from one knot to the
next, as four numbers: both values at the knot, then both rises.
"""

import numpy as np
from numpy import float32
from numpy.typing import NDArray

from analysis.classifiers.forward import HALF, ONE, SOFTNESS, compiled, ramp

STEPS_BETWEEN_KNOTS = 2048  # a position among up to 31 knots then fits into 16 bits
BLOCK_EVENTS = 1024  # their positions stay in the processor's cache
BETA_1, BETA_2 = float32(0.9), float32(0.99)  # how much of its two running means Adam keeps in a step


@compiled
def locate(inputs: NDArray, knots: NDArray, inverse_gaps: NDArray) -> NDArray:
    """Return the positions, with one row an event, of inputs with one column an event.

    A missing input lies one knot past the last.
    """
    n_inputs, n_events = inputs.shape
    n_knots = knots.shape[1]
    positions = np.empty((n_events, n_inputs), np.uint16)
    for start in range(0, n_events, BLOCK_EVENTS):
        for row in range(n_inputs):
            x = inputs[row, start : start + BLOCK_EVENTS]
            knots_passed = np.zeros(len(x), float32)
            for index in range(n_knots - 1):
                knot, inverse_gap = knots[row, index], inverse_gaps[row, index]
                for event in range(len(x)):
                    knots_passed[event] += ramp(x[event], knot, inverse_gap)
            for event in range(len(x)):
                position = knots_passed[event] if np.isfinite(x[event]) else n_knots
                positions[start + event, row] = position * STEPS_BETWEEN_KNOTS + 0.5  # rounds to the nearest step
    return positions


@compiled
def _split(position: int) -> tuple[np.uint64, float32]:
    """Return the knot below a position, and the share of the way to the next."""
    knot, steps = divmod(np.uint64(position), np.uint64(STEPS_BETWEEN_KNOTS))
    return knot, float32(np.int32(steps)) * float32(1 / STEPS_BETWEEN_KNOTS)


@compiled
def look_up(positions: NDArray, segments: NDArray) -> NDArray:
    """Return the embedded inputs: a row for each event, with the two functions of each input side by side."""
    embedded = np.empty((*positions.shape, 2), float32)
    for event in range(len(positions)):
        for column in range(positions.shape[1]):
            knot, share = _split(positions[event, column])
            for function in range(2):
                value = segments[column, knot, function]
                rise = segments[column, knot, 2 + function]
                embedded[event, column, function] = value + share * rise
    return embedded.reshape(len(positions), -1)


@compiled
def segment_gradient(positions: NDArray, d_embedded: NDArray, n_segments: int) -> NDArray:
    """Return the derivative of the loss by the segments, from its derivative by the result of `look_up`."""
    d_segments = np.zeros((positions.shape[1], n_segments, 4), float32)
    for event in range(len(positions)):
        for column in range(positions.shape[1]):
            knot, share = _split(positions[event, column])
            d_first = d_embedded[event, 2 * column]
            d_second = d_embedded[event, 2 * column + 1]
            d_segments[column, knot, 0] += d_first
            d_segments[column, knot, 1] += d_second
            d_segments[column, knot, 2] += share * d_first
            d_segments[column, knot, 3] += share * d_second
    return d_segments


@compiled
def activate(products: NDArray, bias: NDArray) -> NDArray:
    """Return the activation of x = product + bias, and overwrite `products` with its slope.

    The activation is x * gate, with gate = (1 + x / sqrt(x^2 + SOFTNESS)) / 2, as in `forward.activate`.
    """
    nodes = np.empty_like(products)
    for event in range(len(products)):
        slopes, outputs = products[event], nodes[event]
        for node in range(len(bias)):
            x = slopes[node] + bias[node]
            inverse_root = ONE / np.sqrt(x * x + SOFTNESS)
            gate = HALF + HALF * x * inverse_root
            outputs[node] = x * gate
            slopes[node] = gate + HALF * SOFTNESS * x * inverse_root * inverse_root * inverse_root
    return nodes


@compiled
def adam(weights: NDArray, gradient: NDArray, moments: NDArray, step: int, rate: float) -> None:
    """Move the weights, in place, by one step of Adam (Kingma and Ba, arXiv:1412.6980).

    Args:
        weights, gradient: Flat arrays.
        moments: Two rows, the running means of the gradient and of its square. They are updated too.
        step: Counted from 1.
        rate: The learning rate.
    """
    # The running means start at zero, and these factors make up for that.
    length = float32(rate * np.sqrt(1 - BETA_2**step) / (1 - BETA_1**step))
    mean, square = moments[0], moments[1]
    for index in range(len(weights)):
        # The constant keeps an idle weight's moments from becoming subnormal numbers, which are 100 times slower.
        slope = gradient[index] + float32(1e-15)
        mean[index] = BETA_1 * mean[index] + (ONE - BETA_1) * slope
        square[index] = BETA_2 * square[index] + (ONE - BETA_2) * slope * slope
        weights[index] -= length * mean[index] / (np.sqrt(square[index]) + float32(1e-8))
