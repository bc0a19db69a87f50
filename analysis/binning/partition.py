"""What a method proposes, and the last step of every fit: the guard and the order of the bins."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from analysis.binning.bins import Bins
from analysis.binning.merging import guard
from analysis.binning.rules import Rule
from analysis.binning.sample import Sample


@dataclass(frozen=True, eq=False)
class Partition:
    """Bins before the guard, with the sample's sums in each cell of their rule."""

    bins: Bins
    signal: NDArray
    background: NDArray
    variance: NDArray  # of the background

    @classmethod
    def filled(cls, rule: Rule, sample: Sample, cells: NDArray, positions: NDArray | None = None) -> "Partition":
        """One bin for each cell. `cells` are those of the events; `positions` are the centres of empty cells."""

        def sums(values: NDArray | None) -> NDArray:
            return np.bincount(cells, values, rule.n_cells)

        events = sums(None)
        centres = np.column_stack([sums(column) for column in sample.scores.T]) / np.maximum(events, 1)[:, None]
        if positions is not None:
            centres[events == 0] = positions[events == 0]
        bins = Bins(rule, np.arange(rule.n_cells), centres, events)
        return cls(bins, sums(sample.signal_weight), sums(sample.background_weight), sums(sample.background_weight**2))

    def grouped(self, mapping: NDArray[np.intp], n_starved: int = 0) -> "Partition":
        """Bins joined by the method. Of those merges, only the `n_starved` that forestall the guard count as its."""
        return replace(self, bins=replace(self.bins.merged(mapping), n_merged=n_starved))

    def guarded(self) -> Bins:
        """The bins after the guard, in the order of rising signal yield."""
        background, variance = (np.bincount(self.bins.bin_of_cell, sums) for sums in (self.background, self.variance))
        bins = self.bins.merged(guard(background, variance, self.bins.centres))
        return bins.merged(np.bincount(bins.bin_of_cell, self.signal).argsort(kind="stable").argsort())
