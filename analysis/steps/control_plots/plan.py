"""What the control plots hold: their variables and bins, and while blind the events that they may show."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from analysis.config import Analysis
from analysis.events.chunk_pass import Pass
from analysis.events.cut_variables import PASSES, cut_variables, passing_others, relaxed_cuts
from analysis.events.open_chunk import open_chunk, reporting
from analysis.events.plan import Plan
from analysis.events.plot_variables import PlotVariables
from analysis.events.readers.files import Chunk
from analysis.events.region_variables import evaluated
from analysis.records import Stored
from analysis.records.classifier import PerformanceRecord
from analysis.records.distributions import PlotAxis, PlotPlan
from analysis.steps.control_plots.axes import AUTOMATIC, choose_edges
from analysis.steps.scoring.datasets import ScoredDatasets

PROBED_EVENTS = 1_000
"""The selected events of each dataset that decide the ranges."""


class Probe(NamedTuple):
    """One dataset of the prediction: its plan, what to plot, and each chunk with the table of its selected events.

    `own_options` are those of the selection that an estimate from data sets.
    """

    plan: Plan
    listed: PlotVariables
    chunks: Sequence[tuple[Chunk, Stored[pa.Table]]]
    own_options: Sequence[str]


def plan_plots(
    config: Analysis, probes: Sequence[Probe], performance: PerformanceRecord, events: ScoredDatasets, blind: bool
) -> PlotPlan:
    """Return what to fill, with bins that are chosen from the first events of each dataset.

    Args:
        config: The variables to plot.
        probes: The datasets of the prediction.
        performance: For the bins of the highest score, and which of them are blinded.
        events: For their channels.
        blind: Whether there are collision data of which some must stay hidden.
    """
    found = [probed for probe in probes if (probed := _probed(probe))]
    variables = _control_axes(config, probes[0].listed.expressions, found)
    cuts = _cut_axes(config, found)
    stacks = performance.stacks
    channels = [(channel.era, channel.category) for channel in events.channels]
    return PlotPlan(
        variables, cuts, performance.classes, stacks.edges, channels, stacks.sidebands, blind, stacks.fixed_sidebands
    )


class _Probed(NamedTuple):
    values: dict[str, NDArray]
    cuts: dict[tuple[str, str], NDArray]
    thresholds: dict[tuple[str, str], list[float]]


def _control_axes(config: Analysis, listed: Mapping[str, str], found: Sequence[_Probed]) -> list[PlotAxis]:
    axes, seen = [], set()
    for name in found[0].values:
        values = np.concatenate([probed.values[name] for probed in found])
        # The same numbers under a second name, such as the pT of a jet that is also in a list of objects, need no plot.
        is_repeat = bool(np.ptp(values)) and values.tobytes() in seen
        seen.add(values.tobytes())
        if name in listed or not is_repeat:
            edges = choose_edges(values, config.plots.variables.get(name, AUTOMATIC))
            axes.append(PlotAxis(name, edges, listed.get(name)))
    return axes


def _cut_axes(config: Analysis, found: Sequence[_Probed]) -> dict[str, list[PlotAxis]]:
    """Those of the cuts that every dataset may relax."""
    axes: dict[str, list[PlotAxis]] = {}
    for (cut, name), thresholds in found[0].thresholds.items():
        if any((cut, name) not in probed.cuts for probed in found):
            continue
        values = np.concatenate([probed.cuts[cut, name] for probed in found])
        wanted = config.plots.variables.get(name, AUTOMATIC)
        edges = choose_edges(np.array([0, 1]) if name == PASSES else values, wanted, thresholds)
        axes.setdefault(cut, []).append(PlotAxis(name, edges, None, thresholds))
    return axes


def _probed(probe: Probe) -> _Probed | None:
    """From the first chunk that has selected events, as far as it takes to find enough of them."""
    for chunk, selected in probe.chunks:
        if len(entries := selected.load(columns=["entry"])["entry"]):  # type: ignore[call-arg]
            if not probe.plan.process_column:  # whose file may be sorted by process
                chunk = chunk._replace(stop=entries[:PROBED_EVENTS][-1].as_py() + 1)
            break
    else:
        return None
    with reporting(probe.plan, chunk), open_chunk(probe.plan, chunk, probe.listed.lookups) as opened:
        run = Pass(opened, opened.nominal)
        values = {
            name: evaluated(run, text, f"plots.variables.{name}") for name, text in probe.listed.expressions.items()
        }
        probed = _Probed(values | {name: each for name, each in run.features.items() if name not in values}, {}, {})
        for cut in relaxed_cuts(run, probe.own_options):
            rows = passing_others(run, cut)
            for name, variable in cut_variables(run, cut).items():
                probed.cuts[cut, name], probed.thresholds[cut, name] = variable.values[rows], variable.thresholds
    return probed
