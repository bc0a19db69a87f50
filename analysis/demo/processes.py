"""The hard processes: a 2 -> 2 scattering that recoils against radiated partons, then chains of two-body decays.

The spectra are parametrisations, tuned to a Pythia 8 simulation at 13 TeV after the `vh_bb` selection. Decays are
isotropic, and only final states that can reach the skim are drawn. Masses and momenta are in GeV.

The order of the random draws decides the events of a seed, so moving a line here changes the demo's results.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.demo.amplitudes import eft_weights
from analysis.demo.kinematics import Floats, breit_wigner, decay, four_vector
from analysis.demo.samples import mass_point

PdgIds = NDArray[np.int64]

# PDG ids. LIGHT stands for all light quarks and gluons, and NOTHING for a particle that an event does not have.
NOTHING, LIGHT, CHARM, BOTTOM = 0, 1, 4, 5
ELECTRON, NEUTRINO, MUON = 11, 12, 13
COLLISION_ENERGY = 13_000
MAX_RADIATED = 3  # partons an event


class Resonance(NamedTuple):
    mass: float
    width: float


W_BOSON = Resonance(mass=80.4, width=2.1)
Z_BOSON = Resonance(mass=91.19, width=2.5)
HIGGS_MASS = 125.0
TOP_MASS = 172.5


class Particle(NamedTuple):
    """One particle in each of many events."""

    momentum: Floats
    pdg_id: PdgIds
    # A light or charm jet is rarely tagged. Where the skim hinges on that, the jet is drawn as already tagged.
    tagged: bool = False
    prompt: bool = True  # a lepton from a jet is not, and is less isolated


class Collisions:
    """The final state of `size` events, built up particle by particle. Each draw gives one value an event."""

    def __init__(self, rng: np.random.Generator, size: int) -> None:
        self.rng = rng
        self.size = size
        self.particles: list[Particle] = []
        self.truth: dict[str, Floats] = {}  # generator-level branches

    def add(self, momentum: Floats, pdg_id: int | PdgIds, tagged: bool = False, prompt: bool = True) -> None:
        """Add a `Particle` to each event."""
        self.particles.append(Particle(momentum, np.broadcast_to(pdg_id, self.size), tagged, prompt))

    def chance(self, probability: float) -> NDArray[np.bool_]:
        """Return a mask that is true with this probability."""
        return self.rng.random(self.size) < probability

    def draw_mass(self, boson: Resonance) -> Floats:
        """Return masses around a boson's pole."""
        return breit_wigner(self.rng, self.size, boson.mass, boson.width)

    def draw_lepton_id(self) -> PdgIds:
        """Return the ids of electrons and muons of either charge."""
        return self.rng.choice([ELECTRON, -ELECTRON, MUON, -MUON], self.size)

    def draw_quark_id(self, bottom: float, charm: float) -> PdgIds:
        """Return the id of a bottom or a charm quark with these probabilities, and else that of a light one."""
        return self.rng.choice([BOTTOM, CHARM, LIGHT], self.size, p=[bottom, charm, 1 - bottom - charm])

    def draw_falling(self, scale: float, power: float) -> Floats:
        """Return momenta or masses up to 1500 GeV, of which the share (1 + (x / scale)^2)^(-power / 2) exceeds x."""
        in_units_of_scale = np.sqrt(self.rng.pareto(power / 2, self.size))
        return scale * in_units_of_scale.clip(1e-3, 1500 / scale)

    def radiate(self, mean_number: float, hardness: float) -> Floats:
        """Add initial-state partons, and return the (px, py) that balances them.

        Args:
            mean_number: The mean of their Poisson number, which is then cut off at MAX_RADIATED.
            hardness: The scale of their pT.
        """
        n_partons = self.rng.poisson(mean_number, self.size)
        recoil = self.rng.normal(0, 8, (2, self.size))  # against radiation that is too soft to make a jet
        for index in range(MAX_RADIATED):
            exists = n_partons > index
            pt = 18 + hardness * self.rng.pareto(3.5, self.size)
            pt = pt.clip(max=1000) * exists
            phi = self.rng.uniform(-np.pi, np.pi, self.size)
            rapidity = self.rng.normal(0, 1.9, self.size)
            parton = four_vector(pt * np.cos(phi), pt * np.sin(phi), rapidity, mass=0.0)
            flavour = self.draw_quark_id(bottom=0.02, charm=0.05)
            self.add(parton, np.where(exists, flavour, NOTHING))
            recoil -= parton[:2]
        return recoil

    def scatter(
        self, first_mass: Floats | float, second_mass: Floats | float, pt: Floats, recoil: Floats, spread: float
    ) -> tuple[Floats, Floats]:
        """Return the four-vectors of the two bodies that leave a scattering.

        Args:
            first_mass, second_mass: Their masses.
            pt: Their transverse momentum in their common frame.
            recoil: The (px, py) of that frame, from `radiate`.
            spread: About the standard deviation of the lighter one's rapidity in that frame.
        """
        lighter_mass = min(np.mean(first_mass), np.mean(second_mass))
        pz = np.hypot(pt, lighter_mass) * np.sinh(self.rng.normal(0, spread, self.size))
        momentum = np.hypot(pt, pz)
        system_mass = np.hypot(momentum, first_mass) + np.hypot(momentum, second_mass)
        max_rapidity = np.log(COLLISION_ENERGY / system_mass).clip(min=0)
        rapidity = self.rng.normal(0, 0.38, self.size) * max_rapidity
        system = four_vector(recoil[0], recoil[1], rapidity, system_mass)
        return decay(self.rng, system, first_mass, second_mass, cos_theta=pz / momentum)

    def add_decay(self, parent: Floats, first_id: int | PdgIds, second_id: int | PdgIds) -> None:
        """Add the two massless daughters of a decay."""
        first, second = decay(self.rng, parent)
        self.add(first, first_id)
        self.add(second, second_id)

    def add_top(self, top: Floats, first_id: PdgIds, second_id: int | PdgIds) -> None:
        """Add a top quark's b, and the two daughters of its W, which have these ids."""
        boson, bottom = decay(self.rng, top, self.draw_mass(W_BOSON))
        self.add(bottom, BOTTOM)
        self.add_decay(boson, first_id, second_id)

    def add_top_pair(self, first_top: Floats, second_top: Floats) -> None:
        """Add the decays of two top quarks, of which at least the first gives a lepton."""
        lepton_id = self.draw_lepton_id()
        is_dilepton = self.chance(0.12)
        opposite_lepton_id = -np.sign(lepton_id) * np.abs(self.draw_lepton_id())
        quark_id = self.draw_quark_id(bottom=0, charm=0.5)
        self.add_top(first_top, lepton_id, NEUTRINO)
        self.add_top(
            second_top,
            first_id=np.where(is_dilepton, opposite_lepton_id, quark_id),
            second_id=np.where(is_dilepton, NEUTRINO, LIGHT),
        )

    def draw_leptonic_boson(self, z_fraction: float) -> tuple[Floats, PdgIds, PdgIds]:
        """Return the mass of a W or Z boson, and the ids of its charged lepton and of that lepton's partner."""
        is_z = self.chance(z_fraction)
        lepton_id = self.draw_lepton_id()
        mass = np.where(is_z, self.draw_mass(Z_BOSON), self.draw_mass(W_BOSON))
        return mass, lepton_id, np.where(is_z, -lepton_id, NEUTRINO)


