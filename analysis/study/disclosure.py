"""What the counts in several plots of the same events tell about a signal, taken together.

Counts that share events are correlated: the covariance C of two bins is the background that lies in both. If the signal
adds s to the counts, the best of all their sums and differences measures mu with 1 / variance = s C^-1 s. For bins that
share no event this is the sum of S^2 / B. So no way of combining the plots can tell more than is counted here.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

Indices = NDArray[np.intp]

# These three are in units of the typical weight of a simulated background event.
EMPTY_BIN = 0.01  # added to each variance, since a bin without simulated background is not certain to have none
SPARSE_BIN = 3  # a bin with less background may seem to tell much by chance
NEW_COUNT = 1  # a count with less variance left follows from those before it

NEGLIGIBLE = 1e-4
"""A sparse bin that seems to tell a larger share than this does not hold up its plot, but waits until last."""
NOISE_DISCOUNT = 0.75
"""The part of the simulation's expected noise that is not charged. The rest covers the luck of the plots that lead."""


@dataclass(frozen=True)
class PlottedSample:
    """The simulated events behind some plots. They share no event with any other sample.

    Attributes:
        bins: Has a row for each event, with 1 in the column of each bin of a plot that counts it.
        shown_bins: The same for the bins of the fit whose data are shown. These share no event with each other.
        background: The weight of each event, never negative; 0 for a signal event.
        signals: Has a row for each event and a column for each signal, with its signed weight in that signal.
    """

    bins: sparse.csr_array
    shown_bins: sparse.csr_array
    background: NDArray[np.float64]
    signals: sparse.csr_array


@dataclass(frozen=True)
class Disclosure:
    """The order in which the bins of some plots are opened, and what they have told after each.

    Attributes:
        order: Columns of the sample's `bins`.
        shares: Has a row for each of them and a column for each signal, with the share of that signal's sensitivity
            that the bins up to this one tell beyond the bins of the fit. It never falls, and since a plot is shown
            whole or not at all, its first bin already has the share of its last.
    """

    order: Indices
    shares: NDArray[np.float64]


def disclosure(sample: PlottedSample, plots: Sequence[Indices], sensitivities: NDArray) -> Disclosure:
    """Put the plots in order, the least telling first, and return what they tell one after the other.

    Args:
        sample: The events.
        plots: For each plot, the columns of those bins that could be shown.
        sensitivities: The sum of S^2 / B of each signal in the fit.
    """
    columns = np.concatenate([np.empty(0, np.intp), *plots])
    if not len(columns):
        return Disclosure(columns, np.empty((0, len(sensitivities))))
    bins = sample.bins[:, columns]
    is_plotted = bins.sum(axis=1) > 0
    weights = sample.background[is_plotted & (sample.background > 0)]
    if not len(weights):  # any collision here may be signal
        has_signal = (bins.T @ abs(sample.signals)).sum(axis=1) > 0
        harmless = columns[~has_signal]
        return Disclosure(harmless, np.zeros((len(harmless), len(sensitivities))))
    typical_weight = float(np.median(weights))

    covariance, signals = _beyond_shown_bins(sample, bins)
    covariance[np.diag_indices_from(covariance)] += EMPTY_BIN * typical_weight

    background = bins.T @ sample.background + EMPTY_BIN * typical_weight
    alone = share_of(signals**2 / background[:, None], sensitivities)
    waits = (background < SPARSE_BIN * typical_weight) & (alone.max(axis=1) > NEGLIGIBLE)
    turns = _turns([len(plot) for plot in plots], alone, waits)
    order = np.argsort(turns, kind="stable")

    # With C = L L^T, entry i of L^-1 s is what count i adds to those before it, in standard deviations.
    lower = linalg.cholesky(covariance[np.ix_(order, order)], lower=True, overwrite_a=True)
    added = linalg.solve_triangular(lower, signals[order], lower=True) ** 2
    is_new = lower.diagonal() ** 2 > NEW_COUNT * typical_weight
    added[is_new] -= NOISE_DISCOUNT * _noise_per_count(sample, is_plotted)
    told = np.maximum.accumulate(added.cumsum(axis=0).clip(0), axis=0)
    last_of_turn = np.searchsorted(turns[order], turns[order], side="right") - 1
    return Disclosure(columns[order], share_of(told[last_of_turn], sensitivities))


def opened_bins(disclosures: Sequence[Disclosure], allowances: NDArray) -> list[Indices]:
    """Return for each sample the bins that are shown, so that all together stay within each signal's allowance.

    The sample that has told least so far opens its next plot, so a sensitive region takes nothing from a harmless one.
    """
    if not disclosures:
        return []
    levels = np.concatenate([part.shares.max(axis=1) for part in disclosures])
    owners = np.repeat(np.arange(len(disclosures)), [len(part.order) for part in disclosures])
    steps = []
    for part in disclosures:
        shares = np.minimum(part.shares, 1.0)  # an infinite share has no differences
        steps.append(np.diff(shares, axis=0, prepend=0.0))

    turns = np.argsort(levels, kind="stable")
    told = np.concatenate(steps)[turns].cumsum(axis=0)
    is_allowed = (told <= allowances).all(axis=1)
    counts = np.bincount(owners[turns[is_allowed]], minlength=len(disclosures))
    return [part.order[:count] for part, count in zip(disclosures, counts, strict=True)]


def share_of(told: NDArray, sensitivities: NDArray) -> NDArray[np.float64]:
    """Return what is told over the sensitivities. Of a signal that the fit does not see, anything is too much."""
    return np.divide(told, sensitivities, out=np.where(told > 0, np.inf, 0.0), where=sensitivities > 0)


def _beyond_shown_bins(sample: PlottedSample, bins: sparse.csr_array) -> tuple[NDArray, NDArray]:
    """The covariance of the counts and each signal in them, less what the shown bins of the fit predict of both."""
    weighted = sparse.diags_array(sample.background) @ bins
    covariance = (bins.T @ weighted).toarray()
    signals = (bins.T @ sample.signals).toarray()

    shown_background = sample.shown_bins.T @ sample.background
    shown_bins = sample.shown_bins[:, np.flatnonzero(shown_background > 0)]
    overlaps = (shown_bins.T @ weighted).toarray()
    fractions = overlaps / shown_background[shown_background > 0, None]
    covariance -= fractions.T @ overlaps
    signals -= fractions.T @ (shown_bins.T @ sample.signals).toarray()
    return covariance, signals


def _turns(plot_sizes: Sequence[int], alone: NDArray, waits: NDArray[np.bool_]) -> Indices:
    """Each bin's turn to be opened: with its plot, by what that would tell `alone`, or last if the bin `waits`."""
    plot_of_bin = np.repeat(np.arange(len(plot_sizes)), plot_sizes)
    by_plot = np.zeros((len(plot_sizes), alone.shape[1]))
    np.add.at(by_plot, plot_of_bin[~waits], alone[~waits])
    turns = _ranks(by_plot.max(axis=1))[plot_of_bin]
    turns[waits] = len(plot_sizes) + _ranks(alone[waits].max(axis=1))
    return turns


def _ranks(values: NDArray) -> Indices:
    return np.argsort(np.argsort(values, kind="stable"))


def _noise_per_count(sample: PlottedSample, is_plotted: NDArray[np.bool_]) -> NDArray:
    """What the fluctuations of the simulation alone make a count seem to tell, for a signal like the background."""
    background = sample.background[is_plotted]
    signals = sample.signals[np.flatnonzero(is_plotted)]
    purity = signals.sum(axis=0) / background.sum()
    return ((signals**2).sum(axis=0) + purity**2 * (background**2).sum()) / background.sum()
