"""The terms of each simulated event: how its weight depends on the parameters, for a process with a `polynomial`.

At any values of the parameters, an event's weight is multiplied by the sum of its coefficient of each term times that
term. The terms are measured from the parameters' `value`, where only the constant one is left. So the nominal weight
holds the constant coefficient, and all that knows nothing of polynomials shows the process at that value.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError
from analysis.events.changes import ReusingScope
from analysis.events.corrections.weights import check_finite
from analysis.events.plan import PolynomialPlan
from analysis.support.polynomials import interpolation

# An event that has no weight at the parameters' value keeps this factor, which no sum notices. Whatever scales or
# varies its nominal weight then reaches its other terms too, since they are filled as multiples of that weight.
NEGLIGIBLE = 2.0**-60
LARGEST_MISFIT = 0.02  # of the weights at surplus points; NanoAOD rounds them to 0.1%


class EventTerms:
    """The coefficients of the events of one chunk.

    Args:
        polynomials: The plan of each process that has one.
        members: Which of the chunk's events are of each of these processes.
        scope: The chunk's nominal columns.
        first_entry: The row in the file of the chunk's first event.

    Attributes:
        constant: Each event's coefficient of the constant term; 1 for an event of another process.
    """

    def __init__(
        self,
        polynomials: Mapping[str, PolynomialPlan],
        members: Mapping[str, NDArray[np.bool_]],
        scope: ReusingScope,
        first_entry: int,
    ) -> None:
        self._polynomials = polynomials
        self._members = members
        self._scope = scope
        self._first_entry = first_entry
        self._matrices = {
            name: interpolation(plan.terms, plan.places, plan.origin) for name, plan in polynomials.items()
        }

        self.constant = np.ones(scope.length)
        for process, plan in polynomials.items():
            rows = np.flatnonzero(members[process])
            coefficients, _ = self._matrices[process]
            constant = np.zeros(len(rows))
            for share, expression in zip(coefficients[0], plan.weights, strict=True):
                if share and expression:
                    constant += share * self._weight(process, expression)[rows]
            self.constant[rows] = np.where(np.abs(constant) < NEGLIGIBLE, NEGLIGIBLE, constant)

    def of(self, rows: NDArray[np.intp]) -> NDArray[np.float32] | None:
        """Return the coefficients of some events, of shape (events, terms); None if only the constant is wanted."""
        plans = {process: plan for process, plan in self._polynomials.items() if plan.keeps_terms}
        if not plans:
            return None
        most_terms = max(len(plan.terms) for plan in plans.values())
        terms = np.zeros((len(rows), most_terms), np.float32)
        for process, plan in plans.items():
            is_member = self._members[process][rows]
            terms[is_member, : len(plan.terms)] = self._coefficients(process, rows[is_member]).T
        terms[:, 0] = self.constant[rows]
        return terms

    def _coefficients(self, process: str, rows: NDArray[np.intp]) -> NDArray[np.float64]:
        """Return the coefficients of some events of one process, of shape (terms, events)."""
        plan = self._polynomials[process]
        points = [index for index, expression in enumerate(plan.weights) if expression]
        weights = np.empty((len(points), len(rows)))
        for at_point, index in zip(weights, points, strict=True):
            expression = str(plan.weights[index])
            at_point[:] = self._weight(process, expression)[rows]
            check_finite(at_point, f"the polynomial of {process!r}: {expression}", self._first_entry + rows)

        coefficients, misfit = self._matrices[process]
        has_all_points = len(points) == len(plan.weights)
        if plan.is_exact and has_all_points and len(points) > len(plan.terms):
            _require_small(misfit @ weights, weights, process, degree=len(plan.terms[-1]))
        return coefficients[:, points] @ weights

    def _weight(self, process: str, expression: str) -> NDArray:
        """Return one point's weight for all events of the chunk."""
        weight = self._scope.per_event(expression, f"the polynomial of {process!r}")
        self._scope.forget(expression)
        return weight


def _require_small(misfit: NDArray, weights: NDArray, process: str, degree: int) -> None:
    """Refuse weights that no polynomial of the inferred degree passes through."""
    if np.abs(misfit).sum() > LARGEST_MISFIT * np.abs(weights).sum():
        share = np.abs(misfit).sum() / np.abs(weights).sum()
        raise AnalysisError(
            f"the weights of {process!r} are no polynomial of degree {degree}, which misses them by {share:.0%}; check "
            f"the values and the order of the points, or accept this approximation with 'degree: {degree}'"
        )