def _vh(events: Collisions, z_fraction: float, scalar_mass: float = HIGGS_MASS) -> None:
    """Add a leptonic W or Z boson, and a scalar that decays to b quarks."""
    boson_mass, lepton_id, partner_id = events.draw_leptonic_boson(z_fraction)
    pt = events.draw_falling(scale=105 * np.sqrt(scalar_mass / HIGGS_MASS), power=3.6)
    recoil = events.radiate(mean_number=1.2, hardness=65)
    boson, scalar = events.scatter(boson_mass, scalar_mass, pt, recoil, spread=0.55)
    events.truth["GenV_pt"] = np.hypot(boson[0], boson[1])
    events.add_decay(boson, lepton_id, partner_id)
    events.add_decay(scalar, BOTTOM, BOTTOM)


def _zh_with_eft_weights(events: Collisions) -> None:
    _vh(events, z_fraction=1)
    first, second = events.particles[-4:-2]  # the leptons, which come before the b quarks
    is_negative = first.pdg_id > 0
    lepton = np.where(is_negative, first.momentum, second.momentum)
    antilepton = np.where(is_negative, second.momentum, first.momentum)
    events.truth["LHEReweightingWeight"] = eft_weights(lepton, antilepton)


def _top_pair(events: Collisions, pt_scale: float = 215, mean_radiated: float = 1.9, hardness: float = 95) -> None:
    pt = events.draw_falling(pt_scale, power=7)
    recoil = events.radiate(mean_radiated, hardness)
    first_top, second_top = events.scatter(TOP_MASS, TOP_MASS, pt, recoil, spread=0.6)
    events.add_top_pair(first_top, second_top)


def _top_pair_higgs(events: Collisions) -> None:
    pair_mass = 2 * np.hypot(TOP_MASS, events.draw_falling(scale=270, power=5))
    pt = events.draw_falling(scale=170, power=5)
    recoil = events.radiate(mean_number=2.2, hardness=110)
    top_pair, higgs = events.scatter(pair_mass, HIGGS_MASS, pt, recoil, spread=0.7)
    first_top, second_top = decay(events.rng, top_pair, TOP_MASS, TOP_MASS)
    events.add_top_pair(first_top, second_top)
    flavour = events.draw_quark_id(bottom=0.58, charm=0.03)  # light jets stand for the other decays
    events.add_decay(higgs, flavour, flavour)


