"""The configured likelihood: from the histograms of all channels to a workspace."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from analysis.binning.bins import Bins
from analysis.binning.fixed_bins import FixedBins
from analysis.binning.merging import MIN_EFFECTIVE_EVENTS, BinSums, effective_events, is_starved
from analysis.config import Analysis
from analysis.config.regions import INCLUSIVE, Region, region_of
from analysis.errors import AnalysisError, suggestion
from analysis.inference import BuiltWorkspace, ChannelTemplates, build_workspace
from analysis.inference.models.templates import Floating, Rate
from analysis.steps.likelihood.histograms import Array, Histograms
from analysis.steps.scoring.batches import Channel
from analysis.systematics import named_channels
from analysis.systematics.components import Components
from analysis.systematics.parameters import Nuisances
from analysis.systematics.subtraction import subtractions_in

AnyBins = Bins | FixedBins
Value = TypeVar("Value")
Parameter = TypeVar("Parameter", Rate, Floating)


@dataclass(frozen=True)
class Filled:
    """The final bins of one channel, and their sums of weights."""

    histograms: Histograms
    bins: AnyBins


class Search:
    """An analysis in the channels that its selection has filled."""

    def __init__(self, config: Analysis, channels: Sequence[Channel]) -> None:
        self.config, self.channels = config, channels
        self.processes = list(config.processes)
        self.is_signal = np.array([process.signal for process in config.processes.values()])
        self.signals: list[int] = np.flatnonzero(self.is_signal).tolist()
        named = [sorted(set(map(self.processes.index, each))) for each in config.strengths.values()]
        self.strengths = named or [self.signals]
        categories = {channel.category for channel in channels}
        for key, name in named_channels(config):
            if name not in categories:
                hint = suggestion(name, categories)
                raise AnalysisError(f"{config.where(*key)}: the selection puts no event into {name!r}{hint}")
        if INCLUSIVE in config.regions and not categories & {INCLUSIVE, ""}:
            where, names = config.where("regions", INCLUSIVE), ", ".join(sorted(categories))
            raise AnalysisError(f"{where}: this name is for a selection without channels, and it has {names}")
        if not self.fitted(dict.fromkeys(channels)):
            raise AnalysisError(f"{config.where('regions')}: all are validation regions, which leaves nothing to fit")
        self.unedited_nuisances = Nuisances(config, channels, edits={})  # the bins are chosen for these

    @cached_property
    def nuisances(self) -> Nuisances:
        """The nuisance parameters of the fit, after the edits of the section `nuisances`."""
        edits = self.config.nuisances
        return Nuisances(self.config, self.channels, edits) if edits else self.unedited_nuisances

    def components(self, histograms: Mapping[Channel, Histograms]) -> dict[str, list[list[float]]]:
        """Return the principal components of each list of weights. Validation regions have no say in the fit's."""
        fitted = self.fitted(histograms)
        components = self.nuisances.components_of(fitted)
        if len(fitted) < len(histograms):
            return self.nuisances.components_of(histograms) | components
        return components

    def region(self, channel: Channel) -> Region:
        return region_of(self.config.regions, channel.category)

    def fitted(self, by_channel: Mapping[Channel, Value]) -> dict[Channel, Value]:
        """The same without the validation regions."""
        return {channel: each for channel, each in by_channel.items() if not self.region(channel).validation}

    def binned_together(self, channels: Iterable[Channel]) -> list[list[Channel]]:
        """The channels of the fit, and then each validation region alone: it has no say in the others' bins."""
        every = dict.fromkeys(channels)
        fitted = self.fitted(every)
        return [list(fitted), *([channel] for channel in every if channel not in fitted)]

    @property
    def has_data(self) -> bool:
        return any(source.entry.data for source in self.config.all_datasets.values())

    def background(self, histograms: Histograms) -> tuple[Array, Array]:
        """The total background of each bin, and its variance."""
        return histograms.yields[~self.is_signal].sum(0), histograms.variances[~self.is_signal].sum(0)

    def bin_sums(self, filled: Filled) -> BinSums:
        """What the guard looks at."""
        sums = filled.histograms
        signal = sums.yields[self.is_signal].sum(0), sums.variances[self.is_signal].sum(0)
        return BinSums(*signal, *self.background(sums), filled.bins.centres)

    def scarcity_warning(self, channel: Channel, histograms: Histograms) -> str | None:
        """The guard cannot help a channel in which a few heavy events outweigh all others."""
        total, variance = (sums.sum() for sums in self.background(histograms))
        if self.region(channel).edges or not is_starved(total, variance):
            return None
        worst = self.processes[(histograms.variances.sum(1) * ~self.is_signal).argmax()]
        return (
            f"The background of channel {channel.name!r} rests on {effective_events(total, variance):.2g} effective "
            f"simulated events, mostly for the heavy weights of {worst!r}. So it is one bin, known to "
            f"{np.sqrt(variance) / total:.0%}, and the limit is only that good: cut those events or simulate more."
        )

    def workspace(self, filled: Mapping[Channel, Filled], unblind: bool = False) -> BuiltWorkspace:
        """That of the fit, with the collision data or else with background-only Asimov data."""
        return self.workspace_of(self.fitted(filled), observed=filled if unblind else ())

    def workspace_of(
        self, filled: Mapping[Channel, Filled], observed: Collection[Channel], separately: bool = False
    ) -> BuiltWorkspace:
        """That of any channels, with the collision data in those that are `observed`; `separately` has `strengths`."""
        strengths = {process: name for name, each in self.config.strengths.items() for process in each}
        components = self.components({channel: entry.histograms for channel, entry in filled.items()})
        channels = [self.templates(channel, filled[channel], channel in observed, components) for channel in filled]
        return build_workspace(
            channels,
            self.processes,
            signals=[name for name, process in self.config.processes.items() if process.signal],
            rates=_within(self.nuisances.rates, filled),
            floating=_within(self.nuisances.floating, filled),
            mc_statistics=self.config.fit.mc_statistics,
            smooth_shapes=self.config.fit.smooth_shapes,
            prune=self.config.fit.prune,
            strengths=strengths if separately else None,
        )

    def templates(self, channel: Channel, filled: Filled, unblind: bool, components: Components) -> ChannelTemplates:
        sums = filled.histograms
        shapes = self.nuisances.shapes_in(channel, sums, components)
        variances = sums.variances
        if self.config.fit.model_variances:
            variances = sums.expected_variances(filled.bins, self.signals)
        data = sums.data if unblind else None
        subtractions = subtractions_in(sums, self.config.processes_from_data, self.processes)
        return ChannelTemplates(channel.name, sums.yields, variances, shapes, filled.bins.centres, data, subtractions)


def require_background_events(config: Analysis, channel: Channel, count: int) -> None:
    """No merging can save a channel with next to no simulated background: its limit would be far too good."""
    if count < MIN_EFFECTIVE_EVENTS:
        raise AnalysisError(
            f"{config.path}: channel {channel.name!r} has {count} simulated background events, and a "
            f"fit needs {MIN_EFFECTIVE_EVENTS}; join it with another, loosen the selection or add simulation"
        )


def _within(parameters: Iterable[Parameter], channels: Iterable[Channel]) -> list[Parameter]:
    names = [channel.name for channel in channels]
    return [replace(each, channels=[name for name in each.channels or names if name in names]) for each in parameters]
