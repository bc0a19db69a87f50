"""Parquet."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet

from analysis.events.readers.event_file import Column, EventFile, NumberType, column_names, plain_column
from analysis.events.readers.files import is_remote

BATCH_ROWS = 65_536
BUFFER_BYTES = 2**20
LIST_STEP = r"\.list\.(element|item)\b"


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def _number_type(kind: pa.DataType, has_nulls: bool) -> NumberType | None:
    is_list = _is_list(kind)
    kind = kind.value_type if is_list else kind
    if pa.types.is_null(kind) or pa.types.is_decimal(kind) or pa.types.is_float16(kind):
        kind = pa.float64()
    if pa.types.is_boolean(kind) or pa.types.is_integer(kind) or pa.types.is_floating(kind):
        dtype = np.dtype(kind.to_pandas_dtype())
        return NumberType(np.dtype(float) if has_nulls and dtype.kind != "f" else dtype, is_list)
    return None


def _to_column(values: pa.ChunkedArray) -> Column:
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if values.type.num_fields:
        return plain_column(ak.from_arrow(values))
    if number := _number_type(values.type, values.null_count > 0):
        values = values.cast(number.dtype.name, safe=False)
    elif values.type in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(values.type):
        values = values.cast(pa.large_string())
    return values.to_numpy()


def open_binary(path: str) -> Any:
    """Open a local file or a root:// URL for reading."""
    if is_remote(path):
        import fsspec

        return fsspec.open(path, "rb").open()
    return open(path, "rb")


def checksum(path: str) -> str:
    """A hash of all bytes of a local file or a root:// URL."""
    with open_binary(path) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:32]


def _members(kind: pa.DataType, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], pa.DataType]]:
    """The members of records at any depth, each as the type that it has with its lists around it."""
    if pa.types.is_struct(kind):
        for field in kind:
            yield from _members(field.type, (*path, field.name))
    elif _is_list(kind):
        yield from ((member, pa.list_(inner)) for member, inner in _members(kind.value_type, path))
    else:
        yield path, kind


class ParquetFile(EventFile):
    """A Parquet file, of which only the wanted columns and row groups are decoded."""

    format = "Parquet"

    def __init__(self, path: str) -> None:
        self.path, self._stream = path, open_binary(path)
        self._file = pyarrow.parquet.ParquetFile(
            self._stream, pre_buffer=False, buffer_size=BUFFER_BYTES, page_checksum_verification=True
        )
        metadata = self._file.metadata
        self.entries = metadata.num_rows
        self._group_starts = np.cumsum([0, *(metadata.row_group(i).num_rows for i in range(metadata.num_row_groups))])
        self._types = dict(_members(pa.struct(list(self._file.schema_arrow)), ()))
        self._paths = column_names(self._types)
        self.names = self._paths.keys()
        # Parquet spells the member pt of a list of records Jet as Jet.list.element.pt.
        self._leaves = {re.sub(LIST_STEP, "", leaf.path): (i, leaf.path) for i, leaf in enumerate(self._file.schema)}

    def number_type(self, name: str) -> NumberType | None:
        return _number_type(self._types[self._paths[name]], self._has_nulls(name))

    def _has_nulls(self, name: str) -> bool:
        path = self._paths[name]
        kind, (leaf, _) = self._types[path], self._leaves.get(".".join(path), (None, None))
        if leaf is None or kind.num_fields or pa.types.is_floating(kind):
            return False
        metadata = self._file.metadata
        statistics = (metadata.row_group(index).column(leaf).statistics for index in range(metadata.num_row_groups))
        return any(each and each.null_count for each in statistics)

    def _read(self, name: str, start: int, stop: int) -> Column:
        top, *members = path = self._paths[name]
        if start == stop:
            return _to_column(pa.chunked_array([pa.array([], self._types[path])]))
        first, last = np.searchsorted(self._group_starts, [start, stop - 1], side="right") - 1
        _, leaf = self._leaves.get(".".join(path), (None, top))
        # A row group may be the whole file, and pyarrow cannot skip within one; keep only the rows that are wanted.
        parts, position = [], self._group_starts[first]
        for batch in self._file.iter_batches(min(BATCH_ROWS, stop), range(first, last + 1), [leaf], use_threads=False):
            if position + len(batch) > start:
                parts.append(batch[top][max(start - position, 0) : stop - position])
            if (position := position + len(batch)) >= stop:
                break
        values = pa.chunked_array(parts)
        return plain_column(ak.from_arrow(values)[tuple(members)]) if members else _to_column(values)

    def close(self) -> None:
        self._stream.close()
