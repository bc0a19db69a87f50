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
_VH_BB = {
    **{f"{jet}_{name}": f"{words} {title}" for jet, words in _JETS.items() for name, title in _FIELDS.items()},
    **{f"{jet}_eta": f"{words} η × sign of η(ℓ)" for jet, words in _JETS.items()},
    **{
        f"{objects}[{position}].{name}": f"{words} {title}"
        for objects, each in _OBJECTS.items()
        for position, words in enumerate(each)
        for name, title in _FIELDS.items()
    },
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
    """By the name of a variable or a cut.

    Args:
        config: The analysis.
    """
    labelled = [each for each in config.regions.values() if each.variable and each.label]
    of_regions = {str(name): str(each.label) for each in labelled for name in (each.variable, each.label)}
    # What one region calls a variable may be wrong in another, so it only fills a gap.
    return of_regions | (_VH_BB if _uses_vh_bb(config) else {}) | config.plots.labels


def _uses_vh_bb(config: Analysis) -> bool:
    """By name, or through a user's function that builds on it."""
    if not (isinstance(config.selection, str) and split_selection(config.selection)):
        return config.selection == "vh_bb"
    code = user_code(config.selection, config.path.parent, config.selection_files)
    return any(name.startswith("analysis.events.vh_bb") for name in code.own_modules)


def is_tex(plots: Plots, label: str) -> bool:
    """Whether a label is to be read as TeX, and not as plain text.

    Args:
        plots: That section of the configuration.
        label: Of a process or a variable.
    """
    return plots.tex and "$" in label


def split_unit(label: str) -> tuple[str, str]:
    """The quantity and the unit of a title such as "m(bb) [GeV]"; the unit may be empty.

    Args:
        label: The title of an axis.
    """
    match = re.fullmatch(r"(.*\S)\s+\[([^\[\]]+)\]", label)
    return (match[1], match[2]) if match else (label, "")
