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


def make_binning(method: "str | type[Binning]", **options: Any) -> "Binning":
    """An estimator with those of the options that it has.

    Args:
        method: The name of a built-in method, or a subclass of `Binning`.
        options: Parameters of the estimator, such as `k` and `signal`.
    """
    from analysis.binning.base import Binning

    chosen = estimator_class(method) if isinstance(method, str) else method
    if not (isinstance(chosen, type) and issubclass(chosen, Binning)):
        raise AnalysisError(f"a binning method must be a subclass of analysis.binning.Binning, and {chosen!r} is not")
    estimator = chosen()
    return estimator.set_params(**{name: options[name] for name in estimator.get_params() if name in options})
