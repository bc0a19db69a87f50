"""Scoring: each event by the model that never saw it."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from analysis.classifiers import Model, Scorer, make_scorer
from analysis.config import Analysis
from analysis.errors import AnalysisError, suggestion
from analysis.records.events import SimulatedCounts
from analysis.records.selection import CutflowRecord
from analysis.steps.scoring.tables import feature_matrix, feature_names, scored_table


class Normalisation:
    """What the whole of a dataset says about the events of one chunk.

    Args:
        cutflow: The blind cutflow of all datasets.
        duplicates: From `add_up_cutflow`: for each chunk of collisions, the rows that were seen before.
    """

    def __init__(self, cutflow: CutflowRecord, duplicates: pa.Table) -> None:
        self._cutflow = cutflow
        self._duplicates = {}
        for chunk, rows in zip(*duplicates.columns, strict=True):
            self._duplicates[chunk.as_py()] = rows.values.to_numpy()

    def scale(self, dataset: str, is_data: bool) -> float:
        """Return the factor from a dataset's stored weights to expected events."""
        return 1.0 if is_data else self._cutflow.sources[dataset].scale

    def duplicates(self, chunk: str) -> Sequence[int]:
        """Return the rows of a chunk's collisions that were seen before."""
        return self._duplicates.get(chunk, [])

    def counts(self) -> SimulatedCounts:
        """Return the number of each simulated dataset's events, by category and process."""
        return SimulatedCounts(self._cutflow.counts)


def load_scorer(config: Analysis, models: Sequence[Model]) -> Scorer:
    """Return what scores the events of all chunks.

    Args:
        config: The `classifier` section.
        models: One for each fold; none for a classifier that is not trained here.
    """
    return make_scorer(config.classifier, models)


def score_events(
    scorer: Scorer,
    selected: pa.Table,
    scale: float,
    duplicates: Sequence[int],
) -> pa.Table:
    """Return the events of one chunk with their scores and final weights.

    Args:
        scorer: From `load_scorer`.
        selected: The chunk's selected events.
        scale: The dataset's factor from stored weights to expected events.
        duplicates: The rows of collisions that were seen before.
    """
    known = feature_names(selected)
    for name in scorer.feature_names:  # an ONNX model's come straight from the configuration
        if name not in known:
            raise AnalysisError(f"classifier: the selection has no single feature {name!r}{suggestion(name, known)}")
    if len(duplicates):
        selected = selected.take(np.delete(np.arange(len(selected)), duplicates))
    features = feature_matrix(selected, scorer.feature_names)
    scores = scorer.score(features, selected["event_id"].to_numpy())
    return scored_table(selected, scores, scorer.classes, scale)
