"""The features of vh_bb. Those of an object that an event lacks are 0, so a NaN always points at the input."""

from typing import NamedTuple

import numpy as np

from analysis.events.objects import Objects, Particle, mass

W_MASS = 80.4
EVENTS_IN_CACHE = 16_000  # the arrays of this many fit into the processor's cache
SUBSET = ["bb_mass", "bb_pt", "bb_delta_r", "b2_tag", "v_pt", "v_mass", "n_jets", "met"]

Features = dict[str, np.ndarray]


class Reconstructed(NamedTuple):
    """What the features of some events are computed from. The leptons are sorted by pT, and the jets by their tag."""

    leptons: Objects
    jets: Objects
    met: np.ndarray
    met_phi: np.ndarray
    n_tags: np.ndarray
    n_forward_jets: np.ndarray

    def in_events(self, rows: np.ndarray) -> "Reconstructed":
        return Reconstructed(
            self.leptons.in_events(rows),
            self.jets.in_events(rows),
            self.met[rows],
            self.met_phi[rows],
            self.n_tags[rows],
            self.n_forward_jets[rows],
        )


class _Particles(NamedTuple):
    """b1 and b2 are the jets with the highest tags, and jet3 and jet4 the hardest of the others."""

    lepton1: Particle
    lepton2: Particle
    b1: Particle
    b2: Particle
    jet3: Particle
    jet4: Particle
    third_tag: np.ndarray


