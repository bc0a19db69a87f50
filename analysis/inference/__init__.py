"""Templates, the pyhf workspace, and everything that is fitted to it. Importing this costs no more than numpy."""

from analysis.inference.datacard import write_datacard
from analysis.inference.diagnostics import GoodnessOfFit, Postfit, PostfitChannel, goodness_of_fit, postfit_yields
from analysis.inference.impacts import BinFactorSummary, Impact, Impacts, pulls_and_impacts
from analysis.inference.limits import HypothesisTest, Limit, cls, upper_limit
from analysis.inference.measurement import BestFit, Significance, best_fit, discovery_significance
from analysis.inference.newton import FitError
from analysis.inference.significance import Cut, asimov_significance, best_cut, evaluate_cut
from analysis.inference.templates import ChannelTemplates, Rate, Shape
from analysis.inference.workspace import BuiltWorkspace, build_workspace

__all__ = [
    "BestFit",
    "BinFactorSummary",
    "BuiltWorkspace",
    "ChannelTemplates",
    "Cut",
    "FitError",
    "GoodnessOfFit",
    "HypothesisTest",
    "Impact",
    "Impacts",
    "Limit",
    "Postfit",
    "PostfitChannel",
    "Rate",
    "Shape",
    "Significance",
    "asimov_significance",
    "best_cut",
    "best_fit",
    "build_workspace",
    "cls",
    "discovery_significance",
    "evaluate_cut",
    "goodness_of_fit",
    "postfit_yields",
    "pulls_and_impacts",
    "upper_limit",
    "write_datacard",
]
