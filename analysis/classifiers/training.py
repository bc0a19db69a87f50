"""Train any kind of classifier for one fold."""

import pkgutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from types import FrameType

import numpy as np

from analysis.classifiers.custom import UsersClassifier
from analysis.classifiers.data import Progress, TrainingSet, fold_of
from analysis.classifiers.method import Fold, Method
from analysis.classifiers.model import Model
from analysis.classifiers.weights import drawn_classes, positive_weights
from analysis.config.classifier import Custom, Trained
from analysis.errors import AnalysisError

MIN_EVENTS = 10  # of signal, and as many of background


def train(settings: Trained, events: TrainingSet, fold: int, progress: Progress | None = None) -> Model:
    """Return the model that will score one fold, trained on the events outside it.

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
    """Yield a function that reports progress, and that raises again any Ctrl-C which was swallowed meanwhile.

    scikit-learn's networks catch it and return what they have, and numba may lose it or turn it into another error.
    """
    usual_handler = signal.getsignal(signal.SIGINT)
    interrupts: list[BaseException] = []

    def remember(number: int, frame: FrameType | None) -> None:
        try:
            usual_handler(number, frame)  # type: ignore[operator, misc]
        except BaseException as interrupt:
            interrupts.append(interrupt)
            raise

    def report(fraction: float) -> None:
        if interrupts:
            raise interrupts[0]
        if progress:
            progress(fraction)

    # Python lets only the main thread set a handler. One that is not callable means "ignore" or "end the process".
    is_watching = callable(usual_handler) and threading.current_thread() is threading.main_thread()
    if is_watching:
        signal.signal(signal.SIGINT, remember)
    try:
        yield report
    finally:
        if is_watching:
            signal.signal(signal.SIGINT, usual_handler)
        if interrupts:
            raise interrupts[0] from None


def _train(settings: Trained, events: TrainingSet, fold: int, progress: Progress) -> Model:
    """Return the model of a fold, which is trained on the events of all other folds."""
    is_held_out = fold_of(events.event_id, settings.folds) == fold
    training = events.take(~is_held_out & (events.weight != 0))
    weight = positive_weights(training.features, training.process, training.weight)
    for side, members in ("signal", training.is_signal), ("background", ~training.is_signal):
        n_events = np.count_nonzero(weight[members])
        if n_events < MIN_EVENTS:
            raise AnalysisError(
                f"classifier: fold {fold} has {n_events} {side} events with a positive yield to train on, "
                f"and needs {MIN_EVENTS}; add events or loosen the selection"
            )

    rng = np.random.default_rng([settings.seed, fold])
    weight_by_class = None
    if training.factors is not None:
        weight_by_class = training.factors * (weight / weight.max())[:, None].astype(np.float32)
        label, weight = drawn_classes(weight_by_class, rng)
        training = replace(training, process=label, factors=None)
    prepared = Fold(training, weight, events.take(is_held_out), rng, progress, weight_by_class)
    custom = settings if isinstance(settings, Custom) else None
    if custom:
        fitted = UsersClassifier.fit(custom, prepared)
        classes, signal_classes = Method.classes(events)
    else:
        method_class = pkgutil.resolve_name(settings.code)
        fitted = method_class.fit(settings, prepared)
        classes, signal_classes = method_class.classes(events)
    return Model(
        kind=settings.kind,
        fold=int(fold),
        folds=settings.folds,
        classes=classes,
        signal_classes=signal_classes,
        feature_names=list(events.feature_names),
        history=fitted.history,
        arrays=fitted.arrays,
        custom=custom,
    )
