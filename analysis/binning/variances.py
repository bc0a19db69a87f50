"""The MC variance that each bin should be expected to have, whichever events happened to fall into it.

A bin that misses its heavy events underestimates its yield and its sum of squared weights together. A fit then trusts
most the very bins whose background is too low, and finds a signal in them. A variance that does not follow the bin's
own fluctuation removes that bias.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from analysis.binning.rules import FrozenArrays

NEIGHBOURHOOD = 0.5  # in ln(S / B): the bins within about this distance correct the model for each other
MODEL_EVENTS = 20  # against those neighbours, the model counts as this many effective events
MOST_EVENTS = 300  # and no single neighbour counts as more than this
COMPATIBLE = 3.0  # standard deviations by which the result may differ from the bin's own sum of squared weights
LEAST_SHARE = 0.25  # of that sum, so that a heavy event which did fall into a bin pulls it by two sigma at most
HEAVY_EVENTS = 4  # a few heavy events hold at least as much of a process's variance as this many of its heaviest
FITTED_GAIN = 3.0  # in the log-likelihood of such events: what a model gains by being fitted to them
TINY = 1e-300  # keeps the logarithm of an empty bin finite
UNSEEN_EVENTS = 2  # a sample that shows n heavy events may well stand for this many more


@dataclass(frozen=True, eq=False)
class VarianceModel(FrozenArrays):
    """How a smooth model of the scores shares out each process among the bins."""

    yields: NDArray  # (processes, bins): shares of the sum of |w|; zero for a process that the model never saw
    variances: NDArray  # the same for the sum of w^2
    unevenness: NDArray  # (processes,): sum w^4 / (sum w^2)^2, the relative variance of the sum of w^2

    def merged(self, mapping: NDArray[np.intp]) -> "VarianceModel":
        """Return the model after bin i has joined bin mapping[i]."""
        yields = np.array([np.bincount(mapping, row) for row in self.yields])
        variances = np.array([np.bincount(mapping, row) for row in self.variances])
        return replace(self, yields=yields, variances=variances)

    def renumbered(self, places: Sequence[int | None]) -> "VarianceModel":
        """Return the model for another list of processes, given the number that each had here; None for a new one."""
        unseen = len(self.unevenness)  # the number of an added row of zeros
        rows = [unseen if place is None else min(place, unseen) for place in places]

        def rearranged(array: NDArray) -> NDArray:
            return np.concatenate([array, np.zeros_like(array[:1])])[rows]

        return VarianceModel(rearranged(self.yields), rearranged(self.variances), rearranged(self.unevenness))

    def expected_variances(self, yields: NDArray, variances: NDArray, is_signal: NDArray[np.bool_]) -> NDArray:
        """Return the variances to expect, from signed sums of w and sums of w^2 of shape (processes, bins)."""
        # Share out the totals of the processes that the model knows. The others keep what the simulation gives.
        known = np.flatnonzero(self.yields[: len(yields)].any(axis=1))
        sizes = np.abs(yields)
        sizes[known] = self.yields[known] * sizes[known].sum(axis=1, keepdims=True)
        modelled = variances.astype(float)
        modelled[known] = self.variances[known] * variances[known].sum(axis=1, keepdims=True)
        unevenness = np.zeros(len(yields))
        unevenness[known] = self.unevenness[known]

        # Let bins of a similar purity correct the model for each other.
        signal = sizes[is_signal].sum(axis=0)
        background = sizes[~is_signal].sum(axis=0)
        simulated_total = variances[~is_signal].sum(axis=0)
        modelled_total = modelled[~is_signal].sum(axis=0)
        usable = (signal > 0) & (background > 0) & (modelled_total > 0)
        calibrated = _calibrated(modelled_total[usable], simulated_total[usable], signal[usable], background[usable])
        expected = variances.astype(float)
        expected[:, usable] = modelled[:, usable] * (calibrated / modelled_total[usable])

        expected += heavy_event_allowance(variances, modelled, sizes, unevenness, is_signal)
        heavy_squares = unevenness * variances.sum(axis=1)  # sum w^4 / sum w^2
        largest_estimate = np.maximum(np.maximum(modelled, expected), variances)
        scatter = heavy_squares[:, None] * largest_estimate
        return within_reach(expected, variances, scatter, is_signal)


def heavy_event_allowance(
    variances: NDArray, modelled: NDArray, sizes: NDArray, unevenness: NDArray, is_signal: NDArray[np.bool_]
) -> NDArray:
    """Return the variance to add for backgrounds that may hold a few heavy events which look like the signal.

    So few events cannot teach a model that they also reach the purest bins, where their absence looks like a signal.
    The model therefore competes with mixtures of the process's own shape and the signal's, and each counts by how well
    it explains where the squared weights lie. A rich simulation rules the mixtures out, and nothing is added.

    Args:
        variances: The sums of squared weights, of shape (processes, bins).
        modelled: What a smooth model expects of them.
        sizes: The smooth yields, without their signs.
        unevenness: Sum w^4 / (sum w^2)^2 of each process; zero if it is not known.
        is_signal: Which processes are signals.
    """
    allowance = np.zeros(variances.shape)
    signal = sizes[is_signal].sum(axis=0)
    if not signal.any():
        return allowance
    has_events = variances.any(axis=1) & sizes.any(axis=1)
    for row in np.flatnonzero(~is_signal & has_events & (unevenness > 0)):
        total = variances[row].sum()
        model = modelled[row] / modelled[row].sum()
        shares = _shares_with_heavy_events(
            found=variances[row] / total,
            model=model,
            process=sizes[row] / sizes[row].sum(),
            signal=signal / signal.sum(),
            events=1 / unevenness[row],
        )
        allowance[row] = total * np.maximum(shares - model, 0.0)
    return allowance


def _shares_with_heavy_events(
    found: NDArray, model: NDArray, process: NDArray, signal: NDArray, events: float
) -> NDArray:
    """Return each bin's share of one process's variance, as a mean over the model and the mixtures.

    Args:
        found: The bins' shares of the sum of w^2.
        model: The shares that the model expects.
        process: Their shares of the process's yield.
        signal: Their shares of the signal's yield.
        events: (sum w^2)^2 / sum w^4, the effective number of events that make up the variance.
    """
    # k equal events that make up the sum of w^4 hold the share sqrt(k / events) of the variance.
    least_share = min(np.sqrt(HEAVY_EVENTS / events), 0.5)
    heavy_share = np.geomspace(least_share, 0.98, 16)
    one_event = 1 / (events * heavy_share)  # the share of each of them
    mixtures = np.outer(heavy_share, signal) + np.outer(1 - heavy_share, process)

    def log_likelihood(shares: NDArray) -> NDArray:
        return events * np.log(shares + TINY) @ found

    # The model was fitted to these very events. So it speaks against heavy ones only by what it gains beyond that.
    fitted_gain = FITTED_GAIN / heavy_share
    without_heavy_events = np.maximum(log_likelihood(process), log_likelihood(model) - fitted_gain)
    log_odds = log_likelihood(mixtures) - without_heavy_events - np.log(len(mixtures))
    log_odds = np.append(0.0, log_odds)  # the model itself comes first
    probability = np.exp(log_odds - np.logaddexp.reduce(log_odds))
    with_unseen = mixtures + UNSEEN_EVENTS * np.outer(one_event, signal)
    return probability @ np.vstack([model, with_unseen])


def within_reach(expected: NDArray, variances: NDArray, scatter: NDArray, is_signal: NDArray[np.bool_]) -> NDArray:
    """Return the expected variances as far as the simulation does not contradict them. The signals keep their own.

    Args:
        expected: What a model expects, of shape (processes, bins).
        variances: The sums of squared weights.
        scatter: The variance of those sums, which is the sum of w^4 to expect.
        is_signal: Which processes are signals.
    """
    rows = ~is_signal
    total = _clipped(expected[rows].sum(axis=0), variances[rows].sum(axis=0), scatter[rows].sum(axis=0))
    by_process = _clipped(expected[rows], variances[rows], scatter[rows])

    # The processes share the total of each bin. A bin without any simulated background keeps a variance of zero.
    is_simulated = variances[rows].any(axis=0)
    factor = np.divide(total, by_process.sum(axis=0), out=np.zeros(len(total)), where=is_simulated)
    result = variances.astype(float)
    result[rows] = by_process * factor
    return result


def _clipped(expected: NDArray, simulated: NDArray, scatter: NDArray) -> NDArray:
    """Return the expected variances, brought within reach of the simulated ones, whose variance is `scatter`."""
    reach = COMPATIBLE * np.sqrt(scatter)
    lowest = np.maximum(simulated - reach, LEAST_SHARE * simulated)
    return expected.clip(lowest, simulated + reach)


def _calibrated(modelled: NDArray, simulated: NDArray, signal: NDArray, background: NDArray) -> NDArray:
    """Return each bin's modelled variance, scaled by what the other bins of its purity hold over what they should."""
    events = background**2 / modelled
    log_purity = np.log(signal / background * (background.sum() / signal.sum()))
    return modelled * correction_by_others(simulated / modelled, events, log_purity / NEIGHBOURHOOD)


