"""Transformation D: bins of the highest score that follow the signal and the background."""

import numpy as np
from numpy.typing import NDArray

from analysis.binning.categories import CategoryBinning, Cutter
from analysis.binning.sample import ScoredEvents


class TransfoDBinning(CategoryBinning):
    """Each bin of a class has z_s x its share of the signal + z_b x its share of the background = 1.

    A signal class has z_s = z_b and four times the bins of another class, which has z_s = 0. With one signal
    and seven backgrounds, k = 110 gives the signal's class 40 bins and each other class 10.
    """

    signal_class_share = 4

    def _cutter(self, sample: ScoredEvents, winning_score: NDArray, members: NDArray, is_signal_class: bool) -> Cutter:
        values, value_index = np.unique(winning_score[members], return_inverse=True)
        weights = [sample.background_weight, sample.signal_size] if is_signal_class else [sample.background_weight]
        sums = [np.bincount(value_index, weight[members]).cumsum() for weight in weights]
        shares = [below / below[-1] for below in sums if len(below) and below[-1] > 0]
        if not shares:
            return lambda count: np.ones(count - 1)
        # Negative weights make the share up to a score fall at times; a bin ends where its target is first reached.
        share_below = np.maximum.accumulate(np.mean(shares, axis=0))
        gaps = np.append((values[:-1] + values[1:]) / 2, 1.5)  # the last lies above every score
        # Rounded scores can make cuts coincide, which leaves empty bins to the guard.
        return lambda count: gaps[np.searchsorted(share_below, np.arange(1, count) / count - 1e-12)]
