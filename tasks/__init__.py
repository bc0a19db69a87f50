"""The law workflow. Importing it is cheap and changes nothing: tasks import their steps when they have work."""

from tasks.core.environment import refuse_shadows

refuse_shadows()  # before the first import of `analysis`

from tasks.bins import BuildHistograms, ClusterScores, SampleScores
from tasks.calorimeter import ClusterHits, PileupStudy
from tasks.checks import CheckClassifier, CompareTemplates, DescribeBins, EvaluateScores, FitRegions, SummariseYields
from tasks.combination import CombineWorkspaces
from tasks.control_plots import CompareDistributions, FillDistributions, PlanDistributions
from tasks.cross_sections import MeasureCrossSections
from tasks.export import ExportModel, Freeze
from tasks.fit import (
    ComputeBreakdown,
    ComputeImpacts,
    ComputePostfit,
    FitParameters,
    FitSignalStrength,
    InjectSignal,
    ScanLikelihood,
    WriteDatacard,
)
from tasks.frozen import CheckFrozen
from tasks.limits import (
    ComputeInterval,
    ComputeLimit,
    ComputePatchsetLimits,
    ComputeSignificance,
    GoodnessOfFit,
    ThrowToys,
)
from tasks.measure import MeasureParameters
from tasks.parts import CompareParts, SummariseWorkspace
from tasks.projections import ComputeProjections
from tasks.report import Report
from tasks.scan import BiasTestSplit, KScan
from tasks.scoring import ScoreEvents, VaryEvents
from tasks.selection import CheckInputs, SelectEvents, SimulateEvents
from tasks.signals import FitStrengths, PlotHypotheses, ScanHypotheses
from tasks.site import CheckSite
from tasks.training import CompareClassifiers, SampleEvents, TrainBDT, TrainClassifier, TrainDNN, TrainSVM
from tasks.variables import EvaluateVariable, PlotVariable, plot_variable
