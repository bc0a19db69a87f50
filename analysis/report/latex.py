"""Text and tables for LaTeX. They need no package."""
# ruff: noqa: RUF001

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

LINE_WIDTH = 70  # of the text of an article, in letters
PADDING = 2.4  # between two columns, in letters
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
    """Return plain text as TeX, with the Greek letters, bars and indices of particles' names."""
    accents = "".join(_ACCENTS)
    return re.sub(f"(.)([{accents}])?", _sign_in_tex, text, flags=re.DOTALL)


def _sign_in_tex(match: re.Match[str]) -> str:
    """Convert one sign, and the accent that may follow it."""
    sign, accent = match.groups()
    symbol = _SYMBOLS.get(sign) or _greek(sign)
    if accent and (symbol or sign.isalnum()):
        symbol = symbol or rf"\mathrm{{{sign}}}"
        return rf"$\{_ACCENTS[accent]}{{{symbol}}}$"
    if symbol:
        return f"${symbol}$"
    return _ESCAPES.get(sign, sign)


def tables(title: str, header: Sequence[str], rows: Sequence[Row]) -> str:
    """Return the rows as TeX, in as many tables as it takes to keep each within the width of a page.

    Args:
        title: Their caption, as plain text.
        header: The plain names of the columns, after that of the rows' names.
    """
    lines = []
    for columns in _columns_of_each_table(header, rows):
        alignment = "l" + "r" * len(header[columns])
        lines += [r"\begin{table}[htbp]", r"\centering", rf"\caption{{{escaped(title)}.}}", r"\smallskip"]
        lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\hline"]
        lines.append(_line("", header[columns]))
        previous_kind = None
        for row in rows:
            if row.kind != previous_kind:
                lines.append(r"\hline")
            lines.append(_line(row.name, row.cells[columns]))
            previous_kind = row.kind
        lines += [r"\hline", r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)


def _line(name: str, cells: Sequence[str]) -> str:
    # A hyphen is too short to be seen as the sign of a yield.
    signed = [re.sub(r"(?<![\w-])-(?=\d)", "$-$", escaped(cell)) for cell in cells]
    return " & ".join([name, *signed]) + r" \\"


def _columns_of_each_table(header: Sequence[str], rows: Sequence[Row]) -> Iterator[slice]:
    name_width = max(_printed_length(row.name) for row in rows)
    room = LINE_WIDTH - PADDING - name_width
    start = 0
    used = 0.0
    for index, title in enumerate(header):
        cell_width = max(len(row.cells[index]) for row in rows)
        width = PADDING + max(len(title), cell_width)
        if index > start and used + width > room:
            yield slice(start, index)
            start = index
            used = 0.0
        used += width
    yield slice(start, len(header))


def _printed_length(tex: str) -> int:
    """Count the letters that are not part of a command."""
    return len(re.sub(r"\\[a-zA-Z]+|[${}\\]", "", tex))


def _greek(sign: str) -> str | None:
    """Return TeX's command for a Greek letter. Those that look like Latin ones have none."""
    name = unicodedata.name(sign, "").lower()
    name = name.replace("lamda", "lambda")  # Unicode's spelling
    match name.split():
        case ["greek", "small", "letter", letter] if letter != "omicron":
            return f"\\{letter}"
        case ["greek", "capital", "letter", letter] if letter.capitalize() in _GREEK_CAPITALS:
            return f"\\{letter.capitalize()}"
    return None
