"""The syntax of expressions: a small part of Python's, with ROOT's spellings."""

import ast
import functools
import re
import warnings
from collections.abc import Mapping

from analysis.errors import AnalysisError, suggestion

MAX_LENGTH = 10_000
MAX_DEPTH = 200

_ELEMENTWISE = "abs sqrt exp log log10 sin cos tan asin acos atan sinh cosh tanh asinh floor ceil sign isfinite isnan"
_REDUCERS = "sum count len any all argmin argmax Sum$ Length$ Min$ Max$"
# The least and the most arguments of each function.
FUNCTIONS = {
    **dict.fromkeys(f"{_ELEMENTWISE} {_REDUCERS}".split(), (1, 1)),
    **dict.fromkeys(["atan2", "hypot", "pow", "delta_phi", "fill", "Alt$"], (2, 2)),
    **dict.fromkeys(["where", "clip"], (3, 3)),
    **dict.fromkeys(["min", "max"], (1, 2)),
    "delta_r": (4, 4),
    "any_of": (1, 200),
    "lookup": (1, 20),
}
_SYNONYMS = {"fabs": "abs", "power": "pow", "arctan2": "atan2", "minimum": "min", "maximum": "max"}
_OPERATORS = {"&&": " and ", "||": " or ", "!": "~", "^": "**"}
# The pieces of an expression that Python would not read as they are meant.
_TOKEN = re.compile(
    r"""("[^"]*"|'[^']*'|!=)"""  # kept as it is, although it may hold one of the following
    r"|`([^`]+)`"  # a column in backticks
    r"|(\w+)\$"  # one of ROOT's functions, such as Sum$
    r"|\b(?:TMath::|std::|np\.)(?=\w+\s*\()"  # the namespace of a function, which is dropped
    r"|(&&|\|\||!|\^)"  # an operator in ROOT's spelling
)
# All that a syntax tree may hold.
_NODES = (
    *(ast.BoolOp, ast.And, ast.Or, ast.UnaryOp, ast.Not, ast.Invert, ast.USub, ast.UAdd),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.BitAnd, ast.BitOr),
    *(ast.LShift, ast.RShift, ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
    *(ast.Name, ast.Load, ast.Constant, ast.Subscript, ast.Slice, ast.Call),
)


@functools.lru_cache(maxsize=4096)
def parse(expression: str) -> ast.expr:
    """Return the syntax tree of an expression, or raise an `AnalysisError` that says what is wrong with it.

    The tree holds nothing but arithmetic, comparisons, indexing and the functions above. Python never runs it.
    """
    if len(expression) > MAX_LENGTH:
        raise AnalysisError(f"an expression may have {MAX_LENGTH:,} characters; this one has {len(expression):,}")
    text, quoted = _in_python_spelling(expression)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text, mode="eval").body
        tree = _Names(quoted).visit(tree)
        _check(tree, text.encode(), depth=0)
    except SyntaxError:
        cause = _syntax_hint(text)
    except (RecursionError, MemoryError):
        cause = "it is nested too deeply"
    except ValueError as error:
        cause = str(error)
    else:
        return tree
    raise AnalysisError(f"cannot read the expression {expression[:200]!r}: {cause}")


def _in_python_spelling(expression: str) -> tuple[str, dict[str, str]]:
    """Return the expression as Python can parse it, and the real name of each stand-in for a name that it cannot."""
    quoted: dict[str, str] = {}

    def translate(match: re.Match[str]) -> str:
        kept, column, root_function, operator = match.groups()
        if column or root_function:
            stand_in = f"_quoted_{len(quoted)}_"
            quoted[stand_in] = column or f"{root_function}$"
            return stand_in
        return kept or _OPERATORS.get(operator, "")

    one_line = expression.replace("\n", " ")
    text = _TOKEN.sub(translate, one_line).strip()
    return text, quoted


def _syntax_hint(text: str) -> str:
    if "?" in text:
        return "write where(condition, a, b) for condition ? a : b"
    if re.search(r"[^=<>!]=[^=]", text):  # a single =
        return "compare with ==, <= or >="
    return "check its brackets and operators, and put a name with spaces or signs in `backticks`"


def names_behind(expression: str, define: Mapping[str, str]) -> set[str]:
    """Return the names that an expression uses, directly or through definitions."""
    names = set()
    pending = names_in(expression)
    while pending:
        name = pending.pop()
        if name in names:
            continue
        names.add(name)
        if name in define:
            pending += names_in(define[name])
    return names


def names_in(expression: str) -> list[str]:
    """Return the columns and definitions that an expression uses, each once."""
    functions = set()
    names = []
    for node in ast.walk(parse(expression)):  # a call comes before the name of its function
        if isinstance(node, ast.Call):
            functions.add(node.func)
        elif isinstance(node, ast.Name) and node not in functions:
            names.append(node.id)
    return list(dict.fromkeys(names))


class _Names(ast.NodeTransformer):
    """Restore quoted names, join dotted ones, and give each function its one spelling."""

    def __init__(self, quoted: dict[str, str]) -> None:
        self.quoted = quoted

    def visit_Name(self, node: ast.Name) -> ast.Name:
        node.id = self.quoted.get(node.id, node.id)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.Name:
        owner = self.visit(node.value)
        if not isinstance(owner, ast.Name):
            raise ValueError(f"'.{node.attr}' can only be a part of a column's name")
        return ast.copy_location(ast.Name(f"{owner.id}.{node.attr}", ast.Load()), node)

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        name = ast.unparse(node.func)
        known = name if name in FUNCTIONS else _SYNONYMS.get(name.lower(), name.lower())
        if known not in FUNCTIONS:
            raise ValueError(f"unknown function {name!r}{suggestion(name, FUNCTIONS)}")
        least, most = FUNCTIONS[known]
        if not least <= len(node.args) <= most:
            expected = f"{least} to {most}" if most > least else str(least)
            raise ValueError(f"{name} takes {expected} arguments, not {len(node.args)}")
        if known == "any_of" and not all(isinstance(argument, ast.Name) for argument in node.args):
            raise ValueError("any_of takes names of columns")
        if known == "lookup" and not isinstance(getattr(node.args[0], "value", None), str):
            raise ValueError('lookup takes the name of an entry of lookups in quotes first: lookup("veto_map", ...)')
        node.func = ast.Name(known, ast.Load())
        return node


def _check(node: ast.AST, text: bytes, depth: int) -> None:
    """Raise an error if a node or one below it is not allowed. The nodes count their positions in bytes of `text`."""
    if depth > MAX_DEPTH:
        raise RecursionError
    is_other_constant = isinstance(node, ast.Constant) and not isinstance(node.value, int | float | str)
    if is_other_constant or not isinstance(node, _NODES):
        spelling = ast.unparse(node) or type(node).__name__
        raise ValueError(f"{spelling!r} is not allowed in an expression")
    if isinstance(node, ast.Compare):
        for side in (node.left, *node.comparators):
            _require_brackets_around_bits(side, text)
    for child in ast.iter_child_nodes(node):
        _check(child, text, depth + 1)


def _require_brackets_around_bits(side: ast.expr, text: bytes) -> None:
    """Refuse a bare & or | in a comparison: Python, C and the writer each group `a > 1 & b > 2` in their own way."""
    if not (isinstance(side, ast.BinOp) and isinstance(side.op, ast.BitAnd | ast.BitOr)):
        return
    before = text[: side.col_offset].rstrip()
    after = text[side.end_col_offset :].lstrip()
    if not (before.endswith(b"(") and after.startswith(b")")):
        raise ValueError("join conditions with && and ||, and put a test of bits in brackets: (id & 2) > 0")
