"""Corrections that expressions call, on CMS's own files."""

import numpy as np
import pytest

from analysis.errors import AnalysisError
from tests.events.helpers import column, configure, nano_columns, passes_vh_bb, select, write_root
from tests.events.manual_corrections import (
    DATASET,
    JETS,
    LOOSE,
    VETO,
    loose,
    plain,
)


@pytest.mark.parametrize("dataset", [DATASET, {"files": "tt.root", "data": True}])
def test_a_veto_map_as_a_cut(cms_folder, cms_events, dataset):
    veto = plain(cms_folder / "jetvetomaps_2018_UL.json.gz")["Summer19UL18_V1"]
    table, cutflow = select(loose(cms_folder, VETO, dataset, selection=LOOSE | {"cuts": {}}))

    def is_vetoed(jet):
        is_tested = jet.pt > 15 and jet.jetId & 4 and jet.chEmEF + jet.neEmEF < 0.9
        return is_tested and veto.evaluate("jetvetomap", jet.eta, np.clip(jet.phi, -3.1415, 3.1415))

    kept = [not any(map(is_vetoed, event.Jet)) for event in cms_events]
    assert column(table, "entry").tolist() == np.flatnonzero(kept).tolist()
    assert list(cutflow.cuts) == ["all events", "jet veto"]
    assert len(table) == 200 - 44


def test_a_compound_correction_as_a_lookup(cms_folder, cms_events):
    name = JETS["jets"]["correction"]
    keys = {"lookups": {"jec": {"file": JETS["jets"]["file"], "name": name}}}
    call = 'lookup("jec", Jet_area[5], Jet_eta[5], Jet_pt[5], 20)'
    table, _ = select(loose(cms_folder, keys, selection={"features": {"jec": call}}))
    compound = plain(cms_folder / JETS["jets"]["file"]).compound[name]
    sixth = [event.Jet[5] if len(event.Jet) > 5 else None for event in cms_events]
    expected = [compound.evaluate(jet.area, jet.eta, jet.pt, 20.0) if jet else np.nan for jet in sixth]
    np.testing.assert_allclose(column(table, "feature:jec"), expected, 1e-6)


def test_a_lookup_in_an_option_of_vh_bb(cms_folder):
    veto = plain(cms_folder / "jetvetomaps_2018_UL.json.gz")["Summer19UL18_V1"]
    columns = nano_columns()
    vetoed = veto.evaluate("jetvetomap", columns["Jet_eta"], columns["Jet_phi"]) > 0
    write_root(cms_folder / "random.root", columns)
    options = {"jet_id": '!lookup("veto_map", "jetvetomap", Jet_eta, Jet_phi)'}
    table, _ = select(
        configure(cms_folder, DATASET | {"files": "random.root"}, lookups=VETO["lookups"], selection_options=options)
    )
    assert (
        column(table, "entry").tolist() == np.flatnonzero(passes_vh_bb(columns | {"Jet_jetId": 2 * ~vetoed})).tolist()
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ('lookup("veto", 1)', "no entry 'veto' under 'lookups'"),
        ('lookup("veto_map", Jet_eta, Jet_phi)', r"inputs of 'veto_map' are type \(string\), eta \(real\), phi"),
        ('lookup("veto_map", "hot", Jet_eta, Jet_phi)', "its keys are jetvetomap, "),
        ('lookup("veto_map", "jetvetomap", Jet_eta, Muon_phi)', "lists of different lengths"),
        ("lookup(veto_map, 1)", "in quotes"),
    ],
)
def test_mistakes_in_a_lookup(cms_folder, call, message):
    with pytest.raises(AnalysisError, match=message):
        select(loose(cms_folder, VETO, filters=f"any({call})"))
