"""Parquet files."""

import io
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet

from analysis.cache.checksums import stream_checksum
from analysis.events.readers.event_file import Column, EventFile, NumberType, column_names, plain_column
from analysis.storage.remote_file import BLOCK_BYTES, RemoteFile
from analysis.storage.urls import is_url

BATCH_ROWS = 65_536
BUFFER_BYTES = 2**20
LIST_STEP = r"\.list\.(element|item)\b"  # Parquet spells the member pt of a list Jet as Jet.list.element.pt

MemberPath = tuple[str, ...]
"""The names that lead to a member of nested records, as ("Jet", "pt")."""


class _Leaf(NamedTuple):
    """A column as Parquet stores it: its place among all of them, and Parquet's own name for it."""

    position: int
    name: str


def open_binary(path: str) -> Any:
    """Return a stream of the bytes of a local file or a URL."""
    if is_url(path):
        return io.BufferedReader(RemoteFile(path), BLOCK_BYTES)
    return open(path, "rb")


def checksum(path: str) -> str:
    """Return a hash of all bytes of a local file or a URL, which is read piece by piece."""
    with open_binary(path) as stream:
        return stream_checksum(stream)[:32]


class ParquetFile(EventFile):
    """A Parquet file, of which only the wanted columns and row groups are decoded."""

    format = "Parquet"

    def __init__(self, path: str) -> None:
        self.path = path
        self._stream = open_binary(path)
        self._file = pyarrow.parquet.ParquetFile(
            self._stream, pre_buffer=False, buffer_size=BUFFER_BYTES, page_checksum_verification=True
        )
        metadata = self._file.metadata
        self.entries = metadata.num_rows
        self._row_groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        self._group_starts = np.cumsum([0, *(group.num_rows for group in self._row_groups)])

        whole_row = pa.struct(list(self._file.schema_arrow))
        self._types = dict(_members(whole_row, ()))
        self._paths = column_names(self._types)
        self.names = self._paths.keys()
        self._leaves = {}
        for position, stored in enumerate(self._file.schema):
            self._leaves[re.sub(LIST_STEP, "", stored.path)] = _Leaf(position, stored.path)

    def number_type(self, name: str) -> NumberType | None:
        path = self._paths[name]
        return _number_type(self._types[path], self._has_nulls(path))

    def _has_nulls(self, path: MemberPath) -> bool:
        """Return whether a column of integers or flags has empty cells, for which it must be read as floats."""
        arrow_type = self._types[path]
        leaf = self._leaves.get(".".join(path))
        if leaf is None or _is_nested(arrow_type) or pa.types.is_floating(arrow_type):
            return False
        for group in self._row_groups:
            statistics = group.column(leaf.position).statistics
            if statistics and statistics.null_count:
                return True
        return False

    def _read(self, name: str, start: int, stop: int) -> Column:
        path = self._paths[name]
        if start == stop:
            return _to_column(pa.chunked_array([pa.array([], self._types[path])]))
        values = self._read_rows(path, start, stop)
        members = path[1:]
        if members:
            return plain_column(ak.from_arrow(values)[members])
        return _to_column(values)

    def _read_rows(self, path: MemberPath, start: int, stop: int) -> pa.ChunkedArray:
        """Some rows of a top-level column. Of its records, if it has any, only the member at `path` is decoded."""
        top_level_name = path[0]
        leaf = self._leaves.get(".".join(path))
        first_group, last_group = np.searchsorted(self._group_starts, [start, stop - 1], side="right") - 1
        batches = self._file.iter_batches(
            batch_size=min(BATCH_ROWS, stop),
            row_groups=range(first_group, last_group + 1),
            columns=[leaf.name if leaf else top_level_name],
            use_threads=False,
        )
        # A row group may be the whole file, and pyarrow cannot skip within one; keep only the rows that are wanted.
        parts = []
        batch_start = self._group_starts[first_group]
        for batch in batches:
            batch_stop = batch_start + len(batch)
            if batch_stop > start:
                parts.append(batch[top_level_name][max(start - batch_start, 0) : stop - batch_start])
            if batch_stop >= stop:
                break
            batch_start = batch_stop
        return pa.chunked_array(parts)

    def close(self) -> None:
        self._stream.close()


def _is_list(arrow_type: pa.DataType) -> bool:
    return pa.types.is_list(arrow_type) or pa.types.is_large_list(arrow_type) or pa.types.is_fixed_size_list(arrow_type)


def _is_nested(arrow_type: pa.DataType) -> bool:
    """Return whether it is a list or a record."""
    return arrow_type.num_fields > 0


def _number_type(arrow_type: pa.DataType, has_nulls: bool) -> NumberType | None:
    """Return the type in which a column of numbers is read; None for any other column."""
    is_list = _is_list(arrow_type)
    element = arrow_type.value_type if is_list else arrow_type
    if pa.types.is_null(element) or pa.types.is_decimal(element) or pa.types.is_float16(element):
        return NumberType(np.dtype(np.float64), is_list)
    if pa.types.is_floating(element):
        return NumberType(np.dtype(element.to_pandas_dtype()), is_list)
    if pa.types.is_boolean(element) or pa.types.is_integer(element):
        dtype = np.float64 if has_nulls else element.to_pandas_dtype()  # only floats have NaN
        return NumberType(np.dtype(dtype), is_list)
    return None


def _to_column(values: pa.ChunkedArray) -> Column:
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if _is_nested(values.type):
        return plain_column(ak.from_arrow(values))
    number_type = _number_type(values.type, values.null_count > 0)
    if number_type:
        values = values.cast(number_type.dtype.name, safe=False)
    elif values.type in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(values.type):
        values = values.cast(pa.large_string())
    return values.to_numpy()


def _members(arrow_type: pa.DataType, path: MemberPath) -> Iterator[tuple[MemberPath, pa.DataType]]:
    """Yield the members of records at any depth, each with the type that it has with its lists around it."""
    if pa.types.is_struct(arrow_type):
        for field in arrow_type:
            yield from _members(field.type, (*path, field.name))
    elif _is_list(arrow_type):
        for member_path, member_type in _members(arrow_type.value_type, path):
            yield member_path, pa.list_(member_type)
    else:
        yield path, arrow_type
