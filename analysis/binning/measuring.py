"""The Fisher method for parameters of interest: bins that keep the chi-square of all their probes.

The probes' changes of the yields take the place of the signal strengths of `joint`. But each probe is tested alone,
and not fitted together with the others. A strong prior K on all strengths does just that. With the information I on
them, C is then 1 / K - I / K^2, so that the least sum of variances is the largest sum of chi-squares.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from analysis.binning.bins import Bins
from analysis.binning.cells import FEWEST_CELLS, MOST_CELLS, POINTS_A_CELL
from analysis.binning.information import concerns, information, prior, sum_rows
from analysis.binning.joint import (
    BinnedChannel,
    Cells,
    Changes,
    Fit,
    Information,
    OpenChannel,
    grouped_cells,
    unique_keys,
)
from analysis.binning.partition import Partition
from analysis.binning.probes import ROUNDS, Dependence, find_probes
from analysis.binning.rules import NearestResponse, nearest

STRONG_PRIOR = 20.0  # times the information on the best known strength
SMALLEST_GAIN = 1e-8  # of the objective, of which nearly all is that prior
MOST_DIMENSIONS = 24
NEGLIGIBLE_DIMENSION = 1e-4  # of the sum of squares
LLOYD_ROUNDS = 4


def measuring_partitions(
    channels: Sequence[OpenChannel],
    binned: Sequence[BinnedChannel],
    shapes: Callable[[list[Bins]], Iterable[Changes]],
    dependence: Dependence,
    mc_statistics: bool,
    seed: int,
) -> list[list[Partition]] | None:
    """Return what `joint_partitions` does, for a fit of parameters; None if these channels say nothing about them.

    The models, yields, rates and shapes of the channels have the rows of the `dependence` in the place of processes.
    """
    all_channels: list[OpenChannel | BinnedChannel] = [*channels, *binned]
    rate_names = unique_keys(channel.rates for channel in all_channels)
    signals = np.unique(np.concatenate([channel.events.signal for channel in channels]))
    terms = np.flatnonzero(dependence.predicted == 0)
    fit = Fit([[*signals, *terms]], rate_names, mc_statistics)
    of_open = [_Measured.of_model(channel, fit) for channel in channels]
    of_binned = [_Measured.of_bins(channel, fit) for channel in binned]
    everywhere = [*of_open, *of_binned]

    n_strengths = _aim_at_probes(everywhere, dependence)
    if not n_strengths:
        return None
    total = np.sum([channel.matrix() for channel in everywhere], axis=0)
    strength_prior = STRONG_PRIOR * np.linalg.eigvalsh(_profiled(total, n_strengths))[-1]
    covariance = np.linalg.inv(total + prior(len(total), strength_prior * np.eye(n_strengths)))

    all_cells = []
    for channel, of_channel in zip(channels, of_open, strict=True):
        all_cells.append(_clustered_cells(channel, of_channel, covariance, seed))
    return grouped_cells(all_cells, list(zip(binned, of_binned, strict=True)), shapes, rate_names, strength_prior)


class _Measured(Information):
    """A channel's information on some changes of the factors on its rows, seen on top of the whole prediction."""

    def aim(self, predicted: NDArray, changes: NDArray, mean_probe: NDArray) -> None:
        """Set the factors on the rows: those of the prediction, each strength's change, and the probes' mean change."""
        self._predicted = predicted[self.processes]
        self._changes = changes[:, self.processes]
        # D = prediction + V + 2/3 S. Without negative coefficients it is positive wherever the model may be used.
        of_sizes = np.maximum(self.net_share * self._predicted, 0)
        of_sizes += 2 / 3 * np.maximum(self.net_share * mean_probe[self.processes], 0)
        self.variance = np.append(of_sizes, self.mc_statistics * self._predicted**2)

    @property
    def n_strengths(self) -> int:
        return len(self._changes)

    @property
    def part_scale(self) -> NDArray:
        return self._predicted

    @property
    def derivatives(self) -> NDArray:
        of_sizes = np.vstack([self._changes, self.rates * self._predicted]) * self.net_share
        return np.hstack([of_sizes, np.zeros_like(of_sizes)])


