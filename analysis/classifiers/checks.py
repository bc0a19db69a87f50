"""Whether the folds' models are overtrained, whether they agree, and which features they rely on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.classifiers.comparison import Response
from analysis.classifiers.data import TrainingSet, fold_of, keep_probability
from analysis.classifiers.model import Model
from analysis.classifiers.performance import roc
from analysis.events.random_numbers import uniform

RESPONSE_BINS = 20
KS_BINS = 100  # of the distribution functions in the Kolmogorov-Smirnov test
KS_DRAWS = 2_000
CHECKED_EVENTS = 200_000
SHUFFLED_EVENTS = 3_000  # for the importance of the features; they are scored again for each feature


class Weighted(NamedTuple):
    """A sample with one value and one signed weight an event."""

    values: NDArray
    weight: NDArray


class _Scores(NamedTuple):
    """The signal's score of some events, split into true signal and true background."""

    signal: Weighted
    background: Weighted


@dataclass(frozen=True)
class Agreement:
    """The p-values of `same_distribution` for the signal's score; None without a positive yield on both sides."""

    signal: float | None
    background: float | None


@dataclass(frozen=True)
class FoldCheck:
    """The checks of one fold's model.

    Attributes:
        train_auc: The area under the signal's ROC curve, on events that the model was trained on.
        test_auc: The same on the model's fold, which it never saw.
        test_auc_error: The MC error of that area.
        train_and_test: Whether the scores of those two samples agree.
        with_other_folds: Whether the scores in this fold agree with those that the other models give in theirs.
        correlation: The correlation of this model's score with the next model's, on this fold.
        signal: The distribution of the score for the signal in this fold.
        background: The same for the background.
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
    """The checks of all folds. The score in them is the sum of the signal's classes.

    Attributes:
        edges: The bins of all distributions of the score.
        train_signal, train_background: The distributions from models that were trained on the events.
        test_signal, test_background: Those from the models that never saw them.
        folds: The checks of each model.
        importance: The ROC area that is lost when a feature is shuffled, with the largest loss first.
    """

    edges: list[float]
    train_signal: Response
    train_background: Response
    test_signal: Response
    test_background: Response
    folds: list[FoldCheck]
    importance: dict[str, float]


def same_distribution(first: Weighted, second: Weighted) -> float | None:
    """Return the p-value of a Kolmogorov-Smirnov test of two independent samples, or None if one has no positive yield.

    The weights may be uneven and negative. So the largest distance of the two distribution functions is compared with
    that in random draws of their MC errors, and not with the usual formula.
    """
    if min(first.weight.sum(), second.weight.sum()) <= 0:
        return None
    all_values = np.concatenate([first.values, second.values])
    edges = np.quantile(all_values, np.linspace(0, 1, KS_BINS + 1)[1:-1])
    rng = np.random.default_rng(0)
    first_function, first_noise = _distribution_function(first, edges, rng)
    second_function, second_noise = _distribution_function(second, edges, rng)

    distance = np.abs(first_function - second_function).max()
    drawn_distances = np.abs(first_noise + second_noise).max(axis=1)
    n_as_large = np.sum(drawn_distances >= distance - 1e-12)  # a tie must not be lost to rounding
    return float(n_as_large + 1) / (KS_DRAWS + 1)


def _distribution_function(sample: Weighted, edges: NDArray, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Return the share of the sample up to each bin, and a row of its MC fluctuations for each random draw."""
    bins = np.searchsorted(edges, sample.values)
    share = sample.weight / sample.weight.sum()
    share_below = np.bincount(bins, share, minlength=KS_BINS).cumsum()
    bin_errors = np.sqrt(np.bincount(bins, share**2, minlength=KS_BINS))
    noise = rng.normal(0, bin_errors, (KS_DRAWS, KS_BINS)).cumsum(axis=1)
    noise_of_total = noise[:, -1:]
    return share_below, noise - share_below * noise_of_total  # the total is fixed at one


def area_under_roc(signal: Weighted, background: Weighted) -> tuple[float, float] | tuple[None, None]:
    """Return the area under the ROC curve of two samples of scores, and its MC error.

    Both are None if a sample has no positive yield. The error is DeLong's, with weights: the area is the mean share of
    the background that a signal event beats, so each sample adds the variance of such a mean.
    """
    scores = np.concatenate([signal.values, background.values])
    weight = np.concatenate([signal.weight, background.weight])
    is_signal = np.arange(len(scores)) < len(signal.values)
    area = roc(scores, is_signal, weight).auc
    if area is None:
        return None, None
    variance = 0.0
    for sample, rivals, mean_beaten in (signal, background, area), (background, signal, 1 - area):
        share = sample.weight / sample.weight.sum()
        variance += share**2 @ (_share_beaten(sample.values, rivals) - mean_beaten) ** 2
    return area, float(np.sqrt(variance))


