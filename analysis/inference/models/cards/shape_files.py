"""Where the `shapes` lines of a datacard say that its histograms are."""

import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from analysis.errors import AnalysisError, suggestion
from analysis.inference.models.cards.lines import Line, is_number
from analysis.inference.models.cards.statements import Statements, is_shape

DATA = "data_obs"
KEYWORDS = ("CHANNEL", "PROCESS", "SYSTEMATIC", "MASS")
SIDES = ("Down", "Up")


class Place(NamedTuple):
    """Where one histogram is: its file, its name in there, and the `shapes` line that says so."""

    file: str
    name: str
    line: Line


class ShapeFinder:
    """Fills in the keywords of the `shapes` lines, and finds their files."""

    def __init__(self, card: Statements, path: str, mass: float | None, keywords: Mapping[str, str]) -> None:
        self.card = card
        self.path = path
        self.mass = None if mass is None else _checked_mass(mass)
        self.keywords = {word: str(keywords[word]) for word in sorted(keywords, reverse=True)}  # $ERA2 before $ERA
        for word in self.keywords:
            if word in ("", *KEYWORDS):
                raise AnalysisError(f"{path}: the keyword ${word} cannot be given a value")
        self._files: dict[str, str] = {}

    def line_of(self, channel: str, process: str) -> Line | None:
        """Return the `shapes` line that applies, or None for a counting experiment. The channel's own comes first."""
        header = self.card.header
        if not header.shapes:
            return None
        for key in (process, channel), ("*", channel), (process, "*"), ("*", "*"):
            if line := header.shapes.get(key):
                return None if line.words[3] == "FAKE" else line
        raise header.lines["rate"].mistake(
            f"no 'shapes' line applies to {process!r} in channel {channel!r}; for a counting experiment, "
            f"add 'shapes * {channel} FAKE'"
        )

    def place(self, channel: str, process: str, systematic: str = "") -> Place | None:
        """Return where a histogram is, or None if no line names one. `systematic` is such as "jesUp"."""
        line = self.line_of(channel, process)
        position = 5 if systematic else 4  # shapes PROCESS CHANNEL FILE HISTOGRAM HISTOGRAM_WITH_SYSTEMATIC
        if line is None or len(line.words) <= position:
            return None

        def filled(pattern: str) -> str:
            text = pattern.replace("$PROCESS", process).replace("$CHANNEL", channel).replace("$SYSTEMATIC", systematic)
            return self._with_given_values(text, line) if "$" in text else text

        if systematic and "$SYSTEMATIC" not in line.words[3] + line.words[5]:
            raise line.mistake(f"{line.words[5]!r} needs $SYSTEMATIC, or every variation would be the same histogram")
        file = filled(line.words[3])
        if file not in self._files:
            self._files[file] = self._find(file, line)
        name = filled(line.words[position])
        _refuse_keyword(name, line)
        return Place(self._files[file], name, line)

    def _with_given_values(self, text: str, line: Line) -> str:
        if "$MASS" in text:
            if self.mass is None:
                raise line.mistake("this line has $MASS, so give the mass, as in --mass 125")
            text = text.replace("$MASS", repr(self.mass).removesuffix(".0"))
        for word, value in self.keywords.items():
            text = text.replace(f"${word}", value)
        return text

    def _find(self, name: str, line: Line) -> str:
        """Return the path of a file beside the card, or else in the working directory."""
        if "://" in name:
            raise line.mistake(f"{name} is not a local file; copy it beside the card")
        expanded = os.path.expandvars(name)
        beside_card = Path(self.path).parent / expanded
        for path in beside_card, Path(expanded):
            if os.path.isfile(path):
                return str(path)
        _refuse_keyword(expanded, line)
        raise line.mistake(f"there is no file {beside_card}")

    def all_files(self) -> list[str]:
        """Return the paths of all files that reading the card will open."""
        header = self.card.header
        for channel in header.observations:
            self.place(channel, DATA)
        for index, column in enumerate(header.columns):
            nominal = self.place(column.channel, column.process) if self.card.has_events(index) else None
            if nominal is None or "$SYSTEMATIC" not in nominal.line.words[3]:
                continue
            for uncertainty in self.card.uncertainties:
                if index in uncertainty.entries and is_shape(uncertainty.kind):
                    for side in SIDES:
                        self.place(column.channel, column.process, uncertainty.entries[index].histograms + side)
        return list(dict.fromkeys(self._files.values()))


def _checked_mass(mass: float) -> float:
    if not is_number(str(mass)) or not math.isfinite(float(mass)):
        raise AnalysisError(f"the mass {mass!r} is not a number")
    return float(mass)


def _refuse_keyword(text: str, line: Line) -> None:
    """Raise if a name still holds a keyword."""
    if "$" in text and (unknown := re.search(r"\$([A-Za-z0-9]+)", text)):
        word = unknown.group(1)
        hint = suggestion(word, KEYWORDS) or f"; give one, as in --keyword-value {word}=2018"
        raise line.mistake(f"the keyword ${word} has no value{hint}")
