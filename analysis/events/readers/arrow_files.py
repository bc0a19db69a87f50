"""Parquet, and what CSV shares with it."""

import hashlib
from typing import Any

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet

from analysis.events.readers.event_file import Column, EventFile, NumberType, plain_column
from analysis.events.readers.files import is_remote

BATCH_ROWS = 65_536
BUFFER_BYTES = 2**20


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


def to_column(values: pa.ChunkedArray) -> Column:
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if values.type.num_fields:
        return plain_column(ak.from_arrow(values))
    if number := _number_type(values.type, values.null_count > 0):
        values = values.cast(number.dtype.name, safe=False)
    elif values.type in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(values.type):
        values = values.cast(pa.large_string())
    return values.to_numpy()


class ArrowFile(EventFile):
    def __init__(self, path: str) -> None:
        self.path = path
        self._stream: Any
        if is_remote(path):
            import fsspec

            self._stream = fsspec.open(path, "rb").open()
        else:
            self._stream = open(path, "rb")  # noqa: SIM115

    def identity(self) -> str:
        self._stream.seek(0)
        return hashlib.file_digest(self._stream, "sha256").hexdigest()[:32]

    def close(self) -> None:
        self._stream.close()


class ParquetFile(ArrowFile):
    format = "Parquet"

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._file = pyarrow.parquet.ParquetFile(self._stream, pre_buffer=False, buffer_size=BUFFER_BYTES)
        metadata = self._file.metadata
        self.entries = metadata.num_rows
        self._group_starts = np.cumsum([0, *(metadata.row_group(i).num_rows for i in range(metadata.num_row_groups))])
        # A record Jet with a field pt gets NanoAOD's name, Jet_pt.
        self._fields: dict[str, tuple[str, str | None, pa.DataType]] = {}
        for top in self._file.schema_arrow:
            inner = top.type.value_type if _is_list(top.type) else top.type
            if not pa.types.is_struct(inner):
                self._fields[top.name] = (top.name, None, top.type)
                continue
            for field in inner:
                kind = pa.list_(field.type) if _is_list(top.type) else field.type
                self._fields[f"{top.name}_{field.name}"] = (top.name, field.name, kind)
        self.names = self._fields.keys()
        self._leaves = {leaf.path: index for index, leaf in enumerate(self._file.schema)}

    def number_type(self, name: str) -> NumberType | None:
        return _number_type(self._fields[name][2], self._has_nulls(name))

    def _has_nulls(self, name: str) -> bool:
        top, field, kind = self._fields[name]
        if field or kind.num_fields or pa.types.is_floating(kind):
            return False
        metadata, leaf = self._file.metadata, self._leaves[top]
        statistics = (metadata.row_group(index).column(leaf).statistics for index in range(metadata.num_row_groups))
        return any(each and each.null_count for each in statistics)

    def _read(self, name: str, start: int, stop: int) -> Column:
        top, field, kind = self._fields[name]
        if start == stop:
            return to_column(pa.chunked_array([pa.array([], kind)]))
        first, last = np.searchsorted(self._group_starts, [start, stop - 1], side="right") - 1
        leaves = [top]
        if field:
            paths = {f"{top}{step}.{field}" for step in ("", ".list.element", ".list.item")}
            leaves = list(paths & self._leaves.keys()) or leaves
        # A row group may be the whole file, and pyarrow cannot skip within one; keep only the rows that are wanted.
        parts, position = [], self._group_starts[first]
        for batch in self._file.iter_batches(min(BATCH_ROWS, stop), range(first, last + 1), leaves, use_threads=False):
            if position + len(batch) > start:
                parts.append(batch[top][max(start - position, 0) : stop - position])
            if (position := position + len(batch)) >= stop:
                break
        values = pa.chunked_array(parts)
        return plain_column(ak.from_arrow(values)[field]) if field else to_column(values)
