"""What the best bins hold, as cuts on the features that a physicist can picture."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from analysis.config import Analysis
from analysis.records import Stored
from analysis.records.bins import ChannelBins, FittedBins
from analysis.records.checks import BestBins, BestBinsRecord, Condition
from analysis.records.events import add_counts
from analysis.records.totals import YieldSummary
from analysis.steps.likelihood.sensitivity import purity_by_bin, sensitivity_by_bin
from analysis.steps.scoring.datasets import ScoredDatasets
from analysis.steps.scoring.tables import (
    FEATURE_PREFIX,
    codes,
    draw_sample,
    feature_names,
    join_samples,
    sampling_fractions,
    score_matrix,
)

MOST_CHANNELS = 3
MOST_CONDITIONS = 5
MOST_EVENTS = 100_000  # in the sample of one channel
LEAST_EVENTS = 30  # of the signal and of the background, to choose another cut on
TAIL = 0.05  # of the signal, lost at each end of a range
USEFUL = 0.8  # a cut must pass less than this share of the background that is left
OPEN_END = 1.15  # an end stays open unless closing it lowers the background by this factor

SelectedChunks = Mapping[str, Sequence[Stored[pa.Table]]]


class _Cut(NamedTuple):
    """A range of a feature, and the background's yield in it. None leaves an end open."""

    feature: str
    low: float | None
    high: float | None
    background: float


class _Events(NamedTuple):
    """The values of each feature and the weights of some events."""

    features: dict[str, NDArray]
    weight: NDArray

    def take(self, rows: NDArray) -> "_Events":
        """Return the events in these rows."""
        features = {name: values[rows] for name, values in self.features.items()}
        return _Events(features, self.weight[rows])

    def passing(self, cut: _Cut) -> "_Events":
        """Return the events that pass a cut."""
        return self.take(_within(self.features[cut.feature], cut.low, cut.high))


def describe_best_bins(
    config: Analysis, fitted: FittedBins, totals: YieldSummary, events: ScoredDatasets, selected: SelectedChunks
) -> BestBinsRecord:
    """Return the best bins of the most sensitive channels with learned bins. No collision is looked at.

    Args:
        config: Which processes are signals.
        fitted: The bins.
        totals: Their yields.
        events: The nominal scored events.
        selected: For the same chunks of the simulated datasets, the events with their features.
    """
    signals = [name for name, process in config.processes.items() if process.signal]
    candidates = []  # the most sensitive comes first
    for name, sensitivity in totals.sensitivity.items():
        if sensitivity > 0 and fitted.channels[name].bins:
            candidates.append(name)

    described = []
    for name in candidates[:MOST_CHANNELS]:
        yields = {process: np.array(values) for process, values in totals.channels[name].before.yields.items()}
        best_bins, sensitivity = _best_bins(yields, signals)
        signal, background = _events_to_separate(fitted.channels[name], best_bins, signals, events, selected)
        conditions, signal_passed = _conditions(signal, background)
        share = sensitivity / sum(totals.sensitivity.values())
        best_yields = {process: float(values[best_bins].sum()) for process, values in yields.items()}
        described.append(BestBins(name, best_bins.tolist(), share, best_yields, conditions, signal_passed))
    return BestBinsRecord(described)


def _best_bins(yields: Mapping[str, NDArray], signals: Sequence[str]) -> tuple[NDArray[np.intp], float]:
    """Return the bins of highest S / B that hold half of a channel's sum of S^2 / B, and their part of that sum."""
    signal = np.sum([yields[process] for process in signals], axis=0)
    background = np.sum(list(yields.values()), axis=0) - signal
    purity = purity_by_bin(signal, background)
    sensitivity = sensitivity_by_bin(signal, background)
    # A peak and a dip would cancel, so the best bins are of the sign that holds more of the sensitivity.
    sign = 1 if np.sign(signal) @ sensitivity >= 0 else -1
    purest_first = np.argsort(-sign * purity, kind="stable")
    running_sum = sensitivity[purest_first].cumsum()
    best_bins = purest_first[: np.searchsorted(running_sum, running_sum[-1] / 2) + 1]
    return best_bins, float(running_sum[len(best_bins) - 1])


