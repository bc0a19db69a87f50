"""CSV, converted to Parquet once on each machine, so that a chunk costs the same wherever it lies in the file."""

import csv
import io
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from analysis.events.readers.arrow_files import ParquetFile, checksum, open_binary
from analysis.events.readers.event_file import Column, EventFile, FileError, NumberType
from analysis.events.readers.files import is_remote

SEPARATORS = ",;\t|"
EMPTY_ROW = r'[,;\t| "]*$'  # as spreadsheets write it
MISSING = pyarrow.csv.ConvertOptions().null_values
BLOCK_BYTES = 2**22  # also the most that one line may have
KEPT_SECONDS = 24 * 3600  # after a conversion was last used
HEADER_RULE = "the first line must name the columns; remove any title above it, or start that with #"


class _Titles(list[str]):
    """Column names typed by hand: where none is spelt exactly as asked, letter case does not matter."""

    def positions(self, name: str) -> list[int]:
        exact = [index for index, title in enumerate(self) if title == name]
        return exact or [index for index, title in enumerate(self) if title.casefold() == name.casefold()]

    def __contains__(self, name: object) -> bool:
        return bool(self.positions(str(name)))


class CsvFile(EventFile):
    """A table of text, whose first line names the columns.

    Args:
        path: The file, perhaps compressed with gzip.
        identity: The checksum that it had when it was first read, which saves reading it again.
    """

    format = "CSV"
    names: _Titles

    def __init__(self, path: str, identity: str = "") -> None:
        self.path, self._identity = path, identity or checksum(path)
        converted = _scratch_folder() / f"{self._identity}_{checksum(__file__)[:8]}.parquet"
        try:
            self._read_header()
        except UnicodeDecodeError:
            raise FileError(f"{path}: not UTF-8 text; save the file as UTF-8") from None
        try:
            os.utime(converted)
        except FileNotFoundError:
            self._convert(converted)
        _remove_unused(converted.parent)
        self._table = ParquetFile(str(converted))
        self.entries = self._table.entries

    def _open(self) -> pa.NativeFile:
        source = open_binary(self.path) if is_remote(self.path) else self.path
        return pa.input_stream(source, "gzip" if self.path.lower().endswith(".gz") else None)

    def _read_header(self) -> None:
        with io.TextIOWrapper(self._open(), encoding="utf-8-sig") as text:
            lines = enumerate(iter(lambda: text.readline(BLOCK_BYTES), ""), 1)
            wanted = (pair for pair in lines if not re.match(f'#|"?sep=|{EMPTY_ROW}', pair[1]))
            self._header_line, header = next(wanted, (0, ""))
            self._has_rows = bool(text.read(1))
        if not header:
            raise FileError(f"{self.path}: the file is empty; it needs a line of column names")
        self._separator = max(SEPARATORS, key=re.sub(r'"[^"]*"', "", header).count)
        cells = next(csv.reader([header], delimiter=self._separator, skipinitialspace=True))
        self.names = _Titles(name.strip() for name in cells)
        named, place = [name for name in self.names if name], f"{self.path}, line {self._header_line}"
        if len(named) < len(self.names) - 1 and len(named) <= len(self.names) / 2:
            raise FileError(f"{place}: most columns have no name: {HEADER_RULE}")
        if all(re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", name, re.IGNORECASE) for name in named):
            raise FileError(f"{place}: found numbers, but the first line must name the columns")

    def _convert(self, target: Path) -> None:
        """Two passes, since only the last row may show that a column holds more than integers."""
        seen: list[set[pa.DataType]] = [set() for _ in self.names]
        last_label = ""
        for block in self._blocks():
            last_label = block[0][-1].as_py() if len(block) else last_label
            for types, text in zip(seen, block.columns, strict=True):
                types.add(_narrowest_type(_numerals(text)))
        if re.fullmatch(r"(?i)(grand )?(totals?|sum):?", last_label):
            raise FileError(f"{self.path}: the last row, {last_label!r}, would count as an event; remove it")
        schema = pa.schema((str(index), _common_type(types)) for index, types in enumerate(seen))
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            partial = Path(folder, target.name)
            with pyarrow.parquet.ParquetWriter(
                partial, schema, use_dictionary=False, write_page_checksum=True
            ) as writer:
                for block in self._blocks():
                    writer.write_table(pa.table(list(map(_as_type, block.columns, schema.types)), schema=schema))
            if checksum(self.path) != self._identity:
                raise FileError(f"{self.path}: the file has changed since it was first read; run again")
            partial.replace(target)

    def _blocks(self) -> Iterator[pa.Table]:
        """The rows that are not empty, as trimmed text."""
        if not self._has_rows:
            return
        names, odd_rows = [str(index) for index in range(len(self.names))], []

        def judge(row: pyarrow.csv.InvalidRow) -> str:
            if re.match(EMPTY_ROW, row.text):
                return "skip"
            odd_rows.append(row)
            return "error"

        options = (
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows=self._header_line,
                block_size=BLOCK_BYTES,
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=judge
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        try:
            with self._open() as stream, pyarrow.csv.open_csv(stream, *options) as reader:
                for batch in reader:
                    columns = [pc.ascii_trim_whitespace(column) for column in batch.columns]
                    filled = reduce(pc.or_, (pc.not_equal(column, "") for column in columns))
                    yield pa.table(columns, names).filter(filled)
        except pa.ArrowInvalid:
            if not odd_rows:
                raise
            row = odd_rows[0]
            is_title = len(names) == 1 or row.number == self._header_line + 1
            raise FileError(
                f"{self.path}, line {row.number}: {row.actual_columns} values separated by {self._separator!r}, but "
                f"line {self._header_line} names {len(names)} columns" + (f"; {HEADER_RULE}" if is_title else "")
            ) from None

    def number_type(self, name: str) -> NumberType | None:
        return self._table.number_type(str(self.names.positions(name)[0]))

    def _read(self, name: str, start: int, stop: int) -> Column:
        position, *others = self.names.positions(name)
        if others:
            raise FileError(f"{self.path}: several columns are named {name!r}")
        column, number = self._table.read(str(position), start, stop), self.number_type(name)
        return np.asarray(column, number.dtype) if number else column  # also where only other chunks have empty cells

    def close(self) -> None:
        self._table.close()


def _scratch_folder() -> Path:
    folder = Path(tempfile.gettempdir(), f"clusterbin-csv-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise FileError(f"{folder}: CSV files are converted there, but it is another user's; set TMPDIR")
    return folder


def _remove_unused(folder: Path) -> None:
    """Conversions, and the folders of those that were killed. A process that has one open can go on reading it."""
    for path in folder.iterdir():
        with suppress(FileNotFoundError):  # another worker was first
            if time.time() - path.stat().st_mtime > KEPT_SECONDS:
                (shutil.rmtree if path.is_dir() else os.remove)(path)


def _numerals(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.is_in(text, pa.array(MISSING)), None, text)


def _as_type(text: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    return text if kind == pa.string() else _numerals(text).cast(kind)


def _narrowest_type(values: pa.ChunkedArray) -> pa.DataType:
    if values.null_count == len(values):
        return pa.null()
    for kind in (pa.int64(), pa.float64(), pa.bool_()):
        with suppress(pa.ArrowInvalid):
            values[:100].cast(kind)  # a cast that fails is slow
            return values.cast(kind).type
    return pa.string()


def _common_type(types: set[pa.DataType]) -> pa.DataType:
    types = types - {pa.null()}
    if len(types) == 1:
        return types.pop()
    return pa.float64() if types <= {pa.int64(), pa.float64()} else pa.string()
