"""A network, boosted trees and an SVM behind one interface. Only training imports scikit-learn."""

from analysis.classifiers.comparison import ComparisonRow, Response, compare
from analysis.classifiers.data import TrainingSet, fold_of
from analysis.classifiers.model import Model, load_model, score
from analysis.classifiers.performance import Performance, Roc, evaluate
from analysis.classifiers.scorers import Scorer, make_scorer
from analysis.classifiers.search import SearchPoint, SVMSearch
from analysis.classifiers.training import train

__all__ = [
    "ComparisonRow",
    "Model",
    "Performance",
    "Response",
    "Roc",
    "SVMSearch",
    "Scorer",
    "SearchPoint",
    "TrainingSet",
    "compare",
    "evaluate",
    "fold_of",
    "load_model",
    "make_scorer",
    "score",
    "train",
]
