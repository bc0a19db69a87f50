"""Grouping cells into bins so that the fit loses as little Fisher information as possible.

A bin with the variance D and the derivatives u of its yield by the parameters adds u u^T / D to the information
matrix I. The first parameters are the signal strengths; the others have a standard normal prior. The inverse of I is
the covariance C of the fit, and the expected limit is about 1.96 sqrt(C_00).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.binning.merging import effective_events, is_starved

# The columns of a table of cells or bins. All are sums, so merging is adding rows.
BACKGROUND, MC_VARIANCE, MODEL_BACKGROUND, MODEL_MC_VARIANCE, VARIANCE = range(5)
DERIVATIVES = slice(5, None)
# The model must expect more than the guard asks for, or other events would often fail it.
MODEL_EFFECTIVE_EVENTS = 15
MODEL_ERROR = 0.15  # how far the modelled make-up of a bin's background may be off
MAX_NUISANCES = 32
WEAK_PRIOR = 1e-4  # information on a strength, in units of its expected limit
MANY_BINS = 60  # above this, a round of merging makes several merges
MAX_ROUNDS = 60  # of moving cells between bins
MOVES_A_ROUND = 16
SMALLEST_GAIN = 1e-5  # of the objective


def information(derivatives: NDArray, variance: NDArray) -> NDArray:
    """Return the sum of u u^T / D over some bins, from derivatives of shape (bins, parameters)."""
    divisor = np.where(variance > 0, variance, np.inf)  # an empty bin has no information
    return (derivatives.T / divisor) @ derivatives


def prior(n_parameters: int, known: NDArray) -> NDArray[np.float64]:
    """Return the information matrix before any bin is seen; `known` is its block for the signal strengths."""
    matrix = np.eye(n_parameters)
    matrix[: len(known), : len(known)] = known
    return matrix


def covariance(derivatives: NDArray, variance: NDArray, known: NDArray) -> NDArray[np.float64]:
    """Return C for some bins. `known` is the information on the signal strengths from elsewhere."""
    n_parameters = derivatives.shape[1]
    return np.linalg.inv(information(derivatives, variance) + prior(n_parameters, known))


def given_other_channels(
    derivatives: NDArray, variance: NDArray, elsewhere: NDArray, n_strengths: int
) -> tuple[NDArray, NDArray]:
    """Change to parameters that have a standard normal prior once the other channels are seen.

    A signal's column then holds all that its strength changes here, also through the nuisance parameters that it
    would move elsewhere. So a control region learns which of them matter.

    Args:
        derivatives: Of this channel's yields, of shape (bins, parameters).
        variance: D of each bin.
        elsewhere: The information matrix E of all other channels, without priors.
        n_strengths: How many of the parameters are signal strengths.

    Returns:
        The derivatives by the new parameters, and the other channels' information on the signal strengths.
    """
    strengths = slice(n_strengths)  # s
    nuisances = slice(n_strengths, None)  # n

    # R = (1 + E_nn)^(-1/2) rescales the nuisance parameters to the widths that the other channels leave them.
    precisions, axes = np.linalg.eigh(elsewhere[nuisances, nuisances])
    root = axes / np.sqrt(1 + precisions.clip(0)) @ axes.T
    by_nuisance = derivatives[:, nuisances] @ root

    # A unit of signal strength would move the rescaled parameters by -R E_ns in a fit of the other channels.
    coupling = root @ elsewhere[nuisances, strengths]
    by_strength = derivatives[:, strengths] - by_nuisance @ coupling
    known = elsewhere[strengths, strengths] - coupling.T @ coupling

    if by_nuisance.shape[1] > MAX_NUISANCES:
        # Keep the combinations that these bins measure best, which come last. The others hardly act.
        _, combinations = np.linalg.eigh(information(by_nuisance, variance))
        by_nuisance = by_nuisance @ combinations[:, -MAX_NUISANCES:]
    return np.hstack([by_strength, by_nuisance]), known


def concerns(derivatives: NDArray, variance: NDArray, matrix: NDArray, n_strengths: int) -> NDArray[np.float64]:
    """Return how much the variance of each parameter counts, given u and D of some cells and the fit's C.

    A signal strength counts with 1. Bins can be made so that a nuisance parameter's effects on the strengths cancel,
    but only in the model. If that is off, the parameter's variance leaks into theirs; its concern is that leak.
    """
    # One more event in a cell moves the fitted strengths by C u / D. Shape (cells, strengths).
    influence = derivatives @ matrix[:, :n_strengths] / variance[:, None]
    # The shift if each cell's derivative is off in the worst direction. Shape (strengths, nuisance parameters).
    leak = MODEL_ERROR * np.abs(influence).T @ np.abs(derivatives[:, n_strengths:])
    return np.append(np.ones(n_strengths), (leak**2).sum(axis=0))


def sum_rows(table: NDArray, group: NDArray) -> NDArray[np.float64]:
    """Return a table whose row g is the sum of those rows i that have group[i] == g."""
    return np.column_stack([np.bincount(group, column) for column in table.T])


def _starved(table: NDArray) -> NDArray[np.bool_]:
    """Return which rows have too few effective background events, in the simulation or in the model."""
    in_simulation = is_starved(table[:, BACKGROUND], table[:, MC_VARIANCE])
    expected_events = effective_events(table[:, MODEL_BACKGROUND], table[:, MODEL_MC_VARIANCE])
    return in_simulation | (expected_events < MODEL_EFFECTIVE_EVENTS)


def _response(table: NDArray) -> NDArray[np.float64]:
    """Return u / D, of shape (rows, parameters). Two bins in which it is equal merge without loss."""
    return table[:, DERIVATIVES] / table[:, VARIANCE, None]


def _squared_distances(first: NDArray, second: NDArray) -> NDArray[np.float64]:
    """Return |a - b|^2 = -2 a.b + |a|^2 + |b|^2 for all pairs of rows, of shape (rows of first, rows of second)."""
    distances = first @ (-2 * second.T)
    distances += np.square(first).sum(axis=1)[:, None]
    distances += np.square(second).sum(axis=1)
    return distances


class Merge(NamedTuple):
    """Two bins that become one. Each is named by the number of the cell that it began as."""

    stays: int
    joins: int


@dataclass(frozen=True, eq=False)
class Grouping:
    """Groups cells into bins that minimise the objective: the sum over the parameters p of concern[p] C_pp.

    Attributes:
        cells: A table with a row for each cell, and the columns that are named at the top of this file.
        concern: How much the variance of each parameter counts; 1 for a signal strength.
        known: The information on the signal strengths from other channels, of shape (strengths, strengths).
    """

    cells: NDArray
    concern: NDArray
    known: NDArray

    @classmethod
    def of(
        cls, simulated: NDArray, modelled: NDArray, variance: NDArray, derivatives: NDArray, known: NDArray
    ) -> "Grouping":
        """Return the grouping of some cells.

        Args:
            simulated: The background and its MC variance as the events give them, of shape (cells, 2).
            modelled: These two as the smooth model expects them.
            variance: D of each cell.
            derivatives: u, of shape (cells, parameters).
            known: The information on the signal strengths from other channels.
        """
        concern = concerns(derivatives, variance, covariance(derivatives, variance, known), len(known))
        cells = np.column_stack([simulated, modelled, variance, derivatives])
        return cls(cells, concern, known)

    def covariance(self, bins: NDArray) -> NDArray[np.float64]:
        """Return C for a table of bins."""
        known = self.known
        if len(bins) < len(known):  # so few bins cannot tell the strengths apart, and I would be singular
            known = known + WEAK_PRIOR * np.eye(len(known))
        return covariance(bins[:, DERIVATIVES], bins[:, VARIANCE], known)

    def objective(self, bins: NDArray) -> float:
        """Return the objective for a table of bins."""
        return self.concern @ self.covariance(bins).diagonal()

    def merge_order(self) -> tuple[list[Merge], int]:
        """Return the merges from the cells down to one bin, and how many bins remain once none is starved.

        Starved bins go first, each to its cheapest partner; then always the cheapest pair.
        """
        bins = self.cells.copy()
        first_cell = np.arange(len(bins))
        order = []
        n_supported = 1
        while len(bins) > 1:
            candidates = np.flatnonzero(_starved(bins))
            if len(candidates) == 0:
                candidates = np.arange(len(bins))
                n_supported = max(n_supported, len(bins))

            is_touched = np.zeros(len(bins), bool)
            is_alive = np.ones(len(bins), bool)
            for joins, stays in self._cheapest_pairs(bins, candidates):
                if is_touched[joins] or is_touched[stays]:  # the cost of this pair is out of date
                    continue
                is_touched[joins] = is_touched[stays] = True
                is_alive[joins] = False
                bins[stays] += bins[joins]
                order.append(Merge(first_cell[stays], first_cell[joins]))
            bins = bins[is_alive]
            first_cell = first_cell[is_alive]
        return order, n_supported

    def _cheapest_pairs(self, bins: NDArray, candidates: NDArray) -> Iterator[tuple[int, int]]:
        """Give the merges to try in one round, the cheapest first, each as (a candidate, its best partner)."""
        cost = self.merge_costs(bins, candidates)
        # Among many bins one merge hardly changes the cost of another, so a round makes several.
        n_pairs = max(len(candidates) // 4, 1) if len(bins) > MANY_BINS else 1
        cheapest = cost.min(axis=1).argsort(kind="stable")[:n_pairs]
        partners = cost[cheapest].argmin(axis=1)
        return zip(candidates[cheapest], partners, strict=True)

    def merge_costs(self, bins: NDArray, rows: NDArray) -> NDArray[np.float64]:
        """Return the exact rise of the objective if one of `rows` joins another bin, of shape (rows, bins).

        Joining i and j lowers I by h d d^T, with d = u_i / D_i - u_j / D_j and 1 / h = 1 / D_i + 1 / D_j.
        By Sherman and Morrison's formula, C_pp then rises by (C d)_p^2 / (1 / h - d^T C d).
        """
        matrix = self.covariance(bins)
        response = _response(bins)

        # The numerator, the sum of concern[p] (C d)_p^2, is the squared distance between two rows of `effect`.
        effect = response @ (matrix * np.sqrt(self.concern))
        cost = _squared_distances(effect[rows], effect)

        # d^T C d is the squared distance between two rows of `leverage`.
        variances, axes = np.linalg.eigh(matrix)
        leverage = response @ (axes * np.sqrt(np.abs(variances)))
        inverse_h = 1 / bins[rows, VARIANCE, None] + 1 / bins[:, VARIANCE]
        denominator = inverse_h - _squared_distances(leverage[rows], leverage)
        cost /= np.maximum(denominator, 1e-12 * inverse_h)  # positive, but for rounding

        cost[np.arange(len(rows)), rows] = np.inf  # a bin cannot join itself
        return cost

    def groups(self, order: list[Merge], k: int) -> NDArray[np.intp]:
        """Return the bin of each cell when the merges have left k bins."""
        owner = np.arange(len(self.cells))
        n_merges = len(owner) - k
        for stays, joins in reversed(order[:n_merges]):  # backwards, so that the owner of `stays` is final
            owner[joins] = owner[stays]
        _, bin_of_cell = np.unique(owner, return_inverse=True)
        return bin_of_cell

    def refined(self, bin_of_cell: NDArray[np.intp], smallest_gain: float = SMALLEST_GAIN) -> NDArray[np.intp]:
        """Return the bin of each cell after moving cells for as long as that lowers the objective and starves none."""
        bin_of_cell = bin_of_cell.copy()
        bins = sum_rows(self.cells, bin_of_cell)
        best = self.objective(bins)
        for _ in range(MAX_ROUNDS):
            before = best
            targets, gains = self._best_moves(bins, bin_of_cell)
            promising = np.argsort(-gains, kind="stable")[:MOVES_A_ROUND]
            promising = promising[gains[promising] > smallest_gain * best]
            for cell in promising:
                origin = bin_of_cell[cell]
                target = targets[cell]
                trial = bins.copy()
                trial[origin] -= self.cells[cell]
                trial[target] += self.cells[cell]
                if _starved(trial[[origin, target]]).any():
                    continue
                objective = self.objective(trial)
                if objective < best:
                    best = objective
                    bins = trial
                    bin_of_cell[cell] = target
            if best == before:
                break
        return bin_of_cell

    def _best_moves(self, bins: NDArray, bin_of_cell: NDArray) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """Return the best other bin for each cell, and the gain of that move to first order.

        This is Hartigan's K-means step. To first order, a merge costs h times a squared distance; see `merge_costs`.
        """
        to_effect = self.covariance(bins) * np.sqrt(self.concern)
        cell_effect = _response(self.cells) @ to_effect
        bin_effect = _response(bins) @ to_effect
        distance = _squared_distances(cell_effect, bin_effect)  # (cells, bins)
        cell_variance = self.cells[:, VARIANCE]
        bin_variance = bins[:, VARIANCE]

        present_bin = (np.arange(len(bin_of_cell)), bin_of_cell)  # an index into `distance`
        cost = distance / (1 / cell_variance[:, None] + 1 / bin_variance)
        cost[present_bin] = np.inf
        target = cost.argmin(axis=1)

        left_behind = bins[bin_of_cell] - self.cells
        joined = bins[target] + self.cells
        is_allowed = ~_starved(left_behind) & ~_starved(joined) & (left_behind[:, VARIANCE] > 0)

        # Taking a cell out of its bin gains distance x D_cell D_bin / (D_bin - D_cell).
        variance_left = np.where(is_allowed, left_behind[:, VARIANCE], np.inf)
        relief = distance[present_bin] * cell_variance * bin_variance[bin_of_cell] / variance_left
        gain = np.where(is_allowed, relief - cost.min(axis=1), 0)
        return target, gain
