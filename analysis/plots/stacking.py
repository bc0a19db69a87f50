"""The parts of a figure of data against stacked processes, at any size."""
# ruff: noqa: RUF001

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaincinv, ndtr

from analysis.plots.style import Style, log_ticks
from analysis.records.distributions import Distribution, Predicted

DECADES = 7  # the most that a logarithmic axis spans below its highest value
MANY_BINS = 100
HEADROOM = 0.16  # the share of the height that stays free for a note
# A PDF ignores the transparency of a hatch.
BAND: Any = {"facecolor": "none", "edgecolor": "#666666", "hatch": "/////", "linewidth": 0}
BLINDED = "#d5d5e5"
TAKEN_AWAY: Any = {"facecolor": (1, 1, 1, 0.75), "hatch": "\\" * 3, "linewidth": 0}


class Stack(NamedTuple):
    """The signal is either `stacked` on the backgrounds or among the `lines`. Blinded `data` are NaN."""

    edges: NDArray
    stacked: dict[str, NDArray]
    lines: dict[str, NDArray]
    error: NDArray
    data: NDArray | None

    @classmethod
    def of(cls, edges: ArrayLike, predicted: Predicted, data: list[float | None] | None, style: Style) -> "Stack":
        """Return the stack of a prediction. The yields keep their signs, as in the fit."""
        stacked = {name: np.array(values, float) for name, values in predicted.yields.items()}
        lines = {}
        if not predicted.includes_signal:
            for name in style.signals:
                lines[name] = stacked.pop(name)
        counts = None if data is None else np.array(data, float)
        return cls(np.asarray(edges, float), stacked, lines, np.array(predicted.error), counts)

    @classmethod
    def of_distribution(cls, shown: Distribution, fitted: bool, style: Style) -> "Stack":
        """Return the stack of a distribution before the fit, or with `fitted` after it."""
        return cls.of(shown.edges, shown.prediction(fitted), shown.data, style)

    @property
    def total(self) -> NDArray:
        return np.sum(list(self.stacked.values()), axis=0)

    @property
    def shows_data(self) -> bool:
        return self.data is not None and not np.isnan(self.data).all()

    @property
    def ratio_label(self) -> str:
        return "Data / bkg." if self.lines else "Data / pred."

    @property
    def magnification(self) -> int:
        """A power of ten that lifts the signal to just below the background."""
        signal = max((np.abs(line).max() for line in self.lines.values()), default=0)
        background = self.total.max()
        if signal <= 0 or background <= 0:
            return 1
        decades = np.log10(background / signal / 2)
        return 10 ** int(np.clip(decades, 0, 9))

    def take(self, bins: slice) -> "Stack":
        """Return the stack in some neighbouring bins."""
        edges = self.edges[bins.start : bins.stop + 1]
        stacked = {name: values[bins] for name, values in self.stacked.items()}
        lines = {name: values[bins] for name, values in self.lines.items()}
        data = None if self.data is None else self.data[bins]
        return Stack(edges, stacked, lines, self.error[bins], data)


class Look(NamedTuple):
    """`order` is that of the stack from the bottom, `factor` magnifies the signal, and `size` scales lines and dots."""

    order: list[str]
    factor: int
    log: bool = True
    size: float = 1.0
    band: str = "Uncertainty"

    @classmethod
    def of(cls, stack: Stack, style: Style, **choices: Any) -> "Look":
        """Return a look with small backgrounds at the bottom, where a log axis shows them, and signals on top."""
        order = sorted(stack.stacked, key=lambda name: (name in style.signals, stack.stacked[name].sum()))
        return cls(order, stack.magnification)._replace(**choices)


@dataclass
class Plot:
    """What one frame holds, in the coordinates of the data. It goes onto axes of its own or onto a `Sheet`.

    `entries` are those of the legend. Without `ticks`, they follow from the range.
    """

    ylim: tuple[float, float]
    artists: list[Artist]
    entries: list[Artist] = field(default_factory=list)
    log: bool = False
    ticks: list[float] | None = None

    @property
    def below_note(self) -> tuple[float, float]:
        """The range without the room that is left for a note."""
        low, high = self.ylim
        if self.log:
            return low, low * (high / low) ** (1 - HEADROOM)
        return low, high - HEADROOM * (high - low)

    def draw_on(self, axes: Axes) -> list[Artist]:
        """Draw the plot on matplotlib's axes, and return the entries of the legend."""
        axes.set_ylim(self.ylim)
        if self.log:
            axes.set_yscale("log")
            log_ticks(axes.yaxis)
        if self.ticks:
            axes.set_yticks(self.ticks, [f"{tick:g}" for tick in self.ticks])
        for artist in self.artists:
            axes.add_artist(artist)
        return self.entries


