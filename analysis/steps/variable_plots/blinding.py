"""Which bins of a single plot may show data while blind, when no classifier says how sensitive the analysis is.

The plot's own sum of S^2 / B in the signal regions stands in for that sensitivity. It is smaller, and so hides more.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from analysis.steps.likelihood.blinding import SHARE_OF_SIDEBAND, protected_signals, visible_in_signal_regions
from analysis.steps.likelihood.histograms import Histograms
from analysis.steps.likelihood.search import Search
from analysis.steps.likelihood.sensitivity import sound_sensitivity, sum_of_sensitivity
from analysis.steps.scoring.batches import Channel


def visible_in_plot(
    search: Search, channel: Channel, plotted: Histograms, everywhere: Mapping[Channel, Histograms]
) -> NDArray[np.bool_]:
    """Return which bins show their data: in a signal region those of lowest S / B, and elsewhere all or none.

    Args:
        search: The processes and the regions.
        channel: Any channel of the plot's region.
        plotted: The sums of the plot.
        everywhere: The sums in the same bins for each channel of the analysis.
    """
    if search.region(channel).kind == "signal":
        return visible_in_signal_regions(search, {channel: plotted}, SHARE_OF_SIDEBAND)[channel]

    searched = [sums for other, sums in everywhere.items() if search.region(other).kind == "signal"]
    # The fit shows the total of this region, from which the sum of any hidden bins would follow.
    is_harmless = _tells_little(search, plotted, searched or list(everywhere.values()))
    return np.full(len(plotted.data), is_harmless)


def _tells_little(search: Search, plotted: Histograms, searched: list[Histograms]) -> bool:
    """Return whether the shape of a plot tells no more of any signal than its share of what `searched` tell."""
    all_sums = [plotted, *searched]
    signals = protected_signals(all_sums, search.is_signal, search.protected)
    expected, variance = np.hstack([search.background(sums) for sums in all_sums])
    if search.rows.polynomials:
        rows = np.hstack([search.rows.yields(sums) for sums in all_sums])
        signals += list(search.probes(searched) @ rows)

    in_plot = slice(len(plotted.data))
    in_search = slice(len(plotted.data), None)
    for signal in signals:
        by_bins = sum_of_sensitivity(signal[in_plot], expected[in_plot])
        by_total = sum_of_sensitivity(signal[in_plot].sum(keepdims=True), expected[in_plot].sum(keepdims=True))
        sensitivity = sound_sensitivity(signal[in_search], expected[in_search], variance[in_search])
        if by_bins - by_total > SHARE_OF_SIDEBAND * sensitivity:
            return False
    return True