def correction_by_others(ratio: NDArray, events: NDArray, position: NDArray) -> NDArray:
    """Return for each bin the factor by which the other bins nearby correct a model.

    Args:
        ratio: What each bin holds, over what the model expects.
        events: The effective events that the model expects in each bin.
        position: Of each bin; the influence of another falls by a factor e with each unit of distance.
    """
    influence = events / (1 + events / MOST_EVENTS)
    found = _sum_over_others(influence * ratio, position)
    wanted = _sum_over_others(influence, position)
    return (found + MODEL_EVENTS) / (wanted + MODEL_EVENTS)


def _sum_over_others(values: NDArray, position: NDArray) -> NDArray:
    """Return for each i the sum over j != i of values[j] exp(-|position[i] - position[j]|), in linear time."""
    total = np.zeros(len(values))
    rising = np.argsort(position, kind="stable")
    for order, sign in ((rising, 1), (rising[::-1], -1)):  # first the bins below each, then those above
        # The sum over earlier j is exp(-x[i]) times the running sum of values[j] exp(x[j]), kept as a logarithm.
        x = sign * position[order]
        log_sums = np.logaddexp.accumulate(np.log(values[order] + TINY) + x)
        total[order[1:]] += np.exp(log_sums[:-1] - x[1:])
    return total
