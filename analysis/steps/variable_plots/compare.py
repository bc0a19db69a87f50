"""Data against the simulation in one variable of one region."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from analysis.binning.fixed_bins import FixedBins
from analysis.config import Analysis
from analysis.config.plots import Variable
from analysis.config.regions import INCLUSIVE
from analysis.errors import AnalysisError, suggestion
from analysis.records.distributions import Distribution, VariableRecord
from analysis.steps.control_plots.axes import choose_edges
from analysis.steps.control_plots.prediction import Forecast
from analysis.steps.likelihood.blinding import masked
from analysis.steps.likelihood.histograms import Histograms
from analysis.steps.likelihood.search import Search
from analysis.steps.scoring.batches import Channel
from analysis.steps.scoring.datasets import ScoredDatasets
from analysis.steps.scoring.tables import codes
from analysis.steps.variable_plots.blinding import visible_in_plot

PROBED_EVENTS = 5_000
"""The events of each simulated dataset that decide the range."""


class PlotRequest(NamedTuple):
    """What to plot. An empty `region` stands for the only one, and an empty `era` for all."""

    name: str
    variable: Variable
    region: str
    era: str
    unblind: bool


def compare_variable(config: Analysis, events: ScoredDatasets, request: PlotRequest) -> VariableRecord:
    """Return the data and the prediction before any fit, with its MC error and its rate uncertainties.

    Args:
        config: The likelihood and the blinding.
        events: All datasets, as `evaluate_variable` has left them.
        request: The variable, its bins and its region.
    """
    search = Search(config, events.channels)
    channels = _requested_channels(events.channels, request)
    edges = choose_edges(_probed_values(events, channels), request.variable)
    bins = FixedBins(tuple(edges), overflow=True)

    def no_events() -> Histograms:
        return Histograms.empty(len(search.processes), bins.n_bins, search.rows.n_terms)

    plotted = no_events()
    by_channel = {channel: no_events() for channel in events.channels}
    for batches in events.stream(varied=False):
        for channel, batch in batches.items():
            by_channel[channel].fill(batch, bins)
            if channel in channels:
                plotted.fill(batch, bins)

    forecast = Forecast(search, bins.n_bins, fit=None)
    variances = np.zeros_like(plotted.variances)
    without_events = [name for name, process in config.processes.items() if process.abcd]
    for channel in channels:
        forecast.add(channel, by_channel[channel], shapes={})
        variances += search.predicted[:, None] ** 2 * by_channel[channel].variances
        without_events += search.ready_histograms(channel)

    data = None
    if search.has_data:
        is_visible = np.ones(bins.n_bins, bool)
        if not request.unblind:
            is_visible = visible_in_plot(search, channels[0], plotted, by_channel)
        data = masked(plotted.data, is_visible)

    return VariableRecord(
        region=channels[0].category or INCLUSIVE,
        era=request.era,
        kind=search.region(channels[0]).kind,
        distribution=Distribution(request.name, edges, data, forecast.result()),
        variances=dict(zip(search.processes, variances.tolist(), strict=True)),
        without_events=list(dict.fromkeys(without_events)),
    )


def _requested_channels(channels: Sequence[Channel], request: PlotRequest) -> list[Channel]:
    """Return the channels of the request's region and era, or raise an error that lists what there is."""
    regions = list(dict.fromkeys(channel.category or INCLUSIVE for channel in channels))
    if not request.region and len(regions) > 1:
        raise AnalysisError(f"give --region, which is one of {', '.join(regions)}")
    region = request.region or regions[0]
    if region not in regions:
        hint = suggestion(region, regions) or f"; there are {', '.join(regions)}"
        raise AnalysisError(f"--region {region}: no simulated event is in such a region{hint}")

    in_region = [channel for channel in channels if (channel.category or INCLUSIVE) == region]
    in_era = [channel for channel in in_region if request.era in ("", channel.era)]
    if not in_era:
        eras = ", ".join(channel.era for channel in in_region) or "none"
        raise AnalysisError(f"--era {request.era}: the eras of the region {region} are {eras}")
    return in_era


def _probed_values(events: ScoredDatasets, channels: Sequence[Channel]) -> np.ndarray:
    """Return the variable of the first simulated events in these channels. Collisions have no say in the range."""
    samples = [np.empty(0)]
    for dataset in events.datasets.values():
        if dataset.counts is None or dataset.stands_for:
            continue
        categories = [channel.category for channel in channels if channel.era == dataset.era]
        n_wanted = PROBED_EVENTS if categories else 0
        for chunk in dataset.chunks:
            if not n_wanted:
                break
            table = chunk.nominal.load()
            is_inside = codes(table["channel"], categories) >= 0
            samples.append(table["variable"].to_numpy()[is_inside][:n_wanted])
            n_wanted -= len(samples[-1])
    return np.concatenate(samples)
