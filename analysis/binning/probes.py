"""Probes: the values of the parameters of interest that an analysis is about to exclude.

A probe changes the predicted yields, and that change is a signal like any other. So all that serves a search can serve
a measurement, once for each probe: the Fisher method, the guard and the blinding.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

EXCLUDED = 1.96**2  # the chi-square at the end of a 95% interval
BARELY_EXCLUDED = 4 * EXCLUDED  # a second minimum below this could come back into the interval with worse bins
UNBOUNDED = 1e6  # stands in for the reach of a parameter without a range
DISTANCES = np.append(0, np.geomspace(1e-11, 1, 600))  # the steps of a search along a line, as shares of its length
FURTHEST_PROFILE = 30.0  # the other parameters may widen an interval by this factor before it counts as open
ROUNDS = 3  # the probes depend on the bins' variances, and those on the probes


@dataclass(frozen=True, eq=False)
class Dependence:
    """How the yields depend on the parameters: they are a sum of rows, each times a function of the parameters.

    The rows are the processes, followed by the terms of any polynomials.

    Attributes:
        values: The prediction for each parameter.
        bounds: Their lowest and highest values, of shape (2, parameters). They may be infinite.
        factors: Takes places of shape (places, parameters), and gives the rows' factors, of shape (places, rows).
    """

    values: NDArray
    bounds: NDArray
    factors: Callable[[NDArray], NDArray]

    @cached_property
    def predicted(self) -> NDArray:
        """The factor on each row at the predicted values."""
        return self.factors(self.values[None])[0]

    def changes(self, places: NDArray) -> NDArray:
        """Return how far the factors at some places differ from the predicted ones, of shape (places, rows)."""
        return self.factors(places) - self.predicted


def find_probes(dependence: Dependence, information: NDArray, profiled: bool) -> NDArray:
    """Return the probes' changes of the factors, of shape (probes, rows).

    Args:
        dependence: How the yields depend on the parameters.
        information: The matrix G for which the chi-square of a change d of the factors is d G d.
        profiled: Whether the ends of the intervals with the other parameters free are probes too, besides those with
            the others at their values.
    """
    landscape = _Landscape(dependence, information)
    n_parameters = len(dependence.values)
    directions = list(_axes(n_parameters))
    if profiled and n_parameters > 1:
        directions += list(interval_ends(dependence, information))
    shifts = np.vstack([landscape.probes_along(direction) for direction in directions])

    # A second minimum counts no more than the end of an interval.
    excess = np.maximum(landscape.chi_square(shifts) / EXCLUDED, 1)
    return dependence.changes(dependence.values + shifts) / np.sqrt(excess)[:, None]


def interval_ends(dependence: Dependence, information: NDArray) -> NDArray:
    """Return the shifts of all parameters at the upper end of each one's 95% interval, and then at each lower end.

    The other parameters are free. The arguments are those of `find_probes`.
    """
    landscape = _Landscape(dependence, information)
    axes = _axes(len(dependence.values))
    fixed_ends = np.array([landscape.end_along(axis) for axis in axes])
    if len(dependence.values) == 1:
        return fixed_ends
    units = np.abs(fixed_ends).max(axis=0)
    return np.array([landscape.profiled_end(axis, end, units) for axis, end in zip(axes, fixed_ends, strict=True)])


def _axes(n_parameters: int) -> NDArray:
    return np.vstack([np.eye(n_parameters), -np.eye(n_parameters)])


def probes_in_bins(dependence: Dependence, yields: NDArray, variance: NDArray) -> tuple[NDArray, NDArray]:
    """Return the probes along the axes for a fit without nuisance parameters, and D of each bin for them.

    Args:
        dependence: How the yields depend on the parameters.
        yields: Those of each row, of shape (rows, bins).
        variance: The prediction in each bin plus its MC variance.
    """
    with_signal = variance
    for _ in range(ROUNDS):
        information = (yields / np.where(with_signal > 0, with_signal, np.inf)) @ yields.T
        probes = find_probes(dependence, information, profiled=False)
        with_signal = variance + 2 / 3 * np.maximum(probes.mean(axis=0) @ yields, 0)
    return probes, with_signal


@dataclass(frozen=True, eq=False)
class _Landscape:
    """The expected chi-square, as a function of the parameters' shifts from their predicted values."""

    dependence: Dependence
    information: NDArray

    def chi_square(self, shifts: NDArray) -> NDArray:
        """Return the chi-square of each shift. It is infinite where a factor is no number."""
        with np.errstate(all="ignore"):
            changes = self.dependence.changes(self.dependence.values + shifts)
            changing = np.flatnonzero(changes.any(axis=0))  # along an axis, these are few of all the terms
            changes = changes[:, changing]
            chi_square = np.vecdot(changes @ self.information[np.ix_(changing, changing)], changes)
        return np.where(np.isfinite(chi_square), chi_square, np.inf)

    def _scan(self, direction: NDArray) -> tuple[NDArray, NDArray]:
        """Return shifts in one direction, from none to the end of the ranges, and their chi-squares."""
        room = self.dependence.bounds - self.dependence.values
        is_moved = direction != 0
        limits = np.where(direction > 0, room[1], room[0]).clip(-UNBOUNDED, UNBOUNDED)
        reach = min(limits[is_moved] / direction[is_moved], default=0.0)
        shifts = np.outer(reach * DISTANCES, direction)
        chi_square = self.chi_square(shifts)
        is_defined = np.isfinite(chi_square)
        return shifts[is_defined], chi_square[is_defined]

    def end_along(self, direction: NDArray) -> NDArray:
        """Return the furthest shift in one direction that is not excluded."""
        shifts, chi_square = self._scan(direction)
        last = np.flatnonzero(chi_square <= EXCLUDED)[-1]
        if last == len(shifts) - 1:
            return shifts[last]
        share = np.interp(EXCLUDED, chi_square[last : last + 2], [0, 1])
        return shifts[last] + share * (shifts[last + 1] - shifts[last])

    def probes_along(self, direction: NDArray) -> NDArray:
        """Return the shifts in one direction at which an interval ends, or a second minimum nearly adds one."""
        shifts, chi_square = self._scan(direction)
        is_excluded = chi_square > EXCLUDED
        is_probe = np.append(False, is_excluded[1:] & ~is_excluded[:-1])
        is_dip = (chi_square[1:-1] < chi_square[:-2]) & (chi_square[1:-1] < chi_square[2:])
        is_probe[1:-1] |= is_dip & is_excluded[1:-1] & (chi_square[1:-1] < BARELY_EXCLUDED)
        if not is_excluded[-1]:  # the interval ends with the range, so the bins are for what differs most within it
            is_probe[np.where(is_excluded, 0, chi_square).argmax()] = True
        return shifts[is_probe]

    def profiled_end(self, axis: NDArray, fixed_end: NDArray, units: NDArray) -> NDArray:
        """Return the shift that is not excluded and goes furthest along an axis, starting from the end on that axis.

        `units` are the typical shifts of the parameters.
        """
        from scipy.optimize import minimize  # slow to import, and a search does without it

        start = fixed_end / units
        room = (self.dependence.bounds - self.dependence.values) / units
        steps = 1e-5 * np.vstack([np.zeros(len(units)), np.eye(len(units))])

        def margin(shifts: NDArray) -> NDArray:
            """Positive inside the interval. The root makes it about linear in the shift."""
            return 1 - np.sqrt(self.chi_square(shifts * units).clip(0, 1e12) / EXCLUDED)

        def margin_gradient(shift: NDArray) -> NDArray:
            margins = margin(shift + steps)
            return (margins[1:] - margins[0]) / 1e-5

        best = minimize(
            lambda shift: (-axis @ shift, -axis),
            start,
            jac=True,
            method="SLSQP",
            bounds=room.clip(-FURTHEST_PROFILE, FURTHEST_PROFILE).T,
            constraints={"type": "ineq", "fun": lambda shift: margin(shift[None]), "jac": margin_gradient},
            options={"maxiter": 25, "ftol": 1e-3},
        ).x
        if not np.isfinite(best).all():
            return fixed_end
        # If the search has stopped outside the interval, the end lies on the way there.
        end = best * units if margin(best[None])[0] > -1e-3 else self.end_along(best * units)
        return end if axis @ end >= axis @ fixed_end else fixed_end
