"""Checksums: hashes of bytes, which change with every one of them. Each is a SHA-256, as 64 hexadecimal digits."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

from analysis.errors import AnalysisError


def checksum(content: bytes) -> str:
    """Return the checksum of some bytes."""
    return hashlib.sha256(content).hexdigest()


def stream_checksum(stream: BufferedReader) -> str:
    """Return the checksum of an open file, which may be larger than the memory."""
    return hashlib.file_digest(stream, "sha256").hexdigest()


def file_checksum(path: str | Path) -> str:
    """Return the checksum of a local file, or raise one message that names it."""
    with _opened(path) as stream:
        return stream_checksum(stream)


def read_bytes(path: str | Path) -> bytes:
    """Return the content of a local file, or raise one message that names it."""
    with _opened(path) as stream:
        return stream.read()


@contextmanager
def _opened(path: str | Path) -> Iterator[BufferedReader]:
    try:
        with open(path, "rb") as stream:
            yield stream
    except OSError as error:
        raise AnalysisError(f"cannot read {path}: {error.strerror}") from None
