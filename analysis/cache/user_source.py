"""What one Python file of a user's does, as far as its syntax tree tells: no heavy library is imported for this."""

import ast
import functools
import hashlib
import importlib
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from analysis.cache.checksums import read_bytes
from analysis.errors import AnalysisError

# What a path or a variable's name may be computed with; none of this changes anything.
PATH_MODULES = ("os", "os.path", "pathlib")
PATH_FUNCTIONS = re.compile(
    "Path|str|fspath|as_posix|format|join|joinpath|dirname|with_name|with_suffix|"
    "abspath|absolute|realpath|resolve|normpath|expanduser|expandvars|home|cwd|getcwd|getenv|get"
)
ENVIRONMENT_READERS = ("environ", "environb", "getenv", "getenvb", "expandvars")
IMPORTERS = ("import_module", "__import__")
READERS = re.compile("open|read.*|load.*|.*from_file.*|run_path|InferenceSession")


def _parse(code: bytes, path: str) -> ast.Module:
    try:
        return ast.parse(code)
    except (SyntaxError, ValueError) as error:
        raise AnalysisError(f"{path}, line {getattr(error, 'lineno', 1)}: {error.args[0]}") from None


def syntax_digest(path: str | Path, cut_names: bool = True) -> str:
    """A hash of a Python file's syntax tree, to which comments, docstrings and layout make no difference.

    Args:
        path: The file.
        cut_names: False also leaves out the keys of `Selected(cuts={...})`.
    """
    return _digest(read_bytes(path), str(path), cut_names)


@functools.cache
def _digest(code: bytes, path: str, cut_names: bool) -> str:
    return hashlib.sha256(ast.dump(_Plain(cut_names).visit(_parse(code, path))).encode()).hexdigest()


class SourceFile:
    """The imports of a file, and its reads of the environment, at any place in its code.

    Args:
        code: The file's content.
        path: Its path, which the code knows as `__file__`.
    """

    def __init__(self, code: bytes, path: str) -> None:
        self.path = path
        self._nodes = list(ast.walk(_parse(code, path)))
        self._parents = {child: node for node in self._nodes for child in ast.iter_child_nodes(node)}
        self._constants = _Constants(self._nodes, path)
        self._calls = [node for node in self._nodes if isinstance(node, ast.Call)]
        self._named: dict[str, list[ast.expr]] = {}
        for node in self._nodes:
            if isinstance(node, ast.Name | ast.Attribute):
                self._named.setdefault(self._name(node), []).append(node)
        self.looks_at_cuts = any(isinstance(node, ast.Attribute) for node in self._named.get("cuts", ()))

    def imports(self) -> list[tuple[int, list[str]]]:
        """For each import its number of leading dots, and the parts of its name."""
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
                    found.append((len(name) - len(name.lstrip(".")), name.lstrip(".").split(".")))
        return found

    def files(self) -> list[str]:
        """The files that it reads or runs by an absolute path, such as one made from `__file__`."""
        found = []
        for call in self._calls:
            arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
            modes = [each.value for each in arguments if isinstance(each, ast.Constant) and isinstance(each.value, str)]
            if READERS.fullmatch(_called(call)) and not any(re.fullmatch("[wax][bt+]*", mode) for mode in modes):
                owner = [call.func.value] if isinstance(call.func, ast.Attribute) else []
                found += [text for node in (*owner, *arguments) for text in self._constants.texts(node)]
        return [os.path.normpath(path) for path in found if os.path.isabs(path) and os.path.isfile(path)]

    def folders(self) -> list[str]:
        """The folders that it adds to `sys.path`."""
        values = [value for call in self._calls if self._name(call.func) == "addsitedir" for value in call.args]
        for node in self._named.get("path", ()):
            if ast.unparse(node) in ("sys.path", "path"):
                statement: ast.AST = node
                while not isinstance(statement, ast.stmt):
                    statement = self._parents[statement]
                match statement:
                    case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner), args=[*_, value])) if owner is node:
                        values.append(value)
                    case ast.Assign(value=ast.BinOp(left=left, right=right)) if node in (left, right):
                        values += [left, right]
                    case ast.Assign(value=value) | ast.AugAssign(value=value) if node not in ast.walk(value):
                        values.append(value)
        return [os.path.abspath(folder) for value in values for folder in self._constants.texts(value)]

    def variables(self) -> list[str]:
        """The environment variables that it reads. One whose name is known only when the code runs is an error."""
        found: list[str] = []
        for node in (node for name in ENVIRONMENT_READERS for node in self._named.get(name, ())):
            match self._parents[node]:
                case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Attribute(attr="update"):
                    continue  # it only writes
            key = self._key(node)
            if key is None or not (texts := self._constants.texts(key)):
                raise AnalysisError(
                    f"{self.path}, line {node.lineno}: results depend on the environment variables that this code "
                    'reads, so it must name each, as in os.environ["NAME"] or os.getenv("NAME")'
                )
            found += re.findall(r"\$\{?(\w+)", texts[0]) if self._name(node) == "expandvars" else texts
        return found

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
        if isinstance(node, ast.Name):
            return self._constants.imported[node.id].member if node.id in self._constants.imported else ""
        return node.attr if isinstance(node, ast.Attribute) else ""


