"""The one-dimensional histograms of a ROOT file, read fast.

uproot takes about a millisecond to build a histogram's object, and a large datacard has over 100,000. So uproot only
finds and unpacks each record here, and the two arrays are cut out of its bytes.
"""

import contextlib
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError

CONTENT_TYPES = {"TH1D": ">f8", "TH1F": ">f4", "TH1L": ">i8", "TH1I": ">i4", "TH1S": ">i2", "TH1C": "i1"}
INTEGER = struct.Struct(">i")
BYTE_COUNT = 0x3FFFFFFF  # the bits of an object's first four bytes that say how many more it has
OBJECT_START = 6  # those four bytes, and two for the version of its class


class Bins(NamedTuple):
    """A histogram without under- and overflow. `variances` is None unless it was asked for."""

    values: NDArray
    variances: NDArray | None


class TH1File:
    """An open ROOT file."""

    def __init__(self, path: str) -> None:
        import uproot

        self.path = path
        with self._reading():
            self._top = uproot.open({path: None}, handler=uproot.MemmapSource, object_cache=None, array_cache=None)
        self._folders: dict[str, tuple[Any, dict[str, str]]] = {"": (self._top, _names_in(self._top))}

    def close(self) -> None:
        self._top.close()

    def get(self, name: str, with_variances: bool) -> Bins | None:
        """Return the histogram of a name such as "SR/ttbar", or None if the file has nothing of that name."""
        with self._reading():
            key = self._key(name.strip("/"))
            if key is None:
                return None
            if key.fClassName not in CONTENT_TYPES:
                raise AnalysisError(f"{name} in {self.path} is a {key.fClassName}, and only a TH1 can be read")
            chunk, cursor = key.get_uncompressed_chunk_cursor()
            record = chunk.remainder(cursor.index, cursor, {}).tobytes()
            values = _contents(record, CONTENT_TYPES[key.fClassName])
            if not with_variances:
                return Bins(values, None)
            squares, is_buffered = _squares(record)
            if is_buffered:
                raise AnalysisError(f"{name} in {self.path} has entries that are in no bin yet; call BufferEmpty()")
            return Bins(values, np.abs(values) if squares is None else squares.reshape(values.shape))

    def names_beside(self, name: str) -> set[str]:
        """Return the names in the folder of this name, or those at the top if the file lacks that folder."""
        folder = name.strip("/").rpartition("/")[0]
        return set(self._folders.get(folder, self._folders[""])[1])

    def _key(self, name: str) -> Any:
        folder, _, last = name.rpartition("/")
        if folder not in self._folders:
            key = self._key(folder)
            if key is None or not key.fClassName.startswith("TDirectory"):
                return None
            directory = key.get()
            self._folders[folder] = directory, _names_in(directory)
        directory, names = self._folders[folder]
        if last.partition(";")[0] not in names:
            return None
        return directory.key(names.get(last, last))  # a name such as h;2 chooses its cycle

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except AnalysisError:
            raise
        except Exception as error:  # uproot and the unpackers raise errors of many kinds for a damaged file
            cause = str(error).strip().partition("\n")[0][:100]
            raise AnalysisError(f"{self.path} is not a ROOT file, or is damaged ({cause})") from error


def _names_in(directory: Any) -> dict[str, str]:
    """Return each name in a folder, and the same with the cycle that ROOT reads for it.

    That is the first in the folder's list: the latest if ROOT wrote the file, but the earliest if uproot did.
    """
    return {name.rpartition(";")[0]: name for name in reversed(directory.keys(recursive=False))}


def _after_object(record: bytes, start: int) -> int:
    return start + 4 + (INTEGER.unpack_from(record, start)[0] & BYTE_COUNT)


def _array(record: bytes, start: int, number_type: str) -> tuple[NDArray, int]:
    """Return a TArray, which is its length and then its numbers, and where it ends."""
    (length,) = INTEGER.unpack_from(record, start)
    if length < 0:
        raise ValueError("an array has a negative length")
    array = np.frombuffer(record, number_type, length, start + 4)
    return array, start + 4 + array.nbytes


def _contents(record: bytes, number_type: str) -> NDArray:
    """A TH1D is a TH1, and then the array of its contents."""
    contents, end = _array(record, _after_object(record, OBJECT_START), number_type)
    if end != len(record) or len(contents) < 3:
        raise ValueError("a histogram's bins do not fit its record")
    return contents[1:-1].astype(float)


def _squares(record: bytes) -> tuple[NDArray | None, bool]:
    """Return the sums of squared weights if the TH1 has them, and whether entries still wait in its buffer."""
    position = 2 * OBJECT_START
    for _ in ("TNamed", "TAttLine", "TAttFill", "TAttMarker"):
        position = _after_object(record, position)
    position += 4  # the number of cells
    for _ in "xyz":
        position = _after_object(record, position)
    position += 2 * 2 + 8 * 8  # two shorts for bar charts, and eight doubles from fEntries to fNormFactor
    _, position = _array(record, position, ">f8")  # the contours
    squares, position = _array(record, position, ">f8")

    position += 1 + record[position]  # the drawing option
    position = _after_object(record, position)  # the list of functions
    (buffer_size,) = INTEGER.unpack_from(record, position)
    # After one more byte, the buffer starts with its number of entries. That is negative once they are in the bins.
    is_buffered = buffer_size > 0 and struct.unpack_from(">d", record, position + 5)[0] > 0
    return squares[1:-1].astype(float) if len(squares) else None, is_buffered
