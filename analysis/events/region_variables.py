"""The variables that regions with fixed edges are binned in."""

import ast
from typing import TYPE_CHECKING

import numpy as np

from analysis.config.expression import names_in, parse
from analysis.config.regions import INCLUSIVE

if TYPE_CHECKING:
    from analysis.events.chunk_pass import Pass


def region_variable(run: "Pass") -> np.ndarray | None:
    """Return for each selected event the variable of its own region, or NaN; None if no region has a variable."""
    variables = run.chunk.plan.variables
    if not variables:
        return None
    values = np.full(len(run.rows), np.nan)
    by_expression: dict[str, np.ndarray] = {}
    for index, channel in enumerate(run.channels):
        region = channel or INCLUSIVE
        expression = variables.get(region)
        if not expression:
            continue
        if expression not in by_expression:
            by_expression[expression] = evaluated(run, expression, f"regions.{region}.variable")
        np.copyto(values, by_expression[expression], where=run.channel == index)
    return values


def evaluated(run: "Pass", expression: str, what: str) -> np.ndarray:
    """Return the value of an expression of columns and features for each selected event. Messages call it `what`.

    A feature's name alone means that feature. Within an expression, a column of the same name comes first.
    """
    root = parse(expression)
    if isinstance(root, ast.Name) and root.id in run.features:
        return run.exact_feature(root.id)
    features = {}
    for name in names_in(expression):
        if name in run.features and name not in run.full_scope.columns:
            features[name] = np.full(run.chunk.length, np.nan)
            features[name][run.rows] = run.exact_feature(name)
    return run.scope_with(features).per_event(expression, what)[run.rows]
