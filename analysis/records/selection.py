"""What became of the events in the selection."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator

from analysis.events.bookkeeping.cutflow import Cutflow
from analysis.events.bookkeeping.summary import CutflowSummary
from analysis.records.base import Record
from analysis.records.events import Counts


@dataclass(frozen=True)
class ChunkRecord(Record):
    """Lies beside the table of one chunk's selected events."""

    counts: Counts
    cutflow: Annotated[Cutflow, PlainValidator(Cutflow.from_dict), PlainSerializer(Cutflow.to_dict)]


class CutflowRecord(Record, CutflowSummary):
    """cutflow.json. While blind it lacks the collision data, whose total would give away the blinded bins."""

    counts: dict[str, Counts]
