"""The XRootD client, for inputs and outputs alike. A file is missing only if every server says so."""

import contextlib
import errno
import itertools
import os
import re
import secrets
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from XRootD import client
from XRootD.client.flags import DirListFlags, MkDirFlags, OpenFlags, StatInfoFlags

from analysis.errors import AnalysisError

# The protocol's numbers.
FIRST_SERVER_ERROR = 3000  # a lower number comes from the client itself
NOT_FOUND = 3011
UNSUPPORTED = 3013
ALREADY_EXISTS = 3018
NO_USE_RETRYING = {3009, 3010, 3021, 3025, 3030}  # no space, not authorised, over quota, read-only, login failed
PARTIAL_ANSWER = 3
IS_DATA_SERVER = 1
PREFER_HOST_NAMES = 256  # certificates are for names, not addresses

ANSWER_SECONDS = 60
BLOCK_BYTES = 8 << 20
DEFAULT_RETRIES = 5
Result = TypeVar("Result")


class Entry(NamedTuple):
    """A file or folder on the storage."""

    is_folder: bool
    size: int
    mtime: int


class _Location(NamedTuple):
    server: str
    entry: Entry


class _Failure(Exception):
    """A server has refused, or has not answered; then `code` is 0."""

    def __init__(self, message: str, code: int = 0) -> None:
        super().__init__(message)
        self.code = code


def split_url(url: str) -> tuple[str, str]:
    """Return the server and the absolute path of `root://SERVER//PATH`."""
    match = re.fullmatch(r"(roots?://[^/]+)/*(.*)", url)
    if not match:
        raise AnalysisError(f"{url!r} is not of the form root://SERVER//PATH")
    return match[1], f"/{match[2]}"


class Storage:
    """One XRootD server, or a redirector with all the servers behind it.

    A missing path raises FileNotFoundError. Any other failure is tried again, and ends in an AnalysisError.

    Args:
        address: `root://SERVER`.
        retries: How often to try again, after 1, 2, 4, ... s; by default CLUSTERBIN_STORAGE_RETRIES, or else 5.
    """

    def __init__(self, address: str, retries: int | None = None) -> None:
        self.address = address
        self.retries = _default_retries() if retries is None else retries
        # The library's own retries would wait ten minutes on a dead server.
        client.EnvPutInt("ConnectionRetry", 1)
        client.EnvPutInt("ConnectionWindow", 15)
        client.EnvPutInt("StreamErrorWindow", 0)
        client.EnvPutInt("TimeoutResolution", 1)
        client.EnvPutInt("RequestTimeout", 300)

    def check_alive(self) -> None:
        """Raise at once, with no second try, if nothing answers at the address."""
        try:
            _ask(self.address, "protocol")
        except _Failure as failure:
            raise AnalysisError(str(failure)) from None

    def list_folder(self, path: str) -> dict[str, Entry]:
        """Return the entries of a folder by name. Behind a redirector each server has its own part of them."""

        def attempt() -> dict[str, Entry]:
            # The library can merge listings, but calls them partial whether a server is dead or lacks the folder.
            listings = self._ask_each(path, "dirlist", DirListFlags.STAT)
            entries = list(itertools.chain.from_iterable(listings))
            if not all(entry.statinfo for entry in entries):
                raise _Failure("the listing is incomplete")
            return {entry.name: _entry(entry.statinfo) for entry in entries}

        return self._retrying("list", path, attempt)

    def look_up(self, path: str) -> Entry:
        """Return a path's entry as the address itself gives it: a federation has too many servers to ask each."""
        return self._retrying("find", path, lambda: _entry(_ask(self.address, "stat", path)))

    def stat(self, path: str) -> Entry:
        """Return a path's entry as the servers give it: a redirector waits 5 s, and takes their silence for a "no"."""
        return self._retrying("reach", path, lambda: self._find(path).entry)

    def read(self, path: str, start: int = 0, size: int | None = None) -> bytes:
        """Return the whole file, or `size` bytes from `start` on."""

        def attempt() -> bytes:
            try:
                return _read(self.address, path, start, size)
            except FileNotFoundError:  # a redirector says so too if the file's server is slow, or has just died
                return _read(self._find(path).server, path, start, size)

        return self._retrying("read", path, attempt)

    def write(self, path: str, content: bytes) -> None:
        """Write to `.NAME.RANDOM.partial`, then rename, so that the file appears whole or not at all."""
        folder, name = os.path.split(path)
        partial = f"{folder}/.{name}.{secrets.token_hex(6)}.partial"

        def attempt() -> None:
            try:
                server = self._find(path).server  # on another server, the old file would live on beside the new
            except (FileNotFoundError, _Failure):
                server = self.address
            try:
                with client.File() as file:
                    flags = OpenFlags.DELETE | OpenFlags.MAKEPATH
                    _answer(server, file.open(f"{server}/{partial}", flags, 0o644, timeout=ANSWER_SECONDS))
                    for start in range(0, len(content), BLOCK_BYTES):
                        _answer(server, file.write(content[start : start + BLOCK_BYTES], start))
                    _answer(server, file.close())
                _rename(server, partial, path)
            except (_Failure, FileNotFoundError) as error:  # a redirector that has just lost a server says the latter
                with contextlib.suppress(_Failure, FileNotFoundError):
                    self._ask_each(partial, "rm")
                raise error if isinstance(error, _Failure) else _Failure(str(error)) from None

        self._retrying("write", path, attempt)

    def make_folder(self, path: str) -> None:
        """Create a folder with its parents."""
        self._retrying("create", path, lambda: _ask(self.address, "mkdir", path, MkDirFlags.MAKEPATH))

    def remove(self, path: str) -> None:
        """Remove a file, or a folder with all in it, from every server."""
        is_folder = self.stat(path).is_folder
        if is_folder:
            for name in self.list_folder(path):
                self.remove(f"{path}/{name}")
        request = "rmdir" if is_folder else "rm"
        self._retrying("remove", path, lambda: self._ask_each(path, request))

    def _servers(self, path: str) -> list[str]:
        """The servers that may hold the path. A redirector names a dead one too, for ten minutes."""
        if _ask(self.address, "protocol").hostinfo & IS_DATA_SERVER:
            return [self.address]
        response = client.FileSystem(self.address).deeplocate(f"*{path}", PREFER_HOST_NAMES, timeout=ANSWER_SECONDS)
        status, _ = response
        if status.errno in (NOT_FOUND, UNSUPPORTED):  # storage with a catalogue answers for itself
            return [self.address]
        scheme = self.address.partition("://")[0]
        return sorted({f"{scheme}://{place.address}" for place in _answer(self.address, response)})

    def _ask_each(self, path: str, request: str, *arguments: Any) -> list[Any]:
        """The answers of the servers that have the path."""
        answers = []
        for server in self._servers(path):
            with contextlib.suppress(FileNotFoundError):
                answers.append(_ask(server, request, path, *arguments))
        if not answers:
            raise self._missing(path)
        return answers

    def _find(self, path: str) -> _Location:
        """The first server that has the path, even if others are dead."""
        error: Exception = self._missing(path)
        for server in self._servers(path):
            try:
                return _Location(server, _entry(_ask(server, "stat", path)))
            except FileNotFoundError:
                continue
            except _Failure as failure:
                error = failure
        raise error

    def _missing(self, path: str) -> FileNotFoundError:
        return FileNotFoundError(errno.ENOENT, "no such file or directory", f"{self.address}/{path}")

    def _retrying(self, action: str, path: str, attempt: Callable[[], Result]) -> Result:
        delays = [2**retry for retry in range(self.retries)]
        while True:
            try:
                return attempt()
            except _Failure as failure:
                if not delays or failure.code in NO_USE_RETRYING:
                    raise AnalysisError(f"cannot {action} {self.address}/{path}: {failure}") from None
                time.sleep(delays.pop(0))


