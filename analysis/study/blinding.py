"""Which collision data may be shown while an analysis is blind."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from analysis.binning.merging import is_starved
from analysis.study.histograms import Histograms

VISIBLE_SENSITIVITY = 0.02


def visible_bins(
    channels: Sequence[Histograms],
    is_signal: NDArray[np.bool_],
    blind_above: float | None = None,
    strengths: Sequence[Sequence[int]] = (),
    whole: float | None = None,
) -> list[NDArray[np.bool_]]:
    """Hide bins from the highest S / B down, until the visible ones hold at most 2% of the sum of S^2 / B.

    With several hypotheses or strengths, a bin is visible only if it is so for the signal of each.

    Args:
        channels: All that is shown side by side, such as the channels of a fit.
        is_signal: Which processes are signals.
        blind_above: If given, bins with this S / sqrt(B) or more are hidden as well.
        strengths: The processes of each signal strength.
        whole: The sum of S^2 / B to take 2% of, if these bins are only one view of a search.
    """
    yields, variances = np.hstack([c.yields for c in channels]), np.hstack([c.variances for c in channels])
    hypotheses = [yields]
    for name in dict.fromkeys(name for channel in channels for name in channel.rivals):
        hypotheses.append(np.hstack([c.rivals[name].yields if name in c.rivals else 0 * c.yields for c in channels]))
    groups = [np.flatnonzero(is_signal), *map(np.array, strengths)]
    signals = [each[rows].sum(0) for each in hypotheses for rows in groups]
    background, variance = yields[~is_signal].sum(0), variances[~is_signal].sum(0)
    is_empty = ~variances.any(axis=0) & ~yields.any(axis=0) & ~np.any(signals, axis=0)
    visible = np.all([_visible(each, background, variance, is_empty, blind_above, whole) for each in signals], axis=0)
    return np.split(visible, np.cumsum([len(channel.data) for channel in channels])[:-1])


def sum_of_sensitivity(signal: NDArray, background: NDArray, variance: NDArray) -> float:
    """The sum of S^2 / B. A bin with next to no simulated background may seem to hold any, and does not count."""
    sound = ~is_starved(background, variance) & (background > 0)
    return float((signal[sound] ** 2 / background[sound]).sum())


def _visible(
    signal: NDArray,
    background: NDArray,
    variance: NDArray,
    is_empty: NDArray[np.bool_],
    blind_above: float | None,
    whole: float | None,
) -> NDArray[np.bool_]:
    purity = np.divide(np.abs(signal), background, out=np.full(len(signal), np.inf), where=background > 0)
    purity[is_empty] = 0.0
    sensitivity = np.multiply(purity, np.abs(signal), out=np.zeros(len(signal)), where=signal != 0)
    total = sum_of_sensitivity(signal, background, variance) if whole is None else whole
    rising = np.argsort(purity, kind="stable")
    first_hidden = np.searchsorted(sensitivity[rising].cumsum(), VISIBLE_SENSITIVITY * total, side="right")
    visible = purity < np.append(purity[rising], np.inf)[first_hidden]
    if blind_above is not None:
        visible &= signal < blind_above * np.sqrt(background.clip(0))
    return visible
