"""The rules that put a score vector into a cell. A bin is a set of cells."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from analysis.binning.sample import require_probabilities

BLOCK_VALUES = 2**16  # intermediate arrays of this size stay in the processor's cache
LARGEST_SINGLE_EXPONENT = 40  # single precision ends at 87, and the densities are yet to be multiplied
UNCLEAR = -1  # in the place of a cell that single precision cannot decide


def frozen_array(values: object, dtype: type = float) -> NDArray:
    """Return a copy that cannot be changed, or raise a ValueError if a number is not finite."""
    array: NDArray = np.array(values, dtype=dtype)
    if not np.isfinite(array).all():
        raise ValueError("a number is not finite")
    array.flags.writeable = False
    return array


@dataclass(frozen=True, eq=False)
class FrozenArrays:
    """Every field is an immutable array of numbers, stored under its name."""

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, frozen_array(getattr(self, field.name)))

    def to_dict(self) -> dict:
        """Return the fields as plain lists, for JSON."""
        return {field.name: getattr(self, field.name).tolist() for field in fields(self)}


@dataclass(frozen=True, eq=False)
class Rule(FrozenArrays, ABC):
    """Puts each score vector into one of `n_cells` cells."""

    kind: ClassVar[str]

    @property
    @abstractmethod
    def n_cells(self) -> int:
        """The number of cells."""

    @abstractmethod
    def cells(self, scores: NDArray) -> NDArray[np.intp]:
        """Return the cell of each event, given scores of shape (events, scores)."""

    def to_dict(self) -> dict:
        return {"kind": self.kind} | super().to_dict()


def blocks(n_rows: int, width: int) -> list[slice]:
    """Return slices that cut a table with `width` columns into blocks which fit the processor's cache."""
    step = max(BLOCK_VALUES // width, 64)
    return [slice(start, start + step) for start in range(0, n_rows, step)]


def nearest(points: NDArray, rows: NDArray, convert: Callable[[NDArray], NDArray] = np.asarray) -> NDArray[np.intp]:
    """Return the number of the point that is nearest to each row. `convert` brings rows into the points' units."""
    # The point p that is nearest to x has the largest x . p - |p|^2 / 2, which is (x, 1) @ planes.
    planes = np.vstack([points.T, -0.5 * np.square(points).sum(axis=1)])
    numbers = np.empty(len(rows), np.intp)
    for block in blocks(len(rows), len(points) + len(planes)):
        padded = np.ones((len(numbers[block]), len(planes)))
        padded[:, :-1] = convert(rows[block])
        numbers[block] = (padded @ planes).argmax(axis=1)
    return numbers


@dataclass(frozen=True, eq=False)
class NearestPoint(Rule):
    """The cell of the nearest point.

    Scores and points are whole multiples of `step`, about a millionth of their range. The distances are then exact,
    so an event's cell depends neither on its batch nor on the order in which a library adds.
    """

    kind = "nearest"
    step: NDArray
    points: NDArray  # in steps

    @classmethod
    def rounded(cls, points: NDArray) -> "NearestPoint":
        """Return the rule for these centres.

        Args:
            points: The centre of each cell, of shape (cells, scores).
        """
        _, exponent = np.frexp(np.abs(points).max())
        step = np.ldexp(1.0, exponent - 20)  # a power of two, by which a division is exact
        return cls(step, np.rint(points / step))

    @property
    def n_cells(self) -> int:
        return len(self.points)

    def cells(self, scores: NDArray) -> NDArray[np.intp]:
        return nearest(self.points, scores, lambda block: np.rint(block / self.step))


@dataclass(frozen=True, eq=False)
class WinningScore(Rule):
    """Intervals of `2 x the winning class + its score`, which lays the classes out along one axis."""

    kind = "winner"
    edges: NDArray

    @staticmethod
    def values(scores: NDArray) -> NDArray[np.float64]:
        """Return the place of each event on that axis."""
        require_probabilities(scores)
        winner = scores.argmax(axis=1)
        winning_score = scores[np.arange(len(scores)), winner]
        return 2.0 * winner + winning_score

    @property
    def n_cells(self) -> int:
        return len(self.edges) + 1

    def cells(self, scores: NDArray) -> NDArray[np.intp]:
        return np.searchsorted(self.edges, self.values(scores), side="right")


def log_scores(scores: NDArray, offsets: NDArray, dtype: type = float) -> NDArray:
    """Return a row of log(score + offset) for each offset, and then a row of ones. Each event is a column.

    The offsets are of shape (2, scores).
    """
    logs: NDArray = np.ones((offsets.size + 1, len(scores)), dtype)
    columns: NDArray = np.ascontiguousarray(scores.T, dtype)
    by_offset = logs[:-1].reshape(*offsets.shape, -1)  # a view, of shape (2, scores, events)
    np.add(columns, offsets.astype(dtype)[:, :, None], out=by_offset)
    np.log(by_offset, out=by_offset)
    return logs


def bounded_exp(exponents: NDArray) -> NDArray:
    """Return the exponentials, which are never zero or infinite. They overwrite the exponents."""
    exponents.clip(-300, 300, out=exponents)
    return np.exp(exponents, out=exponents)


@dataclass(frozen=True, eq=False)
class Discriminant(Rule):
    """An interval of the sensitivity to the signal, within the region of one background.

    Both follow from densities whose logarithms are linear in those of the scores. The cells are numbered
    interval by interval, and within an interval by region.

    Attributes:
        offsets: Those of `log_scores`, of shape (2, scores).
        slopes: The densities are exp(slopes @ log_scores). The shape is (densities, 2 x scores + 1).
        numerator: The sensitivity is (numerator @ densities) / (denominator @ densities).
        denominator: One coefficient for each density, like the numerator.
        regions: An event lies in the region in which (regions @ densities) is largest.
        edges: The sensitivities between the intervals.
    """

    kind = "discriminant"
    offsets: NDArray
    slopes: NDArray
    numerator: NDArray
    denominator: NDArray
    regions: NDArray
    edges: NDArray

    @property
    def n_cells(self) -> int:
        return len(self.regions) * (len(self.edges) + 1)

    def cells(self, scores: NDArray) -> NDArray[np.intp]:
        require_probabilities(scores)
        cells = np.empty(len(scores), np.intp)
        with np.errstate(all="ignore"):
            for block in blocks(len(scores), len(self.slopes)):
                cells[block] = self._clear_cells(scores[block])

        unclear = np.flatnonzero(cells == UNCLEAR)
        for block in blocks(len(unclear), 2 * len(self.slopes)):
            rows = unclear[block]
            exponents = self.slopes @ log_scores(scores[rows], self.offsets)
            cells[rows] = self.cells_of_densities(bounded_exp(exponents))
        return cells

    def cells_of_densities(self, densities: NDArray) -> NDArray[np.intp]:
        """Return the cells of points with these densities, of shape (densities, points)."""
        sensitivity = (self.numerator @ densities) / (self.denominator @ densities)
        interval = np.searchsorted(self.edges, sensitivity, side="right")
        region = (densities.T @ self.regions.T).argmax(axis=1)
        return interval * len(self.regions) + region

    def _clear_cells(self, scores: NDArray) -> NDArray[np.intp]:
        """Return the cells in single precision, which is much faster; `UNCLEAR` wherever rounding could matter."""
        exponents = self.slopes.astype(np.float32) @ log_scores(scores, self.offsets, np.float32)
        is_in_range = np.abs(exponents).max(axis=0) < LARGEST_SINGLE_EXPONENT
        sums = self._single_coefficients @ np.exp(exponents, out=exponents)
        numerator, error, denominator = sums[:3]
        shares = sums[3:]  # (regions, events)

        # The interval is clear if the lowest and the highest possible sensitivity both lie in it.
        lowest = (numerator - error) / denominator
        highest = (numerator + error) / denominator
        interval = np.searchsorted(self.edges, lowest, side="right")
        upper_edges = np.append(self.edges, np.inf)
        is_interval_clear = highest < upper_edges[interval]

        # The region is clear if only one may lead. One product counts those that may, and adds up their numbers.
        n_regions = len(self.regions)
        may_lead = shares >= shares.max(axis=0) * (1 - self._single_error)
        ones_and_numbers = np.array([np.ones(n_regions), np.arange(n_regions)], np.float32)
        n_leading, region = ones_and_numbers @ may_lead.astype(np.float32)

        is_clear = is_in_range & is_interval_clear & (n_leading == 1)
        return np.where(is_clear, interval * n_regions + region.astype(np.intp), UNCLEAR)

    @cached_property
    def _single_error(self) -> float:
        """A bound on the relative error of a ratio of two densities in single precision."""
        largest_logs = np.append(np.abs(np.log(self.offsets)).ravel() + 1, 1)
        largest_exponent = (np.abs(self.slopes) @ largest_logs).max()
        n_roundings = sum(self.slopes.shape) + 8
        single = np.finfo(np.float32)
        precision = single.eps * max(1, single.tiny / self.offsets.min())  # subnormal numbers have fewer digits
        return float(n_roundings * precision * (1 + largest_exponent))

    @cached_property
    def _single_coefficients(self) -> NDArray[np.float32]:
        """The coefficients of the densities in the numerator, its error, the denominator, and then each region."""
        error = self._single_error * np.abs(self.numerator)
        of_sensitivity = np.array([self.numerator, error, self.denominator]) / self.denominator.max()
        of_regions = self.regions / self.regions.max()
        return np.vstack([of_sensitivity, of_regions]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class NearestResponse(Rule):
    """The cell of the point that is nearest to an event's response: what it says about several parameters.

    Attributes:
        offsets: As for `Discriminant`.
        slopes: As for `Discriminant`.
        numerators: The response is (numerators @ densities) / (denominator @ densities), a vector.
        denominator: One coefficient for each density.
        points: The response in the centre of each cell, of shape (cells, dimensions).
    """

    kind = "response"
    offsets: NDArray
    slopes: NDArray
    numerators: NDArray
    denominator: NDArray
    points: NDArray

    @property
    def n_cells(self) -> int:
        return len(self.points)

    def cells(self, scores: NDArray) -> NDArray[np.intp]:
        require_probabilities(scores)
        responses = np.empty((len(scores), self.points.shape[1]))
        for block in blocks(len(scores), self.slopes.shape[1]):
            densities = bounded_exp(self.slopes @ log_scores(scores[block], self.offsets))
            responses[block] = ((self.numerators @ densities) / (self.denominator @ densities)).T
        return nearest(self.points, responses)


RULES: dict[str, type[Rule]] = {rule.kind: rule for rule in (NearestPoint, WinningScore, Discriminant, NearestResponse)}
