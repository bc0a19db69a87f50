"""Formulas of parameters, such as `kappa**2 * (1 + c)`. They have Python's syntax, and are parsed but never run.

A formula may hold numbers, `+ - * / **`, comparisons (which give 0 or 1) and the `FUNCTIONS`. Any other word is a
parameter. A name that is no identifier stands in back quotes.
"""

import ast
import functools
import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.errors import AnalysisError, suggestion
from analysis.inference.engine.derivatives import FUNCTIONS, OPERATORS, Jet

MAX_LENGTH = 100_000  # characters
NUMBER, PARAMETER, OPERATION = "number", "parameter", "operation"

_WORD = re.compile(
    r"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)"
    r"|`(?P<quoted>[^`]+)`"
    r"|(?P<function>[^\W\d]\w*)\s*\("
    r"|(?P<name>[^\W\d]\w*)"
)
_SYMBOLS = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Pow: "**",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.USub: "negative",
    ast.UAdd: "positive",
}
_OPERATIONS = OPERATORS | FUNCTIONS


class Step(NamedTuple):
    """One step of a calculation on a stack. It puts a number or a parameter on top, or applies an operation there."""

    kind: str
    position: int = 0  # among the formula's numbers or parameters
    operation: str = ""


class Formula(NamedTuple):
    """A parsed formula. Two that differ only in their names and numbers have the same `steps`."""

    text: str
    parameters: tuple[str, ...]  # in the order in which they first appear
    numbers: tuple[float, ...]
    steps: tuple[Step, ...]

    def evaluate(self, values: Mapping[str, ArrayLike]) -> NDArray:
        """Return the formula's value, given each parameter's number or array. It is NaN where it is undefined."""
        parameters = [Jet.constant(np.asarray(values[name], dtype=float)) for name in self.parameters]
        numbers = [Jet.constant(np.array(number)) for number in self.numbers]
        return calculate(self.steps, parameters, numbers).value


@functools.lru_cache(maxsize=20_000)
def parse_formula(text: str) -> Formula:
    """Return the parsed formula, or raise an `AnalysisError` that says what is wrong with it."""
    if len(text) > MAX_LENGTH:
        raise AnalysisError(f"the formula has {len(text)} characters, and at most {MAX_LENGTH} can be read")
    parameters: dict[str, int] = {}
    numbers: list[float] = []

    def placeholder(word: re.Match) -> str:
        """Python's parser sees only `number_0` and `parameter_0`, so a parameter may be called `lambda`."""
        if word["function"]:
            return word[0]
        if word["number"]:
            numbers.append(float(word["number"]))
            return f" {NUMBER}_{len(numbers) - 1} "
        index = parameters.setdefault(word["quoted"] or word["name"], len(parameters))
        return f" {PARAMETER}_{index} "

    source = " ".join(_WORD.sub(placeholder, text).split())
    try:
        if "#" in source:
            raise SyntaxError
        steps = _steps(ast.parse(source, mode="eval").body)
        if not all(map(math.isfinite, numbers)):
            raise AnalysisError("a number is too large")
    except AnalysisError as error:
        reason = str(error)
    except (SyntaxError, ValueError):
        reason = "it is not arithmetic such as 'kappa**2 * (1 + c)'"
    except (RecursionError, MemoryError):
        reason = "it is nested too deeply"
    else:
        return Formula(text, tuple(parameters), tuple(numbers), steps)
    shown = text if len(text) <= 80 else f"{text[:77]}..."
    raise AnalysisError(f"the formula {shown!r} cannot be read: {reason}")


def _steps(tree: ast.expr) -> tuple[Step, ...]:
    """Return the steps of a syntax tree, with each operation after its operands."""
    backwards = []
    waiting = [tree]
    while waiting:  # a long sum is a deep tree, which recursion could not walk
        node = waiting.pop()
        if isinstance(node, ast.Name):
            kind, _, index = node.id.partition("_")
            backwards.append(Step(kind, int(index)))
        else:
            operation, operands = _operation(node)
            backwards.append(Step(OPERATION, operation=operation))
            waiting += operands
    return tuple(reversed(backwards))


def _operation(node: ast.expr) -> tuple[str, list[ast.expr]]:
    """Return the name of a node's operation, and its operands."""
    match node:
        case ast.BinOp(op=ast.BitXor()):
            raise AnalysisError("a power is written with **, not ^")
        case ast.BinOp(left, operator, right) if type(operator) in _SYMBOLS:
            return _SYMBOLS[type(operator)], [left, right]
        case ast.UnaryOp(operator, operand) if type(operator) in _SYMBOLS:
            return _SYMBOLS[type(operator)], [operand]
        case ast.Compare(left, [operator], [right]) if type(operator) in _SYMBOLS:
            return _SYMBOLS[type(operator)], [left, right]
        case ast.Call(ast.Name(name), arguments, []):
            if name not in FUNCTIONS:
                raise AnalysisError(f"there is no function {name!r}{suggestion(name, list(FUNCTIONS))}")
            if len(arguments) != FUNCTIONS[name].operands:
                raise AnalysisError(f"{name} takes {FUNCTIONS[name].operands} argument(s), not {len(arguments)}")
            return name, arguments
    raise SyntaxError


@np.errstate(all="ignore")  # where a formula is undefined there is no likelihood, and a fit steps back
def calculate(steps: Sequence[Step], parameters: Sequence[Jet], numbers: Sequence[Jet]) -> Jet:
    """Return the result of a formula's steps, with as many derivatives as the `parameters` carry."""
    stack: list[Jet] = []
    for step in steps:
        if step.kind == NUMBER:
            stack.append(numbers[step.position])
        elif step.kind == PARAMETER:
            stack.append(parameters[step.position])
        else:
            count, apply = _OPERATIONS[step.operation]
            stack[-count:] = [apply(*stack[-count:])]
    return stack[0]


def quoted(name: str) -> str:
    """Return a parameter's name as a formula spells it: in back quotes, unless it is an identifier."""
    if "`" in name or not name:
        raise AnalysisError(f"a formula cannot name the parameter {name!r}")
    return name if re.fullmatch(r"[^\W\d]\w*", name) else f"`{name}`"


def rename_parameters(text: str, names: Mapping[str, str]) -> str:
    """Return a formula's text with other names for some of its parameters. `names` gives the new one by the old."""

    def renamed(word: re.Match) -> str:
        name = word["quoted"] or word["name"]
        return quoted(names[name]) if name in names else word[0]

    return _WORD.sub(renamed, text)
