"""SVM-HINT: choose an SVM's C and gamma for discovery significance (Sahin et al., doi:10.1016/j.nima.2016.09.017)."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple, Self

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
MIN_EVENTS = 4  # of signal, and as many of background


@dataclass(frozen=True)
class SearchPoint:
    """A point that the search tried, with the significance of the best cut in each half and their `objective`."""

    C: float
    gamma: float
    z_train: float
    z_test: float
    objective: float
    stage: int


class _GridPoint(NamedTuple):
    """A point of the search as two powers of ten. Halving their steps is exact, so equal points compare equal."""

    gamma_exponent: float
    cost_exponent: float


class _Trial(NamedTuple):
    point: SearchPoint
    machine: Machine


class _Events(NamedTuple):
    """Scaled inputs with one row an event, and each event's class and weight."""

    inputs: NDArray
    is_signal: NDArray
    weight: NDArray


def objective(z_train: float, z_test: float) -> float:
    """Return what the search maximises: the test significance, less a penalty for differing from that in training."""
    if z_test > 0:
        return z_test * (1 - abs(z_test - z_train) / (z_test + z_train))
    return 0.0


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
        """Run the search, and return this object with its results.

        They are `points_`, which lists all that were tried; `best_` and its `machine_`; the `scaling_` of the features;
        and `tuning_`, the mask of the test half.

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
        if test_half is None:
            test_half = set_aside(is_signal, rng.random(len(weight)), 0.5)
        self.tuning_ = test_half
        events = _Events(scale(self.scaling_, features), is_signal, weight)

        training_weight = positive_weights(features, is_signal, weight) * ~test_half
        rows = np.flatnonzero(training_weight)
        if len(np.unique(is_signal[rows])) < 2:
            raise AnalysisError("the SVM needs a positive yield of both signal and background")
        training = _Events(events.inputs[rows], is_signal[rows], balanced(is_signal[rows], training_weight[rows]))
        landmarks = None
        if len(rows) > self.exact_events:
            landmarks = choose_landmarks(training.inputs, training.weight, self.landmarks, rng)

        trials: dict[_GridPoint, _Trial] = {}
        grid = [_GridPoint(*exponents) for exponents in product(GAMMA_EXPONENTS[: self.n_gammas], COST_EXPONENTS)]
        # One BLAS thread a job, so that the result is the same for any number of jobs.
        with threadpool_limits(1), ThreadPoolExecutor(self.n_jobs) as pool:
            for stage in range(STAGES):
                job = partial(self._try_points, training=training, landmarks=landmarks, events=events, stage=stage)
                for new_trials in pool.map(job, _group_by_gamma(grid)):
                    trials.update(new_trials)
                best = max(trials, key=lambda grid_point: trials[grid_point].point.objective)
                grid = [neighbour for neighbour in _neighbours(best, stage + 1) if neighbour not in trials]
                if progress:
                    progress((stage + 1) / STAGES)
        self.points_ = [trial.point for trial in trials.values()]
        self.best_, self.machine_ = trials[best]
        return self

    def _try_points(
        self, grid: Sequence[_GridPoint], training: _Events, landmarks: NDArray | None, events: _Events, stage: int
    ) -> dict[_GridPoint, _Trial]:
        """Train at points that share a gamma, and return how each does on the two halves of `events`."""
        gamma = 10 ** grid[0].gamma_exponent / events.inputs.shape[1]
        costs = [10**grid_point.cost_exponent for grid_point in grid]
        machines, margins = self.solve(training, gamma, costs, landmarks, events.inputs)
        trials = {}
        for grid_point, cost, machine, margin in zip(grid, costs, machines, margins, strict=True):
            z_train = self._significance(margin, events, ~self.tuning_)
            z_test = self._significance(margin, events, self.tuning_)
            point = SearchPoint(cost, gamma, z_train, z_test, objective(z_train, z_test), stage)
            trials[grid_point] = _Trial(point, machine)
        return trials

    def solve(
        self,
        sample: tuple[NDArray, NDArray, NDArray],
        gamma: float,
        costs: Sequence[float],
        landmarks: NDArray | None,
        inputs: NDArray,
    ) -> tuple[list[Machine], list[NDArray]]:
        """Return a machine for each cost, and each machine's margins on `inputs`.

        Args:
            sample: The inputs, classes and weights to train on.
            gamma, costs: The kernel's gamma, and the values of C in rising order.
            landmarks: The events whose kernels approximate the full one; None for the exact kernel.
            inputs: One row an event.
        """
        if landmarks is None:
            machines = exact_machines(*sample, gamma, costs)
            return machines, [machine.margin(inputs) for machine in machines]
        machines = approximate_machines(*sample, gamma, costs, landmarks)
        # These machines share their centres, so the kernel is computed once for all.
        coefficients = np.column_stack([machine.coefficients for machine in machines])
        sums = kernel_product(inputs, landmarks, gamma, coefficients)
        margins = [column + machine.intercept for column, machine in zip(sums.T, machines, strict=True)]
        return machines, margins

    def decision_function(self, features: ArrayLike) -> NDArray[np.float64]:
        """Return the best machine's margin for each row of features. It is positive on the signal's side."""
        inputs = scale(self.scaling_, np.asarray(features, np.float32))
        return self.machine_.margin(inputs)

    def _significance(self, margin: NDArray, events: _Events, half: NDArray[np.bool_]) -> float:
        """Return the significance of the best cut on one half of the events, scaled to the yield of all."""
        cut = best_cut(margin[half], events.is_signal[half], 2 * events.weight[half], self.background_uncertainty)
        return cut.significance


def _group_by_gamma(grid: Sequence[_GridPoint]) -> list[list[_GridPoint]]:
    """Return a list of the points for each gamma, in the order of the grid."""
    groups: dict[float, list[_GridPoint]] = {}
    for point in grid:
        groups.setdefault(point.gamma_exponent, []).append(point)
    return list(groups.values())


def _neighbours(centre: _GridPoint, stage: int) -> list[_GridPoint]:
    """Return a point and the eight around it, at the step sizes of this stage."""
    gamma_step = (GAMMA_EXPONENTS[1] - GAMMA_EXPONENTS[0]) / 2**stage
    cost_step = (COST_EXPONENTS[1] - COST_EXPONENTS[0]) / 2**stage
    points = []
    for gamma_shift in (-gamma_step, 0, gamma_step):
        for cost_shift in (-cost_step, 0, cost_step):
            points.append(_GridPoint(centre.gamma_exponent + gamma_shift, centre.cost_exponent + cost_shift))
    return points


def _checked(features: ArrayLike, is_signal: ArrayLike, weight: ArrayLike | None) -> tuple[NDArray, NDArray, NDArray]:
    """Return the arguments of `SVMSearch.fit` as arrays, or raise an error that says what is wrong with them."""
    features = np.asarray(features, np.float32)
    is_signal = np.asarray(is_signal)
    weight = np.ones(is_signal.shape) if weight is None else np.asarray(weight, float)
    if features.ndim != 2 or not features.shape[1] or not is_signal.shape == weight.shape == features.shape[:1]:
        raise AnalysisError("the SVM needs features of shape (events, features), and one label and weight an event")
    if not np.isin(is_signal, (0, 1)).all() or not np.isfinite(weight).all():
        raise AnalysisError("the SVM needs labels that are true or false, and finite weights")
    if min(np.sum(is_signal == 0), np.sum(is_signal == 1)) < MIN_EVENTS:
        raise AnalysisError(f"the SVM needs at least {MIN_EVENTS} events each of signal and background")
    return features, is_signal.astype(bool), weight
