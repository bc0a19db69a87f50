"""From varied histograms to the two parts of a shape uncertainty: a log-normal rate, and a change of shape."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.binning.smoothing import Smoother
from analysis.inference.models.templates import ChannelTemplates

LEAST_NET_SHARE = 0.5  # of the sum of |yields|; below it a process's bins cancel, and its total is no measure of it
LARGEST_FACTOR = 100.0  # a process that appears or vanishes has no log-normal rate
ROUNDING = 1e-7  # of single-precision weights: a smaller relative change is none


class Factorised(NamedTuple):
    """Varied yields, written as `factors[..., None] * templates`."""

    factors: NDArray  # (..., 2, processes): on each process's rate, at -1 and at +1 sigma
    templates: NDArray  # (..., 2, processes, bins): the varied yields without that factor


def fit_variations(channel: ChannelTemplates, is_signal: NDArray, smooth: bool) -> dict[str, NDArray]:
    """Return each shape's signed yields at -1 and +1 sigma, as an array of shape (2, processes, bins).

    Args:
        channel: The nominal and the varied histograms.
        is_signal: Which processes are signals.
        smooth: Whether to remove the simulation's noise. Each process's total stays as its events give it.
    """
    if not channel.shapes:
        return {}
    shapes = channel.shapes.values()
    varied = np.array([[shape.down, shape.up] for shape in shapes], dtype=float)
    if smooth:
        changes = varied.swapaxes(0, 1) - channel.yields
        noise = np.array([shape.down_noise + shape.up_noise for shape in shapes])
        smoothed = channel.yields + _smoothed(channel, is_signal, changes, noise).swapaxes(0, 1)
        has_noise = noise[:, None].any(axis=3, keepdims=True)
        varied = np.where(has_noise, smoothed, varied)
    return dict(zip(channel.shapes, varied, strict=True))


def _smoothed(channel: ChannelTemplates, is_signal: NDArray, changes: NDArray, noise: NDArray) -> NDArray:
    """Both sides measure the part that changes its sign, and the part that they share is mostly noise."""
    smoother = Smoother(channel.yields, channel.variances, channel.positions, is_signal)
    down, up = changes
    odd = smoother((up - down) / 2, noise / 4)
    even = smoother((up + down) / 2, noise / 4)
    return np.where(changes.any(axis=3, keepdims=True), [even - odd, even + odd], 0.0)


def rate_factors(nominal: NDArray, varied: NDArray) -> NDArray:
    """Return the factor by which a variation changes the rate of each process; 0 for a process without a yield.

    Args:
        nominal: The signed yields, of shape (processes, bins).
        varied: The varied ones, of shape (..., processes, bins).
    """
    # Where positive and negative bins cancel, as in an interference term, each bin counts with its own sign.
    cancels = np.abs(nominal.sum(axis=1)) < LEAST_NET_SHARE * np.abs(nominal).sum(axis=1)
    signs = np.where(cancels[:, None], np.sign(nominal), 1.0)
    nominal_size = np.vecdot(nominal, signs)
    return np.vecdot(varied, signs) / np.where(nominal_size == 0, np.inf, nominal_size)


def factorise(nominal: NDArray, varied: NDArray, leaders: Sequence[int] | None = None) -> Factorised:
    """Split varied yields into a factor on each process and templates that keep its total, as Combine does.

    The fit interpolates the factor log-normally and the templates linearly. At one sigma their product is `varied`.

    Args:
        nominal: The signed yields, of shape (processes, bins).
        varied: Those at -1 and +1 sigma, of shape (..., 2, processes, bins).
        leaders: For each row, the one whose factor it takes. With one factor for all terms of a polynomial, their sum
            is interpolated alike at all values of its parameters.
    """
    factors = rate_factors(nominal, varied)
    if leaders is not None:
        factors = factors[..., leaders]
    in_range = (factors > 1 / LARGEST_FACTOR) & (factors < LARGEST_FACTOR)
    is_log_normal = in_range.all(axis=-2, keepdims=True)
    changes_rate = np.abs(factors - 1) > ROUNDING
    factors = np.where(is_log_normal & changes_rate, factors, 1.0)

    templates = varied / factors[..., None]
    changes_shape = (np.abs(templates - nominal) > ROUNDING * np.abs(nominal)).any(axis=-1, keepdims=True)
    return Factorised(factors, np.where(changes_shape, templates, nominal))
