"""One way to score events, whatever the kind of classifier."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.classifiers.imported import EqualScores, GivenScores, OnnxScorer
from analysis.classifiers.model import Model, score
from analysis.config.classifier import External, Kind, NoClassifier, Onnx


class Scorer(Protocol):
    """Turns the features named `feature_names` into the scores named `classes`, both with one row an event."""

    feature_names: list[str]
    classes: list[str]

    def score(self, features: ArrayLike, event_id: ArrayLike) -> NDArray[np.float32]: ...


class _FoldScorer:
    """Scores each event with the trained model of its fold."""

    def __init__(self, models: Sequence[Model]) -> None:
        self.models = models
        self.feature_names = models[0].feature_names
        self.classes = models[0].classes

    def score(self, features: ArrayLike, event_id: ArrayLike) -> NDArray[np.float32]:
        return score(self.models, features, event_id)


def make_scorer(settings: Kind, models: Sequence[Model] = ()) -> Scorer:
    """Return the scorer of a configured classifier. Build it once, and use it for many chunks.

    Args:
        settings: The `classifier` section.
        models: One for each fold, if this is a kind that the workflow trains.
    """
    if isinstance(settings, Onnx):
        return OnnxScorer(settings)
    if isinstance(settings, External):
        return GivenScores(settings)
    if isinstance(settings, NoClassifier):
        return EqualScores()
    return _FoldScorer(models)