def _share_beaten(scores: NDArray, rivals: Weighted) -> NDArray:
    """Return, for each score, the share of the rivals that score lower. A tie counts half."""
    order = np.argsort(rivals.values)
    sorted_scores = rivals.values[order]
    share_below = np.append(0, rivals.weight[order].cumsum()) / rivals.weight.sum()
    without_ties = share_below[np.searchsorted(sorted_scores, scores, "left")]
    with_ties = share_below[np.searchsorted(sorted_scores, scores, "right")]
    return (without_ties + with_ties) / 2


def check_folds(models: Sequence[Model], events: TrainingSet) -> ClassifierChecks:
    """Return the checks of a classifier's models.

    Each event is scored twice: by the model of its fold, which never saw it, and by the next one, which did.

    Args:
        models: One for each fold.
        events: The events that they were trained on.
    """
    models = sorted(models, key=lambda model: model.fold)
    events = _thinned(events, CHECKED_EVENTS)
    is_signal = events.is_signal
    fold = fold_of(events.event_id, len(models))
    next_fold = (fold + 1) % len(models)
    test_score = _signal_score(models, events.features, fold)
    train_score = _signal_score(models, events.features, next_fold)
    edges = np.histogram_bin_edges(np.concatenate([test_score, train_score]), RESPONSE_BINS)

    def split(score: NDArray, chosen: NDArray[np.bool_]) -> _Scores:
        signal, background = chosen & is_signal, chosen & ~is_signal
        return _Scores(
            Weighted(score[signal], events.weight[signal]),
            Weighted(score[background], events.weight[background]),
        )

    fold_checks = []
    for index in range(len(models)):
        in_fold = fold == index
        test = split(test_score, in_fold)
        train = split(train_score, next_fold == index)
        other_folds = split(test_score, ~in_fold)
        train_auc, _ = area_under_roc(train.signal, train.background)
        test_auc, test_auc_error = area_under_roc(test.signal, test.background)
        fold_checks.append(
            FoldCheck(
                train_auc=train_auc,
                test_auc=test_auc,
                test_auc_error=test_auc_error,
                train_and_test=_agreement(train, test),
                with_other_folds=_agreement(test, other_folds),
                correlation=_correlation(np.array([test_score, train_score])[:, in_fold]),
                signal=Response.of(*test.signal, edges),
                background=Response.of(*test.background, edges),
            )
        )

    all_events = np.ones(len(fold), bool)
    train = split(train_score, all_events)
    test = split(test_score, all_events)
    return ClassifierChecks(
        edges=edges.tolist(),
        train_signal=Response.of(*train.signal, edges),
        train_background=Response.of(*train.background, edges),
        test_signal=Response.of(*test.signal, edges),
        test_background=Response.of(*test.background, edges),
        folds=fold_checks,
        importance=_importance(models, _thinned(events, SHUFFLED_EVENTS)),
    )


def _agreement(first: _Scores, second: _Scores) -> Agreement:
    return Agreement(
        signal=same_distribution(first.signal, second.signal),
        background=same_distribution(first.background, second.background),
    )


def _correlation(two_rows: NDArray) -> float:
    """Return the correlation coefficient of two rows, or zero if they are empty or one is constant."""
    if two_rows.size == 0 or not np.ptp(two_rows, axis=1).all():
        return 0.0
    return float(np.corrcoef(two_rows)[0, 1])


def _thinned(events: TrainingSet, n_events: int) -> TrainingSet:
    """Return about `n_events` events, half of them signal, reweighted to stand for all.

    Heavy events are likelier to stay, which costs the least precision.
    """
    probability = np.empty(len(events.weight))
    for side in (events.is_signal, ~events.is_signal):
        probability[side] = keep_probability(np.abs(events.weight[side]), n_events / 2)
    is_kept = uniform(events.event_id, f"checks {n_events}") < probability
    kept = events.take(is_kept)
    return replace(kept, weight=kept.weight / probability[is_kept])


def _signal_score(models: Sequence[Model], features: NDArray[np.float32], model_index: NDArray[np.intp]) -> NDArray:
    """Return each event's sum of the signal's scores, from the model that `model_index` names for it."""
    signal_score = np.empty(len(model_index))
    for index, model in enumerate(models):
        rows = model_index == index
        if rows.any():
            scores = model.predict(features[rows])
            signal_score[rows] = scores[:, model.signal_classes].sum(axis=1)
    return signal_score


def _importance(models: Sequence[Model], events: TrainingSet) -> dict[str, float]:
    """Return the ROC area that is lost when each feature is shuffled among the events, with the largest loss first."""
    fold = fold_of(events.event_id, len(models))
    is_signal = events.is_signal
    permutation = np.random.default_rng(0).permutation(len(fold))

    def area_with(features: NDArray[np.float32]) -> float:
        score = _signal_score(models, features, fold)
        return roc(score, is_signal, events.weight).auc or 0.0

    full_area = area_with(events.features)
    lost_area = {}
    for column, name in enumerate(events.feature_names):
        shuffled = events.features.copy()
        shuffled[:, column] = shuffled[permutation, column]
        lost_area[name] = full_area - area_with(shuffled)
    ranking = sorted(lost_area, key=lambda name: -lost_area[name])
    return {name: lost_area[name] for name in ranking}
