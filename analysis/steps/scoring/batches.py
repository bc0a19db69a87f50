"""Scored events as arrays, and what a variation changes in them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from analysis.config.regions import Channel
from analysis.steps.scoring.tables import codes, score_matrix, term_matrix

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
    """For each event, the variable that its region is binned in; None if no region has one."""
    terms: NDArray[np.float32] | None = None
    """In a dataset with a polynomial, each event's coefficient of each term. `weight` holds the first already."""

    @classmethod
    def of(cls, table: pa.Table, labels: Labels) -> Self:
        """Return the events of a table from `score_events`, with processes and categories numbered by `labels`."""
        variable = None
        if "variable" in table.column_names:
            variable = table["variable"].to_numpy()
        return cls(
            event_id=table["event_id"].to_numpy(),
            process=codes(table["process"], labels.processes),
            category=codes(table["channel"], labels.categories),
            scores=score_matrix(table),
            weight=table["weight"].to_numpy(),
            variable=variable,
            terms=term_matrix(table) if "terms" in table.column_names else None,
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return the events of all parts, which are of one dataset, one part after the other."""
        filled = [part for part in parts if len(part)] or parts[:1]  # an empty one does not know how many terms it has
        if len(filled) == 1:
            return filled[0]
        arrays = {}
        for name in filled[0]._arrays():
            arrays[name] = np.concatenate([getattr(part, name) for part in filled])
        return cls(**arrays)

    def __len__(self) -> int:
        return len(self.weight)

    def take(self, rows: Rows) -> Self:
        """Return the events in these rows."""
        arrays = {name: array.take(rows, axis=0) for name, array in self._arrays().items()}
        return type(self)(**arrays)

    def _arrays(self) -> dict[str, NDArray]:
        """Return the fields that are not None, by name."""
        return {name: array for name, array in vars(self).items() if array is not None}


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
        """Return the parts as one, for nominal events that are joined in the same order."""
        origins = []
        first_row = 0
        for part in parts:
            origins.append(np.where(part.origin < 0, -1, part.origin + first_row))
            first_row += len(part.weight)
        weight = np.concatenate([part.weight for part in parts])
        moved = Scored.joined([part.moved for part in parts])
        return cls(weight, moved, np.concatenate(origins))

    @classmethod
    def replaced(cls, nominal: Scored, others: Scored) -> Self:
        """Return the direction in which all nominal events go, and `others` come."""
        return cls(np.zeros(len(nominal)), others, np.full(len(others), -1))

    def within(self, rows: Rows, moved_rows: Rows) -> Self:
        """Return the direction for only these `rows` of the nominal events and these `moved_rows` of the moved ones."""
        origin = self.origin[moved_rows]
        if len(origin):
            position = np.full(len(self.weight) + 1, -1)  # the last one answers for an origin of -1
            position[rows] = np.arange(len(rows))
            origin = position[origin]
        return type(self)(self.weight[rows], self.moved.take(moved_rows), origin)

    def scaled(self, factor: float | NDArray, moved_factor: float | NDArray) -> Self:
        """Return the direction with one factor on the weights of the events that stay, and one on those that move."""
        moved = replace(self.moved, weight=self.moved.weight * moved_factor)
        return type(self)(self.weight * factor, moved, self.origin)


class OnDemand(Mapping[str, Varied]):
    """Directions that are computed whenever they are asked for, so that memory does not grow with their number."""

    def __init__(self, names: Iterable[str], compute: Callable[[str], Varied]) -> None:
        self._names = dict.fromkeys(names)  # a set that keeps its order
        self._compute = compute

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
        """Return the events whose number `keeps` accepts, with their weights times `factor`."""
        rows = np.flatnonzero(keeps(self.nominal.event_id))

        def thin(name: str) -> Varied:
            varied = self.varied[name]
            moved_rows = np.empty(0, np.intp)
            if len(varied.moved):
                moved_rows = np.flatnonzero(keeps(varied.moved.event_id))
            return varied.within(rows, moved_rows).scaled(factor, factor)

        nominal = self.nominal.take(rows)
        nominal = replace(nominal, weight=factor * nominal.weight)
        return Batch(nominal, OnDemand(self.varied, thin))


ChannelBatches = Mapping[Channel, Sequence[Batch]]


def direction_names(sample: ChannelBatches) -> list[str]:
    """Return the name of every direction that any batch of the sample has, in the order in which they first come."""
    names: dict[str, None] = {}
    for batches in sample.values():
        for batch in batches:
            names |= dict.fromkeys(batch.varied)
    return list(names)


def batches_of(sample: ChannelBatches) -> Iterator[dict[Channel, Batch]]:
    """Yield the nominal events and then one direction after the other, so that each is read once for all channels."""
    for channel, batches in sample.items():
        for batch in batches:
            yield {channel: Batch(batch.nominal)}
    for name in direction_names(sample):
        for channel, batches in sample.items():
            for batch in batches:
                if name in batch.varied:
                    yield {channel: Batch(batch.nominal, {name: batch.varied[name]}, repeated=True)}
