"""Which effects of uncertainties are too small to matter to a fit."""

import numpy as np
from numpy.typing import NDArray


def is_negligible(
    changes: NDArray, yields: NDArray, variance: NDArray, is_signal: NDArray, threshold: float
) -> NDArray:
    """For each process of a channel, whether both sides of a variation lie below the threshold.

    A background's change counts in standard deviations of the channel's data, over all bins together. A signal's counts
    relative to the whole signal, in the same measure, so that its normalisation drops out.

    Args:
        changes: Of the yields, of shape (sides, processes, bins).
        yields: The nominal ones.
        variance: Of each bin: its background and the MC variance.
        is_signal: Which processes are signals.
        threshold: Such as 0.01.
    """
    precision = np.divide(1, variance, out=np.zeros(len(variance)), where=variance > 0)
    unit = np.where(is_signal, yields[is_signal].sum(axis=0) ** 2 @ precision, 1.0)
    unmeasured = changes[..., variance <= 0].any(axis=(0, 2))
    return ((changes**2 @ precision).max(axis=0) < threshold**2 * unit) & ~unmeasured
