"""Let uproot read from our storage clients."""

import queue
from collections.abc import Sequence
from typing import Any

from uproot.source.chunk import Chunk, Source
from uproot.source.futures import TrivialFuture

from analysis.storage.base import ByteRange
from analysis.storage.remote_file import RemoteFile


class RemoteSource(Source):
    """A `RemoteFile` as uproot wants it. uproot's *chunk* is a range of bytes."""

    def __init__(self, file_path: str, **options: Any) -> None:
        super().__init__()
        self._file_path = file_path
        self._file = RemoteFile(file_path)
        self._num_bytes = self._file.size

    def chunk(self, start: int, stop: int) -> Chunk:
        return self.chunks([(start, stop)], queue.Queue())[0]

    def chunks(self, ranges: Sequence[ByteRange], notifications: queue.Queue, **options: Any) -> list[Chunk]:
        ranges = [(int(start), int(stop)) for start, stop in ranges]  # they may be numpy's numbers
        chunks = []
        for (start, stop), content in zip(ranges, self._file.read_ranges(ranges), strict=True):
            chunks.append(Chunk(self, start, stop, TrivialFuture(content)))
            notifications.put(chunks[-1])
        return chunks

    @property
    def closed(self) -> bool:
        return self._file.closed

    def __enter__(self) -> "RemoteSource":
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()
