"""Friend trees: further columns of the same events, in another tree or file."""

from collections.abc import Sequence

import awkward as ak
import numpy as np

from analysis.events.readers.event_file import Column, EventFile, FileError, NumberType

# A friend that repeats these shows whether its rows are in the same order.
EVENT_NUMBERS = ("event", "eventNumber")


class WithFriends(EventFile):
    """A file and its friends as one table. A column that several of them hold must be the same in all.

    Args:
        main: The file, which alone says what the generator made.
        friends: Each friend, with the prefix that its columns get.
    """

    def __init__(self, main: EventFile, friends: Sequence[tuple[EventFile, str]]) -> None:
        self.path, self.format, self.entries = main.path, main.format, main.entries
        self._main, self._friends = main, friends
        self._holders = {name: [(main, name)] for name in main.names}
        for friend, prefix in friends:
            check_entries(main.path, main.entries, friend.path, friend.entries)
            for name in friend.names:
                self._holders.setdefault(prefix + name, []).append((friend, name))
        self.names = self._holders.keys()
        self._in_order: set[tuple[int, int]] = set()

    def _read(self, name: str, start: int, stop: int) -> Column:
        self._check_order(start, stop)
        (file, own_name), *others = self._holders[name]
        column = file.read(own_name, start, stop)
        for other, other_name in others:
            if not _same(column, other.read(other_name, start, stop)):
                raise FileError(
                    f"{file.path} and its friend {other.path} both have a column {name!r}, with other values; "
                    "if that is meant, give the friend a 'prefix'"
                )
        return column

    def _check_order(self, start: int, stop: int) -> None:
        if (start, stop) in self._in_order:
            return
        for friend, _ in self._friends:
            for name in (name for name in EVENT_NUMBERS if name in friend.names and name in self._main.names):
                if not _same(self._main.read(name, start, stop), friend.read(name, start, stop)):
                    raise FileError(
                        f"{self.path}: its friend {friend.path} has other events, or another order: {name!r} differs"
                    )
        self._in_order.add((start, stop))

    def number_type(self, name: str) -> NumberType | None:
        file, own_name = self._holders[name][0]
        return file.number_type(own_name)

    def generator_sum(self) -> float | None:
        return self._main.generator_sum()

    def generator_means(self, branch: str) -> np.ndarray | None:
        return self._main.generator_means(branch)

    def generated(self) -> float | None:
        return self._main.generated()

    def close(self) -> None:
        for file in (self._main, *(friend for friend, _ in self._friends)):
            file.close()


def check_entries(path: str, entries: int, friend_path: str, friend_entries: int) -> None:
    """Refuse a friend that has not one row for each event of its file.

    Args:
        path: The file.
        entries: Its rows.
        friend_path: The friend's file.
        friend_entries: The friend's rows.
    """
    if entries != friend_entries:
        raise FileError(f"{path} has {entries:,} events, but its friend {friend_path} has {friend_entries:,}")


def _same(first: Column, second: Column) -> bool:
    if isinstance(first, np.ndarray) and first.dtype == object:
        return np.array_equal(first, second)
    return ak.array_equal(first, second, equal_nan=True, dtype_exact=False, same_content_types=False)
