"""What a selection function returns, and helpers for writing one."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import awkward as ak
import numpy as np

from analysis.errors import AnalysisError, suggestion

Branches = Mapping[str, Any]


@dataclass(frozen=True)
class ObjectList:
    """Objects from which the classifier makes its own inputs.

    Args:
        objects: A list of objects an event, or one object an event, with `pt` and `phi` and perhaps `eta` and `mass`:
            records such as `events.Jet[good]`, or arrays by these names. An object whose pt is not positive is absent.
        keep: How many objects of an event the classifier sees, besides their number; by default four of a list.
        fields: What it sees of each besides the momentum, such as a tagger's output.
        sort_by: The field whose highest values are kept.
    """

    objects: Any
    keep: int | None = None
    fields: Sequence[str] = ()
    sort_by: str = "pt"


@dataclass(frozen=True)
class Selected:
    """What a selection returns.

    Features, channels and the weight have one value for each event, or for each event that passes all cuts.
    """

    cuts: Mapping[str, Any]
    """Conditions by name, applied in order; None fails."""
    features: Mapping[str, Any] = field(default_factory=dict)
    """The classifier's inputs; None and NaN are missing values."""
    channels: Mapping[str, Any] = field(default_factory=dict)
    """Conditions that exclude each other; an event in no channel is dropped."""
    weight: Any = None
    """A further factor on the weight of simulated events."""
    feature_sets: Mapping[str, Sequence[str]] = field(default_factory=dict)
    columns: Mapping[str, Any] = field(default_factory=dict)
    """Arrays over all events that corrections and uncertainties may use as if they were in the file."""
    objects: Mapping[str, Any] = field(default_factory=dict)
    """An `ObjectList`, or just its objects, for each name. The classifier makes further inputs from them."""
    cut_variables: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """For the N-1 plots: by cut, the variables that it acts on, each by its name and with a value for every event."""


class InputWarning(UserWarning):
    """Raise this with `warnings.warn` in a selection, and the cutflow reports it once for each dataset."""


def branches_of(events: ak.Array | Branches) -> Branches:
    """Return the events under the names that the file has for their columns: `branches_of(events)["Jet_pt"]`."""
    return events if isinstance(events, Mapping) else _NanoBranches(events)


class _NanoBranches(Branches):
    """NanoEvents as a mapping, in which "Jet_pt" is `events.Jet.pt`."""

    def __init__(self, events: ak.Array) -> None:
        self._events = events
        records = events.layout.form
        # The members of each collection; none for a column that stands alone, such as `run`.
        self._fields = {name: content.fields for name, content in zip(records.fields, records.contents, strict=True)}

    def __contains__(self, name: object) -> bool:
        collection, _, member = str(name).partition("_")
        stands_alone = self._fields.get(name) == []
        return stands_alone or member in self._fields.get(collection, ())

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        collection, _, member = name.partition("_")
        array = self._events[name] if name in self._fields else self._events[collection, member]
        if array.ndim == 1:
            return ak.to_numpy(array)
        return ak.without_parameters(ak.materialize(array))

    def __iter__(self) -> Iterator[str]:
        for name, members in self._fields.items():
            if not members:
                yield name
            for member in members:
                yield f"{name}_{member}"

    def __len__(self) -> int:
        return sum(1 for _ in self)


def any_trigger(events: ak.Array | Branches, triggers: Sequence[str]) -> np.ndarray:
    """Return which events fire any of those of these HLT paths that the file has. It is an error if it has none."""
    branches = branches_of(events)
    present = []
    absent = []
    for trigger in triggers:
        branch = trigger_branch(trigger, branches)
        if branch:
            present.append(branch)
        else:
            absent.append(trigger)

    if not present:
        paths = [name for name in branches if name.startswith("HLT_")]
        hint = "; it has no HLT_ branch at all"
        if paths:
            hint = suggestion(f"HLT_{triggers[0].removeprefix('HLT_')}", paths)
        raise AnalysisError(f"the file has none of the triggers {', '.join(triggers)}{hint}")
    for trigger in absent:
        warnings.warn(f"the trigger {trigger} is absent, and the others decide", InputWarning, stacklevel=2)
    return np.logical_or.reduce([branches[branch] > 0 for branch in present])


def trigger_branch(name: str, branches: Branches) -> str | None:
    """Return the file's column for a trigger that is named with or without HLT_; None if it has none."""
    for branch in (f"HLT_{name}", name):
        if branch in branches:
            return branch
    return None
