"""Fill the control plots and the N-1 plots of one chunk under all its variations, from one read of its file."""

from collections.abc import Callable, Mapping, Sequence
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
from analysis.records.distributions import PlotAxis, PlotPlan
from analysis.records.plot_sums import PlotSums
from analysis.records.plotted_events import NO_BIN, OWN_HYPOTHESIS, PlottedEvents, priorities
from analysis.records.regions import FixedSideband
from analysis.steps.control_plots.axes import CutPlot, Layout, bin_numbers
from analysis.steps.scoring.batches import Channel
from analysis.steps.scoring.highest_score import score_cells
from analysis.steps.scoring.tables import score_matrix

Scores = NDArray[np.float32]
DATA = ""
"""The name of collision data among the processes."""
NO_CHANNEL = -1
NO_CUT = -1


class ChunkToPlot(NamedTuple):
    """One chunk with all that it takes to plot it.

    Attributes:
        plan: How its dataset is read and selected.
        listed: The variables that the configuration asks for.
        chunk: The file and its range of entries.
        variations: Those that apply to its dataset.
        scored: Its table from `score_events`, which lacks the selected rows that are `duplicates`.
        duplicates: The selected rows whose collisions were seen before.
        scale: The factor on all its weights.
    """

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
    layout = Layout(plots, work.plan.era)
    directions: dict[str, Direction] = {}
    lookups = dict(work.listed.lookups)
    for variation in work.variations:
        directions |= variation.directions
        lookups |= variation.lookups

    with reporting(work.plan, work.chunk), open_chunk(work.plan, work.chunk, lookups) as opened:
        nominal_pass = Pass(opened, opened.nominal)
        relaxed = {cut: RelaxedWeights(nominal_pass, cut) for cut in plots.cuts}
        repeated = nominal_pass.rows[np.array(work.duplicates, np.intp)]

        def binned(event_pass: Pass) -> _Binned:
            counted = np.flatnonzero(~np.isin(event_pass.rows, repeated))
            scores = (
                score_matrix(work.scored) if event_pass is nominal_pass else _score_again(scorer, event_pass, counted)
            )
            if view:
                scores = view(scores)
            return _Binned(layout, event_pass, counted, scores, relaxed)

        nominal = binned(nominal_pass)
        yields = work.scale * nominal.sums(NO_CHANGE)
        variances = work.scale**2 * nominal.sums(NO_CHANGE, power=2)

        changes = np.empty((len(directions), *yields.shape), np.float32)
        for index, direction in enumerate(directions.values()):
            events = nominal
            if direction.moves_events:
                varied_pass = Pass(opened, opened.varied(direction), nominal_pass)
                events = binned(varied_pass)
            changes[index] = work.scale * events.sums(direction) - yields

        sums = PlotSums(
            processes=[DATA] if nominal.is_observed else opened.processes,
            directions=list(directions),
            yields=yields,
            variances=variances,
            changes=changes,
            passing=nominal.passing(),
            collisions=nominal.collisions(),
        )
        if plots.blind and not nominal.is_observed:
            sums.selected = nominal.selected_events(work.scale).thinned()
            sums.rejected = nominal.rejected_events(work.scale).thinned()
        return sums


def _score_again(scorer: Scorer, event_pass: Pass, counted: NDArray[np.intp]) -> Scores:
    """Return the scores of some of a pass's selected events, whose features a shift has changed."""
    columns = [event_pass.features[name][counted] for name in scorer.feature_names]
    event_ids = event_pass.chunk.ids[event_pass.rows[counted]]
    return scorer.score(np.array(columns).T, event_ids)


class _RelaxedPlot(NamedTuple):
    """The events of one N-1 plot: their rows in the chunk, whether they pass its cut, and their columns."""

    cut: str
    rows: NDArray[np.intp]
    passes: NDArray[np.bool_]
    bins: NDArray[np.intp]


