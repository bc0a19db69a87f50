"""The tables in which events travel between tasks, and bounded samples of them."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from analysis.events.random_numbers import uniform

Stratum = tuple[str, str]
"""A channel of the selection and a process."""


def codes(column: pa.ChunkedArray, names: Sequence[str]) -> NDArray[np.intp]:
    """The position in `names` of each entry of a dictionary column; -1 for any other text."""
    position = {name: index for index, name in enumerate(names)}
    parts = [
        np.array([position.get(name, -1) for name in chunk.dictionary.to_pylist()], np.intp)[chunk.indices.to_numpy()]
        for chunk in column.chunks
    ]
    return np.concatenate([np.empty(0, np.intp), *parts])


def matrix(table: pa.Table, columns: Sequence[str]) -> NDArray[np.float32]:
    values = np.empty((len(table), len(columns)), np.float32)
    for start in range(0, len(table), 8192):  # in blocks that stay in the cache while their columns are filled
        for index, column in enumerate(table.select(columns).slice(start, 8192).columns):
            values[start : start + 8192, index] = column.to_numpy()
    return values


def feature_matrix(selected: pa.Table, features: Sequence[str]) -> NDArray[np.float32]:
    return matrix(selected, [f"feature:{name}" for name in features])


def score_matrix(scored: pa.Table) -> NDArray[np.float32]:
    return matrix(scored, [name for name in scored.column_names if name.startswith("score_")])


def scored_table(selected: pa.Table, scores: NDArray[np.float32], classes: Sequence[str], scale: float) -> pa.Table:
    """Selected events with their scores and final weights."""
    columns = {name: selected[name] for name in ("event_id", "process", "channel")}
    if "variable" in selected.column_names:
        columns["variable"] = selected["variable"]
    columns["weight"] = scale * selected["event_weight"].to_numpy()
    return pa.table(columns | {f"score_{name}": column for name, column in zip(classes, scores.T, strict=True)})


def _strata(table: pa.Table) -> tuple[list[Stratum], NDArray[np.intp]]:
    channels, processes = (
        sorted({name for chunk in table[column].chunks for name in chunk.dictionary.to_pylist()})
        for column in ("channel", "process")
    )
    index = codes(table["channel"], channels) * len(processes) + codes(table["process"], processes)
    return [(channel, process) for channel in channels for process in processes], index


def count_events(table: pa.Table) -> Counter[Stratum]:
    strata, index = _strata(table)
    return +Counter(dict(zip(strata, np.bincount(index, minlength=len(strata)).tolist(), strict=True)))


def sampling_fractions(counts: Mapping[Stratum, int], max_events: int) -> dict[Stratum, float]:
    """Keep small groups whole, and cut the large ones to one common size, so that `max_events` remain."""
    fractions, budget = {}, float(max_events)
    for position, (stratum, count) in enumerate(sorted(counts.items(), key=lambda item: (item[1], item[0]))):
        kept = min(count, budget / (len(counts) - position))
        fractions[stratum] = kept / count
        budget -= kept
    return fractions if sum(counts.values()) > max_events else dict.fromkeys(counts, 1.0)


def draw_sample(table: pa.Table, fractions: Mapping[Stratum, float], purpose: str, scale: float = 1.0) -> pa.Table:
    """Keep each event with its group's probability, and divide its weights by that."""
    strata, index = _strata(table)
    fraction = np.array([fractions.get(stratum, 1.0) for stratum in strata])[index]
    kept = uniform(table["event_id"].to_numpy(), purpose) < fraction
    sample = table.filter(kept).replace_schema_metadata()
    for position, name in enumerate(sample.column_names):
        if name in ("weight", "event_weight"):
            sample = sample.set_column(position, name, pa.array(sample[name].to_numpy() * scale / fraction[kept]))
    return sample
