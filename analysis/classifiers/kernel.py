"""Support vector machines with the kernel exp(-gamma |x - y|^2), for several values of C at once.

Both solvers minimise |w|^2 / 2 + C sum_i weight_i hinge(y_i f(x_i)), and return f as a sum of kernels. Here y is 1 for
signal and -1 for background, and hinge(m) = max(0, 1 - m). C is called the *cost*, and f the *margin*.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError

BLOCK_ENTRIES = 2**18  # of the kernel matrix are held at a time
BLOCK_ROWS = 2048  # of the feature map are held in double precision at a time
SMOOTHING = 0.1  # the hinge is a parabola within this distance of its corner
MAX_NEWTON_STEPS = 200
LANDMARK_CANDIDATES = 10_000  # events, or five for each landmark if that is more


@dataclass(frozen=True, eq=False)
class Machine:
    """f(x) = intercept + sum_j coefficients_j exp(-gamma |x - centres_j|^2), positive for signal."""

    centres: NDArray
    gamma: float
    coefficients: NDArray
    intercept: float

    def margin(self, inputs: NDArray) -> NDArray[np.float64]:
        """Return f for each row of inputs."""
        return kernel_product(inputs, self.centres, self.gamma, self.coefficients) + self.intercept


def _kernel_blocks(inputs: NDArray, centres: NDArray, gamma: float) -> Iterator[tuple[slice, NDArray]]:
    """Yield the kernel matrix K(inputs, centres) in blocks of rows, each with the slice that says which they are."""
    # One product gives the whole exponent: -gamma |x - c|^2 = (x, |x|^2, 1) . gamma (2 c, -1, -|c|^2).
    # It is in double precision, because the coefficients cancel by many digits.
    centres = centres.astype(float)
    centre_squares = np.square(centres).sum(axis=1)
    centre_terms = gamma * np.vstack([2 * centres.T, -np.ones(len(centres)), -centre_squares])
    block_events = max(BLOCK_ENTRIES // len(centres), 256)
    block_events = 2 ** int(np.log2(block_events))  # a power of two, to divide the blocks of `Method.predict` evenly
    for start in range(0, len(inputs), block_events):
        rows = slice(start, start + block_events)
        block = inputs[rows].astype(float)
        input_terms = np.column_stack([block, np.square(block).sum(axis=1), np.ones(len(block))])
        exponent = input_terms @ centre_terms
        np.maximum(exponent, -40.0, out=exponent)  # smaller values end as subnormal numbers, which are slow
        yield rows, np.exp(exponent, out=exponent)


def kernel_product(inputs: NDArray, centres: NDArray, gamma: float, factor: NDArray) -> NDArray[np.float64]:
    """Return K(inputs, centres) @ factor, without ever holding the whole kernel matrix K."""
    product = np.empty((len(inputs), *factor.shape[1:]))
    for rows, block in _kernel_blocks(inputs, centres, gamma):
        product[rows] = block @ factor
    return product


def exact_machines(
    inputs: NDArray, is_signal: NDArray, weight: NDArray, gamma: float, costs: Sequence[float]
) -> list[Machine]:
    """Return a machine for each cost, from libsvm. The time grows with the square of the number of events."""
    from sklearn.svm import SVC

    machines = []
    for cost in costs:
        fitted = SVC(C=cost, gamma=gamma).fit(inputs, is_signal, sample_weight=weight)
        machines.append(Machine(fitted.support_vectors_, gamma, fitted.dual_coef_[0], float(fitted.intercept_[0])))
    return machines


def choose_landmarks(inputs: NDArray, weight: NDArray, n_landmarks: int, rng: np.random.Generator) -> NDArray:
    """Return up to `n_landmarks` rows of the inputs that are spread over the sample.

    This is k-means++ seeding: an event is drawn in proportion to its squared distance from the nearest landmark so far.
    It also covers the tails, where a search cuts.
    """
    n_draws = max(LANDMARK_CANDIDATES, 5 * n_landmarks)
    drawn = rng.choice(len(inputs), n_draws, p=weight / weight.sum())
    candidates = inputs[np.unique(drawn)]
    columns = np.ascontiguousarray(candidates.T, dtype=np.float32)

    chosen = [int(rng.integers(len(candidates)))]
    squared_distance = np.full(len(candidates), np.inf)
    while len(chosen) < n_landmarks:
        newest = columns[:, chosen[-1], None]
        np.minimum(squared_distance, np.square(columns - newest).sum(axis=0), out=squared_distance)
        cumulative = np.cumsum(squared_distance)
        if cumulative[-1] == 0:  # every candidate lies on a landmark
            break
        chosen.append(int(np.searchsorted(cumulative, rng.random() * cumulative[-1])))
    return candidates[chosen]


def approximate_machines(
    inputs: NDArray, is_signal: NDArray, weight: NDArray, gamma: float, costs: Sequence[float], landmarks: NDArray
) -> list[Machine]:
    """Return a machine for each cost, within the span of the landmarks' kernels (Nystroem's method).

    The time grows linearly with the events. All costs share one feature map, and each starts from the solution of the
    one before, so give them in rising order.
    """
    # The feature map phi(x) = K(x, landmarks) @ whitening has phi(x) . phi(x') close to K(x, x'). So a linear SVM
    # on phi, f(x) = w . phi(x) + intercept, is close to the exact one.
    landmark_kernel = kernel_product(landmarks, landmarks, gamma, np.eye(len(landmarks)))
    eigenvalues, eigenvectors = np.linalg.eigh(landmark_kernel)
    is_resolved = eigenvalues > 1e-9 * eigenvalues[-1]  # the others are rounding errors
    whitening = eigenvectors[:, is_resolved] / np.sqrt(eigenvalues[is_resolved])

    # Row i is y_i (phi(x_i), 1), so its product with the solution (w, intercept) is y_i f(x_i), the signed margin.
    signed_map = np.ones((len(inputs), whitening.shape[1] + 1), np.float32)
    for rows, block in _kernel_blocks(inputs, landmarks, gamma):
        signed_map[rows, :-1] = block @ whitening
    y = np.where(is_signal, 1, -1).astype(np.float32)
    signed_map *= y[:, None]

    machines = []
    solution = np.zeros(signed_map.shape[1])
    for cost in costs:
        solution = _minimise(signed_map, cost * weight, solution)
        machines.append(Machine(landmarks, gamma, whitening @ solution[:-1], float(solution[-1])))
    return machines


def _pull(signed_margin: NDArray) -> NDArray:
    """Return minus the slope of the smoothed hinge. It falls from one to zero around a signed margin of one."""
    return np.clip((1 + SMOOTHING - signed_margin) / (2 * SMOOTHING), 0, 1)


def _minimise(signed_map: NDArray, cost: NDArray, start: NDArray) -> NDArray:
    """Return the (w, intercept) that minimises |w|^2 / 2 + sum_i cost_i hinge(signed_map_i . (w, intercept)).

    This is Newton's method. The gradient and the Hessian are sums over the events, and each step updates them with only
    those events whose terms have changed.
    """
    n_events, n_parameters = signed_map.shape
    penalised = np.append(np.ones(n_parameters - 1), 0)  # one for w, zero for the intercept
    # The intercept gets a little curvature, so that the Hessian can be inverted even with no event on the parabola.
    hessian = np.diag(penalised + 1e-6 * (1 - penalised) * cost.sum())
    force = np.zeros(n_parameters)  # minus the gradient of the sum of hinges
    pull = np.zeros(n_events)
    on_parabola = np.zeros(n_events, bool)
    solution = start
    signed_margin = (signed_map @ start.astype(np.float32)).astype(float)

    for _ in range(MAX_NEWTON_STEPS):
        previous_pull = pull
        pull = _pull(signed_margin)
        for rows, block in _row_blocks(signed_map, pull != previous_pull):
            pull_change = pull[rows] - previous_pull[rows]
            force += (cost[rows] * pull_change) @ block

        # Only the parabola is curved, by 1 / (2 SMOOTHING).
        was_on_parabola = on_parabola
        on_parabola = (pull > 0) & (pull < 1)
        entered = on_parabola & ~was_on_parabola
        left = was_on_parabola & ~on_parabola
        for sign, changed in (1, entered), (-1, left):
            for rows, block in _row_blocks(signed_map, changed):
                block *= np.sqrt(cost[rows] / (2 * SMOOTHING))[:, None]
                hessian += sign * (block.T @ block)

        gradient = penalised * solution - force
        step = -np.linalg.solve(hessian, gradient)
        hinge = pull * (1 + SMOOTHING - signed_margin - SMOOTHING * pull)
        objective = penalised @ solution**2 / 2 + cost @ hinge
        if -gradient @ step <= 1e-6 * objective:  # a full step would gain next to nothing
            return solution

        margin_step = (signed_map @ step.astype(np.float32)).astype(float)
        penalty_slope = (penalised * step) @ solution
        penalty_curvature = penalised @ step**2
        length = _line_search(signed_margin, margin_step, cost, penalty_slope, penalty_curvature)
        solution = solution + length * step
        signed_margin = signed_margin + length * margin_step
    raise AnalysisError(f"classifier: the SVM did not converge in {MAX_NEWTON_STEPS} steps")


def _row_blocks(matrix: NDArray, is_wanted: NDArray) -> Iterator[tuple[NDArray, NDArray]]:
    """Yield the wanted rows in blocks: their indices, and a copy of them in double precision."""
    wanted = np.flatnonzero(is_wanted)
    for start in range(0, len(wanted), BLOCK_ROWS):
        rows = wanted[start : start + BLOCK_ROWS]
        yield rows, matrix[rows].astype(float)


def _line_search(
    signed_margin: NDArray, margin_step: NDArray, cost: NDArray, penalty_slope: float, penalty_curvature: float
) -> float:
    """Return the share of a Newton step, at most all of it, after which the objective is near its minimum.

    Args:
        signed_margin: Each event's, before the step.
        margin_step: How much the whole step changes it.
        cost: Each event's.
        penalty_slope, penalty_curvature: The first and second derivative of |w|^2 / 2 along the step.
    """
    from scipy.optimize import brentq

    weighted_step = cost * margin_step

    def derivative(length: float) -> float:
        pull = _pull(signed_margin + length * margin_step)
        return penalty_slope + length * penalty_curvature - weighted_step @ pull

    if derivative(1.0) <= 0 or derivative(0.0) >= 0:  # no minimum lies in between
        return 1.0
    return brentq(derivative, 0.0, 1.0, rtol=0.05)
