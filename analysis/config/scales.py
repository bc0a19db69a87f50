"""The section `parameters`, and the formulas of them that scale processes."""

import ast
import keyword
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from analysis.config.base import Expression, Mistake, Section
from analysis.config.expression import parse

MU = "mu"
"""The parameter of interest of an analysis that declares none."""
FUNCTIONS = ("sqrt", "exp", "log", "pow", "abs", "sin", "cos", "tan", "tanh", "atan", "min", "max")
_ARITHMETIC = (ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.UnaryOp, ast.USub, ast.UAdd)


class ParameterOfInterest(Section):
    """One entry of `parameters`.

    Attributes:
        value: The prediction, which blind data stand for.
        range: Its lowest and highest value. Without one, it ends far beyond what the data allow a factor to be.
        label: What figures call it.
    """

    value: float = 1.0
    range: tuple[float, float] | None = None
    label: str | None = None

    @model_validator(mode="after")
    def _value_is_in_range(self) -> Self:
        if self.range is None:
            return self
        lower, upper = self.range
        if lower >= upper:
            raise Mistake(("range",), "give the lower end first and a higher one after it, as in [0, 3]")
        if not lower <= self.value <= upper:
            raise Mistake(("range",), f"it must hold the parameter's value, {self.value:g}")
        return self


def is_parameter_name(name: str) -> bool:
    """Return whether a formula can hold this name, here and in a datacard."""
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name)


def _as_formula(expression: str) -> str:
    """Return an expression in Python's spelling, and refuse all that is not a smooth function."""
    tree = parse(expression)
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            is_allowed = ast.unparse(node.func) in FUNCTIONS
        elif isinstance(node, ast.Constant):
            is_allowed = type(node.value) in (int, float)
        else:
            is_allowed = isinstance(node, (ast.Name, ast.Load, *_ARITHMETIC))
        if not is_allowed:
            raise ValueError(f"a scale may hold numbers, parameters, + - * / ** and {', '.join(FUNCTIONS)}")
    return ast.unparse(tree)


Formula = Annotated[Expression, AfterValidator(_as_formula)]
