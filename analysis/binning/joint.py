"""The Fisher method for all the channels of a fit together: each is binned given what the others measure.

As in docs/binning.md, u holds the derivatives of a bin's yield by the parameters, D is its variance, and C is the
covariance of the fit. The parameters are the signal strengths, then those of the rates, then those of the shapes.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from analysis.binning.bins import Bins
from analysis.binning.cells import fine_cells, populated_rows
from analysis.binning.densities import Densities
from analysis.binning.information import SMALLEST_GAIN, Grouping, given_other_channels, information, prior, sum_rows
from analysis.binning.partition import Partition
from analysis.binning.rules import Discriminant, NearestResponse
from analysis.binning.sample import ScoredEvents
from analysis.binning.smoothing import Smoother

FLOATING_WIDTH = 10.0  # a prior this wide stands in for none, and keeps the information matrix invertible
SCALING_ROUNDS = 4  # the limit depends on D, and D on the signal at the limit, so the two are found in turns

Changes = Mapping[str, NDArray]
"""By parameter, the change at one sigma: relative for each process's rate, or absolute for (processes, bins)."""


@dataclass(frozen=True, eq=False)
class OpenChannel:
    """A channel whose bins are to be found: its events, their smooth model, and the numbers of bins asked for."""

    events: ScoredEvents
    model: Densities
    ks: Sequence[int]
    rates: Changes


@dataclass(frozen=True, eq=False)
class BinnedChannel:
    """A channel that has its bins. `yields` and `variances` are of shape (processes, bins)."""

    yields: NDArray
    variances: NDArray
    centres: NDArray
    rates: Changes
    shapes: Changes = field(default_factory=dict)


def joint_partitions(
    channels: Sequence[OpenChannel],
    binned: Sequence[BinnedChannel],
    shapes: Callable[[list[Bins]], Iterable[Changes]],
    strengths: Sequence[Sequence[int]],
    mc_statistics: bool,
) -> list[list[Partition]]:
    """Return, for each open channel, a partition for each of its values of k.

    Args:
        channels: The channels to be binned.
        binned: The other channels of the fit.
        shapes: Fills the given bins of each open channel with the shape uncertainties.
        strengths: The signal processes of each signal strength. Their relative variances count alike.
        mc_statistics: Whether the likelihood will have the statistical uncertainty of the simulation.
    """
    n_strengths = len(strengths)
    all_channels: list[OpenChannel | BinnedChannel] = [*channels, *binned]
    rate_names = unique_keys(channel.rates for channel in all_channels)
    fit = Fit(strengths, rate_names, mc_statistics)
    of_open = [Information.of_model(channel, fit) for channel in channels]
    of_binned = [Information.of_bins(channel, fit) for channel in binned]

    # Cut each open channel into fine cells, along what matters to a fit without bins and without shapes.
    covariance = _scale_to_the_limit([*of_open, *of_binned], n_strengths)
    direction = _efficient_direction(covariance, n_strengths)
    all_cells = []
    for channel, of_channel in zip(channels, of_open, strict=True):
        all_cells.append(_cells_of_search(channel, of_channel, direction))
    return grouped_cells(all_cells, list(zip(binned, of_binned, strict=True)), shapes, rate_names)


