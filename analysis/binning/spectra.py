"""The MC variance to expect in fixed bins, which have no model of the scores but have neighbours along their axis.

It needs only histograms, so it serves simulated events, backgrounds from data and ready histograms alike.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from analysis.binning.variances import (
    COMPATIBLE,
    MOST_EVENTS,
    correction_by_others,
    heavy_event_allowance,
    within_reach,
)

FEWEST_BINS = 5  # with fewer, the neighbours say too little about a bin
NEIGHBOURHOOD = 2.0  # in bins
TREND_PRIOR = 0.1  # the precision of a trend's coefficients before any bin is seen
UNEVEN_WEIGHTS = 10.0  # sum w^4 / sum w^2 may be this many typical weights squared, though no event shows it


def spectrum_variances(
    yields: NDArray, variances: NDArray, fourth_powers: NDArray, edges: Sequence[float], is_signal: NDArray[np.bool_]
) -> NDArray:
    """Return the variances that the backgrounds are expected to have. The signals keep their own.

    Args:
        yields: The signed sums of weights, of shape (processes, bins).
        variances: The sums of squared weights.
        fourth_powers: Each process's sum of w^4 over all bins; zero if it is not known.
        edges: Those of the bins.
        is_signal: Which processes are signals.
    """
    if yields.shape[1] < FEWEST_BINS:
        return variances
    totals = variances.sum(axis=1)
    # The squared weight of the events that make up the variance, and the relative variance of that sum.
    heavy_squares = np.divide(fourth_powers, totals, out=np.zeros(len(totals)), where=totals > 0)
    unevenness = np.divide(heavy_squares, totals, out=np.zeros(len(totals)), where=totals > 0)

    sizes = np.abs(yields)
    modelled = variances.astype(float)
    squared_weights = np.zeros(yields.shape)
    terms = _terms_of_trend(np.array(edges), sizes[is_signal].sum(axis=0))
    for row in np.flatnonzero(~is_signal & (totals > 0)):
        weights = _trend_of_weights(yields[row], variances[row], terms)
        sizes[row], modelled[row] = _from_neighbours(sizes[row], variances[row], weights, terms)
        squared_weights[row] = np.maximum(heavy_squares[row], UNEVEN_WEIGHTS * weights**2)
    expected = modelled + heavy_event_allowance(variances, modelled, sizes, unevenness, is_signal)
    scatter = squared_weights * np.maximum(expected, variances)
    return within_reach(expected, variances, scatter, is_signal)


def typical_weights(yields: NDArray, variances: NDArray) -> NDArray:
    """Return sum w^2 / sum w of each bin, but at most the weight of one event that holds all the variance."""
    sizes = np.maximum(np.abs(yields), np.sqrt(variances))
    return np.divide(variances, sizes, out=np.zeros(len(sizes)), where=sizes > 0)


def _terms_of_trend(edges: NDArray, signal: NDArray) -> NDArray:
    """Return the terms, of shape (bins, terms), of which the logarithm of a smooth spectrum is roughly a sum."""
    widths = np.diff(edges)
    is_finite = np.isfinite(widths)
    log_widths = np.log(np.where(is_finite, widths, widths[is_finite].max()))
    place = np.linspace(-1, 1, len(widths))
    terms = [np.ones(len(widths)), place, place**2, log_widths - log_widths.mean()]
    if signal.any() and len(widths) >= 2 * FEWEST_BINS:
        # Steps that come from the binning, as in an unrolled histogram of two variables, show in the signal too.
        log_signal = np.log(signal + 0.01 * signal.mean())
        terms.append(log_signal - log_signal.mean())
    return np.column_stack(terms)


def _trend_of_weights(yields: NDArray, variances: NDArray, terms: NDArray) -> NDArray:
    """Return a smooth typical weight for each bin, which may fall steeply if the samples are slices of the spectrum."""
    is_filled = variances > 0
    log_weights = np.log(typical_weights(yields, variances)[is_filled])
    mean = log_weights.mean()
    filled_terms = terms[is_filled]
    # Least squares, with a weak pull of the coefficients towards zero.
    curvature = filled_terms.T @ filled_terms + TREND_PRIOR * np.eye(terms.shape[1])
    coefficients = np.linalg.solve(curvature, filled_terms.T @ (log_weights - mean))
    log_trend = mean + terms @ coefficients
    return np.exp(log_trend.clip(log_weights.min(), log_weights.max()))


def _from_neighbours(sizes: NDArray, variances: NDArray, weights: NDArray, terms: NDArray) -> tuple[NDArray, NDArray]:
    """Return one process's smooth yields and variances, in which a bin's own fluctuation plays next to no part."""
    smooth_sizes = weights * _expected_counts(sizes / weights, terms)
    smooth_variances = weights**2 * _expected_counts(variances / weights**2, terms)

    # A peak or an edge shows in the yield, which is measured better than the variance. The variance then follows it.
    # The root of a sum of weights has a constant error: half the root of the typical weight.
    typical_weight = np.maximum(smooth_variances / smooth_sizes, typical_weights(sizes, variances))
    error = np.sqrt(typical_weight) / 2
    pulls = (np.sqrt(smooth_sizes) - np.sqrt(sizes)) / error
    allowed_pulls = pulls.clip(-COMPATIBLE, COMPATIBLE)
    real_sizes = (np.sqrt(sizes) + allowed_pulls * error) ** 2
    real_variances = smooth_variances * real_sizes / smooth_sizes
    lowest = np.minimum(smooth_variances, variances)
    highest = np.maximum(smooth_variances, variances)
    return real_sizes, real_variances.clip(lowest, highest)


def _expected_counts(counts: NDArray, terms: NDArray) -> NDArray:
    """Return a trend through these effective events, as the other bins nearby correct it."""
    prior = TREND_PRIOR * np.diag(np.arange(terms.shape[1]) > 0)  # the first term, a constant, is free
    trend = counts + 0.5
    for _ in range(8):  # Poisson regression by reweighted least squares, in which no bin outweighs all others
        influence = trend / (1 + trend / MOST_EVENTS)
        target = np.log(trend) + np.minimum(counts / trend - 1, 3.0)
        curvature = (terms.T * influence) @ terms + prior
        coefficients = np.linalg.solve(curvature, terms.T @ (influence * target))
        trend = np.exp((terms @ coefficients).clip(-100, 100))
    position = np.arange(len(counts)) / NEIGHBOURHOOD
    return trend * correction_by_others(counts / trend, trend, position)
