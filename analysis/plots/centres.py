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
RINGS = (0.1, 0.5, 1)  # as shares of the range of the scores
MAX_UPRIGHT_LABELS = 10
LABEL_LENGTH = 14
WEB_COLOR = "#cccccc"


@styled
def radars(channel: ChannelYields, classes: Sequence[str], style: Style, name: str = "") -> Figure:
    """Draw the mean scores of the bins with the most signal. The radius is a square root, to show small scores."""
    signal, sensitivity = signal_and_sensitivity(channel, style)
    bins = np.argsort(signal, kind="stable")[::-1][:RADARS]
    centres = np.array(channel.centres)[bins]
    # The range is 0 to 1 for probabilities, and wider for logits.
    low = math.floor(min(0, centres.min()))
    high = math.ceil(max(1, centres.max().round(1)))

    n_rows = math.ceil(len(bins) / 2)
    n_columns = min(2, len(bins))
    size = 4.2 if len(classes) <= MAX_UPRIGHT_LABELS else 5.2
    figure = new_figure(size * n_columns, (size - 0.5) * n_rows + 0.6)
    grid = figure.add_gridspec(1 + n_rows, n_columns, height_ratios=[0.01] + [1] * n_rows)
    header = figure.add_subplot(grid[0, :], xticks=[], yticks=[], frame_on=False)
    style.stamp(header)
    header.set_xlabel(joined("Mean scores", style.channel(name, 40)), loc="center")

    for position, index in enumerate(bins):
        axes = figure.add_subplot(grid[n_columns + position])
        _radar(axes, centres[position], low, high, classes, style)
        title = f"Bin {index}: S = {signal[index]:.3g}, S / √B = {sensitivity[index]:.2g}"
        axes.set_title(title, size="x-small", weight="bold")
    return figure


def _radar(axes: Axes, centre: NDArray, low: int, high: int, classes: Sequence[str], style: Style) -> None:
    """Draw one radar on plain axes, which are several times faster than polar ones."""
    angles = 90 - 360 * np.arange(len(classes)) / len(classes)  # clockwise from the top
    x = np.cos(np.radians(angles))
    y = np.sin(np.radians(angles))

    for share in RINGS:
        radius = math.sqrt(share)
        score = low + share * (high - low)
        axes.fill(radius * x, radius * y, fill=False, edgecolor=WEB_COLOR, linewidth=0.8)
        axes.text(0.07, radius - 0.02, f"{score:g}", size="xx-small", color="#555555", va="top")
    # One line makes all spokes: it returns to the middle before each.
    axes.plot(np.outer(x, [0, 1]).ravel(), np.outer(y, [0, 1]).ravel(), color=WEB_COLOR, linewidth=0.8, zorder=1)

    radii = np.sqrt((centre - low) / (high - low))
    axes.fill(radii * x, radii * y, facecolor="#1f4e7930", edgecolor="#1f4e79", linewidth=1.6, zorder=2)
    axes.scatter(radii * x, radii * y, c=style.class_colors(classes), s=45, zorder=3)

    labels = [style.label(name) for name in classes]
    is_upright = len(classes) <= MAX_UPRIGHT_LABELS
    write_label = _upright_label if is_upright else _radial_label
    for label, angle in zip(labels, angles, strict=True):
        write_label(axes, shorten(label, LABEL_LENGTH), angle)

    n_letters = min(max(map(len, labels)), LABEL_LENGTH)
    letter_width = 0.12 if is_upright else 0.065
    width = 1.1 + letter_width * n_letters
    height = 1.3 if is_upright else width
    axes.set(xlim=(-width, width), ylim=(-height, height), aspect="equal", xticks=[], yticks=[])
    axes.set_axis_off()


def _upright_label(axes: Axes, label: str, angle: float) -> None:
    x = math.cos(math.radians(angle))
    y = math.sin(math.radians(angle))
    side = "left" if x > 0 else "right"
    if abs(x) < 0.01:
        side = "center"
    axes.text(1.08 * x, 1.16 * y, label, size="small", ha=side, va="center")


def _radial_label(axes: Axes, label: str, angle: float) -> None:
    x = 1.05 * math.cos(math.radians(angle))
    y = 1.05 * math.sin(math.radians(angle))
    side = "left"
    if x < -0.01:  # or it would stand upside down
        side = "right"
        angle += 180
    axes.text(x, y, label, size="xx-small", ha=side, va="center", rotation=angle, rotation_mode="anchor")


@styled
def centre_lines(channel: ChannelYields, classes: Sequence[str], style: Style, name: str = "") -> Figure:
    """Draw the mean scores of each bin. It serves for two classes, where a radar has no area."""
    figure = new_figure()
    axes = figure.subplots()
    scores = np.transpose(channel.centres)
    colors = style.class_colors(classes)
    handles = []
    for index, class_name in enumerate(classes):
        handles += axes.plot(scores[index], "o", ms=4, c=colors[index], label=style.label(class_name))
    axes.set(xlabel=BIN_LABEL, ylabel=joined("Mean score", style.channel(name, 24)))
    integer_ticks(axes)
    top_legend(axes, handles)
    style.stamp(axes)
    return figure