def _default_retries() -> int:
    retries = os.environ.get("CLUSTERBIN_STORAGE_RETRIES") or str(DEFAULT_RETRIES)
    if not retries.isdecimal():
        raise AnalysisError(f"CLUSTERBIN_STORAGE_RETRIES={retries}: give a whole number, 0 or more")
    return int(retries)


def _ask(server: str, request: str, *arguments: Any) -> Any:
    """Send a request, which is named as the method of the library's `FileSystem`, and return the answer."""
    send = getattr(client.FileSystem(server), request)
    return _answer(server, send(*arguments, timeout=ANSWER_SECONDS))


def _answer(server: str, response: tuple[Any, Any]) -> Any:
    """Return the content of the library's response, or raise an error if its status is bad."""
    status, content = response
    message = status.message.strip()
    if status.errno == NOT_FOUND:
        raise FileNotFoundError(errno.ENOENT, message)
    if not status.ok and status.errno >= FIRST_SERVER_ERROR:
        raise _Failure(message, status.errno)
    if not status.ok:
        raise _Failure(f"the server {server} does not answer: {message}")
    if status.code == PARTIAL_ANSWER:
        raise _Failure(f"only some of the servers behind {server} answer")
    return content


def _read(server: str, path: str, start: int, size: int | None) -> bytes:
    with client.File() as file:
        _answer(server, file.open(f"{server}/{path}", timeout=ANSWER_SECONDS))
        stop = _answer(server, file.stat()).size if size is None else start + size
        blocks = []
        for offset in range(start, stop, BLOCK_BYTES):
            block_size = min(BLOCK_BYTES, stop - offset)
            blocks.append(_answer(server, file.read(offset, block_size)))
    content = b"".join(blocks)
    if len(content) != stop - start:
        raise _Failure(f"got {len(content):,} of {stop - start:,} bytes")
    return content


def _rename(server: str, old: str, new: str) -> None:
    try:
        _ask(server, "mv", old, new)
    except _Failure as failure:
        if failure.code != ALREADY_EXISTS:  # EOS does not rename over a file
            raise
        _ask(server, "rm", new)
        _ask(server, "mv", old, new)


def _entry(info: Any) -> Entry:
    return Entry(bool(info.flags & StatInfoFlags.IS_DIR), info.size, info.modtime)
