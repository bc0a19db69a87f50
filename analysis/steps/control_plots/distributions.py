"""From the filled plots to data against the prediction, with all uncertainties, before and after the fit."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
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
from analysis.steps.control_plots.agreement import Expectation, p_value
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
        self.search = search
        self.components = components
        self.nominal = Histograms.empty(len(search.processes), n_bins)
        self.before = Forecast(search, n_bins, None)
        self.after = Forecast(search, n_bins, fit) if fit else None
        self.is_complete = True  # whether the plots hold every process that the fit has here

    def add(self, channel: Channel, era_sums: PlotSums, columns: slice) -> None:
        """Add some columns of an era's sums."""
        sums = _histograms(era_sums, columns)
        shapes = self.search.nuisances.shapes_in(channel, sums, self.components)
        self.before.add(channel, sums, shapes)
        if self.after:
            self.after.add(channel, sums, shapes)
        self.nominal.yields += sums.yields
        self.nominal.variances += sums.variances
        self.nominal.data += sums.data
        self.is_complete &= _has_all_processes(self.search, channel)

    def below_threshold(self) -> Mask:
        """Return the columns that `fit.blind_above` leaves visible for every signal."""
        search = self.search
        background, _ = search.background(self.nominal)
        is_below = np.ones(len(background), bool)
        for processes in signal_groups(search.is_signal, search.protected):
            signal = self.nominal.yields[processes].sum(axis=0)
            is_below &= is_below_threshold(signal, background, search.config.fit.blind_above)
        return is_below

    def whole(self, visible: Mask) -> Distribution:
        """Return all its columns, with the data of the visible ones."""
        data = masked(self.nominal.data, visible) if self.search.has_data else None
        after = self.after.result() if self.after else None
        return Distribution(name="", edges=[], data=data, before=self.before.result(), after=after)

    def with_p_values(self, plot: Distribution, place: slice) -> Distribution:
        """Return the plot of the columns at one place, with the p-values of the data that it shows and of no other."""
        if plot.data is None or not self.is_complete:
            return plot
        data = np.array(plot.data, float)
        expected_before, expected_after = self._expectations
        before = replace(plot.before, p_value=p_value(data, expected_before.part(place)))
        after = None
        if plot.after and expected_after:
            after = replace(plot.after, p_value=p_value(data, expected_after.part(place)))
        return replace(plot, before=before, after=after)

    @cached_property
    def _expectations(self) -> tuple[Expectation, Expectation | None]:
        """Those before and after the fit, once all channels are added."""
        return self.before.expectation(), self.after.expectation() if self.after else None


def _has_all_processes(search: Search, channel: Channel) -> bool:
    """Return whether the fit takes no process of a channel from a ready histogram or from the ABCD method."""
    channels = search.channels if channel.category == ALL_CHANNELS else [channel]
    for included in channels:
        if search.ready_histograms(included) or included.category in search.config.abcd_channels:
            return False
    return True


def _histograms(era_sums: PlotSums, columns: slice) -> Histograms:
    """Return some columns of an era's sums, whose last row is the data. Their changes are taken to have no noise."""
    yields = era_sums.yields[:-1, columns]
    changes = era_sums.changes[:, :-1, columns]
    return Histograms(
        yields=yields,
        variances=era_sums.variances[:-1, columns],
        data=era_sums.yields[-1, columns],
        change=dict(zip(era_sums.directions, changes, strict=True)),
        noise=dict.fromkeys(era_sums.directions, np.zeros_like(yields)),
    )


class _Visible(NamedTuple):
    """The columns that show data: in the variables of each region, in the highest scores, and in the N-1 plots."""

    regions: dict[str, Mask]
    scores: Mask
    relaxed: Mask


