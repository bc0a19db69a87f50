"""The standard approach: equal bins of the highest score, class by class."""

import numpy as np
from numpy.typing import NDArray

from analysis.binning.categories import CategoryBinning, Cutter
from analysis.binning.sample import ScoredEvents


class MaxScoreBinning(CategoryBinning):
    """k / classes bins in each class, of equal width from 1 / classes, the least that can win, to 1."""

    signal_class_share = 1

    def _cutter(self, sample: ScoredEvents, winning_score: NDArray, members: NDArray, is_signal_class: bool) -> Cutter:
        lowest_score = 1 / sample.scores.shape[1]
        return lambda n_bins: np.linspace(lowest_score, 1, n_bins + 1)[1:-1]
