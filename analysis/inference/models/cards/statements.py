"""What the lines below `rate` say, in a form that a `nuisance edit` can still change."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from analysis.inference.models.cards.header import Header
from analysis.inference.models.cards.lines import Line
from analysis.inference.models.cards.record import AutoMCStats, CardParameter

SHAPE_KINDS = re.compile(r"shapeU|shapeN?(2a?)?\*?\??")  # the 2 and the * make no difference to histograms
LARGEST_ENTRY = 1e30  # its square and its inverse are still far from the ends of a float


class Entry(NamedTuple):
    """What an uncertainty's line says in one column: 1.2 is `up` alone, and 0.9/1.2 has a `down` too.

    `histograms` is the name that the uncertainty has in the shape files, which stays when it is renamed.
    """

    down: float | None
    up: float
    histograms: str

    @property
    def sides(self) -> tuple[float, float]:
        """The factors of a log-normal at -1 and +1 sigma."""
        return 1 / self.up if self.down is None else self.down, self.up

    @property
    def is_one(self) -> bool:
        """Whether the entry is a plain 1, with which a log-normal has no effect."""
        return self.down is None and self.up == 1


@dataclass(eq=False)
class Uncertainty:
    """A line with an entry for each column.

    Attributes:
        name: The name of its parameter.
        kind: Such as "lnN".
        arguments: The numbers before the entries: the count of a gmN, or the range of a unif.
        entries: By the index of the column, without those that are - or 0.
        line: The line that has made it.
    """

    name: str
    kind: str
    arguments: list[float]
    entries: dict[int, Entry]
    line: Line


@dataclass(eq=False)
class RateParam:
    """A rateParam line. It has either a `parameter`, or a `formula` in ROOT's syntax with its `arguments`."""

    name: str
    line: Line
    parameter: CardParameter | None = None
    formula: str = ""
    arguments: list[str] = field(default_factory=list)


@dataclass(eq=False)
class Statements:
    """All that a card's text says.

    Attributes:
        header: The part down to `rate`.
        uncertainties: The lines with an entry for each column. Several may have one name.
        params: What the `param` lines define, by name.
        ext_args: What the `extArg` lines define, by name.
        flat_params: The names of the `flatParam` lines, which only declare that a free parameter is a nuisance.
        rate_params: By channel and process, the rateParam lines that apply.
        frozen: The names of the parameters that are held.
        groups: For each group, its members and the lines that name them.
        mc_statistics: The autoMCStats line of each channel that has one.
    """

    header: Header
    uncertainties: list[Uncertainty] = field(default_factory=list)
    params: dict[str, CardParameter] = field(default_factory=dict)
    ext_args: dict[str, CardParameter] = field(default_factory=dict)
    flat_params: set[str] = field(default_factory=set)
    rate_params: dict[tuple[str, str], list[RateParam]] = field(default_factory=dict)
    frozen: set[str] = field(default_factory=set)
    groups: dict[str, dict[str, Line]] = field(default_factory=dict)
    mc_statistics: dict[str, AutoMCStats] = field(default_factory=dict)

    def has_events(self, column: int) -> bool:
        """Return whether the column of this index counts. One with a rate of 0 does not, unless it has a gmN."""
        if self.header.columns[column].rate:
            return True
        return any(uncertainty.kind == "gmN" and column in uncertainty.entries for uncertainty in self.uncertainties)

    def all_rate_params(self) -> list[RateParam]:
        """Return each rateParam line once, in the order in which Combine defines their parameters."""
        lines = []
        for of_column in self.rate_params.values():
            lines += of_column
        return list(dict.fromkeys(lines))

    def free_names(self) -> set[str]:
        """Return the names of the rateParam, extArg and flatParam lines."""
        return {rate_param.name for rate_param in self.all_rate_params()} | set(self.ext_args) | self.flat_params

    def constrained_names(self) -> set[str]:
        """Return the names of the uncertainties and of the `param` lines."""
        return {uncertainty.name for uncertainty in self.uncertainties} | set(self.params)


def is_shape(kind: str) -> bool:
    """Return whether a line of this kind, such as "shapeN" or "shape?", may have histograms."""
    return SHAPE_KINDS.fullmatch(kind) is not None


def read_entry(word: str, name: str, kind: str, line: Line) -> Entry | None:
    """Return what a word means in a line of this name and kind; None for - and 0, which have no effect."""
    if not word.strip("-"):
        return None
    if "/" in word:
        if kind not in ("lnN", "lnU") and not kind.endswith("?"):
            raise line.mistake(f"{word}: only a lnN or a lnU has two sides, and a {kind} has not")
        down, _, up = word.partition("/")
        sides = line.number(down), line.number(up)
        if min(sides) <= 0:
            raise line.mistake(f"{word}: both factors must be above 0")
        for side in sides:
            _check_size(side, word, line)
        return Entry(*sides, histograms=name)
    value = line.number(word)
    if value < 0 and kind != "trG":
        raise line.mistake(f"{word}: an entry of a {kind} cannot be negative")
    _check_size(abs(value) or 1.0, word, line)
    return Entry(None, value, histograms=name) if value else None


def _check_size(size: float, word: str, line: Line) -> None:
    if not 1 / LARGEST_ENTRY < size < LARGEST_ENTRY:
        raise line.mistake(f"{word}: an entry must lie between {1 / LARGEST_ENTRY:g} and {LARGEST_ENTRY:g}")
