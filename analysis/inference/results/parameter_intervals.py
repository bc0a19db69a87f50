"""The 68% and 95% intervals of one parameter of interest, in as many pieces as the likelihood has valleys."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.landscape.calibration import Anchor, Calibration, sigmas_of
from analysis.inference.engine.landscape.minima import Landscape
from analysis.inference.engine.landscape.scans import TOP, Scan, with_places
from analysis.inference.engine.ranges import Binding, binding_of, bindings_at
from analysis.inference.engine.toys.settings import ToyCount, ToySettings

SIGMAS_68 = 1.0
SIGMAS_95 = sigmas_of(0.05)
LEVELS = SIGMAS_68, SIGMAS_95
TOLERATED = 0.03  # the shift of an end, over half of the interval's length, from which on `auto` takes the toys' result
UNDECIDED = 0.3, 2.7  # the heights between which toys could move a point into an interval or out of it
ANCHOR_ROUNDS = 4

Pieces = list[list[float]]


@dataclass(frozen=True)
class MeasuredParameter:
    """One parameter of interest.

    Args:
        value: Its best value.
        interval_68: The pieces `[low, high]` of its 68.3% interval, in rising order.
        interval_95: Those of its 95% interval.
        prediction: The value that blind data stand for.
        scan_values: Values of the parameter, in rising order.
        scan_q: -2 ln(likelihood ratio) at each of them.
        threshold_68: The highest q that belongs to the 68.3% interval, at each of them. Without toys it is 1.
        threshold_95: The same for 95%. Without toys it is 3.84.
        calculator: `asymptotic` or `toys`.
        toys: How many toys the intervals rest on, if any.
        error: The largest statistical error of an end from the number of toys, over the length of its interval.
    """

    value: float
    interval_68: Pieces
    interval_95: Pieces
    prediction: float
    scan_values: list[float]
    scan_q: list[float]
    threshold_68: list[float]
    threshold_95: list[float]
    calculator: str = "asymptotic"
    toys: ToyCount | None = None
    error: float = 0.0

    @property
    def best_piece(self) -> list[float]:
        """The piece of the 68% interval that holds the best value."""
        return min(self.interval_68, key=lambda piece: max(piece[0] - self.value, self.value - piece[1]))


class IntervalSearch:
    """Reads the intervals off the scan of one parameter, and adds points and toys to it where they end."""

    def __init__(self, landscape: Landscape, scan: Scan, settings: ToySettings) -> None:
        self.landscape = landscape
        self.scan = scan
        self.settings = settings
        self.calibration = Calibration(landscape, settings)
        self.anchors: list[Anchor] = []  # none while Wilks' theorem is taken to hold

    @property
    def places(self) -> NDArray:
        """The values of the parameter that have been fitted so far."""
        return self.scan.places[:, 0]

    def measure(self, prediction: float) -> MeasuredParameter:
        """Return the parameter with its intervals, from toys if the settings or the first toys call for them."""
        intervals = self._intervals()
        if self.settings.calculator != "asymptotic":
            intervals = self._intervals_with_toys(intervals)
        heights = self.scan.heights(self.landscape)
        is_shown = heights < 2 * TOP
        ratios = self._ratios()[is_shown]
        return MeasuredParameter(
            value=float(self.landscape.best.values[self.scan.held[0]]),
            interval_68=intervals[0],
            interval_95=intervals[1],
            prediction=prediction,
            scan_values=self.places[is_shown].tolist(),
            scan_q=(heights[is_shown] ** 2).tolist(),
            threshold_68=((SIGMAS_68 / ratios) ** 2).tolist(),
            threshold_95=((SIGMAS_95 / ratios) ** 2).tolist(),
            calculator="toys" if self.anchors else "asymptotic",
            toys=self.calibration.count() if self.anchors else None,
            error=self._error_of_ends(intervals),
        )

    def bindings(self) -> list[Binding]:
        """Return the ends of ranges, this parameter's own and the others', that bind within the 95% interval."""
        model = self.landscape.model
        (index,) = self.scan.held
        is_inside = self._sigmas() <= SIGMAS_95
        bindings = []
        if is_inside[0]:
            bindings += binding_of(model, index, upper=False)
        if is_inside[-1]:
            bindings += binding_of(model, index, upper=True)
        rows = np.flatnonzero(is_inside)
        for row in rows[[0, -1]]:
            bindings += bindings_at(self.landscape.likelihood(self.scan.fits.values[row]))
        return bindings

    def _intervals_with_toys(self, asymptotic: list[Pieces]) -> list[Pieces]:
        """Return the intervals from toys, or with `auto` the asymptotic ones if the first toys agree with those."""
        calibration = self.calibration
        calibration.add_anchors(self.scan, self._rows_near(_ends(asymptotic)) | self._turning_rows())
        self.anchors = calibration.anchors()
        intervals = self._intervals()
        if not self.settings.wants_toys(lambda: _differ(asymptotic, intervals)):
            self.anchors = []
            return asymptotic

        # An end rests on an anchor of its own, and moves when it gets one.
        for _ in range(ANCHOR_ROUNDS):
            anchored = np.array([anchor.place[0] for anchor in self.anchors])
            adrift = []
            for pieces in intervals:
                for end in np.ravel(pieces):
                    if np.abs(anchored - end).min(initial=np.inf) > TOLERATED * _length(pieces):
                        adrift.append(end)
            calibration.add_anchors(self.scan, self._rows_near(adrift))
            for level, pieces in zip(LEVELS, intervals, strict=True):
                deciding = [test for test in calibration.tests if _is_near_an_end(test.place[0], pieces)]
                calibration.refine(deciding, error=2 * level * self.settings.precision)
            self.anchors = calibration.anchors()
            intervals = self._intervals()
            if not adrift:
                break
        return intervals

    def _intervals(self) -> list[Pieces]:
        """Return the pieces of both intervals. Fits at their first estimates make the ends exact."""
        for _ in range(2):
            estimates = [pieces_below(self.places, self._sigmas(), level) for level in LEVELS]
            self.scan = with_places(self.landscape, self.scan, np.array(_ends(estimates)))
        return [pieces_below(self.places, self._sigmas(), level) for level in LEVELS]

    def _sigmas(self) -> NDArray:
        """Return by how many standard deviations the data reject each place."""
        return self.scan.heights(self.landscape) * self._ratios()

    def _ratios(self) -> NDArray:
        """Return the anchors' ratios, interpolated to all places."""
        if not self.anchors:
            return np.ones(len(self.places))
        in_order = sorted(self.anchors, key=lambda anchor: anchor.place[0])
        anchor_places = [anchor.place[0] for anchor in in_order]
        return np.interp(self.places, anchor_places, [anchor.ratio for anchor in in_order])

    def _rows_near(self, values: list[float]) -> set[int]:
        """Return the rows of the scan that are nearest to some values, where toys there can decide anything."""
        rows = {int(np.abs(self.places - value).argmin()) for value in values}
        return rows & self._undecided_rows()

    def _turning_rows(self) -> set[int]:
        """Return the rows of the hills and valleys of the scan, at which toys could split or add a piece."""
        heights = np.minimum(self.scan.heights(self.landscape), 2 * TOP)
        rises = np.sign(np.diff(heights.round(3)))
        sloping = np.flatnonzero(rises)
        turns = sloping[1:][np.diff(rises[sloping]) != 0]
        return set(turns.tolist()) & self._undecided_rows()

    def _undecided_rows(self) -> set[int]:
        heights = self.scan.heights(self.landscape)
        is_undecided = (heights > UNDECIDED[0]) & (heights < UNDECIDED[1])
        has_toys = np.isin(self.places, [anchor.place[0] for anchor in self.anchors])
        return set(np.flatnonzero(is_undecided & ~has_toys).tolist())

    def _error_of_ends(self, intervals: list[Pieces]) -> float:
        """Return the largest error of an end over its interval's length, which is two `level` standard deviations."""
        errors = [0.0]
        for level, pieces in zip(LEVELS, intervals, strict=True):
            for anchor in self.anchors:
                if _is_near_an_end(anchor.place[0], pieces):
                    errors.append(float(anchor.error / (2 * level)))
        return max(errors)


