"""From the configured uncertainties to the parameters of the fit: rates, free factors and shapes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.config import Analysis
from analysis.config.regions import region_of
from analysis.config.uncertainties import SCOPES, Normalisation, Uncertainty, rate_factors
from analysis.errors import AnalysisError
from analysis.events.variations import shape_uncertainties
from analysis.inference.templates import ChannelTemplates, Floating, Rate, Shape
from analysis.study.histograms import Histograms
from analysis.study.scored import Channel
from analysis.study.subtraction import subtracted_rates
from analysis.study.weight_lists import combined

PLAIN = Uncertainty.model_construct()  # stands in for the uncertainties of jets and corrections


class Nuisances:
    """The nuisance parameters of an analysis in these channels."""

    def __init__(self, config: Analysis, channels: Sequence[Channel]) -> None:
        self.config, self.channels, self.processes = config, channels, list(config.processes)
        self.shapes = shape_uncertainties(config)
        self._owners: dict[str, str] = {}
        self.rates, self.floating = list(self._rates()), list(self._floating())

    def affected(self, scope: Any, channel: Channel) -> NDArray[np.bool_]:
        """The processes that an entry with `processes`, `channels` and `eras` changes in this channel."""
        eras, categories = scope.eras or [channel.era], scope.channels or [channel.category]
        applies = channel.era in eras and channel.category in categories
        return np.array([applies and name in (scope.processes or [name]) for name in self.processes])

    def shapes_in(self, channel: Channel, sums: Histograms) -> dict[str, Shape]:
        """The templates of each shape parameter in one channel."""
        shapes = {}
        for name, scope in self.shapes.items():
            entry = self.config.uncertainties.get(name, PLAIN)
            parameters = self._parameters(name, entry.split, self.affected(scope, channel), channel)
            if parameters and (sides := _sides(name, entry, sums)):
                change, noise = _treated(sides[0], sums.yields, entry), sides[1]
                for parameter, rows in parameters.items():
                    own_noise = noise if rows.all() else [rows[:, None] * each for each in noise]  # a copy is large
                    shapes[parameter] = Shape(*(sums.yields + rows[:, None] * change), *own_noise)
        if self.config.processes_from_data:
            rates = [rate for rate in self.rates if rate.applies_in(channel.name)]
            shapes |= subtracted_rates(rates, self.processes, sums)
        return shapes

    def factorised(self, templates: ChannelTemplates, sums: Histograms) -> tuple[ChannelTemplates, list[Rate]]:
        """The same with shapes that keep each process's total, and the rates of the same names that change it."""
        shapes, rates, yields = {}, [], sums.yields
        for parameter, shape in templates.shapes.items():
            sides, name = np.array([shape.up, shape.down]), self._owners[parameter]
            totals, nominal = sides.sum(axis=2), yields.sum(axis=1)
            factors = np.divide(totals, nominal, out=np.ones_like(totals), where=(totals > 0) & (nominal > 0))
            sides /= factors[..., None]
            if f"{name}:up" in sums.change and f"{name}:down" not in sums.change:  # each part is mirrored by itself
                sides[1], factors[1] = 2 * yields - sides[0], np.where(factors[0] < 2, 2 - factors[0], 1 / factors[0])
            shapes[parameter] = replace(shape, up=sides[0], down=sides[1])
            for process, up, down in zip(self.processes, *factors.tolist(), strict=True):
                rates.append(Rate(parameter, down, up, [process], [templates.name]))
        return replace(templates, shapes=shapes), rates

    def rate_changes(self, channel: Channel) -> dict[str, NDArray]:
        """Each rate parameter's relative change of each process at one sigma; infinite for a free factor."""
        changes: dict[str, NDArray] = {}
        factors: list[Rate | Floating] = [*self.rates, *self.floating]
        for each in factors:
            if each.channels is None or channel.name in each.channels:
                size = np.log(each.up / each.down) / 2 if isinstance(each, Rate) else np.inf
                change = changes.setdefault(each.name, np.zeros(len(self.processes)))
                change[np.isin(self.processes, each.processes)] += size
        return changes

    def _parameters(self, name: str, split: Sequence[str], affected: NDArray, channel: Channel) -> dict[str, NDArray]:
        """The parameters that an entry has in this channel, each with its processes."""
        parameters: dict[str, NDArray] = {}
        if not len(rows := np.flatnonzero(affected)):
            return parameters
        for group in rows[:, None] if "process" in split else [rows]:
            parts = {"era": channel.era, "channel": channel.category, "process": self.processes[group[0]]}
            parameter = "_".join([name, *(part for key, part in parts.items() if key in split and part)])
            if (owner := self._owners.setdefault(parameter, name)) != name:
                raise AnalysisError(
                    f"{self.config.path}: {owner!r} and {name!r} both give a parameter {parameter!r}; rename one"
                )
            parameters.setdefault(parameter, np.zeros(len(affected), bool))[group] = True
        return parameters

    def _in_channels(self, entries: Mapping[str, Any]) -> Iterator[tuple[str, Any, Channel, list[str]]]:
        for name, entry in entries.items():
            for channel in self.channels:
                parameters = self._parameters(name, entry.split, self.affected(entry, channel), channel)
                for parameter, rows in parameters.items():
                    yield parameter, entry, channel, [self.processes[row] for row in np.flatnonzero(rows)]

    def _rates(self) -> Iterator[Rate]:
        entries = {
            f"norm_{name}": Uncertainty.model_construct(rate=process.norm_uncertainty, processes=[name])
            for name, process in self.config.processes.items()
            if process.norm_uncertainty
        }
        entries |= {name: each for name, each in self.config.uncertainties.items() if each.rate is not None}
        channels: dict[tuple[str, tuple[float, float], tuple[str, ...]], list[str]] = {}
        for parameter, entry, channel, processes in self._in_channels(entries):
            alike: dict[tuple[float, float], list[str]] = {}
            named = {name for _, scope, name in entry.named() if scope == "processes"}
            for process in (each for each in processes if each in named or self._is_simulated(each, channel)):
                place = dict(zip(SCOPES, (process, channel.category, channel.era), strict=True))
                alike.setdefault(rate_factors(entry.rate, place), []).append(process)
            for factors, names in alike.items():
                channels.setdefault((parameter, factors, tuple(names)), []).append(channel.name)
        return (Rate(parameter, *factors, names, where) for (parameter, factors, names), where in channels.items())

    def _is_simulated(self, process: str, channel: Channel) -> bool:
        """Any other process has only the uncertainties that name it."""
        ready = region_of(self.config.regions, channel.category).histograms_in(channel.era)
        return process not in self.config.processes_from_data and process not in ready

    def _floating(self) -> Iterator[Floating]:
        entries = {
            f"mu_{name}": Normalisation.model_construct(processes=[name])
            for name, process in self.config.processes.items()
            if process.floating
        }
        entries |= {f"mu_{name}": each for name, each in self.config.normalisations.items()}
        for parameter, entry, channel, processes in self._in_channels(entries):
            yield Floating(parameter, processes, [channel.name], entry.bounds)


