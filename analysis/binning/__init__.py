"""From score vectors to the bins of the fit. Names load on first use, so saved bins need no scikit-learn."""

from importlib import import_module
from typing import Any

from analysis.binning.registry import REGISTRY, estimator_class, make_binning

_MODULES = {
    "Bins": "bins",
    "Binning": "base",
    "ScoredEvents": "sample",
    "NearestPoint": "rules",
    "WinningScore": "rules",
    "guard": "merging",
    "MIN_EFFECTIVE_EVENTS": "merging",
    **{method.class_name: name for name, method in REGISTRY.items()},
}
__all__ = ["METHODS", "REGISTRY", "make_binning", *_MODULES]


def __getattr__(name: str) -> Any:
    if name == "METHODS":
        return {method: estimator_class(method) for method in REGISTRY}
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
