"""Compute expressions on columns. A missing value is NaN, and every comparison with it is false."""

import ast
import math
import operator
import warnings
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import awkward as ak
import numpy as np

from analysis.config.corrections import Lookup
from analysis.config.expression import names_behind, parse
from analysis.errors import AnalysisError
from analysis.events.corrections.lookups import look_up
from analysis.events.expressions import operations as ops
from analysis.events.expressions.functions import FUNCTIONS
from analysis.events.readers.event_file import Column, FileError, no_such_column
from analysis.events.selection import InputWarning

CONSTANTS = {"true": True, "false": False, "pi": math.pi}
_ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_ALWAYS_REAL = {ast.Div: np.divide, ast.Pow: np.power}
_BITS = {ast.BitAnd: np.bitwise_and, ast.BitOr: np.bitwise_or, ast.LShift: np.left_shift, ast.RShift: np.right_shift}


def _differs(first: Any, second: Any) -> Any:
    """Unlike numpy's `!=`, this is false for NaN."""
    return np.less(first, second) | np.greater(first, second)


_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: np.equal,
    ast.NotEq: _differs,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}


class _Failure(AnalysisError):
    """An error whose message already names the expression."""


class Scope:
    """The columns of some events, on which expressions are computed.

    Args:
        columns: The columns by name.
        length: The number of events.
        define: Expressions by name, which others can use as if they were columns.
        comparing: Another scope in which to make all comparisons, such as one that still has the placeholders.
        lookups: The corrections that `lookup(...)` can call.
    """

    def __init__(
        self,
        columns: Mapping[str, Column],
        length: int,
        define: Mapping[str, str] | None = None,
        comparing: "Scope | None" = None,
        lookups: Mapping[str, Lookup] | None = None,
    ) -> None:
        self.columns = columns
        self.length = length
        self.define = define or {}
        self._comparing = comparing
        self._lookups = lookups or {}
        self._defined: dict[str, Any] = {}  # the values of the definitions that were used so far
        self._open: list[str] = []  # the definitions that are being computed, the innermost last

    def value(self, expression: str, what: str) -> Any:
        """Return the value of an expression: a number, one number an event, or a list an event.

        Args:
            expression: The expression's text.
            what: Its name in messages.
        """
        try:
            with np.errstate(all="ignore"):
                return self._evaluate(parse(expression))
        except (FileError, _Failure):
            raise
        except (ValueError, TypeError, IndexError, OverflowError, RecursionError) as error:
            cause = str(error).partition("\n")[0]
            if "broadcast" in cause or "cannot slice" in cause:
                cause = "it combines lists of different lengths"
            raise _Failure(f"{_named(what, expression)}: {cause}") from None

    def per_event(self, expression: str, what: str) -> np.ndarray:
        """Return the `value` as one number for each event; a list is an error."""
        value = self.value(expression, what)
        if ops.is_list(value):
            cause = "gives a list for each event; reduce it with any(), all(), sum(), count(), max() or [0]"
            raise AnalysisError(f"{_named(what, expression)} {cause}")
        return np.broadcast_to(value, self.length)

    def condition(self, expression: str, what: str) -> np.ndarray:
        """Return the `value` as true or false for each event; zero and NaN are false."""
        return ops.truth(self.per_event(expression, what))

    def undefined(self, expression: str) -> np.ndarray:
        """Return for each event whether a column that the expression uses is NaN."""
        has_nan = np.zeros(self.length, bool)
        for name in names_behind(expression, self.define):
            spelling = self._spelling(name)
            if spelling is None or ops.kind(self.columns[spelling]) != "f":
                continue
            is_nan = np.isnan(self.columns[spelling])
            has_nan |= ak.to_numpy(ak.any(is_nan, axis=1)) if ops.is_list(is_nan) else is_nan
        return has_nan

    def _spelling(self, name: str) -> str | None:
        """The column that a name stands for, as Jet_pt for Jet.pt; None if there is none."""
        for spelling in (name, name.replace(".", "_")):
            if spelling in self.columns:
                return spelling
        return None

    def _look_up(self, name: str) -> Any:
        """The value of a definition, a column or a constant."""
        # Inside its own definition, a name is the column that it replaces.
        if name in self.define and self._open[-1:] != [name]:
            return self._definition(name)
        spelling = self._spelling(name)
        if spelling:
            return self.columns[spelling]
        if name in CONSTANTS:
            return CONSTANTS[name]
        raise ValueError(no_such_column(name, [*self.columns, *self.define]))

    def _definition(self, name: str) -> Any:
        """Return the value of an entry of `define`, which is computed only once."""
        if name in self._open:
            raise ValueError(f"the definitions form a circle: {' -> '.join([*self._open, name])}")
        if name not in self._defined:
            self._open.append(name)
            try:
                self._defined[name] = self.value(self.define[name], f"definition {name!r}")
            finally:
                self._open.pop()
        return self._defined[name]

    def _evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=str()):
                raise ValueError("text can only be compared with a column, by == or !=")
            case ast.Constant(value=number):
                return number
            case ast.Name(id=name):
                return ops.numbers(self._look_up(name), name)
            case ast.BoolOp(op=symbol, values=operands):
                combine = np.logical_and if isinstance(symbol, ast.And) else np.logical_or
                return reduce(combine, map(self._truth, operands))
            case ast.UnaryOp(op=ast.Not() | ast.Invert(), operand=operand):
                return np.logical_not(self._truth(operand))
            case ast.UnaryOp(op=symbol, operand=operand):
                return _with_sign(self._evaluate(operand), -1 if isinstance(symbol, ast.USub) else 1)
            case ast.BinOp(left=left, op=symbol, right=right):
                return _binary(type(symbol), self._evaluate(left), self._evaluate(right))
            case ast.Compare() if self._comparing:
                self._comparing._open = self._open  # it goes on inside the same definitions
                return self._comparing._evaluate(node)
            case ast.Compare(left=first, ops=symbols, comparators=others):
                # a < b < c is a < b and b < c.
                return reduce(np.logical_and, map(self._compare, [first, *others], symbols, others))
            case ast.Subscript(value=values, slice=index):
                return self._index(ops.lists(self._evaluate(values), "[...]"), index)
            case ast.Call(func=ast.Name(id="any_of"), args=names):
                return self._any_of(names)
            case ast.Call(func=ast.Name(id="lookup"), args=[ast.Constant(value=str(name)), *arguments]):
                inputs = [self._text_or_number(argument) for argument in arguments]
                return look_up(self._lookups, name, inputs)
            case ast.Call(func=ast.Name(id=name), args=arguments):
                return FUNCTIONS[name](*map(self._evaluate, arguments))
        raise ValueError(f"{ast.unparse(node)!r} is not allowed here")

    def _truth(self, node: ast.expr) -> Any:
        return ops.truth(self._evaluate(node))

    def _text_or_number(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return node.value
        return self._evaluate(node)

    def _compare(self, left: ast.expr, symbol: ast.cmpop, right: ast.expr) -> Any:
        if isinstance(symbol, ast.Eq | ast.NotEq):
            for sides in ((left, right), (right, left)):
                match sides:
                    case ast.Name(id=name), ast.Constant(value=str(text)):
                        is_equal = self._equals_text(name, text)
                        return is_equal if isinstance(symbol, ast.Eq) else ~is_equal
        first, second = ops.alike(self._evaluate(left), self._evaluate(right))
        return _COMPARISONS[type(symbol)](first, second)

    def _equals_text(self, name: str, text: str) -> np.ndarray:
        column = self._look_up(name)
        if ops.kind(column) != "O":
            is_empty = not ops.is_list(column) and np.isnan(column).all()  # empty cells do not say that they are text
            if not is_empty:
                raise ValueError(f"{name} holds numbers, not text")
        return column.astype(object) == text

    def _index(self, values: ak.Array, index: ast.expr) -> Any:
        if not isinstance(index, ast.Slice):
            return ops.pick(values, self._evaluate(index))
        limits = []
        for limit in (index.lower, index.upper, index.step):
            limits.append(None if limit is None else int(self._evaluate(limit)))
        return values[:, slice(*limits)]

    def _any_of(self, arguments: list[ast.expr]) -> Any:
        names = [argument for argument in arguments if isinstance(argument, ast.Name)]  # the parser allows no other
        present = [name for name in names if self._spelling(name.id) or name.id in self.define]
        if not present:
            raise ValueError(f"none of these is in the file; {no_such_column(names[0].id, self.columns)}")
        for name in names:
            if name not in present:
                warnings.warn(f"{name.id} is absent, and the others of any_of decide", InputWarning, stacklevel=1)
        return reduce(np.logical_or, map(self._truth, present))


def _named(what: str, expression: str) -> str:
    """An expression's name in a message, with its text unless that is the name."""
    return what if what.endswith(repr(expression)) else f"{what} ({expression[:200]})"


def _with_sign(value: Any, sign: int) -> Any:
    if ops.kind(value) == "f":
        return value * sign  # in its own precision
    return ops.arithmetic(operator.mul, value, sign)


def _binary(symbol: Any, left: Any, right: Any) -> Any:
    """Return the result of an operator between two values. `symbol` is its class in the syntax tree."""
    if symbol in _ALWAYS_REAL:
        return _ALWAYS_REAL[symbol](ops.real(left), ops.real(right))
    if symbol in _ARITHMETIC:
        return ops.arithmetic(_ARITHMETIC[symbol], left, right)
    are_conditions = (ops.kind(left) == "b", ops.kind(right) == "b")
    if all(are_conditions) and symbol in (ast.BitAnd, ast.BitOr):
        return _BITS[symbol](left, right)
    if any(are_conditions):
        raise ValueError("& and | join two conditions or two integers; for a condition and a number use && or ||")
    return ops.bitwise(_BITS[symbol], left, right)
