"""The results of the fit, other than the limit."""
# ruff: noqa: RUF001

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import chdtri, gammaln, ndtr

from analysis.plots.parts import top_legend, with_minus
from analysis.plots.style import Style, log_ticks, new_figure, shorten, styled
from analysis.records.fit import BestFitRecord, FitRecord, GoodnessOfFitRecord, ImpactsRecord, SignificanceRecord
from analysis.support.text import counted

MAX_IMPACTS = 20
MAX_DRAWN_Q = 10
UP, DOWN = "#3f90da", "#e76300"
MAX_DRAWN_SIGMA = 30  # beyond this a p-value is too small for a float


def _data_name(result: FitRecord) -> str:
    return "Asimov data" if result.blind else "Observed"


def _level(axes: Axes, y: float, name: str) -> None:
    axes.axhline(y, color="grey", linestyle=":", linewidth=1.2)
    axes.text(1.01, y, name, transform=axes.get_yaxis_transform(), va="center", size="small", color="#555555")


@styled
def likelihood_scan(fit: BestFitRecord, style: Style) -> Figure:
    """The profile likelihood of the signal strength, with its 68% interval."""
    figure = new_figure()
    axes = figure.subplots()
    mu, q = np.array([fit.scan_mu, fit.scan_q])[:, np.less(fit.scan_q, MAX_DRAWN_Q)]
    best = f"{_data_name(fit)}: μ = {round(fit.mu, 4):z.3g}"
    _level(axes, 1, "68%")
    _level(axes, 3.84, "95%")
    handles: list[Any] = axes.plot(mu, q, color="black", linewidth=2.2, label=with_minus(best))
    interval = f"68%: {fit.low:.3g} to {fit.high:.3g}{' (at a boundary)' if fit.at_boundary else ''}"
    span = [fit.low, fit.high]
    handles.append(axes.fill_between(span, 0, 1, color=UP, alpha=0.25, linewidth=0, label=with_minus(interval)))
    axes.set(xlabel="Signal strength μ", ylabel="−2 Δ ln L", xlim=(mu[0], mu[-1]), ylim=(0, max(4.5, q.max())))
    top_legend(axes, handles)
    style.stamp(axes, data=not fit.blind)
    return figure


@styled
def impacts(result: ImpactsRecord, style: Style) -> Figure:
    """The parameters that move μ most: their pulls on the left, and their impacts on the right."""
    parameters = result.parameters[:MAX_IMPACTS]
    figure = new_figure(10, 2.6 + 0.38 * len(parameters))
    pulls, shifts = figure.subplots(1, 2, sharey=True, width_ratios=[5, 4])
    y, constrained = np.arange(len(parameters)), np.array([each.constrained for each in parameters])

    pulls.axvspan(-1, 1, color="#e8e8e8", linewidth=0)
    pulls.axvline(0, color="grey", linewidth=0.8)
    value, error = np.array([(each.value, each.error) for each in parameters])[constrained].T
    handles: list[Any] = [pulls.errorbar(value, y[constrained], xerr=error, fmt="o", color="black", label="Pull")]
    for row in y[~constrained]:
        text = f"free: {parameters[row].value:.3g} ± {parameters[row].error:.2g}"
        pulls.text(0, row, text, ha="center", va="center", size="x-small", bbox={"color": "#e8e8e8", "pad": 1})
    reach = 1.1 * (abs(value) + error).max(initial=2)
    pulls.set(xlim=(-reach, reach), ylim=(len(y) - 0.4, -0.6))
    pulls.set_xlabel("(θ − θ₀) / Δθ, Asimov data" if result.blind else "(θ − θ₀) / Δθ")
    pulls.set_yticks(y, [shorten(each.name, 30) for each in parameters])

    for stage, name in (("postfit", "post-fit"), ("prefit", "pre-fit")):
        for side, sign, color, offset in (("up", "+", UP, -0.19), ("down", "−", DOWN, 0.19)):
            look: Any = {"color": color} if stage == "postfit" else {"fill": False, "edgecolor": color}
            widths = [getattr(each, f"{stage}_{side}") for each in parameters]
            handles.append(shifts.barh(y + offset, widths, 0.34, label=f"{sign}1σ {name}", **look))
    shifts.axvline(0, color="grey", linewidth=0.8)
    reach = 1.1 * max(map(abs, shifts.get_xlim()))
    shifts.set(xlim=(-reach, reach), xlabel="Impact on μ")
    shifts.xaxis.set_major_locator(MaxNLocator(4, symmetric=True, prune="both"))
    for axes in (pulls, shifts):
        axes.tick_params(axis="y", length=0)
    figure.legend(handles=handles, loc="outside lower center", ncols=5, columnspacing=1)
    style.stamp(pulls, shifts, data=not result.blind)
    return figure


