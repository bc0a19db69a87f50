"""Factors that are formulas of the parameters.

Formulas of one form, such as the 190 products of two among 20 coefficients, are calculated together as arrays.
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.derivatives import Jet
from analysis.inference.engine.formulas import Formula, Step, calculate
from analysis.inference.engine.products import Groups


class FormulaFactors:
    """The formulas of a model, of which each row has at most one."""

    is_lopsided = False

    def __init__(self, by_row: Mapping[int, Formula], index: Mapping[str, int], rows: int, parameters: int) -> None:
        """Take each row's formula, each parameter's `index` by its name, and the numbers of rows and parameters."""
        self.shape = (rows, parameters)
        rows_by_form: dict[tuple[Step, ...], dict[int, Formula]] = defaultdict(dict)
        for row, formula in by_row.items():
            rows_by_form[formula.steps][row] = formula
        self.forms = [_Form(formulas, index, parameters) for formulas in rows_by_form.values()]
        self.size = rows + sum(form.parameters.size for form in self.forms)

    def at(self, values: NDArray) -> "_FormulaValues":
        return _FormulaValues(self, values)


class _Form:
    """Formulas that differ only in their names and numbers. A variable stands for one parameter in each of them."""

    def __init__(self, by_row: Mapping[int, Formula], index: Mapping[str, int], parameters: int) -> None:
        positions: dict[str, int] = {}
        formulas: list[Formula] = []  # without repeats, as many channels may have the same
        for formula in by_row.values():
            if formula.text not in positions:
                positions[formula.text] = len(formulas)
                formulas.append(formula)
        self.steps = formulas[0].steps
        self.rows = np.array(list(by_row))
        self.formula_of_row = np.array([positions[formula.text] for formula in by_row.values()])
        self.by_formula = Groups(self.formula_of_row, len(formulas))

        indices = [[index[name] for name in formula.parameters] for formula in formulas]
        self.parameters = np.array(indices, dtype=np.intp).T  # (variables, formulas)
        self.by_parameter = Groups(self.parameters.ravel(), parameters)
        numbers = np.array([formula.numbers for formula in formulas]).T
        self.numbers = [Jet.constant(column[:, None]) for column in numbers]

    def calculate(self, values: NDArray, with_curvatures: bool) -> Jet:
        """Return the formulas as (formulas, toys), for values of (parameters, toys)."""
        count = len(self.parameters)
        unit_slopes = np.eye(count)[:, :, None, None]
        curvatures = np.zeros((count, count, 1, 1)) if with_curvatures else None
        variables = []
        for indices, slopes in zip(self.parameters, unit_slopes, strict=True):
            variables.append(Jet(values[indices], slopes, curvatures))
        return calculate(self.steps, variables, self.numbers)


class _FormulaValues:
    """The `RowFactors` of formulas. Inside, the toys run along the last axis, and a single fit is one toy."""

    def __init__(self, factors: FormulaFactors, values: NDArray) -> None:
        self.shape = rows, parameters = factors.shape
        self.toys = values.shape[:-1]
        self.values = values.reshape(-1, parameters).T
        self.varying: list[tuple[_Form, NDArray]] = []  # with slopes of (variables, formulas, toys)
        value = np.ones((rows, self.values.shape[1]))
        for form in factors.forms:
            jet = form.calculate(self.values, with_curvatures=False)
            value[form.rows] = jet.value[form.formula_of_row]
            if jet.slopes is not None:
                self.varying.append((form, np.broadcast_to(jet.slopes, (len(form.parameters), *jet.value.shape))))
        self.value = value.T.reshape(*self.toys, rows)

    @cached_property
    def slopes(self) -> NDArray:
        by_row = np.zeros(self.shape)
        for form, slopes in self.varying:
            by_row[form.rows, form.parameters[:, form.formula_of_row]] = slopes[:, form.formula_of_row, 0]
        return by_row

    def gradient(self, weights: NDArray) -> NDArray:
        weights = weights.reshape(-1, self.shape[0]).T
        gradient = np.zeros_like(self.values)
        for form, slopes in self.varying:
            terms = slopes * form.by_formula.sum(weights[form.rows])
            gradient += form.by_parameter.sum(terms.reshape(form.parameters.size, -1))
        return gradient.T.reshape(*self.toys, -1)

    def hessian(self, weights: NDArray) -> NDArray:
        hessian = np.zeros((self.shape[1], self.shape[1]))
        for form, _ in self.varying:
            curvatures = form.calculate(self.values, with_curvatures=True).curvatures
            assert curvatures is not None
            terms = curvatures[..., 0] * form.by_formula.sum(weights[form.rows])
            np.add.at(hessian, (form.parameters[:, None], form.parameters), terms)
        return hessian

    def changes_on_grid(self, weights: NDArray) -> float:
        """The search for a second minimum does not follow formulas."""
        return 0.0
