"""The client for root://. A file is missing only if every server says so."""

import contextlib
import errno
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from XRootD import client
from XRootD.client.flags import DirListFlags, MkDirFlags, OpenFlags, QueryCode, StatInfoFlags

from analysis.storage import credentials
from analysis.storage.base import (
    ANSWER_SECONDS,
    CONNECT_SECONDS,
    ByteRange,
    Connection,
    Entry,
    Failure,
    Storage,
    check_stored,
    partial_path,
)

# The protocol's numbers.
FIRST_SERVER_ERROR = 3000  # a lower number comes from the client itself
NOT_FOUND = 3011
UNSUPPORTED = 3013
ALREADY_EXISTS = 3018
NO_USE_RETRYING = {3009, UNSUPPORTED, 3021, 3025}  # also no space, over quota, and read-only
REFUSALS = {3010, 3030}  # not authorised, and login failed
AUTHENTICATION_FAILED = 204  # one of the client's own codes
PARTIAL_ANSWER = 3
IS_DATA_SERVER = 1
PREFER_HOST_NAMES = 256  # certificates are for names, not addresses

BLOCK_BYTES = 8 << 20
VECTOR_ELEMENTS = 1024  # the most that one request for many ranges may have
VECTOR_ELEMENT_BYTES = 1 << 20


class _Location(NamedTuple):
    server: str
    entry: Entry


class _ServerFailure(Failure):
    """A server has answered with the error of this number."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message, may_pass=code not in NO_USE_RETRYING)
        self.code = code


class XRootDStorage(Storage):
    """One XRootD server, or a redirector. The library finds the proxy and the token by itself."""

    def __init__(self, address: str, retries: int | None = None) -> None:
        super().__init__(address, retries)
        # The library's own retries would wait ten minutes on a dead server.
        client.EnvPutInt("ConnectionRetry", 1)
        client.EnvPutInt("ConnectionWindow", CONNECT_SECONDS)
        client.EnvPutInt("StreamErrorWindow", 0)
        client.EnvPutInt("TimeoutResolution", 1)
        client.EnvPutInt("RequestTimeout", 300)

    def check_alive(self) -> None:
        XRootDStorage(self.address, retries=0).retrying("reach", "/", lambda: _ask(self.address, "protocol"))

    def list_folder(self, path: str) -> dict[str, Entry]:
        """Return the entries of a folder by name. Behind a redirector each server has its own part of them."""

        def attempt() -> dict[str, Entry]:
            # The library can merge listings, but calls them partial whether a server is dead or lacks the folder.
            listings = self._ask_each(path, "dirlist", DirListFlags.STAT)
            entries = list(itertools.chain.from_iterable(listings))
            if not all(entry.statinfo for entry in entries):
                raise Failure("the listing is incomplete")
            return {entry.name: _entry(entry.statinfo) for entry in entries}

        return self.retrying("list", path, attempt)

    def look_up(self, path: str) -> Entry:
        return self.retrying("find", path, lambda: _entry(_ask(self.address, "stat", path)))

    def stat(self, path: str) -> Entry:
        """Return a path's entry as the servers give it: a redirector waits 5 s, and takes their silence for a "no"."""
        return self.retrying("reach", path, lambda: self._find(path).entry)

    def read(self, path: str) -> bytes:
        def attempt() -> bytes:
            try:
                return _read(self.address, path)
            except FileNotFoundError:  # a redirector says so too if the file's server is slow, or has just died
                return _read(self._find(path).server, path)

        return self.retrying("read", path, attempt)

    def write(self, path: str, content: bytes) -> None:
        partial = partial_path(path)

        def attempt() -> None:
            try:
                server = self._find(path).server  # on another server, the old file would live on beside the new
            except (FileNotFoundError, Failure):
                server = self.address
            try:
                with client.File() as file:
                    flags = OpenFlags.DELETE | OpenFlags.MAKEPATH
                    _answer(server, file.open(f"{server}/{partial}", flags, 0o644, timeout=ANSWER_SECONDS))
                    for start in range(0, len(content), BLOCK_BYTES):
                        _answer(server, file.write(content[start : start + BLOCK_BYTES], start))
                    _answer(server, file.close())
                check_stored(_ask(server, "stat", partial).size, content)
                _rename(server, partial, path)
            except (Failure, FileNotFoundError) as error:  # a redirector that has just lost a server says the latter
                with contextlib.suppress(Failure, FileNotFoundError):
                    self._ask_each(partial, "rm")
                raise error if isinstance(error, Failure) else Failure(str(error)) from None

        self.retrying("write", path, attempt)

    def make_folder(self, path: str) -> None:
        self.retrying("create", path, lambda: _ask(self.address, "mkdir", path, MkDirFlags.MAKEPATH))

    def remove(self, path: str) -> None:
        """Remove a file, or a folder with all in it, from every server."""
        is_folder = self.stat(path).is_folder
        if is_folder:
            for name in self.list_folder(path):
                self.remove(f"{path}/{name}")
        request = "rmdir" if is_folder else "rm"
        self.retrying("remove", path, lambda: self._ask_each(path, request))

    def adler32(self, path: str) -> int | None:
        def attempt() -> int | None:
            try:
                answer = _ask(self.address, "query", QueryCode.CHECKSUM, f"{path}?cks.type=adler32")
            except _ServerFailure:
                return None
            kind, _, digits = answer.decode().strip("\0\n ").partition(" ")
            return int(digits, 16) if kind == "adler32" else None

        return self.retrying("check", path, attempt)

    def connect(self, path: str) -> Connection:
        return _XRootDConnection(self.address, path)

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
            raise self.missing(path)
        return answers

    def _find(self, path: str) -> _Location:
        """The first server that has the path, even if others are dead."""
        error: Exception = self.missing(path)
        for server in self._servers(path):
            try:
                return _Location(server, _entry(_ask(server, "stat", path)))
            except FileNotFoundError:
                continue
            except Failure as failure:
                error = failure
        raise error


