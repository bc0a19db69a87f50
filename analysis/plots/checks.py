"""Checks of the classifier: overtraining, the folds, and the features."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis.classifiers import Response
from analysis.classifiers.checks import ClassifierChecks
from analysis.plots.classifier import BACKGROUND, SIGNAL, draw_responses, share_axes
from analysis.plots.parts import name_rows
from analysis.plots.stacking import steps
from analysis.plots.style import Style, new_figure, styled

MAX_FEATURES = 25
SCORE = "Signal score"


@styled
def train_against_test(checks: ClassifierChecks, style: Style) -> Figure:
    """Draw the scores of all events, given by a model that was trained on them and by the one that was not."""
    figure = new_figure(7.4, 5.6)
    axes = figure.subplots()
    draw_responses(axes, checks)
    axes.set_xlabel(SCORE)
    style.stamp(axes)
    return figure


@styled
def folds(checks: ClassifierChecks, style: Style) -> Figure:
    """Draw the scores of each fold's events under its own model, over the band of the MC error that one fold has."""
    figure = new_figure(7.4, 5.6)
    axes = figure.subplots()
    edges = np.array(checks.edges)
    signals = [fold.signal for fold in checks.folds]
    backgrounds = [fold.background for fold in checks.folds]
    handles = _draw_folds(axes, edges, signals, checks.test_signal, "Signal", SIGNAL)
    handles += _draw_folds(axes, edges, backgrounds, checks.test_background, "Background", BACKGROUND)
    share_axes(axes, checks, handles)
    axes.set_xlabel(SCORE)
    style.stamp(axes)
    return figure


def _draw_folds(
    axes: Axes, edges: np.ndarray, by_fold: list[Response], whole: Response, name: str, color: str
) -> list[Artist]:
    """Draw a line for each fold over the band around all of them, and return the entries of the legend."""
    error = np.array(whole.errors) * np.sqrt(len(by_fold) - 1)  # of a fold's distance from the mean of all
    low = whole.values - error
    high = whole.values + error
    band = axes.stairs(high, edges, baseline=low, fill=True, color=color, alpha=0.25, label="All folds ± MC error")
    for response in by_fold:
        line = steps(edges, np.array(response.values), color=color, linewidth=1, label=f"{name}, each fold")
        axes.add_line(line)
    return [line, band]


@styled
def importance(checks: ClassifierChecks, style: Style) -> Figure:
    """Draw the features whose shuffling costs the most."""
    names = list(checks.importance)[:MAX_FEATURES]
    figure = new_figure(9, 1.9 + 0.27 * len(names))
    axes = figure.subplots()
    losses = [checks.importance[name] for name in names]
    labels = [style.title(name, 34) for name in names]
    axes.barh(range(len(names)), losses, height=0.7)
    name_rows(axes, labels, size="x-small")
    axes.set_xlabel("Loss of ROC area when shuffled")
    axes.locator_params(axis="x", nbins=5)
    style.stamp(axes)
    return figure
