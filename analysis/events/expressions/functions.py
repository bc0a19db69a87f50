"""The functions that an expression can call, by name. `analysis.config.expression` checks their arguments' number."""

from collections.abc import Callable
from functools import partial
from typing import Any

import awkward as ak
import numpy as np

from analysis.events.expressions import operations as ops

ELEMENTWISE: dict[str, np.ufunc] = {
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "pow": np.power,
    "hypot": np.hypot,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
    "floor": np.floor,
    "ceil": np.ceil,
    "sign": np.sign,
    "isfinite": np.isfinite,
    "isnan": np.isnan,
}


def _in_float64(function: np.ufunc, *arguments: Any) -> Any:
    return function(*map(ops.real, arguments))


def _absolute(value: Any) -> Any:
    return np.abs(ops.signed(value))


def _clip(value: Any, low: Any, high: Any) -> Any:
    value = ops.signed(value)
    if ops.kind(value) == "u":  # which cannot be compared with a negative bound
        value = ops.real(value)
    return np.minimum(np.maximum(value, low), high)


def _length(values: Any) -> np.ndarray:
    return ak.to_numpy(ak.num(ops.lists(values, "len()"), axis=1))


def _sum(values: Any) -> np.ndarray:
    dtype: type = np.float64
    if ops.kind(ops.lists(values, "sum()")) != "f":
        _, counts = ops.flat(values)
        longest = int(counts.max(initial=1))
        dtype = ops.type_that_holds([longest * bound for bound in ops.integer_bounds(values)])
    return ak.to_numpy(ak.sum(ops.cast(values, dtype), axis=1))


def _count(values: Any) -> np.ndarray:
    """The number of true conditions, or the length of a list of measured values."""
    if ops.kind(ops.lists(values, "count()")) == "b":
        return _sum(values)
    content, _ = ops.flat(values)
    if ops.kind(values) != "f" or _look_like_flags(content):
        raise ValueError("count() of integers is ambiguous: write count(flag != 0) for flags, or len() for all")
    return _length(values)


def _look_like_flags(values: np.ndarray) -> bool:
    return bool(np.isin(values, (0, 1)).all() and not values.all())


def _any(values: Any) -> np.ndarray:
    return ak.to_numpy(ak.any(ops.truth(ops.lists(values, "any()")), axis=1))


def _all(values: Any) -> np.ndarray:
    return ak.to_numpy(ak.all(ops.truth(ops.lists(values, "all()")), axis=1))


def _extreme(name: str, find: Callable[..., Any], values: Any, if_empty: float = np.nan) -> np.ndarray:
    """The result of `find`, such as `ak.max`, in each list. A missing value is neither the largest nor the smallest."""
    values = ops.lists(values, f"{name}()")
    known = ak.nan_to_none(values) if ops.kind(values) == "f" else ops.wide(values)
    extremes = ak.to_numpy(find(known, axis=1))
    if isinstance(extremes, np.ma.MaskedArray):
        return np.ma.filled(extremes.astype(ops.type_with_nan(extremes)), if_empty)
    return extremes


def _min(first: Any, second: Any = None) -> Any:
    """The smallest element of a list, or the smaller of two values."""
    if second is None:
        return _extreme("min", ak.min, first)
    return np.minimum(*ops.alike(first, second))


def _max(first: Any, second: Any = None) -> Any:
    """The largest element of a list, or the larger of two values."""
    if second is None:
        return _extreme("max", ak.max, first)
    return np.maximum(*ops.alike(first, second))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: partial(_in_float64, function) for name, function in ELEMENTWISE.items()},
    "abs": _absolute,
    "where": ops.where,
    "fill": ops.fill,
    "clip": _clip,
    "delta_phi": ops.delta_phi,
    "delta_r": ops.delta_r,
    "sum": _sum,
    "len": _length,
    "count": _count,
    "any": _any,
    "all": _all,
    "min": _min,
    "max": _max,
    "argmin": partial(_extreme, "argmin", ak.argmin),
    "argmax": partial(_extreme, "argmax", ak.argmax),
    # ROOT's spellings
    "Sum$": _sum,
    "Length$": _length,
    "Alt$": ops.fill,
    "Min$": partial(_extreme, "Min$", ak.min, if_empty=0),
    "Max$": partial(_extreme, "Max$", ak.max, if_empty=0),
}
