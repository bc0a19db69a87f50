"""The network's first step: each input passes through a few learnt piecewise-linear functions.

Their knots are quantiles of the input, so they are finest where the events are, and the network sees a narrow peak
without having to build it from its nodes. Each function has one more value, for a missing input. Beyond the outer knots
they are constant.
"""

import numpy as np
from numpy.typing import NDArray

from analysis.classifiers.data import evenly_spaced
from analysis.classifiers.scaling import fit_scaling, scale

N_FUNCTIONS = 2  # of each input; the compiled loops are written for two
MAX_EVENTS = 30_000  # from which the quantiles are taken
MAX_COMMON_VALUES = 3
# With these bounds, the gaps between knots and their inverses stay within single precision.
LARGEST_INPUT = 1e30
SMALLEST_GAP = 1e-30
WAVE_AMPLITUDE = 0.3  # of the second function, before training


def fit_knots(inputs: NDArray, n_knots: int) -> NDArray[np.float32]:
    """Return a row of rising knots for each row of inputs. One with too few distinct values repeats its last knot."""
    knots = np.zeros((len(inputs), n_knots), np.float32)
    for row, values in enumerate(inputs):
        known = values[np.isfinite(values)].clip(-LARGEST_INPUT, LARGEST_INPUT)
        if len(known):
            distinct_knots = _knots_of_input(known, n_knots)
            knots[row] = np.pad(distinct_knots, (0, n_knots - len(distinct_knots)), "edge")
    return knots


def _knots_of_input(values: NDArray, n_knots: int) -> NDArray:
    """Return up to `n_knots` distinct knots for the finite values of one input."""
    # The extremes are added so that a rare value, such as that of a flag, is not lost.
    sample = np.append(values[evenly_spaced(len(values), MAX_EVENTS)], [values.min(), values.max()])
    distinct, counts = np.unique(sample, return_counts=True)
    if len(distinct) <= n_knots:
        knots = distinct
    else:
        # A value that many events share, such as a zero for "none", gets one knot and leaves the rest to others.
        n_common = min(MAX_COMMON_VALUES, int(np.sum(counts > len(sample) / n_knots)))
        common = np.argsort(-counts)[:n_common]
        other_values = np.repeat(np.delete(distinct, common), np.delete(counts, common))
        quantiles = np.quantile(other_values, _quantile_levels(n_knots, n_knots - n_common))
        knots = np.unique(np.concatenate([distinct[common], quantiles]).astype(np.float32))
    is_apart = np.append(True, np.diff(knots) > SMALLEST_GAP)
    return knots[is_apart]


def _quantile_levels(n_knots: int, n_levels: int) -> NDArray:
    """Return `n_levels` levels between 0 and 1 that lie closer together in the tails, where a search looks.

    They are interpolated from the `n_knots` levels (u + sin^2(pi u / 2)) / 2, with u at even steps.
    """
    even = np.linspace(0, 1, n_knots)
    levels = (even + np.sin(np.pi * even / 2) ** 2) / 2
    return np.interp(np.linspace(0, 1, n_levels), even, levels.clip(0.001, 0.999))


def first_values(inputs: NDArray, knots: NDArray, rng: np.random.Generator) -> NDArray[np.float32]:
    """Return the functions' values before training, indexed as [input, knot, function].

    The entry after the last knot is the value for a missing input. The first function is the standardised input with
    tamed tails. The second is a small wave, so that it has a gradient, and is one for a missing input.
    """
    n_inputs, n_knots = knots.shape
    scaled_knots = scale(fit_scaling(inputs.T), knots.T)
    standardised = scaled_knots[:, :n_inputs].T  # without the flags for missing values
    phases = rng.uniform(0, 2 * np.pi, (n_inputs, 1))

    values = np.zeros((n_inputs, n_knots + 1, N_FUNCTIONS), np.float32)
    values[:, :-1, 0] = standardised
    values[:, :-1, 1] = WAVE_AMPLITUDE * np.cos(1.5 * standardised + phases)
    values[:, -1, 1] = 1
    return values


def inverse_gaps(knots: NDArray) -> NDArray[np.float32]:
    """Return one over the distance from each knot to the next, or zero where a knot repeats."""
    gaps = np.diff(knots)
    return np.divide(1, gaps, out=np.zeros_like(gaps), where=gaps > 0)
