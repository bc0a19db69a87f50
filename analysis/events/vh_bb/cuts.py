"""The cuts and channels of vh_bb."""

import re

import awkward as ak
import numpy as np

from analysis.config.expression import names_in
from analysis.errors import AnalysisError, suggestion
from analysis.events.changes import ChangedColumns, remembered
from analysis.events.objects import KINEMATICS, Objects
from analysis.events.selection import Branches, ObjectList, Selected, branches_of
from analysis.events.vh_bb.event_filters import has_new_layout, passes_met_filters, passes_trigger
from analysis.events.vh_bb.features import SUBSET, Reconstructed, features_of
from analysis.events.vh_bb.particles import (
    ISOLATION,
    TIGHT_JET_ID,
    Leptons,
    find_clean_jets,
    find_leptons,
    read_objects,
)

COLLECTIONS = ("Jet", "Muon", "Electron")
JETS_TO_JUDGE_A_TAGGER = 20
MET_COLUMN = re.compile(r"\w*MET_(pt|phi)")


def vh_bb(
    events: ak.Array | Branches,
    *,
    tagger: str = "btagDeepFlavB",
    working_point: float = 0.304,
    met: str | None = None,
    triggers: list[str] | str | None = None,
    muon_id: str | None = "Muon_tightId",
    electron_id: str | None = "Electron_cutBased >= 4",
    jet_id: str | None = TIGHT_JET_ID,
    met_filters: list[str] | str | None = None,
    categories: bool = False,
) -> Selected:
    """Select events with a lepton trigger, one or two leptons, two or more jets and a b tag.

    It returns their cuts, features and objects. docs/selections.md describes the options.
    """
    branches = branches_of(events)
    tagger = f"Jet_{tagger.removeprefix('Jet_')}"
    if met is None:  # take the MET that is made of the file's jets
        met = "PuppiMET" if has_new_layout(branches) else "MET"
    _check_branches(branches, tagger, met, {"muon_id": muon_id, "electron_id": electron_id, "jet_id": jet_id})
    _refuse_change_of_other_met(branches, met)

    # What is `remembered` is computed again under a shift only if the shift changes a column that it reads.
    def remembered_leptons() -> Leptons:
        return remembered(branches, "leptons", lambda: find_leptons(branches, muon_id, electron_id))

    triggered = remembered(branches, "trigger", lambda: passes_trigger(branches, triggers))
    leptons = remembered_leptons()
    all_jets = read_objects(branches, "Jet", tag=tagger)
    all_jets.fields["index"] = np.arange(len(all_jets.event))
    # The leptons are asked for again inside, so that the jets count as depending on the leptons' columns.
    is_clean = remembered(branches, "jets", lambda: find_clean_jets(branches, jet_id, remembered_leptons()))

    is_selected = is_clean & (np.abs(all_jets["eta"]) < 2.4) & (all_jets["pt"] > 25)
    is_forward = (np.abs(all_jets["eta"]) >= 2.4) & (all_jets["pt"] > 30)
    jets = all_jets.take(is_selected).sorted_by("pt").sorted_by("tag")  # by tag, and at equal tags by pT
    _check_tagger(branches, tagger, jets, working_point)
    b_jets = jets.take(jets.ranks < 2)
    is_other = is_clean & (all_jets["pt"] > 20)
    is_other[b_jets["index"]] = False
    n_tags = jets.total(jets["tag"] > working_point)
    n_leptons = leptons.selected.counts

    cuts = {"trigger": triggered}
    passes_filters = remembered(branches, "MET filters", lambda: passes_met_filters(branches, met_filters))
    if passes_filters is not None:
        cuts["MET filters"] = passes_filters
    cuts["one or two leptons"] = (n_leptons == 1) | (n_leptons == 2)
    cuts["leading lepton pT"] = leptons.first.pt > 30
    cuts["two jets"] = jets.counts >= 2
    cuts["b tag"] = n_tags >= 1

    reconstructed = Reconstructed(
        leptons=leptons.selected,
        jets=jets,
        met=branches[f"{met}_pt"].astype(np.float32),
        met_phi=branches[f"{met}_phi"].astype(np.float32),
        n_tags=n_tags,
        n_forward_jets=all_jets.total(is_forward),
    )
    passed = np.flatnonzero(np.logical_and.reduce(list(cuts.values())))
    low_level, high_level = features_of(reconstructed, passed)
    return Selected(
        cuts,
        low_level | high_level,
        channels=_channels(leptons, n_tags) if categories else {},
        feature_sets={"low-level": list(low_level), "high-level": list(high_level), "subset": SUBSET},
        columns=leptons.columns | {"Jet_selected": all_jets.as_lists(is_selected)},
        cut_variables={
            "one or two leptons": {"n_leptons": n_leptons},
            "leading lepton pT": {"lepton1_pt": leptons.first.pt},
            "two jets": {"n_jets": jets.counts},
            "b tag": {"n_tags": n_tags},
        },
        objects={
            "leptons": ObjectList(leptons.selected.without("mass"), keep=2, fields=["charge", "iso", "is_muon"]),
            "b_jets": ObjectList(b_jets, keep=2, fields=["tag"], sort_by="tag"),
            "other_jets": ObjectList(all_jets.take(is_other), keep=3, fields=["tag"]),
            "missing_pt": {"pt": reconstructed.met, "phi": reconstructed.met_phi},
            "loose_leptons": ObjectList(leptons.loose, keep=0),
        },
    )


