"""A remote file as a stream of bytes."""

import bisect
import io
import zlib
from collections.abc import Sequence
from typing import Any

from analysis.storage.base import ByteRange, Connection, Failure
from analysis.storage.clients import storage_at
from analysis.storage.urls import split_url

BLOCK_BYTES = 4 << 20
LARGEST_GAP = 32 << 10  # ranges that are no further apart are read as one


class RemoteFile(io.RawIOBase):
    """A file on any storage, open for reading. After a failure it is opened again, as `Storage` describes."""

    def __init__(self, url: str, retries: int | None = None) -> None:
        self._connection: Connection | None = None
        address, self._path = split_url(url)
        self._storage = storage_at(address, retries)
        self._connection = self._storage.retrying("read", self._path, lambda: self._storage.connect(self._path))
        self.size = self._connection.size
        self._position = 0

    def read_ranges(self, ranges: Sequence[ByteRange]) -> list[bytes]:
        """Return the bytes of each range, of which any part beyond the end of the file is left out."""
        spans = _joined([(start, min(stop, self.size)) for start, stop in ranges])
        blocks = self._storage.retrying("read", self._path, lambda: self._read_spans(spans)) if spans else []
        span_starts = [start for start, _ in spans]
        contents = []
        for start, stop in ranges:
            if start >= min(stop, self.size):
                contents.append(b"")
                continue
            index = bisect.bisect_right(span_starts, start) - 1
            contents.append(blocks[index][start - span_starts[index] : stop - span_starts[index]])
        return contents

    def adler32(self) -> int:
        """Return the file's Adler-32 checksum: the server's, or else that of all its bytes."""
        checksum = self._storage.adler32(self._path)
        if checksum is None:
            checksum = zlib.adler32(b"")
            for start in range(0, self.size, BLOCK_BYTES):
                checksum = zlib.adler32(self.read_ranges([(start, start + BLOCK_BYTES)])[0], checksum)
        return checksum

    def _read_spans(self, spans: Sequence[ByteRange]) -> list[bytes]:
        try:
            if self._connection is None:
                self._connection = self._storage.connect(self._path)
            if self._connection.size != self.size:
                raise Failure("the file has changed while it was read", may_pass=False)
            blocks = self._connection.read(spans)
            if [len(block) for block in blocks] != [stop - start for start, stop in spans]:
                raise Failure("the server has sent too few bytes")
        except (Failure, FileNotFoundError) as error:  # a redirector says the latter of a server that has just died
            self._disconnect()
            raise error if isinstance(error, Failure) else Failure("the file has vanished") from None
        return blocks

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def readinto(self, buffer: Any) -> int:
        (content,) = self.read_ranges([(self._position, self._position + len(buffer))])
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self.size}
        self._position = origins[whence] + offset
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._disconnect()
        super().close()


def _joined(ranges: Sequence[ByteRange]) -> list[ByteRange]:
    """Return sorted ranges that cover these and lie apart."""
    spans: list[ByteRange] = []
    for start, stop in sorted(ranges):
        if start >= stop:
            continue
        if spans and start <= spans[-1][1] + LARGEST_GAP:
            spans[-1] = spans[-1][0], max(stop, spans[-1][1])
        else:
            spans.append((start, stop))
    return spans
