"""Count the event numbers that repeat among the selected events, within a file or among files.

In simulation, events of one number are drawn together into folds, samples and halves. In data, all but one are dropped,
since several primary datasets may have recorded a collision.
"""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from analysis.config.model import Analysis
from analysis.errors import AnalysisError

BUCKETS = 128
SHARING_TO_MENTION = 4  # the extensions of a sample reuse its numbers, which does no harm
SHARING_TO_REFUSE, ENOUGH_NUMBERS = 10, 10_000
SAME_COLLISION = 1e-3  # two reconstructions of one collision agree better than this

ChunkReader = Callable[[list[str] | None], pa.Table]
"""Gives these columns of one chunk's selected events; all for None."""


@dataclass(frozen=True)
class Repeats:
    """The collisions that an earlier row, chunk or dataset of their era holds too."""

    rows: dict[str, list[np.ndarray]] = field(default_factory=dict)
    """For each chunk of each dataset of collisions, the sorted rows to drop."""
    by_channel: dict[str, Counter[str]] = field(default_factory=dict)
    """Their number, by dataset and channel."""
    weights: dict[str, dict[str, float]] = field(default_factory=dict)
    """The same for their sum of weights."""
    warnings: list[str] = field(default_factory=list)


def find_repeats(config: Analysis, chunks: Mapping[str, Sequence[ChunkReader]]) -> Repeats:
    """Find the collisions to drop, and refuse event numbers that do not tell events apart.

    Args:
        config: The analysis.
        chunks: By dataset, a reader for each chunk of its selected events.
    """
    repeats = Repeats()
    groups: dict[str, dict[str, Sequence[ChunkReader]]] = {}
    for name, readers in chunks.items():
        if group := config.all_datasets[name].collision_group:
            groups.setdefault(group, {})[name] = readers
        else:
            repeats.warnings.extend(_check_simulation(config, name, readers))
    for datasets in groups.values():
        _add_collisions(config, datasets, repeats)
    return repeats


def _bucketed(chunks: Iterable[tuple[np.ndarray, np.ndarray]]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Regroup ids and their labels, in order, so that equal ids come together. Memory holds one chunk or bucket."""
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(BUCKETS)]
        for ids, labels in chunks:
            bucket = (ids % BUCKETS).astype(np.uint8)
            pairs = np.column_stack([ids, labels.astype(np.uint64)])[np.argsort(bucket, kind="stable")]
            ends = np.cumsum(np.bincount(bucket, minlength=BUCKETS))
            for file, part in zip(files, np.split(pairs, ends[:-1]), strict=True):
                file.write(part.tobytes())
        for file in files:
            file.seek(0)
            ids, labels = np.frombuffer(file.read(), np.uint64).reshape(-1, 2).T
            yield ids, labels.astype(np.int64)


def _check_simulation(config: Analysis, name: str, readers: Sequence[ChunkReader]) -> Iterator[str]:
    """Many events to a number are an error only if so few numbers are left that a random half is no half."""
    processes = list(config.processes)

    def labelled(read: ChunkReader) -> tuple[np.ndarray, np.ndarray]:
        table = read(["event_id", "process"])
        codes = pc.index_in(table["process"], value_set=pa.array(processes))
        return table["event_id"].to_numpy(), codes.to_numpy()

    events: Counter[str] = Counter()
    pairs: Counter[str] = Counter()
    for ids, codes in _bucketed(map(labelled, readers)):
        for code in np.unique(codes):
            counts = np.unique(ids[codes == code], return_counts=True)[1]
            events[processes[code]] += int(counts.sum())
            pairs[processes[code]] += int(counts @ counts)
    for process in sorted(events):
        if (shared := pairs[process] / events[process]) > SHARING_TO_MENTION:
            remark = (
                f"on average {shared:.1f} selected events of {process} share an event's number, so folds and samples "
                "are uneven; give the dataset 'event_id: []' to go by the row, or name columns that tell events apart"
            )
            if shared > SHARING_TO_REFUSE and events[process] / shared < ENOUGH_NUMBERS:
                raise AnalysisError(f"{config.where(*config.all_datasets[name].key)}: {remark}")
            yield f"dataset {name}: {remark}"


def _add_collisions(config: Analysis, datasets: Mapping[str, Sequence[ChunkReader]], repeats: Repeats) -> None:
    """A collision's position counts through all chunks of the era."""
    readers = [read for each in datasets.values() for read in each]
    starts = [0]

    def numbered(read: ChunkReader) -> tuple[np.ndarray, np.ndarray]:
        ids = read(["event_id"])["event_id"].to_numpy()
        starts.append(starts[-1] + len(ids))
        return ids, np.arange(starts[-2], starts[-1])

    found = []
    for ids, positions in _bucketed(map(numbered, readers)):
        _, first, inverse = np.unique(ids, return_index=True, return_inverse=True)
        found.append(np.delete([positions, positions[first][inverse]], first, axis=1))
    copies, originals = np.concatenate(found, axis=1)
    order = np.argsort(copies)
    copies, originals = copies[order], originals[order]

    def by_chunk(positions: np.ndarray) -> list[np.ndarray]:
        parts = np.split(positions, np.searchsorted(positions, starts[1:-1]))
        return [part - start for part, start in zip(parts, starts, strict=False)]

    wanted = np.union1d(copies, originals)
    marks = np.concatenate([np.empty(0), *map(_marks, readers, by_chunk(wanted))])
    own, original = (marks[np.searchsorted(wanted, positions)] for positions in (copies, originals))
    differs = ~np.isclose(own, original, rtol=SAME_COLLISION, atol=0)

    rows = iter(by_chunk(copies))
    for name, own_readers in datasets.items():
        repeats.rows[name] = [next(rows) for _ in own_readers]
        channels = repeats.by_channel[name] = Counter()
        weights = repeats.weights[name] = {}
        for read, dropped in zip(own_readers, repeats.rows[name], strict=True):
            if len(dropped):
                table = read(["channel", "event_weight"]).take(dropped)
                for channel, weight in zip(*table.to_pydict().values(), strict=True):
                    channels[channel] += 1
                    weights[channel] = weights.get(channel, 0.0) + weight
        own_differs, differs = np.split(differs, [channels.total()])
        if own_differs.any():
            repeats.warnings.append(_judge_differences(config, name, float(own_differs.mean())))


def _marks(read: ChunkReader, rows: np.ndarray) -> np.ndarray:
    """For each of these rows a number made of its features."""
    if not len(rows):
        return np.empty(0)
    table = read(None).take(rows)
    features = [table[name].to_numpy() for name in table.column_names if name.startswith("feature:")]
    if not features:  # as in an analysis without a classifier
        return np.zeros(len(rows))
    return np.log1p(np.abs(np.nan_to_num(features)), dtype=float).sum(axis=0)


def _judge_differences(config: Analysis, name: str, share: float) -> str:
    advice = "name columns that tell them apart as the dataset's 'event_id', or give [] if no collision is there twice"
    if share > 0.5:
        raise AnalysisError(
            f"{config.where(*config.all_datasets[name].key)}: different collisions have the same run and "
            "event numbers, "
            f"and would be dropped as duplicates; {advice}"
        )
    percent = float(f"{100 * share:.1g}")  # more digits would tell the number of blinded collisions
    return (
        f"dataset {name}: about {percent:g}% of the collisions that are dropped as duplicates have other features "
        f"than their first copy; if they are different collisions, {advice}"
    )
