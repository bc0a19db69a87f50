"""Training and comparing classifiers."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import cast

import pyarrow as pa

from analysis.classifiers import Model, TrainingSet, load_model, train
from analysis.config import Analysis
from analysis.config.classifier import Trained
from analysis.events.bookkeeping.summary import expand_features
from analysis.records.classifier import TrainingRecord
from analysis.steps.scoring.tables import codes, feature_matrix
from analysis.steps.training.sample import FEATURES_KEY


def training_set(config: Analysis, sample: pa.Table, features: list[str], luminosity: float) -> TrainingSet:
    """Return the sample as arrays.

    Args:
        config: The processes.
        sample: From `sample_events`.
        features: The names of those to use.
        luminosity: What to scale the weights to, in 1/fb.
    """
    processes = list(config.processes)
    return TrainingSet(
        features=feature_matrix(sample, features),
        feature_names=features,
        process=codes(sample["process"], processes),
        weight=sample["event_weight"].to_numpy() * luminosity,
        event_id=sample["event_id"].to_numpy(),
        processes=processes,
        signals=[index for index, process in enumerate(config.processes.values()) if process.signal],
    )


def known_features(sample: pa.Table) -> tuple[list[str], dict[str, list[str]]]:
    """Return the selection's features, and its sets of them.

    Args:
        sample: From `sample_events`.
    """
    features, sets = json.loads(sample.schema.metadata[FEATURES_KEY])
    return features, sets


def train_fold(
    config: Analysis, sample: pa.Table, fold: int, luminosity: float, progress: Callable[[float], None]
) -> Model:
    """Train the model that scores the events of one fold.

    Args:
        config: The processes and the `classifier` section.
        sample: From `sample_events`.
        fold: The fold to leave out.
        luminosity: What to scale the weights to, in 1/fb.
        progress: Called with the fraction done.
    """
    settings = cast(Trained, config.classifier)
    features = expand_features(settings.features, *known_features(sample), config.where("classifier", "features"))
    return train(settings, training_set(config, sample, features, luminosity), fold, progress)


def read_model(config: Analysis, path: Path) -> Model:
    """Return the model that was saved at `path` for the configured classifier."""
    return load_model(path, config.classifier)


def gather_histories(models: Sequence[Model]) -> TrainingRecord:
    """Return how the training went, given the model of each fold."""
    return TrainingRecord(models[0].kind, [model.history for model in models])
