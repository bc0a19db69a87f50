"""Lists of objects that a selection hands to the classifier, and the plain features that they become."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import awkward as ak
import numpy as np

from analysis.config.base import NAME, NAME_RULE
from analysis.config.inputs import MAX_KEPT_OBJECTS, ObjectExpressions
from analysis.errors import AnalysisError, suggestion
from analysis.events.expressions import operations as ops
from analysis.events.expressions.evaluate import Scope
from analysis.events.objects import KINEMATICS, Objects
from analysis.events.selection import ObjectList

KEPT_OF_A_LIST = 4


class _FlatField(NamedTuple):
    """The values of one field for all objects, with NaN for None."""

    values: np.ndarray
    counts: np.ndarray
    """How many objects each event has."""
    is_list: bool
    """False if the field came as one value an event."""


def object_list(name: str, section: ObjectExpressions, scope: Scope, cut_scope: Scope) -> ObjectList:
    """Return the objects that one entry of `selection.objects` describes.

    Args:
        name: The entry's name.
        section: Its expressions.
        scope: Gives their values.
        cut_scope: Gives the value of `where`.
    """
    expressions = section.model_dump(include=set(KINEMATICS), exclude_none=True) | section.fields
    arrays = {}
    for field, expression in expressions.items():
        arrays[field] = scope.value(expression, f"objects.{name}.{field}")
    if section.where:
        wanted = cut_scope.value(section.where, f"objects.{name}.where")
        if ops.is_list(wanted) and not ops.same_shape(wanted, arrays["pt"]):
            raise AnalysisError(f"objects.{name}.where ({section.where}) must have a value for each one of 'pt'")
        arrays["pt"] = ops.where(wanted, arrays["pt"], 0)  # an object without pT is absent
    return ObjectList(arrays, section.keep, list(section.fields), section.sort_by)


def object_features(name: str, given: Any, rows: Mapping[int, np.ndarray]) -> dict[str, np.ndarray]:
    """Return features such as `jets.count` and `jets[0].pt`; all those of an absent object are zero.

    Args:
        name: The name of the list.
        given: An `ObjectList`, or just its `objects`.
        rows: The rows of the wanted events, for each number of events that `given` may cover: all those of the chunk,
            or those that pass the cuts.
    """
    given = given if isinstance(given, ObjectList) else ObjectList(given)
    try:
        if isinstance(given.fields, str):
            raise ValueError(f"'fields' must be a list, such as [{given.fields!r}]")
        if not isinstance(name, str) or not NAME.fullmatch(name):
            raise ValueError(NAME_RULE)
        objects, is_list = _flattened(given)
        keep = _number_to_keep(given, is_list)
        if objects.events not in rows:
            raise ValueError(f"they must cover each of {max(rows):,} events, not {objects.events:,}")
    except ValueError as error:
        raise AnalysisError(f"the objects {name!r}: {error}") from None

    is_present = objects["pt"] > 0
    if not is_present.all():
        objects = objects.take(is_present)
    if keep:
        objects = objects.sorted_by(given.sort_by)
    wanted_rows = rows[objects.events]
    counts = objects.counts[wanted_rows]
    starts = objects.starts[wanted_rows]

    # One more object, all of zeros, stands in for any that an event lacks.
    padded = {}
    for field in (*KINEMATICS, *given.fields):
        if field in objects.fields:
            values = np.concatenate([objects[field], [0]], dtype=np.float32)
            values[np.isinf(values)] = np.nan
            padded[field] = values
    stand_in = len(objects.event)

    features = {f"{name}.count": counts.astype(np.float32)} if is_list else {}
    for position in range(keep):
        index = np.where(counts > position, starts + position, stand_in)
        for field, values in padded.items():
            features[f"{name}[{position}].{field}"] = values.take(index)
    return features


def _number_to_keep(given: ObjectList, is_list: bool) -> int:
    if given.keep is None:
        return KEPT_OF_A_LIST if is_list else 1
    if not isinstance(given.keep, int) or not 0 <= given.keep <= MAX_KEPT_OBJECTS:
        raise ValueError(f"'keep' must be a whole number from 0 to {MAX_KEPT_OBJECTS}, not {given.keep!r}")
    return given.keep


def _flattened(given: ObjectList) -> tuple[Objects, bool]:
    """The objects, and whether they came as lists."""
    if isinstance(given.objects, Objects):
        return given.objects, True
    arrays = _arrays_by_field(given.objects, [*given.fields, given.sort_by])
    if _is_constant(arrays["pt"]):
        raise ValueError("'pt' must have a value for each event")
    pt = _flat_field(arrays["pt"], "pt")
    fields = {}
    for field, array in arrays.items():
        if _is_constant(array):
            fields[field] = np.full(len(pt.values), array)
            continue
        flat = _flat_field(array, field)
        if not np.array_equal(flat.counts, pt.counts):
            raise ValueError(f"{field!r} must have a value for each one of 'pt'")
        fields[field] = flat.values
    return Objects.from_counts(pt.counts, fields), pt.is_list


def _is_constant(values: Any) -> bool:
    return np.isscalar(values) or getattr(values, "ndim", 1) == 0


def _arrays_by_field(objects: Any, more_fields: Sequence[str]) -> dict[str, Any]:
    """The kinematics that some records or named arrays have, and `more_fields`, which they must have."""
    if isinstance(objects, Mapping):
        available = dict(objects)
    elif isinstance(objects, ak.Array) and objects.fields:
        available = _fields_of_records(objects)
    else:
        raise ValueError(f"expected records or arrays by name, not {type(objects).__name__}")
    for field in ("pt", "phi", *more_fields):
        if field not in available:
            raise ValueError(f"they have no {field!r}{suggestion(field, available)}")
    return {field: available[field] for field in (*KINEMATICS, *more_fields) if field in available}


def _fields_of_records(records: ak.Array) -> dict[str, Any]:
    fields = {field: records[field] for field in records.fields}
    # A sum of vectors stores Cartesian components, and computes the others.
    has_pz = "z" in fields or "pz" in fields
    for field in KINEMATICS if has_pz else ("pt", "phi"):
        if hasattr(records, field):
            fields[field] = getattr(records, field)
    return fields


def _flat_field(array: Any, field: str) -> _FlatField:
    array = ak.Array(array)
    is_list = array.ndim == 2
    if is_list:
        lists = ak.fill_none(array, [], axis=0)
        counts = ak.to_numpy(ak.num(lists))
        array = ak.flatten(lists)
    else:
        counts = np.ones(len(array), np.intp)
    values = ak.to_numpy(array) if array.ndim == 1 and not array.fields else None
    if values is None or values.dtype.kind not in ops.NUMERIC:
        raise ValueError(f"{field!r} must be one number an object")
    return _FlatField(np.ma.filled(values.astype(np.float32), np.nan), counts, is_list)
