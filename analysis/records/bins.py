"""The bins, and what fills them."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator

from analysis.binning.bins import Bins
from analysis.binning.fixed_bins import FixedBins
from analysis.config.regions import Channel
from analysis.records.base import Record
from analysis.records.regions import RegionFields


@dataclass(frozen=True)
class ChannelBins(RegionFields):
    """`bins` is None unless they are learned."""

    era: str
    category: str
    bins: Annotated[Bins, PlainValidator(Bins.from_dict), PlainSerializer(Bins.to_dict)] | None

    @property
    def any_bins(self) -> Bins | FixedBins:
        """The learned bins, or else the fixed ones."""
        return self.bins or FixedBins(tuple(self.edges or ()), self.overflow)


@dataclass(frozen=True)
class FittedBins(Record):
    """bins.json. `n_bins` and `n_merged`, the bins that the guard removed, are sums over the channels."""

    method: str
    k: int
    n_bins: int
    n_merged: int
    classes: list[str]
    channels: dict[str, ChannelBins]

    def by_channel(self) -> dict[Channel, Bins | FixedBins]:
        """Return the bins of each channel, learned or fixed."""
        return {Channel(channel.era, channel.category): channel.any_bins for channel in self.channels.values()}