class _AllPlots:
    """The sums of all eras, and while blind their samples of events.

    Attributes:
        regions: The control plots of each region.
        scores: The plots of the highest score, over all signal regions.
        relaxed: The N-1 plots.
        passing: Which columns of the N-1 plots hold an event that passes the cut.
        selected: The sample of selected events, by region and channel.
        rejected: For each era, the sample of events that fail just one cut.
        rivals: The other hypotheses of a scan.
    """

    def __init__(self, search: Search, plots: PlotPlan, totals: YieldSummary) -> None:
        self.search = search
        self.plots = plots
        self.layout = Layout(plots, search.channels[0].era)
        self.n_variable_columns = self.layout.cells.start
        self.kinds = {region.name: region.kind for region in totals.regions}

        components = completed(totals.components)
        self.regions: dict[str, _Summed] = {}
        self.selected: dict[str, dict[Channel, PlottedEvents]] = {}
        for name in self.kinds:
            self.regions[name] = _Summed(search, self.n_variable_columns, totals.fit, components)
            self.selected[name] = {}
        self.scores = _Summed(search, self.layout.n_cells, None, components)
        self.relaxed = _Summed(search, self.layout.n_relaxed, None, components)
        self.passing = np.zeros(self.layout.n_relaxed, bool)
        self.rejected: list[PlottedEvents] = []
        self.rivals: list[str] = []

    def add(self, era: str, sums: PlotSums) -> None:
        """Add the sums of one era."""
        layout = Layout(self.plots, era)
        for index, category in enumerate(layout.categories):
            channel = Channel(era, category)
            region = category or INCLUSIVE
            if region not in self.regions:
                continue
            columns = layout.channel(index)
            first_cell = columns.start + layout.cells.start
            self.regions[region].add(channel, sums, slice(columns.start, first_cell))
            if self.kinds[region] == "signal":
                self.scores.add(channel, sums, slice(first_cell, columns.stop))
            if sums.selected is not None:
                self.selected[region][channel] = sums.selected.take(sums.selected.group == index)
        if layout.n_relaxed:
            self.relaxed.add(Channel(era, ALL_CHANNELS), sums, layout.relaxed)
        if sums.rejected is not None:
            self.rejected.append(sums.rejected)
        self.passing |= sums.passing
        self.rivals = sums.rivals

    def everything(self, shows: bool) -> _Visible:
        """Return that all columns show their data, or that none does."""
        return _Visible(
            regions={name: np.full(self.n_variable_columns, shows) for name in self.regions},
            scores=np.full(self.layout.n_cells, shows),
            relaxed=np.full(self.layout.n_relaxed, shows),
        )

    def candidates(self) -> _Visible:
        """Return the columns that could show data while blind, if they told nothing."""
        regions = {}
        for name, kind in self.kinds.items():
            regions[name] = np.full(self.n_variable_columns, kind != "signal")
        if self.rivals:  # each hypothesis has another sideband, and the plots of two could be subtracted
            return self.everything(False)._replace(regions=regions)

        for name, kind in self.kinds.items():
            if kind == "signal":
                regions[name] = self.regions[name].below_threshold() & ~self._of_fitted_variable(name)
        in_all_sidebands = np.all(list(self.plots.sidebands.values()), axis=0)
        scores = in_all_sidebands & self.scores.below_threshold()
        relaxed = ~self.passing & self.relaxed.below_threshold()
        return _Visible(regions, scores, relaxed)

    def _of_fitted_variable(self, region: str) -> Mask:
        """Return the columns of the variable of a region's fixed bins, which the sideband cuts on and the fit shows."""
        variable = region_of(self.search.config.regions, region).variable
        is_fitted = np.zeros(self.n_variable_columns, bool)
        for axis, place in zip(self.plots.variables, self.layout.variables, strict=True):
            is_fitted[place] = variable in (axis.expression or axis.name, axis.name)
        return is_fitted

    def visible_while_blind(self, bins: FittedBins, histograms: BinnedYields) -> _Visible:
        """Return the candidates that, with the shown bins of the fit, tell no more than blinding allows."""
        candidates = self.candidates()
        blinding = PlotBlinding(self.search, bins, histograms, self.rivals)
        self._add_regions(blinding, candidates)
        self._add_cuts(blinding, candidates)
        opened = blinding.decide()
        opened_in_regions = opened[: len(self.selected)]
        opened_in_cuts = opened[len(self.selected) :]

        regions = {}
        scores = candidates.scores
        for name, columns in zip(self.selected, opened_in_regions, strict=True):
            is_open = np.isin(np.arange(self.layout.width), columns)
            regions[name] = is_open[: self.n_variable_columns]
            if self.kinds[name] == "signal":  # the plots of the highest score add up all signal regions
                scores = scores & is_open[self.layout.cells]

        relaxed = np.zeros(self.layout.n_relaxed, bool)
        for columns in opened_in_cuts:
            relaxed[columns] = True
        return _Visible(regions, scores, relaxed)

    def _add_regions(self, blinding: PlotBlinding, candidates: _Visible) -> None:
        """Hand the blinding each region's events, and the candidates among the columns of its plots."""
        for name, events in self.selected.items():
            plots = [_columns(candidates.regions[name], place) for place in self.layout.variables]
            if self.kinds[name] == "signal":
                score_columns = self.layout.cells.start + np.flatnonzero(candidates.scores)
                plots += _bin_by_bin(score_columns)
            blinding.add_region(events, plots, self.layout.width)

    def _add_cuts(self, blinding: PlotBlinding, candidates: _Visible) -> None:
        """Hand the blinding the events that each cut rejects, and the candidates among the columns of its plots."""
        rejected = PlottedEvents.joined(self.rejected)
        for index, cut in enumerate(self.plots.cuts):
            plots = []
            for plot in self.layout.cuts:
                if plot.cut == cut:
                    plots += _bin_by_bin(_columns(candidates.relaxed, plot.place))
            events = rejected.take(rejected.group == index)
            blinding.add_cut(events, plots, self.layout.n_relaxed)

    def region_plots(self, name: str, visible: Mask) -> RegionDistributions:
        """Return the control plots of one region. A plot without any visible column is withheld."""
        whole = self.regions[name].whole(visible)
        variables = []
        withheld = []
        for axis, place in zip(self.plots.variables, self.layout.variables, strict=True):
            if visible[place].any():
                variables.append(self.regions[name].with_p_values(_plot(whole, axis, place), place))
            else:
                withheld.append(axis.name)
        kind = self.kinds[name]
        is_sideband = self.plots.blind and kind == "signal"
        return RegionDistributions(name, kind, is_sideband, variables, withheld)

    def cut_plots(self, visible: Mask) -> dict[str, list[Distribution]]:
        """Return the N-1 plots of each cut."""
        if not self.layout.cuts:
            return {}
        whole = self.relaxed.whole(visible)
        by_cut: dict[str, list[Distribution]] = {}
        for cut, axis, place in self.layout.cuts:
            by_cut.setdefault(cut, []).append(self.relaxed.with_p_values(_plot(whole, axis, place), place))
        return by_cut

    def score_plots(self, visible: Mask) -> list[Distribution]:
        """Return for each class the plot of its score, for the events in which that is the highest."""
        whole = self.scores.whole(visible)
        edges = self.plots.score_edges
        n_bins = len(edges) - 1
        distributions = []
        for index, name in enumerate(self.plots.classes):
            place = slice(index * n_bins, (index + 1) * n_bins)
            distributions.append(_plot(whole, PlotAxis(name, edges), place))
        return distributions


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
    channels += [Channel(era, ALL_CHANNELS) for era in eras]
    all_plots = _AllPlots(Search(config, channels), plots, totals)
    for era, stored in eras.items():
        all_plots.add(era, stored.load())

    visible = all_plots.visible_while_blind(bins, histograms) if plots.blind else all_plots.everything(True)

    return DistributionsRecord(
        regions=[all_plots.region_plots(name, visible.regions[name]) for name in all_plots.regions],
        cuts=all_plots.cut_plots(visible.relaxed),
        scores=all_plots.score_plots(visible.scores),
    )


def _columns(is_candidate: Mask, place: slice) -> Indices:
    """Return the columns of one plot that are candidates."""
    return place.start + np.flatnonzero(is_candidate[place])


def _bin_by_bin(columns: Indices) -> list[Indices]:
    """Return each column as a plot of its own, for a plot that is worth showing in part."""
    return list(columns[:, None])


def _plot(whole: Distribution, axis: PlotAxis, place: slice) -> Distribution:
    """Return the columns at one place as a plot with this axis."""
    return replace(whole.part(place), name=axis.name, edges=axis.edges, thresholds=axis.thresholds)
