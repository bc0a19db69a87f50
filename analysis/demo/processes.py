"""The hard processes: a 2 -> 2 scattering that recoils against radiated partons, then chains of two-body decays.

The spectra are parametrisations, tuned to a Pythia 8 simulation at 13 TeV after the `vh_bb` selection. Decays are
isotropic, and only final states that can reach the skim are drawn.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.demo.kinematics import Floats, breit_wigner, decay, four_vector
from analysis.demo.samples import mass_point

NOTHING, LIGHT, CHARM, BOTTOM, ELECTRON, NEUTRINO, MUON = 0, 1, 4, 5, 11, 12, 13
W_BOSON, Z_BOSON, HIGGS_MASS, TOP_MASS = (80.4, 2.1), (91.19, 2.5), 125.0, 172.5
MAX_RADIATED = 3


class Particle(NamedTuple):
    """One particle in each event of a batch."""

    momentum: Floats
    pdg_id: NDArray[np.int64]
    # A light or charm jet is rarely tagged. Where the skim hinges on that, the jet is drawn as already tagged.
    tagged: bool = False
    prompt: bool = True


class Collisions:
    """The final state of `size` events, built up particle by particle."""

    def __init__(self, rng: np.random.Generator, size: int) -> None:
        self.rng, self.size = rng, size
        self.particles: list[Particle] = []

    def add(self, momentum: Floats, pdg_id: int | NDArray[np.int64], tagged: bool = False, prompt: bool = True) -> None:
        """Add a `Particle` to each event."""
        self.particles.append(Particle(momentum, np.broadcast_to(pdg_id, self.size), tagged, prompt))

    def chance(self, probability: float) -> NDArray[np.bool_]:
        """True in this share of the events."""
        return self.rng.random(self.size) < probability

    def mass(self, boson: tuple[float, float]) -> Floats:
        """Masses of a boson, given as its pole and width."""
        return breit_wigner(self.rng, self.size, *boson)

    def lepton_id(self) -> NDArray[np.int64]:
        """An electron or a muon of either charge."""
        return self.rng.choice([ELECTRON, -ELECTRON, MUON, -MUON], self.size)

    def quark_id(self, bottom: float, charm: float) -> NDArray[np.int64]:
        """A bottom or charm quark with these probabilities, else a light one."""
        return self.rng.choice([BOTTOM, CHARM, LIGHT], self.size, p=[bottom, charm, 1 - bottom - charm])

    def falling(self, scale: float, power: float) -> Floats:
        """A transverse momentum that rises from zero and falls as a power law."""
        return scale * np.sqrt(self.rng.pareto(power / 2, self.size)).clip(1e-3, 1500 / scale)

    def radiate(self, mean_number: float, hardness: float) -> Floats:
        """Add initial-state partons; returns the (px, py) that balances them."""
        number = self.rng.poisson(mean_number, self.size)
        recoil = self.rng.normal(0, 8, (2, self.size))
        for index in range(MAX_RADIATED):
            pt = (18 + hardness * self.rng.pareto(3.5, self.size)).clip(max=1000) * (number > index)
            phi = self.rng.uniform(-np.pi, np.pi, self.size)
            parton = four_vector(pt * np.cos(phi), pt * np.sin(phi), self.rng.normal(0, 1.9, self.size), 0.0)
            self.add(parton, np.where(number > index, self.quark_id(0.02, 0.05), NOTHING))
            recoil -= parton[:2]
        return recoil

    def scatter(
        self, masses: tuple[Floats | float, Floats | float], pt: Floats, spread: float, recoil: Floats
    ) -> tuple[Floats, Floats]:
        """Two bodies, with `pt` in their common frame and rapidities of about `spread` in it."""
        pz = np.hypot(pt, min(np.mean(mass) for mass in masses)) * np.sinh(self.rng.normal(0, spread, self.size))
        momentum = np.hypot(pt, pz)
        total = np.hypot(momentum, masses[0]) + np.hypot(momentum, masses[1])
        rapidity = self.rng.normal(0, 0.38, self.size) * np.log(13_000 / total).clip(min=0)
        system = four_vector(recoil[0], recoil[1], rapidity, total)
        return decay(self.rng, system, *masses, cos_theta=pz / momentum)

    def pair(self, parent: Floats, first: int | NDArray[np.int64], second: int | NDArray[np.int64]) -> None:
        """Add the two daughters of a decay, by their PDG ids."""
        for momentum, pdg_id in zip(decay(self.rng, parent), (first, second), strict=True):
            self.add(momentum, pdg_id)

    def top(self, momentum: Floats, first: NDArray[np.int64], second: int | NDArray[np.int64]) -> None:
        """Add a top quark's b, and the two daughters of its W by their PDG ids."""
        boson, bottom = decay(self.rng, momentum, self.mass(W_BOSON))
        self.add(bottom, BOTTOM)
        self.pair(boson, first, second)

    def top_pair(self, first: Floats, second: Floats) -> None:
        """Add two top quarks, of which at least the first gives a lepton."""
        lepton, dilepton = self.lepton_id(), self.chance(0.12)
        other = np.where(dilepton, -np.sign(lepton) * np.abs(self.lepton_id()), self.quark_id(0, 0.5))
        self.top(first, lepton, NEUTRINO)
        self.top(second, other, np.where(dilepton, NEUTRINO, LIGHT))

    def leptonic_boson(self, z_fraction: float) -> tuple[Floats, NDArray[np.int64], NDArray[np.int64]]:
        """The mass and the two daughters of a W or Z boson."""
        is_z, lepton = self.chance(z_fraction), self.lepton_id()
        return np.where(is_z, self.mass(Z_BOSON), self.mass(W_BOSON)), lepton, np.where(is_z, -lepton, NEUTRINO)