def grouped_cells(
    all_cells: Sequence["Cells"],
    binned: Sequence[tuple[BinnedChannel, "Information"]],
    shapes: Callable[[list[Bins]], Iterable[Changes]],
    rate_names: Sequence[str],
    strength_prior: float = 0.0,
) -> list[list[Partition]]:
    """Return the partitions of each open channel, given its fine cells.

    `strength_prior` is information on each strength that comes from no channel. The other arguments are those of
    `joint_partitions`, and the names of all channels' rate parameters.
    """
    # Find u and D in all cells and bins, now with the shapes. The open channels come first.
    tables = []
    shape_changes = shapes([cells.partition.bins for cells in all_cells])
    for cells, changes in zip(all_cells, shape_changes, strict=True):
        tables.append(cells.information.table(cells.sums, cells.partition.bins.centres, changes))
    for channel, of_channel in binned:
        tables.append(of_channel.table(of_channel.values, channel.centres, channel.shapes))

    nuisance_names = unique_keys([rate_names] + [table.shapes for table in tables])
    derivatives = []
    informations = []
    for table in tables:
        derivatives.append(table.derivatives(nuisance_names))
        informations.append(information(derivatives[-1], table.variance))
    total_information = np.sum(informations, axis=0)

    # Group the cells of each open channel, given what all other channels measure.
    partitions = []
    for index, cells in enumerate(all_cells):
        n_strengths = cells.information.n_strengths
        elsewhere = total_information - informations[index]
        conditional, known = given_other_channels(derivatives[index], tables[index].variance, elsewhere, n_strengths)
        partitions.append(cells.grouped(conditional, known + strength_prior * np.eye(n_strengths)))
    return partitions


def unique_keys(collections: Iterable[Iterable[str]]) -> list[str]:
    """Return every name in the collections once, in the order of first appearance."""
    return list(dict.fromkeys(itertools.chain.from_iterable(collections)))


def _efficient_direction(covariance: NDArray, n_strengths: int) -> NDArray:
    """Return the vector a for which a . u is the signal, less what the nuisance parameters can imitate of it.

    For the strength s, a = C_s / C_ss. The vectors of several strengths are added.
    """
    strength_variances = covariance.diagonal()[:n_strengths, None]
    return (covariance[:n_strengths] / strength_variances).sum(axis=0)


class Fit(NamedTuple):
    """What all channels of the fit have in common."""

    strengths: Sequence[Sequence[int]]  # the signal processes of each signal strength
    rate_names: Sequence[str]  # the parameters that change a rate in any channel
    mc_statistics: bool


@dataclass(frozen=True, eq=False)
class _Table:
    """D and u of some bins."""

    variance: NDArray  # (bins,)
    by_strength: NDArray  # (bins, strengths)
    by_rate: NDArray  # (bins, the parameters of all channels' rates)
    shapes: dict[str, NDArray]  # by parameter: (bins,)

    def derivatives(self, names: Sequence[str]) -> NDArray:
        """Return u, of shape (bins, strengths + names). The names must start with those of the rates."""
        n_shapes_only = len(names) - self.by_rate.shape[1]
        by_nuisance = np.pad(self.by_rate, ((0, 0), (0, n_shapes_only)))
        for column, name in enumerate(names):
            by_nuisance[:, column] += self.shapes.get(name, 0.0)
        return np.hstack([self.by_strength, by_nuisance])


