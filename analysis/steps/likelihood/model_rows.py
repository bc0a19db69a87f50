"""The rows of an analysis's model: its processes, and after them the terms of their polynomials.

At any values of the parameters, the prediction is the sum of the rows' yields, each times a factor. A process's own row
is the constant term of its polynomial.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from analysis.binning.probes import Dependence
from analysis.config import Analysis
from analysis.config.polynomial import Polynomial, term_formula
from analysis.inference.engine.formulas import parse_formula
from analysis.inference.models.spec import TERM
from analysis.inference.models.templates import ChannelTemplates, Shape
from analysis.steps.likelihood.histograms import Histograms
from analysis.support.polynomials import term_values


class ModelRows:
    """The rows of one analysis.

    Attributes:
        polynomials: Those of the analysis, by the row of their process.
        of_terms: For each of these processes the rows of all its terms, starting with its own.
        names: The name of each row, as that of a sample.
        processes: For each row, that of its process.
        term_scales: By name, the formula that multiplies the row of a term.
    """

    def __init__(self, config: Analysis) -> None:
        self._config = config
        self._values = {name: entry.value for name, entry in config.parameters.items()}
        self.polynomials: dict[int, Polynomial] = {}
        self.of_terms: dict[int, NDArray[np.intp]] = {}
        self.names = list(config.processes)
        self.term_scales: dict[str, str] = {}
        for row, (name, process) in enumerate(config.processes.items()):
            if not process.polynomial:
                continue
            first_row = len(self.names)
            for term in process.polynomial.terms[1:]:
                self.names.append(f"{name}{TERM}{term_formula(term)}")
                formula = term_formula(term, self._values)
                self.term_scales[self.names[-1]] = f"({process.scale})*{formula}" if process.scale else formula
            self.polynomials[row] = process.polynomial
            self.of_terms[row] = np.append(row, np.arange(first_row, len(self.names)))

        self.processes = np.arange(len(self.names))
        for row, rows in self.of_terms.items():
            self.processes[rows] = row

    @property
    def n_terms(self) -> dict[int, int]:
        """The number of terms of each polynomial, by the row of its process."""
        return {row: len(rows) for row, rows in self.of_terms.items()}

    @cached_property
    def dependence(self) -> Dependence:
        """How the factors on the rows depend on the analysis's `parameters`."""
        bounds = [entry.range or (-math.inf, math.inf) for entry in self._config.parameters.values()]
        return Dependence(np.array(list(self._values.values())), np.transpose(bounds), self._factors)

    def _factors(self, places: NDArray) -> NDArray:
        values = dict(zip(self._values, places.T, strict=True))
        factors = np.ones((len(places), len(self.names)))
        for row, process in enumerate(self._config.processes.values()):
            if process.scale:
                factors[:, row] = parse_formula(process.scale).evaluate(values)
        shifts = {name: values[name] - self._values[name] for name in values}
        for row, polynomial in self.polynomials.items():
            factors[:, self.of_terms[row]] = factors[:, [row]] * term_values(polynomial.terms, shifts)
        return factors

    def stacked(self, of_processes: NDArray, of_terms: Mapping[int, NDArray] | None = None) -> NDArray:
        """Return one array with all rows, from that of the processes and those of each polynomial. The rest is zero."""
        stacked = np.zeros((len(self.names), *of_processes.shape[1:]))
        for row, array in (of_terms or {}).items():
            stacked[self.of_terms[row]] = array
        stacked[: len(of_processes)] = of_processes
        return stacked

    def yields(self, sums: Histograms) -> NDArray:
        """Return the yields of a channel, of shape (rows, bins)."""
        return self.stacked(sums.yields, {row: terms.yields for row, terms in sums.terms.items()})

    def variances(self, factors: NDArray, sums: Histograms) -> NDArray:
        """Return the MC variances of some sums of the rows. `factors` are (sums, rows), and the result (sums, bins)."""
        plain = [row for row in range(len(sums.yields)) if row not in sums.terms]
        variances = factors[:, plain] ** 2 @ sums.variances[plain]
        for row, terms in sums.terms.items():
            of_terms = factors[:, self.of_terms[row]]
            variances += np.vecdot(of_terms @ terms.covariances, of_terms).T
        return variances.clip(0)

    def with_terms(
        self, templates: ChannelTemplates, sums: Histograms, shapes: Mapping[int, Mapping[str, Shape]]
    ) -> ChannelTemplates:
        """Return the templates of the processes with the rows of the terms added, given each polynomial's shapes."""
        yields = self.yields(sums)
        varied = {}
        for name, shape in templates.shapes.items():
            arrays = {}
            for field, of_processes in vars(shape).items():
                of_terms = {}
                for row, terms in sums.terms.items():
                    if name in shapes[row]:
                        of_terms[row] = getattr(shapes[row][name], field)
                    elif field in ("up", "down"):
                        of_terms[row] = terms.yields
                arrays[field] = self.stacked(of_processes, of_terms)
            varied[name] = Shape(**arrays)
        variances = self.stacked(templates.variances, {row: terms.variances for row, terms in sums.terms.items()})
        return replace(templates, yields=yields, variances=variances, shapes=varied)
