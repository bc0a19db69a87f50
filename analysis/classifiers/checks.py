"""Whether the folds' models are overtrained, whether they agree, and which features they rely on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.classifiers.comparison import Response
from analysis.classifiers.data import TrainingSet, fold_of, keep_probability
from analysis.classifiers.model import Model
from analysis.classifiers.performance import roc
from analysis.events.random_numbers import uniform

RESPONSE_BINS = 20
TEST_BINS, TEST_DRAWS = 100, 2_000
CHECKED_EVENTS, SHUFFLED_EVENTS = 200_000, 3_000


class Weighted(NamedTuple):
    values: NDArray
    weight: NDArray


@dataclass(frozen=True)
class Agreement:
    """The p-values of `same_distribution` for the signal's score; None without a positive yield on both sides."""

    signal: float | None
    background: float | None


@dataclass(frozen=True)
class FoldCheck:
    """One fold's model.

    Attributes:
        train_auc: The area under the signal's ROC curve, on events that it was trained on.
        test_auc: The same on its own fold, which it never saw.
        train_and_test: Compares those two samples.
        with_other_folds: Compares its own fold with all others, each scored by its own model.
        correlation: Of its score with the next model's, on its own fold.
        signal: Its score of the signal in its own fold, as is `background` of the background.
    """

    train_auc: float | None
    test_auc: float | None
    test_auc_error: float | None
    train_and_test: Agreement
    with_other_folds: Agreement
    correlation: float
    signal: Response
    background: Response


@dataclass(frozen=True)
class ClassifierChecks:
    """The score is the sum of the signal's classes. `importance` is the ROC area that shuffling a feature costs."""

    edges: list[float]
    train_signal: Response
    train_background: Response
    test_signal: Response
    test_background: Response
    folds: list[FoldCheck]
    importance: dict[str, float]


def same_distribution(first: Weighted, second: Weighted) -> float | None:
    """The p-value of a Kolmogorov-Smirnov test for independent samples with any weights, negative ones too.

    The largest distance of the two distribution functions is compared with that in draws of their MC errors.

    Args:
        first: One sample.
        second: The other.
    """
    if min(first.weight.sum(), second.weight.sum()) <= 0:
        return None
    edges = np.quantile(np.concatenate([first.values, second.values]), np.linspace(0, 1, TEST_BINS + 1)[1:-1])
    rng, distance, noise = np.random.default_rng(0), np.zeros(TEST_BINS), np.zeros((TEST_DRAWS, TEST_BINS))
    for sign, (values, weight) in zip((1, -1), (first, second), strict=True):
        bins, share = np.searchsorted(edges, values), weight / weight.sum()
        below = np.bincount(bins, share, TEST_BINS).cumsum()
        errors = rng.normal(0, np.sqrt(np.bincount(bins, share**2, TEST_BINS)), noise.shape).cumsum(axis=1)
        distance += sign * below
        noise += errors - below * errors[:, -1:]  # the total is fixed at one
    return float((np.abs(noise).max(axis=1) >= np.abs(distance).max() - 1e-12).sum() + 1) / (TEST_DRAWS + 1)


def area_under_roc(signal: Weighted, background: Weighted) -> tuple[float, float] | tuple[None, None]:
    """The area and its MC error, by DeLong's method with weights.

    Args:
        signal: The signal's scores.
        background: The background's.
    """
    if min(signal.weight.sum(), background.weight.sum()) <= 0:
        return None, None
    variance = 0.0
    for (values, weight), others in ((background, signal), (signal, background)):
        order, share = np.argsort(others.values), weight / weight.sum()
        below = np.append(0, others.weight[order].cumsum()) / others.weight.sum()
        beaten = sum(below[np.searchsorted(others.values[order], values, side)] for side in ("left", "right")) / 2
        area = float(share @ beaten)
        variance += share**2 @ (beaten - area) ** 2
    return area, float(np.sqrt(variance))


def check_folds(models: Sequence[Model], events: TrainingSet) -> ClassifierChecks:
    """Score each event with the model that never saw it, and with the next one, which did.

    Args:
        models: One for each fold.
        events: Those that they were trained on.
    """
    models, events = sorted(models, key=lambda model: model.fold), _drawn(events, CHECKED_EVENTS)
    fold, is_signal = fold_of(events.event_id, len(models)), events.is_signal
    trained_by = (fold + 1) % len(models)
    test, train = (_signal_scores(models, events.features, each) for each in (fold, trained_by))
    edges = np.histogram_bin_edges(np.concatenate([test, train]), RESPONSE_BINS)

    def sides(scores: NDArray, rows: NDArray | bool = True) -> list[Weighted]:
        return [Weighted(scores[each & rows], events.weight[each & rows]) for each in (is_signal, ~is_signal)]

    def responses(samples: list[Weighted]) -> tuple[Response, Response]:
        return Response.of(*samples[0], edges), Response.of(*samples[1], edges)

    folds = []
    for index in range(len(models)):
        own, seen, others = sides(test, fold == index), sides(train, trained_by == index), sides(test, fold != index)
        pair = np.array([test, train])[:, fold == index]
        area, error = area_under_roc(*own)
        folds.append(
            FoldCheck(
                area_under_roc(*seen)[0],
                area,
                error,
                Agreement(*map(same_distribution, seen, own)),
                Agreement(*map(same_distribution, own, others)),
                float(np.corrcoef(pair)[0, 1]) if pair.size and np.ptp(pair, axis=1).all() else 0.0,
                *responses(own),
            )
        )
    importance = _importance(models, _drawn(events, SHUFFLED_EVENTS))
    return ClassifierChecks(edges.tolist(), *responses(sides(train)), *responses(sides(test)), folds, importance)


def _drawn(events: TrainingSet, count: int) -> TrainingSet:
    """About so many, half of them signal. Heavy events are likelier to stay, which costs the least precision."""
    size, chance = np.abs(events.weight), np.empty(len(events.weight))
    for side in (events.is_signal, ~events.is_signal):
        chance[side] = keep_probability(size[side], count / 2)
    kept = uniform(events.event_id, f"checks {count}") < chance
    drawn = events.take(kept)
    drawn.weight[:] /= chance[kept]
    return drawn


def _signal_scores(models: Sequence[Model], features: NDArray[np.float32], which: NDArray[np.intp]) -> NDArray:
    scores = np.empty(len(which))
    for index, model in enumerate(models):
        if (rows := which == index).any():
            scores[rows] = model.predict(features[rows])[:, model.signal_classes].sum(axis=1)
    return scores


def _importance(models: Sequence[Model], events: TrainingSet) -> dict[str, float]:
    fold, is_signal = fold_of(events.event_id, len(models)), events.is_signal
    shuffle = np.random.default_rng(0).permutation(len(fold))

    def area(features: NDArray[np.float32]) -> float:
        scores = _signal_scores(models, features, fold)
        return roc(scores, is_signal, events.weight).auc or 0.0

    whole, lost = area(events.features), {}
    for column, name in enumerate(events.feature_names):
        shuffled = events.features.copy()
        shuffled[:, column] = shuffled[shuffle, column]
        lost[name] = whole - area(shuffled)
    return dict(sorted(lost.items(), key=lambda item: -item[1]))
