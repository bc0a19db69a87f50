"""The columns of one chunk, each read when first used."""

from collections.abc import Iterator, Mapping

import numpy as np

from analysis.events.expressions import operations as ops
from analysis.events.readers.event_file import Column, EventFile, NumberType

Placeholders = Mapping[str, list[float]] | list[float]


class ChunkColumns(Mapping[str, Column]):
    """Some rows of a file, as columns by name.

    Args:
        file: The open file.
        start: The first row.
        stop: The row after the last.
    """

    def __init__(self, file: EventFile, start: int, stop: int) -> None:
        self.file, self.start, self.length = file, start, stop - start
        self.used: set[str] = set()
        self._read: dict[str, Column] = {}

    def number_type(self, name: str) -> NumberType | None:
        """The type of a column of numbers or of lists of numbers, without reading it; None for any other."""
        return self.file.number_type(name)

    def non_finite(self) -> dict[str, int]:
        """The number of NaN and infinite values in each column used so far."""
        floats = {name: self[name] for name in sorted(self.used) if ops.kind(self[name]) == "f"}
        finite = {name: np.isfinite(ops.flat(each)[0] if ops.is_list(each) else each) for name, each in floats.items()}
        return {name: int((~each).sum()) for name, each in finite.items() if not each.all()}

    def __getitem__(self, name: str) -> Column:
        self.used.add(name)
        if name not in self._read:
            self._read[name] = self.file.read(name, self.start, self.start + self.length)
        return self._read[name]

    def __contains__(self, name: object) -> bool:
        return name in self.file.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.file.names)

    def __len__(self) -> int:
        return len(self.file.names)


def without_placeholders(column: Column, name: str, placeholders: Placeholders) -> Column:
    """A column with NaN for its placeholders.

    Args:
        column: The values as stored.
        name: Its name.
        placeholders: The values that stand for nothing, for all columns or by name.
    """
    for value in placeholders.get(name, []) if isinstance(placeholders, Mapping) else placeholders:
        if ops.kind(column) in "iuf" and np.any(found := column == value):
            column = ops.where(found, np.nan, column)
    return column


class MaskedColumns(Mapping[str, Column]):
    """Columns in which the declared placeholders are NaN."""

    def __init__(self, columns: Mapping[str, Column], placeholders: Placeholders) -> None:
        self._columns, self._placeholders = columns, placeholders

    def __getitem__(self, name: str) -> Column:
        return without_placeholders(self._columns[name], name, self._placeholders)

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)
