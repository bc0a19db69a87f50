"""The leptons and jets of vh_bb."""

from typing import NamedTuple

import awkward as ak
import numpy as np

from analysis.errors import AnalysisError
from analysis.events.changes import scope_of
from analysis.events.expressions import operations as ops
from analysis.events.objects import KINEMATICS, Objects, Particle, delta_phi
from analysis.events.selection import Branches
from analysis.events.vh_bb.event_filters import is_run_3

ISOLATION = {"Muon": "pfRelIso04_all", "Electron": "pfRelIso03_all"}
MAX_ETA = {"Muon": 2.4, "Electron": 2.5, "Jet": 4.7}
TIGHT_JET_ID = "Jet_jetId & 2"


class Leptons(NamedTuple):
    """The muons and electrons of a chunk, by falling pT."""

    selected: Objects
    first: Particle
    second: Particle
    loose: Objects
    """Those that fail the selection, and may still give away a Z boson or a second top quark."""
    columns: dict[str, ak.Array]
    """`Muon_selected` and `Electron_selected`."""


def read_objects(branches: Branches, collection: str, **more_branches: str) -> Objects:
    """Return all objects of a collection, with their kinematics and with a field for each of `more_branches`."""
    kinematics = {field: f"{collection}_{field}" for field in KINEMATICS}
    return Objects.of(branches, kinematics | more_branches)


def find_leptons(branches: Branches, muon_id: str | None, electron_id: str | None) -> Leptons:
    """Return the leptons of a chunk, given the expressions that identify them."""
    columns, selected, loose = {}, {}, {}
    for flavour, id_expression in {"Muon": muon_id, "Electron": electron_id}.items():
        leptons = read_objects(branches, flavour, charge=f"{flavour}_charge", iso=f"{flavour}_{ISOLATION[flavour]}")
        leptons.fields["is_muon"] = np.full(len(leptons.event), flavour == "Muon")
        is_selected = _is_identified(branches, flavour, id_expression) & (leptons["pt"] > 20) & (leptons["iso"] < 0.15)
        is_loose = ~is_selected & (leptons["pt"] > 10) & (leptons["iso"] < 0.4)
        columns[f"{flavour}_selected"] = leptons.as_lists(is_selected)
        selected[flavour] = leptons.take(is_selected)
        loose[flavour] = leptons.take(is_loose)

    all_selected = selected["Muon"].joined(selected["Electron"]).sorted_by("pt")
    all_loose = loose["Muon"].joined(loose["Electron"]).sorted_by("pt")
    return Leptons(all_selected, all_selected.nth(0), all_selected.nth(1), all_loose, columns)


def find_clean_jets(branches: Branches, jet_id: str | None, leptons: Leptons) -> np.ndarray:
    """Return which jets are identified and lie apart from the leptons. Their pT, which shifts change, plays no part."""
    eta, counts = ops.flat(branches["Jet_eta"])
    phi, _ = ops.flat(branches["Jet_phi"])
    event = np.repeat(np.arange(len(counts)), counts)
    is_clean = _is_identified(branches, "Jet", jet_id)
    if jet_id == TIGHT_JET_ID:
        is_clean &= _passes_rest_of_tight_id(branches, eta, event)

    # An event with more than two leptons fails before the jets count, so the leading two are all that matter.
    for lepton in (leptons.first, leptons.second):
        jets = np.flatnonzero(is_clean & lepton.exists[event])
        distance_in_eta = eta[jets].astype(np.float64) - lepton.eta[event[jets]]
        distance_in_phi = delta_phi(phi[jets].astype(np.float64), lepton.phi[event[jets]])
        is_clean[jets] = distance_in_eta**2 + distance_in_phi**2 > 0.4**2
    return is_clean


def _passes_rest_of_tight_id(branches: Branches, eta: np.ndarray, event: np.ndarray) -> np.ndarray:
    """The conditions of Run 3's tight ID on forward jets, which Jet_jetId leaves out in NanoAOD v12."""
    passes = np.ones(len(eta), bool)
    if "Jet_neHEF" not in branches or "Jet_neEmEF" not in branches:
        return passes
    in_run_3 = is_run_3(branches)[event]
    if in_run_3.any():
        neutral_hadron_fraction, _ = ops.flat(branches["Jet_neHEF"])
        neutral_em_fraction, _ = ops.flat(branches["Jet_neEmEF"])
        forward_passes = np.where(np.abs(eta) <= 3, neutral_hadron_fraction < 0.99, neutral_em_fraction < 0.4)
        passes = forward_passes | (np.abs(eta) <= 2.7) | ~in_run_3
    return passes


def _is_identified(branches: Branches, collection: str, id_expression: str | None) -> np.ndarray:
    """Which objects lie within the collection's range of eta and pass its ID."""
    eta, counts = ops.flat(ops.lists(branches[f"{collection}_eta"], f"{collection}_eta"))
    in_range = np.abs(eta) < MAX_ETA[collection]
    if not id_expression:
        return in_range
    option = f"option {collection.lower()}_id"
    passes = scope_of(branches, len(counts)).value(id_expression, option)
    if not ops.same_shape(passes, branches[f"{collection}_eta"]):
        raise AnalysisError(f"{option} ({id_expression}) must be a condition on each {collection}")
    flat_passes, _ = ops.flat(passes)
    return in_range & ops.truth(flat_passes)
