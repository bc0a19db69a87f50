"""coffea's NanoEvents over the columns of a chunk, whatever the file's format and with shifted columns in place."""

import warnings
from collections.abc import Iterator
from typing import Any

import awkward as ak
import numpy as np
from coffea.nanoevents import BaseSchema, NanoAODSchema, NanoEventsFactory
from coffea.nanoevents.mapping.base import BaseSourceMapping
from coffea.nanoevents.util import quote, tuple_to_key

from analysis.events.expressions.operations import dtype_of
from analysis.events.readers.columns import ChunkColumns
from analysis.events.readers.event_file import FileError, NumberType


class _Schema(NanoAODSchema):
    """NanoAOD, also if it is slimmed or has v15's names for MET."""

    warn_missing_crossrefs = False
    error_missing_event_ids = False
    mixins = NanoAODSchema.mixins | dict.fromkeys(["PFMET", "RawPFMET", "TrkMET"], "MissingET")


class _Buffers(BaseSourceMapping):
    """What coffea asks for a column when the user's code first touches it. The methods' names are coffea's.

    Args:
        columns: The chunk.
        types: The columns to offer.
        counted_by: For each collection, the list whose lengths stand for its counter, as Jet_pt for nJet.
    """

    def __init__(self, columns: ChunkColumns, types: dict[str, NumberType], counted_by: dict[str, str]) -> None:
        super().__init__(None, 0, columns.length, virtual=True)
        self._columns = columns
        self._types = types
        self._counted_by = counted_by
        self._counts: dict[str, np.ndarray] = {}

    def _count(self, collection: str) -> np.ndarray:
        if collection not in self._counts:
            lists = self._columns[self._counted_by[collection]]
            self._counts[collection] = ak.to_numpy(ak.num(lists, axis=1))
        return self._counts[collection]

    def extract_column(self, name: str, *_: Any, **__: Any) -> ak.Array:
        if name.startswith("n") and name[1:] in self._counted_by:
            return ak.Array(self._count(name[1:]))

        path = self._columns.file.path
        column = ak.to_packed(self._columns[name])
        collection = _collection_of(name)
        if collection in self._counted_by:
            lengths = np.diff(column.layout.offsets)
            if not np.array_equal(lengths, self._count(collection)):
                raise FileError(f"{path}: {name} and {self._counted_by[collection]} differ in length")
        stored_type = dtype_of(column)
        declared_type = self._types[name].dtype
        if stored_type.kind == "f" and declared_type.kind != "f":  # a null has become NaN
            raise FileError(f"{path}: column {name!r} holds integers or flags, but some are empty")
        return column if stored_type == declared_type else ak.values_astype(column, declared_type)

    def get_column_handle(self, source: Any, name: str, allow_missing: bool) -> str:
        return name

    def _column_source(self, uuid: str, path: str) -> None:
        return None

    @classmethod
    def _extract_base_form(cls, types: dict[str, NumberType]) -> dict[str, Any]:
        """Describe the columns as one of awkward's forms. A `form_key` tells coffea which steps load an array."""
        contents = []
        for name, (dtype, is_list) in types.items():
            load = quote(f"{name},!load")
            form = {"class": "NumpyArray", "primitive": dtype.name, "parameters": {}, "form_key": load}
            if is_list:
                elements = form | {"form_key": quote(f"{name},!load,!content")}
                form = {"class": "ListOffsetArray", "offsets": "i64", "content": elements, "form_key": load}
            contents.append(form)
        return {"class": "RecordArray", "fields": list(types), "contents": contents, "parameters": {}, "form_key": ""}

    def __len__(self) -> int:
        return self._columns.length

    def __iter__(self) -> Iterator[str]:
        raise NotImplementedError


def nano_events(columns: ChunkColumns, metadata: dict[str, Any]) -> ak.Array:
    """Return a chunk as NanoEvents, with `metadata` as their `events.metadata`.

    They have NanoAOD's collections if the file has a list such as Jet_pt. Otherwise each column is a field of its own.
    """
    types = _numeric_columns(columns)
    is_nanoaod = any(types[name].is_list and name[0].isupper() and name.endswith("_pt") for name in types)
    counted_by: dict[str, str] = {}
    if is_nanoaod:
        counted_by = _counting_lists(types)
        types = _with_counters(types, counted_by)
    buffers = _Buffers(columns, types, counted_by)

    def build(schema_class: Any) -> ak.Array:
        form = buffers._extract_base_form(types)
        form["parameters"]["metadata"] = metadata
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            schema = schema_class(form)
        key = tuple_to_key(("chunk", "events", f"0-{columns.length}"))
        return NanoEventsFactory(schema, buffers, key, mode="virtual").events()

    if not is_nanoaod:
        return build(BaseSchema)
    events = build(_Schema)
    incomplete = [name for name in events.fields if name in _Schema.mixins and not _is_complete(events, name)]
    if not incomplete:
        return events

    class SlimmedSchema(_Schema):
        """The incomplete collections are plain records in it, without the methods of vectors."""

        mixins = {name: mixin for name, mixin in _Schema.mixins.items() if name not in incomplete}

    return build(SlimmedSchema)


def _numeric_columns(columns: ChunkColumns) -> dict[str, NumberType]:
    types = {}
    for name in columns:
        if "," in name or "!" in name:  # these have a meaning in a form's key
            continue
        number_type = columns.number_type(name)
        if number_type:
            types[name] = number_type
    return types


def _is_complete(events: ak.Array, collection: str) -> bool:
    """coffea refuses all of a collection that lacks a part of its four-vector."""
    try:
        events[collection]
    except ValueError:
        return False
    return True


def _collection_of(name: str) -> str:
    return name.partition("_")[0]


def _counting_lists(types: dict[str, NumberType]) -> dict[str, str]:
    """For each collection one of its lists, at best its pT: a stored nJet may be absent, or count something else."""
    counted_by: dict[str, str] = {}
    for name, number_type in types.items():
        collection, _, member = name.partition("_")
        is_member = number_type.is_list and member and collection not in types
        if is_member and (collection not in counted_by or member == "pt"):
            counted_by[collection] = name
    return counted_by


def _with_counters(types: dict[str, NumberType], counted_by: dict[str, str]) -> dict[str, NumberType]:
    """The columns with a counter for each collection, and without those that coffea would misplace."""
    collections = set(map(_collection_of, types))
    kept = {}
    for name, number_type in types.items():
        is_stored_counter = name.startswith("n") and name[1:] in collections
        is_number_among_lists = not number_type.is_list and _collection_of(name) in counted_by
        if not is_stored_counter and not is_number_among_lists:
            kept[name] = number_type
    for collection in counted_by:
        kept[f"n{collection}"] = NumberType(np.dtype(np.int64), is_list=False)
    return kept
