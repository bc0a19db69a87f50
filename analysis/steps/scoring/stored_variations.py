"""Variations as they are stored: a row of a table for each direction, with only what differs from the nominal events.

Nothing is rounded. A number is kept as the difference between its bits and the nominal number's. That is zero or
small. The first bytes of all numbers then stand together, then the second ones and so on, which compresses well.

Parquet's byte-stream split does the same, but it is slower to read from lists, and each filling of histograms reads
all variations. `benchmarks/variation_storage.py` compares the two.
"""

import json
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from analysis.steps.scoring.batches import Labels, Rows, Scored, Varied

CODEC = "zstd"
ARRAY_TYPES = {
    "weight": np.int64,  # the difference, for each nominal event
    "origin": np.int32,  # for each moved event, the step from the last one's nominal row to its own
    "category": np.int16,
    "scores": np.int32,  # the differences, event after event
    "variable": np.float64,
    "new_id": np.uint64,  # for those of the moved events that have no nominal row
    "new_process": np.int16,
    "new_weight": np.float64,
    "new_terms": np.float32,  # event after event
}
SCHEMA = pa.schema({"direction": pa.string(), "header": pa.string(), **dict.fromkeys(ARRAY_TYPES, pa.large_binary())})
Row = dict[str, str | bytes]


def pack(direction: str, varied: Varied, nominal: Scored, labels: Labels, **notes: object) -> Row:
    """Return one row for `packed_table`.

    Args:
        direction: Such as "jes:up".
        varied: The events under it.
        nominal: The nominal events, which `unpack` will need again.
        labels: What the indices of both stand for.
        notes: Plain values that `headers` gives back.
    """
    arrays = to_arrays(varied, nominal)
    sizes = {name: len(array) for name, array in arrays.items()}
    header = {"sizes": sizes, "labels": labels, **notes}
    row: Row = {"direction": direction, "header": json.dumps(header)}
    for name, array in arrays.items():
        row[name] = _compress(array)
    return row


def to_arrays(varied: Varied, nominal: Scored) -> dict[str, NDArray]:
    """Return what is stored of a direction, as the flat arrays of `ARRAY_TYPES`."""
    moved = varied.moved
    is_new = varied.origin < 0
    weight = varied.weight.copy()  # for each nominal event, whether it has moved or not
    weight[varied.origin[~is_new]] = moved.weight[~is_new]
    arrays = {
        "weight": _difference(weight, nominal.weight),
        "origin": np.diff(varied.origin, prepend=0),
        "category": moved.category,
        "scores": _difference(moved.scores, _nominal_scores(nominal, varied.origin)).ravel(),
        "variable": np.empty(0) if moved.variable is None else moved.variable,
        "new_id": moved.event_id[is_new],
        "new_process": moved.process[is_new],
        "new_weight": moved.weight[is_new],
        "new_terms": np.empty(0) if moved.terms is None else moved.terms[is_new].ravel(),
    }
    return {name: np.ascontiguousarray(array, ARRAY_TYPES[name]) for name, array in arrays.items()}


def packed_table(rows: Iterable[Row]) -> pa.Table:
    """Return the table of some rows from `pack`."""
    return pa.Table.from_pylist(list(rows), SCHEMA)


def headers(table: pa.Table) -> dict[str, dict]:
    """Return the notes that `pack` was given, by direction."""
    notes = [json.loads(text) for text in table["header"].to_pylist()]
    return dict(zip(table["direction"].to_pylist(), notes, strict=True))


def unpack(table: pa.Table, direction: str, nominal: Scored, labels: Labels) -> Varied:
    """Return the varied events that `pack` was given.

    Args:
        table: From `packed_table`.
        direction: One of its directions.
        nominal: The same nominal events.
        labels: What their indices stand for now.
    """
    row = table["direction"].to_pylist().index(direction)
    header = json.loads(table["header"][row].as_py())
    arrays = {}
    for name, dtype in ARRAY_TYPES.items():
        content = table[name][row].as_buffer()
        arrays[name] = _decompress(content, header["sizes"][name], np.dtype(dtype))
    stored_labels = Labels(*header["labels"])
    return from_arrays(arrays, nominal, stored_labels, labels)


