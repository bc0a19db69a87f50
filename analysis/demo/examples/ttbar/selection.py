"""Top pairs with one lepton and four or more jets, of which one, or two and more, are b-tagged."""

import awkward as ak

from analysis.events.selection import Selected


def select(events: ak.Array, *, working_point: float = 0.304) -> Selected:
    """Return the cuts and the features. analysis.yaml can set the keyword arguments, under `selection_options`."""
    muons, electrons, jets = events.Muon, events.Electron, events.Jet
    muons = muons[(muons.pt > 30) & (abs(muons.eta) < 2.1) & muons.tightId & (muons.pfRelIso04_all < 0.15)]
    electrons = electrons[(electrons.pt > 30) & (abs(electrons.eta) < 2.1) & (electrons.cutBased == 4)]
    jets = jets[(jets.pt > 30) & (abs(jets.eta) < 2.4)]
    tags = ak.sum(jets.btagDeepFlavB > working_point, axis=1)

    # The hadronic top quark: of all triplets of jets with a b tag, the one with the highest pT.
    first, second, third = ak.unzip(ak.combinations(jets, 3))
    has_tag = (
        (first.btagDeepFlavB > working_point)
        | (second.btagDeepFlavB > working_point)
        | (third.btagDeepFlavB > working_point)
    )
    triplets = (first + second + third)[has_tag]
    top = ak.firsts(triplets[ak.argmax(triplets.pt, axis=1, keepdims=True)])

    return Selected(
        cuts={
            "one lepton": ak.num(muons) + ak.num(electrons) == 1,
            "four jets": ak.num(jets) >= 4,
            "a b tag": tags >= 1,
        },
        features={
            "ht": ak.sum(jets.pt, axis=1),
            "top_mass": top.mass,
            "top_pt": top.pt,
            "n_jets": ak.num(jets),
            "met": events.MET.pt,
        },
        channels={"4j1b": tags == 1, "4j2b": tags >= 2},
        columns={"jet_pt": jets.pt},  # for the weights of the b-tagging uncertainties
    )
