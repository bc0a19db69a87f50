"""From the uncertainties and the free factors of an analysis to what a workspace is built from."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from analysis.config import Analysis
from analysis.config.parameters import Normalisation, NuisanceEdit, Scoped
from analysis.config.regions import Channel, region_of
from analysis.config.statistics import Abcd
from analysis.errors import AnalysisError, suggestion
from analysis.inference.models.templates import Floating, Rate, Shape
from analysis.systematics.base import Place, RateSystematic, ShapeSystematic
from analysis.systematics.components import (
    Components,
    InChannel,
    component_sides,
    member_changes,
    members_in,
    principal_components,
)
from analysis.systematics.naming import Parameter, parameter_in
from analysis.systematics.reading import shape_systematics, systematics_of
from analysis.systematics.sides import (
    Sides,
    VariedSums,
    edited_factors,
    edited_sides,
    measured_sides,
    symmetrised,
    without_rate,
)
from analysis.systematics.subtraction import subtracted_rates
from analysis.systematics.weight_lists import WeightList

# A set of this many members, which all lie this far from the nominal yield and close to each other, lacks a factor.
FEWEST_TO_JUDGE = 10
LARGEST_OFFSET = 0.2
OFFSET_OVER_SPREAD = 5.0

Rows = NDArray[np.bool_]


class Nuisances:
    """The nuisance parameters of an analysis in some channels.

    Args:
        config: The analysis.
        channels: Those that its selection has filled.
        edits: The entries of the section `nuisances` that apply.

    Attributes:
        rates: The uncertainties of normalisations.
        floating: The free factors.
        shapes: The uncertainties that have templates, by name.
    """

    def __init__(self, config: Analysis, channels: Sequence[Channel], edits: Mapping[str, NuisanceEdit]) -> None:
        self.config = config
        self.channels = channels
        self.edits = edits
        self.processes = list(config.processes)
        self._known: dict[tuple[str, Channel], dict[Parameter, Rows]] = {}
        self._owners: dict[str, str] = {}
        self.shapes = shape_systematics(config)
        self.rates = self._rates()
        self.floating = list(self._floating())
        if edits:
            self._check_edits()

    def shapes_in(
        self, channel: Channel, sums: VariedSums, components: Components | None = None, process: int | None = None
    ) -> dict[str, Shape]:
        """Return the templates of each shape parameter in one channel.

        Args:
            channel: The channel.
            sums: Its sums of weights.
            components: From `components_of`. In a list of weights that has none, each member counts as one.
            process: If the rows of `sums` are the terms of a polynomial, the row of its process.
        """
        totals: dict[str, Sides] = {}
        for name, sides in self._sides_in(channel, sums, components or {}, process):
            if name in totals:  # an edit has made two uncertainties one
                sides = Sides(totals[name].change + sides.change, totals[name].noise + sides.noise)
            totals[name] = sides
        return {name: Shape(*(sums.yields + sides.change), *sides.noise) for name, sides in totals.items()}

    def components_of(self, sums: Mapping[Channel, VariedSums]) -> dict[str, list[list[float]]]:
        """Return the principal components of each list of weights, as these channels see it together."""
        is_signal = np.array([process.signal for process in self.config.processes.values()])
        components = {}
        for weights in self.shapes.values():
            if not isinstance(weights, WeightList):
                continue
            self._require_centred(weights, sums)
            if not weights.bin_by_bin:
                for origin, channels in self._deviations(weights, sums).items():
                    components[origin] = principal_components(channels, is_signal).tolist()
        return components

    def rate_changes(self, channel: Channel) -> dict[str, NDArray]:
        """Return each rate parameter's relative change of each process at one sigma; infinite for a free factor."""
        changes: dict[str, NDArray] = {}
        free = [factor for factor in self.floating if not factor.bin]  # the first bin's factor stands for all bins'
        factors: list[Rate | Floating] = [*self.rates, *free]
        for factor in factors:
            if factor.applies_in(channel.name):
                size = np.log(factor.up / factor.down) / 2 if isinstance(factor, Rate) else np.inf
                change = changes.setdefault(factor.name, np.zeros(len(self.processes)))
                change[np.isin(self.processes, factor.processes)] += size
        return changes

    def _sides_in(
        self, channel: Channel, sums: VariedSums, components: Components, process: int | None
    ) -> Iterator[tuple[str, Sides]]:
        for systematic in self.shapes.values():
            for parameter, rows in self._parameters(systematic.name, systematic, channel).items():
                if process is not None:
                    rows = rows[[process]]
                for number, sides in enumerate(self._sides(systematic, parameter, sums, components), 1):
                    for pattern in parameter.edits:
                        sides = edited_sides(sides, sums.yields, self.edits[pattern])
                    if not rows.all():
                        sides = Sides(rows[:, None] * sides.change, rows[:, None] * sides.noise)
                    yield (parameter.name if number == 1 else f"{parameter.name}_{number}"), sides
        if self.config.processes_from_data and process is None:
            rates = [rate for rate in self.rates if rate.applies_in(channel.name)]
            yield from subtracted_rates(rates, self.processes, sums).items()

    def _sides(
        self, systematic: ShapeSystematic, parameter: Parameter, sums: VariedSums, components: Components
    ) -> list[Sides]:
        """Those of each of its components; an uncertainty that is no list has one."""
        if isinstance(systematic, WeightList):
            if (members := members_in(systematic, sums)) is None:
                return []
            if systematic.bin_by_bin:
                found = [Sides(*map(np.array, systematic.extremes(*members)))]
            else:
                vectors = np.array(components.get(parameter.origin, np.eye(systematic.size)))
                found = component_sides(systematic, members, vectors, sums)
        else:
            if (sides := measured_sides(systematic.name, sums, self.config.fit.factorise_shapes)) is None:
                return []
            found = [Sides(without_rate(sides.change, sums.yields), sides.noise) if systematic.shape_only else sides]
        return [symmetrised(sides) for sides in found] if systematic.symmetrise else found

    def _deviations(self, weights: WeightList, sums: Mapping[Channel, VariedSums]) -> dict[str, list[InChannel]]:
        by_origin: dict[str, list[InChannel]] = {}
        for channel, channel_sums in sums.items():
            if (members := members_in(weights, channel_sums)) is not None:
                for parameter, rows in self._parameters(weights.name, weights, channel).items():
                    deviations = rows[:, None] * members.deviations
                    by_origin.setdefault(parameter.origin, []).append(InChannel(channel_sums, deviations))
        return by_origin

    def _require_centred(self, weights: WeightList, sums: Mapping[Channel, VariedSums]) -> None:
        """Members that share a factor, as those of a set whose central member is not 1, give a wrong uncertainty."""
        if weights.shape_only or not weights.scatters_around_nominal or weights.size < FEWEST_TO_JUDGE:
            return
        changes, nominal = np.zeros((weights.size, len(self.processes))), np.zeros(len(self.processes))
        for channel, channel_sums in sums.items():
            if (members := member_changes(weights, channel_sums)) is not None:
                for rows in self._parameters(weights.name, weights, channel).values():
                    changes += rows * members.deviations.sum(axis=2)
                    nominal += rows * np.abs(channel_sums.yields).sum(axis=1)
        offsets = np.median(changes, axis=0)
        is_off = np.abs(offsets) > np.maximum(LARGEST_OFFSET * nominal, OFFSET_OVER_SPREAD * changes.std(axis=0))
        for row in np.flatnonzero(is_off & (nominal > 0)):
            raise AnalysisError(
                f"{self.config.where('uncertainties', weights.name)}: all members scale {self.processes[row]!r} by "
                f"about {1 + offsets[row] / nominal[row]:.2g}; divide them by the central one, as in 'w[1:101] / w[0]'"
            )

    def _parameters(self, name: str, entry: Scoped, channel: Channel) -> dict[Parameter, Rows]:
        """The parameters that an entry has in a channel, each with its processes."""
        if (name, channel) not in self._known:
            parameters: dict[Parameter, Rows] = {}
            for row, process in enumerate(self.processes):
                place = Place(process, channel.category, channel.era)
                if self._covers(entry, place):
                    parameter = parameter_in(place, name, entry, self.edits)
                    self._claim(parameter.origin, name)
                    parameters.setdefault(parameter, np.zeros(len(self.processes), bool))[row] = True
            self._known[name, channel] = parameters
        return {parameter: rows for parameter, rows in self._known[name, channel].items() if not parameter.is_dropped}

    def _covers(self, entry: Scoped, place: Place) -> bool:
        """The templates of a background from data also change with the simulation that is subtracted from it."""
        processes = [place.process]
        if isinstance(entry, ShapeSystematic):
            processes += self.config.processes_from_data.get(place.process, [])
        return any(entry.covers(process, place.category, place.era) for process in processes)

    def _claim(self, parameter: str, entry: str) -> None:
        owner = self._owners.setdefault(parameter, entry)
        if owner != entry:
            raise AnalysisError(
                f"{self.config.path}: {owner!r} and {entry!r} both give a parameter {parameter!r}; rename one"
            )

    def _places(self, name: str, entry: Scoped) -> Iterator[tuple[Parameter, Channel, list[str]]]:
        """Each parameter of an entry in each channel, with its processes."""
        for channel in self.channels:
            for parameter, rows in self._parameters(name, entry, channel).items():
                yield parameter, channel, [self.processes[row] for row in np.flatnonzero(rows)]

    def _rates(self) -> list[Rate]:
        rates = []
        for systematic in systematics_of(self.config):
            if isinstance(systematic, RateSystematic):
                rates += self._rates_of(systematic)
        return rates

    def _rates_of(self, systematic: RateSystematic) -> list[Rate]:
        """One `Rate` for all channels in which the same processes have the same factors."""
        channels: dict[tuple[str, tuple[float, float], tuple[str, ...]], list[str]] = {}
        for parameter, channel, processes in self._places(systematic.name, systematic):
            by_factors: dict[tuple[float, float], list[str]] = {}
            for process in self._simulated_or_named(processes, systematic, channel):
                factors = systematic.factors(Place(process, channel.category, channel.era))
                for pattern in parameter.edits:
                    factors = edited_factors(*factors, self.edits[pattern])
                by_factors.setdefault(factors, []).append(process)
            for factors, alike in by_factors.items():
                channels.setdefault((parameter.name, factors, tuple(alike)), []).append(channel.name)
        return [Rate(name, *factors, processes, where) for (name, factors, processes), where in channels.items()]

    def _simulated_or_named(self, processes: Iterable[str], entry: Scoped, channel: Channel) -> list[str]:
        """A process from data or from a ready histogram has only the uncertainties that name it."""
        ready = region_of(self.config.regions, channel.category).histograms_in(channel.era)
        named = {mention.name for mention in entry.mentions() if mention.scope == "processes"}
        by_abcd = [name for name, process in self.config.processes.items() if _is_by_abcd(process.abcd, channel)]
        left_out = {*self.config.processes_from_data, *ready, *by_abcd} - named
        return [process for process in processes if process not in left_out]

    def _floating(self) -> Iterator[Floating]:
        entries = {}
        for name, process in self.config.processes.items():
            if process.floating:
                entries[name] = Normalisation(processes=[name])
        for name, entry in (entries | self.config.normalisations).items():
            for parameter, channel, processes in self._places(f"mu_{name}", entry):
                if not entry.per_bin:
                    yield Floating(parameter.name, processes, [channel.name], entry.bounds)
                    continue
                for number in range(region_of(self.config.regions, channel.category).n_fixed_bins):
                    yield Floating(f"{parameter.name}_bin{number}", processes, [channel.name], entry.bounds, number)

    def _check_edits(self) -> None:
        """An edit that changes nothing is a typing mistake."""
        for systematic in self.shapes.values():
            for channel in self.channels:
                self._parameters(systematic.name, systematic, channel)
        parameters = [parameter for in_channel in self._known.values() for parameter in in_channel]
        used = {pattern for parameter in parameters for pattern in parameter.edits}
        names = sorted({parameter.name for parameter in parameters})
        categories = sorted({channel.category for channel in self.channels})
        for pattern, edit in self.edits.items():
            where = self.config.where("nuisances", pattern)
            for name in set(edit.channels or ()) - set(categories):
                raise AnalysisError(f"{where}: the selection puts no event into {name!r}{suggestion(name, categories)}")
            if pattern not in used:
                hint = suggestion(pattern, names) or f"; there are {', '.join(names) or 'none'}"
                raise AnalysisError(f"{where}: no uncertainty or free factor matches this{hint}")


def _is_by_abcd(abcd: Abcd | None, channel: Channel) -> bool:
    return abcd is not None and channel.category in abcd.channels
