"""Match patterns on remote storage, asking once for each folder."""

import fnmatch
import glob
from collections.abc import Iterator
from typing import NamedTuple

from analysis.errors import AnalysisError, suggestion
from analysis.storage.base import Entry
from analysis.storage.clients import storage_at
from analysis.storage.urls import join_url, split_url


class ListedFile(NamedTuple):
    """A file on the storage, with its size in bytes and the time of its last change."""

    url: str
    size: int
    mtime: float


Listed = ListedFile | None
"""An entry of a folder; None stands for another folder."""


class RemoteFolders:
    """The folders of any servers, each listed when it is first needed."""

    def __init__(self) -> None:
        self._alive: set[str] = set()
        self._unable_to_list: set[str] = set()
        self._listings: dict[str, dict[str, Listed]] = {}

    def match(self, pattern: str) -> list[tuple[str, Listed]]:
        """Return the URL and the entry of all that a pattern names, with *, ?, [] and ** as in a shell."""
        server, path = split_url(pattern)
        if server not in self._alive:  # a mistyped name is not worth the retries
            storage_at(server).check_alive()
            self._alive.add(server)
        parts = [part for part in path.split("/") if part]
        n_fixed = 0  # the parts before the first wildcard
        while n_fixed < len(parts) and not glob.has_magic(parts[n_fixed]):
            n_fixed += 1
        start = join_url(server, "/" + "/".join(parts[:n_fixed])).removesuffix("/")
        if n_fixed == len(parts):
            return [(start, self._look_up(start))]
        matches = list(self._descend(start, parts[n_fixed:]))
        if not matches:
            raise AnalysisError(f"no file matches {pattern!r}{suggestion(parts[n_fixed], self._list(start))}")
        return matches

    def walk(self, folder: str) -> Iterator[ListedFile]:
        """Yield all files in and below a folder."""
        for name, listed in self._list(folder).items():
            if listed is None:
                yield from self.walk(f"{folder}/{name}")
            else:
                yield listed

    def _descend(self, folder: str, parts: list[str]) -> Iterator[tuple[str, Listed]]:
        """Yield what the remaining parts of a pattern match below a folder."""
        part, *rest = parts
        if part == "**" and rest:  # it may stand for no folder at all
            yield from self._descend(folder, rest)
        for name, listed in self._list(folder).items():
            if not fnmatch.fnmatchcase(name, part):
                continue
            if not rest:
                yield f"{folder}/{name}", listed
            elif listed is None:
                yield from self._descend(f"{folder}/{name}", parts if part == "**" else rest)

    def _look_up(self, url: str) -> Listed:
        """One listing serves all the files of a folder, where the storage gives one."""
        folder, _, name = url.rpartition("/")
        address, path = split_url(url)
        listing = {}
        if address not in self._unable_to_list:
            try:
                listing = self._list(folder, retries=0)
            except AnalysisError:
                self._unable_to_list.add(address)
        if name in listing:
            return listing[name]
        try:
            return _listed(url, storage_at(address).look_up(path))
        except FileNotFoundError as error:
            raise AnalysisError(f"cannot find {url}: {error.strerror}{suggestion(name, listing)}") from None

    def _list(self, folder: str, retries: int | None = None) -> dict[str, Listed]:
        if folder not in self._listings:
            address, path = split_url(folder)
            try:
                entries = storage_at(address, retries).for_folder(path).list_folder(path)
            except FileNotFoundError as error:
                raise AnalysisError(f"cannot list {folder}: {error.strerror}") from None
            self._listings[folder] = {}
            for name, entry in entries.items():
                if not name.startswith("."):
                    self._listings[folder][name] = _listed(f"{folder}/{name}", entry)
        return self._listings[folder]


def _listed(url: str, entry: Entry) -> Listed:
    return None if entry.is_folder else ListedFile(url, entry.size, entry.mtime)
