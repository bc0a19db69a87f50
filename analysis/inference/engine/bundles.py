"""Lays the stacks of several channels side by side, so that one product of matrices shifts all their templates.

A real analysis has dozens of channels with a few bins each. One at a time, they would cost more in calls of numpy than
in arithmetic. A cell is one bin of one sample.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.model import Stack

FLOOR = 1e-9  # Combine's least yield of a sample in a bin; relative to its total, if that is kept
# A fit cannot settle on the corner of the cut there. So that is rounded, over this share of a cell's largest shift.
ROUNDING = 0.005
MOST_BINS = 128  # of stacks that are joined; beyond that there is nothing more to gain
MOST_PADDING = 1.6  # the size of a bundle over that of its stacks
SMALL = 20_000  # numbers, below which padding costs nothing


class Cells(NamedTuple):
    """The cells that have a parameter. It is a factor where `error` is 0, and else adds that error times itself."""

    parameter: NDArray
    sample: NDArray
    bin: NDArray
    error: NDArray


@dataclass(frozen=True)
class MorphedStack(Stack):
    """Samples of one channel that Combine's interpolation morphs.

    Attributes:
        sharpness: Of each shape's smooth |alpha|, which is exact from 1 / sharpness on.
        is_logarithmic: Whether the shifts are those of the yields' logarithms.
        keeps_totals: Whether each sample is scaled back to its nominal total.
        cells: Its parameters of single cells.
    """

    sharpness: NDArray
    is_logarithmic: bool
    keeps_totals: bool
    cells: Cells


class Kind(NamedTuple):
    """What the stacks of a bundle have in common."""

    scaled: bool
    is_morphed: bool = False
    is_logarithmic: bool = False
    keeps_totals: bool = False

    @classmethod
    def of(cls, stack: Stack) -> "Kind":
        """Return the kind of a stack."""
        if isinstance(stack, MorphedStack):
            return cls(stack.scaled, True, stack.is_logarithmic, stack.keeps_totals)
        return cls(stack.scaled)


class Bundle:
    """Stacks of one kind as a single table of (samples, bins). Below a stack with fewer samples, it holds zeros.

    Attributes:
        rows: The model's rows of all its samples, stack by stack.
        bins: The model's bin of each column.
        row_of_cell: The position in `rows` of each cell's sample.
        places: Where each stack lies in the table.
    """

    def __init__(self, stacks: Sequence[Stack]) -> None:
        self.stacks = stacks
        self.kind = Kind.of(stacks[0])
        self.rows = np.concatenate([np.arange(stack.rows.start, stack.rows.stop) for stack in stacks])
        self.bins = np.concatenate([np.arange(stack.bins.start, stack.bins.stop) for stack in stacks])
        self.shape_parameters = np.unique(np.concatenate([stack.shape_parameters for stack in stacks]))
        table = max(len(stack.samples) for stack in stacks), len(self.bins)

        self.places: list[tuple[slice, slice]] = []
        self.nominal = np.zeros(table)
        self.shifts = np.zeros((2, len(self.shape_parameters), *table))
        self.sharpness = np.ones(len(self.shape_parameters))
        self.row_of_cell = np.zeros(table, dtype=np.intp)
        self._stack_of_bin = np.zeros((len(self.bins), len(stacks)))  # a 1 marks it
        slots: list[int] = []  # of each row, in a flattened table of (samples, stacks)
        is_sample = np.zeros(table, dtype=bool)
        first_bin = 0
        for number, stack in enumerate(stacks):
            samples, bins = stack.nominal.shape
            place = slice(samples), slice(first_bin, first_bin + bins)
            shapes = self.shape_parameters.searchsorted(stack.shape_parameters)
            self.places.append(place)
            self.nominal[place] = stack.nominal
            self.shifts[:, shapes, *place] = stack.shifts
            self.sharpness[shapes] = _sharpness(stack)
            self.row_of_cell[place] = len(slots) + np.arange(samples)[:, None]
            self._stack_of_bin[place[1], number] = 1.0
            slots += range(number, samples * len(stacks), len(stacks))
            is_sample[place] = True
            first_bin += bins
        self._slots = np.array(slots)

        self.shift_matrix = self.shifts.reshape(-1, self.nominal.size)  # (2 x shapes, cells)
        self.cells = self._joined_cells()
        self.totals = self.sum_by_row(self.nominal)
        self.floor = FLOOR * is_sample * (self.totals[self.row_of_cell] if self.kind.keeps_totals else 1.0)
        largest_shift = np.abs(self.shifts).sum(axis=0).max(axis=0, initial=0.0)
        self.rounding = np.maximum(ROUNDING * largest_shift, 1e-3 * FLOOR)  # how far above the floor the corner ends

    def _joined_cells(self) -> Cells:
        no_index = np.zeros(0, dtype=np.intp)
        parts = [Cells(no_index, no_index, no_index, np.zeros(0))]
        for stack, (_, columns) in zip(self.stacks, self.places, strict=True):
            if isinstance(stack, MorphedStack):
                parts.append(stack.cells._replace(bin=stack.cells.bin + columns.start))
        return Cells(*map(np.concatenate, zip(*parts, strict=True)))

    def sum_by_row(self, cells: NDArray, weight: NDArray | None = None) -> NDArray:
        """Return each sample's sum, from (..., samples, bins) to (..., rows). Each bin may have a `weight`."""
        adder = self._stack_of_bin if weight is None else self._stack_of_bin * weight[:, None]
        sums = cells.reshape(-1, len(self.bins)) @ adder
        slots = len(self.nominal) * len(self.stacks)
        return sums.reshape(*cells.shape[:-2], slots).take(self._slots, axis=-1)

    def on_cells(self, of_rows: NDArray) -> NDArray:
        """Return each cell's number of its sample, from (..., rows) to (..., samples, bins)."""
        return of_rows.take(self.row_of_cell, axis=-1)

    @property
    def numbers_in_a_fit(self) -> int:
        """About how many numbers it adds to the largest arrays of a fit."""
        return 8 * (self.nominal.size + len(self.shape_parameters))


