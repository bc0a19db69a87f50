"""The pile-up study."""

from dataclasses import dataclass
from typing import Any

from analysis.calorimeter.study import PileupPoint
from analysis.records.base import Record


@dataclass(frozen=True)
class PileupRecord(Record):
    """pileup.json. `settings` repeats the keys of the configuration that the study has used."""

    settings: dict[str, Any]
    points: list[PileupPoint]
