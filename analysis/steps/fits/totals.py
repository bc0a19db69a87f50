"""The yields of all regions with their errors, before and after the fit that blinding allows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from analysis.config import Analysis
from analysis.config.regions import INCLUSIVE
from analysis.inference.models.spec import ONE_BIN, Workspace, predicted_values, process_of
from analysis.inference.results.propagation import Propagation, predicted_mu
from analysis.records.bins import FittedBins
from analysis.records.distributions import Distribution, Predicted
from analysis.records.totals import Estimate, FittedValues, OrderedBins, RegionTotals, Totals, YieldSummary
from analysis.records.yields import BinnedYields
from analysis.steps.fits.control_fit import pulls
from analysis.steps.fits.rankings import NO_GROUP, Grouping, in_order_of_purity, rankings
from analysis.steps.fits.regions import AllowedFit, allowed_fit
from analysis.steps.likelihood.sensitivity import purity_by_bin, sensitivity_by_bin, sum_of_sensitivity

KINDS = ("signal", "control", "validation")


@dataclass(frozen=True)
class _Prediction:
    """The yields of all bins, before or after a fit. `mu` is None unless the signal strength was fitted.

    The methods take `groups`, which has for each bin the number of the group into which it is added.
    """

    propagation: Propagation
    signals: list[str]
    backgrounds: list[str]
    measurement: bool
    mu: float | None = None
    parameters: dict[str, float] = field(default_factory=dict)

    @property
    def processes(self) -> list[str]:
        """The signals, and then the backgrounds."""
        return self.signals + self.backgrounds

    def in_groups(self, groups: NDArray[np.intp]) -> Predicted:
        """Return the yield of each process in each group, and the error of the total that a plot shows."""
        yields = {}
        for process in self.processes:
            values, _ = self.propagation.total([process], groups)
            yields[process] = values.tolist()
        predicted = Predicted(yields, [], self.mu, self.measurement, self.parameters)
        in_total = self.processes if predicted.includes_signal else self.backgrounds
        _, error = self.propagation.total(in_total, groups)
        return replace(predicted, error=error.tolist())

    def totals(self, groups: NDArray[np.intp]) -> list[Totals]:
        """Return for each group the yield and error of each process, of all backgrounds, and of all processes."""
        by_process = {process: self._estimates([process], groups) for process in self.processes}
        background = self._estimates(self.backgrounds, groups)
        total = self._estimates(self.processes, groups)

        totals = []
        for group in range(len(total)):
            processes = {process: by_process[process][group] for process in self.processes}
            totals.append(Totals(processes, background[group], total[group]))
        return totals

    def _estimates(self, processes: Sequence[str], groups: NDArray[np.intp]) -> list[Estimate]:
        """Return the sum of some processes in each group, with its error."""
        values, errors = self.propagation.total(processes, groups)
        estimates = []
        for value, error in zip(values.tolist(), errors.tolist(), strict=True):
            estimates.append(Estimate(value, error))
        return estimates


class _Comparison:
    """The data and the predictions in the bins of all channels, which lie side by side in one array.

    Attributes:
        places: Where each channel's bins are in that array.
        data: The count of each bin, or NaN where it is blinded or missing.
    """

    def __init__(self, histograms: BinnedYields, before: _Prediction, after: _Prediction | None) -> None:
        self.histograms = histograms
        self.before = before
        self.after = after
        self.places = before.propagation.model.channels
        self.n_bins = len(before.propagation.model.counts)

        self.data = np.full(self.n_bins, np.nan)
        self.shows_data = False
        for name, place in self.places.items():
            shown = histograms.channels[name].data
            if shown:
                self.data[place] = np.array(shown, float)
                self.shows_data = True

    def distribution(self, grouping: Grouping) -> Distribution:
        """Return the data and the predictions in the bins of a plot."""
        groups = grouping.groups
        data = self._counts(groups) if self.shows_data else None
        before = self.before.in_groups(groups)
        after = self.after.in_groups(groups) if self.after else None
        return Distribution(grouping.name, grouping.edges.tolist(), data, before, after)

    def region_totals(self, regions: Mapping[str, list[str]]) -> list[RegionTotals]:
        """Return the totals of each region, given the names of its channels."""
        region_of_bin = np.empty(self.n_bins, np.intp)
        for index, channels in enumerate(regions.values()):
            for channel in channels:
                region_of_bin[self.places[channel]] = index
        n_bins = np.bincount(region_of_bin).tolist()
        data = self._counts(region_of_bin)
        before = self.before.totals(region_of_bin)
        after = self.after.totals(region_of_bin) if self.after else None

        totals = []
        for index, (name, channels) in enumerate(regions.items()):
            region = RegionTotals(
                name=name,
                kind=self.histograms.channels[channels[0]].kind,
                channels=channels,
                n_bins=n_bins[index],
                data=data[index],
                before=before[index],
                after=after[index] if after else None,
            )
            totals.append(region)
        return totals

    def _counts(self, groups: NDArray[np.intp]) -> list[float | None]:
        """Return the data in each group, or None if any of its bins is blinded."""
        is_counted = groups != NO_GROUP
        counts = np.bincount(groups[is_counted], self.data[is_counted]).astype(float)
        return [None if np.isnan(count) else count for count in counts.tolist()]


def summarise_yields(
    config: Analysis, bins: FittedBins, histograms: BinnedYields, workspace: Workspace
) -> YieldSummary:
    """Return the yields by region, by bin and by S / B, before and after a fit.

    While blind, that is the background-only fit to the control regions, if they have data. Else it is the whole fit.

    Args:
        config: The processes, and whether this is a measurement.
        bins: Says which category each channel belongs to.
        histograms: The data, as far as they may be shown.
        workspace: The workspace of all regions.
    """
    signals = [name for name, process in config.processes.items() if process.signal]
    backgrounds = [name for name in config.processes if name not in signals]
    channels = {}
    for name, channel in histograms.channels.items():
        channels[name] = replace(channel, category=bins.channels[name].category)
    histograms = replace(histograms, channels=channels)
    return summarise_processes(histograms, workspace, signals, backgrounds, config.plots.measurement)


def summarise_processes(
    histograms: BinnedYields, workspace: Workspace, signals: list[str], backgrounds: list[str], measurement: bool
) -> YieldSummary:
    """Return what `summarise_yields` does, for a workspace that has these signals and backgrounds."""
    allowed = allowed_fit(workspace, histograms)
    before = _Prediction(allowed.before.with_mu(predicted_mu(workspace)), signals, backgrounds, measurement)
    after = None
    fitted_values = None
    if allowed.channels:
        after, fitted_values = _after_fit(before, allowed, workspace, histograms)

    comparison = _Comparison(histograms, before, after)
    places = comparison.places
    n_bins = comparison.n_bins
    ungrouped = Grouping(name="", edges=np.arange(n_bins + 1), groups=np.arange(n_bins))
    every_bin = comparison.distribution(ungrouped)

    signal = _sum_of(every_bin.before, signals)
    background = _sum_of(every_bin.before, backgrounds)

    signal_channels = [name for name in places if histograms.channels[name].kind == "signal"]
    is_searched = np.zeros(n_bins, bool)
    sensitivity = {}
    for name in signal_channels or places:
        place = places[name]
        is_searched[place] = True
        sensitivity[name] = sum_of_sensitivity(signal[place], background[place])
    most_sensitive_first = sorted(sensitivity, key=lambda name: -sensitivity[name])

    ranked = []
    purity = purity_by_bin(signal, background)
    for ranking in rankings(purity, sensitivity_by_bin(signal, background), is_searched):
        ranked.append(comparison.distribution(ranking))

    regions = _regions(histograms, list(places), sensitivity)
    channels = {}
    for names in regions.values():
        for name in names:
            channels[name] = _of_channel(every_bin, name, places[name], histograms.channels[name].edges)

    return YieldSummary(
        regions=comparison.region_totals(regions),
        channels=channels,
        ranked=ranked[0],
        ranked_negative=ranked[1] if len(ranked) > 1 else None,
        sensitivity={name: sensitivity[name] for name in most_sensitive_first},
        fit=fitted_values,
        warnings=allowed.warnings,
        components=histograms.components,
        ordered=_ordered_bins(comparison, regions, signal, background),
    )


def _ordered_bins(
    comparison: _Comparison, regions: Mapping[str, list[str]], signal: NDArray, background: NDArray
) -> dict[str, OrderedBins]:
    """Return the bins of each region that has learned them, in order of S / B."""
    ordered = {}
    for region, names in regions.items():
        channels = [comparison.histograms.channels[name] for name in names]
        if not channels[0].learned:
            continue
        are_shared = all(channel.centres == channels[0].centres for channel in channels)
        groups = np.full(comparison.n_bins, NO_GROUP)
        for name, channel in zip(names, channels, strict=True):
            first = 0 if are_shared else groups.max() + 1
            groups[comparison.places[name]] = first + np.arange(len(channel.centres))
        grouping, order = in_order_of_purity(groups, signal, background)
        ordered[region] = OrderedBins(comparison.distribution(grouping), order if are_shared else None)
    return ordered


def _after_fit(
    before: _Prediction, fit: AllowedFit, workspace: Workspace, histograms: BinnedYields
) -> tuple[_Prediction, FittedValues]:
    """Return the prediction and the parameters after a fit. After a background-only fit, the signal is as predicted."""
    model = fit.after.model
    parameters = {}
    if histograms.blind:
        propagation = fit.after.with_mu(predicted_mu(workspace))
        mu = None
    else:
        propagation = fit.after
        mu = float(propagation.values[model.poi])
        for name in predicted_values(workspace):
            parameters[name] = float(propagation.values[model.index_of(name)])
    fitted_values = FittedValues(
        channels=fit.channels,
        mu=mu,
        names=model.names,
        values=propagation.values.tolist(),
        covariance=propagation.covariance.tolist(),
        free=[parameter.name for parameter in fit.parameters if parameter.free],
        parameters=parameters,
        yields_in_bins=_yields_with_factors_of_bins(workspace, histograms),
        pulls=pulls(fit.before, fit.after),
    )
    return replace(before, propagation=propagation, mu=mu, parameters=parameters), fitted_values


def _yields_with_factors_of_bins(workspace: Workspace, histograms: BinnedYields) -> dict[str, dict[str, list[float]]]:
    """Return, by channel and process, the yields of those processes that have a sample for each bin."""
    yields: dict[str, dict[str, list[float]]] = {}
    for channel in workspace["channels"]:
        name = channel["name"]
        for sample in channel["samples"]:
            if ONE_BIN in sample["name"]:
                process = process_of(sample["name"])
                row = histograms.processes.index(process)
                yields.setdefault(name, {})[process] = histograms.channels[name].yields[row]
    return yields


def _sum_of(predicted: Predicted, processes: Sequence[str]) -> NDArray:
    """Return the yield of some processes together in each bin."""
    yields = [predicted.yields[process] for process in processes]
    return np.sum(yields, axis=0)


def _regions(
    histograms: BinnedYields, channels: Sequence[str], sensitivity: Mapping[str, float]
) -> dict[str, list[str]]:
    """Return the channels of each region. The regions are in the order of `KINDS`, and then by falling sensitivity."""
    regions: dict[str, list[str]] = {}
    for channel in channels:
        region = histograms.channels[channel].category or INCLUSIVE
        regions.setdefault(region, []).append(channel)

    def rank(region: str) -> tuple[int, float]:
        names = regions[region]
        kind = histograms.channels[names[0]].kind
        total_sensitivity = sum(sensitivity.get(name, 0.0) for name in names)
        return KINDS.index(kind), -total_sensitivity

    return {region: regions[region] for region in sorted(regions, key=rank)}


def _of_channel(every_bin: Distribution, name: str, place: slice, edges: list[float] | None) -> Distribution:
    """Return the bins of one channel. Bins without edges are centred on their numbers."""
    if not edges:
        n_bins = place.stop - place.start
        edges = (np.arange(n_bins + 1) - 0.5).tolist()
    return replace(every_bin.part(place), name=name, edges=edges)
