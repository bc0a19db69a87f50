"""What every kind of storage offers, and how a request is tried again."""

import errno
import os
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from analysis.errors import AnalysisError
from analysis.storage.urls import join_url

ANSWER_SECONDS = 60
CONNECT_SECONDS = 15
DEFAULT_RETRIES = 5

Result = TypeVar("Result")
ByteRange = tuple[int, int]
"""The first byte, and the one after the last."""


class Entry(NamedTuple):
    """A file or folder on the storage."""

    is_folder: bool
    size: int
    mtime: int


class Failure(Exception):
    """One attempt has failed.

    Args:
        cause: Why, in words that hold no credential.
        may_pass: Whether a later attempt may succeed.
        advice: For a server that has refused the user, what to do about the credentials.
    """

    def __init__(self, cause: str, may_pass: bool = True, advice: str = "") -> None:
        super().__init__(f"{cause}; {advice}" if advice else cause)
        self.cause = cause
        self.may_pass = may_pass and not advice
        self.advice = advice


class StorageError(AnalysisError):
    """A request has failed for good. `failure` is that of its last attempt."""

    failure: Failure


class Connection(ABC):
    """A file that is open for reading. Its methods make one attempt, and raise a `Failure`."""

    size: int

    @abstractmethod
    def read(self, ranges: Sequence[ByteRange]) -> list[bytes]:
        """Return the bytes of each range, in few requests. The ranges are sorted, apart, and within the file."""

    @abstractmethod
    def close(self) -> None:
        """Let go of the file, whatever the server says."""


class Storage(ABC):
    """One server, or a redirector with all the servers behind it.

    A missing path raises FileNotFoundError, which silence never does. Any other failure is tried again if that may
    help, and ends in a `StorageError`.

    Args:
        address: `SCHEME://SERVER`.
        retries: How often to try again, after 1, 2, 4, ... s; by default CLUSTERBIN_STORAGE_RETRIES, or else 5.
    """

    def __init__(self, address: str, retries: int | None = None) -> None:
        self.address = address
        self.retries = retries

    @abstractmethod
    def check_alive(self) -> None:
        """Raise at once, with no second try, if nothing answers at the address."""

    @abstractmethod
    def list_folder(self, path: str) -> dict[str, Entry]:
        """Return all entries of a folder by name."""

    @abstractmethod
    def look_up(self, path: str) -> Entry:
        """Return a path's entry as the address itself gives it: a federation has too many servers to ask each."""

    @abstractmethod
    def stat(self, path: str) -> Entry:
        """Return a path's entry. It is missing only if every server that might hold it says so."""

    @abstractmethod
    def read(self, path: str) -> bytes:
        """Return the whole file."""

    @abstractmethod
    def write(self, path: str, content: bytes) -> None:
        """Write to the `partial_path`, then rename, so that the file appears whole or not at all."""

    @abstractmethod
    def make_folder(self, path: str) -> None:
        """Create a folder with its parents."""

    @abstractmethod
    def remove(self, path: str) -> None:
        """Remove a file, or a folder with all in it."""

    @abstractmethod
    def adler32(self, path: str) -> int | None:
        """Return the server's Adler-32 checksum of a file; None if it gives none."""

    @abstractmethod
    def connect(self, path: str) -> Connection:
        """Open a file for reading, in one attempt."""

    def for_folder(self, path: str) -> "Storage":
        """Return the client with which to list and change this folder and all below it."""
        return self

    def retrying(self, action: str, path: str, attempt: Callable[[], Result]) -> Result:
        """Return the result of the first attempt that succeeds. `action` is a verb for the message."""
        delays = retry_delays(self.retries)
        while True:
            try:
                return attempt()
            except Failure as failure:
                if not delays or not failure.may_pass:
                    error = StorageError(f"cannot {action} {join_url(self.address, path)}: {failure}")
                    error.failure = failure
                    raise error from None
                time.sleep(delays.pop(0))

    def missing(self, path: str) -> FileNotFoundError:
        """Return the error for a path that is not there."""
        return FileNotFoundError(errno.ENOENT, "no such file or directory", join_url(self.address, path))


def retry_delays(retries: int | None = None) -> list[int]:
    """Return the seconds to wait before each further attempt."""
    if retries is None:
        given = os.environ.get("CLUSTERBIN_STORAGE_RETRIES") or str(DEFAULT_RETRIES)
        if not given.isdecimal():
            raise AnalysisError(f"CLUSTERBIN_STORAGE_RETRIES={given}: give a whole number, 0 or more")
        retries = int(given)
    return [2**retry for retry in range(retries)]


def partial_path(path: str) -> str:
    """Return `.NAME.RANDOM.partial` beside a path, under which its content is written first."""
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name}.{secrets.token_hex(6)}.partial")


def check_stored(size: int, content: bytes) -> None:
    """Refuse an upload whose `size` falls short. XRootD reports success if its disk fills in the last block."""
    if size != len(content):
        raise Failure(f"the server has stored {size:,} of {len(content):,} bytes, and may have no space left")
