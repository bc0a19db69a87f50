"""Bins that keep as much information on the signal strength as k bins can. docs/binning.md derives the method."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.binning.base import Binning, Indices, Variations, Varied
from analysis.binning.densities import Densities
from analysis.binning.information import Grouping, covariance, sum_rows
from analysis.binning.partition import Partition
from analysis.binning.rules import Discriminant
from analysis.binning.sample import ScoredEvents, as_numbers, require_probabilities
from analysis.errors import AnalysisError
from analysis.smoothing import Smoother

N_CELLS = 1024
MAX_REGIONS = 12
FLOATING_WIDTH = 10.0  # a prior this wide stands in for none, and keeps the information matrix invertible


class FisherBinning(Binning):
    """Bins for the expected limit itself, from scores that are probabilities.

    `norm_uncertainty` has one relative uncertainty for each process; inf lets a process float. Each row of
    `shared_uncertainty` is one nuisance parameter's relative change of every process's rate. `mc_statistics` says
    whether the likelihood will have the statistical uncertainty of the simulation. Shape uncertainties go to `fit`.
    Uncertainties of the signal do not move the best bins, and are ignored.
    """

    uses_uncertainties = True

    def __init__(
        self,
        k: int = 25,
        *,
        signal: Indices = 0,
        signal_scores: Indices | None = None,
        norm_uncertainty: ArrayLike | None = None,
        shared_uncertainty: ArrayLike | None = None,
        mc_statistics: bool = True,
        random_state: int | None = 0,
    ) -> None:
        super().__init__(k, signal=signal, signal_scores=signal_scores, random_state=random_state)
        self.norm_uncertainty = norm_uncertainty
        self.shared_uncertainty = shared_uncertainty
        self.mc_statistics = mc_statistics

    def _partitions(self, ks: list[int], sample: ScoredEvents, variations: Variations) -> Iterator[Partition]:
        require_probabilities(sample.scores)
        signal_columns = self._signal_columns(sample)
        rates = self._rates(max(sample.process.max(), sample.signal.max()) + 1)
        model = self._densities(
            sample if sample.signal_weight.sum() > 0 else _with_stand_in_signal(sample, signal_columns)
        )
        terms = Terms.at_limit(model, np.isin(model.processes, sample.signal), rates, self.mc_statistics)
        rule = _fine_cells(model, terms)
        partition = Partition.filled(rule, sample, rule.cells(sample.scores))

        point_cells = rule.cells_of_densities(model.values)
        row_of_cell = _populated_rows(np.bincount(point_cells, terms.variance @ model.values, rule.n_cells), rule)
        in_cells = sum_rows(model.values.T, row_of_cell[point_cells])
        derivatives = in_cells @ terms.derivatives.T
        smoother = None
        for pair in variations:
            smoother = smoother or _smoother(model, in_cells, partition.bins.merged(row_of_cell).centres, sample.signal)
            change = sum_rows(_change(rule, sample, pair)[model.processes].T, row_of_cell).T
            derivatives = np.column_stack([derivatives, smoother(change[None])[0, ~smoother.is_signal].sum(axis=0)])
        grouping = Grouping.of(
            simulated=sum_rows(
                np.column_stack([partition.cells.background, partition.cells.background_variance]), row_of_cell
            ),
            modelled=in_cells @ np.column_stack([terms.background, terms.mc_variance]),
            variance=in_cells @ terms.variance,
            derivatives=derivatives,
        )
        order, n_supported = grouping.merge_order()
        for k in ks:
            group = grouping.refined(grouping.groups(order, min(k, n_supported)))
            yield partition.grouped(group[row_of_cell], n_starved=max(min(k, len(group)) - n_supported, 0))

    def _rates(self, n_processes: int) -> NDArray[np.float64]:
        """Shape (nuisances, processes): the relative change of each rate at one sigma."""
        given = np.zeros(n_processes) if self.norm_uncertainty is None else self.norm_uncertainty
        norm = as_numbers(given, "norm_uncertainty").astype(float)
        if norm.ndim != 1 or len(norm) < n_processes or not (norm >= 0).all():
            raise AnalysisError(
                f"norm_uncertainty needs a number of zero or more for each of {n_processes} processes, "
                f"not {norm.tolist()}"
            )
        shared = as_numbers([] if self.shared_uncertainty is None else self.shared_uncertainty, "shared_uncertainty")
        if shared.size == 0:
            shared = np.empty((0, n_processes))
        if shared.ndim != 2 or shared.shape[1] < n_processes or not np.isfinite(shared).all():
            raise AnalysisError(
                f"shared_uncertainty needs finite numbers in one row a nuisance and {n_processes} columns, "
                f"one a process; its shape is {shared.shape}"
            )
        widths = np.minimum(np.log1p(norm[:n_processes]), FLOATING_WIDTH)
        return np.vstack([np.diag(widths)[widths > 0], shared[:, :n_processes]])


def _with_stand_in_signal(sample: ScoredEvents, signal_columns: NDArray[np.bool_]) -> ScoredEvents:
    """For a control region: its background, and as signal the same events weighted by their signal scores."""
    size = np.abs(sample.background_weight)
    return ScoredEvents(
        np.vstack([sample.scores, sample.scores]),
        np.append(sample.process, np.full(len(size), sample.signal[0])),
        np.append(sample.background_weight, size * (sample.scores @ signal_columns + 1e-6)),
        sample.signal,
    )


@dataclass(frozen=True, eq=False)
class Terms:
    """What the information matrix is made of, each as coefficients of the model's densities."""

    background: NDArray
    mc_variance: NDArray
    variance: NDArray  # all that the likelihood has
    derivatives: NDArray  # (parameters, densities): the signal, then the change by each rate uncertainty

    @classmethod
    def at_limit(cls, model: Densities, is_signal: NDArray, rates: NDArray, mc_statistics: bool) -> "Terms":
        """With the signal scaled to the expected limit. In the test of a signal, 2/3 of it add to the variance."""
        none = np.zeros(len(is_signal))
        signal, background = (np.append(model.net_share * kind, none) for kind in (is_signal, ~is_signal))
        mc_variance = np.append(none, ~is_signal)
        derivatives = np.vstack([signal, np.tile(rates[:, model.processes], 2) * background])
        variance = without_signal = background + mc_statistics * mc_variance
        for _ in range(3):
            derivatives[0] *= 1.96 * np.sqrt(covariance(model.values.T @ derivatives.T, variance @ model.values)[0, 0])
            variance = without_signal + 2 / 3 * derivatives[0]
        return cls(background, mc_variance, variance, derivatives)


