"""Which event is which: its number, and whether its luminosity block is certified."""

import hashlib
import re
import warnings
from collections import Counter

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
RUN_NAME = re.compile("(?i)run")
BLOCK_NAME = re.compile(r"(?i)lumi|block|(?<![a-z])l[bs]n?(?![a-z])")
HEAD = 2000  # the rows by which a file's event numbers are judged
ROWS_OF_A_MARK = 32  # a simulated file without numbers is known by this many rows,
COLUMNS_OF_A_MARK = 4  # of this many columns that vary
NO_NUMBERS = "there are no run and event numbers, so a collision that is in two files counts twice"


def numbering(columns: ChunkColumns, configured: list[str] | None, is_data: bool) -> list[str]:
    """Return the columns that number a file's events, the same for all its chunks; none if the row must serve.

    Args:
        columns: A chunk of the file.
        configured: The dataset's `event_id`.
        is_data: Whether these are collisions.
    """
    names = _usual_numbering(columns, is_data) if configured is None else configured
    if is_data:
        if not names:
            warnings.warn(NO_NUMBERS, InputWarning, stacklevel=1)
    elif names and configured is None and _hardly_differ(columns, names):
        message = f"the event numbers ({', '.join(names)}) hardly differ, so the row decides an event's fold"
        warnings.warn(message, InputWarning, stacklevel=1)
        return []
    return names


def _hardly_differ(columns: ChunkColumns, names: list[str]) -> bool:
    """Return whether many of the file's first events share each number."""
    holds_head = columns.start == 0 and columns.length >= HEAD
    head = columns if holds_head else _head(columns.file, HEAD)
    ids = _hashed([_as_integers(head, name)[:HEAD] for name in names])
    return len(np.unique(ids)) * SHARING_TO_REFUSE < len(ids)


def event_ids(columns: ChunkColumns, names: list[str], is_data: bool, file_fingerprint: str) -> np.ndarray:
    """Return a 64-bit hash for each event, which does not depend on the chunking.

    Args:
        columns: A chunk.
        names: The columns that `numbering` gives.
        is_data: Whether these are collisions.
        file_fingerprint: What tells this file's collisions from another's, if they have no numbers.
    """
    if names:
        read = _exact_integers if is_data else _as_integers
        return _hashed([read(columns, name) for name in names])
    mark = file_fingerprint.encode() if is_data else _first_values(columns.file)
    file_number = np.frombuffer(hashlib.sha256(mark).digest()[:8], "<u8")
    rows = np.arange(columns.start, columns.start + columns.length)
    return _hashed([file_number, rows])


def _hashed(parts: list[np.ndarray]) -> np.ndarray:
    """Combine several integers of each event into one."""
    ids = np.zeros(1, np.uint64)
    for part in parts:
        ids = mix(ids ^ part.astype(np.uint64))
    return ids


def _head(file: EventFile, rows: int) -> ChunkColumns:
    return ChunkColumns(file, 0, min(file.entries, rows))


def _usual_numbering(columns: ChunkColumns, is_data: bool) -> list[str]:
    """Return those columns of an experiment's numbering that the file has; none if they are too few."""
    for run, block, event in NUMBERINGS:
        names = [name for name in (run, block, event) if _is_one_number(columns, name)]
        # An event number alone recurs in every run, and would merge different collisions.
        if event in names and (run in names or not is_data):
            return names
    return []


def _is_one_number(columns: ChunkColumns, name: str) -> bool:
    """Return whether the file has this column, with one number for each event."""
    if name not in columns:
        return False
    number_type = columns.number_type(name)
    return number_type is not None and not number_type.is_list


