"""The two regressions behind the Fisher method. Features have shape (features, points), with a last row of ones."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

# In effective events: how hard the slopes of the shares are pulled towards the network's own claim.
SHARE_PRIORS = (10_000.0, 1000.0, 100.0, 10.0)
SIZE_PRIOR = 4.0  # the same for the size of a process's weights, towards one size everywhere


def whitening(features: NDArray) -> NDArray[np.float64]:
    """The matrix that centres and decorrelates the features, and keeps the row of ones."""
    variances, axes = np.linalg.eigh(np.cov(features[:-1], bias=True))
    matrix = np.eye(len(features))
    matrix[:-1, :-1] = (axes / np.sqrt(variances + 0.01)).T  # a direction without spread is not blown up
    matrix[:-1, -1] = -matrix[:-1, :-1] @ features[:-1].mean(axis=1)
    return matrix


class _CrossEntropy:
    def __init__(self, features: NDArray, process: NDArray, weight: NDArray, n_processes: int) -> None:
        self.features, self.weight = features.astype(np.float32), weight
        self.weighted = (features * weight).T.astype(np.float32)
        self.moments = np.array([np.bincount(process, row * weight, n_processes) for row in features]).T

    def __call__(self, slopes: NDArray) -> tuple[float, NDArray]:
        """The value and its gradient."""
        exponents = slopes.astype(np.float32) @ self.features
        highest = exponents.max(axis=0)
        exponents -= highest
        shares = np.exp(np.maximum(exponents, -50, out=exponents), out=exponents)  # tinier numbers slow the processor
        norm = shares.sum(axis=0)
        shares /= norm
        value = self.weight @ (highest + np.log(norm)) - (slopes * self.moments).sum()
        return value, shares @ self.weighted - self.moments


def fit_shares(features: NDArray, process: NDArray, weight: NDArray, claim: NDArray) -> NDArray[np.float64]:
    """Multinomial logistic regression: slopes of shape (processes, features).

    They are a free multiple of `claim` plus penalised corrections. The penalty is relaxed for as long as held-out
    points clearly gain, so a small sample trusts the network and a large one corrects it.
    """

    def cross_entropy(points: slice | NDArray) -> _CrossEntropy:
        return _CrossEntropy(features[:, points], process[points], weight[points], len(claim))

    def fit(loss: _CrossEntropy, prior: float, start: tuple[float, NDArray]) -> tuple[float, NDArray]:
        penalty = np.append(np.full(len(features) - 1, prior), 0.01)
        total = weight.sum()
        # Steps in units of the rough curvature take a fraction of the iterations.
        unit = np.sqrt(total / (loss.moments[:, -1:] + penalty))

        def objective(parameters: NDArray) -> tuple[float, NDArray]:
            correction = parameters[1:].reshape(claim.shape) * unit
            value, gradient = loss(parameters[0] * claim + correction)
            value += (penalty * correction**2).sum() / 2
            return value / total, np.append((gradient * claim).sum(), (gradient + penalty * correction) * unit) / total

        options = {"maxiter": 100, "maxcor": 30, "ftol": 1e-6}
        best = minimize(objective, np.append(start[0], start[1] / unit), jac=True, method="L-BFGS-B", options=options).x
        return best[0], best[1:].reshape(claim.shape) * unit

    def held_out_losses(multiple: float, correction: NDArray) -> NDArray:
        exponents = (multiple * claim + correction) @ features[:, held_out]
        return -weight[held_out] * log_softmax(exponents, axis=0)[process[held_out], np.arange(exponents.shape[1])]

    held_out = np.arange(len(process)) % 3 == 2
    training = cross_entropy(~held_out)
    best_prior = SHARE_PRIORS[0]
    best = latest = fit(training, best_prior, (1.0, np.zeros_like(claim)))
    for prior in SHARE_PRIORS[1:]:
        latest = fit(training, prior, latest)
        gains = held_out_losses(*best) - held_out_losses(*latest)
        if gains.sum() > 2 * np.linalg.norm(gains):  # two standard errors
            best_prior, best = prior, latest
        elif gains.sum() <= 0:
            break
    multiple, correction = fit(cross_entropy(slice(None)), best_prior, best)
    return multiple * claim + correction


def fit_size(features: NDArray, size: NDArray, weight: NDArray) -> NDArray[np.float64]:
    """Gamma regression: the slopes of the logarithm of the mean of `size`, pulled towards zero."""
    slopes = np.zeros(len(features))
    for _ in range(20):
        ratio = size * np.exp(-slopes @ features)
        # The mean of the observed and the expected curvature bounds the step where either alone would overshoot.
        curvature = (features * (weight * (1 + ratio) / 2)) @ features.T + SIZE_PRIOR * np.eye(len(features))
        step = np.linalg.solve(curvature, features @ (weight * (ratio - 1)) - SIZE_PRIOR * slopes)
        slopes += step
        if np.abs(step).max() < 1e-3:
            break
    return slopes
