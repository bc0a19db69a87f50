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
        """Return a partition with one bin for each cell.

        Args:
            rule: Puts a score vector into a cell.
            sample: The simulated events.
            cells: The cell of each event.
            positions: A centre for each cell, which is used if the cell is empty.
        """

        def sum_in_cells(values: NDArray) -> NDArray:
            return np.bincount(cells, values, rule.n_cells)

        events = np.bincount(cells, minlength=rule.n_cells)
        score_sums = np.column_stack([sum_in_cells(column) for column in sample.scores.T])
        centres = score_sums / np.maximum(events, 1)[:, None]
        if positions is not None:
            centres[events == 0] = positions[events == 0]

        sums = BinSums(
            signal=sum_in_cells(sample.signal_weight),
            signal_variance=sum_in_cells(sample.signal_weight**2),
            background=sum_in_cells(sample.background_weight),
            background_variance=sum_in_cells(sample.background_weight**2),
            centres=centres,
        )
        return cls(Bins(rule, np.arange(rule.n_cells), centres, events), sums)

    def grouped(self, mapping: NDArray[np.intp], n_starved: int = 0) -> "Partition":
        """Return the partition after the method has joined bin i to bin mapping[i].

        Only `n_starved` of these merges count as the guard's: those that the method made because bins were starved.
        """
        bins = replace(self.bins.merged(mapping), n_merged=n_starved)
        return replace(self, bins=bins)

    @property
    def sums(self) -> BinSums:
        """The sums in the bins."""
        bin_of_cell = self.bins.bin_of_cell
        return BinSums(
            signal=np.bincount(bin_of_cell, self.cells.signal),
            signal_variance=np.bincount(bin_of_cell, self.cells.signal_variance),
            background=np.bincount(bin_of_cell, self.cells.background),
            background_variance=np.bincount(bin_of_cell, self.cells.background_variance),
            centres=self.bins.centres,
        )


def guarded(channels: Sequence[Partition]) -> list[Bins]:
    """Return the bins of the channels of one fit after the guard, in the order of rising signal yield."""
    mappings = guard_channels([partition.sums for partition in channels])
    final_bins = []
    for partition, mapping in zip(channels, mappings, strict=True):
        signal = np.bincount(mapping, partition.sums.signal)
        rank = signal.argsort(kind="stable").argsort()
        final_bins.append(partition.bins.merged(rank[mapping]))
    return final_bins
