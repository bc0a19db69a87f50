"""Checks of the classifier: overtraining, the folds, and the features."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from analysis.classifiers.checks import ClassifierChecks
from analysis.plots.classifier import BACKGROUND, SIGNAL, draw_responses, share_axes
from analysis.plots.stacking import steps
from analysis.plots.style import Style, new_figure, styled

MAX_FEATURES = 25
SCORE = "Signal score"


@styled
def train_against_test(checks: ClassifierChecks, style: Style) -> Figure:
    """All events, scored by a model that was trained on them and by the one that was not."""
    figure = new_figure(7.4, 5.6)
    axes = figure.subplots()
    draw_responses(axes, checks)
    axes.set_xlabel(SCORE)
    style.stamp(axes)
    return figure


@styled
def folds(checks: ClassifierChecks, style: Style) -> Figure:
    """Each fold's events under its own model, over the band of the MC error that one fold has."""
    figure = new_figure(7.4, 5.6)
    axes, edges = figure.subplots(), np.array(checks.edges)
    handles: list[Any] = []
    for name, color, whole in (
        ("signal", SIGNAL, checks.test_signal),
        ("background", BACKGROUND, checks.test_background),
    ):
        error = np.array(whole.errors) * np.sqrt(len(checks.folds) - 1)  # of a fold's distance from the mean of all
        look: Any = {"fill": True, "color": color, "alpha": 0.25, "label": "All folds ± MC error"}
        band = axes.stairs(whole.values + error, edges, baseline=whole.values - error, **look)
        for fold in checks.folds:
            values = np.array(getattr(fold, name).values)
            line = axes.add_line(
                steps(edges, values, color=color, linewidth=1, label=f"{name.capitalize()}, each fold")
            )
        handles += [line, band]
    share_axes(axes, checks, handles)
    axes.set_xlabel(SCORE)
    style.stamp(axes)
    return figure


@styled
def importance(checks: ClassifierChecks, style: Style) -> Figure:
    """The features whose shuffling costs the most."""
    names = list(checks.importance)[:MAX_FEATURES]
    figure = new_figure(9, 1.9 + 0.27 * len(names))
    axes = figure.subplots()
    axes.barh(range(len(names)), [checks.importance[name] for name in names], 0.7)
    axes.set_yticks(range(len(names)), [style.title(name, 34) for name in names], size="x-small")
    axes.set(xlabel="Loss of ROC area when shuffled", ylim=(len(names) - 0.4, -0.6))
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=5)
    style.stamp(axes)
    return figure
