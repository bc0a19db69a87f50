"""Lists of particles as flat numpy arrays, which is several times faster than slicing awkward's records."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import awkward as ak
import numpy as np


@dataclass(frozen=True)
class Objects:
    """All objects of a chunk; `event` says to which of its `events` each one belongs."""

    events: int
    event: np.ndarray
    fields: dict[str, np.ndarray]

    @classmethod
    def of(cls, **lists: ak.Array) -> Self:
        counts = ak.to_numpy(ak.num(next(iter(lists.values()))))
        fields = {name: ak.to_numpy(ak.flatten(values)) for name, values in lists.items()}
        return cls(len(counts), np.repeat(np.arange(len(counts)), counts), fields)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.fields[name]

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.event, minlength=self.events)

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.event, values, self.events)

    def as_lists(self, values: np.ndarray) -> ak.Array:
        return ak.unflatten(values, self.counts)

    def take(self, chosen: np.ndarray) -> Self:
        index = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return type(self)(self.events, self.event[index], {name: values[index] for name, values in self.fields.items()})

    def joined(self, other: Self) -> Self:
        """Both lists as one, in no order until `sorted_by`."""
        fields = {name: np.concatenate([values, other[name]]) for name, values in self.fields.items()}
        return type(self)(self.events, np.concatenate([self.event, other.event]), fields)

    def in_events(self, chosen: np.ndarray) -> Self:
        kept = self.take(chosen[self.event])
        return type(self)(int(chosen.sum()), (np.cumsum(chosen) - 1)[kept.event], kept.fields)

    def sorted_by(self, name: str) -> Self:
        """In falling order within each event; equal values keep their order."""
        bits = self[name].astype(np.float32).view(np.int32).astype(np.int64)
        rising = np.where(bits < 0, -(bits & 0x7FFFFFFF), bits)  # integers in the order of the floats
        return self.take(np.argsort((self.event << 32) - rising, kind="stable"))

    def nth(self, position: int) -> "Particle":
        """One object an event; all zeros where the event has too few."""
        there = self.counts > position
        index = (np.cumsum(self.counts) - self.counts)[there] + position
        fields = {name: np.zeros(self.events, np.float32) for name in self.fields}
        for name, values in fields.items():
            values[there] = self[name][index]
        return Particle(there, **fields)


class Particle:
    """One particle an event."""

    def __init__(self, exists: np.ndarray, **fields: np.ndarray) -> None:
        self.exists, self.fields = exists, fields
        self.pt, self.eta, self.phi, self.mass = (fields[name] for name in ("pt", "eta", "phi", "mass"))

    def __getitem__(self, name: str) -> np.ndarray:
        return self.fields[name]

    @cached_property
    def p4(self) -> np.ndarray:
        """E, px, py, pz. Masses are differences of these, so they are in double precision."""
        momentum = np.array([np.cos(self.phi), np.sin(self.phi), np.sinh(self.eta)], np.float64) * self.pt
        return np.vstack([np.sqrt((momentum**2).sum(0) + self.mass.astype(np.float64) ** 2), momentum])

    @classmethod
    def from_p4(cls, p4: np.ndarray) -> "Particle":
        px, py, pz = p4[1:].astype(np.float32)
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


def mass(p4: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(p4[0] ** 2 - p4[1] ** 2 - p4[2] ** 2 - p4[3] ** 2, 0)).astype(np.float32)


def delta_phi(first: Any, second: Any) -> np.ndarray:
    """The angle between two directions, from 0 to pi."""
    difference = np.abs(first - second)
    return np.abs(np.minimum(difference, 2 * np.pi - difference))
