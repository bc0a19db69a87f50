"""Friend trees: further columns of the same events, in another tree or file."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import awkward as ak
import numpy as np

from analysis.events.readers.event_file import Column, EventFile, FileError, NumberType

EVENT_NUMBER = re.compile(r"(?i)(event|evnt|evt)_?(number|num|nr|no|id)?")
RUN_OR_BLOCK = ("run", "luminosityBlock", "runNumber", "lumiBlock")
ROWS_TO_JUDGE_A_COLUMN = 1000
COLUMNS_TO_COMPARE = 8  # each is read whole, so a friend that repeats hundreds of columns must not cost them all


class Joined(NamedTuple):
    """An open friend, and the prefix that its columns get."""

    file: EventFile
    prefix: str


class WithFriends(EventFile):
    """A file and its friends as one table. A column that several of them hold must be the same in all.

    Args:
        main: The file, which alone says what the generator made.
        friends: Its friends.
        event_id: The columns that the dataset names as its event numbers.
    """

    def __init__(self, main: EventFile, friends: Sequence[Joined], event_id: Sequence[str]) -> None:
        self.path = main.path
        self.format = main.format
        self.entries = main.entries
        self._main = main
        self._friends = [friend.file for friend in friends]
        self._event_id = event_id
        self._checked_rows: set[tuple[int, int]] = set()

        # For each column, the files that hold it, with its name in each.
        self._holders = {name: [(main, name)] for name in main.names}
        for friend, prefix in friends:
            check_entries(main.path, main.entries, friend.path, friend.entries)
            for name in friend.names:
                self._holders.setdefault(prefix + name, []).append((friend, name))
        self.names = self._holders.keys()

    def _read(self, name: str, start: int, stop: int) -> Column:
        self._check_order(start, stop)
        (file, name_in_file), *others = self._holders[name]
        column = file.read(name_in_file, start, stop)
        for other, name_in_other in others:
            if _are_equal(column, other.read(name_in_other, start, stop)):
                continue
            _refuse_if_reordered(file, name_in_file, other, name_in_other)
            raise FileError(
                f"{file.path} and its friend {other.path} both have a column {name!r}, with other values; make sure "
                "that they hold the same events in the same order, and if so, give the friend a 'prefix'"
            )
        return column

    def _check_order(self, start: int, stop: int) -> None:
        """Refuse a friend whose rows are other events than the file's, whatever its prefix."""
        if (start, stop) in self._checked_rows:
            return
        # Whole columns need comparing only once for a file, so its first chunk does that.
        compare_whole = start == 0 and not self._checked_rows
        for friend in self._friends:
            numbers = [name for name in friend.names if name in self._main.names and self._identifies_events(name)]
            for name in numbers:
                if not _are_equal(self._main.read(name, start, stop), friend.read(name, start, stop)):
                    raise FileError(
                        f"{self.path}: its friend {friend.path} has other events, or another order: {name!r} differs"
                    )
            shares_event_number = any(map(self._is_event_number, numbers))
            if compare_whole and not shares_event_number:
                for name, name_in_friend in _telling_columns(self._main, friend, self._event_id):
                    _refuse_if_reordered(self._main, name, friend, name_in_friend)
        self._checked_rows.add((start, stop))

    def _identifies_events(self, name: str) -> bool:
        return name in self._event_id or name in RUN_OR_BLOCK or self._is_event_number(name)

    def _is_event_number(self, name: str) -> bool:
        return name in self._event_id[-1:] or bool(EVENT_NUMBER.fullmatch(name))

    def number_type(self, name: str) -> NumberType | None:
        file, name_in_file = self._holders[name][0]
        return file.number_type(name_in_file)

    def generator_sum(self) -> float | None:
        return self._main.generator_sum()

    def generator_means(self, branch: str) -> np.ndarray | None:
        return self._main.generator_means(branch)

    def generated(self) -> float | None:
        return self._main.generated()

    def close(self) -> None:
        for file in (self._main, *self._friends):
            file.close()


def check_entries(path: str, entries: int, friend_path: str, friend_entries: int) -> None:
    """Raise an error unless a friend has one row for each event of its file."""
    if entries != friend_entries:
        raise FileError(f"{path} has {entries:,} events, but its friend {friend_path} has {friend_entries:,}")


def _telling_columns(main: EventFile, friend: EventFile, event_id: Sequence[str]) -> list[tuple[str, str]]:
    """Pairs of a column of the file and one of its friend that may hold the same numbers, and tell events apart."""
    pairs = []
    main_numbers = [name for name in main.names if name in event_id or EVENT_NUMBER.fullmatch(name)]
    for name_in_friend in filter(EVENT_NUMBER.fullmatch, friend.names):
        pairs += [(name, name_in_friend) for name in main_numbers]
    pairs += [(name, name) for name in friend.names if name in main.names]

    telling = []
    for name, name_in_friend in pairs:
        number_type = main.number_type(name)
        if number_type is None or number_type.dtype.itemsize < 4:  # flags and bytes tell nothing
            continue
        if _mostly_differ(_numbers(main, name, min(main.entries, ROWS_TO_JUDGE_A_COLUMN))):
            telling.append((name, name_in_friend))
        if len(telling) == COLUMNS_TO_COMPARE:
            break
    return telling


def _refuse_if_reordered(file: EventFile, name: str, friend: EventFile, name_in_friend: str) -> None:
    """Raise an error if two columns hold the same numbers in another order, which no correction of them would give."""
    if file.number_type(name) is None or friend.number_type(name_in_friend) is None:
        return
    ours = _numbers(file, name, file.entries)
    theirs = _numbers(friend, name_in_friend, friend.entries)
    if np.array_equal(ours, theirs, equal_nan=True) or not _mostly_differ(ours[:ROWS_TO_JUDGE_A_COLUMN]):
        return
    if np.array_equal(np.sort(ours), np.sort(theirs), equal_nan=True):
        raise FileError(
            f"{file.path}: its friend {friend.path} has the events in another order, as its column "
            f"{name_in_friend!r} shows; a friend is joined row by row, so write it in the order of the file"
        )


def _numbers(file: EventFile, name: str, rows: int) -> np.ndarray:
    """The numbers in the first rows of a column; of a list, the sum in each row, whatever the list's order."""
    column = file.read(name, 0, rows)
    if isinstance(column, np.ndarray):
        return column
    return ak.to_numpy(ak.sum(ak.sort(column, axis=1), axis=1))


def _mostly_differ(values: np.ndarray) -> bool:
    return len(np.unique(values)) > len(values) / 2


def _are_equal(first: Column, second: Column) -> bool:
    if isinstance(first, np.ndarray) and first.dtype == object:
        return np.array_equal(first, second)
    return ak.array_equal(first, second, equal_nan=True, dtype_exact=False, same_content_types=False)
