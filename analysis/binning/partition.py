"""What a method proposes, and the last step of every fit: the guard and the order of the bins."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from analysis.binning.bins import Bins
from analysis.binning.merging import BinSums, guard_channels
from analysis.binning.rules import Rule
from analysis.binning.sample import ScoredEvents


@dataclass(frozen=True, eq=False)
class Partition:
    """Bins before the guard, with the events' sums in each cell of their rule."""

    bins: Bins
    cells: BinSums

    @classmethod
    def filled(cls, rule: Rule, sample: ScoredEvents, cells: NDArray, positions: NDArray | None = None) -> "Partition":
        """One bin for each cell. `cells` are those of the events; `positions` are the centres of empty cells."""

        def sums(values: NDArray | None) -> NDArray:
            return np.bincount(cells, values, rule.n_cells)

        events = sums(None)
        centres = np.column_stack([sums(column) for column in sample.scores.T]) / np.maximum(events, 1)[:, None]
        if positions is not None:
            centres[events == 0] = positions[events == 0]
        signal, background = sample.signal_weight, sample.background_weight
        in_cells = BinSums(sums(signal), sums(signal**2), sums(background), sums(background**2), centres)
        return cls(Bins(rule, np.arange(rule.n_cells), centres, events), in_cells)

    def grouped(self, mapping: NDArray[np.intp], n_starved: int = 0) -> "Partition":
        """Bins joined by the method. Of those merges, only the `n_starved` that forestall the guard count as its."""
        return replace(self, bins=replace(self.bins.merged(mapping), n_merged=n_starved))

    @property
    def sums(self) -> BinSums:
        """The sums in the bins."""
        sums = [np.bincount(self.bins.bin_of_cell, values) for values in self.cells[:-1]]
        return BinSums._make([*sums, self.bins.centres])


def guarded(channels: Sequence[Partition]) -> list[Bins]:
    """The bins of the channels of one fit after the guard, in the order of rising signal yield."""
    final = []
    for partition, mapping in zip(channels, guard_channels([each.sums for each in channels]), strict=True):
        signal = np.bincount(mapping, partition.sums.signal)
        final.append(partition.bins.merged(signal.argsort(kind="stable").argsort()[mapping]))
    return final
