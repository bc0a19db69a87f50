"""The multi-class network: scikit-learn's MLPClassifier, trained epoch by epoch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.classifiers.data import Arrays, Progress, TrainingSet, keep_probability, validation_events
from analysis.classifiers.scaling import fit_scaling, scale
from analysis.classifiers.weights import class_weights
from analysis.config.classifier import DNN

EPOCH_FRACTION = 0.4
BATCHES_AN_EPOCH = 32  # at least; small samples get smaller batches
WARM_UP = 0.25  # the first epoch's share of the learning rate


def fit(
    settings: DNN, events: TrainingSet, weight: NDArray, rng: np.random.Generator, progress: Progress
) -> tuple[Arrays, dict[str, Any]]:
    from analysis.classifiers.mlp import Network

    scaling = fit_scaling(events.features)
    inputs, label = scale(scaling, events.features), events.process
    weight, rebalancing = class_weights(label, weight, len(events.processes))
    validation = validation_events(events)
    validation_sample = inputs[validation], label[validation], weight[validation]
    # An epoch draws heavy events more often than light ones, so that no time goes into events that hardly count.
    probability = keep_probability(
        np.sqrt(weight) * ~validation, EPOCH_FRACTION * np.count_nonzero(weight[~validation])
    )
    batch_size = min(settings.batch_size, int(probability.sum()) // BATCHES_AN_EPOCH + 1)
    network = Network(
        settings.layers, alpha=0, batch_size=batch_size, shuffle=False, beta_2=0.99, random_state=rng.integers(2**32)
    )

    train_loss, validation_loss = [], []
    for epoch in range(settings.epochs):
        rows = rng.permutation(np.flatnonzero(rng.random(len(label)) < probability))
        rows = rows[len(rows) % batch_size :]
        drawn_weight = (weight[rows] / probability[rows]).astype(np.float32)
        schedule = (1 + np.cos(np.pi * epoch / settings.epochs)) / 2 if epoch else WARM_UP
        # Decay by the epoch, not by the step, holds a small sample's network tighter than a large one's.
        rate, decay = schedule * settings.learning_rate, schedule * settings.weight_decay
        network.epoch(inputs[rows], label[rows], drawn_weight, len(rebalancing), rate, decay)
        layers = network.layers()
        train_loss.append(float(network.loss_))
        validation_loss.append(_loss(layers, *validation_sample))
        best_step = int(np.argmin(validation_loss))
        if best_step == epoch:
            best = layers
        elif epoch - best_step >= settings.patience:
            break
        progress((epoch + 1) / settings.epochs)

    best[f"layer_{len(settings.layers)}"][-1] += rebalancing
    return scaling | best, {"train_loss": train_loss, "validation_loss": validation_loss, "best_step": best_step}


def _loss(layers: Arrays, inputs: NDArray, label: NDArray, weight: NDArray) -> float:
    log_probability = log_softmax(_forward(layers, inputs))
    return -float(np.average(log_probability[np.arange(len(label)), label], weights=weight))


def _forward(arrays: Arrays, values: NDArray) -> NDArray:
    """Each layer is a matrix whose last row is the bias."""
    for index in range(sum(name.startswith("layer_") for name in arrays)):
        if index:
            np.maximum(values, 0, out=values)
        layer = arrays[f"layer_{index}"]
        values = values @ layer[:-1]
        values += layer[-1]
    return values


def logits(arrays: Arrays, features: NDArray) -> NDArray:
    # In double precision, whose rounding, which depends on an event's place in the batch, is lost in the final float32.
    return _forward(arrays, scale(arrays, features).astype(float))


def log_softmax(logits: NDArray) -> NDArray:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
