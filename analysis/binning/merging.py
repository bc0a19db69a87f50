"""The guard: no bin may rest on too little simulated background."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.errors import AnalysisError

MIN_EFFECTIVE_EVENTS = 10


def effective_events(background: NDArray, variance: NDArray) -> NDArray[np.float64]:
    """(sum w)^2 / sum w^2; zero where the sum is not positive, infinite where it is exact."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(background > 0, background**2 / variance, 0.0)


def is_starved(background: NDArray, variance: NDArray) -> NDArray[np.bool_]:
    # Ten events of equal weight are enough, however their sums were rounded.
    return effective_events(background, variance) < MIN_EFFECTIVE_EVENTS * (1 - 1e-9)


def guard(background: ArrayLike, variance: ArrayLike, centres: ArrayLike) -> NDArray[np.intp]:
    """The new number of each bin once every starved bin, the poorest first, has joined the nearest other.

    `background` is the signed sum of weights over all background processes. Take it before negative yields are set
    to zero: that step only adds yield, so it would pass a bin that looks filled only because of the clipping.
    A merged bin keeps the place and the centre of the bin that was joined.
    """
    background, variance, centres = (np.array(values, dtype=float) for values in (background, variance, centres))
    if centres.ndim != 2 or not background.shape == variance.shape == centres.shape[:1]:
        raise AnalysisError("the guard needs one background, one variance and one centre for each bin")
    if not all(np.isfinite(values).all() for values in (background, variance, centres)) or (variance < 0).any():
        raise AnalysisError("the guard needs finite backgrounds and centres, and finite variances of zero or more")
    if background.sum() <= 0:
        raise AnalysisError(f"the total background is {background.sum():.4g}; bins need a positive one")

    owner = np.arange(len(background))
    alive = owner.copy()
    while len(alive) > 1 and is_starved(background[alive], variance[alive]).any():
        poorest = alive[effective_events(background[alive], variance[alive]).argmin()]
        alive = alive[alive != poorest]
        nearest = alive[np.square(centres[alive] - centres[poorest]).sum(axis=1).argmin()]
        background[nearest] += background[poorest]
        variance[nearest] += variance[poorest]
        owner[owner == poorest] = nearest
    return np.searchsorted(alive, owner)