def _channels(leptons: Leptons, n_tags: np.ndarray) -> dict[str, np.ndarray]:
    n_muons = leptons.first["is_muon"] + leptons.second["is_muon"]
    has_two = leptons.second.exists
    by_leptons = {
        "1e": ~has_two & (n_muons == 0),
        "1mu": ~has_two & (n_muons == 1),
        "2e": has_two & (n_muons == 0),
        "2mu": has_two & (n_muons == 2),
        "emu": has_two & (n_muons == 1),
    }
    channels = {}
    for name, has_these_leptons in by_leptons.items():
        channels[f"{name}_1b"] = has_these_leptons & (n_tags == 1)
        channels[f"{name}_2b"] = has_these_leptons & (n_tags >= 2)
    return channels


def _check_tagger(branches: Branches, tagger: str, jets: Objects, working_point: float) -> None:
    """Refuse a tagger that was never run on this file, which then has a negative value for every jet."""
    has_values = (jets["tag"] >= min(0, working_point)).any()
    if has_values or len(jets.event) < JETS_TO_JUDGE_A_TAGGER:
        return
    taggers = [name for name in branches if name.startswith("Jet_btag")]
    usable = [name.removeprefix("Jet_") for name in taggers if ak.any(branches[name] > 0)]
    raise AnalysisError(
        f"the cut 'b tag' rejects every event: {tagger} is negative for every jet; set the options 'tagger' and "
        f"'working_point' (taggers with values here: {', '.join(usable) or 'none'})"
    )


def _refuse_change_of_other_met(branches: Branches, met: str) -> None:
    """Refuse a shift or a treatment of the jets that changes some MET but not the one in use, as it would be lost."""
    if not isinstance(branches, ChangedColumns):
        return
    if f"{met}_pt" in branches.given_anew or f"{met}_phi" in branches.given_anew:
        return
    others = sorted(filter(MET_COLUMN.fullmatch, branches.given_anew))
    if others:
        raise AnalysisError(
            f"vh_bb reads {met}, so a change of {', '.join(others)} would have no effect; name {met} in the 'shift' "
            "or in 'jets.met', or choose another MET with the option 'met'"
        )


def _check_branches(branches: Branches, tagger: str, met: str, id_options: dict[str, str | None]) -> None:
    """Name all that is missing at once, each with the option that chooses it."""
    absent = [f"{collection}_pt" for collection in COLLECTIONS if f"{collection}_pt" not in branches]
    if absent:
        raise AnalysisError(
            "vh_bb reads NanoAOD, and other files need a selection of your own: the file has no "
            f"{', '.join(absent)}{suggestion(absent[0], branches)}"
        )

    why_needed = {}
    for collection in COLLECTIONS:
        for field in KINEMATICS:
            why_needed[f"{collection}_{field}"] = "required"
    for flavour, isolation in ISOLATION.items():
        why_needed[f"{flavour}_charge"] = "required"
        why_needed[f"{flavour}_{isolation}"] = "required"
    why_needed[tagger] = "option 'tagger'"
    why_needed[f"{met}_pt"] = "option 'met'"
    if f"{met}_pt" in branches:  # one message is enough for a MET that is not there at all
        why_needed[f"{met}_phi"] = "option 'met'"
    for option, expression in id_options.items():
        for name in names_in(expression) if expression else ():
            why_needed[name] = f"option {option!r}: an expression, or null for none"

    missing = []
    for name, reason in why_needed.items():
        if name.replace(".", "_") not in branches:
            missing.append(f"{name} ({reason}{suggestion(name, branches)})")
    if missing:
        raise AnalysisError(f"vh_bb finds no {' and no '.join(missing)}")
