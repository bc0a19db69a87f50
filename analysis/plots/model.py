"""The model of the uncertainties: its templates, its correlations, and what the error of μ is made of."""
# ruff: noqa: RUF001

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from analysis.plots.fit import DOWN, UP
from analysis.plots.parts import top_legend, with_minus
from analysis.plots.sheets import Horizontal, Sheet
from analysis.plots.stacking import MANY_BINS, Plot, area, centres, steps
from analysis.plots.style import Style, new_figure, shorten, styled
from analysis.records.checks import Template
from analysis.records.fit import BreakdownRecord, InjectionRecord, ParametersRecord

MAX_CORRELATED, MAX_GROUPS = 20, 16
LEAST_CHANGE = 0.1  # in percent: the smallest range of a template's axis


@styled
def template_sheet(templates: Sequence[Template], style: Style) -> Figure:
    """The relative change of each template: raw as dots within their MC error, and as the fit takes it as lines."""
    plots = [_template_plot(template) for template in templates]
    sheet = Sheet(len(templates), plots[0].entries, "Templates at ±1σ", style, data=False)
    for index, (template, plot) in enumerate(zip(templates, plots, strict=True)):
        edges, axis = _edges(template), style.title(template.label or "Variable", 20) if template.edges else "Bin"
        where = f"{axis} in {shorten(template.channel, 20)}"
        note = f"{shorten(template.parameter, 32)}\n{style.label(template.process)}"
        sheet.panel(index, Horizontal(where, edges[0], edges[-1], not template.edges), {"Change [%]": plot}, note)
    return sheet.figure


def _edges(template: Template) -> NDArray:
    return np.array(template.edges or np.arange(len(template.nominal) + 1) - 0.5)


def _template_plot(template: Template) -> Plot:
    edges, nominal = _edges(template), np.array(template.nominal)
    magnitude = np.abs(nominal)  # so that more events are a rise in a negative bin too
    percent = 100 / np.where(magnitude > 0, magnitude, np.nan)
    size = 1.6 if len(nominal) > MANY_BINS else 3.5
    noise, reach = np.nan_to_num(template.noise * percent), []
    artists: list[Any] = [area(edges, -noise, noise, facecolor="#e4e4e4", linewidth=0, label="MC error")]
    for side, color, *pair in (
        ("Up", UP, template.raw_up, template.up),
        ("Down", DOWN, template.raw_down, template.down),
    ):
        raw, fitted = (np.array(pair) - nominal) * percent
        artists += [
            Line2D(centres(edges), raw, color=color, marker="o", linestyle="", ms=size, mew=0, label=f"{side}, raw"),
            steps(edges, fitted, color=color, linewidth=size / 2.8, label=f"{side}, in the fit"),
        ]
        # A few bins with next to no events must not decide the range, but a change in a full one must show.
        reach += [np.quantile(np.abs(np.nan_to_num(each)), share) for each, share in ((raw, 0.9), (fitted, 0.98))]
        reach.append(np.abs(fitted[magnitude > magnitude.mean()]).max(initial=0))
    extent = max(1.25 * float(max(reach)), LEAST_CHANGE)
    return Plot((-extent, 1.7 * extent), artists, artists)


@styled
def correlations(fit: ParametersRecord, style: Style) -> Figure:
    """Of the signal strength and the parameters that have the strongest correlation with any other."""
    names, matrix = list(fit.values), 100 * np.array(fit.correlation)
    strongest = np.abs(matrix - 100 * np.eye(len(names))).max(axis=1) + 200 * (np.array(names) == "mu")
    shown = np.sort(np.argsort(-strongest, kind="stable")[:MAX_CORRELATED])
    matrix, labels, size = matrix[np.ix_(shown, shown)], [shorten(names[index]) for index in shown], len(shown)
    figure = new_figure(max(8.4, 4.4 + 0.36 * size), max(6.6, 2.9 + 0.34 * size))
    axes = figure.subplots()
    mesh = axes.pcolormesh(np.arange(size), np.arange(size), matrix, cmap="RdBu_r", vmin=-100, vmax=100)
    figure.colorbar(mesh, pad=0.02, label="Correlation [%]")
    for row, column in np.argwhere((np.abs(matrix) >= 5) & ~np.eye(size, dtype=bool)):
        look: Any = {"color": "white" if abs(matrix[row, column]) > 60 else "black", "size": 10, "in_layout": False}
        axes.text(column, row, with_minus(f"{matrix[row, column]:.0f}"), ha="center", va="center", **look)
    axes.set_xticks(range(size), labels, rotation=45, ha="right", rotation_mode="anchor", size="x-small")
    axes.set_yticks(range(size), labels, size="x-small")
    axes.set_ylim(size - 0.5, -0.5)
    axes.tick_params(length=0, pad=6)
    style.stamp(axes, data=not fit.blind)
    return figure


@styled
def breakdown(result: BreakdownRecord, style: Style) -> Figure:
    """The error of the signal strength, and its parts."""
    sums = [result.total, result.data_statistics, result.systematics]
    parts = [*sums, *sorted([result.mc_statistics, *result.groups], key=lambda part: -part.down - part.up)[:MAX_GROUPS]]
    figure = new_figure(8.6, 2.2 + 0.4 * len(parts))
    axes = figure.subplots()
    colors = ["#555555"] * len(sums) + [UP] * (len(parts) - len(sums))
    axes.barh(range(len(parts)), [p.down + p.up for p in parts], 0.62, [-p.down for p in parts], color=colors)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(parts)), [shorten(part.name) for part in parts], size="small")
    reach = 1.1 * max(max(part.down, part.up) for part in parts)
    axes.set(xlabel="Uncertainty of μ", xlim=(-reach, reach), ylim=(len(parts) - 0.4, -0.6))
    axes.tick_params(axis="y", length=0)
    style.stamp(axes, data=not result.blind)
    return figure


@styled
def injection(result: InjectionRecord, style: Style) -> Figure:
    """The fitted signal strength against the injected one."""
    figure = new_figure(7.4, 5.8)
    axes = figure.subplots()
    points = result.injections
    injected, fitted, low, high = np.transpose([(p.injected, p.fitted, p.low, p.high) for p in points])
    first, median, last = np.transpose([point.toy_quantiles for point in points])
    median_errors = [point.median_error for point in points]
    gap = 0.015 * (np.ptp(injected) or 1)
    asimov_errors = [fitted - low, high - fitted]
    handles = [
        axes.errorbar(injected - gap, fitted, asimov_errors, fmt="o", color="black", label="Asimov data, 68%"),
        axes.vlines(injected + gap, first, last, color=UP, alpha=0.35, linewidth=6, label="Toys, μ ≥ 0: 68%"),
        axes.errorbar(injected + gap, median, median_errors, fmt="s", ms=4, color=UP, capsize=5, label="Toys' median"),
    ]
    axes.axline((0, 0), slope=1, color="grey", linestyle=":")
    axes.set(xlabel="Injected μ", ylabel="Fitted μ")
    top_legend(axes, handles)
    style.stamp(axes)
    return figure
