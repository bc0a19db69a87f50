"""Many small panels on one figure. Their places are fixed: laying them out would cost more than drawing them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from analysis.plots.stacking import Look, Stack, draw_ratio, draw_stack
from analysis.plots.stacks import events_per_bin
from analysis.plots.style import Style, log_ticks, shorten, styled
from analysis.records.distributions import Distribution

PANELS = 12
COLUMNS = 4
DPI = 100
# In inches.
CELL, LEFT, RIGHT, BELOW, ABOVE, LOWER = (3.55, 3.0), 0.74, 0.14, 0.54, 0.08, 0.62
STAMP, LEGEND_ROW = 0.42, 0.25
SMALL: Any = {
    "font.size": 11.5,
    "axes.linewidth": 0.8,
    "axes.titley": 1.0,
    "hatch.linewidth": 0.6,
    "xtick.top": False,  # ticks take most of the time
    "ytick.right": False,
    **{f"{axis}tick.major.{key}": value for axis in "xy" for key, value in (("size", 3.5), ("pad", 3), ("width", 0.8))},
}


class Sheet:
    """Panels in rows, below the experiment's name and one legend. Use it in a `styled` function.

    Args:
        n_panels: At most `PANELS`.
        entries: How many the legend will have, at most.
        title: Written between the experiment's name and the luminosity.
    """

    def __init__(self, n_panels: int, entries: int, title: str, style: Style, data: bool) -> None:
        self.columns = min(COLUMNS, max(2, n_panels))
        self.legend_columns = 2 * self.columns
        self.rows = math.ceil(n_panels / self.columns)
        self.width, panels_height = self.columns * CELL[0], self.rows * CELL[1]
        self.top = panels_height + LEGEND_ROW * (1 + math.ceil(entries / self.legend_columns)) + 0.12
        self.height = self.top + STAMP
        self.figure = Figure(figsize=(self.width, self.height), dpi=DPI)
        header = self._axes(LEFT, self.top - 0.01, self.width - LEFT - RIGHT, 0.01)
        header.set_axis_off()
        style.stamp(header, data=data)
        mpl.rcParams.update(SMALL)
        self.figure.text(
            LEFT / self.width, (self.top - 0.03) / self.height, shorten(title, 70), va="top", weight="bold"
        )

    def panel(self, index: int, xlabel: str, ylabel: str, lower_label: str | None = None) -> list[Axes]:
        """The axes of one panel, and with a `lower_label` smaller ones beneath them."""
        row, column = divmod(index, self.columns)
        x, y = column * CELL[0] + LEFT, (self.rows - 1 - row) * CELL[1] + BELOW
        width, height = CELL[0] - LEFT - RIGHT, CELL[1] - BELOW - ABOVE
        parts = [(y + LOWER, height - LOWER, ylabel), (y, LOWER, lower_label)] if lower_label else [(y, height, ylabel)]
        panels = []
        for bottom, size, label in parts:
            panels.append(axes := self._axes(x, bottom, width, size))
            axes.set_ylabel(label, loc="center", size="x-small" if size == LOWER else "small")
            axes.yaxis.set_label_coords(-0.5 / width, 0.5)
        panels[-1].set_xlabel(xlabel, size="medium" if len(xlabel) < 32 else "small")
        panels[-1].xaxis.set_label_coords(1, -0.24 / parts[-1][1])
        if lower_label:
            panels[0].xaxis.set_visible(False)
        return panels

    def legend(self, handles: Sequence[Any]) -> None:
        labels = [handle.get_label() for handle in handles]
        place = (LEFT / self.width, (self.top - LEGEND_ROW) / self.height)
        size = "medium" if max(map(len, labels)) <= 14 else "x-small"
        options: Any = {"ncols": self.legend_columns, "borderaxespad": 0, "columnspacing": 1.2, "handlelength": 1.4}
        self.figure.legend(handles, labels, loc="upper left", bbox_to_anchor=place, fontsize=size, **options)

    def _axes(self, x: float, y: float, width: float, height: float) -> Axes:
        return self.figure.add_axes((x / self.width, y / self.height, width / self.width, height / self.height))


def few_ticks(axes: Axes, name: str, count: int, integer: bool = False, without_first: bool = False) -> None:
    """Fixed ticks, found once and not at each drawing, with labels that are short enough for a small panel."""
    axis = getattr(axes, f"{name}axis")
    low, high = axis.get_view_interval()
    ticks = MaxNLocator(count, steps=[1, 2, 2.5, 5, 10], integer=integer, min_n_ticks=1).tick_values(low, high)
    ticks = [float(tick) for tick in ticks if low <= tick <= high and not (without_first and tick == low)]
    unit, suffix = next((each for each in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if high >= 10 * each[0]), (1, ""))
    labels = [f"{round(tick / unit, 9):z.5g}{suffix}" if tick else "0" for tick in ticks]
    axis.set_ticks(ticks, [label.replace("-", "\N{MINUS SIGN}") for label in labels])


class Panel(NamedTuple):
    """`note` is a channel or a cut to name inside it, and `fitted` chooses the prediction after the fit."""

    shown: Distribution
    note: str = ""
    fitted: bool = False
    log: bool = False


@styled
def distribution_sheet(panels: Sequence[Panel], title: str, style: Style) -> Figure:
    """Data against the prediction in up to `PANELS` variables or channels.

    Args:
        panels: What each shows.
        title: Says which events these are.
        style: The labels and colours.
    """
    stacks = [
        Stack.of(shown.edges, shown.after if fitted and shown.after else shown.before, shown.data, style)
        for shown, _, fitted, _ in panels
    ]
    has_data = any(stack.data is not None for stack in stacks)
    shows_data = any(stack.shows_data for stack in stacks)
    sheet = Sheet(len(panels), len(style.processes) + 4, title, style, shows_data)
    common = Look.of(stacks[0], style, size=0.7, factor=min(stack.magnification for stack in stacks))
    entries: dict[str, Any] = {}
    for index, (panel, stack) in enumerate(zip(panels, stacks, strict=True)):
        shown, edges = panel.shown, stack.edges
        look = common._replace(log=panel.log or shown.name in style.plots.log)
        ratio = "Data / bkg." if stack.lines else "Data / fit"
        axes, *lower = sheet.panel(
            index, style.title(shown.name), events_per_bin(shown, style), ratio if has_data else None
        )
        handles = draw_stack(axes, stack, style, look)
        for each in (axes, *lower):
            each.set_xlim(edges[0], edges[-1])
        handles += draw_ratio(lower[0], stack, look) if lower else []
        for threshold in shown.thresholds:
            line = Line2D([threshold] * 2, [0, 0.86], color="black", linestyle="--", linewidth=1.1, label="Cut")
            line.set_transform(axes.get_xaxis_transform())
            handles.append(axes.add_artist(line))
        entries |= {handle.get_label(): handle for handle in handles}
        few_ticks([axes, *lower][-1], "x", 5, integer=bool(np.all(np.diff(edges) == 1)))
        if look.log:
            log_ticks(axes.yaxis, most=4)
        else:
            few_ticks(axes, "y", 4, without_first=bool(lower))
        if panel.note:
            axes.text(0.04, 0.95, style.title(panel.note, 36), transform=axes.transAxes, va="top", size="small")
    sheet.legend(sorted(entries.values(), key=lambda handle: handle.get_label() != "Data"))
    return sheet.figure