def _fine_cells(model: Densities, terms: Terms) -> Discriminant:
    """Intervals of the efficient score of the signal strength, in a region for each of the largest backgrounds."""
    variance = terms.variance @ model.values
    matrix = covariance(model.values.T @ terms.derivatives.T, variance)
    numerator = matrix[0] @ terms.derivatives / matrix[0, 0]
    totals = model.values.sum(axis=1)
    n_regions = min(int(np.count_nonzero(terms.background)), MAX_REGIONS)
    largest = np.argsort(-terms.background * totals, kind="stable")[:n_regions]
    regions = np.eye(len(totals))[largest] / totals[largest, None]
    edges = _edges(numerator @ model.values / variance, variance, N_CELLS // n_regions)
    return Discriminant(model.offsets, model.slopes, numerator, terms.variance, regions, edges)


def _smoother(model: Densities, in_cells: NDArray, centres: NDArray, signal: NDArray) -> Smoother:
    """Most cells hold few events, so changes are taken relative to the modelled yields."""
    sizes, variances = np.split(in_cells.T, 2)
    return Smoother(sizes * model.net_share[:, None], variances, centres, np.isin(model.processes, signal))


def _change(rule: Discriminant, nominal: ScoredEvents, up_and_down: tuple[Varied, Varied]) -> NDArray:
    """Half the difference between the two sides, of shape (processes, cells)."""
    size = max(nominal.process.max(), nominal.signal.max()) + 1, rule.n_cells
    sides = (ScoredEvents.checked(*varied, nominal.signal, nominal.scores.shape[1]) for varied in up_and_down)
    up, down = (
        np.bincount(side.process * rule.n_cells + rule.cells(side.scores), side.weight, np.prod(size))[: np.prod(size)]
        for side in sides
    )
    return (up - down).reshape(size) / 2


def _edges(sensitivity: NDArray, variance: NDArray, n_intervals: int) -> NDArray[np.float64]:
    """Edges whose density is the cube root of the variance's: the finest quantiser with that many intervals."""
    values, index = np.unique(sensitivity, return_inverse=True)
    knots = np.unique(np.linspace(0, len(values) - 1, 1000).astype(int))
    steps = np.cbrt(np.diff(np.bincount(index, variance).cumsum()[knots]) * np.diff(values[knots]) ** 2)
    scale = np.append(0, steps.cumsum())
    wanted = np.interp(np.linspace(0, scale[-1], n_intervals + 1)[1:-1], scale, values[knots])
    # Midway between two values, an edge is far from any event compared with the rounding of the arithmetic.
    gaps = np.flatnonzero(np.diff(values) > 1e-9 * np.abs(values).max())
    gaps = gaps[np.isin(np.arange(len(gaps)), np.searchsorted(values[gaps + 1], wanted))]
    return (values[gaps] + values[gaps + 1]) / 2


def _populated_rows(variance: NDArray, rule: Discriminant) -> NDArray[np.intp]:
    """Numbers the cells that hold any of the model's points; each other cell goes with the fullest of its interval."""
    n_regions = len(rule.regions)
    by_interval = variance.reshape(-1, n_regions)
    fullest = by_interval.argmax(axis=1) + n_regions * np.arange(len(by_interval))
    owner = np.where(variance > 0, np.arange(len(variance)), fullest.repeat(n_regions))
    return np.unique(owner, return_inverse=True)[1]
