"""Histograms in a CSV file, which Combine takes in place of a ROOT file.

A row is one bin: some labels such as channel, process and systematic, then the bin, the yield and its variance.
"""

import csv
import io

import numpy as np

from analysis.cache.checksums import read_bytes
from analysis.errors import AnalysisError
from analysis.inference.models.cards.lines import Line
from analysis.inference.models.cards.th1_files import Bins

USUAL_COLUMNS = "sum_w:sum_ww"


class CsvShapes:
    """Such a file, with the methods of a `TH1File`."""

    def __init__(self, path: str) -> None:
        self.path = path
        text = read_bytes(path).decode("utf-8-sig", errors="replace")
        reader = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True)
        try:
            rows = [Line(cells, f"{path}, line {reader.line_num}") for cells in reader if any(cells)]
        except csv.Error as error:
            raise AnalysisError(f"{path}, line {reader.line_num}: {error}") from None
        if not rows or len(rows[0].words) < 4:
            raise AnalysisError(f"{path} must start with a line such as channel,process,systematic,bin,sum_w,sum_ww")

        self._header = rows[0].words
        self._rows: dict[str, list[Line]] = {}  # by a name such as "SR:ttbar:jesUp"
        for row in rows[1:]:
            if len(row.words) != len(self._header):
                raise row.mistake(f"this row has {len(row.words)} cells, and the first has {len(self._header)}")
            self._rows.setdefault(":".join(row.words[:-3]), []).append(row)

    def close(self) -> None:
        self._rows.clear()

    def get(self, name: str, with_variances: bool) -> Bins | None:
        """Return the histogram of a name such as "SR:ttbar" or "SR:ttbar:jesUp,sum_w:sum_ww", or None."""
        labels, _, columns = name.partition(",")
        if labels.count(":") < 2:
            labels += ":nominal"
        if labels not in self._rows:
            return None
        columns = columns or USUAL_COLUMNS
        if columns.split(":") != self._header[-2:]:
            raise AnalysisError(f"the last two columns of {self.path} must be {columns.replace(':', ' and ')}")
        rows = self._rows[labels]
        values = np.array([row.number(row.words[-2]) for row in rows])
        variances = np.array([row.number(row.words[-1]) for row in rows]) if with_variances else None
        return Bins(values, variances)

    def names_beside(self, name: str) -> set[str]:
        """Return the names of all histograms."""
        return set(self._rows)
