"""From the filled plots to data against the prediction, with all uncertainties, before and after the fit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from analysis.config import Analysis
from analysis.config.regions import INCLUSIVE
from analysis.records import Stored
from analysis.records.distributions import Distribution, DistributionsRecord, PlotAxis, PlotPlan, RegionDistributions
from analysis.records.plot_sums import PlotSums
from analysis.records.totals import FittedValues, YieldSummary
from analysis.study.blinding import sum_of_sensitivity, visible_bins
from analysis.study.histograms import Histograms
from analysis.study.model import Search
from analysis.study.plot_axes import Layout
from analysis.study.prediction import Forecast
from analysis.study.scored import Channel

ALL_CHANNELS = "all channels"  # no channel can have this name, so no uncertainty of some channels applies to it


class _Summed:
    """Some channels with the same bins, added up."""

    def __init__(self, search: Search, n_bins: int, fit: FittedValues | None) -> None:
        self.search, self.nominal = search, Histograms.empty(len(search.processes), n_bins)
        self.forecasts = [Forecast(search, n_bins, each) for each in ([None, fit] if fit else [None])]

    def add(self, channel: Channel, era: PlotSums, columns: slice) -> Histograms:
        """Add some columns of an era's sums, and give their nominal part."""
        yields, variances, data = era.yields[:-1, columns], era.variances[:-1, columns], era.yields[-1, columns]
        change = dict(zip(era.directions, era.changes[:, :-1, columns], strict=True))
        sums = Histograms(yields, variances, data, change, dict.fromkeys(change, np.zeros_like(yields)))
        shapes = self.search.nuisances.shapes_in(channel, sums)
        for forecast in self.forecasts:
            forecast.add(channel, sums, shapes)
        self.nominal.yields += yields
        self.nominal.variances += variances
        self.nominal.data += data
        return Histograms(yields, variances, data)

    def part(self, columns: slice) -> Histograms:
        return Histograms(
            self.nominal.yields[:, columns], self.nominal.variances[:, columns], self.nominal.data[columns]
        )

    def whole(self, visible: NDArray[np.bool_] | None) -> Distribution:
        """All its columns; `visible` is None without any data."""
        data = None if visible is None else np.where(visible, self.nominal.data, None).tolist()  # type: ignore[call-overload]
        before, *after = (forecast.result() for forecast in self.forecasts)
        return Distribution("", [], data, before, after[0] if after else None)


def compare_distributions(
    config: Analysis, plots: PlotPlan, eras: Mapping[str, Stored[PlotSums]], totals: YieldSummary
) -> DistributionsRecord:
    """Each plot of each region, over all eras.

    While blind, a signal region holds only its sideband. Every plot then obeys the blinding rule as well, and an N-1
    plot has data only in bins that hold no selected event.

    Args:
        config: The likelihood and the blinding.
        plots: What was filled.
        eras: The sums.
        totals: For the fit, and the order of the regions.
    """
    channels = [Channel(*each) for each in plots.channels]
    search = Search(config, [*channels, *(Channel(era, ALL_CHANNELS) for era in eras)])
    layout = Layout(plots, channels[0].era)
    n_cells, n_relaxed = (each.stop - each.start for each in (layout.cells, layout.relaxed))
    regions = {each.name: _Summed(search, layout.cells.start, totals.fit) for each in totals.regions}
    scores, relaxed = _Summed(search, n_cells, None), _Summed(search, n_relaxed, None)
    cells, passing = [], np.zeros(n_relaxed, bool)
    for era, stored in eras.items():
        sums, own = stored.load(), Layout(plots, era)
        for index, category in enumerate(own.categories):
            channel, start = Channel(era, category), own.channel(index).start
            if region := regions.get(category or INCLUSIVE):
                region.add(channel, sums, slice(start, start + own.cells.start))
            if search.region(channel).kind == "signal":
                cells.append(scores.add(channel, sums, slice(start + own.cells.start, start + own.cells.stop)))
        if n_relaxed:
            relaxed.add(Channel(era, ALL_CHANNELS), sums, own.relaxed)
        passing |= sums.passing

    has_data, is_blind = search.has_data, bool(plots.sidebands)
    has_several_signals = bool(config.strengths or (config.hypotheses and len(config.hypotheses.points) > 1))
    of_the_score = sum(
        sum_of_sensitivity(each.yields[search.is_signal].sum(0), *search.background(each)) for each in cells
    )
    whole_sensitivity = max(of_the_score, sum(totals.sensitivity.values()))

    def visible(parts: Sequence[_Summed], places: Sequence[slice]) -> NDArray[np.bool_]:
        """For each of some sums that are shown side by side, which of its columns may have data."""
        found = np.ones((len(parts), max((place.stop for place in places), default=0)), bool)
        if is_blind and has_several_signals:  # these sums cannot judge a bin for each of them
            return ~found
        for place in places if is_blind else ():
            plot = [each.part(place) for each in parts]
            found[:, place] = visible_bins(plot, search.is_signal, config.fit.blind_above, whole=whole_sensitivity)
        return found

    searched = [each.name for each in totals.regions if each.kind == "signal"]
    shown = dict(zip(searched, visible([regions[name] for name in searched], layout.variables), strict=True))
    by_region = []
    for each in totals.regions:
        whole = regions[each.name].whole(shown.get(each.name, np.ones(layout.cells.start, bool)) if has_data else None)
        variables = [_plot(whole, axis, place) for axis, place in zip(plots.variables, layout.variables, strict=True)]
        by_region.append(RegionDistributions(each.name, each.kind, is_blind and each.name in searched, variables))

    cuts: dict[str, list[Distribution]] = {}
    if n_relaxed:
        hidden = passing & is_blind
        relaxed.nominal.yields[:, hidden] = relaxed.nominal.variances[:, hidden] = 0  # they use none of the allowance
        allowed = visible([relaxed], [place for *_, place in layout.cuts])[0] & ~hidden
        whole = relaxed.whole(allowed if has_data else None)
        for cut, axis, place in layout.cuts:
            cuts.setdefault(cut, []).append(_plot(whole, axis, place))

    whole = scores.whole(np.all([[True] * n_cells, *plots.sidebands.values()], axis=0) if has_data else None)
    size = len(plots.score_edges) - 1
    highest = [
        _plot(whole, PlotAxis(name, plots.score_edges), slice(index * size, (index + 1) * size))
        for index, name in enumerate(plots.classes)
    ]
    return DistributionsRecord(by_region, cuts, highest)


def _plot(whole: Distribution, axis: PlotAxis, place: slice) -> Distribution:
    return replace(whole.part(place), name=axis.name, edges=axis.edges, thresholds=axis.thresholds)
