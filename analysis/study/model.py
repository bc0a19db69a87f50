"""The configured likelihood: from the histograms of all channels to a workspace."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from analysis.binning.bins import Bins
from analysis.binning.merging import BinSums, effective_events, is_starved
from analysis.config import Analysis
from analysis.config.checks import named_channels
from analysis.errors import AnalysisError, suggestion
from analysis.inference import BuiltWorkspace, ChannelTemplates, build_workspace
from analysis.study.blinding import visible_bins
from analysis.study.histograms import Array, Histograms
from analysis.study.scored import Channel
from analysis.study.uncertainties import Nuisances


@dataclass(frozen=True)
class Filled:
    """The final bins of one channel, and their sums of weights."""

    histograms: Histograms
    bins: Bins


class Search:
    def __init__(self, config: Analysis, channels: Sequence[Channel]) -> None:
        self.config, self.channels = config, channels
        self.processes = list(config.processes)
        self.is_signal = np.array([process.signal for process in config.processes.values()])
        self.signals: list[int] = np.flatnonzero(self.is_signal).tolist()
        self.strengths = [self.signals]
        categories = {channel.category for channel in channels}
        for key, name in named_channels(config):
            if name not in categories:
                hint = suggestion(name, categories)
                raise AnalysisError(f"{config.where(*key)}: the selection puts no event into {name!r}{hint}")
        self.nuisances = Nuisances(config, channels)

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
        if not is_starved(total, variance):
            return None
        worst = self.processes[(histograms.variances.sum(1) * ~self.is_signal).argmax()]
        return (
            f"The background of channel {channel.name!r} rests on {effective_events(total, variance):.2g} effective "
            f"simulated events, mostly for the heavy weights of {worst!r}. So it is one bin, known to "
            f"{np.sqrt(variance) / total:.0%}, and the limit is only that good: cut those events or simulate more."
        )

    def shown_data(self, channels: Sequence[Histograms], unblind: bool) -> list[list[float | None] | None]:
        """Each channel's collision data as they may be stored and shown: None for a blinded bin, or without data."""
        if not any(source.dataset.data for source in self.config.sources.values()):
            return [None] * len(channels)
        visible = visible_bins(channels, self.is_signal, self.config.fit.blind_above)
        return [
            [
                count if unblind or is_visible else None
                for count, is_visible in zip(sums.data.tolist(), shown, strict=True)
            ]
            for sums, shown in zip(channels, visible, strict=True)
        ]

    def workspace(self, filled: Mapping[Channel, Filled], unblind: bool = False) -> BuiltWorkspace:
        return build_workspace(
            [self._templates(channel, each, unblind) for channel, each in filled.items()],
            self.processes,
            signals=[name for name, process in self.config.processes.items() if process.signal],
            rates=self.nuisances.rates,
            floating=self.nuisances.floating,
            mc_statistics=self.config.fit.mc_statistics,
            smooth_shapes=self.config.fit.smooth_shapes,
            prune=self.config.fit.prune,
        )

    def _templates(self, channel: Channel, filled: Filled, unblind: bool) -> ChannelTemplates:
        sums = filled.histograms
        shapes = self.nuisances.shapes_in(channel, sums)
        variances = sums.variances
        if self.config.fit.model_variances:
            variances = filled.bins.mc_variances(sums.yields, variances, self.signals)
        data = sums.data if unblind else None
        return ChannelTemplates(channel.name, sums.yields, variances, shapes, filled.bins.centres, data)
