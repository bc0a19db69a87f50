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

STEP_WIDTH = 0.7


@styled
def limit_against_parameter(scan: HypothesisScan, style: Style) -> Figure:
    """The limits with their bands, and the theory. Hypotheses that have no value stand side by side, unconnected."""
    figure = new_figure()
    axes = figure.subplots()
    points, is_curve = scan.points, scan.is_curve
    theory = np.array([scan.scale(point) for point in points])
    x = np.array([point.value for point in points], float) if is_curve else np.arange(len(points), dtype=float)

    def line(values: Any) -> tuple[Any, Any]:
        """Of mu; for separate hypotheses a short step each, with NaN for the gap."""
        y = theory * values
        return (x, y) if is_curve else ((x[:, None] + np.array([-0.5, 0.5, np.nan]) * STEP_WIDTH).ravel(), y.repeat(3))

    expected = np.transpose([point.expected for point in points])
    edge = open_edge(theory * expected, theory, theory * [point.observed or 0.0 for point in points])
    bands = np.minimum(expected, edge / theory)
    for low, high, color in (0, 4, OUTER), (1, 3, INNER):
        axes.fill_between(*line(bands[low]), line(bands[high])[1], color=color, linewidth=0)
    handles: list[Any] = []
    unbounded = np.isinf(expected[4])
    if unbounded.any():
        tops = np.full(unbounded.sum(), edge)
        handles += axes.plot(x[unbounded], tops, "^", ms=11, color="#555555", clip_on=False, label="Unbounded band")
    if scan.observed:
        observed = line(np.array([point.observed for point in points]))
        handles += axes.plot(*observed, "o-" if is_curve else "-", color="black", ms=5, label="Observed", zorder=4)
    handles += axes.plot(*line(expected[2]), "--", color="black", label="Median expected")
    handles += axes.plot(*line(1.0), color=SIGNAL_COLORS[0], label="Theory")
    handles += band_keys()
    if is_curve:
        handles += _mark_excluded(axes, scan)

    label = limit_label(scan.confidence_level)
    axes.set(
        xlabel=shorten(scan.axis_label, 50),
        ylabel=label.replace("μ", "\N{GREEK SMALL LETTER SIGMA} [pb]") if scan.in_pb else label,
    )
    if is_curve:
        axes.set_xlim(x[0], x[-1])
    else:
        axes.set_xticks(x, [shorten(point.name) for point in points], rotation=90 if len(points) > 4 else 0)
    axes.set_yscale("log")
    bottom, top = axes.get_ylim()
    axes.set_ylim(10 ** np.floor(np.log10(bottom)), max(top, 10 ** np.ceil(np.log10(bottom))))  # at least two labels
    top_legend(axes, handles)
    log_ticks(axes.yaxis)
    axes.yaxis.set_minor_locator(LogLocator(subs="auto", numticks=20))
    axes.yaxis.set_minor_formatter(NullFormatter())
    style.stamp(axes, data=scan.observed is not None)
    return figure


def _mark_excluded(axes: Axes, scan: HypothesisScan) -> list[Line2D]:
    """Draw the excluded ranges along the foot of the frame, and return their entry for the legend, if any."""
    ranges = (scan.observed or scan.expected).ranges
    if not ranges:
        return []
    x = np.column_stack([ranges, np.full(len(ranges), np.nan)]).ravel()  # NaN lifts the pen
    label = "Excluded" if scan.observed else "Expected exclusion"
    look: Any = {"color": "#555555", "linewidth": 4, "marker": "|", "ms": 12, "mew": 2.5, "clip_on": False}
    return axes.plot(x, np.full(len(x), 0.035), transform=axes.get_xaxis_transform(), label=label, **look)
