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
        values, value_of_member = np.unique(winning_score[members], return_inverse=True)
        weights = [sample.background_weight]
        if is_signal_class:
            weights.append(sample.signal_size)

        shares = []  # of the background and of the signal, up to each value
        for weight in weights:
            sum_below = np.bincount(value_of_member, weight[members]).cumsum()
            if len(sum_below) > 0 and sum_below[-1] > 0:
                shares.append(sum_below / sum_below[-1])
        if not shares:  # the class is empty, and so will its bins be
            return lambda n_bins: np.ones(n_bins - 1)

        # Negative weights make the share up to a score fall at times; a bin ends where its target is first reached.
        share_below = np.maximum.accumulate(np.mean(shares, axis=0))
        gap_above = np.append((values[:-1] + values[1:]) / 2, 1.5)  # the last lies above every score

        def cuts(n_bins: int) -> NDArray[np.float64]:
            # Rounded scores can make cuts coincide, which leaves empty bins to the guard.
            targets = np.arange(1, n_bins) / n_bins - 1e-12
            return gap_above[np.searchsorted(share_below, targets)]

        return cuts
