"""The rules that put a score vector into a cell. A bin is a set of cells."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from analysis.binning.sample import require_probabilities

BLOCK_VALUES = 2**16  # intermediate arrays of this size stay in the processor's cache


def frozen_array(values: object, dtype: type = float) -> NDArray:
    array: NDArray = np.array(values, dtype=dtype)
    if not np.isfinite(array).all():
        raise ValueError("a number is not finite")
    array.flags.writeable = False
    return array


@dataclass(frozen=True, eq=False)
class Arrays:
    """Every field is an immutable array of numbers, stored under its name."""

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, frozen_array(getattr(self, field.name)))

    def to_dict(self) -> dict:
        """Plain lists, for JSON."""
        return {field.name: getattr(self, field.name).tolist() for field in fields(self)}


@dataclass(frozen=True, eq=False)
class Rule(Arrays, ABC):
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


def log_scores(scores: NDArray, offsets: NDArray) -> NDArray[np.float64]:
    """One row of log(score + offset) for each entry of `offsets`, and a row of ones; one column for each event."""
    logs = np.ones((offsets.size + 1, len(scores)))
    np.add(np.ascontiguousarray(scores.T, float), offsets[:, :, None], out=logs[:-1].reshape(*offsets.shape, -1))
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
        for rows in blocks(len(scores), 2 * len(self.slopes)):
            exponents = self.slopes @ log_scores(scores[rows], self.offsets)
            cells[rows] = self.cells_of_densities(bounded_exp(exponents))
        return cells

    def cells_of_densities(self, densities: NDArray) -> NDArray[np.intp]:
        sensitivity = (self.numerator @ densities) / (self.denominator @ densities)
        region = (densities.T @ self.regions.T).argmax(axis=1)
        return np.searchsorted(self.edges, sensitivity, side="right") * len(self.regions) + region


RULES: dict[str, type[Rule]] = {rule.kind: rule for rule in (NearestPoint, WinningScore, Discriminant)}
