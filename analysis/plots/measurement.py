"""The parameters of interest: their intervals, their likelihoods, and the contours of their pairs."""
# ruff: noqa: RUF001

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray

from analysis.inference import MeasuredParameter
from analysis.inference.results.contours import Contours
from analysis.plots.fit import DOWN, MAX_DRAWN_Q, UP
from analysis.plots.parts import name_rows, top_legend
from analysis.plots.style import SIGNAL_COLORS, Style, new_figure, styled
from analysis.records.measurement import MeasurementRecord

P_VALUE_68 = 0.3173
P_VALUE_95 = 0.05
PALE = "#b9d6f2"


def _data_name(measurement: MeasurementRecord) -> str:
    return "Observed" if measurement.is_observed else "Expected"


@styled
def intervals_side_by_side(measurement: MeasurementRecord, expected: MeasurementRecord | None, style: Style) -> Figure:
    """Draw a row for each parameter, with every piece of its intervals. The `expected` ones lie below."""
    parameters = measurement.parameters
    figure = new_figure(8, 2.6 + (0.8 if len(parameters) < 6 else 0.45) * len(parameters))
    axes = figure.subplots()
    offset = 0.14 if expected else 0.0
    for row, (name, parameter) in enumerate(parameters.items()):
        _draw_pieces(axes, parameter, row - offset, "black")
        axes.plot(parameter.value, row - offset, "o", color="white", mec="black", ms=10, zorder=4)
        axes.vlines(parameter.prediction, row - 0.4, row + 0.4, color=SIGNAL_COLORS[0], linewidth=1.4, zorder=1)
        if expected:
            _draw_pieces(axes, expected.parameters[name], row + offset, UP)

    handles = [
        Line2D([], [], color="black", linewidth=6, label=f"{_data_name(measurement)}, 68% CL"),
        Line2D([], [], color="black", linewidth=1.8, label="95% CL"),
        Line2D([], [], color=SIGNAL_COLORS[0], linewidth=1.4, label="Prediction"),
    ]
    if expected:
        handles.append(Line2D([], [], color=UP, linewidth=6, label="Expected"))
    name_rows(axes, [style.title(name, 30) for name in parameters])
    axes.set_xlabel("Value, with the others profiled")
    figure.legend(handles=handles, loc="outside lower center", ncols=2)
    style.stamp(axes, data=measurement.is_observed)
    return figure


def _draw_pieces(axes: Axes, parameter: MeasuredParameter, y: float, color: str) -> None:
    for pieces, width in (parameter.interval_95, 1.8), (parameter.interval_68, 6):
        lows, highs = np.transpose(pieces)
        axes.hlines([y] * len(pieces), lows, highs, color=color, linewidth=width)


@styled
def parameter_scan(
    name: str, measurement: MeasurementRecord, expected: MeasurementRecord | None, style: Style
) -> Figure:
    """Draw the likelihood of one parameter, with the heights at which its intervals end."""
    figure = new_figure()
    axes = figure.subplots()
    parameter = measurement.parameters[name]
    curves: list[tuple[MeasuredParameter, str, dict[str, Any]]] = [
        (parameter, _data_name(measurement), {"color": "black", "linewidth": 2.2, "zorder": 3})
    ]
    if expected:
        curves.append((expected.parameters[name], "Expected", {"color": UP, "linestyle": "--"}))
    if measurement.others_fixed:
        curves.append((measurement.others_fixed[name], "Others fixed", {"color": DOWN, "linestyle": "-.", "zorder": 4}))

    handles: list[Any] = []
    ends: list[float] = []
    for shown, label, look in curves:
        handles += axes.plot(shown.scan_values, shown.scan_q, label=label, **look)
        ends += _drawn_range(shown)

    for pieces, thresholds, color, level in (
        (parameter.interval_95, parameter.threshold_95, PALE, "95% CL"),
        (parameter.interval_68, parameter.threshold_68, UP, "68% CL"),
    ):
        axes.plot(parameter.scan_values, thresholds, color="grey", linestyle=":", linewidth=1.2)
        for low, high in pieces:
            x = np.linspace(low, high, 60)
            axes.fill_between(x, np.interp(x, parameter.scan_values, thresholds), color=color, alpha=0.45, linewidth=0)
        handles.append(Patch(color=color, alpha=0.45, linewidth=0, label=level))

    axes.set(xlabel=style.title(name), ylabel="−2 Δ ln L", xlim=(min(ends), max(ends)), ylim=(0, MAX_DRAWN_Q))
    figure.legend(handles=handles, loc="outside lower center", ncols=3, columnspacing=1)
    style.stamp(axes, data=measurement.is_observed)
    return figure


def _drawn_range(parameter: MeasuredParameter) -> list[float]:
    """Return the values of the parameter between which its curve is within the figure."""
    rows = np.flatnonzero(np.less(parameter.scan_q, MAX_DRAWN_Q))
    first = max(rows[0] - 1, 0)
    last = min(rows[-1] + 1, len(parameter.scan_q) - 1)
    return [parameter.scan_values[first], parameter.scan_values[last]]


@styled
def pair_contours(
    contours: Contours, measurement: MeasurementRecord, expected: Contours | None, style: Style
) -> Figure:
    """Draw the 68% and 95% regions of two parameters, and the outlines of the `expected` ones."""
    figure = new_figure(7.5, 7.2)
    axes = figure.subplots()
    levels = _heights([P_VALUE_68, P_VALUE_95])
    heights = _heights(contours.p_values).T
    axes.contourf(contours.x, contours.y, heights, [-1, *levels], colors=[UP, PALE])
    handles: list[Any] = [
        Patch(color=UP, label=f"{_data_name(measurement)}, 68% CL"),
        Patch(color=PALE, label="95% CL"),
    ]
    grids = [contours]
    if expected:
        heights = _heights(expected.p_values).T
        axes.contour(expected.x, expected.y, heights, levels, colors="black", linestyles="--", linewidths=1.4)
        handles.append(Line2D([], [], color="black", linestyle="--", linewidth=1.4, label="Expected"))
        grids.append(expected)

    first = measurement.parameters[contours.first]
    second = measurement.parameters[contours.second]
    handles += axes.plot(first.value, second.value, "+", color="black", ms=16, mew=2, label="Best fit", zorder=4)
    handles += axes.plot(first.prediction, second.prediction, "D", color=SIGNAL_COLORS[0], ms=8, label="Prediction")
    axes.set(
        xlabel=style.title(contours.first),
        ylabel=style.title(contours.second),
        xlim=_span([first.prediction], *(grid.x for grid in grids)),
        ylim=_span([second.prediction], *(grid.y for grid in grids)),
    )
    top_legend(axes, handles)
    style.stamp(axes, data=measurement.is_observed)
    return figure


def _heights(p_values: Any) -> NDArray:
    """Return sqrt(-2 ln p), which rises evenly from the best fit, so that contours between grid points are smooth."""
    return np.sqrt(-2 * np.log(np.clip(p_values, 1e-30, 1)))


def _span(*groups: list[float]) -> tuple[float, float]:
    values = np.concatenate(groups)
    margin = 0.03 * np.ptp(values)
    return values.min() - margin, values.max() + margin
