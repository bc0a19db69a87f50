"""Methods that put an event into the class of its highest score, and cut each class along that score."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from analysis.binning.base import Binning, Variations
from analysis.binning.partition import Partition
from analysis.binning.rules import WinningScore
from analysis.binning.sample import ScoredEvents

Cutter = Callable[[int], NDArray[np.float64]]  # from a number of bins to the winning scores between them


class CategoryBinning(Binning):
    """Shares k among the classes. With fewer bins than classes, those with the least signal share one bin."""

    signal_class_share: ClassVar[int]  # the bins of a signal class for each bin of another class

    @abstractmethod
    def _cutter(self, sample: ScoredEvents, winning_score: NDArray, members: NDArray, is_signal_class: bool) -> Cutter:
        """Return the function that cuts one class, whose events have the indices `members`."""

    def _partitions(self, ks: list[int], sample: ScoredEvents, variations: Variations) -> Iterator[Partition]:
        is_signal = self._signal_columns(sample)
        n_classes = len(is_signal)
        values = WinningScore.values(sample.scores)  # 2 x the winning class + its score
        winner = (values / 2).astype(np.intp)
        winning_score = values - 2 * winner

        cutters = []
        for column in range(n_classes):
            members = np.flatnonzero(winner == column)
            cutters.append(self._cutter(sample, winning_score, members, is_signal[column]))

        # The signal classes come first, and within each kind those that hold the most signal.
        signal_in_class = np.bincount(winner, sample.signal_size, n_classes)
        by_importance = np.lexsort((-signal_in_class, ~is_signal))
        rank_of_class = by_importance.argsort()
        shares = np.where(is_signal, self.signal_class_share, 1)

        for k in ks:
            counts = _apportion(k, shares, by_importance)
            cuts = [cutter(count) for cutter, count in zip(cutters, counts, strict=True)]
            edges = _edges(cuts)
            cells = np.searchsorted(edges, values, side="right")
            partition = Partition.filled(WinningScore(edges), sample, cells, _positions(cuts))
            if k < n_classes:  # each class is one cell, and the least important ones share the last bin
                partition = partition.grouped(np.minimum(rank_of_class, k - 1))
            yield partition


def _apportion(k: int, shares: NDArray, by_importance: NDArray) -> NDArray[np.intp]:
    """Return the number of bins of each class: one, and each further bin where that is least above the share."""
    counts = np.ones(len(shares), np.intp)
    for _ in range(k - len(shares)):
        fullness = (counts + 1) / shares
        rank = fullness[by_importance].argmin()  # a tie goes to the more important class
        counts[by_importance[rank]] += 1
    return counts


def _edges(cuts: list[NDArray]) -> NDArray[np.float64]:
    """Return the edges for `WinningScore`, given the winning scores at which each class is cut."""
    lower_edges = []
    for column, inner_cuts in enumerate(cuts):
        lower_edges.append(2 * column + np.append(0, inner_cuts))
    return np.concatenate(lower_edges)[1:]  # the first cell needs no lower edge


def _positions(cuts: list[NDArray]) -> NDArray[np.float64]:
    """Return a score vector for each cell: the winning score in the middle of the cell, and equal other scores."""
    n_classes = len(cuts)
    positions = []
    for column, inner_cuts in enumerate(cuts):
        bounds = np.concatenate([[1 / n_classes], np.minimum(inner_cuts, 1), [1]])
        winning_score = (bounds[1:, None] + bounds[:-1, None]) / 2  # (cells, 1)
        other_score = (1 - winning_score) / max(n_classes - 1, 1)
        is_winner = np.arange(n_classes) == column
        positions.append(np.where(is_winner, winning_score, other_score))
    return np.concatenate(positions)
