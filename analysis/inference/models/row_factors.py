"""Collects the factors on each row of a model, that is on each sample of a stack, and sorts them by kind."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.formula_factors import FormulaFactors
from analysis.inference.engine.formulas import Formula, parse_formula
from analysis.inference.engine.interpolation import Factors
from analysis.inference.engine.log_normals import LogNormals
from analysis.inference.engine.products import FactorKind
from analysis.inference.models.spec import FREE_FACTOR, SampleSpec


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

    def histfactory_factors(self, rows: int, parameters: int) -> Factors:
        """Return the normsys and the free factors of a model with this many rows and parameters."""
        return Factors(self.entries, rows, parameters)

    def other_factors(self, rows: int, parameters: int) -> tuple[FactorKind, ...]:
        """Return the other kinds of factor that such a model has."""
        kinds: list[FactorKind] = []
        if self.formulas:
            kinds.append(FormulaFactors(self.formulas, self.index, rows, parameters))
        if self.log_normals:
            row, parameter, logs = (np.concatenate(parts, axis=-1) for parts in zip(*self.log_normals, strict=True))
            kinds.append(LogNormals(row, parameter, logs, rows, parameters))
        return tuple(kinds)
