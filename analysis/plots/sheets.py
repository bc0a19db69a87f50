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
from analysis.plots.stacks import events_per_bin, has_whole_numbers, p_value_note, wants_log
from analysis.plots.style import Style, power_of_ten, shorten, styled
from analysis.records.distributions import Distribution

PANELS = 12
COLUMNS = 4
DPI = 100
# All lengths are in inches. A cell holds a panel and the margins around its frame.
CELL_WIDTH = 3.55
CELL_HEIGHT = 3.0
LEFT_MARGIN = 0.74
RIGHT_MARGIN = 0.14
BOTTOM_MARGIN = 0.54
TOP_MARGIN = 0.08
LOWER_PLOT_HEIGHT = 0.62
STAMP_HEIGHT = 0.42
LEGEND_ROW_HEIGHT = 0.25
ENTRY_WIDTH = 0.52  # of a legend's entry without its label
LETTER_WIDTH = 0.1
TICK_LENGTH = 0.05
LABEL_GAP = 0.04
SMALL: Any = {"font.size": 11.5, "hatch.linewidth": 0.6}


class Horizontal(NamedTuple):
    """The x axis of a panel."""

    label: str
    low: float
    high: float
    integer: bool = False


class Stroke(NamedTuple):
    """A straight piece of a frame, or a tick."""

    x0: float
    y0: float
    x1: float
    y1: float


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
        self.n_columns = min(COLUMNS, max(2, n_panels))
        self.n_rows = math.ceil(n_panels / self.n_columns)
        width = self.n_columns * CELL_WIDTH

        labels = [str(entry.get_label()) for entry in entries]
        legend_width = sum(ENTRY_WIDTH + LETTER_WIDTH * len(label) for label in labels)
        fits_one_row = legend_width < width - LEFT_MARGIN
        legend_columns = len(labels) if fits_one_row else 2 * self.n_columns
        legend_rows = math.ceil(len(labels) / legend_columns)
        title_top = self.n_rows * CELL_HEIGHT + LEGEND_ROW_HEIGHT * (1 + legend_rows) + 0.12
        height = title_top + STAMP_HEIGHT

        self.figure = Figure(figsize=(width, height), dpi=DPI)
        self.inches = self.figure.dpi_scale_trans
        # The stamp needs axes to stand above. These are invisible, and placed in shares of the figure.
        left = LEFT_MARGIN / width
        header_width = 1 - (LEFT_MARGIN + RIGHT_MARGIN) / width
        header = self.figure.add_axes((left, (title_top - 0.01) / height, header_width, 0.01 / height))
        header.set_axis_off()
        style.stamp(header, data=data)

        mpl.rcParams.update(SMALL)
        self._text(LEFT_MARGIN, title_top - 0.03, shorten(title, 70), "left", "top", "medium", weight="bold")
        has_short_labels = max(map(len, labels)) <= 14
        self.figure.legend(
            entries,
            labels,
            loc="upper left",
            bbox_to_anchor=(left, (title_top - LEGEND_ROW_HEIGHT) / height),
            fontsize="medium" if fits_one_row or has_short_labels else "x-small",
            ncols=legend_columns,
            borderaxespad=0,
            columnspacing=1.2,
            handlelength=1.4,
        )

    def panel(self, index: int, axis: Horizontal, plots: dict[str, Plot], note: str = "", remark: str = "") -> None:
        """Draw one plot, or one with a smaller one beneath it. Each is given under the label of its y axis.

        The `note` stands in the upper left corner, and the `remark` in the right one.
        """
        row, column = divmod(index, self.n_columns)
        left = column * CELL_WIDTH + LEFT_MARGIN
        right = (column + 1) * CELL_WIDTH - RIGHT_MARGIN
        bottom = (self.n_rows - 1 - row) * CELL_HEIGHT + BOTTOM_MARGIN
        top = (self.n_rows - row) * CELL_HEIGHT - TOP_MARGIN
        borders = [top, bottom] if len(plots) == 1 else [top, bottom + LOWER_PLOT_HEIGHT, bottom]

        strokes = [Stroke(x, bottom, x, top) for x in (left, right)]
        strokes += [Stroke(left, y, right, y) for y in borders]
        for position, (label, plot) in enumerate(plots.items()):
            frame = Bbox.from_extents(left, borders[position + 1], right, borders[position])
            self._place(plot, axis, frame)
            size = "small" if position == 0 else "x-small"
            self._text(left - 0.5, (frame.y0 + frame.y1) / 2, label, "right", "center", size, rotation=90)
            strokes += self._label_y_ticks(plot, frame, is_lowest=position == len(plots) - 1)
        strokes += self._label_x_axis(axis, left, right, bottom)
        if note:
            self._text(left + 0.11, top - 0.08, note, "left", "top")
        if remark:
            self._text(right - 0.08, top - 0.08, remark, "right", "top")

        # One line holds the frame and all ticks. A NaN lifts the pen.
        xs = np.ravel([(stroke.x0, stroke.x1, np.nan) for stroke in strokes])
        ys = np.ravel([(stroke.y0, stroke.y1, np.nan) for stroke in strokes])
        self.figure.add_artist(Line2D(xs, ys, color="black", linewidth=0.8, transform=self.inches, zorder=2.5))

    def _label_y_ticks(self, plot: Plot, frame: Bbox, is_lowest: bool) -> list[Stroke]:
        """Write the labels of the ticks, and return the ticks."""
        ticks = []
        for share, text in _y_ticks(plot).items():
            if share > 0 or is_lowest:  # or it would run into the plot beneath
                y = frame.y0 + share * frame.height
                ticks.append(Stroke(frame.x0, y, frame.x0 + TICK_LENGTH, y))
                self._text(frame.x0 - LABEL_GAP, y, text, "right", "center_baseline")
        return ticks

    def _label_x_axis(self, axis: Horizontal, left: float, right: float, bottom: float) -> list[Stroke]:
        """Write the labels of the ticks and of the axis, and return the ticks."""
        ticks = []
        for share, text in _linear_ticks(axis.low, axis.high, 5, axis.integer).items():
            x = left + share * (right - left)
            ticks.append(Stroke(x, bottom, x, bottom + TICK_LENGTH))
            self._text(x, bottom - LABEL_GAP, text, "center", "top")
        size = "medium" if len(axis.label) < 32 else "small"
        self._text(right, bottom - 0.24, axis.label, "right", "top", size)
        return ticks

    def _place(self, plot: Plot, axis: Horizontal, frame: Bbox) -> None:
        """Add the plot's artists to the figure, with their coordinates mapped onto the frame."""
        low, high = np.log10(plot.ylim) if plot.log else plot.ylim
        to_inches = Affine2D().translate(-axis.low, -low)
        to_inches.scale(frame.width / (axis.high - axis.low), frame.height / (high - low))
        to_inches.translate(frame.x0, frame.y0)
        transform = to_inches + self.inches
        if plot.log:
            transform = blended_transform_factory(IdentityTransform(), LogTransform(10)) + transform
        clip = TransformedBbox(frame, self.inches)
        for artist in plot.artists:
            artist.set_transform(transform)
            artist.set_clip_box(clip)
            self.figure.add_artist(artist)

    def _text(self, x: float, y: float, text: str, ha: str, va: str, size: str = "small", **more: Any) -> None:
        self.figure.add_artist(Text(x, y, text, fontsize=size, ha=ha, va=va, transform=self.inches, **more))


