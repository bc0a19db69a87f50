"""Lists of particles as flat numpy arrays, which is several times faster than slicing awkward's records."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import awkward as ak
import numpy as np

from analysis.errors import AnalysisError
from analysis.events.expressions import operations as ops

KINEMATICS = ("pt", "eta", "phi", "mass")


@dataclass(frozen=True)
class Objects:
    """All objects of one kind in a chunk, one event after the other: `jets["pt"]` has a value for each jet."""

    events: int
    """The number of events in the chunk."""
    event: np.ndarray
    """For each object, the row of its event."""
    fields: dict[str, np.ndarray]

    @classmethod
    def of(cls, branches: Mapping[str, Any], names: Mapping[str, str]) -> Self:
        """Return the objects in a chunk's columns; `names` gives the column of each field, and must hold "pt"."""
        _, counts = ops.flat(ops.lists(branches[names["pt"]], names["pt"]))
        fields = {}
        for field, branch in names.items():
            fields[field], field_counts = ops.flat(ops.lists(branches[branch], branch))
            if not np.array_equal(field_counts, counts):
                raise AnalysisError(f"{branch} and {names['pt']} differ in length")
        return cls.from_counts(counts, fields)

    @classmethod
    def from_counts(cls, counts: np.ndarray, fields: dict[str, np.ndarray]) -> Self:
        """Return the objects that have these fields, given how many of them each event has."""
        return cls(len(counts), np.repeat(np.arange(len(counts)), counts), fields)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.fields[name]

    @cached_property
    def counts(self) -> np.ndarray:
        """How many objects each event has."""
        return np.bincount(self.event, minlength=self.events)

    @cached_property
    def starts(self) -> np.ndarray:
        """The index of each event's first object."""
        return ops.list_starts(self.counts)

    @property
    def ranks(self) -> np.ndarray:
        """Each object's place in its event, from 0."""
        return np.arange(len(self.event)) - self.starts[self.event]

    def without(self, field: str) -> Self:
        """Return the same objects without one of their fields."""
        fields = {name: values for name, values in self.fields.items() if name != field}
        return type(self)(self.events, self.event, fields)

    def total(self, values: np.ndarray) -> np.ndarray:
        """Return each event's sum of `values`, which has one for each object."""
        return np.bincount(self.event, values, self.events)

    def as_lists(self, values: np.ndarray) -> ak.Array:
        """Return `values`, which has one for each object, as a list for each event."""
        return ops.unflat(values, self.counts)

    def take(self, chosen: np.ndarray) -> Self:
        """Return some of the objects, which are given as indices or as a mask."""
        index = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return type(self)(self.events, self.event[index], self._fields_at(index))

    def joined(self, other: Self) -> Self:
        """Return both lists as one, which is not in the order of the events until it is `sorted_by` something."""
        fields = {name: np.concatenate([values, other[name]]) for name, values in self.fields.items()}
        return type(self)(self.events, np.concatenate([self.event, other.event]), fields)

    def in_events(self, rows: np.ndarray) -> Self:
        """Return the objects of the events in these rows, which then count as the events 0, 1, 2 and so on."""
        counts = self.counts[rows]
        new_event = np.repeat(np.arange(len(rows)), counts)
        moves_by = self.starts[rows] - ops.list_starts(counts)
        index = np.arange(len(new_event)) + moves_by[new_event]
        return type(self)(len(rows), new_event, self._fields_at(index))

    def sorted_by(self, name: str) -> Self:
        """Return the objects in falling order within each event. Equal values keep their order, and NaN comes last."""
        # One integer holds both the event and the value, since sorting by it is much faster than by two keys.
        key = (self.event << 32) - _ordered_integers(self[name])
        is_sorted = (key[1:] >= key[:-1]).all()
        return self if is_sorted else self.take(np.argsort(key, kind="stable"))

    def nth(self, position: int) -> "Particle":
        """Return each event's object at a position, from 0; all its fields are zero where the event has too few."""
        exists = self.counts > position
        rows = np.flatnonzero(exists)
        fields = {}
        for name, values in self._fields_at(self.starts[rows] + position).items():
            if len(rows) == self.events:
                fields[name] = values.astype(np.float32, copy=False)
            else:
                fields[name] = np.zeros(self.events, np.float32)
                fields[name][rows] = values
        return Particle(exists, **fields)

    def _fields_at(self, index: np.ndarray) -> dict[str, np.ndarray]:
        return {name: values[index] for name, values in self.fields.items()}


def _ordered_integers(values: np.ndarray) -> np.ndarray:
    """Integers of 32 bits that have the same order as the values in single precision; NaN is the lowest."""
    without_nan = np.fmax(values, -np.inf, dtype=np.float32)
    bits = without_nan.view(np.int32).astype(np.int64)
    # A float is a sign and a magnitude, and the bits of the magnitude rise with it.
    return np.where(bits < 0, -(bits & 0x7FFFFFFF), bits)


class Particle:
    """One particle in each event.

    Args:
        exists: Which events have it.
        fields: Its pt, eta, phi and mass, and any further values.
    """

    def __init__(self, exists: np.ndarray, **fields: np.ndarray) -> None:
        self.exists = exists
        self.fields = fields
        self.pt = fields["pt"]
        self.eta = fields["eta"]
        self.phi = fields["phi"]
        self.mass = fields["mass"]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.fields[name]

    @cached_property
    def p4(self) -> np.ndarray:
        """The four rows E, px, py and pz."""
        p4 = np.array([self.mass, np.cos(self.phi), np.sin(self.phi), np.sinh(self.eta)])
        p4[1:] *= self.pt
        p4[0] = np.sqrt(self.mass**2 + _momentum_squared(p4))  # the mass above only held this row's place
        return p4

    @classmethod
    def from_p4(cls, p4: np.ndarray) -> "Particle":
        """Return the particle that has the four-momentum (E, px, py, pz)."""
        _, px, py, pz = p4
        pt = np.sqrt(px * px + py * py)
        eta = np.arcsinh(pz / np.maximum(pt, 1e-6))
        particle = cls(pt > 0, pt=pt, eta=eta, phi=np.arctan2(py, px), mass=mass(p4))
        particle.p4 = p4
        return particle

    def __add__(self, other: "Particle") -> "Particle":
        return self.from_p4(self.p4 + other.p4)

    def delta_phi(self, other: "Particle") -> np.ndarray:
        return delta_phi(self.phi, other.phi)

    def delta_r(self, other: "Particle") -> np.ndarray:
        return np.sqrt((self.eta - other.eta) ** 2 + self.delta_phi(other) ** 2)


def _momentum_squared(p4: np.ndarray) -> np.ndarray:
    # Written out: the rounding of sum() and einsum() depends on the size of the chunk.
    return p4[1] ** 2 + p4[2] ** 2 + p4[3] ** 2


def mass(p4: np.ndarray) -> np.ndarray:
    """Return the invariant mass of (E, px, py, pz); 0 where rounding makes its square negative."""
    return np.sqrt(np.maximum(p4[0] ** 2 - _momentum_squared(p4), 0))


def delta_phi(first: Any, second: Any) -> np.ndarray:
    """Return the angle between two directions, from 0 to pi."""
    difference = np.abs(first - second)
    return np.abs(np.minimum(difference, 2 * np.pi - difference))
