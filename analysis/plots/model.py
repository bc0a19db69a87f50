"""The model of the uncertainties: its templates, its correlations, and what the error of μ is made of."""
# ruff: noqa: RUF001

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from analysis.plots.fit import DOWN, UP
from analysis.plots.parts import SLANTED, name_rows, top_legend, with_minus
from analysis.plots.sheets import Horizontal, Sheet
from analysis.plots.stacking import MANY_BINS, Plot, area, centres, steps
from analysis.plots.style import Style, new_figure, styled
from analysis.records.checks import Template
from analysis.records.fit import BreakdownRecord, InjectionRecord, ParametersRecord

MAX_CORRELATED = 20
MAX_GROUPS = 16
LEAST_CHANGE = 0.1  # in percent: the smallest range of a template's axis


@styled
def template_sheet(templates: Sequence[Template], style: Style) -> Figure:
    """Draw the relative change of each template: raw as dots within their MC error, and as fitted as lines."""
    plots = [_template_plot(template) for template in templates]
    sheet = Sheet(len(templates), plots[0].entries, "Templates at ±1σ", style, data=False)
    for index, template in enumerate(templates):
        edges = _edges(template)
        variable = style.title(template.label or "Variable", 20) if template.edges else "Bin"
        axis = Horizontal(
            f"{variable} in {style.channel(template.channel, 20)}", edges[0], edges[-1], not template.edges
        )
        note = f"{style.parameter(template.parameter, 32)}\n{style.label(template.process)}"
        sheet.panel(index, axis, {"Change [%]": plots[index]}, note)
    return sheet.figure


def _edges(template: Template) -> NDArray:
    """Return the edges of the bins. Bins that have none stand at their numbers."""
    if template.edges:
        return np.array(template.edges)
    return np.arange(len(template.nominal) + 1) - 0.5


def _template_plot(template: Template) -> Plot:
    edges = _edges(template)
    nominal = np.array(template.nominal)
    magnitude = np.abs(nominal)  # so that more events are a rise in a negative bin too
    to_percent = 100 / np.where(magnitude > 0, magnitude, np.nan)
    is_full = magnitude > magnitude.mean()
    size = 1.6 if len(nominal) > MANY_BINS else 3.5

    noise = np.nan_to_num(template.noise * to_percent)
    artists: list[Any] = [area(edges, -noise, noise, facecolor="#e4e4e4", linewidth=0, label="MC error")]
    must_show = []
    for side, color, raw_yields, fitted_yields in (
        ("Up", UP, template.raw_up, template.up),
        ("Down", DOWN, template.raw_down, template.down),
    ):
        raw = (raw_yields - nominal) * to_percent
        fitted = (fitted_yields - nominal) * to_percent
        dots = Line2D(centres(edges), raw, color=color, marker="o", linestyle="", ms=size, mew=0, label=f"{side}, raw")
        line = steps(edges, fitted, color=color, linewidth=size / 2.8, label=f"{side}, in the fit")
        artists += [dots, line]
        # A few bins with next to no events must not decide the range, but a change in a full one must show.
        must_show.append(np.quantile(np.abs(np.nan_to_num(raw)), 0.9))
        must_show.append(np.quantile(np.abs(np.nan_to_num(fitted)), 0.98))
        must_show.append(np.abs(fitted[is_full]).max(initial=0))
    extent = max(1.25 * float(max(must_show)), LEAST_CHANGE)
    return Plot((-extent, 1.7 * extent), artists, entries=artists)


