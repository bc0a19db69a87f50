"""Limits: of the chosen binnings, against k, and on both halves of the bias test."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator
from numpy.typing import ArrayLike

from analysis.binning.registry import REGISTRY
from analysis.plots.parts import limit_label, top_legend
from analysis.plots.style import Style, new_figure, styled
from analysis.records.scan import BiasRecord, Point, ScanRecord

INNER, OUTER = "#8fce8f", "#f9e27d"
METHOD_COLORS = ("#1f4e9e", "#555555", "#e76300", "#832db6", "#00755e", "#a96b59")
MARKERS = "osD^vP"
OPEN_EDGE = 1.5  # times the highest bounded limit of a figure


@styled
def limit_bands(rows: Sequence[tuple[str, Mapping[str, Any]]], level: float, style: Style) -> Figure:
    """A row for each label and its limit, which has `expected` and perhaps `observed` as in limit.json."""
    figure = new_figure(8, 2.6 + 1.0 * len(rows))
    axes = figure.subplots()
    handles: list[Any] = [Line2D([], [], color="black", linestyle="--", label="Median expected"), *band_keys()]
    bands = [limit["expected"] for _, limit in rows]
    edge = open_edge(bands, [limit.get("observed") or 0.0 for _, limit in rows])
    for position, (_, limit) in enumerate(rows):
        expected = np.minimum(limit["expected"], edge)
        observed = limit.get("observed")
        y = [-position - 0.32, -position + 0.32]
        axes.fill_betweenx(y, expected[0], expected[4], color=OUTER, linewidth=0)
        axes.fill_betweenx(y, expected[1], expected[3], color=INNER, linewidth=0)
        axes.plot([expected[2]] * 2, y, "--", color="black")
        if expected[4] == edge:
            axes.text(edge, -position, "unbounded → ", ha="right", va="center", size="small")
        if observed is not None:
            handles += axes.plot([observed] * 2, y, color="black", linewidth=2.5, label="Observed")
    axes.set_yticks(-np.arange(len(rows)), [label for label, *_ in rows])
    axes.tick_params(axis="y", length=0, pad=8)
    axes.set(xlabel=limit_label(level), xlim=(0, _axis_end(edge)), ylim=(0.45 - len(rows), 1.3))
    axes.legend(handles=handles, loc="upper center", ncols=2, borderaxespad=0.8)
    style.stamp(axes, data=any(limit.get("observed") is not None for _, limit in rows))
    return figure


@styled
def limit_against_k(scan: ScanRecord, method: str, level: float, style: Style) -> Figure:
    """One method's expected limits beside the standard binning: as it is, and with as many bins."""
    figure = new_figure()
    axes = figure.subplots()
    standard, points = scan.standard, _points_of(scan, method)
    edge = open_edge(standard.expected, [point.expected for point in points])
    bands = np.minimum(standard.expected, edge)
    axes.axhspan(bands[0], bands[4], color=OUTER, linewidth=0)
    axes.axhspan(bands[1], bands[3], color=INNER, linewidth=0)
    if bands[4] == edge:
        axes.text(0.98, edge, "unbounded ↑", transform=axes.get_yaxis_transform(), ha="right", va="top", size="small")
    line = axes.axhline(bands[2], color="black", linestyle="--", label=f"Standard, k = {standard.k}")
    ks = [point.k for point in points]
    handles = [_limits(axes, ks, [point.expected for point in points], edge, method, **_look(method))]
    handles.append(Line2D([], [], linewidth=5, color=_look(method)["color"], alpha=0.5, label="Its 68% and 95%"))
    if method != standard.method:
        rival = _points_of(scan, standard.method)
        medians = [point.expected[2] for point in rival]
        look: Any = _look(standard.method) | {"ms": 5, "mfc": "white", "linewidth": 1.3, "zorder": 4}
        handles += axes.plot([point.k for point in rival], medians, label="Standard at equal k", **look)
    _k_axis(axes, [point.k for point in scan.points], ks)
    axes.set(ylabel=f"Expected {limit_label(level)}", ylim=(0, _axis_end(edge)))
    top_legend(axes, [*handles, line, *band_keys()])
    style.stamp(axes)
    return figure


@styled
def method_comparison(scan: ScanRecord, style: Style, recommend: bool = True) -> Figure:
    """The gain of every method over the standard binning, on events that did not fit the bins."""
    figure = new_figure()
    axes = figure.subplots()
    axes.axhline(0, color="black", linestyle="--", linewidth=1.2)
    handles: list[Any] = []
    for method in dict.fromkeys(point.method for point in scan.points):
        ks, gains, errors = np.transpose([[p.k, p.gain, p.gain_error] for p in _points_of(scan, method)])
        handles.append(axes.errorbar(ks, 100 * gains, 100 * errors, label=method, **_look(method)))
    biased = [point for point in scan.points if point.verdict == "biased"]
    recommended = [scan.recommended] if recommend else []
    for label, points, marker in (("Recommended", recommended, "o"), ("Biased", biased, "x")):
        if points:
            ks, gains = np.transpose([[point.k, 100 * point.gain] for point in points])
            handles += axes.plot(ks, gains, marker, ms=16, mfc="none", mew=1.5, color="#e42536", label=label, zorder=4)
    every_k = [point.k for point in scan.points]
    _k_axis(axes, every_k, [point.k for point in _points_of(scan, scan.recommended.method)])
    axes.set_ylabel("Held-out gain over the standard [%]")
    top_legend(axes, handles, columns=3)
    style.stamp(axes)
    return figure


