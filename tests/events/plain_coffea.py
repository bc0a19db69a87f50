"""vh_bb as a physicist would write it with coffea alone: the truth for our tests, and the benchmark's peer."""

import warnings

import awkward as ak
import numpy as np
from coffea.nanoevents import NanoAODSchema, NanoEventsFactory
from coffea.nanoevents.methods import vector


def _p4(record, kind="PtEtaPhiMLorentzVector", **fields):
    fields = fields or {name: record[name] for name in ("pt", "eta", "phi", "mass")}
    return ak.zip(
        {name: ak.fill_none(v, np.float32(0)) for name, v in fields.items()}, with_name=kind, behavior=vector.behavior
    )


def read_events(path):
    with warnings.catch_warnings(action="ignore"):
        return NanoEventsFactory.from_root({str(path): "Events"}, schemaclass=NanoAODSchema, mode="virtual").events()


def plain_coffea(path, all_features=True):
    """The columns of the selected events, with all of vh_bb's features or with the 19 cheapest."""
    return select_events(read_events(path), all_features)


def select_events(events, all_features=True):
    mu, el, jets = events.Muon, events.Electron, events.Jet
    mu = mu[(mu.pt > 20) & (abs(mu.eta) < 2.4) & mu.tightId & (mu.pfRelIso04_all < 0.15)]
    el = el[(el.pt > 20) & (abs(el.eta) < 2.5) & (el.cutBased >= 4) & (el.pfRelIso03_all < 0.15)]
    fields = ["pt", "eta", "phi", "mass", "charge"]
    flavours = [
        ak.with_field(mu[fields], mu.pfRelIso04_all, "iso"),
        ak.with_field(el[fields], el.pfRelIso03_all, "iso"),
    ]
    leptons = ak.with_name(ak.concatenate(flavours, axis=1), "PtEtaPhiMCandidate")
    leptons = leptons[ak.argsort(leptons.pt, ascending=False)]
    jets = jets[(jets.pt > 25) & (abs(jets.eta) < 2.4) & (jets.jetId & 2 > 0)]
    jets = jets[ak.all(jets.metric_table(leptons) > 0.4, axis=2)]
    tags = ak.sum(jets.btagDeepFlavB > 0.304, axis=1)
    passed = (events.HLT.IsoMu24 | events.HLT.Ele27_WPTight_Gsf) & (ak.num(leptons) <= 2)
    passed = passed & ak.any(leptons.pt > 30, axis=1) & (ak.num(jets) >= 2) & (tags >= 1)
    events, leptons, jets = events[passed], leptons[passed], jets[passed]

    by_tag = jets[ak.argsort(jets.btagDeepFlavB, ascending=False)]
    b1, b2, lepton, met = by_tag[:, 0], by_tag[:, 1], leptons[:, 0], events.MET
    higgs, side = b1 + b2, np.where(lepton.eta < 0, -1, 1)
    columns = {name: events[name] for name in ("run", "luminosityBlock", "event", "genWeight")}
    for name, jet in (("b1", b1), ("b2", b2)):
        columns |= {f"{name}_pt": jet.pt, f"{name}_eta": jet.eta * side, f"{name}_mass": jet.mass}
        columns[f"{name}_tag"] = jet.btagDeepFlavB
    columns |= {"bb_mass": higgs.mass, "bb_pt": higgs.pt, "bb_delta_r": b1.delta_r(b2), "met": met.pt}
    columns |= {"lepton1_pt": lepton.pt, "lepton1_iso": lepton.iso, "lepton_charge": ak.sum(leptons.charge, axis=1)}
    columns |= {"n_leptons": ak.num(leptons), "n_jets": ak.num(jets), "n_tags": tags[passed]}
    columns["ht"] = ak.sum(jets.pt, axis=1)
    if all_features:
        columns["n_muons"] = ak.num(mu)[passed]
        columns["n_forward_jets"] = ak.sum((events.Jet.pt > 30) & (abs(events.Jet.eta) >= 2.4), axis=1)
        columns |= _other_features(leptons, by_tag, met, side)
    return columns


