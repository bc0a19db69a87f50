"""Scored events as the later steps read them: all of them a chunk at a time, or a bounded sample at once."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from analysis.classifiers.hypothesis_scores import ScoreView
from analysis.errors import AnalysisError
from analysis.events.variations import Variation
from analysis.records import Stored
from analysis.records.events import Counts, Rescaling, SampleRecord, SimulatedCounts
from analysis.steps.scoring.batches import Batch, Channel, ChannelBatches, Labels, OnDemand, Scored, Varied, batches_of
from analysis.steps.scoring.stored_variations import unpack
from analysis.steps.scoring.tables import count_events
from analysis.systematics import SampleDirections


@dataclass(frozen=True)
class ScoredChunk:
    """The table of its nominal events, and the packed one of each uncertainty."""

    nominal: Stored[pa.Table]
    varied: Mapping[str, Stored[pa.Table]] = field(default_factory=dict)


@dataclass(frozen=True)
class ScoredDataset:
    """One dataset.

    Attributes:
        counts: Its events by channel and process; None for collision data.
        directions: The uncertainty of each direction.
        rescaling: The factor on the weights of those directions that must keep a yield.
        stands_for: For an alternative sample, which has no nominal events, the directions that it is.
        replaced_in: The directions in which an alternative sample takes its place.
    """

    era: str
    counts: Counts | None
    chunks: Sequence[ScoredChunk]
    directions: Mapping[str, str] = field(default_factory=dict)
    rescaling: Mapping[str, float] = field(default_factory=dict)
    stands_for: Sequence[str] = ()
    replaced_in: Sequence[str] = ()


@dataclass(frozen=True)
class StoredDataset:
    """One dataset as the scoring has left it, with the variations of which its chunks have tables."""

    name: str
    era: str
    chunks: Sequence[ScoredChunk]
    variations: Mapping[str, Variation]
    samples: SampleDirections

    def completed(self, counts: SimulatedCounts, rescaling: Rescaling | None) -> ScoredDataset:
        """Return it with what only all chunks together tell: its counts, and the factors that keep a yield."""
        directions: dict[str, str] = {}
        for uncertainty, variation in self.variations.items():
            directions |= dict.fromkeys(variation.directions, uncertainty)
        return ScoredDataset(
            era=self.era,
            counts=counts.counts.get(self.name),
            chunks=self.chunks,
            directions=directions,
            rescaling=rescaling.factors.get(self.name, {}) if rescaling else {},
            stands_for=self.samples.stands_for,
            replaced_in=self.samples.replaced_in,
        )


@dataclass(frozen=True)
class ScoredDatasets:
    """Under one of several hypotheses, `view` gives its scores, and `rivals` the signal datasets of each other one."""

    processes: list[str]
    datasets: Mapping[str, ScoredDataset]
    view: ScoreView | None = None
    rivals: Mapping[str, Mapping[str, ScoredDataset]] = field(default_factory=dict)

    @property
    def classes(self) -> list[str]:
        """The names of the scores."""
        if self.view:
            return self.view.classes
        columns = next(iter(self.datasets.values())).chunks[0].nominal.load().column_names
        return [name.removeprefix("score_") for name in columns if name.startswith("score_")]

    @functools.cached_property
    def channels(self) -> list[Channel]:
        """The channels with simulated events, in the order of the eras."""
        eras = [dataset.era for dataset in self.datasets.values()]
        found = set()
        for dataset in self.datasets.values():
            for category, _, _ in dataset.counts or ():
                found.add(Channel(dataset.era, category))
        return sorted(found, key=lambda channel: (eras.index(channel.era), channel.category))

    def labels(self, dataset: ScoredDataset) -> Labels:
        """Return the names by which the processes and categories of a dataset's events are numbered."""
        return Labels(self.processes, [channel.category for channel in self.channels if channel.era == dataset.era])

    def stream(self, varied: bool = True) -> Iterator[dict[Channel, Batch]]:
        """Yield all events, a chunk and a direction at a time; or without `varied`, only the nominal ones."""
        for name, dataset in self.datasets.items():
            for chunk in dataset.chunks:
                batches = self._batches(name, [chunk], in_order_of_id=False)
                if not varied:
                    batches = {channel: Batch(batch.nominal) for channel, batch in batches.items()}
                yield from batches_of({channel: [batch] for channel, batch in batches.items()})
        for hypothesis, datasets in self.rivals.items():
            for batches in replace(self, datasets=datasets, rivals={}).stream(varied=False):
                as_rivals = {}
                for channel, batch in batches.items():
                    if channel in self.channels:
                        no_events = batch.nominal.take(np.arange(0))
                        as_rivals[channel] = Batch(no_events, rivals={hypothesis: batch.nominal})
                yield as_rivals

    def whole(self) -> ChannelBatches:
        """Return all nominal events, in an order that the chunks do not change. Directions are read on demand."""
        sample: dict[Channel, list[Batch]] = {channel: [] for channel in self.channels}
        for name, dataset in self.datasets.items():
            for channel, batch in self._batches(name, dataset.chunks, in_order_of_id=True).items():
                sample[channel].append(batch)
        return sample

    def _batches(self, name: str, chunks: Sequence[ScoredChunk], in_order_of_id: bool) -> dict[Channel, Batch]:
        """The events of some chunks of one dataset, by channel."""
        dataset = self.datasets[name]
        labels = self.labels(dataset)
        parts = [Scored.of(self._nominal(name, chunk), labels) for chunk in chunks]
        nominal = self._viewed(Scored.joined(parts))
        order = np.argsort(nominal.event_id, kind="stable") if in_order_of_id else np.arange(len(nominal))
        rows = [order[nominal.category[order] == index] for index in range(len(labels.categories))]

        @functools.lru_cache(maxsize=1)
        def tables(uncertainty: str) -> list[pa.Table]:
            return [chunk.varied[uncertainty].load() for chunk in chunks]

        @functools.lru_cache(maxsize=1)
        def unpacked(direction: str) -> Varied:
            pairs = zip(tables(dataset.directions[direction]), parts, strict=True)
            varied = Varied.joined([unpack(table, direction, part, labels) for table, part in pairs])
            varied = replace(varied, moved=self._viewed(varied.moved))
            factor = dataset.rescaling.get(direction, 1.0)
            return varied if factor == 1 else varied.scaled(factor, factor)

        def in_channel(index: int) -> Batch:
            events = nominal.take(rows[index])
            none = nominal.take(rows[index][:0])
            if dataset.stands_for:
                return Batch(none, dict.fromkeys(dataset.stands_for, Varied.replaced(none, events)))

            def under(direction: str) -> Varied:
                if direction in dataset.replaced_in:
                    return Varied.replaced(events, none)
                varied = unpacked(direction)
                return varied.within(rows[index], np.flatnonzero(varied.moved.category == index))

            return Batch(events, OnDemand([*dataset.directions, *dataset.replaced_in], under))

        return {Channel(dataset.era, category): in_channel(index) for index, category in enumerate(labels.categories)}

    def _viewed(self, events: Scored) -> Scored:
        return replace(events, scores=self.view(events.scores)) if self.view else events

    def _nominal(self, name: str, chunk: ScoredChunk) -> pa.Table:
        table = chunk.nominal.load()
        dataset = self.datasets[name]
        if dataset.counts is None:  # collisions
            for category, _ in count_events(table):
                channel = Channel(dataset.era, category)
                if channel not in self.channels:
                    raise AnalysisError(f"dataset {name!r}: channel {channel.name!r} has data but no simulated event")
        return table


@dataclass(frozen=True)
class ScoreSample:
    """The bounded sample of simulated events that bins are fitted on."""

    record: SampleRecord
    batches: ChannelBatches

    @classmethod
    def of(cls, record: SampleRecord, events: ScoredDatasets, sampled: Mapping[str, ScoredChunk]) -> "ScoreSample":
        """Read the sample: the `sampled` chunk of each dataset, or all `events` if they are few enough."""
        if not record.whole:
            datasets = {name: replace(dataset, chunks=[sampled[name]]) for name, dataset in events.datasets.items()}
            events = replace(events, datasets=datasets)
        return cls(record, events.whole())
