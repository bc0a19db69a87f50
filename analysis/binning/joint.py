"""The Fisher method for all the channels of a fit together: each is binned given what the others measure."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from analysis.binning.bins import Bins
from analysis.binning.cells import fine_cells, populated_rows
from analysis.binning.densities import Densities
from analysis.binning.information import Grouping, given, information, prior, sum_rows
from analysis.binning.partition import Partition
from analysis.binning.sample import ScoredEvents
from analysis.binning.smoothing import Smoother

FLOATING_WIDTH = 10.0  # a prior this wide stands in for none, and keeps the information matrix invertible

Changes = Mapping[str, NDArray]
"""By parameter, the change at one sigma: relative for each process's rate, or absolute for (processes, bins)."""


@dataclass(frozen=True, eq=False)
class OpenChannel:
    """A channel whose bins are to be found."""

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
    """For each open channel, a partition for each of its values of k.

    Args:
        channels: Those to be binned.
        binned: The other channels of the fit.
        shapes: Fills the given bins of each open channel with the shape uncertainties.
        strengths: The signal processes of each signal strength. Their relative variances count alike.
        mc_statistics: Whether the likelihood will have the statistical uncertainty of the simulation.
    """
    names = list(dict.fromkeys(name for group in (channels, binned) for channel in group for name in channel.rates))
    at_points = [
        _Terms(c.model.processes, c.model.net_share, c.model.values, c.rates, names, strengths, mc_statistics)
        for c in channels
    ]
    in_bins = [_Terms.of_bins(channel, names, strengths, mc_statistics) for channel in binned]
    covariance = _scale_to_the_limit([*at_points, *in_bins], len(strengths))
    # The efficient score of all signal strengths together.
    score = (covariance[: len(strengths)] / covariance.diagonal()[: len(strengths), None]).sum(axis=0)
    cells = [_Cells(channel, terms, score) for channel, terms in zip(channels, at_points, strict=True)]

    changes = shapes([each.rows.bins for each in cells])
    tables = [
        each.terms.table(each.sums, each.rows.bins.centres, own) for each, own in zip(cells, changes, strict=True)
    ]
    tables += [terms.table(terms.values, c.centres, c.shapes) for c, terms in zip(binned, in_bins, strict=True)]
    names = list(dict.fromkeys([*names, *(name for table in tables for name in table.shapes)]))
    derivatives = [table.derivatives(names) for table in tables]
    own = [information(each, table.variance) for each, table in zip(derivatives, tables, strict=True)]
    total = np.sum(own, axis=0)
    return [
        list(each.partitions(*given(derivatives[i], tables[i].variance, total - own[i], len(strengths))))
        for i, each in enumerate(cells)
    ]


@dataclass(frozen=True, eq=False)
class _Table:
    """The variance of some bins, and the derivatives of their yields."""

    variance: NDArray
    by_strength: NDArray  # (bins, strengths)
    by_rate: NDArray  # (bins, the parameters of all channels' rates)
    shapes: dict[str, NDArray]

    def derivatives(self, names: Sequence[str]) -> NDArray:
        """Of shape (bins, strengths and then the named parameters), of which the rates come first."""
        nuisances = np.pad(self.by_rate, ((0, 0), (0, len(names) - self.by_rate.shape[1])))
        for column, name in enumerate(names):
            nuisances[:, column] += self.shapes.get(name, 0.0)
        return np.hstack([self.by_strength, nuisances])


