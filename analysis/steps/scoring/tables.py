"""The tables in which events travel between tasks, and bounded samples of them."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from analysis.events.random_numbers import uniform

FEATURE_PREFIX = "feature:"  # starts the name of a feature's column among selected events
SCORE_PREFIX = "score_"  # starts the name of a score's column among scored events
BLOCK_ROWS = 8192  # so many rows of a matrix stay in the processor's cache while their columns are filled

Stratum = tuple[str, str]
"""A category of the selection and a process. The column of the category is called "channel"."""


def codes(column: pa.ChunkedArray, names: Sequence[str]) -> NDArray[np.intp]:
    """Return the position in `names` of each entry of a dictionary column; -1 for any other text."""
    position = {name: index for index, name in enumerate(names)}
    parts = [np.empty(0, np.intp)]  # a column may have no chunks
    for chunk in column.chunks:
        positions = np.array([position.get(name, -1) for name in chunk.dictionary.to_pylist()], np.intp)
        parts.append(positions[chunk.indices.to_numpy()])
    return np.concatenate(parts)


def feature_names(selected: pa.Table) -> list[str]:
    """Return the names of the features that a table of events holds."""
    return _names_after(FEATURE_PREFIX, selected)


def score_names(scored: pa.Table) -> list[str]:
    """Return the names of the classes whose scores a table of events holds."""
    return _names_after(SCORE_PREFIX, scored)


def _names_after(prefix: str, table: pa.Table) -> list[str]:
    return [name.removeprefix(prefix) for name in table.column_names if name.startswith(prefix)]


def feature_matrix(selected: pa.Table, features: Sequence[str]) -> NDArray[np.float32]:
    """Return these features of the events, with a row for each event."""
    return _matrix(selected, [FEATURE_PREFIX + name for name in features])


def score_matrix(scored: pa.Table) -> NDArray[np.float32]:
    """Return all scores of the events, with a row for each event."""
    return _matrix(scored, [SCORE_PREFIX + name for name in score_names(scored)])


def term_matrix(table: pa.Table, n_terms: int | None = None) -> NDArray[np.float32]:
    """Return the first coefficients of events that have a polynomial, with a row for each; by default all of them."""
    lists = table["terms"].combine_chunks()
    values = lists.flatten().to_numpy()
    lengths = lists.value_lengths().to_numpy()
    n_terms = n_terms or int(lengths.max(initial=0))
    if (lengths == n_terms).all():
        return values.reshape(len(lists), n_terms)
    starts = lengths.cumsum() - lengths  # a dataset that also holds a process with more terms has longer lists
    return values[starts[:, None] + np.arange(n_terms)]


def _matrix(table: pa.Table, columns: Sequence[str]) -> NDArray[np.float32]:
    values = np.empty((len(table), len(columns)), np.float32)
    for start in range(0, len(table), BLOCK_ROWS):
        block = table.select(columns).slice(start, BLOCK_ROWS)
        for index, column in enumerate(block.columns):
            values[start : start + BLOCK_ROWS, index] = column.to_numpy()
    return values


def scored_table(selected: pa.Table, scores: NDArray[np.float32], classes: Sequence[str], scale: float) -> pa.Table:
    """Return the selected events with their scores in the place of their features, and their weights times `scale`."""
    columns = {name: selected[name] for name in ("event_id", "process", "channel")}
    for name in ("variable", "terms"):
        if name in selected.column_names:
            columns[name] = selected[name]
    columns["weight"] = scale * selected["event_weight"].to_numpy()
    for name, column in zip(classes, scores.T, strict=True):
        columns[SCORE_PREFIX + name] = column
    return pa.table(columns)


def _distinct_names(column: pa.ChunkedArray) -> list[str]:
    """Return the names that a dictionary column knows, sorted."""
    names = set()
    for chunk in column.chunks:
        names.update(chunk.dictionary.to_pylist())
    return sorted(names)


def _strata(table: pa.Table) -> tuple[list[Stratum], NDArray[np.intp]]:
    """Return all pairs of the table's categories and processes, and the index of each event's pair among them."""
    categories = _distinct_names(table["channel"])
    processes = _distinct_names(table["process"])
    category_index = codes(table["channel"], categories)
    process_index = codes(table["process"], processes)
    strata = list(itertools.product(categories, processes))
    return strata, category_index * len(processes) + process_index


def count_events(table: pa.Table) -> Counter[Stratum]:
    """Return the number of events in each stratum that has any."""
    strata, stratum_index = _strata(table)
    counts = np.bincount(stratum_index, minlength=len(strata)).tolist()
    return Counter({stratum: count for stratum, count in zip(strata, counts, strict=True) if count})


def sampling_fractions(counts: Mapping[Stratum, int], max_events: int) -> dict[Stratum, float]:
    """Return the fraction of each stratum to keep, so that `max_events` remain.

    Small strata stay whole, and the large ones are cut to one common size.
    """
    if sum(counts.values()) <= max_events:
        return dict.fromkeys(counts, 1.0)
    smallest_first = sorted(counts, key=lambda stratum: (counts[stratum], stratum))
    fractions = {}
    budget = float(max_events)
    for position, stratum in enumerate(smallest_first):
        equal_share = budget / (len(counts) - position)
        n_kept = min(counts[stratum], equal_share)
        fractions[stratum] = n_kept / counts[stratum]
        budget -= n_kept
    return fractions


def draw_sample(table: pa.Table, fractions: Mapping[Stratum, float], purpose: str, scale: float = 1.0) -> pa.Table:
    """Return a sample that keeps each event with its stratum's probability, and divides its weight by that.

    Args:
        table: Selected or scored events.
        fractions: The probability of each stratum. One that is not named stays whole.
        purpose: Seeds the random numbers, together with each event's number.
        scale: A further factor on the weights.
    """
    strata, stratum_index = _strata(table)
    fraction_of_stratum = np.array([fractions.get(stratum, 1.0) for stratum in strata])
    fraction = fraction_of_stratum[stratum_index]
    is_kept = uniform(table["event_id"].to_numpy(), purpose) < fraction
    sample = table.filter(is_kept).replace_schema_metadata()
    for position, name in enumerate(sample.column_names):
        if name in ("weight", "event_weight"):
            weight = sample[name].to_numpy() * scale / fraction[is_kept]
            sample = sample.set_column(position, name, pa.array(weight))
    return sample


def join_samples(parts: Sequence[pa.Table]) -> pa.Table:
    """Return the samples of several chunks as one table. A column that some of them lack is null there."""
    filled = [part for part in parts if len(part)]
    return pa.concat_tables(filled, promote_options="default")
