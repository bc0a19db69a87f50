"""The features of vh_bb. Those of an object that an event lacks are 0, so a NaN always points at the input."""

import numpy as np

from analysis.events.objects import Objects, Particle, mass

W_MASS = 80.4
Features = dict[str, np.ndarray]


def features(
    leptons: Objects, jets: Objects, met: np.ndarray, met_phi: np.ndarray, tags: np.ndarray, forward_jets: np.ndarray
) -> tuple[Features, Features]:
    """What the detector measures, and what is computed from it, for events with a lepton and two jets.

    The jets come in the order of their tags.
    """
    lepton, lepton2 = leptons.nth(0), leptons.nth(1)
    two = lepton2.exists
    b1, b2 = jets.nth(0), jets.nth(1)
    others = jets.take(jets.ranks >= 2)
    third_tag = others.nth(0)["tag"]
    others = others.sorted_by("pt")
    extra1, extra2 = others.nth(0), others.nth(1)
    zero = np.zeros_like(met)
    missing = Particle(met > 0, pt=met, eta=zero, phi=met_phi, mass=zero)

    low = {
        "n_leptons": leptons.counts,
        "n_muons": lepton["is_muon"] + lepton2["is_muon"],
        "lepton_charge": lepton["charge"] + lepton2["charge"],
        "lepton1_pt": lepton.pt,
        "lepton1_abs_eta": np.abs(lepton.eta),
        "lepton1_iso": lepton["iso"],
        "lepton2_pt": lepton2.pt,
        "met": met,
        "n_jets": jets.counts,
        "n_tags": tags,
        "n_forward_jets": forward_jets,
        "b3_tag": third_tag,
    }
    # Pseudorapidities count from the leading lepton's side, as the detector is symmetric.
    side = np.where(lepton.eta < 0, np.float32(-1), np.float32(1))
    for name, jet in (("b1", b1), ("b2", b2), ("jet3", extra1)):
        low |= {
            f"{name}_pt": jet.pt,
            f"{name}_eta": jet.eta * side,
            f"{name}_mass": jet.mass,
            f"{name}_tag": jet["tag"],
        }
    low["jet4_pt"] = extra2.pt

    higgs = b1 + b2
    neutrino = _neutrino(lepton, missing)
    boson = Particle.from_p4(lepton.p4 + np.where(two, lepton2.p4, neutrino))
    transverse_mass = np.sqrt(2 * lepton.pt * met * (1 - np.cos(lepton.phi - met_phi)))
    lepton_b = [mass(lepton.p4 + b.p4) for b in (b1, b2)]
    tops = [mass(lepton.p4 + neutrino + b.p4) for b in (b1, b2)]
    first_is_near = lepton.delta_r(b1) < lepton.delta_r(b2)
    far_b = np.where(first_is_near, b2.p4, b1.p4)
    both = higgs + boson
    high = {
        "bb_mass": higgs.mass,
        "bb_pt": higgs.pt,
        "bb_delta_r": b1.delta_r(b2),
        "bb_delta_eta": np.abs(b1.eta - b2.eta),
        "bb_mass_with_jet3": mass(higgs.p4 + extra1.p4),
        "bb_jet3_delta_r": np.minimum(extra1.delta_r(b1), extra1.delta_r(b2)) * extra1.exists,
        "v_pt": boson.pt,
        "v_mass": np.where(two, boson.mass, transverse_mass),
        "vh_delta_phi": higgs.delta_phi(boson),
        "vh_delta_eta": np.abs(higgs.eta - boson.eta),
        "vh_balance": (higgs.pt - boson.pt) / np.maximum(higgs.pt + boson.pt, 1e-6),
        "vh_mass": both.mass,
        "vh_pt": both.pt,
        "top_mass_near": np.where(first_is_near, *tops),
        "top_mass_far": np.where(first_is_near, *tops[::-1]),
        "hadronic_top_mass": mass(far_b + extra1.p4 + extra2.p4) * extra1.exists,
        "hadronic_w_mass": mass(extra1.p4 + extra2.p4) * extra2.exists,
        "lepton_b_mass_min": np.minimum(*lepton_b),
        "lepton_b_mass_max": np.maximum(*lepton_b),
        "lepton_b_delta_r": np.minimum(lepton.delta_r(b1), lepton.delta_r(b2)),
        "lepton_delta_r": lepton.delta_r(lepton2) * two,
        "lepton_met_delta_phi": lepton.delta_phi(missing),
        "b_met_delta_phi": np.minimum(b1.delta_phi(missing), b2.delta_phi(missing)),
        "ht": jets.total(jets["pt"]),
    }
    return low, high


def _neutrino(lepton: Particle, missing: Particle) -> np.ndarray:
    """The four-momentum that makes a W with the lepton: the smaller root in pz, or the real part of complex ones."""
    energy, px, py, pz = lepton.p4
    met, met_x, met_y, _ = missing.p4
    transverse = px**2 + py**2
    half = W_MASS**2 / 2 + px * met_x + py * met_y
    root = energy * np.sqrt(np.maximum(half**2 - transverse * met**2, 0))
    along = (half * pz - np.copysign(root, half * pz)) / transverse
    return np.array([np.sqrt(met**2 + along**2), met_x, met_y, along])
