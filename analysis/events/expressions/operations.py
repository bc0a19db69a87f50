"""Operations on the values of expressions: a number, one number an event (numpy), or a list an event (awkward)."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import awkward as ak
import numpy as np

WHOLE = "biu"  # numpy's letters for flags, signed and unsigned integers
NUMERIC = "biuf"
LARGEST_EXACT_FLOAT = 2.0**53  # beyond it, a float64 has lost the last digits of an integer


def is_list(value: Any) -> bool:
    """Return whether each event has a list."""
    return isinstance(value, ak.Array) and value.ndim > 1


def kind(value: Any) -> str:
    """Return numpy's letter for the type of the values: b for flags, i or u for integers, f for floats, else O."""
    if not isinstance(value, ak.Array):
        return np.asarray(value).dtype.kind
    if value.fields:
        return "O"
    dtype = dtype_of(value)
    return dtype.kind if isinstance(dtype, np.dtype) else "O"


def dtype_of(column: Any) -> np.dtype:
    """Return the type of a column's numbers."""
    return column.layout.form.column_types()[0] if isinstance(column, ak.Array) else column.dtype


def numbers(value: Any, name: str) -> Any:
    """Return a column as it is if it is numeric; otherwise raise an error that shows a value which is not."""
    if kind(value) in NUMERIC and getattr(value, "ndim", 0) <= 2:
        return value
    if not isinstance(value, np.ndarray) or kind(value) != "O":
        raise ValueError(f"column {name!r} holds neither numbers nor lists of numbers")

    message = f"column {name!r} holds text where numbers are needed"
    for text in value:
        if text and not _is_number(text):
            message += f", such as {text!r}"
            if "," in str(text):
                message += "; write numbers with a decimal point and no thousands separator"
            break
    raise ValueError(message)


def _is_number(text: Any) -> bool:
    try:
        float(text)
    except (TypeError, ValueError):
        return False
    return True


def cast(value: Any, dtype: Any) -> Any:
    """Return a value in another type."""
    if isinstance(value, ak.Array):
        return ak.values_astype(value, dtype)
    return np.asarray(value, dtype)[()]  # [()] leaves an array alone, and unpacks a single number


def real(value: Any) -> Any:
    """Return a value as float64."""
    return cast(value, np.float64)


def integer_bounds(value: Any) -> tuple[int, int]:
    """Return bounds that hold some integers and 0. For a type under 64 bits they are known without looking."""
    content = flat(value)[0] if is_list(value) else np.asarray(value)
    if content.dtype == bool:
        return 0, 1
    if content.dtype.itemsize < 8:
        limits = np.iinfo(content.dtype)
        return int(limits.min), int(limits.max)
    return int(content.min(initial=0)), int(content.max(initial=0))


def type_that_holds(integers: Sequence[int]) -> type:
    """Return the first of int64, uint64 and float64 that holds all these."""
    least, most = min(integers), max(integers)
    if least >= -(2**63) and most < 2**63:
        return np.int64
    if least >= 0 and most < 2**64:
        return np.uint64
    return np.float64


def wide(value: Any) -> Any:
    """Return a value in 64 bits, with a sign where that fits, so that it does not matter how a file stores it."""
    if kind(value) in WHOLE:
        return cast(value, type_that_holds(integer_bounds(value)))
    return real(value)


def signed(value: Any) -> Any:
    """Return integers as `wide` does. Floats keep their precision, so that a stored 2.4 still equals a cut's 2.4."""
    return value if kind(value) == "f" else wide(value)


def like(value: Any, model: Any) -> Any:
    """Return a value in the precision of `model` if that holds floats, and else as it is."""
    return cast(value, dtype_of(model)) if kind(model) == "f" else value


def alike(first: Any, second: Any) -> tuple[Any, Any]:
    """Return two values, of which a written number has the type of its partner.

    999 must not wrap round beside a column of bytes, nor 2.4 differ from a 2.4 that is stored as float32.
    """
    return _typed_by(first, second), _typed_by(second, first)


