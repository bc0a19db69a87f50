"""From the scores of a classifier with a class for every hypothesis to those of one hypothesis.

With balanced classes a score is the density of its class over the sum of all densities. So leaving out the other
hypotheses' columns, and scaling the rest to a sum of one, gives what a classifier of its own would estimate.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.config import Analysis
from analysis.config.classifier import Trained

SMALLEST_SCORE = 1e-30  # an event that is certain to be another hypothesis's signal may have nothing left


@dataclass(frozen=True)
class ScoreView:
    """The `columns` that one hypothesis keeps, and the names of the `classes` that they become."""

    columns: list[int]
    classes: list[str]

    @classmethod
    def of(cls, config: Analysis, hypothesis: str, classes: Sequence[str]) -> "ScoreView | None":
        """None if the scores serve as they are.

        Args:
            config: The analysis.
            hypothesis: The name of one of its hypotheses, if it has any.
            classes: The classifier's.
        """
        if config.hypotheses is None or not config.classifier.gives_scores:
            return None
        if isinstance(config.classifier, Trained):
            parts = (name.partition(":") for name in classes)
            kept = {column: process for column, (process, _, owner) in enumerate(parts) if owner in ("", hypothesis)}
        else:
            points = config.hypotheses.points
            foreign = {score for point in points.values() for score in point.scores} - set(points[hypothesis].scores)
            scores = config.classifier.scores  # type: ignore[attr-defined]
            kept = {column: classes[column] for column, name in enumerate(scores) if name not in foreign}
            if not foreign:
                return None
        names = list(kept.values())
        return cls(list(kept), names if len(names) > 1 else [names[0], f"not {names[0]}"])

    def __call__(self, scores: NDArray[np.float32]) -> NDArray[np.float32]:
        """The hypothesis's scores from the classifier's, both with one row an event."""
        return np.ascontiguousarray(self.of_columns(scores.T).T)

    def of_columns(self, scores: Any) -> Any:
        """The same with one column an event, for arrays and for the tensors of an ONNX export."""
        own = scores[np.array(self.columns)]
        if len(self.columns) == 1:
            return np.concatenate([own, 1 - own])
        own = own + np.float32(SMALLEST_SCORE)
        return own / np.sum(own, axis=0, keepdims=True)
