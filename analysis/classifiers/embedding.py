"""The network's first step: each input passes through a few learnt piecewise-linear functions.

Their knots are quantiles of the input, so they are finest where the events are, and the network sees a narrow peak
without having to build it from its nodes. Each function has one more value, for a missing input. Beyond the outer knots
they are constant.
"""

import numpy as np
from numpy.typing import NDArray

from analysis.classifiers.scaling import fit_scaling, scale

CHANNELS = 2  # functions of each input
MAX_EVENTS = 30_000
LARGEST, SMALLEST_GAP = 1e30, 1e-30  # differences and their inverses stay within single precision
RIPPLE = 0.3


def fit_knots(inputs: NDArray, n_knots: int) -> NDArray[np.float32]:
    """Rising knots for each row of inputs; a row that has fewer repeats its last one."""
    # Closer together in the tails, where a search looks.
    even = np.linspace(0, 1, n_knots)
    levels = ((even + np.sin(np.pi * even / 2) ** 2) / 2).clip(0.001, 0.999)
    knots = np.zeros((len(inputs), n_knots), np.float32)
    for row, values in zip(knots, inputs, strict=True):
        values = values[np.isfinite(values)].clip(-LARGEST, LARGEST)
        if not len(values):
            continue
        sample = np.r_[values[:: -(-len(values) // MAX_EVENTS)], values.min(), values.max()]
        found, counts = np.unique(sample, return_counts=True)
        if len(found) > n_knots:
            # A value that many events share, such as a zero for "none", gets one knot and leaves the rest to others.
            common = np.sort(np.argsort(-counts)[: min(3, np.sum(counts > len(sample) / n_knots))])
            others = np.repeat(np.delete(found, common), np.delete(counts, common))
            spread = np.interp(np.linspace(0, 1, n_knots - len(common)), even, levels)
            found = np.unique(np.r_[found[common], np.quantile(others, spread)].astype(np.float32))
        found = found[np.r_[True, np.diff(found) > SMALLEST_GAP]]
        row[:] = np.pad(found, (0, n_knots - len(found)), "edge")
    return knots


def first_values(inputs: NDArray, knots: NDArray, rng: np.random.Generator) -> NDArray[np.float32]:
    """The functions before training, as (inputs, knots and "missing", channels).

    The first is the standardised input with tamed tails. The others are small waves, so that they have a gradient.
    """
    scaling = fit_scaling(inputs.T)
    standardised = scale(scaling, knots.T)[:, : len(knots)].T
    values = np.zeros((len(knots), knots.shape[1] + 1, CHANNELS), np.float32)
    values[:, :-1, 0] = standardised
    phases = rng.uniform(0, 2 * np.pi, (len(knots), 1, CHANNELS - 1))
    values[:, :-1, 1:] = RIPPLE * np.cos(1.5 * standardised[:, :, None] + phases)
    values[:, -1, 1:] = 1
    return values


def inverse_gaps(knots: NDArray) -> NDArray[np.float32]:
    """One over the distance from each knot to the next; zero where a knot repeats."""
    gaps = np.diff(knots)
    return np.divide(1, gaps, out=np.zeros_like(gaps), where=gaps > 0)
