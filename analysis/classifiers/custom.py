"""A classifier from a user's file: `kind: my_file.py:Class`."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.cache.user_code import user_code
from analysis.classifiers.data import Arrays
from analysis.classifiers.method import Fitted, Fold
from analysis.classifiers.weights import balanced
from analysis.config.classifier import Custom
from analysis.errors import AnalysisError

SUM_TOLERANCE = 1e-3  # by this much an event's scores may miss a sum of one
RESERVED_NAMES = ("header", "file", "allow_pickle")  # `Model.save` passes these to np.savez beside the arrays


class UsersClassifier:
    """Calls the user's `fit(events, rng)` and `predict(arrays, features)`, and checks what they return.

    Args:
        settings: Where the class is, and its options.
        arrays: What its `fit` returned.
        n_classes: The number of processes.
    """

    def __init__(self, settings: Custom, arrays: Arrays, n_classes: int) -> None:
        self.settings = settings
        self.arrays = arrays
        self.n_classes = n_classes

    @staticmethod
    def fit(settings: Custom, fold: Fold) -> Fitted:
        """Train the user's class, and return its arrays with an empty history.

        It gets positive weights with the same sum for each process, so that a plain fit gives our kind of scores.
        """
        weight = balanced(fold.events.process, fold.weight)
        events = replace(fold.events, weight=weight).take(fold.weight > 0)
        with _instance(settings) as classifier:
            arrays = classifier.fit(events, fold.rng)
        if not isinstance(arrays, dict) or not all(isinstance(name, str) for name in arrays):
            raise AnalysisError(f"{settings.kind}: fit must return arrays by name, not {type(arrays).__name__}")
        for name, array in arrays.items():
            if name in RESERVED_NAMES:
                raise AnalysisError(
                    f"{settings.kind}: the model file needs the name {name!r} itself; rename that array"
                )
            if np.asarray(array).dtype.hasobject:
                raise AnalysisError(f"{settings.kind}: {name!r} is no array of numbers, and nothing is pickled")
        return Fitted({name: np.asarray(array) for name, array in arrays.items()}, {})

    def predict(self, features: NDArray[np.float32], events: NDArray[np.intp]) -> NDArray[np.float32]:
        """Return a row of scores for each of the columns `events` of the features, as `Method.predict` does."""
        with _instance(self.settings) as classifier:
            scores = np.asarray(classifier.predict(self.arrays, features.T[events]), np.float32)
        expected = (len(events), self.n_classes)
        if scores.shape != expected:
            raise AnalysisError(
                f"{self.settings.kind}: predict must return one row an event and one column a process, {expected}, "
                f"not {scores.shape}"
            )
        sums_to_one = np.abs(scores.sum(axis=1) - 1) < SUM_TOLERANCE
        valid = sums_to_one & (scores >= 0).all(axis=1)
        if not valid.all():
            raise AnalysisError(
                f"{self.settings.kind}: predict must return probabilities that sum to one, not {scores[~valid][0]}"
            )
        return scores


@contextmanager
def _instance(settings: Custom) -> Iterator[Any]:
    """Load the user's file, check the class and its options, and yield an instance of it."""
    code = settings.shipped or user_code(settings.kind, settings.folder, options=settings.options)
    with code.loaded() as users_class:
        for method, arguments in ("fit", "events, rng"), ("predict", "arrays, features"):
            if not callable(getattr(users_class, method, None)):
                raise AnalysisError(f"{settings.kind}: a classifier needs the method {method}(self, {arguments})")
        try:
            inspect.signature(users_class).bind(**settings.options)
        except TypeError as error:
            raise AnalysisError(f"classifier.options: {settings.kind}: {error}") from None
        yield users_class(**settings.options)
