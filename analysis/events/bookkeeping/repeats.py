"""Notice event numbers that repeat, within a file or among files, from a few numbers that each chunk records.

In simulation, events of one number are drawn together into folds, samples and halves. In data, all but one are dropped.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from analysis.errors import AnalysisError

ID_BINS = 64
SHARING_TO_MENTION = 4  # the extensions of a sample reuse its numbers, which does no harm
SHARING_TO_REFUSE, ENOUGH_NUMBERS = 10, 10_000
SAMPLE_SIZE = 500
SAME_COLLISION = 1e-3  # two reconstructions of one collision agree better than this

Marked = list[float]
"""A collision's id, and a number made of its features."""


def sharing(histogram: Sequence[int]) -> float:
    """How many events have a typical event's id: that is the factor by which counts vary more than a multinomial's."""
    events = sum(histogram)
    return (len(histogram) * sum(n * n for n in histogram) / events - events) / (len(histogram) - 1) if events else 0.0


def simulation_remarks(histograms: dict[str, list[int]], refuse: bool = False) -> list[str]:
    """Many events to a number are an error only if so few numbers are left that a random half is no half."""
    found = []
    for process, histogram in histograms.items():
        if (shared := sharing(histogram)) > SHARING_TO_MENTION:
            found.append(
                f"about {shared:.0f} selected events of {process} share each event number, so folds and samples are "
                "uneven; give the dataset 'event_id: []' to go by the row, or name columns that tell its events apart"
            )
            if refuse and shared > max(SHARING_TO_REFUSE, sum(histogram) / ENOUGH_NUMBERS):
                raise AnalysisError(found[-1])
    return found


def lowest(collisions: Iterable[Marked]) -> list[Marked]:
    """A sample in which all chunks choose the same ids."""
    return sorted(collisions)[:SAMPLE_SIZE]


def check_collisions(collisions: Iterable[Marked]) -> None:
    first: dict[float, float] = {}
    alike: Counter[bool] = Counter()
    for event_id, mark in collisions:
        if event_id in first:
            alike[math.isclose(first[event_id], mark, rel_tol=SAME_COLLISION)] += 1
        first.setdefault(event_id, mark)
    if alike[False] > alike[True]:
        raise AnalysisError(
            "different collisions have the same run and event numbers, and would be dropped as duplicates; name "
            "columns that tell them apart as the dataset's 'event_id', or give [] if no collision is there twice"
        )
