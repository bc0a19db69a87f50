"""Collects the factors on each row of a model, that is on each sample of a stack, and sorts them by kind."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.formula_factors import FormulaFactors
from analysis.inference.engine.formulas import Formula, parse_formula
from analysis.inference.engine.interpolation import Factors
from analysis.inference.engine.log_normals import (
    COMBINE_SHARPNESS,
    NORMSYS_SHARPNESS,
    LogNormals,
    normsys_departure,
)
from analysis.inference.engine.products import FactorKind
from analysis.inference.models.spec import FREE_FACTOR, SampleSpec

MANY_ENTRIES = 1_000  # fewer take next to no time
LARGEST_DEPARTURE = 1e-6  # of a factor; an event in a million
CELLS_FOR_AN_ENTRY = 50  # so many cells of the log-normals' matrix take less time than one polynomial


class FactorEntries:
    """The factors that have been added so far."""

    def __init__(self, index: Mapping[str, int]) -> None:
        """Take the index of each parameter by its name."""
        self.index = index
        self.entries: list[tuple[int, int, float, float]] = []  # (row, parameter, lo, hi)
        self.formulas: dict[int, Formula] = {}
        self.log_normals: list[tuple[NDArray, NDArray, NDArray]] = []  # rows, parameters and logs of lo and hi

    def add_sample(self, row: int, sample: SampleSpec) -> None:
        """Add all of a sample's modifiers that multiply it as a whole."""
        for name, (lo, hi) in sample.factors.items():
            self.entries.append((row, self.index[name], lo, hi))
        if sample.log_normals:
            parameters = np.array([self.index[name] for name in sample.log_normals])
            self.add_log_normals(row, parameters, np.log(list(sample.log_normals.values())).T)
        if sample.formulas:
            self.formulas[row] = parse_formula(" * ".join(f"({formula.text})" for formula in sample.formulas))

    def add_free_factor(self, row: int, parameter: int) -> None:
        """Add the factor that is a parameter itself."""
        self.entries.append((row, parameter, *FREE_FACTOR))

    def add_log_normals(self, row: int, parameters: NDArray, logs: NDArray) -> None:
        """Add log-normal factors, whose ln lo and ln hi are `logs`, of shape (2, parameters)."""
        if parameters.size:
            self.log_normals.append((np.full(len(parameters), row), parameters, logs))

    def by_kind(self, rows: int, parameters: int) -> tuple[Factors, tuple[FactorKind, ...]]:
        """Return HistFactory's factors and the other kinds, for a model with this many rows and parameters."""
        entries = np.array(self.entries, dtype=float).reshape(-1, 4)
        others: list[FactorKind] = []
        if self.formulas:
            others.append(FormulaFactors(self.formulas, self.index, rows, parameters))
        if self.log_normals:
            row, parameter, logs = (np.concatenate(parts, axis=-1) for parts in zip(*self.log_normals, strict=True))
            others.append(LogNormals(row, parameter, logs, rows, parameters, COMBINE_SHARPNESS))

        # Each shape brings a small normsys for each sample. As log-normals they are many times quicker.
        is_log_normal = _is_log_normal(entries)
        if np.count_nonzero(is_log_normal) > max(MANY_ENTRIES, rows * parameters / CELLS_FOR_AN_ENTRY):
            row, parameter = entries[is_log_normal, :2].astype(np.intp).T
            logs = np.log(entries[is_log_normal, 2:].T)
            others.append(LogNormals(row, parameter, logs, rows, parameters, NORMSYS_SHARPNESS))
            entries = entries[~is_log_normal]
        return Factors(entries, rows, parameters), tuple(others)


def _is_log_normal(entries: NDArray) -> NDArray:
    """Mark the entries that are a normsys, and cannot be told from a log-normal factor."""
    sides = entries[:, 2:].T
    is_normsys = (sides > 0).all(axis=0)
    logs = np.log(np.where(is_normsys, sides, 1.0))
    return is_normsys & (normsys_departure(logs) < LARGEST_DEPARTURE)
