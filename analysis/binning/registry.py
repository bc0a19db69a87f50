"""The binning methods by name. Reading this file imports neither numpy nor scikit-learn."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from analysis.errors import AnalysisError, suggestion

if TYPE_CHECKING:
    from analysis.binning.base import Binning


@dataclass(frozen=True)
class Method:
    """An estimator class in the module of this package that has the method's name."""

    class_name: str
    uses_uncertainties: bool = False


REGISTRY = {
    "kmeans": Method("KMeansBinning"),
    "maxscore": Method("MaxScoreBinning"),
    "transfod": Method("TransfoDBinning"),
    "fisher": Method("FisherBinning", uses_uncertainties=True),
}


def estimator_class(method: str) -> type["Binning"]:
    if method not in REGISTRY:
        raise AnalysisError(
            f"unknown binning method {method!r}, not one of {', '.join(REGISTRY)}{suggestion(method, REGISTRY)}"
        )
    return getattr(import_module(f"{__package__}.{method}"), REGISTRY[method].class_name)


def make_binning(method: str, **options: Any) -> "Binning":
    """The estimator of that name, with those of the options that it has."""
    estimator = estimator_class(method)()
    return estimator.set_params(**{name: options[name] for name in estimator.get_params() if name in options})
