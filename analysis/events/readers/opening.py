"""ROOT, Parquet and CSV files behind one interface: named columns with one row an event."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from analysis.config.friends import Friend
from analysis.events.readers.arrow_files import ParquetFile, checksum
from analysis.events.readers.csv_files import CsvFile
from analysis.events.readers.event_file import Column, EventFile, reading
from analysis.events.readers.files import format_of
from analysis.events.readers.friends import WithFriends, check_entries
from analysis.events.readers.root_files import inspect_root, open_root


class FileContent(NamedTuple):
    """The number of events, and a string that changes with the content but not with the name or date."""

    entries: int
    identity: str


def _open(path: str, tree: str | None, identity: str) -> EventFile:
    """By the ending of the name; any other is taken to be ROOT."""
    with reading(path):
        match format_of(path):
            case "Parquet":
                return ParquetFile(path)
            case "CSV":
                return CsvFile(path, identity)
        return open_root(path, tree)


def open_file(
    path: str | Path, tree: str | None = None, identity: str = "", friends: Sequence[Friend] = ()
) -> "closing[EventFile]":
    """Open a file of events, for a `with` block.

    Args:
        path: A local path or a root:// URL.
        tree: The tree of a ROOT file; by default `Events`, or its only one.
        identity: What `inspect_file` gave, which saves a pass over a CSV file.
        friends: The dataset's friends, from `friends_of`.
    """
    path = str(path)
    identities = identity.split("+") if identity else [""] * (1 + len(friends))
    with ExitStack() as on_error:
        main = on_error.enter_context(closing(_open(path, tree, identities[0])))
        opened = [
            (on_error.enter_context(closing(_open(friend.beside(path), friend.tree, own))), friend.prefix)
            for friend, own in zip(friends, identities[1:], strict=True)
        ]
        file = WithFriends(main, opened) if friends else main
        on_error.pop_all()
    return closing(file)


def inspect_file(path: str | Path, tree: str | None = None, friends: Sequence[Friend] = ()) -> FileContent:
    """Count a file's events, and identify its content together with its friends'.

    Args:
        path: A local path or a root:// URL.
        tree: The tree of a ROOT file; by default `Events`, or its only one.
        friends: The dataset's friends, from `friends_of`.
    """
    entries, identity = _inspect(path := str(path), tree)
    for friend in friends:
        content = _inspect(friend.beside(path), friend.tree)
        check_entries(path, entries, friend.beside(path), content.entries)
        identity += f"+{content.identity}"
    return FileContent(entries, identity)


def _inspect(path: str, tree: str | None) -> FileContent:
    with reading(path):
        if format_of(path) in ("ROOT", None):
            return FileContent(*inspect_root(path, tree))
        identity = checksum(path)
        with closing(_open(path, tree, identity)) as file:
            return FileContent(file.entries, identity)


def read_columns(
    path: str | Path, columns: Iterable[str], tree: str | None = None, start: int | None = None, stop: int | None = None
) -> dict[str, Column]:
    """Read some columns: numpy arrays, or awkward ones where an event has a list.

    Args:
        path: A ROOT, Parquet or CSV file.
        columns: Their names.
        tree: The tree of a ROOT file; by default `Events`, or its only one.
        start: The first row; by default the file's first.
        stop: The row after the last; by default the file's end.
    """
    with open_file(path, tree) as file:
        first, last, _ = slice(start, stop).indices(file.entries)
        return {name: file.read(name, first, max(first, last)) for name in columns}
