"""Arithmetic that carries the first and second derivatives along with each value (automatic differentiation)."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

NEAR_ZERO = 1e-12  # the derivatives of a root are infinite at zero, so there they are taken at this distance


class Jet(NamedTuple):
    """Values with their derivatives by some variables.

    Attributes:
        value: An array of any shape.
        slopes: The first derivatives, as (variables, ...). None for a constant.
        curvatures: The second derivatives, as (variables, variables, ...). None if they are not wanted.
    """

    value: NDArray
    slopes: NDArray | None
    curvatures: NDArray | None

    @classmethod
    def constant(cls, value: NDArray) -> "Jet":
        """Return values that depend on no variable."""
        return cls(value, None, None)


def _chain(inner: Jet, value: NDArray, slope: NDArray | float, curvature: NDArray | float) -> Jet:
    """Return f(inner), given f and its two derivatives there."""
    if inner.slopes is None:
        return Jet.constant(value)
    curvatures = None
    if inner.curvatures is not None:
        curvatures = slope * inner.curvatures + curvature * inner.slopes[:, None] * inner.slopes
    return Jet(value, slope * inner.slopes, curvatures)


def _add(left: Jet, right: Jet) -> Jet:
    value = left.value + right.value
    if left.slopes is None:
        return right._replace(value=value)
    if right.slopes is None:
        return left._replace(value=value)
    if left.curvatures is None or right.curvatures is None:
        return Jet(value, left.slopes + right.slopes, None)
    return Jet(value, left.slopes + right.slopes, left.curvatures + right.curvatures)


def _multiply(left: Jet, right: Jet) -> Jet:
    value = left.value * right.value
    if left.slopes is None:
        return _chain(right, value, left.value, 0.0)
    if right.slopes is None:
        return _chain(left, value, right.value, 0.0)
    slopes = left.slopes * right.value + right.slopes * left.value
    if left.curvatures is None or right.curvatures is None:
        return Jet(value, slopes, None)
    mixed = left.slopes[:, None] * right.slopes
    curvatures = left.curvatures * right.value + right.curvatures * left.value + mixed + mixed.swapaxes(0, 1)
    return Jet(value, slopes, curvatures)


def _power(base: Jet, exponent: Jet) -> Jet:
    x, n = base.value, exponent.value
    if exponent.slopes is not None:
        return _exp(_multiply(exponent, _log(base)))
    safe = np.where((x == 0) & (n % 1 != 0), NEAR_ZERO, x)
    # A derivative that vanishes, as the second of x**1 does, must not become 0 x infinity at x = 0.
    slope = np.where(n == 0, 0.0, n * safe ** (n - 1))
    curvature = np.where(n * (n - 1) == 0, 0.0, n * (n - 1) * safe ** (n - 2))
    return _chain(base, x**n, slope, curvature)


def _function(derivatives: Callable[[NDArray], tuple]) -> Callable[[Jet], Jet]:
    """Return the function of jets whose value, slope and curvature are `derivatives(x)`."""
    return lambda inner: _chain(inner, *derivatives(inner.value))


_negative = _function(lambda x: (-x, -1.0, 0.0))
_inverse = _function(lambda x: (1 / x, -1 / x**2, 2 / x**3))
_exp = _function(lambda x: (np.exp(x),) * 3)
_log = _function(lambda x: (np.log(x), 1 / x, -1 / x**2))


def _comparison(compare: Callable[[NDArray, NDArray], NDArray]) -> Callable[[Jet, Jet], Jet]:
    return lambda left, right: Jet.constant(compare(left.value, right.value) * 1.0)


def _choice(prefers_left: Callable[[NDArray, NDArray], NDArray]) -> Callable[[Jet, Jet], Jet]:
    def choose(left: Jet, right: Jet) -> Jet:
        is_left = prefers_left(left.value, right.value) * 1.0
        return _add(_multiply(Jet.constant(is_left), left), _multiply(Jet.constant(1 - is_left), right))

    return choose


def _erf(x: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    slope = 2 / math.sqrt(math.pi) * np.exp(-x * x)
    return np.vectorize(math.erf, otypes=[float])(x), slope, -2 * x * slope


class Operation(NamedTuple):
    """A function of jets, and how many it takes."""

    operands: int
    apply: Callable[..., Jet]


OPERATORS = {
    "+": Operation(2, _add),
    "-": Operation(2, lambda left, right: _add(left, _negative(right))),
    "*": Operation(2, _multiply),
    "/": Operation(2, lambda left, right: _multiply(left, _inverse(right))),
    "**": Operation(2, _power),
    "<": Operation(2, _comparison(np.less)),
    "<=": Operation(2, _comparison(np.less_equal)),
    ">": Operation(2, _comparison(np.greater)),
    ">=": Operation(2, _comparison(np.greater_equal)),
    "==": Operation(2, _comparison(np.equal)),
    "!=": Operation(2, _comparison(np.not_equal)),
    "negative": Operation(1, _negative),
    "positive": Operation(1, lambda inner: inner),
}
FUNCTIONS = {
    "sqrt": Operation(1, lambda inner: _power(inner, Jet.constant(np.array(0.5)))),
    "exp": Operation(1, _exp),
    "log": Operation(1, _log),
    "log10": Operation(1, lambda inner: _multiply(_log(inner), Jet.constant(1 / np.log(10.0)))),
    "abs": Operation(1, _function(lambda x: (np.abs(x), np.where(x < 0, -1.0, 1.0), 0.0))),
    "sin": Operation(1, _function(lambda x: (np.sin(x), np.cos(x), -np.sin(x)))),
    "cos": Operation(1, _function(lambda x: (np.cos(x), -np.sin(x), -np.cos(x)))),
    "tan": Operation(1, _function(lambda x: (np.tan(x), np.cos(x) ** -2, 2 * np.tan(x) / np.cos(x) ** 2))),
    "tanh": Operation(1, _function(lambda x: (np.tanh(x), np.cosh(x) ** -2, -2 * np.tanh(x) / np.cosh(x) ** 2))),
    "atan": Operation(1, _function(lambda x: (np.arctan(x), 1 / (1 + x * x), -2 * x / (1 + x * x) ** 2))),
    "erf": Operation(1, _function(_erf)),
    "pow": Operation(2, _power),
    "min": Operation(2, _choice(np.less_equal)),
    "max": Operation(2, _choice(np.greater_equal)),
}
