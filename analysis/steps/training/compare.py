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
    """Train one kind of classifier on each set of features, and return a row of the comparison for each set.

    Args:
        config: The processes and the `comparison` section.
        sample: The events from `sample_events`.
        kind: The kind of classifier, such as "svm".
        luminosity: What to scale the weights to, in 1/fb.
        progress: Called with the fraction done.
    """
    settings = config.comparison or Comparison()
    feature_sets = _feature_sets(settings, sample, config.where("comparison", "feature_sets"))
    rows = []
    for name, features in feature_sets.items():
        events = training_set(config, sample, features, luminosity)
        row = compare(kind, events, settings)
        rows.append(ComparedClassifier(**vars(row), feature_set=name))
        progress(len(rows) / len(feature_sets))
    return ComparisonRecord(rows, settings.background_uncertainty)


def join_comparisons(comparisons: Sequence[ComparisonRecord]) -> ComparisonRecord:
    """Return the comparisons of all kinds of classifier as one table, with the rows of a set of features together."""
    rows_by_kind = [comparison.rows for comparison in comparisons]
    rows: list[ComparedClassifier] = []
    for rows_of_feature_set in zip(*rows_by_kind, strict=True):
        rows.extend(rows_of_feature_set)
    return ComparisonRecord(rows, comparisons[0].background_uncertainty)


def _feature_sets(settings: Comparison, sample: pa.Table, place: str) -> dict[str, list[str]]:
    """Return the features of each set to compare. `place` is the key of the configuration that an error names."""
    features, known_sets = known_features(sample)
    asked = settings.feature_sets
    if not asked:
        return known_sets

    feature_sets = {}
    for name in asked:
        if isinstance(asked, dict):  # the configuration defines sets of its own
            feature_sets[name] = expand_features(asked[name], features, known_sets, place)
        elif name in known_sets:
            feature_sets[name] = known_sets[name]
        else:
            raise AnalysisError(f"{place}: the selection has no feature set {name!r}{suggestion(name, known_sets)}")
    return feature_sets
