"""The limit against the parameter of a scan."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter

from analysis.plots.limits import INNER, OUTER, band_keys, open_edge
from analysis.plots.parts import limit_label, top_legend
from analysis.plots.style import SIGNAL_COLORS, Style, log_ticks, new_figure, shorten, styled
from analysis.records.hypotheses import HypothesisScan
from analysis.records.scan import MEDIAN

STEP_WIDTH = 0.7


@styled
def limit_against_parameter(scan: HypothesisScan, style: Style) -> Figure:
    """Draw the limits with their bands, and the theory. Hypotheses without a value stand side by side, unconnected."""
    figure = new_figure()
    axes = figure.subplots()
    handles = _draw_limits(axes, scan)
    x = _places(scan)
    if scan.is_curve:
        handles += _mark_excluded(axes, scan)
        axes.set_xlim(x[0], x[-1])
    else:
        names = [shorten(point.name) for point in scan.points]
        axes.set_xticks(x, names, rotation=90 if len(names) > 4 else 0)

    label = limit_label(scan.confidence_level)
    if scan.in_pb:
        label = label.replace("μ", "\N{GREEK SMALL LETTER SIGMA} [pb]")
    axes.set(xlabel=shorten(scan.axis_label, 50), ylabel=label, yscale="log")
    bottom, top = axes.get_ylim()
    decade_below = 10 ** np.floor(np.log10(bottom))
    decade_above = 10 ** np.ceil(np.log10(bottom))
    axes.set_ylim(decade_below, max(top, decade_above))  # so that the axis has at least two labels
    top_legend(axes, handles)
    log_ticks(axes.yaxis)
    axes.yaxis.set_minor_locator(LogLocator(subs="auto", numticks=20))
    axes.yaxis.set_minor_formatter(NullFormatter())
    style.stamp(axes, data=scan.observed is not None)
    return figure


def _places(scan: HypothesisScan) -> np.ndarray:
    """Return where each hypothesis stands on the x axis."""
    if scan.is_curve:
        return np.array([point.value for point in scan.points], float)
    return np.arange(len(scan.points), dtype=float)


def _draw_limits(axes: Axes, scan: HypothesisScan) -> list[Any]:
    """Draw the bands and the lines, and return the entries of the legend."""
    places = _places(scan)
    theory = np.array([scan.scale(point) for point in scan.points])
    expected = theory * np.transpose([point.expected for point in scan.points])
    observed = theory * [point.observed or 0.0 for point in scan.points]
    edge = open_edge(expected, theory, observed)

    x = places
    n_corners = 1
    if not scan.is_curve:  # each hypothesis has a short step, and a NaN lifts the pen after it
        x = np.add.outer(places, [-STEP_WIDTH / 2, STEP_WIDTH / 2, np.nan]).ravel()
        n_corners = 3

    bands = np.minimum(expected, edge).repeat(n_corners, axis=1)
    axes.fill_between(x, bands[0], bands[4], color=OUTER, linewidth=0)
    axes.fill_between(x, bands[1], bands[3], color=INNER, linewidth=0)
    handles: list[Any] = []
    unbounded = places[np.isinf(expected[4])]
    if len(unbounded):
        tops = np.full(len(unbounded), edge)
        handles += axes.plot(unbounded, tops, "^", ms=11, color="#555555", clip_on=False, label="Unbounded band")
    if scan.observed:
        line = "o-" if scan.is_curve else "-"
        handles += axes.plot(x, observed.repeat(n_corners), line, color="black", ms=5, label="Observed", zorder=4)
    handles += axes.plot(x, expected[MEDIAN].repeat(n_corners), "--", color="black", label="Median expected")
    handles += axes.plot(x, theory.repeat(n_corners), color=SIGNAL_COLORS[0], label="Theory")
    return handles + band_keys()


def _mark_excluded(axes: Axes, scan: HypothesisScan) -> list[Line2D]:
    """Draw the excluded ranges along the foot of the frame, and return their entry for the legend, if any."""
    ranges = (scan.observed or scan.expected).ranges
    if not ranges:
        return []
    x = np.ravel([(low, high, np.nan) for low, high in ranges])  # NaN lifts the pen
    y = np.full(len(x), 0.035)  # as a share of the frame's height
    label = "Excluded" if scan.observed else "Expected exclusion"
    look: Any = {"color": "#555555", "linewidth": 4, "marker": "|", "ms": 12, "mew": 2.5, "clip_on": False}
    return axes.plot(x, y, transform=axes.get_xaxis_transform(), label=label, **look)
