"""The configured likelihood: from the histograms of all channels to a workspace."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.binning.bins import Bins
from analysis.binning.merging import BinSums, effective_events, is_starved
from analysis.config import Analysis
from analysis.config.statistics import RateChange
from analysis.errors import AnalysisError, suggestion
from analysis.events.variations import SIDES, shape_uncertainties
from analysis.inference import BuiltWorkspace, ChannelTemplates, Rate, Shape, build_workspace
from analysis.study.blinding import visible_bins
from analysis.study.histograms import Array, Histograms
from analysis.study.scored import Channel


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
        self.shapes = shape_uncertainties(config)
        categories = {channel.category for channel in channels}
        for name, uncertainty in config.uncertainties.items():
            for unknown in sorted(set(uncertainty.channels or ()) - categories):
                raise AnalysisError(
                    f"{config.where('uncertainties', name, 'channels')}: the selection puts no event into "
                    f"{unknown!r}{suggestion(unknown, categories)}"
                )
        self.rates = self._rates()

    def affected(self, uncertainty: Any, channel: Channel) -> NDArray[np.bool_]:
        """The processes that an uncertainty changes in this channel."""
        applies = channel.era in (uncertainty.eras or [channel.era])
        applies &= channel.category in (uncertainty.channels or [channel.category])
        return np.array([applies and name in (uncertainty.processes or [name]) for name in self.processes])

    def _rates(self) -> list[Rate]:
        rates = [
            Rate(f"norm_{name}", 1 / (1 + process.norm_uncertainty), 1 + process.norm_uncertainty, [name])
            for name, process in self.config.processes.items()
            if process.norm_uncertainty
        ]
        for name, uncertainty in self.config.uncertainties.items():
            if (rate := uncertainty.rate) is not None:
                down, up = (1 + rate.down, 1 + rate.up) if isinstance(rate, RateChange) else (1 / (1 + rate), 1 + rate)
                channels = [channel.name for channel in self.channels if self.affected(uncertainty, channel).any()]
                rates.append(Rate(name, down, up, uncertainty.processes or self.processes, channels))
        return rates

    def binning_options(self, channel: Channel) -> dict[str, Any]:
        """What a binning method may want to know about the fit."""
        shared = [
            [np.log(rate.up / rate.down) / 2 * (name in rate.processes) for name in self.processes]
            for rate in self.rates
            if rate.channels is not None and channel.name in rate.channels
        ]
        return {
            "signal": self.signals,
            "norm_uncertainty": [np.inf if p.floating else p.norm_uncertainty for p in self.config.processes.values()],
            "shared_uncertainty": np.array(shared) if shared else None,
            "mc_statistics": self.config.fit.mc_statistics,
        }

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
            np.where(shown | unblind, sums.data, None).tolist() for sums, shown in zip(channels, visible, strict=True)
        ]  # type: ignore[call-overload]

    def workspace(self, filled: Mapping[Channel, Filled], unblind: bool = False) -> BuiltWorkspace:
        return build_workspace(
            [self._templates(channel, each, unblind) for channel, each in filled.items()],
            self.processes,
            signals=[name for name, process in self.config.processes.items() if process.signal],
            rates=self.rates,
            floating=[name for name, process in self.config.processes.items() if process.floating],
            mc_statistics=self.config.fit.mc_statistics,
            smooth_shapes=self.config.fit.smooth_shapes,
        )

    def _templates(self, channel: Channel, filled: Filled, unblind: bool) -> ChannelTemplates:
        sums, shapes = filled.histograms, {}
        for name, uncertainty in self.shapes.items():
            affected, sides = self.affected(uncertainty, channel)[:, None], [f"{name}:{side}" for side in SIDES]
            if affected.any() and sides[0] in sums.change:
                varied = [sums.yields + affected * sums.change[side] for side in sides]
                shapes[name] = Shape(*varied, *(affected * sums.noise[side] for side in sides))
        variances = sums.variances
        if self.config.fit.model_variances:
            variances = filled.bins.mc_variances(sums.yields, variances, self.signals)
        data = sums.data if unblind else None
        return ChannelTemplates(channel.name, sums.yields, variances, shapes, filled.bins.centres, data)
