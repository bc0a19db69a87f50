"""Parquet and CSV."""

import csv
import gzip
import hashlib
import re
from typing import Any

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from analysis.events.event_file import Column, EventFile, FileError, NumberType, plain_column
from analysis.events.files import is_remote

SEPARATORS = ",;\t|"
EMPTY_ROW = re.compile(rb'\n[,;\t| "]+(?=\n)')  # as spreadsheets write it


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
    number = _number_type(values.type, values.null_count > 0)
    if values.type.num_fields:
        return plain_column(ak.from_arrow(values))
    if number:
        values = values.cast(number.dtype.name, safe=False)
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

    def checksum(self) -> str:
        self._stream.seek(0)
        return hashlib.file_digest(self._stream, "sha256").hexdigest()[:32]

    def close(self) -> None:
        self._stream.close()


class ParquetFile(ArrowFile):
    format = "Parquet"

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._file = pyarrow.parquet.ParquetFile(self._stream, pre_buffer=False)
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
            return _to_column(pa.chunked_array([pa.array([], kind)]))
        first, last = np.searchsorted(self._group_starts, [start, stop - 1], side="right") - 1
        leaves = [top]
        if field:
            paths = {f"{top}{step}.{field}" for step in ("", ".list.element", ".list.item")}
            leaves = list(paths & self._leaves.keys()) or leaves
        table = self._file.read_row_groups(range(first, last + 1), columns=leaves, use_threads=False)
        values = table[top].slice(start - self._group_starts[first], stop - start)
        return plain_column(ak.from_arrow(values)[field]) if field else _to_column(values)


class _Titles(list[str]):
    """Column names typed by hand: where none is spelt exactly as asked, letter case does not matter."""

    def positions(self, name: str) -> list[int]:
        exact = [index for index, title in enumerate(self) if title == name]
        return exact or [index for index, title in enumerate(self) if title.casefold() == name.casefold()]

    def __contains__(self, name: object) -> bool:
        return bool(self.positions(str(name)))


class CsvFile(ArrowFile):
    format = "CSV"
    names: _Titles

    def __init__(self, path: str) -> None:
        super().__init__(path)
        content = gzip.decompress(self._stream.read()) if path.lower().endswith(".gz") else self._stream.read()
        try:
            content = content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n").encode()
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise FileError(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8") from None
        self._table = self._parse(EMPTY_ROW.sub(b"\n", b"\n" + content + b"\n")[1:])
        self.entries = self._table.num_rows
        self.names = _Titles(self._table.column_names)

    def _parse(self, content: bytes) -> pa.Table:
        header = re.search(rb'^(?!#|"?sep=).+', content, re.MULTILINE)
        if not header:
            raise FileError(f"{self.path}: the file is empty; it needs a line of column names")
        titles = header.group().decode()
        separator = max(SEPARATORS, key=re.sub(r'"[^"]*"', "", titles).count)
        names = [name.strip() for name in next(csv.reader([titles], delimiter=separator, skipinitialspace=True))]
        line = content.count(b"\n", 0, header.start()) + 1
        rule = "the first line must name the columns; remove any title above it, or start that with #"
        named = [name for name in names if name]
        if len(named) < len(names) - 1 and len(named) <= len(names) / 2:
            raise FileError(f"{self.path}, line {line}: most columns have no name: {rule}")
        if all(re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", name, re.IGNORECASE) for name in named):
            raise FileError(f"{self.path}, line {line}: found numbers, but the first line must name the columns")

        odd_rows: list[Any] = []

        def remember(row: Any) -> str:
            odd_rows.append(row)
            return "error"

        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(content[header.end() :]),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
                pyarrow.csv.ParseOptions(delimiter=separator, invalid_row_handler=remember),
            )
        except pa.ArrowInvalid:
            if not odd_rows:
                raise
        row = odd_rows[0]
        line_of_row = content.count(b"\n", 0, content.find(b"\n" + row.text.encode() + b"\n") + 1) + 1
        raise FileError(
            f"{self.path}, line {line_of_row}: {row.actual_columns} values separated by {separator!r}, but line {line} "
            f"names {len(names)} columns" + (f"; {rule}" if row.number == 1 or len(names) == 1 else "")
        )

    def number_type(self, name: str) -> NumberType | None:
        values = self._table.column(self.names.positions(name)[0])
        return _number_type(values.type, values.null_count > 0)

    def _read(self, name: str, start: int, stop: int) -> Column:
        position, *others = self.names.positions(name)
        if others:
            raise FileError(f"{self.path}: several columns are named {name!r}")
        values = self._table.column(position).slice(start, stop - start)
        return _to_column(pc.utf8_trim_whitespace(values) if pa.types.is_string(values.type) else values)
