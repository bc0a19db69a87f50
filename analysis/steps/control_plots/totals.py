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
    total = _empty_sums(Layout(plots, era), events, list(datasets.values()))
    hypothesis_of: dict[str, int] = {}
    for index, rival_datasets in enumerate(events.rivals.values()):
        hypothesis_of |= {name: index for name, dataset in rival_datasets.items() if not dataset.stands_for}
    hypothesis_of |= {name: OWN_HYPOTHESIS for name, dataset in datasets.items() if not dataset.stands_for}

    kinds = len(plots.channels) * len(events.processes)
    most = int(np.clip(SAMPLED_EVENTS // kinds, FEWEST_OF_A_KIND, MOST_OF_A_KIND))
    selected, rejected = _Sampler(most), _Sampler(most)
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

    total.yields[-1, Layout(plots, era).relaxed] = _distinct_collisions(np.hstack(collisions), len(total.passing))
    return replace(total, selected=selected.sample(), rejected=rejected.sample())


def _empty_sums(layout: Layout, events: ScoredDatasets, datasets: Sequence[ScoredDataset]) -> PlotSums:
    directions: dict[str, None] = {}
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
        passing=np.zeros(layout.relaxed.stop - layout.relaxed.start, bool),
        collisions=np.empty((2, 0), np.uint64),
        rivals=list(events.rivals),
    )


def _add_chunk(total: PlotSums, sums: PlotSums, rows: NDArray[np.intp], dataset: ScoredDataset) -> None:
    """`rows` are those of the chunk's processes in the total."""
    changes = dict(zip(total.directions, total.changes, strict=True))
    for direction in dataset.stands_for:
        changes[direction][rows] += sums.yields
    if dataset.stands_for:
        return
    total.yields[rows] += sums.yields
    total.variances[rows] += sums.variances
    total.passing |= sums.passing
    for direction in dataset.replaced_in:
        changes[direction][rows] -= sums.yields
    for direction, change in zip(sums.directions, sums.changes, strict=True):
        factor = dataset.rescaling.get(direction, 1.0)
        changes[direction][rows] += factor * change + (factor - 1) * sums.yields


def _distinct_collisions(collisions: NDArray[np.uint64], n_bins: int) -> NDArray[np.intp]:
    """The count of each bin, in which a collision that two datasets share counts once."""
    identity, bins = collisions
    order = np.lexsort((identity, bins))
    is_new = np.ones(len(order), bool)
    is_new[1:] = (np.diff(identity[order]) != 0) | (np.diff(bins[order]) != 0)
    return np.bincount(bins[order[is_new]].astype(np.intp), minlength=n_bins)


class _Sampler:
    """Gathers the events of many chunks, and thins them whenever enough new ones have come."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.parts: list[PlottedEvents] = []
        self.n_new = 0

    def add(self, events: PlottedEvents | None, process_rows: NDArray[np.intp], hypothesis: int) -> None:
        if events is None:
            return
        hypotheses = np.full(len(events), hypothesis)
        self.parts.append(replace(events, process=process_rows[events.process], hypothesis=hypotheses))
        self.n_new += len(events)
        if self.n_new > SAMPLED_EVENTS:
            self.parts, self.n_new = [self._thinned()], 0

    def sample(self) -> PlottedEvents | None:
        return self._thinned() if self.parts else None

    def _thinned(self) -> PlottedEvents:
        return PlottedEvents.joined(self.parts).thinned(self.most)
