"""Stacked yields at full size: in a variable, in the bins of the fit, and in order of S / B."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from analysis.plots.labels import split_unit
from analysis.plots.parts import grow_upwards, integer_ticks, joined, note, side_legend
from analysis.plots.stacking import MANY_BINS, Look, Stack, area, ratio_plot, stack_plot, steps
from analysis.plots.style import Style, new_figure, styled
from analysis.records.classifier import PerformanceRecord
from analysis.records.distributions import Distribution, Predicted
from analysis.records.totals import ORDERED, RANKED_NEGATIVE, OrderedBins
from analysis.records.yields import ChannelYields, Sums
from analysis.support.text import counted

BIN_LABEL = "Bin, in order of signal yield"
RANK_LABEL = "Rank of the bin in S / B"
MC_ONLY = "MC statistics"
FEW_BINS = 5
NUMBERED_BINS = 25  # so many have room for a number each
SMALLEST_P_VALUE = 0.001  # further out, the tails of the uncertainties are not known
SPIKE = 4  # a bin that is so many times higher than any other


@styled
def distribution(
    shown: Distribution, style: Style, where: str = "", fitted: bool = False, log: bool | None = None, band: str = ""
) -> Figure:
    """Draw data against the prediction in one variable.

    Args:
        shown: From distributions.json, or a channel of yields.json.
        style: The labels and colours.
        where: The region or the channel of the events, or any other note on them.
        fitted: Whether to draw the prediction after the fit.
        log: Whether the axis of the events is logarithmic; by default, `wants_log` decides.
        band: What the band holds, if not all uncertainties.
    """
    stack = Stack.of_distribution(shown, fitted, style)
    if log is None:
        log = wants_log(shown, style)
    look = Look.of(stack, style, log=log)
    if band:
        look = look._replace(band=band)
    figure, panels = _figure(stack, style, look, width=7.0)
    note(panels[0], style.channel(where, 26), fit_note(shown, fitted))
    if p_value := p_value_note(shown, fitted):
        _second_note(panels[0], p_value)
    panels[-1].set_xlabel(style.title(shown.name))
    panels[0].set_ylabel(events_per_bin(shown, style))
    if has_whole_numbers(shown):
        integer_ticks(panels[-1])
    return figure


@styled
def ordered_bins(ordered: OrderedBins, style: Style, region: str = "") -> Figure:
    """Draw a region's bins in order of S / B, after the fit if there is one. A few bins keep their own numbers."""
    figure = distribution(ordered.bins, style, region, fitted=True)
    lowest = figure.axes[-1]
    if ordered.numbers and len(ordered.numbers) <= NUMBERED_BINS:
        lowest.set_xticks(range(len(ordered.numbers)), map(str, ordered.numbers), size=11)
    else:
        lowest.set_xlabel(RANK_LABEL)
    return figure


def _second_note(axes: Axes, text: str) -> None:
    """Write a line below the first note, and make room for it."""
    note(axes, f"\n{text}")
    grow_upwards(axes, share=0.06)


def p_value_note(shown: Distribution, fitted: bool) -> str:
    """Return text such as "p = 0.31", or none if the plot has no p-value."""
    p_value = shown.prediction(fitted).p_value
    if p_value is None:
        return ""
    if p_value < SMALLEST_P_VALUE:
        return f"p < {SMALLEST_P_VALUE}"
    return f"p = {p_value:.2f}" if p_value >= 0.1 else f"p = {p_value:.3f}"


def wants_log(shown: Distribution, style: Style) -> bool:
    """Return whether the events need a log axis: on request, for learned bins, or if one bin would flatten the rest."""
    if shown.name in style.plots.log or shown.name in (BIN_LABEL, RANK_LABEL, ORDERED):
        return True
    total = np.sum(list(shown.before.yields.values()), axis=0)
    if len(total) <= FEW_BINS:
        return False
    second_highest, highest = np.sort(total)[-2:]
    return bool(highest > SPIKE * second_highest > 0)


def has_whole_numbers(shown: Distribution) -> bool:
    """Return whether every bin has a width of 1."""
    return bool(np.all(np.diff(shown.edges) == 1))


