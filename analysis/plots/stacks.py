"""Stacked yields at full size: in a variable, in the bins of the fit, and in order of S / B."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from analysis.plots.labels import split_unit
from analysis.plots.parts import integer_ticks, joined, note, side_legend
from analysis.plots.stacking import MANY_BINS, Look, Stack, area, ratio_plot, stack_plot, steps
from analysis.plots.style import Style, new_figure, shorten, styled
from analysis.records.classifier import PerformanceRecord
from analysis.records.distributions import Distribution, Predicted
from analysis.records.totals import RANKED_NEGATIVE
from analysis.records.yields import ChannelYields, Sums
from analysis.support.text import counted

BIN_LABEL = "Bin, in order of signal yield"
MC_ONLY = "MC statistics"
FEW_BINS, SPIKE = 5, 4


@styled
def distribution(
    shown: Distribution, style: Style, where: str = "", fitted: bool = False, log: bool | None = None
) -> Figure:
    """Data against the prediction in one variable.

    Args:
        shown: From distributions.json, or a channel of yields.json.
        style: The labels and colours.
        where: A note on the events, such as their region.
        fitted: Whether to draw the prediction after the fit.
        log: Whether the axis of the events is logarithmic; by default, `wants_log` decides.
    """
    stack = Stack.of(shown.edges, shown.prediction(fitted), shown.data, style)
    look = Look.of(stack, style, log=wants_log(shown, style) if log is None else log)
    figure, panels = _figure(stack, style, look, width=7.0)
    note(panels[0], shorten(where, 26), stage(shown, fitted))
    panels[-1].set_xlabel(style.title(shown.name))
    panels[0].set_ylabel(events_per_bin(shown, style))
    if has_whole_numbers(shown):
        integer_ticks(panels[-1])
    return figure


def wants_log(shown: Distribution, style: Style) -> bool:
    """On request, for learned bins, and where one bin would flatten all others, as that of absent objects does."""
    heights = np.sort(np.sum(list(shown.before.yields.values()), axis=0))
    has_spike = len(heights) > FEW_BINS and heights[-1] > SPIKE * heights[-2] > 0
    return bool(shown.name in (*style.plots.log, BIN_LABEL) or has_spike)


def has_whole_numbers(shown: Distribution) -> bool:
    return bool(np.all(np.diff(shown.edges) == 1))


def stage(shown: Distribution, fitted: bool) -> str:
    """Which prediction a figure shows; nothing where there is only one."""
    if not (shown.after and fitted):
        return "before the fit" if shown.after else ""
    mu = shown.after.mu
    return "after the bkg. fit" if mu is None else f"after the fit, μ = {round(mu, 3):.3g}"


def events_per_bin(shown: Distribution, style: Style) -> str:
    widths, (_, unit) = np.diff(shown.edges), split_unit(style.labels.get(shown.name, ""))
    return f"Events / {widths[0]:.4g} {unit}" if unit and np.allclose(widths, widths[0]) else "Events / bin"


@styled
def ranked_bins(ranked: Distribution, style: Style) -> Figure:
    """The bins of all signal regions joined by S / B, with the signal on top: as fitted, or else as predicted."""
    predicted, words = ranked.prediction(fitted=True), stage(ranked, fitted=True)
    if predicted.mu is None:
        words = joined(words, "signal at μ = 1")
    elif round(predicted.mu, 3) == 0:  # it would be invisible
        signals = {name: ranked.before.yields[name] for name in style.signals}
        predicted, words = replace(predicted, yields=predicted.yields | signals), "μ = 0 fitted, signal drawn at μ = 1"
    stack = Stack.of(ranked.edges, replace(predicted, mu=1.0), ranked.data, style)
    background = stack._replace(stacked={k: each for k, each in stack.stacked.items() if k not in style.signals})
    excess = np.divide(stack.total, background.total, out=np.ones(len(stack.error)), where=background.total > 0)
    look = Look.of(stack, style)
    figure, (axes, lower) = _panels(1, stack, style, width=7.0)
    furthest = excess[np.abs(excess - 1).argmax()]
    handles = stack_plot(stack, style, look).draw_on(axes) + ratio_plot(background, look, furthest).draw_on(lower)
    handles.append(
        lower.add_artist(steps(stack.edges, excess, color=style.colors[style.signals[0]], label="(S + B) / B"))
    )
    lower.set_ylabel("Data / bkg." if stack.shows_data else "Ratio", loc="center", size="x-small")
    sign = "\N{MINUS SIGN}" if ranked.name == RANKED_NEGATIVE else ""
    lower.set_xlabel(f"log₁₀({sign}S / B) of the bin")
    note(axes, words)
    figure.align_ylabels([axes, lower])
    side_legend(figure, handles)
    return figure


@styled
def score_stack(performance: PerformanceRecord, index: int, style: Style, full: Distribution | None = None) -> Figure:
    """The events whose highest score is that of class `index`. `full` has the same bins with all uncertainties."""
    stacks, name = performance.stacks, style.label(performance.classes[index])
    size = len(stacks.edges) - 1
    if full:
        stack = Stack.of(full.edges, full.before, full.data, style)
    else:
        stack = _before_fit(stacks, style).take(slice(index * size, (index + 1) * size))
        stack = stack._replace(edges=np.array(stacks.edges))
    look = Look.of(stack, style) if full else Look.of(stack, style, band=MC_ONLY)
    figure, panels = _figure(stack, style, look, width=6.6)
    note(panels[0], f"Highest score: {name}")
    panels[-1].set_xlabel(f"{name} score")
    return figure


@styled
def bin_stack(
    channel: ChannelYields, style: Style, name: str = "", top: int | None = None, error: list[float] | None = None
) -> Figure:
    """The bins of one channel, or the `top` ones with the most signal, above their S/√B.

    `error` is each bin's whole uncertainty; without it, the band shows the MC statistics.
    """
    stack, n_bins = _before_fit(channel, style), len(channel.centres)
    bins = slice(max(0, n_bins - (top or n_bins)), n_bins)
    stack = (stack if error is None else stack._replace(error=np.array(error))).take(bins)
    look = Look.of(stack, style, band=MC_ONLY) if error is None else Look.of(stack, style)
    figure, panels = _figure(stack, style, look, width=7.8, extra_panels=1)
    sensitivity = signal_and_sensitivity(channel, style)[1][bins]
    panels[-1].add_artist(area(stack.edges, 0, sensitivity, facecolor=style.colors[style.signals[0]], linewidth=0))
    low, high = 1.25 * sensitivity.min(initial=0), 1.25 * sensitivity.max(initial=0)
    panels[-1].set_ylim(low, high if high > low else 1)
    panels[-1].set_ylabel("S / √B", loc="center", size="small")
    panels[-1].yaxis.set_major_locator(MaxNLocator(3, prune="upper"))
    count = f"{len(sensitivity)} of {n_bins} bins" if bins.start else counted(n_bins, "bin")
    note(panels[0], count, shorten(name, 30))
    panels[-1].set_xlabel(BIN_LABEL)
    integer_ticks(panels[-1])
    return figure


def signal_and_sensitivity(channel: ChannelYields, style: Style) -> tuple[NDArray, NDArray]:
    """Give S and S/√B of each bin, with their signs. A bin without background has no S/√B, and gets zero."""
    yields = np.array(channel.yields, float)
    is_signal = np.isin(list(style.processes), style.signals)
    signal, background = yields[is_signal].sum(0), yields[~is_signal].sum(0)
    return signal, np.divide(signal, np.sqrt(background.clip(0)), out=np.zeros(len(signal)), where=background > 0)


def _before_fit(sums: Sums, style: Style) -> Stack:
    """In the bins' numbers, with the MC error."""
    is_stacked = [style.plots.measurement or not each.signal for each in style.processes.values()]
    error = np.sqrt(np.array(sums.variances)[is_stacked].sum(0)).tolist()
    predicted = Predicted(dict(zip(style.processes, sums.yields, strict=True)), error, None, style.plots.measurement)
    return Stack.of(np.arange(len(error) + 1) - 0.5, predicted, sums.data, style)


