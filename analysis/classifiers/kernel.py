"""Support vector machines with the kernel exp(-gamma |x - y|^2), for several values of C at once.

Both solvers minimise |w|^2 / 2 + C sum_i weight_i hinge(y_i f(x_i)), and return f as a sum of kernels.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError

BLOCK_ENTRIES = 2**18
SMOOTHING = 0.1  # the hinge is a parabola within this distance of its corner
MAX_NEWTON_STEPS = 200
MAX_SEEDING_EVENTS = 10_000


@dataclass(frozen=True, eq=False)
class Machine:
    """f(x) = intercept + sum_j coefficients_j exp(-gamma |x - centres_j|^2), positive for signal."""

    centres: NDArray
    gamma: float
    coefficients: NDArray
    intercept: float

    def margin(self, inputs: NDArray) -> NDArray[np.float64]:
        return kernel_product(inputs, self.centres, self.gamma, self.coefficients) + self.intercept


def _kernel_blocks(inputs: NDArray, centres: NDArray, gamma: float) -> Iterator[tuple[slice, NDArray]]:
    # One product gives the whole exponent. Double precision, because the coefficients cancel by many digits.
    centres = centres.astype(float)
    right = gamma * np.vstack([2 * centres.T, -np.ones(len(centres)), -np.square(centres).sum(axis=1)])
    step = 2 ** int(np.log2(max(BLOCK_ENTRIES // len(centres), 256)))
    for start in range(0, len(inputs), step):
        block = inputs[start : start + step].astype(float)
        exponent = np.column_stack([block, np.square(block).sum(axis=1), np.ones(len(block))]) @ right
        np.maximum(exponent, -40.0, out=exponent)  # smaller values end as subnormal numbers, which are slow
        yield slice(start, start + step), np.exp(exponent, out=exponent)


def kernel_product(inputs: NDArray, centres: NDArray, gamma: float, factor: NDArray) -> NDArray[np.float64]:
    """K(inputs, centres) @ factor, without ever holding the whole of K."""
    product = np.empty((len(inputs), *factor.shape[1:]))
    for rows, block in _kernel_blocks(inputs, centres, gamma):
        product[rows] = block @ factor
    return product


def exact_machines(
    inputs: NDArray, is_signal: NDArray, weight: NDArray, gamma: float, costs: Sequence[float]
) -> list[Machine]:
    """libsvm, through scikit-learn; the time grows with the square of the number of events."""
    from sklearn.svm import SVC

    fits = (SVC(C=cost, gamma=gamma).fit(inputs, is_signal, sample_weight=weight) for cost in costs)
    return [Machine(fit.support_vectors_, gamma, fit.dual_coef_[0], float(fit.intercept_[0])) for fit in fits]


def choose_landmarks(inputs: NDArray, weight: NDArray, n_landmarks: int, rng: np.random.Generator) -> NDArray:
    """Events spread over the sample by k-means++ seeding, which also covers the tails, where a search cuts."""
    pool = inputs[np.unique(rng.choice(len(inputs), max(MAX_SEEDING_EVENTS, 5 * n_landmarks), p=weight / weight.sum()))]
    columns = np.ascontiguousarray(pool.T, dtype=np.float32)
    chosen = [int(rng.integers(len(pool)))]
    distance = np.full(len(pool), np.inf)
    while len(chosen) < n_landmarks:
        np.minimum(distance, np.square(columns - columns[:, chosen[-1], None]).sum(axis=0), out=distance)
        cumulative = np.cumsum(distance)
        if cumulative[-1] == 0:
            break
        chosen.append(int(np.searchsorted(cumulative, rng.random() * cumulative[-1])))
    return pool[chosen]


def approximate_machines(
    inputs: NDArray, is_signal: NDArray, weight: NDArray, gamma: float, costs: Sequence[float], landmarks: NDArray
) -> list[Machine]:
    """The SVM within the span of the landmarks' kernels (Nystroem); the time grows linearly with the events.

    All costs share one feature map, and each starts from the solution of the one before, so give them in rising order.
    """
    values, vectors = np.linalg.eigh(kernel_product(landmarks, landmarks, gamma, np.eye(len(landmarks))))
    resolved = values > 1e-9 * values[-1]
    whitening = vectors[:, resolved] / np.sqrt(values[resolved])
    # Row i is y_i (phi(x_i), 1), so that its product with the solution is the event's signed margin.
    rows = np.ones((len(inputs), whitening.shape[1] + 1), np.float32)
    for block_rows, block in _kernel_blocks(inputs, landmarks, gamma):
        rows[block_rows, :-1] = block @ whitening
    rows *= np.where(is_signal, 1, -1).astype(np.float32)[:, None]

    machines, solution = [], np.zeros(rows.shape[1])
    for cost in costs:
        solution = _minimise(rows, cost * weight, solution)
        machines.append(Machine(landmarks, gamma, whitening @ solution[:-1], float(solution[-1])))
    return machines


def _pull(margin: NDArray) -> NDArray:
    """Minus the slope of the smoothed hinge: one inside the margin, zero beyond it."""
    return np.clip((1 + SMOOTHING - margin) / (2 * SMOOTHING), 0, 1)


def _minimise(rows: NDArray, cost: NDArray, start: NDArray) -> NDArray:
    """Newton's method on the primal problem. Only events that enter or leave the parabola change the Hessian."""
    penalised = np.append(np.ones(len(start) - 1), 0)  # all but the intercept
    hessian = np.diag(penalised + 1e-6 * (1 - penalised) * cost.sum())
    solution, margin = start, (rows @ start.astype(np.float32)).astype(float)
    curved, pull, force = np.zeros(len(rows), bool), np.zeros(len(rows)), np.zeros(len(start))
    for _ in range(MAX_NEWTON_STEPS):
        previous_pull, pull = pull, _pull(margin)
        was_curved, curved = curved, (pull > 0) & (pull < 1)
        for block_rows, block in _gather(rows, pull != previous_pull):
            force += (cost[block_rows] * (pull[block_rows] - previous_pull[block_rows])) @ block
        for sign, changed in (1, curved & ~was_curved), (-1, was_curved & ~curved):
            for block_rows, block in _gather(rows, changed):
                block *= np.sqrt(cost[block_rows] / (2 * SMOOTHING))[:, None]
                hessian += sign * (block.T @ block)

        gradient = penalised * solution - force
        step = -np.linalg.solve(hessian, gradient)
        objective = penalised @ solution**2 / 2 + cost @ (pull * (1 + SMOOTHING - margin - SMOOTHING * pull))
        if -gradient @ step <= 1e-6 * objective:
            return solution
        shift = (rows @ step.astype(np.float32)).astype(float)
        length = _line_search(margin, shift, cost, (penalised * step) @ solution, penalised @ step**2)
        solution, margin = solution + length * step, margin + length * shift
    raise AnalysisError(f"classifier: the SVM did not converge in {MAX_NEWTON_STEPS} steps")


def _gather(rows: NDArray, wanted: NDArray) -> Iterator[tuple[NDArray, NDArray]]:
    """The wanted rows in double precision, a bounded number at a time."""
    indices = np.flatnonzero(wanted)
    for start in range(0, len(indices), 2048):
        yield indices[start : start + 2048], rows[indices[start : start + 2048]].astype(float)


def _line_search(margin: NDArray, shift: NDArray, cost: NDArray, slope: float, curvature: float) -> float:
    """A step length near the minimum; `slope` and `curvature` are those of the penalty along the step."""
    from scipy.optimize import brentq

    weighted_shift = cost * shift

    def derivative(length: float) -> float:
        return slope + length * curvature - weighted_shift @ _pull(margin + length * shift)

    return 1.0 if derivative(1.0) <= 0 or derivative(0.0) >= 0 else brentq(derivative, 0.0, 1.0, rtol=0.05)