def _events_to_separate(
    channel: ChannelBins, best_bins: NDArray, signals: Sequence[str], events: ScoredDatasets, selected: SelectedChunks
) -> tuple[_Events, _Events]:
    """Return samples of a channel's signal in its best bins, and of all its background."""
    assert channel.bins
    table = _sample(events, selected, channel.era, channel.category)
    scores = score_matrix(table)
    if events.view:
        scores = events.view(scores)
    is_in_best_bins = np.isin(channel.bins.predict(scores), best_bins)
    is_signal = codes(table["process"], signals) >= 0
    features = {name: table[FEATURE_PREFIX + name].to_numpy() for name in feature_names(table)}
    sample = _Events(features, table["weight"].to_numpy())
    return sample.take(is_signal & is_in_best_bins), sample.take(~is_signal)


def _sample(events: ScoredDatasets, selected: SelectedChunks, era: str, category: str) -> pa.Table:
    """Return a bounded number of one channel's events, with their scores and their features."""
    datasets = {name: events.datasets[name] for name in selected if events.datasets[name].era == era}
    counts = add_counts(dataset.counts or [] for dataset in datasets.values())
    counts_in_category = {stratum: count for stratum, count in counts.items() if stratum[0] == category}
    fractions = dict.fromkeys(counts, 0.0) | sampling_fractions(counts_in_category, MOST_EVENTS)
    parts = []
    for name, dataset in datasets.items():
        for scored_chunk, selected_chunk in zip(dataset.chunks, selected[name], strict=True):
            table = _with_features(scored_chunk.nominal.load(), selected_chunk.load())
            parts.append(draw_sample(table, fractions, "best bins"))
    return join_samples(parts)


def _with_features(scored: pa.Table, selected: pa.Table) -> pa.Table:
    """Return the scored events with the features that the same events have in `selected`."""
    columns = dict(zip(scored.column_names, scored.columns, strict=True))
    for name in feature_names(selected):
        columns[FEATURE_PREFIX + name] = selected[FEATURE_PREFIX + name]
    return pa.table(columns)


def _conditions(signal: _Events, background: _Events) -> tuple[list[Condition], float]:
    """Return cuts, each the best on what those before it have left, and the share of the signal that passes all."""
    whole_signal = signal.weight.sum()
    whole_background = background.weight.sum()
    unused_features = list(signal.features)
    conditions: list[Condition] = []
    while len(conditions) < MOST_CONDITIONS and min(len(signal.weight), len(background.weight)) >= LEAST_EVENTS:
        cuts = []
        for feature in unused_features:
            if not _is_often_absent(feature, signal):
                cuts.append(_cut_on(feature, signal, background))
        best = min(cuts, key=lambda cut: cut.background, default=None)
        if best is None or not 0 < best.background < USEFUL * background.weight.sum():
            break
        conditions.append(Condition(best.feature, best.low, best.high, passed=best.background / whole_background))
        unused_features.remove(best.feature)
        signal = signal.passing(best)
        background = background.passing(best)

    if not conditions:
        return [], 1.0
    return conditions, float(signal.weight.sum() / whole_signal)


def _is_often_absent(feature: str, signal: _Events) -> bool:
    """Return whether much of the signal lacks the feature's object. Its zero would say nothing to a reader."""
    values = signal.features[feature]
    is_absent = np.isnan(values)
    if feature.endswith(("eta", "phi", "mass")):
        is_absent |= values == 0
    return bool(is_absent.mean() > TAIL)


def _cut_on(feature: str, signal: _Events, background: _Events) -> _Cut:
    """Return the range of a feature that holds most of the signal. An end stays open if closing it gains little."""
    values = signal.features[feature]
    is_known = ~np.isnan(values)
    weights = np.abs(signal.weight[is_known])
    ends = np.quantile(values[is_known], [TAIL, 1 - TAIL], weights=weights, method="inverted_cdf")
    low, high = map(_readable, ends.tolist())

    def cut_between(start: float | None, end: float | None) -> _Cut:
        passes = _within(background.features[feature], start, end)
        return _Cut(feature, start, end, float(background.weight[passes].sum()))

    closed = cut_between(low, high)
    half_open = min(cut_between(low, None), cut_between(None, high), key=lambda cut: cut.background)
    if half_open.background <= OPEN_END * closed.background and low != high:
        return half_open
    return closed


def _readable(value: float) -> float:
    """Return a whole number as it is, and any other rounded to three digits."""
    return float(value) if value == round(value) else float(f"{value:.3g}")


def _within(values: NDArray, low: float | None, high: float | None) -> NDArray[np.bool_]:
    """Return which values lie between the ends, both included. None leaves an end open."""
    lowest = -np.inf if low is None else low
    highest = np.inf if high is None else high
    return (values >= lowest) & (values <= highest)
