"""The columns of one chunk, each read when first used."""

from collections.abc import Iterator, Mapping

import numpy as np

from analysis.events.expressions import operations as ops
from analysis.events.readers.event_file import Column, EventFile, NumberType

Placeholders = Mapping[str, list[float]] | list[float]
"""The numbers that stand for a missing value: by column, or for all columns."""


class ChunkColumns(Mapping[str, Column]):
    """Some rows of a file, as columns by name.

    Args:
        file: The open file.
        start: The first row.
        stop: The row after the last.
    """

    def __init__(self, file: EventFile, start: int, stop: int) -> None:
        self.file = file
        self.start = start
        self.length = stop - start
        self.used: set[str] = set()  # the names of the columns that were asked for
        self._read: dict[str, Column] = {}

    def number_type(self, name: str) -> NumberType | None:
        """Return the type of a column of numbers or of lists of numbers, without reading it; None for any other."""
        return self.file.number_type(name)

    def non_finite(self) -> dict[str, int]:
        """Return the number of NaN and infinite values in each column used so far, if it has any."""
        counts = {}
        for name in sorted(self.used):
            column = self[name]
            if ops.kind(column) != "f":
                continue
            values = ops.flat(column)[0] if ops.is_list(column) else column
            count = int(np.count_nonzero(~np.isfinite(values)))
            if count:
                counts[name] = count
        return counts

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


def placeholders_of(name: str, placeholders: Placeholders) -> list[float]:
    """Return the numbers that stand for a missing value in the column of this name."""
    return placeholders.get(name, []) if isinstance(placeholders, Mapping) else placeholders


def without_placeholders(column: Column, name: str, placeholders: Placeholders) -> Column:
    """Return the column of this name with NaN for its placeholders."""
    for placeholder in placeholders_of(name, placeholders):
        if ops.kind(column) not in "iuf":
            break
        is_placeholder = column == placeholder
        if np.any(is_placeholder):
            column = ops.where(is_placeholder, np.nan, column)
    return column


class MaskedColumns(Mapping[str, Column]):
    """Columns in which the declared placeholders are NaN."""

    def __init__(self, columns: Mapping[str, Column], placeholders: Placeholders) -> None:
        self._columns = columns
        self._placeholders = placeholders

    def __getitem__(self, name: str) -> Column:
        return without_placeholders(self._columns[name], name, self._placeholders)

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)
