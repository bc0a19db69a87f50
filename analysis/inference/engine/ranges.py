"""Finds the parameters that a fit presses against an end of their range, and says so in the result."""

import warnings
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.likelihood import Point
from analysis.inference.engine.model import FitModel, Parameters

BOUND_BY_A_RANGE = "A parameter's range limits this result"
ZERO = 1e-10  # pyhf's stand-in for a lower bound of zero
ROUNDING = 1e-16  # a slope^2 / curvature below this is no pressure
MOST_NAMED = 5


class RangeWarning(UserWarning):
    """A result would be another if a parameter's range were wider."""


class Binding(NamedTuple):
    """An end of a range at which a fit stops. `is_physical` marks the zero of a free factor, which no user chose."""

    name: str
    side: str
    end: float
    is_physical: bool = False


def bindings_at(point: Point, values: NDArray | None = None, gradient: NDArray | None = None) -> list[Binding]:
    """Return the ends of ranges that hold a fit back. The zero of the parameter of interest does not count.

    Args:
        point: The likelihood at the fit's minimum.
        values: The fit's values, if it took a last small step beyond `point`.
        gradient: The gradient after that step.
    """
    model = point.likelihood.model
    values = point.values if values is None else values
    gradient = point.gradient if gradient is None else gradient
    at_lower, at_upper = _at_ends(model.parameters, values)
    pressed = (at_lower & (gradient > 0)) | (at_upper & (gradient < 0))
    pressed[model.poi] &= model.parameters.lower[model.poi] < 0
    bindings = []
    for index in pressed.nonzero()[0].tolist():
        if gradient[index] ** 2 > ROUNDING * abs(point.hessian[index, index]):
            bindings += binding_of(model, index, upper=bool(at_upper[index]))
    return bindings + _bin_factor_bindings(point)


def binding_of(model: FitModel, index: int, upper: bool) -> list[Binding]:
    """Return one end of a parameter's range as a list of one; of none for the zero of a single bin's factor."""
    parameters = model.parameters
    name = repr(model.names[index])
    if upper:
        return [Binding(name, "upper", float(parameters.upper[index]))]
    end = float(parameters.lower[index])
    is_physical = abs(end) <= ZERO and not model.interpolated[index]
    if is_physical and model.per_bin[index]:  # as happens in any bin without data
        return []
    return [Binding(name, "lower", end, is_physical)]


def _bin_factor_bindings(point: Point) -> list[Binding]:
    """Return the ends, other than zero, at which the bins' own factors stop."""
    model = point.likelihood.model
    factors = model.bin_factors
    at_lower, at_upper = _at_ends(factors, point.gamma)
    has_effect = point.yields.parts[1] != 0
    stopped = has_effect & (at_upper | (at_lower & (factors.lower > ZERO)))
    bindings = []
    for index in stopped.nonzero()[0].tolist():
        side = "upper" if at_upper[index] else "lower"
        bindings.append(Binding(f"the factor of {model.describe_bin(index)}", side, float(point.gamma[index])))
    return bindings


def _at_ends(parameters: Parameters, values: NDArray) -> tuple[NDArray, NDArray]:
    """Return masks of the floating parameters at their lower bound, and of those at their upper bound."""
    margin = 1e-12 * np.abs(values)
    floating = parameters.floating
    at_lower = values <= parameters.lower + margin
    at_upper = values >= parameters.upper - margin
    return floating & at_lower, floating & at_upper


def range_warnings(bindings: Iterable[Binding]) -> list[str]:
    """Return `describe_bindings`, and issue a `RangeWarning` if a range that somebody chose is among them."""
    sentences = describe_bindings(bindings)
    for sentence in filter(is_about_a_range, sentences):
        warnings.warn(sentence, RangeWarning, stacklevel=4)  # past the result and its decorator
    return sentences


def describe_bindings(bindings: Iterable[Binding]) -> list[str]:
    """Return what a result must say about the bindings of its fits: first the chosen ranges, then the zeros."""
    distinct = sorted(set(bindings))
    chosen = [binding for binding in distinct if not binding.is_physical]
    at_zero = [binding.name for binding in distinct if binding.is_physical]
    sentences = []
    if chosen:
        stops = [f"{binding.name} stops at its {binding.side} bound of {binding.end:g}" for binding in chosen]
        sentences.append(f"{BOUND_BY_A_RANGE}: {_listed(stops, '; ')}. With a wider range it would differ.")
    if at_zero:
        sentences.append(
            f"A fit takes {_listed(at_zero, ', ')} to zero, the least that a normalisation can be. "
            "Errors from the Hessian and the asymptotic formulae are only approximate there."
        )
    return sentences


def is_about_a_range(warning: str) -> bool:
    """Return whether a warning is one that must come before the result that it is about."""
    return BOUND_BY_A_RANGE in warning


def _listed(items: list[str], separator: str) -> str:
    rest = len(items) - MOST_NAMED
    if rest > 0:
        items = [*items[:MOST_NAMED], f"and {rest} more"]
    return separator.join(items)