def stack_plot(stack: Stack, style: Style, look: Look) -> Plot:
    """Return the processes, their band and the data. Negative yields are taken off the top of the positive ones."""
    edges = stack.edges
    total = stack.total
    tops = np.cumsum([stack.stacked[name].clip(0) for name in look.order], axis=0)
    artists: list[Artist] = []
    # Each is filled down to zero and covered by the next, which leaves no seam between them.
    for name, top in zip(look.order[::-1], tops[::-1], strict=True):
        artists.append(area(edges, 0, top, facecolor=style.colors[name], linewidth=0, label=style.label(name)))
    entries = list(artists)

    negative_parts = _negative_parts(stack, tops[-1], style, look)
    if negative_parts:
        artists += negative_parts
        entries += [Patch(edgecolor="black", label="Negative yield", **TAKEN_AWAY), negative_parts[-1]]
    band = area(edges, total - stack.error, total + stack.error, label=look.band, **BAND)
    artists.append(band)
    entries.append(band)

    must_show = [tops[-1], total]  # a linear axis also makes room for the errors
    if not look.log:
        must_show.append(total + stack.error)
    halo_width = look.size * (4 if len(edges) < MANY_BINS else 3)
    for name, values in stack.lines.items():
        magnified = look.factor * values
        heights = np.abs(magnified) if look.log else magnified
        halo = steps(edges, heights, color="white", linewidth=halo_width)
        lines = _signal_lines(edges, magnified, name, style, look)
        artists += [halo, *lines]
        entries += lines
        must_show.append(heights)
    if stack.data is not None and stack.shows_data:
        bars, dots = _data_points(edges, stack.data, 1.0, look.size)
        artists += [bars, dots]
        entries.insert(0, dots)
        must_show.append(stack.data if look.log else stack.data + np.sqrt(stack.data))

    lowest = float(np.nanmin(must_show))
    highest = float(np.nanmax(must_show))
    if highest <= 0:
        highest = 1.0
    if lowest < 0 and not look.log:
        artists.append(Line2D(edges[[0, -1]], [0, 0], color="black", linewidth=0.8))
    ylim = _log_range(total, highest) if look.log else _linear_range(lowest, highest)
    return Plot(ylim, artists, entries, look.log)


def _negative_parts(stack: Stack, top: NDArray, style: Style, look: Look) -> list[Artist]:
    """Hatch what each process takes off the `top`, in its colour. The last artist marks the total that is left."""
    artists: list[Artist] = []
    left = top
    for name in look.order:
        taken = stack.stacked[name].clip(max=0)
        if taken.any():
            artists.append(area(stack.edges, left + taken, left, edgecolor=style.colors[name], **TAKEN_AWAY))
            left = left + taken
    if artists:
        total = np.where(left < top, left, np.nan)
        artists.append(_levels(stack.edges, total, color="black", linewidth=1.2 * look.size, label="Total"))
    return artists


def _signal_lines(edges: NDArray, values: NDArray, name: str, style: Style, look: Look) -> list[Line2D]:
    """Return a signal's line. A log axis has no room below zero, so there a dotted line shows the negative bins."""
    label = style.label(name)
    if look.factor > 1:
        label += f" × {look.factor:,}"
    options: Any = {"color": style.colors[name], "linewidth": 1.8 * look.size}
    if not look.log or values.min() >= 0:
        return [steps(edges, values, label=label, **options)]
    return [
        steps(edges, values.clip(0), label=label, **options),
        steps(edges, (-values).clip(0), label=f"{label}, negative", linestyle=":", **options),
    ]


