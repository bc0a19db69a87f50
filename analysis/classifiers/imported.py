"""Scores from a classifier that was trained elsewhere: an ONNX model, or columns that hold them; or from none."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.classifiers.data import feature_columns, fold_of
from analysis.classifiers.onnx_file import OnnxFile
from analysis.config.classifier import OWN_FOLDS, External, Onnx
from analysis.errors import AnalysisError


def _classes(columns: list[str]) -> list[str]:
    """Return the names of the classes. A single score is taken as a probability, whose complement is the second."""
    names = [name.removeprefix("score_") for name in columns]
    if len(names) == 1:
        return [names[0], f"not {names[0]}"]
    are_distinct = len(set(names)) == len(names)
    return names if are_distinct else columns


def with_complement(scores: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the scores; if they are a single column, with one minus that column as a second."""
    if scores.shape[1] > 1:
        return scores
    return np.hstack([scores, 1 - scores])


class GivenScores:
    """The scorer of `kind: external`, whose features are the scores.

    Args:
        settings: The `classifier` section.
    """

    def __init__(self, settings: External) -> None:
        self.feature_names = list(settings.scores)
        self.classes = _classes(settings.scores)

    def score(self, features: ArrayLike, event_id: ArrayLike) -> NDArray[np.float32]:
        return with_complement(np.ascontiguousarray(features, np.float32))


class EqualScores:
    """The scorer of `kind: none`. Its scores say nothing, and let events travel as in any other analysis."""

    def __init__(self) -> None:
        self.feature_names: list[str] = []
        self.classes = _classes(["signal"])

    def score(self, features: ArrayLike, event_id: ArrayLike) -> NDArray[np.float32]:
        return np.full((np.size(event_id), 2), 0.5, np.float32)


class OnnxScorer:
    """The scorer of `kind: onnx`.

    Args:
        settings: The `classifier` section.
    """

    def __init__(self, settings: Onnx) -> None:
        self.settings = settings
        self.classes = _classes(settings.scores)
        self.feature_names = list(settings.features)
        self._has_fold_feature = settings.fold not in (None, OWN_FOLDS)
        if self._has_fold_feature:
            self.feature_names.append(str(settings.fold))  # the last one, which the model does not see
        self._files = [OnnxFile(path, settings) for path in settings.files]

    def score(self, features: ArrayLike, event_id: ArrayLike) -> NDArray[np.float32]:
        columns = feature_columns(features, self.feature_names)
        model_inputs = columns[: len(self.settings.features)]
        fold = self._folds(columns, event_id)
        scores = np.empty((len(fold), len(self.settings.scores)), np.float32)
        for index, file in enumerate(self._files):
            events = np.flatnonzero(fold == index)
            for start in range(0, len(events), file.block_events):
                block = events[start : start + file.block_events]
                scores[block] = file.run(model_inputs[:, block].T)
        return with_complement(scores)

    def _folds(self, columns: NDArray, event_id: ArrayLike) -> NDArray:
        """Return for each event the number of the model file that is to score it."""
        n_files = len(self._files)
        if not self._has_fold_feature:
            return fold_of(event_id, n_files)
        fold = columns[-1]
        is_unknown = ~np.isin(fold, range(n_files))
        if is_unknown.any():
            raise AnalysisError(
                f"classifier.fold: the feature {self.settings.fold!r} must number the files from 0 to {n_files - 1}, "
                f"but is {fold[is_unknown][0]:g} for some events"
            )
        return fold
