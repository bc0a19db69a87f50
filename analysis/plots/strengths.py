"""The contours of two signal strengths."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from analysis.inference import PairScan
from analysis.plots.parts import top_legend, with_minus
from analysis.plots.style import SIGNAL_COLORS, Style, new_figure, shorten, styled

CONTOURS: dict[float, tuple[str, Any]] = {0.6827: ("68% CL", "-"), 0.95: ("95% CL", "--")}


@styled
def strength_contours(pair: PairScan, style: Style, data: bool = False) -> Figure:
    """Draw the regions in which -2 ln(likelihood ratio) stays below the quantiles of chi-squared with two degrees."""
    figure = new_figure(7.5, 6.8)
    axes = figure.subplots()
    q = np.ma.masked_invalid(np.array(pair.q, float).T)
    handles: list[Any] = []
    for probability, (label, dashes) in CONTOURS.items():
        quantile = -2 * np.log1p(-probability)
        axes.contour(pair.x, pair.y, q, [quantile], colors="black", linestyles=dashes)
        handles.append(Line2D([], [], color="black", linestyle=dashes, label=label))
    best = with_minus(f"Best fit, correlation {pair.correlation:+.2f}")
    handles += axes.plot(pair.first.value, pair.second.value, "+", color="black", ms=16, mew=2, label=best, zorder=4)
    handles += axes.plot(1, 1, "D", color=SIGNAL_COLORS[0], ms=8, label="Prediction")
    axes.set(xlabel=_symbol(pair.first.name), ylabel=_symbol(pair.second.name))
    top_legend(axes, handles)
    style.stamp(axes, data=data)
    return figure


def _symbol(name: str) -> str:
    return f"μ({shorten(name.removeprefix('mu_'))})"