class _Terms:
    """What a channel's information is made of, each as coefficients of its densities: all of |w|, then all of w^2."""

    def __init__(
        self,
        processes: NDArray,
        net_share: NDArray,
        values: NDArray,
        rates: Changes,
        names: Sequence[str],
        strengths: Sequence[Sequence[int]],
        mc_statistics: bool,
    ) -> None:
        self.processes, self.net_share, self.values = processes, net_share, values
        self.members = np.array([np.isin(processes, each) for each in strengths])
        self.is_signal = np.isin(processes, np.concatenate(strengths))
        self.scale = np.ones(len(strengths))
        none = np.zeros(len(processes))
        self.background, self.mc_variance = (
            np.append(net_share * ~self.is_signal, none),
            np.append(none, ~self.is_signal),
        )
        self.variance = self.without_signal = self.background + mc_statistics * self.mc_variance
        rows = [rates[name][processes] if name in rates else none for name in names]
        self.rates = np.reshape(rows, (len(names), len(processes))).clip(max=FLOATING_WIDTH)

    @classmethod
    def of_bins(
        cls, channel: BinnedChannel, names: Sequence[str], strengths: Sequence[Sequence[int]], mc_statistics: bool
    ) -> "_Terms":
        count, values = len(channel.yields), np.vstack([channel.yields, channel.variances])
        return cls(np.arange(count), np.ones(count), values, channel.rates, names, strengths, mc_statistics)

    @property
    def strength(self) -> NDArray:
        """The factor on each process: 1 for a background."""
        return self.scale @ self.members + ~self.is_signal

    @property
    def derivatives(self) -> NDArray:
        """Of shape (strengths and then rates, densities)."""
        of_yields = np.vstack([self.members, self.rates]) * (self.strength * self.net_share)
        return np.hstack([of_yields, np.zeros_like(of_yields)])

    def rescale(self, factors: NDArray) -> None:
        """In the test of a signal, 2/3 of it add to the variance."""
        self.scale = self.scale * factors
        self.variance = self.without_signal + 2 / 3 * np.abs(self.derivatives[: len(factors)]).mean(axis=0)

    def information(self) -> NDArray:
        return self.derivatives @ information(self.values.T, self.variance @ self.values) @ self.derivatives.T

    def table(self, sums: NDArray, centres: NDArray, shapes: Changes) -> _Table:
        """For bins with these sums of the densities, of shape (densities, bins)."""
        smooth = {}
        if shapes:
            sizes, variances = np.split(sums, 2)
            processes, first_part = np.unique(self.processes, return_index=True)
            is_part = self.processes == processes[:, None]
            yields = (is_part * self.net_share) @ sizes
            smoother = Smoother(yields, is_part @ variances, centres, self.is_signal[first_part])
            changes = smoother(np.array([change[processes] for change in shapes.values()]))
            smooth = dict(zip(shapes, self.strength[first_part] @ changes, strict=True))
        by_strength, by_rate = np.split((self.derivatives @ sums).T, [len(self.scale)], axis=1)
        return _Table(self.variance @ sums, by_strength, by_rate, smooth)


def _scale_to_the_limit(channels: Sequence[_Terms], n_strengths: int) -> NDArray:
    """Bring each signal to its expected limit, so that its normalisation drops out. Gives the covariance there."""

    def covariance() -> NDArray:
        total = np.sum([terms.information() for terms in channels], axis=0)
        return np.linalg.inv(total + prior(len(total), np.zeros((n_strengths, n_strengths))))

    totals = np.zeros(n_strengths)
    for terms in channels:
        totals += np.abs(terms.derivatives[:n_strengths]) @ np.abs(terms.values).sum(axis=1)
    for terms in channels:
        terms.scale = 1 / totals
    for _ in range(4):
        limits = 1.96 * np.sqrt(covariance().diagonal()[:n_strengths])
        for terms in channels:
            terms.rescale(limits)
    return covariance()


class _Cells:
    """The fine cells of an open channel, filled with its events and with the model."""

    def __init__(self, channel: OpenChannel, terms: _Terms, score: NDArray) -> None:
        self.ks, self.terms, model = channel.ks, terms, channel.model
        # Several signals get regions too, or no bin could tell them apart.
        has_region = terms.background + np.append(terms.is_signal, 0 * terms.is_signal) * (len(terms.scale) > 1)
        rule = fine_cells(model, score @ terms.derivatives, terms.variance, has_region)
        point_cells = rule.cells_of_densities(model.values)
        row_of_cell = populated_rows(np.bincount(point_cells, terms.variance @ model.values, rule.n_cells), rule)
        self.rows = Partition.filled(rule, channel.events, rule.cells(channel.events.scores)).grouped(row_of_cell)
        self.sums = sum_rows(model.values.T, row_of_cell[point_cells]).T

    def partitions(self, derivatives: NDArray, known: NDArray) -> Iterator[Partition]:
        simulated = np.column_stack([self.rows.sums.background, self.rows.sums.background_variance])
        modelled = self.sums.T @ np.column_stack([self.terms.background, self.terms.mc_variance])
        grouping = Grouping.of(simulated, modelled, self.terms.variance @ self.sums, derivatives, known)
        order, n_supported = grouping.merge_order() if self.ks else ([], 0)
        for k in self.ks:
            group = grouping.refined(grouping.groups(order, min(k, n_supported)))
            yield self.rows.grouped(group, n_starved=max(min(k, len(group)) - n_supported, 0))
