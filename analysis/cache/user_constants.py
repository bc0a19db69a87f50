"""The texts and paths in a user's file that can be computed without running it."""

import ast
import os
import pathlib
import re
from collections import Counter
from typing import Any, NamedTuple

from analysis.cache.syntax import called_name

# What a path or a variable's name may be computed with; none of this changes anything.
PATH_MODULES = {"os": os, "os.path": os.path, "pathlib": pathlib}
PATH_FUNCTIONS = re.compile(
    "Path|str|fspath|as_posix|format|join|joinpath|dirname|with_name|with_suffix|"
    "abspath|absolute|realpath|resolve|normpath|expanduser|expandvars|home|cwd|getcwd|getenv|get"
)
UNKNOWN = "*"


class Import(NamedTuple):
    """What an imported name stands for: a module, or a member of it."""

    module: str
    member: str = ""


class Constants(dict[str, Any]):
    """The names that a file binds just once, each computed when asked for, from `__file__`, os and pathlib.

    Args:
        nodes: All nodes of the file's syntax tree.
        path: Its path, which the code knows as `__file__`.
    """

    def __init__(self, nodes: list[ast.AST], path: str) -> None:
        super().__init__(__file__=path, str=str)
        self.imported = {"__import__": Import("builtins", "__import__")}
        values: dict[str, ast.expr] = {}
        times_bound: Counter[str] = Counter()
        for node in nodes:
            match node:
                case ast.Import(names=aliases):
                    for alias in aliases:
                        module = alias.name if alias.asname else alias.name.partition(".")[0]
                        self.imported[alias.asname or module] = Import(module)
                case ast.ImportFrom(module=origin, names=aliases):
                    for alias in aliases:
                        self.imported[alias.asname or alias.name] = Import(origin or "", alias.name)
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    values[name] = value
                case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
                    values[name] = value
                case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                    times_bound[name] += 1
        self._values = {name: value for name, value in values.items() if times_bound[name] == 1}

    def __missing__(self, name: str) -> Any:
        module, member = self.imported.get(name, Import(""))
        if module in PATH_MODULES:
            return getattr(PATH_MODULES[module], member) if member else PATH_MODULES[module]
        return self._evaluate(self._values[name])

    def texts(self, node: ast.expr) -> list[str]:
        """Return the text or path that an expression gives, or the list of them; none if only running tells."""
        try:
            value = self._evaluate(node)
            values = value if isinstance(value, list | tuple) else [value]
            return [os.fsdecode(text) for text in values]
        except Exception:
            return []

    def pattern(self, node: ast.expr, followed: tuple[str, ...] = ()) -> str:
        """Return the path that an expression gives, with * for each part that only running the file tells.

        Args:
            node: An expression such as `HERE / f"btag_{era}.json"`.
            followed: The names whose values are being looked at already.
        """
        texts = self.texts(node)
        if len(texts) == 1:
            return texts[0]

        def of_all(parts: list[ast.expr]) -> list[str]:
            return [self.pattern(part, followed) for part in parts]

        match node:
            case ast.Name(id=name) if name in self._values and name not in followed:
                return self.pattern(self._values[name], (*followed, name))
            case ast.FormattedValue(value=value):
                return self.pattern(value, followed)
            case ast.JoinedStr(values=parts):
                return "".join(of_all(parts))
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return "".join(of_all([left, right]))
            case ast.BinOp(left=left, op=ast.Div(), right=right):
                return os.path.join(*of_all([left, right]))
            case ast.BinOp(left=template, op=ast.Mod()):
                return re.sub(r"%\d*\w", UNKNOWN, self.pattern(template, followed))
            case ast.Call(func=ast.Attribute(value=template, attr="format")):
                return re.sub(r"\{.*?\}", UNKNOWN, self.pattern(template, followed))
            case ast.Call(func=ast.Attribute(value=folder, attr="joinpath"), args=parts):
                return os.path.join(*of_all([folder, *parts]))
            case ast.Call(args=[_, *_] as parts) if called_name(node) in ("Path", "str", "fspath", "join"):
                return os.path.join(*of_all(parts))
        return UNKNOWN

    def _evaluate(self, node: ast.expr) -> Any:
        for part in ast.walk(node):
            if isinstance(part, ast.Call) and not PATH_FUNCTIONS.fullmatch(called_name(part)):
                raise ValueError("only running the file tells")
        return eval(compile(ast.Expression(node), "", "eval"), {"__builtins__": {}}, self)
