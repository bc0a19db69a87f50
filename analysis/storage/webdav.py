"""The client for davs:// and https://. A plain web server can be read too, but not listed or written."""

import contextlib
import itertools
import posixpath
import re
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from email.utils import parsedate_to_datetime
from urllib.parse import quote, unquote, urljoin, urlsplit
from xml.etree import ElementTree

from analysis.storage import https
from analysis.storage.base import (
    ByteRange,
    Connection,
    Entry,
    Failure,
    Storage,
    StorageError,
    check_stored,
    partial_path,
)
from analysis.storage.https import Answer, Request

NOT_FOUND = 404
NOT_ALLOWED = 405
NO_PARENT = 409
PARTIAL_CONTENT = 206
RANGES_PER_REQUEST = 150  # servers limit a header to 4 or 8 kB
WANTED_PROPERTIES = (
    b'<?xml version="1.0"?><propfind xmlns="DAV:"><prop><resourcetype/><getcontentlength/><getlastmodified/></prop>'
    b"</propfind>"
)
CONTENT_RANGE = re.compile(rb"(?i)bytes (\d+)-(\d+)/(\d+)")


class WebDAVStorage(Storage):
    """One WebDAV server, and those to which it redirects."""

    _takes_uploads = False  # whether the last upload was neither refused nor redirected

    def check_alive(self) -> None:
        WebDAVStorage(self.address, retries=0).retrying(
            "reach", "/", lambda: https.send(Request("OPTIONS", self.url("/"), follows=False))
        )

    def for_folder(self, path: str) -> Storage:
        """Return the XRootD client if the address is an XRootD redirector, which speaks both protocols on one port.

        Over WebDAV it would list only one server's part of a folder, and take a dead server's files for missing.
        """
        while True:
            request = Request("HEAD", self.url(path), follows=False)
            answer = self.retrying("reach", path, lambda: https.send(request))  # noqa: B023
            if not answer.headers.get("Server", "").lower().startswith("xrootd"):
                return self
            if answer.status in https.REDIRECTS:
                from analysis.storage.xrootd import XRootDStorage

                server = urlsplit(request.url)
                return XRootDStorage(f"root://{server.hostname}:{server.port or 443}", self.retries)
            if answer.status != NOT_FOUND or path == "/":
                return self
            path = posixpath.dirname(path)

    def list_folder(self, path: str) -> dict[str, Entry]:
        def attempt() -> dict[str, Entry]:
            entries, listed_path = self._properties(path.rstrip("/") + "/", depth=1)
            entries.pop(listed_path, None)
            return {posixpath.basename(entry_path): entry for entry_path, entry in entries.items()}

        return self.retrying("list", path, attempt)

    def look_up(self, path: str) -> Entry:
        def attempt() -> Entry:
            with contextlib.suppress(Failure, FileNotFoundError):  # a plain web server knows no PROPFIND
                return self._stat(path)
            headers = self.ask("HEAD", path).headers
            return Entry(False, _length(headers), _seconds(headers.get("Last-Modified")))

        return self.retrying("find", path, attempt)

    def stat(self, path: str) -> Entry:
        return self.retrying("reach", path, lambda: self._stat(path))

    def read(self, path: str) -> bytes:
        return self.retrying("read", path, lambda: self.ask("GET", path).body)

    def write(self, path: str, content: bytes) -> None:
        partial = partial_path(path)

        def attempt() -> None:
            try:
                self._upload(partial, content)
                check_stored(_length(self.ask("HEAD", partial).headers), content)
                self.ask("MOVE", partial, {"Destination": self.url(path), "Overwrite": "T"})
            except (Failure, FileNotFoundError) as error:
                self._takes_uploads = False
                with contextlib.suppress(Failure, FileNotFoundError):
                    self.ask("DELETE", partial)
                raise error if isinstance(error, Failure) else Failure(str(error)) from None

        self.retrying("write", path, attempt)

    def make_folder(self, path: str) -> None:
        self.retrying("create", path, lambda: self._make_folder(path))

    def remove(self, path: str) -> None:
        if self.stat(path).is_folder:  # not every server removes a folder that holds something
            for name in self.list_folder(path):
                self.remove(f"{path}/{name}")
        self.retrying("remove", path, lambda: self.ask("DELETE", path))

    def adler32(self, path: str) -> int | None:
        try:
            answer = self.retrying("check", path, lambda: self.ask("HEAD", path, {"Want-Digest": "adler32"}))
        except StorageError as error:
            if error.failure.may_pass:
                raise
            return None
        digest = re.search(r"(?i)adler32=([0-9a-f]{1,8})\b", answer.headers.get("Digest", ""))
        return int(digest[1], 16) if digest else None

    def connect(self, path: str) -> Connection:
        return _WebDAVConnection(self, path)

    def url(self, path: str) -> str:
        """Return the https:// URL of a path, in which %20 and the like may be written out or not."""
        return f"https://{self.address.partition('://')[2]}{quote(path, safe='/%')}"

    def ask(
        self,
        method: str,
        path: str,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        shortcut: str = "",
    ) -> Answer:
        """Make one request, and return its answer if that is a success."""
        return self._checked(https.send(Request(method, self.url(path), headers or {}, body), shortcut), path)

    def _checked(self, answer: Answer, path: str) -> Answer:
        if answer.status == NOT_FOUND:
            raise self.missing(path)
        if not 200 <= answer.status < 300:
            raise https.failure_of(answer, self.url(path))
        return answer

    def _stat(self, path: str) -> Entry:
        entries, _ = self._properties(path, depth=0)
        return next(iter(entries.values()))

    def _properties(self, path: str, depth: int) -> tuple[dict[str, Entry], str]:
        """Return the entry of a path, at depth 1 with those in it, by their paths; and the path's own among these."""
        headers = {"Depth": str(depth), "Content-Type": "application/xml"}
        entries = parse_listing(self.ask("PROPFIND", path, headers, WANTED_PROPERTIES).body)
        return entries, min(entries, key=len)

    def _upload(self, path: str, content: bytes) -> None:
        """Send a file. A server that refuses or redirects it hangs up unheard, so the first upload is an empty one."""
        request = Request("PUT", self.url(path), body=content if self._takes_uploads else b"", follows=False)
        answer = https.send(request)
        if answer.status in (NO_PARENT, NOT_FOUND):
            self._make_folder(posixpath.dirname(path))
            answer = https.send(request)
        self._takes_uploads = answer.status not in https.REDIRECTS
        if not self._takes_uploads:
            self.ask("PUT", path, body=content, shortcut=urljoin(answer.url, answer.headers.get("Location")))
            return
        self._checked(answer, path)
        if request.body != content:
            self.ask("PUT", path, body=content)

    def _make_folder(self, path: str) -> None:
        request = Request("MKCOL", self.url(path))
        answer = https.send(request)
        if answer.status in (NO_PARENT, NOT_FOUND) and path != "/":
            self._make_folder(posixpath.dirname(path))
            answer = https.send(request)
        if answer.status != NOT_ALLOWED:  # which says that it exists
            self._checked(answer, path)


