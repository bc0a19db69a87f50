"""The manual's jet energy corrections on CMS's own file, against a plain loop over jets."""

import math

import numpy as np
import pytest
from scipy import stats

from analysis.errors import AnalysisError
from analysis.events.corrections.jets import jet_noise
from analysis.events.variations import shape_uncertainties
from tests.events.helpers import column, nano_columns, select, vary, write_root
from tests.events.manual_corrections import (
    DATASET,
    JERC,
    JETS,
    loose,
    plain,
)

JET_FEATURES = {
    **{f"{name}{n}": f"Jet_{name}[{n}]" for name in ("pt", "mass", "eta") for n in range(12)},
    "raw": "sum(Jet_pt * (1 - Jet_rawFactor))",
    "muon_jet_eta": "Jet_eta[Muon_jetIdx[0]]",
    "met": "PuppiMET_pt",
    "met_phi": "PuppiMET_phi",
    "unclustered": "PuppiMET_ptUnclusteredUp",
}


def plain_jets(jerc, event, noise, level="V3_MC", resolution="nom", source=None, sign=0):
    """The features above, jet by jet. `noise` has a standard normal number for each jet."""
    rho, jets, gain = event.Rho_fixedGridRhoFastjetAll, [], 0
    for jet, normal in zip(event.Jet, noise, strict=True):
        pt = jet.pt * (1 - jet.rawFactor)
        corrected = pt = pt * jerc.compound[JERC.format(f"{level}_L1L2L3Res")].evaluate(jet.area, jet.eta, pt, rho)
        if resolution:
            width = jerc[JERC.format("JRV1_MC_PtResolution")].evaluate(jet.eta, pt, rho)
            ratio = jerc[JERC.format("JRV1_MC_ScaleFactor")].evaluate(jet.eta, pt, resolution)
            gen = event.GenJet[jet.genJetIdx] if 0 <= jet.genJetIdx < len(event.GenJet) else None
            near = gen and math.hypot(gen.eta - jet.eta, math.remainder(gen.phi - jet.phi, math.tau)) < 0.2
            if near and abs(pt - gen.pt) < 3 * width * pt:
                pt = gen.pt + ratio * (pt - gen.pt)
            else:
                pt *= 1 + normal * width * math.sqrt(max(ratio**2 - 1, 0))
            pt = max(pt, 0.01 / math.cosh(jet.eta))
        if source:
            pt *= 1 + sign * jerc[JERC.format(f"V3_MC_Regrouped_{source}")].evaluate(jet.eta, pt)
        jets.append({"pt": pt, "mass": jet.mass * pt / jet.pt, "eta": jet.eta})
        if corrected * (1 - jet.muonSubtrFactor) > 15 and jet.chEmEF + jet.neEmEF < 0.9:
            gain += (pt - jet.pt) * (1 - jet.muonSubtrFactor) * np.exp(1j * jet.phi)
    jets.sort(key=lambda jet: -jet["pt"])
    met = event.PuppiMET_pt * np.exp(1j * event.PuppiMET_phi) - gain
    index = event.Muon[0].jetIdx if event.Muon else -1
    return {
        **{
            f"{name}{n}": jets[n][name] if n < len(jets) else np.nan
            for name in ("pt", "mass", "eta")
            for n in range(12)
        },
        "raw": sum(jet.pt * (1 - jet.rawFactor) for jet in event.Jet),
        "muon_jet_eta": event.Jet[index].eta if 0 <= index < len(jets) else np.nan,
        "met": abs(met),
        "met_phi": np.angle(met),
        "unclustered": abs(event.PuppiMET_ptUnclusteredUp * np.exp(1j * event.PuppiMET_phiUnclusteredUp) - gain),
    }


