"""The rules that put a score vector into a cell. A bin is a set of cells."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from analysis.binning.sample import require_probabilities

BLOCK_VALUES = 2**16  # intermediate arrays of this size stay in the processor's cache
LARGEST_SINGLE_EXPONENT = 40  # single precision ends at 87, and the densities are yet to be multiplied
UNCLEAR = -1


def frozen_array(values: object, dtype: type = float) -> NDArray:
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
        """Plain lists, for JSON."""
        return {field.name: getattr(self, field.name).tolist() for field in fields(self)}


@dataclass(frozen=True, eq=False)
class Rule(FrozenArrays, ABC):
    """Puts each score vector into one of `n_cells` cells."""

    kind: ClassVar[str]

    @property
    @abstractmethod
    def n_cells(self) -> int: ...

    @abstractmethod
    def cells(self, scores: NDArray) -> NDArray[np.intp]: ...

    def to_dict(self) -> dict:
        return {"kind": self.kind} | super().to_dict()


def blocks(n_rows: int, width: int) -> list[slice]:
    step = max(BLOCK_VALUES // width, 64)
    return [slice(start, start + step) for start in range(0, n_rows, step)]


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
        """The rule for these centres.

        Args:
            points: The centre of each cell, of shape (cells, scores).
        """
        step = np.ldexp(1.0, np.frexp(np.abs(points).max())[1] - 20)
        return cls(step, np.rint(points / step))

    @property
    def n_cells(self) -> int:
        return len(self.points)

    def cells(self, scores: NDArray) -> NDArray[np.intp]:
        planes = np.vstack([self.points.T, -0.5 * np.square(self.points).sum(axis=1)])
        cells = np.empty(len(scores), np.intp)
        for rows in blocks(len(scores), self.n_cells + len(planes)):
            block = np.ones((len(cells[rows]), len(planes)))
            block[:, :-1] = np.rint(scores[rows] / self.step)
            cells[rows] = (block @ planes).argmax(axis=1)
        return cells


@dataclass(frozen=True, eq=False)
class WinningScore(Rule):
    """Intervals of `2 x the winning class + its score`, which lays the classes out along one axis."""

    kind = "winner"
    edges: NDArray

    @staticmethod
    def values(scores: NDArray) -> NDArray[np.float64]:
        require_probabilities(scores)
        winner = scores.argmax(axis=1)
        return 2.0 * winner + scores[np.arange(len(scores)), winner]

    @property
    def n_cells(self) -> int:
        return len(self.edges) + 1

    def cells(self, scores: NDArray) -> NDArray[np.intp]:
        return np.searchsorted(self.edges, self.values(scores), side="right")


def log_scores(scores: NDArray, offsets: NDArray, dtype: type = float) -> NDArray:
    """One row of log(score + offset) for each entry of `offsets`, and a row of ones; one column for each event."""
    logs: NDArray = np.ones((offsets.size + 1, len(scores)), dtype)
    columns: NDArray = np.ascontiguousarray(scores.T, dtype)
    np.add(columns, offsets.astype(dtype)[:, :, None], out=logs[:-1].reshape(*offsets.shape, -1))
    np.log(logs[:-1], out=logs[:-1])
    return logs


def bounded_exp(exponents: NDArray) -> NDArray:
    """In place, and never zero or infinite."""
    return np.exp(exponents.clip(-300, 300, out=exponents), out=exponents)


@dataclass(frozen=True, eq=False)
class Discriminant(Rule):
    """An interval of the sensitivity to the signal, within the region of one background.

    Both follow from densities whose logarithms are linear in those of the scores.
    """

    kind = "discriminant"
    offsets: NDArray  # (2, scores)
    slopes: NDArray  # (densities, 2 x scores + 1)
    numerator: NDArray  # (densities,)
    denominator: NDArray  # (densities,)
    regions: NDArray  # (regions, densities)
    edges: NDArray

    @property
    def n_cells(self) -> int:
        return len(self.regions) * (len(self.edges) + 1)

    def cells(self, scores: NDArray) -> NDArray[np.intp]:
        require_probabilities(scores)
        cells = np.empty(len(scores), np.intp)
        with np.errstate(all="ignore"):
            for rows in blocks(len(scores), len(self.slopes)):
                cells[rows] = self._clear_cells(scores[rows])
        unclear = np.flatnonzero(cells == UNCLEAR)
        for rows in blocks(len(unclear), 2 * len(self.slopes)):
            exponents = self.slopes @ log_scores(scores[unclear[rows]], self.offsets)
            cells[unclear[rows]] = self.cells_of_densities(bounded_exp(exponents))
        return cells

    def _clear_cells(self, scores: NDArray) -> NDArray[np.intp]:
        """The cells in single precision, which is much faster; `UNCLEAR` wherever its rounding could matter."""
        exponents = self.slopes.astype(np.float32) @ log_scores(scores, self.offsets, np.float32)
        is_clear = np.abs(exponents).max(axis=0) < LARGEST_SINGLE_EXPONENT
        sums = self._single_sums @ np.exp(exponents, out=exponents)
        (numerator, doubt, denominator), shares = sums[:3], sums[3:]
        lowest, highest = (numerator - doubt) / denominator, (numerator + doubt) / denominator
        interval = np.searchsorted(self.edges, lowest, side="right")
        is_clear &= highest < np.append(self.edges, np.inf)[interval]
        may_lead = (shares >= shares.max(axis=0) * (1 - self._single_error)).astype(np.float32)
        n_leading, region = np.array([np.ones(len(shares)), np.arange(len(shares))], np.float32) @ may_lead
        return np.where(is_clear & (n_leading == 1), interval * len(shares) + region.astype(np.intp), UNCLEAR)

    @cached_property
    def _single_error(self) -> float:
        """A bound on the relative error of a ratio of two densities in single precision."""
        largest_logs = np.append(np.abs(np.log(self.offsets)).ravel() + 1, 1)
        roundings = sum(self.slopes.shape) + 8
        single = np.finfo(np.float32)
        precision = single.eps * max(1, single.tiny / self.offsets.min())  # subnormal numbers have fewer digits
        return float(roundings * precision * (1 + (np.abs(self.slopes) @ largest_logs).max()))

    @cached_property
    def _single_sums(self) -> NDArray[np.float32]:
        """Coefficients of the densities: for the numerator, its error, the denominator, and then each region."""
        ratio = np.array([self.numerator, self._single_error * np.abs(self.numerator), self.denominator])
        return np.vstack([ratio / self.denominator.max(), self.regions / self.regions.max()]).astype(np.float32)

    def cells_of_densities(self, densities: NDArray) -> NDArray[np.intp]:
        """The cells of points with these densities, of shape (densities, points)."""
        sensitivity = (self.numerator @ densities) / (self.denominator @ densities)
        region = (densities.T @ self.regions.T).argmax(axis=1)
        return np.searchsorted(self.edges, sensitivity, side="right") * len(self.regions) + region


RULES: dict[str, type[Rule]] = {rule.kind: rule for rule in (NearestPoint, WinningScore, Discriminant)}
