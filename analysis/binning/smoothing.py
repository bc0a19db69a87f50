"""Removes the simulation's noise from shape variations, in bins that have positions but no order.

A variation's relative change in process p and bin i is taken to be

    rate[p] + common(position[i]) + own[p](position[i]) + noise,

where `common` is shared by the backgrounds, which measure it together. Both functions are Gaussian processes, whose
size is that of the highest marginal likelihood: where the noise explains everything, nothing but the rate is left.
"""

import numpy as np
from numpy.typing import NDArray

MAX_FUNCTIONS = 40  # of the positions; finer structure counts as that of single bins
LENGTH = 3.0  # of the correlation between bins, in units of the spread of their positions
STRENGTHS = np.append(0, np.logspace(-1, 8, 28))  # trial ratios of the strongest function's variance to the noise
SIGNIFICANT = 6.0  # the fall in -2 ln L that shows single bins to vary by more than their noise
GARROTE = 3.0  # of a single bin, nothing is kept below this many times the variance of its noise
EXACT = 1e-12  # the least noise, relative to the MC variance


class Smoother:
    """Smooths the variations of one channel. Bins in which a process has no yield are left as they are.

    Args:
        yields: The signed nominal yields, of shape (processes, bins).
        variances: Their MC variances, to which the noise of a variation is taken to be proportional.
        positions: The bins' mean scores or any other coordinates, of shape (bins, dimensions); None if there are none.
        is_signal: The processes that take no part in the common function.
    """

    def __init__(self, yields: NDArray, variances: NDArray, positions: NDArray | None, is_signal: NDArray) -> None:
        self.yields, self.is_signal = yields, is_signal
        self.sizes = np.abs(yields)
        self.filled = self.sizes > 0
        self.inverse = _ratio(np.sign(yields), self.sizes)
        self.relative_variances = variances * self.inverse**2
        # A variation's own noise estimate fluctuates with it, and would bias a weighted fit. So bins are weighted by
        # their effective events, allowing for events of the process's typical weight that might enter.
        typical = _ratio(variances.sum(axis=1), self.sizes.sum(axis=1))[:, None]
        spread = variances + typical * (self.sizes + typical)
        self.weights = np.where(spread > 0, _ratio(self.sizes**2, spread), self.sizes)
        self.functions = smooth_functions(positions, yields.shape[1], LENGTH)
        self.by_process = _Regression(self.functions, self.weights)

    def __call__(self, changes: NDArray, noise: NDArray | None = None) -> NDArray:
        """Return the changes of the yields without their noise. The signed sum of each process stays as it is.

        Args:
            changes: Of shape (variations, processes, bins).
            noise: Their MC variances. A bin without noise keeps its change, so one that no event changes stays at
                zero. If the noise is not known, all that is not smooth counts as noise.
        """
        relative = changes * self.inverse
        rate = self._mean(relative)
        relative = (relative - rate) * self.filled
        pooled = changes.any(axis=2) & ~self.is_signal
        if noise is None:
            smooth = self._common(relative, pooled, None)
            smooth += self.by_process(relative - smooth, None)
            is_noisy = self.filled
        else:
            smooth = self._above_noise(relative, pooled, self._noise_of_ratio(noise, relative, rate))
            is_noisy = self.filled & (noise > 0)
        cleaned = np.where(is_noisy, self.yields * (rate + smooth - self._mean(smooth)), changes)

        # What the sum has lost goes back into the noisy bins, by their size: a signed total may be close to zero.
        lost = (changes - cleaned).sum(axis=2, keepdims=True)
        sizes = self.sizes * is_noisy
        return cleaned + lost * _ratio(sizes, sizes.sum(axis=-1, keepdims=True))

    def _above_noise(self, relative: NDArray, pooled: NDArray[np.bool_], noise: NDArray) -> NDArray:
        level = np.maximum(_ratio(np.vecdot(noise, self.weights), self.filled.sum(axis=1)), EXACT)
        common = self._common(relative, pooled, level)
        # One heavy event makes both a bump and a large noise in its bin. So a shape must also stand out of the noise
        # where it lies, and not only out of the average.
        place = self.by_process(relative - common, level) ** 2 * self.weights
        local = np.maximum(level, _ratio(np.vecdot(noise * self.weights, place), place.sum(axis=2)))
        smooth = common + self.by_process(relative - common, local)
        # A change that noise would reach in none of the bins is real, however lonely.
        bin_noise = np.maximum(noise, _ratio(level[..., None], self.weights))
        residual = relative - smooth - self._mean(relative - smooth)
        return smooth + residual * (residual**2 > (2 * np.log(relative.shape[2]) + 6) * bin_noise)

    def _common(self, relative: NDArray, pooled: NDArray[np.bool_], level: NDArray | None) -> NDArray:
        """The function that the pooled processes of each variation share; zero for the others."""
        common = np.zeros_like(relative)
        pools, pool_of = np.unique(pooled, axis=0, return_inverse=True)
        for index in np.flatnonzero(pools.sum(axis=1) > 1):
            rows = np.ix_(pool_of == index, pools[index])
            weights, values = self.weights[pools[index]], relative[rows]
            mean = np.zeros((len(values), 1, values.shape[2]))
            for _ in range(3):  # each process has a rate of its own, and fills other bins
                rates = _ratio(np.vecdot(values - mean, weights), weights.sum(axis=1))[..., None]
                mean = _ratio(((values - rates) * weights).sum(axis=1, keepdims=True), weights.sum(axis=0))
            mean_level = None
            if level is not None:
                shares = _ratio(weights, weights.sum(axis=0))[:, weights.any(axis=0)]
                mean_level = (level[rows] @ shares).mean(axis=1, keepdims=True)
            common[rows] = _Regression(self.functions, weights.sum(axis=0, keepdims=True))(mean, mean_level)
        return common

    def _mean(self, relative: NDArray) -> NDArray:
        return _ratio(np.vecdot(relative, self.sizes), self.sizes.sum(axis=1))[..., None]

    def _noise_of_ratio(self, noise: NDArray, relative: NDArray, rate: NDArray) -> NDArray:
        """A change that all events of a bin share fluctuates with the nominal yield, and cancels in the ratio."""
        noise = noise * self.inverse**2
        scatter = np.maximum(noise - (relative + rate) ** 2 * self.relative_variances, 0.0)
        return np.minimum(noise, scatter + relative**2 * self.relative_variances)