def _profiled(matrix: NDArray, n_strengths: int) -> NDArray:
    """Return the information on the strengths that is left when the nuisance parameters are fitted too."""
    of_nuisances = matrix[n_strengths:, n_strengths:]
    coupling = matrix[n_strengths:, :n_strengths]
    absorbed = coupling.T @ np.linalg.solve(of_nuisances + np.eye(len(of_nuisances)), coupling)
    return matrix[:n_strengths, :n_strengths] - absorbed


def _aim_at_probes(channels: Sequence[_Measured], dependence: Dependence) -> int:
    """Find the probes of a fit without bins, make their principal components the strengths, and return their number."""
    n_rows = len(dependence.predicted)
    mean_probe = np.zeros(n_rows)
    for round_number in range(1, ROUNDS + 1):
        for channel in channels:
            channel.aim(dependence.predicted, np.eye(n_rows), mean_probe)
        on_rows = _profiled(np.sum([channel.matrix() for channel in channels], axis=0), n_rows)
        probes = find_probes(dependence, on_rows, profiled=round_number == ROUNDS)
        mean_probe = probes.mean(axis=0)

    # A rotation keeps the sum of the chi-squares, and most of it then lies in a few components.
    strengths = _principal_axes(probes @ on_rows @ probes.T) @ probes
    for channel in channels:
        channel.aim(dependence.predicted, strengths, mean_probe)
    return len(strengths)


def _principal_axes(products: NDArray) -> NDArray:
    """Return as rows the eigenvectors that hold nearly all of a matrix's trace, the largest first."""
    sizes, axes = np.linalg.eigh(products)
    n_kept = min(np.count_nonzero(sizes > NEGLIGIBLE_DIMENSION * np.abs(sizes).sum()), MOST_DIMENSIONS)
    return axes.T[::-1][:n_kept]


def _clustered_cells(channel: OpenChannel, of_channel: _Measured, covariance: NDArray, seed: int) -> Cells:
    """Return cells that are K-means clusters of the response, in units in which a merge costs a squared distance."""
    model = channel.model
    variance = of_channel.variance @ model.values
    derivatives = (of_channel.derivatives @ model.values).T
    concern = concerns(derivatives, variance, covariance, of_channel.n_strengths)
    to_effect = covariance * np.sqrt(concern)  # see `Grouping.merge_costs`
    products = to_effect.T @ information(derivatives, variance) @ to_effect
    if products.any():
        numerators = _principal_axes(products) @ to_effect.T @ of_channel.derivatives
        numerators *= np.sqrt(variance.sum() / products.trace())  # so that a typical response is 1
    else:  # no parameter at all acts in this channel
        numerators = of_channel.derivatives[:1]

    responses = (numerators @ model.values / variance).T
    n_cells = min(max(len(variance) // POINTS_A_CELL, FEWEST_CELLS), MOST_CELLS, len(variance))
    centres, cell_of_point = _k_means(responses, variance, n_cells, seed)

    is_used = numerators.any(axis=0) | (of_channel.variance != 0)
    rule = NearestResponse(
        model.offsets, model.slopes[is_used], numerators[:, is_used], of_channel.variance[is_used], centres
    )
    return Cells(channel, of_channel, rule, cell_of_point, np.arange(len(centres)), SMALLEST_GAIN)


def _k_means(points: NDArray, weight: NDArray, n_clusters: int, seed: int) -> tuple[NDArray, NDArray[np.intp]]:
    """Return the centres of at most so many clusters, of which none is empty, and the cluster of each point."""
    from sklearn.cluster import kmeans_plusplus  # slow to import, and a search does without it

    centres, _ = kmeans_plusplus(points, n_clusters, sample_weight=weight, random_state=seed, n_local_trials=1)
    for _ in range(LLOYD_ROUNDS):
        _, cluster = np.unique(nearest(centres, points), return_inverse=True)
        centres = sum_rows(points * weight[:, None], cluster) / np.bincount(cluster, weight)[:, None]
    filled, cluster = np.unique(nearest(centres, points), return_inverse=True)
    return centres[filled], cluster
