"""Counts of events, and the tables of events that lie behind them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from analysis.records.base import Record

Counts = list[tuple[str, str, int]]
"""Rows of channel, process and number of events."""


def add_counts(many: Iterable[Counts]) -> Counter[tuple[str, str]]:
    """Return the number of events by channel and process, summed over several chunks or datasets."""
    total: Counter[tuple[str, str]] = Counter()
    for rows in many:
        for channel, process, count in rows:
            total[channel, process] += count
    return total


def as_rows(counts: Counter[tuple[str, str]]) -> Counts:
    """Return the number of events by channel and process in the form in which it is stored."""
    return sorted((channel, process, count) for (channel, process), count in counts.items())


@dataclass(frozen=True)
class SimulatedCounts(Record):
    """The selected events of each simulated dataset. Those of collision data would give away the blinded bins."""

    counts: dict[str, Counts]


@dataclass(frozen=True)
class SampleRecord(Record):
    """sample.json. `events` counts all simulated events; `whole` says that the sample holds them all."""

    events: int
    whole: bool
    classes: list[str]


@dataclass(frozen=True)
class Rescaling(Record):
    """rescaling.json: by dataset and direction, the factor on its weights that keeps the yield which they must keep."""

    factors: dict[str, dict[str, float]]
    of_processes: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)
    """By dataset, direction and process, a further factor where the truth bins of a `differential` each keep theirs."""
