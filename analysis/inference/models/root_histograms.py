"""A ROOT file of very many small histograms.

uproot takes about a millisecond for each, and a large datacard has 200,000. The records here are those that uproot
writes, without compression; only the description of ROOT's classes is taken from a file of uproot's.
"""

import functools
import io
import struct
import uuid
from collections.abc import Iterable
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError

BEGIN = 100  # where the first record starts
MAX_BYTES = 2_000_000_000  # with offsets of 32 bits
DATE = (2025 - 1995) << 26 | 1 << 22 | 1 << 17  # a fixed one, so that equal histograms give equal bytes
# A key: total bytes, version, bytes of the object, date, bytes of the key, cycle, its position, its directory's.
KEY = struct.Struct(">ihiIhhii")
# A directory: version, two dates, bytes of its keys and of its name, its position, its parent's, its keys', a UUID.
DIRECTORY = struct.Struct(">hIIiiiiih16s12x")


class Histogram(NamedTuple):
    """A TH1D whose bins run from 0 to their number. Without `variances` it has no sum of squared weights."""

    name: str
    values: NDArray
    variances: NDArray | None = None


def write_histograms(file: BinaryIO, name: str, folders: Iterable[tuple[str, Iterable[Histogram]]]) -> None:
    """Write a whole ROOT file.

    Args:
        file: New and open for writing.
        name: The file's name.
        folders: Each folder's name and histograms. Names are ASCII.
    """
    file.write(bytes(BEGIN))
    names = _text(name) + _text("")
    top = _record(file, "TFile", name, "", names + bytes(DIRECTORY.size), parent=0)
    keys = []
    for folder, histograms in folders:
        start = file.tell()
        keys.append(_record(file, "TDirectory", folder, folder, bytes(DIRECTORY.size), BEGIN))
        folder_keys = [_record(file, "TH1D", histogram.name, "", _th1d(histogram), start) for histogram in histograms]
        _close_directory(file, "TDirectory", folder, folder_keys, start, len(keys[-1]), BEGIN)
    _close_directory(file, "TFile", name, keys, BEGIN, len(top) + len(names), 0)

    # The file ends with the descriptions of its classes and a list of its free space. The header points to both.
    classes_start = file.tell()
    _record(file, "TList", "StreamerInfo", "Doubly linked list", _class_descriptions(), BEGIN)
    free_start = file.tell()
    end = free_start + len(top) + struct.calcsize(">hii")
    _record(file, "TFile", name, "", struct.pack(">hii", 1, end, MAX_BYTES), BEGIN)
    file.seek(0)
    file.write(struct.pack(">4siiiiii", b"root", 62400, BEGIN, end, free_start, end - free_start, 1))
    file.write(struct.pack(">iBiii", len(top) + len(names), 4, 100, classes_start, free_start - classes_start))
    file.write(struct.pack(">h16s", 1, _identity(name)))


def _record(file: BinaryIO, kind: str, name: str, title: str, content: bytes, parent: int) -> bytes:
    """Append an object behind its key, and return the key."""
    start = file.tell()
    texts = _text(kind) + _text(name) + _text(title)
    length = KEY.size + len(texts)
    if start + length + len(content) > MAX_BYTES:
        raise AnalysisError("the datacard's histograms would exceed 2 GB; use fewer bins, or prune uncertainties")
    key = KEY.pack(length + len(content), 4, len(content), DATE, length, 1, start, parent) + texts
    file.write(key + content)
    return key


def _close_directory(
    file: BinaryIO, kind: str, name: str, keys: list[bytes], start: int, name_length: int, parent: int
) -> None:
    """Append the list of its keys, and enter that in the record at `start`."""
    list_start = file.tell()
    _record(file, kind, name, "", struct.pack(">i", len(keys)) + b"".join(keys), start)
    end = file.tell()
    file.seek(start + name_length)
    file.write(
        DIRECTORY.pack(5, DATE, DATE, end - list_start, name_length, start, parent, list_start, 1, _identity(name))
    )
    file.seek(end)


def _identity(name: str) -> bytes:
    return uuid.uuid5(uuid.NAMESPACE_OID, name).bytes


def _class_descriptions() -> bytes:
    """Return the streamer information of a TH1D, out of a small file that uproot writes."""
    import uproot

    example = io.BytesIO()
    written = uproot.recreate(example, compression=None)
    written["example"] = np.ones(1), np.arange(2.0)
    with uproot.open(io.BytesIO(example.getvalue())) as read:
        record = example.getvalue()[read.file.fSeekInfo :][: read.file.fNbytesInfo]
    key_length = KEY.unpack_from(record)[4]
    return record[key_length:]


def _text(text: str) -> bytes:
    """Return a TString: the text behind its length."""
    length = bytes([len(text)]) if len(text) < 255 else struct.pack(">Bi", 255, len(text))
    return length + text.encode("ascii")


def _object(version: int, content: bytes) -> bytes:
    """Return an object's content behind its number of bytes and the version of its class."""
    byte_count = 0x40000000 | (len(content) + 2)  # the high bit marks a count; the version takes two bytes
    return struct.pack(">Ih", byte_count, version) + content


def _named(name: str, title: str = "", bits: int = 0x03000000) -> bytes:
    """Return a TNamed."""
    return _object(1, struct.pack(">hII", 1, 0, bits) + _text(name) + _text(title))


def _with_flow_bins(values: NDArray) -> bytes:
    """Return a TArrayD of the values between an empty underflow and an empty overflow."""
    return struct.pack(">i8x", len(values) + 2) + values.astype(">f8").tobytes() + bytes(8)


def _axis(name: str, title: str, bins: int) -> bytes:
    """Return a TAxis from 0 to the number of bins, with ROOT's default look."""
    look = _object(4, struct.pack(">ihhhfffffhh", 510, 1, 1, 42, 0.005, 0.035, 0.03, 1.0, 0.035, 1, 42))
    return _object(10, _named(name, title) + look + struct.pack(">idd24x", bins, 0.0, bins))


@functools.lru_cache(maxsize=1)
def _look_and_axes(bins: int) -> bytes:
    """Return the part of a TH1 that depends only on its number of bins."""
    line = _object(2, struct.pack(">hhh", 602, 1, 1))
    fill = _object(2, struct.pack(">hh", 0, 1001))
    marker = _object(2, struct.pack(">hhf", 1, 1, 1.0))
    axes = _axis("xaxis", "bin", bins) + _axis("yaxis", "", 1) + _axis("zaxis", "", 1)
    return line + fill + marker + struct.pack(">i", bins + 2) + axes + struct.pack(">hh", 0, 1000)


# No drawing option, an empty list of functions, no buffer, and the default kinds of errors and statistics.
_ENDING = _text("") + _object(5, struct.pack(">hII5x", 1, 0, 0x03010000)) + struct.pack(">iBii", 0, 0, 0, 2)


def _th1d(histogram: Histogram) -> bytes:
    name, values, variances = histogram
    # The number of entries. ROOT computes the four moments itself if they are zero; -1111 says "no range is set".
    statistics = struct.pack(">d32xdddi", values.sum(), -1111.0, -1111.0, 0.0, 0)
    squares = bytes(4) if variances is None else _with_flow_bins(variances)
    base = _named(name, bits=0x03000008) + _look_and_axes(len(values)) + statistics + squares + _ENDING
    return _object(3, _object(8, base) + _with_flow_bins(values))
