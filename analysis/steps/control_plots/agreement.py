"""The p-value of a control plot: how often data that follow the prediction would lie further from it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import orth
from scipy.special import chdtrc, kl_div

from analysis.binning.merging import is_starved

FEWEST_EVENTS = 10  # expected in a group of bins; with fewer, the statistic would not follow chi-squared
LEAST_FACTOR = 1e-3  # by which a fit may lower a yield, which must stay positive
MOST_ROUNDS = 50
SETTLED = 1e-3  # a change of the fitted yields, in their Poisson errors
SAME_DIRECTION = 1e-4  # free factors whose effects differ by less count as one


class Expectation(NamedTuple):
    """The total prediction in some bins, and what can move it.

    Attributes:
        total: Of shape (bins,).
        mc_variance: From the simulation's statistics, independent between the bins.
        effects: The changes by independent uncertainties of one sigma each, of shape (uncertainties, bins).
        free: The changes by the factors that nothing constrains, of shape (factors, bins).
    """

    total: NDArray
    mc_variance: NDArray
    effects: NDArray
    free: NDArray

    def part(self, bins: slice) -> "Expectation":
        """Return the expectation in some neighbouring bins."""
        return Expectation(*(array[..., bins] for array in self))


def p_value(data: NDArray, expected: Expectation) -> float | None:
    """Return the p-value of the likelihood ratio to the saturated model, with all uncertainties profiled.

    Args:
        data: The count of each bin. A blinded bin has NaN, and plays no part.
        expected: The prediction in the same bins.

    Returns:
        None if nothing is predicted, or if the free factors can match any data.
    """
    groups = _groups(expected, is_visible=~np.isnan(data))
    grouped = Expectation(*(array @ groups.T for array in expected))
    if not len(groups) or grouped.total.min() <= 0:
        return None
    grouped = grouped._replace(free=_independent(grouped.free, grouped.total))
    degrees_of_freedom = len(groups) - len(grouped.free)
    if degrees_of_freedom == 0:
        return None
    statistic = _profiled_deviance(groups @ np.nan_to_num(data), grouped) / _small_count_factor(grouped)
    return float(chdtrc(degrees_of_freedom, statistic))


def _groups(expected: Expectation, is_visible: NDArray[np.bool_]) -> NDArray:
    """Return a matrix that adds up neighbouring visible bins until they hold enough events, expected and simulated."""
    members: list[list[int]] = []
    waiting: list[int] = []
    for index in np.flatnonzero(is_visible).tolist():
        waiting.append(index)
        total = expected.total[waiting].sum()
        if total >= FEWEST_EVENTS and not is_starved(total, expected.mc_variance[waiting].sum()):
            members.append(waiting)
            waiting = []
    if members:
        members[-1] += waiting
    elif waiting:
        members.append(waiting)

    groups = np.zeros((len(members), len(is_visible)))
    for row, bins in enumerate(members):
        groups[row, bins] = 1
    return groups


def _independent(changes: NDArray, total: NDArray) -> NDArray:
    """Return as few rows as can make all these changes, which are of shape (factors, bins)."""
    errors = np.sqrt(total)
    pulls = changes[changes.any(axis=1)] / errors
    if not len(pulls):
        return pulls
    directions = pulls / np.linalg.norm(pulls, axis=1, keepdims=True)
    return orth(directions.T, SAME_DIRECTION).T * errors


def _small_count_factor(expected: Expectation) -> float:
    """Return by how much the statistic exceeds chi-squared on average, by Williams's correction.

    For m expected and n simulated events, a bin adds 1 + (1/m + 1/n - 1/(m + n)) / 6.
    """
    one_over_m = np.minimum(1 / expected.total, 1 / FEWEST_EVENTS)  # the series fails for fewer
    one_over_n = np.minimum(expected.mc_variance / expected.total**2, 1 / FEWEST_EVENTS)
    one_over_sum = one_over_m * one_over_n / (one_over_m + one_over_n)
    return float(1 + np.mean(one_over_m + one_over_n - one_over_sum) / 6)


def _profiled_deviance(counts: NDArray, expected: Expectation) -> float:
    """Return -2 ln(L / L of the saturated model) at the best fit.

    The yields are gamma (total + y . free + theta . effects). Each theta has a unit Gaussian, and each
    gamma the Poisson term of Barlow and Beeston: a Gaussian would trust a simulation most where it is too low.
    A round solves for y and for x, the slope of ln L by each yield, with the variances of the round before.
    """
    total, free = expected.total, expected.free
    n_free, n_bins = free.shape
    relative_mc_variance = expected.mc_variance / total**2
    relative_effects = expected.effects / total
    relative_covariance = relative_effects.T @ relative_effects
    residuals = np.append(counts - total, np.zeros(n_free))
    equations = np.block([[np.zeros((n_bins, n_bins)), free.T], [free, np.zeros((n_free, n_free))]])

    least = LEAST_FACTOR * total
    normalised = shifted = fitted = total  # after the free factors, then the other uncertainties, then gamma
    for _ in range(MOST_ROUNDS):
        covariance = relative_covariance * np.outer(normalised, normalised)  # they grow with a free factor
        mc_variance = relative_mc_variance * shifted * fitted
        equations[:n_bins, :n_bins] = covariance + np.diag(mc_variance + fitted)
        x, y = np.split(np.linalg.solve(equations, residuals), [n_bins])

        previous = fitted
        normalised = total + y @ free
        shifted = np.maximum(normalised + covariance @ x, least)
        fitted = np.maximum(shifted + mc_variance * x, least)
        if np.all(np.abs(fitted - previous) < SETTLED * np.sqrt(previous)):
            break

    gamma = fitted / shifted
    is_simulated = relative_mc_variance > 0
    of_data = 2 * kl_div(counts, fitted).sum()
    of_simulation = 2 * (kl_div(1, gamma[is_simulated]) / relative_mc_variance[is_simulated]).sum()
    return float(of_data + of_simulation + x @ covariance @ x)