def features_of(reconstructed: Reconstructed, rows: np.ndarray) -> tuple[Features, Features]:
    """Return the low-level and the high-level features of the events in `rows`, which have a lepton and two jets."""
    low_level, high_level = [], []
    for block in np.array_split(rows, len(rows) // EVENTS_IN_CACHE + 1):
        events = reconstructed.in_events(block)
        particles = _particles(events)
        low_level.append(_low_level(events, particles))
        high_level.append(_high_level(events, particles))
    return _joined(low_level), _joined(high_level)


def _joined(blocks: list[Features]) -> Features:
    features = {}
    for name in blocks[0]:
        features[name] = np.concatenate([block[name] for block in blocks], dtype=np.float32)
    return features


def _particles(events: Reconstructed) -> _Particles:
    others_by_tag = events.jets.take(events.jets.ranks >= 2)
    others_by_pt = others_by_tag.sorted_by("pt")
    return _Particles(
        lepton1=events.leptons.nth(0),
        lepton2=events.leptons.nth(1),
        b1=events.jets.nth(0),
        b2=events.jets.nth(1),
        jet3=others_by_pt.nth(0),
        jet4=others_by_pt.nth(1),
        third_tag=others_by_tag.nth(0)["tag"],
    )


def _low_level(events: Reconstructed, particles: _Particles) -> Features:
    """What the detector measures."""
    lepton1, lepton2 = particles.lepton1, particles.lepton2
    features = {
        "n_leptons": events.leptons.counts,
        "n_muons": lepton1["is_muon"] + lepton2["is_muon"],
        "lepton_charge": lepton1["charge"] + lepton2["charge"],
        "lepton1_pt": lepton1.pt,
        "lepton1_abs_eta": np.abs(lepton1.eta),
        "lepton1_iso": lepton1["iso"],
        "lepton2_pt": lepton2.pt,
        "met": events.met,
        "n_jets": events.jets.counts,
        "n_tags": events.n_tags,
        "n_forward_jets": events.n_forward_jets,
        "b3_tag": particles.third_tag,
    }
    # Pseudorapidities count from the leading lepton's side, as the detector is symmetric.
    side = np.where(lepton1.eta < 0, np.float32(-1), np.float32(1))
    for name, jet in {"b1": particles.b1, "b2": particles.b2, "jet3": particles.jet3}.items():
        features[f"{name}_pt"] = jet.pt
        features[f"{name}_eta"] = jet.eta * side
        features[f"{name}_mass"] = jet.mass
        features[f"{name}_tag"] = jet["tag"]
    features["jet4_pt"] = particles.jet4.pt
    return features


def _high_level(events: Reconstructed, particles: _Particles) -> Features:
    """The Higgs boson, the V boson and the top quarks that the event would have."""
    lepton1, lepton2, b1, b2, jet3, jet4, _ = particles
    met = events.met
    zero = np.zeros_like(met)
    missing = Particle(met > 0, pt=met, eta=zero, phi=events.met_phi, mass=zero)
    neutrino_p4 = _neutrino(lepton1, missing)

    higgs = b1 + b2
    boson = Particle.from_p4(lepton1.p4 + np.where(lepton2.exists, lepton2.p4, neutrino_p4))
    vh = higgs + boson
    transverse_mass = np.sqrt(2 * lepton1.pt * met * (1 - np.cos(lepton1.phi - events.met_phi)))

    lepton_b1_mass = mass(lepton1.p4 + b1.p4)
    lepton_b2_mass = mass(lepton1.p4 + b2.p4)
    top_mass_with_b1 = mass(lepton1.p4 + neutrino_p4 + b1.p4)
    top_mass_with_b2 = mass(lepton1.p4 + neutrino_p4 + b2.p4)
    b1_is_nearer = lepton1.delta_r(b1) < lepton1.delta_r(b2)
    far_b_p4 = np.where(b1_is_nearer, b2.p4, b1.p4)
    return {
        "bb_mass": higgs.mass,
        "bb_pt": higgs.pt,
        "bb_delta_r": b1.delta_r(b2),
        "bb_delta_eta": np.abs(b1.eta - b2.eta),
        "bb_mass_with_jet3": mass(higgs.p4 + jet3.p4),
        "bb_jet3_delta_r": np.minimum(jet3.delta_r(b1), jet3.delta_r(b2)) * jet3.exists,
        "v_pt": boson.pt,
        "v_mass": np.where(lepton2.exists, boson.mass, transverse_mass),
        "vh_delta_phi": higgs.delta_phi(boson),
        "vh_delta_eta": np.abs(higgs.eta - boson.eta),
        "vh_balance": (higgs.pt - boson.pt) / np.maximum(higgs.pt + boson.pt, 1e-6),
        "vh_mass": vh.mass,
        "vh_pt": vh.pt,
        "top_mass_near": np.where(b1_is_nearer, top_mass_with_b1, top_mass_with_b2),
        "top_mass_far": np.where(b1_is_nearer, top_mass_with_b2, top_mass_with_b1),
        "hadronic_top_mass": mass(far_b_p4 + jet3.p4 + jet4.p4) * jet3.exists,
        "hadronic_w_mass": mass(jet3.p4 + jet4.p4) * jet4.exists,
        "lepton_b_mass_min": np.minimum(lepton_b1_mass, lepton_b2_mass),
        "lepton_b_mass_max": np.maximum(lepton_b1_mass, lepton_b2_mass),
        "lepton_b_delta_r": np.minimum(lepton1.delta_r(b1), lepton1.delta_r(b2)),
        "lepton_delta_r": lepton1.delta_r(lepton2) * lepton2.exists,
        "lepton_met_delta_phi": lepton1.delta_phi(missing),
        "b_met_delta_phi": np.minimum(b1.delta_phi(missing), b2.delta_phi(missing)),
        "ht": events.jets.total(events.jets["pt"]),
    }


def _neutrino(lepton: Particle, missing: Particle) -> np.ndarray:
    """The four-momentum that makes a W with the lepton: the smaller root in pz, or the real part of complex ones.

    For a massless lepton, with a = m(W)^2 / 2 + pT(lepton) . MET, the roots are
    (a pz +- E sqrt(a^2 - pT^2 MET^2)) / pT^2.
    """
    energy, px, py, pz = lepton.p4
    met, met_x, met_y, _ = missing.p4
    pt_squared = px**2 + py**2
    a = W_MASS**2 / 2 + px * met_x + py * met_y
    root = energy * np.sqrt(np.maximum(a**2 - pt_squared * met**2, 0))
    neutrino_pz = (a * pz - np.copysign(root, a * pz)) / pt_squared
    return np.array([np.sqrt(met**2 + neutrino_pz**2), met_x, met_y, neutrino_pz])