@styled
def correlations(fit: ParametersRecord, style: Style) -> Figure:
    """Draw the correlations of the signal strength and of the parameters that have the strongest with any other."""
    names = list(fit.values)
    shown = _most_correlated(fit)
    percent = 100 * np.array(fit.correlation)[np.ix_(shown, shown)]
    labels = [style.parameter(names[index], 24) for index in shown]
    size = len(shown)

    width = max(8.4, 4.4 + 0.36 * size)
    height = max(6.6, 2.9 + 0.34 * size)
    figure = new_figure(width, height)
    axes = figure.subplots()
    mesh = axes.pcolormesh(np.arange(size), np.arange(size), percent, cmap="RdBu_r", vmin=-100, vmax=100)
    figure.colorbar(mesh, pad=0.02, label="Correlation [%]")
    for (row, column), value in np.ndenumerate(percent):
        if row != column and abs(value) >= 5:
            color = "white" if abs(value) > 60 else "black"
            text = with_minus(f"{value:.0f}")
            axes.text(column, row, text, ha="center", va="center", color=color, size=10, in_layout=False)
    axes.set_xticks(range(size), labels, size="x-small", **SLANTED)
    axes.set_yticks(range(size), labels, size="x-small")
    axes.set_ylim(size - 0.5, -0.5)
    axes.tick_params(length=0, pad=6)
    style.stamp(axes, data=not fit.blind)
    return figure


def _most_correlated(fit: ParametersRecord) -> NDArray:
    """Return the indices of the parameters to show, in the order of the fit."""
    names = np.array(list(fit.values))
    off_diagonal = np.array(fit.correlation) - np.eye(len(names))
    strongest = np.abs(off_diagonal).max(axis=1)
    strongest[names == fit.poi] = np.inf  # it is always shown
    return np.sort(np.argsort(-strongest, kind="stable")[:MAX_CORRELATED])


@styled
def breakdown(result: BreakdownRecord, style: Style) -> Figure:
    """Draw the error of the signal strength, and its parts."""
    sums = [result.total, result.data_statistics, result.systematics]
    largest_first = sorted([result.mc_statistics, *result.groups], key=lambda part: -part.down - part.up)
    groups = largest_first[:MAX_GROUPS]
    parts = sums + groups
    colors = ["#555555"] * len(sums) + [UP] * len(groups)
    down = np.array([part.down for part in parts])
    up = np.array([part.up for part in parts])

    figure = new_figure(8.6, 2.2 + 0.4 * len(parts))
    axes = figure.subplots()
    axes.barh(range(len(parts)), down + up, height=0.62, left=-down, color=colors)
    axes.axvline(0, color="black", linewidth=0.8)
    name_rows(axes, [style.parameter(part.name, 24) for part in parts], size="small")
    reach = 1.1 * max(down.max(), up.max())
    axes.set(xlabel=f"Uncertainty of {style.title(result.symbol)}", xlim=(-reach, reach))
    style.stamp(axes, data=not result.blind)
    return figure


@styled
def injection(result: InjectionRecord, style: Style) -> Figure:
    """Draw the fitted signal strength against the injected one."""
    figure = new_figure(7.4, 5.8)
    axes = figure.subplots()
    points = result.injections
    injected = np.array([point.injected for point in points])
    gap = 0.015 * (np.ptp(injected) or 1)  # the Asimov data stand to the left, and the toys to the right

    fitted = [point.fitted for point in points]
    down = [point.fitted - point.low for point in points]
    up = [point.high - point.fitted for point in points]
    asimov = axes.errorbar(injected - gap, fitted, [down, up], fmt="o", color="black", label="Asimov data, 68%")

    x = injected + gap
    low, median, high = np.transpose([point.toy_quantiles for point in points])
    median_errors = [point.median_error for point in points]
    spread = axes.vlines(x, low, high, color=UP, alpha=0.35, linewidth=6, label="Toys, μ ≥ 0: 68%")
    medians = axes.errorbar(x, median, median_errors, fmt="s", ms=4, color=UP, capsize=5, label="Toys' median")

    axes.axline((0, 0), slope=1, color="grey", linestyle=":")
    axes.set(xlabel="Injected μ", ylabel="Fitted μ")
    top_legend(axes, [asimov, spread, medians])
    style.stamp(axes)
    return figure
