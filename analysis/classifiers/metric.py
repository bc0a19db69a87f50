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
    """The arrays that `coordinates` takes.

    Args:
        inputs: One column an event.
        is_signal: Each event's class.
        weight: Positive, or zero for an event that must not be learnt.
        rng: The source of all randomness.
    """
    settings = DNN(layers=[COORDINATES])
    trainer = Trainer(settings, inputs, is_signal.astype(np.intp), balanced(is_signal, weight), 2, rng)
    for _ in range(EPOCHS):
        trainer.epoch()
    network = trainer.descent.average
    return {"knots": trainer.knots, "values": network.values.copy(), "metric": network.layers[0].copy()}


def coordinates(arrays: Arrays, inputs: NDArray) -> NDArray[np.float32]:
    """From inputs with one column an event to coordinates with one row an event."""
    knots, layer, blocks = arrays["knots"], arrays["metric"], []
    gaps, (matrix, _) = inverse_gaps(knots), forward.padded(layer)
    for start in range(0, max(inputs.shape[1], 1), BLOCK_EVENTS):
        block = np.zeros((len(inputs), BLOCK_EVENTS), np.float32)
        block[:, : inputs.shape[1] - start] = inputs[:, start : start + BLOCK_EVENTS]
        blocks.append(forward.untiled(forward.dense(forward.embed(block, knots, gaps, arrays["values"]), matrix)))
    return np.hstack(blocks)[: layer.shape[1], : inputs.shape[1]].T
