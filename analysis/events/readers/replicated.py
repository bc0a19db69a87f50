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
        self._open_next()
        self.format = self._file.format
        self.entries = self._file.entries
        self.names = self._file.names

    def _open_next(self) -> None:
        try:
            self._url, self._file = self._choice.first_sound(self._open_url)
        except AnalysisError as error:
            raise FileError(str(error)) from None

    def _ask(self, question: Callable[[EventFile], Result]) -> Result:
        while True:
            try:
                return question(self._file)
            except AnalysisError as error:
                self._choice.reject(self._url, error)
            self._file.close()
            self._open_next()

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
        self._file.close()
