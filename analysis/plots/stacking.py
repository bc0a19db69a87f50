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
from analysis.records.distributions import Predicted

DECADES = 7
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
        """The yields keep their signs, as in the fit."""
        stacked = {name: np.array(values, float) for name, values in predicted.yields.items()}
        lines = {name: stacked.pop(name) for name in style.signals if not predicted.includes_signal}
        counts = None if data is None else np.array(data, float)
        return cls(np.asarray(edges, float), stacked, lines, np.array(predicted.error), counts)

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
        return 10 ** int(np.clip(np.log10(background / signal / 2), 0, 9)) if signal > 0 and background > 0 else 1

    def take(self, bins: slice) -> "Stack":
        """Some bins in a row."""
        stacked, lines = ({name: each[bins] for name, each in part.items()} for part in (self.stacked, self.lines))
        data = None if self.data is None else self.data[bins]
        return Stack(self.edges[bins.start : bins.stop + 1], stacked, lines, self.error[bins], data)


class Look(NamedTuple):
    """`order` is that of the stack from the bottom, `factor` magnifies the signal, and `size` scales lines and dots."""

    order: list[str]
    factor: int
    log: bool = True
    size: float = 1.0
    band: str = "Uncertainty"

    @classmethod
    def of(cls, stack: Stack, style: Style, **choices: Any) -> "Look":
        """Small backgrounds lie at the bottom, where a logarithmic axis shows them, and signals on top."""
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
        return low, low * (high / low) ** (1 - HEADROOM) if self.log else high - HEADROOM * (high - low)

    def draw_on(self, axes: Axes) -> list[Artist]:
        """Gives the entries of the legend."""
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
    """Draw the processes, their band and the data. Negative yields are taken off the top of the positive ones."""
    edges, total = stack.edges, stack.total
    tops = np.cumsum([stack.stacked[name].clip(0) for name in look.order], axis=0)
    # Each is filled down to zero and covered by the next, which leaves no seam between them.
    entries: list[Artist] = [
        area(edges, 0, top, facecolor=style.colors[name], linewidth=0, label=style.label(name))
        for name, top in zip(look.order[::-1], tops[::-1], strict=True)
    ]
    artists = [*entries]
    if negative_parts := _negative_parts(stack, tops[-1], style, look):
        artists += negative_parts
        entries += [Patch(edgecolor="black", label="Negative yield", **TAKEN_AWAY), negative_parts[-1]]
    entries.append(area(edges, total - stack.error, total + stack.error, label=look.band, **BAND))
    artists.append(entries[-1])

    heights = [tops[-1], total if look.log else total + stack.error, total]
    for name, values in stack.lines.items():
        magnified = look.factor * values
        heights.append(np.abs(magnified) if look.log else magnified)
        halo = steps(edges, heights[-1], color="white", linewidth=look.size * (4 if len(edges) < MANY_BINS else 3))
        lines = _signal_lines(edges, magnified, name, style, look)
        entries += lines
        artists += [halo, *lines]
    if stack.data is not None and stack.shows_data:
        heights.append(stack.data + np.sqrt(stack.data) * (not look.log))
        artists += _points(edges, stack.data, 1.0, look.size)
        entries.insert(0, artists[-1])

    lowest, highest = float(np.nanmin(heights)), float(np.nanmax(heights))
    if lowest < 0 and not look.log:
        artists.append(Line2D(edges[[0, -1]], [0, 0], color="black", linewidth=0.8))
    return Plot(_range(total, lowest, highest if highest > 0 else 1.0, look.log), artists, entries, look.log)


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
    """A logarithmic axis has no room below zero, so there a dotted line gives the size of the negative bins."""
    label = style.label(name) + (f" × {look.factor:,}" if look.factor > 1 else "")
    options: Any = {"color": style.colors[name], "linewidth": 1.8 * look.size}
    if not look.log or values.min() >= 0:
        return [steps(edges, values, label=label, **options)]
    return [
        steps(edges, values.clip(0), label=label, **options),
        steps(edges, (-values).clip(0), label=f"{label}, negative", linestyle=":", **options),
    ]


