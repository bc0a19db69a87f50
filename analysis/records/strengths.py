"""A fit with several signal strengths."""

from dataclasses import dataclass

from analysis.inference import PairScan, ParameterScan
from analysis.records.fit import FitRecord


@dataclass(frozen=True, kw_only=True)
class StrengthsRecord(FitRecord):
    """strengths.json. While blind, it is the fit to Asimov data in which every strength is 1.

    Attributes:
        strengths: Each one's best value, 68% interval and likelihood, with the others profiled.
        correlation: Their correlation matrix.
        pairs: The likelihood on a grid, for each two of them.
    """

    strengths: list[ParameterScan]
    correlation: list[list[float]]
    pairs: list[PairScan]
