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
    """All hits of a file, in the file's order.

    Args:
        path: A ROOT, Parquet or CSV file.
        columns: The names of its columns, if they are not event, x, y, layer and energy.
        tree: That of a ROOT file.
    """
    names = {role: name for role, name in (columns or HitColumns()).model_dump().items() if name is not None}
    read = read_columns(path, dict.fromkeys(names.values()), tree)
    x = read[names["x"]]
    counts = np.asarray(ak.num(x)) if x.ndim == 2 else None
    values = {}
    for role, name in names.items():
        if role != "event":
            values[role] = _per_hit(f"{path}: column {name!r}", read[name], names["x"], counts)
    hits = len(values["x"])
    if "event" in names:
        event = _events(f"{path}: column {names['event']!r}", read[names["event"]], counts)
    else:
        event = np.zeros(hits, np.int64) if counts is None else np.repeat(np.arange(len(counts)), counts)
    return Hits(event=event, **{"layer": np.zeros(hits)} | values)


def _per_hit(where: str, column: Column, x_name: str, counts: np.ndarray | None) -> np.ndarray:
    if column.ndim != (1 if counts is None else 2) or (counts is not None and ak.any(ak.num(column) != counts)):
        raise AnalysisError(f"{where} must have one number for each hit of {x_name!r}")
    flat = np.asarray(column if counts is None else ak.flatten(column))
    if len(flat) and flat.dtype.kind not in "iuf":
        raise AnalysisError(f"{where} must hold numbers, not values such as {str(flat[0])[:40]!r}")
    flat = flat.astype(np.float64)
    for hit in np.flatnonzero(~np.isfinite(flat))[:1]:
        row = hit if counts is None else np.searchsorted(np.cumsum(counts), hit, side="right")
        raise AnalysisError(f"{where} must be finite, but row {row} (from 0) has {flat[hit]}")
    return flat


def _events(where: str, column: Column, counts: np.ndarray | None) -> np.ndarray:
    if column.ndim != 1 or np.any(column != column):
        raise AnalysisError(f"{where} must have one event identifier in every row")
    if counts is None:
        return np.asarray(column)
    if len(np.unique(column)) < len(column):
        raise AnalysisError(
            f"{where} repeats an identifier, which would mix the hits of two events; "
            "with 'event: null' in calorimeter.columns, events are numbered by row"
        )
    return np.repeat(column, counts)
