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
from analysis.storage.urls import is_url

SEPARATORS = ",;\t|"
EMPTY_ROW = r'[,;\t| "]*$'  # as spreadsheets write it
MISSING = pyarrow.csv.ConvertOptions().null_values
BLOCK_BYTES = 2**22  # also the most that one line may have
KEPT_SECONDS = 24 * 3600  # after a conversion was last used
NO_HEADER = re.compile(f'#|"?sep=|{EMPTY_ROW}')  # a comment, Excel's note of the separator, or an empty row
NUMBER = re.compile(r"(?i)[-+]?[\d.]+(e[-+]?\d+)?")
LABEL_OF_TOTALS = re.compile(r"(?i)(grand )?(totals?|sum):?")
HEADER_RULE = "the first line must name the columns; remove any title above it, or start that with #"


class _Titles(list[str]):
    """Column names typed by hand: where none is spelt exactly as asked, letter case does not matter."""

    def positions(self, name: str) -> list[int]:
        """Return the places of the columns that have this name."""
        exact = [index for index, title in enumerate(self) if title == name]
        if exact:
            return exact
        return [index for index, title in enumerate(self) if title.casefold() == name.casefold()]

    def __contains__(self, name: object) -> bool:
        return bool(self.positions(str(name)))


class CsvFile(EventFile):
    """A table of text, whose first line names the columns.

    Args:
        path: The file, perhaps compressed with gzip.
        known_checksum: The checksum that it had when it was first read, which saves reading it again.
    """

    format = "CSV"
    names: _Titles

    def __init__(self, path: str, known_checksum: str = "") -> None:
        self.path = path
        self._checksum = known_checksum or checksum(path)
        converter_version = checksum(__file__)[:8]
        converted = _scratch_folder() / f"{self._checksum}_{converter_version}.parquet"
        try:
            self._read_header()
        except UnicodeDecodeError:
            raise FileError(f"{path}: not UTF-8 text; save the file as UTF-8") from None
        try:
            os.utime(converted)  # marks it as used
        except FileNotFoundError:
            self._convert(converted)
        _remove_unused(converted.parent)
        self._table = ParquetFile(str(converted))  # whose columns are named by their positions: "0", "1" and so on
        self.entries = self._table.entries

    def _open(self) -> pa.NativeFile:
        file = open_binary(self.path) if is_url(self.path) else self.path
        return pa.input_stream(file, "gzip" if self.path.lower().endswith(".gz") else None)

    def _read_header(self) -> None:
        with io.TextIOWrapper(self._open(), encoding="utf-8-sig") as text:
            self._header_line = 0
            while header := text.readline(BLOCK_BYTES):
                self._header_line += 1
                if not NO_HEADER.match(header):
                    break
            self._has_rows = bool(text.read(1))
        if not header:
            raise FileError(f"{self.path}: the file is empty; it needs a line of column names")

        outside_quotes = re.sub(r'"[^"]*"', "", header)
        self._separator = max(SEPARATORS, key=outside_quotes.count)
        cells = next(csv.reader([header], delimiter=self._separator, skipinitialspace=True))
        self.names = _Titles(cell.strip() for cell in cells)

        place = f"{self.path}, line {self._header_line}"
        named = [name for name in self.names if name]
        n_unnamed = len(self.names) - len(named)
        if n_unnamed > 1 and n_unnamed >= len(named):  # pandas leaves one without a name: its index
            raise FileError(f"{place}: most columns have no name: {HEADER_RULE}")
        if all(map(NUMBER.fullmatch, named)):
            raise FileError(f"{place}: found numbers, but the first line must name the columns")

    def _convert(self, target: Path) -> None:
        """Write the Parquet file in a second pass, since only the last row may show what a column's type is."""
        schema = self._find_schema()
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            partial = Path(folder, target.name)
            writer = pyarrow.parquet.ParquetWriter(partial, schema, use_dictionary=False, write_page_checksum=True)
            with writer:
                for block in self._blocks():
                    columns = list(map(_as_type, block.columns, schema.types))
                    writer.write_table(pa.table(columns, schema=schema))
            if checksum(self.path) != self._checksum:
                raise FileError(f"{self.path}: the file has changed since it was first read; run again")
            partial.replace(target)

    def _find_schema(self) -> pa.Schema:
        """Read all rows for the type of each column, and refuse a last row of totals."""
        types_by_column: list[set[pa.DataType]] = [set() for _ in self.names]
        last_label = ""
        for block in self._blocks():
            if len(block):
                last_label = block.column(0)[-1].as_py()
            for types, text in zip(types_by_column, block.columns, strict=True):
                types.add(_narrowest_type(_with_nulls(text)))
        if LABEL_OF_TOTALS.fullmatch(last_label):
            raise FileError(f"{self.path}: the last row, {last_label!r}, would count as an event; remove it")
        return pa.schema((str(position), _common_type(types)) for position, types in enumerate(types_by_column))

    def _blocks(self) -> Iterator[pa.Table]:
        """Yield the rows that are not empty, as trimmed text."""
        if not self._has_rows:
            return
        names = [str(position) for position in range(len(self.names))]
        odd_rows = []

        def judge_odd_row(row: pyarrow.csv.InvalidRow) -> str:
            if re.match(EMPTY_ROW, row.text):
                return "skip"
            odd_rows.append(row)
            return "error"

        reading = pyarrow.csv.ReadOptions(
            column_names=names, skip_rows=self._header_line, block_size=BLOCK_BYTES, use_threads=False
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self._separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=judge_odd_row,
        )
        as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        try:
            with self._open() as stream, pyarrow.csv.open_csv(stream, reading, parsing, as_text) as reader:
                for batch in reader:
                    columns = [pc.ascii_trim_whitespace(column) for column in batch.columns]
                    has_text = [pc.not_equal(column, "") for column in columns]
                    yield pa.table(columns, names).filter(reduce(pc.or_, has_text))
        except pa.ArrowInvalid:
            if not odd_rows:
                raise
            raise self._wrong_number_of_values(odd_rows[0]) from None

    def _wrong_number_of_values(self, row: pyarrow.csv.InvalidRow) -> FileError:
        message = (
            f"{self.path}, line {row.number}: {row.actual_columns} values separated by {self._separator!r}, but "
            f"line {self._header_line} names {len(self.names)} columns"
        )
        header_may_be_a_title = len(self.names) == 1 or row.number == self._header_line + 1
        return FileError(f"{message}; {HEADER_RULE}" if header_may_be_a_title else message)

    def number_type(self, name: str) -> NumberType | None:
        position = self.names.positions(name)[0]
        return self._table.number_type(str(position))

    def _read(self, name: str, start: int, stop: int) -> Column:
        position, *others = self.names.positions(name)
        if others:
            raise FileError(f"{self.path}: several columns are named {name!r}")
        column = self._table.read(str(position), start, stop)
        number_type = self.number_type(name)
        if number_type is None:
            return column
        return np.asarray(column, number_type.dtype)  # floats also where only other chunks have empty cells

    def close(self) -> None:
        self._table.close()


