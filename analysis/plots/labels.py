"""The titles of variables: the user's, and those of the features that clusterbin names itself."""
# ruff: noqa: RUF001

import re

from analysis.cache.user_code import user_code
from analysis.config import Analysis
from analysis.config.inputs import split_selection
from analysis.config.plots import Plots

_FIELDS = {
    "pt": "pT [GeV]",
    "eta": "η",
    "phi": "φ",
    "mass": "mass [GeV]",
    "tag": "b-tag score",
    "charge": "charge",
    "iso": "isolation",
    "is_muon": "is a muon",
}
_JETS = {"b1": "Best-tagged jet", "b2": "Second-best-tagged jet", "jet3": "Leading other jet"}
_OBJECTS = {
    "leptons": ["Leading lepton", "Second lepton"],
    "b_jets": [_JETS["b1"], _JETS["b2"]],
    "other_jets": ["First loose jet", "Second loose jet", "Third loose jet"],
    "missing_pt": ["Missing momentum"],
}
_FEATURES = {
    "leptons.count": "Number of leptons",
    "b_jets.count": "Number of candidate b jets",
    "other_jets.count": "Number of loose jets",
    "loose_leptons.count": "Number of loose leptons",
    "n_leptons": "Number of leptons",
    "n_muons": "Number of muons",
    "lepton_charge": "Sum of lepton charges",
    "lepton1_pt": "Leading lepton pT [GeV]",
    "lepton1_abs_eta": "Leading lepton |η|",
    "lepton1_iso": "Leading lepton isolation",
    "lepton2_pt": "Second lepton pT [GeV]",
    "met": "Missing pT [GeV]",
    "n_jets": "Number of jets",
    "n_tags": "Number of b tags",
    "n_forward_jets": "Number of forward jets",
    "b3_tag": "Third-best b-tag score",
    "jet4_pt": "Second other jet pT [GeV]",
    "bb_mass": "m(bb) [GeV]",
    "bb_pt": "pT(bb) [GeV]",
    "bb_delta_r": "ΔR(b, b)",
    "bb_delta_eta": "|Δη(b, b)|",
    "bb_mass_with_jet3": "m(bbj) [GeV]",
    "bb_jet3_delta_r": "Smallest ΔR(b, j)",
    "v_pt": "pT(V) [GeV]",
    "v_mass": "m(ℓℓ) or mT(W) [GeV]",
    "vh_delta_phi": "|Δφ(V, bb)|",
    "vh_delta_eta": "|Δη(V, bb)|",
    "vh_balance": "pT balance of bb and V",
    "vh_mass": "m(Vbb) [GeV]",
    "vh_pt": "pT(Vbb) [GeV]",
    "top_mass_near": "m(ℓνb), nearer b [GeV]",
    "top_mass_far": "m(ℓνb), farther b [GeV]",
    "hadronic_top_mass": "m(bjj) [GeV]",
    "hadronic_w_mass": "m(jj) [GeV]",
    "lepton_b_mass_min": "Smaller m(ℓb) [GeV]",
    "lepton_b_mass_max": "Larger m(ℓb) [GeV]",
    "lepton_b_delta_r": "Smallest ΔR(ℓ, b)",
    "lepton_delta_r": "ΔR(ℓ, ℓ)",
    "lepton_met_delta_phi": "|Δφ(ℓ, missing pT)|",
    "b_met_delta_phi": "Smallest |Δφ(b, missing pT)|",
    "ht": "HT [GeV]",
}


def labels_of(config: Analysis) -> dict[str, str]:
    """Return the titles of an analysis's variables and cuts, by their names."""
    labels = {}
    # What one region calls a variable may be wrong in another, so any other title replaces it.
    for region in config.regions.values():
        if region.variable and region.label:
            labels[region.variable] = region.label
            labels[region.label] = region.label
    for name, parameter in config.parameters.items():
        if parameter.label:
            labels[name] = parameter.label
    if _uses_vh_bb(config):
        labels |= _vh_bb_labels()
    return labels | config.plots.labels


def _vh_bb_labels() -> dict[str, str]:
    labels = {}
    for jet, jet_title in _JETS.items():
        for field, field_title in _FIELDS.items():
            labels[f"{jet}_{field}"] = f"{jet_title} {field_title}"
        labels[f"{jet}_eta"] = f"{jet_title} η × sign of η(ℓ)"
    for collection, object_titles in _OBJECTS.items():
        for position, object_title in enumerate(object_titles):
            for field, field_title in _FIELDS.items():
                labels[f"{collection}[{position}].{field}"] = f"{object_title} {field_title}"
    return labels | _FEATURES


def _uses_vh_bb(config: Analysis) -> bool:
    """Return whether the selection is `vh_bb`, by name or through a user's function that builds on it."""
    if not (isinstance(config.selection, str) and split_selection(config.selection)):
        return config.selection == "vh_bb"
    code = user_code(config.selection, config.path.parent, config.selection_files)
    return any(name.startswith("analysis.events.vh_bb") for name in code.own_modules)


def is_tex(plots: Plots, label: str) -> bool:
    """Return whether the label of a process or a variable is to be read as TeX, and not as plain text."""
    return plots.tex and "$" in label


def split_unit(label: str) -> tuple[str, str]:
    """Return the quantity and the unit of a title such as "m(bb) [GeV]". The unit may be empty."""
    match = re.fullmatch(r"(.*\S)\s+\[([^\[\]]+)\]", label)
    return (match[1], match[2]) if match else (label, "")
