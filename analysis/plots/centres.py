"""Where the bins lie in the space of scores."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from analysis.plots.parts import integer_ticks, joined, top_legend
from analysis.plots.stacks import BIN_LABEL, signal_and_sensitivity
from analysis.plots.style import Style, new_figure, shorten, styled
from analysis.records.yields import ChannelYields

RADARS = 4
RINGS = (0.1, 0.5, 1)
MAX_UPRIGHT_LABELS = 10


@styled
def radars(channel: ChannelYields, classes: Sequence[str], style: Style, name: str = "") -> Figure:
    """The mean score vectors of the bins with the most signal. The radius is a square root, to show small scores."""
    signal, sensitivity = signal_and_sensitivity(channel, style)
    bins = np.argsort(signal, kind="stable")[::-1][:RADARS]
    centres = np.array(channel.centres)[bins]
    span = math.floor(min(0, centres.min())), math.ceil(max(1, centres.max().round(1)))  # wider for logits
    rows, columns = (len(bins) + 1) // 2, min(2, len(bins))
    size = 4.2 if len(classes) <= MAX_UPRIGHT_LABELS else 5.2
    figure = new_figure(size * columns, (size - 0.5) * rows + 0.6)
    grid = figure.add_gridspec(1 + rows, columns, height_ratios=[0.01, *[1] * rows])
    header = figure.add_subplot(grid[0, :], xticks=[], yticks=[], frame_on=False)
    style.stamp(header)
    header.set_xlabel(joined("Mean scores", shorten(name, 40)), loc="center")
    for position, (index, centre) in enumerate(zip(bins, centres, strict=True), columns):
        axes = figure.add_subplot(grid[position])
        _radar(axes, centre, span, classes, style)
        axes.set_title(
            f"Bin {index}: S = {signal[index]:.3g}, S / √B = {sensitivity[index]:.2g}", size="x-small", weight="bold"
        )
    return figure


def _radar(axes: Axes, centre: NDArray, span: tuple[int, int], classes: Sequence[str], style: Style) -> None:
    """Drawn on plain axes, which are several times faster than polar ones."""
    angles = 90 - 360 * np.arange(len(classes)) / len(classes)
    directions = np.column_stack([np.cos(np.radians(angles)), np.sin(np.radians(angles))])
    low, high = span
    for share in RINGS:
        value, radius = low + share * (high - low), math.sqrt(share)
        axes.fill(*(radius * directions).T, fill=False, edgecolor="#cccccc", linewidth=0.8)
        axes.text(0.07, radius - 0.02, f"{value:g}", size="xx-small", color="#555555", va="top")
    axes.plot(*np.hstack([0 * directions, directions]).reshape(-1, 2).T, color="#cccccc", linewidth=0.8, zorder=1)
    corners = directions * np.sqrt((centre[:, None] - low) / (high - low))
    axes.fill(*corners.T, facecolor="#1f4e7930", edgecolor="#1f4e79", linewidth=1.6, zorder=2)
    axes.scatter(corners[:, 0], corners[:, 1], c=style.class_colors(classes), s=45, zorder=3)

    upright = len(classes) <= MAX_UPRIGHT_LABELS
    for name, angle, (x, y) in zip(classes, angles, directions, strict=True):
        label = shorten(style.label(name), 14)
        if upright:
            side = "center" if abs(x) < 0.01 else "left" if x > 0 else "right"
            axes.text(1.08 * x, 1.16 * y, label, size="small", ha=side, va="center")
        else:
            turn, side = (angle, "left") if x > -0.01 else (angle + 180, "right")
            axes.text(
                1.05 * x, 1.05 * y, label, size="xx-small", ha=side, va="center", rotation=turn, rotation_mode="anchor"
            )
    margin = (0.12 if upright else 0.065) * min(max(len(style.label(name)) for name in classes), 14)
    width, height = 1.1 + margin, 1.3 if upright else 1.1 + margin
    axes.set(xlim=(-width, width), ylim=(-height, height), aspect="equal", xticks=[], yticks=[])
    axes.set_axis_off()


@styled
def centre_lines(channel: ChannelYields, classes: Sequence[str], style: Style, name: str = "") -> Figure:
    """Each bin's mean scores; for two classes, where a radar has no area."""
    figure = new_figure()
    axes = figure.subplots()
    columns = zip(classes, style.class_colors(classes), np.transpose(channel.centres), strict=True)
    lines = [axes.plot(scores, "o", ms=4, c=color, label=style.label(each))[0] for each, color, scores in columns]
    axes.set(xlabel=BIN_LABEL, ylabel=joined("Mean score", shorten(name)))
    integer_ticks(axes)
    top_legend(axes, lines)
    style.stamp(axes)
    return figure
