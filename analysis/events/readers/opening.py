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
from analysis.events.readers.friends import Joined, WithFriends, check_entries
from analysis.events.readers.replicated import Replicated
from analysis.events.readers.root_files import inspect_root, open_root
from analysis.storage.replicas import ReplicaChoice, Replicas

FRIEND_SEPARATOR = "+"  # between the fingerprints of a file and of each of its friends


class FileContent(NamedTuple):
    """The number of events, and a string that changes with the content but not with the name or date."""

    entries: int
    fingerprint: str


def open_file(
    path: str | Path,
    tree: str | None = None,
    fingerprint: str = "",
    friends: Sequence[Friend] = (),
    event_id: Sequence[str] = (),
    replicas: Replicas | None = None,
) -> "closing[EventFile]":
    """Open a file of events, and return it for a `with` block.

    Args:
        path: A local path, a URL, or a name in Rucio.
        tree: The tree of a ROOT file; by default `Events`, or its only one.
        fingerprint: What `inspect_file` gave, which saves a pass over a CSV file.
        friends: The dataset's friends, from `friends_of`.
        event_id: The columns that the dataset names as its event numbers, in which friends must agree with the file.
        replicas: The copies of a file in Rucio.
    """
    path = str(path)
    fingerprints = fingerprint.split(FRIEND_SEPARATOR) if fingerprint else [""] * (1 + len(friends))
    with ExitStack() as close_on_error:
        file = _open(path, tree, fingerprints[0], replicas)
        close_on_error.callback(file.close)
        joined = []
        for friend, friend_fingerprint in zip(friends, fingerprints[1:], strict=True):
            friend_path = friend.beside(path)
            friend_file = _open(friend_path, friend.tree, friend_fingerprint, replicas if friend_path == path else None)
            close_on_error.callback(friend_file.close)
            joined.append(Joined(friend_file, friend.prefix))
        if joined:
            file = WithFriends(file, joined, event_id)
        close_on_error.pop_all()
    return closing(file)


def inspect_file(
    path: str | Path, tree: str | None = None, friends: Sequence[Friend] = (), replicas: Replicas | None = None
) -> FileContent:
    """Return the number of a file's events, and the fingerprint of its content together with its friends'.

    Args:
        path: A local path, a URL, or a name in Rucio.
        tree: The tree of a ROOT file; by default `Events`, or its only one.
        friends: The dataset's friends, from `friends_of`.
        replicas: The copies of a file in Rucio.
    """
    path = str(path)
    entries, fingerprint = _inspect(path, tree, replicas)
    for friend in friends:
        friend_path = friend.beside(path)
        friend_content = _inspect(friend_path, friend.tree, replicas if friend_path == path else None)
        check_entries(path, entries, friend_path, friend_content.entries)
        fingerprint += FRIEND_SEPARATOR + friend_content.fingerprint
    return FileContent(entries, fingerprint)


def read_columns(
    path: str | Path, columns: Iterable[str], tree: str | None = None, start: int | None = None, stop: int | None = None
) -> dict[str, Column]:
    """Return some columns by name: numpy arrays, or awkward ones where an event has a list.

    Args:
        path: A ROOT, Parquet or CSV file.
        columns: Their names.
        tree: The tree of a ROOT file; by default `Events`, or its only one.
        start: The first row; by default the file's first.
        stop: The row after the last; by default the file's end.
    """
    with open_file(path, tree) as file:
        start, stop, _ = slice(start, stop).indices(file.entries)
        stop = max(start, stop)
        return {name: file.read(name, start, stop) for name in columns}


def _open(path: str, tree: str | None, fingerprint: str, replicas: Replicas | None = None) -> EventFile:
    """Open a file by the ending of its name; an unknown ending is taken to be ROOT."""
    if replicas:
        return Replicated(path, replicas, lambda url: _open(url, tree, fingerprint))
    with reading(path):
        match format_of(path):
            case "Parquet":
                return ParquetFile(path)
            case "CSV":
                return CsvFile(path, fingerprint)
        return open_root(path, tree)


def _inspect(path: str, tree: str | None, replicas: Replicas | None = None) -> FileContent:
    if replicas:
        _, content = ReplicaChoice(path, replicas).first_sound(lambda url: _inspect(url, tree))
        return content
    with reading(path):
        if format_of(path) in ("ROOT", None):
            return FileContent(*inspect_root(path, tree))
        fingerprint = checksum(path)
        with closing(_open(path, tree, fingerprint)) as file:
            return FileContent(file.entries, fingerprint)
