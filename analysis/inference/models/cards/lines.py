"""The text of a datacard as lines of words, each of which knows where it stands."""

import gzip
import math
import zlib
from dataclasses import dataclass
from pathlib import Path

from analysis.errors import AnalysisError

MAX_CARD_BYTES = 1 << 30
ROOT_FILE_START = b"root\0"


@dataclass(frozen=True)
class Line:
    """The words of one line, without its comment. `where` is such as "card.txt, line 12"."""

    words: list[str]
    where: str

    def mistake(self, cause: str) -> AnalysisError:
        """Return the error that names this line and the cause."""
        return AnalysisError(f"{self.where}: {cause}")

    def number(self, word: str) -> float:
        """Return the finite number that a word of this line stands for."""
        if not is_number(word) or not math.isfinite(float(word)):
            raise self.mistake(f"{word[:40]!r} is not a number")
        return float(word)

    def integer(self, word: str) -> int:
        """Return the whole number that a word of this line stands for."""
        value = self.number(word)
        if not value.is_integer():
            raise self.mistake(f"{word!r} is not a whole number")
        return int(value)

    def interval(self, word: str) -> tuple[float, float]:
        """Return the ends of a range such as [0,5]. They may be infinite."""
        ends = word[1:-1].split(",")
        if word[0] + word[-1] != "[]" or len(ends) != 2 or not all(map(is_number, ends)):
            raise self.mistake(f"{word!r} is not a range such as [0,5]")
        low, high = map(float, ends)
        if not low <= high:
            raise self.mistake(f"the range {word} must have its lower end first")
        return low, high


def is_number(word: str) -> bool:
    """Return whether a word is a number, be it infinite or "nan"."""
    try:
        float(word)
    except ValueError:
        return False
    return "_" not in word  # Python would read 1_0 as 10


def card_content(path: str) -> bytes:
    """Return the bytes of a card. One whose name ends in .gz is unpacked."""
    open_file = gzip.open if Path(path).suffix == ".gz" else open
    try:
        with open_file(path, "rb") as stream:
            content = stream.read(MAX_CARD_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise AnalysisError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    if content.startswith(ROOT_FILE_START):
        raise AnalysisError(f"{path}: this is a ROOT file, and a RooWorkspace cannot be read; give the text datacard")
    if len(content) > MAX_CARD_BYTES:
        raise AnalysisError(f"{path}: a datacard may hold at most 1 GB")
    return content


def split_lines(content: bytes, path: str) -> list[Line]:
    """Return the lines that say something: not the empty ones, the comments, nor rules such as ------."""
    lines = []
    for number, raw in enumerate(content.splitlines(), 1):
        text = raw.decode("utf-8-sig", errors="replace")  # free text may be in any encoding
        text = text.partition("#")[0].strip()
        if text.strip("-=_*~ \t") and not text.startswith("--"):
            lines.append(Line(text.split(), f"{path}, line {number}"))
    return lines
