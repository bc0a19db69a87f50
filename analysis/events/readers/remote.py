"""List files on XRootD servers, asking once for each folder."""

import fnmatch
import glob
import re
import socket
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from analysis.errors import AnalysisError, suggestion

CONNECT_SECONDS = 5
ANSWER_SECONDS = 60  # a large folder takes a while
DEFAULT_PORT = 1094

# URL, size and time of change; None stands for a folder.
Listed = tuple[str, int, float] | None


class RemoteFolders:
    def __init__(self) -> None:
        self._servers: dict[str, Any] = {}
        self._listings: dict[str, dict[str, Listed] | str] = {}

    def match(self, pattern: str) -> list[tuple[str, Listed]]:
        """The files and folders that a URL names, with *, ?, [] and ** as in a shell."""
        server, path = _split(pattern)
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
        folder, _, name = url.rpartition("/")
        listing = self._try_list(folder)
        if isinstance(listing, dict) and name in listing:
            return listing[name]
        # A redirector finds files that it cannot list.
        status, info = self._ask(url, "stat")
        if not status.ok:
            hint = suggestion(name, listing) if isinstance(listing, dict) else ""
            raise AnalysisError(f"cannot find {url}: {status.message.strip()}{hint}")
        return _listed(url, info)

    def _list(self, folder: str) -> dict[str, Listed]:
        listing = self._try_list(folder)
        if isinstance(listing, str):
            raise AnalysisError(f"cannot list {folder}: {listing}")
        return listing

    def _try_list(self, folder: str) -> dict[str, Listed] | str:
        """The entries of a folder, or the server's reason for giving none."""
        from XRootD.client.flags import DirListFlags

        if folder not in self._listings:
            status, entries = self._ask(folder, "dirlist", DirListFlags.STAT)
            if status.ok and all(entry.statinfo for entry in entries):
                visible = [entry for entry in entries if not entry.name.startswith(".")]
                self._listings[folder] = {e.name: _listed(f"{folder}/{e.name}", e.statinfo) for e in visible}
            else:
                self._listings[folder] = "the listing is incomplete" if status.ok else status.message.strip()
        return self._listings[folder]

    def _ask(self, url: str, request: str, *arguments: Any) -> Any:
        server, path = _split(url)
        if server not in self._servers:
            self._servers[server] = _connect(server)
        status, answer = getattr(self._servers[server], request)(path or "/", *arguments, timeout=ANSWER_SECONDS)
        if not status.ok and not status.errno:  # a server's own answer carries a number
            raise AnalysisError(f"the server {server} does not answer: {status.message.strip()}")
        return status, answer


def _split(url: str) -> tuple[str, str]:
    match = re.fullmatch(r"(roots?://[^/]+)/*(.*)", url)
    if not match:
        raise AnalysisError(f"{url!r} is not of the form root://SERVER//PATH")
    return match[1], f"/{match[2]}"


def _connect(server: str) -> Any:
    from XRootD import client

    # XRootD itself would try a dead server again and again for minutes.
    try:
        address = urlsplit(server)
        socket.create_connection((address.hostname, address.port or DEFAULT_PORT), CONNECT_SECONDS).close()
    except (OSError, ValueError) as error:
        raise AnalysisError(f"the server {server} does not answer: {error}") from None
    client.EnvPutInt("TimeoutResolution", 1)
    connection = client.FileSystem(server)
    status, _ = connection.ping(timeout=2 * CONNECT_SECONDS)
    if not status.ok and not status.errno:
        raise AnalysisError(f"the server {server} does not answer: {status.message.strip()}")
    return connection


def _listed(url: str, info: Any) -> Listed:
    from XRootD.client.flags import StatInfoFlags

    return None if info.flags & StatInfoFlags.IS_DIR else (url, info.size, info.modtime)
