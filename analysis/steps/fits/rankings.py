"""Join the bins of all signal regions by their S / B, for the plot that shows a whole search at a glance."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.records.totals import ORDERED, RANKED, RANKED_NEGATIVE
from analysis.steps.likelihood.sensitivity import purity_by_bin

RANKED_BINS = 12
RANKED_STEPS = (0.1, 0.2, 0.25)  # in log10(S / B)
SHOWN_SHARE = 0.01  # of the sensitivity; bins of one sign that hold less get no ranking of their own
NO_GROUP = -1
LEAST_PURITY = 1e-300  # stands for all that have no logarithm


class Grouping(NamedTuple):
    """The bins of a plot that joins bins of the fit. `groups` has the plot's bin for each of those, or `NO_GROUP`."""

    name: str
    edges: NDArray
    groups: NDArray[np.intp]


def rankings(purity: NDArray, sensitivity: NDArray, is_searched: NDArray[np.bool_]) -> list[Grouping]:
    """Return one ranking by S / B, or two if the signal has both a peak and a dip, which would cancel in one.

    Args:
        purity: The S / B of each bin of the fit.
        sensitivity: Its S^2 / B.
        is_searched: Whether it is to be ranked.
    """
    is_dip = is_searched & (purity < 0)
    is_peak = is_searched & ~is_dip
    negligible = SHOWN_SHARE * sensitivity[is_searched].sum()
    if sensitivity[is_dip].sum() <= negligible:
        return [_by_purity(RANKED, purity, is_searched)]
    if sensitivity[is_peak].sum() <= negligible:
        return [_by_purity(RANKED_NEGATIVE, -purity, is_searched)]
    peak = _by_purity(RANKED, purity, is_peak)
    dip = _by_purity(RANKED_NEGATIVE, -purity, is_dip)
    return [peak, dip]


def in_order_of_purity(groups: NDArray[np.intp], signal: NDArray, background: NDArray) -> tuple[Grouping, list[int]]:
    """Return some groups of the fit's bins renumbered by rising S / B, and the number that each had before."""
    is_grouped = groups != NO_GROUP
    signals = np.bincount(groups[is_grouped], signal[is_grouped])
    backgrounds = np.bincount(groups[is_grouped], background[is_grouped])
    order = np.argsort(purity_by_bin(signals, backgrounds), kind="stable")
    renumbered = np.where(is_grouped, order.argsort()[groups], NO_GROUP)
    edges = np.arange(len(order) + 1) - 0.5
    return Grouping(ORDERED, edges, renumbered), order.tolist()


def _by_purity(name: str, purity: NDArray, is_ranked: NDArray[np.bool_]) -> Grouping:
    """Group bins between round edges in log10(S / B) that end with the best bin. The first group takes all below it."""
    logarithms = np.log10(np.maximum(purity, LEAST_PURITY))
    with_signal = logarithms[is_ranked & (purity > 0)]
    low = high = 0.0
    if len(with_signal):
        low = with_signal.min()
        high = with_signal.max()

    # Interval i reaches from i * step to (i + 1) * step.
    step = _finest_step(high - low)
    last = int(np.floor(high / step))
    first = int(np.floor(low / step))
    first = max(first, last + 1 - RANKED_BINS)
    intervals = np.floor(logarithms / step).astype(np.intp)
    intervals = intervals.clip(first, last)

    filled = np.unique(intervals[is_ranked])  # an interval without a bin joins the one below it
    edges = step * np.append(filled, filled[-1] + 1)
    groups = np.searchsorted(filled, intervals)
    groups[~is_ranked] = NO_GROUP
    return Grouping(name, edges.round(6), groups)


def _finest_step(span: float) -> float:
    """Return the first of `RANKED_STEPS` with which the plot covers a span in log10(S / B), or else the last."""
    for step in RANKED_STEPS:
        if span < RANKED_BINS * step:
            return step
    return RANKED_STEPS[-1]