class _XRootDConnection(Connection):
    def __init__(self, server: str, path: str) -> None:
        self._server = server
        self._file = client.File()
        _answer(server, self._file.open(f"{server}/{path}", timeout=ANSWER_SECONDS))
        self.size = _answer(server, self._file.stat()).size

    def read(self, ranges: Sequence[ByteRange]) -> list[bytes]:
        elements_by_range = [_blocks(start, stop, VECTOR_ELEMENT_BYTES) for start, stop in ranges]
        elements = list(itertools.chain.from_iterable(elements_by_range))
        received = {}
        for first in range(0, len(elements), VECTOR_ELEMENTS):
            answer = _answer(self._server, self._file.vector_read(elements[first : first + VECTOR_ELEMENTS]))
            received.update({chunk.offset: chunk.buffer for chunk in answer.chunks})
        return [b"".join(received.get(offset, b"") for offset, _ in of_range) for of_range in elements_by_range]

    def close(self) -> None:
        self._file.close(timeout=CONNECT_SECONDS)


def _blocks(start: int, stop: int, block_bytes: int) -> list[tuple[int, int]]:
    """Return the offset and the size of each block of a range."""
    return [(offset, min(block_bytes, stop - offset)) for offset in range(start, stop, block_bytes)]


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
    if not status.ok and (status.errno in REFUSALS or status.code == AUTHENTICATION_FAILED):
        raise Failure(message, advice=credentials.advice())
    if not status.ok and status.errno >= FIRST_SERVER_ERROR:
        raise _ServerFailure(message, status.errno)
    if not status.ok:
        raise Failure(f"the server {server} does not answer: {message}")
    if status.code == PARTIAL_ANSWER:
        raise Failure(f"only some of the servers behind {server} answer")
    return content


def _read(server: str, path: str) -> bytes:
    with client.File() as file:
        _answer(server, file.open(f"{server}/{path}", timeout=ANSWER_SECONDS))
        size = _answer(server, file.stat()).size
        content = b"".join(_answer(server, file.read(*block)) for block in _blocks(0, size, BLOCK_BYTES))
    if len(content) != size:
        raise Failure(f"got {len(content):,} of {size:,} bytes")
    return content


def _rename(server: str, old: str, new: str) -> None:
    try:
        _ask(server, "mv", old, new)
    except _ServerFailure as failure:
        if failure.code != ALREADY_EXISTS:  # EOS does not rename over a file
            raise
        _ask(server, "rm", new)
        _ask(server, "mv", old, new)


def _entry(info: Any) -> Entry:
    return Entry(bool(info.flags & StatInfoFlags.IS_DIR), info.size, info.modtime)
