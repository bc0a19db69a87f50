"""What one Python file of a user's does, as far as its syntax tree tells: no heavy library is imported for this."""

import ast
import functools
import os
import re
from collections.abc import Collection

from analysis.cache.checksums import read_bytes
from analysis.cache.syntax import called_name, normalised_tree, syntax_checksum
from analysis.cache.user_constants import Constants
from analysis.cache.user_data_files import FileNames, file_names
from analysis.errors import AnalysisError

ENVIRONMENT_READERS = ("environ", "environb", "getenv", "getenvb", "expandvars")
IMPORTERS = ("import_module", "__import__")
CONFIGURATION = ("analysis", "step_config")
"""The attributes of a task that give the configuration."""
ALL_SECTIONS = "*"


class SourceFile:
    """The imports of a file, and its reads of files and of the environment, at any place in its code.

    Args:
        source: The file's content.
        path: Its path, which the code knows as `__file__`.
    """

    def __init__(self, source: bytes, path: str) -> None:
        self.path = path
        self._source = source
        self._tree = normalised_tree(source, path)
        self._nodes = list(ast.walk(self._tree))
        self._constants = Constants(self._nodes, path)
        self._calls = [node for node in self._nodes if isinstance(node, ast.Call)]
        self._parents: dict[ast.AST, ast.AST] = {}
        self._mentions: dict[str, list[ast.expr]] = {}
        for node in self._nodes:
            self._parents.update(dict.fromkeys(ast.iter_child_nodes(node), node))
            if isinstance(node, ast.Name | ast.Attribute):
                self._mentions.setdefault(self._name(node), []).append(node)
        self._file_names: dict[str, FileNames] = {}
        self.attributes = {node.attr for node in self._nodes if isinstance(node, ast.Attribute)}
        """The names that it mentions after a dot."""

    def checksum(self, named_cuts: Collection[str] | None = None) -> str:
        """Return a checksum of its syntax tree.

        Args:
            named_cuts: The keys of `Selected(cuts={...})` that count; None for all.
        """
        return _syntax_checksum(self._source, self.path, None if named_cuts is None else frozenset(named_cuts))

    def imports(self) -> list[tuple[int, list[str]]]:
        """Return for each import its number of leading dots, and the parts of its name."""
        found = []
        for node in self._nodes:
            if isinstance(node, ast.Import):
                found += [(0, alias.name.split(".")) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                package = node.module.split(".") if node.module else []
                found += [(node.level, [*package, alias.name]) for alias in node.names]
        for call in self._calls:
            if self._name(call.func) in IMPORTERS and call.args:
                for name in self._constants.texts(call.args[0]):
                    without_dots = name.lstrip(".")
                    found.append((len(name) - len(without_dots), without_dots.split(".")))
        return found

    def file_names(self) -> FileNames:
        """Return the paths that it reads and writes, which may depend on the environment and the working folder."""
        surroundings = f"{os.getcwd()} {os.environ}"
        if surroundings not in self._file_names:  # each of hundreds of datasets asks
            self._file_names[surroundings] = file_names(self._tree, self._constants)
        return self._file_names[surroundings]

    def folders(self) -> list[str]:
        """Return the folders that it adds to `sys.path`."""
        added: list[ast.expr] = []
        for call in self._calls:
            if self._name(call.func) == "addsitedir":
                added += call.args
        for node in self._mentions.get("path", ()):
            if ast.unparse(node) in ("sys.path", "path"):
                added += self._added_to(node)
        folders = []
        for value in added:
            folders += [os.path.abspath(folder) for folder in self._constants.texts(value)]
        return folders

    def variables(self) -> list[str]:
        """Return the environment variables that it reads. One whose name is known only as the code runs is an error."""
        found: list[str] = []
        for reader in ENVIRONMENT_READERS:
            for node in self._mentions.get(reader, ()):
                match self._parents[node]:
                    case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Attribute(attr="update"):
                        continue  # it only writes
                key = self._key(node)
                texts = self._constants.texts(key) if key else []
                if not texts:
                    raise AnalysisError(
                        f"{self.path}, line {node.lineno}: results depend on the environment variables that this code "
                        'reads, so it must name each, as in os.environ["NAME"] or os.getenv("NAME")'
                    )
                found += re.findall(r"\$\{?(\w+)", texts[0]) if reader == "expandvars" else texts
        return found

    def sections(self) -> set[str]:
        """Return the parts of the configuration that a task in it reads: "fit" for `self.analysis.fit.prune`.

        `ALL_SECTIONS` is among them if it takes the configuration in any other way, such as to hand it on.
        """
        found = set()
        for node in self._nodes:
            match node:
                case ast.Attribute(attr=name) if name in CONFIGURATION:
                    parent = self._parents[node]
                    found.add(parent.attr if isinstance(parent, ast.Attribute) else ALL_SECTIONS)
                case ast.Attribute(attr="project") | ast.Attribute(attr="config", value=ast.Name(id="self")):
                    found.add(ALL_SECTIONS)
                case ast.Constant(value=name) if name in CONFIGURATION:  # as for getattr
                    found.add(ALL_SECTIONS)
        return found

    def _added_to(self, sys_path: ast.expr) -> list[ast.expr]:
        """What the statement in which `sys.path` stands adds to it."""
        statement: ast.AST = sys_path
        while not isinstance(statement, ast.stmt):
            statement = self._parents[statement]
        match statement:
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner), args=[*_, value])) if owner is sys_path:
                return [value]  # sys.path.insert(0, value)
            case ast.Assign(value=ast.BinOp(left=left, right=right)) if sys_path in (left, right):
                return [left, right]  # sys.path = [value] + sys.path
            case ast.Assign(value=value) | ast.AugAssign(value=value) if sys_path not in ast.walk(value):
                return [value]  # sys.path += [value]
        return []

    def _key(self, node: ast.expr) -> ast.expr | None:
        """What is looked up in `os.environ`, or handed to `os.getenv`."""
        parent = self._parents[node]
        match parent:
            case ast.Subscript(slice=key) | ast.Compare(left=key, ops=[ast.In() | ast.NotIn()]):
                return key
            case ast.Call(func=function, args=[key, *_]) if function is node:
                return key
            case ast.Attribute(attr="get" | "pop" | "setdefault"):
                return self._key(parent)
        return None

    def _name(self, node: ast.AST) -> str:
        """The last part of a dotted name, also if it was imported as another."""
        if isinstance(node, ast.Attribute):
            return node.attr
        if isinstance(node, ast.Name) and node.id in self._constants.imported:
            return self._constants.imported[node.id].member
        return ""


def source_file(path: str) -> SourceFile:
    """Return the file as it is now. It is parsed again only if it has changed."""
    return _parsed(read_bytes(path), path)


_parsed = functools.cache(SourceFile)


@functools.cache
def _syntax_checksum(source: bytes, path: str, named_cuts: frozenset[str] | None) -> str:
    tree = normalised_tree(source, path)
    if named_cuts is not None:
        for node in ast.walk(tree):
            if isinstance(node, ast.Call) and called_name(node).endswith("Selected"):
                _remove_cut_names(node, named_cuts)
    return syntax_checksum([tree])


def _remove_cut_names(call: ast.Call, kept: Collection[str]) -> None:
    """Empty the keys of `Selected(cuts={...})` in place."""
    by_keyword = [keyword.value for keyword in call.keywords if keyword.arg == "cuts"]
    for cuts in call.args[:1] + by_keyword:
        if not isinstance(cuts, ast.Dict):
            continue
        keys = [key for key in cuts.keys if isinstance(key, ast.Constant)]
        if len({key.value for key in keys}) < len(cuts.keys):
            continue  # one cut may replace another of its name
        for key in keys:
            if key.value not in kept:
                key.value = None
