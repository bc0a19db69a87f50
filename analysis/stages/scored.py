"""Scored events as the later stages read them: all of them a chunk at a time, or a bounded sample at once."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from analysis.binning.merging import MIN_EFFECTIVE_EVENTS
from analysis.config import Analysis
from analysis.errors import AnalysisError
from analysis.records import Stored
from analysis.records.events import Counts, SampleRecord, add_counts
from analysis.study.clustering import ChannelBatches
from analysis.study.scored import Batch, Channel, split_by_channel
from analysis.study.tables import count_events, draw_sample, sampling_fractions

Passes = Mapping[str, Stored[pa.Table]]
"""The same entries under each variation, the nominal one first."""


@dataclass(frozen=True)
class ScoredDataset:
    """`counts` is None for collision data."""

    era: str
    counts: Counts | None
    chunks: Sequence[Passes]


@dataclass(frozen=True)
class ScoredDatasets:
    processes: list[str]
    datasets: Mapping[str, ScoredDataset]

    @cached_property
    def channels(self) -> list[Channel]:
        """Those with simulated events, in the order of the eras."""
        eras = [each.era for each in self.datasets.values()]
        found = {Channel(each.era, row[0]) for each in self.datasets.values() for row in each.counts or ()}
        return sorted(found, key=lambda channel: (eras.index(channel.era), channel.category))

    def stream(self) -> Iterator[dict[Channel, Batch]]:
        """All events, a chunk at a time."""
        for name, dataset in self.datasets.items():
            for chunk in dataset.chunks:
                tables = [each.load() for each in chunk.values()]
                for category, _ in count_events(tables[0]) if dataset.counts is None else ():
                    if (channel := Channel(dataset.era, category)) not in self.channels:
                        raise AnalysisError(
                            f"dataset {name!r}: channel {channel.name!r} has data but no simulated event"
                        )
                yield split_by_channel(tables, dataset.era, self.processes, self.channels)


@dataclass(frozen=True)
class ScoreSample:
    """The bounded sample of simulated events that bins are fitted on."""

    record: SampleRecord
    batches: ChannelBatches


def read_sample(config: Analysis, record: SampleRecord, datasets: Mapping[str, Passes]) -> ScoreSample:
    """Read a stored sample whole.

    Args:
        config: The analysis, for the order of its processes and the eras of its datasets.
        record: What `sample_scores` says of the sample.
        datasets: Its tables.
    """
    batches: dict[Channel, list[Batch]] = {Channel(*channel): [] for channel in record.channels}
    for name, passes in datasets.items():
        tables, era = [each.load() for each in passes.values()], config.sources[name].era
        for channel, batch in split_by_channel(tables, era, list(config.processes), list(batches)).items():
            batches[channel].append(batch)
    return ScoreSample(record, batches)


def sample_scores(config: Analysis, events: ScoredDatasets) -> tuple[SampleRecord, Iterator[tuple[str, str, pa.Table]]]:
    """Draw the sample. Gives its record, and then one by one each dataset, variation and table.

    Args:
        config: The processes and the `binning` section.
        events: The simulated events.
    """
    _require_background(config, events)
    counts = add_counts(each.counts or [] for each in events.datasets.values())
    fractions = sampling_fractions(counts, config.binning.max_events)

    def tables() -> Iterator[tuple[str, str, pa.Table]]:
        for name, dataset in events.datasets.items():
            for variation in dataset.chunks[0]:
                chunks = (chunk[variation].load() for chunk in dataset.chunks)
                parts = [draw_sample(each, fractions, f"bin sample {config.binning.seed}") for each in chunks]
                yield name, variation, pa.concat_tables(parts).sort_by("event_id")

    columns = next(iter(next(iter(events.datasets.values())).chunks[0].values())).load().column_names
    classes = [name.removeprefix("score_") for name in columns if name.startswith("score_")]
    whole = counts.total() <= config.binning.max_events
    return SampleRecord(counts.total(), whole, list(events.channels), classes), tables()


def _require_background(config: Analysis, events: ScoredDatasets) -> None:
    """No merging can save a channel with next to no simulated background: its limit would be far too good."""
    background: Counter[Channel] = Counter()
    for dataset in events.datasets.values():
        for category, process, count in dataset.counts or ():
            background[Channel(dataset.era, category)] += 0 if config.processes[process].signal else count
    for channel, count in background.items():
        if count < MIN_EFFECTIVE_EVENTS:
            raise AnalysisError(
                f"{config.path}: channel {channel.name!r} has {count} simulated background events, and a "
                f"fit needs {MIN_EFFECTIVE_EVENTS}; join it with another, loosen the selection or add simulation"
            )
