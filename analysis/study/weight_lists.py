"""From the changes that the members of a list of weights make, to the two sides of one uncertainty."""

import numpy as np

from analysis.config.weight_lists import Combination
from analysis.study.histograms import Array


def combined(combination: Combination, change: Array, noise: Array) -> tuple[Array, Array]:
    """Combine the members in each bin into the changes up and down, and the noise of those.

    An envelope is their largest and smallest change, with the nominal among them. Hessian eigenvectors add in
    quadrature, and replicas give their standard deviation.

    Args:
        combination: The kind of list.
        change: Varied minus nominal, with the members along the first axis.
        noise: The MC variance of that.
    """
    if combination == "envelope":
        change, noise = (np.concatenate([np.zeros_like(each[:1]), each]) for each in (change, noise))
        extremes = np.array([change.argmax(0), change.argmin(0)])
        return np.take_along_axis(change, extremes, 0), np.take_along_axis(noise, extremes, 0)
    if combination == "replicas":
        change, noise = (change - change.mean(0)) / np.sqrt(len(change) - 1), noise / (len(change) - 1)
    squares = (change**2).sum(0)
    size = np.sqrt(squares)
    size_noise = np.divide((change**2 * noise).sum(0), squares, out=np.zeros_like(size), where=squares > 0)
    return np.array([size, -size]), np.array([size_noise, size_noise])
