"""What the steps hand to one another and to the report: typed records that save and load themselves as JSON.

Every record can be imported from here, as in `from analysis.records import YieldSummary`. The steps import theirs from
its module instead, so that a step's fingerprint holds only the records that it uses.
"""

import importlib
from typing import Any

from analysis.records.base import Record, Stored

__all__ = ["Record", "Stored"]

RECORDS_BY_MODULE = {
    "bins": ["FittedBins"],
    "calorimeter": ["PileupRecord"],
    "checks": ["ClassifierChecksRecord", "TemplatesRecord", "BestBinsRecord"],
    "classifier": ["TrainingRecord", "PerformanceRecord", "ComparisonRecord"],
    "combination": ["CombinationRecord"],
    "cross_sections": ["CrossSectionsRecord"],
    "distributions": ["DistributionsRecord", "PlotPlan", "VariableRecord"],
    "events": ["SimulatedCounts", "SampleRecord", "Rescaling"],
    "fit": [
        "FitRecord",
        "LimitRecord",
        "SignificanceRecord",
        "BestFitRecord",
        "ImpactsRecord",
        "PostfitRecord",
        "GoodnessOfFitRecord",
        "IntervalRecord",
        "ParametersRecord",
        "BreakdownRecord",
        "LikelihoodScanRecord",
        "InjectionRecord",
        "PatchsetRecord",
    ],
    "frozen": ["FrozenAnalysis", "FeatureCheck"],
    "hypotheses": ["HypothesisScan"],
    "measurement": ["MeasurementRecord"],
    "projections": ["ProjectionsRecord"],
    "regions": ["RegionFit"],
    "report": ["FigureIndex", "InputList", "ReportSummary"],
    "runs": ["Run"],
    "scan": ["SplitRecord", "ExpectedLimit", "BiasRecord", "ScanRecord"],
    "selection": ["ChunkRecord", "CutflowRecord"],
    "strengths": ["StrengthsRecord"],
    "totals": ["YieldSummary"],
    "workspace_results": ["CompatibilityRecord", "WorkspaceYieldsRecord"],
    "yields": ["BinnedYields"],
}


def __getattr__(name: str) -> Any:
    """Return the record of this name. Only its own module is imported, because some of the others need numpy."""
    for module, records in RECORDS_BY_MODULE.items():
        if name in records:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
