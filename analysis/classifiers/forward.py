"""The compiled loops that score events with a network, in single precision.

They do without BLAS, whose rounding depends on an event's place in the matrix. Here the events of a tile lie side by
side in the processor's vectors, and each goes through the same operations in the same order. A tile is flat: all its
events' first node, then their second, and so on.
"""

from collections.abc import Sequence

import numba
import numpy as np
from numpy import float32
from numpy.typing import NDArray

TILE = 128  # events
GROUP = 4  # a layer works on this many nodes at a time, so their numbers are padded to a multiple of it
SOFTNESS = float32(4)
ZERO, HALF, ONE = float32(0), float32(0.5), float32(1)

compiled = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "nsz"})
Four = tuple[float, float, float, float]


def padded(layer: NDArray) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The matrix and the bias of a layer, as `dense` takes them."""
    entering, leaving = ((0, -size % GROUP) for size in layer[:-1].shape)
    return np.pad(layer[:-1], (entering, leaving)).astype(float32), np.pad(layer[-1], leaving).astype(float32)


def untiled(tiles: NDArray) -> NDArray:
    """The nodes with one column an event."""
    return tiles.reshape(len(tiles), -1, TILE).transpose(1, 0, 2).reshape(-1, len(tiles) * TILE)


def check_shapes(n_inputs: int, knots: NDArray, values: NDArray, layers: Sequence[NDArray]) -> None:
    """Refuse arrays that would make the loops, which check no index, leave them."""
    widths = [2 * n_inputs, *(layer.shape[1] for layer in layers[:-1])]
    found = len(knots), values.shape, [len(layer) - 1 for layer in layers]
    if found != (n_inputs, (n_inputs, knots.shape[1] + 1, 2), widths):
        raise ValueError("its layers are damaged")


@compiled
def ramp(value: float32, knot: float32, inverse_gap: float32) -> float32:
    """From 0 at a knot to 1 at the next."""
    rise = (value - knot) * inverse_gap
    rise = rise if rise > ZERO else ZERO
    return rise if rise < ONE else ONE


@compiled
def embed(inputs: NDArray, knots: NDArray, inverse_gaps: NDArray, values: NDArray) -> NDArray:
    """Tiles of the two functions of each row of inputs. A sum of ramps needs no search, and no branch."""
    n_nodes = 2 * len(inputs) + -2 * len(inputs) % GROUP
    tiles = np.zeros((inputs.shape[1] // TILE, n_nodes * TILE), float32)
    for tile in range(len(tiles)):
        for row in range(len(inputs)):
            x, nodes, own = inputs[row, tile * TILE :], tiles[tile, 2 * row * TILE :], values[row]
            for index in range(inverse_gaps.shape[1]):
                knot, inverse_gap = knots[row, index], inverse_gaps[row, index]
                if inverse_gap == 0:
                    break
                first, second = own[index + 1, 0] - own[index, 0], own[index + 1, 1] - own[index, 1]
                for event in range(TILE):
                    share = ramp(x[event], knot, inverse_gap)
                    nodes[event] += share * first
                    nodes[TILE + event] += share * second
            for channel in range(2):
                start, missing, function = own[0, channel], own[-1, channel], nodes[channel * TILE :]
                for event in range(TILE):
                    found = start + function[event]
                    function[event] = found if np.isfinite(x[event]) else missing
    return tiles


@compiled
def _four(matrix: NDArray, row: int, column: int) -> Four:
    return matrix[row, column], matrix[row + 1, column], matrix[row + 2, column], matrix[row + 3, column]


@compiled
def _add_product(total: float, weights: Four, x: Four) -> float:
    return total + weights[0] * x[0] + weights[1] * x[1] + weights[2] * x[2] + weights[3] * x[3]


@compiled
def dense(tiles: NDArray, matrix: NDArray) -> NDArray:
    """The nodes times a matrix. Four times four weights stay in registers while a tile's events pass."""
    products = np.zeros((len(tiles), matrix.shape[1] * TILE), float32)
    for tile in range(len(tiles)):
        for column in range(0, matrix.shape[1], GROUP):
            sums = products[tile, column * TILE :]
            for row in range(0, len(matrix), GROUP):
                nodes = tiles[tile, row * TILE :]
                first, second = _four(matrix, row, column), _four(matrix, row, column + 1)
                third, fourth = _four(matrix, row, column + 2), _four(matrix, row, column + 3)
                for event in range(TILE):
                    x = nodes[event], nodes[TILE + event], nodes[2 * TILE + event], nodes[3 * TILE + event]
                    sums[event] = _add_product(sums[event], first, x)
                    sums[TILE + event] = _add_product(sums[TILE + event], second, x)
                    sums[2 * TILE + event] = _add_product(sums[2 * TILE + event], third, x)
                    sums[3 * TILE + event] = _add_product(sums[3 * TILE + event], fourth, x)
    return products


@compiled
def activate(tiles: NDArray, bias: NDArray) -> None:
    """In place, x (1 + x / sqrt(x^2 + 4)) / 2 of x = product + bias: the shape of SiLU, without an exponential."""
    for tile in range(len(tiles)):
        for node in range(len(bias)):
            nodes, shift = tiles[tile, node * TILE :], bias[node]
            for event in range(TILE):
                x = nodes[event] + shift
                nodes[event] = HALF * (x + x * x / np.sqrt(x * x + SOFTNESS))
