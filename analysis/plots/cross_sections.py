"""A differential cross section: the spectrum, the response matrix and the correlations."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from analysis.plots.labels import is_tex, split_unit
from analysis.plots.parts import SLANTED, top_legend, with_minus
from analysis.plots.style import MAX_TITLE, SIGNAL_COLORS, Style, log_ticks, new_figure, shorten, styled
from analysis.records.cross_sections import CrossSectionBin, CrossSectionsRecord, Spectrum

STEEP = 30  # a spectrum whose bins differ by more than this factor gets a logarithmic axis
MOST_WITH_NUMBERS = 12  # bins, in the correlation matrix


def bin_label(truth_bin: CrossSectionBin) -> str:
    """Return a bin's edges as text, such as "75 to 150" or "≥ 250"."""
    low, high = truth_bin.low, truth_bin.high
    if low is None:
        return "all" if high is None else f"< {high:g}"
    return f"≥ {low:g}" if high is None else f"{low:g} to {high:g}"


@styled
def spectrum_figure(process: str, spectrum: Spectrum, style: Style, data: bool) -> Figure:
    """Draw the measured cross sections with their 68% intervals over the prediction, and below them the ratio.

    With finite edges they are divided by the bins' widths. Otherwise all bins are drawn equally wide.
    """
    figure = new_figure(8.0, 7.5)
    axes, ratio_axes = figure.subplots(2, sharex=True, height_ratios=[3, 1.2])
    bins = spectrum.bins
    edges = np.array([bins[0].low, *(truth_bin.high for truth_bin in bins)], float)  # None becomes NaN
    if np.isfinite(edges).all():
        _, unit = split_unit(spectrum.label)
        axes.set_ylabel(f"Cross section [pb / {shorten(unit or 'unit')}]")
    else:
        edges = np.arange(len(edges), dtype=float)
        axes.set_ylabel("Cross section [pb]")
        slanted = SLANTED if len(bins) > 5 else {}
        ratio_axes.set_xticks(edges[:-1] + 0.5, [with_minus(bin_label(truth_bin)) for truth_bin in bins], **slanted)

    widths = np.diff(edges)
    centres = edges[:-1] + widths / 2
    predicted = np.array([truth_bin.prediction for truth_bin in bins]) / widths
    measured = np.array([truth_bin.value for truth_bin in bins]) / widths
    ends = np.array([truth_bin.interval_68 for truth_bin in bins]).T / widths
    errors = np.abs(ends - measured)

    points: dict[str, Any] = {"fmt": "o", "color": "black", "ms": 7, "zorder": 3}
    red = SIGNAL_COLORS[0]
    label = "Data" if data else "Expected"
    handles = [
        axes.errorbar(centres, measured, errors, label=f"{label}, 68% CL", **points),
        axes.stairs(predicted, edges, baseline=None, color=red, linewidth=2.2, label=f"{shorten(process)} prediction"),
    ]
    if predicted.max() > STEEP * predicted.min() and measured.min() > 0:
        axes.set_yscale("log")
        log_ticks(axes.yaxis)
    else:
        axes.set_ylim(bottom=min(0.0, 1.1 * ends.min()))
    top_legend(axes, handles)

    ratio_axes.axhline(1, color=red)
    ratio_axes.errorbar(centres, measured / predicted, errors / predicted, **points)
    ratio_axes.margins(y=0.2)
    ratio_axes.set(xlim=(edges[0], edges[-1]), xlabel=_title(spectrum, style), ylabel="Ratio")
    figure.align_ylabels()
    style.stamp(axes, data=data)
    return figure


@styled
def response_figure(spectrum: Spectrum, style: Style) -> Figure:
    """Draw the probability that an event of each truth bin is selected into each bin of the fit.

    The bins of all channels are sorted by the mean truth bin of their events, since learned bins have no order.
    """
    response = np.hstack(list(spectrum.response.values()))  # (truth bins, bins of the fit)
    predictions = np.array([truth_bin.prediction for truth_bin in spectrum.bins])
    yields = np.abs(response) * predictions[:, None]
    has_signal = yields.any(axis=0)
    mean_truth_bin = np.arange(len(yields)) @ yields[:, has_signal] / yields[:, has_signal].sum(axis=0)
    percent = 100 * response[:, has_signal][:, np.argsort(mean_truth_bin, kind="stable")]

    figure = new_figure(9.5, max(5.0, 1.5 + 0.4 * len(percent)))
    axes = figure.subplots()
    n_truth_bins, n_bins = percent.shape
    mesh = axes.pcolormesh(np.arange(n_bins + 1), np.arange(n_truth_bins + 1) - 0.5, percent, cmap="Blues")
    figure.colorbar(mesh, pad=0.02, label="Probability [%]")
    axes.set_yticks(range(n_truth_bins), [with_minus(bin_label(truth_bin)) for truth_bin in spectrum.bins])
    axes.set(xlabel="Bins of the fit, sorted by their mean truth bin", ylabel=_title(spectrum, style))
    axes.tick_params(axis="y", length=0, pad=6)
    style.stamp(axes)
    return figure


@styled
def correlation_figure(record: CrossSectionsRecord, style: Style) -> Figure:
    """Draw the correlations of all measured cross sections."""
    labels = []
    for process, spectrum in record.spectra.items():
        labels += [with_minus(f"{shorten(process, 12)} {bin_label(truth_bin)}") for truth_bin in spectrum.bins]
    percent: NDArray = 100 * np.array(record.correlation)
    size = len(labels)

    figure = new_figure(max(8.4, 4.4 + 0.3 * size), max(6.6, 2.9 + 0.28 * size))
    axes = figure.subplots()
    edges = np.arange(size + 1) - 0.5
    mesh = axes.pcolormesh(edges, edges, percent, cmap="RdBu_r", vmin=-100, vmax=100)
    figure.colorbar(mesh, pad=0.02, label="Correlation [%]")
    if size <= MOST_WITH_NUMBERS:
        for (row, column), value in np.ndenumerate(percent):
            color = "white" if abs(value) > 60 else "black"
            axes.text(column, row, with_minus(f"{value:z.0f}"), ha="center", va="center", color=color, size="x-small")
    axes.set_xticks(range(size), labels, size="x-small", **SLANTED)
    axes.set_yticks(range(size), labels, size="x-small")
    axes.tick_params(length=0, pad=6)
    style.stamp(axes, data=not record.blind)
    return figure


def _title(spectrum: Spectrum, style: Style) -> str:
    return spectrum.label if is_tex(style.plots, spectrum.label) else shorten(spectrum.label, MAX_TITLE)