def source_file(path: str) -> SourceFile:
    """The file as it is now; it is parsed again only if it has changed."""
    return _parsed(read_bytes(path), path)


_parsed = functools.cache(SourceFile)


def _called(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


class _Import(NamedTuple):
    module: str
    member: str = ""


class _Constants(dict[str, Any]):
    """The names that a file binds just once, each computed when asked for, from `__file__`, os and pathlib."""

    def __init__(self, nodes: list[ast.AST], path: str) -> None:
        super().__init__(__file__=path, str=str)
        self.imported = {"__import__": _Import("builtins", "__import__")}
        self._values: dict[str, ast.expr] = {}
        bindings: Counter[str] = Counter()
        for node in nodes:
            match node:
                case ast.Import(names=aliases):
                    for alias in aliases:
                        module = alias.name if alias.asname else alias.name.partition(".")[0]
                        self.imported[alias.asname or module] = _Import(module)
                case ast.ImportFrom(module=origin, names=aliases):
                    for alias in aliases:
                        self.imported[alias.asname or alias.name] = _Import(origin or "", alias.name)
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    self._values[name] = value
                case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
                    self._values[name] = value
                case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                    bindings[name] += 1
        self._values = {name: value for name, value in self._values.items() if bindings[name] == 1}

    def __missing__(self, name: str) -> Any:
        module, member = self.imported.get(name, ("", ""))
        if module in PATH_MODULES:
            return getattr(importlib.import_module(module), member) if member else importlib.import_module(module)
        return self._evaluate(self._values[name])

    def _evaluate(self, node: ast.expr) -> Any:
        if not all(PATH_FUNCTIONS.fullmatch(_called(each)) for each in ast.walk(node) if isinstance(each, ast.Call)):
            raise ValueError("only running the file tells")
        return eval(compile(ast.Expression(node), "", "eval"), {"__builtins__": {}}, self)

    def texts(self, node: ast.expr) -> list[str]:
        """The text or path that an expression gives, or the list of them; none if only running the file tells."""
        try:
            value = self._evaluate(node)
            return [os.fsdecode(each) for each in (value if isinstance(value, list | tuple) else [value])]
        except Exception:
            return []


class _Plain(ast.NodeTransformer):
    def __init__(self, cut_names: bool) -> None:
        self.cut_names = cut_names

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if not self.cut_names and ast.unparse(node.func).endswith("Selected"):
            for cuts in [*node.args[:1], *(keyword.value for keyword in node.keywords if keyword.arg == "cuts")]:
                if isinstance(cuts, ast.Dict):
                    names = {key.value for key in cuts.keys if isinstance(key, ast.Constant)}
                    if len(names) == len(cuts.keys):  # otherwise one cut may replace another of its name
                        cuts.keys = []
        return self.generic_visit(node)
