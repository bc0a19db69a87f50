"""CSV, parsed in blocks of rows, so that a chunk costs the same wherever it lies in a file of any size."""

import codecs
import csv
import gzip
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from analysis.events.readers.arrow_files import ArrowFile, to_column
from analysis.events.readers.event_file import Column, FileError, NumberType

SEPARATORS = ",;\t|"
EMPTY_ROW = re.compile(rb'\n[,;\t| "]+(?=\n)')  # as spreadsheets write it
# pyarrow trims numbers, but not the words that follow ", ".
WORDS = {
    kind: [space + word for word in getattr(pyarrow.csv.ConvertOptions(), kind) for space in ("", " ")]
    for kind in ("null_values", "true_values", "false_values")
}
FIRST_BLOCK, BLOCK = 2**20, 2**23  # bytes; also the most that the column names and that one row may have
HEADER_RULE = "the first line must name the columns; remove any title above it, or start that with #"
# A letter for each column: how it is parsed, and the numbers that it becomes. B is flags with empty cells.
KINDS = {
    "b": (pa.bool_(), bool),
    "B": (pa.bool_(), float),
    "i": (pa.int64(), np.int64),
    "f": (pa.float64(), float),
    "s": (pa.string(), None),
}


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

    def __init__(self, path: str, identity: str = "") -> None:
        """Given the `identity` that it once had, the file is not scanned again."""
        super().__init__(path)
        self._text = gzip.GzipFile(fileobj=self._stream) if path.lower().endswith(".gz") else self._stream
        self._tables: dict[tuple[int, int], pa.Table] = {}
        start = self._read_header()
        known = re.fullmatch(r"\w+ kinds=(\w+) blocks=([\d,]+)", identity)
        kinds, edges = (known[1], known[2].split(",")) if known else self._scan(start)
        self._kinds: str = kinds
        self._rows, self._offsets = np.array(edges, np.int64).reshape(-1, 2).T
        self.entries = int(self._rows[-1])

    def identity(self) -> str:
        """The checksum, the columns' kinds, and each block's first row and byte: all follow from the content."""
        edges = np.column_stack([self._rows, self._offsets]).ravel()
        return f"{super().identity()} kinds={self._kinds} blocks={','.join(map(str, edges))}"

    def _read_header(self) -> int:
        head = self._text.read(FIRST_BLOCK)
        text = head.removeprefix(codecs.BOM_UTF8)
        lines = (line for line in re.finditer(rb"[^\r\n]+", text) if not re.match(rb'#|"?sep=|[,;\t| "]+$', line[0]))
        if not (header := next(lines, None)):
            raise FileError(f"{self.path}: the file is empty; it needs a line of column names")
        self._header_line = len(text[: header.end()].splitlines())
        place = f"{self.path}, line {self._header_line}"
        if len(head) == FIRST_BLOCK and header.end() == len(text):
            raise FileError(f"{place}: the column names must end within the first {FIRST_BLOCK:,} bytes")
        titles = self._decoded(header[0], self._header_line)
        self._separator = max(SEPARATORS, key=re.sub(r'"[^"]*"', "", titles).count)
        cells = next(csv.reader([titles], delimiter=self._separator, skipinitialspace=True))
        self.names = _Titles(name.strip() for name in cells)
        named = [name for name in self.names if name]
        if len(named) < len(self.names) - 1 and len(named) <= len(self.names) / 2:
            raise FileError(f"{place}: most columns have no name: {HEADER_RULE}")
        if all(re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", name, re.IGNORECASE) for name in named):
            raise FileError(f"{place}: found numbers, but the first line must name the columns")
        return len(head) - len(text) + header.end()

    def _decoded(self, content: bytes, first_line: int) -> str:
        try:
            return content.decode()
        except UnicodeDecodeError as error:
            line = first_line + content.count(b"\n", 0, error.start)
            raise FileError(f"{self.path}, line {line}: not UTF-8 text; save the file as UTF-8") from None

    def _blocks(self, start: int) -> Iterator[bytes]:
        """Whole rows; each block begins with the end of the line before it."""
        self._text.seek(start)
        pending, size = b"", FIRST_BLOCK
        while more := self._text.read(size):
            pending += more
            if len(more) < size:
                break
            end = _last_line_end(pending, len(pending))
            if pending.count(b'"', 0, end) % 2:  # inside a quoted value
                end = _last_line_end(pending, pending.rfind(b'"', 0, end)) or end
            if not end and len(pending) > BLOCK:
                raise FileError(f"{self.path}: a row may have {BLOCK:,} bytes")
            yield pending[:end]
            pending, size = pending[end:], BLOCK
        yield pending

    def _scan(self, start: int) -> tuple[str, list[Any]]:
        seen: list[set[str]] = [set() for _ in self.names]
        edges, line = [(0, start)], self._header_line
        for block in self._blocks(start):
            content = _rows_of(block)
            self._decoded(content, line)
            table = self._parse(content, line, {})
            for kinds, values in zip(seen, table.columns, strict=True):
                kinds |= _kinds_in(values)
            edges.append((edges[-1][0] + table.num_rows, edges[-1][1] + len(block)))
            line += content.count(b"\n") - 1
        return "".join(map(_common_kind, seen)), edges

    def _parse(self, content: bytes, first_line: int, types: dict[str, pa.DataType]) -> pa.Table:
        odd_rows: list[Any] = []

        def remember(row: Any) -> str:
            odd_rows.append(row)
            return "error"

        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(content),
                pyarrow.csv.ReadOptions(column_names=list(map(str, range(len(self.names)))), use_threads=False),
                pyarrow.csv.ParseOptions(
                    delimiter=self._separator, newlines_in_values=b'"' in content, invalid_row_handler=remember
                ),
                pyarrow.csv.ConvertOptions(column_types=types, **WORDS),
            )
        except pa.ArrowInvalid:
            if not odd_rows or types:
                raise
        row = odd_rows[0]
        line = first_line + content.count(b"\n", 0, content.find(b"\n" + row.text.encode() + b"\n") + 1)
        is_title = len(self.names) == 1 or (row.number == 1 and first_line == self._header_line)
        raise FileError(
            f"{self.path}, line {line}: {row.actual_columns} values separated by {self._separator!r}, but line "
            f"{self._header_line} names {len(self.names)} columns" + (f"; {HEADER_RULE}" if is_title else "")
        )

    def number_type(self, name: str) -> NumberType | None:
        dtype = KINDS[self._kinds[self.names.positions(name)[0]]][1]
        return NumberType(np.dtype(dtype), False) if dtype else None

    def _read(self, name: str, start: int, stop: int) -> Column:
        position, *others = self.names.positions(name)
        if others:
            raise FileError(f"{self.path}: several columns are named {name!r}")
        first = int(np.searchsorted(self._rows, start, side="right")) - 1
        last = max(first, int(np.searchsorted(self._rows, stop)))
        if (first, last) not in self._tables:
            self._text.seek(self._offsets[first])
            content = _rows_of(self._text.read(self._offsets[last] - self._offsets[first]))
            types = {str(index): KINDS[kind][0] for index, kind in enumerate(self._kinds)}
            self._tables[first, last] = self._parse(content, 0, types)
        if self._tables[first, last].num_rows != self._rows[last] - self._rows[first]:
            raise FileError(f"{self.path}: the file has changed since it was first read; run again")
        values = self._tables[first, last].column(position).slice(start - self._rows[first], stop - start)
        if number := self.number_type(name):
            return np.asarray(to_column(values), number.dtype)
        return to_column(pc.utf8_trim_whitespace(values))


def _last_line_end(content: bytes, before: int) -> int:
    """Where the last LF, CR or CRLF begins; 0 if there is none."""
    end = max(content.rfind(b"\n", 0, before), content.rfind(b"\r", 0, before), 0)
    return end - (content[end - 1 : end + 1] == b"\r\n")


def _rows_of(block: bytes) -> bytes:
    return EMPTY_ROW.sub(b"\n", block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") + b"\n")


def _kinds_in(values: pa.ChunkedArray) -> set[str]:
    """The letter of a block's values, and n if some are empty."""
    kinds = {"n"} if values.null_count else set()
    if values.null_count < len(values):
        kinds.add(next((letter for letter in "bif" if values.type == KINDS[letter][0]), "s"))
    return kinds


def _common_kind(kinds: set[str]) -> str:
    if kinds <= {"i", "f", "n"}:
        return "i" if kinds == {"i"} else "f"
    return "b" if kinds == {"b"} else "B" if kinds == {"b", "n"} else "s"