def test_jet_energy(cms_folder, cms_events):
    keys = {"selection": {"features": JET_FEATURES}, "selection_options": {}}
    config = loose(cms_folder, JETS, **keys)
    assert len(shape_uncertainties(config)) == 12
    assert "jes_Total" not in shape_uncertainties(config)
    found, ids = vary(config, chunk_size=150), column(select(config)[0], "event_id")
    found["data"] = vary(loose(cms_folder, JETS, {"files": "tt.root", "data": True}, **keys))["nominal"]
    jerc = plain(cms_folder / "jet_jerc_Summer22_V3.json.gz")
    noise = [
        jet_noise(np.full(len(event.Jet), ids[i]), np.arange(len(event.Jet))) for i, event in enumerate(cms_events)
    ]
    for name, how in {
        "nominal": {},
        "data": {"level": "RunCD_V3_DATA", "resolution": None},
        "jer:up": {"resolution": "up"},
        "jer:down": {"resolution": "down"},
        "jes_FlavorQCD:up": {"source": "FlavorQCD", "sign": 1},
        "jes_Absolute_2022:down": {"source": "Absolute_2022", "sign": -1},
    }.items():
        expected = [plain_jets(jerc, *each, **how) for each in zip(cms_events, noise, strict=True)]
        for feature, values in found[name].features.items():
            np.testing.assert_allclose(values, [each[feature] for each in expected], 2e-6, err_msg=f"{name} {feature}")
    assert (found["nominal"].features["eta0"] != [np.float32(event.Jet[0].eta) for event in cms_events]).any()


def test_the_smearing_is_normal_and_independent():
    noise = jet_noise(np.repeat(np.arange(200_000, dtype=np.uint64), 2), np.tile([0, 1], 200_000))
    assert stats.kstest(noise, "norm").pvalue > 0.01
    assert abs(np.corrcoef(noise[::2], noise[1::2])[0, 1]) < 0.01


def test_a_python_selection_sees_the_same_jets(cms_folder):
    (cms_folder / "mine.py").write_text(
        "import awkward as ak\nfrom analysis.events.selection import Selected\n"
        "select = lambda e: Selected({}, {'pt0': ak.firsts(e.Jet).pt, 'mass0': ak.firsts(e.Jet).mass, "
        "'met': e.PuppiMET.pt, 'muon_jet_eta': ak.firsts(e.Muon).matched_jet.eta})"
    )
    keys = {"jets": JETS["jets"] | {"sources": JERC.format("V3_MC_Total"), "resolution_uncertainty": None}}
    python, expected = (
        vary(loose(cms_folder, keys, selection=s)) for s in ("mine.py:select", {"features": JET_FEATURES})
    )
    assert list(python) == ["nominal", "jes:up", "jes:down"]
    for name, each in python.items():
        np.testing.assert_equal(each.features, {key: expected[name].features[key] for key in each.features})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sources": JERC.format("V3_MC_*")}, "jets.sources: .* matches more than one set"),
        ({"sources": JERC.format("V3_MC_Regroup_*")}, "no correction in .* matches"),
        ({"sources": {"jes": JERC.format("V3_MC_Regrouped_*")}}, r"one \* each"),
        ({"sources": {"jer": JERC.format("V3_MC_Total")}}, "two uncertainties are named 'jer'"),
        ({"data_correction": None}, "dataset 'd' need a 'data_correction'"),
        ({"data_correction": {"e": "x"}}, "unknown dataset of collisions 'e'"),
        ({"data_correction": JERC.format("RunC_V3_DATA_L1L2L3Res")}, "did you mean 'Summer22_22Sep2023_RunCD"),
        ({"resolution": None}, "smearing needs both"),
        ({"met": "PFMET"}, "the file lacks PFMET_pt"),
    ],
)
def test_mistakes_in_jets(cms_folder, changes, message):
    with pytest.raises(AnalysisError, match=message):
        select(loose(cms_folder, {"jets": JETS["jets"] | changes}, {"files": "tt.root", "data": True}))


@pytest.mark.parametrize(("key", "column"), [("correction", "Jet_rawFactor"), ("resolution", "Jet_genJetIdx")])
def test_a_step_that_the_file_does_not_allow_is_named(cms_folder, key, column):
    write_root(cms_folder / "slim.root", nano_columns(20))
    jets = {name: value for name, value in JETS["jets"].items() if name == "file" or key in name}
    with pytest.raises(AnalysisError, match=f"jets.{key} needs {column}"):
        select(loose(cms_folder, {"jets": jets}, DATASET | {"files": "slim.root"}))


def test_a_resolution_that_cannot_be_varied_is_no_uncertainty_of_zero(cms_folder):
    """Newer files keep the uncertainty of the factor in a correction of its own."""
    jets = JETS["jets"] | {"resolution_factor": JERC.format("V3_MC_L2Relative"), "sources": {}}
    with pytest.raises(AnalysisError, match=r"no input 'systematic'.*\(in jer:up\)"):
        vary(loose(cms_folder, {"jets": jets}))
    assert list(vary(loose(cms_folder, {"jets": jets | {"resolution_uncertainty": None}}))) == ["nominal"]
