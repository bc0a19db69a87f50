"""The profile likelihood along one parameter, and on a grid of two, through all its minima."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.landscape.minima import Landscape, keep_lower
from analysis.inference.engine.many_fits import Fits

TOP = 3.6  # the height in sigma up to which a scan is followed; beyond the 95% contour of two parameters
LARGEST_RISE = 0.3  # in sigma, from one point of a scan to the next
FEWEST_POINTS = 24  # across all that lies below the top
FINEST = 1e-4  # of a width: the step at which a cliff is left alone
MOST_ROUNDS = 40


class Scan(NamedTuple):
    """The lowest fits with the `held` parameters at each row of `places`."""

    held: list[int]
    places: NDArray  # (points, held parameters)
    fits: Fits

    def heights(self, landscape: Landscape) -> NDArray:
        """Return sqrt(-2 ln(likelihood ratio)) at each place: the distance in sigma, if Wilks' theorem holds."""
        return np.sqrt(2 * np.maximum(self.fits.nll - landscape.best.nll, 0.0))


def scan_along(landscape: Landscape, index: int) -> Scan:
    """Return a scan of one parameter, in rising order. Its points are dense wherever an interval could end."""
    minima = np.array([minimum.values for minimum in landscape.minima])
    places = np.unique(minima[:, index])[:, None]
    starts = [minimum.values for minimum in landscape.minima]
    scan = Scan([index], places, landscape.fit_at([index], places, starts))
    for _ in range(MOST_ROUNDS):
        missing = _missing_places(landscape, scan)
        if not missing.size and not _spread_gains(landscape, scan, shape=(len(scan.places),)):
            break
        scan = with_places(landscape, scan, missing)
    return scan


def with_places(landscape: Landscape, scan: Scan, new: NDArray) -> Scan:
    """Return a scan of one parameter with further values of it, each fitted from both of its neighbours."""
    old = scan.places[:, 0]
    new = np.setdiff1d(new, old)
    if not new.size:
        return scan
    above = np.searchsorted(old, new)
    starts = [scan.fits.values[rows.clip(0, len(old) - 1)] for rows in (above - 1, above)]
    if landscape.has_rivals(scan.held):
        starts += landscape.starts_holding(scan.held)
    fits = landscape.fit_at(scan.held, new[:, None], starts)

    places = np.concatenate([old, new])
    order = places.argsort()
    columns = [np.concatenate(parts)[order] for parts in zip(scan.fits, fits, strict=True)]
    return Scan(scan.held, places[order, None], Fits(*columns))


def scan_grid(landscape: Landscape, held: Sequence[int], axes: Sequence[NDArray]) -> Scan:
    """Return a scan of two parameters at all pairs of the values in `axes`. The second parameter runs fastest."""
    places = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)
    fits = landscape.fit_at(held, places, landscape.starts_holding(held))
    scan = Scan(list(held), places, fits)
    _spread_gains(landscape, scan, shape=(len(axes[0]), len(axes[1])))
    return scan


def _missing_places(landscape: Landscape, scan: Scan) -> NDArray:
    """Return the values that a scan of one parameter still needs, between its points and beyond its ends."""
    (index,) = scan.held
    places = scan.places[:, 0]
    heights = scan.heights(landscape)
    width = landscape.widths[index]
    is_low = heights < TOP
    span = np.ptp(places[is_low]) if is_low.any() else 0.0

    gaps = np.diff(places)
    with np.errstate(invalid="ignore"):  # two neighbours may both be without a likelihood
        is_coarse = (np.abs(np.diff(heights)) > LARGEST_RISE) | (gaps > span / FEWEST_POINTS)
    is_split = (is_low[:-1] | is_low[1:]) & is_coarse & (gaps > FINEST * width)
    missing = [places[:-1][is_split] + gaps[is_split] / 2]

    strides = max(width, span / 2) * np.array([1.0, 2.0, 4.0])
    if is_low[0]:
        missing.append(places[0] - strides)
    if is_low[-1]:
        missing.append(places[-1] + strides)
    inside = np.concatenate(missing).clip(*landscape.range_of(index))
    return np.setdiff1d(inside, places)


def _spread_gains(landscape: Landscape, scan: Scan, shape: tuple[int, ...]) -> bool:
    """Refit each point from its neighbours until none gains, and return whether any did.

    The other parameters may have several minima. A neighbour that has found a lower one hands it on.
    """
    if not (landscape.has_rivals(scan.held) or landscape.model.may_have_several_minima):
        return False
    givers, takers = _neighbours(shape)
    is_news = scan.heights(landscape) < TOP
    has_gained = False
    while is_news.any():
        had_news = is_news
        is_news = np.zeros_like(had_news)
        for giver, taker in zip(givers, takers, strict=True):
            giver, taker = giver[had_news[giver]], taker[had_news[giver]]
            if not taker.size:
                continue
            fits = Fits(*(column[taker] for column in scan.fits))
            rivals = landscape.fit_at(scan.held, scan.places[taker], [scan.fits.values[giver]])
            gained = keep_lower(fits, rivals, margin=1e-3)
            scan.fits.put(taker, fits)
            is_news[taker[gained]] = True
        has_gained |= bool(is_news.any())
        is_news &= scan.heights(landscape) < TOP
    return has_gained


def _neighbours(shape: tuple[int, ...]) -> tuple[list[NDArray], list[NDArray]]:
    """Return for each direction on a grid the rows of the points that have a neighbour there, and those neighbours."""
    rows = np.arange(np.prod(shape)).reshape(shape)
    givers, takers = [], []
    for axis in range(len(shape)):
        first = np.delete(rows, -1, axis).ravel()
        second = np.delete(rows, 0, axis).ravel()
        givers += [first, second]
        takers += [second, first]
    return givers, takers
