"""Lets the eras of a region share their bins, by fitting those on the events of all eras together."""

from collections.abc import Iterable

from analysis.steps.likelihood.search import Search
from analysis.steps.scoring.batches import Channel, ChannelBatches

Pools = dict[Channel, list[Channel]]
"""The channels that are to have the same bins, each group under its first channel."""


def pools_of_eras(search: Search, learned: Iterable[Channel]) -> Pools:
    """Return the channels of each region together, or without `binning.share_eras` each channel by itself."""
    if not search.config.binning.share_eras:
        return {channel: [channel] for channel in learned}
    by_region: dict[str, list[Channel]] = {}
    for channel in learned:
        by_region.setdefault(channel.category, []).append(channel)
    return {channels[0]: channels for channels in by_region.values()}


def pooled_events(sample: ChannelBatches, pools: Pools) -> ChannelBatches:
    """Return the sample with all events of a pool in its first channel. A channel that is in no pool stays."""
    pooled = dict(sample)
    for first, channels in pools.items():
        for channel in channels[1:]:
            pooled[first] = [*pooled[first], *pooled.pop(channel)]
    return pooled