def pieces_below(places: NDArray, curve: NDArray, level: float) -> Pieces:
    """Return the pieces `[low, high]` in which a curve lies below a level. It is straight between its `places`."""
    is_below = curve <= level
    ends = []
    if is_below[0]:
        ends.append(float(places[0]))
    for left in np.flatnonzero(np.diff(is_below)):
        inside, outside = (left, left + 1) if is_below[left] else (left + 1, left)
        fraction = (level - curve[inside]) / (curve[outside] - curve[inside])
        ends.append(float(places[inside] + fraction * (places[outside] - places[inside])))
    if is_below[-1]:
        ends.append(float(places[-1]))
    return np.reshape(ends, (-1, 2)).tolist()


def _ends(intervals: list[Pieces]) -> list[float]:
    return np.concatenate([np.ravel(pieces) for pieces in intervals]).tolist()


def _length(pieces: Pieces) -> float:
    return sum(high - low for low, high in pieces)


def _is_near_an_end(place: float, pieces: Pieces) -> bool:
    return bool(np.abs(np.ravel(pieces) - place).min() <= 2 * TOLERATED * _length(pieces))


def _differ(intervals: list[Pieces], others: list[Pieces]) -> bool:
    """Return whether two results differ in their number of pieces, or by more than is tolerated in an end."""
    for pieces, other_pieces in zip(intervals, others, strict=True):
        if len(pieces) != len(other_pieces):
            return True
        if np.abs(np.subtract(pieces, other_pieces)).max() > TOLERATED * _length(pieces) / 2:
            return True
    return False
