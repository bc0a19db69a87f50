"""How the classifier was trained, and how well it does."""

from dataclasses import dataclass, field
from typing import Any

from analysis.classifiers import ComparisonRow, Performance
from analysis.records.base import Record
from analysis.records.regions import FixedSideband
from analysis.records.yields import Sums


@dataclass(frozen=True)
class TrainingRecord(Record):
    """training.json: the history of each fold, whose keys are the classifier's own."""

    kind: str
    folds: list[dict[str, Any]]


@dataclass(frozen=True)
class ScoreStacks(Sums):
    """With n bins between the `edges`, bin c * n + i holds the events whose highest score is class c's, in bin i.

    `sidebands` says for each channel that is blinded which of those bins its control plots take their events from.
    A channel with fixed edges takes them from its `fixed_sidebands` instead.
    """

    edges: list[float]
    sidebands: dict[str, list[bool]] = field(default_factory=dict)
    fixed_sidebands: dict[str, FixedSideband] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class PerformanceRecord(Record, Performance):
    """performance.json."""

    classes: list[str]
    signal_classes: list[int]
    processes: list[str]
    stacks: ScoreStacks


@dataclass(frozen=True, kw_only=True)
class ComparedClassifier(ComparisonRow):
    feature_set: str


@dataclass(frozen=True)
class ComparisonRecord(Record):
    """comparison.json: a row for each set of features and classifier."""

    rows: list[ComparedClassifier]
    background_uncertainty: float
