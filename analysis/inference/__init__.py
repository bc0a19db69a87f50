"""Templates, the pyhf workspace, and everything that is fitted to it. Importing this costs no more than numpy."""

from analysis.inference.limits import HypothesisTest, Limit, cls, upper_limit
from analysis.inference.newton import FitError
from analysis.inference.significance import Cut, asimov_significance, best_cut, evaluate_cut
from analysis.inference.templates import ChannelTemplates, Rate, Shape
from analysis.inference.workspace import BuiltWorkspace, build_workspace

__all__ = [
    "BuiltWorkspace",
    "ChannelTemplates",
    "Cut",
    "FitError",
    "HypothesisTest",
    "Limit",
    "Rate",
    "Shape",
    "asimov_significance",
    "best_cut",
    "build_workspace",
    "cls",
    "evaluate_cut",
    "upper_limit",
]
