"""Shape uncertainties without the noise of the varied samples."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

LOG_PURITY_SCALE = 2.0  # a shape may change over a factor of e^2 in signal / background


def smoothed_changes(changes: NDArray, signal: NDArray, backgrounds: NDArray, variance: NDArray) -> NDArray[np.float64]:
    """The smooth part of each column of `changes`, the (cells, uncertainties) changes of the background yield.

    Gaussian-process regression. Each process's relative change is taken as a smooth function of the cell's purity
    and make-up, and the noise as a multiple of the cell's MC variance. That multiple is small for a reweighting and
    large for an independent sample, so each column gets the one with the highest marginal likelihood.
    """
    background = backgrounds.sum(axis=1)
    noise = np.sqrt(variance)[:, None]
    place = np.column_stack([np.log(signal / background) / LOG_PURITY_SCALE, np.sqrt(backgrounds.T / background).T])
    distance = np.sqrt(3) * cdist(place, place)
    matern = (1 + distance) * np.exp(-distance)
    strengths, modes = np.linalg.eigh((backgrounds / noise) @ (backgrounds / noise).T * matern)
    amplitudes = modes.T @ (changes / noise)

    # For each trial ratio of shape to noise, the variance of each mode in units of the noise.
    spread = 1 + np.logspace(-1, 11, 49)[:, None] * np.maximum(strengths / strengths.max(), 0)
    noise_level = (1 / spread) @ amplitudes**2 + np.finfo(float).tiny
    deviance = len(strengths) * np.log(noise_level) + np.log(spread).sum(axis=1, keepdims=True)
    return noise * (modes @ (amplitudes * (1 - 1 / spread[deviance.argmin(axis=0)].T)))
