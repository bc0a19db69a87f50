"""Text and tables for LaTeX. They need no package."""
# ruff: noqa: RUF001

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

LINE_WIDTH, PADDING = 70, 2.4  # in letters: the text of an article, and the gap between two columns
_SYMBOLS = {
    "±": r"\pm",
    "→": r"\to",
    "≥": r"\geq",
    "≤": r"\leq",
    "≠": r"\neq",
    "≈": r"\approx",
    "√": r"\surd",
    "ℓ": r"\ell",
    "′": "'",
    "−": "-",
    "<": "<",
    ">": ">",
    "|": "|",
    **{sign: f"^{plain}" for sign, plain in zip("⁺⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "+-0123456789", strict=True)},
    **{sign: f"_{plain}" for sign, plain in zip("₊₋₀₁₂₃₄₅₆₇₈₉", "+-0123456789", strict=True)},
}
_ESCAPES = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # after a line break they would be its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "\n": " ",
}
_ACCENTS = {"\N{COMBINING MACRON}": "bar", "\N{COMBINING OVERLINE}": "bar", "\N{COMBINING TILDE}": "tilde"}
_GREEK_CAPITALS = ("Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Upsilon", "Phi", "Psi", "Omega")


class Row(NamedTuple):
    """`name` is in TeX already, and the `cells` are plain text. A rule divides rows of different kinds."""

    kind: str
    name: str
    cells: list[str]


def escaped(text: str) -> str:
    """Plain text as TeX, with the Greek letters, bars and indices of particles' names.

    Args:
        text: Any text.
    """

    def converted(match: re.Match[str]) -> str:
        sign, accent = match.groups()
        symbol = _SYMBOLS.get(sign) or _greek(sign)
        if accent and (symbol or sign.isalnum()):
            symbol = symbol or rf"\mathrm{{{sign}}}"
            return rf"$\{_ACCENTS[accent]}{{{symbol}}}$"
        return f"${symbol}$" if symbol else _ESCAPES.get(sign, sign)

    return re.sub(f"(.)([{''.join(_ACCENTS)}])?", converted, text, flags=re.DOTALL)


def tables(title: str, header: Sequence[str], rows: Sequence[Row]) -> str:
    """As many tables as it takes to keep each within the width of a page.

    Args:
        title: Their caption, as plain text.
        header: The plain names of the columns, after that of the rows' names.
        rows: Their content.
    """
    text = []
    for part in _pages(header, rows):
        text += [r"\begin{table}[htbp]", r"\centering", rf"\caption{{{escaped(title)}.}}", r"\smallskip"]
        text += [rf"\begin{{tabular}}{{l{'r' * len(header[part])}}}", r"\hline", _line("", header[part])]
        for before, row in zip([None, *rows], rows, strict=False):
            text += [] if before and before.kind == row.kind else [r"\hline"]
            text.append(_line(row.name, row.cells[part]))
        text += [r"\hline", r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(text)


def _line(name: str, cells: Sequence[str]) -> str:
    # A hyphen is too short to be seen as the sign of a yield.
    signed = [re.sub(r"^-(?=\d)", "$-$", escaped(cell)) for cell in cells]
    return " & ".join([name, *signed]) + r" \\"


def _pages(header: Sequence[str], rows: Sequence[Row]) -> Iterator[slice]:
    """The columns of each table."""
    room = LINE_WIDTH - PADDING - max(len(re.sub(r"\\[a-zA-Z]+|[${}\\]", "", row.name)) for row in rows)
    start, used = 0, 0.0
    for index, column in enumerate(zip(header, *(row.cells for row in rows), strict=True)):
        width = PADDING + max(map(len, column))
        if index > start and used + width > room:
            yield slice(start, index)
            start, used = index, 0.0
        used += width
    yield slice(start, len(header))


def _greek(sign: str) -> str | None:
    match unicodedata.name(sign, "").lower().replace("lamda", "lambda").split():
        case ["greek", "small", "letter", letter] if letter != "omicron":
            return f"\\{letter}"
        case ["greek", "capital", "letter", letter] if letter.capitalize() in _GREEK_CAPITALS:
            return f"\\{letter.capitalize()}"
    return None
