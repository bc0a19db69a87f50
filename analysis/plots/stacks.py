"""Stacked yields: in the highest score, in the bins of the fit, and after the fit."""
# ruff: noqa: RUF001

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaincinv, ndtr

from analysis.inference import PostfitChannel
from analysis.names import counted
from analysis.plots.parts import headroom, integer_ticks, note, side_legend
from analysis.plots.style import Style, log_ticks, new_figure, shorten, styled
from analysis.records.classifier import PerformanceRecord
from analysis.records.yields import ChannelYields, Sums

DECADES = 7
MANY_BINS = 100
BAND: Any = {"facecolor": "none", "edgecolor": "#00000080", "hatch": "/////", "linewidth": 0}
BIN_LABEL = "Bin, in order of signal yield"


@styled
def score_stack(performance: PerformanceRecord, index: int, style: Style) -> Figure:
    """The events whose highest score is that of class `index`."""
    stacks, name = performance.stacks, style.label(performance.classes[index])
    edges = np.array(stacks.edges)
    bins = np.arange(len(edges) - 1) + index * (len(edges) - 1)
    figure, panels = _prefit(stacks, bins, edges, style, width=6.6)
    note(panels[0], f"Highest score: {name}")
    panels[-1].set_xlabel(f"{name} score")
    return figure


@styled
def bin_stack(channel: ChannelYields, style: Style, name: str = "", top: int | None = None) -> Figure:
    """The bins of one channel, or the `top` ones with the most signal, above their S/√B."""
    n_bins = len(channel.centres)
    bins = np.arange(n_bins)[-(top or n_bins) :]
    edges = np.append(bins, n_bins) - 0.5
    figure, panels = _prefit(channel, bins, edges, style, width=7.8, extra_panels=1)
    sensitivity = signal_and_sensitivity(channel, style)[1][bins]
    _fill(panels[-1], edges, 0, sensitivity, facecolor=style.colors[style.signals[0]], linewidth=0)
    panels[-1].set_ylim(0, 1.25 * sensitivity.max() or 1)
    panels[-1].set_ylabel("S / √B", loc="center", size="small")
    panels[-1].yaxis.set_major_locator(MaxNLocator(3, prune="upper"))
    count = f"{len(bins)} of {n_bins} bins" if len(bins) < n_bins else counted(n_bins, "bin")
    note(panels[0], ", ".join(filter(None, [count, shorten(name, 30)])))
    _number_bins(panels[-1])
    return figure


@styled
def postfit_stack(channel: PostfitChannel, mu: float, blind: bool, style: Style, name: str = "") -> Figure:
    total, error, data = np.array([channel.total, channel.total_error, channel.data])
    edges = np.arange(len(total) + 1) - 0.5
    figure, (axes, ratio) = _panels(1, edges, style, width=7.8)
    yields = {process: np.array(values) for process, values in channel.samples.items()}
    handles = _stack(axes, edges, yields, style)
    handles.append(_fill(axes, edges, total - error, total + error, label="Uncertainty", **BAND))
    handles.insert(0, _points(axes, edges, data, 1.0, "Asimov data" if blind else "Data"))
    _log_scale(axes, total, data)
    _ratio(ratio, edges, data, total, error, "Data / fit")
    note(axes, ", ".join(filter(None, [f"After the fit, μ = {round(mu, 3):.3g}", shorten(name)])))
    _number_bins(ratio)
    side_legend(figure, handles)
    return figure


def signal_and_sensitivity(channel: ChannelYields, style: Style) -> tuple[NDArray, NDArray]:
    """S and S/√B of each bin, with negative yields set to zero as in the fit."""
    yields = np.clip(channel.yields, 0, None)
    is_signal = np.isin(list(style.processes), style.signals)
    signal, background = yields[is_signal].sum(0), yields[~is_signal].sum(0)
    return signal, np.divide(signal, np.sqrt(background), out=np.zeros(len(signal)), where=background > 0)


def _prefit(
    sums: Sums, bins: NDArray, edges: NDArray, style: Style, width: float, extra_panels: int = 0
) -> tuple[Figure, list[Axes]]:
    backgrounds = dict(zip(style.processes, np.clip(sums.yields, 0, None)[:, bins], strict=True))
    signals = {name: backgrounds.pop(name) for name in style.signals}
    total = np.sum(list(backgrounds.values()), axis=0)
    error = np.sqrt(np.array(sums.variances)[~np.isin(list(style.processes), style.signals)].sum(0)[bins])
    counts = np.array(sums.data, float)[bins] if sums.data else None  # blinded bins become NaN
    data = None if counts is None or np.isnan(counts).all() else counts

    figure, panels = _panels((data is not None) + extra_panels, edges, style, width)
    axes = panels[0]
    handles = _stack(axes, edges, backgrounds, style)
    handles.append(_fill(axes, edges, total - error, total + error, label="MC statistics", **BAND))
    factor = _magnification(max(values.max() for values in signals.values()), total.max())
    for name, values in signals.items():
        label = style.label(name) + (f" × {factor:,}" if factor > 1 else "")
        axes.step(
            edges, _closed(factor * values), where="post", color="white", linewidth=4 if len(bins) < MANY_BINS else 3
        )
        handles += axes.step(edges, _closed(factor * values), where="post", color=style.colors[name], label=label)
    if data is not None:
        handles.insert(0, _points(axes, edges, data, 1.0, "Data"))
        _ratio(panels[1], edges, data, total, error, "Data / bkg.")
        if np.isnan(data).any():
            whole_height: Any = {"transform": panels[1].get_xaxis_transform(), "linewidth": 0, "zorder": 0}
            handles.append(_fill(panels[1], edges, 0, np.isnan(data), color="#d5d5e5", label="Blinded", **whole_height))
    _log_scale(axes, total, total if data is None else data, factor * np.max(list(signals.values()), axis=0))
    figure.align_ylabels(panels)
    side_legend(figure, handles, "Data are blinded" if data is not counts else None)
    return figure, panels


