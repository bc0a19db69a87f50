"""The parts of which HEPData's tables are made."""

from collections.abc import Sequence
from typing import Any, NamedTuple

Content = dict[str, Any]
"""A part of one of HEPData's YAML files."""
MISSING = "-"  # HEPData's sign for a missing value


class DataTable(NamedTuple):
    """A table of the submission. `axes` are the columns that name the rows."""

    name: str
    description: str
    axes: list[Content]
    columns: list[Content]


def column_of(name: str, values: Sequence[object], units: str = "") -> Content:
    """Return a column with a plain value in each row."""
    header = {"name": name}
    if units:
        header["units"] = units
    return {"header": header, "values": [{"value": value} for value in values]}


def with_total_error(value: float, low: float, high: float) -> Content:
    """Return the cell of a value whose 68% interval has these ends."""
    interval = {"minus": low - value, "plus": high - value}
    return {"value": value, "errors": [{"asymerror": interval, "label": "total"}]}
