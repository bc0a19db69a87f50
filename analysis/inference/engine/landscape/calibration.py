"""Turns the heights of a scan into standard deviations that hold without Wilks' theorem.

Toys are thrown at a few points of the scan, its anchors. Each gives the ratio of the true number of standard
deviations to the height. That ratio changes slowly, so it is interpolated between them.
"""

from collections.abc import Iterable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.landscape.minima import Landscape
from analysis.inference.engine.landscape.neyman import PointTest
from analysis.inference.engine.landscape.scans import Scan
from analysis.inference.engine.newton import FitError
from analysis.inference.engine.toys.ensemble import MOST_FAILED
from analysis.inference.engine.toys.settings import PRECISION, ToyCount, ToySettings

FIRST_TOYS = 400  # at each anchor
MOST_TOYS = 6_400  # likewise, at the default precision
MOST_COSTLY_TOYS = 800  # of a large model


def sigmas_of(p_value: float) -> float:
    """Return the two-sided number of standard deviations of a p-value."""
    return -NormalDist().inv_cdf(p_value / 2)


class Anchor(NamedTuple):
    """What the toys say at one point: the standard deviations over the height, and the error of the former."""

    place: NDArray
    ratio: float
    error: float


class Calibration:
    """The toys of one scan."""

    def __init__(self, landscape: Landscape, settings: ToySettings) -> None:
        self.landscape = landscape
        self.settings = settings
        self.tests: list[PointTest] = []

    def add_anchors(self, scan: Scan, rows: Iterable[int]) -> None:
        """Throw the first toys at these rows of a scan."""
        for row in rows:
            test = PointTest(self.landscape, scan, row, self.settings.seed)
            test.add_toys(self.settings.toys or FIRST_TOYS)
            self.tests.append(test)

    def refine(self, tests: Iterable[PointTest], error: float) -> None:
        """Add toys to some anchors until their standard deviations have at most this error."""
        if self.settings.toys:
            return
        effort = (PRECISION / self.settings.precision) ** 2  # an error falls as 1 / sqrt(toys)
        most = effort * (MOST_COSTLY_TOYS if self.landscape.model.is_costly else MOST_TOYS)
        for test in tests:
            while (excess := _anchor(test).error / error) > 1 and (done := test.tail().toys.total) < most:
                wanted = min(1.2 * excess**2 * done, most)
                test.add_toys(int(np.clip(wanted - done, FIRST_TOYS, 10 * FIRST_TOYS)))

    def anchors(self) -> list[Anchor]:
        """Return what the toys say so far."""
        return [_anchor(test) for test in self.tests]

    def count(self) -> ToyCount:
        """Return how many toys were fitted and how that went, or raise if too many failed."""
        count = sum((test.tail().toys for test in self.tests), ToyCount(0, 0, 0))
        if count.failed > MOST_FAILED * count.total:
            raise FitError(f"the fits of {count.failed} of {count.total} toys failed, too many to trust the others")
        return count


def _anchor(test: PointTest) -> Anchor:
    tail = test.tail()
    sigmas = sigmas_of(tail.p_value)
    density = np.sqrt(2 / np.pi) * np.exp(-(sigmas**2) / 2)  # of the p-value, by the standard deviations
    return Anchor(test.place, sigmas / np.sqrt(test.observed), tail.error / density)
