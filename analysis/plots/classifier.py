"""How the classifier was trained, and how well it separates the processes."""
# ruff: noqa: RUF001

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis.classifiers.checks import ClassifierChecks
from analysis.plots.parts import integer_ticks, side_legend, top_legend
from analysis.plots.stacking import centres
from analysis.plots.style import Style, log_ticks, new_figure, shorten, styled
from analysis.records.classifier import ComparedClassifier, PerformanceRecord, TrainingRecord

SIGNAL, BACKGROUND = "#e42536", "#1f4e9e"
TRAINING, VALIDATION = "#1f4e9e", "#e76300"


@styled
def training_curves(training: TrainingRecord, style: Style) -> Figure:
    """The loss of a network or of boosted trees, with a line for each fold."""
    figure = new_figure()
    axes = figure.subplots()
    for fold in training.folds:
        steps, best = np.arange(len(fold["train_loss"])) + 1, fold["best_step"]
        handles = [
            *axes.plot(steps, fold["train_loss"], color=TRAINING, linewidth=1.2, label="Training"),
            *axes.plot(steps, fold["validation_loss"], color=VALIDATION, linewidth=1.2, label="Validation"),
            *axes.plot(best + 1, fold["validation_loss"][best], "o", color="black", label="Model kept", zorder=3),
        ]
    axes.set(xlabel="Epoch" if training.kind == "dnn" else "Boosting round", ylabel="Cross-entropy loss")
    integer_ticks(axes)
    top_legend(axes, handles, columns=3)
    style.stamp(axes)
    return figure


@styled
def svm_search(training: TrainingRecord, style: Style) -> Figure:
    """The first fold's grid points, coloured by the search's objective, and each fold's choice."""
    figure = new_figure(8.4, 6)
    axes = figure.subplots()
    points = training.folds[0]["points"]
    gamma, cost, objective, stage = np.transpose([[p[k] for k in ("gamma", "C", "objective", "stage")] for p in points])
    dots = axes.scatter(gamma, cost, 330 / 2.0**stage, objective, marker="s", cmap="viridis", linewidths=0)
    figure.colorbar(dots, pad=0.02).set_label("Test significance, less the overtraining penalty", size="small")
    first, *others = ((fold["best"]["gamma"], fold["best"]["C"]) for fold in training.folds)
    handles = [
        *axes.plot(*first, "o", ms=22, mfc="none", mew=2, color=SIGNAL, label="Best point"),
        *axes.plot(*np.transpose(others), "x", ms=8, mew=2, color=SIGNAL, label="Best of the other folds"),
    ]
    axes.set(xscale="log", yscale="log", xlabel="Kernel parameter γ", ylabel="Cost C")
    axes.margins(0.08)
    log_ticks(axes.xaxis)
    log_ticks(axes.yaxis)
    top_legend(axes, handles)
    style.stamp(axes)
    return figure


@styled
def roc_curves(performance: PerformanceRecord, style: Style) -> Figure:
    """Each class against all others, with the area under its curve."""
    figure = new_figure(6.2, 6)
    axes = figure.subplots()
    classes = performance.classes
    curves = list(zip(map(style.label, classes), style.class_colors(classes), performance.roc, strict=True))
    if len(performance.signal_classes) > 1:
        curves.insert(0, ("All signals", "#444444", performance.signal_roc))
    handles = [
        axes.plot(roc.false_positive_rate, roc.true_positive_rate, c=color, label=f"{name}: {roc.auc:.3f}")[0]
        for name, color, roc in curves
        if roc.auc is not None
    ]
    handles += axes.plot([0, 1], [0, 1], ":", color="grey", linewidth=1.2, label="Chance: 0.5")
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Efficiency for the other processes", ylabel="Efficiency for the class")
    side_legend(figure, handles, title="Area under the curve")
    style.stamp(axes)
    return figure


@styled
def confusion_matrix(performance: PerformanceRecord, style: Style) -> Figure:
    """The percentage of each process's yield that goes to each class."""
    shares = 100 * np.array(performance.confusion)
    rows, columns = shares.shape
    figure = new_figure(max(8, 3 + 0.36 * columns), max(6.4, 2.4 + 0.34 * rows))
    axes = figure.subplots()
    mesh = axes.pcolormesh(np.arange(columns), np.arange(rows), shares, cmap="Blues", vmin=0, vmax=100)
    figure.colorbar(mesh, pad=0.02, label="Share of the process's yield [%]")
    size = "small" if max(rows, columns) <= 12 else "xx-small"
    for row, column in np.argwhere(shares >= (0 if shares.size <= 144 else 5)):
        color = "white" if shares[row, column] > 55 else "black"
        text = f"{shares[row, column]:.0f}"
        axes.text(column, row, text, ha="center", va="center", color=color, size=size, in_layout=False)
    labels = [style.label(name) for name in performance.classes]
    slanted: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(columns), labels, **(slanted if columns * max(map(len, labels)) > 42 else {}))
    axes.set_yticks(range(rows), map(style.label, performance.processes))
    axes.set(xlabel="Class with the highest score", ylabel="True process", ylim=(rows - 0.5, -0.5))
    axes.tick_params(length=0, pad=6)
    style.stamp(axes)
    return figure


@styled
def response(row: ComparedClassifier, style: Style) -> Figure:
    """One row of the comparison: a classifier's response on its training events and on the others."""
    figure = new_figure(7.4, 5.6)
    axes = figure.subplots()
    draw_responses(axes, row)
    axes.set_xlabel(f"{row.kind.upper()} response, features: {shorten(row.feature_set)}")
    style.stamp(axes)
    return figure


def draw_responses(axes: Axes, scores: ComparedClassifier | ClassifierChecks) -> None:
    """Signal and background, on training events as areas and on test events as dots."""
    edges = np.array(scores.edges)
    x, handles = centres(edges), []
    for name, color, train, test in (
        ("Signal", SIGNAL, scores.train_signal, scores.test_signal),
        ("Background", BACKGROUND, scores.train_background, scores.test_background),
    ):
        handles += [
            axes.stairs(train.values, edges, fill=True, color=color, alpha=0.25, label=f"{name}, training"),
            axes.errorbar(x, test.values, test.errors, fmt="o", ms=5, color=color, label=f"{name}, test"),
        ]
    share_axes(axes, scores, handles)


def share_axes(axes: Axes, scores: ComparedClassifier | ClassifierChecks, handles: Sequence[Any]) -> None:
    """Logarithmic, since the few background events of high score are those that matter."""
    shares = np.concatenate([scores.test_signal.values, scores.test_background.values])
    low = max(shares[shares > 0].min(initial=0.1) / 3, 1e-5)
    axes.set(yscale="log", xlim=(scores.edges[0], scores.edges[-1]), ylim=(low, 1), ylabel="Share of the yield / bin")
    log_ticks(axes.yaxis)
    top_legend(axes, handles)
