"""How much some bins can tell about a signal: their sum of S^2 / B."""

import numpy as np
from numpy.typing import NDArray

from analysis.binning.merging import is_starved


def purity_by_bin(signal: NDArray, background: NDArray) -> NDArray:
    """Return S / B of each bin, or 0 where the background is not positive."""
    return np.divide(signal, background, out=np.zeros(signal.shape), where=background > 0)


def sensitivity_by_bin(signal: NDArray, background: NDArray) -> NDArray:
    """Return S^2 / B of each bin, or 0 where the background is not positive."""
    return signal * purity_by_bin(signal, background)


def sum_of_sensitivity(signal: NDArray, background: NDArray) -> float:
    """Return the sum of S^2 / B over those bins that have a positive background."""
    return float(sensitivity_by_bin(signal, background).sum())


def sound_sensitivity(signal: NDArray, background: NDArray, variance: NDArray) -> float:
    """Return the sum of S^2 / B without the bins that have next to no simulated background.

    Such a bin may seem to hold any sensitivity. `variance` is that of the background in each bin.
    """
    is_sound = ~is_starved(background, variance)
    return sum_of_sensitivity(signal[is_sound], background[is_sound])