def ratio_plot(stack: Stack, look: Look, must_show: float = 1.0) -> Plot:
    """The data over the stack, with the blinded bins shaded. The range reaches the ratio `must_show`."""
    edges, total = stack.edges, np.where(stack.total > 0, stack.total, np.nan)
    band, data = np.nan_to_num(stack.error / total), np.full(len(total), np.nan) if stack.data is None else stack.data
    ratio = np.nan_to_num(data / total, nan=1.0)
    wanted = max(np.abs(ratio - 1)[data > 0].max(initial=abs(must_show - 1)), np.median(band))
    reach = next((reach for reach in (0.25, 0.5) if wanted < 1.4 * reach), 1.0)
    low, high, ticks = 1 - 1.5 * reach, 1 + 1.5 * reach, [1 - reach, 1, 1 + reach]
    if must_show > high:
        low, high, ticks = 0, 1.2 * must_show, [1, int(must_show)]
    plot = Plot((low, high), [area(edges, 1 - band, 1 + band, **BAND)], ticks=ticks)
    plot.artists += [
        Line2D(edges[[0, -1]], [1, 1], color="grey", linewidth=0.8),
        *_points(edges, data, total, look.size),
    ]
    # A point beyond the range must not vanish: it is the one that matters.
    for marker, share, is_beyond in (("^", 0.95, ratio > high), ("v", 0.05, ratio < low)):
        if len(beyond := centres(edges)[is_beyond]):
            height = np.full(len(beyond), low + share * (high - low))
            plot.artists.append(Line2D(beyond, height, marker=marker, linestyle="", color="black", ms=5 * look.size))
    if stack.data is not None and np.isnan(data).any():
        top = np.where(np.isnan(data), high, low)
        plot.entries.append(area(edges, low, top, facecolor=BLINDED, linewidth=0, zorder=0, label="Blinded"))
        plot.artists += plot.entries
    return plot


def area(edges: NDArray, low: ArrayLike, high: ArrayLike, **options: Any) -> PolyCollection:
    """The area between two histograms; several times faster than matplotlib's `stairs`."""
    bottom, top = (_corners(edges, np.broadcast_to(each, len(edges) - 1)) for each in (low, high))
    return PolyCollection([np.concatenate([top, bottom[::-1]])], **options)


def steps(edges: NDArray, values: NDArray, **options: Any) -> Line2D:
    """The outline of a histogram."""
    return Line2D(edges, np.append(values, values[-1]), drawstyle="steps-post", **options)


def _levels(edges: NDArray, values: NDArray, **options: Any) -> Line2D:
    """A horizontal stroke across each bin whose value is not NaN."""
    pen_up = np.full(len(values), np.nan)
    x = np.column_stack([edges[:-1], edges[1:], pen_up])
    return Line2D(x.ravel(), values.repeat(3), solid_capstyle="butt", **options)


def centres(edges: NDArray) -> NDArray:
    return (edges[1:] + edges[:-1]) / 2


def _corners(edges: NDArray, values: NDArray) -> NDArray:
    return np.column_stack([edges.repeat(2)[1:-1], values.repeat(2)])


def _points(edges: NDArray, counts: NDArray, divisor: ArrayLike, size: float) -> list[Line2D]:
    """Garwood's 68% intervals and the dots. An empty bin has no bar, which over a small prediction fills the panel."""
    low, high = gammaincinv(counts, ndtr(-1)) / divisor, gammaincinv(counts + 1, ndtr(1)) / divisor
    ends = np.column_stack([low, high, np.full(len(counts), np.nan)])[counts > 0]
    size *= float(np.clip(40 / np.sqrt(len(counts)), 1.6, 5))
    x, look = centres(edges), dict[str, Any](color="black", zorder=3)
    return [
        Line2D(x[counts > 0].repeat(3), ends.ravel(), linewidth=size / 4.5, solid_capstyle="butt", **look),
        Line2D(x, counts / divisor, marker="o", linestyle="", ms=size, mew=0, label="Data", **look),
    ]


def _range(total: NDArray, lowest: float, high: float, log: bool) -> tuple[float, float]:
    if not log:
        low = 1.1 * min(lowest, 0)
        return low, low + (high - low) / (1 - HEADROOM)
    low = float(np.clip(total[total > 0].min(initial=high) / 30, high / 10**DECADES, high / 300))
    return low, low * (high / low) ** (1 / (1 - HEADROOM))
