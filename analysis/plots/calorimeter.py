"""Figures of the pile-up study."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from analysis.calorimeter.hits import Hits
from analysis.calorimeter.study import PileupPoint
from analysis.plots.style import COLORS, new_figure, styled


class AlgorithmLook(NamedTuple):
    name: str
    color: str
    marker: str


LOOKS = {"dbscan": AlgorithmLook("DBSCAN", COLORS[0], "o"), "cone": AlgorithmLook("Cone", COLORS[7], "s")}
QUANTITIES = {"width": "Cluster width [cm]", "length": "Shower length [layers]", "response": "Energy response"}
CLUSTER_COLORS = [COLORS[index] for index in (0, 1, 3, 4, 5, 7, 9, 10)]
NOISE_COLOR = "#cccccc"


@styled
def shapes_against_pileup(points: Sequence[PileupPoint]) -> Figure:
    """Draw the mean of each quantity against the pile-up. The bands are the standard deviation among photons."""
    figure = new_figure(13, 4.4)
    for axes, (quantity, label) in zip(figure.subplots(1, 3), QUANTITIES.items(), strict=True):
        for algorithm, look in LOOKS.items():
            rows = []
            for point in points:
                measured = getattr(point, quantity)
                if point.algorithm == algorithm and measured.mean is not None:
                    rows.append((point.pileup, measured.mean, measured.error, measured.spread))
            pileup, mean, error, spread = np.reshape(rows, (-1, 4)).T
            axes.fill_between(pileup, mean - spread, mean + spread, color=look.color, alpha=0.18, linewidth=0)
            axes.errorbar(pileup, mean, error, color=look.color, marker=look.marker, label=look.name)
        axes.set(xlabel="Pile-up collisions", ylabel=label)
    figure.axes[0].legend(loc="upper left", title="Mean ± standard deviation", title_fontsize="small", alignment="left")
    return figure


@styled
def shape_distributions(points: Sequence[PileupPoint]) -> Figure:
    """Draw the histogram of each quantity at the lowest and at the highest pile-up."""
    pileups = [point.pileup for point in points]
    dashes = {min(pileups): "--", max(pileups): "-"}
    shown = [point for point in points if point.pileup in dashes]

    figure = new_figure(13, 4.8)
    for axes, (quantity, label) in zip(figure.subplots(1, 3), QUANTITIES.items(), strict=True):
        samples = [getattr(point, quantity).values for point in shown]
        edges = np.histogram_bin_edges(np.concatenate(samples), 25)
        for point, values in zip(shown, samples, strict=True):
            look = LOOKS[point.algorithm]
            counts, _ = np.histogram(values, edges)
            text = f"{look.name}, pile-up {point.pileup}"
            axes.stairs(counts, edges, color=look.color, linestyle=dashes[point.pileup], linewidth=1.8, label=text)
        axes.set(xlabel=label, ylabel="Photons")
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=4)
    return figure


@styled
def event_display(hits: Hits, labels: Mapping[str, np.ndarray], title: str = "") -> Figure:
    """Draw one event in the projected plane. `labels` gives for each algorithm the cluster of every hit."""
    figure = new_figure(6 * len(labels), 6.2)
    panels = figure.subplots(1, len(labels), squeeze=False)[0]
    for axes, algorithm in zip(panels, labels, strict=True):
        _draw_towers(axes, hits, labels[algorithm])
        axes.set(xlabel="x [cm]", ylabel="y [cm]", aspect="equal")
        axes.set_title(LOOKS[algorithm].name, loc="left")
        axes.set_title(title, loc="right")
    return figure


def _draw_towers(axes: Axes, hits: Hits, cluster_of_hit: np.ndarray) -> None:
    """Draw a square for the hits of one cluster at one place, whose area grows with their energy."""
    places = np.column_stack([cluster_of_hit, hits.x, hits.y])
    towers, tower_of_hit = np.unique(places, axis=0, return_inverse=True)
    cluster, x, y = towers.T
    energy = np.bincount(tower_of_hit, hits.energy)
    area = 45 * (energy / energy.max(initial=1e-300)) ** 0.3

    palette = to_rgba_array([*CLUSTER_COLORS, NOISE_COLOR])
    is_noise = cluster < 0
    color_index = np.where(is_noise, -1, cluster % len(CLUSTER_COLORS)).astype(int)
    axes.scatter(x, y, area, palette[color_index], marker="s", linewidths=0, rasterized=True)
