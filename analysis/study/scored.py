"""Scored events as arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from analysis.events.plan import NOMINAL
from analysis.study.tables import codes, matrix

DATA = -1
"""The process index of collision data."""


class Channel(NamedTuple):
    era: str
    category: str

    @property
    def name(self) -> str:
        return "_".join(filter(None, self)) or "inclusive"


@dataclass(frozen=True)
class Scored:
    """The events of one pass. `weights` holds "nominal", or variations such as "jes:up"."""

    event_id: NDArray[np.uint64]
    key: NDArray[np.uint64]
    process: NDArray[np.intp]
    scores: NDArray[np.float32]
    weights: dict[str, NDArray[np.float64]]

    def take(self, mask: NDArray[np.bool_]) -> "Scored":
        if mask.all():
            return self
        rows = np.flatnonzero(mask)
        weights = {name: weight[rows] for name, weight in self.weights.items()}
        return Scored(self.event_id[rows], self.key[rows], self.process[rows], self.scores[rows], weights)

    @property
    def weight(self) -> NDArray[np.float64]:
        return self.weights[NOMINAL]


@dataclass(frozen=True)
class Batch:
    """Some events of one dataset in one channel, and the same events under each variation that affects them."""

    nominal: Scored
    varied: Sequence[Scored] = ()

    @cached_property
    def partners(self) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """For each varied pass, the rows of the events that it shares with the nominal one: theirs, and its own."""
        return [np.intersect1d(self.nominal.key, each.key, return_indices=True)[1:] for each in self.varied]

    def passes(self) -> Iterator[Scored]:
        yield self.nominal
        yield from self.varied


def split_by_channel(
    tables: Sequence[pa.Table], era: str, processes: Sequence[str], channels: Sequence[Channel]
) -> dict[Channel, Batch]:
    """From the tables of one dataset's passes over the same entries, the nominal one first."""
    own = [channel for channel in channels if channel.era == era]
    passes = [(_scored(table, processes), codes(table["channel"], [c.category for c in own])) for table in tables]
    batches = {}
    for index, channel in enumerate(own):
        nominal, *varied = (events.take(category == index) for events, category in passes)
        batches[channel] = Batch(nominal, varied)
    return batches


def _scored(table: pa.Table, processes: Sequence[str]) -> Scored:
    weights = {
        name.partition(":")[2] or NOMINAL: table[name].to_numpy()
        for name in table.column_names
        if name.partition(":")[0] == "weight"
    }
    scores = matrix(table, [name for name in table.column_names if name.startswith("score_")])
    process = codes(table["process"], processes)
    return Scored(table["event_id"].to_numpy(), table["key"].to_numpy(), process, scores, weights)
