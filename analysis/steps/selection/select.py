"""From one chunk of an input file to a table of selected events."""

import pyarrow as pa

from analysis.events.bookkeeping.cutflow import Cutflow
from analysis.events.plan import Plan
from analysis.events.readers.files import Chunk
from analysis.events.select import select_chunk
from analysis.records.events import as_rows
from analysis.records.selection import ChunkRecord
from analysis.steps.scoring.tables import count_events


def select_events(plan: Plan, chunk: Chunk) -> tuple[pa.Table, ChunkRecord]:
    """Return the selected events of a chunk with their weights and features, and what became of the rest."""
    table = select_chunk(plan, chunk)
    counts = as_rows(count_events(table))
    return table, ChunkRecord(counts, Cutflow.of(table.schema))
