"""The expected result with more data, with more simulation, or without systematics. The bins stay as they are."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from analysis.config import Analysis
from analysis.inference import fix_parameters, quick_expected_limits, upper_limit, with_asimov_data
from analysis.inference.models.interest import POI
from analysis.inference.models.mc_statistics import POLYNOMIAL_MC_ERROR, SIGNAL_MC_ERROR
from analysis.inference.models.reader import read_model
from analysis.inference.models.spec import Workspace
from analysis.inference.models.templates import ChannelTemplates, Shape
from analysis.inference.results.measurement import interval_half_widths
from analysis.records.bins import FittedBins
from analysis.records.projections import Projection, ProjectionsRecord, Scenario
from analysis.records.scan import MEDIAN
from analysis.steps.likelihood.abcd import search_with_estimates
from analysis.steps.likelihood.guarding import fill
from analysis.steps.likelihood.interest import measured_scaling
from analysis.steps.likelihood.region_checks import require_background
from analysis.steps.likelihood.search import Search, with_bins
from analysis.steps.scoring.datasets import ScoredDatasets
from analysis.support.progress import with_progress

UNLIMITED = 1e8  # times the simulation; with none left, the smoothing of shapes would lack its weights


def project(
    config: Analysis,
    fitted: FittedBins,
    events: ScoredDatasets,
    luminosities: Sequence[float],
    more_simulation: float,
) -> ProjectionsRecord:
    """Return the expected result of the analysis as it is and in other scenarios, before any fit to data.

    Args:
        config: The keys that define the likelihood.
        fitted: The bins of every channel.
        events: Simulation with all its variations, and the collisions that backgrounds are estimated from.
        luminosities: The factors on the luminosity to try.
        more_simulation: The factor on each process's simulation to try, beside an unlimited one.
    """
    bins = fitted.by_channel()
    search = search_with_estimates(config, list(bins), events)
    histograms = fill(search, bins, events.stream())
    require_background(search, histograms)
    measured = bool(config.parameters or config.strengths)
    templates = search.all_templates(search.fitted(with_bins(histograms, bins)), observed=(), measured=measured)

    projector = _Projector(search, templates, measured)
    scenarios = _scenarios(projector.simulated_processes, luminosities, more_simulation)
    projections = [projector.projection(scenario) for scenario in with_progress(scenarios, "of the projections")]
    return ProjectionsRecord(config.total_luminosity, projections)


def _scenarios(processes: Sequence[str], luminosities: Sequence[float], more_simulation: float) -> list[Scenario]:
    scenarios = [Scenario(), Scenario(systematics=False)]
    if processes:
        scenarios.append(Scenario(simulation=math.inf, systematics=False))
        for process in None, *processes:
            scenarios.append(Scenario(simulation=more_simulation, process=process))
            scenarios.append(Scenario(simulation=math.inf, process=process))
    for factor in luminosities:
        scenarios.append(Scenario(luminosity=factor))
        if processes:
            scenarios.append(Scenario(luminosity=factor, simulation=factor))
    return list(dict.fromkeys(scenarios))


class _Projector:
    """Builds and fits the workspace of any scenario, from the templates of the analysis as it is."""

    def __init__(self, search: Search, templates: Sequence[ChannelTemplates], measured: bool) -> None:
        self._search = search
        self._templates = templates
        self._measured = measured
        n_rows = len(templates[0].yields)
        self._process_of_row = np.array(search.processes)[search.rows.processes[:n_rows]]
        self._is_from_data = np.isin(self._process_of_row, list(search.config.processes_from_data))
        self._corrections: dict[float, float] = {}

    @property
    def simulated_processes(self) -> list[str]:
        """The processes whose simulation brings an MC error into the fit."""
        if not self._search.config.fit.mc_statistics:
            return []
        has_error = np.any([channel.variances.any(axis=1) for channel in self._templates], axis=0)
        return list(dict.fromkeys(self._process_of_row[has_error & ~self._is_from_data].tolist()))

    def projection(self, scenario: Scenario) -> Projection:
        """Return the expected result in a scenario."""
        config = self._search.config
        workspace = self._workspace(scenario)
        if self._measured:
            names = [parameter.name for parameter in measured_scaling(config).parameters]
            return Projection(scenario, limit=None, errors=interval_half_widths(workspace, names))
        if config.plots.measurement:
            return Projection(scenario, limit=None, errors=interval_half_widths(with_asimov_data(workspace), [POI]))
        limit = self._asymptotic_limit(workspace) * self._correction(scenario.luminosity)
        return Projection(scenario, limit, errors={})

    def _asymptotic_limit(self, workspace: Workspace) -> float:
        level = self._search.config.fit.confidence_level
        return upper_limit(workspace, level, calculator="asymptotic").expected[MEDIAN]

    def _correction(self, luminosity: float) -> float:
        """Return the limit from toys over that from the formulae. One ratio serves all, or noise would hide gains."""
        if luminosity not in self._corrections:
            workspace = self._workspace(Scenario(luminosity))
            median = quick_expected_limits(workspace, self._search.config.fit.confidence_level)[MEDIAN]
            self._corrections[luminosity] = median / self._asymptotic_limit(workspace)
        return self._corrections[luminosity]

    def _workspace(self, scenario: Scenario) -> Workspace:
        more_events = np.full(len(self._process_of_row), min(scenario.simulation, UNLIMITED))
        if scenario.process:
            more_events[self._process_of_row != scenario.process] = 1.0
        more_events[self._is_from_data] = scenario.luminosity  # their events are collisions
        templates = [_projected(channel, scenario.luminosity, more_events) for channel in self._templates]
        workspace = self._search.built_from(templates, self._measured).workspace
        return workspace if scenario.systematics else _without_systematics(workspace)


def _projected(channel: ChannelTemplates, luminosity: float, more_events: NDArray) -> ChannelTemplates:
    """Return a channel's templates at a multiple of the luminosity, with a multiple of the events in each row."""
    yields = luminosity * channel.yields
    shapes = {}
    for name, shape in channel.shapes.items():
        size = 1 / np.sqrt(more_events[:, None]) if name.startswith(POLYNOMIAL_MC_ERROR) else 1.0
        up = yields + luminosity * size * (shape.up - channel.yields)
        down = yields + luminosity * size * (shape.down - channel.yields)
        # A shape keeps its noise, which only new events could take out of it.
        shapes[name] = Shape(up, down, luminosity**2 * shape.up_noise, luminosity**2 * shape.down_noise)
    return replace(
        channel,
        yields=yields,
        variances=luminosity**2 * channel.variances / more_events[:, None],
        shapes=shapes,
        subtractions=[replace(part, yields=luminosity * part.yields) for part in channel.subtractions],
    )


def _without_systematics(workspace: Workspace) -> Workspace:
    """Return the workspace with every constrained parameter held at its nominal value, but for the MC errors."""
    model = read_model(workspace)
    is_mc_error = model.per_bin | np.strings.startswith(model.names, SIGNAL_MC_ERROR)
    is_systematic = (model.parameters.width > 0) & ~is_mc_error
    nominal = model.parameters.nominal
    return fix_parameters(workspace, {model.names[index]: nominal[index] for index in np.flatnonzero(is_systematic)})