def _typed_by(value: Any, partner: Any) -> Any:
    is_column = getattr(value, "ndim", 0) > 0
    if is_column or kind(value) == "b":
        return value
    partner_has_precision = kind(partner) == "f" and hasattr(partner, "ndim")  # a written number has none
    return like(value, partner) if partner_has_precision else wide(value)


def arithmetic(operation: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    """Return `operation(first, second)`. Integers stay exact within 64 bits and become real beyond; none wraps round.

    Args:
        operation: `add`, `sub`, `mul`, `floordiv` or `mod` of the module `operator`.
        first: Its left side.
        second: Its right side.
    """
    dtype = _result_type(operation, first, second)
    if operation is operator.mod and dtype is np.float64:
        _check_exact(first)
    return operation(cast(first, dtype), cast(second, dtype))


def _result_type(operation: Callable[[Any, Any], Any], first: Any, second: Any) -> type:
    """Return a type in which the operation cannot overflow: an integer one for integers, and else float64."""
    if kind(first) not in WHOLE or kind(second) not in WHOLE:
        return np.float64
    first_bounds, second_bounds = integer_bounds(first), integer_bounds(second)
    if operation not in (operator.floordiv, operator.mod):
        extremes = [operation(*pair) for pair in itertools.product(first_bounds, second_bounds)]
        return type_that_holds(extremes)
    if np.any(np.equal(second, 0)):
        return np.float64  # numpy's integers would give 0 for a division by zero
    return type_that_holds([*first_bounds, *second_bounds])


def _check_exact(value: Any) -> None:
    size = np.abs(real(value))
    if np.any((size > LARGEST_EXACT_FLOAT) & np.isfinite(size)):
        raise ValueError("it needs the last digits of a number that is too large to have kept them")


def bitwise(operation: np.ufunc, first: Any, second: Any) -> Any:
    """Return `&`, `|`, `<<` or `>>` of two integers, of which a missing one is 0."""
    first, second = _integer(first), _integer(second)
    if operation is np.left_shift:  # as a product, which cannot wrap round
        return arithmetic(operator.mul, first, _power_of_two(second))
    dtype = np.uint64 if "u" in (kind(first), kind(second)) else np.int64
    return operation(cast(first, dtype), cast(second, dtype))


def _power_of_two(exponent: Any) -> Any:
    least, most = integer_bounds(exponent)
    if least < 0 or most > 63:
        raise ValueError("<< shifts by 0 to 63 bits")
    return np.left_shift(np.uint64(1), cast(exponent, np.uint64))


def _integer(value: Any) -> Any:
    if kind(value) != "f":
        return wide(value)
    _check_exact(value)
    return cast(fill(value, 0), np.int64)


def truth(value: Any) -> Any:
    """Return true for what is neither zero nor NaN."""
    return value if kind(value) == "b" else np.less(value, 0) | np.greater(value, 0)


def where(condition: Any, chosen: Any, other: Any) -> Any:
    """Return `chosen` where the condition holds, and `other` elsewhere."""
    arguments = [truth(condition), *alike(chosen, other)]
    list_arguments = [argument for argument in arguments if is_list(argument)]
    if not list_arguments:
        return np.where(*arguments)[()]
    n_events = len(list_arguments[0])
    # awkward would widen a lone number to 64 bits, so each becomes a column first.
    columns = [argument if is_list(argument) else np.full(n_events, argument) for argument in arguments]
    return ak.where(*ak.broadcast_arrays(*columns), mergebool=True)


def fill(value: Any, default: Any) -> Any:
    """Return a value with `default` in the place of NaN."""
    return where(np.isnan(value), default, value) if kind(value) == "f" else value


def lists(value: Any, user: str) -> ak.Array:
    """Return a value as it is if each event has a list; otherwise raise an error that names the `user` of it."""
    if not is_list(value):
        raise ValueError(f"{user} needs a list for each event, such as Jet_pt")
    return value


def flat(values: ak.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return the elements of all lists as one array, and how many of them each event has."""
    layout = values.layout
    if isinstance(layout, ak.contents.ListOffsetArray) and layout.content.is_numpy:  # as files give it: no copy
        offsets = np.asarray(layout.offsets.data, np.int64)
        content = np.asarray(layout.content.data)
        return content[offsets[0] : offsets[-1]], np.diff(offsets)
    return ak.to_numpy(ak.flatten(values)), ak.to_numpy(ak.num(values, axis=1))


def unflat(content: np.ndarray, counts: np.ndarray) -> ak.Array:
    """Return the lists that `flat` has taken apart."""
    offsets = ak.index.Index64(np.concatenate([[0], np.cumsum(counts)]))
    return ak.Array(ak.contents.ListOffsetArray(offsets, ak.contents.NumpyArray(content)))


def list_starts(counts: np.ndarray) -> np.ndarray:
    """Return where each event's list starts among the elements that `flat` gives."""
    return np.cumsum(counts) - counts


def same_shape(first: Any, second: Any) -> bool:
    """Return whether neither is a list, or both are lists of the same lengths."""
    if not (is_list(first) and is_list(second)):
        return is_list(first) == is_list(second)
    _, first_counts = flat(first)
    _, second_counts = flat(second)
    return np.array_equal(first_counts, second_counts)


def pick(values: ak.Array, index: Any) -> Any:
    """Return `values[index]` in each event. An element that is not there is NaN, or false in a list of flags."""
    if kind(index) == "b":
        if not same_shape(lists(index, "a condition in [...]"), values):
            raise ValueError("the condition in [...] is about another list than the one before it")
        return values[index]

    content, counts = flat(values)
    event = np.arange(len(counts))
    if not is_list(index):
        # Only a written -1 is the last element: in a column such as Muon_jetIdx it means "none".
        counts_from_end = np.ndim(index) == 0 and index < 0
        position = counts + index if counts_from_end else np.broadcast_to(index, len(counts))
        return _elements(content, counts, event, position)

    position, index_counts = flat(index)
    event = np.repeat(event, index_counts)
    if np.array_equal(index_counts, counts) and _are_flags(position, event, counts):
        raise ValueError("the list in [...] holds flags stored as numbers, not positions; write [flag != 0]")
    return unflat(_elements(content, counts, event, position), index_counts)


def _elements(content: np.ndarray, counts: np.ndarray, event: np.ndarray, position: np.ndarray) -> np.ndarray:
    """For each pair of an event and a position, that element of some flat lists."""
    if content.dtype == bool:
        elements = np.zeros(len(event), bool)
    else:
        elements = np.full(len(event), np.nan, type_with_nan(content))
    exists = (position >= 0) & (position < counts[event])
    elements[exists] = content[list_starts(counts)[event[exists]] + position[exists].astype(np.int64)]
    return elements


def _are_flags(position: np.ndarray, event: np.ndarray, counts: np.ndarray) -> bool:
    """One number for each element is a list of positions if it puts them in another order, or says -1 for none."""
    if (position < 0).any():
        return False
    sorted_in_event = position[np.lexsort((position, event))]
    every_position = np.arange(len(event)) - list_starts(counts)[event]
    return not np.array_equal(sorted_in_event, every_position)


def type_with_nan(values: np.ndarray) -> Any:
    """Return the type that holds these values and NaN."""
    return values.dtype if values.dtype.kind == "f" else np.float64


def delta_phi(first: Any, second: Any) -> Any:
    """Return the difference of two angles, from -pi to pi."""
    return (real(first) - real(second) + np.pi) % (2 * np.pi) - np.pi


def delta_r(first_eta: Any, first_phi: Any, second_eta: Any, second_phi: Any) -> Any:
    """Return the distance of two directions in eta and phi."""
    return np.hypot(real(first_eta) - real(second_eta), delta_phi(first_phi, second_phi))
