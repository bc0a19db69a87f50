"""Your selection: a function from coffea NanoEvents to named cuts and the classifier's features."""

import awkward as ak

from analysis.events.selection import Selected, any_trigger


def select(events: ak.Array, *, min_jet_pt: float = 25.0, working_point: float = 0.304) -> Selected:
    """Return the cuts and the features. analysis.yaml can set the keyword arguments, under `selection_options`."""
    muons, electrons, jets = events.Muon, events.Electron, events.Jet
    muons = muons[(muons.pt > 30) & muons.tightId & (muons.pfRelIso04_all < 0.15)]
    electrons = electrons[(electrons.pt > 30) & (electrons.cutBased >= 4) & (electrons.pfRelIso03_all < 0.15)]
    jets = jets[(jets.pt > min_jet_pt) & (abs(jets.eta) < 2.4)]
    far_from_muons = ak.all(jets.metric_table(muons) > 0.4, axis=2)  # the table holds delta R of each pair
    far_from_electrons = ak.all(jets.metric_table(electrons) > 0.4, axis=2)
    jets = jets[far_from_muons & far_from_electrons]

    lepton_pt = ak.concatenate([muons.pt, electrons.pt], axis=1)
    by_tag = jets[ak.argsort(jets.btagDeepFlavB, ascending=False)]
    by_tag = ak.pad_none(by_tag, 2)  # an event with fewer jets gets None, and fails the cuts
    first, second = by_tag[:, 0], by_tag[:, 1]
    return Selected(
        cuts={
            "trigger": any_trigger(events, ["IsoMu24", "Ele27_WPTight_Gsf"]),
            "a lepton": ak.num(lepton_pt) >= 1,
            "two jets": ak.num(jets) >= 2,
            "a b tag": first.btagDeepFlavB > working_point,
        },
        features={
            "n_leptons": ak.num(lepton_pt),
            "lepton_pt": ak.max(lepton_pt, axis=1),
            "n_jets": ak.num(jets),
            "ht": ak.sum(jets.pt, axis=1),
            "met": events.MET.pt,
            "second_tag": second.btagDeepFlavB,
            "bb_mass": (first + second).mass,
            "bb_pt": (first + second).pt,
            "bb_delta_r": first.delta_r(second),
        },
        # To fit categories of events side by side, each with its own bins:
        # channels={"one_lepton": ak.num(lepton_pt) == 1, "more_leptons": ak.num(lepton_pt) > 1},
    )
