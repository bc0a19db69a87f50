"""Where the bins lie in the space of scores."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from analysis.plots.parts import Result, integer_ticks, top_legend
from analysis.plots.stacks import BIN_LABEL, signal_and_sensitivity
from analysis.plots.style import Style, new_figure, shorten, styled

RADARS = 4
MAX_UPRIGHT_LABELS = 10


@styled
def radars(channel: Result, classes: Sequence[str], style: Style, name: str = "") -> Figure:
    """The mean score vectors of the bins with the most signal, on one common scale."""
    signal, sensitivity = signal_and_sensitivity(channel, style)
    bins = np.argsort(signal, kind="stable")[::-1][:RADARS]
    centres = np.array(channel["centres"])[bins]
    rings = np.array(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]).tick_values(min(0, centres.min()), centres.max()))
    rows, columns = (len(bins) + 1) // 2, min(2, len(bins))
    size = 4.2 if len(classes) <= MAX_UPRIGHT_LABELS else 5.2
    figure = new_figure(size * columns, (size - 0.5) * rows + 0.6)
    grid = figure.add_gridspec(1 + rows, columns, height_ratios=[0.01, *[1] * rows])
    header = figure.add_subplot(grid[0, :], xticks=[], yticks=[], frame_on=False)
    style.stamp(header)
    header.set_xlabel(", ".join(filter(None, ["Mean scores", shorten(name, 40)])), loc="center")
    for position, (index, centre) in enumerate(zip(bins, centres, strict=True), columns):
        axes = figure.add_subplot(grid[position])
        _radar(axes, centre, rings, classes, style)
        axes.set_title(f"Bin {index}: S = {signal[index]:.3g}, S / √B = {sensitivity[index]:.2g}", weight="bold")
    return figure


def _radar(axes: Axes, centre: NDArray, rings: NDArray, classes: Sequence[str], style: Style) -> None:
    """Drawn on plain axes, which are several times faster than polar ones."""
    angles = 90 - 360 * np.arange(len(classes)) / len(classes)
    directions = np.column_stack([np.cos(np.radians(angles)), np.sin(np.radians(angles))])
    between = (directions[0] + directions[1]) / 2
    for value, radius in zip(rings[1:], np.linspace(0, 1, len(rings))[1:], strict=True):
        axes.fill(*(radius * directions).T, fill=False, edgecolor="#cccccc", linewidth=0.8)
        x, y = radius * between
        axes.text(x, y, f"{value:g}", size="xx-small", color="#555555", ha="center", va="center")
    axes.plot(*np.hstack([0 * directions, directions]).reshape(-1, 2).T, color="#cccccc", linewidth=0.8, zorder=1)
    corners = directions * (centre[:, None] - rings[0]) / (rings[-1] - rings[0])
    axes.fill(*corners.T, facecolor="#1f4e7930", edgecolor="#1f4e79", linewidth=1.6, zorder=2)
    axes.scatter(corners[:, 0], corners[:, 1], c=style.class_colors(classes), s=45, zorder=3)

    upright = len(classes) <= MAX_UPRIGHT_LABELS
    for name, angle, (x, y) in zip(classes, angles, directions, strict=True):
        label = shorten(style.label(name), 14)
        if upright:
            side = "center" if abs(x) < 0.01 else "left" if x > 0 else "right"
            axes.text(1.08 * x, 1.12 * y, label, size="small", ha=side, va="center")
        else:
            turn, side = (angle, "left") if x > -0.01 else (angle + 180, "right")
            axes.text(
                1.05 * x, 1.05 * y, label, size="x-small", ha=side, va="center", rotation=turn, rotation_mode="anchor"
            )
    margin = min(0.06 * max(len(style.label(name)) for name in classes), 0.9)
    width, height = 1.2 + margin, 1.25 if upright else 1.15 + margin
    axes.set(xlim=(-width, width), ylim=(-height, height), aspect="equal", xticks=[], yticks=[])
    axes.set_axis_off()


@styled
def centre_lines(channel: Result, classes: Sequence[str], style: Style, name: str = "") -> Figure:
    """Each bin's mean scores; for two classes, where a radar has no area."""
    figure = new_figure()
    axes = figure.subplots()
    columns = zip(classes, style.class_colors(classes), np.transpose(channel["centres"]), strict=True)
    lines = [axes.plot(scores, "o", ms=4, c=color, label=style.label(each))[0] for each, color, scores in columns]
    axes.set(xlabel=BIN_LABEL, ylabel=", ".join(filter(None, ["Mean score", shorten(name)])))
    integer_ticks(axes)
    top_legend(axes, lines)
    style.stamp(axes)
    return figure
