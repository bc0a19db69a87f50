"""The SVM as a classifier of the workflow: search, refit, calibrate, and measure on the held-out fold."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np
from numpy.typing import NDArray

from analysis.classifiers.data import Arrays, TrainingSet, keep_probability, set_aside
from analysis.classifiers.forward import check_shapes
from analysis.classifiers.inputs import training_inputs
from analysis.classifiers.kernel import Machine, approximate_machines, choose_landmarks
from analysis.classifiers.method import Fitted, Fold, Method
from analysis.classifiers.metric import coordinates, learn_metric
from analysis.classifiers.scaling import scale
from analysis.classifiers.search import SVMSearch
from analysis.classifiers.weights import balanced
from analysis.config.classifier import SVM
from analysis.events.random_numbers import uniform
from analysis.inference import best_cut, evaluate_cut

MAX_MAP_ENTRIES = 250_000_000  # events times landmarks in the refit: 1 GB
N_GAMMAS = 4  # after the metric, the search's narrowest kernel wins only by chance, and then ranks the tail badly


class SupportVectors(Method):
    """`arrays` holds the kernel's metric, which format 1 lacks, the scaling after it, and a calibrated machine."""

    def __init__(self, arrays: Arrays, feature_names: Sequence[str]) -> None:
        super().__init__(arrays, feature_names)
        gamma, intercept = float(arrays["gamma"]), float(arrays["intercept"])
        self.machine = Machine(arrays["centres"], gamma, arrays["coefficients"], intercept)
        if "metric" in arrays:
            check_shapes(self.n_inputs, arrays["knots"], arrays["values"], [arrays["metric"]])

    @staticmethod
    def classes(events: TrainingSet) -> tuple[list[str], list[int]]:
        return ["signal", "background"], [0]

    @staticmethod
    def fit(settings: SVM, fold: Fold) -> Fitted:
        from scipy.special import expit

        events, weight, rng = fold.events, fold.weight, fold.rng
        is_signal, uncertainty = events.is_signal, settings.background_uncertainty
        importance = balanced(is_signal, weight)
        # Drawn by weight: the significance rests on the few heavy background events that pass the cut.
        probability = keep_probability(importance, settings.search_events)
        searched = np.flatnonzero(uniform(events.event_id, "svm search") < probability)
        searched_weight = weight[searched] / probability[searched] * settings.folds / (settings.folds - 1)
        test_half = set_aside(is_signal[searched], rng.random(len(searched)), 0.5)
        tuning = searched[test_half]
        importance[tuning] = 0  # they choose C, gamma and the calibration, so nothing else learns from them

        inputs, arrays = training_inputs(events.features, events.feature_names)
        arrays |= learn_metric(inputs, is_signal, importance, rng)
        points = coordinates(arrays, inputs)
        del inputs
        landmarks = min(settings.landmarks, SVMSearch.landmarks)
        search = SVMSearch(uncertainty, landmarks, random_state=int(rng.integers(2**32)), n_gammas=N_GAMMAS)
        search.fit(
            points[searched], is_signal[searched], searched_weight, lambda done: fold.progress(done / 2), test_half
        )
        machine, points = search.machine_, scale(search.scaling_, points)
        if len(searched) - len(tuning) > search.exact_events:
            machine = _refit(search, points, is_signal, importance, settings.landmarks, rng)

        margin, tuning_weight = machine.margin(points[tuning]), searched_weight[test_half]
        slope, offset = calibrate(margin, is_signal[tuning], tuning_weight)
        machine = replace(
            machine, coefficients=slope * machine.coefficients, intercept=slope * machine.intercept + offset
        )
        arrays |= search.scaling_ | {name: np.asarray(value) for name, value in asdict(machine).items()}

        cut = best_cut(slope * margin + offset, is_signal[tuning], 2 * tuning_weight, uncertainty)
        trained, held_out = SupportVectors(arrays, events.feature_names), fold.held_out
        with np.errstate(all="ignore"):
            log_odds = trained.logits(trained.inputs(held_out.features.T))[0]
        result = evaluate_cut(
            log_odds, held_out.is_signal, held_out.weight * settings.folds, cut.threshold, uncertainty
        )
        history = {
            "points": [asdict(point) for point in search.points_],
            "best": asdict(search.best_),
            "held_out": asdict(result) | {"threshold": float(expit(result.threshold))},
        }
        return Fitted(arrays, history)

    def logits(self, inputs: NDArray[np.float32]) -> NDArray:
        """The stored machine includes its calibration, so its margin is the log odds of signal."""
        points = coordinates(self.arrays, inputs) if "metric" in self.arrays else inputs.T
        return np.array([self.machine.margin(scale(self.arrays, points)), np.zeros(len(points))])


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
