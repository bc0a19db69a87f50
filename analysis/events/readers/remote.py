"""Match patterns on XRootD storage, asking once for each folder."""

import fnmatch
import glob
from collections.abc import Iterator

from analysis.errors import AnalysisError, suggestion
from analysis.events.readers.xrootd import Entry, Storage, split_url

# URL, size and time of change; None stands for a folder.
Listed = tuple[str, int, float] | None


class RemoteFolders:
    def __init__(self) -> None:
        self._alive: set[str] = set()
        self._unable_to_list: set[str] = set()
        self._listings: dict[str, dict[str, Listed]] = {}

    def match(self, pattern: str) -> list[tuple[str, Listed]]:
        """The files and folders that a URL names, with *, ?, [] and ** as in a shell."""
        server, path = split_url(pattern)
        if server not in self._alive:  # a mistyped name is not worth the retries
            Storage(server).check_alive()
            self._alive.add(server)
        parts = [part for part in path.split("/") if part]
        fixed = next((index for index, part in enumerate(parts) if glob.has_magic(part)), len(parts))
        start = "/".join([f"{server}/", *parts[:fixed]])
        if fixed == len(parts):
            return [(start, self._look_up(start))]
        matches = list(self._descend(start, parts[fixed:]))
        if not matches:
            raise AnalysisError(f"no file matches {pattern!r}{suggestion(parts[fixed], self._list(start))}")
        return matches

    def walk(self, folder: str) -> Iterator[tuple[str, int, float]]:
        for name, listed in self._list(folder).items():
            yield from [listed] if listed else self.walk(f"{folder}/{name}")

    def _descend(self, folder: str, parts: list[str]) -> Iterator[tuple[str, Listed]]:
        part, rest = parts[0], parts[1:]
        if part == "**" and rest:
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
            return _listed(url, Storage(address).look_up(path))
        except FileNotFoundError as error:
            raise AnalysisError(f"cannot find {url}: {error.strerror}{suggestion(name, listing)}") from None

    def _list(self, folder: str, retries: int | None = None) -> dict[str, Listed]:
        if folder not in self._listings:
            address, path = split_url(folder)
            try:
                entries = Storage(address, retries).list_folder(path)
            except FileNotFoundError as error:
                raise AnalysisError(f"cannot list {folder}: {error.strerror}") from None
            visible = {name: entry for name, entry in entries.items() if not name.startswith(".")}
            self._listings[folder] = {name: _listed(f"{folder}/{name}", entry) for name, entry in visible.items()}
        return self._listings[folder]


def _listed(url: str, entry: Entry) -> Listed:
    return None if entry.is_folder else (url, entry.size, entry.mtime)
