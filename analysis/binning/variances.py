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


@dataclass(frozen=True, eq=False)
class VarianceModel(FrozenArrays):
    """How a smooth model of the scores shares out each process among the bins."""

    yields: NDArray  # (processes, bins): shares of the sum of |w|; zero for a process that the model never saw
    variances: NDArray  # the same for the sum of w^2
    unevenness: NDArray  # (processes,): sum w^4 / (sum w^2)^2, the relative variance of the sum of w^2

    def merged(self, mapping: NDArray[np.intp]) -> "VarianceModel":
        """The shares after bin i has joined bin mapping[i]."""
        yields, variances = ([np.bincount(mapping, row) for row in rows] for rows in (self.yields, self.variances))
        return replace(self, yields=np.array(yields), variances=np.array(variances))

    def renumbered(self, places: Sequence[int | None]) -> "VarianceModel":
        """For another list of processes, given the number that each had here; None for a new one."""
        unseen = len(self.unevenness)
        rows = [unseen if place is None else min(place, unseen) for place in places]
        arrays = self.yields, self.variances, self.unevenness
        return VarianceModel(*(np.concatenate([each, np.zeros_like(each[:1])])[rows] for each in arrays))

    def background_variance(self, yields: NDArray, variances: NDArray, is_signal: NDArray[np.bool_]) -> NDArray:
        """The variance of each bin's background, from sums of w and of w^2 of shape (processes, bins)."""
        known = np.flatnonzero(self.yields[: len(yields)].any(axis=1))
        smooth_yields, smooth_variances = np.maximum(yields, 0.0), variances.astype(float)
        smooth_yields[known] = self.yields[known] * smooth_yields[known].sum(axis=1, keepdims=True)
        smooth_variances[known] = self.variances[known] * variances[known].sum(axis=1, keepdims=True)
        signal, background = smooth_yields[is_signal].sum(axis=0), smooth_yields[~is_signal].sum(axis=0)
        own, modelled = variances[~is_signal].sum(axis=0), smooth_variances[~is_signal].sum(axis=0)
        usable = (signal > 0) & (background > 0) & (modelled > 0)
        expected = own.astype(float)
        expected[usable] = _calibrated(modelled[usable], own[usable], signal[usable], background[usable])

        # Where the simulation is rich enough to contradict the model, it wins.
        squared_size = np.zeros(len(yields))
        squared_size[known] = self.unevenness[known] * variances[known].sum(axis=1)
        reach = COMPATIBLE * np.sqrt((squared_size * ~is_signal) @ np.maximum(smooth_variances, variances))
        return expected.clip(np.maximum(own - reach, LEAST_SHARE * own), own + reach)


def _calibrated(modelled: NDArray, own: NDArray, signal: NDArray, background: NDArray) -> NDArray:
    """Scale each bin's modelled variance by what the other bins of its purity hold, over what they should."""
    events = background**2 / modelled
    say = events / (1 + events / MOST_EVENTS)
    purity = np.log(signal / background * (background.sum() / signal.sum()))
    found, wanted = (_sum_over_others(values, purity / NEIGHBOURHOOD) for values in (say * own / modelled, say))
    return modelled * (found + MODEL_EVENTS) / (wanted + MODEL_EVENTS)


def _sum_over_others(values: NDArray, position: NDArray) -> NDArray:
    """For each i, the sum over j != i of values[j] exp(-|position[i] - position[j]|), in linear time."""
    total, rising = np.zeros(len(values)), np.argsort(position, kind="stable")
    for order, sign in ((rising, 1), (rising[::-1], -1)):
        growth = np.exp(sign * position[order].clip(-300, 300))
        total[order[1:]] += np.cumsum(values[order] * growth)[:-1] / growth[1:]
    return total
