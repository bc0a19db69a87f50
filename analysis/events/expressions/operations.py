"""The functions of expressions, on numbers, on one number an event (numpy) and on a list an event (awkward)."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import awkward as ak
import numpy as np


def is_list(value: Any) -> bool:
    """Whether each event has a list."""
    return isinstance(value, ak.Array) and value.ndim > 1


def kind(value: Any) -> str:
    """numpy's letter for the type of the values; O for text and for records."""
    if not isinstance(value, ak.Array):
        return np.asarray(value).dtype.kind
    types = value.layout.form.column_types()
    return types[0].kind if not value.fields and isinstance(types[0], np.dtype) else "O"


def dtype_of(column: Any) -> np.dtype:
    """The type of a column's numbers."""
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
    """As float64."""
    return _cast(value, np.float64)


def _extent(value: Any) -> tuple[int, int]:
    """Bounds of some integers and of 0; for a type under 64 bits they are known without looking."""
    content = flat(value)[0] if is_list(value) else np.asarray(value)
    if content.dtype.itemsize < 8:
        return (0, 1) if content.dtype == bool else (int(np.iinfo(content.dtype).min), int(np.iinfo(content.dtype).max))
    return int(content.min(initial=0)), int(content.max(initial=0))


def _type_for(numbers: Iterable[int]) -> type:
    """The first of int64, uint64 and float64 that holds all these."""
    least, most = min(numbers := list(numbers)), max(numbers)
    if least >= -(2**63) and most < 2**63:
        return np.int64
    return np.uint64 if least >= 0 and most < 2**64 else np.float64


def wide(value: Any) -> Any:
    """In 64 bits, with a sign where that fits, so that arithmetic does not depend on how a file stores its numbers."""
    return _cast(value, _type_for(_extent(value)) if kind(value) in "biu" else np.float64)


