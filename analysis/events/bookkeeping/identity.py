"""Which event is which: its number, and whether its luminosity block is certified."""

import hashlib
import re
import warnings
from collections import Counter
from functools import reduce

import numpy as np

from analysis.errors import AnalysisError
from analysis.events.bookkeeping.repeats import SHARING_TO_REFUSE
from analysis.events.expressions import operations as ops
from analysis.events.random_numbers import mix
from analysis.events.readers.columns import ChunkColumns
from analysis.events.readers.event_file import EventFile
from analysis.events.readers.golden_json import certified_blocks
from analysis.events.selection import InputWarning

# The run, luminosity block and event numbers of CMS and of ATLAS.
NUMBERINGS = (("run", "luminosityBlock", "event"), ("runNumber", "lumiBlock", "eventNumber"))
RUN_NAME, BLOCK_NAME = re.compile("(?i)run"), re.compile(r"(?i)lumi|block|(?<![a-z])l[bs]n?(?![a-z])")
HEAD = 2000  # the rows by which a file's event numbers are judged
NO_NUMBERS = "there are no run and event numbers, so a collision that is in two files counts twice"


def numbering(columns: ChunkColumns, configured: list[str] | None, is_data: bool) -> list[str]:
    """The columns that number a file's events, the same for all its chunks; none if the row must serve.

    Args:
        columns: A chunk of the file.
        configured: The dataset's `event_id`.
        is_data: Whether these are collisions.
    """
    names = _usual_numbering(columns, is_data) if configured is None else configured
    if names and configured is None and not is_data:
        head = columns if not columns.start and columns.length >= HEAD else _head(columns.file, HEAD)
        ids = _hashed([_bits(head, name)[:HEAD] for name in names])
        if len(np.unique(ids)) * SHARING_TO_REFUSE < len(ids):
            message = f"the event numbers ({', '.join(names)}) hardly differ, so the row decides an event's fold"
            warnings.warn(message, InputWarning, stacklevel=1)
            return []
    if is_data and not names:
        warnings.warn(NO_NUMBERS, InputWarning, stacklevel=1)
    return names


def event_ids(columns: ChunkColumns, names: list[str], is_data: bool, file_identity: str) -> np.ndarray:
    """A 64-bit hash for each event, whatever the chunking.

    Args:
        columns: A chunk.
        names: The columns that `numbering` gives.
        is_data: Whether these are collisions.
        file_identity: What tells this file's collisions from another's, if they have no numbers.
    """
    if names:
        return _hashed([(_whole_numbers if is_data else _bits)(columns, name) for name in names])
    salt = file_identity.encode() if is_data else _first_values(columns.file)
    rows = np.arange(columns.start, columns.start + columns.length)
    return _hashed([np.frombuffer(hashlib.sha256(salt).digest()[:8], "<u8"), rows])


def _hashed(parts: list[np.ndarray]) -> np.ndarray:
    return reduce(lambda ids, part: mix(ids ^ part.astype(np.uint64)), parts, np.zeros(1, np.uint64))


def _head(file: EventFile, rows: int) -> ChunkColumns:
    return ChunkColumns(file, 0, min(file.entries, rows))


def _usual_numbering(columns: ChunkColumns, is_data: bool) -> list[str]:
    for run, block, event in NUMBERINGS:
        types = {name: columns.number_type(name) for name in (run, block, event) if name in columns}
        names = [name for name, kind in types.items() if kind and not kind.is_list]
        # An event number alone recurs in every run, and would merge different collisions.
        if event in names and (run in names or not is_data):
            return names
    return []


def _bits(columns: ChunkColumns, name: str) -> np.ndarray:
    """An integer for each value, the same in whatever type a file stores it."""
    values = columns[name]
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf":
        raise AnalysisError(f"column {name!r} cannot number the events, as it is not one number each; set 'event_id'")
    numbers = values.astype(np.int64)
    if values.dtype.kind == "f":
        numbers = np.where(numbers == values, numbers, np.nan_to_num(values.astype(np.float64)).view(np.int64))
    # A number beyond 2^31 that was once stored as int32 is the same event as in a wider branch.
    return np.where((numbers < 0) & (numbers >= -(2**31)), numbers + 2**32, numbers)


def _whole_numbers(columns: ChunkColumns, name: str) -> np.ndarray:
    """Rounded numbers still share simulated events out evenly, but would merge different collisions."""
    numbers, values = _bits(columns, name), columns[name]
    if values.dtype.kind == "f":
        exact = (values == np.floor(values)) & (np.abs(values) <= 2.0 ** (np.finfo(values.dtype).nmant + 1))
        if not exact.all():
            raise AnalysisError(
                f"column {name!r} cannot number the collisions, as it holds no exact integers; set 'event_id'"
            )
    return numbers


def _first_values(file: EventFile) -> bytes:
    """A mark of a file that is the same in any format, so that converting the file keeps the folds."""
    head, marks, varying = _head(file, 32), [str(file.entries).encode()], 0
    once = [name for name, count in Counter(iter(file.names)).items() if name and count == 1]
    kinds = {name: kind for name in once if (kind := file.number_type(name))}
    for name in sorted(kinds, key=lambda name: (kinds[name].is_list, name)):
        values = np.nan_to_num(np.asarray(ops.flat(head[name])[0] if kinds[name].is_list else head[name], np.float32))
        marks.append(values.tobytes())
        if len(np.unique(values)) > 2:  # constants and flags are alike in many files
            varying += 1
        if varying == 4:
            break
    return b"".join(marks)


def certified(columns: ChunkColumns, golden_json: str, event_id: list[str] | None) -> np.ndarray:
    """Which events are in certified luminosity blocks.

    Args:
        columns: A chunk of collisions.
        golden_json: The path of a file that holds {"run": [[first, last], ...]}.
        event_id: The dataset's `event_id`.
    """
    ranges = []
    for run_number, first_block, last_block in certified_blocks(golden_json):
        ranges.append((run_number << 32 | first_block, run_number << 32 | last_block))
    ranges.sort()
    starts, ends = np.array([(-1, -1), *ranges], np.int64).T
    run, block = (_whole_numbers(columns, name) for name in _run_and_block(columns, event_id or []))
    position = run << 32 | block
    return position <= np.maximum.accumulate(ends)[np.searchsorted(starts, position, side="right") - 1]


def _run_and_block(columns: ChunkColumns, event_id: list[str]) -> tuple[str, str]:
    """Known by their names, since taking another column for one of them would silently keep the wrong events."""
    usual = [name for names in NUMBERINGS for name in names if name in columns]
    run, block = (next(filter(pattern.search, [*event_id, *usual]), None) for pattern in (RUN_NAME, BLOCK_NAME))
    if run and block and run != block:
        return run, block
    if len(event_id) == 3 and run in (None, event_id[0]) and block in (None, event_id[1]):
        return event_id[0], event_id[1]
    raise AnalysisError(
        "golden_json needs each collision's run and luminosity block; name their columns, as in "
        "'event_id: [run, block, event]'"
    )
