"""The outline of one of our Python files: for each name that it defines, a checksum and the names that it mentions."""

import ast
import contextlib
import functools
import importlib.util
import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from analysis.cache import syntax, wording
from analysis.cache.checksums import checksum, file_checksum

EVERY_NAME = "*"
"""Stands for the whole file."""
MODULE_BODY = "<module>"
"""Stands for the statements that do more than define a name, and so may matter to all names."""
CHECKSUM_DIGITS = 20

Meanings = dict[str, set[str]]
"""For each name in a file, the full dotted names that it may stand for: {"np": {"numpy"}}."""


class Definition(NamedTuple):
    """What a file says about one name.

    Attributes:
        syntax: A checksum of its code without the wording.
        messages: A checksum of the text of its errors and warnings.
        sentences: A checksum of its other sentences.
        keeps_errors: Whether it catches an error and goes on.
        uses: The full dotted names that it mentions, such as "numpy.sum".
        hints: Those that stand in its annotations.
        attributes: The names that it mentions after a dot, such as "scale" in `self.scale`.
    """

    syntax: str
    messages: str
    sentences: str
    keeps_errors: bool
    uses: list[str]
    hints: list[str]
    attributes: list[str]


Outline = dict[str, Definition]
"""By top-level name, and in the package `tasks` also by "Class.member"."""


class _Statement(NamedTuple):
    """A statement whose wording has been taken out of `node`."""

    node: ast.stmt
    messages: list[str]
    sentences: list[str]
    keeps_errors: bool


def read_outline(path: Path, module: str) -> Outline:
    """Return the outline of the file at `path`, which is imported as `module`.

    It is kept beside the bytecode, because parsing all files would delay every start.
    """
    source = path.read_bytes()
    key = checksum(f"{_checksum_of_this_code()} {module} ".encode() + source)
    stored = Path(importlib.util.cache_from_source(str(path))).with_suffix(".outline")
    with contextlib.suppress(OSError, ValueError, KeyError):
        definitions = json.loads(stored.read_bytes())[key]
        return {name: Definition(*fields) for name, fields in definitions.items()}

    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    outline = _make_outline(syntax.normalised_tree(source, str(path)), module, package)
    with contextlib.suppress(OSError):
        stored.parent.mkdir(parents=True, exist_ok=True)
        partial = stored.with_suffix(f".{os.getpid()}")
        partial.write_text(json.dumps({key: outline}))
        partial.replace(stored)
    return outline


@functools.cache
def _checksum_of_this_code() -> str:
    return "".join(file_checksum(str(path)) for path in (__file__, syntax.__file__, wording.__file__))


def _make_outline(tree: ast.Module, module: str, package: str) -> Outline:
    imported = _imported_names(tree, package)
    # A task's fingerprint takes only some members of its class. Any other class counts as a whole.
    statements = _statements_by_name(tree, with_members=package.partition(".")[0] == "tasks")

    meanings: Meanings = defaultdict(set, {"__file__": {"__file__"}, "__import__": {"__import__"}})
    for name in statements:
        meanings[name].add(f"{module}.{name}")
    for name, targets in imported.items():
        meanings[name] |= targets
    outline = {name: _definition(parts, meanings) for name, parts in statements.items()}

    outline[EVERY_NAME] = _definition([], meanings)
    outline[EVERY_NAME].uses.extend(f"{module}.{name}" for name in statements if "." not in name)
    # Other modules may take a name from here that this one has only imported.
    for name, targets in imported.items():
        used = sorted(target for target in targets if "." in target)  # `import analysis` alone uses nothing of it
        holder = MODULE_BODY if name == EVERY_NAME else name
        outline.setdefault(holder, Definition("", "", "", False, [], [], [])).uses.extend(used)
        outline[EVERY_NAME].uses.extend(used)
    return outline


def _imported_names(tree: ast.Module, package: str) -> Meanings:
    """What the imports define, wherever in the file they stand."""
    imported: Meanings = defaultdict(set)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                target = alias.name if alias.asname else alias.name.partition(".")[0]
                imported[alias.asname or target].add(target)
        elif isinstance(node, ast.ImportFrom):
            parents = package.rsplit(".", node.level - 1)[0] if node.level else ""
            for alias in node.names:
                target = ".".join(filter(None, [parents, node.module, alias.name]))
                imported[alias.asname or alias.name].add(target)
    return imported


