"""The parts of a figure of data against stacked processes, at any size."""
# ruff: noqa: RUF001

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaincinv, ndtr

from analysis.plots.parts import headroom
from analysis.plots.style import Style, log_ticks
from analysis.records.distributions import Predicted

DECADES = 7
MANY_BINS = 100
BAND: Any = {"facecolor": "none", "edgecolor": "#00000080", "hatch": "/////", "linewidth": 0}
BLINDED = "#d5d5e5"


class Stack(NamedTuple):
    """`stacked` holds the backgrounds, and a fitted signal. `lines` is a predicted one. Blinded `data` are NaN."""

    edges: NDArray
    stacked: dict[str, NDArray]
    lines: dict[str, NDArray]
    error: NDArray
    data: NDArray | None

    @classmethod
    def of(cls, edges: ArrayLike, predicted: Predicted, data: list[float | None] | None, style: Style) -> "Stack":
        """A negative yield becomes zero, as in the fit."""
        stacked = {name: np.clip(values, 0, None) for name, values in predicted.yields.items()}
        lines = {name: stacked.pop(name) for name in style.signals} if predicted.mu is None else {}
        counts = None if data is None else np.array(data, float)
        return cls(np.asarray(edges, float), stacked, lines, np.array(predicted.error), counts)

    @property
    def total(self) -> NDArray:
        return np.sum(list(self.stacked.values()), axis=0)

    @property
    def shows_data(self) -> bool:
        return self.data is not None and not np.isnan(self.data).all()

    @property
    def magnification(self) -> int:
        """A power of ten that lifts the signal to just below the background."""
        signal, background = max((each.max() for each in self.lines.values()), default=0), self.total.max()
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


def draw_stack(axes: Axes, stack: Stack, style: Style, look: Look) -> list[Any]:
    """Draw the processes, their band and the data, and give the entries of the legend."""
    edges, total = stack.edges, stack.total
    tops = np.cumsum([stack.stacked[name] for name in look.order], axis=0)
    # Each is filled down to zero and covered by the next, which leaves no seam between them.
    handles: list[Any] = [
        fill(axes, edges, 0, top, facecolor=style.colors[name], linewidth=0, label=style.label(name))
        for name, top in zip(look.order[::-1], tops[::-1], strict=True)
    ]
    handles.append(fill(axes, edges, total - stack.error, total + stack.error, label=look.band, **BAND))
    highest = [total if look.log else total + stack.error]
    for name, values in stack.lines.items():
        label = style.label(name) + (f" × {look.factor:,}" if look.factor > 1 else "")
        highest.append(look.factor * values)
        step(axes, edges, highest[-1], color="white", linewidth=look.size * (4 if len(edges) < MANY_BINS else 3))
        handles.append(step(axes, edges, highest[-1], color=style.colors[name], linewidth=1.8 * look.size, label=label))
    if stack.data is not None and stack.shows_data:
        highest.append(stack.data + np.sqrt(stack.data) * (not look.log))
        handles.insert(0, _points(axes, edges, stack.data, 1.0, look.size, "Data"))
    _set_range(axes, total, float(np.nanmax(highest)) or 1.0, look.log)
    return handles


def draw_ratio(axes: Axes, stack: Stack, look: Look, least_reach: float = 0.0) -> list[Any]:
    """Draw the data over the stack, and shade the blinded bins. Gives the entry of the legend for those, if any."""
    edges, total = stack.edges, np.where(stack.total > 0, stack.total, np.nan)
    band = np.nan_to_num(stack.error / total)
    fill(axes, edges, 1 - band, 1 + band, **BAND)
    axes.add_line(Line2D(edges[[0, -1]], [1, 1], color="grey", linewidth=0.8))
    data = np.full(len(total), np.nan) if stack.data is None else stack.data
    _points(axes, edges, data, total, look.size)
    deviations = np.nan_to_num(np.abs(data / total - 1))
    wanted = max(deviations[data > 0].max(initial=least_reach), np.median(band))
    reach = next((reach for reach in (0.25, 0.5) if wanted < 1.4 * reach), 1.0)
    axes.set_yticks([1 - reach, 1, 1 + reach], [f"{1 + side * reach:g}" for side in (-1, 0, 1)])
    axes.set_ylim(1 - 1.5 * reach, 1 + 1.5 * reach)
    # A point beyond the range must not vanish: it is the one that matters.
    for marker, side, is_beyond in (("^", 1, data > total), ("v", -1, data < total)):
        if len(beyond := _centres(edges)[is_beyond & (deviations > 1.5 * reach)]):
            height = np.full(len(beyond), 1 + side * 1.35 * reach)
            axes.add_line(Line2D(beyond, height, marker=marker, linestyle="", color="black", ms=5 * look.size))
    if stack.data is None or not np.isnan(data).any():
        return []
    whole_height: Any = {"transform": axes.get_xaxis_transform(), "linewidth": 0, "zorder": 0}
    return [fill(axes, edges, 0, np.isnan(data), facecolor=BLINDED, label="Blinded", **whole_height)]


def fill(axes: Axes, edges: NDArray, low: ArrayLike, high: ArrayLike, **options: Any) -> PolyCollection:
    """A stepped area. Unlike matplotlib's own, this and `step` leave the ranges alone, which saves most of the time."""
    bottom, top = (_corners(edges, np.broadcast_to(each, len(edges) - 1)) for each in (low, high))
    area = PolyCollection([np.concatenate([top, bottom[::-1]])], **options)
    axes.add_collection(area, autolim=False)
    return area


def step(axes: Axes, edges: NDArray, values: NDArray, **options: Any) -> Line2D:
    line = Line2D(edges, np.append(values, values[-1]), drawstyle="steps-post", **options)
    axes.add_artist(line)
    return line


def _corners(edges: NDArray, values: NDArray) -> NDArray:
    return np.column_stack([edges.repeat(2)[1:-1], values.repeat(2)])


def _centres(edges: NDArray) -> NDArray:
    return (edges[1:] + edges[:-1]) / 2


def _points(axes: Axes, edges: NDArray, counts: NDArray, divisor: ArrayLike, size: float, label: str = "") -> Line2D:
    """With Garwood's 68% interval. An empty bin has no bar, which over a small prediction would fill the panel."""
    centres, filled = _centres(edges), counts > 0
    low, high = gammaincinv(counts, ndtr(-1)) / divisor, gammaincinv(counts + 1, ndtr(1)) / divisor
    size *= float(np.clip(40 / np.sqrt(len(counts)), 1.6, 5))
    bars: Any = np.transpose([[centres, low], [centres, high]], (2, 0, 1))[filled]
    axes.add_collection(LineCollection(bars, color="black", linewidth=size / 4.5, zorder=3), autolim=False)
    look: Any = {"marker": "o", "linestyle": "", "color": "black", "ms": size, "mew": 0, "zorder": 3}
    dots = Line2D(centres, counts / divisor, label=label, **look)
    axes.add_artist(dots)
    return dots


def _set_range(axes: Axes, total: NDArray, high: float, log: bool) -> None:
    axes.set_ylim(0, high)
    if log:
        low = max(total[total > 0].min(initial=high) / 30, high / 10**DECADES)
        axes.set_ylim(min(low, high / 300), high)
        axes.set_yscale("log")
        log_ticks(axes.yaxis)
    headroom(axes, 0.16)