class Information:
    """The ingredients of a channel's information, each as a linear combination of its densities.

    As in `Densities`, a part is a process or one sign of a signal, and there are two densities for each part: first
    all those of |w|, then all those of w^2. So `background @ values` is the background at each point or in each bin.

    Attributes:
        processes: The process of each part.
        net_share: Sum w / sum |w| of each part, which turns its density of |w| into its yield.
        values: The densities, of shape (densities, points or bins).
        is_scaled_by: Which parts each signal strength scales, of shape (strengths, parts).
        is_signal: Which parts are signal.
        signal_scale: The factor on the signal of each strength, which `_scale_to_the_limit` sets.
        background: The coefficients of the background B, of shape (densities,).
        mc_variance: The coefficients of its MC variance V.
        variance: The coefficients of D.
        rates: The relative change of each part at one sigma, of shape (rate parameters, parts).
    """

    def __init__(self, processes: NDArray, net_share: NDArray, values: NDArray, rates: Changes, fit: Fit) -> None:
        self.processes = processes
        self.net_share = net_share
        self.values = values
        self.mc_statistics = fit.mc_statistics
        self.is_scaled_by = np.array([np.isin(processes, signals) for signals in fit.strengths])
        self.is_signal = self.is_scaled_by.sum(axis=0) > 0
        self.signal_scale = np.ones(len(fit.strengths))

        zeros = np.zeros(len(processes))
        self.background = np.append(net_share * ~self.is_signal, zeros)
        self.mc_variance = np.append(zeros, ~self.is_signal)
        self._variance_without_signal = self.background + fit.mc_statistics * self.mc_variance
        self.variance = self._variance_without_signal

        self.rates = np.zeros((len(fit.rate_names), len(processes)))
        for row, name in enumerate(fit.rate_names):
            if name in rates:
                self.rates[row] = np.minimum(rates[name][processes], FLOATING_WIDTH)

    @classmethod
    def of_model(cls, channel: OpenChannel, fit: Fit) -> Self:
        """Return the information of an open channel, in which each point of the model counts as a bin."""
        model = channel.model
        return cls(model.processes, model.net_share, model.values, channel.rates, fit)

    @classmethod
    def of_bins(cls, channel: BinnedChannel, fit: Fit) -> Self:
        """Return the information of a binned channel, whose yields and variances take the place of densities."""
        n_processes = len(channel.yields)
        values = np.vstack([channel.yields, channel.variances])
        return cls(np.arange(n_processes), np.ones(n_processes), values, channel.rates, fit)

    @property
    def n_strengths(self) -> int:
        return len(self.signal_scale)

    @property
    def part_scale(self) -> NDArray:
        """The factor on each part: that of its strength for a signal, and 1 for a background."""
        return self.signal_scale @ self.is_scaled_by + ~self.is_signal

    @property
    def derivatives(self) -> NDArray:
        """The coefficients of u, of shape (strengths + rate parameters, densities)."""
        relative_changes = np.vstack([self.is_scaled_by, self.rates])
        of_sizes = relative_changes * (self.part_scale * self.net_share)
        of_squares = np.zeros_like(of_sizes)  # no yield depends on the densities of w^2
        return np.hstack([of_sizes, of_squares])

    def rescale(self, factors: NDArray) -> None:
        """Multiply the signal of each strength by a factor, and update D = B + V + 2/3 |S|."""
        self.signal_scale = self.signal_scale * factors
        signal = np.abs(self.derivatives[: len(factors)]).mean(axis=0)  # one strength is tested at a time
        self.variance = self._variance_without_signal + 2 / 3 * signal

    def matrix(self) -> NDArray:
        """Return the channel's information matrix on the strengths and the rate parameters."""
        on_densities = information(self.values.T, self.variance @ self.values)  # (densities, densities)
        return self.derivatives @ on_densities @ self.derivatives.T

    def table(self, sums: NDArray, centres: NDArray, shapes: Changes) -> _Table:
        """Return D and u of bins that have these sums of the densities, of shape (densities, bins)."""
        derivatives = (self.derivatives @ sums).T
        by_strength, by_rate = np.split(derivatives, [self.n_strengths], axis=1)
        by_shape = self._smooth_shapes(sums, centres, shapes) if shapes else {}
        return _Table(self.variance @ sums, by_strength, by_rate, by_shape)

    def _smooth_shapes(self, sums: NDArray, centres: NDArray, shapes: Changes) -> dict[str, NDArray]:
        """Return each shape's change of the total yield of each bin, without the noise of the simulation."""
        part_sizes, part_variances = np.split(sums, 2)
        processes, first_part = np.unique(self.processes, return_index=True)
        is_part = self.processes == processes[:, None]  # (processes, parts)
        yields = (is_part * self.net_share) @ part_sizes
        variances = is_part @ part_variances
        smoother = Smoother(yields, variances, centres, self.is_signal[first_part])

        changes = np.array([change[processes] for change in shapes.values()])  # (shapes, processes, bins)
        total_changes = self.part_scale[first_part] @ smoother(changes)  # (shapes, bins)
        return dict(zip(shapes, total_changes, strict=True))


