"""One row of the comparison of classifiers: the yields and significance after the best cut."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from analysis.classifiers.data import TrainingSet, fold_of
from analysis.classifiers.performance import roc
from analysis.classifiers.training import train
from analysis.config.classifier import TRAINED, Comparison, Trained
from analysis.errors import AnalysisError
from analysis.events.random_numbers import uniform
from analysis.inference import best_cut, evaluate_cut

RESPONSE_BINS = 25  # the response is the one number an event on which the cut is made


@dataclass(frozen=True)
class Response:
    """The share of a class's yield in each bin of the response, and its statistical error."""

    values: list[float]
    errors: list[float]

    @classmethod
    def of(cls, response: NDArray, weight: NDArray, edges: NDArray) -> Self:
        """Return the histogram of one class, from its events' responses and signed weights."""
        shares = weight / (weight.sum() or 1.0)
        values, _ = np.histogram(response, edges, weights=shares)
        variances, _ = np.histogram(response, edges, weights=shares**2)
        return cls(values.tolist(), np.sqrt(variances.clip(min=0)).tolist())


@dataclass(frozen=True)
class ComparisonRow:
    """The result of one kind of classifier on one set of features.

    `signal`, `background` and `significance` are N_s, N_b and Z_A after the cut, at the full luminosity. `thresholds`
    holds the best cut of each test quarter, and `edges` the bins of the four histograms of the response.
    """

    kind: str
    feature_names: list[str]
    signal: float
    signal_error: float
    background: float
    background_error: float
    significance: float
    significance_error: float
    auc: float | None
    thresholds: list[float]
    edges: list[float]
    train_signal: Response
    train_background: Response
    test_signal: Response
    test_background: Response


def compare(kind: str, events: TrainingSet, settings: Comparison) -> ComparisonRow:
    """Train one classifier, and return the yields and the significance after a cut on its response.

    Half of the events train. The other half is two test quarters, and each is counted with the cut that is best for the
    other. So no event that is counted has trained the model or chosen its cut.

    Args:
        kind: A kind of classifier that the workflow trains; it runs with its default settings.
        events: All the events, weighted to the full luminosity.
        settings: The `comparison` section.
    """
    if kind not in TRAINED:
        raise AnalysisError(f"comparison.classifiers: {kind!r} is not one of {', '.join(TRAINED)}")
    is_signal, weight = events.is_signal, events.weight
    is_test = fold_of(events.event_id, 2) == 0
    model = train(_default_settings(kind, settings), events, fold=0)
    scores = model.predict(events.features)
    if model.classes == list(events.processes):
        response = _signal_probability(scores, events.take(~is_test))
    else:
        response = scores[:, model.signal_classes].sum(axis=1, dtype=float)

    # The factors 4 and 2 scale a quarter and a half of the events to the full luminosity.
    uncertainty = settings.background_uncertainty
    in_first_quarter = uniform(events.event_id, "comparison") < 0.5
    thresholds = []
    for quarter in (is_test & in_first_quarter, is_test & ~in_first_quarter):
        best = best_cut(response[quarter], is_signal[quarter], 4 * weight[quarter], uncertainty)
        thresholds.append(best.threshold)
    passes = response >= np.where(in_first_quarter, thresholds[1], thresholds[0])
    # As numbers, `passes` is 0 or 1, so a threshold of 0.5 counts the events that pass.
    cut = evaluate_cut(passes[is_test].astype(float), is_signal[is_test], 2 * weight[is_test], 0.5, uncertainty)

    edges = np.linspace(0, 1, RESPONSE_BINS + 1)

    def histogram(chosen: NDArray[np.bool_]) -> Response:
        return Response.of(response[chosen], weight[chosen], edges)

    return ComparisonRow(
        kind=kind,
        feature_names=list(events.feature_names),
        signal=cut.signal,
        signal_error=cut.signal_error,
        background=cut.background,
        background_error=cut.background_error,
        significance=cut.significance,
        significance_error=cut.significance_error,
        auc=roc(response[is_test], is_signal[is_test], weight[is_test]).auc,
        thresholds=thresholds,
        edges=edges.tolist(),
        train_signal=histogram(~is_test & is_signal),
        train_background=histogram(~is_test & ~is_signal),
        test_signal=histogram(is_test & is_signal),
        test_background=histogram(is_test & ~is_signal),
    )


def _default_settings(kind: str, comparison: Comparison) -> Trained:
    """Return the default settings of a kind, with two folds and with what the comparison sets for all kinds."""
    settings_class = TRAINED[kind]
    values = {"kind": kind, "folds": 2, "seed": comparison.seed}
    if "background_uncertainty" in settings_class.model_fields:
        values["background_uncertainty"] = comparison.background_uncertainty
    return settings_class.model_validate(values)


def _signal_probability(scores: NDArray, events: TrainingSet) -> NDArray[np.float64]:
    """Return each event's probability of signal against background, each mixed by the yields in `events`.

    This reduces one score a process to the question that the SVM answers.
    """
    yields = np.bincount(events.process, events.weight, minlength=len(events.processes)).clip(min=0)
    is_signal_process = np.isin(np.arange(len(yields)), events.signals)

    def mixture(processes: NDArray[np.bool_]) -> NDArray:
        shares = yields[processes] / yields[processes].sum()
        return scores[:, processes] @ shares

    signal = mixture(is_signal_process)
    background = mixture(~is_signal_process)
    return signal / np.maximum(signal + background, np.finfo(float).tiny)