def _linear_ticks(low: float, high: float, count: int, integer: bool = False) -> dict[float, str]:
    """Return labels that are short enough for a small panel, by their place as a share of the axis."""
    locator = MaxNLocator(count, steps=[1, 2, 2.5, 5, 10], integer=integer, min_n_ticks=1)
    unit, suffix = _unit_for(high)
    labels = {}
    for tick in locator.tick_values(low, high):
        if low <= tick <= high:
            label = f"{round(tick / unit, 9):z.5g}{suffix}" if tick else "0"
            labels[(tick - low) / (high - low)] = with_minus(label)
    return labels


def _unit_for(largest: float) -> tuple[float, str]:
    """Return the unit in which to write numbers up to this one, and its letter."""
    for unit, suffix in (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if largest >= 10 * unit:
            return unit, suffix
    return 1, ""


def _y_ticks(plot: Plot) -> dict[float, str]:
    """Return the labels of a plot's y axis, by their place as a share of it."""
    if plot.log:
        low, high = np.log10(plot.ylim)
        step = math.ceil((high - low) / 4)
        too_low = math.floor(low + 0.05 * (high - low))
        labels: dict[float, str] = {power: power_of_ten(power) for power in range(math.floor(high), too_low, -step)}
    elif plot.ticks:
        low, high = plot.ylim
        labels = {tick: f"{tick:g}" for tick in plot.ticks}
    else:
        return _linear_ticks(*plot.ylim, count=4)
    return {(place - low) / (high - low): label for place, label in labels.items()}


class Panel(NamedTuple):
    """It names a cut as its `note`, or a `channel` or region. `fitted` chooses the prediction after the fit."""

    shown: Distribution
    note: str = ""
    fitted: bool = False
    channel: str = ""


@styled
def distribution_sheet(panels: Sequence[Panel], title: str, style: Style) -> Figure:
    """Draw data against the prediction in up to `PANELS` variables or channels. `title` says which events they hold."""
    stacks = [Stack.of_distribution(panel.shown, panel.fitted, style) for panel in panels]
    has_data = any(stack.data is not None for stack in stacks)
    # The panels share one legend, and so the order of the processes and the factor on the signal.
    magnification = min(stack.magnification for stack in stacks)
    common_look = Look.of(stacks[0], style, size=0.7, factor=magnification)

    plots_of_panels = []
    entries: dict[object, Artist] = {}
    for panel, stack in zip(panels, stacks, strict=True):
        look = common_look._replace(log=wants_log(panel.shown, style))
        upper = stack_plot(stack, style, look)
        _mark_cuts(upper, panel.shown.thresholds)
        plots = {events_per_bin(panel.shown, style): upper}
        if has_data:
            plots[stack.ratio_label] = ratio_plot(stack, look)
        plots_of_panels.append(plots)
        for plot in plots.values():
            entries |= {entry.get_label(): entry for entry in plot.entries}

    data_first = sorted(entries.values(), key=lambda entry: entry.get_label() != "Data")
    sheet = Sheet(len(panels), data_first, title, style, any(stack.shows_data for stack in stacks))
    for index, (shown, note, fitted, channel) in enumerate(panels):
        axis = Horizontal(style.title(shown.name), shown.edges[0], shown.edges[-1], has_whole_numbers(shown))
        p_value = p_value_note(shown, fitted)
        room = 24 if p_value else 36  # in letters
        name = style.channel(channel, room) or style.title(note, room)
        sheet.panel(index, axis, plots_of_panels[index], name, p_value)
    return sheet.figure


def _mark_cuts(plot: Plot, thresholds: Sequence[float]) -> None:
    for x in thresholds:
        line = Line2D([x, x], plot.below_note, color="black", linestyle="--", linewidth=1.1, label="Cut")
        plot.artists.append(line)
        plot.entries.append(line)
