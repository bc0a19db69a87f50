"""What N-1 plots are made of: the variables that each cut acts on, and the events that pass all other cuts."""

import ast
import contextlib
import copy
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from analysis.config.expression import names_behind, parse
from analysis.config.inputs import Expressions
from analysis.errors import AnalysisError
from analysis.events.bookkeeping.cutflow import ALL_EVENTS, DATASET_CUT, GOLDEN_JSON
from analysis.events.chunk_pass import Pass, one_for_each, rows_passing
from analysis.events.corrections.chunk_factors import ChunkFactor, chunk_factors
from analysis.events.variations import Direction

PASSES = "Fails (0) or passes (1)"
"""The variable of a cut that names no other."""


class CutVariable(NamedTuple):
    """`values` has one for each event of the chunk. `thresholds` are the numbers that the cut compares them with."""

    values: np.ndarray
    thresholds: list[float]


def relaxed_cuts(event_pass: Pass, own_options: Collection[str] = ()) -> list[str]:
    """Return the cuts that can have an N-1 plot. Those that define a dataset always apply.

    Args:
        event_pass: One pass of the selection.
        own_options: For an estimate from data, the options of the selection that set its collisions apart. Without the
            cuts that they act through, it would take in the blinded collisions; if those are unknown, none is relaxed.
    """
    cuts = [name for name in event_pass.cuts if name not in (ALL_EVENTS, GOLDEN_JSON, DATASET_CUT)]
    if not own_options:
        return cuts
    plan = event_pass.chunk.plan
    if not isinstance(plan.selection, Expressions):
        return []
    define = plan.selection.define

    def uses_options(expression: str) -> bool:
        return not names_behind(expression, define).isdisjoint(own_options)

    if any(map(uses_options, plan.selection.channels.values())):
        return []  # an N-1 plot also takes the events that are in no channel
    defining_cuts = [name for name, expression in plan.cut_expressions.items() if uses_options(expression)]
    if not defining_cuts:
        return []
    return [name for name in cuts if name not in defining_cuts]


def cut_variables(event_pass: Pass, cut: str) -> dict[str, CutVariable]:
    """Return by name the variables of one of the `relaxed_cuts`.

    They are those that the cut compares with a number, and those that the selection names for it.
    """
    variables = _compared_variables(event_pass, cut)
    for name, given in event_pass.selected.cut_variables.get(cut, {}).items():
        values = one_for_each(given, f"cut_variables {name!r}", (event_pass.chunk.length,), np.nan)
        variables[name] = CutVariable(values, [])
    if not variables:
        variables[PASSES] = CutVariable(event_pass.cuts[cut], [])
    return variables


def _compared_variables(event_pass: Pass, cut: str) -> dict[str, CutVariable]:
    """Find the comparisons in a cut's expression that have one variable and otherwise constants, as 20 < pt < 50."""
    variables: dict[str, CutVariable] = {}
    expression = event_pass.chunk.plan.cut_expressions.get(cut)
    if not expression:
        return variables
    for comparison in _comparisons(parse(expression)):
        operands = {}
        for node in (comparison.left, *comparison.comparators):
            value = event_pass.full_scope.value(_as_expression(node), f"cut {cut!r}")
            operands[ast.unparse(node)] = np.asarray(value)
        varying = [name for name, values in operands.items() if values.ndim]
        are_numbers = all(values.dtype.kind in "biuf" for values in operands.values())
        if len(varying) == 1 and are_numbers:
            name = varying[0]
            variable = variables.setdefault(name, CutVariable(operands.pop(name), []))
            variable.thresholds.extend(map(float, operands.values()))
    return variables


def _comparisons(node: ast.expr) -> Iterator[ast.Compare]:
    """Yield the comparisons that an expression joins with operators. Those inside a function's call are left out."""
    if isinstance(node, ast.Compare):
        yield node
    elif isinstance(node, ast.BoolOp | ast.UnaryOp | ast.BinOp):
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                yield from _comparisons(child)


def _as_expression(node: ast.expr) -> str:
    """Return a part of a parsed expression as text that can be parsed again."""
    quoted = _Quoting().visit(copy.deepcopy(node))
    return ast.unparse(quoted)


class _Quoting(ast.NodeTransformer):
    """Gives back the backticks and brackets that `parse` needs."""

    def visit_Name(self, node: ast.Name) -> ast.Name:
        return ast.Name(f"`{node.id}`")

    def visit_Call(self, node: ast.Call) -> ast.Call:
        return ast.Call(node.func, [self.visit(argument) for argument in node.args], [])

    def visit_BinOp(self, node: ast.BinOp) -> ast.Name:
        return ast.Name(f"({ast.unparse(self.generic_visit(node))})")


class RelaxedWeights:
    """The weights of the events that one cut rejects. A factor that is not defined for them is left out.

    Args:
        nominal: The nominal pass of the selection.
        cut: The cut.
    """

    def __init__(self, nominal: Pass, cut: str) -> None:
        self._factors: dict[str, ChunkFactor] = {}
        chunk = nominal.chunk
        rows = passing_others(nominal, cut)
        rejected_rows = rows[~nominal.cuts[cut][rows]]
        for name, factor in chunk_factors(chunk.plan.corrections, chunk.belongs).items():
            with contextlib.suppress(AnalysisError):
                factor.product(nominal.full_scope, rejected_rows)  # only to see whether it is defined for them
                self._factors[name] = factor

    def of(self, event_pass: Pass, rows: np.ndarray, direction: Direction) -> np.ndarray:
        """Return the weights of some rows of the chunk: selected ones, or others that this cut alone rejects."""
        chunk = event_pass.chunk
        weight = event_pass.dataset_weight[rows]
        for name, scale_factor in self._factors.items():
            with contextlib.suppress(AnalysisError):
                factor = scale_factor.product(event_pass.full_scope, rows, direction.factors.get(name))
                weight = weight * _finite_or_one(factor)
        given = event_pass.selected.weight
        if given is not None and not chunk.plan.data and len(given) == chunk.length:
            selection_weight = one_for_each(given, "the selection's weight", (chunk.length,), np.nan)
            weight = weight * _finite_or_one(selection_weight[rows])
        if direction.weight:
            with contextlib.suppress(AnalysisError):
                weight = weight * event_pass.varied_factor(direction, rows)
        return np.where(np.isfinite(weight), weight, 0.0)


def passing_others(event_pass: Pass, cut: str) -> np.ndarray:
    """Return the rows of the events that pass all cuts but one, whatever that one says."""
    return rows_passing([passes for name, passes in event_pass.cuts.items() if name != cut])


def _finite_or_one(factor: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(factor), factor, 1.0)
