"""The objects and cuts of vh_bb."""

import warnings
from typing import NamedTuple

import awkward as ak
import numpy as np

from analysis.config.expression import names_in
from analysis.errors import AnalysisError, suggestion
from analysis.events.changes import remembered, scope_of
from analysis.events.expressions import operations as ops
from analysis.events.objects import KINEMATICS, Objects, Particle, delta_phi
from analysis.events.selection import (
    Branches,
    InputWarning,
    ObjectList,
    Selected,
    any_trigger,
    branches_of,
    trigger_branch,
)
from analysis.events.vh_bb.features import features

MUON_TRIGGERS = ("IsoMu24", "IsoMu27")
ELECTRON_TRIGGERS = ("Ele27_WPTight_Gsf", "Ele30_WPTight_Gsf", "Ele32_WPTight_Gsf")
MET_FILTERS = (
    *("goodVertices", "globalSuperTightHalo2016Filter", "HBHENoiseFilter", "HBHENoiseIsoFilter", "eeBadScFilter"),
    *("EcalDeadCellTriggerPrimitiveFilter", "BadPFMuonFilter", "BadPFMuonDzFilter", "ecalBadCalibFilter"),
    "hfNoisyHitsFilter",
)
ISOLATION = {"Muon": "pfRelIso04_all", "Electron": "pfRelIso03_all"}
JETS_TO_JUDGE_A_TAGGER = 20
EVENTS_IN_CACHE = 16_000
SUBSET = ["bb_mass", "bb_pt", "bb_delta_r", "b2_tag", "v_pt", "v_mass", "n_jets", "met"]


