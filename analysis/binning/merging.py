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
    """The signed sums of weights and of squared weights in the bins of one channel, and the bins' mean scores.

    In a measurement, `signal` and its variance have a row for each change of the yields that is to be seen. Those
    changes are seen on top of the whole `prediction`, which in a search is the background.
    """

    signal: NDArray
    signal_variance: NDArray
    background: NDArray
    background_variance: NDArray
    centres: NDArray
    prediction: NDArray | None = None
    prediction_variance: NDArray | None = None


def effective_events(background: NDArray, variance: NDArray) -> NDArray[np.float64]:
    """Return (sum w)^2 / sum w^2. It is zero where the sum is not positive, and infinite where the sum is exact."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(background > 0, background**2 / variance, 0.0)


def is_starved(background: NDArray, variance: NDArray) -> NDArray[np.bool_]:
    """Return which bins have too few effective events."""
    return effective_events(background, variance) < STARVED_BELOW


def require_positive_background(weights: NDArray) -> None:
    """Raise an error unless the signed weights have a positive sum. No binning could mend that."""
    total = weights.sum()
    if total <= 0:
        raise AnalysisError(f"the total background is {total:.4g}; bins need a positive one")


def guard(
    background: ArrayLike,
    variance: ArrayLike,
    centres: ArrayLike,
    signal: ArrayLike | None = None,
    signal_variance: ArrayLike | None = None,
) -> NDArray[np.intp]:
    """Return the new number of each bin once those that are unsafe to fit have joined their nearest neighbours.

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
    sums = BinSums(
        signal=np.array(signal, float),
        signal_variance=np.array(signal_variance, float),
        background=np.array(background, float),
        background_variance=np.array(variance, float),
        centres=np.array(centres, float),
    )
    return guard_channels([sums])[0]


def guard_channels(channels: Sequence[BinSums]) -> list[NDArray[np.intp]]:
    """Return the new number of each bin in each channel of one fit, as `guard` does for a single channel.

    The noise of all channels is weighed against the information of all, and the noisiest channel merges first.
    """
    mergers = [_Merger(sums) for sums in channels]
    noise = np.zeros(len(mergers))
    information = np.zeros(len(mergers))
    for channel, merger in enumerate(mergers):
        merger.merge_starved_bins()
        noise[channel], information[channel] = merger.noise_and_information()

    while noise.any() and noise.sum() > MAX_NOISE_SHARE * information.sum():
        noisiest = noise.argmax()
        mergers[noisiest].merge_least_precise_bin()
        noise[noisiest], information[noisiest] = mergers[noisiest].noise_and_information()
    return [merger.mapping() for merger in mergers]


class _SignalShape(NamedTuple):
    """The signal in the bins that are left, beside its best imitation by a rescaled prediction. Each has a row."""

    signal: NDArray
    signal_variance: NDArray  # from the simulation's statistics
    imitation: NDArray
    imitation_variance: NDArray  # from the simulation's statistics
    fit_variance: NDArray  # that of the bin in a fit: the prediction plus its MC variance