def _sides(name: str, entry: Uncertainty, sums: Histograms) -> tuple[NDArray, Iterable[NDArray]] | None:
    """The changes up and down, and their noise; None if no event of the channel varies."""
    if entry.combination and f"{name}:1" in sums.change:
        members = [f"{name}:{number}" for number in range(1, len(entry.members) + 1)]
        change, noise = (np.array([each[member] for member in members]) for each in (sums.change, sums.noise))
        return combined(entry.combination, change, noise)
    up, down = f"{name}:up", f"{name}:down"
    if down in sums.change:
        return np.array([sums.change[up], sums.change[down]]), [sums.noise[up], sums.noise[down]]
    if up in sums.change:  # mirrored: the two sides are one measurement, as good as two of twice the noise
        return np.array([sums.change[up], -sums.change[up]]), [2 * sums.noise[up]] * 2
    return None


def _treated(change: NDArray, yields: NDArray, entry: Uncertainty) -> NDArray:
    if entry.shape_only:
        totals, nominal = (yields + change).sum(axis=2, keepdims=True), yields.sum(axis=1, keepdims=True)
        scale = np.divide(nominal, totals, out=np.ones_like(totals), where=nominal * totals > 0)
        change = np.where(nominal * totals > 0, change * scale + yields * (scale - 1), 0.0)
    if entry.symmetrise:
        change = (change - change[::-1]) / 2
    return change
