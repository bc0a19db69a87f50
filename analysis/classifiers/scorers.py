"""One way to score events, whatever the kind of classifier."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.classifiers.imported import EqualScores, GivenScores, OnnxScorer
from analysis.classifiers.model import Model, score
from analysis.config.classifier import External, Kind, NoClassifier, Onnx


class Scorer(Protocol):
    """From the features named `feature_names` to the scores named `classes`, both with one row an event."""

    feature_names: list[str]
    classes: list[str]

    def score(self, features: ArrayLike, event_id: ArrayLike) -> NDArray[np.float32]: ...


class _Folds:
    def __init__(self, models: Sequence[Model]) -> None:
        self.models, self.feature_names, self.classes = models, models[0].feature_names, models[0].classes

    def score(self, features: ArrayLike, event_id: ArrayLike) -> NDArray[np.float32]:
        return score(self.models, features, event_id)


def make_scorer(settings: Kind, models: Sequence[Model] = ()) -> Scorer:
    """The scorer of a configured classifier. Build it once, and use it for many chunks.

    Args:
        settings: The `classifier` section.
        models: One for each fold, if this is a kind that the workflow trains.
    """
    if isinstance(settings, Onnx):
        return OnnxScorer(settings)
    if isinstance(settings, External):
        return GivenScores(settings)
    return EqualScores() if isinstance(settings, NoClassifier) else _Folds(models)
