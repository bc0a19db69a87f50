"""What the guard and the blinding would have dealt with, had the configuration not decided it."""

from collections.abc import Mapping

import numpy as np

from analysis.binning.merging import MIN_EFFECTIVE_EVENTS, effective_events, is_starved
from analysis.config.regions import INCLUSIVE
from analysis.errors import AnalysisError
from analysis.steps.likelihood.histograms import Histograms
from analysis.steps.likelihood.search import Search
from analysis.steps.likelihood.sensitivity import sum_of_sensitivity
from analysis.steps.scoring.batches import Channel

LARGE_SHARE = 0.1  # of the sensitivity


def require_background(search: Search, histograms: Mapping[Channel, Histograms]) -> None:
    """Refuse a fixed bin of the fit with signal and no background, which would give far too good a limit."""
    for channel, sums in _with_fixed_bins(search, histograms).items():
        where = search.config.where("regions", channel.category or INCLUSIVE)
        if not sums.yields.any():
            raise AnalysisError(f"{where}: no simulated event of channel {channel.name!r} lies between the edges")

        signal, _ = search.signal(sums)
        background, _ = search.background(sums)
        has_only_signal = (background <= 0) & (signal != 0)
        if has_only_signal.any():
            index = int(has_only_signal.argmax())
            raise AnalysisError(
                f"{where}: {_bin_name(search, channel, index)} has signal and a background of {background[index]:g}, "
                "so that the limit would be far too good; remove one of its edges, or simulate more background"
            )


def region_warnings(search: Search, histograms: Mapping[Channel, Histograms], blind: bool) -> list[str]:
    """Return warnings of fixed bins that the guard would have merged, and if `blind` of sensitive shown regions."""
    warnings = _starved_bin_warnings(search, histograms)
    if blind:
        warnings += _sensitive_region_warnings(search, histograms)
    return warnings


def _starved_bin_warnings(search: Search, histograms: Mapping[Channel, Histograms]) -> list[str]:
    """Return a warning for each channel with fixed bins whose background rests on too few simulated events."""
    warnings = []
    for channel, sums in _with_fixed_bins(search, histograms).items():
        background, variance = search.background(sums)
        starved = np.flatnonzero(is_starved(background, variance) & (variance > 0))
        if not len(starved):
            continue
        first = starved[0]
        count = effective_events(background, variance)[first]
        others = ""
        if len(starved) > 1:
            others = f", and {len(starved) - 1} more of its bins on fewer than {MIN_EFFECTIVE_EVENTS}"
        warnings.append(
            f"The background of {_bin_name(search, channel, first)} rests on {count:.2g} effective simulated "
            f"events{others}. Fixed bins are never merged: remove edges or simulate "
            "more, or the fit may take a fluctuation for a signal."
        )
    return warnings


def _sensitive_region_warnings(search: Search, histograms: Mapping[Channel, Histograms]) -> list[str]:
    """Return a warning for each channel that is never blinded, and yet holds a large share of the sensitivity."""
    sensitivities = {}
    for channel, sums in histograms.items():
        signal, _ = search.signal(sums)
        background, _ = search.background(sums)
        sensitivities[channel] = sum_of_sensitivity(signal, background)
    total = sum(sensitivities.values())

    warnings = []
    for channel, sensitivity in sensitivities.items():
        kind = search.region(channel).kind
        if kind != "signal" and sensitivity > LARGE_SHARE * total:
            warnings.append(
                f"The {kind} region {channel.name!r} is never blinded, and holds "
                f"{sensitivity / total:.0%} of the sensitivity to the signal."
            )
    return warnings


def _with_fixed_bins(search: Search, histograms: Mapping[Channel, Histograms]) -> dict[Channel, Histograms]:
    """Return the histograms of those channels of the fit whose edges the configuration gives."""
    fixed = {}
    for channel, sums in search.fitted(histograms).items():
        if search.region(channel).edges:
            fixed[channel] = sums
    return fixed


def _bin_name(search: Search, channel: Channel, index: int) -> str:
    """Return how a message names one fixed bin."""
    edges = search.region(channel).edges or []
    low, high = edges[index : index + 2]
    return f"the bin from {low:g} to {high:g} of channel {channel.name!r}"
