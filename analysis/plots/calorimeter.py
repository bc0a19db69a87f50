"""Figures of the pile-up study."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from analysis.calorimeter.hits import Hits
from analysis.calorimeter.study import PileupPoint
from analysis.plots.style import COLORS, new_figure, styled

LOOKS = {"dbscan": ("DBSCAN", COLORS[0], "o"), "cone": ("Cone", COLORS[7], "s")}
QUANTITIES = {"width": "Cluster width [cm]", "length": "Shower length [layers]", "response": "Energy response"}
CLUSTER_COLORS = [COLORS[index] for index in (0, 1, 3, 4, 5, 7, 9, 10)]
NOISE_COLOR = "#cccccc"


@styled
def shapes_against_pileup(points: Sequence[PileupPoint]) -> Figure:
    """Means with their errors; the bands are the standard deviation among photons."""
    figure = new_figure(13, 4.4)
    for axes, (quantity, label) in zip(figure.subplots(1, 3), QUANTITIES.items(), strict=True):
        for algorithm, (name, color, marker) in LOOKS.items():
            rows = [
                (point.pileup, each.mean, each.error, each.spread)
                for point in points
                if point.algorithm == algorithm and (each := getattr(point, quantity)).mean is not None
            ]
            pileup, mean, error, spread = np.reshape(rows, (-1, 4)).T
            axes.fill_between(pileup, mean - spread, mean + spread, color=color, alpha=0.18, linewidth=0)
            axes.errorbar(pileup, mean, error, color=color, marker=marker, label=name)
        axes.set(xlabel="Pile-up collisions", ylabel=label)
    figure.axes[0].legend(loc="upper left", title="Mean ± standard deviation", title_fontsize="small", alignment="left")
    return figure


@styled
def shape_distributions(points: Sequence[PileupPoint]) -> Figure:
    """At the lowest and at the highest pile-up."""
    levels = sorted({point.pileup for point in points})
    lines = {levels[0]: "--", levels[-1]: "-"}
    shown = [point for point in points if point.pileup in lines]
    figure = new_figure(13, 4.8)
    for axes, (quantity, label) in zip(figure.subplots(1, 3), QUANTITIES.items(), strict=True):
        samples = [getattr(point, quantity).values for point in shown]
        edges = np.histogram_bin_edges(np.concatenate(samples), 25)
        for point, values in zip(shown, samples, strict=True):
            name, color, _ = LOOKS[point.algorithm]
            counts, text = np.histogram(values, edges)[0], f"{name}, pile-up {point.pileup}"
            axes.stairs(counts, edges, color=color, linestyle=lines[point.pileup], linewidth=1.8, label=text)
        axes.set(xlabel=label, ylabel="Photons")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


@styled
def event_display(hits: Hits, labels: Mapping[str, np.ndarray], title: str = "") -> Figure:
    """One event in the projected plane, for each algorithm. Area follows energy; grey hits are in no cluster."""
    figure = new_figure(6 * len(labels), 6.2)
    palette = to_rgba_array([*CLUSTER_COLORS, NOISE_COLOR])
    for axes, (algorithm, label) in zip(figure.subplots(1, len(labels), squeeze=False)[0], labels.items(), strict=True):
        towers, tower_of = np.unique(np.column_stack([label, hits.x, hits.y]), axis=0, return_inverse=True)
        energy = np.bincount(tower_of, hits.energy)
        cluster, x, y = towers.T
        color = palette[np.where(cluster < 0, -1, cluster % len(CLUSTER_COLORS)).astype(int)]
        area = 45 * (energy / energy.max(initial=1e-300)) ** 0.3
        axes.scatter(x, y, area, color, marker="s", linewidths=0, rasterized=True)
        axes.set(xlabel="x [cm]", ylabel="y [cm]", aspect="equal")
        axes.set_title(LOOKS[algorithm][0], loc="left")
        axes.set_title(title, loc="right")
    return figure
