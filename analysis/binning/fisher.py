"""Bins that keep as much information on the signal strength as k bins can. docs/binning.md derives the method."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.binning.base import Binning, Indices, Variations
from analysis.binning.densities import Densities, fit_densities
from analysis.binning.information import Grouping, covariance, sum_rows
from analysis.binning.partition import Partition
from analysis.binning.rules import Discriminant
from analysis.binning.sample import Sample, require_probabilities
from analysis.binning.shapes import shape_slopes
from analysis.errors import AnalysisError

N_CELLS = 1024
MAX_REGIONS = 12
FLOATING_WIDTH = 10.0  # a prior this wide stands in for none, and keeps the information matrix invertible
MODEL_ERROR = 0.15  # how far the modelled make-up of a bin's background may be off
RP=1.

class FisherBinning(Binning):
    """Bins for the expected limit itself, from scores that are probabilities.

    `norm_uncertainty` has one relative uncertainty for each process; inf lets a process float. Each row of
    `shared_uncertainty` is one nuisance parameter's relative change of every process's rate. `mc_statistics` says
    whether the likelihood will have the statistical uncertainty of the simulation. Shape uncertainties go to `fit`.
    Uncertainties of the signal do not move the best bins, and are ignored.
    """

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

    def _partitions(self, ks: list[int], sample: Sample, variations: Variations) -> Iterator[Partition]:
        require_probabilities(sample.scores)
        signal_columns = self._signal_columns(sample)
        rates = self._rates(max(sample.process.max(), sample.signal.max()) + 1)
        varied = [
            (
                Sample.checked(*up, self.signal, len(signal_columns)),
                Sample.checked(*down, self.signal, len(signal_columns)),
            )
            for up, down in variations
        ]
        modelled = sample if sample.signal_weight.sum() > 0 else _with_stand_in_signal(sample, signal_columns)
        model = fit_densities(modelled, signal_columns, np.random.default_rng(self.random_state))
        is_signal = np.isin(model.processes, sample.signal)
        n_processes = len(is_signal)

        # Each quantity is a sum of the model's densities, first those of the yields and then those of the variances.
        signal = np.append(model.net_share * is_signal, np.zeros(n_processes))
        background = np.append(model.net_share * ~is_signal, np.zeros(n_processes))
        mc_variance = np.append(np.zeros(n_processes), ~is_signal)
        rates = rates[:, model.processes] * background[:n_processes]
        shapes = shape_slopes(model, sample, varied) * ~is_signal[:, None]
        yields = model.values[:n_processes]
        derivatives = np.vstack(
            [signal @ model.values, rates @ yields, *(np.einsum("ij,ij->j", s @ model.logs, yields) for s in shapes)]
        )

        # The limit tests a signal of its own size, whose Poisson variance counts with two thirds.
        without_signal = denominator = background + self.mc_statistics * mc_variance
        for _ in range(3):
            matrix = covariance(derivatives.T, denominator @ model.values)
            limit = 1.96 * np.sqrt(matrix[0, 0])
            signal *= limit
            derivatives[0] *= limit
            denominator = without_signal + 2 / 3 * signal
        variance = denominator @ model.values
        matrix = covariance(derivatives.T, variance)
        direction = matrix[0] / matrix[0, 0]
        sensitivity = direction @ derivatives / variance

        numerator = np.zeros_like(model.slopes)
        numerator[:n_processes, -1] = signal[:n_processes] + direction[1 : 1 + len(rates)] @ rates
        numerator[:n_processes] += np.tensordot(direction[1 + len(rates) :], shapes, 1)
        regions = _regions(model, background)
        edges = _edges(sensitivity, variance, N_CELLS // len(regions))
        rule = Discriminant(model.floor, model.slopes, numerator, denominator, regions, edges)
        partition = Partition.filled(rule, sample, rule.cells(sample.scores))

        cell = np.searchsorted(edges, sensitivity, side="right") * len(regions) + (regions @ model.values).argmax(axis=0)
        columns = np.vstack([background @ model.values, mc_variance @ model.values, variance, derivatives])
        row_of_cell = _populated_rows(np.bincount(cell, variance, rule.n_cells), len(regions))
        actual = sum_rows(np.column_stack([partition.background, partition.variance]), row_of_cell)
        table = np.hstack([actual, sum_rows(columns.T, row_of_cell[cell])])
        exposure = MODEL_ERROR * matrix[0, 0] * np.abs(derivatives[1:]) @ np.abs(sensitivity)
        grouping = Grouping(table, np.append(1, exposure**2))
        order = grouping.merge_order()
        for k in ks:
            yield partition.grouped(grouping.refined(grouping.groups(order, k))[row_of_cell])

    def _rates(self, n_processes: int) -> NDArray[np.float64]:
        """Shape (nuisances, processes): the relative change of each rate at one sigma."""
        norm = np.zeros(n_processes) if self.norm_uncertainty is None else np.asarray(self.norm_uncertainty, float)
        if norm.ndim != 1 or len(norm) < n_processes or not (norm >= 0).all():
            raise AnalysisError(
                f"norm_uncertainty needs a number of zero or more for each of {n_processes} processes, "
                f"not {self.norm_uncertainty}"
            )
        shared = np.asarray([] if self.shared_uncertainty is None else self.shared_uncertainty, float)
        if shared.size == 0:
            shared = np.empty((0, n_processes))
        if shared.ndim != 2 or shared.shape[1] < n_processes or not np.isfinite(shared).all():
            raise AnalysisError(
                f"shared_uncertainty needs finite numbers in one row a nuisance and {n_processes} columns, "
                f"one a process; its shape is {shared.shape}"
            )
        widths = np.minimum(np.log1p(norm[:n_processes]), FLOATING_WIDTH)
        return np.vstack([np.diag(widths)[widths > 0], shared[:, :n_processes]])


def _with_stand_in_signal(sample: Sample, signal_columns: NDArray[np.bool_]) -> Sample:
    """For a control region: its background, and as signal the same events weighted by their signal scores."""
    size = np.abs(sample.background_weight)
    return Sample(
        np.vstack([sample.scores, sample.scores]),
        np.append(sample.process, np.full(len(size), sample.signal[0])),
        np.append(sample.background_weight, size * (sample.scores @ signal_columns + 1e-6)),
        sample.signal,
    )


def _regions(model: Densities, background: NDArray) -> NDArray[np.float64]:
    """A region for each of the largest backgrounds: where it is the most enriched."""
    totals = model.values.sum(axis=1)
    largest = np.argsort(-background * totals, kind="stable")[: min(np.count_nonzero(background), MAX_REGIONS)]
    return np.eye(len(totals))[largest] / totals[largest, None]**RP


def _edges(sensitivity: NDArray, variance: NDArray, n_intervals: int) -> NDArray[np.float64]:
    """Edges with a density that is the cube root of the variance's, which is the best quantiser (Panter and Dite)."""
    values, index = np.unique(sensitivity, return_inverse=True)
    knots = np.unique(np.linspace(0, len(values) - 1, 1000).astype(int))
    steps = np.cbrt(np.diff(np.bincount(index, variance).cumsum()[knots]) * np.diff(values[knots]) ** 2)
    scale = np.append(0, steps.cumsum())
    wanted = np.interp(np.linspace(0, scale[-1], n_intervals + 1)[1:-1], scale, values[knots])
    # Midway between two values, an edge is far from any event compared with the rounding of the arithmetic.
    gaps = np.flatnonzero(np.diff(values) > 1e-9 * np.abs(values).max())
    gaps = gaps[np.unique(np.minimum(np.searchsorted(values[gaps + 1], wanted), len(gaps) - 1))] if len(gaps) else gaps
    return (values[gaps] + values[gaps + 1]) / 2


def _populated_rows(variance: NDArray, n_regions: int) -> NDArray[np.intp]:
    """Numbers the cells that hold any of the model's points; each other cell goes with the fullest of its interval."""
    by_interval = variance.reshape(-1, n_regions)
    fullest = by_interval.argmax(axis=1) + n_regions * np.arange(len(by_interval))
    owner = np.where(variance > 0, np.arange(len(variance)), fullest.repeat(n_regions))
    return np.unique(owner, return_inverse=True)[1]
