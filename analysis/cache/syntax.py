"""Python source as a syntax tree, to which comments, docstrings and layout make no difference."""

import ast
from collections.abc import Iterable

from analysis.cache.checksums import checksum
from analysis.errors import AnalysisError


def normalised_tree(source: bytes, path: str) -> ast.Module:
    """Parse a file's content, and return its syntax tree without docstrings. `path` names the file in an error."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError) as error:
        raise AnalysisError(f"{path}, line {getattr(error, 'lineno', 1)}: {error.args[0]}") from None
    for node in ast.walk(tree):
        statements = getattr(node, "body", None)
        if isinstance(statements, list):
            statements[:] = [statement for statement in statements if not _is_docstring(statement)]
    return tree


def syntax_checksum(nodes: Iterable[ast.AST]) -> str:
    """Return a checksum of some parts of a tree, which does not depend on where in the file they stand."""
    text = "\n".join(ast.dump(node) for node in nodes)
    return checksum(text.encode())


def called_name(call: ast.Call) -> str:
    """Return the last part of the name that is called, such as "load" for `numpy.load(path)`."""
    match call.func:
        case ast.Attribute(attr=name) | ast.Name(id=name):
            return name
    return ""


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
