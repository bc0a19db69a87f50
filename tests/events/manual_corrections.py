"""The examples of docs/corrections.md, and an analysis of real top pairs in which to try them."""

import functools
from types import SimpleNamespace

import correctionlib
import uproot
import yaml

from tests.events.helpers import configure
from tests.test_docs import ROOT, blocks

EXAMPLES = [yaml.safe_load(text) for text in blocks(ROOT / "docs/corrections.md", "yaml")]
PILEUP, SHAPE, FIXED, VETO, JETS, VARIED = EXAMPLES
LISTS = next(yaml.safe_load(text) for text in blocks(ROOT / "docs/uncertainties.md", "yaml") if "hessian:" in text)
JERC = "Summer22_22Sep2023_{}_AK4PFPuppi"
DATASET = {"files": "tt.root", "cross_section": 1, "unskimmed": True}
COLLECTIONS = ("Jet", "CorrT1METJet", "GenJet", "Electron", "Muon")
USED_BRANCHES = [
    *(f"{name}_*" for name in COLLECTIONS),
    *("PuppiMET_*", "RawPuppiMET_p*", "MET_p*", "LHEScale*", "LHEPdf*", "Flag_*"),
    *("run", "luminosityBlock", "event", "genWeight", "Pileup_nTrueInt", "Rho_fixedGridRhoFastjetAll"),
]
GOOD_JET = "Jet_pt > 25 && abs(Jet_eta) < 2.4"
LOOSE = {
    "define": {"Jet_selected": GOOD_JET, "Electron_selected": "Electron_pt > 20", "working_point": 0, "met": 0},
    "cuts": {"jets": "count(Jet_selected) >= 2", "b tag": "any(Jet_selected && Jet_btagDeepFlavB > 0.2783)"},
    "features": "Jet_pt[0]",
}


@functools.cache
def plain(path):
    return correctionlib.CorrectionSet.from_file(str(path))


def event_objects(path):
    """The events of a file as plain objects, with a list of objects for each collection."""

    def collection(event, name):
        fields = {key.partition("_")[2]: values for key, values in event.items() if key.startswith(f"{name}_")}
        return [SimpleNamespace(**dict(zip(fields, row, strict=True))) for row in zip(*fields.values(), strict=True)]

    events = uproot.open(path)["Events"].arrays(filter_name=USED_BRANCHES).tolist()
    return [SimpleNamespace(**event, **{name: collection(event, name) for name in COLLECTIONS}) for event in events]


def good_jets(event):
    return [jet for jet in event.Jet if jet.pt > 25 and abs(jet.eta) < 2.4]


def loose(folder, example, dataset=DATASET, **keys):
    return configure(folder, dataset, **{"selection": LOOSE} | example | keys)
