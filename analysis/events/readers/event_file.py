"""What every file format offers."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

import awkward as ak
import numpy as np

from analysis.errors import AnalysisError, suggestion

Column: TypeAlias = np.ndarray | ak.Array


class FileError(AnalysisError):
    """An error whose message already names the file."""


class NumberType(NamedTuple):
    """The type of a column's numbers, and whether an event has a list of them."""

    dtype: np.dtype
    is_list: bool


@contextmanager
def reading(path: str, what: str = "the file") -> Iterator[None]:
    """Turn any error in a block into one that names the file, since damage makes decoders raise almost anything.

    Args:
        path: The file that is read inside the block.
        what: The part of it, for the message.
    """
    try:
        yield
    except (AnalysisError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        raise FileError(f"{path}: cannot read {what}: {cause}") from error


def no_such_column(name: str, known: Collection[str]) -> str:
    """Return the message for a column that is not among the known ones."""
    hint = suggestion(name, known)
    if not hint and len(known) <= 20:
        hint = f"; it has {', '.join(map(repr, known))}"
    return f"the file has no column {name!r}{hint}"


def plain_column(array: ak.Array) -> Column:
    """Return a column as every format gives it: one value an event is numpy, lists are variable, and null is NaN.

    A list of flags stays one, with null as false, since a list of numbers in [...] would mean positions.
    """
    if array.ndim == 1 and array.layout.purelist_parameter("__array__") in ("string", "bytestring"):
        return np.array(array.tolist(), dtype=object)
    for axis in range(array.ndim - 1):  # a missing list is an empty one
        array = ak.fill_none(array, [], axis=axis)
    if ak.any(ak.is_none(array, axis=-1), axis=None):
        is_flag = array.ndim > 1 and array.layout.form.column_types() == (np.dtype(bool),)
        array = ak.fill_none(array, False if is_flag else np.nan, axis=-1)
    array = ak.drop_none(array)  # none is left, but the type still allows them
    if array.layout.form.column_types() == ("empty",):  # pandas finds no type for lists that are all empty
        array = ak.values_astype(array, np.float64, including_unknown=True)
    return ak.to_numpy(array) if array.ndim == 1 else ak.from_regular(array, axis=None)


def column_names(paths: Iterable[tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    """Return the members of records by name: `Jet_pt` as in NanoAOD, or `Jet.pt` if a plainer column has that name."""
    names: dict[str, tuple[str, ...]] = {}
    for path in sorted(paths, key=len):
        name = "_".join(path)
        if name in names:
            name = ".".join(path)
        names[name] = path
    return names


class EventFile(ABC):
    """Named columns with one row an event."""

    path: str
    format: str
    entries: int
    names: Collection[str]

    def read(self, name: str, start: int, stop: int) -> Column:
        """Return one column of some events.

        Args:
            name: One of `names`.
            start: The first row.
            stop: The row after the last.
        """
        if name not in self.names:
            raise FileError(f"{self.path}: {no_such_column(name, self.names)}")
        with reading(self.path, f"column {name!r}"):
            column = self._read(name, start, stop)
        if len(column) != stop - start:
            raise FileError(
                f"{self.path}: column {name!r} has fewer rows than the file has events, "
                "as happens when files with different branches are merged by hadd"
            )
        return column

    def generator_sum(self) -> float | None:
        """Return the sum of generator weights before any skim, if the file records it."""
        return None

    def generator_means(self, branch: str) -> np.ndarray | None:
        """Return the mean of each varied weight before any skim, if the file has a list such as LHEScaleSumw."""
        return None

    def generated(self) -> float | None:
        """Return the number of events before any skim, if the file records it."""
        return None

    def was_skimmed(self) -> bool:
        """Return whether the file records more generated events than it holds."""
        return (self.generated() or 0) > self.entries

    @abstractmethod
    def _read(self, name: str, start: int, stop: int) -> Column: ...

    @abstractmethod
    def number_type(self, name: str) -> NumberType | None:
        """Return the type of a column of numbers or of lists of numbers, without reading it; None for any other."""

    @abstractmethod
    def close(self) -> None: ...
