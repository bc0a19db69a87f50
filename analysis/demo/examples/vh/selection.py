"""The built-in VH selection, divided into regions by the numbers of leptons, jets and b tags."""

from dataclasses import replace

import awkward as ak

from analysis.events.selection import Selected
from analysis.events.vh_bb import vh_bb


def select(events: ak.Array) -> Selected:
    """Return `vh_bb` with channels. They must exclude each other, and an event in none of them is dropped."""
    selected = vh_bb(events)
    leptons = selected.features["n_leptons"]
    jets = selected.features["n_jets"]
    tags = selected.features["n_tags"]
    signal_like = (tags >= 2) & (jets <= 3)
    one_tag = (tags == 1) & (leptons == 1)
    channels = {
        "one_lepton": signal_like & (leptons == 1),
        "two_leptons": signal_like & (leptons == 2),
        "top": (tags >= 2) & (jets >= 5),
        "w": one_tag & (jets == 2),
        "three_jets": one_tag & (jets == 3),
    }
    return replace(selected, channels=channels)