def _panels(n_lower: int, edges: NDArray, style: Style, width: float) -> tuple[Figure, list[Axes]]:
    many = len(edges) > MANY_BINS
    figure = new_figure(width + 1.6 * many, 5.6 + 0.9 * n_lower)
    margin = 0.01 * np.ptp(edges) * many  # or the frame would hide the last bin, which has the most signal
    grid = figure.subplots(1 + n_lower, sharex=True, squeeze=False, height_ratios=[3.6, *[1] * n_lower])
    panels = list(grid[:, 0])
    panels[0].set(xlim=(edges[0] - margin, edges[-1] + margin), ylabel="Events / bin")
    style.stamp(panels[0])
    return figure, panels


def _magnification(signal: float, background: float) -> int:
    """A power of ten that lifts the signal to just below the background."""
    return 10 ** int(np.clip(np.log10(background / signal / 2), 0, 9)) if signal > 0 and background > 0 else 1


def _closed(values: ArrayLike) -> NDArray:
    return np.append(values, np.asarray(values)[-1])


def _fill(axes: Axes, edges: NDArray, low: ArrayLike, high: ArrayLike, **options: Any) -> Any:
    return axes.fill_between(
        edges, _closed(np.broadcast_to(low, len(edges) - 1)), _closed(high), step="post", **options
    )


def _stack(axes: Axes, edges: NDArray, yields: Mapping[str, NDArray], style: Style) -> list[Any]:
    """Small backgrounds lie at the bottom, where a logarithmic axis shows them, and signals on top."""
    order = sorted(yields, key=lambda name: (name in style.signals, yields[name].sum()))
    tops = np.cumsum([yields[name] for name in order], axis=0)
    # Each is filled down to zero and covered by the next, which leaves no seam between them.
    return [
        _fill(axes, edges, 0, top, facecolor=style.colors[name], linewidth=0, label=style.label(name))
        for name, top in zip(order[::-1], tops[::-1], strict=True)
    ]


def _points(axes: Axes, edges: NDArray, counts: NDArray, divisor: ArrayLike, label: str = "") -> Any:
    """With Garwood's 68% interval."""
    low, high = np.where(counts > 0, gammaincinv(counts, ndtr(-1)), 0), gammaincinv(counts + 1, ndtr(1))
    centres, size = (edges[1:] + edges[:-1]) / 2, float(np.clip(40 / np.sqrt(len(counts)), 1.6, 5))
    axes.vlines(centres, low / divisor, high / divisor, color="black", linewidth=size / 4.5, zorder=3)
    return axes.plot(centres, counts / divisor, "o", color="black", ms=size, mew=0, label=label, zorder=3)[0]


def _ratio(axes: Axes, edges: NDArray, data: NDArray, total: NDArray, error: NDArray, label: str) -> None:
    total = np.where(total > 0, total, np.nan)
    _fill(axes, edges, 1 - error / total, 1 + error / total, **BAND)
    axes.axhline(1, color="grey", linewidth=0.8)
    _points(axes, edges, data, total)
    deviations = np.nan_to_num(np.abs(data / total - 1))
    reach = next((reach for reach in (0.25, 0.5) if deviations.max() < 1.4 * reach), 1.0)
    axes.set_yticks([1 - reach, 1, 1 + reach], [f"{1 + side * reach:g}" for side in (-1, 0, 1)])
    axes.set_ylim(1 - 1.5 * reach, 1 + 1.5 * reach)
    axes.set_ylabel(label, loc="center", size="x-small")
    # A point beyond the range must not vanish: it is the one that matters.
    beyond = ((edges[1:] + edges[:-1]) / 2)[deviations > 1.5 * reach]
    axes.plot(beyond, np.full(len(beyond), 1 + 1.35 * reach), "^", color="black", ms=5)


def _log_scale(axes: Axes, total: NDArray, *others: NDArray) -> None:
    high = np.nanmax([total, *others]) or 1.0
    low = max(total[total > 0].min(initial=high) / 30, high / 10**DECADES)
    axes.set_ylim(min(low, high / 300), high)
    axes.set_yscale("log")
    log_ticks(axes.yaxis)
    headroom(axes, 0.16)


def _number_bins(axes: Axes) -> None:
    axes.set_xlabel(BIN_LABEL)
    integer_ticks(axes)
