"""Many small panels on one figure.

A report may hold a thousand. So they have fixed places, and no matplotlib axes, which cost more than all they show.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.scale import LogTransform
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D, Bbox, IdentityTransform, TransformedBbox, blended_transform_factory

from analysis.plots.parts import with_minus
from analysis.plots.stacking import Look, Plot, Stack, ratio_plot, stack_plot
from analysis.plots.stacks import events_per_bin, has_whole_numbers, wants_log
from analysis.plots.style import Style, power_of_ten, shorten, styled
from analysis.records.distributions import Distribution

PANELS = 12
COLUMNS = 4
DPI = 100
# In inches.
CELL, LEFT, RIGHT, BELOW, ABOVE, LOWER = (3.55, 3.0), 0.74, 0.14, 0.54, 0.08, 0.62
STAMP, LEGEND_ROW, TICK, GAP = 0.42, 0.25, 0.05, 0.04
ENTRY, LETTER = 0.52, 0.1  # the width of a legend's entry without its label, and of a letter
SMALL: Any = {"font.size": 11.5, "hatch.linewidth": 0.6}


class Horizontal(NamedTuple):
    """The x axis of a panel."""

    label: str
    low: float
    high: float
    integer: bool = False


class Sheet:
    """Panels in rows, below the experiment's name and one legend. Use it in a `styled` function.

    Args:
        n_panels: At most `PANELS`.
        entries: Those of the legend.
        title: Written above the legend.
        style: The experiment's name and the luminosity.
        data: Whether it shows collision data.
    """

    def __init__(self, n_panels: int, entries: Sequence[Artist], title: str, style: Style, data: bool) -> None:
        self.columns = min(COLUMNS, max(2, n_panels))
        self.rows = math.ceil(n_panels / self.columns)
        labels = [str(entry.get_label()) for entry in entries]
        fits_one_row = sum(ENTRY + LETTER * len(label) for label in labels) < self.columns * CELL[0] - LEFT
        in_a_row = len(labels) if fits_one_row else 2 * self.columns
        top = self.rows * CELL[1] + LEGEND_ROW * (1 + math.ceil(len(labels) / in_a_row)) + 0.12
        width, height = self.columns * CELL[0], top + STAMP
        self.figure = Figure(figsize=(width, height), dpi=DPI)
        self.inches = self.figure.dpi_scale_trans
        header = self.figure.add_axes((LEFT / width, (top - 0.01) / height, 1 - (LEFT + RIGHT) / width, 0.01 / height))
        header.set_axis_off()
        style.stamp(header, data=data)
        mpl.rcParams.update(SMALL)
        self._text(LEFT, top - 0.03, shorten(title, 70), "left", "top", "medium", weight="bold")
        self.figure.legend(
            entries,
            labels,
            loc="upper left",
            bbox_to_anchor=(LEFT / width, (top - LEGEND_ROW) / height),
            fontsize="medium" if fits_one_row or max(map(len, labels)) <= 14 else "x-small",
            ncols=in_a_row,
            borderaxespad=0,
            columnspacing=1.2,
            handlelength=1.4,
        )

    def panel(self, index: int, axis: Horizontal, plots: dict[str, Plot], note: str = "") -> None:
        """Draw one plot, or one with a smaller one beneath it. Each is given under the label of its y axis."""
        row, column = divmod(index, self.columns)
        left, right = column * CELL[0] + LEFT, (column + 1) * CELL[0] - RIGHT
        bottom, top = (self.rows - 1 - row) * CELL[1] + BELOW, (self.rows - row) * CELL[1] - ABOVE
        levels = [top, bottom] if len(plots) == 1 else [top, bottom + LOWER, bottom]
        strokes = [((x, bottom), (x, top)) for x in (left, right)] + [((left, y), (right, y)) for y in levels]
        for (label, plot), upper, lower in zip(plots.items(), levels, levels[1:], strict=False):
            self._place(plot, axis, Bbox.from_extents(left, lower, right, upper))
            size = "small" if upper == top else "x-small"
            self._text(left - 0.5, (lower + upper) / 2, label, "right", "center", size, rotation=90)
            for share, text in _y_ticks(plot).items():
                if share > 0 or lower == bottom:  # or it would run into the plot beneath
                    y = lower + share * (upper - lower)
                    strokes.append(((left, y), (left + TICK, y)))
                    self._text(left - GAP, y, text, "right", "center_baseline")
        for share, text in _ticks(axis.low, axis.high, 5, axis.integer).items():
            x = left + share * (right - left)
            strokes.append(((x, bottom), (x, bottom + TICK)))
            self._text(x, bottom - GAP, text, "center", "top")
        self._text(right, bottom - 0.24, axis.label, "right", "top", "medium" if len(axis.label) < 32 else "small")
        if note:
            self._text(left + 0.11, top - 0.08, note, "left", "top")
        xs, ys = np.transpose([point for stroke in strokes for point in (*stroke, (np.nan, np.nan))])
        self.figure.add_artist(Line2D(xs, ys, color="black", linewidth=0.8, transform=self.inches, zorder=2.5))

    def _place(self, plot: Plot, axis: Horizontal, frame: Bbox) -> None:
        low, high = np.log10(plot.ylim) if plot.log else plot.ylim
        stretch = frame.width / (axis.high - axis.low), frame.height / (high - low)
        transform = Affine2D().translate(-axis.low, -low).scale(*stretch).translate(frame.x0, frame.y0) + self.inches
        if plot.log:
            transform = blended_transform_factory(IdentityTransform(), LogTransform(10)) + transform
        clip = TransformedBbox(frame, self.inches)
        for artist in plot.artists:
            artist.set_transform(transform)
            artist.set_clip_box(clip)
            self.figure.add_artist(artist)

    def _text(self, x: float, y: float, text: str, ha: str, va: str, size: str = "small", **more: Any) -> None:
        place: Any = {"horizontalalignment": ha, "verticalalignment": va, "transform": self.inches}
        self.figure.add_artist(Text(x, y, text, fontsize=size, **place, **more))


def _ticks(low: float, high: float, count: int, integer: bool = False) -> dict[float, str]:
    """Labels that are short enough for a small panel, by their place as a share of the axis."""
    ticks = MaxNLocator(count, steps=[1, 2, 2.5, 5, 10], integer=integer, min_n_ticks=1).tick_values(low, high)
    unit, suffix = next((each for each in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if high >= 10 * each[0]), (1, ""))
    labels = {tick: f"{round(tick / unit, 9):z.5g}{suffix}" if tick else "0" for tick in ticks if low <= tick <= high}
    return {(tick - low) / (high - low): with_minus(label) for tick, label in labels.items()}


def _y_ticks(plot: Plot) -> dict[float, str]:
    low, high = np.log10(plot.ylim) if plot.log else plot.ylim
    if plot.log:
        exponents = range(math.floor(high), math.floor(low + 0.05 * (high - low)), -math.ceil((high - low) / 4))
        return {(each - low) / (high - low): power_of_ten(each) for each in exponents}
    return {(tick - low) / (high - low): f"{tick:g}" for tick in plot.ticks} if plot.ticks else _ticks(low, high, 4)


class Panel(NamedTuple):
    """`note` is a channel or a cut to name inside it, and `fitted` chooses the prediction after the fit."""

    shown: Distribution
    note: str = ""
    fitted: bool = False


@styled
def distribution_sheet(panels: Sequence[Panel], title: str, style: Style) -> Figure:
    """Data against the prediction in up to `PANELS` variables or channels.

    Args:
        panels: What each shows.
        title: Says which events these are.
        style: The labels and colours.
    """
    stacks = [Stack.of(shown.edges, shown.prediction(fitted), shown.data, style) for shown, _, fitted in panels]
    has_data = any(stack.data is not None for stack in stacks)
    common = Look.of(stacks[0], style, size=0.7, factor=min(stack.magnification for stack in stacks))
    contents = []
    for (shown, *_), stack in zip(panels, stacks, strict=True):
        look = common._replace(log=wants_log(shown, style))
        main = stack_plot(stack, style, look)
        for threshold in shown.thresholds:
            line = Line2D([threshold] * 2, main.below_note, color="black", linestyle="--", linewidth=1.1, label="Cut")
            main.artists.append(line)
            main.entries.append(line)
        lower = {stack.ratio_label: ratio_plot(stack, look)} if has_data else {}
        contents.append({events_per_bin(shown, style): main} | lower)
    entries = {entry.get_label(): entry for plots in contents for plot in plots.values() for entry in plot.entries}
    legend = sorted(entries.values(), key=lambda entry: entry.get_label() != "Data")
    sheet = Sheet(len(panels), legend, title, style, any(stack.shows_data for stack in stacks))
    for index, ((shown, note, _), plots) in enumerate(zip(panels, contents, strict=True)):
        axis = Horizontal(style.title(shown.name), shown.edges[0], shown.edges[-1], has_whole_numbers(shown))
        sheet.panel(index, axis, plots, style.title(note, 36))
    return sheet.figure
