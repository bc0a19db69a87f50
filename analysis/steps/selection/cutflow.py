"""From the selected chunks to normalised datasets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from analysis.config import Analysis
from analysis.errors import AnalysisError
from analysis.events.bookkeeping.cutflow import merge
from analysis.events.bookkeeping.repeats import ChunkReader, Repeats, find_repeats
from analysis.events.bookkeeping.summary import DatasetSummary, summarise
from analysis.records.events import add_counts, as_rows
from analysis.records.selection import ChunkRecord, CutflowRecord


@dataclass(frozen=True)
class SelectedChunk:
    """One chunk after the selection."""

    key: str
    entries: int
    """How many entries its file should have given."""
    record: ChunkRecord
    read: ChunkReader


def add_up_cutflow(
    config: Analysis, datasets: Mapping[str, Sequence[SelectedChunk]], unblind: bool
) -> tuple[CutflowRecord, pa.Table]:
    """Return the cutflow with each dataset's scale, and for each chunk of collisions the rows seen before.

    Args:
        config: The keys that normalise the datasets.
        datasets: The chunks of some or all datasets.
        unblind: Whether the cutflow may hold the collision data.
    """
    cutflows = {}
    readers = {}
    for name, chunks in datasets.items():
        cutflows[name] = merge([chunk.record.cutflow for chunk in chunks])
        readers[name] = [chunk.read for chunk in chunks]
        entries = cutflows[name].entries
        expected = sum(chunk.entries for chunk in chunks)
        if entries != expected:
            raise AnalysisError(f"dataset {name!r}: the selection has read {entries:,} of its {expected:,} entries")
    repeats = find_repeats(config, readers)
    summary = summarise(config, cutflows, repeats)

    shown = summary.sources if unblind else _while_blind(config, summary.sources)
    counts: dict[str, list] = {}
    for name in shown:
        if config.all_datasets[name].entry.replaces:
            counts[name] = []
        else:
            total = add_counts(chunk.record.counts for chunk in datasets[name])
            counts[name] = as_rows(total)
    fields = dict(summary)
    fields["sources"] = shown
    return CutflowRecord(**fields, counts=counts), _table_of_duplicates(datasets, repeats)


def _table_of_duplicates(datasets: Mapping[str, Sequence[SelectedChunk]], repeats: Repeats) -> pa.Table:
    """Return a table that has, for each chunk of collisions, its key and the rows to drop."""
    duplicates: dict[str, list] = {"piece": [], "rows": []}
    for name, rows_by_chunk in repeats.rows.items():
        duplicates["piece"] += [chunk.key for chunk in datasets[name]]
        duplicates["rows"] += rows_by_chunk
    schema = pa.schema({"piece": pa.string(), "rows": pa.list_(pa.int64())})
    return pa.table(duplicates, schema)


def _while_blind(config: Analysis, summaries: Mapping[str, DatasetSummary]) -> dict[str, DatasetSummary]:
    """Leave out the collision data, and of a background from data all but its selected events.

    Its files hold the blinded collisions too, and each row of its cutflow counts them until a cut rejects them.
    """
    shown = {}
    for name, summary in summaries.items():
        dataset = config.all_datasets[name]
        if dataset.collision_group is None:
            shown[name] = summary
        elif not dataset.entry.data:
            shown[name] = summary.model_copy(update={"entries": None, "cutflow": []})
    return shown
