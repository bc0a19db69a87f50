"""The law workflow. Importing it is cheap and changes nothing: tasks import their steps when they have work."""

from tasks.core.environment import refuse_shadows

refuse_shadows()  # before the first import of `analysis`

from tasks.bins import BuildHistograms, ClusterScores
from tasks.calorimeter import ClusterHits, PileupStudy
from tasks.compare import CompareClassifiers
from tasks.distributions import CompareDistributions, FillDistributions, PlanDistributions
from tasks.export import ExportModel
from tasks.fit import (
    ComputeImpacts,
    ComputeInterval,
    ComputeLimit,
    ComputePostfit,
    ComputeSignificance,
    FitSignalStrength,
    GoodnessOfFit,
    WriteDatacard,
)
from tasks.freeze import Freeze
from tasks.frozen import CheckFrozen
from tasks.inputs import CheckInputs, SimulateEvents
from tasks.performance import EvaluateScores
from tasks.regions import FitRegions
from tasks.report import Report
from tasks.review import CheckClassifier, CompareTemplates, DescribeBins, SummariseYields
from tasks.sample import SampleScores
from tasks.scan import BiasTestSplit, KScan
from tasks.score import ScoreEvents
from tasks.select import SelectEvents
from tasks.signals import FitStrengths, ScanHypotheses
from tasks.toolbox import ComputeBreakdown, ComputePatchsetLimits, FitParameters, InjectSignal, ScanLikelihood
from tasks.toys import ThrowToys
from tasks.train import SampleEvents, TrainBDT, TrainClassifier, TrainDNN, TrainSVM
from tasks.vary import VaryEvents