def _figure(stack: Stack, style: Style, look: Look, width: float, extra_panels: int = 0) -> tuple[Figure, list[Axes]]:
    figure, panels = _panels(stack.shows_data + extra_panels, stack, style, width)
    handles = stack_plot(stack, style, look).draw_on(panels[0])
    if stack.shows_data:
        handles += ratio_plot(stack, look).draw_on(panels[1])
        panels[1].set_ylabel(stack.ratio_label, loc="center", size="x-small")
    figure.align_ylabels(panels)
    side_legend(figure, handles, "Data are blinded" if stack.data is not None and not stack.shows_data else None)
    return figure, panels


def _panels(n_lower: int, stack: Stack, style: Style, width: float) -> tuple[Figure, list[Axes]]:
    edges, many = stack.edges, len(stack.edges) > MANY_BINS
    figure = new_figure(width + 1.6 if many else width, 5.6 + 0.9 * n_lower)
    margin = 0.01 * np.ptp(edges) if many else 0  # or the frame would hide the last bin, which has the most signal
    grid = figure.subplots(1 + n_lower, sharex=True, squeeze=False, height_ratios=[3.6, *[1] * n_lower])
    panels = list(grid[:, 0])
    panels[0].set(xlim=(edges[0] - margin, edges[-1] + margin), ylabel="Events / bin")
    style.stamp(panels[0], data=stack.shows_data)
    return figure, panels
