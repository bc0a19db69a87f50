"""Output files that load and dump what they hold, and notice when they are damaged."""

import functools
import pkgutil
import tempfile
import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import law
import pydantic_core

from analysis.cache.fingerprints import fingerprint
from analysis.errors import AnalysisError
from analysis.records.base import NewerFormat, Record
from analysis.support.garbage_collector import without_collection
from tasks.core import storage
from tasks.core.wiring import loader_fingerprint

CHECKSUMS = ".checksums"
Reader = str | type[Record] | Callable[[Path], Any] | None
"""A record's class or a function of a path, or the "module:name" of one, which is imported only to read the file."""


class Output(law.FileSystemFileTarget):
    """A task's file. Without a reader, it holds a table if it is Parquet, plain values if JSON, and else bytes."""

    reader: Reader = None
    check: Callable[[], None] | None = None
    """Called before writing, to raise if what is to be written no longer matches this file's fingerprint."""

    @property
    def fingerprint(self) -> str:
        """The names of the file and its folder, one of which holds the fingerprint of what wrote it."""
        return "/".join(self.path.split("/")[-2:])

    def dump(self, value: Any) -> None:
        """Write bytes, text, a record, a table, plain values, or anything with a method `save(path)`."""
        content = _encode(value, self.basename)
        if self.check:
            self.check()
        storage.write(self._checksum(content), b"")
        storage.write(self, content)

    def load(self, **options: Any) -> Any:
        """Return what the file holds. For a table, `columns` chooses some of them."""
        content = self.read()
        try:
            return self._decode(content, **options)
        except NewerFormat as error:
            raise AnalysisError(f"{self.abspath}: {error}") from None
        except (ValueError, OSError) as error:
            raise self._damaged(str(error)) from error

    def verify(self) -> None:
        """Raise if the file is damaged. A record must also load, for there may be no checksum to tell."""
        if self.reader and self.basename.endswith(".json"):
            self.load()
        else:
            self.read()

    def read(self) -> bytes:
        """Return the file's bytes, or raise if they are not those that were written."""
        try:
            content = storage.read(self)
        except OSError as error:
            raise AnalysisError(f"cannot read {self.abspath}: {error.strerror}; run again if it was removed") from None
        # A copy of the folder may lack all checksums. Only another checksum shows that the file has changed.
        if not self._checksum(content).exists() and self.basename in dumped_in(self.parent):
            raise self._damaged("it has changed since it was written")
        return content

    def _checksum(self, content: bytes) -> storage.File:
        """Return the empty file that vouches for this content.

        The checksum is in its name, so that two runs which write different bytes at once cannot mix theirs up.
        """
        return storage.file(self.parent, f"{CHECKSUMS}/{self.basename}.{zlib.crc32(content):08x}")

    def _damaged(self, cause: str) -> AnalysisError:
        return AnalysisError(
            f"{self.abspath} is damaged ({cause}); delete this file and run again, which makes it anew"
        )

    @without_collection()
    def _decode(self, content: bytes, **options: Any) -> Any:
        reader: Any = pkgutil.resolve_name(self.reader) if isinstance(self.reader, str) else self.reader
        if hasattr(reader, "from_bytes"):  # a record's class
            return reader.from_bytes(content)
        if reader:
            with tempfile.TemporaryDirectory() as scratch:
                Path(scratch, self.basename).write_bytes(content)
                return reader(Path(scratch, self.basename))
        if self.basename.endswith(".parquet"):
            import pyarrow as pa
            import pyarrow.parquet as pq

            return pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False, **options)
        if self.basename.endswith(".json"):
            return pydantic_core.from_json(content)
        return content


def _encode(value: Any, name: str) -> bytes:
    """Return the bytes of a value, in the format that its type or the ending of `name` calls for."""
    if isinstance(value, bytes):
        return value
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, Record):
        return value.to_bytes()
    if name.endswith(".parquet"):
        import pyarrow as pa
        import pyarrow.parquet as pq

        # Floats hardly compress, and trying costs more than the selection.
        text_columns = [field.name for field in value.schema if pa.types.is_dictionary(field.type)]
        buffer = pa.BufferOutputStream()
        pq.write_table(value, buffer, compression="lz4", use_dictionary=text_columns, write_statistics=False)
        return buffer.getvalue()
    if hasattr(value, "save"):
        with tempfile.TemporaryDirectory() as scratch:
            value.save(Path(scratch, name))
            return Path(scratch, name).read_bytes()
    return pydantic_core.to_json(value)  # a large workspace takes the module json several times as long


def output(folder: storage.Folder, name: str, reader: Reader = None) -> Output:
    """Return the output of this name in a local or remote folder."""
    output_class = _output_class(folder.file_class)
    target = output_class(f"{folder.path}/{name}", fs=folder.fs)
    target.reader = reader
    return target


def dumped_in(folder: storage.Folder) -> set[str]:
    """Return the names of the files that `Output.dump` has written in a folder, as their checksums tell."""
    checksums = folder.child(CHECKSUMS, type="d")
    if not checksums.exists():
        return set()
    return {_vouched_for_by(checksum) for checksum in checksums.listdir()}


def remove(folder: storage.Folder, names: Collection[str]) -> None:
    """Remove some files with their checksums, and their folder if nothing else is in it."""
    checksums = folder.child(CHECKSUMS, type="d")
    _remove_from(checksums, lambda checksum: _vouched_for_by(checksum) in names)
    _remove_from(folder, lambda name: name in names)


def _remove_from(folder: storage.Folder, is_unwanted: Callable[[str], bool]) -> None:
    if not folder.exists():
        return
    for name in folder.listdir():
        if is_unwanted(name):
            storage.file(folder, name).remove(silent=True)
    if not folder.listdir():
        folder.remove(silent=True)


def _vouched_for_by(checksum_name: str) -> str:
    """Return "limit.json" for "limit.json.3f9a01c2"."""
    return checksum_name.rpartition(".")[0]


@functools.cache
def _output_class(file_class: type) -> type[Any]:
    """Return a class that is both an `Output` and this kind of law's files, local or remote."""
    return type(file_class.__name__, (Output, file_class), {})


@dataclass(frozen=True)
class Input:
    """A part of a task's outputs, or many of them as one, with the fingerprint of just that.

    Attributes:
        depends_on: All that decides what it holds: other outputs and inputs, fingerprints and plain values.
        load: Reads it. The code of the function in which this is defined counts too.
    """

    depends_on: Any
    load: Callable[[], Any]

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.depends_on, loader_fingerprint(self.load))
