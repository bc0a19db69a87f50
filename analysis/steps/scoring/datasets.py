"""Scored events as the later steps read them: all of them a chunk at a time, or a bounded sample at once."""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from analysis.classifiers.hypothesis_scores import ScoreView
from analysis.errors import AnalysisError
from analysis.events.variations import Variation
from analysis.records import Stored
from analysis.records.events import Counts, Rescaling, SampleRecord, SimulatedCounts
from analysis.steps.scoring.batches import (
    Batch,
    Channel,
    ChannelBatches,
    Labels,
    OnDemand,
    Rows,
    Scored,
    Varied,
    batches_of,
)
from analysis.steps.scoring.stored_variations import unpack
from analysis.steps.scoring.tables import count_events, score_names
from analysis.systematics import SampleDirections


@dataclass(frozen=True)
class ScoredChunk:
    """One scored chunk: the table of its nominal events, and the packed table of each uncertainty."""

    nominal: Stored[pa.Table]
    varied: Mapping[str, Stored[pa.Table]] = field(default_factory=dict)


@dataclass(frozen=True)
class ScoredDataset:
    """The scored chunks of one dataset, with all that is needed to read them.

    Attributes:
        counts: Its events by category and process; None for collision data.
        directions: The uncertainty of each direction.
        rescaling: The factor on the weights of those directions that must keep a yield.
        process_rescaling: For some of them, a further factor on each process.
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
    process_rescaling: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    def factors_in(self, direction: str, processes: Sequence[str]) -> NDArray[np.float64]:
        """Return the whole factor on the weights of each of these processes in one direction."""
        of_process = self.process_rescaling.get(direction, {})
        factors = np.array([of_process.get(process, 1.0) for process in processes])
        return self.rescaling.get(direction, 1.0) * factors


@dataclass(frozen=True)
class StoredDataset:
    """One dataset as the scoring has left it, with the variations of which its chunks have tables."""

    name: str
    era: str
    chunks: Sequence[ScoredChunk]
    variations: Mapping[str, Variation]
    samples: SampleDirections

    def completed(self, counts: SimulatedCounts, rescaling: Rescaling | None) -> ScoredDataset:
        """Return the dataset with what only all chunks together tell: its counts, and the factors that keep a yield."""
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
            process_rescaling=rescaling.of_processes.get(self.name, {}) if rescaling else {},
        )


@dataclass(frozen=True)
class ScoredDatasets:
    """The scored events of several datasets.

    Under one of several hypotheses, `view` gives its scores, and `rivals` the signal datasets of each other one.
    `abcd_categories` are channels in every era, even without simulated events.
    """

    processes: list[str]
    datasets: Mapping[str, ScoredDataset]
    view: ScoreView | None = None
    rivals: Mapping[str, Mapping[str, ScoredDataset]] = field(default_factory=dict)
    abcd_categories: Sequence[str] = ()

    @property
    def classes(self) -> list[str]:
        """The names of the scores."""
        if self.view:
            return self.view.classes
        any_dataset = next(iter(self.datasets.values()))
        return score_names(any_dataset.chunks[0].nominal.load())

    @functools.cached_property
    def channels(self) -> list[Channel]:
        """The channels with a prediction, in the order of the eras."""
        eras = [dataset.era for dataset in self.datasets.values()]
        channels = set()
        for dataset in self.datasets.values():
            for category, _, _ in dataset.counts or ():
                channels.add(Channel(dataset.era, category))
            channels.update(Channel(dataset.era, category) for category in self.abcd_categories)
        return sorted(channels, key=lambda channel: (eras.index(channel.era), channel.category))

    def labels(self, dataset: ScoredDataset) -> Labels:
        """Return the names by which the processes and categories of a dataset's events are numbered."""
        categories = [channel.category for channel in self.channels if channel.era == dataset.era]
        return Labels(self.processes, categories)

    def stream(self, varied: bool = True) -> Iterator[dict[Channel, Batch]]:
        """Yield all events, a chunk and a direction at a time; or without `varied`, only the nominal ones."""
        for name, dataset in self.datasets.items():
            for chunk in dataset.chunks:
                of_chunk = {}
                for channel, batch in self._batches(name, [chunk], in_order_of_id=False).items():
                    of_chunk[channel] = [batch if varied else Batch(batch.nominal)]
                yield from batches_of(of_chunk)
        for hypothesis in self.rivals:
            yield from self._stream_of_rival(hypothesis)

    def nominal_stream(self, channels: Collection[Channel]) -> Iterator[dict[Channel, Batch]]:
        """Yield the nominal events of only these channels, a chunk at a time."""
        for batches in self.stream(varied=False):
            yield {channel: batch for channel, batch in batches.items() if channel in channels}

    def _stream_of_rival(self, hypothesis: str) -> Iterator[dict[Channel, Batch]]:
        """Yield the signal of another hypothesis, as the `rivals` of batches that have no events themselves."""
        rival = replace(self, datasets=self.rivals[hypothesis], rivals={})
        for batches in rival.nominal_stream(self.channels):
            as_rivals = {}
            for channel, batch in batches.items():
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
        """Return the events of some chunks of one dataset, by channel."""
        dataset = self.datasets[name]
        labels = self.labels(dataset)
        parts = [Scored.of(self._nominal(name, chunk), labels) for chunk in chunks]
        nominal = self._viewed(Scored.joined(parts))
        order = np.argsort(nominal.event_id, kind="stable") if in_order_of_id else np.arange(len(nominal))

        # A stream asks for a direction in all channels, and then for the next: remembering the last one is enough.
        @functools.lru_cache(maxsize=1)
        def load_tables(uncertainty: str) -> list[pa.Table]:
            return [chunk.varied[uncertainty].load() for chunk in chunks]

        @functools.lru_cache(maxsize=1)
        def read_direction(direction: str) -> Varied:
            tables = load_tables(dataset.directions[direction])
            varied_parts = [unpack(table, direction, part, labels) for table, part in zip(tables, parts, strict=True)]
            varied = Varied.joined(varied_parts)
            varied = replace(varied, moved=self._viewed(varied.moved))
            factors = dataset.factors_in(direction, self.processes)
            if (factors == 1).all():
                return varied
            return varied.scaled(factors[nominal.process], factors[varied.moved.process])

        batches = {}
        for index, category in enumerate(labels.categories):
            rows = order[nominal.category[order] == index]
            batches[Channel(dataset.era, category)] = _batch_of_category(dataset, nominal, index, rows, read_direction)
        return batches

    def _viewed(self, events: Scored) -> Scored:
        """Return the events with the scores of the hypothesis, if there is one."""
        return replace(events, scores=self.view(events.scores)) if self.view else events

    def _nominal(self, name: str, chunk: ScoredChunk) -> pa.Table:
        """Load a chunk's nominal events, and refuse collisions in a channel that has no simulated event."""
        table = chunk.nominal.load()
        dataset = self.datasets[name]
        if dataset.counts is None:  # collisions
            for category, _ in count_events(table):
                channel = Channel(dataset.era, category)
                if channel not in self.channels:
                    raise AnalysisError(f"dataset {name!r}: channel {channel.name!r} has data but no simulated event")
        return table


