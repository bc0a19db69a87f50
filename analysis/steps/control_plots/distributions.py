"""From the filled plots to data against the prediction, with all uncertainties, before and after the fit."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.config import Analysis
from analysis.config.regions import INCLUSIVE, region_of
from analysis.records import Stored
from analysis.records.bins import FittedBins
from analysis.records.distributions import Distribution, DistributionsRecord, PlotAxis, PlotPlan, RegionDistributions
from analysis.records.plot_sums import PlotSums
from analysis.records.plotted_events import PlottedEvents
from analysis.records.totals import FittedValues, YieldSummary
from analysis.records.yields import BinnedYields
from analysis.steps.control_plots.axes import Layout
from analysis.steps.control_plots.blinding import PlotBlinding
from analysis.steps.control_plots.disclosure import Indices
from analysis.steps.control_plots.prediction import Forecast
from analysis.steps.likelihood.blinding import is_below_threshold, masked, signal_groups
from analysis.steps.likelihood.histograms import Histograms
from analysis.steps.likelihood.search import Search
from analysis.steps.scoring.batches import Channel
from analysis.systematics.components import Components, completed

Mask = NDArray[np.bool_]
ALL_CHANNELS = "all channels"  # no channel can have this name, so no uncertainty of some channels applies to it


class _Summed:
    """Some channels with the same bins, added up."""

    def __init__(self, search: Search, n_bins: int, fit: FittedValues | None, components: Components) -> None:
        self.search, self.components = search, components
        self.nominal = Histograms.empty(len(search.processes), n_bins)
        self.forecasts = [Forecast(search, n_bins, each) for each in ([None, fit] if fit else [None])]

    def add(self, channel: Channel, era: PlotSums, columns: slice) -> None:
        """Add some columns of an era's sums."""
        yields, variances, data = era.yields[:-1, columns], era.variances[:-1, columns], era.yields[-1, columns]
        change = dict(zip(era.directions, era.changes[:, :-1, columns], strict=True))
        sums = Histograms(yields, variances, data, change, dict.fromkeys(change, np.zeros_like(yields)))
        shapes = self.search.nuisances.shapes_in(channel, sums, self.components)
        for forecast in self.forecasts:
            forecast.add(channel, sums, shapes)
        self.nominal.yields += yields
        self.nominal.variances += variances
        self.nominal.data += data

    def below_threshold(self) -> Mask:
        """Return the columns that `fit.blind_above` leaves visible for every signal."""
        search = self.search
        background, _ = search.background(self.nominal)
        is_below = np.ones(len(background), bool)
        for processes in signal_groups(search.is_signal, search.strengths):
            signal = self.nominal.yields[processes].sum(axis=0)
            is_below &= is_below_threshold(signal, background, search.config.fit.blind_above)
        return is_below

    def whole(self, visible: Mask) -> Distribution:
        """Return all its columns, with the data of the visible ones."""
        data = masked(self.nominal.data, visible) if self.search.has_data else None
        before, *after = (forecast.result() for forecast in self.forecasts)
        return Distribution("", [], data, before, after[0] if after else None)


class _Visible(NamedTuple):
    """The columns that show data: in the variables of each region, in the highest scores, and in the N-1 plots."""

    regions: dict[str, Mask]
    scores: Mask
    relaxed: Mask


