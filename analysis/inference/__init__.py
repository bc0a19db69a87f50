"""Templates, the pyhf workspace, and everything that is fitted to it. Importing this costs no more than numpy."""

from analysis.inference.engine.newton import FitError
from analysis.inference.engine.ranges import RangeWarning
from analysis.inference.engine.toys.settings import ToyCount, ToyRun
from analysis.inference.models.cards import read_datacard
from analysis.inference.models.combination import CombinedWorkspace, combine_workspaces
from analysis.inference.models.datacard import write_datacard
from analysis.inference.models.edits import fix_parameters, mask_channels, with_asimov_data, with_poi
from analysis.inference.models.templates import ChannelTemplates, Floating, Parameter, Rate, Shape
from analysis.inference.models.workspace import BuiltWorkspace, build_workspace
from analysis.inference.results.breakdown import Breakdown, ErrorPart, uncertainty_breakdown
from analysis.inference.results.compatibility import Compatibility, PartStrength, channel_compatibility
from analysis.inference.results.contours import Contours
from analysis.inference.results.counting import Cut, asimov_significance, best_cut, evaluate_cut
from analysis.inference.results.covariance import ParameterFit, fit_parameters
from analysis.inference.results.diagnostics import (
    GoodnessOfFit,
    Postfit,
    PostfitChannel,
    goodness_of_fit,
    postfit_yields,
)
from analysis.inference.results.discovery import Significance, discovery_significance, signed_significance
from analysis.inference.results.impacts import BinFactorSummary, Impact, Impacts, pulls_and_impacts
from analysis.inference.results.intervals import Injection, Interval, feldman_cousins, injection_test
from analysis.inference.results.limits import HypothesisTest, Limit, cls, quick_expected_limits, upper_limit
from analysis.inference.results.measurement import BestFit, PairScan, ParameterScan, best_fit, scan_pair, scan_parameter
from analysis.inference.results.parameter_intervals import MeasuredParameter
from analysis.inference.results.parameters import Measurement, measure_parameters
from analysis.inference.results.patchsets import PatchLimit, patchset_limits

__all__ = [
    "BestFit",
    "BinFactorSummary",
    "Breakdown",
    "BuiltWorkspace",
    "ChannelTemplates",
    "CombinedWorkspace",
    "Compatibility",
    "Contours",
    "Cut",
    "ErrorPart",
    "FitError",
    "Floating",
    "GoodnessOfFit",
    "HypothesisTest",
    "Impact",
    "Impacts",
    "Injection",
    "Interval",
    "Limit",
    "MeasuredParameter",
    "Measurement",
    "PairScan",
    "Parameter",
    "ParameterFit",
    "ParameterScan",
    "PartStrength",
    "PatchLimit",
    "Postfit",
    "PostfitChannel",
    "RangeWarning",
    "Rate",
    "Shape",
    "Significance",
    "ToyCount",
    "ToyRun",
    "asimov_significance",
    "best_cut",
    "best_fit",
    "build_workspace",
    "channel_compatibility",
    "cls",
    "combine_workspaces",
    "discovery_significance",
    "evaluate_cut",
    "feldman_cousins",
    "fit_parameters",
    "fix_parameters",
    "goodness_of_fit",
    "injection_test",
    "mask_channels",
    "measure_parameters",
    "patchset_limits",
    "postfit_yields",
    "pulls_and_impacts",
    "quick_expected_limits",
    "read_datacard",
    "scan_pair",
    "scan_parameter",
    "signed_significance",
    "uncertainty_breakdown",
    "upper_limit",
    "with_asimov_data",
    "with_poi",
    "write_datacard",
]
