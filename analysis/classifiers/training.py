"""Train any kind of classifier for one fold."""

import pkgutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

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
    with _interruptible(progress) as report:
        model = _train(settings, events, fold, report)
        report(1.0)
    return model


@contextmanager
def _interruptible(progress: Progress | None) -> Iterator[Progress]:
    """Remember Ctrl-C, and raise it again at the next report of progress.

    scikit-learn's networks catch it and return what they have, and numba may lose it or turn it into another error.
    """
    usual, raised = signal.getsignal(signal.SIGINT), list[BaseException]()

    def remember(number: int, frame: FrameType | None) -> None:
        try:
            usual(number, frame)  # type: ignore[operator, misc]
        except BaseException as interrupt:
            raised.append(interrupt)
            raise

    def report(fraction: float) -> None:
        if raised:
            raise raised[0]
        if progress:
            progress(fraction)

    if watching := callable(usual) and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, remember)
    try:
        yield report
    finally:
        if watching:
            signal.signal(signal.SIGINT, usual)
        if raised:
            raise raised[0] from None


def _train(settings: Trained, events: TrainingSet, fold: int, progress: Progress) -> Model:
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
    return Model(
        settings.kind, int(fold), settings.folds, *classes, list(events.feature_names), history, arrays, custom
    )
