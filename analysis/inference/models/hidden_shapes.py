"""The part of a shape uncertainty that the noise of its simulation may hide, as further parameters of the fit.

A small alternative sample cannot show a difference that is below its noise, yet the data may. The true relative
difference is taken to be a Gaussian process of unknown size. The simulation then gives the covariance of the true
difference about the smoothed template, and the principal directions of that covariance become shapes of their own.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from analysis.binning.smoothing import Smoother, smooth_functions
from analysis.inference.models.templates import ChannelTemplates, Shape

# Events that only migrate between bins leave less noise than this many times the MC variance. Two independent samples
# of one size leave twice that variance.
INDEPENDENT_NOISE = 1.5
INDEPENDENT_SHARE = 0.25  # of a process's bins must be that noisy, which a few heavy events do not achieve
LENGTH = 1.0  # of the correlation between bins; shorter than in the smoothing, since it must allow for more
# The trial sizes of the relative difference. That two samples agree in the full bins says little about the tails, so
# the size is never taken to be zero: only the events of a bin can show that it has no difference.
AMPLITUDES = np.geomspace(0.1, 1.0, 11)
SIGNAL_LIKE = 2.0  # the size of a difference that follows S / B, in those amplitudes, where the fit is most sensitive
SMALLEST_EFFECT = 0.4  # of a direction that is kept, in standard deviations of the data over all bins together
MIRRORED_BELOW = 0.1  # the size of the part that two sides share, over that of the part in which they differ


def with_hidden_shapes(channel: ChannelTemplates, is_signal: NDArray[np.bool_]) -> ChannelTemplates:
    """Add a shape for each direction in which the noise of an independent sample may hide a real difference.

    Args:
        channel: The templates, not yet smoothed.
        is_signal: Which processes are signals. Their noise cannot fake a signal, and adds nothing.

    Returns:
        The channel with the further shapes, which have no noise and are named `SHAPE_hidden_CHANNEL_NUMBER`.
    """
    added = {}
    for name, shape in channel.shapes.items():
        for number, change in enumerate(_hidden_changes(channel, shape, is_signal), start=1):
            no_noise = np.zeros_like(change)
            hidden = Shape(channel.yields + change, channel.yields - change, no_noise, no_noise)
            added[f"{name}_hidden_{channel.name}_{number}"] = hidden
    return replace(channel, shapes={**channel.shapes, **added})


def _hidden_changes(channel: ChannelTemplates, shape: Shape, is_signal: NDArray[np.bool_]) -> list[NDArray]:
    """Return the principal directions for one shape, each as a change of the yields at one sigma."""
    noise = (shape.up_noise + shape.down_noise) / 4  # of the half difference of the sides, and of their mean
    if not (2 * noise > INDEPENDENT_NOISE * channel.variances)[~is_signal].any():
        return []
    parts = _measured_parts(shape, channel.yields)
    is_independent = _is_independent(parts, noise, channel) & ~is_signal
    if not is_independent.any():
        return []

    smoother = Smoother(channel.yields, channel.variances, channel.positions, is_signal)
    smoothed_parts = smoother(parts, np.broadcast_to(noise, parts.shape))
    functions = _possible_differences(channel, is_signal)
    errors = []
    for row in np.flatnonzero(is_independent):
        yields = channel.yields[row] * (noise[row] > 0)
        precision = _precision(yields, noise[row], smoother.weights[row])
        for measured, smoothed in zip(parts[:, row], smoothed_parts[:, row], strict=True):
            of_process = _errors_of_template(yields, measured, smoothed, precision, functions)
            of_channel = np.zeros((len(of_process), *channel.yields.shape))
            of_channel[:, row] = of_process
            errors.append(of_channel)

    background = channel.yields[~is_signal].sum(axis=0)
    variance = np.abs(background) + channel.variances[~is_signal].sum(axis=0)
    return _principal_directions(np.concatenate(errors), variance)


def _measured_parts(shape: Shape, yields: NDArray) -> NDArray:
    """Return the half difference of the two sides and, unless one side mirrors the other, their mean change."""
    odd = (shape.up - shape.down) / 2
    even = (shape.up + shape.down) / 2 - yields
    is_mirrored = np.linalg.norm(even) <= MIRRORED_BELOW * np.linalg.norm(odd)
    return np.array([odd] if is_mirrored else [odd, even])


def _is_independent(parts: NDArray, noise: NDArray, channel: ChannelTemplates) -> NDArray[np.bool_]:
    """Say for each process whether parts of this noise share next to no event with the nominal sample."""
    is_filled = channel.yields != 0
    # A factor on all events of a bin has noise too, but that cancels in the ratio to the nominal yield.
    larger_side = np.abs(parts).sum(axis=0)
    squared_factor = larger_side**2 / np.where(is_filled, channel.yields**2, np.inf)
    harmless_noise = INDEPENDENT_NOISE * (1 + len(parts) * squared_factor) * channel.variances
    is_noisy = is_filled & (len(parts) * noise > harmless_noise)
    return is_noisy.sum(axis=1) > INDEPENDENT_SHARE * is_filled.sum(axis=1)


def _possible_differences(channel: ChannelTemplates, is_signal: NDArray[np.bool_]) -> NDArray:
    """Return the functions that make up a relative difference: the smooth ones, and one that looks like the signal."""
    n_bins = channel.yields.shape[1]
    positions = np.arange(n_bins)[:, None] if channel.positions is None else channel.positions
    functions = smooth_functions(positions, n_bins, LENGTH)

    signal = channel.yields[is_signal].sum(axis=0)
    background = channel.yields[~is_signal].sum(axis=0)
    purity = np.divide(signal, background, out=np.zeros(n_bins), where=background > 0)
    if not purity.any():
        return functions
    typical_purity = np.sqrt(np.average(purity**2, weights=signal * purity))
    return np.vstack([functions, SIGNAL_LIKE * purity / typical_purity])


def _precision(yields: NDArray, noise: NDArray, events: NDArray) -> NDArray:
    """Return one over the variance of each bin's relative change.

    A bin's own noise fluctuates with its change. So the noise is shared out by the nominal sample's effective `events`.
    """
    is_used = yields != 0
    level = np.mean(noise[is_used] / yields[is_used] ** 2 * events[is_used])
    return np.where(is_used, events / level, 0.0)


def _errors_of_template(
    yields: NDArray, measured: NDArray, smoothed: NDArray, precision: NDArray, functions: NDArray
) -> NDArray:
    """Return changes of one process whose sum, with standard normal factors, is the true minus the smoothed change."""
    inverse = np.divide(1, yields, out=np.zeros(len(yields)), where=yields != 0)
    centred = functions - (functions @ precision / precision.sum())[:, None]
    # In these modes both the prior and the noise are uncorrelated. Each is as large as the noise of its coefficient.
    power, axes = np.linalg.eigh((centred * precision) @ centred.T)
    is_measured = power > 1e-10 * precision.sum()
    power = power[is_measured]
    modes = axes.T[is_measured] @ centred / np.sqrt(power)[:, None]

    # Every amplitude is equally likely beforehand: on a logarithmic grid, that is a weight of the amplitude itself.
    coefficients = modes @ (precision * measured * inverse)
    spread = 1 + np.outer(AMPLITUDES**2, power)
    deviance = (coefficients**2 / spread + np.log(spread)).sum(axis=1)
    probability = AMPLITUDES * np.exp(-(deviance - deviance.min()) / 2)
    probability /= probability.sum()
    real_share = probability @ (1 - 1 / spread)

    removed = modes @ (precision * (measured - smoothed) * inverse)
    wrongly_removed = (real_share * removed) @ modes
    errors = yields * np.vstack([np.sqrt(real_share)[:, None] * modes, wrongly_removed])

    sizes = np.abs(yields)
    if abs(measured.sum()) < 1e-9 * sizes.sum():  # a shape that keeps the total has no error in its rate
        return errors - errors.sum(axis=1, keepdims=True) * sizes / sizes.sum()
    rate_error = 1 / np.sqrt(precision.sum() + 1 / AMPLITUDES[-1] ** 2)
    return np.vstack([errors, rate_error * yields])


def _principal_directions(errors: NDArray, variance: NDArray) -> list[NDArray]:
    """Rotate errors of shape (errors, processes, bins) into the few that data with this variance can notice."""
    scale = np.divide(1, np.sqrt(variance), out=np.zeros(len(variance)), where=variance > 0)
    rotation, effects, in_bins = np.linalg.svd(errors.sum(axis=1) * scale, full_matrices=False)
    directions = []
    for index in np.flatnonzero(effects > SMALLEST_EFFECT):
        sign = np.sign(in_bins[index, np.abs(in_bins[index]).argmax()])  # the same on every machine
        directions.append(sign * np.tensordot(rotation[:, index], errors, axes=1))
    return directions
