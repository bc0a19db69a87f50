"""Imports run one way, down the table of docs/contributing.md."""

import ast
import graphlib
import pkgutil
import re

import pytest

from tests.tasks.law_runner import ROOT

ROOMS = [
    "tasks",
    "analysis.notebook",
    "analysis.steps",
    "analysis.report",
    "analysis.plots",
    "analysis.systematics",
    "analysis.records",
    "analysis.export",
    "analysis.calorimeter",
    "analysis.classifiers",
    "analysis.inference.results",
    "analysis.inference.models",
    "analysis.inference.engine",
    "analysis.binning",
    "analysis.demo",
    "analysis.events",
    "analysis.storage",
    "analysis.cache",
    "analysis.config",
    "analysis.support",
    "analysis.errors",
]
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in ("analysis", "tasks")
    for path in (ROOT / package).rglob("*.py")
    if "examples" not in path.parts
}


def imports(node):
    """The modules that a file imports when it runs, also within functions."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    if isinstance(node, ast.ImportFrom):
        for alias in node.names:
            yield f"{node.module}.{alias.name}" if f"{node.module}.{alias.name}" in FILES else node.module
    for child in ast.iter_child_nodes(node):
        yield from imports(child)


@pytest.fixture(scope="module")
def imported():
    return {module: set(imports(ast.parse(path.read_text()))) for module, path in FILES.items()}


def floor(module):
    module = "analysis.inference.results" if module == "analysis.inference" else module
    return next(number for number, room in enumerate(ROOMS) if f"{module}.".startswith(f"{room}."))


def test_no_room_imports_one_above_it(imported):
    upwards = [
        (module, other)
        for module, others in imported.items()
        for other in others & FILES.keys() - {"analysis"}
        if floor(other) < floor(module)
    ]
    assert upwards == []


def test_no_modules_import_each_other(imported):
    graphlib.TopologicalSorter({module: others & FILES.keys() for module, others in imported.items()}).prepare()


def test_the_library_knows_nothing_of_the_workflow(imported):
    libraries = {
        other.partition(".")[0] for module in FILES if module.startswith("analysis") for other in imported[module]
    }
    assert not libraries & {"law", "luigi"}


def test_all_that_the_tasks_name_in_a_string_exists():
    """A step or a record such as "analysis.steps.bins.cluster:cluster_scores" is imported only when it is needed."""
    names = set()
    for path in (ROOT / "tasks").rglob("*.py"):
        text = path.read_text()
        names.update(re.findall(r'"(analysis[\w.]*:[\w.]+)"', text))
        names.update(re.findall(r'Step\(\s*"([^"]*)"', text))
    assert len(names) > 50
    for name in sorted(names):
        assert callable(pkgutil.resolve_name(name)), name