class _Merger:
    """The bins of one channel while they are merged. A merged bin keeps the place and centre of the one it joined."""

    def __init__(self, sums: BinSums) -> None:
        signals = np.atleast_2d(sums.signal)
        rows = [sums.background, sums.background_variance]
        rows.append(sums.background if sums.prediction is None else sums.prediction)
        rows.append(sums.background_variance if sums.prediction_variance is None else sums.prediction_variance)
        rows += [*signals, *np.atleast_2d(sums.signal_variance)]
        one_for_each_bin = all(np.shape(row) == sums.centres.shape[:1] for row in rows)
        if sums.centres.ndim != 2 or not one_for_each_bin:
            raise AnalysisError("the guard needs one yield, one variance and one centre for each bin")
        all_finite = np.isfinite(rows).all() and np.isfinite(sums.centres).all()
        if not all_finite or (sums.background_variance < 0).any():
            raise AnalysisError("the guard needs finite yields and centres, and finite variances of zero or more")
        require_positive_background(sums.background)

        self.sums = np.array(rows, float)  # (4 + 2 x signals, bins)
        self.background, self.background_variance = self.sums[:2]  # views, which follow every merge
        self.signal = self.sums[4 : 4 + len(signals)]
        self.neighbours = _Neighbours(sums.centres)
        self.is_alive = self.neighbours.is_alive
        self.merges: list[tuple[int, int]] = []

    def mapping(self) -> NDArray[np.intp]:
        """Return the new number of each bin."""
        number = self.is_alive.cumsum() - 1
        for joining, joined in reversed(self.merges):  # backwards, so that the number of `joined` is final
            number[joining] = number[joined]
        return number

    def merge_starved_bins(self) -> None:
        """Merge each starved bin into its nearest neighbour, the poorest first, until none is starved."""
        events = effective_events(self.background, self.background_variance)
        starved = np.flatnonzero(events < STARVED_BELOW).tolist()
        queue = sorted((events[index], index) for index in starved)
        while queue and self.neighbours.n_alive > 1:
            events_when_queued, poorest = heapq.heappop(queue)
            if not self.is_alive[poorest] or events[poorest] != events_when_queued:  # the entry is out of date
                continue
            joined = self._merge(poorest)
            events[joined] = effective_events(self.background[joined], self.background_variance[joined])
            if events[joined] < STARVED_BELOW:
                heapq.heappush(queue, (events[joined], joined))

    def merge_least_precise_bin(self) -> None:
        """Merge the bin whose signal has the largest relative error.

        A choice by what the bins hold would collect their fluctuations.
        """
        shape = self._shape
        # This is zero in a bin without signal, if a peak and a dip cancel over the other bins.
        squared_size = (shape.signal**2 + shape.imitation**2).sum(axis=0)
        noise = (shape.signal_variance + BACKGROUND_NOISE * shape.imitation_variance).sum(axis=0)
        squared_error = np.full(len(noise), np.inf)
        np.divide(noise, squared_size, out=squared_error, where=squared_size > 0)
        alive = np.flatnonzero(self.is_alive)
        self._merge(alive[squared_error.argmax()])
        del self._shape  # so that it is computed again

    def noise_and_information(self) -> tuple[float, float]:
        """Return the information on mu that noise alone would give, and the information beyond that.

        The total rate is left out, since any uncertainty may take it away: then noise would be all that is left.
        """
        if self.neighbours.n_alive == 1 or not self.signal.any():
            return 0.0, 0.0
        shape = self._shape
        # On average, the MC variance of S - imitation adds to its square.
        apparent = ((shape.signal - shape.imitation) ** 2 / shape.fit_variance).sum()
        signal_noise = (shape.signal_variance / shape.fit_variance).sum()
        background_noise = (shape.imitation_variance / shape.fit_variance).sum()
        noise = signal_noise + BACKGROUND_NOISE * background_noise
        return noise, apparent - signal_noise - background_noise

    @cached_property
    def _shape(self) -> _SignalShape:
        """The signal and its imitation, purity x prediction, which is fitted to it by least squares."""
        sums = self.sums.compress(self.is_alive, axis=1)
        prediction, prediction_variance = sums[2:4]
        signal, signal_variance = np.split(sums[4:], 2)
        fit_variance = prediction + prediction_variance
        precision = prediction**2 / fit_variance  # of S / B in each bin
        share = precision / precision.sum()
        purity = ((signal / prediction) @ share)[:, None]
        unabsorbed = 1 - share  # the part of a bin's noise that the fitted purity does not follow
        return _SignalShape(
            signal=signal,
            signal_variance=unabsorbed * signal_variance,
            imitation=purity * prediction,
            imitation_variance=unabsorbed * purity**2 * prediction_variance,
            fit_variance=fit_variance,
        )

    def _merge(self, joining: int) -> int:
        """Add a bin to its nearest neighbour, and return that neighbour."""
        nearest = self.neighbours.remove(joining)
        self.sums[:, nearest] += self.sums[:, joining]
        self.merges.append((joining, nearest))
        return nearest


class _Neighbours:
    """Points that are removed one by one. A tree finds their neighbours, or 20,000 bins would take many seconds."""

    def __init__(self, points: NDArray) -> None:
        self.points = points
        self.is_alive = np.ones(len(points), bool)
        self.n_alive = len(points)
        self._in_tree = np.zeros(0, np.intp)  # the points that were alive when the tree was built

    def remove(self, index: int) -> int:
        """Remove a point, and return the nearest that is left; of several, the first."""
        self.is_alive[index] = False
        self.n_alive -= 1
        point = self.points[index]
        candidates = np.flatnonzero(self.is_alive) if self.n_alive < FEW_BINS else self._nearest_few(point)
        squared_distances = np.square(self.points[candidates] - point).sum(axis=1)
        return int(candidates[squared_distances.argmin()])

    def _nearest_few(self, point: NDArray) -> NDArray[np.intp]:
        """Return some living points in rising order, among which are all that are nearest to the given one."""
        from scipy.spatial import KDTree

        is_stale = len(self._in_tree) >= 1.2 * self.n_alive  # many of its points have been removed
        if len(self._in_tree) == 0 or is_stale:
            self._in_tree = np.flatnonzero(self.is_alive)
            self._tree = KDTree(self.points[self._in_tree])

        for count in (8, 64):
            distances, places = self._tree.query(point, count)
            near = self._in_tree[places]
            is_alive = self.is_alive[near]
            # Unless a farther point was found too, one that ties with the nearest may be missing.
            is_before_farthest = distances * (1 + 1e-9) < distances[-1]
            if (is_alive & is_before_farthest).any():
                return np.sort(near[is_alive])
        return np.flatnonzero(self.is_alive)
