"""Classifiers side by side, on several sets of features."""

from collections.abc import Callable, Sequence

import pyarrow as pa

from analysis.classifiers import compare
from analysis.config import Analysis
from analysis.config.classifier import Comparison
from analysis.errors import AnalysisError, suggestion
from analysis.events.bookkeeping.summary import expand_features
from analysis.records.classifier import ComparedClassifier, ComparisonRecord
from analysis.steps.training.train import known_features, training_set


def compare_on_feature_sets(
    config: Analysis, sample: pa.Table, kind: str, luminosity: float, progress: Callable[[float], None]
) -> ComparisonRecord:
    """Train one kind of classifier on each set of features.

    Args:
        config: The processes and the `comparison` section.
        sample: From `sample_events`.
        kind: Such as "svm".
        luminosity: What to scale the weights to, in 1/fb.
        progress: Called with the fraction done.
    """
    settings = config.comparison or Comparison()
    sets, rows = _feature_sets(settings, sample, config.where("comparison", "feature_sets")), []
    for name, features in sets.items():
        row = compare(kind, training_set(config, sample, features, luminosity), settings)
        rows.append(ComparedClassifier(**vars(row), feature_set=name))
        progress(len(rows) / len(sets))
    return ComparisonRecord(rows, settings.background_uncertainty)


def join_comparisons(kinds: Sequence[ComparisonRecord]) -> ComparisonRecord:
    """One table, in which the rows of a set of features stand together.

    Args:
        kinds: The comparison of each kind of classifier.
    """
    rows = [row for same_features in zip(*(each.rows for each in kinds), strict=True) for row in same_features]
    return ComparisonRecord(rows, kinds[0].background_uncertainty)


def _feature_sets(settings: Comparison, sample: pa.Table, place: str) -> dict[str, list[str]]:
    asked = settings.feature_sets
    features, sets = known_features(sample)
    if asked and isinstance(asked, dict):
        return {name: expand_features(members, features, sets, place) for name, members in asked.items()}
    for name in asked or ():
        if name not in sets:
            raise AnalysisError(f"{place}: the selection has no feature set {name!r}{suggestion(name, sets)}")
    return {name: sets[name] for name in asked or sets}
