"""The manual's jet energy corrections on CMS's own file, against a plain loop over jets."""

import gzip
import json
import math
from types import SimpleNamespace

import numpy as np
import pytest
import uproot
from scipy import stats

from analysis.errors import AnalysisError
from analysis.events.corrections.jet_calibration import FIRST_SOFT_POSITION, jet_noise
from analysis.systematics import shape_systematics
from tests.events.helpers import column, nano_columns, select, vary, write_root
from tests.events.manual_corrections import (
    DATASET,
    JERC,
    JETS,
    USED_BRANCHES,
    event_objects,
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


def vector(pt, phi):
    return pt * np.exp(1j * phi)


class PlainRecipe:
    """CMS's recipe, one jet at a time, with correctionlib itself."""

    def __init__(self, jerc, level="V3_MC", resolution="nom", source=None, sign=0, unsmeared=(0, 0)):
        self.jerc, self.level, self.resolution = jerc, level, resolution
        self.source, self.sign, self.unsmeared = source, sign, unsmeared

    def ratio(self, eta, pt):
        scale_factor = self.jerc[JERC.format("JRV1_MC_ScaleFactor")]
        if len(scale_factor.inputs) == 3:
            return scale_factor.evaluate(eta, pt, self.resolution)
        sign = {"nom": 0, "up": 1, "down": -1}[self.resolution]
        uncertainty = self.jerc[JERC.format("JRV1_MC_SFUncertainty")].evaluate(eta, pt)
        return scale_factor.evaluate(eta, pt) * (1 + sign * uncertainty)

    def calibrate(self, jet, raw_pt, rho, generated, normal):
        """The final pT of a jet, and what the jet takes from the raw MET."""
        inputs = jet.area, jet.eta, raw_pt, rho
        corrected = pt = raw_pt * self.jerc.compound[JERC.format(f"{self.level}_L1L2L3Res")].evaluate(*inputs)
        pileup_corrected = raw_pt * self.jerc[JERC.format(f"{self.level}_L1FastJet")].evaluate(*inputs)
        if self.resolution:
            width = self.jerc[JERC.format("JRV1_MC_PtResolution")].evaluate(jet.eta, pt, rho)
            ratio = self.ratio(jet.eta, pt)
            near = [
                g for g in generated if math.hypot(g.eta - jet.eta, math.remainder(g.phi - jet.phi, math.tau)) < 0.2
            ]
            if near and abs(pt - near[0].pt) < 3 * width * pt:
                pt = near[0].pt + ratio * (pt - near[0].pt)
            elif not self.unsmeared[0] < abs(jet.eta) < self.unsmeared[1]:
                pt *= 1 + normal * width * math.sqrt(max(ratio**2 - 1, 0))
            pt = max(pt, 0.01 / math.cosh(jet.eta))
        if self.source:
            pt *= 1 + self.sign * self.jerc[JERC.format(f"V3_MC_Regrouped_{self.source}")].evaluate(jet.eta, pt)
        em_fraction = getattr(jet, "chEmEF", 0) + getattr(jet, "neEmEF", 0) + getattr(jet, "EmEF", 0)
        if corrected * (1 - jet.muonSubtrFactor) <= 15 or em_fraction >= 0.9:
            return pt, 0
        phi = jet.phi + getattr(jet, "muonSubtrDeltaPhi", 0)
        return pt, vector((pt - pileup_corrected) * (1 - jet.muonSubtrFactor), phi)

    def features(self, event, event_id):
        """The `JET_FEATURES` of one event."""

        def normal(position):
            return jet_noise(np.array([event_id]), np.array([position]))[0] if self.resolution else 0

        rho = event.Rho_fixedGridRhoFastjetAll
        met = vector(event.RawPuppiMET_pt, event.RawPuppiMET_phi)
        jets = []
        for position, jet in enumerate(event.Jet):
            generated = event.GenJet[jet.genJetIdx : jet.genJetIdx + 1] if jet.genJetIdx >= 0 else []
            pt, type_1 = self.calibrate(jet, jet.pt * (1 - jet.rawFactor), rho, generated, normal(position))
            jets.append({"pt": pt, "mass": jet.mass * pt / jet.pt, "eta": jet.eta})
            met -= type_1
        for position, jet in enumerate(event.CorrT1METJet, FIRST_SOFT_POSITION):
            met -= self.calibrate(jet, jet.rawPt, rho, event.GenJet, normal(position))[1]
        jets.sort(key=lambda jet: -jet["pt"])

        unclustered = vector(event.PuppiMET_ptUnclusteredUp, event.PuppiMET_phiUnclusteredUp)
        index = event.Muon[0].jetIdx if event.Muon else -1
        features = {
            "raw": sum(jet.pt * (1 - jet.rawFactor) for jet in event.Jet),
            "muon_jet_eta": event.Jet[index].eta if 0 <= index < len(jets) else np.nan,
            "met": abs(met),
            "met_phi": np.angle(met),
            "unclustered": abs(met + unclustered - vector(event.PuppiMET_pt, event.PuppiMET_phi)),
        }
        for name in ("pt", "mass", "eta"):
            features |= {f"{name}{n}": jets[n][name] if n < len(jets) else np.nan for n in range(12)}
        return features

    def check(self, found, events, ids):
        expected = [self.features(event, event_id) for event, event_id in zip(events, ids, strict=True)]
        for feature, values in found.features.items():
            np.testing.assert_allclose(values, [event[feature] for event in expected], 2e-6, err_msg=feature)


def run(folder, dataset=DATASET, **changes):
    """The events of each direction with the manual's `jets` and these changes, and the events' ids."""
    config = loose(folder, {"jets": JETS["jets"] | changes}, dataset, selection={"features": JET_FEATURES})
    return vary(config, chunk_size=150), column(select(config)[0], "event_id")


@pytest.fixture(scope="module")
def jerc(cms_folder):
    return plain(cms_folder / JETS["jets"]["file"])


@pytest.mark.slow
def test_jets_and_met_equal_a_loop_at_the_nominal_and_under_shifts(cms_folder, cms_events, jerc):
    assert len(shape_systematics(loose(cms_folder, JETS))) == 12
    assert "jes_Total" not in shape_systematics(loose(cms_folder, JETS))
    found, ids = run(cms_folder)
    for name, how in {
        "nominal": {},
        "jer:up": {"resolution": "up"},
        "jer:down": {"resolution": "down"},
        "jes_FlavorQCD:up": {"source": "FlavorQCD", "sign": 1},
        "jes_Absolute_2022:down": {"source": "Absolute_2022", "sign": -1},
    }.items():
        PlainRecipe(jerc, **how).check(found[name], cms_events, ids)
    assert (found["nominal"].features["eta0"] != [np.float32(event.Jet[0].eta) for event in cms_events]).any()


def test_collisions_are_corrected_but_not_smeared(cms_folder, cms_events, jerc):
    found, ids = run(cms_folder, {"files": "tt.root", "data": True})
    PlainRecipe(jerc, "RunCD_V3_DATA", resolution=None).check(found["nominal"], cms_events, ids)


@pytest.mark.slow
def test_the_pileup_level_stays_out_of_met(cms_folder, cms_events):
    """PUPPI jets need no such level, so the real file's is 1."""
    content = json.loads(gzip.decompress((cms_folder / JETS["jets"]["file"]).read_bytes()))
    level = next(entry for entry in content["corrections"] if entry["name"] == JERC.format("V3_MC_L1FastJet"))
    level["data"] = formula("1 - 0.1 * x * y / z", "JetA", "Rho", "JetPt")
    (cms_folder / "pileup.json").write_text(json.dumps(content))
    found, ids = run(cms_folder, file="pileup.json", sources={}, resolution=None, resolution_factor=None)
    PlainRecipe(plain(cms_folder / "pileup.json"), resolution=None).check(found["nominal"], cms_events, ids)


@pytest.mark.slow
def test_a_separate_uncertainty_of_the_resolution_and_unsmeared_jets(cms_folder, cms_events, jerc):
    """As in the files of mid-2026."""
    content = json.loads(gzip.decompress((cms_folder / JETS["jets"]["file"]).read_bytes()))
    factor = next(entry for entry in content["corrections"] if entry["name"] == JETS["jets"]["resolution_factor"])
    factor |= {"inputs": factor["inputs"][:2], "data": formula("1.1 + 0.05 * abs(x)", "JetEta")}
    uncertainty = {"name": JERC.format("JRV1_MC_SFUncertainty"), "data": formula("0.02 + 1 / x", "JetPt")}
    content["corrections"].append(factor | uncertainty)
    (cms_folder / "2026.json").write_text(json.dumps(content))
    found, ids = run(cms_folder, file="2026.json", sources={}, unsmeared_eta=[2.5, 3])
    assert list(found) == ["nominal", "jer:up", "jer:down"]
    for name, side in zip(found, ("nom", "up", "down"), strict=True):
        PlainRecipe(plain(cms_folder / "2026.json"), resolution=side, unsmeared=(2.5, 3)).check(
            found[name], cms_events, ids
        )
    with pytest.raises(AssertionError):
        PlainRecipe(plain(cms_folder / "2026.json")).check(found["nominal"], cms_events, ids)


def formula(expression, *variables):
    return {"nodetype": "formula", "expression": expression, "parser": "TFormula", "variables": variables}


@pytest.mark.slow
def test_the_further_fields_of_nanoaod_v15_enter_met(shared_data, cms_folder, jerc):
    path = shared_data / "public/nanoaod/nano_tt_v15.root"
    found, ids = run(cms_folder, DATASET | {"files": path}, sources={"jes": JERC.format("V3_MC_Regrouped_FlavorQCD")})
    events = event_objects(path)
    PlainRecipe(jerc).check(found["nominal"], events, ids)
    PlainRecipe(jerc, source="FlavorQCD", sign=1).check(found["jes:up"], events, ids)


def test_the_met_of_other_jets_is_not_rebuilt_from_these(cms_folder, cms_events, jerc):
    jets = {name: JETS["jets"][name] for name in ("file", "correction")}
    table, cutflow = select(loose(cms_folder, {"jets": jets}, selection={"features": "MET_pt"}))
    expected = []
    for event in cms_events:
        met = vector(event.MET_pt, event.MET_phi)
        for jet in event.Jet:
            raw_pt = jet.pt * (1 - jet.rawFactor)
            pt, type_1 = PlainRecipe(jerc, resolution=None).calibrate(jet, raw_pt, 0.0, [], 0)
            met -= vector((pt - jet.pt) * (1 - jet.muonSubtrFactor), jet.phi) if type_1 else 0
        expected.append(abs(met))
    np.testing.assert_allclose(column(table, "feature:MET_pt"), expected, 2e-6)
    assert "CMS uses PuppiMET with these jets" in next(iter(cutflow.warnings))


@pytest.mark.slow
def test_chs_jets_rebuild_the_other_met_in_any_chunking(cms_folder, cms_events, jerc):
    """The real files under the names of Run 2. Single events often have no soft jet that counts."""
    text = gzip.decompress((cms_folder / JETS["jets"]["file"]).read_bytes()).decode()
    (cms_folder / "chs.json").write_text(text.replace("AK4PFPuppi", "AK4PFchs"))
    jets = {key: name.replace("AK4PFPuppi", "AK4PFchs") for key, name in JETS["jets"].items()}
    jets |= {"file": "chs.json", "sources": {}, "resolution_uncertainty": None}
    arrays = uproot.open(cms_folder / "tt.root")["Events"].arrays(filter_name=USED_BRANCHES, entry_stop=12, how=dict)
    columns = {name.replace("PuppiMET", "MET"): values for name, values in arrays.items() if name[:4] != "MET_"}
    write_root(cms_folder / "chs.root", columns)
    write_root(cms_folder / "chs_empty.root", {name: values[:0] for name, values in columns.items()})

    selection = {"features": {"met": "MET_pt"}}
    config = loose(cms_folder, {"jets": jets}, DATASET | {"files": "chs*.root"}, selection=selection)
    table, cutflow = select(config, chunk_size=1)
    found = SimpleNamespace(features={"met": column(table, "feature:met")})
    PlainRecipe(jerc).check(found, cms_events[:12], column(table, "event_id"))
    assert not cutflow.warnings


def test_met_is_refused_only_if_it_is_used_and_cannot_be_rebuilt(cms_folder):
    columns = uproot.open(cms_folder / "tt.root")["Events"].arrays(filter_name="/^(Jet_|PuppiMET|Rho|genW)/", how=dict)
    write_root(cms_folder / "no_raw.root", columns)
    example = {"jets": {name: JETS["jets"][name] for name in ("file", "correction")}}
    dataset = DATASET | {"files": "no_raw.root"}
    assert len(select(loose(cms_folder, example, dataset, selection={"features": "Jet_pt[0]"}))[0]) == 200
    with pytest.raises(AnalysisError, match=r"PuppiMET must be rebuilt.*lacks RawPuppiMET_pt.*CorrT1METJet_rawPt"):
        select(loose(cms_folder, example, dataset, selection={"features": "PuppiMET_pt"}))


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
        ({"unsmeared_eta": [3, 2.5]}, "unsmeared_eta: give the lower and the upper end"),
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
    jets = JETS["jets"] | {"resolution_factor": JERC.format("V3_MC_L2Relative"), "sources": {}}
    with pytest.raises(AnalysisError, match=r"no input 'systematic'.*SFUncertainty.*\(in jer:up\)"):
        vary(loose(cms_folder, {"jets": jets}))
    assert list(vary(loose(cms_folder, {"jets": jets | {"resolution_uncertainty": None}}))) == ["nominal"]
