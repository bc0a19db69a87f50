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
SOFTNESS = float32(4)  # of the activation's bend
# With plain Python numbers, numba would compute in double precision.
ZERO, HALF, ONE = float32(0), float32(0.5), float32(1)

compiled = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "nsz"})
Four = tuple[float, float, float, float]


def padded(layer: NDArray) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return the matrix and the bias of a layer, padded with zeros to the multiples of GROUP that `dense` needs."""
    matrix, bias = layer[:-1], layer[-1]
    extra_rows = -matrix.shape[0] % GROUP
    extra_columns = -matrix.shape[1] % GROUP
    matrix = np.pad(matrix, ((0, extra_rows), (0, extra_columns)))
    bias = np.pad(bias, (0, extra_columns))
    return matrix.astype(float32), bias.astype(float32)


def untiled(tiles: NDArray) -> NDArray:
    """Return the nodes in the tiles as a plain array, with one row a node and one column an event."""
    by_tile_node_event = tiles.reshape(len(tiles), -1, TILE)
    return by_tile_node_event.transpose(1, 0, 2).reshape(-1, len(tiles) * TILE)


def check_shapes(n_inputs: int, knots: NDArray, values: NDArray, layers: Sequence[NDArray]) -> None:
    """Raise a ValueError if the arrays do not fit together. The loops check no index, and would read beyond them."""
    if len(knots) != n_inputs or values.shape != (n_inputs, knots.shape[1] + 1, 2):
        raise ValueError("its layers are damaged")
    nodes_taken = [len(layer) - 1 for layer in layers]
    nodes_given = [2 * n_inputs] + [layer.shape[1] for layer in layers[:-1]]
    if nodes_taken != nodes_given:
        raise ValueError("its layers are damaged")


@compiled
def ramp(value: float32, knot: float32, inverse_gap: float32) -> float32:
    """Return 0 up to a knot, 1 from the next knot on, and a straight line in between. NaN gives 0."""
    share = (value - knot) * inverse_gap
    share = share if share > ZERO else ZERO
    return share if share < ONE else ONE


@compiled
def embed(inputs: NDArray, knots: NDArray, inverse_gaps: NDArray, values: NDArray) -> NDArray:
    """Return tiles that hold the two functions of each row of inputs. The events must fill whole tiles.

    A function is its value at the first knot, plus a ramp for each rise. Such a sum needs no search, and no branch.
    """
    n_nodes = 2 * len(inputs)
    n_nodes += -n_nodes % GROUP
    tiles = np.zeros((inputs.shape[1] // TILE, n_nodes * TILE), float32)
    for tile in range(len(tiles)):
        for row in range(len(inputs)):
            x = inputs[row, tile * TILE :]
            nodes = tiles[tile, 2 * row * TILE :]
            knot_values = values[row]
            for index in range(inverse_gaps.shape[1]):
                knot, inverse_gap = knots[row, index], inverse_gaps[row, index]
                if inverse_gap == 0:  # the last knot repeats from here on
                    break
                first_rise = knot_values[index + 1, 0] - knot_values[index, 0]
                second_rise = knot_values[index + 1, 1] - knot_values[index, 1]
                for event in range(TILE):
                    share = ramp(x[event], knot, inverse_gap)
                    nodes[event] += share * first_rise
                    nodes[TILE + event] += share * second_rise
            for function in range(2):
                at_first_knot = knot_values[0, function]
                if_missing = knot_values[-1, function]
                node = nodes[function * TILE :]
                for event in range(TILE):
                    if_known = at_first_knot + node[event]
                    node[event] = if_known if np.isfinite(x[event]) else if_missing
    return tiles


@compiled
def _four(matrix: NDArray, row: int, column: int) -> Four:
    """Return four entries of a column, from `row` downwards."""
    return matrix[row, column], matrix[row + 1, column], matrix[row + 2, column], matrix[row + 3, column]


@compiled
def _add_product(total: float, weights: Four, x: Four) -> float:
    """Return `total` plus the scalar product of `weights` and `x`."""
    return total + weights[0] * x[0] + weights[1] * x[1] + weights[2] * x[2] + weights[3] * x[3]


@compiled
def dense(tiles: NDArray, matrix: NDArray) -> NDArray:
    """Return tiles of the nodes times a matrix.

    The matrix is taken in blocks of four times four weights, which stay in registers while a tile's events pass.
    """
    products = np.zeros((len(tiles), matrix.shape[1] * TILE), float32)
    for tile in range(len(tiles)):
        for column in range(0, matrix.shape[1], GROUP):
            sums = products[tile, column * TILE :]
            for row in range(0, len(matrix), GROUP):
                nodes = tiles[tile, row * TILE :]
                first = _four(matrix, row, column)
                second = _four(matrix, row, column + 1)
                third = _four(matrix, row, column + 2)
                fourth = _four(matrix, row, column + 3)
                for event in range(TILE):
                    x = nodes[event], nodes[TILE + event], nodes[2 * TILE + event], nodes[3 * TILE + event]
                    sums[event] = _add_product(sums[event], first, x)
                    sums[TILE + event] = _add_product(sums[TILE + event], second, x)
                    sums[2 * TILE + event] = _add_product(sums[2 * TILE + event], third, x)
                    sums[3 * TILE + event] = _add_product(sums[3 * TILE + event], fourth, x)
    return products


@compiled
def activate(tiles: NDArray, bias: NDArray) -> None:
    """Replace each product by x (1 + x / sqrt(x^2 + SOFTNESS)) / 2, where x = product + bias.

    This activation has the shape of SiLU, but needs no exponential.
    """
    for tile in range(len(tiles)):
        for node in range(len(bias)):
            nodes, shift = tiles[tile, node * TILE :], bias[node]
            for event in range(TILE):
                x = nodes[event] + shift
                nodes[event] = HALF * (x + x * x / np.sqrt(x * x + SOFTNESS))
