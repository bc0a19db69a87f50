"""Limits: of the chosen binnings, against k, and on both halves of the bias test."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator
from numpy.typing import ArrayLike

from analysis.binning.registry import REGISTRY
from analysis.plots.parts import limit_label, top_legend
from analysis.plots.style import MAX_TITLE, Style, log_ticks, new_figure, shorten, styled
from analysis.records.scan import MEDIAN, BiasRecord, Point, ScanRecord

INNER = "#8fce8f"
OUTER = "#f9e27d"
METHOD_COLORS = ("#1f4e9e", "#555555", "#e76300", "#832db6", "#00755e", "#a96b59")
MARKERS = "osD^vP"
FEW_ROWS = 5
WIDE_RANGE = 20  # limits that differ by more than this factor get a logarithmic axis
OPEN_EDGE = 1.5  # times the highest bounded limit of a figure


class LimitRow(NamedTuple):
    """The five expected limits, from -2 to +2 sigma, and the observed one unless the fit is blind."""

    label: str
    expected: Sequence[float]
    observed: float | None = None


def limit_bands(rows: Sequence[tuple[str, Mapping[str, Any]]], level: float, style: Style) -> Figure:
    """Draw `limits_side_by_side` for pairs of a label and the content of a limit.json."""
    limits = [LimitRow(label, limit["expected"], limit.get("observed")) for label, limit in rows]
    return limits_side_by_side(limits, level, style)


@styled
def limits_side_by_side(rows: Sequence[LimitRow], level: float, style: Style) -> Figure:
    """Draw each limit with its bands in a row of its own. `level` is their confidence level."""
    row_height = 1.0 if len(rows) <= FEW_ROWS else 0.5  # in inches
    figure = new_figure(8, 2.6 + row_height * len(rows))
    axes = figure.subplots()
    observed = [row.observed for row in rows if row.observed is not None]
    edge = open_edge([row.expected for row in rows], observed)
    for position, row in enumerate(rows):
        expected = np.minimum(row.expected, edge)
        y = [-position - 0.32, -position + 0.32]
        axes.fill_betweenx(y, expected[0], expected[4], color=OUTER, linewidth=0)
        axes.fill_betweenx(y, expected[1], expected[3], color=INNER, linewidth=0)
        axes.plot([expected[MEDIAN]] * 2, y, "--", color="black")
        if expected[4] == edge:
            axes.text(edge, -position, "unbounded → ", ha="right", va="center", size="small")
        if row.observed is not None:
            axes.plot([row.observed] * 2, y, color="black", linewidth=2.5)

    axes.set_yticks(-np.arange(len(rows)), [_row_label(row.label) for row in rows])
    axes.tick_params(axis="y", length=0, pad=8)
    axes.set_xlabel(limit_label(level))
    medians = np.minimum([row.expected[MEDIAN] for row in rows], edge)
    if medians.max() > WIDE_RANGE * medians.min():
        axes.set_xscale("log")
        axes.autoscale(axis="x")
        axes.set_xlim(right=_axis_end(edge))
        log_ticks(axes.xaxis)
    else:
        axes.set_xlim(0, _axis_end(edge))
    axes.set_ylim(0.45 - len(rows), 0.3 + 1 / row_height)  # the legend stands above the first row
    handles = [Line2D([], [], color="black", linestyle="--", label="Median expected"), *band_keys()]
    if observed:
        handles.append(Line2D([], [], color="black", linewidth=2.5, label="Observed"))
    axes.legend(handles=handles, loc="upper center", ncols=2, borderaxespad=0.8)
    style.stamp(axes, data=bool(observed))
    return figure


def _row_label(text: str) -> str:
    return "\n".join(shorten(line, MAX_TITLE) for line in text.splitlines())


@styled
def limit_against_k(scan: ScanRecord, method: str, level: float, style: Style) -> Figure:
    """Draw one method's expected limits beside the standard binning: as it is, and with as many bins."""
    figure = new_figure()
    axes = figure.subplots()
    standard = scan.standard
    points = _points_of(scan, method)
    ks = [point.k for point in points]
    expected = [point.expected for point in points]
    edge = open_edge(standard.expected, expected)

    bands = np.minimum(standard.expected, edge)
    axes.axhspan(bands[0], bands[4], color=OUTER, linewidth=0)
    axes.axhspan(bands[1], bands[3], color=INNER, linewidth=0)
    if bands[4] == edge:
        axes.text(0.98, edge, "unbounded ↑", transform=axes.get_yaxis_transform(), ha="right", va="top", size="small")
    standard_line = axes.axhline(bands[MEDIAN], color="black", linestyle="--", label=f"Standard, k = {standard.k}")

    look = _look(method)
    handles = [_draw_limit_bars(axes, ks, expected, edge, method, **look)]
    handles.append(Line2D([], [], linewidth=5, color=look["color"], alpha=0.5, label="Its 68% and 95%"))
    if method != standard.method:
        handles += _draw_standard_at_equal_k(axes, scan)
    _k_axis(axes, scan, labelled=ks)
    axes.set(ylabel=f"Expected {limit_label(level)}", ylim=(0, _axis_end(edge)))
    top_legend(axes, [*handles, standard_line, *band_keys()])
    style.stamp(axes)
    return figure


