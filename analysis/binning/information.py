"""Grouping cells into bins so that the fit loses as little Fisher information as possible.

A bin with the variance D and the derivatives u of its yield by the parameters adds u u^T / D to the information
matrix. The first parameters are the signal strengths; the others have a standard normal prior.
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
MAX_NUISANCES = 32
MAX_ROUNDS = 60
MOVES_A_ROUND = 16
SMALLEST_GAIN = 1e-5  # of the objective


def information(derivatives: NDArray, variance: NDArray) -> NDArray:
    """The information matrix of some bins, from derivatives of shape (bins, parameters). Empty bins have none."""
    return (derivatives.T / np.where(variance > 0, variance, np.inf)) @ derivatives


def prior(n_parameters: int, known: NDArray) -> NDArray[np.float64]:
    """The information before any bin is seen, given that on the signal strengths."""
    matrix = np.eye(n_parameters)
    matrix[: len(known), : len(known)] = known
    return matrix


def covariance(derivatives: NDArray, variance: NDArray, known: NDArray) -> NDArray[np.float64]:
    """The inverse of the information matrix. `known` is the information on the signal strengths from elsewhere."""
    return np.linalg.inv(information(derivatives, variance) + prior(derivatives.shape[1], known))


def given(derivatives: NDArray, variance: NDArray, elsewhere: NDArray, n_strengths: int) -> tuple[NDArray, NDArray]:
    """One channel's derivatives by parameters that have a standard normal prior once the other channels are seen.

    A signal's column then holds all that its strength changes here, also through the nuisance parameters that it
    would move elsewhere. So a control region learns which of them matter. Also gives the others' information on the
    signal strengths.
    """
    free, others = slice(n_strengths), slice(n_strengths, None)
    precisions, axes = np.linalg.eigh(elsewhere[others, others])
    root = axes / np.sqrt(1 + precisions.clip(0)) @ axes.T
    nuisances, coupling = derivatives[:, others] @ root, root @ elsewhere[others, free]
    signals = derivatives[:, free] - nuisances @ coupling
    if nuisances.shape[1] > MAX_NUISANCES:  # the combinations that these bins measure best; the others hardly act
        nuisances = nuisances @ np.linalg.eigh(information(nuisances, variance))[1][:, -MAX_NUISANCES:]
    return np.hstack([signals, nuisances]), elsewhere[free, free] - coupling.T @ coupling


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
    known: NDArray

    @classmethod
    def of(
        cls, simulated: NDArray, modelled: NDArray, variance: NDArray, derivatives: NDArray, known: NDArray
    ) -> "Grouping":
        """`simulated` and `modelled` have two columns, the background and its MC variance.

        Bins can be made so that a nuisance parameter's effects on the signal strength cancel, but only in the model.
        If that is off, the parameter's variance leaks into the signal strength's; the concern is that leak.
        """
        influence = derivatives @ covariance(derivatives, variance, known)[:, : len(known)] / variance[:, None]
        leak = MODEL_ERROR * np.abs(influence).T @ np.abs(derivatives[:, len(known) :])
        concern = np.append(np.ones(len(known)), (leak**2).sum(axis=0))
        return cls(np.column_stack([simulated, modelled, variance, derivatives]), concern, known)

    def covariance(self, bins: NDArray) -> NDArray[np.float64]:
        return covariance(bins[:, DERIVATIVES], bins[:, VARIANCE], self.known)

    def objective(self, bins: NDArray) -> float:
        return self.concern @ self.covariance(bins).diagonal()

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
        matrix = self.covariance(bins)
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
        to_effect = self.covariance(bins) * np.sqrt(self.concern)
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