def _scratch_folder() -> Path:
    folder = Path(tempfile.gettempdir(), f"clusterbin-csv-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise FileError(f"{folder}: CSV files are converted there, but it is another user's; set TMPDIR")
    return folder


def _remove_unused(folder: Path) -> None:
    """Remove old conversions, and the folders of killed ones. A process that has one open can go on reading it."""
    for path in folder.iterdir():
        with suppress(FileNotFoundError):  # another worker was first
            if time.time() - path.stat().st_mtime <= KEPT_SECONDS:
                continue
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


def _with_nulls(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """The cells, with null for those that say "NaN", "n/a" or the like."""
    return pc.if_else(pc.is_in(text, pa.array(MISSING)), None, text)


def _as_type(text: pa.ChunkedArray, arrow_type: pa.DataType) -> pa.ChunkedArray:
    return text if arrow_type == pa.string() else _with_nulls(text).cast(arrow_type)


def _narrowest_type(cells: pa.ChunkedArray) -> pa.DataType:
    if cells.null_count == len(cells):
        return pa.null()
    for arrow_type in (pa.int64(), pa.float64(), pa.bool_()):
        with suppress(pa.ArrowInvalid):
            cells[:100].cast(arrow_type)  # a cast that fails is slow, so try a few first
            cells.cast(arrow_type)
            return arrow_type
    return pa.string()


def _common_type(types: set[pa.DataType]) -> pa.DataType:
    """The type of a column whose blocks have these types."""
    types = types - {pa.null()}
    if len(types) == 1:
        return types.pop()
    return pa.float64() if types <= {pa.int64(), pa.float64()} else pa.string()
