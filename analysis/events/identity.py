"""Which event is which: its number, and whether its luminosity block is certified."""

import hashlib
import json
import warnings
from pathlib import Path

import numpy as np

from analysis.errors import AnalysisError
from analysis.events.columns import ChunkColumns
from analysis.events.event_file import EventFile, reading
from analysis.events.selection import InputWarning
from analysis.hashing import mix

# The run, luminosity block and event numbers of CMS and of ATLAS.
NUMBERINGS = (("run", "luminosityBlock", "event"), ("runNumber", "lumiBlock", "eventNumber"))
NO_NUMBERS = "there are no run and event numbers, so a collision that is in two files counts twice"


def event_ids(columns: ChunkColumns, configured: list[str] | None, is_data: bool, file_identity: str) -> np.ndarray:
    names = _numbering(columns, is_data) if configured is None else configured
    if names:
        parts = [_whole_numbers(columns, name) for name in names]
    else:
        if is_data:
            warnings.warn(NO_NUMBERS, InputWarning, stacklevel=1)
        salt = file_identity.encode() if is_data else _first_values(columns.file)
        parts = [
            np.frombuffer(hashlib.sha256(salt).digest()[:8], "<u8"),
            np.arange(columns.start, columns.start + columns.length),
        ]
    ids = np.zeros(columns.length, np.uint64)
    for part in parts:
        ids = mix(ids ^ part.astype(np.uint64))
    if len(np.unique(first := ids[:1000])) < len(first) // 100:
        raise AnalysisError(
            f"{', '.join(names)} hardly differ among the events, so they cannot tell one from another; "
            "name other columns as 'event_id', or [] to go by the row"
        )
    return ids


def _numbering(columns: ChunkColumns, is_data: bool) -> list[str]:
    for run, block, event in NUMBERINGS:
        types = {name: columns.number_type(name) for name in (run, block, event) if name in columns}
        names = [name for name, kind in types.items() if kind and not kind.is_list]
        # An event number alone recurs in every run, and would merge different collisions.
        if event in names and (run in names or not is_data):
            return names
    return []


def _whole_numbers(columns: ChunkColumns, name: str) -> np.ndarray:
    values = columns[name]
    if isinstance(values, np.ndarray) and values.dtype.kind in "iu":
        # A number beyond 2^31 that was stored as int32 is the same event as in a wider branch.
        return values.view(np.uint32) if values.dtype == np.int32 else values
    if isinstance(values, np.ndarray) and values.dtype.kind == "f":
        exact = (values == np.floor(values)) & (np.abs(values) <= 2.0 ** (np.finfo(values.dtype).nmant + 1))
        if exact.all():
            return values.astype(np.int64)
    raise AnalysisError(f"column {name!r} cannot number the events, as it holds no exact integers; set 'event_id'")


def _first_values(file: EventFile) -> bytes:
    """A mark of a file that is the same in any format, so that converting the file keeps the folds."""
    names = [name for name in sorted(file.names) if (kind := file.number_type(name)) and not kind.is_list][:4]
    values = [np.asarray(file.read(name, 0, min(file.entries, 32)), np.float32) for name in names]
    return str(file.entries).encode() + b"".join(np.nan_to_num(each).tobytes() for each in values)


def certified(columns: ChunkColumns, golden_json: str) -> np.ndarray:
    """Which events are in the luminosity blocks of a golden JSON: {"run": [[first, last], ...]}."""
    with reading(golden_json, "the golden JSON"):
        runs = json.loads(Path(golden_json).read_bytes())
        ranges = sorted((int(run) << 32 | a, int(run) << 32 | b) for run, blocks in runs.items() for a, b in blocks)
    starts, ends = np.array([(-1, -1), *ranges], np.int64).T
    run, block = (_whole_numbers(columns, name).astype(np.int64) for name in NUMBERINGS[0][:2])
    position = run << 32 | block
    return position <= np.maximum.accumulate(ends)[np.searchsorted(starts, position, side="right") - 1]
