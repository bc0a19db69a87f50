"""Checksums: hashes of bytes, which change with every one of them."""

import hashlib
from pathlib import Path

from analysis.errors import AnalysisError


def read_bytes(path: str | Path) -> bytes:
    """Return the content of a local file, or raise one message that names it."""
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise AnalysisError(f"cannot read {path}: {error.strerror}") from None


def checksum(content: bytes) -> str:
    """Return the SHA-256 of some bytes, as 64 hexadecimal digits."""
    return hashlib.sha256(content).hexdigest()


def file_checksum(path: str | Path) -> str:
    """Return the checksum of a local file's content."""
    return checksum(read_bytes(path))
