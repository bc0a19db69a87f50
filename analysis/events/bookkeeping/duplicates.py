"""Count each collision once, though several primary datasets may have recorded it."""

import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

BUCKETS = 128


def duplicate_entries(read_ids: Sequence[Callable[[], np.ndarray]]) -> list[np.ndarray]:
    """For each chunk, the sorted rows whose event id has already occurred, in it or in an earlier chunk.

    Each chunk is read once. The ids wait on disk, sorted into buckets, so memory holds one chunk or one bucket.
    """
    starts, repeated = [0], []
    with ExitStack() as stack:
        buckets = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(BUCKETS)]
        for read in read_ids:
            ids = np.asarray(read()).astype(np.uint64, copy=False)
            bucket = (ids % BUCKETS).astype(np.uint8)
            order = np.argsort(bucket, kind="stable")
            pairs = np.column_stack([ids[order], (order + starts[-1]).astype(np.uint64)])
            ends = np.cumsum(np.bincount(bucket, minlength=BUCKETS))
            for file, part in zip(buckets, np.split(pairs, ends[:-1]), strict=True):
                file.write(part.tobytes())
            starts.append(starts[-1] + len(ids))
        for file in buckets:
            file.seek(0)
            ids, positions = np.frombuffer(file.read(), np.uint64).reshape(-1, 2).T
            repeated.append(np.delete(positions, np.unique(ids, return_index=True)[1]))
    rows = np.sort(np.concatenate(repeated)).astype(np.int64)
    parts = np.split(rows, np.searchsorted(rows, starts[1:]))
    return [part - start for part, start in zip(parts[:-1], starts[:-1], strict=True)]


def discount_duplicates(summary: dict[str, Any], by_channel: Counter[str]) -> None:
    """Take the repeated collisions out of one dataset's summary."""
    total = by_channel.total()
    rows = [(summary, total), *((row, total) for row in summary["processes"].values())]
    for row, count in rows + [(summary["channels"][name], count) for name, count in by_channel.items()]:
        row["events"] -= count
        row["yield"] -= count
    summary["duplicates"] = total
    summary["cutflow"].append({"cut": "not seen before", "events": summary["events"], "yield": summary["yield"]})
