"""The binning methods by name. Reading this file imports neither numpy nor scikit-learn."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from analysis.errors import AnalysisError, suggestion

if TYPE_CHECKING:
    from analysis.binning.base import Binning


@dataclass(frozen=True)
class Registration:
    """An estimator class in the module of this package that has the method's name."""

    class_name: str
    uses_uncertainties: bool = False


REGISTRY = {
    "kmeans": Registration("KMeansBinning"),
    "maxscore": Registration("MaxScoreBinning"),
    "transfod": Registration("TransfoDBinning"),
    "fisher": Registration("FisherBinning", uses_uncertainties=True),
}


def estimator_class(method: str) -> type["Binning"]:
    """Return the class of the built-in method of this name."""
    if method not in REGISTRY:
        raise AnalysisError(
            f"unknown binning method {method!r}, not one of {', '.join(REGISTRY)}{suggestion(method, REGISTRY)}"
        )
    module = import_module(f"{__package__}.{method}")
    return getattr(module, REGISTRY[method].class_name)


def make_binning(method: "str | type[Binning]", **options: Any) -> "Binning":
    """Return an estimator with those of the options that it has.

    Args:
        method: The name of a built-in method, or a subclass of `Binning`.
        options: Parameters of the estimator, such as `k` and `signal`.
    """
    from analysis.binning.base import Binning

    chosen = estimator_class(method) if isinstance(method, str) else method
    if not (isinstance(chosen, type) and issubclass(chosen, Binning)):
        raise AnalysisError(f"a binning method must be a subclass of analysis.binning.Binning, and {chosen!r} is not")
    estimator = chosen()
    accepted = estimator.get_params().keys()
    if foreign := options.keys() - accepted:
        fisher = estimator_class("fisher")()  # it has the options of all built-in methods
        known = accepted | fisher.get_params().keys()
        if unknown := foreign - known:
            name = min(unknown)
            raise AnalysisError(f"no binning method has the option {name!r}{suggestion(name, known)}")
    return estimator.set_params(**{name: options[name] for name in accepted if name in options})