def ratio_plot(stack: Stack, look: Look, must_show: float = 1.0) -> Plot:
    """Return the data over the stack, with the blinded bins shaded. The range reaches the ratio `must_show`."""
    edges = stack.edges
    total = np.where(stack.total > 0, stack.total, np.nan)
    data = np.full(len(total), np.nan) if stack.data is None else stack.data
    ratio = np.nan_to_num(data / total, nan=1.0)
    band = np.nan_to_num(stack.error / total)

    largest_deviation = np.abs(ratio - 1)[data > 0].max(initial=abs(must_show - 1))
    reach = _ratio_reach(max(largest_deviation, np.median(band)))
    low = 1 - 1.5 * reach
    high = 1 + 1.5 * reach
    ticks = [1 - reach, 1, 1 + reach]
    if must_show > high:
        low = 0
        high = 1.2 * must_show
        ticks = [1, int(must_show)]

    artists: list[Artist] = [
        area(edges, 1 - band, 1 + band, **BAND),
        Line2D(edges[[0, -1]], [1, 1], color="grey", linewidth=0.8),
        *_data_points(edges, data, total, look.size),
    ]
    # A point beyond the range must not vanish: it is the one that matters.
    for marker, share_of_height, is_beyond in ("^", 0.95, ratio > high), ("v", 0.05, ratio < low):
        if is_beyond.any():
            x = centres(edges)[is_beyond]
            y = np.full(len(x), low + share_of_height * (high - low))
            artists.append(Line2D(x, y, marker=marker, linestyle="", color="black", ms=5 * look.size))

    entries: list[Artist] = []
    if stack.data is not None and np.isnan(data).any():
        top = np.where(np.isnan(data), high, low)
        entries.append(area(edges, low, top, facecolor=BLINDED, linewidth=0, zorder=0, label="Blinded"))
    return Plot((low, high), artists + entries, entries, ticks=ticks)


def _ratio_reach(deviation: float) -> float:
    """Return how far from 1 the outer ticks of a ratio stand, so that this deviation lies within the frame."""
    for reach in (0.25, 0.5):
        if deviation < 1.4 * reach:
            return reach
    return 1.0


def area(edges: NDArray, low: ArrayLike, high: ArrayLike, **options: Any) -> PolyCollection:
    """Return the area between two histograms. It is several times faster than matplotlib's `stairs`."""
    bottom = _corners(edges, low)
    top = _corners(edges, high)
    return PolyCollection([np.concatenate([top, bottom[::-1]])], **options)


def steps(edges: NDArray, values: NDArray, **options: Any) -> Line2D:
    """Return the outline of a histogram."""
    return Line2D(edges, np.append(values, values[-1]), drawstyle="steps-post", **options)


def _levels(edges: NDArray, values: NDArray, **options: Any) -> Line2D:
    """Return a horizontal stroke across each bin whose value is not NaN."""
    pen_up = np.full(len(values), np.nan)
    x = np.column_stack([edges[:-1], edges[1:], pen_up])
    return Line2D(x.ravel(), values.repeat(3), solid_capstyle="butt", **options)


def centres(edges: NDArray) -> NDArray:
    """Return the middle of each bin."""
    return (edges[1:] + edges[:-1]) / 2


def _corners(edges: NDArray, values: ArrayLike) -> NDArray:
    """Return x and y of the two upper corners of each bin."""
    heights = np.broadcast_to(values, len(edges) - 1)
    return np.column_stack([edges.repeat(2)[1:-1], heights.repeat(2)])


def _data_points(edges: NDArray, counts: NDArray, divisor: ArrayLike, size: float) -> tuple[Line2D, Line2D]:
    """Return the error bars and the dots. An empty bin has no bar, which over a small prediction fills the panel."""
    # Garwood's 68% interval, from the quantiles of the gamma distribution.
    low = gammaincinv(counts, ndtr(-1)) / divisor
    high = gammaincinv(counts + 1, ndtr(1)) / divisor
    pen_up = np.full(len(counts), np.nan)
    has_bar = counts > 0
    x = centres(edges)
    bar_x = x[has_bar].repeat(3)
    bar_y = np.column_stack([low, high, pen_up])[has_bar].ravel()

    size *= float(np.clip(40 / np.sqrt(len(counts)), 1.6, 5))  # the more bins, the smaller the dots
    bars = Line2D(bar_x, bar_y, color="black", linewidth=size / 4.5, solid_capstyle="butt", zorder=3)
    dots = Line2D(x, counts / divisor, color="black", marker="o", linestyle="", ms=size, mew=0, label="Data", zorder=3)
    return bars, dots


def _linear_range(lowest: float, highest: float) -> tuple[float, float]:
    low = 1.1 * min(lowest, 0)
    return low, low + (highest - low) / (1 - HEADROOM)


def _log_range(total: NDArray, highest: float) -> tuple[float, float]:
    smallest = total[total > 0].min(initial=highest)
    low = float(np.clip(smallest / 30, highest / 10**DECADES, highest / 300))
    return low, low * (highest / low) ** (1 / (1 - HEADROOM))