class _WebDAVConnection(Connection):
    """Reads go straight to the server to which the last one was redirected."""

    def __init__(self, storage: WebDAVStorage, path: str) -> None:
        self._storage = storage
        self._path = path
        self._shortcut = ""
        self._takes_many_ranges = True
        self.size = _length(storage.ask("HEAD", path).headers)

    def read(self, ranges: Sequence[ByteRange]) -> list[bytes]:
        step = RANGES_PER_REQUEST if self._takes_many_ranges else 1
        groups = [ranges[first : first + step] for first in range(0, len(ranges), step)]
        if len(groups) == 1:
            return self._read_together(ranges)
        with ThreadPoolExecutor(https.CONNECTIONS) as pool:
            return list(itertools.chain.from_iterable(pool.map(self._read_together, groups)))

    def close(self) -> None:
        """HTTP keeps no file open."""

    def _read_together(self, ranges: Sequence[ByteRange]) -> list[bytes]:
        """Return some ranges from one request, or from one each if the server does not take several."""
        try:
            answer = self._get(ranges)
            if answer.status != PARTIAL_CONTENT:
                raise Failure("the server cannot send parts of a file", may_pass=False)
            return cut_ranges(answer, ranges, self.size)
        except Failure as failure:
            if len(ranges) == 1 or failure.may_pass or failure.advice:
                raise
        self._takes_many_ranges = False
        return self.read(ranges)

    def _get(self, ranges: Sequence[ByteRange]) -> Answer:
        headers = {"Range": "bytes=" + ",".join(f"{start}-{stop - 1}" for start, stop in ranges)}
        if self._shortcut:
            with contextlib.suppress(Failure, FileNotFoundError):  # it may have been good for one request only
                return self._storage.ask("GET", self._path, headers, shortcut=self._shortcut)
        answer = self._storage.ask("GET", self._path, headers)
        self._shortcut = answer.url if answer.url != self._storage.url(self._path) else ""
        return answer


