"""A file of events that is read from whichever of its replicas works."""

from collections.abc import Callable

import numpy as np

from analysis.errors import AnalysisError
from analysis.events.readers.event_file import Column, EventFile, FileError, NumberType
from analysis.storage.base import Result
from analysis.storage.replicas import ReplicaChoice, Replicas


class Replicated(EventFile):
    """If a read fails, it is repeated on the next replica.

    Args:
        path: The file's name in Rucio.
        replicas: Its copies.
        open_url: Opens one of them.
    """

    def __init__(self, path: str, replicas: Replicas, open_url: Callable[[str], EventFile]) -> None:
        self.path = path
        self._choice = ReplicaChoice(path, replicas)
        self._open_url = open_url
        self._current: tuple[str, EventFile] | None = None  # the URL and the file of the open replica
        self.format, self.entries, self.names = self._ask(lambda file: (file.format, file.entries, file.names))

    def _ask(self, question: Callable[[EventFile], Result]) -> Result:
        """Return the answer of the open replica, or else that of the next one that gives any."""
        while True:
            if self._current:
                url, file = self._current
                try:
                    return question(file)
                except AnalysisError as error:
                    self._choice.reject(url, error)
                self.close()
            try:
                self._current = self._choice.first_sound(self._open_url)
            except AnalysisError as error:
                raise FileError(str(error)) from None

    def _read(self, name: str, start: int, stop: int) -> Column:
        return self._ask(lambda file: file.read(name, start, stop))

    def number_type(self, name: str) -> NumberType | None:
        return self._ask(lambda file: file.number_type(name))

    def generator_sum(self) -> float | None:
        return self._ask(lambda file: file.generator_sum())

    def generator_means(self, branch: str) -> np.ndarray | None:
        return self._ask(lambda file: file.generator_means(branch))

    def generated(self) -> float | None:
        return self._ask(lambda file: file.generated())

    def close(self) -> None:
        if self._current:
            _, file = self._current
            file.close()
            self._current = None
