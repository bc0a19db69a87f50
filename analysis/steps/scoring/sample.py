"""The bounded sample of scored events that bins are fitted on."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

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


class _Kept(NamedTuple):
    """The rows of the events that are in the sample, and the probability with which each was kept."""

    rows: Rows
    fraction: np.ndarray


class ScoreSampler:
    """Draws the sample. It thins the large strata by a hash of each event's number, alike in every variation.

    Args:
        config: The processes and the `binning` section.
        simulation: All simulated events.
    """

    def __init__(self, config: Analysis, simulation: ScoredDatasets) -> None:
        _require_background(config, simulation)
        self.simulation = simulation
        self.purpose = f"bin sample {config.binning.seed}"
        self.counts = add_counts(dataset.counts or [] for dataset in simulation.datasets.values())
        self.fractions = sampling_fractions(self.counts, config.binning.max_events)
        self.is_whole = self.counts.total() <= config.binning.max_events

    def record(self) -> SampleRecord:
        """Return how many simulated events there are, whether the sample has them all, and the names of the scores."""
        return SampleRecord(self.counts.total(), self.is_whole, self.simulation.classes)

    def nominal(self, name: str) -> pa.Table:
        """Return the nominal events of one dataset that are in the sample."""
        parts = []
        for chunk in self.simulation.datasets[name].chunks:
            parts.append(draw_sample(chunk.nominal.load(), self.fractions, self.purpose))
        return pa.concat_tables(parts)

    def varied(self, name: str, uncertainty: str) -> pa.Table:
        """Return the packed table of one dataset's sample under one uncertainty.

        It is empty if the sample is whole: the chunks then serve as they are.
        """
        if self.is_whole:
            return packed_table([])
        dataset = self.simulation.datasets[name]
        labels = self.simulation.labels(dataset)
        directions = [direction for direction in dataset.directions if dataset.directions[direction] == uncertainty]

        nominal_parts = []
        varied_parts: dict[str, list[Varied]] = {direction: [] for direction in directions}
        for chunk in dataset.chunks:
            nominal_table = chunk.nominal.load()
            sampled_table = draw_sample(nominal_table, self.fractions, self.purpose)
            nominal_parts.append(Scored.of(sampled_table, labels))

            nominal = Scored.of(nominal_table, labels)
            kept = self._kept(nominal, labels)
            varied_table = chunk.varied[uncertainty].load()
            for direction in directions:
                varied = unpack(varied_table, direction, nominal, labels)
                varied_parts[direction].append(_thinned(varied, kept, self._kept(varied.moved, labels)))

        sample = Scored.joined(nominal_parts)
        rows = [pack(direction, Varied.joined(parts), sample, labels) for direction, parts in varied_parts.items()]
        return packed_table(rows)

    def _kept(self, events: Scored, labels: Labels) -> _Kept:
        """Choose among events in arrays as `draw_sample` does among those in a table."""
        # The last row stays 0. It answers for a category of -1.
        fraction_of_stratum = np.zeros((len(labels.categories) + 1, len(labels.processes)))
        for row, category in enumerate(labels.categories):
            fraction_of_stratum[row] = [self.fractions.get((category, process), 1.0) for process in labels.processes]
        fraction = fraction_of_stratum[events.category, events.process]
        rows = np.flatnonzero(uniform(events.event_id, self.purpose) < fraction)
        return _Kept(rows, fraction[rows])


def _thinned(varied: Varied, kept_nominal: _Kept, kept_moved: _Kept) -> Varied:
    """Return a direction with only the kept events, each weighted up for those that it stands for."""
    kept = varied.within(kept_nominal.rows, kept_moved.rows)
    moved = replace(kept.moved, weight=kept.moved.weight / kept_moved.fraction)
    return Varied(kept.weight / kept_nominal.fraction, moved, kept.origin)


def _require_background(config: Analysis, events: ScoredDatasets) -> None:
    """Refuse a channel with too few simulated background events, unless it has a background of another kind."""
    background: Counter[Channel] = Counter()
    for dataset in events.datasets.values():
        for category, process, count in dataset.counts or ():
            is_signal = config.processes[process].signal
            background[Channel(dataset.era, category)] += 0 if is_signal else count  # a channel of signal alone has 0
    for channel, count in background.items():
        has_ready_histograms = region_of(config.regions, channel.category).histograms
        if not has_ready_histograms and channel.category not in config.abcd_channels:
            require_background_events(config, channel, count)
