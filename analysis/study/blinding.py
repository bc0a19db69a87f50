"""Which collision data may be shown while an analysis is blind."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from analysis.binning.merging import is_starved
from analysis.study.histograms import Histograms
from analysis.study.model import Search
from analysis.study.scored import Channel

VISIBLE_SENSITIVITY = 0.02


def shown_in_regions(
    search: Search, histograms: Mapping[Channel, Histograms], unblind: bool
) -> dict[Channel, list[float | None] | None]:
    """Return each channel's collision data as they may be stored and shown. Only signal regions are ever blinded.

    A blinded bin has None, and so has a whole channel if the analysis has no data.
    """
    if not search.has_data:
        return dict.fromkeys(histograms)
    shown: dict[Channel, list[float | None] | None] = {
        channel: sums.data.tolist() for channel, sums in histograms.items()
    }
    blinded = {channel: sums for channel, sums in histograms.items() if search.region(channel).kind == "signal"}
    if unblind or not blinded:
        return shown
    visible = visible_bins(list(blinded.values()), search.is_signal, search.config.fit.blind_above, search.strengths)
    for (channel, sums), is_visible in zip(blinded.items(), visible, strict=True):
        shown[channel] = [count if ok else None for count, ok in zip(sums.data.tolist(), is_visible, strict=True)]
    return shown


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