def fit_note(shown: Distribution, fitted: bool) -> str:
    """Return words that say which prediction a figure shows, or none if there is only one."""
    if not shown.after:
        return ""
    if not fitted:
        return "before the fit"
    if shown.after.mu is None:
        return "after the bkg. fit"
    if shown.after.parameters:
        return "after the fit"
    return f"after the fit, μ = {round(shown.after.mu, 3):.3g}"


def events_per_bin(shown: Distribution, style: Style) -> str:
    """Return the title of the y axis, with the width of a bin if all have the same."""
    widths = np.diff(shown.edges)
    _, unit = split_unit(style.labels.get(shown.name, ""))
    if unit and np.allclose(widths, widths[0]):
        return f"Events / {widths[0]:.4g} {unit}"
    return "Events / bin"


@styled
def ranked_bins(ranked: Distribution, style: Style) -> Figure:
    """Draw the bins of all signal regions joined by S / B, with the signal on top: as fitted, or else as predicted."""
    predicted = ranked.prediction(fitted=True)
    words = fit_note(ranked, fitted=True)
    if predicted.mu is None:
        words = joined(words, "signal at μ = 1")
    elif round(predicted.mu, 3) == 0 and not predicted.parameters:  # it would be invisible
        signals = {name: ranked.before.yields[name] for name in style.signals}
        predicted = replace(predicted, yields=predicted.yields | signals)
        words = "μ = 0 fitted, signal drawn at μ = 1"
    # With any mu, the signal is stacked and not drawn as a line.
    stack = Stack.of(ranked.edges, replace(predicted, mu=1.0), ranked.data, style)
    backgrounds = {name: values for name, values in stack.stacked.items() if name not in style.signals}
    background = stack._replace(stacked=backgrounds)
    ratio = np.divide(stack.total, background.total, out=np.ones(len(stack.error)), where=background.total > 0)
    furthest_from_one = ratio[np.abs(ratio - 1).argmax()]

    look = Look.of(stack, style)
    figure, (upper, lower) = _panels(1, stack, style, width=7.0)
    handles = stack_plot(stack, style, look).draw_on(upper)
    handles += ratio_plot(background, look, furthest_from_one).draw_on(lower)
    ratio_line = steps(stack.edges, ratio, color=style.colors[style.signals[0]], label="(S + B) / B")
    handles.append(lower.add_artist(ratio_line))

    lower.set_ylabel("Data / bkg." if stack.shows_data else "Ratio", loc="center", size="x-small")
    sign = "\N{MINUS SIGN}" if ranked.name == RANKED_NEGATIVE else ""
    lower.set_xlabel(f"log₁₀({sign}S / B) of the bin")
    note(upper, words)
    figure.align_ylabels([upper, lower])
    side_legend(figure, handles)
    return figure


@styled
def score_stack(performance: PerformanceRecord, index: int, style: Style, full: Distribution | None = None) -> Figure:
    """Draw the events whose highest score is that of class `index`. `full` has the same bins with all uncertainties."""
    if full:
        stack = Stack.of(full.edges, full.before, full.data, style)
        look = Look.of(stack, style)
    else:
        edges = np.array(performance.stacks.edges)
        n_bins = len(edges) - 1
        bins_of_class = slice(index * n_bins, (index + 1) * n_bins)
        stack = _before_fit(performance.stacks, style).take(bins_of_class)._replace(edges=edges)
        look = Look.of(stack, style, band=MC_ONLY)
    figure, panels = _figure(stack, style, look, width=6.6)
    name = style.label(performance.classes[index])
    note(panels[0], f"Highest score: {name}")
    panels[-1].set_xlabel(f"{name} score")
    return figure