class _Regression:
    """Gaussian-process regression with a free constant, for each row of `weights`, in the modes of its prior."""

    def __init__(self, functions: NDArray, weights: NDArray) -> None:
        self.weights, self.share = weights, _ratio(weights, weights.sum(axis=1, keepdims=True))
        self.freedom = np.maximum((weights > 0).sum(axis=1) - 1, 1)
        centred = functions - (self.share @ functions.T)[..., None]
        power, axes = np.linalg.eigh((centred * weights[:, None]) @ centred.mT)
        power *= power > 1e-10 * power[:, -1:]
        self.modes = _ratio(axes, np.sqrt(np.abs(power))[:, None]).mT @ centred  # (rows, modes, bins), orthonormal
        self.spread = 1 + STRENGTHS * _ratio(power, power[:, -1:])[..., None]  # (rows, modes, strengths)
        self.complexity = np.log(self.spread).sum(axis=1)

    def __call__(self, values: NDArray, level: NDArray | None) -> NDArray:
        """The real part of values of shape (variations, rows, bins), whose noise is `level` / `weights`."""
        values = (values - np.vecdot(values, self.share)[..., None]).transpose(1, 0, 2)
        amplitudes = (values * self.weights[:, None]) @ self.modes.mT
        rest = values - amplitudes @ self.modes
        misfit = amplitudes**2 @ (1 / self.spread) + np.vecdot(rest**2, self.weights[:, None])[..., None]
        freedom, complexity = self.freedom[:, None, None], self.complexity[:, None]
        scatter = misfit / freedom + np.finfo(float).tiny  # of single bins, for each strength
        noise = scatter if level is None else level.T[..., None]
        deviance = misfit / noise + freedom * np.log(noise)
        with_single_bins = freedom * (1 + np.log(scatter)) + SIGNIFICANT
        is_real = (scatter > noise) & (with_single_bins < deviance)
        best = (np.where(is_real, with_single_bins, deviance) + complexity).argmin(axis=2)[..., None]
        spread = np.take_along_axis(self.spread.mT, best, axis=1)
        # The root leaves each mode the size that it is expected to have. The posterior mean would understate it.
        smooth = amplitudes * np.sqrt(1 - 1 / spread) @ self.modes
        rest = values - smooth
        if level is not None:
            real_share = np.maximum(1 - _ratio(GARROTE * noise, rest**2 * self.weights[:, None]), 0.0)
            smooth += rest * real_share * np.take_along_axis(is_real, best, axis=2)
        return smooth.transpose(1, 0, 2)


def smooth_functions(positions: NDArray | None, bins: int, length: float) -> NDArray:
    """Return functions of the bins, whose sum with standard normal factors has a Matern-3/2 covariance.

    Args:
        positions: The bins' coordinates, of shape (bins, dimensions); None if there are none.
        bins: The number of bins.
        length: The reach of the correlation, in units of the spread of the positions.

    Returns:
        An array of shape (functions, bins).
    """
    if positions is None or not np.ptp(positions, axis=0).any():
        return np.zeros((1, bins))
    places = (positions - positions.mean(axis=0)) / np.sqrt(positions.var(axis=0).sum()) / length
    # A Cholesky factor, of which each row adds the bin that the earlier ones describe worst.
    functions, left = np.zeros((min(bins, MAX_FUNCTIONS), bins)), np.ones(bins)
    pivot = (places**2).sum(axis=1).argmax()
    for function in functions:
        distance = np.linalg.norm(places - places[pivot], axis=1)
        function[:] = ((1 + distance) * np.exp(-distance) - functions[:, pivot] @ functions) / np.sqrt(left[pivot])
        left -= function**2
        if left[pivot := left.argmax()] < 1e-9:
            break
    return functions


def _ratio(numerator: NDArray, denominator: NDArray) -> NDArray:
    """Zero where the denominator is."""
    return numerator / np.where(denominator > 0, denominator, np.inf)
