"""The bounded sample of scored events that bins are fitted on."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from analysis.config import Analysis
from analysis.config.regions import region_of
from analysis.events.random_numbers import uniform
from analysis.records.events import SampleRecord, add_counts
from analysis.steps.likelihood.search import require_background_events
from analysis.steps.scoring.batches import Channel, Labels, Rows, Scored, Varied
from analysis.steps.scoring.datasets import ScoredDatasets
from analysis.steps.scoring.stored_variations import pack, packed_table, unpack
from analysis.steps.scoring.tables import draw_sample, sampling_fractions


class ScoreSampler:
    """Thins the large groups of events by a hash of their identity, alike in every variation.

    Args:
        config: The processes and the `binning` section.
        simulation: All simulated events.
    """

    def __init__(self, config: Analysis, simulation: ScoredDatasets) -> None:
        _require_background(config, simulation)
        self.simulation, self.purpose = simulation, f"bin sample {config.binning.seed}"
        self.counts = add_counts(each.counts or [] for each in simulation.datasets.values())
        self.fractions = sampling_fractions(self.counts, config.binning.max_events)
        self.is_whole = self.counts.total() <= config.binning.max_events

    def record(self) -> SampleRecord:
        return SampleRecord(self.counts.total(), self.is_whole, self.simulation.classes)

    def nominal(self, name: str) -> pa.Table:
        """The sample of one dataset."""
        chunks = self.simulation.datasets[name].chunks
        return pa.concat_tables([draw_sample(each.nominal.load(), self.fractions, self.purpose) for each in chunks])

    def varied(self, name: str, uncertainty: str) -> pa.Table:
        """The same under one uncertainty. It is empty if the sample is whole: the chunks then serve as they are."""
        if self.is_whole:
            return packed_table([])
        dataset = self.simulation.datasets[name]
        labels = self.simulation.labels(dataset)
        nominal_parts: list[Scored] = []
        parts: dict[str, list[Varied]] = {each: [] for each, own in dataset.directions.items() if own == uncertainty}
        for chunk in dataset.chunks:
            nominal, table = chunk.nominal.load(), chunk.varied[uncertainty].load()
            nominal_parts.append(Scored.of(draw_sample(nominal, self.fractions, self.purpose), labels))
            for direction, thinned in zip(
                parts, self._thin(Scored.of(nominal, labels), table, parts, labels), strict=True
            ):
                parts[direction].append(thinned)
        sample = Scored.joined(nominal_parts)
        return packed_table(pack(direction, Varied.joined(each), sample, labels) for direction, each in parts.items())

    def _thin(self, nominal: Scored, table: pa.Table, directions: Iterable[str], labels: Labels) -> Iterator[Varied]:
        rows, fraction = self._kept(nominal, labels)
        for direction in directions:
            varied = unpack(table, direction, nominal, labels)
            moved_rows, moved_fraction = self._kept(varied.moved, labels)
            kept = varied.within(rows, moved_rows)
            moved = replace(kept.moved, weight=kept.moved.weight / moved_fraction)
            yield Varied(kept.weight / fraction, moved, kept.origin)

    def _kept(self, events: Scored, labels: Labels) -> tuple[Rows, np.ndarray]:
        groups = [[self.fractions.get((c, p), 1.0) for p in labels.processes] for c in labels.categories]
        fraction = np.array([*groups, np.zeros(len(labels.processes))])[events.category, events.process]
        rows = np.flatnonzero(uniform(events.event_id, self.purpose) < fraction)
        return rows, fraction[rows]


def _require_background(config: Analysis, events: ScoredDatasets) -> None:
    background: Counter[Channel] = Counter()
    for dataset in events.datasets.values():
        for category, process, count in dataset.counts or ():
            background[Channel(dataset.era, category)] += 0 if config.processes[process].signal else count
    for channel, count in background.items():
        if not region_of(config.regions, channel.category).histograms:
            require_background_events(config, channel, count)
