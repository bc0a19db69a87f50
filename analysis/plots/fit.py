"""The results of the fit, other than the limit."""
# ruff: noqa: RUF001

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import chdtri, gammaln, ndtr

from analysis.inference import Impact
from analysis.plots.parts import name_rows, top_legend, with_minus
from analysis.plots.style import Style, log_ticks, new_figure, styled
from analysis.records.fit import BestFitRecord, FitRecord, GoodnessOfFitRecord, ImpactsRecord, SignificanceRecord
from analysis.records.regions import FittedParameter
from analysis.support.text import counted

MAX_IMPACTS = 20
MAX_PULLS = 25
MAX_DRAWN_Q = 10
UP = "#3f90da"
DOWN = "#e76300"
ONE_SIGMA_COLOR = "#e8e8e8"
MAX_DRAWN_SIGMA = 30  # beyond this a p-value is too small for a float


def _data_name(result: FitRecord) -> str:
    return "Asimov data" if result.blind else "Observed"


def _level(axes: Axes, y: float, name: str) -> None:
    """Draw a dotted line across the axes, with its name on the right."""
    axes.axhline(y, color="grey", linestyle=":", linewidth=1.2)
    axes.text(1.01, y, name, transform=axes.get_yaxis_transform(), va="center", size="small", color="#555555")


@styled
def likelihood_scan(fit: BestFitRecord, style: Style) -> Figure:
    """Draw the profile likelihood of the signal strength, with its 68% interval."""
    figure = new_figure()
    axes = figure.subplots()
    is_drawn = np.less(fit.scan_q, MAX_DRAWN_Q)
    mu = np.array(fit.scan_mu)[is_drawn]
    q = np.array(fit.scan_q)[is_drawn]
    # The quantiles of chi-squared with one degree of freedom.
    _level(axes, 1, "68%")
    _level(axes, 3.84, "95%")

    best = f"{_data_name(fit)}: μ = {round(fit.mu, 4):z.3g}"
    (curve,) = axes.plot(mu, q, color="black", linewidth=2.2, label=with_minus(best))
    interval = f"68%: {fit.low:.3g} to {fit.high:.3g}"
    if fit.at_boundary:
        interval += " (at a boundary)"
    band = axes.fill_between([fit.low, fit.high], 0, 1, color=UP, alpha=0.25, linewidth=0, label=with_minus(interval))

    axes.set(xlabel="Signal strength μ", ylabel="−2 Δ ln L")
    axes.set_xlim(mu[0], mu[-1])
    axes.set_ylim(0, max(4.5, q.max()))
    top_legend(axes, [curve, band])
    style.stamp(axes, data=not fit.blind)
    return figure


@styled
def impacts(result: ImpactsRecord, style: Style) -> Figure:
    """Draw the parameters that move μ most: their pulls on the left, and their impacts on the right."""
    parameters = result.ranking()[:MAX_IMPACTS]
    figure = new_figure(10, 2.6 + 0.38 * len(parameters))
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=[5, 4])
    name_rows(left, [style.parameter(parameter.name) for parameter in parameters])
    pulls = {}
    for row, impact in enumerate(parameters):
        if impact.has_pull:
            pulls[row] = FittedParameter(impact.name, impact.value, impact.error, free=not impact.constrained)
    handles = _draw_pulls(left, pulls) + _draw_impacts(right, parameters)
    right.set_xlabel(f"Impact on {style.title(result.symbol)}")
    left.set_xlabel("(θ − θ₀) / Δθ, Asimov data" if result.blind else "(θ − θ₀) / Δθ")
    figure.legend(handles=handles, loc="outside lower center", ncols=5, columnspacing=1)
    style.stamp(left, right, data=not result.blind)
    return figure


@styled
def control_pulls(parameters: Sequence[FittedParameter], style: Style) -> Figure:
    """Draw where the fit to the control regions' data has moved the first `MAX_PULLS` of these parameters."""
    parameters = parameters[:MAX_PULLS]
    figure = new_figure(9.4, 2.0 + 0.38 * max(len(parameters), 4))
    axes = figure.subplots()
    name_rows(axes, [style.parameter(parameter.name) for parameter in parameters])
    _draw_pulls(axes, dict(enumerate(parameters)))
    axes.set_xlabel("(θ − θ₀) / Δθ, control regions' data")
    style.stamp(axes, data=True)
    return figure


def _draw_pulls(axes: Axes, parameters: Mapping[int, FittedParameter]) -> list[Any]:
    """Draw each parameter in its row, and return the entries of the legend. A free one has no pull, and is written."""
    axes.axvspan(-1, 1, color=ONE_SIGMA_COLOR, linewidth=0)
    axes.axvline(0, color="grey", linewidth=0.8)
    rows = [row for row, parameter in parameters.items() if not parameter.free]
    pulls = np.array([parameters[row].value for row in rows])
    errors = np.array([parameters[row].error for row in rows])
    dots = axes.errorbar(pulls, rows, xerr=errors, fmt="o", color="black", label="Pull")
    for row, parameter in parameters.items():
        if parameter.free:
            text = f"free: {parameter.value:.3g} ± {parameter.error:.2g}"
            axes.text(0, row, text, ha="center", va="center", size="x-small", bbox={"color": ONE_SIGMA_COLOR, "pad": 1})
    reach = 1.1 * (abs(pulls) + errors).max(initial=2)
    axes.set_xlim(-reach, reach)
    return [dots]


