"""Fill the control plots and the N-1 plots of one chunk under all its variations, from one read of its file."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from analysis.binning.fixed_bins import OUTSIDE, FixedBins
from analysis.classifiers import Scorer
from analysis.events.chunk_pass import NO_CHANGE, Pass
from analysis.events.cut_variables import PASSES, RelaxedWeights, cut_variables, passing_others
from analysis.events.open_chunk import open_chunk, reporting
from analysis.events.plan import Plan
from analysis.events.plot_variables import PlotVariables
from analysis.events.readers.files import Chunk
from analysis.events.region_variables import evaluated
from analysis.events.variations import Direction, Variation
from analysis.records.distributions import PlotPlan
from analysis.records.plot_sums import PlotSums
from analysis.records.plotted_events import NO_BIN, OWN_HYPOTHESIS, PlottedEvents, priorities
from analysis.records.regions import FixedSideband
from analysis.steps.control_plots.axes import Layout, bin_numbers
from analysis.steps.scoring.batches import Channel
from analysis.steps.scoring.highest_score import score_cells
from analysis.steps.scoring.tables import score_matrix

Scores = NDArray[np.float32]
DATA = ""
"""The name of collision data among the processes."""


class ChunkToPlot(NamedTuple):
    """`scored` is its table from `score_events`, which lacks the selected rows that are `duplicates`."""

    plan: Plan
    listed: PlotVariables
    chunk: Chunk
    variations: Sequence[Variation]
    scored: pa.Table
    duplicates: Sequence[int]
    scale: float


def fill_plots(plots: PlotPlan, work: ChunkToPlot, scorer: Scorer, view: Callable[[Scores], Scores] | None) -> PlotSums:
    """Return the sums of one chunk. While blind, a signal region holds only its sideband.

    Args:
        plots: What to fill.
        work: The chunk.
        scorer: For the events that a shift changes.
        view: Gives the scores of one hypothesis, if there are several.
    """
    plan, layout = work.plan, Layout(plots, work.plan.era)
    directions: dict[str, Direction] = {}
    lookups = dict(work.listed.lookups)
    for variation in work.variations:
        directions |= variation.directions
        lookups |= variation.lookups
    with reporting(plan, work.chunk), open_chunk(plan, work.chunk, lookups) as opened:
        first = Pass(opened, opened.nominal)
        relaxed = {cut: RelaxedWeights(first, cut) for cut in plots.cuts}
        repeated = first.rows[np.array(work.duplicates, np.intp)]

        def binned(run: Pass) -> _Binned:
            rows = np.flatnonzero(~np.isin(run.rows, repeated))
            if run is first:
                scores = score_matrix(work.scored)
            else:
                features = np.array([run.features[name][rows] for name in scorer.feature_names]).T
                scores = scorer.score(features, opened.ids[run.rows[rows]])
            return _Binned(layout, run, rows, view(scores) if view else scores, relaxed)

        nominal = binned(first)
        yields, variances = (work.scale**power * nominal.sums(NO_CHANGE, power) for power in (1, 2))
        changes = np.empty((len(directions), *yields.shape), np.float32)
        for change, direction in zip(changes, directions.values(), strict=True):
            events = binned(Pass(opened, opened.varied(direction), first)) if direction.moves_events else nominal
            change[:] = work.scale * events.sums(direction) - yields
        processes = [DATA] if nominal.is_observed else opened.processes
        sums = PlotSums(
            processes, list(directions), yields, variances, changes, nominal.passing(), nominal.collisions()
        )
        if plots.blind and not nominal.is_observed:
            sums.selected = nominal.selected_events(work.scale).thinned()
            sums.rejected = nominal.rejected_events(work.scale).thinned()
        return sums


class _Binned:
    """The bins of one run's events in every plot, which many sets of weights can then fill."""

    def __init__(
        self, layout: Layout, run: Pass, rows: NDArray[np.intp], scores: Scores, relaxed: Mapping[str, RelaxedWeights]
    ) -> None:
        self.layout, self.run, self.relaxed = layout, run, relaxed
        self.counted, self.scores = rows, scores
        plots, plan, categories = layout.plan, run.chunk.plan, layout.categories
        self.is_observed = plan.data and not plan.process  # an estimate from data has a process

        # A channel that only a shift reaches is in no figure, and gets -1.
        known = [categories.index(name) if name in categories else -1 for name in run.channels]
        self.channel = np.array(known)[run.channel[rows]]
        group = run.chunk.process[run.rows[rows]] * len(categories) + self.channel

        cells = score_cells(scores, plots.score_edges)
        in_shown_cell, self.is_shown = self._in_sidebands(cells)
        has_cell = in_shown_cell if self.is_observed else self.channel >= 0
        self.cell_rows = rows[has_cell]
        self.cell_slots = (group * (layout.cells.stop - layout.cells.start) + cells)[has_cell]
        self.cell_columns = np.where(in_shown_cell, layout.cells.start + cells, NO_BIN)

        self.rows = rows[self.is_shown]
        shown_group = group[self.is_shown].astype(np.intp)
        self.bins, self.slots = [], []
        for axis in plots.variables:
            what = f"plots.variables.{axis.name}"
            values = evaluated(run, axis.expression, what) if axis.expression else run.features[axis.name]
            self.bins.append(bin_numbers(values[self.rows], axis.edges))
            self.slots.append(shown_group * len(axis.edges) + self.bins[-1])
        self.cuts = list(self._relaxed_plots())

    def _in_sidebands(self, cells: NDArray[np.intp]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which events the plots of the highest score may count, and which the control plots may."""
        plots, run = self.layout.plan, self.run
        by_score = self.channel >= 0
        for_control_plots = by_score.copy()
        for index, category in enumerate(self.layout.categories):
            name = Channel(run.chunk.plan.era, category).name
            if name not in plots.sidebands:
                continue
            inside = self.channel == index
            by_score[inside] = np.array(plots.sidebands[name])[cells[inside]]
            if name in plots.fixed_sidebands and run.variable is not None:
                values = run.variable[self.counted[inside]]
                for_control_plots[inside] = _in_fixed_sideband(values, plots.fixed_sidebands[name])
            else:
                for_control_plots[inside] = by_score[inside]
        return by_score, for_control_plots

    def _relaxed_plots(self) -> Iterator["_RelaxedPlot"]:
        run, hides = self.run, self.is_observed and self.layout.plan.blind
        for cut, axis, place in self.layout.cuts:
            rows = passing_others(run, cut)
            passes = run.cuts[cut][rows] if cut in run.cuts else np.ones(len(rows), bool)
            variables = cut_variables(run, cut) if cut in run.cuts else {}
            absent = np.full(len(rows), 1.0 if axis.name == PASSES else np.nan)  # in a file that lacks this cut
            bins = bin_numbers(variables[axis.name].values[rows] if axis.name in variables else absent, axis.edges)
            kept = (bins < len(axis.edges) - 1) & ~(passes & hides)
            yield _RelaxedPlot(cut, rows[kept], passes[kept], place.start + bins[kept])

    def sums(self, direction: Direction, power: int = 1) -> NDArray[np.float64]:
        """Of the weights to some power, by process and column."""
        layout, run = self.layout, self.run
        n_processes, weight = len(run.chunk.processes), run.weight(direction)
        n_groups, shown = n_processes * len(layout.categories), weight[self.rows] ** power
        parts = [
            np.bincount(slots, shown, n_groups * len(axis.edges)).reshape(n_groups, -1)[:, :-1]
            for slots, axis in zip(self.slots, layout.plan.variables, strict=True)
            if n_groups
        ]
        n_cells = layout.cells.stop - layout.cells.start
        parts.append(
            np.bincount(self.cell_slots, weight[self.cell_rows] ** power, n_groups * n_cells).reshape(-1, n_cells)
        )

        size = layout.relaxed.stop - layout.relaxed.start
        relaxed, of_selected = np.zeros(n_processes * size), np.full(run.chunk.length, np.nan)
        of_selected[run.rows] = 0.0  # stays for a collision that was seen before
        of_selected[run.rows[self.counted]] = weight[self.counted]
        for plot in self.cuts if not self.is_observed else ():
            weights = of_selected[plot.rows]
            if (others := np.isnan(weights)).any():
                weights[others] = self.relaxed[plot.cut].of(run, plot.rows[others], direction)
            relaxed += np.bincount(run.chunk.process[plot.rows] * size + plot.bins, weights**power, len(relaxed))
        return np.hstack([np.hstack(parts).reshape(n_processes, -1), relaxed.reshape(n_processes, -1)])

    def selected_events(self, scale: float) -> PlottedEvents:
        """Return the selected events with their columns within a channel. Only those of the sideband have any."""
        layout, run = self.layout, self.run
        columns = _no_columns(len(self.counted), len(layout.variables) + 1, layout.width)
        for index, (bins, place) in enumerate(zip(self.bins, layout.variables, strict=True)):
            has_value = bins < place.stop - place.start
            columns[self.is_shown, index] = np.where(has_value, place.start + bins, NO_BIN)
        columns[:, -1] = self.cell_columns

        weight = scale * run.weight()[self.counted]
        events = self._events(run.rows[self.counted], self.channel, weight, columns)
        variable = events.variable if run.variable is None else run.variable[self.counted]
        return replace(events, scores=self.scores, variable=variable)

    def rejected_events(self, scale: float) -> PlottedEvents:
        """Return the events that fail just one cut, with their columns among those of the N-1 plots."""
        cuts, length = self.layout.plan.cuts, self.run.chunk.length
        most_plots = max(map(len, cuts.values()), default=0)
        columns = _no_columns(length, most_plots, self.layout.relaxed.stop - self.layout.relaxed.start)
        cut_of_event, weight = np.full(length, -1), np.zeros(length)
        for cut_index, cut in enumerate(cuts):
            for plot_index, plot in enumerate(plot for plot in self.cuts if plot.cut == cut):
                columns[plot.rows[~plot.passes], plot_index] = plot.bins[~plot.passes]
                cut_of_event[plot.rows[~plot.passes]] = cut_index
            if len(rows := np.flatnonzero(cut_of_event == cut_index)):
                weight[rows] = scale * self.relaxed[cut].of(self.run, rows, NO_CHANGE)
        rows = np.flatnonzero(cut_of_event >= 0)
        return self._events(rows, cut_of_event[rows], weight[rows], columns[rows])

    def _events(self, rows: NDArray[np.intp], group: NDArray, weight: NDArray, columns: NDArray) -> PlottedEvents:
        """Some rows of the chunk, as yet without scores or a region's variable."""
        chunk = self.run.chunk
        return PlottedEvents(
            group=group,
            process=chunk.process[rows].astype(np.intp),
            hypothesis=np.full(len(rows), OWN_HYPOTHESIS),
            weight=weight,
            priority=priorities(weight, chunk.ids[rows]),
            columns=columns,
            scores=np.empty((len(rows), 0), np.float32),
            variable=np.full(len(rows), np.nan),
        )

    def passing(self) -> NDArray[np.bool_]:
        found = np.zeros(self.layout.relaxed.stop - self.layout.relaxed.start, bool)
        for plot in self.cuts:
            found[plot.bins[plot.passes]] = True
        return found

    def collisions(self) -> NDArray[np.uint64]:
        chunk = self.run.chunk
        pairs = [[chunk.ids[plot.rows], plot.bins.astype(np.uint64)] for plot in self.cuts if self.is_observed]
        return np.hstack([np.empty((2, 0), np.uint64), *pairs])


def _in_fixed_sideband(values: NDArray[np.float64], sideband: FixedSideband) -> NDArray[np.bool_]:
    bins = FixedBins(tuple(sideband.edges), sideband.overflow).bins_at(values)
    return (bins != OUTSIDE) & np.array(sideband.is_sideband)[bins]


def _no_columns(n_events: int, n_plots: int, n_columns: int) -> NDArray[np.signedinteger]:
    """In the smallest type that can hold a column's number, since there is one for each event and plot."""
    return np.full((n_events, n_plots), NO_BIN, np.min_scalar_type(-1 - n_columns))


class _RelaxedPlot(NamedTuple):
    """The events of one N-1 plot: their rows in the chunk, whether they pass its cut, and their columns."""

    cut: str
    rows: NDArray[np.intp]
    passes: NDArray[np.bool_]
    bins: NDArray[np.intp]