def _as_integers(columns: ChunkColumns, name: str) -> np.ndarray:
    """Return an integer for each value of a column, the same in whatever type a file stores it."""
    values = columns[name]
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf":
        raise AnalysisError(f"column {name!r} cannot number the events, as it is not one number each; set 'event_id'")
    numbers = values.astype(np.int64)
    if values.dtype.kind == "f":
        bit_patterns = np.nan_to_num(values.astype(np.float64)).view(np.int64)  # these stand for fractions
        numbers = np.where(numbers == values, numbers, bit_patterns)
    # A number beyond 2^31 that was once stored as int32 is the same event as in a wider branch.
    has_wrapped = (numbers < 0) & (numbers >= -(2**31))
    return np.where(has_wrapped, numbers + 2**32, numbers)


def _exact_integers(columns: ChunkColumns, name: str) -> np.ndarray:
    """Return a column as integers, and refuse numbers that may have been rounded.

    Rounded numbers still share simulated events out evenly, but would merge different collisions.
    """
    numbers = _as_integers(columns, name)
    values = columns[name]
    if values.dtype.kind == "f":
        largest_exact = 2.0 ** (np.finfo(values.dtype).nmant + 1)
        is_exact = (values == np.floor(values)) & (np.abs(values) <= largest_exact)
        if not is_exact.all():
            raise AnalysisError(
                f"column {name!r} cannot number the collisions, as it holds no exact integers; set 'event_id'"
            )
    return numbers


def _first_values(file: EventFile) -> bytes:
    """Return a mark of a file that is the same in any format, so that converting the file keeps the folds."""
    holds_lists = {}
    for name, count in Counter(iter(file.names)).items():
        number_type = file.number_type(name) if name and count == 1 else None
        if number_type:
            holds_lists[name] = number_type.is_list

    head = _head(file, ROWS_OF_A_MARK)
    marks = [str(file.entries).encode()]
    varying_columns = 0
    for name in sorted(holds_lists, key=lambda name: (holds_lists[name], name)):  # lists come last
        values = head[name]
        if holds_lists[name]:
            values, _ = ops.flat(values)
        values = np.nan_to_num(np.asarray(values, np.float32))
        marks.append(values.tobytes())
        if len(np.unique(values)) > 2:  # constants and flags are alike in many files
            varying_columns += 1
        if varying_columns == COLUMNS_OF_A_MARK:
            break
    return b"".join(marks)


def certified(columns: ChunkColumns, golden_json: str, event_id: list[str] | None) -> np.ndarray:
    """Return which events are in certified luminosity blocks.

    Args:
        columns: A chunk of collisions.
        golden_json: The path of a file that holds {"run": [[first, last], ...]}.
        event_id: The dataset's `event_id`.
    """
    # A position is one number that sorts by run and then by block: the run is in its upper 32 bits.
    ranges = [(-1, -1)]  # so that every position has a range that starts before it
    for run_number, first_block, last_block in certified_blocks(golden_json):
        ranges.append((run_number << 32 | first_block, run_number << 32 | last_block))
    starts, ends = np.array(sorted(ranges), np.int64).T
    furthest_end = np.maximum.accumulate(ends)  # ranges may overlap

    run_column, block_column = _run_and_block(columns, event_id or [])
    run = _exact_integers(columns, run_column)
    block = _exact_integers(columns, block_column)
    position = run << 32 | block
    last_started = np.searchsorted(starts, position, side="right") - 1
    return position <= furthest_end[last_started]


def _run_and_block(columns: ChunkColumns, event_id: list[str]) -> tuple[str, str]:
    """Return the columns of the run and of the luminosity block.

    They are known by their names, since taking another column for one of them would silently keep the wrong events.
    """
    candidates = list(event_id)
    for usual_names in NUMBERINGS:
        candidates += [name for name in usual_names if name in columns]
    run = next(filter(RUN_NAME.search, candidates), None)
    block = next(filter(BLOCK_NAME.search, candidates), None)
    if run and block and run != block:
        return run, block
    if len(event_id) == 3:  # go by the usual order, unless a name speaks against it
        first, second, _ = event_id
        if run in (None, first) and block in (None, second):
            return first, second
    raise AnalysisError(
        "golden_json needs each collision's run and luminosity block; name their columns, as in "
        "'event_id: [run, block, event]'"
    )
