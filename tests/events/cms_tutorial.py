"""The five processes of the CMS HEP tutorial, analysed with expressions alone."""

import json


def cms_tutorial(folder):
    """The text of an analysis.yaml that searches for WZ in the files of this folder."""
    files = {name: json.dumps(f"{folder}/{name}.root") for name in ("wz", "ww", "zz", "single_top", "qcd")}
    return f"""\
name: cms_tutorial
tree: events

selection:
  define:
    muon_pt: hypot(Muon_Px, Muon_Py)
    jet_pt: hypot(Jet_Px, Jet_Py)
    good_muon: muon_pt > 10 && Muon_Iso / muon_pt < 0.3
    met: hypot(MET_px, MET_py)
  cuts:
    trigger: triggerIsoMu24
    muon: any(muon_pt > 25)
  features:
    muon_pt: muon_pt[0]
    muon_isolation: Muon_Iso[0] / muon_pt[0]
    dimuon_mass: >
      fill(sqrt(abs((Muon_E[0] + Muon_E[1])^2 - (Muon_Px[0] + Muon_Px[1])^2
      - (Muon_Py[0] + Muon_Py[1])^2 - (Muon_Pz[0] + Muon_Pz[1])^2)), 0)
    transverse_mass: sqrt(2 * max(muon_pt[0] * met - Muon_Px[0] * MET_px - Muon_Py[0] * MET_py, 0))
    met: met
    muons: count(good_muon)
    electrons: NElectron
    jets: count(Jet_ID && jet_pt > 30)
    ht: sum(jet_pt[Jet_ID])
    best_tag: fill(max(Jet_btag), -1)

processes:
  WZ: {{signal: true}}
  WW: {{norm_uncertainty: 10%}}
  ZZ: {{norm_uncertainty: 10%}}
  single_top: {{norm_uncertainty: 15%}}
  QCD: {{norm_uncertainty: 50%}}

datasets:  # EventWeight is already scaled to the tutorial's luminosity
  WZ: {{files: {files["wz"]}, weight: EventWeight}}
  WW: {{files: {files["ww"]}, weight: EventWeight}}
  ZZ: {{files: {files["zz"]}, weight: EventWeight}}
  single_top: {{files: {files["single_top"]}, weight: EventWeight}}
  QCD: {{files: {files["qcd"]}, weight: EventWeight}}
"""
