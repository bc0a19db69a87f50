"""A file that has copies at several sites: which to try first, and whether one is sound."""

import logging
import time
from collections.abc import Callable
from typing import NamedTuple

from analysis.errors import AnalysisError
from analysis.storage.base import Failure, Result, StorageError, retry_delays
from analysis.storage.remote_file import RemoteFile
from analysis.storage.urls import split_url

_silent_servers: set[str] = set()  # this process asks them last
_reported: set[tuple[str, str]] = set()  # each server's failure of one kind gets one warning


class Replicas(NamedTuple):
    """The URLs of a file's copies, the best first, and the size and the Adler-32 checksum that each must have."""

    on_disk: list[str]
    on_tape: list[str]
    size: int
    adler32: int | None


class ReplicaChoice:
    """Goes through the replicas of the file called `name`, and remembers why each one has failed."""

    def __init__(self, name: str, replicas: Replicas) -> None:
        self._name = name
        self._replicas = replicas
        self._failures: dict[str, Failure] = {}
        self._delays = retry_delays()

    def first_sound(self, use: Callable[[str], Result]) -> tuple[str, Result]:
        """Return the URL of the first replica that is sound and that `use` takes without an error, with its result."""
        # Tape comes only after all retries of the disks, since a read sets off a recall.
        for urls in self._replicas.on_disk, self._replicas.on_tape:
            while True:
                untried = [url for url in urls if url not in self._failures]
                for url in sorted(untried, key=lambda url: split_url(url)[0] in _silent_servers):
                    try:
                        self._verify(url)
                        return url, use(url)
                    except AnalysisError as error:
                        self.reject(url, error)

                may_recover = [url for url in urls if self._failures[url].may_pass]
                if not may_recover or not self._delays:
                    break
                for url in may_recover:
                    del self._failures[url]
                time.sleep(self._delays.pop(0))
        raise self._unreadable()

    def reject(self, url: str, error: AnalysisError) -> None:
        """Pass over a replica from now on, with a warning if there are others."""
        if isinstance(error, StorageError):
            failure = error.failure
        else:
            failure = Failure(str(error).removeprefix(f"{url}: "), may_pass=False)
        self._failures[url] = failure
        server, _ = split_url(url)
        if failure.may_pass:
            _silent_servers.add(server)

        others_are_left = len(self._failures) < len(self._replicas.on_disk + self._replicas.on_tape)
        if others_are_left and (server, failure.cause) not in _reported:
            _reported.add((server, failure.cause))
            logging.getLogger(__name__).warning("warning: passing over %s: %s", url, failure.cause)

    def _verify(self, url: str) -> None:
        try:
            with RemoteFile(url, retries=0) as file:
                if file.size != self._replicas.size:
                    raise AnalysisError(f"it is damaged: it has {file.size:,} bytes, not {self._replicas.size:,}")
                if self._replicas.adler32 is not None and file.adler32() != self._replicas.adler32:
                    raise AnalysisError("it is damaged: its checksum is not the one in Rucio")
        except FileNotFoundError:
            raise AnalysisError("it is not there") from None

    def _unreadable(self) -> AnalysisError:
        causes = [f"{url}: {failure.cause}" for url, failure in self._failures.items()]
        advice = list(dict.fromkeys(failure.advice for failure in self._failures.values() if failure.advice))
        advice.append("if the replicas have moved, run `clusterbin refresh --keep-files`")
        explanation = "; ".join(causes) or "Rucio knew of none"
        return AnalysisError(f"{self._name} has no readable replica ({explanation}); {'; '.join(advice)}")