class _Binned:
    """The bins of one pass's events in every plot, which many sets of weights can then fill.

    A group is one process in one channel. A slot is a bin of one group, counted on through all groups.

    Args:
        layout: The columns of the plots.
        event_pass: The selection of the chunk, nominal or under a shift.
        counted: Which of its selected events count, as places among them.
        scores: The scores of those events.
        relaxed: For each cut, the weights of the events that it alone rejects.
    """

    def __init__(
        self,
        layout: Layout,
        event_pass: Pass,
        counted: NDArray[np.intp],
        scores: Scores,
        relaxed: Mapping[str, RelaxedWeights],
    ) -> None:
        self.layout = layout
        self.event_pass = event_pass
        self.counted = counted
        self.scores = scores
        self.relaxed = relaxed
        plan = event_pass.chunk.plan
        self.is_observed = plan.data and not plan.process  # an estimate from data has a process

        self.channel = self._channels()
        process = event_pass.chunk.process[event_pass.rows[counted]]
        group = process * len(layout.categories) + self.channel

        # The plots of the highest score have all of the prediction, but only those collisions that they may show.
        cells = score_cells(scores, layout.plan.score_edges)
        in_shown_cell, self.is_shown = self._in_sidebands(cells)
        has_cell = in_shown_cell if self.is_observed else self.channel != NO_CHANNEL
        self.cell_rows = counted[has_cell]
        self.cell_slots = (group * layout.n_cells + cells)[has_cell]
        self.cell_columns = np.where(in_shown_cell, layout.cells.start + cells, NO_BIN)

        # Each control plot has one slot more than bins, for the events without a value.
        self.shown_rows = counted[self.is_shown]
        shown_group = group[self.is_shown].astype(np.intp)
        self.bins = []
        self.slots = []
        for axis in layout.plan.variables:
            values = self._values(axis)
            bins = bin_numbers(values[self.shown_rows], axis.edges)
            self.bins.append(bins)
            self.slots.append(shown_group * len(axis.edges) + bins)

        self.cuts = [self._relaxed_plot(plot) for plot in layout.cuts]

    def _channels(self) -> NDArray[np.intp]:
        """Return each event's channel in the layout. One that only a shift reaches is in no figure: `NO_CHANNEL`."""
        categories = self.layout.categories
        places = np.full(len(self.event_pass.channels), NO_CHANNEL)
        for index, category in enumerate(self.event_pass.channels):
            if category in categories:
                places[index] = categories.index(category)
        return places[self.event_pass.channel[self.counted]]

    def _values(self, axis: PlotAxis) -> NDArray:
        """Return the variable of a control plot for all selected events."""
        if axis.expression:
            return evaluated(self.event_pass, axis.expression, f"plots.variables.{axis.name}")
        return self.event_pass.features[axis.name]

    def _in_sidebands(self, cells: NDArray[np.intp]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Return which events the plots of the highest score may count, and which the control plots may."""
        plots = self.layout.plan
        event_pass = self.event_pass
        for_score_plots = self.channel != NO_CHANNEL
        for_control_plots = for_score_plots.copy()
        for index, category in enumerate(self.layout.categories):
            name = Channel(event_pass.chunk.plan.era, category).name
            if name not in plots.sidebands:
                continue
            inside = self.channel == index
            is_sideband_cell = np.array(plots.sidebands[name])
            for_score_plots[inside] = is_sideband_cell[cells[inside]]
            if name in plots.fixed_sidebands and event_pass.variable is not None:
                values = event_pass.variable[self.counted[inside]]
                for_control_plots[inside] = _in_fixed_sideband(values, plots.fixed_sidebands[name])
            else:
                for_control_plots[inside] = for_score_plots[inside]
        return for_score_plots, for_control_plots

    def _relaxed_plot(self, plot: CutPlot) -> _RelaxedPlot:
        """Return the events of one N-1 plot. While blind, it has no collision that passes the cut."""
        event_pass = self.event_pass
        cut, axis, place = plot
        rows = passing_others(event_pass, cut)
        if cut in event_pass.cuts:
            passes = event_pass.cuts[cut][rows]
            variables = cut_variables(event_pass, cut)
        else:  # in a file that lacks this cut
            passes = np.ones(len(rows), bool)
            variables = {}

        if axis.name in variables:
            values = variables[axis.name].values[rows]
        elif axis.name == PASSES:
            values = np.ones(len(rows))
        else:
            values = np.full(len(rows), np.nan)
        bins = bin_numbers(values, axis.edges)

        kept = bins < len(axis.edges) - 1  # those that have a value
        if self.is_observed and self.layout.plan.blind:
            kept &= ~passes
        return _RelaxedPlot(cut, rows[kept], passes[kept], place.start + bins[kept])

    def sums(self, direction: Direction, power: int = 1) -> NDArray[np.float64]:
        """Return the sums of the weights in one direction to some power, by process and column."""
        weight = self.event_pass.weight(direction)
        in_channels = self._channel_sums(weight, power)
        in_relaxed_plots = self._relaxed_sums(weight, direction, power)
        return np.hstack([in_channels, in_relaxed_plots])

    def _channel_sums(self, weight: NDArray, power: int) -> NDArray:
        """Return the sums in the variables and score cells of all channels, by process and column."""
        layout = self.layout
        n_processes = len(self.event_pass.chunk.processes)
        n_groups = n_processes * len(layout.categories)

        parts = []  # each is (groups, bins of one plot)
        shown_weight = weight[self.shown_rows] ** power
        for slots, axis in zip(self.slots, layout.plan.variables, strict=True):
            n_slots = len(axis.edges)
            sums = np.bincount(slots, shown_weight, n_groups * n_slots)
            parts.append(sums.reshape(n_groups, n_slots)[:, :-1])

        cell_weight = weight[self.cell_rows] ** power
        sums = np.bincount(self.cell_slots, cell_weight, n_groups * layout.n_cells)
        parts.append(sums.reshape(n_groups, layout.n_cells))
        return np.hstack(parts).reshape(n_processes, -1)

    def _relaxed_sums(self, weight: NDArray, direction: Direction, power: int) -> NDArray:
        """Return the sums in the N-1 plots, by process and column. Data have none here, but give `collisions`."""
        event_pass = self.event_pass
        n_processes = len(event_pass.chunk.processes)
        n_columns = self.layout.n_relaxed
        if self.is_observed:
            return np.zeros((n_processes, n_columns))

        weight_of_row = np.full(event_pass.chunk.length, np.nan)  # stays for an event that is not selected
        weight_of_row[event_pass.rows] = 0.0  # stays for a collision that was seen before
        weight_of_row[event_pass.rows[self.counted]] = weight[self.counted]

        sums = np.zeros(n_processes * n_columns)
        for plot in self.cuts:
            weights = weight_of_row[plot.rows]
            is_rejected = np.isnan(weights)
            if is_rejected.any():
                weights[is_rejected] = self.relaxed[plot.cut].of(event_pass, plot.rows[is_rejected], direction)
            slots = event_pass.chunk.process[plot.rows] * n_columns + plot.bins
            sums += np.bincount(slots, weights**power, len(sums))
        return sums.reshape(n_processes, n_columns)

    def selected_events(self, scale: float) -> PlottedEvents:
        """Return the selected events with their columns within a channel. Only those of the sideband have any."""
        layout = self.layout
        event_pass = self.event_pass
        n_plots = len(layout.variables) + 1  # the last is that of the highest score
        columns = _no_columns(len(self.counted), n_plots, layout.width)
        for index, place in enumerate(layout.variables):
            bins = self.bins[index]
            has_value = bins < place.stop - place.start
            columns[self.is_shown, index] = np.where(has_value, place.start + bins, NO_BIN)
        columns[:, -1] = self.cell_columns

        weight = scale * event_pass.weight()[self.counted]
        events = self._events(event_pass.rows[self.counted], self.channel, weight, columns)
        variable = events.variable if event_pass.variable is None else event_pass.variable[self.counted]
        return replace(events, scores=self.scores, variable=variable)

    def rejected_events(self, scale: float) -> PlottedEvents:
        """Return the events that fail just one cut, with their columns among those of the N-1 plots."""
        cuts = self.layout.plan.cuts
        n_events = self.event_pass.chunk.length
        most_plots = max(map(len, cuts.values()), default=0)
        columns = _no_columns(n_events, most_plots, self.layout.n_relaxed)
        cut_of_event = np.full(n_events, NO_CUT)
        weight = np.zeros(n_events)

        for cut_index, cut in enumerate(cuts):
            plots = [plot for plot in self.cuts if plot.cut == cut]
            for plot_index, plot in enumerate(plots):
                failing_rows = plot.rows[~plot.passes]
                columns[failing_rows, plot_index] = plot.bins[~plot.passes]
                cut_of_event[failing_rows] = cut_index
            rows = np.flatnonzero(cut_of_event == cut_index)
            if len(rows):
                weight[rows] = scale * self.relaxed[cut].of(self.event_pass, rows, NO_CHANGE)

        rows = np.flatnonzero(cut_of_event != NO_CUT)
        return self._events(rows, cut_of_event[rows], weight[rows], columns[rows])

    def _events(self, rows: NDArray[np.intp], group: NDArray, weight: NDArray, columns: NDArray) -> PlottedEvents:
        """Return some rows of the chunk, as yet without scores or a region's variable."""
        chunk = self.event_pass.chunk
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
        """Return which columns of the N-1 plots hold an event that passes the plot's cut."""
        has_passing_event = np.zeros(self.layout.n_relaxed, bool)
        for plot in self.cuts:
            has_passing_event[plot.bins[plot.passes]] = True
        return has_passing_event

    def collisions(self) -> NDArray[np.uint64]:
        """Return the collisions in the N-1 plots, as a row of their ids and a row of their columns."""
        parts = [np.empty((2, 0), np.uint64)]
        if self.is_observed:
            for plot in self.cuts:
                event_ids = self.event_pass.chunk.ids[plot.rows]
                parts.append(np.array([event_ids, plot.bins.astype(np.uint64)]))
        return np.hstack(parts)


def _in_fixed_sideband(values: NDArray[np.float64], sideband: FixedSideband) -> NDArray[np.bool_]:
    """Return which values of a region's variable lie in a bin of its sideband."""
    bins = FixedBins(tuple(sideband.edges), sideband.overflow).bins_at(values)
    is_sideband = np.array(sideband.is_sideband)
    return (bins != OUTSIDE) & is_sideband[bins]


def _no_columns(n_events: int, n_plots: int, n_columns: int) -> NDArray[np.signedinteger]:
    """Return `NO_BIN` for each event and plot. These are many, so they get the smallest type that holds a column."""
    smallest_type = np.min_scalar_type(-1 - n_columns)
    return np.full((n_events, n_plots), NO_BIN, smallest_type)