def _single_top(events: Collisions) -> None:
    pt = events.draw_falling(scale=80, power=3.3)
    recoil = events.radiate(mean_number=1.0, hardness=70)
    top, quark = events.scatter(TOP_MASS, 0.0, pt, recoil, spread=1.5)
    events.add_top(top, events.draw_lepton_id(), NEUTRINO)
    events.add(quark, LIGHT)
    # The b quark from the gluon's splitting takes the place of the first radiated parton.
    radiated = events.particles[0]
    flavour = np.where(events.chance(0.6), BOTTOM, LIGHT)
    events.particles[0] = radiated._replace(pdg_id=np.where(radiated.pdg_id == NOTHING, NOTHING, flavour))


def _v_jets(events: Collisions, z_fraction: float, bottom: float, charm: float) -> None:
    """Add a leptonic W or Z boson and two jets. The tagged jet is a bottom or a charm with these probabilities."""
    boson_mass, lepton_id, partner_id = events.draw_leptonic_boson(z_fraction)
    dijet_mass = 15 + events.draw_falling(scale=45, power=2.4)
    pt = events.draw_falling(scale=85, power=3.6)
    recoil = events.radiate(mean_number=0.9, hardness=55)
    boson, dijet = events.scatter(boson_mass, dijet_mass, pt, recoil, spread=0.9)
    events.add_decay(boson, lepton_id, partner_id)

    first_jet, second_jet = decay(events.rng, dijet)
    flavour = events.draw_quark_id(bottom, charm)
    is_gluon_splitting = events.chance(0.35)
    events.add(first_jet, flavour, tagged=True)
    events.add(second_jet, np.where(is_gluon_splitting, flavour, LIGHT))


def _diboson(events: Collisions) -> None:
    """Add two W or Z bosons, of which one decays to leptons and the other to quarks."""
    leptonic_mass, lepton_id, partner_id = events.draw_leptonic_boson(z_fraction=0.14)
    flavour = events.draw_quark_id(bottom=0.27, charm=0.58)
    hadronic_is_z = (flavour == BOTTOM) | events.chance(0.15)
    hadronic_mass = np.where(hadronic_is_z, events.draw_mass(Z_BOSON), events.draw_mass(W_BOSON))
    pt = events.draw_falling(scale=55, power=3)
    recoil = events.radiate(mean_number=1.2, hardness=70)
    leptonic, hadronic = events.scatter(leptonic_mass, hadronic_mass, pt, recoil, spread=0.8)
    events.add_decay(leptonic, lepton_id, partner_id)

    first_jet, second_jet = decay(events.rng, hadronic)
    events.add(first_jet, flavour, tagged=True)
    events.add(second_jet, np.where(hadronic_is_z, flavour, LIGHT))


def _multijet(events: Collisions) -> None:
    """Add a pair of b quarks. One of their jets loses a hard fragment that passes for a lepton."""
    jet_mass = 10 + events.draw_falling(scale=35, power=4)
    pt = 35 + events.draw_falling(scale=45, power=4)
    recoil = events.radiate(mean_number=0.9, hardness=55)
    bottom, jet = events.scatter(0.0, jet_mass, pt, recoil, spread=0.8)
    events.add(bottom, BOTTOM)

    lepton, rest_of_jet = decay(events.rng, jet)
    events.add(lepton, events.draw_lepton_id(), prompt=False)
    events.add(rest_of_jet, np.where(events.chance(0.15), BOTTOM, LIGHT))


PROCESSES: dict[str, Callable[[Collisions], None]] = {
    "WH": partial(_vh, z_fraction=0),
    "ZH": partial(_vh, z_fraction=1),
    "TT": _top_pair,
    "DY": partial(_v_jets, z_fraction=1, bottom=0.52, charm=0.22),
    "VV": _diboson,
    "QCD": _multijet,
    "WJets": partial(_v_jets, z_fraction=0, bottom=0.19, charm=0.45),
    "ST": _single_top,
    "ttH": _top_pair_higgs,
    "WH_unskimmed": partial(_vh, z_fraction=0),
    "ZH_unskimmed": partial(_vh, z_fraction=1),
    "ZH_eft": _zh_with_eft_weights,
    "TT_scale_up": partial(_top_pair, mean_radiated=1.75),
    "TT_scale_down": partial(_top_pair, mean_radiated=2.05),
    "TT_matrix_element": partial(_top_pair, pt_scale=228),
    "TT_shower": partial(_top_pair, hardness=108),
}


def generate(name: str, events: Collisions) -> None:
    """Fill the events with one of `PROCESSES`, or with a mass point such as WH300."""
    point = mass_point(name)
    if point is None:
        PROCESSES[name](events)
    else:
        _vh(events, z_fraction=1 if point.production == "ZH" else 0, scalar_mass=point.mass)
