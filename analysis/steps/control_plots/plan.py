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

    `estimate_options` are those of the selection that an estimate from data sets.
    """

    plan: Plan
    listed: PlotVariables
    chunks: Sequence[tuple[Chunk, Stored[pa.Table]]]
    estimate_options: Sequence[str]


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
    samples = []
    for probe in probes:
        chunk = _first_selected_events(probe)
        if chunk is not None:
            samples.append(_sample_of(probe, chunk))

    return PlotPlan(
        variables=_control_axes(config, probes[0].listed.expressions, samples),
        cuts=_cut_axes(config, samples),
        classes=performance.classes,
        score_edges=performance.stacks.edges,
        channels=[(channel.era, channel.category) for channel in events.channels],
        sidebands=performance.stacks.sidebands,
        blind=blind,
        fixed_sidebands=performance.stacks.fixed_sidebands,
    )


class _Sample(NamedTuple):
    """The values of some events of one dataset.

    Attributes:
        values: Each variable of the control plots, for the selected events.
        cut_values: By cut and variable, the values of the events that pass all other cuts.
        thresholds: By cut and variable, the values at which the cut is made.
    """

    values: dict[str, NDArray]
    cut_values: dict[tuple[str, str], NDArray]
    thresholds: dict[tuple[str, str], list[float]]


def _control_axes(config: Analysis, listed: Mapping[str, str], samples: Sequence[_Sample]) -> list[PlotAxis]:
    """Return the bins of each control plot. `listed` has the expressions of the variables that the user asks for."""
    axes = []
    seen = set()
    for name in samples[0].values:
        values = np.concatenate([sample.values[name] for sample in samples])
        # The same numbers under a second name, such as the pT of a jet that is also in a list of objects, need no plot.
        varies = bool(np.ptp(values))
        is_repeat = varies and values.tobytes() in seen
        seen.add(values.tobytes())
        if name in listed or not is_repeat:
            wanted = config.plots.variables.get(name, AUTOMATIC)
            edges = choose_edges(values, wanted)
            axes.append(PlotAxis(name, edges, listed.get(name)))
    return axes


def _cut_axes(config: Analysis, samples: Sequence[_Sample]) -> dict[str, list[PlotAxis]]:
    """Return the bins of the N-1 plots of each cut that every dataset may relax."""
    axes: dict[str, list[PlotAxis]] = {}
    for (cut, name), thresholds in samples[0].thresholds.items():
        if any((cut, name) not in sample.cut_values for sample in samples):
            continue
        if name == PASSES:
            values = np.array([0, 1])
        else:
            values = np.concatenate([sample.cut_values[cut, name] for sample in samples])
        wanted = config.plots.variables.get(name, AUTOMATIC)
        edges = choose_edges(values, wanted, thresholds)
        axes.setdefault(cut, []).append(PlotAxis(name, edges, None, thresholds))
    return axes


def _first_selected_events(probe: Probe) -> Chunk | None:
    """Return the first chunk that has selected events, cut short once it holds enough of them. None if none has."""
    for chunk, selected in probe.chunks:
        table = selected.load(columns=["entry"])  # type: ignore[call-arg]
        entries = table["entry"][:PROBED_EVENTS]
        if not len(entries):
            continue
        if probe.plan.process_column:  # whose file may be sorted by process
            return chunk
        last_entry = entries[-1].as_py()
        return chunk._replace(stop=last_entry + 1)
    return None


def _sample_of(probe: Probe, chunk: Chunk) -> _Sample:
    """Read one chunk, and return the values of all that is plotted."""
    sample = _Sample(values={}, cut_values={}, thresholds={})
    with reporting(probe.plan, chunk), open_chunk(probe.plan, chunk, probe.listed.lookups) as opened:
        event_pass = Pass(opened, opened.nominal)
        for name, expression in probe.listed.expressions.items():
            sample.values[name] = evaluated(event_pass, expression, f"plots.variables.{name}")
        for name, feature in event_pass.features.items():
            sample.values.setdefault(name, feature)

        for cut in relaxed_cuts(event_pass, probe.estimate_options):
            rows = passing_others(event_pass, cut)
            for name, variable in cut_variables(event_pass, cut).items():
                sample.cut_values[cut, name] = variable.values[rows]
                sample.thresholds[cut, name] = variable.thresholds
    return sample
