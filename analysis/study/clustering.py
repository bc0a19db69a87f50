"""Fit the bins of every channel on a sample, and fill them."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.binning import Bins, guard, make_binning
from analysis.errors import AnalysisError
from analysis.events.plan import NOMINAL, SIDES
from analysis.study.histograms import Histograms
from analysis.study.model import Filled, Model
from analysis.study.scored import Batch, Channel, Scored

Sample = Mapping[Channel, Sequence[Batch]]
Arrays = tuple[NDArray[np.float32], NDArray[np.intp], NDArray[np.float64]]


def as_arrays(parts: Iterable[tuple[Scored, str]]) -> Arrays:
    """Scores, processes and the named weights of several passes, joined."""
    scores, process, weight = zip(
        *((each.scores, each.process, each.weights[name]) for each, name in parts), strict=True
    )
    return np.concatenate(scores), np.concatenate(process), np.concatenate(weight)


def nominal_arrays(batches: Iterable[Batch]) -> Arrays:
    return as_arrays((batch.nominal, NOMINAL) for batch in batches)


def batches_of(sample: Sample) -> Iterator[dict[Channel, Batch]]:
    return ({channel: batch} for channel, batches in sample.items() for batch in batches)


def signal_columns(sample: Sample, is_signal: NDArray[np.bool_]) -> list[int]:
    """The score columns in which a signal ranks highest. Measured, as another network has its own order."""
    sums, totals = np.zeros((1, len(is_signal))), np.zeros(len(is_signal))
    for events in (batch.nominal for batches in sample.values() for batch in batches):
        size = np.abs(events.weight)
        totals = totals + np.bincount(events.process, size, len(is_signal))
        sums = sums + np.array([np.bincount(events.process, size * s, len(is_signal)) for s in events.scores.T])
    means = np.divide(sums, totals, out=np.full(sums.shape, -np.inf), where=totals > 0)
    lead = means[:, is_signal].max(1) - means[:, ~is_signal].max(1)
    return np.flatnonzero(lead > 0).tolist() or [int(lead.argmax())]


def _varied_arrays(batches: Sequence[Batch], name: str, affected: NDArray[np.bool_]) -> Arrays:
    parts = []
    for batch in batches:
        nominal = batch.nominal
        for varied in batch.varied:
            if name in varied.weights:
                alone = replace(varied, weights={name: varied.weights[name]})
                parts.append((alone.take(affected[varied.process]), name))
                nominal = nominal.take(~affected[nominal.process])
        parts.append((nominal, NOMINAL))
    return as_arrays(parts)


@contextlib.contextmanager
def _naming(model: Model, channel: Channel) -> Iterator[None]:
    try:
        yield
    except AnalysisError as error:
        raise AnalysisError(f"{model.config.path}: channel {channel.name!r}: {error}") from error


def fit_bins(
    model: Model, sample: Sample, method: str, ks: Sequence[int], signal_scores: Sequence[int]
) -> dict[int, dict[Channel, Bins]]:
    """For each k the bins of each channel. A channel with fewer than k events is asked for that many."""
    fitted: dict[int, dict[Channel, Bins]] = {k: {} for k in ks}
    for channel, batches in sample.items():
        scores, process, weight = nominal_arrays(batches)
        # One at a time, and only if the method asks: each is a copy of the sample.
        variations: Any = (
            [_varied_arrays(batches, f"{name}:{side}", affected) for side in SIDES]
            for name, uncertainty in model.shapes.items()
            if (affected := model.affected(uncertainty, channel)).any()
        )
        possible = {k: min(k, len(process)) for k in ks}
        estimator = make_binning(method, signal_scores=list(signal_scores), **model.binning_options(channel))
        with _naming(model, channel):
            found = estimator.scan(sorted(set(possible.values())), scores, process, weight, variations=variations)
        for k in ks:
            fitted[k][channel] = found[possible[k]]
    return fitted


def fill(
    model: Model, bins: Mapping[Channel, Bins], stream: Iterable[Mapping[Channel, Batch]]
) -> dict[Channel, Histograms]:
    histograms = {channel: Histograms.empty(len(model.processes), each.n_bins) for channel, each in bins.items()}
    for batches in stream:
        for channel, batch in batches.items():
            histograms[channel].fill(batch, bins[channel].predict)
    return histograms


def fill_and_guard(
    model: Model, bins: Mapping[Channel, Bins], stream: Iterable[Mapping[Channel, Batch]]
) -> tuple[dict[Channel, Bins], dict[Channel, Filled]]:
    """For events other than those that fitted the bins: these may leave a bin starved."""
    guarded, filled = {}, {}
    for channel, histograms in fill(model, bins, stream).items():
        with _naming(model, channel):
            mapping = guard(*model.background(histograms), bins[channel].centres)
        guarded[channel] = bins[channel].merged(mapping)
        filled[channel] = Filled(histograms.merged(mapping), guarded[channel].centres)
    return guarded, filled
