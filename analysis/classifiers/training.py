"""Train any kind of classifier for one fold."""

import pkgutil

import numpy as np

from analysis.classifiers.custom import UsersClassifier
from analysis.classifiers.data import Progress, TrainingSet, fold_of
from analysis.classifiers.method import Fold, Method
from analysis.classifiers.model import Model
from analysis.classifiers.weights import positive_weights
from analysis.config.classifier import Custom, Trained
from analysis.errors import AnalysisError

MIN_EVENTS = 10


def train(settings: Trained, events: TrainingSet, fold: int, progress: Progress | None = None) -> Model:
    """Train the model that will score one fold, on the events outside it.

    Args:
        settings: A `DNN`, `BDT`, `SVM` or `Custom` of `analysis.config.classifier`.
        events: The events of all folds.
        fold: The fold to leave out, counted from 0.
        progress: Is called with the fraction done.
    """
    if not 0 <= fold < settings.folds:
        raise AnalysisError(f"classifier.folds: there is no fold {fold} among {settings.folds}, counted from 0")
    progress = progress or (lambda fraction: None)
    held_out = fold_of(events.event_id, settings.folds) == fold
    own = events.take(~held_out & (events.weight != 0))
    weight = positive_weights(own.features, own.process, own.weight)
    for name, members in ("signal", own.is_signal), ("background", ~own.is_signal):
        if (found := np.count_nonzero(weight[members])) < MIN_EVENTS:
            raise AnalysisError(
                f"classifier: fold {fold} has {found} {name} events with a positive yield to train on, "
                f"and needs {MIN_EVENTS}; add events or loosen the selection"
            )

    prepared = Fold(own, weight, events.take(held_out), np.random.default_rng([settings.seed, fold]), progress)
    custom = settings if isinstance(settings, Custom) else None
    if custom:
        (arrays, history), classes = UsersClassifier.fit(custom, prepared), Method.classes(events)
    else:
        method = pkgutil.resolve_name(settings.code)
        (arrays, history), classes = method.fit(settings, prepared), method.classes(events)
    progress(1.0)
    return Model(
        settings.kind, int(fold), settings.folds, *classes, list(events.feature_names), history, arrays, custom
    )
