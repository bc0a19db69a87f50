"""The kinds of systematic uncertainty."""

from analysis.systematics.base import Systematic
from analysis.systematics.implied import JetSource, ReadyVariation, ScaleFactorVariation
from analysis.systematics.rate import Rate
from analysis.systematics.sample import Sample
from analysis.systematics.shift import Shift
from analysis.systematics.weight import Weight
from analysis.systematics.weight_lists import Envelope, Hessian, Replicas

KINDS: list[type[Systematic]] = [
    Rate,
    Weight,
    Shift,
    Sample,
    Envelope,
    Hessian,
    Replicas,
]
"""Those that an entry of `uncertainties` can have."""

IMPLIED_KINDS = (JetSource, ScaleFactorVariation, ReadyVariation)
"""Those that follow from other sections."""
