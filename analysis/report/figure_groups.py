"""Which groups of figures there are, and which results each takes.

A group is a public function of `figures.py`, and is declared nowhere else. That file is read and not imported, because
the workflow needs its groups at every start, and matplotlib is slow to load.
"""

import ast
import functools
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple


class FigureGroup(NamedTuple):
    """A function of `figures.py`. Its parameters after the style are named after the fields of `Results`."""

    name: str
    required: list[str]
    optional: list[str]


@functools.cache
def all_groups() -> list[FigureGroup]:
    """Return every group, in the order in which the page shows their figures."""
    source = Path(__file__).with_name("figures.py").read_text(encoding="utf-8")
    groups = []
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.FunctionDef) and not statement.name.startswith("_"):
            results = [parameter.arg for parameter in statement.args.args[1:]]
            n_required = len(results) - len(statement.args.defaults)
            groups.append(FigureGroup(statement.name, results[:n_required], results[n_required:]))
    return groups


def groups_for(available: Collection[str]) -> dict[str, list[str]]:
    """Return the groups that can be drawn from the `available` results, each with the results that it takes."""
    groups = {}
    for group in all_groups():
        if set(group.required).issubset(available):
            groups[group.name] = group.required + [name for name in group.optional if name in available]
    return groups
