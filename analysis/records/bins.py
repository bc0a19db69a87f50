"""The bins, and what fills them."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator

from analysis.binning.bins import Bins
from analysis.records.base import Record
from analysis.study.scored import Channel


@dataclass(frozen=True)
class ChannelBins:
    era: str
    category: str
    bins: Annotated[Bins, PlainValidator(Bins.from_dict), PlainSerializer(Bins.to_dict)]


@dataclass(frozen=True)
class FittedBins(Record):
    """bins.json. `n_bins` and `n_merged`, the bins that the guard removed, are sums over the channels."""

    method: str
    k: int
    n_bins: int
    n_merged: int
    classes: list[str]
    channels: dict[str, ChannelBins]

    def by_channel(self) -> dict[Channel, Bins]:
        return {Channel(each.era, each.category): each.bins for each in self.channels.values()}
