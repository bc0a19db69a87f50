"""The bins of control plots: chosen from some events, and laid side by side in one array."""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from analysis.config.plots import Variable
from analysis.records.distributions import PlotAxis, PlotPlan

BINS = 20
MAX_WHOLE_NUMBERS = 30
RANGE = (0.005, 0.985)  # the quantiles that a plot spans at least; tails are long on the right
ROUND_STEPS = (1, 2, 2.5, 4, 5, 10)
AUTOMATIC = Variable.model_construct()


def choose_edges(values: NDArray, wanted: Variable = AUTOMATIC, thresholds: Sequence[float] = ()) -> list[float]:
    """Round edges around most of the values, or one bin for each whole number.

    Args:
        values: A sample of the variable; NaN is a missing value.
        wanted: What the user has given.
        thresholds: Cuts on the variable, which the plot shows from both sides. The first lies on an edge.
    """
    if wanted.edges:
        return wanted.edges
    if wanted.range:
        return np.linspace(*wanted.range, (wanted.bins or BINS) + 1).tolist()
    values = np.append(values[np.isfinite(values)].astype(float), thresholds)
    if not len(values):
        return [-0.5, 0.5]
    low, high = np.quantile(values, RANGE, method="nearest")
    low, high = min([low, *thresholds]), max([high, *thresholds])
    if high == low:
        low, high = values.min(), values.max()
    if high == low or (high - low <= MAX_WHOLE_NUMBERS and np.all(values == values.round())):
        return (low - 0.5 + np.arange(high - low + 2)).tolist()
    least = (high - low) / (wanted.bins or BINS)
    power = 10.0 ** math.floor(math.log10(least))
    step = least if wanted.bins else power * next(each for each in ROUND_STEPS if each * power >= least * 0.85)
    anchor = low if wanted.bins else thresholds[0] if thresholds else 0.0
    first, last = math.floor((low - anchor) / step + 1e-9), math.ceil((high - anchor) / step - 1e-9)
    return [float(f"{anchor + step * index:.14g}") for index in range(first, last + 1)]


def bin_numbers(values: NDArray, edges: Sequence[float]) -> NDArray[np.intp]:
    """The bin of each value, where the outer bins take all beyond them. NaN gets the number after the last bin."""
    size, widths = len(edges) - 1, np.diff(edges)
    if np.ptp(widths) < 1e-9 * widths[0]:  # ten times faster than a search; the margin keeps an edge in the upper bin
        numbers = ((np.asarray(values, float) - edges[0]) / widths.mean() + 1e-9).clip(0, size - 1)
    else:
        numbers = np.searchsorted(edges[1:-1], values, side="right")
    return np.where(np.isnan(values), size, numbers).astype(np.intp)


class Layout:
    """The columns of one era's sums: for each channel its variables and its score cells, and then the N-1 plots."""

    def __init__(self, plan: PlotPlan, era: str) -> None:
        self.plan, self.categories = plan, [category for own, category in plan.channels if own == era]
        self.variables = _side_by_side(plan.variables)
        start = self.variables[-1].stop if self.variables else 0
        self.cells = slice(start, start + len(plan.classes) * (len(plan.score_edges) - 1))
        self.width = self.cells.stop
        """Of one channel, within which `variables` and `cells` count."""

    def channel(self, index: int) -> slice:
        return slice(index * self.width, (index + 1) * self.width)

    @cached_property
    def cuts(self) -> list[tuple[str, PlotAxis, slice]]:
        """Each N-1 plot with its cut, and with its place within `relaxed`."""
        axes = [(cut, axis) for cut, own in self.plan.cuts.items() for axis in own]
        return [(*pair, place) for pair, place in zip(axes, _side_by_side([axis for _, axis in axes]), strict=True)]

    @cached_property
    def relaxed(self) -> slice:
        """The last columns."""
        start = len(self.categories) * self.width
        return slice(start, start + (self.cuts[-1][2].stop if self.cuts else 0))


def _side_by_side(axes: Sequence[PlotAxis]) -> list[slice]:
    starts = itertools.accumulate((len(axis.edges) - 1 for axis in axes), initial=0)
    return [slice(*pair) for pair in itertools.pairwise(starts)]
