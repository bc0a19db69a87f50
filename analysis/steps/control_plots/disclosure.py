"""What the counts in several plots of the same events tell about a signal, taken together.

Counts that share events are correlated: the covariance C of two bins is the background that lies in both. If the signal
adds s to the counts, the best of all their sums and differences measures mu with 1 / variance = s C^-1 s. For bins that
share no event this is the sum of S^2 / B. So no way of combining the plots can tell more than is counted here.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, sparse

from analysis.steps.likelihood.sensitivity import sensitivity_by_bin

Indices = NDArray[np.intp]

# These two are in units of the typical weight of a simulated background event.
EMPTY_BIN = 0.01  # added to each variance, since a bin without simulated background is not certain to have none
SPARSE_BIN = 3  # a bin with less background may seem to tell much by chance
NEGLIGIBLE = 1e-4
"""A sparse bin that seems to tell a larger share than this does not hold up its plot, but waits until last."""

STANDARD_ERRORS = 2
"""What is charged on top of each estimate, since a sideband holds few simulated signal events."""
REPLICAS = 16
"""That error comes from so many copies of the signal with random signs, which have its fluctuations and no more."""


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
    """The steps in which some plots are opened, and what they have told after each.

    Attributes:
        steps: The columns of the sample's `bins` that each step opens.
        shares: Has a row for each step and a column for each signal, with the share of that signal's sensitivity
            that the steps up to this one may tell beyond the bins of the fit. It never falls.
    """

    steps: list[Indices]
    shares: NDArray[np.float64]


def disclosure(sample: PlottedSample, plots: Sequence[Indices], sensitivities: NDArray) -> Disclosure:
    """Put the plots in order, the least telling first, and return what they tell one after the other.

    Args:
        sample: The events.
        plots: For each plot, the columns of those bins that could be shown. A plot is opened whole or not at all.
        sensitivities: The sum of S^2 / B of each signal in the fit.
    """
    columns = _joined(plots)
    bins = sample.bins[:, columns]
    is_plotted = bins.sum(axis=1) > 0
    weights = sample.background[is_plotted & (sample.background > 0)]
    if not len(weights):  # any collision in a bin with signal would be signal
        has_signal = (bins.T @ abs(sample.signals)).sum(axis=1) > 0
        nothing_told = np.zeros((1, len(sensitivities)))
        return Disclosure([columns[~has_signal]], nothing_told)
    typical_weight = float(np.median(weights))

    counts = _Residuals(sample, bins)
    signals = counts.of(sample.signals)
    background = bins.T @ sample.background + EMPTY_BIN * typical_weight
    alone = share_of(sensitivity_by_bin(signals, background[:, None]), sensitivities)  # (bins, signals)
    is_sparse = background < SPARSE_BIN * typical_weight
    waits = is_sparse & (alone.max(axis=1) > NEGLIGIBLE)
    turns = _turns([len(plot) for plot in plots], alone, waits)
    order = np.argsort(turns, kind="stable")

    covariance = counts.covariance()[np.ix_(order, order)]
    covariance[np.diag_indices_from(covariance)] += EMPTY_BIN * typical_weight
    lower = linalg.cholesky(covariance, lower=True, overwrite_a=True)
    replicas = [counts.of(replica)[order] for replica in _replicas(sample.signals)]
    told = _told(lower, signals[order], replicas)

    # The bins that have the same turn make one step.
    boundaries = np.flatnonzero(np.diff(turns[order])) + 1
    last_bins = np.append(boundaries, len(order)) - 1
    told_after_step = np.maximum.accumulate(told[last_bins], axis=0)
    steps = np.split(columns[order], boundaries)
    return Disclosure(steps, share_of(told_after_step, sensitivities))


def opened_bins(disclosures: Sequence[Disclosure], allowances: NDArray) -> list[Indices]:
    """Return for each sample the columns that are shown, so that all together stay within each signal's allowance.

    The steps that cost least go first, so a sensitive region takes nothing from a harmless one.
    """
    costs = []
    prices = []
    samples = []
    for index, part in enumerate(disclosures):
        is_affordable = (part.shares <= allowances).all(axis=1)
        step_costs = np.diff(part.shares[is_affordable], axis=0, prepend=0.0)  # (steps, signals)
        costs.append(step_costs)
        prices.append(_prices(step_costs))
        samples.append(np.full(len(step_costs), index))
    sample_of_step = np.concatenate(samples)

    cheapest_first = np.argsort(np.concatenate(prices), kind="stable")
    told = np.concatenate(costs)[cheapest_first].cumsum(axis=0)
    is_allowed = (told <= allowances).all(axis=1)
    taken = cheapest_first[is_allowed]
    n_steps = np.bincount(sample_of_step[taken], minlength=len(disclosures))

    opened = []
    for part, count in zip(disclosures, n_steps, strict=True):
        opened.append(_joined(part.steps[:count]))
    return opened


def _prices(costs: NDArray) -> NDArray:
    """Return a price for each of a sample's steps, from what it costs of each signal's sensitivity.

    A dear step shares its price with the cheap ones that it makes way for, so that prices never fall.
    """
    if not len(costs):
        return np.empty(0)
    return optimize.isotonic_regression(costs.max(axis=1)).x


def share_of(told: NDArray, sensitivities: NDArray) -> NDArray[np.float64]:
    """Return what is told over the sensitivities. Of a signal that the fit does not see, anything is too much."""
    if_unseen = np.where(told > 0, np.inf, 0.0)
    return np.divide(told, sensitivities, out=if_unseen, where=sensitivities > 0)


def _joined(columns: Sequence[Indices]) -> Indices:
    """Return some arrays of columns as one, even if there are none."""
    return np.concatenate([np.empty(0, np.intp), *columns])


class _Residuals:
    """The counts in some bins, less the part of each shown bin of the fit that the background puts into them."""

    def __init__(self, sample: PlottedSample, bins: sparse.csr_array) -> None:
        self.bins = bins
        self.weighted = sparse.diags_array(sample.background) @ bins
        shown_background = sample.shown_bins.T @ sample.background
        filled = np.flatnonzero(shown_background > 0)
        self.shown_bins = sample.shown_bins[:, filled]
        # Both are (shown bins, bins): the background that lies in both, and its fraction of the shown bin.
        self.overlaps = (self.shown_bins.T.tocsr() @ self.weighted).toarray()
        self.fractions = self.overlaps / shown_background[filled, None]

    def of(self, signals: sparse.csr_array) -> NDArray:
        """Return what each signal adds to them."""
        by_signal = signals.T.tocsr()  # or scipy would convert the far larger matrix of the bins
        in_bins = (by_signal @ self.bins).toarray()
        in_shown_bins = (by_signal @ self.shown_bins).toarray()
        return (in_bins - in_shown_bins @ self.fractions).T

    def covariance(self) -> NDArray:
        """Return their covariance without a signal."""
        of_counts = (self.bins.T @ self.weighted).toarray()
        return of_counts - self.fractions.T @ self.overlaps


def _replicas(signals: sparse.csr_array) -> Iterator[sparse.csr_array]:
    """Yield copies of the signals in which each event has a random sign."""
    rng = np.random.default_rng(0)
    for _ in range(REPLICAS):
        signs = rng.choice([-1.0, 1.0], signals.shape[0])
        yield sparse.diags_array(signs) @ signals


def _told(lower: NDArray, signals: NDArray, replicas: Sequence[NDArray]) -> NDArray:
    """Return an upper limit on s C^-1 s of the first counts, for each number of counts and each signal.

    With C = L L^T, entry i of L^-1 s is what count i adds to those before it, in standard deviations.
    """
    whitened = linalg.solve_triangular(lower, np.hstack([signals, *replicas]), lower=True)
    added, *fluctuations = np.hsplit(whitened, 1 + len(replicas))
    estimate = (added**2).cumsum(axis=0)  # the noise of the simulation makes it too high rather than too low
    changes = 2 * (added * np.array(fluctuations)).cumsum(axis=1)
    error = np.sqrt(np.mean(changes**2, axis=0))
    return estimate + STANDARD_ERRORS * error


def _turns(plot_sizes: Sequence[int], alone: NDArray, waits: NDArray[np.bool_]) -> Indices:
    """Return each bin's turn to be opened: with its plot, by what that would tell `alone`, or last if it `waits`."""
    plot_of_bin = np.repeat(np.arange(len(plot_sizes)), plot_sizes)
    by_plot = np.zeros((len(plot_sizes), alone.shape[1]))
    np.add.at(by_plot, plot_of_bin[~waits], alone[~waits])
    turns = _ranks(by_plot.max(axis=1))[plot_of_bin]
    turns[waits] = len(plot_sizes) + _ranks(alone[waits].max(axis=1))
    return turns


def _ranks(values: NDArray) -> Indices:
    """Return the place of each value in rising order."""
    return np.argsort(np.argsort(values, kind="stable"))
