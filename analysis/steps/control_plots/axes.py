"""The bins of control plots: chosen from some events, and laid side by side in one array."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.config.plots import Variable
from analysis.records.distributions import PlotAxis, PlotPlan

BINS = 20
MAX_WHOLE_NUMBERS = 30
RANGE = (0.005, 0.985)  # the quantiles that a plot spans at least; tails are long on the right
ROUND_STEPS = (1, 2, 2.5, 4, 5, 10)
ROUNDING = 1e-9  # of a bin's width; a smaller difference is taken for a rounding error
AUTOMATIC = Variable.model_construct()


def choose_edges(values: NDArray, wanted: Variable = AUTOMATIC, thresholds: Sequence[float] = ()) -> list[float]:
    """Return round edges around most of the values, or one bin for each whole number.

    Args:
        values: A sample of the variable; NaN is a missing value.
        wanted: What the user has given.
        thresholds: Cuts on the variable, which the plot shows from both sides. The first lies on an edge.
    """
    if wanted.edges:
        return wanted.edges
    if wanted.range:
        n_bins = wanted.bins or BINS
        return np.linspace(*wanted.range, n_bins + 1).tolist()

    finite = values[np.isfinite(values)].astype(float)
    values = np.append(finite, thresholds)
    if not len(values):
        return [-0.5, 0.5]

    low, high = _range_to_show(values, thresholds)
    span = high - low
    are_whole_numbers = np.all(values == values.round())
    if span == 0 or (span <= MAX_WHOLE_NUMBERS and are_whole_numbers):
        return (low - 0.5 + np.arange(span + 2)).tolist()

    if wanted.bins:
        return _even_edges(low, high, step=span / wanted.bins, anchor=low)
    anchor = thresholds[0] if thresholds else 0.0
    return _even_edges(low, high, step=_round_step(span / BINS), anchor=anchor)


def _range_to_show(values: NDArray, thresholds: Sequence[float]) -> tuple[float, float]:
    """Return the ends of a range that holds most of the values and all thresholds."""
    low, high = np.quantile(values, RANGE, method="nearest")
    low = min([low, *thresholds])
    high = max([high, *thresholds])
    if high == low:
        return values.min(), values.max()
    return low, high


def _round_step(step: float) -> float:
    """Return the smallest round number that is not much smaller than a step."""
    power = 10.0 ** math.floor(math.log10(step))
    round_steps = [factor * power for factor in ROUND_STEPS]
    return min(round_step for round_step in round_steps if round_step >= step * 0.85)


def _even_edges(low: float, high: float, step: float, anchor: float) -> list[float]:
    """Return edges that cover a range, and lie whole steps away from the anchor."""
    first = math.floor((low - anchor) / step + ROUNDING)
    last = math.ceil((high - anchor) / step - ROUNDING)
    edges = []
    for index in range(first, last + 1):
        edge = anchor + step * index
        edges.append(float(f"{edge:.14g}"))  # 0.3 rather than 0.30000000000000004
    return edges


def bin_numbers(values: NDArray, edges: Sequence[float]) -> NDArray[np.intp]:
    """Return the bin of each value. The outer bins take all beyond them, and NaN gets the number after the last bin."""
    n_bins = len(edges) - 1
    widths = np.diff(edges)
    if np.ptp(widths) < ROUNDING * widths[0]:  # for equal widths, a division is ten times faster than a search
        positions = (np.asarray(values, float) - edges[0]) / widths.mean()
        numbers = (positions + ROUNDING).clip(0, n_bins - 1)  # the margin keeps an edge in the upper bin
    else:
        numbers = np.searchsorted(edges[1:-1], values, side="right")
    return np.where(np.isnan(values), n_bins, numbers).astype(np.intp)


class CutPlot(NamedTuple):
    """An N-1 plot: the cut that it relaxes, its variable, and its place among the columns of all N-1 plots."""

    cut: str
    axis: PlotAxis
    place: slice


class Layout:
    """The columns of one era's sums: for each channel its variables and its score cells, and then the N-1 plots.

    Attributes:
        categories: Those of the era's channels, in the order of their columns.
        variables: The place of each variable's bins within a channel's columns.
        cells: The place of the score cells within a channel's columns; a cell is a bin of one class's score.
        width: The number of columns of one channel.
        cuts: The N-1 plots.
        relaxed: The place of all N-1 plots, which are the last columns.
    """

    def __init__(self, plan: PlotPlan, era: str) -> None:
        self.plan = plan
        self.categories = [category for channel_era, category in plan.channels if channel_era == era]

        self.variables: list[slice] = []
        n_columns = 0
        for axis in plan.variables:
            self.variables.append(slice(n_columns, n_columns + _n_bins(axis)))
            n_columns += _n_bins(axis)
        self.n_cells = len(plan.classes) * (len(plan.score_edges) - 1)
        self.width = n_columns + self.n_cells
        self.cells = slice(n_columns, self.width)

        self.cuts: list[CutPlot] = []
        self.n_relaxed = 0
        for cut, axes in plan.cuts.items():
            for axis in axes:
                place = slice(self.n_relaxed, self.n_relaxed + _n_bins(axis))
                self.cuts.append(CutPlot(cut, axis, place))
                self.n_relaxed = place.stop
        end_of_channels = len(self.categories) * self.width
        self.relaxed = slice(end_of_channels, end_of_channels + self.n_relaxed)

    def channel(self, index: int) -> slice:
        """Return the columns of the channel with this index in `categories`."""
        return slice(index * self.width, (index + 1) * self.width)


def _n_bins(axis: PlotAxis) -> int:
    return len(axis.edges) - 1
