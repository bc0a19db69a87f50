"""The exclusion contour of a scan over two parameters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path

from analysis.plots.limits import INNER, OUTER, band_keys
from analysis.plots.parts import side_legend
from analysis.plots.style import Style, log_ticks, new_figure, shorten, styled
from analysis.records.hypotheses import HypothesisScan, Outline, Plane
from analysis.records.scan import MEDIAN

WIDE = 30  # a parameter whose values differ by more than this factor gets a logarithmic axis
PIECES = 12  # of a straight step, which a logarithmic axis bends


@styled
def exclusion_contour(scan: HypothesisScan, plane: Plane, style: Style) -> Figure:
    """Draw the expected contour with its bands, the observed one, and the points on which they rest."""
    figure = new_figure(7.5, 6.5)
    axes = figure.subplots()
    # Each area lies within the one before it, so what is left to see of them are the bands.
    for band, color in (0, OUTER), (1, INNER), (3, OUTER), (4, "white"):
        _draw_area(axes, plane.expected[band], facecolor=color, linewidth=0)

    handles: list[Any] = []
    hatched: dict[str, Any] = {"fill": False, "edgecolor": "black", "hatch": "/", "hatch_linewidth": 0.5}
    dashed: dict[str, Any] = {"fill": False, "edgecolor": "black", "linestyle": "--", "linewidth": 1.8}
    if plane.observed is None:
        dashed |= hatched
    else:
        _draw_area(axes, plane.observed, linewidth=2.4, **hatched)
        handles.append(Patch(label="Observed", linewidth=2.4, **hatched))
    _draw_area(axes, plane.expected[MEDIAN], **dashed)
    handles += [Patch(label="Median expected", **dashed), *band_keys(), *_draw_points(axes, scan)]

    places = np.array([point.at for point in scan.points])
    for axis, set_scale, values in zip(
        (axes.xaxis, axes.yaxis), (axes.set_xscale, axes.set_yscale), places.T, strict=True
    ):
        if 0 < WIDE * values.min() < values.max():
            set_scale("log")
            log_ticks(axis)
    axes.set(xlabel=shorten(plane.x.label, 50), ylabel=shorten(plane.y.label, 50))
    side_legend(figure, handles, title=f"Excluded at {100 * scan.confidence_level:g}% CL")
    style.stamp(axes, data=plane.observed is not None)
    return figure


def _draw_area(axes: Axes, outlines: Sequence[Outline], **look: Any) -> None:
    if outlines:
        paths = [Path(outline, closed=True).interpolated(PIECES) for outline in outlines]
        axes.add_patch(PathPatch(Path.make_compound_path(*paths), **look))


def _draw_points(axes: Axes, scan: HypothesisScan) -> list[Any]:
    """Draw the hypotheses, filled if they are excluded, and return the entries of the legend."""
    excluded_names = (scan.observed or scan.expected).points
    places = np.array([point.at for point in scan.points])
    is_excluded = np.array([point.name in excluded_names for point in scan.points])
    look: dict[str, Any] = {"color": "black", "ms": 6, "zorder": 3}
    handles = axes.plot(*places[is_excluded].T, "o", label="Excluded point", **look)
    return handles + axes.plot(*places[~is_excluded].T, "o", label="Other point", markerfacecolor="white", **look)