def _scale_to_the_limit(channels: Sequence[Information], n_strengths: int) -> NDArray:
    """Bring each signal to its expected limit, so that its normalisation drops out, and return C there."""

    def covariance() -> NDArray:
        total = np.sum([channel.matrix() for channel in channels], axis=0)
        nothing_known = np.zeros((n_strengths, n_strengths))
        return np.linalg.inv(total + prior(len(total), nothing_known))

    # Start from one event of each signal in all channels together.
    signal_totals = np.zeros(n_strengths)
    for channel in channels:
        density_totals = np.abs(channel.values).sum(axis=1)
        signal_totals += np.abs(channel.derivatives[:n_strengths]) @ density_totals
    for channel in channels:
        channel.signal_scale = 1 / signal_totals

    for _ in range(SCALING_ROUNDS):
        strength_variances = covariance().diagonal()[:n_strengths]
        limits = 1.96 * np.sqrt(strength_variances)  # at 95% CL
        for channel in channels:
            channel.rescale(limits)
    return covariance()


def _cells_of_search(channel: OpenChannel, of_channel: Information, direction: NDArray) -> "Cells":
    """Return cells that are intervals of the sensitivity a . u / D, where a is the `direction`."""
    model = channel.model
    may_have_region = of_channel.background.copy()  # not zero for the density of |w| of each background
    if of_channel.n_strengths > 1:  # several signals get regions too, or no bin could tell them apart
        may_have_region[: len(of_channel.is_signal)] += of_channel.is_signal
    rule = fine_cells(model, direction @ of_channel.derivatives, of_channel.variance, may_have_region)

    cell_of_point = rule.cells_of_densities(model.values)
    cell_variances = np.bincount(cell_of_point, of_channel.variance @ model.values, rule.n_cells)
    return Cells(channel, of_channel, rule, cell_of_point, populated_rows(cell_variances, rule))


class Cells:
    """The fine cells of an open channel, filled with its events and with the model.

    Args:
        channel: The channel.
        information: Its information.
        rule: Finds the cell of an event.
        cell_of_point: The cell of each of the model's points.
        row_of_cell: A number for each cell, which those without any point share with another.
        smallest_gain: The share of the objective for which it is still worth moving a cell.

    Attributes:
        partition: The simulated events, with one bin for each row.
        sums: The model's densities in those bins, of shape (densities, bins).
    """

    def __init__(
        self,
        channel: OpenChannel,
        information: Information,
        rule: Discriminant | NearestResponse,
        cell_of_point: NDArray[np.intp],
        row_of_cell: NDArray[np.intp],
        smallest_gain: float = SMALLEST_GAIN,
    ) -> None:
        self.ks = channel.ks
        self.information = information
        self.smallest_gain = smallest_gain
        self.sums = sum_rows(channel.model.values.T, row_of_cell[cell_of_point]).T

        cell_of_event = rule.cells(channel.events.scores)
        self.partition = Partition.filled(rule, channel.events, cell_of_event).grouped(row_of_cell)

    def grouped(self, derivatives: NDArray, known: NDArray) -> list[Partition]:
        """Return the cells grouped into bins for each k. The arguments come from `given_other_channels`."""
        event_sums = self.partition.sums
        simulated = np.column_stack([event_sums.background, event_sums.background_variance])
        modelled = self.sums.T @ np.column_stack([self.information.background, self.information.mc_variance])
        variance = self.information.variance @ self.sums
        grouping = Grouping.of(simulated, modelled, variance, derivatives, known)
        if not self.ks:
            return []

        order, n_supported = grouping.merge_order()
        partitions = []
        for k in self.ks:
            n_possible = min(k, len(variance))
            n_bins = min(n_possible, n_supported)
            bin_of_cell = grouping.refined(grouping.groups(order, n_bins), self.smallest_gain)
            partitions.append(self.partition.grouped(bin_of_cell, n_starved=n_possible - n_bins))
        return partitions
