"""Removes simulation noise from shape variations, in bins that have positions but no order.

A variation's relative change is split into orthogonal layers: a constant, a part linear in the scores, broad bumps,
narrow bumps, and what is left in single bins. The noise that each layer must hold is known, and each is scaled by the
fraction of its power that is not noise (block James-Stein shrinkage). The change of the total yield is kept exactly.
"""

import itertools

import numpy as np
from numpy.typing import NDArray

BUMPS = (8, 24)  # the number of centres in the broad and in the narrow layer
SIGNIFICANT = 3.0  # standard deviations by which the single-bin layer must exceed its noise to be kept at all


class Smoother:
    """For the variations of one channel. Arrays are (processes, bins); bins without a positive yield do not vary."""

    def __init__(self, yields: NDArray, variances: NDArray, positions: NDArray | None) -> None:
        self.filled = yields > 0
        self.yields = np.where(self.filled, yields, 0.0)
        self.inverse = _ratio(self.filled, self.yields)
        self.relative_variances = variances * self.inverse**2
        # A variation's own noise estimate fluctuates with it, and would bias a weighted fit. So bins are weighted by
        # their effective events, allowing for events of the process's typical weight that might enter.
        typical = _ratio(variances.sum(axis=1), self.yields.sum(axis=1))[:, None]
        spread = variances + typical * (self.yields + typical)
        weights = np.where(spread > 0, _ratio(self.yields**2, spread), self.yields)
        self.weights = _ratio(weights, weights.sum(axis=1, keepdims=True))
        layers = _layers(positions, yields.shape[1])
        self.edges = np.cumsum([0] + [len(layer) for layer in layers])
        functions = np.concatenate(layers)
        # Gram-Schmidt for each process; the ridge lets functions that add nothing new fade out.
        overlaps = (functions * self.weights[:, None]) @ functions.T + 1e-10 * np.eye(len(functions))
        self.basis = np.linalg.inv(np.linalg.cholesky(overlaps)) @ functions  # (processes, functions, bins)
        self.squares = self.basis**2
        self.unexplained = np.maximum(1 - self.weights * self.squares.sum(axis=1), 0.0)

    def __call__(self, varied: NDArray, noise: NDArray) -> NDArray:
        change = (varied - self.yields) * self.inverse
        rate = self._mean(change)
        change = (change - rate) * self.filled
        noise = self._noise_of_ratio(noise, change, rate)
        amplitudes = np.matvec(self.basis, self.weights * change)
        amplitude_noise = np.matvec(self.squares, self.weights**2 * noise)
        residual = change - np.vecmat(amplitudes, self.basis)
        for first, last in itertools.pairwise(self.edges[1:]):
            power, expected = ((part[:, first:last]).sum(axis=1) for part in (amplitudes**2, amplitude_noise))
            amplitudes[:, first:last] *= _ratio(np.maximum(power - expected, 0.0), power)[:, None]
        smooth = np.vecmat(amplitudes, self.basis)

        # A bin that few events enter or leave underestimates its own noise, so the process's average is a floor.
        pooled = _ratio((self.weights * noise).sum(axis=1), self.filled.sum(axis=1))
        bin_noise = np.maximum(noise, _ratio(pooled[:, None], self.weights))
        smooth += residual * self._real_fraction(residual, noise, bin_noise)
        # A change that noise would reach in none of the bins is real, however lonely.
        stands_out = (change - smooth) ** 2 > (2 * np.log(change.shape[1]) + 6) * bin_noise
        smooth = np.where(stands_out, change, smooth)
        return self.yields * (1 + rate + smooth - self._mean(smooth))

    def _mean(self, change: NDArray) -> NDArray:
        return _ratio((change * self.yields).sum(axis=1), self.yields.sum(axis=1))[:, None]

    def _noise_of_ratio(self, noise: NDArray, change: NDArray, rate: NDArray) -> NDArray:
        """A change that all events of a bin share fluctuates with the nominal yield, and cancels in the ratio."""
        noise = noise * self.inverse**2
        scatter = np.maximum(noise - (change + rate) ** 2 * self.relative_variances, 0.0)
        return np.minimum(noise, scatter + change**2 * self.relative_variances)

    def _real_fraction(self, residual: NDArray, noise: NDArray, bin_noise: NDArray) -> NDArray:
        expected = self.weights * noise * self.unexplained
        excess = (self.weights * residual**2 - expected).sum(axis=1)
        excess *= excess > SIGNIFICANT * np.sqrt(2 * (expected**2).sum(axis=1))
        real = _ratio(excess, (self.weights * self.unexplained).sum(axis=1))[:, None]
        return _ratio(real, real + bin_noise)


def _layers(positions: NDArray | None, bins: int) -> list[NDArray]:
    """Functions of the bins, (functions, bins) for each layer, from the smoothest to the most local."""
    layers = [np.ones((1, bins))]
    if positions is None:
        return layers
    scaled = _ratio(positions - positions.mean(axis=0), positions.std(axis=0))
    layers.append(scaled.T)
    # Each new centre is the bin furthest from all the earlier ones.
    distances, nearest = [], (scaled**2).sum(axis=1)
    for count in BUMPS:
        for _ in range(count):
            distances.append(((scaled - scaled[nearest.argmax()]) ** 2).sum(axis=1))
            nearest = np.minimum(nearest, distances[-1])
        if nearest.max() == 0:  # every bin is a centre
            break
        layers.append(np.exp(-np.array(distances[-count:]) / (2 * nearest.max())))
    return layers


def _ratio(numerator: NDArray, denominator: NDArray) -> NDArray:
    """Zero where the denominator is."""
    return numerator / np.where(denominator > 0, denominator, np.inf)