@styled
def significance(result: SignificanceRecord, style: Style) -> Figure:
    """The significances on the curve that turns them into p-values."""
    figure = new_figure()
    axes = figure.subplots()
    given = [("Expected for μ = 1", result.expected, "white"), ("Observed", result.observed, "black")]
    marks = [(name, value, face) for name, value, face in given if value is not None]
    z = np.linspace(0, min(max(5.5, *(1.1 * value for _, value, _ in marks)), MAX_DRAWN_SIGMA), 100)
    axes.plot(z, ndtr(-z), color=UP)
    for level in (3, 5):
        _level(axes, ndtr(-level), f"{level}σ")
    look: Any = {"marker": "o", "linestyle": "", "ms": 11, "mec": "black", "mew": 1.6, "clip_on": False, "zorder": 3}
    handles = [
        axes.plot(x, ndtr(-x), mfc=face, label=f"{name}: {value:.2f}σ", **look)[0]
        for name, value, face in marks
        for x in [min(value, MAX_DRAWN_SIGMA)]
    ]
    axes.set(yscale="log", xlim=(0, z[-1]), ylim=(ndtr(-z[-1]), 1))
    if result.local:
        axes.set(xlabel="Local significance [σ]", ylabel="Local p-value of the background alone")
    else:
        axes.set(xlabel="Discovery significance [σ]", ylabel="p-value of the background alone")
    log_ticks(axes.yaxis)
    top_legend(axes, handles)
    axes.set_yticks([tick for tick in axes.get_yticks() if ndtr(-z[-1]) <= tick <= 1])
    style.stamp(axes, data=not result.blind)
    return figure


@styled
def goodness_of_fit(result: GoodnessOfFitRecord, style: Style) -> Figure:
    """The test statistic within the χ² distribution that it should follow. Needs a degree of freedom."""
    figure = new_figure()
    axes = figure.subplots()
    degrees, statistic = result.degrees_of_freedom, result.statistic
    low, high = chdtri(degrees, [0.9999 if degrees > 1 else 0.8, 1e-4])  # with one degree it diverges at zero
    x = np.union1d(np.linspace(low, high, 200), [max(statistic, low)])
    density = np.exp((degrees / 2 - 1) * np.log(x / 2) - x / 2 - gammaln(degrees / 2) - math.log(2))
    handles: list[Any] = axes.plot(x, density, color=UP, label=f"χ², {counted(degrees, 'degree')} of freedom")
    axes.fill_between(x, 0, density, where=x >= statistic, color=UP, alpha=0.25, linewidth=0)
    label = f"{_data_name(result)}: {statistic:.1f}, p = {result.p_value:.2g}"
    handles += axes.plot([statistic] * 2, [0, density.max()], color="black", linewidth=2.5, label=label)
    axes.set(xlabel="−2 ln (L / L of the saturated model)", ylabel="Probability density", ylim=(0, None))
    top_legend(axes, handles, columns=1)
    style.stamp(axes, data=not result.blind)
    return figure
