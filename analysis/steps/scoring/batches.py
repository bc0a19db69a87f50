"""Scored events as arrays, and what a variation changes in them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from analysis.config.regions import Channel
from analysis.steps.scoring.tables import codes, score_matrix

DATA = -1
"""The process index of collision data."""

Rows = NDArray[np.intp]


class Labels(NamedTuple):
    """What the indices in `Scored` stand for."""

    processes: Sequence[str]
    categories: Sequence[str]


@dataclass(frozen=True, eq=False)
class Scored:
    """Some events. `process` and `category` are indices; a category of -1 is none of those that are wanted."""

    event_id: NDArray[np.uint64]
    process: Rows
    category: Rows
    scores: NDArray[np.float32]
    weight: NDArray[np.float64]
    variable: NDArray[np.float64] | None = None
    """That of each event's own region; None if no region has one."""

    @classmethod
    def of(cls, table: pa.Table, labels: Labels) -> Self:
        """From a table of ScoreEvents."""
        scores = score_matrix(table)
        process, category = codes(table["process"], labels.processes), codes(table["channel"], labels.categories)
        variable = table["variable"].to_numpy() if "variable" in table.column_names else None
        return cls(table["event_id"].to_numpy(), process, category, scores, table["weight"].to_numpy(), variable)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*map(_arrays, parts), strict=True)))

    def __len__(self) -> int:
        return len(self.weight)

    def take(self, rows: Rows) -> Self:
        return type(self)(*(array.take(rows, axis=0) for array in _arrays(self)))


def _arrays(events: Scored) -> Iterable[NDArray]:
    return [array for array in vars(events).values() if array is not None]


@dataclass(frozen=True, eq=False)
class Varied:
    """Nominal events under one direction of an uncertainty.

    Attributes:
        weight: For each nominal event that keeps its scores and its channel, its weight now; 0 for all others.
        moved: The events that have other scores or another channel now, or that were not selected before.
        origin: The nominal row of each of those, or -1.
    """

    weight: NDArray[np.float64]
    moved: Scored
    origin: Rows

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """For nominal events that are joined in the same order."""
        starts = np.cumsum([0, *(len(part.weight) for part in parts[:-1])])
        origin = [np.where(p.origin < 0, -1, p.origin + start) for p, start in zip(parts, starts, strict=True)]
        moved = Scored.joined([part.moved for part in parts])
        return cls(np.concatenate([part.weight for part in parts]), moved, np.concatenate(origin))

    @classmethod
    def replaced(cls, nominal: Scored, others: Scored) -> Self:
        """All the nominal events go, and other ones come."""
        return cls(np.zeros(len(nominal)), others, np.full(len(others), -1))

    def within(self, rows: Rows, moved_rows: Rows) -> Self:
        """For some of the nominal events, with some of the moved ones."""
        origin = self.origin[moved_rows]
        if len(origin):
            position = np.full(len(self.weight) + 1, -1)  # the last one answers for an origin of -1
            position[rows] = np.arange(len(rows))
            origin = position[origin]
        return type(self)(self.weight[rows], self.moved.take(moved_rows), origin)

    def scaled(self, factor: float | NDArray, moved_factor: float | NDArray) -> Self:
        moved = replace(self.moved, weight=self.moved.weight * moved_factor)
        return type(self)(self.weight * factor, moved, self.origin)


class OnDemand(Mapping[str, Varied]):
    """Directions that are computed whenever they are asked for, so that memory does not grow with their number."""

    def __init__(self, names: Iterable[str], compute: Callable[[str], Varied]) -> None:
        self._names, self._compute = dict.fromkeys(names), compute

    def __getitem__(self, name: str) -> Varied:
        if name not in self._names:
            raise KeyError(name)
        return self._compute(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


@dataclass(frozen=True)
class Batch:
    """Some events of one dataset in one channel, and the same under each direction, such as "jes:up".

    `repeated` says that an earlier batch of the stream has brought these nominal events already. `rivals` holds the
    signal of other hypotheses, by their names: it only decides what is blinded.
    """

    nominal: Scored
    varied: Mapping[str, Varied] = field(default_factory=dict)
    repeated: bool = False
    rivals: Mapping[str, Scored] = field(default_factory=dict)

    def thinned(self, keeps: Callable[[NDArray[np.uint64]], NDArray[np.bool_]], factor: float) -> "Batch":
        """The events whose identity `keeps` accepts, with their weights times `factor`."""
        rows = np.flatnonzero(keeps(self.nominal.event_id))

        def thin(name: str) -> Varied:
            varied = self.varied[name]
            moved_rows = np.flatnonzero(keeps(varied.moved.event_id)) if len(varied.moved) else rows[:0]
            return varied.within(rows, moved_rows).scaled(factor, factor)

        nominal = self.nominal.take(rows)
        return Batch(replace(nominal, weight=factor * nominal.weight), OnDemand(self.varied, thin))


ChannelBatches = Mapping[Channel, Sequence[Batch]]


def batches_of(sample: ChannelBatches) -> Iterator[dict[Channel, Batch]]:
    """A stream with one direction after the other, in which each is read only once for all channels."""
    batches = [(channel, batch) for channel, own in sample.items() for batch in own]
    yield from ({channel: Batch(batch.nominal)} for channel, batch in batches)
    for name in dict.fromkeys(name for _, batch in batches for name in batch.varied):
        for channel, batch in batches:
            if name in batch.varied:
                yield {channel: Batch(batch.nominal, {name: batch.varied[name]}, repeated=True)}
