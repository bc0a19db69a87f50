"""What the guard and the blinding would have dealt with, had the configuration not decided it."""

from collections.abc import Iterator, Mapping

import numpy as np

from analysis.binning.merging import MIN_EFFECTIVE_EVENTS, effective_events, is_starved
from analysis.config.regions import INCLUSIVE
from analysis.errors import AnalysisError
from analysis.steps.likelihood.histograms import Histograms
from analysis.steps.likelihood.search import Search
from analysis.steps.scoring.batches import Channel

LARGE_SHARE = 0.1  # of the sensitivity


def require_background(search: Search, histograms: Mapping[Channel, Histograms]) -> None:
    """Refuse a fixed bin of the fit with signal and no background, which would give far too good a limit.

    Args:
        search: The likelihood.
        histograms: Those of all channels.
    """
    for channel, sums in _fixed(search, histograms):
        where, background = search.config.where("regions", channel.category or INCLUSIVE), search.background(sums)[0]
        if not sums.yields.any():
            raise AnalysisError(f"{where}: no simulated event of channel {channel.name!r} lies between the edges")
        for index in np.flatnonzero((background <= 0) & (sums.yields[search.is_signal].sum(0) != 0)).tolist():
            raise AnalysisError(
                f"{where}: {_named(search, channel, index)} has signal and a background of {background[index]:g}, "
                "so that the limit would be far too good; remove one of its edges, or simulate more background"
            )


def region_warnings(search: Search, histograms: Mapping[Channel, Histograms], blind: bool) -> Iterator[str]:
    """Of fixed bins that the guard would have merged, and of shown regions that are sensitive to the signal.

    Args:
        search: The likelihood.
        histograms: Those of all channels.
        blind: Whether the analysis is blind.
    """
    for channel, sums in _fixed(search, histograms):
        background, variance = search.background(sums)
        if len(starved := np.flatnonzero(is_starved(background, variance) & (variance > 0))):
            count = effective_events(background, variance)[starved[0]]
            others = f", and {len(starved) - 1} more of its bins on fewer than {MIN_EFFECTIVE_EVENTS}"
            yield (
                f"The background of {_named(search, channel, starved[0])} rests on {count:.2g} effective simulated "
                f"events{others if len(starved) > 1 else ''}. Fixed bins are never merged: remove edges or simulate "
                "more, or the fit may take a fluctuation for a signal."
            )
    sensitivity = {channel: _sensitivity(search, sums) for channel, sums in histograms.items()}
    for channel, own in sensitivity.items() if blind else ():
        if (kind := search.region(channel).kind) != "signal" and own > LARGE_SHARE * sum(sensitivity.values()):
            yield (
                f"The {kind} region {channel.name!r} is never blinded, and holds "
                f"{own / sum(sensitivity.values()):.0%} of the sensitivity to the signal."
            )


def _fixed(search: Search, histograms: Mapping[Channel, Histograms]) -> Iterator[tuple[Channel, Histograms]]:
    return ((channel, sums) for channel, sums in search.fitted(histograms).items() if search.region(channel).edges)


def _named(search: Search, channel: Channel, index: int) -> str:
    low, high = (search.region(channel).edges or [])[index : index + 2]
    return f"the bin from {low:g} to {high:g} of channel {channel.name!r}"


def _sensitivity(search: Search, sums: Histograms) -> float:
    signal, background = sums.yields[search.is_signal].sum(0), search.background(sums)[0]
    return float((signal[background > 0] ** 2 / background[background > 0]).sum())
