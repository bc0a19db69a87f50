"""The functions of expressions, on numbers, on one number an event (numpy) and on a list an event (awkward)."""

from collections.abc import Callable
from typing import Any

import awkward as ak
import numpy as np


def is_list(value: Any) -> bool:
    return isinstance(value, ak.Array) and value.ndim > 1


def kind(value: Any) -> str:
    """numpy's letter for the type of the values; O for text and for records."""
    if not isinstance(value, ak.Array):
        return np.asarray(value).dtype.kind
    types = value.layout.form.column_types()
    return types[0].kind if not value.fields and isinstance(types[0], np.dtype) else "O"


def dtype_of(column: Any) -> np.dtype:
    return column.layout.form.column_types()[0] if isinstance(column, ak.Array) else column.dtype


def numbers(value: Any, name: str) -> Any:
    """Refuse a column that is not numeric, pointing at the value that made it so."""
    if kind(value) in "biuf" and getattr(value, "ndim", 0) <= 2:
        return value
    if not isinstance(value, np.ndarray) or kind(value) != "O":
        raise ValueError(f"column {name!r} holds neither numbers nor lists of numbers")
    odd = next((text for text in value if text and not _is_number(text)), None)
    example = "" if odd is None else f", such as {odd!r}"
    hint = "; write numbers with a decimal point and no thousands separator" if "," in str(odd) else ""
    raise ValueError(f"column {name!r} holds text where numbers are needed{example}{hint}")


def _is_number(text: Any) -> bool:
    try:
        float(text)
    except (TypeError, ValueError):
        return False
    return True


def _cast(value: Any, dtype: Any) -> Any:
    return ak.values_astype(value, dtype) if isinstance(value, ak.Array) else np.asarray(value, dtype)[()]


def real(value: Any) -> Any:
    return _cast(value, np.float64)


def wide(value: Any) -> Any:
    """64 bits and a sign, so that arithmetic does not depend on how a file stores its numbers."""
    return _cast(value, np.float64 if kind(value) == "f" else np.int64)


def signed(value: Any) -> Any:
    """Floats keep their precision, so that a stored 2.4 still equals the 2.4 of a cut."""
    return value if kind(value) == "f" else wide(value)


def like(value: Any, model: Any) -> Any:
    """In the precision of `model`, if that holds floats."""
    return _cast(value, dtype_of(model)) if kind(model) == "f" else value


def integer(value: Any) -> Any:
    return _cast(fill(value, 0), np.int64)


def truth(value: Any) -> Any:
    return value if kind(value) == "b" else np.less(value, 0) | np.greater(value, 0)


def alike(first: Any, second: Any) -> tuple[Any, Any]:
    """Type a written number by its partner: 999 must not wrap round in a byte, nor 2.4 differ from a stored 2.4."""

    def typed(value: Any, partner: Any) -> Any:
        if getattr(value, "ndim", 0) or kind(value) == "b":
            return value
        return like(value, partner) if kind(partner) == "f" and hasattr(partner, "ndim") else wide(value)

    return typed(first, second), typed(second, first)


def where(condition: Any, chosen: Any, other: Any) -> Any:
    parts = (truth(condition), *alike(chosen, other))
    if any(map(is_list, parts)):
        events = len(next(filter(is_list, parts)))  # awkward would widen a lone number to 64 bits
        columns = (part if is_list(part) else np.full(events, part) for part in parts)
        return ak.where(*ak.broadcast_arrays(*columns), mergebool=True)
    return np.where(*parts)[()]


def fill(value: Any, default: Any) -> Any:
    return where(np.isnan(value), default, value) if kind(value) == "f" else value


def lists(value: Any, user: str) -> ak.Array:
    if not is_list(value):
        raise ValueError(f"{user} needs a list for each event, such as Jet_pt")
    return value


def flat(values: ak.Array) -> tuple[np.ndarray, np.ndarray]:
    """All elements, and how many each event has."""
    layout = values.layout
    if isinstance(layout, ak.contents.ListOffsetArray) and layout.content.is_numpy:  # as files give it: no copy
        offsets = np.asarray(layout.offsets.data, np.int64)
        return np.asarray(layout.content.data)[offsets[0] : offsets[-1]], np.diff(offsets)
    return ak.to_numpy(ak.flatten(values)), ak.to_numpy(ak.num(values, axis=1))


def same_shape(first: Any, second: Any) -> bool:
    if not (is_list(first) and is_list(second)):
        return is_list(first) == is_list(second)
    return np.array_equal(flat(first)[1], flat(second)[1])


def unflat(content: np.ndarray, counts: np.ndarray) -> ak.Array:
    offsets = ak.index.Index64(np.concatenate([[0], np.cumsum(counts)]))
    return ak.Array(ak.contents.ListOffsetArray(offsets, ak.contents.NumpyArray(content)))


