"""Which effects of uncertainties are too small to matter to a fit."""

import numpy as np
from numpy.typing import NDArray


def is_negligible(
    changes: NDArray, yields: NDArray, variance: NDArray, is_signal: NDArray, threshold: float
) -> NDArray:
    """Return, for each process of a channel, whether both sides of a variation lie below the threshold.

    A background's change counts in standard deviations of the channel's data, over all bins together. A signal's counts
    relative to the whole signal, in the same measure, so that its normalisation drops out.

    Args:
        changes: What the variation adds to the yields, as (sides, processes, bins).
        yields: The nominal yields, as (processes, bins).
        variance: The variance of each bin, which is its background plus the MC variance.
        is_signal: Which processes are signals.
        threshold: Such as 0.01.
    """
    precision = np.divide(1, variance, out=np.zeros(len(variance)), where=variance > 0)
    signal = yields[is_signal].sum(axis=0)
    squared_unit = np.where(is_signal, signal**2 @ precision, 1.0)
    squared_size = (changes**2 @ precision).max(axis=0)  # of the larger side
    moves_an_empty_bin = changes[..., variance <= 0].any(axis=(0, 2))  # no standard deviation measures that
    return (squared_size < threshold**2 * squared_unit) & ~moves_an_empty_bin
