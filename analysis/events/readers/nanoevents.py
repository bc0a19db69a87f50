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
    warn_missing_crossrefs = False
    error_missing_event_ids = False
    mixins = NanoAODSchema.mixins | dict.fromkeys(["PFMET", "RawPFMET", "TrkMET"], "MissingET")


class _Buffers(BaseSourceMapping):
    def __init__(self, columns: ChunkColumns, types: dict[str, NumberType], leaders: dict[str, str]) -> None:
        super().__init__(None, 0, columns.length, virtual=True)
        self._columns, self._types, self._leaders = columns, types, leaders
        self._counts: dict[str, np.ndarray] = {}

    def _count(self, collection: str) -> np.ndarray:
        if collection not in self._counts:
            self._counts[collection] = ak.to_numpy(ak.num(self._columns[self._leaders[collection]], axis=1))
        return self._counts[collection]

    def extract_column(self, name: str, *_: Any, **__: Any) -> ak.Array:
        if name[0] == "n" and name[1:] in self._leaders:
            return ak.Array(self._count(name[1:]))
        column, collection = ak.to_packed(self._columns[name]), name.partition("_")[0]
        if collection in self._leaders and not np.array_equal(np.diff(column.layout.offsets), self._count(collection)):
            raise FileError(f"{self._columns.file.path}: {name} and {self._leaders[collection]} differ in length")
        stored, declared = dtype_of(column), self._types[name].dtype
        if stored.kind == "f" and declared.kind != "f":  # a null has become NaN
            raise FileError(f"{self._columns.file.path}: column {name!r} holds integers or flags, but some are empty")
        return column if stored == declared else ak.values_astype(column, declared)

    def get_column_handle(self, source: Any, name: str, allow_missing: bool) -> str:
        return name

    def _column_source(self, uuid: str, path: str) -> None:
        return None

    @classmethod
    def _extract_base_form(cls, types: dict[str, NumberType]) -> dict[str, Any]:
        contents = []
        for name, (dtype, is_list) in types.items():
            form = {
                "class": "NumpyArray",
                "primitive": dtype.name,
                "parameters": {},
                "form_key": quote(f"{name},!load"),
            }
            if is_list:
                content = form | {"form_key": quote(f"{name},!load,!content")}
                form = {"class": "ListOffsetArray", "offsets": "i64", "content": content, "form_key": form["form_key"]}
            contents.append(form)
        return {"class": "RecordArray", "fields": list(types), "contents": contents, "parameters": {}, "form_key": ""}

    def __len__(self) -> int:
        return self._columns.length

    def __iter__(self) -> Iterator[str]:
        raise NotImplementedError


def nano_events(columns: ChunkColumns, metadata: dict[str, Any]) -> ak.Array:
    """NanoAOD's collections if the file has a list such as Jet_pt; otherwise each column is a field of its own.

    Args:
        columns: The chunk.
        metadata: What becomes `events.metadata`.
    """
    types = {name: kind for name in columns if not {",", "!"} & set(name) and (kind := columns.number_type(name))}
    leaders: dict[str, str] = {}
    if is_nano := any(kind.is_list and name[0].isupper() and name.endswith("_pt") for name, kind in types.items()):
        types, leaders = _with_counters(types)
    buffers = _Buffers(columns, types, leaders)

    def build(schema: Any) -> ak.Array:
        form = buffers._extract_base_form(types)
        form["parameters"]["metadata"] = metadata
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            built = schema(form)
        key = tuple_to_key(("chunk", "events", f"0-{columns.length}"))
        return NanoEventsFactory(built, buffers, key, mode="virtual").events()

    if not is_nano:
        return build(BaseSchema)
    events = build(_Schema)
    if slimmed := [name for name in events.fields if name in _Schema.mixins and not _is_complete(events, name)]:
        mixins = {name: mixin for name, mixin in _Schema.mixins.items() if name not in slimmed}
        return build(type("Slimmed", (_Schema,), {"mixins": mixins}))
    return events


def _is_complete(events: ak.Array, collection: str) -> bool:
    """coffea refuses all of a collection that lacks a part of its four-vector."""
    try:
        events[collection]
    except ValueError:
        return False
    return True


def _with_counters(types: dict[str, NumberType]) -> tuple[dict[str, NumberType], dict[str, str]]:
    """Count each collection by one of its own lists: a stored nJet may be absent, or count something else."""
    leaders: dict[str, str] = {}
    for name, kind in types.items():
        collection, _, member = name.partition("_")
        if kind.is_list and member and collection not in types and (collection not in leaders or member == "pt"):
            leaders[collection] = name
    prefixes = {name.partition("_")[0] for name in types}
    kept = {
        name: kind
        for name, kind in types.items()
        if not (name[0] == "n" and name[1:] in prefixes) and (kind.is_list or name.partition("_")[0] not in leaders)
    }
    return kept | {f"n{collection}": NumberType(np.dtype(np.int64), False) for collection in leaders}, leaders
