"""ROOT, Parquet and CSV files behind one interface: named columns with one row an event."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from analysis.events.readers.arrow_files import ArrowFile, ParquetFile
from analysis.events.readers.csv_files import CsvFile
from analysis.events.readers.event_file import Column, EventFile, reading
from analysis.events.readers.files import format_of
from analysis.events.readers.root_files import inspect_root, open_root


class FileContent(NamedTuple):
    entries: int
    identity: str


def _open_arrow(path: str, identity: str = "") -> ArrowFile | None:
    """By the ending of the name; any other is taken to be ROOT."""
    kind = format_of(path)
    return ParquetFile(path) if kind == "Parquet" else CsvFile(path, identity) if kind == "CSV" else None


def open_file(path: str | Path, tree: str | None = None, identity: str = "") -> "closing[EventFile]":
    """`identity`, from `inspect_file`, saves a pass over a CSV file."""
    path = str(path)
    with reading(path):
        return closing(_open_arrow(path, identity) or open_root(path, tree))


def inspect_file(path: str | Path, tree: str | None = None) -> FileContent:
    """The number of events, and a string that changes with the content but not with the name or date."""
    path = str(path)
    with reading(path):
        if not (file := _open_arrow(path)):
            return FileContent(*inspect_root(path, tree))
        with closing(file):
            return FileContent(file.entries, file.identity())


def read_columns(
    path: str | Path, columns: Iterable[str], tree: str | None = None, start: int | None = None, stop: int | None = None
) -> dict[str, Column]:
    """Rows start to stop of some columns: numpy arrays, or awkward ones where an event has a list."""
    with open_file(path, tree) as file:
        first, last, _ = slice(start, stop).indices(file.entries)
        return {name: file.read(name, first, max(first, last)) for name in columns}
