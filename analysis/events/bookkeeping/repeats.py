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
SHARING_TO_REFUSE = 10
ENOUGH_NUMBERS = 10_000  # with this many, a random half is a half however many events share each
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
    """Their sum of weights, by dataset and channel."""
    warnings: list[str] = field(default_factory=list)


def find_repeats(config: Analysis, chunks: Mapping[str, Sequence[ChunkReader]]) -> Repeats:
    """Return the collisions to drop, and refuse event numbers that do not tell events apart.

    `chunks` has, by dataset, a reader for each chunk of its selected events.
    """
    repeats = Repeats()
    groups: dict[str, dict[str, Sequence[ChunkReader]]] = {}
    for name, readers in chunks.items():
        group = config.all_datasets[name].collision_group
        if group:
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
            pairs = np.column_stack([ids, labels.astype(np.uint64)])
            pairs = pairs[np.argsort(bucket, kind="stable")]
            ends = np.cumsum(np.bincount(bucket, minlength=BUCKETS))
            for file, part in zip(files, np.split(pairs, ends[:-1]), strict=True):
                file.write(part.tobytes())
        for file in files:
            file.seek(0)
            pairs = np.frombuffer(file.read(), np.uint64).reshape(-1, 2)
            ids, labels = pairs.T
            yield ids, labels.astype(np.int64)


def _check_simulation(config: Analysis, name: str, readers: Sequence[ChunkReader]) -> Iterator[str]:
    """Yield a warning for each process of a dataset in which many events share a number.

    That is an error only if so few numbers are left that a random half is no half.
    """
    processes = list(config.processes)

    def ids_and_processes(read: ChunkReader) -> tuple[np.ndarray, np.ndarray]:
        table = read(["event_id", "process"])
        process_indices = pc.index_in(table["process"], value_set=pa.array(processes))
        return table["event_id"].to_numpy(), process_indices.to_numpy()

    events: Counter[str] = Counter()
    pairs: Counter[str] = Counter()  # of events with the same number; each event pairs with itself too
    for ids, process_indices in _bucketed(map(ids_and_processes, readers)):
        for index in np.unique(process_indices):
            _, counts = np.unique(ids[process_indices == index], return_counts=True)
            process = processes[index]
            events[process] += int(counts.sum())
            pairs[process] += int(counts @ counts)

    for process in sorted(events):
        shared = pairs[process] / events[process]
        if shared > SHARING_TO_MENTION:
            remark = (
                f"on average {shared:.1f} selected events of {process} share an event's number, so folds and samples "
                "are uneven; give the dataset 'event_id: []' to go by the row, or name columns that tell events apart"
            )
            if shared > SHARING_TO_REFUSE and events[process] / shared < ENOUGH_NUMBERS:
                raise AnalysisError(f"{config.where(*config.all_datasets[name].key)}: {remark}")
            yield f"dataset {name}: {remark}"


def _add_collisions(config: Analysis, datasets: Mapping[str, Sequence[ChunkReader]], repeats: Repeats) -> None:
    """Add to `repeats` the collisions that occur more than once in some datasets of one era."""
    all_readers: list[ChunkReader] = []
    for readers in datasets.values():
        all_readers += readers
    copies = _Copies(all_readers)
    differs = copies.differ_from_originals()

    rows_by_chunk = iter(copies.rows_by_chunk())
    for name, readers in datasets.items():
        repeats.rows[name] = [next(rows_by_chunk) for _ in readers]
        counts, weights = _count_by_channel(readers, repeats.rows[name])
        repeats.by_channel[name] = counts
        repeats.weights[name] = weights
        differs_here, differs = np.split(differs, [counts.total()])  # the rest is of the later datasets
        if differs_here.any():
            share = float(differs_here.mean())
            repeats.warnings.append(_judge_differences(config, name, share))


class _Copies:
    """The collisions whose number an earlier one has too. A collision's position counts through all the chunks."""

    def __init__(self, readers: Sequence[ChunkReader]) -> None:
        self._readers = readers
        self._starts = [0]  # the position of each chunk's first collision, and last the number of all
        pairs = []
        for ids, positions in _bucketed(self._ids_and_positions()):
            _, first, inverse = np.unique(ids, return_index=True, return_inverse=True)
            first_positions = positions[first][inverse]  # for each collision, of the first one with its number
            pairs.append(np.delete([positions, first_positions], first, axis=1))
        copies, originals = np.concatenate(pairs, axis=1)
        order = np.argsort(copies)
        self._copies = copies[order]
        self._originals = originals[order]

    def rows_by_chunk(self) -> list[np.ndarray]:
        """Return for each chunk the sorted rows of its copies."""
        return self._as_rows(self._copies)

    def differ_from_originals(self) -> np.ndarray:
        """Return for each copy whether it has other features than the first collision with its number."""
        positions = np.union1d(self._copies, self._originals)
        marks_by_chunk = map(_marks, self._readers, self._as_rows(positions))
        marks = np.concatenate([np.empty(0), *marks_by_chunk])
        of_copies = marks[np.searchsorted(positions, self._copies)]
        of_originals = marks[np.searchsorted(positions, self._originals)]
        return ~np.isclose(of_copies, of_originals, rtol=SAME_COLLISION, atol=0)

    def _ids_and_positions(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Read the chunks one by one, and note where each starts."""
        for read in self._readers:
            ids = read(["event_id"])["event_id"].to_numpy()
            start = self._starts[-1]
            stop = start + len(ids)
            self._starts.append(stop)
            yield ids, np.arange(start, stop)

    def _as_rows(self, positions: np.ndarray) -> list[np.ndarray]:
        """Turn sorted positions into the rows of each chunk."""
        borders = np.searchsorted(positions, self._starts[1:-1])
        parts = np.split(positions, borders)
        return [part - start for part, start in zip(parts, self._starts, strict=False)]


def _count_by_channel(
    readers: Sequence[ChunkReader], rows_by_chunk: Sequence[np.ndarray]
) -> tuple[Counter[str], dict[str, float]]:
    """Return the number of some rows of each chunk, and their sum of weights, both by channel."""
    counts: Counter[str] = Counter()
    weights: dict[str, float] = {}
    for read, rows in zip(readers, rows_by_chunk, strict=True):
        if not len(rows):
            continue
        events = read(["channel", "event_weight"]).take(rows).to_pydict()
        for channel, weight in zip(events["channel"], events["event_weight"], strict=True):
            counts[channel] += 1
            weights[channel] = weights.get(channel, 0.0) + weight
    return counts, weights


def _marks(read: ChunkReader, rows: np.ndarray) -> np.ndarray:
    """Return for each of these rows one number that is made of all its features."""
    if not len(rows):
        return np.empty(0)
    table = read(None).take(rows)
    features = [table[name].to_numpy() for name in table.column_names if name.startswith("feature:")]
    if not features:  # as in an analysis without a classifier
        return np.zeros(len(rows))
    sizes = np.abs(np.nan_to_num(features))
    return np.log1p(sizes, dtype=float).sum(axis=0)


def _judge_differences(config: Analysis, name: str, share: float) -> str:
    """Return a warning about the share of a dataset's copies that are unlike their originals. Over half is an error."""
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
