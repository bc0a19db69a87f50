"""A formula of ROOT's, such as (@0*TMath::Exp(@1)^2), in our syntax. It is translated word by word, and never run."""

import ast
import re
from collections.abc import Callable

from analysis.errors import AnalysisError
from analysis.inference.engine.formulas import MAX_LENGTH, parse_formula
from analysis.inference.models.cards.lines import Line

WORD = re.compile(
    r"""(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
      | @(?P<position>\d{1,6})
      | x\[(?P<index>\d{1,6})\]
      | (?P<function>[A-Za-z_][\w:]*)\s*\(
      | (?P<name>[A-Za-z_]\w*)
      | (?P<sign>\*\*|[<>=!]=|[-+*/^<>(),])
      | \S""",
    re.VERBOSE | re.ASCII,
)
OUR_NAMES = {"power": "pow", "fabs": "abs"}  # the other functions differ at most by TMath:: and by capitals


def translate_formula(formula: str, arguments: list[str], text_of: Callable[[str], str], line: Line) -> str:
    """Return a rateParam's formula in our syntax.

    Args:
        formula: As in the card.
        arguments: The names that follow it there. The formula may use them as they are, or as @0, @1 and so on.
        text_of: Gives what stands for such a name in our syntax.
        line: The rateParam's line.
    """
    pieces = []
    outline = []  # the same formula, of which only the types of the numbers are left
    length = 0
    for word in WORD.finditer(formula):
        if word["number"]:
            piece = word["number"]
        elif word["sign"]:
            piece = word["sign"].replace("^", "**")
        elif word["function"]:
            name = word["function"].removeprefix("TMath::").removeprefix("std::").lower()
            piece = f"{OUR_NAMES.get(name, name)}("
        else:
            piece = text_of(_argument(word, arguments, line))
        pieces.append(piece)
        outline.append(_outline_of(word, piece))
        length += len(piece)
        if length > MAX_LENGTH:  # formulas hold the text of those that they name, and so could grow exponentially
            raise line.mistake(f"with the formulas that it names, this one has over {MAX_LENGTH:,} characters")

    translated = " ".join(pieces)
    try:
        parse_formula(translated)
    except AnalysisError as error:
        raise line.mistake(str(error)) from None
    _refuse_whole_division(" ".join(outline), line)
    return translated


def _outline_of(word: re.Match[str], piece: str) -> str:
    """Return 1 for a whole number, 1.0 for any other number or name, and else the piece."""
    if word["sign"] or word["function"]:
        return piece
    return "1" if piece.isdigit() else "1.0"


def _refuse_whole_division(outline: str, line: Line) -> None:
    """ROOT follows C++, where 1/2 is 0. Either reading might give other numbers than the card's author has seen."""
    for node in ast.walk(ast.parse(outline, mode="eval")):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div) and not any(map(_is_real, ast.walk(node))):
            raise line.mistake("the formula divides whole numbers, where ROOT drops the remainder; write 1./2 for 1/2")


def _is_real(node: ast.AST) -> bool:
    return isinstance(node, ast.Pow | ast.Call) or (isinstance(node, ast.Constant) and isinstance(node.value, float))


def _argument(word: re.Match[str], arguments: list[str], line: Line) -> str:
    """Return the name that a word of the formula stands for."""
    position = word["position"] or word["index"]
    if position and int(position) < len(arguments):
        return arguments[int(position)]
    if word["name"] in arguments:
        return word["name"]
    if position or word["name"]:
        raise line.mistake(f"the formula uses {word.group()}, which is not among {','.join(arguments)}")
    raise line.mistake(f"the sign {word.group()!r} of this formula cannot be expressed")
