"""Train any kind of classifier for one fold."""

import numpy as np

from analysis.classifiers import network, svm, trees
from analysis.classifiers.data import Progress, TrainingSet, fold_of
from analysis.classifiers.model import Model
from analysis.classifiers.weights import positive_weights
from analysis.config.classifier import BDT, DNN, SVM
from analysis.errors import AnalysisError

MIN_EVENTS = 10


def train(settings: DNN | BDT | SVM, events: TrainingSet, fold: int, progress: Progress | None = None) -> Model:
    """Train on the events outside `fold`. `progress` is called with the fraction done."""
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

    rng = np.random.default_rng([settings.seed, fold])
    classes, signal_classes = list(events.processes), [int(index) for index in events.signals]
    if isinstance(settings, SVM):
        classes, signal_classes = ["signal", "background"], [0]
        arrays, history = svm.fit(settings, own, weight, events.take(held_out), rng, progress)
    elif isinstance(settings, BDT):
        arrays, history = trees.fit(settings, own, weight, rng)
    else:
        arrays, history = network.fit(settings, own, weight, rng, progress)
    progress(1.0)
    return Model(
        settings.kind, int(fold), settings.folds, classes, signal_classes, list(events.feature_names), history, arrays
    )
