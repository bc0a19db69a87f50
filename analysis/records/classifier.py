"""How the classifier was trained, and how well it does."""

from dataclasses import dataclass, field
from typing import Any

from analysis.classifiers import ComparisonRow, Performance, SearchPoint
from analysis.records.base import Record
from analysis.records.regions import FixedSideband
from analysis.records.yields import Sums


@dataclass(frozen=True)
class LossCurves:
    """The losses of one fold after each epoch or boosting round. The model of `best_step`, counted from 0, is kept."""

    train_loss: list[float]
    validation_loss: list[float]
    best_step: int


@dataclass(frozen=True)
class SearchHistory:
    """The search of one fold's SVM. `held_out` holds the yields and the significance after its cut, for the page."""

    points: list[SearchPoint]
    best: SearchPoint
    held_out: dict[str, float]


@dataclass(frozen=True)
class TrainingRecord(Record):
    """training.json: the history of each fold, whose keys are the classifier's own."""

    kind: str
    folds: list[dict[str, Any]]

    @property
    def losses(self) -> list[LossCurves]:
        """The history of each fold of a network or of boosted trees."""
        return [LossCurves(fold["train_loss"], fold["validation_loss"], fold["best_step"]) for fold in self.folds]

    @property
    def searches(self) -> list[SearchHistory]:
        """The history of each fold of an SVM."""
        searches = []
        for fold in self.folds:
            points = [SearchPoint(**point) for point in fold["points"]]
            searches.append(SearchHistory(points, SearchPoint(**fold["best"]), fold["held_out"]))
        return searches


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
