"""Removes the simulation's noise from shape variations, in bins that have positions but no order.

A variation's relative change in process p and bin i is taken to be

    rate[p] + common(position[i]) + individual[p](position[i]) + noise,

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

# Below, `relative` holds relative changes of shape (variations, processes, bins). Their noise is a `level` for each
# variation and process, divided by the weight of the bin.


class Smoother:
    """Smooths the variations of one channel. Bins in which a process has no yield are left as they are.

    Args:
        yields: The signed nominal yields, of shape (processes, bins).
        variances: Their MC variances, to which the noise of a variation is taken to be proportional.
        positions: The bins' mean scores or any other coordinates, of shape (bins, dimensions); None if there are none.
        is_signal: The processes that take no part in the common function.
    """

    def __init__(self, yields: NDArray, variances: NDArray, positions: NDArray | None, is_signal: NDArray) -> None:
        self.yields = yields
        self.is_signal = is_signal
        self.sizes = np.abs(yields)
        self.is_filled = self.sizes > 0
        self.inverse_yields = _ratio(np.sign(yields), self.sizes)
        self.relative_variances = variances * self.inverse_yields**2

        # A variation's own noise estimate fluctuates with it, and would bias a weighted fit. So bins are weighted by
        # their effective events, allowing for events of the process's typical weight that might enter.
        typical_weight = _ratio(variances.sum(axis=1), self.sizes.sum(axis=1))[:, None]
        spread = variances + typical_weight * (self.sizes + typical_weight)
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
        relative = changes * self.inverse_yields
        rate = self._mean(relative)
        relative = (relative - rate) * self.is_filled
        is_pooled = changes.any(axis=2) & ~self.is_signal  # (variations, processes)
        if noise is None:
            smooth = self._common(relative, is_pooled, None)
            smooth += self.by_process(relative - smooth, None)
            is_noisy = self.is_filled
        else:
            smooth = self._above_noise(relative, is_pooled, self._noise_of_ratio(noise, relative, rate))
            is_noisy = self.is_filled & (noise > 0)
        smooth_changes = self.yields * (rate + smooth - self._mean(smooth))
        cleaned = np.where(is_noisy, smooth_changes, changes)

        # What the sum has lost goes back into the noisy bins, by their size: a signed total may be close to zero.
        lost = (changes - cleaned).sum(axis=2, keepdims=True)
        sizes = self.sizes * is_noisy
        return cleaned + lost * _ratio(sizes, sizes.sum(axis=-1, keepdims=True))

    def _above_noise(self, relative: NDArray, is_pooled: NDArray[np.bool_], noise: NDArray) -> NDArray:
        """Return the part of the relative changes that stands out of their known noise."""
        mean_level = _ratio(np.vecdot(noise, self.weights), self.is_filled.sum(axis=1))
        mean_level = np.maximum(mean_level, EXACT)
        common = self._common(relative, is_pooled, mean_level)
        individual = relative - common

        # One heavy event makes both a bump and a large noise in its bin. So a shape must also stand out of the noise
        # where it lies, and not only out of the average.
        prominence = self.by_process(individual, mean_level) ** 2 * self.weights
        local_level = _ratio(np.vecdot(noise * self.weights, prominence), prominence.sum(axis=2))
        smooth = common + self.by_process(individual, np.maximum(mean_level, local_level))

        # A change that noise would reach in none of the bins is real, however lonely.
        bin_noise = np.maximum(noise, _ratio(mean_level[..., None], self.weights))
        residual = relative - smooth - self._mean(relative - smooth)
        n_bins = relative.shape[2]
        threshold = 2 * np.log(n_bins) + 6  # the largest of n squared normal deviates is about 2 ln n
        is_real = residual**2 > threshold * bin_noise
        return smooth + residual * is_real

    def _common(self, relative: NDArray, is_pooled: NDArray[np.bool_], level: NDArray | None) -> NDArray:
        """Return the function that the pooled processes of each variation share, and zero for the others."""
        common = np.zeros_like(relative)
        pools, pool_of_variation = np.unique(is_pooled, axis=0, return_inverse=True)
        for index, is_member in enumerate(pools):
            if is_member.sum() < 2:
                continue
            rows = np.ix_(pool_of_variation == index, is_member)  # these variations, and these processes
            weights = self.weights[is_member]
            mean_level = None
            if level is not None:
                shares = _ratio(weights, weights.sum(axis=0))[:, weights.any(axis=0)]
                mean_level = (level[rows] @ shares).mean(axis=1, keepdims=True)
            regression = _Regression(self.functions, weights.sum(axis=0, keepdims=True))
            common[rows] = regression(_mean_over_processes(relative[rows], weights), mean_level)
        return common

    def _mean(self, relative: NDArray) -> NDArray:
        """Return the mean over the bins by their sizes, of shape (variations, processes, 1)."""
        return _ratio(np.vecdot(relative, self.sizes), self.sizes.sum(axis=1))[..., None]

    def _noise_of_ratio(self, noise: NDArray, relative: NDArray, rate: NDArray) -> NDArray:
        """Return the variance of the relative changes, given that of the absolute ones.

        A change that all events of a bin share fluctuates with the nominal yield, and cancels in the ratio.
        """
        noise = noise * self.inverse_yields**2
        shared = (relative + rate) ** 2 * self.relative_variances
        scatter = np.maximum(noise - shared, 0.0)
        return np.minimum(noise, scatter + relative**2 * self.relative_variances)


def _mean_over_processes(relative: NDArray, weights: NDArray) -> NDArray:
    """Return the weighted mean of the processes' shapes, of shape (variations, 1, bins).

    Each process has a rate of its own and fills other bins, so the rates and the mean are found in turns.
    """
    n_variations, _, n_bins = relative.shape
    mean = np.zeros((n_variations, 1, n_bins))
    for _ in range(3):
        rates = _ratio(np.vecdot(relative - mean, weights), weights.sum(axis=1))[..., None]
        weighted_sum = ((relative - rates) * weights).sum(axis=1, keepdims=True)
        mean = _ratio(weighted_sum, weights.sum(axis=0))
    return mean


class _Regression:
    """Gaussian-process regression with a free constant, for each row of `weights`, in the modes of its prior.

    Attributes:
        weights: Of shape (rows, bins).
        share: The weights, normalised in each row.
        freedom: The degrees of freedom of each row.
        modes: Functions of the bins that are orthonormal under the weights, of shape (rows, modes, bins).
        spread: The variance of a mode's amplitude over that of noise alone, of shape (rows, modes, strengths).
        complexity: What each strength adds to -2 ln L before any value is seen, of shape (rows, strengths).
    """

    def __init__(self, functions: NDArray, weights: NDArray) -> None:
        self.weights = weights
        self.share = _ratio(weights, weights.sum(axis=1, keepdims=True))
        self.freedom = np.maximum((weights > 0).sum(axis=1) - 1, 1)

        centred = functions - (self.share @ functions.T)[..., None]  # (rows, functions, bins)
        overlaps = (centred * weights[:, None]) @ centred.mT
        power, axes = np.linalg.eigh(overlaps)
        strongest = power[:, -1:]
        power = power * (power > 1e-10 * strongest)  # the rest is rounding
        self.modes = _ratio(axes, np.sqrt(np.abs(power))[:, None]).mT @ centred
        self.spread = 1 + STRENGTHS * _ratio(power, power[:, -1:])[..., None]
        self.complexity = np.log(self.spread).sum(axis=1)

    def __call__(self, values: NDArray, level: NDArray | None) -> NDArray:
        """Return the real part of values of shape (variations, rows, bins), whose noise is `level` / `weights`.

        Without a level, the noise is taken to be whatever scatter the smooth function leaves.
        """
        centred = values - np.vecdot(values, self.share)[..., None]
        values = centred.transpose(1, 0, 2)  # (rows, variations, bins)
        weights = self.weights[:, None]
        amplitudes = (values * weights) @ self.modes.mT
        outside_modes = values - amplitudes @ self.modes

        # Find -2 ln L for each strength of the smooth function. The shapes are (rows, variations, strengths).
        misfit = amplitudes**2 @ (1 / self.spread) + np.vecdot(outside_modes**2, weights)[..., None]
        freedom = self.freedom[:, None, None]
        scatter = misfit / freedom + np.finfo(float).tiny  # of single bins
        noise = scatter if level is None else level.T[..., None]
        deviance = misfit / noise + freedom * np.log(noise)
        # Single bins may really vary by more than their noise, if that explains the values much better.
        deviance_if_bins_vary = freedom * (1 + np.log(scatter)) + SIGNIFICANT
        bins_vary = (scatter > noise) & (deviance_if_bins_vary < deviance)
        deviance = np.where(bins_vary, deviance_if_bins_vary, deviance) + self.complexity[:, None]
        best_strength = deviance.argmin(axis=2)[..., None]

        # The root leaves each mode the size that it is expected to have. The posterior mean would understate it.
        spread = np.take_along_axis(self.spread.mT, best_strength, axis=1)
        smooth = amplitudes * np.sqrt(1 - 1 / spread) @ self.modes
        if level is not None:
            rest = values - smooth
            real_share = np.maximum(1 - _ratio(GARROTE * noise, rest**2 * weights), 0.0)
            smooth += rest * real_share * np.take_along_axis(bins_vary, best_strength, axis=2)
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
    spread = np.sqrt(positions.var(axis=0).sum())
    places = (positions - positions.mean(axis=0)) / spread / length

    # A Cholesky factor, of which each row adds the bin that the earlier ones describe worst: the pivot.
    functions = np.zeros((min(bins, MAX_FUNCTIONS), bins))
    variance_left = np.ones(bins)
    pivot = (places**2).sum(axis=1).argmax()
    for function in functions:
        distance = np.linalg.norm(places - places[pivot], axis=1)
        covariance = (1 + distance) * np.exp(-distance)
        described = functions[:, pivot] @ functions
        function[:] = (covariance - described) / np.sqrt(variance_left[pivot])
        variance_left -= function**2
        pivot = variance_left.argmax()
        if variance_left[pivot] < 1e-9:
            break
    return functions


def _ratio(numerator: NDArray, denominator: NDArray) -> NDArray:
    """Return the ratio, and zero where the denominator is zero."""
    return numerator / np.where(denominator > 0, denominator, np.inf)