def _draw_standard_at_equal_k(axes: Axes, scan: ScanRecord) -> list[Line2D]:
    points = _points_of(scan, scan.standard.method)
    ks = [point.k for point in points]
    medians = [point.expected[MEDIAN] for point in points]
    look = _look(scan.standard.method)
    return axes.plot(ks, medians, label="Standard at equal k", ms=5, mfc="white", linewidth=1.3, zorder=4, **look)


@styled
def method_comparison(scan: ScanRecord, style: Style, recommend: bool = True) -> Figure:
    """Draw the gain of every method over the standard binning, on events that did not fit the bins."""
    figure = new_figure()
    axes = figure.subplots()
    axes.axhline(0, color="black", linestyle="--", linewidth=1.2)
    handles: list[Any] = []
    for method in dict.fromkeys(point.method for point in scan.points):  # each once, in their order
        points = _points_of(scan, method)
        ks = [point.k for point in points]
        gains = [100 * point.gain for point in points]
        errors = [100 * point.gain_error for point in points]
        handles.append(axes.errorbar(ks, gains, errors, label=method, **_look(method)))

    if recommend:
        handles += _mark_gains(axes, [scan.recommended], "o", "Recommended")
    biased = [point for point in scan.points if point.verdict == "biased"]
    if biased:
        handles += _mark_gains(axes, biased, "x", "Biased")
    _k_axis(axes, scan, labelled=[point.k for point in _points_of(scan, scan.recommended.method)])
    axes.set_ylabel("Held-out gain over the standard [%]")
    top_legend(axes, handles, columns=3)
    style.stamp(axes)
    return figure


def _mark_gains(axes: Axes, points: Sequence[Point], marker: str, label: str) -> list[Line2D]:
    ks = [point.k for point in points]
    gains = [100 * point.gain for point in points]
    return axes.plot(ks, gains, marker, ms=16, mfc="none", mew=1.5, color="#e42536", label=label, zorder=4)


