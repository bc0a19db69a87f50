"""What the best bins hold, as cuts on the features that a physicist can picture."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from analysis.config import Analysis
from analysis.records import Stored
from analysis.records.bins import FittedBins
from analysis.records.checks import BestBins, BestBinsRecord, Condition
from analysis.records.events import add_counts
from analysis.records.totals import YieldSummary
from analysis.steps.scoring.datasets import ScoredDatasets
from analysis.steps.scoring.tables import codes, draw_sample, sampling_fractions, score_matrix

CHANNELS, CONDITIONS, EVENTS = 3, 5, 100_000
TAIL = 0.05  # of the signal, lost at each end of a range
USEFUL = 0.8  # a cut must pass less than this share of the background that is left
OPEN_END = 1.15  # an end stays open unless closing it lowers the background by this factor
LEAST_EVENTS = 30


class _Events(NamedTuple):
    features: dict[str, NDArray]
    weight: NDArray

    def take(self, rows: NDArray) -> "_Events":
        return _Events({name: values[rows] for name, values in self.features.items()}, self.weight[rows])


def describe_best_bins(
    config: Analysis,
    fitted: FittedBins,
    totals: YieldSummary,
    events: ScoredDatasets,
    selected: Mapping[str, Sequence[Stored[pa.Table]]],
) -> BestBinsRecord:
    """For the most sensitive channels with learned bins. No collision is looked at.

    Args:
        config: Which processes are signals.
        fitted: The bins.
        totals: Their yields.
        events: The nominal scored events.
        selected: For the same chunks of the simulated datasets, the events with their features.
    """
    signals, described = [name for name, process in config.processes.items() if process.signal], []
    learned = [name for name, value in totals.sensitivity.items() if value > 0 and fitted.channels[name].bins]
    for name in learned[:CHANNELS]:
        channel = fitted.channels[name]
        yields = {key: np.array(each) for key, each in totals.channels[name].before.yields.items()}
        signal = np.sum([yields[each] for each in signals], axis=0)
        background = np.sum(list(yields.values()), axis=0) - signal
        purity = np.divide(signal, background, out=np.zeros(len(signal)), where=background > 0)
        # A peak and a dip would cancel, so the best bins are of the sign that holds more of the sensitivity.
        sign = 1 if np.abs(signal) @ purity >= 0 else -1
        order = np.argsort(-sign * purity, kind="stable")
        gathered = (signal * purity)[order].cumsum()
        best = order[: np.searchsorted(gathered, gathered[-1] / 2) + 1]

        table = _sample(events, selected, channel.era, channel.category)
        scores = score_matrix(table)
        in_best = np.isin(channel.bins.predict(events.view(scores) if events.view else scores), best)  # type: ignore[union-attr]
        features = {
            each.removeprefix("feature:"): table[each].to_numpy()
            for each in table.column_names
            if each.startswith("feature:")
        }
        sample, is_signal = _Events(features, table["weight"].to_numpy()), codes(table["process"], signals) >= 0
        conditions, passed = _conditions(sample.take(is_signal & in_best), sample.take(~is_signal))
        share = float(gathered[len(best) - 1] / sum(totals.sensitivity.values()))
        held = {process: float(values[best].sum()) for process, values in yields.items()}
        described.append(BestBins(name, best.tolist(), share, held, conditions, passed))
    return BestBinsRecord(described)


def _sample(
    events: ScoredDatasets, selected: Mapping[str, Sequence[Stored[pa.Table]]], era: str, category: str
) -> pa.Table:
    """A bounded number of one channel's events, with their scores and their features."""
    datasets = {name: events.datasets[name] for name in selected if events.datasets[name].era == era}
    counts = add_counts(each.counts or [] for each in datasets.values())
    own = {stratum: count for stratum, count in counts.items() if stratum[0] == category}
    fractions, parts = dict.fromkeys(counts, 0.0) | sampling_fractions(own, EVENTS), []
    for name, dataset in datasets.items():
        for chunk, stored in zip(dataset.chunks, selected[name], strict=True):
            scored, features = chunk.nominal.load(), stored.load()
            columns = {key: features[key] for key in features.column_names if key.startswith("feature:")}
            table = pa.table(dict(zip(scored.column_names, scored.columns, strict=True)) | columns)
            parts.append(draw_sample(table, fractions, "best bins"))
    return pa.concat_tables([part for part in parts if len(part)], promote_options="default")


def _conditions(signal: _Events, background: _Events) -> tuple[list[Condition], float]:
    """One cut after the other, each the best on what the last has left; and the share of the signal that they keep."""
    conditions: list[Condition] = []
    whole_signal, whole_background = signal.weight.sum(), background.weight.sum()
    while len(conditions) < CONDITIONS and min(len(signal.weight), len(background.weight)) >= LEAST_EVENTS:
        used, left = {each.feature for each in conditions}, background.weight.sum()
        candidates = [each for name in signal.features if name not in used for each in _range(name, signal, background)]
        best = min(candidates, key=lambda each: each.passed, default=None)
        if best is None or not 0 < best.passed < USEFUL * left:
            break
        conditions.append(Condition(best.feature, best.low, best.high, best.passed / whole_background))
        signal, background = (
            each.take(_within(each.features[best.feature], best.low, best.high)) for each in (signal, background)
        )
    return conditions, float(signal.weight.sum() / whole_signal) if conditions else 1.0


def _range(name: str, signal: _Events, background: _Events) -> Iterator[Condition]:
    """The range that holds most of the signal, with the background's yield in it; none if it is often absent."""
    values = signal.features[name]
    absent = np.isnan(values) | (values == 0 if name.endswith(("eta", "phi", "mass")) else False)
    if absent.mean() > TAIL:  # the zero of an absent object says nothing to a reader
        return
    known = ~np.isnan(values)
    ends = np.quantile(values[known], [TAIL, 1 - TAIL], weights=np.abs(signal.weight[known]), method="inverted_cdf")
    low, high = (float(f"{end:.3g}") if end != round(end) else float(end) for end in ends.tolist())
    closed, *half_open = (
        Condition(name, start, end, float(background.weight[_within(background.features[name], start, end)].sum()))
        for start, end in ((low, high), (low, None), (None, high))
    )
    simpler = min(half_open, key=lambda each: each.passed)
    yield simpler if simpler.passed <= OPEN_END * closed.passed and low != high else closed


def _within(values: NDArray, low: float | None, high: float | None) -> NDArray[np.bool_]:
    return (values >= (-np.inf if low is None else low)) & (values <= (np.inf if high is None else high))
