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
    """All objects of a chunk; `event` says to which of its `events` each one belongs."""

    events: int
    event: np.ndarray
    fields: dict[str, np.ndarray]

    @classmethod
    def of(cls, branches: Mapping[str, Any], names: Mapping[str, str]) -> Self:
        """`names` gives the branch of each field."""
        fields, counts = {}, ops.flat(ops.lists(branches[names["pt"]], names["pt"]))[1]
        for name, branch in names.items():
            fields[name], own = ops.flat(ops.lists(branches[branch], branch))
            if not np.array_equal(own, counts):
                raise AnalysisError(f"{branch} and {names['pt']} differ in length")
        return cls(len(counts), np.repeat(np.arange(len(counts)), counts), fields)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.fields[name]

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.event, minlength=self.events)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.counts) - self.counts

    @property
    def ranks(self) -> np.ndarray:
        """Each object's place in its event, from 0."""
        return np.arange(len(self.event)) - self.starts[self.event]

    def without(self, field: str) -> Self:
        return type(self)(self.events, self.event, {name: each for name, each in self.fields.items() if name != field})

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.event, values, self.events)

    def as_lists(self, values: np.ndarray) -> ak.Array:
        return ops.unflat(values, self.counts)

    def take(self, chosen: np.ndarray) -> Self:
        index = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return type(self)(self.events, self.event[index], {name: values[index] for name, values in self.fields.items()})

    def joined(self, other: Self) -> Self:
        """Both lists as one, in no order until `sorted_by`."""
        fields = {name: np.concatenate([values, other[name]]) for name, values in self.fields.items()}
        return type(self)(self.events, np.concatenate([self.event, other.event]), fields)

    def in_events(self, chosen: np.ndarray) -> Self:
        """The objects of the events with these rising indices."""
        counts = self.counts[chosen]
        event = np.repeat(np.arange(len(chosen)), counts)
        index = np.arange(len(event)) + (self.starts[chosen] - np.cumsum(counts) + counts)[event]
        return type(self)(len(chosen), event, {name: values[index] for name, values in self.fields.items()})

    def sorted_by(self, name: str) -> Self:
        """In falling order within each event; equal values keep their order, and NaN comes last."""
        bits = np.fmax(self[name], -np.inf, dtype=np.float32).view(np.int32).astype(np.int64)
        rising = np.where(bits < 0, -(bits & 0x7FFFFFFF), bits)  # integers in the order of the floats
        key = (self.event << 32) - rising
        return self if (key[1:] >= key[:-1]).all() else self.take(np.argsort(key, kind="stable"))

    def nth(self, position: int) -> "Particle":
        """One object an event; all zeros where the event has too few."""
        exists = self.counts > position
        there = np.flatnonzero(exists)
        index = self.starts[there] + position
        if exists.all():
            return Particle(
                exists, **{name: v[index].astype(np.float32, copy=False) for name, v in self.fields.items()}
            )
        fields = {name: np.zeros(self.events, np.float32) for name in self.fields}
        for name, values in fields.items():
            values[there] = self[name][index]
        return Particle(exists, **fields)


class Particle:
    """One particle an event."""

    def __init__(self, exists: np.ndarray, **fields: np.ndarray) -> None:
        self.exists, self.fields = exists, fields
        self.pt, self.eta, self.phi, self.mass = (fields[name] for name in KINEMATICS)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.fields[name]

    @cached_property
    def p4(self) -> np.ndarray:
        """E, px, py, pz."""
        p4 = np.array([self.mass, np.cos(self.phi), np.sin(self.phi), np.sinh(self.eta)])
        p4[1:] *= self.pt
        p4[0] = np.sqrt(self.mass**2 + _momentum_squared(p4))
        return p4

    @classmethod
    def from_p4(cls, p4: np.ndarray) -> "Particle":
        px, py, pz = p4[1:]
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
    """The invariant mass of (E, px, py, pz); 0 where rounding makes its square negative."""
    return np.sqrt(np.maximum(p4[0] ** 2 - _momentum_squared(p4), 0))


def delta_phi(first: Any, second: Any) -> np.ndarray:
    """The angle between two directions, from 0 to pi."""
    difference = np.abs(first - second)
    return np.abs(np.minimum(difference, 2 * np.pi - difference))