@styled
def bias_test(bias: BiasRecord, level: float, style: Style) -> Figure:
    """Draw the limits from the half that fitted the bins and from the other half, above their ratio."""
    figure = new_figure(8, 6.4)
    upper, lower = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    x = np.arange(len(bias.tests))
    on_training = [test.train for test in bias.tests]
    on_test = [test.test for test in bias.tests]
    edge = open_edge(on_training, on_test)
    handles = [
        _draw_limit_bars(upper, x - 0.12, on_training, edge, "Training half", color="#1f4e9e", marker="o", ls=""),
        _draw_limit_bars(upper, x + 0.12, on_test, edge, "Test half", color="#e76300", marker="s", ls=""),
        Line2D([], [], linewidth=5, color="grey", alpha=0.5, label="68% and 95%"),
    ]
    upper.set(ylabel=limit_label(level), xlim=(-0.6, len(x) - 0.4), ylim=(0, _axis_end(edge)))
    top_legend(upper, handles, columns=3)

    ratios = np.array([test.ratio for test in bias.tests])
    errors = np.array([test.ratio_error for test in bias.tests])
    lower.axhline(1, color="grey", linewidth=0.8)
    lower.errorbar(x, ratios, errors, fmt="o", color="black")
    reach = 1.3 * (abs(ratios - 1) + errors).max(initial=0.02)
    lower.set(xlabel=f"Bins asked of {bias.method}, k", ylim=(1 - reach, 1 + reach))
    lower.set_ylabel("Test / training", loc="center", size="x-small")
    has_room_for_verdicts = len(x) < 7
    labels = [f"{test.k}\n{test.verdict}" if has_room_for_verdicts else str(test.k) for test in bias.tests]
    lower.set_xticks(x, labels)
    style.stamp(upper)
    return figure


def _points_of(scan: ScanRecord, method: str) -> list[Point]:
    return sorted((point for point in scan.points if point.method == method), key=lambda point: point.k)


def _look(method: str) -> dict[str, Any]:
    """Return the colour and the marker of a method. The users' own methods share those that ours leave."""
    if method in REGISTRY:
        index = list(REGISTRY).index(method)
    else:
        n_spare = max(1, len(MARKERS) - len(REGISTRY))
        index = len(REGISTRY) + sum(method.encode()) % n_spare
    index %= len(MARKERS)
    return {"color": METHOD_COLORS[index], "marker": MARKERS[index]}


def band_keys() -> list[Patch]:
    """Return the entries of a legend for the two expected bands."""
    return [Patch(color=INNER, label="68% expected"), Patch(color=OUTER, label="95% expected")]


def open_edge(*limits: ArrayLike) -> float:
    """Return how far to draw an unbounded band, which is well beyond all other limits. If none is, return infinity."""
    values = np.concatenate([np.ravel(group) for group in limits])
    bounded = np.isfinite(values)
    return np.inf if bounded.all() else OPEN_EDGE * float(values[bounded].max())


def _axis_end(edge: float) -> float | None:
    return edge if np.isfinite(edge) else None


def _draw_limit_bars(
    axes: Axes, x: Any, expected: Sequence[Sequence[float]], edge: float, label: str, **look: Any
) -> Line2D:
    """Draw medians with a thick bar for 68% and a thin one for 95%. An unbounded bar ends in an arrow at `edge`."""
    bands = np.minimum(np.transpose(expected), edge)
    unbounded = bands[4] == edge
    if unbounded.any():
        axes.plot(np.asarray(x)[unbounded], bands[4][unbounded], "^", color=look["color"], clip_on=False)
    axes.vlines(x, bands[0], bands[4], color=look["color"], linewidth=1.2)
    axes.vlines(x, bands[1], bands[3], color=look["color"], linewidth=6, alpha=0.5)
    return axes.plot(x, bands[MEDIAN], label=label, ms=8, zorder=3, **look)[0]


def _k_axis(axes: Axes, scan: ScanRecord, labelled: Iterable[int]) -> None:
    """Set up a logarithmic axis for every k of the scan, with ticks at those of `labelled` that have room."""
    every_k = [point.k for point in scan.points]
    low = min(every_k) / 1.3
    high = max(every_k) * 1.3
    least_distance = 0.08 * np.log(high / low)
    ticks: list[int] = []
    for k in labelled:
        if not ticks or np.log(k / ticks[-1]) > least_distance:
            ticks.append(k)
    axes.set(xscale="log", xlim=(low, high), xlabel="Bins asked for in each channel, k")
    axes.set_xticks(ticks, map(str, ticks))
    axes.xaxis.set_minor_locator(NullLocator())