def cut_ranges(answer: Answer, ranges: Sequence[ByteRange], size: int) -> list[bytes]:
    """Return the ranges that were asked for from an answer, in which the server may have joined or reordered them."""
    parts = _parts(answer, size)
    found = []
    for start, stop in ranges:
        holders = [first for first, part in parts.items() if first <= start and stop <= first + len(part)]
        if not holders:
            raise Failure("the server has sent other parts of the file than were asked for", may_pass=False)
        found.append(parts[holders[0]][start - holders[0] : stop - holders[0]])
    return found


def _parts(answer: Answer, size: int) -> dict[int, bytes]:
    """Return the parts of the file that an answer holds, by their first bytes."""
    body = answer.body
    is_multipart = "multipart/byteranges" in answer.headers.get("Content-Type", "").lower()
    parts: dict[int, bytes] = {}
    position = 0
    while True:
        if is_multipart:  # each part is a boundary, its headers, an empty line, and its bytes
            described = CONTENT_RANGE.search(body, position)
            if not described:
                return parts
            position = body.find(b"\r\n\r\n", described.end()) + 4
        else:
            described = CONTENT_RANGE.match(answer.headers.get("Content-Range", "").encode())
            if not described or parts:
                return parts
        first, last, size_now = map(int, described.groups())
        if size_now != size:
            raise Failure("the file has changed while it was read", may_pass=False)
        if position < 4 * is_multipart or last < first:
            raise Failure("the server's answer is garbled")
        length = last + 1 - first
        parts[first] = body[position : position + length]
        position += length


def parse_listing(xml: bytes) -> dict[str, Entry]:
    """Return the entries in the answer to a PROPFIND by their paths. One that is incomplete is a `Failure`."""
    try:
        responses = ElementTree.fromstring(xml).findall("{DAV:}response")
    except ElementTree.ParseError:
        responses = []
    if not responses:
        raise Failure("the answer is no WebDAV listing", may_pass=False)
    entries = {}
    for response in responses:
        href = response.findtext("{DAV:}href", "").strip()
        path = unquote(re.sub(r"^\w+://[^/]*", "", href)).rstrip("/")
        is_folder = response.find(".//{DAV:}collection") is not None
        size = response.findtext(".//{DAV:}getcontentlength", "").strip()
        if not is_folder and not size.isdecimal():
            raise Failure(f"the listing is incomplete: it has no size for {posixpath.basename(path)}")
        mtime = _seconds(response.findtext(".//{DAV:}getlastmodified"))
        entries[path] = Entry(is_folder, 0 if is_folder else int(size), mtime)
    return entries


def _length(headers: Mapping[str, str]) -> int:
    length = headers.get("Content-Length", "")
    if not length.isdecimal():
        raise Failure("the server does not give the size of the file", may_pass=False)
    return int(length)


def _seconds(date: str | None) -> int:
    """Return an HTTP date in seconds since 1970. Without one a file may have changed at any time, so it is now."""
    try:
        return int(parsedate_to_datetime(date or "").timestamp())
    except ValueError:
        return int(time.time())
