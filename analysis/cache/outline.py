"""The top-level names of a Python file: a hash of each one's syntax tree, and the names that it mentions."""

import ast
import contextlib
import functools
import hashlib
import importlib.util
import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

EVERY_NAME = "*"
MODULE_BODY = "<module>"
"""Stands for the statements that do more than define a name, and so may matter to all names."""

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_IMPORTS = (ast.Import, ast.ImportFrom)


class Definition(NamedTuple):
    """`uses` holds full dotted names, such as "numpy.sum"; `hints` holds those that stand in annotations."""

    digest: str
    uses: list[str]
    hints: list[str]


Outline = dict[str, Definition]
"""By top-level name, and by "Class.method"."""


def cached_outline(path: Path, module: str) -> Outline:
    """The outline of a file. It is kept beside the bytecode: parsing all files would delay every start.

    Args:
        path: The file.
        module: Its name in an import.
    """
    source = path.read_bytes()
    key = hashlib.sha256(_own_source() + module.encode() + source).hexdigest()
    cache = Path(importlib.util.cache_from_source(str(path))).with_suffix(".outline")
    with contextlib.suppress(OSError, ValueError, KeyError):
        return {name: Definition(*each) for name, each in json.loads(cache.read_bytes())[key].items()}
    outline = _outline(ast.parse(source, path), module, path.name == "__init__.py")
    with contextlib.suppress(OSError):
        cache.parent.mkdir(parents=True, exist_ok=True)
        partial = cache.with_suffix(f".{os.getpid()}")
        partial.write_text(json.dumps({key: outline}))
        partial.replace(cache)
    return outline


@functools.cache
def _own_source() -> bytes:
    return hashlib.sha256(Path(__file__).read_bytes()).digest()


def _outline(tree: ast.Module, module: str, is_package: bool) -> Outline:
    package = module if is_package else module.rpartition(".")[0]
    imported: dict[str, set[str]] = defaultdict(set)
    for node in list(ast.walk(tree)):
        if isinstance(node, _IMPORTS):
            for name, target in _bindings(node, package):
                imported[name].add(target)
        elif isinstance(node, (ast.Module, ast.ClassDef, *_FUNCTIONS)):
            node.body = [each for each in node.body if not _is_docstring(each)]

    statements: dict[str, list[ast.AST]] = defaultdict(list, {MODULE_BODY: [], EVERY_NAME: [tree]})
    for statement in _top_level(tree):
        for name in _defined_names(statement):
            statements[name].append(statement)
        for member in statement.body if isinstance(statement, ast.ClassDef) else ():
            if isinstance(member, _FUNCTIONS):
                statements[f"{statement.name}.{member.name}"].append(member)  # type: ignore[attr-defined]
    meanings = {name: {f"{module}.{name}"} for name in statements} | {
        name: {name} for name in ("__file__", "__import__")
    }
    for name, targets in imported.items():
        meanings[name] = meanings.get(name, set()) | targets
    outline = {name: _definition(nodes, meanings) for name, nodes in statements.items()}

    # Other modules may take a name from here that this one has only imported.
    for name, targets in imported.items():
        targets = {target for target in targets if "." in target}  # `import analysis` alone uses nothing of it
        for holder in (MODULE_BODY if name == EVERY_NAME else name, EVERY_NAME):
            outline.setdefault(holder, Definition("", [], [])).uses.extend(sorted(targets))
    return outline


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _bindings(node: ast.Import | ast.ImportFrom, package: str) -> Iterator[tuple[str, str]]:
    """Each name that an import defines, and what it stands for."""
    for alias in node.names:
        if isinstance(node, ast.Import):
            top = alias.name.partition(".")[0]
            yield (alias.asname, alias.name) if alias.asname else (top, top)
        else:
            parents = package.rsplit(".", node.level - 1)[0] if node.level else ""
            yield alias.asname or alias.name, ".".join(filter(None, [parents, node.module, alias.name]))


def _top_level(tree: ast.Module) -> Iterator[ast.stmt]:
    """Without imports, which count through the meaning that they give to names."""
    for statement in tree.body:
        is_for_types = isinstance(statement, ast.If) and ast.unparse(statement.test) == "TYPE_CHECKING"
        for each in statement.body + statement.orelse if is_for_types else [statement]:  # type: ignore[attr-defined]
            if not isinstance(each, _IMPORTS):
                yield each


def _defined_names(statement: ast.stmt) -> list[str]:
    if isinstance(statement, (ast.ClassDef, *_FUNCTIONS)):
        # A decorator may enter it in a registry, through which other names reach it.
        is_registered = any("register" in ast.unparse(each) for each in statement.decorator_list)
        return [statement.name, MODULE_BODY] if is_registered else [statement.name]
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        leaves = [leaf for each in targets for leaf in (each.elts if isinstance(each, ast.Tuple) else [each])]
        return [leaf.id if isinstance(leaf, ast.Name) else MODULE_BODY for leaf in leaves]
    return [MODULE_BODY]


def _definition(nodes: Sequence[ast.AST], meanings: dict[str, set[str]]) -> Definition:
    found: dict[bool, set[str]] = {False: set(), True: set()}
    for node in nodes:
        for dotted, is_hint in _mentions(node, is_hint=False):
            first, dot, rest = dotted.partition(".")
            found[is_hint].update(meaning + dot + rest for meaning in meanings.get(first, ()))
    uses, hints = sorted(found[False]), sorted(found[True])
    text = repr([[ast.dump(node) for node in nodes], uses, hints])
    return Definition(hashlib.sha256(text.encode()).hexdigest()[:20], uses, hints)


def _mentions(node: ast.AST, is_hint: bool) -> Iterator[tuple[str, bool]]:
    """Dotted names, and whether each stands in an annotation."""
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node.attr)
        node = node.value
    if isinstance(node, ast.Name):
        yield ".".join([node.id, *attributes]), is_hint
    elif is_hint and isinstance(node, ast.Constant) and isinstance(node.value, str):
        with contextlib.suppress(SyntaxError):  # a Literal holds any text
            yield from _mentions(ast.parse(node.value, mode="eval"), is_hint)
    for field, value in ast.iter_fields(node):
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST):
                yield from _mentions(child, is_hint or field in ("annotation", "returns"))