class _AllPlots:
    """The sums of all eras, and while blind their samples of events."""

    def __init__(self, search: Search, plots: PlotPlan, totals: YieldSummary) -> None:
        self.search, self.plots = search, plots
        self.layout = layout = Layout(plots, search.channels[0].era)
        self.kinds = {region.name: region.kind for region in totals.regions}
        components = completed(totals.components)
        self.regions = {name: _Summed(search, layout.cells.start, totals.fit, components) for name in self.kinds}
        self.scores = _Summed(search, layout.cells.stop - layout.cells.start, None, components)
        self.passing = np.zeros(layout.relaxed.stop - layout.relaxed.start, bool)
        self.relaxed = _Summed(search, len(self.passing), None, components)
        self.selected: dict[str, dict[Channel, PlottedEvents]] = {name: {} for name in self.kinds}
        self.rejected: list[PlottedEvents] = []
        self.rivals: list[str] = []

    def add(self, era: str, sums: PlotSums) -> None:
        """Add the sums of one era."""
        layout = Layout(self.plots, era)
        for index, category in enumerate(layout.categories):
            channel, region = Channel(era, category), category or INCLUSIVE
            if region not in self.regions:
                continue
            start = layout.channel(index).start
            self.regions[region].add(channel, sums, slice(start, start + layout.cells.start))
            if self.kinds[region] == "signal":
                self.scores.add(channel, sums, slice(start + layout.cells.start, start + layout.cells.stop))
            if sums.selected is not None:
                self.selected[region][channel] = sums.selected.take(sums.selected.group == index)
        if len(self.passing):
            self.relaxed.add(Channel(era, ALL_CHANNELS), sums, layout.relaxed)
        if sums.rejected is not None:
            self.rejected.append(sums.rejected)
        self.passing |= sums.passing
        self.rivals = sums.rivals

    def everything(self, shows: bool) -> _Visible:
        """Return that all columns show their data, or that none does."""
        regions = {name: np.full(self.layout.cells.start, shows) for name in self.regions}
        return _Visible(regions, np.full(len(self.scores.nominal.data), shows), np.full(len(self.passing), shows))

    def candidates(self) -> _Visible:
        """Return the columns that could show data while blind, if they told nothing."""
        nothing = self.everything(False)
        regions = {name: np.full(self.layout.cells.start, kind != "signal") for name, kind in self.kinds.items()}
        if self.rivals:  # each hypothesis has another sideband, and the plots of two could be subtracted
            return nothing._replace(regions=regions)
        for name, kind in self.kinds.items():
            if kind == "signal":
                regions[name] = self.regions[name].below_threshold() & ~self._of_own_variable(name)
        in_all_sidebands = np.all(list(self.plots.sidebands.values()), axis=0)
        scores = in_all_sidebands & self.scores.below_threshold()
        return _Visible(regions, scores, ~self.passing & self.relaxed.below_threshold())

    def _of_own_variable(self, region: str) -> Mask:
        """The columns of the variable of a region's fixed bins, which the sideband cuts on and the fit shows."""
        own_variable = region_of(self.search.config.regions, region).variable
        found = np.zeros(self.layout.cells.start, bool)
        for axis, place in zip(self.plots.variables, self.layout.variables, strict=True):
            found[place] = own_variable in (axis.expression or axis.name, axis.name)
        return found

    def visible_while_blind(self, bins: FittedBins, histograms: BinnedYields) -> _Visible:
        """Return the candidates that, with the shown bins of the fit, tell no more than blinding allows."""
        layout, candidates = self.layout, self.candidates()
        blinding = PlotBlinding(self.search, bins, histograms, self.rivals)
        for name, events in self.selected.items():
            plots = [_columns(candidates.regions[name], place) for place in layout.variables]
            if self.kinds[name] == "signal":
                plots += _bin_by_bin(layout.cells.start + np.flatnonzero(candidates.scores))
            blinding.add_region(events, plots, layout.width)
        rejected = PlottedEvents.joined(self.rejected)
        for index, cut in enumerate(self.plots.cuts):
            plots = []
            for name, _, place in layout.cuts:
                plots += _bin_by_bin(_columns(candidates.relaxed, place)) if name == cut else []
            blinding.add_cut(rejected.take(rejected.group == index), plots, len(self.passing))
        opened = blinding.decide()

        regions, scores = {}, candidates.scores
        for name, columns in zip(self.selected, opened, strict=False):
            is_open = np.isin(np.arange(layout.width), columns)
            regions[name] = is_open[: layout.cells.start]
            if self.kinds[name] == "signal":  # the plots of the highest score add up all signal regions
                scores = scores & is_open[layout.cells]
        relaxed = np.zeros(len(self.passing), bool)
        for columns in opened[len(regions) :]:
            relaxed[columns] = True
        return _Visible(regions, scores, relaxed)


def compare_distributions(
    config: Analysis,
    plots: PlotPlan,
    eras: Mapping[str, Stored[PlotSums]],
    totals: YieldSummary,
    bins: FittedBins,
    histograms: BinnedYields,
) -> DistributionsRecord:
    """Return each plot of each region, over all eras.

    While blind, a signal region holds only its sideband, and an N-1 plot has data only in bins that hold no selected
    event. Of all that is left, only so much is shown that it tells little of the signal, taken together.

    Args:
        config: The likelihood and the blinding.
        plots: What was filled.
        eras: The sums.
        totals: For the fit, and the order of the regions.
        bins: Those of the fit.
        histograms: The data that those bins show.
    """
    channels = [Channel(era, category) for era, category in plots.channels]
    search = Search(config, [*channels, *(Channel(era, ALL_CHANNELS) for era in eras)])
    summed = _AllPlots(search, plots, totals)
    for era, stored in eras.items():
        summed.add(era, stored.load())
    layout = summed.layout
    visible = summed.visible_while_blind(bins, histograms) if plots.blind else summed.everything(True)

    regions = []
    for name, kind in summed.kinds.items():
        whole = summed.regions[name].whole(visible.regions[name])
        variables, withheld = [], []
        for axis, place in zip(plots.variables, layout.variables, strict=True):
            if visible.regions[name][place].any():
                variables.append(_plot(whole, axis, place))
            else:
                withheld.append(axis.name)
        regions.append(RegionDistributions(name, kind, plots.blind and kind == "signal", variables, withheld))

    cuts: dict[str, list[Distribution]] = {}
    if layout.cuts:
        whole = summed.relaxed.whole(visible.relaxed)
        for cut, axis, place in layout.cuts:
            cuts.setdefault(cut, []).append(_plot(whole, axis, place))

    whole = summed.scores.whole(visible.scores)
    size = len(plots.score_edges) - 1
    highest = []
    for index, name in enumerate(plots.classes):
        highest.append(_plot(whole, PlotAxis(name, plots.score_edges), slice(index * size, (index + 1) * size)))
    return DistributionsRecord(regions, cuts, highest)


def _columns(is_candidate: Mask, place: slice) -> Indices:
    """The columns of one plot that are candidates."""
    return place.start + np.flatnonzero(is_candidate[place])


def _bin_by_bin(columns: Indices) -> list[Indices]:
    """Each column as a plot of its own, for a plot that is worth showing in part."""
    return list(columns[:, None])


def _plot(whole: Distribution, axis: PlotAxis, place: slice) -> Distribution:
    return replace(whole.part(place), name=axis.name, edges=axis.edges, thresholds=axis.thresholds)
