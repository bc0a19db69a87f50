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
from analysis.events.chunk_pass import Pass, one_for_each
from analysis.events.corrections.chunk_factors import ChunkFactor, chunk_factors
from analysis.events.variations import Direction

PASSES = "Fails (0) or passes (1)"
"""The variable of a cut that names no other."""


class CutVariable(NamedTuple):
    """`values` has one for each event of the chunk. `thresholds` are the numbers that the cut compares them with."""

    values: np.ndarray
    thresholds: list[float]


def relaxed_cuts(run: Pass, own_options: Collection[str] = ()) -> list[str]:
    """The cuts that can have an N-1 plot. Those that define a dataset always apply.

    Args:
        run: One run of the selection.
        own_options: For an estimate from data, the options of the selection that set its collisions apart. Without the
            cuts that they act through, it would take in the blinded collisions; if those are unknown, none is relaxed.
    """
    cuts, plan = [name for name in run.cuts if name not in (ALL_EVENTS, GOLDEN_JSON, DATASET_CUT)], run.chunk.plan
    if not own_options:
        return cuts
    if not isinstance(plan.selection, Expressions):
        return []
    define, expressions = plan.selection.define, plan.cut_expressions
    if any(names_behind(text, define) & set(own_options) for text in plan.selection.channels.values()):
        return []  # an N-1 plot also takes the events that are in no channel
    defining = [name for name, text in expressions.items() if names_behind(text, define) & set(own_options)]
    return [name for name in cuts if name not in defining] if defining else []


def cut_variables(run: Pass, cut: str) -> dict[str, CutVariable]:
    """By name, the variables of one cut: those that it compares with a number, or that the selection names for it.

    Args:
        run: One run of the selection.
        cut: One of its `relaxed_cuts`.
    """
    variables: dict[str, CutVariable] = {}
    if expression := run.chunk.plan.cut_expressions.get(cut):
        for comparison in _comparisons(parse(expression)):
            operands = {_text(each, quoted=False): _text(each) for each in (comparison.left, *comparison.comparators)}
            values = {name: np.asarray(run.full_scope.value(text, f"cut {cut!r}")) for name, text in operands.items()}
            varying = [name for name, each in values.items() if each.ndim]
            if len(varying) == 1 and all(each.dtype.kind in "biuf" for each in values.values()):
                variable = variables.setdefault(varying[0], CutVariable(values[varying[0]], []))
                variable.thresholds.extend(float(each) for each in values.values() if not each.ndim)
    for name, given in run.selected.cut_variables.get(cut, {}).items():
        variables[name] = CutVariable(one_for_each(given, f"cut_variables {name!r}", (run.chunk.length,), np.nan), [])
    return variables or {PASSES: CutVariable(run.cuts[cut], [])}


def _comparisons(node: ast.expr) -> Iterator[ast.Compare]:
    if isinstance(node, ast.Compare):
        yield node
    elif isinstance(node, ast.BoolOp | ast.UnaryOp | ast.BinOp):
        for child in ast.iter_child_nodes(node):
            yield from _comparisons(child) if isinstance(child, ast.expr) else ()


def _text(node: ast.expr, quoted: bool = True) -> str:
    return ast.unparse(_Quoting().visit(copy.deepcopy(node)) if quoted else node)


class _Quoting(ast.NodeTransformer):
    """Gives back the backticks and brackets that `parse` needs."""

    def visit_Name(self, node: ast.Name) -> ast.Name:
        return ast.Name(f"`{node.id}`")

    def visit_Call(self, node: ast.Call) -> ast.Call:
        return ast.Call(node.func, [self.visit(each) for each in node.args], [])

    def visit_BinOp(self, node: ast.BinOp) -> ast.Name:
        return ast.Name(f"({ast.unparse(self.generic_visit(node))})")


class RelaxedWeights:
    """The weights of the events that one cut rejects. A factor that is not defined for them is left out.

    Args:
        nominal: The nominal run of the selection.
        cut: The cut.
    """

    def __init__(self, nominal: Pass, cut: str) -> None:
        self._factors: dict[str, ChunkFactor] = {}
        rows = passing_others(nominal, cut)
        for name, factor in chunk_factors(nominal.chunk.plan.corrections, nominal.chunk.belongs).items():
            with contextlib.suppress(AnalysisError):
                factor.product(nominal.full_scope, rows[~nominal.cuts[cut][rows]])
                self._factors[name] = factor

    def of(self, run: Pass, rows: np.ndarray, direction: Direction) -> np.ndarray:
        """For some rows of the chunk, which are the events of `run` or others that this cut alone rejects."""
        weight = run.dataset_weight[rows]
        for name, factor in self._factors.items():
            with contextlib.suppress(AnalysisError):
                weight = weight * _or_one(factor.product(run.full_scope, rows, direction.factors.get(name)))
        own = run.selected.weight
        if own is not None and not run.chunk.plan.data and len(own) == run.chunk.length:
            weight = weight * _or_one(one_for_each(own, "the selection's weight", (len(own),), np.nan)[rows])
        if direction.weight:
            with contextlib.suppress(AnalysisError):
                weight = weight * run.varied_factor(direction, rows)
        return np.where(np.isfinite(weight), weight, 0.0)


def passing_others(run: Pass, cut: str) -> np.ndarray:
    """The rows of the events that pass all cuts but one, whatever that one says."""
    return np.flatnonzero(np.logical_and.reduce([passes for name, passes in run.cuts.items() if name != cut]))


def _or_one(factor: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(factor), factor, 1.0)
