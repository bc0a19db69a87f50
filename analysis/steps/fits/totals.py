"""The yields of all regions with their errors, before and after the fit that blinding allows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from analysis.config import Analysis
from analysis.config.regions import INCLUSIVE
from analysis.inference.models.spec import Workspace
from analysis.inference.results.propagation import Propagation
from analysis.records.bins import FittedBins
from analysis.records.distributions import Distribution, Predicted
from analysis.records.totals import RANKED, RANKED_NEGATIVE, Estimate, FittedValues, RegionTotals, Totals, YieldSummary
from analysis.records.yields import BinnedYields
from analysis.steps.fits.regions import AllowedFit, allowed_fit

KINDS = ("signal", "control", "validation")
RANKED_BINS = 12
RANKED_STEPS = (0.1, 0.2, 0.25)  # in log10(S / B)
SHOWN_SHARE = 0.01  # of the sensitivity; bins of one sign that hold less get no ranking of their own


@dataclass(frozen=True)
class _Prediction:
    """`mu` is None unless the signal strength was fitted."""

    propagation: Propagation
    signals: list[str]
    backgrounds: list[str]
    measurement: bool
    mu: float | None = None

    def in_groups(self, groups: NDArray[np.intp]) -> Predicted:
        everything = self.signals + self.backgrounds
        yields = {name: self.propagation.total([name], groups)[0].tolist() for name in everything}
        predicted = Predicted(yields, [], self.mu, self.measurement)
        _, error = self.propagation.total(everything if predicted.includes_signal else self.backgrounds, groups)
        return replace(predicted, error=error.tolist())

    def totals(self, groups: NDArray[np.intp]) -> list[Totals]:
        def estimates(names: Sequence[str]) -> list[Estimate]:
            return [Estimate(*pair) for pair in np.transpose(self.propagation.total(names, groups)).tolist()]

        everything = self.signals + self.backgrounds
        by_process = {name: estimates([name]) for name in everything}
        return [
            Totals({name: each[group] for name, each in by_process.items()}, background, total)
            for group, (background, total) in enumerate(
                zip(estimates(self.backgrounds), estimates(everything), strict=True)
            )
        ]


def summarise_yields(
    config: Analysis, bins: FittedBins, histograms: BinnedYields, workspace: Workspace
) -> YieldSummary:
    """Blind, the fit is the background-only one to the control regions, if they have data; else it is the whole fit.

    Args:
        config: The processes, and whether this is a measurement.
        bins: For each channel's era and region.
        histograms: The data, as far as they may be shown.
        workspace: Of all regions.
    """
    signals = [name for name, process in config.processes.items() if process.signal]
    backgrounds = [name for name in config.processes if name not in signals]
    allowed = allowed_fit(workspace, histograms)
    before = _Prediction(allowed.before.with_mu(1.0), signals, backgrounds, config.plots.measurement)
    after, fit = _fitted(before, allowed, histograms.blind) if allowed.channels else (None, None)
    places, size = before.propagation.model.channels, len(before.propagation.model.counts)
    data, has_data = np.full(size, np.nan), False
    for name, place in places.items():
        if shown := histograms.channels[name].data:
            data[place], has_data = np.array(shown, float), True

    def distribution(name: str, edges: NDArray, groups: NDArray[np.intp]) -> Distribution:
        counts = _known(np.bincount(groups[groups >= 0], data[groups >= 0])) if has_data else None
        return Distribution(
            name, edges.tolist(), counts, before.in_groups(groups), after.in_groups(groups) if after else None
        )

    every_bin = distribution("", np.arange(size + 1), np.arange(size))
    signal, background = (
        np.sum([every_bin.before.yields[name] for name in each], 0) for each in (signals, backgrounds)
    )
    purity = np.divide(signal, background, out=np.zeros(size), where=background > 0)
    searched = [name for name in places if histograms.channels[name].kind == "signal"] or list(places)
    sensitivity = {name: float(signal[places[name]] @ purity[places[name]]) for name in searched}

    regions = _regions(bins, histograms, list(places), sensitivity)
    region_of_bin, is_searched = np.empty(size, np.intp), np.zeros(size, bool)
    for index, names in enumerate(regions.values()):
        for name in names:
            region_of_bin[places[name]], is_searched[places[name]] = index, name in searched
    counts, n_bins = _known(np.bincount(region_of_bin, data)), np.bincount(region_of_bin).tolist()
    predicted, fitted = before.totals(region_of_bin), after.totals(region_of_bin) if after else None
    ranked = [distribution(*ranking) for ranking in _rankings(purity, signal * purity, is_searched)]
    return YieldSummary(
        regions=[
            RegionTotals(
                name,
                histograms.channels[channels[0]].kind,
                channels,
                n_bins[index],
                counts[index],
                predicted[index],
                fitted[index] if fitted else None,
            )
            for index, (name, channels) in enumerate(regions.items())
        ],
        channels={
            name: _part(every_bin, name, places[name], histograms.channels[name].edges)
            for channels in regions.values()
            for name in channels
        },
        ranked=ranked[0],
        ranked_negative=ranked[1] if len(ranked) > 1 else None,
        sensitivity=dict(sorted(sensitivity.items(), key=lambda item: -item[1])),
        fit=fit,
        warnings=allowed.warnings,
        components=histograms.components,
    )


def _fitted(before: _Prediction, fit: AllowedFit, blind: bool) -> tuple[_Prediction, FittedValues]:
    """After a background-only fit, the signal is shown as predicted."""
    model = fit.after.model
    result, mu = (fit.after.with_mu(1.0), None) if blind else (fit.after, float(fit.after.values[model.poi]))
    free = [each.name for each in fit.parameters if each.free]
    values = FittedValues(fit.channels, mu, model.names, result.values.tolist(), result.covariance.tolist(), free)
    return replace(before, propagation=result, mu=mu), values


def _regions(
    bins: FittedBins, histograms: BinnedYields, channels: Sequence[str], sensitivity: dict[str, float]
) -> dict[str, list[str]]:
    """The channels of each region, with the regions in the order of a note."""
    regions: dict[str, list[str]] = {}
    for name in channels:
        regions.setdefault(bins.channels[name].category or INCLUSIVE, []).append(name)

    def rank(names: list[str]) -> tuple[int, float]:
        return KINDS.index(histograms.channels[names[0]].kind), -sum(sensitivity.get(name, 0.0) for name in names)

    return dict(sorted(regions.items(), key=lambda item: rank(item[1])))


def _rankings(
    purity: NDArray, sensitivity: NDArray, is_searched: NDArray[np.bool_]
) -> list[tuple[str, NDArray, NDArray[np.intp]]]:
    """The name, edges and groups of each ranking by S / B. A peak and a dip stay apart, as they would cancel."""
    is_dip = is_searched & (purity < 0)
    is_peak = is_searched & ~is_dip
    least = SHOWN_SHARE * sensitivity[is_searched].sum()
    if sensitivity[is_dip].sum() <= least:
        return [(RANKED, *_by_purity(purity, is_searched))]
    if sensitivity[is_peak].sum() <= least:
        return [(RANKED_NEGATIVE, *_by_purity(-purity, is_searched))]
    return [(RANKED, *_by_purity(purity, is_peak)), (RANKED_NEGATIVE, *_by_purity(-purity, is_dip))]


def _by_purity(purity: NDArray, is_searched: NDArray[np.bool_]) -> tuple[NDArray, NDArray[np.intp]]:
    """Round edges in log10(S / B) that end with the best bin, and each bin's group. The first takes all below it."""
    logarithms = np.log10(np.maximum(purity, 1e-300))
    found = logarithms[is_searched & (purity > 0)]
    low, high = (found.min(), found.max()) if len(found) else (0.0, 0.0)
    step = next((step for step in RANKED_STEPS if high - low < RANKED_BINS * step), RANKED_STEPS[-1])
    last = int(np.floor(high / step))
    first = max(int(np.floor(low / step)), last + 1 - RANKED_BINS)
    groups = np.floor(logarithms / step).astype(np.intp).clip(first, last) - first
    filled = np.unique(groups[is_searched])  # an interval without a bin joins the one below it
    edges = step * (first + np.append(filled, filled[-1] + 1))
    return edges.round(6), np.where(is_searched, np.searchsorted(filled, groups), -1)


def _known(counts: NDArray) -> list[float | None]:
    return [None if np.isnan(count) else count for count in counts.astype(float).tolist()]


def _part(whole: Distribution, name: str, place: slice, edges: list[float] | None) -> Distribution:
    numbers = (np.arange(place.stop - place.start + 1) - 0.5).tolist()
    return replace(whole.part(place), name=name, edges=edges or numbers)
