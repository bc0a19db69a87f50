"""The SVM as a classifier of the workflow: search, refit, calibrate, and measure on the held-out fold."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.classifiers.data import Arrays, Progress, TrainingSet, keep_probability
from analysis.classifiers.kernel import Machine, approximate_machines, choose_landmarks
from analysis.classifiers.scaling import scale
from analysis.classifiers.search import SVMSearch
from analysis.classifiers.weights import balanced
from analysis.config.classifier import SVM
from analysis.hashing import uniform
from analysis.inference import best_cut, evaluate_cut

MAX_MAP_ENTRIES = 250_000_000  # events times landmarks in the refit: 1 GB


def fit(
    settings: SVM,
    events: TrainingSet,
    weight: NDArray,
    held_out: TrainingSet,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Arrays, dict[str, Any]]:
    """`weight` holds the events' positive weights. Nothing but the reported significance depends on `held_out`."""
    from scipy.special import expit

    is_signal, uncertainty = events.is_signal, settings.background_uncertainty
    to_full_yield = settings.folds / (settings.folds - 1)
    importance = balanced(is_signal, weight)
    # Draw the search's events by weight: the significance rests on the few heavy background events that pass the cut.
    probability = keep_probability(importance, settings.search_events)
    searched = np.flatnonzero(uniform(events.event_id, "svm search") < probability)
    search = SVMSearch(uncertainty, min(settings.landmarks, SVMSearch.landmarks), random_state=int(rng.integers(2**32)))
    search.fit(
        events.features[searched],
        is_signal[searched],
        weight[searched] / probability[searched] * to_full_yield,
        lambda done: progress(done / 2),
    )
    machine, tuning = search.machine_, searched[search.tuning_]
    inputs = scale(search.scaling_, events.features)

    if len(searched) - len(tuning) > search.exact_events:
        importance[tuning] = 0
        machine = _refit(search, inputs, is_signal, importance, settings.landmarks, rng)
    margin, tuning_weight = machine.margin(inputs[tuning]), weight[tuning] / probability[tuning]
    slope, offset = calibrate(margin, is_signal[tuning], tuning_weight)
    machine = replace(machine, coefficients=slope * machine.coefficients, intercept=slope * machine.intercept + offset)
    arrays = search.scaling_ | {name: np.asarray(value) for name, value in asdict(machine).items()}

    cut = best_cut(slope * margin + offset, is_signal[tuning], 2 * to_full_yield * tuning_weight, uncertainty)
    log_odds = logits(arrays, held_out.features)[:, 0]
    result = evaluate_cut(log_odds, held_out.is_signal, held_out.weight * settings.folds, cut.threshold, uncertainty)
    history = {
        "points": [asdict(point) for point in search.points_],
        "best": asdict(search.best_),
        "held_out": asdict(result) | {"threshold": float(expit(result.threshold))},
    }
    return arrays, history


def _refit(
    search: SVMSearch, inputs: NDArray, is_signal: NDArray, weight: NDArray, n_landmarks: int, rng: np.random.Generator
) -> Machine:
    """Train at the search's best point again, with more landmarks and as many events as the memory allows."""
    probability = keep_probability(weight, MAX_MAP_ENTRIES // n_landmarks)
    rows = rng.random(len(weight)) < probability
    inputs, is_signal, weight = (
        inputs[rows],
        is_signal[rows],
        balanced(is_signal[rows], weight[rows] / probability[rows]),
    )
    landmarks = choose_landmarks(inputs, weight, n_landmarks, rng)
    return approximate_machines(inputs, is_signal, weight, search.best_.gamma, [search.best_.C], landmarks)[0]


def calibrate(margin: NDArray, is_signal: NDArray, weight: NDArray) -> tuple[float, float]:
    """Platt scaling: the slope and offset that turn a margin into the log odds of signal, for balanced classes."""
    from sklearn.linear_model import LogisticRegression

    centre, spread = margin.mean(), margin.std() or 1.0
    line = LogisticRegression().fit((margin[:, None] - centre) / spread, is_signal, balanced(is_signal, weight))
    slope = line.coef_.item() / spread
    return slope, line.intercept_.item() - slope * centre


def logits(arrays: Arrays, features: NDArray) -> NDArray:
    """The stored machine includes its calibration, so its margin is the log odds of signal."""
    machine = Machine(arrays["centres"], float(arrays["gamma"]), arrays["coefficients"], float(arrays["intercept"]))
    return np.column_stack([machine.margin(scale(arrays, features)), np.zeros(len(features))])
