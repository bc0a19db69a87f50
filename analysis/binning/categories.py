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
        """How to cut the class whose events have the indices `members`."""

    def _partitions(self, ks: list[int], sample: ScoredEvents, variations: Variations) -> Iterator[Partition]:
        is_signal = self._signal_columns(sample)
        n_classes = len(is_signal)
        values = WinningScore.values(sample.scores)
        winner = (values / 2).astype(np.intp)
        winning_score = values - 2 * winner
        cutters = [
            self._cutter(sample, winning_score, np.flatnonzero(winner == column), is_signal[column])
            for column in range(n_classes)
        ]
        by_importance = np.lexsort((-np.bincount(winner, sample.signal_size, n_classes), ~is_signal))
        shares = np.where(is_signal, self.signal_class_share, 1)
        for k in ks:
            counts = _apportion(k, shares, by_importance)
            cuts = [cutter(count) for cutter, count in zip(cutters, counts, strict=True)]
            edges = np.concatenate([2 * column + np.append(0, inner) for column, inner in enumerate(cuts)])[1:]
            cells = np.searchsorted(edges, values, side="right")
            partition = Partition.filled(WinningScore(edges), sample, cells, _positions(cuts))
            yield partition if k >= n_classes else partition.grouped(np.minimum(by_importance.argsort(), k - 1))


def _apportion(k: int, shares: NDArray, by_importance: NDArray) -> NDArray[np.intp]:
    """One bin for each class; each further bin goes to the class that is then least above its share."""
    counts = np.ones(len(shares), np.intp)
    for _ in range(k - len(shares)):
        counts[by_importance[((counts + 1) / shares)[by_importance].argmin()]] += 1
    return counts


def _positions(cuts: list[NDArray]) -> NDArray[np.float64]:
    """A score vector for each cell: the winning score in the middle, and equal other scores."""
    n_classes = len(cuts)
    positions = []
    for column, inner in enumerate(cuts):
        bounds = np.concatenate([[1 / n_classes], np.minimum(inner, 1), [1]])
        middle = (bounds[1:, None] + bounds[:-1, None]) / 2
        positions.append(np.where(np.arange(n_classes) == column, middle, (1 - middle) / max(n_classes - 1, 1)))
    return np.concatenate(positions)