def side_by_side(stacks: Iterable[Stack]) -> list[list[Stack]]:
    """Sort stacks, which come in the order of their bins, into groups that are worth a bundle each."""
    groups = []
    latest: dict[Kind, _Group] = {}
    for stack in stacks:
        kind = Kind.of(stack)
        if kind not in latest or not latest[kind].has_room_for(stack):
            latest[kind] = _Group()
            groups.append(latest[kind])
        latest[kind].add(stack)
    return [group.stacks for group in groups]


class _Group:
    """The stacks of a bundle that is being filled."""

    def __init__(self) -> None:
        self.stacks: list[Stack] = []
        self.sharpness: dict[int, float] = {}  # by shape parameter
        self.samples = 0
        self.bins = 0
        self.numbers = 0

    def has_room_for(self, stack: Stack) -> bool:
        """Return whether a stack can join without much padding, and without giving a shape a second sharpness."""
        sharpness = _sharpness_by_parameter(stack)
        both = sharpness | self.sharpness
        samples, bins = stack.nominal.shape
        padded = (1 + 2 * len(both)) * max(samples, self.samples) * (bins + self.bins)
        is_dense = padded <= SMALL + MOST_PADDING * (self.numbers + stack.nominal.size + stack.shifts.size)
        return is_dense and self.bins + bins <= MOST_BINS and sharpness.items() <= both.items()

    def add(self, stack: Stack) -> None:
        """Add a stack."""
        samples, bins = stack.nominal.shape
        self.stacks.append(stack)
        self.sharpness |= _sharpness_by_parameter(stack)
        self.samples = max(samples, self.samples)
        self.bins += bins
        self.numbers += stack.nominal.size + stack.shifts.size


def _sharpness(stack: Stack) -> NDArray:
    return stack.sharpness if isinstance(stack, MorphedStack) else np.ones(len(stack.shape_parameters))


def _sharpness_by_parameter(stack: Stack) -> dict[int, float]:
    return dict(zip(stack.shape_parameters.tolist(), _sharpness(stack).tolist(), strict=True))
