"""The plot of one variable as a figure, and as histograms of the library `hist`."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from analysis.config import Analysis
from analysis.config.regions import INCLUSIVE
from analysis.plots.parts import joined
from analysis.plots.stacks import distribution
from analysis.plots.style import render, style_of
from analysis.records.distributions import VariableRecord

if TYPE_CHECKING:
    import hist

BAND = "MC stat. and rates"


class VariablePlot(NamedTuple):
    """One variable in one region.

    Attributes:
        simulation: The histogram of each process, with the variances of its simulated events.
        data: That of the collisions, with NaN in a blinded bin; None in an analysis without any.
        figure: Both, with the uncertainty of the prediction.
    """

    simulation: dict[str, "hist.Hist"]
    data: "hist.Hist | None"
    figure: Figure


def figure_files(config: Analysis, plot: VariableRecord, log: bool) -> dict[str, bytes]:
    """Return the figure in each format, by the suffix of its file. `log` asks for a logarithmic axis of events."""
    return render(_figure(config, plot, log))


def as_histograms(config: Analysis, plot: VariableRecord, log: bool) -> VariablePlot:
    """Return the plot as `hist` objects, together with its figure."""
    import hist

    shown = plot.distribution
    axis = hist.axis.Variable(shown.edges, name="variable", label=shown.name, flow=False)
    simulation = {}
    for process, yields in shown.before.yields.items():
        simulation[process] = hist.Hist(axis, storage=hist.storage.Weight(), name=process)
        simulation[process][...] = np.column_stack([yields, plot.variances[process]])
    data: hist.Hist | None = None
    if shown.data is not None:
        data = hist.Hist(axis, name="data", data=np.array(shown.data, float))  # None becomes NaN
    return VariablePlot(simulation, data, _figure(config, plot, log))


def _figure(config: Analysis, plot: VariableRecord, log: bool) -> Figure:
    style = style_of(config)
    if plot.era:
        style = style.in_era(plot.era)
    region = "" if plot.region == INCLUSIVE else style.title(plot.region)
    return distribution(plot.distribution, style, joined(region, plot.era), log=log or None, band=BAND)
