"""The multi-class network: scikit-learn's MLPClassifier, trained epoch by epoch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.classifiers.data import Arrays, Progress, TrainingSet, validation_events
from analysis.classifiers.scaling import fit_scaling, scale
from analysis.config.classifier import DNN


def fit(
    settings: DNN, events: TrainingSet, weight: NDArray, rng: np.random.Generator, progress: Progress
) -> tuple[Arrays, dict[str, Any]]:
    from sklearn.neural_network import MLPClassifier

    scaling = fit_scaling(events.features)
    inputs, weight = scale(scaling, events.features), weight.astype(np.float32)
    validation = validation_events(events)
    rows = np.flatnonzero(~validation)
    mlp = MLPClassifier(
        settings.layers,
        learning_rate_init=settings.learning_rate,
        shuffle=False,
        random_state=0,
        batch_size=min(settings.batch_size, len(rows) // 16 + 1),
    )
    history: dict[str, Any] = {"train_loss": [], "validation_loss": [], "best_step": 0}
    for epoch in range(settings.epochs):
        if epoch:
            mlp._optimizer.learning_rate_init = (
                settings.learning_rate * (1 + np.cos(np.pi * epoch / settings.epochs)) / 2
            )
        drawn = rng.permutation(rows)
        mlp.partial_fit(inputs[drawn], events.process[drawn], weight[drawn], classes=range(len(events.processes)))
        layers = _layers(mlp)
        history["train_loss"].append(float(mlp.loss_))
        history["validation_loss"].append(
            _loss(layers, inputs[validation], events.process[validation], weight[validation])
        )
        history["best_step"] = int(np.argmin(history["validation_loss"]))
        if history["best_step"] == epoch:
            best = layers
        elif epoch - history["best_step"] >= settings.patience:
            break
        progress((epoch + 1) / settings.epochs)
    return scaling | best, history


def _layers(mlp: Any) -> Arrays:
    layers = [np.vstack(layer) for layer in zip(mlp.coefs_, mlp.intercepts_, strict=True)]
    if mlp.n_outputs_ == 1:  # for two classes scikit-learn keeps only the second one's logit
        layers[-1] = np.pad(layers[-1], [(0, 0), (1, 0)])
    return {f"layer_{index}": layer for index, layer in enumerate(layers)}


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