def _other_features(leptons, by_tag, met, side):
    lepton, lepton2, two = _p4(leptons[:, 0]), _p4(ak.firsts(leptons[:, 1:])), ak.num(leptons) == 2
    b1, b2, others = _p4(by_tag[:, 0]), _p4(by_tag[:, 1]), by_tag[:, 2:]
    by_pt = others[ak.argsort(others.pt, ascending=False)]
    jet3, jet4 = _p4(ak.firsts(by_pt)), _p4(ak.firsts(by_pt[:, 1:]))

    half = 80.4**2 / 2 + lepton.pt * met.pt * np.cos(lepton.delta_phi(met))
    root = lepton.energy * np.sqrt(np.maximum(half**2 - (lepton.pt * met.pt) ** 2, 0))
    plus, minus = ((half * lepton.pz + sign * root) / lepton.pt**2 for sign in (1, -1))
    pz = np.where(abs(plus) < abs(minus), plus, minus)
    neutrino = _p4(None, "LorentzVector", x=met.px, y=met.py, z=pz, t=np.hypot(met.pt, pz))
    partner = _p4(
        None, "LorentzVector", **{name: np.where(two, getattr(lepton2, name), neutrino[name]) for name in "xyzt"}
    )
    boson, higgs = lepton + partner, b1 + b2
    near = lepton.delta_r(b1) < lepton.delta_r(b2)
    near_b, far_b = ak.where(near, b1, b2), ak.where(near, b2, b1)
    lepton_b = [(lepton + b).mass for b in (b1, b2)]
    return {
        "lepton1_abs_eta": abs(lepton.eta),
        "lepton2_pt": lepton2.pt,
        "b3_tag": ak.fill_none(ak.firsts(others.btagDeepFlavB), 0),
        "jet3_pt": jet3.pt,
        "jet3_eta": jet3.eta * side,
        "jet3_mass": jet3.mass,
        "jet3_tag": ak.fill_none(ak.firsts(by_pt.btagDeepFlavB), 0),
        "jet4_pt": jet4.pt,
        "bb_delta_eta": abs(b1.eta - b2.eta),
        "bb_mass_with_jet3": (higgs + jet3).mass,
        "bb_jet3_delta_r": np.minimum(jet3.delta_r(b1), jet3.delta_r(b2)) * (jet3.pt > 0),
        "v_pt": boson.pt,
        "v_mass": np.where(two, boson.mass, np.sqrt(2 * lepton.pt * met.pt * (1 - np.cos(lepton.delta_phi(met))))),
        "vh_delta_phi": abs(higgs.delta_phi(boson)),
        "vh_delta_eta": abs(higgs.eta - boson.eta),
        "vh_balance": (higgs.pt - boson.pt) / (higgs.pt + boson.pt),
        "vh_mass": (higgs + boson).mass,
        "vh_pt": (higgs + boson).pt,
        "top_mass_near": (lepton + neutrino + near_b).mass,
        "top_mass_far": (lepton + neutrino + far_b).mass,
        "hadronic_top_mass": (far_b + jet3 + jet4).mass * (jet3.pt > 0),
        "hadronic_w_mass": np.where(jet4.pt > 0, (jet3 + jet4).mass, 0),
        "lepton_b_mass_min": np.minimum(*lepton_b),
        "lepton_b_mass_max": np.maximum(*lepton_b),
        "lepton_b_delta_r": lepton.delta_r(near_b),
        "lepton_delta_r": lepton.delta_r(lepton2) * two,
        "lepton_met_delta_phi": abs(lepton.delta_phi(met)),
        "b_met_delta_phi": np.minimum(abs(b1.delta_phi(met)), abs(b2.delta_phi(met))),
    }
