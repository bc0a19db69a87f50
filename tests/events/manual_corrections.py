"""The examples of docs/corrections.md, and an analysis of real top pairs in which to try them."""

import functools

import correctionlib
import yaml

from tests.events.helpers import configure
from tests.test_docs import ROOT, blocks

EXAMPLES = [yaml.safe_load(text) for text in blocks(ROOT / "docs/corrections.md", "yaml")]
PILEUP, SHAPE, FIXED, VETO, JETS, VARIED, LISTS = EXAMPLES
JERC = "Summer22_22Sep2023_{}_AK4PFPuppi"
DATASET = {"files": "tt.root", "cross_section": 1, "unskimmed": True}
GOOD_JET = "Jet_pt > 25 && abs(Jet_eta) < 2.4"
LOOSE = {
    "define": {"Jet_selected": GOOD_JET, "Electron_selected": "Electron_pt > 20", "working_point": 0, "met": 0},
    "cuts": {"jets": "count(Jet_selected) >= 2", "b tag": "any(Jet_selected && Jet_btagDeepFlavB > 0.2783)"},
    "features": "Jet_pt[0]",
}


@functools.cache
def plain(path):
    return correctionlib.CorrectionSet.from_file(str(path))


def good_jets(event):
    return [jet for jet in event.Jet if jet.pt > 25 and abs(jet.eta) < 2.4]


def loose(folder, example, dataset=DATASET, **keys):
    return configure(folder, dataset, **{"selection": LOOSE} | example | keys)
