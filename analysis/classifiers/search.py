"""SVM-HINT: choose an SVM's C and gamma for discovery significance (Sahin et al., doi:10.1016/j.nima.2016.09.017)."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.classifiers.data import Progress, set_aside
from analysis.classifiers.kernel import Machine, approximate_machines, choose_landmarks, exact_machines, kernel_product
from analysis.classifiers.scaling import fit_scaling, scale
from analysis.classifiers.weights import balanced, positive_weights
from analysis.errors import AnalysisError
from analysis.inference import best_cut

# The first stage, as powers of ten: gamma times the number of inputs, and C. Each later stage halves both steps.
GAMMA_EXPONENTS = (-2.0, -1.25, -0.5, 0.25, 1.0)
COST_EXPONENTS = (-1.0, 0.0, 1.0, 2.0)
STAGES = 3
MIN_EVENTS = 4


@dataclass(frozen=True)
class SearchPoint:
    C: float
    gamma: float
    z_train: float
    z_test: float
    objective: float
    stage: int


def objective(z_train: float, z_test: float) -> float:
    """The test significance, less a penalty for differing from the training significance."""
    return z_test * (1 - abs(z_test - z_train) / (z_test + z_train)) if z_test > 0 else 0.0


@dataclass(eq=False)
class SVMSearch:
    """An iterative grid search that trains on half of the events and tests on the other half.

    Args:
        background_uncertainty: The relative uncertainty in the significance that the search maximises.
        landmarks: The events whose kernels approximate the full one.
        exact_events: Up to this many training events, the kernel is exact.
        n_jobs: The threads that share the values of gamma. The result does not depend on them.
        random_state: Seeds the halves and the landmarks.
        n_gammas: How many of the first stage's five values of gamma to try, from the widest kernel.
    """

    background_uncertainty: float = 0.25
    landmarks: int = 300
    exact_events: int = 1000
    n_jobs: int = 1
    random_state: int = 0
    n_gammas: int = len(GAMMA_EXPONENTS)

    def fit(
        self,
        features: ArrayLike,
        is_signal: ArrayLike,
        sample_weight: ArrayLike | None = None,
        progress: Progress | None = None,
        test_half: NDArray[np.bool_] | None = None,
    ) -> Self:
        """Search, and set `points_`, `best_`, and `tuning_`, the mask of the test half.

        Args:
            features: One row an event.
            is_signal: Each event's class.
            sample_weight: Signed weights that sum to the expected yields, on which the significance depends.
            progress: Is called with the fraction done.
            test_half: The events that test; by default a random half of each class.
        """
        from threadpoolctl import threadpool_limits

        features, is_signal, weight = _checked(features, is_signal, sample_weight)
        rng = np.random.default_rng(self.random_state)
        self.scaling_ = fit_scaling(features)
        self.tuning_ = set_aside(is_signal, rng.random(len(weight)), 0.5) if test_half is None else test_half
        inputs = scale(self.scaling_, features)
        training_weight = positive_weights(features, is_signal, weight) * ~self.tuning_
        rows = np.flatnonzero(training_weight)
        if len(np.unique(is_signal[rows])) < 2:
            raise AnalysisError("the SVM needs a positive yield of both signal and background")
        sample = inputs[rows], is_signal[rows], balanced(is_signal[rows], training_weight[rows])
        landmarks = None
        if len(rows) > self.exact_events:
            landmarks = choose_landmarks(sample[0], sample[2], self.landmarks, rng)

        def scan(gamma: float, costs: list[float], stage: int) -> list[tuple[SearchPoint, Machine]]:
            machines, margins = self.solve(sample, gamma, costs, landmarks, inputs)
            results = []
            for cost, machine, margin in zip(costs, machines, margins, strict=True):
                z_train, z_test = (
                    self._significance(margin[half], is_signal[half], 2 * weight[half])
                    for half in (~self.tuning_, self.tuning_)
                )
                results.append((SearchPoint(cost, gamma, z_train, z_test, objective(z_train, z_test), stage), machine))
            return results

        found: dict[tuple[float, float], tuple[SearchPoint, Machine]] = {}
        grid = list(product(GAMMA_EXPONENTS[: self.n_gammas], COST_EXPONENTS))
        # One BLAS thread a job, so that the result is the same for any number of jobs.
        with threadpool_limits(1), ThreadPoolExecutor(self.n_jobs) as pool:
            for stage in range(STAGES):
                gammas = sorted({gamma for gamma, _ in grid})
                costs = [[10**cost for other, cost in grid if other == gamma] for gamma in gammas]
                scans = pool.map(scan, [10**gamma / inputs.shape[1] for gamma in gammas], costs, [stage] * len(gammas))
                found.update(zip(grid, (result for results in scans for result in results), strict=True))
                best = max(found, key=lambda point: found[point][0].objective)
                grid = [point for point in _neighbours(best, stage + 1) if point not in found]
                if progress:
                    progress((stage + 1) / STAGES)
        self.points_ = [point for point, _ in found.values()]
        self.best_, self.machine_ = found[best]
        return self

    def solve(
        self,
        sample: tuple[NDArray, NDArray, NDArray],
        gamma: float,
        costs: Sequence[float],
        landmarks: NDArray | None,
        inputs: NDArray,
    ) -> tuple[list[Machine], list[NDArray]]:
        """For each cost, the machine trained on `sample` (inputs, is_signal, weight) and its margins on `inputs`."""
        if landmarks is None:
            machines = exact_machines(*sample, gamma, costs)
            return machines, [machine.margin(inputs) for machine in machines]
        machines = approximate_machines(*sample, gamma, costs, landmarks)
        sums = kernel_product(inputs, landmarks, gamma, np.column_stack([each.coefficients for each in machines]))
        return machines, [column + machine.intercept for column, machine in zip(sums.T, machines, strict=True)]

    def decision_function(self, features: ArrayLike) -> NDArray[np.float64]:
        """The best machine's margin, which is positive on the signal's side.

        Args:
            features: One row an event.
        """
        return self.machine_.margin(scale(self.scaling_, np.asarray(features, np.float32)))

    def _significance(self, margin: NDArray, is_signal: NDArray, weight: NDArray) -> float:
        return best_cut(margin, is_signal, weight, self.background_uncertainty).significance


def _neighbours(point: tuple[float, float], stage: int) -> list[tuple[float, float]]:
    gamma_step, cost_step = ((axis[1] - axis[0]) / 2**stage for axis in (GAMMA_EXPONENTS, COST_EXPONENTS))
    return [(point[0] + i * gamma_step, point[1] + j * cost_step) for i, j in product((-1, 0, 1), repeat=2)]


def _checked(features: ArrayLike, is_signal: ArrayLike, weight: ArrayLike | None) -> tuple[NDArray, NDArray, NDArray]:
    features, is_signal = np.asarray(features, np.float32), np.asarray(is_signal)
    weight = np.ones(is_signal.shape) if weight is None else np.asarray(weight, float)
    if features.ndim != 2 or not features.shape[1] or not is_signal.shape == weight.shape == features.shape[:1]:
        raise AnalysisError("the SVM needs features of shape (events, features), and one label and weight an event")
    if not np.isin(is_signal, (0, 1)).all() or not np.isfinite(weight).all():
        raise AnalysisError("the SVM needs labels that are true or false, and finite weights")
    if min(np.sum(is_signal == 0), np.sum(is_signal == 1)) < MIN_EVENTS:
        raise AnalysisError(f"the SVM needs at least {MIN_EVENTS} events each of signal and background")
    return features, is_signal.astype(bool), weight