def _draw_impacts(axes: Axes, parameters: Sequence[Impact]) -> list[Any]:
    """Draw filled bars for the impacts after the fit and open ones before it. Return the entries of the legend."""
    upper = np.arange(len(parameters)) - 0.19
    lower = np.arange(len(parameters)) + 0.19
    postfit_up = [parameter.postfit_up for parameter in parameters]
    postfit_down = [parameter.postfit_down for parameter in parameters]
    prefit_up = [parameter.prefit_up for parameter in parameters]
    prefit_down = [parameter.prefit_down for parameter in parameters]
    bars = [
        axes.barh(upper, postfit_up, height=0.34, color=UP, label="+1σ post-fit"),
        axes.barh(lower, postfit_down, height=0.34, color=DOWN, label="−1σ post-fit"),
        axes.barh(upper, prefit_up, height=0.34, fill=False, edgecolor=UP, label="+1σ pre-fit"),
        axes.barh(lower, prefit_down, height=0.34, fill=False, edgecolor=DOWN, label="−1σ pre-fit"),
    ]
    axes.axvline(0, color="grey", linewidth=0.8)
    reach = 1.1 * max(map(abs, axes.get_xlim()))
    axes.set_xlim(-reach, reach)
    axes.xaxis.set_major_locator(MaxNLocator(4, symmetric=True, prune="both"))
    axes.tick_params(axis="y", length=0)
    return bars


@styled
def significance(result: SignificanceRecord, style: Style) -> Figure:
    """Draw the significances on the curve that turns them into p-values."""
    figure = new_figure()
    axes = figure.subplots()
    marks = [("Expected for μ = 1", result.expected, "white")]
    if result.observed is not None:
        marks.append(("Observed", result.observed, "black"))
    largest = max(value for _, value, _ in marks)
    z_end = float(np.clip(1.1 * largest, 5.5, MAX_DRAWN_SIGMA))
    p_end = ndtr(-z_end)

    z = np.linspace(0, z_end, 100)
    axes.plot(z, ndtr(-z), color=UP)
    for level in (3, 5):
        _level(axes, ndtr(-level), f"{level}σ")
    handles = []
    for name, value, face in marks:
        x = min(value, MAX_DRAWN_SIGMA)
        label = f"{name}: {value:.2f}σ"
        handles += axes.plot(
            x, ndtr(-x), "o", ms=11, mfc=face, mec="black", mew=1.6, clip_on=False, zorder=3, label=label
        )

    axes.set(yscale="log", xlim=(0, z_end), ylim=(p_end, 1))
    if result.local:
        axes.set(xlabel="Local significance [σ]", ylabel="Local p-value of the background alone")
    else:
        axes.set(xlabel="Discovery significance [σ]", ylabel="p-value of the background alone")
    log_ticks(axes.yaxis)
    top_legend(axes, handles)
    axes.set_yticks([tick for tick in axes.get_yticks() if p_end <= tick <= 1])  # none beside the legend, above 1
    style.stamp(axes, data=not result.blind)
    return figure


@styled
def goodness_of_fit(result: GoodnessOfFitRecord, style: Style) -> Figure:
    """Draw the test statistic within the χ² distribution that it should follow. This needs a degree of freedom."""
    figure = new_figure()
    axes = figure.subplots()
    degrees = result.degrees_of_freedom
    statistic = result.statistic
    first_p_value = 0.9999 if degrees > 1 else 0.8  # with one degree, the density diverges at zero
    low, high = chdtri(degrees, [first_p_value, 1e-4])
    x = np.union1d(np.linspace(low, high, 200), [max(statistic, low)])
    density = _chi_square_density(x, degrees)

    handles = axes.plot(x, density, color=UP, label=f"χ², {counted(degrees, 'degree')} of freedom")
    axes.fill_between(x, 0, density, where=x >= statistic, color=UP, alpha=0.25, linewidth=0)
    label = f"{_data_name(result)}: {statistic:.1f}, p = {result.p_value:.2g}"
    handles += axes.plot([statistic, statistic], [0, density.max()], color="black", linewidth=2.5, label=label)
    axes.set(xlabel="−2 ln (L / L of the saturated model)", ylabel="Probability density", ylim=(0, None))
    top_legend(axes, handles, columns=1)
    style.stamp(axes, data=not result.blind)
    return figure


def _chi_square_density(x: np.ndarray, degrees: int) -> np.ndarray:
    """Return (x/2)^(n/2 - 1) exp(-x/2) / (2 Gamma(n/2)). scipy.stats has it too, but is slow to import."""
    half = degrees / 2
    return np.exp((half - 1) * np.log(x / 2) - x / 2 - gammaln(half) - math.log(2))
