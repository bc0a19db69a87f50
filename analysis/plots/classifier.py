"""How the classifier was trained, and how well it separates the processes."""
# ruff: noqa: RUF001

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis.classifiers.checks import ClassifierChecks
from analysis.plots.parts import SLANTED, integer_ticks, side_legend, top_legend
from analysis.plots.stacking import centres
from analysis.plots.style import Style, log_ticks, new_figure, shorten, styled
from analysis.records.classifier import ComparedClassifier, PerformanceRecord, TrainingRecord

SIGNAL = "#e42536"
BACKGROUND = "#1f4e9e"
TRAINING = "#1f4e9e"
VALIDATION = "#e76300"
SMALL_MATRIX = 12  # classes


@styled
def training_curves(training: TrainingRecord, style: Style) -> Figure:
    """Draw the loss of a network or of boosted trees, with a line for each fold."""
    figure = new_figure()
    axes = figure.subplots()
    for fold in training.losses:
        steps = np.arange(len(fold.train_loss)) + 1
        best_loss = fold.validation_loss[fold.best_step]
        handles = axes.plot(steps, fold.train_loss, color=TRAINING, linewidth=1.2, label="Training")
        handles += axes.plot(steps, fold.validation_loss, color=VALIDATION, linewidth=1.2, label="Validation")
        handles += axes.plot(fold.best_step + 1, best_loss, "o", color="black", label="Model kept", zorder=3)
    axes.set(xlabel="Epoch" if training.kind == "dnn" else "Boosting round", ylabel="Cross-entropy loss")
    integer_ticks(axes)
    top_legend(axes, handles, columns=3)
    style.stamp(axes)
    return figure


@styled
def svm_search(training: TrainingRecord, style: Style) -> Figure:
    """Draw the first fold's grid points, coloured by the search's objective, and each fold's choice."""
    figure = new_figure(8.4, 6)
    axes = figure.subplots()
    first, *others = training.searches
    dots = axes.scatter(
        [point.gamma for point in first.points],
        [point.C for point in first.points],
        s=[330 / 2**point.stage for point in first.points],
        c=[point.objective for point in first.points],
        marker="s",
        cmap="viridis",
        linewidths=0,
    )
    colorbar = figure.colorbar(dots, pad=0.02)
    colorbar.set_label("Test significance, less the overtraining penalty", size="small")

    handles = axes.plot(first.best.gamma, first.best.C, "o", ms=22, mfc="none", mew=2, color=SIGNAL, label="Best point")
    other_gammas = [search.best.gamma for search in others]
    other_costs = [search.best.C for search in others]
    handles += axes.plot(other_gammas, other_costs, "x", ms=8, mew=2, color=SIGNAL, label="Best of the other folds")

    axes.set(xscale="log", yscale="log", xlabel="Kernel parameter γ", ylabel="Cost C")
    axes.margins(0.08)
    log_ticks(axes.xaxis)
    log_ticks(axes.yaxis)
    top_legend(axes, handles)
    style.stamp(axes)
    return figure


@styled
def roc_curves(performance: PerformanceRecord, style: Style) -> Figure:
    """Draw the ROC curve of each class against all others, with the area under it."""
    figure = new_figure(6.2, 6)
    axes = figure.subplots()
    labels = [style.label(name) for name in performance.classes]
    colors = style.class_colors(performance.classes)
    curves = list(zip(labels, colors, performance.roc, strict=True))
    if len(performance.signal_classes) > 1:
        curves.insert(0, ("All signals", "#444444", performance.signal_roc))

    handles = []
    for name, color, roc in curves:
        if roc.auc is not None:
            label = f"{name}: {roc.auc:.3f}"
            handles += axes.plot(roc.false_positive_rate, roc.true_positive_rate, color=color, label=label)
    handles += axes.plot([0, 1], [0, 1], ":", color="grey", linewidth=1.2, label="Chance: 0.5")
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Efficiency for the other processes", ylabel="Efficiency for the class")
    side_legend(figure, handles, title="Area under the curve")
    style.stamp(axes)
    return figure


@styled
def confusion_matrix(performance: PerformanceRecord, style: Style) -> Figure:
    """Draw the percentage of each process's yield that goes to each class."""
    percent = 100 * np.array(performance.confusion)
    n_rows, n_columns = percent.shape
    width = max(8, 3 + 0.36 * n_columns)
    height = max(6.4, 2.4 + 0.34 * n_rows)
    figure = new_figure(width, height)
    axes = figure.subplots()
    mesh = axes.pcolormesh(np.arange(n_columns), np.arange(n_rows), percent, cmap="Blues", vmin=0, vmax=100)
    figure.colorbar(mesh, pad=0.02, label="Share of the process's yield [%]")

    size = "small" if max(n_rows, n_columns) <= SMALL_MATRIX else "xx-small"
    least_written = 0 if percent.size <= SMALL_MATRIX**2 else 5
    for row, column in np.argwhere(percent >= least_written):
        value = percent[row, column]
        color = "white" if value > 55 else "black"
        axes.text(column, row, f"{value:.0f}", ha="center", va="center", color=color, size=size, in_layout=False)

    labels = [style.label(name) for name in performance.classes]
    is_crowded = n_columns * max(map(len, labels)) > 42
    axes.set_xticks(range(n_columns), labels, **(SLANTED if is_crowded else {}))
    axes.set_yticks(range(n_rows), map(style.label, performance.processes))
    axes.set(xlabel="Class with the highest score", ylabel="True process", ylim=(n_rows - 0.5, -0.5))
    axes.tick_params(length=0, pad=6)
    style.stamp(axes)
    return figure


@styled
def response(row: ComparedClassifier, style: Style) -> Figure:
    """Draw the response of one compared classifier on its training events and on the others."""
    figure = new_figure(7.4, 5.6)
    axes = figure.subplots()
    draw_responses(axes, row)
    axes.set_xlabel(f"{row.kind.upper()} response, features: {shorten(row.feature_set)}")
    style.stamp(axes)
    return figure


def draw_responses(axes: Axes, scores: ComparedClassifier | ClassifierChecks) -> None:
    """Draw signal and background, the training events as areas and the test events as dots."""
    edges = np.array(scores.edges)
    x = centres(edges)
    handles: list[Any] = []
    for name, color, train, test in (
        ("Signal", SIGNAL, scores.train_signal, scores.test_signal),
        ("Background", BACKGROUND, scores.train_background, scores.test_background),
    ):
        filled = axes.stairs(train.values, edges, fill=True, color=color, alpha=0.25, label=f"{name}, training")
        dots = axes.errorbar(x, test.values, test.errors, fmt="o", ms=5, color=color, label=f"{name}, test")
        handles += [filled, dots]
    share_axes(axes, scores, handles)


def share_axes(axes: Axes, scores: ComparedClassifier | ClassifierChecks, handles: Sequence[Any]) -> None:
    """Set up axes for shares of the yield: logarithmic, since the few background events of high score matter most."""
    shares = np.concatenate([scores.test_signal.values, scores.test_background.values])
    smallest = shares[shares > 0].min(initial=0.1)
    axes.set(yscale="log", ylabel="Share of the yield / bin")
    axes.set_xlim(scores.edges[0], scores.edges[-1])
    axes.set_ylim(max(smallest / 3, 1e-5), 1)
    log_ticks(axes.yaxis)
    top_legend(axes, handles)
