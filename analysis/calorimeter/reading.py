"""Hits from a ROOT, Parquet or CSV file, with one row a hit or with one row of lists an event."""

from pathlib import Path

import awkward as ak
import numpy as np

from analysis.calorimeter.hits import Hits
from analysis.config.calorimeter import HitColumns
from analysis.errors import AnalysisError
from analysis.events.readers.event_file import Column
from analysis.events.readers.opening import read_columns


def read_hits(path: str | Path, columns: HitColumns | None = None, tree: str | None = None) -> Hits:
    """Return all hits of a file, in the file's order.

    Args:
        path: A ROOT, Parquet or CSV file.
        columns: The names of its columns, if they are not event, x, y, layer and energy.
        tree: The name of the tree in a ROOT file.
    """
    columns = columns or HitColumns()
    names = columns.model_dump(exclude_none=True)
    table = read_columns(path, dict.fromkeys(names.values()), tree)
    hits_per_row = None  # stays so for a file with one row a hit
    if table[columns.x].ndim == 2:
        hits_per_row = np.asarray(ak.num(table[columns.x]))

    def numbers(name: str) -> np.ndarray:
        return _number_of_each_hit(f"{path}: column {name!r}", table[name], columns.x, hits_per_row)

    x, y = numbers(columns.x), numbers(columns.y)
    layer = np.zeros(len(x)) if columns.layer is None else numbers(columns.layer)
    energy = numbers(columns.energy)
    if columns.event is not None:
        event = _event_of_each_hit(f"{path}: column {columns.event!r}", table[columns.event], hits_per_row)
    elif hits_per_row is None:
        event = np.zeros(len(x), np.int64)
    else:
        event = np.repeat(np.arange(len(hits_per_row)), hits_per_row)
    return Hits(event, x, y, layer, energy)


def _number_of_each_hit(where: str, column: Column, x_name: str, hits_per_row: np.ndarray | None) -> np.ndarray:
    """Return a column as a flat array of finite numbers, or raise an error that starts with `where`."""
    if hits_per_row is None:
        has_layout_of_x = column.ndim == 1
    else:
        has_layout_of_x = column.ndim == 2 and ak.all(ak.num(column) == hits_per_row)
    if not has_layout_of_x:
        raise AnalysisError(f"{where} must have one number for each hit of {x_name!r}")

    flat = np.asarray(column if hits_per_row is None else ak.flatten(column))
    if len(flat) and flat.dtype.kind not in "iuf":
        raise AnalysisError(f"{where} must hold numbers, not values such as {str(flat[0])[:40]!r}")
    flat = flat.astype(np.float64)
    bad_hits = np.flatnonzero(~np.isfinite(flat))
    if len(bad_hits):
        hit = bad_hits[0]
        row = hit if hits_per_row is None else np.searchsorted(np.cumsum(hits_per_row), hit, side="right")
        raise AnalysisError(f"{where} must be finite, but row {row} (from 0) has {flat[hit]}")
    return flat


def _event_of_each_hit(where: str, column: Column, hits_per_row: np.ndarray | None) -> np.ndarray:
    """Return an event identifier for each hit, or raise an error that starts with `where`."""
    if column.ndim != 1 or np.any(column != column):  # only NaN differs from itself
        raise AnalysisError(f"{where} must have one event identifier in every row")
    if hits_per_row is None:
        return np.asarray(column)
    if len(np.unique(column)) < len(column):
        raise AnalysisError(
            f"{where} repeats an identifier, which would mix the hits of two events; "
            "with 'event: null' in calorimeter.columns, events are numbered by row"
        )
    return np.repeat(column, hits_per_row)
