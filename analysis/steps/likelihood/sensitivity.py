"""How much some bins can tell about a signal: their sum of S^2 / B."""

from numpy.typing import NDArray

from analysis.binning.merging import is_starved


def sum_of_sensitivity(signal: NDArray, background: NDArray) -> float:
    """Return the sum of S^2 / B over those bins that have a positive background."""
    has_background = background > 0
    by_bin = signal[has_background] ** 2 / background[has_background]
    return float(by_bin.sum())


def sound_sensitivity(signal: NDArray, background: NDArray, variance: NDArray) -> float:
    """Return the sum of S^2 / B without the bins that have next to no simulated background.

    Such a bin may seem to hold any sensitivity. `variance` is that of the background in each bin.
    """
    is_sound = ~is_starved(background, variance)
    return sum_of_sensitivity(signal[is_sound], background[is_sound])
