"""Lists of objects that a selection hands to the classifier, and the plain features that they become."""

from collections.abc import Mapping, Sequence
from typing import Any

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


def object_list(name: str, section: ObjectExpressions, scope: Scope, cut_scope: Scope) -> ObjectList:
    """One entry of `selection.objects`.

    Args:
        name: The entry's name.
        section: Its expressions.
        scope: Gives their values.
        cut_scope: Gives that of `where`.
    """
    texts = section.model_dump(include=set(KINEMATICS), exclude_none=True) | section.fields
    arrays = {field: scope.value(text, f"objects.{name}.{field}") for field, text in texts.items()}
    if section.where:
        wanted = cut_scope.value(section.where, f"objects.{name}.where")
        if ops.is_list(wanted) and not ops.same_shape(wanted, arrays["pt"]):
            raise AnalysisError(f"objects.{name}.where ({section.where}) must have a value for each one of 'pt'")
        arrays["pt"] = ops.where(ops.truth(wanted), arrays["pt"], 0)
    return ObjectList(arrays, section.keep, list(section.fields), section.sort_by)


def object_features(name: str, given: Any, rows: Mapping[int, np.ndarray]) -> dict[str, np.ndarray]:
    """Features such as `jets.count` and `jets[0].pt`; all those of an absent object are zero.

    Args:
        name: The name of the list.
        given: An `ObjectList`, or just its `objects`.
        rows: The wanted events, for each number of events that `given` may cover.
    """
    given = given if isinstance(given, ObjectList) else ObjectList(given)
    try:
        if isinstance(given.fields, str):
            raise ValueError(f"'fields' must be a list, such as [{given.fields!r}]")
        if not isinstance(name, str) or not NAME.fullmatch(name):
            raise ValueError(NAME_RULE)
        objects, is_list = _flattened(given)
        keep = given.keep if given.keep is not None else KEPT_OF_A_LIST if is_list else 1
        if not isinstance(keep, int) or not 0 <= keep <= MAX_KEPT_OBJECTS:
            raise ValueError(f"'keep' must be a whole number from 0 to {MAX_KEPT_OBJECTS}, not {keep!r}")
        if objects.events not in rows:
            raise ValueError(f"they must cover each of {max(rows):,} events, not {objects.events:,}")
    except ValueError as error:
        raise AnalysisError(f"the objects {name!r}: {error}") from None

    if not (present := objects["pt"] > 0).all():
        objects = objects.take(present)
    if keep:
        objects = objects.sorted_by(given.sort_by)
    counts, starts = (values[rows[objects.events]] for values in (objects.counts, objects.starts))
    features = {f"{name}.count": counts.astype(np.float32)} if is_list else {}
    shown = [field for field in dict.fromkeys([*KINEMATICS, *given.fields]) if field in objects.fields]
    ending_in_zero = {field: np.concatenate([objects[field], [0]], dtype=np.float32) for field in shown}
    for values in ending_in_zero.values():
        values[np.isinf(values)] = np.nan
    for position in range(keep):
        index = np.where(counts > position, starts + position, len(objects.event))
        features |= {f"{name}[{position}].{field}": values.take(index) for field, values in ending_in_zero.items()}
    return features


def _flattened(given: ObjectList) -> tuple[Objects, bool]:
    """The objects, and whether they came as lists."""
    if isinstance(given.objects, Objects):
        return given.objects, True
    arrays = _arrays(given.objects, [*given.fields, given.sort_by])
    if _is_constant(arrays["pt"]):
        raise ValueError("'pt' must have a value for each event")
    pt, counts, is_list = _flat(arrays["pt"], "pt")
    fields = {}
    for field, array in arrays.items():
        if _is_constant(array):
            fields[field] = np.full(len(pt), array)
            continue
        fields[field], own_counts, _ = _flat(array, field)
        if not np.array_equal(own_counts, counts):
            raise ValueError(f"{field!r} must have a value for each one of 'pt'")
    return Objects(len(counts), np.repeat(np.arange(len(counts)), counts), fields), is_list


def _is_constant(values: Any) -> bool:
    return np.isscalar(values) or getattr(values, "ndim", 1) == 0


def _arrays(objects: Any, more: Sequence[str]) -> dict[str, Any]:
    if isinstance(objects, Mapping):
        available = dict(objects)
    elif isinstance(objects, ak.Array) and objects.fields:
        # A sum of vectors stores Cartesian components, and computes the others.
        computed = KINEMATICS if {"z", "pz"} & set(objects.fields) else ("pt", "phi")
        available = {field: getattr(objects, field) for field in computed if hasattr(objects, field)}
        available = {field: objects[field] for field in objects.fields if field not in available} | available
    else:
        raise ValueError(f"expected records or arrays by name, not {type(objects).__name__}")
    for field in "pt", "phi", *more:
        if field not in available:
            raise ValueError(f"they have no {field!r}{suggestion(field, available)}")
    return {field: available[field] for field in (*KINEMATICS, *more) if field in available}


def _flat(array: Any, field: str) -> tuple[np.ndarray, np.ndarray, bool]:
    """All values, with NaN for None; how many each event has; and whether they are in lists."""
    array = ak.Array(array)
    counts = np.ones(len(array), np.intp)
    if is_list := array.ndim == 2:
        array = ak.fill_none(array, [], axis=0)
        array, counts = ak.flatten(array), ak.to_numpy(ak.num(array))
    values = ak.to_numpy(array) if array.ndim == 1 and not array.fields else None
    if values is None or values.dtype.kind not in "biuf":
        raise ValueError(f"{field!r} must be one number an object")
    return np.ma.filled(values.astype(np.float32), np.nan), counts, is_list
