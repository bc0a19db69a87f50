"""The systematic uncertainties: one class for each kind, and all that follows from them.

Every `law run` imports this package, so what it lists here never imports numpy.
"""

from analysis.systematics.base import Place, RateSystematic, ShapeSystematic, Systematic
from analysis.systematics.checks import check_systematics, load_analysis
from analysis.systematics.planning import SampleDirections, plan_variations, sample_directions
from analysis.systematics.reading import named_channels, shape_systematics, systematics_of

__all__ = [
    "Place",
    "RateSystematic",
    "SampleDirections",
    "ShapeSystematic",
    "Systematic",
    "check_systematics",
    "load_analysis",
    "named_channels",
    "plan_variations",
    "sample_directions",
    "shape_systematics",
    "systematics_of",
]
