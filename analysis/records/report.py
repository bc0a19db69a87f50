"""The files beside the report's page. A finished Report reads them, so they need no numpy."""

from dataclasses import dataclass

from analysis.records.base import Record

FORMATS = ("png", "pdf")
"""Each figure has a file with each of these suffixes."""
SCAN_TITLES = {
    "limit": "Expected limits before the fit, on background-only Asimov data",
    "interval": "Half widths of the expected 95% intervals, as a geometric mean over the parameters",
}
"""The title of a table of binnings, by what it compares."""


@dataclass(frozen=True)
class FigureEntry:
    """The page places a figure by its `section`."""

    section: str
    file_stem: str
    caption: str


@dataclass(frozen=True)
class FigureIndex(Record):
    figures: list[FigureEntry]


@dataclass(frozen=True)
class ListedFile:
    path: str
    size: int | None
    identity: str


@dataclass(frozen=True)
class InputList(Record):
    """inputs.json: the files of each dataset."""

    datasets: dict[str, list[ListedFile]]


@dataclass(frozen=True)
class ReportSummary(Record):
    """summary.json: for the terminal. `table` compares binnings; `recommended` is the command for a better one."""

    sentences: list[str]
    table: tuple[list[str], list[list[str | int | float]]] | None
    recommended: str | None
    quantity: str = "limit"
    """What the table compares: "limit" or "interval"."""
