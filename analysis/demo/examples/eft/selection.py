"""Z(ll)H(bb), with the angles of the Z boson's decay among the features."""

import awkward as ak
import numpy as np

from analysis.events.selection import Selected


def select(events: ak.Array) -> Selected:
    """Return events with two leptons of opposite charge and two jets, of which at least one has a b tag."""
    fields = {}
    for name in "pt", "eta", "phi", "mass", "charge":
        fields[name] = ak.concatenate([events.Muon[name], events.Electron[name]], axis=1)
    leptons = ak.zip(fields, with_name="PtEtaPhiMCandidate", behavior=events.behavior)
    negative = ak.firsts(leptons[leptons.charge < 0])  # None in an event without one, which then fails the cuts
    positive = ak.firsts(leptons[leptons.charge > 0])
    jets = events.Jet[(events.Jet.pt > 25) & (abs(events.Jet.eta) < 2.4)]
    by_tag = ak.pad_none(jets[ak.argsort(jets.btagDeepFlavB, ascending=False)], 2)
    first, second = by_tag[:, 0], by_tag[:, 1]
    boson = negative + positive
    higgs = first + second

    # The negative lepton's direction about the boson's flight, with phi counted from the plane of boson and beam.
    across = negative.pt * np.sin(negative.phi - boson.phi)
    along_pt = negative.pt * np.cos(negative.phi - boson.phi)
    in_plane = (along_pt * boson.pz - negative.pz * boson.pt) / boson.p
    phi = np.arctan2(across, in_plane)
    return Selected(
        cuts={
            "Z mass": abs(boson.mass - 91) < 15,
            "a b tag": first.btagDeepFlavB > 0.304,
            "two jets": ak.num(jets) >= 2,
        },
        features={
            "v_pt": boson.pt,
            "cos_theta": (negative.energy - positive.energy) / boson.p,
            "cos_phi": np.cos(phi),
            "sin_phi": np.sin(phi),
            "bb_mass": higgs.mass,
            "bb_pt": higgs.pt,
            "bb_delta_r": first.delta_r(second),
            "second_tag": second.btagDeepFlavB,
        },
    )