@styled
def bin_stack(
    channel: ChannelYields, style: Style, name: str = "", top: int | None = None, error: list[float] | None = None
) -> Figure:
    """Draw the bins of one channel, or the `top` ones with the most signal, above their S/√B.

    `error` is each bin's whole uncertainty; without it, the band shows the MC statistics.
    """
    n_bins = len(channel.centres)
    n_shown = min(top, n_bins) if top else n_bins
    bins = slice(n_bins - n_shown, n_bins)
    stack = _before_fit(channel, style).take(bins)
    look = Look.of(stack, style)
    if error is None:
        look = look._replace(band=MC_ONLY)
    else:
        stack = stack._replace(error=np.array(error)[bins])
    figure, panels = _figure(stack, style, look, width=7.8, extra_panels=1)
    count = f"{n_shown} of {n_bins} bins" if n_shown < n_bins else counted(n_bins, "bin")
    note(panels[0], count, style.channel(name))

    _, sensitivity = signal_and_sensitivity(channel, style)
    _draw_sensitivity(panels[-1], stack.edges, sensitivity[bins], style.colors[style.signals[0]])
    panels[-1].set_xlabel(BIN_LABEL)
    integer_ticks(panels[-1])
    return figure


def _draw_sensitivity(axes: Axes, edges: NDArray, sensitivity: NDArray, color: str) -> None:
    axes.add_artist(area(edges, 0, sensitivity, facecolor=color, linewidth=0))
    low = 1.25 * sensitivity.min(initial=0)
    high = 1.25 * sensitivity.max(initial=0)
    axes.set_ylim(low, high if high > low else 1)
    axes.set_ylabel("S / √B", loc="center", size="small")
    axes.yaxis.set_major_locator(MaxNLocator(3, prune="upper"))


def signal_and_sensitivity(channel: ChannelYields, style: Style) -> tuple[NDArray, NDArray]:
    """Return S and S/√B of each bin, with their signs. A bin without background has no S/√B, and gets zero."""
    yields = np.array(channel.yields, float)
    is_signal = np.isin(list(style.processes), style.signals)
    signal = yields[is_signal].sum(axis=0)
    background = yields[~is_signal].sum(axis=0)
    has_background = background > 0
    sensitivity = np.zeros(len(signal))
    sensitivity[has_background] = signal[has_background] / np.sqrt(background[has_background])
    return signal, sensitivity


def _before_fit(sums: Sums, style: Style) -> Stack:
    """Return the stack with its MC error, and with the bins at their numbers."""
    is_measurement = style.plots.measurement
    is_stacked = [is_measurement or not process.signal for process in style.processes.values()]
    variance = np.array(sums.variances)[is_stacked].sum(axis=0)
    yields = dict(zip(style.processes, sums.yields, strict=True))
    predicted = Predicted(yields, np.sqrt(variance).tolist(), measurement=is_measurement)
    edges = np.arange(len(variance) + 1) - 0.5
    return Stack.of(edges, predicted, sums.data, style)


def _figure(stack: Stack, style: Style, look: Look, width: float, extra_panels: int = 0) -> tuple[Figure, list[Axes]]:
    """Return a figure and its panels: the stack, the ratio if any data show, and so many empty ones."""
    n_ratio_panels = 1 if stack.shows_data else 0
    figure, panels = _panels(n_ratio_panels + extra_panels, stack, style, width)
    handles = stack_plot(stack, style, look).draw_on(panels[0])
    if stack.shows_data:
        handles += ratio_plot(stack, look).draw_on(panels[1])
        panels[1].set_ylabel(stack.ratio_label, loc="center", size="x-small")
    figure.align_ylabels(panels)
    is_all_blinded = stack.data is not None and not stack.shows_data
    side_legend(figure, handles, "Data are blinded" if is_all_blinded else None)
    return figure, panels


def _panels(n_lower: int, stack: Stack, style: Style, width: float) -> tuple[Figure, list[Axes]]:
    """Return a figure with a large empty panel above `n_lower` small ones, and those panels."""
    margin = 0.0
    if len(stack.edges) > MANY_BINS:
        width += 1.6
        margin = 0.01 * np.ptp(stack.edges)  # or the frame would hide the last bin, which has the most signal
    figure = new_figure(width, 5.6 + 0.9 * n_lower)
    grid = figure.subplots(1 + n_lower, sharex=True, squeeze=False, height_ratios=[3.6] + [1] * n_lower)
    panels = list(grid[:, 0])
    panels[0].set_xlim(stack.edges[0] - margin, stack.edges[-1] + margin)
    panels[0].set_ylabel("Events / bin")
    style.stamp(panels[0], data=stack.shows_data)
    return figure, panels
