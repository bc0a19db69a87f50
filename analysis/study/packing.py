"""Variations as they are stored: a row of a table for each direction, with only what differs from the nominal events.

Nothing is rounded. A number is kept as the difference between its bits and the nominal number's, which is zero or
small. The first bytes of all numbers then stand together, then the second ones and so on, which compresses well.
"""

import json
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from analysis.study.scored import Labels, Rows, Scored, Varied

CODEC = "zstd"
ARRAYS = ("weight", "origin", "category", "scores", "new_id", "new_process", "new_weight", "variable")
SCHEMA = pa.schema({"direction": pa.string(), "header": pa.string(), **dict.fromkeys(ARRAYS, pa.large_binary())})
Row = dict[str, str | bytes]


def pack(direction: str, varied: Varied, nominal: Scored, labels: Labels, **notes: object) -> Row:
    """One row for `packed_table`.

    Args:
        direction: Such as "jes:up".
        varied: The events under it.
        nominal: The nominal events, which `unpack` will need again.
        labels: What the indices of both stand for.
        notes: Plain values that `header` gives back.
    """
    moved, new = varied.moved, varied.origin < 0
    weight = varied.weight.copy()
    weight[varied.origin[~new]] = moved.weight[~new]
    arrays = {
        "weight": _difference(weight, nominal.weight),
        "origin": np.diff(varied.origin, prepend=0).astype(np.int32),
        "category": moved.category.astype(np.int16),
        "scores": _difference(moved.scores, _scores_before(nominal, varied.origin)),
        "new_id": moved.event_id[new],
        "new_process": moved.process[new].astype(np.int16),
        "new_weight": moved.weight[new],
        "variable": np.empty(0) if moved.variable is None else moved.variable,
    }
    sizes = {name: array.size for name, array in arrays.items()}
    header = json.dumps({"sizes": sizes, "labels": labels, **notes})
    return {"direction": direction, "header": header, **{name: _compress(array) for name, array in arrays.items()}}


def packed_table(rows: Iterable[Row]) -> pa.Table:
    """The table of some directions.

    Args:
        rows: From `pack`.
    """
    return pa.Table.from_pylist(list(rows), SCHEMA)


def headers(table: pa.Table) -> dict[str, dict]:
    """The notes that `pack` was given, by direction.

    Args:
        table: From `packed_table`.
    """
    return dict(zip(table["direction"].to_pylist(), map(json.loads, table["header"].to_pylist()), strict=True))


def unpack(table: pa.Table, direction: str, nominal: Scored, labels: Labels) -> Varied:
    """What `pack` was given.

    Args:
        table: From `packed_table`.
        direction: One of its directions.
        nominal: The same nominal events.
        labels: What their indices stand for now.
    """
    row = table["direction"].to_pylist().index(direction)
    header = json.loads(table["header"][row].as_py())

    def stored(name: str, dtype: DTypeLike) -> NDArray:
        return _decompress(table[name][row].as_buffer(), header["sizes"][name], np.dtype(dtype))

    processes, categories = map(_renumbering, header["labels"], labels)
    weight = _restored(stored("weight", np.int64), nominal.weight)
    origin = stored("origin", np.int32).cumsum(dtype=np.intp)
    new = origin < 0

    def of_moved(of_nominal: NDArray, of_new: NDArray) -> NDArray:
        values = of_nominal[origin] if len(nominal) else np.empty(len(origin), of_nominal.dtype)
        values[new] = of_new
        return values

    before = _scores_before(nominal, origin)
    moved = Scored(
        event_id=of_moved(nominal.event_id, stored("new_id", np.uint64)),
        process=of_moved(nominal.process, processes[stored("new_process", np.int16)]),
        category=categories[stored("category", np.int16)],
        scores=_restored(stored("scores", np.int32).reshape(before.shape), before),
        weight=of_moved(weight, stored("new_weight", np.float64)),
        variable=None if nominal.variable is None else stored("variable", np.float64),
    )
    weight[origin[~new]] = 0.0
    return Varied(weight, moved, origin)


def _renumbering(stored: Sequence[str], wanted: Sequence[str]) -> Rows:
    return np.array([*(wanted.index(name) if name in wanted else -1 for name in stored), -1], np.intp)


def _scores_before(nominal: Scored, origin: Rows) -> NDArray[np.float32]:
    """Any scores will do for an event that is new: those of the last nominal one."""
    if not len(nominal):
        return np.zeros((len(origin), nominal.scores.shape[1]), np.float32)
    return nominal.scores.take(origin, axis=0)


def _difference(values: NDArray, before: NDArray) -> NDArray:
    """With the sign in the lowest bit, so that a small negative difference starts with zeros too."""
    integers = f"i{values.itemsize}"
    difference = np.ascontiguousarray(values).view(integers) - before.view(integers)
    return (difference << 1) ^ (difference >> (8 * values.itemsize - 1))


def _restored(folded: NDArray, before: NDArray) -> NDArray:
    values = (folded.view(f"u{folded.itemsize}") >> 1).view(folded.dtype)
    values ^= -(folded & 1)
    values += before.view(folded.dtype)
    return values.view(before.dtype)


def _compress(array: NDArray) -> bytes:
    planes = array.reshape(-1).view(np.uint8).reshape(-1, array.itemsize).T
    return pa.compress(planes.tobytes(), CODEC, asbytes=True)


def _decompress(content: pa.Buffer, size: int, dtype: np.dtype) -> NDArray:
    values = np.empty((size, dtype.itemsize), np.uint8)
    if size:
        planes = np.frombuffer(pa.decompress(content, values.size, CODEC), np.uint8).reshape(-1, size)
        for index, plane in enumerate(planes):
            values[:, index] = plane
    return values.view(dtype).reshape(-1)
