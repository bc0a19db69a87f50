"""Train the classifier of each fold, and read it again."""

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
from analysis.steps.training.term_classes import with_term_classes


def training_set(config: Analysis, sample: pa.Table, features: list[str], luminosity: float) -> TrainingSet:
    """Return the sample from `sample_events` as arrays, with its weights scaled to `luminosity` in 1/fb."""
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
    """Return the selection's features and its named sets of them, which `sample_events` has noted in the sample."""
    features, feature_sets = json.loads(sample.schema.metadata[FEATURES_KEY])
    return features, feature_sets


def train_fold(
    config: Analysis, sample: pa.Table, fold: int, luminosity: float, progress: Callable[[float], None]
) -> Model:
    """Train and return the model that scores the events of one fold.

    Args:
        config: The processes and the `classifier` section.
        sample: The events from `sample_events`.
        fold: The fold to leave out.
        luminosity: What to scale the weights to, in 1/fb.
        progress: Called with the fraction done.
    """
    settings = cast(Trained, config.classifier)
    all_features, feature_sets = known_features(sample)
    features = expand_features(settings.features, all_features, feature_sets, config.where("classifier", "features"))
    events = training_set(config, sample, features, luminosity)
    if settings.learns_terms:
        events = with_term_classes(config, events, sample)
    return train(settings, events, fold, progress)


def read_model(config: Analysis, path: Path) -> Model:
    """Return the model that was saved at `path` for the configured classifier."""
    return load_model(path, config.classifier)


def gather_histories(models: Sequence[Model]) -> TrainingRecord:
    """Return how the training went, given the model of each fold."""
    return TrainingRecord(models[0].kind, [model.history for model in models])
