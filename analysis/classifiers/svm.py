"""The SVM as a classifier of the workflow: search, refit, calibrate, and measure on the held-out fold."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import NamedTuple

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


class _SearchSample(NamedTuple):
    """The events on which C and gamma are chosen."""

    rows: NDArray[np.intp]  # among the events that train
    weight: NDArray  # these sum to the expected yields
    in_test_half: NDArray[np.bool_]


class SupportVectors(Method):
    """A trained SVM.

    Its arrays are those of the metric, which a model file of format 1 lacks; the scaling of the metric's coordinates;
    and the fields of a calibrated `Machine`.
    """

    def __init__(self, arrays: Arrays, feature_names: Sequence[str]) -> None:
        super().__init__(arrays, feature_names)
        self.machine = Machine(
            centres=arrays["centres"],
            gamma=float(arrays["gamma"]),
            coefficients=arrays["coefficients"],
            intercept=float(arrays["intercept"]),
        )
        if "metric" in arrays:
            check_shapes(self.n_inputs, arrays["knots"], arrays["values"], [arrays["metric"]])

    @staticmethod
    def classes(events: TrainingSet) -> tuple[list[str], list[int]]:
        return ["signal", "background"], [0]

    @staticmethod
    def fit(settings: SVM, fold: Fold) -> Fitted:
        """Train an SVM. Its history holds the points of the search, and the result of its cut on the held-out fold."""
        events, rng = fold.events, fold.rng
        is_signal = events.is_signal
        training_weight = balanced(is_signal, fold.weight)
        searched = _draw_search_sample(settings, fold, training_weight)
        test_rows = searched.rows[searched.in_test_half]
        training_weight[test_rows] = 0  # they choose C, gamma and the calibration, so nothing else learns from them

        inputs, arrays = training_inputs(events.features, events.feature_names)
        arrays |= learn_metric(inputs, is_signal, training_weight, rng)
        event_coordinates = coordinates(arrays, inputs)
        del inputs  # frees their memory

        search = SVMSearch(
            background_uncertainty=settings.background_uncertainty,
            landmarks=min(settings.landmarks, SVMSearch.landmarks),
            random_state=int(rng.integers(2**32)),
            n_gammas=N_GAMMAS,
        )
        search.fit(
            event_coordinates[searched.rows],
            is_signal[searched.rows],
            searched.weight,
            progress=lambda done: fold.progress(done / 2),
            test_half=searched.in_test_half,
        )
        event_coordinates = scale(search.scaling_, event_coordinates)
        machine = search.machine_
        if len(searched.rows) - len(test_rows) > search.exact_events:
            machine = _refit(search, event_coordinates, is_signal, training_weight, settings.landmarks, rng)

        # The test half calibrates the margin into log odds, and chooses a cut on them.
        margin = machine.margin(event_coordinates[test_rows])
        test_weight = searched.weight[searched.in_test_half]
        slope, offset = calibrate(margin, is_signal[test_rows], test_weight)
        cut = best_cut(slope * margin + offset, is_signal[test_rows], 2 * test_weight, settings.background_uncertainty)

        arrays |= search.scaling_
        arrays["centres"] = machine.centres
        arrays["gamma"] = np.asarray(machine.gamma)
        arrays["coefficients"] = slope * machine.coefficients
        arrays["intercept"] = np.asarray(slope * machine.intercept + offset)
        trained = SupportVectors(arrays, events.feature_names)
        history = {
            "points": [asdict(point) for point in search.points_],
            "best": asdict(search.best_),
            "held_out": _held_out_result(trained, fold.held_out, cut.threshold, settings),
        }
        return Fitted(arrays, history)

    def logits(self, inputs: NDArray[np.float32]) -> NDArray:
        """Return the log odds of signal, and a row of zeros for the background.

        The stored machine includes its calibration, so its margin is the log odds.
        """
        event_coordinates = coordinates(self.arrays, inputs) if "metric" in self.arrays else inputs.T
        log_odds = self.machine.margin(scale(self.arrays, event_coordinates))
        return np.array([log_odds, np.zeros(len(log_odds))])


def _draw_search_sample(settings: SVM, fold: Fold, importance: NDArray) -> _SearchSample:
    """Return about `settings.search_events` events, drawn in proportion to `importance` and reweighted.

    Heavy events must be likelier to stay, because the significance rests on the few of them that pass the cut.
    """
    probability = keep_probability(importance, settings.search_events)
    rows = np.flatnonzero(uniform(fold.events.event_id, "svm search") < probability)
    # The last factor makes up for the fold that is held out.
    weight = fold.weight[rows] / probability[rows] * settings.folds / (settings.folds - 1)
    in_test_half = set_aside(fold.events.is_signal[rows], fold.rng.random(len(rows)), 0.5)
    return _SearchSample(rows, weight, in_test_half)


def _refit(
    search: SVMSearch, inputs: NDArray, is_signal: NDArray, weight: NDArray, n_landmarks: int, rng: np.random.Generator
) -> Machine:
    """Return a machine at the search's best point, with more landmarks and as many events as the memory allows."""
    probability = keep_probability(weight, MAX_MAP_ENTRIES // n_landmarks)
    is_kept = rng.random(len(weight)) < probability
    inputs = inputs[is_kept]
    is_signal = is_signal[is_kept]
    weight = balanced(is_signal, weight[is_kept] / probability[is_kept])
    landmarks = choose_landmarks(inputs, weight, n_landmarks, rng)
    (machine,) = approximate_machines(inputs, is_signal, weight, search.best_.gamma, [search.best_.C], landmarks)
    return machine


def _held_out_result(
    svm: SupportVectors, held_out: TrainingSet, min_log_odds: float, settings: SVM
) -> dict[str, float]:
    """Return the history's entry `held_out`: what a cut leaves of the held-out fold, scaled to the full yield."""
    from scipy.special import expit

    with np.errstate(all="ignore"):
        log_odds = svm.logits(svm.inputs(held_out.features.T))[0]
    weight = held_out.weight * settings.folds
    cut = evaluate_cut(log_odds, held_out.is_signal, weight, min_log_odds, settings.background_uncertainty)
    min_signal_score = float(expit(cut.threshold))
    return asdict(replace(cut, threshold=min_signal_score))


def calibrate(margin: NDArray, is_signal: NDArray, weight: NDArray) -> tuple[float, float]:
    """Return the slope and offset that turn a margin into the log odds of signal (Platt scaling, balanced classes)."""
    from sklearn.linear_model import LogisticRegression

    # The margin is standardised, so that the regression's penalty does not depend on its scale.
    centre = margin.mean()
    spread = margin.std() or 1.0
    standardised = (margin[:, None] - centre) / spread
    regression = LogisticRegression().fit(standardised, is_signal, balanced(is_signal, weight))
    slope = regression.coef_.item() / spread
    offset = regression.intercept_.item() - slope * centre
    return slope, offset
