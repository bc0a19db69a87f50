"""Which bins of the control plots, the score plots and the N-1 plots may show data while an analysis is blind."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from analysis.binning.fixed_bins import FixedBins
from analysis.records.bins import FittedBins
from analysis.records.plotted_events import NO_BIN, OWN_HYPOTHESIS, PlottedEvents
from analysis.records.yields import BinnedYields, ChannelYields
from analysis.steps.control_plots.disclosure import (
    Disclosure,
    Indices,
    PlottedSample,
    disclosure,
    opened_bins,
    share_of,
)
from analysis.steps.likelihood.blinding import SHARE_OF_BINS, VISIBLE_SENSITIVITY, signal_groups
from analysis.steps.likelihood.search import Search
from analysis.steps.likelihood.sensitivity import sound_sensitivity, sum_of_sensitivity
from analysis.steps.scoring.batches import Channel

SHARE_OF_ALL = 0.85 * VISIBLE_SENSITIVITY  # the rest is a margin, since the shares come from a finite simulation


class Signal(NamedTuple):
    """What is protected: some processes, under the analysis's own hypothesis or under another."""

    hypothesis: int
    processes: list[int]


class PlotBlinding:
    """Gathers the plots of all regions and cuts, and then decides on all their bins at once.

    Args:
        search: The processes and the regions.
        bins: Those of the fit.
        histograms: Their yields, and the data that they show.
        rivals: The other hypotheses, in the order in which the events count them.
    """

    def __init__(self, search: Search, bins: FittedBins, histograms: BinnedYields, rivals: list[str]) -> None:
        self.search = search
        self.bins = bins
        self.histograms = histograms
        self.rivals = rivals
        self.background_scales = np.where(search.is_signal, 0.0, search.predicted)
        groups = signal_groups(search.is_signal, search.protected)
        self.is_protected = np.isin(np.arange(len(search.processes)), np.concatenate(groups))
        self.signals = [Signal(OWN_HYPOTHESIS, processes) for processes in groups]
        self.signals += [Signal(index, search.signals) for index in range(len(rivals))]
        self.sensitivities, self.allowances = self._sensitivities_and_allowances()
        self._disclosures: list[Disclosure] = []

    def add_region(self, events: Mapping[Channel, PlottedEvents], plots: list[Indices], n_columns: int) -> None:
        """Add the plots of one region, given its selected events in each era and the columns of each plot."""
        parts = []
        shown_bins = []
        n_fit_bins = 0  # the bins of the fit are numbered on through the eras
        for channel, in_channel in events.items():
            thinned = self._with_thin_background(in_channel)
            parts.append(thinned)
            fit_bin = self._shown_bin(channel, thinned)
            shown_bins.append(np.where(fit_bin == NO_BIN, NO_BIN, n_fit_bins + fit_bin))
            n_fit_bins += self.bins.channels[channel.name].any_bins.n_bins
        shown_bin_of_event = np.concatenate(shown_bins)
        shown = _membership(shown_bin_of_event[:, None], n_fit_bins)
        self._add(PlottedEvents.joined(parts), shown, plots, n_columns)

    def add_cut(self, events: PlottedEvents, plots: list[Indices], n_columns: int) -> None:
        """Add the N-1 plots of one cut, given the events that it alone rejects and the columns of each plot."""
        events = self._with_thin_background(events)
        in_no_bin_of_fit = sparse.csr_array((len(events), 1))
        self._add(events, in_no_bin_of_fit, plots, n_columns)

    def decide(self) -> list[Indices]:
        """Return the columns that may show data, for each region and cut in the order in which they were added."""
        return opened_bins(self._disclosures, self.allowances)

    def _add(self, events: PlottedEvents, shown_bins: sparse.csr_array, plots: list[Indices], n_columns: int) -> None:
        """Work out what the plots of some events tell, beyond the shown bins of the fit."""
        bins = _membership(events.columns, n_columns)
        sample = PlottedSample(bins, shown_bins, self._background(events), self._signal_weights(events))
        self._disclosures.append(disclosure(sample, plots, self.sensitivities))

    def _sensitivities_and_allowances(self) -> tuple[NDArray, NDArray]:
        """Return each signal's sum of S^2 / B in the signal regions, and the share that their bins leave to plots."""
        channels = list(self.histograms.channels.values())
        searched = [channel for channel in channels if channel.kind == "signal"]
        sensitivities = np.zeros(len(self.signals))
        told = np.zeros(len(self.signals))
        for channel in searched or channels:
            background = self.background_scales @ np.array(channel.yields)
            variance = self.background_scales**2 @ np.array(channel.variances)
            is_shown = _shows_data(channel) & (channel.kind == "signal")
            for index, signal in enumerate(self.signals):
                yields = self._yields_of(signal, channel)
                sensitivities[index] += sound_sensitivity(yields, background, variance)
                told[index] += sum_of_sensitivity(yields[is_shown], background[is_shown])

        if self.search.rows.polynomials:  # the plotted events do not know their terms, so what they tell is unknown
            return sensitivities, np.zeros(len(self.signals))
        if self.rivals:  # the bins that show data may be those of another hypothesis
            return sensitivities, np.full(len(self.signals), SHARE_OF_ALL - SHARE_OF_BINS)
        return sensitivities, SHARE_OF_ALL - share_of(told, sensitivities)

    def _yields_of(self, signal: Signal, channel: ChannelYields) -> NDArray:
        """Return the yield of a signal in each bin of a channel."""
        yields = np.array(channel.yields)
        if signal.hypothesis == OWN_HYPOTHESIS:
            return yields[signal.processes].sum(axis=0)
        rival = self.rivals[signal.hypothesis]
        if rival in channel.rival_signals:
            return np.array(channel.rival_signals[rival])
        return np.zeros(yields.shape[1])

    def _with_thin_background(self, events: PlottedEvents) -> PlottedEvents:
        """Return the events with fewer of the backgrounds. Only their sum matters, so a small one needs few events."""
        is_protected = self.is_protected[events.process]
        background = events.take(~is_protected).thinned(by_process=False)
        return PlottedEvents.joined([events.take(is_protected), background])

    def _shown_bin(self, channel: Channel, events: PlottedEvents) -> Indices:
        """Return each event's bin in the fit if that shows its data, and else `NO_BIN`."""
        if not len(events):
            return np.empty(0, np.intp)
        bins = self.bins.channels[channel.name].any_bins
        fit_bin = bins.bins_at(events.variable) if isinstance(bins, FixedBins) else bins.predict(events.scores)
        shows_data = _shows_data(self.histograms.channels[channel.name])
        is_shown = (fit_bin >= 0) & shows_data[fit_bin]
        return np.where(is_shown, fit_bin.astype(np.intp), NO_BIN)

    def _background(self, events: PlottedEvents) -> NDArray[np.float64]:
        """Return each event's weight in the background, which is 0 for a signal event.

        Signed weights give no covariance. So all count as positive, scaled to keep the yield of each process.
        """
        n_processes = len(self.search.processes)
        sizes = np.abs(events.weight)
        signed = np.clip(self.background_scales * np.bincount(events.process, events.weight, n_processes), 0, None)
        absolute = np.bincount(events.process, sizes, n_processes)
        scale = np.divide(signed, absolute, out=np.zeros(n_processes), where=absolute > 0)
        return sizes * scale[events.process]

    def _signal_weights(self, events: PlottedEvents) -> sparse.csr_array:
        """Return a matrix with a row for each event and a column for each signal, with its weight in that signal."""
        signal_rows = np.flatnonzero(self.is_protected[events.process])
        hypotheses = events.hypothesis[signal_rows]
        processes = events.process[signal_rows]

        rows_by_signal = []
        columns_by_signal = []
        for column, signal in enumerate(self.signals):
            belongs = (hypotheses == signal.hypothesis) & np.isin(processes, signal.processes)
            rows_by_signal.append(signal_rows[belongs])
            columns_by_signal.append(np.full(belongs.sum(), column))
        rows = np.concatenate(rows_by_signal)
        columns = np.concatenate(columns_by_signal)
        shape = (len(events), len(self.signals))
        return sparse.csr_array((events.weight[rows], (rows, columns)), shape=shape)


def _shows_data(channel: ChannelYields) -> NDArray[np.bool_]:
    """Return which bins of a channel of the fit show their data."""
    data = np.array(channel.data, float)  # None becomes NaN
    return ~np.isnan(data)


def _membership(columns: NDArray, n_columns: int) -> sparse.csr_array:
    """Return a matrix with a row for each event, and 1 in each of the columns that the event has in `columns`."""
    rows, plots = np.nonzero(columns != NO_BIN)
    ones = np.ones(len(rows))
    shape = (len(columns), n_columns)
    return sparse.csr_array((ones, (rows, columns[rows, plots])), shape=shape)