def _statements_by_name(tree: ast.Module, with_members: bool) -> dict[str, list[_Statement]]:
    """Return the top-level statements that define each name; `with_members` adds "Class.member"."""
    statements: dict[str, list[_Statement]] = defaultdict(list, {MODULE_BODY: []})
    for node in _top_level(tree):
        parts = []
        if with_members and isinstance(node, ast.ClassDef):
            for member in node.body:
                parts.append(_without_wording(member))
                for name in _defined_names(member):
                    statements[f"{node.name}.{name}"].append(parts[-1])
        parts.append(_without_wording(node))
        for name in _defined_names(node):
            statements[name] += parts
    return statements


def _without_wording(node: ast.stmt) -> _Statement:
    messages = wording.remove_messages(node)
    return _Statement(node, messages, wording.remove_sentences(node), wording.keeps_errors(node))


def _top_level(tree: ast.Module) -> Iterator[ast.stmt]:
    """The statements of a file without its imports, which count through the meaning that they give to names."""
    for statement in tree.body:
        statements = [statement]
        if isinstance(statement, ast.If) and ast.unparse(statement.test) == "TYPE_CHECKING":
            statements = statement.body + statement.orelse
        yield from (node for node in statements if not isinstance(node, ast.Import | ast.ImportFrom))


def _defined_names(statement: ast.stmt) -> list[str]:
    """Return the names that a statement defines, or MODULE_BODY for one that only runs at import."""
    match statement:
        case ast.ClassDef() | ast.FunctionDef() | ast.AsyncFunctionDef():
            # A decorator may enter it in a registry, through which other names reach it.
            is_registered = any("register" in ast.unparse(decorator) for decorator in statement.decorator_list)
            return [statement.name, MODULE_BODY] if is_registered else [statement.name]
        case ast.Assign():
            targets = statement.targets
        case ast.AnnAssign():
            targets = [statement.target]
        case _:
            return [MODULE_BODY]
    names = []
    for target in targets:
        for variable in target.elts if isinstance(target, ast.Tuple) else [target]:
            names.append(variable.id if isinstance(variable, ast.Name) else MODULE_BODY)
    return names


def _definition(statements: Sequence[_Statement], meanings: Meanings) -> Definition:
    """Return the checksums of the statements that define one name, and the names that they mention."""
    mentions = _Mentions(meanings)
    for statement in statements:
        mentions.add(statement.node, is_hint=False)
    uses, hints = sorted(mentions.uses), sorted(mentions.hints)
    code = syntax.syntax_checksum(statement.node for statement in statements)
    return Definition(
        syntax=_short_checksum([code, uses, hints]),
        messages=_short_checksum([statement.messages for statement in statements]),
        sentences=_short_checksum([statement.sentences for statement in statements]),
        keeps_errors=any(statement.keeps_errors for statement in statements),
        uses=uses,
        hints=hints,
        attributes=sorted(mentions.attributes),
    )


def _short_checksum(texts: list[object]) -> str:
    return checksum(repr(texts).encode())[:CHECKSUM_DIGITS]


class _Mentions:
    """Collects the names that some code mentions, as `Definition` holds them."""

    def __init__(self, meanings: Meanings) -> None:
        self._meanings = meanings
        self.uses: set[str] = set()
        self.hints: set[str] = set()
        self.attributes: set[str] = set()

    def add(self, node: ast.AST, is_hint: bool) -> None:
        after_dots: list[str] = []
        while isinstance(node, ast.Attribute):
            after_dots.insert(0, node.attr)
            node = node.value
        self.attributes.update(after_dots)

        if isinstance(node, ast.Name):
            found = self.hints if is_hint else self.uses
            found.update(".".join([meaning, *after_dots]) for meaning in self._meanings.get(node.id, ()))
        elif is_hint and isinstance(node, ast.Constant) and isinstance(node.value, str):
            with contextlib.suppress(SyntaxError):  # a Literal holds any text
                self.add(ast.parse(node.value, mode="eval"), is_hint)

        for field, value in ast.iter_fields(node):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    self.add(child, is_hint or field in ("annotation", "returns"))
