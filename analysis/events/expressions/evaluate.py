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
_REAL = {ast.Div: np.divide, ast.Pow: np.power}
_BITS = {ast.BitAnd: np.bitwise_and, ast.BitOr: np.bitwise_or, ast.LShift: np.left_shift, ast.RShift: np.right_shift}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: np.equal,
    ast.NotEq: lambda a, b: np.less(a, b) | np.greater(a, b),
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}


class _Failure(AnalysisError):
    """An error whose message already names the expression."""


class Scope:
    """The columns of some events, and definitions on top of them."""

    def __init__(
        self,
        columns: Mapping[str, Column],
        length: int,
        define: Mapping[str, str] | None = None,
        comparing: "Scope | None" = None,
        lookups: Mapping[str, Lookup] | None = None,
    ) -> None:
        """Comparisons are made in the scope `comparing`, if there is one; `lookup(...)` calls one of `lookups`."""
        self._lookups = lookups or {}
        self.columns, self.length, self.define, self._comparing = columns, length, define or {}, comparing
        self._defined: dict[str, Any] = {}
        self._open: list[str] = []

    def value(self, expression: str, what: str) -> Any:
        """A number, one number an event, or a list an event.

        Args:
            expression: The expression's text.
            what: Its name in messages.
        """
        try:
            with np.errstate(all="ignore"):
                return self._number(parse(expression))
        except (FileError, _Failure):
            raise
        except (ValueError, TypeError, IndexError, OverflowError, RecursionError) as error:
            cause = str(error).partition("\n")[0]
            if "broadcast" in cause or "cannot slice" in cause:
                cause = "it combines lists of different lengths"
            raise _Failure(f"{_named(what, expression)}: {cause}") from None

    def per_event(self, expression: str, what: str) -> np.ndarray:
        """One number for each event; a list is an error.

        Args:
            expression: The expression's text.
            what: Its name in messages.
        """
        value = self.value(expression, what)
        if ops.is_list(value):
            cause = "gives a list for each event; reduce it with any(), all(), sum(), count(), max() or [0]"
            raise AnalysisError(f"{_named(what, expression)} {cause}")
        return np.broadcast_to(value, self.length)

    def condition(self, expression: str, what: str) -> np.ndarray:
        """True or false for each event; zero and NaN are false.

        Args:
            expression: The expression's text.
            what: Its name in messages.
        """
        return ops.truth(self.per_event(expression, what))

    def undefined(self, expression: str) -> np.ndarray:
        """The events in which a column that the expression uses is NaN."""
        found = np.zeros(self.length, bool)
        for name in names_behind(expression, self.define):
            spelling = self._spelling(name)
            if spelling and ops.kind(column := self.columns[spelling]) == "f":
                found |= ak.to_numpy(ak.any(np.isnan(column), axis=1)) if ops.is_list(column) else np.isnan(column)
        return found

    def _spelling(self, name: str) -> str | None:
        return next((each for each in (name, name.replace(".", "_")) if each in self.columns), None)

    def _look_up(self, name: str) -> Any:
        # Inside its own definition, a name is the column that it replaces.
        if name in self.define and self._open[-1:] != [name]:
            if name in self._open:
                raise ValueError(f"the definitions form a circle: {' -> '.join([*self._open, name])}")
            if name not in self._defined:
                self._open.append(name)
                try:
                    self._defined[name] = self.value(self.define[name], f"definition {name!r}")
                finally:
                    self._open.pop()
            return self._defined[name]
        if spelling := self._spelling(name):
            return self.columns[spelling]
        if name in CONSTANTS:
            return CONSTANTS[name]
        raise ValueError(no_such_column(name, [*self.columns, *self.define]))

    def _number(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=str()):
                raise ValueError("text can only be compared with a column, by == or !=")
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name):
                return ops.numbers(self._look_up(name), name)
            case ast.BoolOp(op=op, values=values):
                combine = np.logical_and if isinstance(op, ast.And) else np.logical_or
                return reduce(combine, (ops.truth(self._number(value)) for value in values))
            case ast.UnaryOp(op=ast.Not() | ast.Invert(), operand=operand):
                return np.logical_not(ops.truth(self._number(operand)))
            case ast.UnaryOp(op=op, operand=operand):
                value, sign = self._number(operand), -1 if isinstance(op, ast.USub) else 1
                return value * sign if ops.kind(value) == "f" else ops.arithmetic(operator.mul, value, sign)
            case ast.BinOp(left=left, op=op, right=right):
                return _binary(type(op), self._number(left), self._number(right))
            case ast.Compare() if self._comparing:
                self._comparing._open = self._open  # it goes on inside the same definitions
                return self._comparing._number(node)
            case ast.Compare(left=left, ops=operators, comparators=others):
                return reduce(np.logical_and, map(self._compare, [left, *others], operators, others))
            case ast.Subscript(value=value, slice=index):
                return self._index(ops.lists(self._number(value), "[...]"), index)
            case ast.Call(func=ast.Name(id="any_of"), args=names):
                return self._any_of(names)
            case ast.Call(func=ast.Name(id="lookup"), args=[ast.Constant(value=str(name)), *arguments]):
                return look_up(self._lookups, name, [self._text_or_number(each) for each in arguments])
            case ast.Call(func=ast.Name(id=name), args=arguments):
                return ops.FUNCTIONS[name](*map(self._number, arguments))
        raise ValueError(f"{ast.unparse(node)!r} is not allowed here")

    def _text_or_number(self, node: ast.expr) -> Any:
        return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else self._number(node)

    def _compare(self, left: ast.expr, symbol: ast.cmpop, right: ast.expr) -> Any:
        match left, symbol, right:
            case (ast.Name(id=name), ast.Eq() | ast.NotEq(), ast.Constant(value=str(text))) | (
                ast.Constant(value=str(text)),
                ast.Eq() | ast.NotEq(),
                ast.Name(id=name),
            ):
                column = self._look_up(name)
                if ops.kind(column) != "O" and (ops.is_list(column) or not np.isnan(column).all()):
                    raise ValueError(f"{name} holds numbers, not text")
                return (column.astype(object) == text) == isinstance(symbol, ast.Eq)
        return _COMPARISONS[type(symbol)](*ops.alike(self._number(left), self._number(right)))

    def _index(self, values: ak.Array, index: ast.expr) -> Any:
        if isinstance(index, ast.Slice):
            limits = (
                None if part is None else int(self._number(part)) for part in (index.lower, index.upper, index.step)
            )
            return values[:, slice(*limits)]
        return ops.pick(values, self._number(index))

    def _any_of(self, nodes: list[ast.expr]) -> Any:
        names = [node.id for node in nodes if isinstance(node, ast.Name)]
        present = [node for node, name in zip(nodes, names, strict=True) if self._spelling(name) or name in self.define]
        if not present:
            raise ValueError(f"none of these is in the file; {no_such_column(names[0], self.columns)}")
        for node, name in zip(nodes, names, strict=True):
            if node not in present:
                warnings.warn(f"{name} is absent, and the others of any_of decide", InputWarning, stacklevel=1)
        return reduce(np.logical_or, (ops.truth(self._number(node)) for node in present))


def _named(what: str, expression: str) -> str:
    return what if what.endswith(repr(expression)) else f"{what} ({expression[:200]})"


def _binary(symbol: Any, left: Any, right: Any) -> Any:
    if symbol in _REAL:
        return _REAL[symbol](ops.real(left), ops.real(right))
    if symbol in _ARITHMETIC:
        return ops.arithmetic(_ARITHMETIC[symbol], left, right)
    conditions = [ops.kind(side) == "b" for side in (left, right)]
    if all(conditions) and symbol in (ast.BitAnd, ast.BitOr):
        return _BITS[symbol](left, right)
    if any(conditions):
        raise ValueError("& and | join two conditions or two integers; for a condition and a number use && or ||")
    return ops.bitwise(_BITS[symbol], left, right)