def _vh(events: Collisions, z_fraction: float, scalar_mass: float = HIGGS_MASS) -> None:
    mass, *leptons = events.leptonic_boson(z_fraction)
    pt = events.falling(105 * np.sqrt(scalar_mass / HIGGS_MASS), 3.6)
    boson, higgs = events.scatter((mass, scalar_mass), pt, 0.55, events.radiate(1.2, 65))
    events.pair(boson, *leptons)
    events.pair(higgs, BOTTOM, BOTTOM)


def _top_pair(events: Collisions, pt: float = 215, radiated: float = 1.9, hardness: float = 95) -> None:
    tops = events.scatter((TOP_MASS, TOP_MASS), events.falling(pt, 7), 0.6, events.radiate(radiated, hardness))
    events.top_pair(*tops)


def _top_pair_higgs(events: Collisions) -> None:
    pair_mass = 2 * np.hypot(TOP_MASS, events.falling(270, 5))
    tops, higgs = events.scatter((pair_mass, HIGGS_MASS), events.falling(170, 5), 0.7, events.radiate(2.2, 110))
    events.top_pair(*decay(events.rng, tops, TOP_MASS, TOP_MASS))
    flavour = events.quark_id(0.58, 0.03)  # light jets stand for the other decays
    events.pair(higgs, flavour, flavour)


def _single_top(events: Collisions) -> None:
    top, quark = events.scatter((TOP_MASS, 0.0), events.falling(80, 3.3), 1.5, events.radiate(1.0, 70))
    events.top(top, events.lepton_id(), NEUTRINO)
    events.add(quark, LIGHT)
    # The b quark from the gluon's splitting takes the place of the first radiated parton.
    radiated = events.particles[0]
    events.particles[0] = radiated._replace(pdg_id=np.where(events.chance(0.6), BOTTOM, LIGHT) * (radiated.pdg_id > 0))


def _v_jets(events: Collisions, z_fraction: float, bottom: float, charm: float) -> None:
    mass, *leptons = events.leptonic_boson(z_fraction)
    dijet_mass = 15 + events.falling(45, 2.4)
    boson, dijet = events.scatter((mass, dijet_mass), events.falling(85, 3.6), 0.9, events.radiate(0.9, 55))
    events.pair(boson, *leptons)
    first, second = decay(events.rng, dijet)
    flavour = events.quark_id(bottom, charm)
    events.add(first, flavour, tagged=True)
    events.add(second, np.where(events.chance(0.35), flavour, LIGHT))  # from a gluon's splitting


def _diboson(events: Collisions) -> None:
    mass, *leptons = events.leptonic_boson(0.14)
    flavour = events.quark_id(0.27, 0.58)
    is_z = (flavour == BOTTOM) | events.chance(0.15)
    hadronic_mass = np.where(is_z, events.mass(Z_BOSON), events.mass(W_BOSON))
    boson, hadronic = events.scatter((mass, hadronic_mass), events.falling(55, 3), 0.8, events.radiate(1.2, 70))
    events.pair(boson, *leptons)
    first, second = decay(events.rng, hadronic)
    events.add(first, flavour, tagged=True)
    events.add(second, np.where(is_z, flavour, LIGHT))


def _multijet(events: Collisions) -> None:
    """A b-quark pair; one of its jets loses a hard fragment that passes for a lepton."""
    jet_mass = 10 + events.falling(35, 4)
    bottom, jet = events.scatter((0.0, jet_mass), 35 + events.falling(45, 4), 0.8, events.radiate(0.9, 55))
    events.add(bottom, BOTTOM)
    lepton, rest = decay(events.rng, jet)
    events.add(lepton, events.lepton_id(), prompt=False)
    events.add(rest, np.where(events.chance(0.15), BOTTOM, LIGHT))


PROCESSES: dict[str, Callable[[Collisions], None]] = {
    "WH": lambda events: _vh(events, z_fraction=0),
    "ZH": lambda events: _vh(events, z_fraction=1),
    "TT": _top_pair,
    "DY": lambda events: _v_jets(events, z_fraction=1, bottom=0.52, charm=0.22),
    "VV": _diboson,
    "QCD": _multijet,
    "WJets": lambda events: _v_jets(events, z_fraction=0, bottom=0.19, charm=0.45),
    "ST": _single_top,
    "ttH": _top_pair_higgs,
    "TT_scale_up": lambda events: _top_pair(events, radiated=1.75),
    "TT_scale_down": lambda events: _top_pair(events, radiated=2.05),
    "TT_matrix_element": lambda events: _top_pair(events, pt=228),
    "TT_shower": lambda events: _top_pair(events, hardness=108),
}


def generate(name: str, events: Collisions) -> None:
    """Fill the events with one of `PROCESSES`, or with a `mass_point`."""
    if point := mass_point(name):
        _vh(events, z_fraction=float(point[0] == "ZH"), scalar_mass=point[1])
    else:
        PROCESSES[name](events)
