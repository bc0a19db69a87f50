"""Coordinates in which one width of the SVM's kernel suits all directions.

An RBF kernel on scaled inputs weighs them all alike, and is far too wide for a mass peak or the edge of a tagger. So a
network with one hidden layer is trained first. Its embedding stretches each input where signal and background differ,
and its first matrix picks the combinations that matter. The kernel's distances are measured after these two steps.
"""

import numpy as np
from numpy.typing import NDArray

from analysis.classifiers import forward
from analysis.classifiers.data import Arrays
from analysis.classifiers.embedding import inverse_gaps
from analysis.classifiers.epochs import Trainer
from analysis.classifiers.inputs import BLOCK_EVENTS
from analysis.classifiers.weights import balanced
from analysis.config.classifier import DNN

COORDINATES = 24
EPOCHS = 15


def learn_metric(inputs: NDArray, is_signal: NDArray, weight: NDArray, rng: np.random.Generator) -> Arrays:
    """Train the small network, and return the arrays that `coordinates` takes.

    Args:
        inputs: One column an event.
        is_signal: Each event's class.
        weight: Positive, or zero for an event that must not be learnt.
        rng: The source of all randomness.
    """
    settings = DNN(layers=[COORDINATES])
    label = is_signal.astype(np.intp)
    trainer = Trainer(settings, inputs, label, balanced(label, weight), n_classes=2, rng=rng)
    for _ in range(EPOCHS):
        trainer.epoch()
    network = trainer.descent.average
    return {"knots": trainer.knots, "values": network.values.copy(), "metric": network.layers[0].copy()}


def coordinates(arrays: Arrays, inputs: NDArray) -> NDArray[np.float32]:
    """Return the coordinates, with one row an event, of inputs with one column an event."""
    knots, values, layer = arrays["knots"], arrays["values"], arrays["metric"]
    knot_inverse_gaps = inverse_gaps(knots)
    matrix, _ = forward.padded(layer)  # a bias would change no distance
    n_inputs, n_events = inputs.shape
    n_coordinates = layer.shape[1]

    blocks = []
    for start in range(0, max(n_events, 1), BLOCK_EVENTS):
        # The last block is filled up with zeros, because the loops work on whole tiles.
        block = np.zeros((n_inputs, BLOCK_EVENTS), np.float32)
        block[:, : n_events - start] = inputs[:, start : start + BLOCK_EVENTS]
        tiles = forward.embed(block, knots, knot_inverse_gaps, values)
        blocks.append(forward.untiled(forward.dense(tiles, matrix)))
    return np.hstack(blocks)[:n_coordinates, :n_events].T
