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
ROUNDS=60


def covariance(derivatives: NDArray, variance: NDArray) -> NDArray[np.float64]:
    """The inverse of the information matrix, from derivatives of shape (bins, parameters)."""
    prior = np.diag(np.arange(derivatives.shape[1]) > 0)
    return np.linalg.inv((derivatives.T / variance) @ derivatives + prior)


def sum_rows(table: NDArray, group: NDArray, n_groups: int = 0) -> NDArray[np.float64]:
    return np.column_stack([np.bincount(group, column, n_groups) for column in table.T])


def _starved(table: NDArray) -> NDArray[np.bool_]:
    expected = effective_events(table[..., MODEL_BACKGROUND], table[..., MODEL_MC_VARIANCE])
    return is_starved(table[..., BACKGROUND], table[..., MC_VARIANCE]) | (expected < MODEL_EFFECTIVE_EVENTS)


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

    def objective(self, bins: NDArray) -> float:
        return self.concern @ covariance(bins[:, DERIVATIVES], bins[:, VARIANCE]).diagonal()

    def _coordinates(self, bins: NDArray, *tables: NDArray) -> list[tuple[NDArray, NDArray]]:
        """For each table, its rows in the two spaces whose distances give the cost of a merge (Sherman-Morrison)."""
        matrix = covariance(bins[:, DERIVATIVES], bins[:, VARIANCE])
        variances, axes = np.linalg.eigh(matrix)
        loss, leverage = matrix * np.sqrt(self.concern), axes * np.sqrt(np.abs(variances))
        ratios = [table[:, DERIVATIVES] / table[:, VARIANCE, None] for table in tables]
        return [(ratio @ loss, ratio @ leverage) for ratio in ratios]

    def merge_order(self) -> list[tuple[int, int]]:
        """Pairs (cell that stays, cell that joins it) down to one bin: starved bins first, and always cheap pairs."""
        bins, names = self.cells.copy(), np.arange(len(self.cells))
        order = []
        while len(bins) > 1:
            starved = _starved(bins)
            rows = np.flatnonzero(starved) if starved.any() else np.arange(len(bins))
            ((loss, leverage),) = self._coordinates(bins, bins)
            inverse = 1 / bins[:, VARIANCE]
            pair = inverse[rows, None] + inverse
            cost = _squared_distances(loss[rows], loss)
            cost /= np.maximum(pair - _squared_distances(leverage[rows], leverage), 1e-12 * pair)
            cost[np.arange(len(rows)), rows] = np.inf
            partner = cost.argmin(axis=1)
            # Among many bins one merge hardly changes the cost of another, so a round makes several.
            cheapest = cost.min(axis=1).argsort(kind="stable")[: max(len(rows) // 4 if len(bins) > 60 else 1, 1)]
            touched, alive = np.zeros(len(bins), bool), np.ones(len(bins), bool)
            for joins, stays in zip(rows[cheapest], partner[cheapest], strict=True):
                if not (touched[joins] or touched[stays]):
                    touched[joins] = touched[stays] = True
                    alive[joins] = False
                    bins[stays] += bins[joins]
                    order.append((names[stays], names[joins]))
            bins, names = bins[alive], names[alive]
        return order

    def groups(self, order: list[tuple[int, int]], k: int) -> NDArray[np.intp]:
        """The bin of each cell when the merges have left k bins."""
        owner = np.arange(len(self.cells))
        for stays, joins in reversed(order[: max(len(owner) - k, 0)]):
            owner[joins] = owner[stays]
        return np.unique(owner, return_inverse=True)[1]

    def refined(self, group: NDArray[np.intp]) -> NDArray[np.intp]:
        """Move cells to the bins that suit them better, for as long as that pays."""
        bins = sum_rows(self.cells, group)
        best, at_once = self.objective(bins), 16
        for _ in range(ROUNDS):
            (cell_loss, _), (bin_loss, _) = self._coordinates(bins, self.cells, bins)
            distance = _squared_distances(cell_loss, bin_loss)
            own = np.arange(len(group)), group
            size, bin_size = self.cells[:, VARIANCE], bins[:, VARIANCE]
            rest = bins[group] - self.cells
            gain = distance[own] * size * bin_size[group] / np.maximum(rest[:, VARIANCE], 1e-300)
            cost = distance / (1 / size[:, None] + 1 / bin_size)
            cost[own] = np.inf
            target = cost.argmin(axis=1)
            gain -= cost.min(axis=1)
            gain[_starved(rest) | _starved(bins[target] + self.cells) | (np.bincount(group)[group] == 1)] = 0
            moved = 0
            for cell in np.argsort(-gain, kind="stable")[:at_once]:
                if gain[cell] < 1e-5 * best:
                    break
                trial = bins.copy()
                trial[group[cell]] -= self.cells[cell]
                trial[target[cell]] += self.cells[cell]
                if not _starved(trial[[group[cell], target[cell]]]).any() and (value := self.objective(trial)) < best:
                    bins, best, group[cell] = trial, value, target[cell]
                    moved += 1
            if not moved:
                break
        return group
