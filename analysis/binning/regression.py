"""The two regressions behind the Fisher method. Features have shape (features, points), with a last row of ones."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

# In effective events: how hard the slopes of the shares are pulled towards the network's own claim.
SHARE_PRIORS = (10_000.0, 1000.0, 100.0, 10.0)
SIZE_PRIOR = 4.0  # the same for the size of a process's weights, towards one size everywhere


def whitening(features: NDArray) -> NDArray[np.float64]:
    """Return the matrix that centres and decorrelates the features, and keeps the row of ones."""
    varying = features[:-1]
    variances, axes = np.linalg.eigh(np.cov(varying, bias=True))
    rotation = (axes / np.sqrt(variances + 0.01)).T  # a direction without spread is not blown up
    matrix = np.eye(len(features))
    matrix[:-1, :-1] = rotation
    matrix[:-1, -1] = -matrix[:-1, :-1] @ varying.mean(axis=1)
    return matrix


class _CrossEntropy:
    """The loss of some points, if the shares of the processes are the softmax of `slopes @ features`."""

    def __init__(self, features: NDArray, process: NDArray, weight: NDArray, n_processes: int) -> None:
        self.features = features.astype(np.float32)
        self.weight = weight
        self.weighted_features = (features * weight).T.astype(np.float32)
        # The weighted sum of each feature over each process, of shape (processes, features).
        if process.ndim == 1:
            self.moments = np.array([np.bincount(process, row * weight, n_processes) for row in features]).T
        else:
            self.moments = (features * weight @ process).T

    def __call__(self, slopes: NDArray) -> tuple[float, NDArray]:
        """Return the loss and its gradient."""
        exponents = slopes.astype(np.float32) @ self.features
        highest = exponents.max(axis=0)
        exponents -= highest
        np.maximum(exponents, -50, out=exponents)  # tinier numbers slow the processor
        shares = np.exp(exponents, out=exponents)
        norm = shares.sum(axis=0)
        shares /= norm
        value = self.weight @ (highest + np.log(norm)) - (slopes * self.moments).sum()
        gradient = shares @ self.weighted_features - self.moments
        return value, gradient


class _Solution(NamedTuple):
    """Slopes, as a multiple of those that the network claims plus a correction."""

    multiple: float
    correction: NDArray

    def slopes(self, claim: NDArray) -> NDArray:
        return self.multiple * claim + self.correction


def fit_shares(features: NDArray, process: NDArray, weight: NDArray, claim: NDArray) -> NDArray[np.float64]:
    """Return the slopes of a multinomial logistic regression, of shape (processes, features).

    They are a free multiple of `claim` plus penalised corrections. The penalty is relaxed for as long as held-out
    points clearly gain, so a small sample trusts the network and a large one corrects it.

    `process` holds the index of each point's process, or else its shares in them, of shape (points, processes).
    """
    n_processes = len(claim)
    total_weight = weight.sum()
    is_held_out = np.arange(len(process)) % 3 == 2

    def held_out_losses(solution: _Solution) -> NDArray:
        log_shares = log_softmax(solution.slopes(claim) @ features[:, is_held_out], axis=0)
        if process.ndim == 1:
            of_true_process = log_shares[process[is_held_out], np.arange(log_shares.shape[1])]
        else:
            of_true_process = np.vecdot(log_shares.T, process[is_held_out])
        return -weight[is_held_out] * of_true_process

    training_loss = _CrossEntropy(features[:, ~is_held_out], process[~is_held_out], weight[~is_held_out], n_processes)
    best_prior = SHARE_PRIORS[0]
    as_claimed = _Solution(1.0, np.zeros_like(claim))
    best = latest = _penalised_fit(training_loss, claim, best_prior, as_claimed, total_weight)
    for prior in SHARE_PRIORS[1:]:
        latest = _penalised_fit(training_loss, claim, prior, latest, total_weight)
        gains = held_out_losses(best) - held_out_losses(latest)
        if gains.sum() > 2 * np.linalg.norm(gains):  # two standard errors
            best_prior = prior
            best = latest
        elif gains.sum() <= 0:
            break

    whole_loss = _CrossEntropy(features, process, weight, n_processes)
    return _penalised_fit(whole_loss, claim, best_prior, best, total_weight).slopes(claim)


def _penalised_fit(
    loss: _CrossEntropy, claim: NDArray, prior: float, start: _Solution, total_weight: float
) -> _Solution:
    """Return the solution that minimises the loss plus prior x correction^2 / 2."""
    n_features = claim.shape[1]
    penalty = np.append(np.full(n_features - 1, prior), 0.01)  # the constant term is nearly free
    # Steps in units of the rough curvature take a fraction of the iterations.
    unit = np.sqrt(total_weight / (loss.moments[:, -1:] + penalty))

    def solution_of(parameters: NDArray) -> _Solution:
        return _Solution(parameters[0], parameters[1:].reshape(claim.shape) * unit)

    def objective(parameters: NDArray) -> tuple[float, NDArray]:
        solution = solution_of(parameters)
        value, gradient = loss(solution.slopes(claim))
        value += (penalty * solution.correction**2).sum() / 2
        by_multiple = (gradient * claim).sum()
        by_correction = (gradient + penalty * solution.correction) * unit
        return value / total_weight, np.append(by_multiple, by_correction) / total_weight

    first_guess = np.append(start.multiple, start.correction / unit)
    options = {"maxiter": 100, "maxcor": 30, "ftol": 1e-6}
    return solution_of(minimize(objective, first_guess, jac=True, method="L-BFGS-B", options=options).x)


def fit_size(features: NDArray, size: NDArray, weight: NDArray) -> NDArray[np.float64]:
    """Return the slopes of the logarithm of the mean of `size`, from a Gamma regression that pulls them to zero."""
    slopes = np.zeros(len(features))
    prior_curvature = SIZE_PRIOR * np.eye(len(features))
    for _ in range(20):  # Newton's method
        ratio = size * np.exp(-slopes @ features)  # to the mean that the slopes predict
        # The mean of the observed and the expected curvature bounds the step where either alone would overshoot.
        point_curvature = weight * (1 + ratio) / 2
        curvature = (features * point_curvature) @ features.T + prior_curvature
        gradient = features @ (weight * (ratio - 1)) - SIZE_PRIOR * slopes
        step = np.linalg.solve(curvature, gradient)
        slopes += step
        if np.abs(step).max() < 1e-3:
            break
    return slopes