def pick(values: ak.Array, index: Any) -> Any:
    """values[index] in each event; an element that is not there is NaN, or false."""
    if kind(index) == "b":
        if not same_shape(lists(index, "a condition in [...]"), values):
            raise ValueError("the condition in [...] is about another list than the one before it")
        return values[index]
    content, counts = flat(values)
    events = np.arange(len(counts))
    if is_list(index):
        position, repeats = flat(index)
        events = np.repeat(events, repeats)
        if np.array_equal(repeats, counts) and _are_flags(position, events, counts):
            raise ValueError("the list in [...] holds flags stored as numbers, not positions; write [flag != 0]")
    else:
        # Only a written -1 is the last element: in a column such as Muon_jetIdx it means "none".
        position = counts + index if np.ndim(index) == 0 and index < 0 else np.broadcast_to(index, len(counts))
    there = (position >= 0) & (position < counts[events])
    result = np.zeros(len(events), bool) if content.dtype == bool else np.full(len(events), np.nan, _holder(content))
    result[there] = content[(np.cumsum(counts) - counts)[events[there]] + position[there].astype(np.int64)]
    return unflat(result, repeats) if is_list(index) else result


def _are_flags(position: np.ndarray, events: np.ndarray, counts: np.ndarray) -> bool:
    """One number for each element is a list of positions if it puts them in another order, or says -1 for none."""
    if (position < 0).any():
        return False
    ordered = position[np.lexsort((position, events))]
    return not np.array_equal(ordered, np.arange(len(events)) - (np.cumsum(counts) - counts)[events])


def _count(values: Any) -> np.ndarray:
    if kind(lists(values, "count()")) == "b":
        return _sum(values)
    content = flat(values)[0]
    if kind(values) != "f" or (np.isin(content, (0, 1)).all() and not content.all()):
        raise ValueError("count() of integers is ambiguous: write count(flag != 0) for flags, or len() for all")
    return _length(values)


def _holder(values: Any) -> Any:
    return values.dtype if values.dtype.kind == "f" else np.float64


def _reducer(name: str, function: Callable[..., Any], prepare: Callable[[Any], Any], empty: float = np.nan) -> Any:
    def reduce(values: Any) -> np.ndarray:
        result = ak.to_numpy(function(prepare(lists(values, f"{name}()")), axis=1))
        return np.ma.filled(result.astype(_holder(result)), empty) if isinstance(result, np.ma.MaskedArray) else result

    return reduce


def _known(values: ak.Array) -> ak.Array:
    """A missing value is neither the largest nor the smallest."""
    return ak.nan_to_none(values) if kind(values) == "f" else wide(values)


def _extreme(name: str, of_list: Callable[..., Any], of_two: np.ufunc) -> Callable[..., Any]:
    return lambda *values: of_two(*alike(*values)) if len(values) == 2 else _reducer(name, of_list, _known)(*values)


def _in_float64(function: np.ufunc) -> Callable[..., Any]:
    return lambda *values: function(*map(real, values))


def delta_phi(first: Any, second: Any) -> Any:
    return (real(first) - real(second) + np.pi) % (2 * np.pi) - np.pi


_NUMPY_NAMES = {"asin": "arcsin", "acos": "arccos", "atan": "arctan", "asinh": "arcsinh", "atan2": "arctan2"}
_ELEMENTWISE = "sqrt exp log log10 sin cos tan sinh cosh tanh floor ceil sign isfinite isnan hypot pow"
_sum, _length = _reducer("sum", ak.sum, wide), _reducer("len", ak.num, lambda values: values)

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _in_float64(getattr(np, _NUMPY_NAMES.get(name, name))) for name in [*_ELEMENTWISE.split(), *_NUMPY_NAMES]},
    "abs": lambda value: np.abs(signed(value)),
    "where": where,
    "fill": fill,
    "clip": lambda value, low, high: np.minimum(np.maximum(signed(value), low), high),
    "delta_phi": delta_phi,
    "delta_r": lambda eta1, phi1, eta2, phi2: np.hypot(real(eta1) - real(eta2), delta_phi(phi1, phi2)),
    "sum": _sum,
    "len": _length,
    "count": _count,
    "any": _reducer("any", ak.any, truth),
    "all": _reducer("all", ak.all, truth),
    "min": _extreme("min", ak.min, np.minimum),
    "max": _extreme("max", ak.max, np.maximum),
    "argmin": _reducer("argmin", ak.argmin, _known),
    "argmax": _reducer("argmax", ak.argmax, _known),
    "Sum$": _sum,
    "Length$": _length,
    "Alt$": fill,
    "Min$": _reducer("Min$", ak.min, _known, empty=0),
    "Max$": _reducer("Max$", ak.max, _known, empty=0),
}