def _batch_of_category(
    dataset: ScoredDataset, nominal: Scored, category: int, rows: Rows, read_direction: Callable[[str], Varied]
) -> Batch:
    """Return the batch of one category, whose events are these `rows` of `nominal`.

    `read_direction` gives a direction for all of `nominal`, and is called only when the batch is asked for it.
    """
    events = nominal.take(rows)
    no_events = nominal.take(rows[:0])
    if dataset.stands_for:  # an alternative sample, whose events count only in its directions
        added = Varied.replaced(no_events, events)
        return Batch(no_events, dict.fromkeys(dataset.stands_for, added))

    def events_under(direction: str) -> Varied:
        if direction in dataset.replaced_in:
            return Varied.replaced(events, no_events)
        varied = read_direction(direction)
        moved_rows = np.flatnonzero(varied.moved.category == category)
        return varied.within(rows, moved_rows)

    return Batch(events, OnDemand([*dataset.directions, *dataset.replaced_in], events_under))


@dataclass(frozen=True)
class ScoreSample:
    """The bounded sample of simulated events that bins are fitted on."""

    record: SampleRecord
    batches: ChannelBatches

    @classmethod
    def of(cls, record: SampleRecord, events: ScoredDatasets, sampled: Mapping[str, ScoredChunk]) -> "ScoreSample":
        """Return the sample: the `sampled` chunk of each dataset, or all `events` if they are few enough."""
        if not record.whole:
            datasets = {name: replace(dataset, chunks=[sampled[name]]) for name, dataset in events.datasets.items()}
            events = replace(events, datasets=datasets)
        return cls(record, events.whole())