@styled
def bias_test(bias: BiasRecord, level: float, style: Style) -> Figure:
    """The limits from the half that fitted the bins and from the other half, above their ratio."""
    figure = new_figure(8, 6.4)
    axes, lower = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    tests, x = bias.tests, np.arange(len(bias.tests))
    halves = [("train", -0.12, "Training half", "#1f4e9e", "o"), ("test", 0.12, "Test half", "#e76300", "s")]
    edge = open_edge([test.train for test in tests], [test.test for test in tests])
    handles = []
    for half, shift, label, color, marker in halves:
        expected = [getattr(test, half) for test in tests]
        handles.append(_limits(axes, x + shift, expected, edge, label, color=color, marker=marker, linestyle=""))
    handles.append(Line2D([], [], linewidth=5, color="grey", alpha=0.5, label="68% and 95%"))
    axes.set(ylabel=limit_label(level), xlim=(-0.6, len(x) - 0.4), ylim=(0, _axis_end(edge)))
    top_legend(axes, handles, columns=3)
    ratios, errors = np.transpose([(test.ratio, test.ratio_error) for test in tests])
    lower.axhline(1, color="grey", linewidth=0.8)
    lower.errorbar(x, ratios, errors, fmt="o", color="black")
    reach = 1.3 * max(0.02, (abs(ratios - 1) + errors).max())
    lower.set(xlabel=f"Bins asked of {bias.method}, k", ylim=(1 - reach, 1 + reach))
    lower.set_ylabel("Test / training", loc="center", size="x-small")
    lower.set_xticks(x, [f"{test.k}\n{test.verdict}" if len(x) < 7 else str(test.k) for test in tests])
    style.stamp(axes)
    return figure


def _points_of(scan: ScanRecord, method: str) -> list[Point]:
    return sorted((point for point in scan.points if point.method == method), key=lambda point: point.k)


def _look(method: str) -> dict[str, Any]:
    """The users' own methods share the looks that ours leave."""
    spare = len(REGISTRY) + sum(method.encode()) % max(1, len(MARKERS) - len(REGISTRY))
    index = (list(REGISTRY).index(method) if method in REGISTRY else spare) % len(MARKERS)
    return {"color": METHOD_COLORS[index], "marker": MARKERS[index]}


def band_keys() -> list[Patch]:
    return [Patch(color=INNER, label="68% expected"), Patch(color=OUTER, label="95% expected")]


def open_edge(*limits: ArrayLike) -> float:
    """Return how far to draw an unbounded band, which is well beyond all other limits. If none is, return infinity."""
    values = np.concatenate([np.ravel(group) for group in limits])
    bounded = np.isfinite(values)
    return np.inf if bounded.all() else OPEN_EDGE * float(values[bounded].max())


def _axis_end(edge: float) -> float | None:
    return edge if np.isfinite(edge) else None


def _limits(axes: Axes, x: Any, expected: Sequence[Sequence[float]], edge: float, label: str, **look: Any) -> Line2D:
    """Medians with a thick bar for 68% and a thin one for 95%. An unbounded bar ends in an arrow at `edge`."""
    bands = np.minimum(np.transpose(expected), edge)
    unbounded = bands[4] == edge
    if unbounded.any():
        axes.plot(np.asarray(x)[unbounded], bands[4][unbounded], "^", color=look["color"], clip_on=False)
    axes.vlines(x, bands[0], bands[4], color=look["color"], linewidth=1.2)
    axes.vlines(x, bands[1], bands[3], color=look["color"], linewidth=6, alpha=0.5)
    return axes.plot(x, bands[2], label=label, ms=8, zorder=3, **look)[0]


def _k_axis(axes: Axes, every_k: Sequence[int], labelled: Iterable[int]) -> None:
    low, high = min(every_k) / 1.3, max(every_k) * 1.3
    ticks: list[int] = []
    for k in labelled:
        if not ticks or np.log(k / ticks[-1]) > 0.08 * np.log(high / low):
            ticks.append(k)
    axes.set(xscale="log", xlim=(low, high), xlabel="Bins asked for in each channel, k")
    axes.set_xticks(ticks, map(str, ticks))
    axes.xaxis.set_minor_locator(NullLocator())
