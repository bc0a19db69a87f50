"""Add up the control plots of an era's chunks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from analysis.records import Stored
from analysis.records.distributions import PlotPlan
from analysis.records.plot_sums import PlotSums
from analysis.records.plotted_events import MOST_OF_A_KIND, OWN_HYPOTHESIS, PlottedEvents
from analysis.steps.control_plots.axes import Layout
from analysis.steps.control_plots.filling import DATA
from analysis.steps.scoring.datasets import ScoredDataset, ScoredDatasets

SAMPLED_EVENTS = 1_000_000
"""About how many events the blinding keeps of all channels and processes."""
FEWEST_OF_A_KIND = 1_000


def add_up_plots(
    plots: PlotPlan, era: str, events: ScoredDatasets, chunks: Mapping[str, Sequence[Stored[PlotSums]]]
) -> PlotSums:
    """Return the sums of one era, with a row for every process and a last one for the data.

    Args:
        plots: What was filled.
        era: Its name.
        events: Says what part each dataset plays.
        chunks: The sums of the era's chunks, by dataset. Those of other hypotheses only join the sample of events.
    """
    datasets = {name: events.datasets[name] for name in chunks if name in events.datasets}
    layout = Layout(plots, era)
    total = _empty_sums(layout, events, list(datasets.values()))
    hypothesis_of = _hypothesis_of_datasets(events, datasets)

    n_kinds = len(plots.channels) * len(events.processes)
    most_of_a_kind = int(np.clip(SAMPLED_EVENTS // n_kinds, FEWEST_OF_A_KIND, MOST_OF_A_KIND))
    selected = _Sampler(most_of_a_kind)
    rejected = _Sampler(most_of_a_kind)
    collisions = [total.collisions]
    for name, stored_sums in chunks.items():
        for stored in stored_sums:
            sums = stored.load()
            rows = np.array([total.processes.index(process) for process in sums.processes])
            if name in datasets:
                _add_chunk(total, sums, rows, datasets[name])
                collisions.append(sums.collisions)
            if name in hypothesis_of:
                selected.add(sums.selected, rows, hypothesis_of[name])
                rejected.add(sums.rejected, rows, hypothesis_of[name])

    total.yields[-1, layout.relaxed] = _distinct_collisions(np.hstack(collisions), layout.n_relaxed)
    return replace(total, selected=selected.sample(), rejected=rejected.sample())


def _hypothesis_of_datasets(events: ScoredDatasets, datasets: Mapping[str, ScoredDataset]) -> dict[str, int]:
    """Return the number of each nominal dataset's hypothesis. `datasets` are those of the analysis's own."""
    hypothesis_of = {}
    numbered = [*enumerate(events.rivals.values()), (OWN_HYPOTHESIS, datasets)]
    for hypothesis, of_hypothesis in numbered:
        for name, dataset in of_hypothesis.items():
            if not dataset.stands_for:
                hypothesis_of[name] = hypothesis
    return hypothesis_of


def _empty_sums(layout: Layout, events: ScoredDatasets, datasets: Sequence[ScoredDataset]) -> PlotSums:
    """Return sums of zero, with room for every direction that any of the datasets has."""
    directions: dict[str, None] = {}  # a set that keeps its order
    for dataset in datasets:
        directions |= dict.fromkeys([*dataset.directions, *dataset.stands_for, *dataset.replaced_in])
    processes = [*events.processes, DATA]
    shape = len(processes), layout.relaxed.stop
    return PlotSums(
        processes,
        list(directions),
        yields=np.zeros(shape),
        variances=np.zeros(shape),
        changes=np.zeros((len(directions), *shape), np.float32),
        passing=np.zeros(layout.n_relaxed, bool),
        collisions=np.empty((2, 0), np.uint64),
        rivals=list(events.rivals),
    )


def _add_chunk(total: PlotSums, sums: PlotSums, rows: NDArray[np.intp], dataset: ScoredDataset) -> None:
    """Add the sums of one chunk to the total, in which its processes have these `rows`."""
    changes = dict(zip(total.directions, total.changes, strict=True))
    if dataset.stands_for:  # an alternative sample counts only in the directions in which it replaces another
        for direction in dataset.stands_for:
            changes[direction][rows] += sums.yields
        return

    total.yields[rows] += sums.yields
    total.variances[rows] += sums.variances
    total.passing |= sums.passing
    for direction in dataset.replaced_in:
        changes[direction][rows] -= sums.yields
    for direction, change in zip(sums.directions, sums.changes, strict=True):
        factor = dataset.factors_in(direction, sums.processes)[:, None]
        changes[direction][rows] += factor * change + (factor - 1) * sums.yields


def _distinct_collisions(collisions: NDArray[np.uint64], n_bins: int) -> NDArray[np.intp]:
    """Return the count of each bin, in which a collision that two datasets share counts once."""
    event_ids, bins = collisions
    order = np.lexsort((event_ids, bins))
    is_new = np.ones(len(order), bool)
    has_new_id = np.diff(event_ids[order]) != 0
    has_new_bin = np.diff(bins[order]) != 0
    is_new[1:] = has_new_id | has_new_bin
    distinct = order[is_new]
    return np.bincount(bins[distinct].astype(np.intp), minlength=n_bins)


class _Sampler:
    """Gathers the events of many chunks, and thins them whenever enough new ones have come."""

    def __init__(self, most_of_a_kind: int) -> None:
        self.most_of_a_kind = most_of_a_kind
        self.parts: list[PlottedEvents] = []
        self.n_new = 0

    def add(self, events: PlottedEvents | None, process_rows: NDArray[np.intp], hypothesis: int) -> None:
        """Add the events of one chunk, whose processes have `process_rows` among those of the analysis."""
        if events is None:
            return
        hypotheses = np.full(len(events), hypothesis)
        self.parts.append(replace(events, process=process_rows[events.process], hypothesis=hypotheses))
        self.n_new += len(events)
        if self.n_new > SAMPLED_EVENTS:
            self.parts = [self._thinned()]
            self.n_new = 0

    def sample(self) -> PlottedEvents | None:
        """Return the thinned events of all chunks, or None if no chunk had a sample."""
        return self._thinned() if self.parts else None

    def _thinned(self) -> PlottedEvents:
        return PlottedEvents.joined(self.parts).thinned(self.most_of_a_kind)
