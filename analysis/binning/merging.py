"""The guard: no bin may rest on too little simulated background, and noise in the signal may not pass for a shape."""

import heapq
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.errors import AnalysisError

MIN_EFFECTIVE_EVENTS = 10
STARVED_BELOW = MIN_EFFECTIVE_EVENTS * (1 - 1e-9)  # ten events of equal weight pass, however their sums were rounded
FEW_BINS = 1000  # among fewer, trying each neighbour is faster than a search
MAX_NOISE_SHARE = 0.05  # of the information on the signal, which flatters a limit by half as much
BACKGROUND_NOISE = 0.25  # it counts for less than the signal's, as every bin of the likelihood allows for it


class BinSums(NamedTuple):
    """The signed sums of weights and of squared weights in the bins of one channel, and the bins' mean scores."""

    signal: NDArray
    signal_variance: NDArray
    background: NDArray
    background_variance: NDArray
    centres: NDArray


def effective_events(background: NDArray, variance: NDArray) -> NDArray[np.float64]:
    """(sum w)^2 / sum w^2; zero where the sum is not positive, infinite where it is exact."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(background > 0, background**2 / variance, 0.0)


def is_starved(background: NDArray, variance: NDArray) -> NDArray[np.bool_]:
    """Which bins have too few effective events."""
    return effective_events(background, variance) < STARVED_BELOW


def require_positive_background(weights: NDArray) -> None:
    """No binning can mend a background whose signed weights sum to nothing."""
    if (total := weights.sum()) <= 0:
        raise AnalysisError(f"the total background is {total:.4g}; bins need a positive one")


def guard(
    background: ArrayLike,
    variance: ArrayLike,
    centres: ArrayLike,
    signal: ArrayLike | None = None,
    signal_variance: ArrayLike | None = None,
) -> NDArray[np.intp]:
    """The new number of each bin once those that are unsafe to fit have joined their nearest neighbours.

    Args:
        background: Each bin's signed sum of weights over all background processes.
        variance: Its sum of squared weights.
        centres: The bins' mean scores, of shape (bins, scores).
        signal: The signal's signed sums of weights. Without them only the background is guarded.
        signal_variance: The signal's sums of squared weights.
    """
    if (signal is None) != (signal_variance is None):
        raise AnalysisError("the guard needs both the signal and its variance, or neither")
    if signal is None or signal_variance is None:
        signal = signal_variance = np.zeros(np.shape(background))
    sums = BinSums(*(np.array(values, float) for values in (signal, signal_variance, background, variance, centres)))
    return guard_channels([sums])[0]


def guard_channels(channels: Sequence[BinSums]) -> list[NDArray[np.intp]]:
    """`guard` for the channels of one fit, in which the noise of each is weighed against the information of all."""
    if not channels:
        return []
    mergers = [_Merger(sums) for sums in channels]
    for merger in mergers:
        merger.merge_starved_bins()
    noise, information = np.array([merger.signal_noise() for merger in mergers]).T
    while noise.any() and noise.sum() > MAX_NOISE_SHARE * information.sum():
        channel = noise.argmax()
        mergers[channel].merge_least_precise_bin()
        noise[channel], information[channel] = mergers[channel].signal_noise()
    return [merger.mapping() for merger in mergers]


class _Merger:
    """The bins of one channel while they are merged. A merged bin keeps the place and centre of the one it joined."""

    def __init__(self, sums: BinSums) -> None:
        if sums.centres.ndim != 2 or any(values.shape != sums.centres.shape[:1] for values in sums[:-1]):
            raise AnalysisError("the guard needs one yield, one variance and one centre for each bin")
        if not all(np.isfinite(values).all() for values in sums) or (sums.background_variance < 0).any():
            raise AnalysisError("the guard needs finite yields and centres, and finite variances of zero or more")
        require_positive_background(sums.background)
        self.sums, self.neighbours = np.array(sums[:-1], float), _Neighbours(sums.centres)
        self.is_alive, self.merges = self.neighbours.is_alive, list[tuple[int, int]]()

    def mapping(self) -> NDArray[np.intp]:
        """The new number of each bin."""
        number = self.is_alive.cumsum() - 1
        for joining, joined in reversed(self.merges):
            number[joining] = number[joined]
        return number

    def merge_starved_bins(self) -> None:
        """The poorest first."""
        events = effective_events(*self.sums[2:])
        queue = sorted((events[index], index) for index in np.flatnonzero(is_starved(*self.sums[2:])).tolist())
        while queue and self.neighbours.n_alive > 1:
            when_queued, poorest = heapq.heappop(queue)
            if self.is_alive[poorest] and events[poorest] == when_queued:
                joined = self._merge(poorest)
                events[joined] = effective_events(*self.sums[2:, joined])
                if events[joined] < STARVED_BELOW:
                    heapq.heappush(queue, (events[joined], joined))

    def merge_least_precise_bin(self) -> None:
        """Chosen by relative errors alone: a choice by what the bins hold would collect their fluctuations."""
        signal, signal_variance, flat, flat_variance, _ = self._shape
        size = signal**2 + flat**2  # zero in a bin without signal, if a peak and a dip cancel over the other bins
        noise = signal_variance + BACKGROUND_NOISE * flat_variance
        error = np.divide(noise, size, out=np.full(len(size), np.inf), where=size > 0)
        self._merge(np.flatnonzero(self.is_alive)[error.argmax()])
        del self._shape

    def signal_noise(self) -> tuple[float, float]:
        """The information on mu that noise alone would give, and the information beyond that.

        The total rate is left out, since any uncertainty may take it away: then noise would be all that is left.
        """
        if self.neighbours.n_alive == 1 or not self.sums[0].any():
            return 0.0, 0.0
        signal, signal_variance, flat, flat_variance, variance = self._shape
        of_signal, of_background = (signal_variance / variance).sum(), (flat_variance / variance).sum()
        information = ((signal - flat) ** 2 / variance).sum() - of_signal - of_background
        return of_signal + BACKGROUND_NOISE * of_background, information

    @cached_property
    def _shape(self) -> tuple[NDArray, NDArray, NDArray, NDArray, NDArray]:
        """The signal, and its best imitation by the background, each with its MC variance; the variance of a fit."""
        signal, signal_variance, background, background_variance = self.sums.compress(self.is_alive, axis=1)
        variance = background + background_variance
        share = background**2 / variance / (background**2 / variance).sum()
        purity, free = share @ (signal / background), 1 - share
        return signal, free * signal_variance, purity * background, free * purity**2 * background_variance, variance

    def _merge(self, joining: int) -> int:
        nearest = self.neighbours.remove(joining)
        self.sums[:, nearest] += self.sums[:, joining]
        self.merges.append((joining, nearest))
        return nearest


class _Neighbours:
    """Points that are removed one by one. A tree finds their neighbours, or 20,000 bins would take many seconds."""

    def __init__(self, points: NDArray) -> None:
        self.points, self.is_alive, self.n_alive = points, np.ones(len(points), bool), len(points)
        self._in_tree = np.zeros(0, np.intp)

    def remove(self, index: int) -> int:
        """Remove a point, and give the nearest that is left; of several, the first."""
        self.is_alive[index], self.n_alive = False, self.n_alive - 1
        near = np.flatnonzero(self.is_alive) if self.n_alive < FEW_BINS else self._nearest_few(self.points[index])
        return int(near[np.square(self.points[near] - self.points[index]).sum(axis=1).argmin()])

    def _nearest_few(self, point: NDArray) -> NDArray[np.intp]:
        from scipy.spatial import KDTree

        if not 0 < len(self._in_tree) < 1.2 * self.n_alive:
            self._in_tree = np.flatnonzero(self.is_alive)
            self._tree = KDTree(self.points[self._in_tree])
        for count in (8, 64):
            distance, places = self._tree.query(point, count)
            near = self._in_tree[places]
            # Unless a farther point was found too, one that ties with the nearest may be missing.
            if (self.is_alive[near] & (distance * (1 + 1e-9) < distance[-1])).any():
                return np.sort(near[self.is_alive[near]])
        return np.flatnonzero(self.is_alive)
