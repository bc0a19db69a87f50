"""The variables that regions with fixed edges are binned in."""

import ast
from typing import TYPE_CHECKING

import numpy as np

from analysis.config.expression import names_in, parse
from analysis.config.regions import INCLUSIVE

if TYPE_CHECKING:
    from analysis.events.chunk_pass import Pass


def region_variable(run: "Pass") -> np.ndarray | None:
    """For each selected event the variable of its own region, or NaN. None if no region has a variable.

    Args:
        run: One run of the selection.
    """
    if not (variables := run.chunk.plan.variables):
        return None
    values = np.full(len(run.rows), np.nan)
    by_expression: dict[str, np.ndarray] = {}
    for index, channel in enumerate(name or INCLUSIVE for name in run.channels):
        if expression := variables.get(channel):
            if expression not in by_expression:
                by_expression[expression] = evaluated(run, expression, f"regions.{channel}.variable")
            np.copyto(values, by_expression[expression], where=run.channel == index)
    return values


def evaluated(run: "Pass", expression: str, what: str) -> np.ndarray:
    """An expression of columns and features, for each selected event.

    A feature's name alone means that feature. Within an expression, a column of the same name comes first.

    Args:
        run: One run of the selection.
        expression: The expression's text.
        what: Its name in messages.
    """
    if isinstance(root := parse(expression), ast.Name) and root.id in run.features:
        return run.exact_feature(root.id)
    features = {}
    for name in names_in(expression):
        if name in run.features and name not in run.full_scope.columns:
            features[name] = np.full(run.chunk.length, np.nan)
            features[name][run.rows] = run.exact_feature(name)
    return run.scope_with(features).per_event(expression, what)[run.rows]