def from_arrays(stored: Mapping[str, NDArray], nominal: Scored, stored_labels: Labels, labels: Labels) -> Varied:
    """Undo `to_arrays`, and turn indices into `stored_labels` into indices into `labels`."""
    process_index = _renumbering(stored_labels.processes, labels.processes)
    category_index = _renumbering(stored_labels.categories, labels.categories)

    weight = _restored(stored["weight"], nominal.weight)
    origin = stored["origin"].cumsum(dtype=np.intp)
    is_new = origin < 0

    def of_moved(of_nominal: NDArray, of_new: NDArray) -> NDArray:
        """Return a value for each moved event: that of its nominal row, or the stored one if it is new."""
        values = of_nominal[origin] if len(nominal) else np.empty(len(origin), of_nominal.dtype)
        values[is_new] = of_new
        return values

    nominal_scores = _nominal_scores(nominal, origin)
    moved = Scored(
        event_id=of_moved(nominal.event_id, stored["new_id"]),
        process=of_moved(nominal.process, process_index[stored["new_process"]]),
        category=category_index[stored["category"]],
        scores=_restored(stored["scores"].reshape(nominal_scores.shape), nominal_scores),
        weight=of_moved(weight, stored["new_weight"]),
        variable=None if nominal.variable is None else stored["variable"],
        terms=None if nominal.terms is None else terms_of_moved(nominal, origin, stored["new_terms"]),
    )
    weight[origin[~is_new]] = 0.0  # these events count among the moved ones
    return Varied(weight, moved, origin)


def terms_of_moved(nominal: Scored, origin: Rows, new_terms: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the coefficients of moved events: those of their nominal row, or for new events `new_terms` in turn."""
    assert nominal.terms is not None
    is_new = origin < 0
    if not is_new.any():
        return nominal.terms[origin]
    new_terms = new_terms.reshape(is_new.sum(), -1)
    terms = np.empty((len(origin), new_terms.shape[1]), np.float32)
    terms[is_new] = new_terms
    if not is_new.all():
        terms[~is_new] = nominal.terms[origin[~is_new]]
    return terms


def _renumbering(stored: Sequence[str], wanted: Sequence[str]) -> Rows:
    """Return the index among `wanted` of each stored name, or -1. A last entry keeps the index -1 as it is."""
    indices = [wanted.index(name) if name in wanted else -1 for name in stored]
    return np.array([*indices, -1], np.intp)


def _nominal_scores(nominal: Scored, origin: Rows) -> NDArray[np.float32]:
    """Return the nominal scores of each moved event. Any will do for a new one: it gets the last nominal event's."""
    if not len(nominal):
        return np.zeros((len(origin), nominal.scores.shape[1]), np.float32)
    return nominal.scores.take(origin, axis=0)


def _difference(values: NDArray, nominal: NDArray) -> NDArray:
    """Subtract the floats' bits as integers, and renumber 0, -1, 1, -2, ... as 0, 1, 2, 3, ... ("zigzag").

    A small negative difference then starts with zeros too.
    """
    integer_type = f"i{values.itemsize}"
    difference = np.ascontiguousarray(values).view(integer_type) - nominal.view(integer_type)
    sign = difference >> (8 * values.itemsize - 1)  # 0 or -1
    return (difference << 1) ^ sign


def _restored(zigzag: NDArray, nominal: NDArray) -> NDArray:
    """Undo `_difference`."""
    unsigned_type = f"u{zigzag.itemsize}"
    bits = (zigzag.view(unsigned_type) >> 1).view(zigzag.dtype)
    bits ^= -(zigzag & 1)  # the lowest bit is the sign
    bits += nominal.view(zigzag.dtype)
    return bits.view(nominal.dtype)


def _compress(array: NDArray) -> bytes:
    """Return the compressed bytes of an array: the first bytes of all its numbers, then the second ones and so on."""
    bytes_by_number = array.view(np.uint8).reshape(len(array), array.itemsize)
    return pa.compress(bytes_by_number.T.tobytes(), CODEC, asbytes=True)


def _decompress(content: pa.Buffer, size: int, dtype: np.dtype) -> NDArray:
    """Undo `_compress`, for an array of `size` numbers."""
    bytes_by_number = np.empty((size, dtype.itemsize), np.uint8)
    if size:
        raw = pa.decompress(content, bytes_by_number.size, CODEC)
        bytes_by_place = np.frombuffer(raw, np.uint8).reshape(dtype.itemsize, size)
        for place in range(dtype.itemsize):  # faster than one transposition
            bytes_by_number[:, place] = bytes_by_place[place]
    return bytes_by_number.view(dtype).reshape(-1)
