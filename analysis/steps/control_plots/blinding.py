"""Which bins of the control plots, the score plots and the N-1 plots may show data while an analysis is blind."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from analysis.binning.fixed_bins import FixedBins
from analysis.records.bins import FittedBins
from analysis.records.plotted_events import NO_BIN, OWN_HYPOTHESIS, PlottedEvents
from analysis.records.yields import BinnedYields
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
        self.search, self.bins, self.histograms, self.rivals = search, bins, histograms, rivals
        groups = signal_groups(search.is_signal, search.strengths)
        self.signals = [Signal(OWN_HYPOTHESIS, processes) for processes in groups]
        self.signals += [Signal(index, search.signals) for index in range(len(rivals))]
        self.sensitivities, self.allowances = self._sensitivities_and_allowances()
        self._disclosures: list[Disclosure] = []

    def add_region(self, events: Mapping[Channel, PlottedEvents], plots: list[Indices], n_columns: int) -> None:
        """Add the plots of one region, given its selected events in each era and the columns of each plot."""
        parts, shown_bins, n_shown = [], [], 0
        for channel, in_channel in events.items():
            parts.append(self._with_thin_background(in_channel))
            fit_bin = self._shown_bin(channel, parts[-1])
            shown_bins.append(np.where(fit_bin == NO_BIN, NO_BIN, n_shown + fit_bin))
            n_shown += self.bins.channels[channel.name].any_bins.n_bins
        shown = _membership(np.concatenate(shown_bins)[:, None], n_shown)
        self._add(PlottedEvents.joined(parts), shown, plots, n_columns)

    def add_cut(self, events: PlottedEvents, plots: list[Indices], n_columns: int) -> None:
        """Add the N-1 plots of one cut, given the events that it alone rejects and the columns of each plot."""
        events = self._with_thin_background(events)
        self._add(events, sparse.csr_array((len(events), 1)), plots, n_columns)

    def decide(self) -> list[Indices]:
        """Return the columns that may show data, for each region and cut in the order in which they were added."""
        return opened_bins(self._disclosures, self.allowances)

    def _add(self, events: PlottedEvents, shown_bins: sparse.csr_array, plots: list[Indices], n_columns: int) -> None:
        bins = _membership(events.columns, n_columns)
        sample = PlottedSample(bins, shown_bins, self._background(events), self._signal_weights(events))
        self._disclosures.append(disclosure(sample, plots, self.sensitivities))

    def _sensitivities_and_allowances(self) -> tuple[NDArray, NDArray]:
        """Each signal's sum of S^2 / B in the signal regions, and the share that their bins leave to the plots."""
        channels = list(self.histograms.channels.values())
        searched = [channel for channel in channels if channel.kind == "signal"]
        sensitivities, told = np.zeros(len(self.signals)), np.zeros(len(self.signals))
        for channel in searched or channels:
            yields = np.array(channel.yields)
            background = yields[~self.search.is_signal].sum(axis=0)
            variance = np.array(channel.variances)[~self.search.is_signal].sum(axis=0)
            is_shown = ~np.isnan(np.array(channel.data, float)) & (channel.kind == "signal")
            for index, (hypothesis, processes) in enumerate(self.signals):
                if hypothesis == OWN_HYPOTHESIS:
                    signal = yields[processes].sum(axis=0)
                else:
                    signal = np.array(channel.rival_signals.get(self.rivals[hypothesis], 0 * background))
                sensitivities[index] += sound_sensitivity(signal, background, variance)
                told[index] += sum_of_sensitivity(signal[is_shown], background[is_shown])
        if self.rivals:  # the bins that show data may be those of another hypothesis
            return sensitivities, np.full(len(self.signals), SHARE_OF_ALL - SHARE_OF_BINS)
        return sensitivities, SHARE_OF_ALL - share_of(told, sensitivities)

    def _with_thin_background(self, events: PlottedEvents) -> PlottedEvents:
        """Only the sum of the backgrounds matters, so a small one needs few events."""
        is_signal = self.search.is_signal[events.process]
        background = events.take(~is_signal).thinned(by_process=False)
        return PlottedEvents.joined([events.take(is_signal), background])

    def _shown_bin(self, channel: Channel, events: PlottedEvents) -> Indices:
        """Each event's bin in the fit if that shows its data, and else `NO_BIN`."""
        bins = self.bins.channels[channel.name].any_bins
        if isinstance(bins, FixedBins):
            fit_bin = bins.bins_at(events.variable)
        else:
            fit_bin = bins.predict(events.scores) if len(events) else np.empty(0, np.intp)
        data = np.array(self.histograms.channels[channel.name].data, float)
        is_shown = (fit_bin >= 0) & ~np.isnan(data[fit_bin])
        return np.where(is_shown, fit_bin.astype(np.intp), NO_BIN)

    def _background(self, events: PlottedEvents) -> NDArray[np.float64]:
        """Signed weights give no covariance. So all count as positive, scaled to keep the yield of each process."""
        n_processes = len(self.search.processes)
        signed = np.bincount(events.process, events.weight, n_processes).clip(0)
        absolute = np.bincount(events.process, np.abs(events.weight), n_processes)
        scale = np.divide(signed, absolute, out=np.zeros(n_processes), where=(absolute > 0) & ~self.search.is_signal)
        return np.abs(events.weight) * scale[events.process]

    def _signal_weights(self, events: PlottedEvents) -> sparse.csr_array:
        candidates = np.flatnonzero(self.search.is_signal[events.process])
        hypotheses, processes = events.hypothesis[candidates], events.process[candidates]
        members = []
        for signal in self.signals:
            members.append(candidates[(hypotheses == signal.hypothesis) & np.isin(processes, signal.processes)])
        rows = np.concatenate(members)
        columns = np.repeat(np.arange(len(members)), [len(rows_of_signal) for rows_of_signal in members])
        return sparse.csr_array((events.weight[rows], (rows, columns)), shape=(len(events), len(members)))


def _membership(columns: NDArray, n_columns: int) -> sparse.csr_array:
    """From each event's columns, a matrix with a row for each event and 1 in those columns."""
    rows, places = np.nonzero(columns != NO_BIN)
    return sparse.csr_array((np.ones(len(rows)), (rows, columns[rows, places])), shape=(len(columns), n_columns))
