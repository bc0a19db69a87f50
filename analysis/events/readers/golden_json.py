"""CMS's list of the luminosity blocks that are certified for physics."""

import json
import math
from pathlib import Path
from typing import Any, NamedTuple

from analysis.events.readers.event_file import FileError, reading

FORM = '{"315257": [[1, 88], [91, 92]], ...}'
LARGEST_RUN = 2**31 - 1  # a run and a block must fit into one signed 64-bit integer
LARGEST_BLOCK = 2**32 - 1


class BlockRange(NamedTuple):
    """The luminosity blocks of one run from `first` to `last`, both included."""

    run: int
    first: int
    last: int


def certified_blocks(path: str) -> list[BlockRange]:
    """Return the ranges that a golden JSON lists. A number may be written as 1, 1.0 or "1"."""
    with reading(path, "the golden JSON"):
        # As pairs, since a dict would drop all but the last entry of a run that two merged lists both have.
        runs = json.loads(Path(path).read_bytes(), object_pairs_hook=tuple)
    if not isinstance(runs, tuple):
        raise FileError(f"{path}: a golden JSON has the form {FORM}")

    ranges = []
    for run, blocks in runs:
        try:
            ranges += _ranges_of_run(_whole_number(run, LARGEST_RUN), blocks)
        except ValueError as error:
            raise FileError(f"{path}: run {run!r}: {error}; a golden JSON has the form {FORM}") from None
    return ranges


def _ranges_of_run(run: int, blocks: Any) -> list[BlockRange]:
    if not isinstance(blocks, list):
        raise ValueError("its blocks are no list")
    ranges = []
    for ends in blocks:
        if not isinstance(ends, list) or len(ends) != 2:
            raise ValueError(f"{json.dumps(ends)} is no pair of a first and a last block")
        first = _whole_number(ends[0], LARGEST_BLOCK)
        last = _whole_number(ends[1], LARGEST_BLOCK)
        if last < first:
            raise ValueError(f"the range [{first}, {last}] ends before it starts")
        ranges.append(BlockRange(run, first, last))
    return ranges


def _whole_number(written: Any, largest: int) -> int:
    try:
        number = float(written)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if isinstance(written, bool) or not number.is_integer() or not 0 <= number <= largest:
        raise ValueError(f"{json.dumps(written)} is no whole number from 0 to {largest}")
    return int(number)
