"""Fit the bins of every channel on a sample, and fill them."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.binning.base import Binning
from analysis.binning.bins import Bins
from analysis.binning.merging import guard_channels
from analysis.binning.partition import Partition, guarded
from analysis.binning.registry import make_binning
from analysis.binning.sample import ScoredEvents, leading_columns
from analysis.errors import AnalysisError
from analysis.events.variations import SIDES
from analysis.study.filling import fill_together
from analysis.study.histograms import Histograms
from analysis.study.model import Filled, Search
from analysis.study.scored import Batch, Channel, ChannelBatches, Scored

Arrays = tuple[NDArray[np.float32], NDArray[np.intp], NDArray[np.float64]]


def as_arrays(parts: Iterable[Scored]) -> Arrays:
    """The scores, processes and weights of all these events."""
    events = Scored.joined(list(parts))
    return events.scores, events.process, events.weight


def nominal_arrays(batches: Iterable[Batch]) -> Arrays:
    return as_arrays(batch.nominal for batch in batches)


def signal_columns(sample: ChannelBatches, is_signal: NDArray[np.bool_]) -> list[int]:
    """The score columns in which a signal ranks highest. Measured, as another network has its own order."""
    sums, totals = np.zeros((1, len(is_signal))), np.zeros(len(is_signal))
    for events in (batch.nominal for batches in sample.values() for batch in batches):
        size = np.abs(events.weight)
        totals = totals + np.bincount(events.process, size, len(is_signal))
        sums = sums + np.array([np.bincount(events.process, size * s, len(is_signal)) for s in events.scores.T])
    return leading_columns(sums, totals, is_signal)


def _varied_arrays(batches: Sequence[Batch], name: str, affected: NDArray[np.bool_]) -> Arrays:
    parts = []
    for batch in batches:
        nominal = batch.nominal
        if varied := batch.varied.get(name):
            nominal = replace(nominal, weight=np.where(affected[nominal.process], varied.weight, nominal.weight))
            parts.append(varied.moved.take(np.flatnonzero(affected[varied.moved.process])))
        parts.append(nominal.take(np.flatnonzero(nominal.weight)))
    return as_arrays(parts)


@contextlib.contextmanager
def _naming(model: Search, channel: Channel) -> Iterator[None]:
    try:
        yield
    except AnalysisError as error:
        raise AnalysisError(f"{model.config.path}: channel {channel.name!r}: {error}") from error


def fit_bins(
    model: Search,
    sample: ChannelBatches,
    method: str | type[Binning],
    ks: Sequence[int],
    signal_scores: Sequence[int],
    seed: int = 0,
) -> dict[int, dict[Channel, Bins]]:
    """For each k the bins of each channel. A channel with fewer than k events is asked for that many.

    `seed` is added to the configured one.
    """
    proposed: dict[int, list[Partition]] = {k: [] for k in ks}
    for channel, batches in sample.items():
        with _naming(model, channel):
            events = ScoredEvents.checked(*nominal_arrays(batches), model.signals)
        # One at a time, and only if the method asks: each is a copy of the sample.
        variations: Any = (
            [_varied_arrays(batches, f"{name}:{side}", affected) for side in SIDES]
            for name, uncertainty in model.shapes.items()
            if (affected := model.affected(uncertainty, channel)).any()
        )
        possible = {k: min(k, len(events.process)) for k in ks}
        estimator = make_binning(
            method,
            signal_scores=list(signal_scores),
            random_state=model.config.binning.seed + seed,
            **model.binning_options(channel),
        )
        with _naming(model, channel):
            found = estimator.partitions(sorted(set(possible.values())), events, variations)
        for k in ks:
            proposed[k].append(found[possible[k]])
    return {k: dict(zip(sample, guarded(partitions), strict=True)) for k, partitions in proposed.items()}


def fill(
    model: Search, bins: Mapping[Channel, Bins], stream: Iterable[Mapping[Channel, Batch]]
) -> dict[Channel, Histograms]:
    return fill_together(model, [bins], stream)[0]


def guard_again(
    model: Search, bins: Mapping[Channel, Bins], histograms: Mapping[Channel, Histograms]
) -> dict[Channel, Filled]:
    """The bins and their sums, once the guard has seen these sums: other events than fitted the bins may starve one."""
    sums = {channel: model.bin_sums(Filled(histograms[channel], each)) for channel, each in bins.items()}
    for channel, each in sums.items():
        if (total := each.background.sum()) <= 0:
            with _naming(model, channel):
                raise AnalysisError(f"the total background is {total:.4g}; bins need a positive one")
    mappings = zip(bins, guard_channels(list(sums.values())), strict=True)
    return {c: Filled(histograms[c].merged(mapping), bins[c].merged(mapping)) for c, mapping in mappings}
