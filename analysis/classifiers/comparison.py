"""One row of the comparison of classifiers: the yields and significance after the best cut."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from analysis.classifiers.data import TrainingSet, fold_of
from analysis.classifiers.performance import roc
from analysis.classifiers.training import train
from analysis.config.classifier import TRAINED, Comparison
from analysis.errors import AnalysisError
from analysis.events.random_numbers import uniform
from analysis.inference import best_cut, evaluate_cut

RESPONSE_BINS = 25


@dataclass(frozen=True)
class Response:
    """The share of a class's yield in each bin of the response, and its statistical error."""

    values: list[float]
    errors: list[float]

    @classmethod
    def of(cls, response: NDArray, weight: NDArray, edges: NDArray) -> Self:
        """From the responses and signed weights of a class's events."""
        shares = weight / (weight.sum() or 1.0)
        values, variances = (np.histogram(response, edges, weights=part)[0] for part in (shares, shares**2))
        return cls(values.tolist(), np.sqrt(variances.clip(min=0)).tolist())


@dataclass(frozen=True)
class ComparisonRow:
    """`signal`, `background` and `significance` are N_s, N_b and Z_A at the full luminosity."""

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
    """Train on half of the events. Each half of the rest is then counted with the cut that is best for the other.

    Args:
        kind: A kind of classifier that the workflow trains; it runs with its default settings.
        events: All the events, weighted to the full luminosity.
        settings: The `comparison` section.
    """
    if kind not in TRAINED:
        raise AnalysisError(f"comparison.classifiers: {kind!r} is not one of {', '.join(TRAINED)}")
    uncertainty = settings.background_uncertainty
    shared = {"kind": kind, "folds": 2, "seed": settings.seed, "background_uncertainty": uncertainty}
    classifier = TRAINED[kind].model_validate({key: shared[key] for key in shared.keys() & TRAINED[kind].model_fields})
    is_signal, weight, test = events.is_signal, events.weight, fold_of(events.event_id, 2) == 0
    model = train(classifier, events, fold=0)
    scores = model.predict(events.features)
    if model.classes == list(events.processes):
        response = _signal_probability(scores, events.take(~test))
    else:
        response = scores[:, model.signal_classes].sum(axis=1, dtype=float)

    first = uniform(events.event_id, "comparison") < 0.5
    thresholds = [
        best_cut(response[quarter], is_signal[quarter], 4 * weight[quarter], uncertainty).threshold
        for quarter in (test & first, test & ~first)
    ]
    passes = response >= np.where(first, thresholds[1], thresholds[0])
    cut = evaluate_cut(passes[test].astype(float), is_signal[test], 2 * weight[test], 0.5, uncertainty)
    edges = np.linspace(0, 1, RESPONSE_BINS + 1)
    return ComparisonRow(
        kind,
        list(events.feature_names),
        cut.signal,
        cut.signal_error,
        cut.background,
        cut.background_error,
        cut.significance,
        cut.significance_error,
        roc(response[test], is_signal[test], weight[test]).auc,
        thresholds,
        edges.tolist(),
        *(
            Response.of(response[half & members], weight[half & members], edges)
            for half in (~test, test)
            for members in (is_signal, ~is_signal)
        ),
    )


def _signal_probability(scores: NDArray, events: TrainingSet) -> NDArray[np.float64]:
    """Reduce one score a process to what the SVM learns: all signal against all background, each mixed by yield."""
    yields = np.bincount(events.process, events.weight, len(events.processes)).clip(min=0)
    is_signal = np.isin(np.arange(len(yields)), events.signals)
    signal, background = (scores[:, side] @ (yields[side] / yields[side].sum()) for side in (is_signal, ~is_signal))
    return signal / np.maximum(signal + background, np.finfo(float).tiny)