def arithmetic(operation: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    """Integers stay exact within 64 bits, and become real numbers beyond; they never wrap round.

    Args:
        operation: `add`, `sub`, `mul`, `floordiv` or `mod` of the module `operator`.
        first: Its left side.
        second: Its right side.
    """
    dtype: type = np.float64
    if kind(first) in "biu" and kind(second) in "biu":
        left, right = _extent(first), _extent(second)
        if operation in (operator.floordiv, operator.mod):
            dtype = _type_for([*left, *right])
        else:
            dtype = _type_for(operation(a, b) for a in left for b in right)
    if operation is operator.mod and dtype is np.float64:
        _check_exact(first)
    return operation(_cast(first, dtype), _cast(second, dtype))


def _check_exact(value: Any) -> None:
    if np.any((np.abs(real(value)) > 2.0**53) & np.isfinite(real(value))):
        raise ValueError("it needs the last digits of a number that is too large to have kept them")


def signed(value: Any) -> Any:
    """Floats keep their precision, so that a stored 2.4 still equals the 2.4 of a cut."""
    return value if kind(value) == "f" else wide(value)


def like(value: Any, model: Any) -> Any:
    """In the precision of `model`, if that holds floats."""
    return _cast(value, dtype_of(model)) if kind(model) == "f" else value


def bitwise(operation: np.ufunc, first: Any, second: Any) -> Any:
    """`&`, `|`, `<<` or `>>` of two integers, of which a missing one is 0."""
    if operation is np.left_shift:
        return arithmetic(operator.mul, _integer(first), _power_of_two(_integer(second)))
    first, second = _integer(first), _integer(second)
    dtype = np.uint64 if "u" in (kind(first), kind(second)) else np.int64
    return operation(_cast(first, dtype), _cast(second, dtype))


def _power_of_two(exponent: Any) -> Any:
    least, most = _extent(exponent)
    if least < 0 or most > 63:
        raise ValueError("<< shifts by 0 to 63 bits")
    return np.left_shift(np.uint64(1), _cast(exponent, np.uint64))


def _integer(value: Any) -> Any:
    if kind(value) != "f":
        return wide(value)
    _check_exact(value)
    return _cast(fill(value, 0), np.int64)


def truth(value: Any) -> Any:
    """True for what is neither zero nor NaN."""
    return value if kind(value) == "b" else np.less(value, 0) | np.greater(value, 0)


def alike(first: Any, second: Any) -> tuple[Any, Any]:
    """Type a written number by its partner: 999 must not wrap round in a byte, nor 2.4 differ from a stored 2.4."""

    def typed(value: Any, partner: Any) -> Any:
        if getattr(value, "ndim", 0) or kind(value) == "b":
            return value
        return like(value, partner) if kind(partner) == "f" and hasattr(partner, "ndim") else wide(value)

    return typed(first, second), typed(second, first)


def where(condition: Any, chosen: Any, other: Any) -> Any:
    """`chosen` where the condition holds, and `other` elsewhere."""
    parts = (truth(condition), *alike(chosen, other))
    if any(map(is_list, parts)):
        events = len(next(filter(is_list, parts)))  # awkward would widen a lone number to 64 bits
        columns = (part if is_list(part) else np.full(events, part) for part in parts)
        return ak.where(*ak.broadcast_arrays(*columns), mergebool=True)
    return np.where(*parts)[()]


def fill(value: Any, default: Any) -> Any:
    """`default` in place of NaN."""
    return where(np.isnan(value), default, value) if kind(value) == "f" else value


def lists(value: Any, user: str) -> ak.Array:
    """Refuse a value that is no list, naming the `user` that needs one."""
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
    """Whether neither is a list, or both are lists of the same lengths."""
    if not (is_list(first) and is_list(second)):
        return is_list(first) == is_list(second)
    return np.array_equal(flat(first)[1], flat(second)[1])


def unflat(content: np.ndarray, counts: np.ndarray) -> ak.Array:
    """The inverse of `flat`."""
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


def _summable(values: ak.Array) -> ak.Array:
    if kind(values) == "f":
        return real(values)
    longest = int(flat(values)[1].max(initial=1))
    return _cast(values, _type_for(longest * end for end in _extent(values)))


def _known(values: ak.Array) -> ak.Array:
    """A missing value is neither the largest nor the smallest."""
    return ak.nan_to_none(values) if kind(values) == "f" else wide(values)


def _extreme(name: str, of_list: Callable[..., Any], of_two: np.ufunc) -> Callable[..., Any]:
    return lambda *values: of_two(*alike(*values)) if len(values) == 2 else _reducer(name, of_list, _known)(*values)


def _in_float64(function: np.ufunc) -> Callable[..., Any]:
    return lambda *values: function(*map(real, values))


def _clip(value: Any, low: Any, high: Any) -> Any:
    value = signed(value)
    return np.minimum(np.maximum(real(value) if kind(value) == "u" else value, low), high)


def delta_phi(first: Any, second: Any) -> Any:
    """The difference of two angles, from -pi to pi."""
    return (real(first) - real(second) + np.pi) % (2 * np.pi) - np.pi


def delta_r(first_eta: Any, first_phi: Any, second_eta: Any, second_phi: Any) -> Any:
    """Return the distance of two directions in eta and phi."""
    return np.hypot(real(first_eta) - real(second_eta), delta_phi(first_phi, second_phi))


_NUMPY_NAMES = {"asin": "arcsin", "acos": "arccos", "atan": "arctan", "asinh": "arcsinh", "atan2": "arctan2"}
_ELEMENTWISE = "sqrt exp log log10 sin cos tan sinh cosh tanh floor ceil sign isfinite isnan hypot pow"
_sum, _length = _reducer("sum", ak.sum, _summable), _reducer("len", ak.num, lambda values: values)

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _in_float64(getattr(np, _NUMPY_NAMES.get(name, name))) for name in [*_ELEMENTWISE.split(), *_NUMPY_NAMES]},
    "abs": lambda value: np.abs(signed(value)),
    "where": where,
    "fill": fill,
    "clip": _clip,
    "delta_phi": delta_phi,
    "delta_r": delta_r,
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