def vh_bb(
    events: ak.Array | Branches,
    *,
    tagger: str = "btagDeepFlavB",
    working_point: float = 0.304,
    met: str = "MET",
    triggers: list[str] | str | None = None,
    muon_id: str | None = "Muon_tightId",
    electron_id: str | None = "Electron_cutBased >= 4",
    jet_id: str | None = "Jet_jetId & 2",
    met_filters: list[str] | str | None = None,
    categories: bool = False,
) -> Selected:
    """A lepton trigger, one or two leptons, two or more jets and a b tag. docs/selections.md lists the options."""
    branches, tagger = branches_of(events), f"Jet_{tagger.removeprefix('Jet_')}"
    ids = {"muon_id": muon_id, "electron_id": electron_id, "jet_id": jet_id}
    _check_branches(branches, tagger, met, ids)

    def find_leptons() -> _Leptons:
        return remembered(branches, "leptons", lambda: _leptons(branches, muon_id, electron_id))

    triggered = remembered(branches, "trigger", lambda: _trigger(branches, triggers))
    leptons, first, second, loose, lepton_columns = find_leptons()
    all_jets = Objects.of(branches, _names("Jet", tag=tagger))
    all_jets.fields["index"] = np.arange(len(all_jets.event))
    is_central = np.abs(all_jets["eta"]) < 2.4
    forward = (all_jets["pt"] > 30) & (np.abs(all_jets["eta"]) >= 2.4)
    clean = remembered(branches, "jets", lambda: _clean_jets(branches, jet_id, find_leptons()))
    good = clean & is_central & (all_jets["pt"] > 25)
    columns = lepton_columns | {"Jet_selected": all_jets.as_lists(good)}
    jets = all_jets.take(good).sorted_by("pt").sorted_by("tag")  # a shift may have changed the order
    b_jets = jets.take(jets.ranks < 2)
    is_other = clean & (all_jets["pt"] > 20)
    is_other[b_jets["index"]] = False
    if len(jets.event) >= JETS_TO_JUDGE_A_TAGGER and not (jets["tag"] >= min(0, working_point)).any():
        usable = [name[4:] for name in branches if name.startswith("Jet_btag") and ak.any(branches[name] > 0)]
        raise AnalysisError(
            f"the cut 'b tag' rejects every event: {tagger} is negative for every jet; set the options 'tagger' and "
            f"'working_point' (taggers with values here: {', '.join(usable) or 'none'})"
        )
    tags = jets.total(jets["tag"] > working_point)

    cuts = {
        "trigger": triggered,
        **_met_filters(branches, met_filters),
        "one or two leptons": (leptons.counts == 1) | (leptons.counts == 2),
        "leading lepton pT": first.pt > 30,
        "two jets": jets.counts >= 2,
        "b tag": tags >= 1,
    }
    passed = np.flatnonzero(np.logical_and.reduce(list(cuts.values())))
    per_event = {
        "met": branches[f"{met}_pt"].astype(np.float32),
        "met_phi": branches[f"{met}_phi"].astype(np.float32),
        "tags": tags,
        "forward_jets": all_jets.total(forward),
    }
    blocks = [
        features(leptons.in_events(rows), jets.in_events(rows), **{name: v[rows] for name, v in per_event.items()})
        for rows in np.array_split(passed, len(passed) // EVENTS_IN_CACHE + 1)
    ]
    low, high = (
        {name: np.concatenate([block[name] for block in level], dtype=np.float32) for name in level[0]}
        for level in zip(*blocks, strict=True)
    )
    return Selected(
        cuts,
        low | high,
        channels=_categories(first, second, tags) if categories else {},
        feature_sets={"low-level": list(low), "high-level": list(high), "subset": SUBSET},
        columns=columns,
        cut_variables={
            "one or two leptons": {"n_leptons": leptons.counts},
            "leading lepton pT": {"lepton1_pt": first.pt},
            "two jets": {"n_jets": jets.counts},
            "b tag": {"n_tags": tags},
        },
        objects={
            "leptons": ObjectList(leptons.without("mass"), keep=2, fields=["charge", "iso", "is_muon"]),
            "b_jets": ObjectList(b_jets, keep=2, fields=["tag"], sort_by="tag"),
            "other_jets": ObjectList(all_jets.take(is_other), keep=3, fields=["tag"]),
            "missing_pt": {"pt": per_event["met"], "phi": per_event["met_phi"]},
            "loose_leptons": ObjectList(loose, keep=0),
        },
    )


class _Leptons(NamedTuple):
    all: Objects
    first: Particle
    second: Particle
    loose: Objects
    """Those that fail the selection, and may still give away a Z boson or a second top quark."""
    columns: dict[str, ak.Array]


def _names(collection: str, **more: str) -> dict[str, str]:
    return {name: f"{collection}_{name}" for name in KINEMATICS} | more


def _identified(branches: Branches, collection: str, identified: str | None, max_eta: float) -> np.ndarray:
    eta, counts = ops.flat(ops.lists(branches[f"{collection}_eta"], f"{collection}_eta"))
    good = np.abs(eta) < max_eta
    if identified:
        option = f"option {collection.lower()}_id"
        passed = scope_of(branches, len(counts)).value(identified, option)
        if not ops.is_list(passed) or not np.array_equal(ops.flat(passed)[1], counts):
            raise AnalysisError(f"{option} ({identified}) must be a condition on each {collection}")
        good &= ops.truth(ops.flat(passed)[0])
    return good


def _leptons(branches: Branches, muon_id: str | None, electron_id: str | None) -> _Leptons:
    columns, flavours, loose = {}, [], []
    for name, identified, max_eta in (("Muon", muon_id, 2.4), ("Electron", electron_id, 2.5)):
        found = Objects.of(branches, _names(name, charge=f"{name}_charge", iso=f"{name}_{ISOLATION[name]}"))
        good = _identified(branches, name, identified, max_eta) & (found["pt"] > 20) & (found["iso"] < 0.15)
        found.fields["is_muon"] = np.full(len(good), name == "Muon")
        columns[f"{name}_selected"] = found.as_lists(good)
        flavours.append(found.take(good))
        loose.append(found.take(~good & (found["pt"] > 10) & (found["iso"] < 0.4)))
    leptons = flavours[0].joined(flavours[1]).sorted_by("pt")
    return _Leptons(leptons, leptons.nth(0), leptons.nth(1), loose[0].joined(loose[1]).sorted_by("pt"), columns)


def _clean_jets(branches: Branches, jet_id: str | None, leptons: _Leptons) -> np.ndarray:
    """What is asked of every jet, central or not, apart from its pT, which is what shifts change.

    Events with more than two leptons fail before the jets count, so the leading two are all that matter.
    """
    (eta, counts), phi = ops.flat(branches["Jet_eta"]), ops.flat(branches["Jet_phi"])[0]
    good, event = _identified(branches, "Jet", jet_id, 4.7), np.repeat(np.arange(len(counts)), counts)
    for lepton in (leptons.first, leptons.second):
        jets = np.flatnonzero(good & lepton.exists[event])
        along = eta[jets].astype(np.float64) - lepton.eta[event[jets]]
        around = delta_phi(phi[jets].astype(np.float64), lepton.phi[event[jets]])
        good[jets] = along**2 + around**2 > 0.4**2
    return good


def _met_filters(branches: Branches, names: list[str] | str | None) -> dict[str, np.ndarray]:
    """The cut, or none if the file has none of the usual flags."""
    if names is None:
        flags = [f"Flag_{name}" for name in MET_FILTERS if f"Flag_{name}" in branches]
    else:
        flags = [f"Flag_{name.removeprefix('Flag_')}" for name in ([names] if isinstance(names, str) else names)]
    return {"MET filters": np.logical_and.reduce([branches[flag] > 0 for flag in flags])} if flags else {}


def _categories(first: Particle, second: Particle, tags: np.ndarray) -> dict[str, np.ndarray]:
    muons, alone = first["is_muon"] + second["is_muon"], ~second.exists
    leptons = {
        "1e": alone & (muons == 0),
        "1mu": alone & (muons == 1),
        "2e": ~alone & (muons == 0),
        "2mu": ~alone & (muons == 2),
        "emu": ~alone & (muons == 1),
    }
    return {
        f"{name}_{count}": chosen & tagged
        for name, chosen in leptons.items()
        for count, tagged in (("1b", tags == 1), ("2b", tags >= 2))
    }


def _trigger(branches: Branches, triggers: list[str] | str | None) -> np.ndarray:
    if triggers is None:
        usual = MUON_TRIGGERS + ELECTRON_TRIGGERS
        triggers = [name for name in usual if trigger_branch(name, branches)] or list(usual)
        for flavour, names in (("muon", MUON_TRIGGERS), ("electron", ELECTRON_TRIGGERS)):
            if not set(names) & set(triggers):
                message = f"no usual {flavour} trigger ({', '.join(names)}) is there; set the option 'triggers'"
                warnings.warn(message, InputWarning, stacklevel=2)
    if not triggers:
        return np.ones(len(branches["Jet_pt"]), bool)
    try:
        return any_trigger(branches, [triggers] if isinstance(triggers, str) else triggers)
    except AnalysisError as error:
        raise AnalysisError(f"{error} (set the option 'triggers'; [] asks for none)") from None


def _check_branches(branches: Branches, tagger: str, met: str, ids: dict[str, str | None]) -> None:
    """Name all that is missing at once, each with the option that chooses it."""
    absent = [name for name in ("Jet", *ISOLATION) if f"{name}_pt" not in branches]
    if absent:
        raise AnalysisError(
            f"vh_bb reads NanoAOD, and other files need a selection of your own: the file has no "
            f"{', '.join(f'{name}_pt' for name in absent)}{suggestion(f'{absent[0]}_pt', branches)}"
        )
    needed = {f"{name}_{field}": "" for name in ("Jet", *ISOLATION) for field in KINEMATICS}
    needed |= {f"{name}_{field}": "" for name, isolation in ISOLATION.items() for field in ("charge", isolation)}
    needed |= {tagger: "option 'tagger'", f"{met}_pt": "option 'met'"}
    if f"{met}_pt" in branches:
        needed[f"{met}_phi"] = "option 'met'"
    for option, expression in ids.items():
        needed |= dict.fromkeys(names_in(expression or "1"), f"option {option!r}: an expression, or null for none")
    missing = [
        f"{name} ({option or 'required'}{suggestion(name, branches)})"
        for name, option in needed.items()
        if name.replace(".", "_") not in branches
    ]
    if missing:
        raise AnalysisError(f"vh_bb finds no {' and no '.join(missing)}")
