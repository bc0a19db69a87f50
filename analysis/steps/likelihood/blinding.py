"""Which collision data the bins of the fit may show while an analysis is blind.

All outputs together may tell 2% of the sensitivity. The bins of the fit take their part first, and
`analysis.steps.control_plots.blinding` gives what is left to the plots.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from analysis.steps.likelihood.histograms import Histograms
from analysis.steps.likelihood.search import Search
from analysis.steps.likelihood.sensitivity import sensitivity_by_bin, sound_sensitivity
from analysis.steps.scoring.batches import Channel

VISIBLE_SENSITIVITY = 0.02
"""The share of the sum of S^2 / B that all outputs together may tell, beyond the regions that are never blinded."""
SHARE_OF_BINS = VISIBLE_SENSITIVITY / 2
"""What the visible bins of the fit may hold."""
SHARE_OF_SIDEBAND = VISIBLE_SENSITIVITY / 4
"""What the sideband of the control plots may hold in bins of the score. Its other variables tell more."""


def shown_in_regions(
    search: Search, histograms: Mapping[Channel, Histograms], unblind: bool
) -> dict[Channel, list[float | None] | None]:
    """Return each channel's collision data as they may be stored and shown. Only signal regions are ever blinded.

    A blinded bin has None, and so has a whole channel if the analysis has no data.
    """
    if not search.has_data:
        return dict.fromkeys(histograms)
    visible = {} if unblind else visible_in_signal_regions(search, histograms, SHARE_OF_BINS)

    # Each hypothesis learns other bins, and the counts in two sets of bins could be subtracted from each other.
    hypotheses = search.config.hypotheses
    has_learned_bins = any(search.region(channel).is_learned for channel in visible)
    if hypotheses and not hypotheses.is_default and has_learned_bins:
        for is_visible in visible.values():
            is_visible[:] = False

    shown: dict[Channel, list[float | None] | None] = {}
    for channel, sums in histograms.items():
        if channel in visible:
            shown[channel] = masked(sums.data, visible[channel])
        else:
            shown[channel] = sums.data.tolist()
    return shown


def masked(counts: NDArray, is_visible: NDArray[np.bool_]) -> list[float | None]:
    """Return the counts as a list, with None for those that are not visible."""
    shown = []
    for count, shows in zip(counts.tolist(), is_visible, strict=True):
        shown.append(count if shows else None)
    return shown


def visible_in_signal_regions(
    search: Search, histograms: Mapping[Channel, Histograms], share: float
) -> dict[Channel, NDArray[np.bool_]]:
    """Return the `visible_bins` of those channels that are signal regions, for a share of their sensitivity."""
    searched = {}
    for channel, sums in histograms.items():
        if search.region(channel).kind == "signal":
            searched[channel] = sums
    if not searched:
        return {}
    blind_above = search.config.fit.blind_above
    channels = list(searched.values())
    visible = visible_bins(channels, search.is_signal, blind_above, search.protected, share, search.predicted)
    if search.rows.polynomials:
        for is_visible, for_probes in zip(visible, _visible_for_probes(search, channels, share), strict=True):
            is_visible &= for_probes
    return dict(zip(searched, visible, strict=True))


def _visible_for_probes(search: Search, channels: Sequence[Histograms], share: float) -> list[NDArray[np.bool_]]:
    """Return for each channel which bins may be visible if the change that each probe makes is the signal."""
    prediction, variance = np.hstack([search.prediction(sums) for sums in channels])
    yields = np.hstack([search.rows.yields(sums) for sums in channels])
    is_empty = np.count_nonzero(yields, axis=0) == 0
    visible = np.ones(len(prediction), bool)
    for change in search.probes(channels) @ yields:
        allowance = share * sound_sensitivity(change, prediction, variance)
        visible &= _least_pure(change, prediction, is_empty, allowance)
    ends = np.cumsum([len(sums.data) for sums in channels])
    return np.split(visible, ends[:-1])


def visible_bins(
    channels: Sequence[Histograms],
    is_signal: NDArray[np.bool_],
    blind_above: float | None = None,
    strengths: Sequence[Sequence[int]] = (),
    share: float = VISIBLE_SENSITIVITY,
    scales: NDArray | None = None,
) -> list[NDArray[np.bool_]]:
    """Hide bins from the highest |S| / B down, until the visible ones hold at most a share of the sum of S^2 / B.

    With several hypotheses or strengths, a bin is visible only if it is so for the signal of each.

    Args:
        channels: Bins that share no event, such as the channels of a fit.
        is_signal: Which processes are signals.
        blind_above: If given, bins with this |S| / sqrt(B) or more are hidden as well.
        strengths: The groups of processes that a parameter of interest scales alike. They may be backgrounds.
        share: What the visible bins may hold.
        scales: The factor on each process at the parameters' values, of which those of the backgrounds count.

    Returns:
        For each channel, which of its bins are visible.
    """
    yields = np.hstack([channel.yields for channel in channels])
    variances = np.hstack([channel.variances for channel in channels])
    factors = 1.0 if scales is None else scales[~is_signal, None]
    background = (factors * yields[~is_signal]).sum(axis=0)
    variance = (factors**2 * variances[~is_signal]).sum(axis=0)

    signals = protected_signals(channels, is_signal, strengths)
    has_events = variances.any(axis=0) | yields.any(axis=0)
    has_signal = np.any(signals, axis=0)
    is_empty = ~has_events & ~has_signal

    visible = np.ones(len(background), bool)
    for signal in signals:
        allowance = share * sound_sensitivity(signal, background, variance)
        visible &= _least_pure(signal, background, is_empty, allowance)
        visible &= is_below_threshold(signal, background, blind_above)

    ends = np.cumsum([len(channel.data) for channel in channels])
    return np.split(visible, ends[:-1])


def protected_signals(
    channels: Sequence[Histograms], is_signal: NDArray[np.bool_], strengths: Sequence[Sequence[int]]
) -> list[NDArray]:
    """Return for each hypothesis and each of the `signal_groups` its yield in the bins of all channels."""
    own_yields = np.hstack([channel.yields for channel in channels])
    signals = []
    for under_hypothesis in [own_yields, *_rival_yields(channels)]:
        for processes in signal_groups(is_signal, strengths):
            signals.append(under_hypothesis[processes].sum(axis=0))
    return signals


def signal_groups(is_signal: NDArray[np.bool_], strengths: Sequence[Sequence[int]]) -> list[list[int]]:
    """Return the sets of processes whose signal is protected: all signals together, and those of each strength."""
    groups = [np.flatnonzero(is_signal).tolist()]
    for processes in strengths:
        if list(processes) not in groups:
            groups.append(list(processes))
    return groups


def is_below_threshold(signal: NDArray, background: NDArray, blind_above: float | None) -> NDArray[np.bool_]:
    """Return which bins `fit.blind_above` leaves visible. A dip tells as much as a peak."""
    if blind_above is None:
        return np.ones(len(signal), bool)
    return np.abs(signal) < blind_above * np.sqrt(background.clip(0))


def _rival_yields(channels: Sequence[Histograms]) -> list[NDArray]:
    """Return for each other hypothesis its yields in the bins of all channels."""
    hypotheses: dict[str, None] = {}  # a set that keeps its order
    for channel in channels:
        hypotheses |= dict.fromkeys(channel.rivals)

    by_hypothesis = []
    for hypothesis in hypotheses:
        by_channel = []
        for channel in channels:
            if hypothesis in channel.rivals:
                by_channel.append(channel.rivals[hypothesis].yields)
            else:
                by_channel.append(np.zeros_like(channel.yields))
        by_hypothesis.append(np.hstack(by_channel))
    return by_hypothesis


def _least_pure(
    signal: NDArray, background: NDArray, is_empty: NDArray[np.bool_], allowance: float
) -> NDArray[np.bool_]:
    """Return which bins have the lowest |S| / B, as many as keep their sum of S^2 / B within the allowance."""
    n_bins = len(signal)
    signal_size = np.abs(signal)

    # A bin without background is infinitely pure, unless it is empty altogether.
    purity = np.full(n_bins, np.inf)
    np.divide(signal_size, background, out=purity, where=background > 0)
    purity[is_empty] = 0.0
    sensitivity = sensitivity_by_bin(signal, background)
    sensitivity[np.isinf(purity) & (signal != 0)] = np.inf

    rising = np.argsort(purity, kind="stable")
    told = sensitivity[rising].cumsum()
    first_hidden = np.searchsorted(told, allowance, side="right")
    thresholds = np.append(purity[rising], np.inf)  # the last is for an allowance that all bins stay within
    return purity < thresholds[first_hidden]
