"""ROOT, Parquet and CSV files behind one interface: named columns with one row an event."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from analysis.events.event_file import Column, EventFile, reading
from analysis.events.files import format_of


class FileContent(NamedTuple):
    entries: int
    identity: str


@contextmanager
def open_file(path: str | Path, tree: str | None = None) -> Iterator[EventFile]:
    """Open a file in the format that its name ends with; any other name is taken to be ROOT."""
    path = str(path)
    file: EventFile
    with reading(path):
        if format_of(path) == "Parquet":
            from analysis.events.arrow_files import ParquetFile

            file = ParquetFile(path)
        elif format_of(path) == "CSV":
            from analysis.events.arrow_files import CsvFile

            file = CsvFile(path)
        else:
            from analysis.events.root_files import open_root

            file = open_root(path, tree)
    with closing(file):
        yield file


def inspect_file(path: str | Path, tree: str | None = None) -> FileContent:
    """The number of events, and a string that changes with the content but not with the name or date."""
    with open_file(path, tree) as file, reading(file.path):
        return FileContent(file.entries, file.identity())


def read_columns(
    path: str | Path, columns: Iterable[str], tree: str | None = None, start: int | None = None, stop: int | None = None
) -> dict[str, Column]:
    """Rows start to stop of some columns: numpy arrays, or awkward ones where an event has a list."""
    with open_file(path, tree) as file:
        first, last, _ = slice(start, stop).indices(file.entries)
        return {name: file.read(name, first, max(first, last)) for name in columns}
