"""Real top pairs beside CMS's correction files."""

from types import SimpleNamespace

import pytest
import uproot

from tests.events.helpers import write_root

USED = ("Jet_", "GenJet_", "Muon_", "Electron_", "PuppiMET_", "MET_p", "LHEScale", "LHEPdf", "Flag_")
SINGLE = ("run", "luminosityBlock", "event", "genWeight", "Pileup_nTrueInt", "Rho_fixedGridRhoFastjetAll")


@pytest.fixture(scope="session")
def cms_folder(shared_data, tmp_path_factory):
    """With the branches of nano_tt_v12.root that matter here, since opening all of its own takes a second."""
    folder = tmp_path_factory.mktemp("real")
    for path in (shared_data / "public/corrections").iterdir():
        (folder / path.name).symlink_to(path)
    tree = uproot.open(shared_data / "public/nanoaod/nano_tt_v12.root")["Events"]
    arrays = tree.arrays(filter_name=lambda name: name.startswith(USED) or name in SINGLE, how=dict)
    write_root(folder / "tt.root", {name: v if v.ndim > 1 else v.to_numpy() for name, v in arrays.items()})
    return folder


@pytest.fixture(scope="session")
def cms_events(cms_folder):
    def collection(event, name):
        fields = {key.partition("_")[2]: values for key, values in event.items() if key.startswith(f"{name}_")}
        return [SimpleNamespace(**dict(zip(fields, row, strict=True))) for row in zip(*fields.values(), strict=True)]

    return [
        SimpleNamespace(**event, **{name: collection(event, name) for name in ("Jet", "GenJet", "Electron", "Muon")})
        for event in uproot.open(cms_folder / "tt.root")["Events"].arrays().tolist()
    ]
