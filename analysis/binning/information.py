"""Grouping cells into bins so that the fit loses as little Fisher information as possible.

A bin with the variance D and the derivatives u of its yield by the parameters adds u u^T / D to the information
matrix. The first parameter is the signal strength; the others have a standard normal prior.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from analysis.binning.merging import effective_events, is_starved

# The columns of a table of cells or bins. All are sums, so merging is adding rows.
BACKGROUND, MC_VARIANCE, MODEL_BACKGROUND, MODEL_MC_VARIANCE, VARIANCE = range(5)
DERIVATIVES = slice(5, None)
# The model must expect more than the guard asks for, or other events would often fail it.
MODEL_EFFECTIVE_EVENTS = 15
MODEL_ERROR = 0.15  # how far the modelled make-up of a bin's background may be off
MAX_ROUNDS = 60
MOVES_A_ROUND = 16
SMALLEST_GAIN = 1e-5  # of the objective


def covariance(derivatives: NDArray, variance: NDArray) -> NDArray[np.float64]:
    """The inverse of the information matrix, from derivatives of shape (bins, parameters)."""
    prior = np.diag(np.arange(derivatives.shape[1]) > 0)
    return np.linalg.inv((derivatives.T / variance) @ derivatives + prior)


def sum_rows(table: NDArray, group: NDArray) -> NDArray[np.float64]:
    return np.column_stack([np.bincount(group, column) for column in table.T])


def _starved(table: NDArray) -> NDArray[np.bool_]:
    expected = effective_events(table[:, MODEL_BACKGROUND], table[:, MODEL_MC_VARIANCE])
    return is_starved(table[:, BACKGROUND], table[:, MC_VARIANCE]) | (expected < MODEL_EFFECTIVE_EVENTS)


def _response(table: NDArray) -> NDArray[np.float64]:
    """u / D: two bins in which it is equal merge without loss."""
    return table[:, DERIVATIVES] / table[:, VARIANCE, None]


def _squared_distances(first: NDArray, second: NDArray) -> NDArray[np.float64]:
    distances = first @ (-2 * second.T)
    distances += np.square(first).sum(axis=1)[:, None]
    distances += np.square(second).sum(axis=1)
    return distances


@dataclass(frozen=True, eq=False)
class Grouping:
    """Minimises the sum of the parameters' variances, each times its `concern`."""

    cells: NDArray
    concern: NDArray

    @classmethod
    def of(cls, simulated: NDArray, modelled: NDArray, variance: NDArray, derivatives: NDArray) -> "Grouping":
        """`simulated` and `modelled` have two columns, the background and its MC variance.

        Bins can be made so that a nuisance parameter's effects on the signal strength cancel, but only in the model.
        If that is off, the parameter's variance leaks into the signal strength's; the concern is that leak.
        """
        influence = derivatives @ covariance(derivatives, variance)[0] / variance
        leak = MODEL_ERROR * np.abs(influence) @ np.abs(derivatives[:, 1:])
        return cls(np.column_stack([simulated, modelled, variance, derivatives]), np.append(1, leak**2))

    def objective(self, bins: NDArray) -> float:
        return self.concern @ covariance(bins[:, DERIVATIVES], bins[:, VARIANCE]).diagonal()

    def merge_order(self) -> tuple[list[tuple[int, int]], int]:
        """Pairs (cell that stays, cell that joins it) down to one bin, and how many bins remain once none is starved.

        Starved bins go first, each to its cheapest partner; then always the cheapest pair.
        """
        bins, names = self.cells.copy(), np.arange(len(self.cells))
        order, n_supported = [], 1
        while len(bins) > 1:
            rows = np.flatnonzero(_starved(bins))
            if len(rows) == 0:
                rows, n_supported = np.arange(len(bins)), max(n_supported, len(bins))
            cost = self.merge_costs(bins, rows)
            # Among many bins one merge hardly changes the cost of another, so a round makes several.
            cheapest = cost.min(axis=1).argsort(kind="stable")[: max(len(rows) // 4, 1) if len(bins) > 60 else 1]
            touched, alive = np.zeros(len(bins), bool), np.ones(len(bins), bool)
            for joins, stays in zip(rows[cheapest], cost[cheapest].argmin(axis=1), strict=True):
                if not (touched[joins] or touched[stays]):
                    touched[joins] = touched[stays] = True
                    alive[joins] = False
                    bins[stays] += bins[joins]
                    order.append((names[stays], names[joins]))
            bins, names = bins[alive], names[alive]
        return order, n_supported

    def merge_costs(self, bins: NDArray, rows: NDArray) -> NDArray[np.float64]:
        """The exact rise of the objective if one of `rows` joins another bin (Sherman-Morrison)."""
        matrix = covariance(bins[:, DERIVATIVES], bins[:, VARIANCE])
        variances, axes = np.linalg.eigh(matrix)
        effect = _response(bins) @ (matrix * np.sqrt(self.concern))
        leverage = _response(bins) @ (axes * np.sqrt(np.abs(variances)))
        pair = 1 / bins[rows, VARIANCE, None] + 1 / bins[:, VARIANCE]
        cost = _squared_distances(effect[rows], effect)
        cost /= np.maximum(pair - _squared_distances(leverage[rows], leverage), 1e-12 * pair)
        cost[np.arange(len(rows)), rows] = np.inf
        return cost

    def groups(self, order: list[tuple[int, int]], k: int) -> NDArray[np.intp]:
        """The bin of each cell when the merges have left k bins."""
        owner = np.arange(len(self.cells))
        for stays, joins in reversed(order[: len(owner) - k]):
            owner[joins] = owner[stays]
        return np.unique(owner, return_inverse=True)[1]

    def refined(self, group: NDArray[np.intp]) -> NDArray[np.intp]:
        """Move cells to bins that suit them better, for as long as that lowers the objective and starves no bin."""
        group = group.copy()
        bins = sum_rows(self.cells, group)
        best = self.objective(bins)
        for _ in range(MAX_ROUNDS):
            before = best
            target, gain = self._best_moves(bins, group)
            promising = np.argsort(-gain, kind="stable")[:MOVES_A_ROUND]
            for cell in promising[gain[promising] > SMALLEST_GAIN * best]:
                trial = bins.copy()
                trial[group[cell]] -= self.cells[cell]
                trial[target[cell]] += self.cells[cell]
                if not _starved(trial[[group[cell], target[cell]]]).any() and (value := self.objective(trial)) < best:
                    bins, best, group[cell] = trial, value, target[cell]
            if best == before:
                break
        return group

    def _best_moves(self, bins: NDArray, group: NDArray) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """For each cell the best other bin, and the gain of that move to first order (Hartigan's K-means step)."""
        to_effect = covariance(bins[:, DERIVATIVES], bins[:, VARIANCE]) * np.sqrt(self.concern)
        distance = _squared_distances(_response(self.cells) @ to_effect, _response(bins) @ to_effect)
        own = np.arange(len(group)), group
        size, bin_size = self.cells[:, VARIANCE], bins[:, VARIANCE]
        cost = distance / (1 / size[:, None] + 1 / bin_size)
        cost[own] = np.inf
        target = cost.argmin(axis=1)
        rest = bins[group] - self.cells
        allowed = ~_starved(rest) & ~_starved(bins[target] + self.cells) & (rest[:, VARIANCE] > 0)
        relief = distance[own] * size * bin_size[group] / np.where(allowed, rest[:, VARIANCE], np.inf)
        return target, np.where(allowed, relief - cost.min(axis=1), 0)
