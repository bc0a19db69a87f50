"""The manual's examples on CMS's own files, against plain loops over events that call correctionlib."""

import functools
import gzip
import json
import math
from types import SimpleNamespace

import awkward as ak
import correctionlib
import numpy as np
import pytest
import uproot
import yaml
from scipy import stats

from analysis.errors import AnalysisError
from analysis.events.corrections import files
from analysis.events.corrections.jets import jet_noise
from analysis.events.plan import make_plan
from analysis.events.variations import plan_variations, shape_uncertainties
from tests.events.helpers import column, configure, nano_columns, passes_vh_bb, select, summary_of, vary, write_root
from tests.test_docs import ROOT, blocks

EXAMPLES = [yaml.safe_load(text) for text in blocks(ROOT / "docs/corrections.md", "yaml")]
PILEUP, SHAPE, FIXED, VETO, JETS, VARIED, LISTS = EXAMPLES
JERC = "Summer22_22Sep2023_{}_AK4PFPuppi"
DATASET = {"files": "tt.root", "cross_section": 1, "unskimmed": True}
GOOD_JET = "Jet_pt > 25 && abs(Jet_eta) < 2.4"
LOOSE = {
    "define": {"Jet_selected": GOOD_JET, "Electron_selected": "Electron_pt > 20", "working_point": 0, "met": 0},
    "cuts": {"jets": "count(Jet_selected) >= 2", "b tag": "any(Jet_selected && Jet_btagDeepFlavB > 0.2783)"},
    "features": "Jet_pt[0]",
}
USED = ("Jet_", "GenJet_", "Muon_", "Electron_", "PuppiMET_", "MET_p", "LHEScale", "LHEPdf", "Flag_")
SINGLE = ("run", "luminosityBlock", "event", "genWeight", "Pileup_nTrueInt", "Rho_fixedGridRhoFastjetAll")


@pytest.fixture(scope="module")
def folder(shared_data, tmp_path_factory):
    """With the branches of nano_tt_v12.root that matter here, since opening all of its own takes a second."""
    folder = tmp_path_factory.mktemp("real")
    for path in (shared_data / "public/corrections").iterdir():
        (folder / path.name).symlink_to(path)
    tree = uproot.open(shared_data / "public/nanoaod/nano_tt_v12.root")["Events"]
    arrays = tree.arrays(filter_name=lambda name: name.startswith(USED) or name in SINGLE, how=dict)
    write_root(folder / "tt.root", {name: v if v.ndim > 1 else v.to_numpy() for name, v in arrays.items()})
    return folder


@pytest.fixture(scope="module")
def events(folder):
    def collection(event, name):
        fields = {key.partition("_")[2]: values for key, values in event.items() if key.startswith(f"{name}_")}
        return [SimpleNamespace(**dict(zip(fields, row, strict=True))) for row in zip(*fields.values(), strict=True)]

    return [
        SimpleNamespace(**event, **{name: collection(event, name) for name in ("Jet", "GenJet", "Electron", "Muon")})
        for event in uproot.open(folder / "tt.root")["Events"].arrays().tolist()
    ]


@functools.cache
def plain(path):
    return correctionlib.CorrectionSet.from_file(str(path))


def plain_b_tagging(folder, name):
    """Only one of the file's corrections, as the others take seconds to build."""
    content = json.loads(gzip.decompress((folder / "btagging_2018_UL.json.gz").read_bytes()))
    content["corrections"] = [each for each in content["corrections"] if each["name"] == name]
    return correctionlib.CorrectionSet.from_string(json.dumps(content))[name]


def good_jets(event):
    return [jet for jet in event.Jet if jet.pt > 25 and abs(jet.eta) < 2.4]


def loose(folder, example, dataset=DATASET, **keys):
    return configure(folder, dataset, **{"selection": LOOSE} | example | keys)


def test_pileup_and_electrons(folder, events):
    found = vary(loose(folder, PILEUP))
    pileup = plain(folder / "puWeights_2018_UL.json.gz")["Collisions18_UltraLegacy_goldenJSON"]
    electron = plain(folder / "electron_2018_UL.json.gz")["UL-Electron-ID-SF"]
    for name, first, second in [
        ("nominal", "nominal", "sf"),
        ("pileup:up", "up", "sf"),
        ("electron_id:down", "nominal", "sfdown"),
    ]:
        expected = [
            event.genWeight
            * pileup.evaluate(event.Pileup_nTrueInt, first)
            * math.prod(
                electron.evaluate("2018", second, "Tight", e.eta + e.deltaEtaSC, e.pt)
                for e in event.Electron
                if e.pt > 20
            )
            for event in map(events.__getitem__, found[name].entry)
        ]
        assert len(expected) > 100
        assert found[name].weight == pytest.approx(expected, rel=1e-12)


@pytest.mark.slow
def test_b_tag_shapes(folder, events):
    config = loose(folder, SHAPE)
    found = vary(config, chunk_size=120)
    shape = plain_b_tagging(folder, "deepJet_shape")
    total = plain(folder / "jet_jerc_Summer22_V3.json.gz")[JERC.format("V3_MC_Total")]

    def weight(event, systematic, shift=0):
        factor = event.genWeight
        for jet in event.Jet:
            pt = float(np.float32(jet.pt * (1 + shift * total.evaluate(jet.eta, jet.pt))))
            own = systematic if (jet.hadronFlavour == 4) == ("cferr" in systematic) else "central"
            if pt > 25 and abs(jet.eta) < 2.4:
                factor *= shape.evaluate(own, jet.hadronFlavour, abs(jet.eta), pt, jet.btagDeepFlavB)
        return factor

    @functools.cache
    def before_tagging(systematic):
        return sum(weight(event, systematic) for event in events if len(good_jets(event)) >= 2)

    assert len(found) == 1 + 2 * 9
    for name, each in found.items():
        source, _, side = name.removeprefix("btag_").replace("_2018", "").partition(":")
        systematic = f"{side}_{source}" if side else "central"
        shift = {"jes:up": 1, "jes:down": -1}.get(name, 0)
        kept = before_tagging("central") / before_tagging(systematic)
        assert each.weight == pytest.approx([kept * weight(events[i], systematic, shift) for i in each.entry]), name
    summary = summary_of(config, chunk_size=120)["sources"]["d"]
    unweighted = sum(event.genWeight for event in events if len(good_jets(event)) >= 2)
    scale = 2000 / sum(event.genWeight for event in events)
    assert summary["scale"] == pytest.approx(scale * unweighted / before_tagging("central"))
    assert summary["cutflow"][1]["yield"] == pytest.approx(scale * unweighted)


@pytest.mark.slow
def test_b_tagging_at_a_working_point(folder, events):
    found, factors = vary(loose(folder, FIXED)), plain_b_tagging(folder, "deepJet_wp")
    for name, heavy, light in [
        ("nominal", "central", "central"),
        ("btag_heavy:up", "up", "central"),
        ("btag_light:down", "central", "down"),
    ]:
        for entry, weight in zip(found[name].entry, found[name].weight, strict=True):
            in_data = in_simulation = 1.0
            for jet in good_jets(events[entry]):
                efficiency = {5: 0.78, 4: 0.15, 0: 0.01}[jet.hadronFlavour]
                how = (heavy, "comb") if jet.hadronFlavour else (light, "incl")
                scaled = efficiency * factors.evaluate(*how, "M", jet.hadronFlavour, abs(jet.eta), jet.pt)
                in_data *= scaled if jet.btagDeepFlavB > 0.2783 else 1 - scaled
                in_simulation *= efficiency if jet.btagDeepFlavB > 0.2783 else 1 - efficiency
            assert weight == pytest.approx(events[entry].genWeight * in_data / in_simulation)


def test_the_same_factor_twice_is_an_error(folder):
    entry = PILEUP["corrections"]["electron_id"]
    respelt = entry | {"where": "Electron_pt > 50", "inputs": entry["inputs"] | {"pt": "1 * Electron.pt"}}
    with pytest.raises(AnalysisError, match="'a' and 'b' apply the same factor to the same objects"):
        select(loose(folder, {"corrections": {"a": entry, "b": respelt}}))
    other_objects = entry | {"where": "Electron_pt > 10 && Electron_pt <= 20"}
    other_factor = entry | {"inputs": entry["inputs"] | {"WorkingPoint": "RecoAbove20"}}
    assert len(select(loose(folder, {"corrections": {"a": entry, "b": other_objects, "c": other_factor}}))[0])


def test_a_file_is_parsed_once(folder, monkeypatch):
    parsed, read = [], files.read_corrections
    monkeypatch.setattr(files, "read_corrections", lambda path: parsed.append(path) or read(path))
    files._parsed.cache_clear()
    vary(loose(folder, PILEUP), chunk_size=70)
    assert len(parsed) == len(set(parsed)) == 2


@pytest.mark.parametrize("dataset", [DATASET, {"files": "tt.root", "data": True}])
def test_a_veto_map_as_a_cut(folder, events, dataset):
    veto = plain(folder / "jetvetomaps_2018_UL.json.gz")["Summer19UL18_V1"]
    table, cutflow = select(loose(folder, VETO, dataset, selection=LOOSE | {"cuts": {}}))
    kept = [not any(veto.evaluate("jetvetomap", jet.eta, jet.phi) for jet in good_jets(event)) for event in events]
    assert column(table, "entry").tolist() == np.flatnonzero(kept).tolist()
    assert list(cutflow.cuts) == ["all events", "jet veto"]
    assert 50 < len(table) < 190


def test_a_compound_correction_as_a_lookup(folder, events):
    name = JETS["jets"]["correction"]
    keys = {"lookups": {"jec": {"file": JETS["jets"]["file"], "name": name}}}
    call = 'lookup("jec", Jet_area[5], Jet_eta[5], Jet_pt[5], 20)'
    table, _ = select(loose(folder, keys, selection={"features": {"jec": call}}))
    compound = plain(folder / JETS["jets"]["file"]).compound[name]
    sixth = [event.Jet[5] if len(event.Jet) > 5 else None for event in events]
    expected = [compound.evaluate(jet.area, jet.eta, jet.pt, 20.0) if jet else np.nan for jet in sixth]
    np.testing.assert_allclose(column(table, "feature:jec"), expected, 1e-6)


def test_a_lookup_in_an_option_of_vh_bb(folder):
    veto = plain(folder / "jetvetomaps_2018_UL.json.gz")["Summer19UL18_V1"]
    columns = nano_columns()
    vetoed = veto.evaluate("jetvetomap", columns["Jet_eta"], columns["Jet_phi"]) > 0
    write_root(folder / "random.root", columns)
    options = {"jet_id": '!lookup("veto_map", "jetvetomap", Jet_eta, Jet_phi)'}
    table, _ = select(
        configure(folder, DATASET | {"files": "random.root"}, lookups=VETO["lookups"], selection_options=options)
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
def test_mistakes_in_a_lookup(folder, call, message):
    with pytest.raises(AnalysisError, match=message):
        select(loose(folder, VETO, filters=f"any({call})"))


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


def test_jet_energy(folder, events):
    keys = {"selection": {"features": JET_FEATURES}, "selection_options": {}}
    config = loose(folder, JETS, **keys)
    assert len(shape_uncertainties(config)) == 12
    assert "jes_Total" not in shape_uncertainties(config)
    found, ids = vary(config, chunk_size=150), column(select(config)[0], "event_id")
    found["data"] = vary(loose(folder, JETS, {"files": "tt.root", "data": True}, **keys))["nominal"]
    jerc = plain(folder / "jet_jerc_Summer22_V3.json.gz")
    noise = [jet_noise(np.full(len(event.Jet), ids[i]), np.arange(len(event.Jet))) for i, event in enumerate(events)]
    for name, how in {
        "nominal": {},
        "data": {"level": "RunCD_V3_DATA", "resolution": None},
        "jer:up": {"resolution": "up"},
        "jer:down": {"resolution": "down"},
        "jes_FlavorQCD:up": {"source": "FlavorQCD", "sign": 1},
        "jes_Absolute_2022:down": {"source": "Absolute_2022", "sign": -1},
    }.items():
        expected = [plain_jets(jerc, *each, **how) for each in zip(events, noise, strict=True)]
        for feature, values in found[name].features.items():
            np.testing.assert_allclose(values, [each[feature] for each in expected], 2e-6, err_msg=f"{name} {feature}")
    assert (found["nominal"].features["eta0"] != [np.float32(event.Jet[0].eta) for event in events]).any()


def test_the_smearing_is_normal_and_independent():
    noise = jet_noise(np.repeat(np.arange(200_000, dtype=np.uint64), 2), np.tile([0, 1], 200_000))
    assert stats.kstest(noise, "norm").pvalue > 0.01
    assert abs(np.corrcoef(noise[::2], noise[1::2])[0, 1]) < 0.01


def test_a_python_selection_sees_the_same_jets(folder):
    (folder / "mine.py").write_text(
        "import awkward as ak\nfrom analysis.events.selection import Selected\n"
        "select = lambda e: Selected({}, {'pt0': ak.firsts(e.Jet).pt, 'mass0': ak.firsts(e.Jet).mass, "
        "'met': e.PuppiMET.pt, 'muon_jet_eta': ak.firsts(e.Muon).matched_jet.eta})"
    )
    keys = {"jets": JETS["jets"] | {"sources": JERC.format("V3_MC_Total"), "resolution_uncertainty": None}}
    python, expected = (vary(loose(folder, keys, selection=s)) for s in ("mine.py:select", {"features": JET_FEATURES}))
    assert list(python) == ["nominal", "jes:up", "jes:down"]
    for name, each in python.items():
        np.testing.assert_equal(each.features, {key: expected[name].features[key] for key in each.features})


def test_sources_and_variations_leave_the_nominal_plan_alone(folder):
    def identities(keys):
        config = loose(folder, keys)
        variations = plan_variations(config, config.sources["d"])
        return make_plan(config, config.sources["d"]).identity(), {n: v.identity() for n, v in variations.items()}

    btag = SHAPE["corrections"]["btag"]
    one = btag | {"variations": {"btag_hf": btag["variations"]["btag_hf"]}}
    before, after = identities({"corrections": {"btag": one}}), identities(SHAPE | VETO | {"filters": {}})
    assert before[0] == after[0]
    assert before[1].items() < after[1].items()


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
def test_mistakes_in_jets(folder, changes, message):
    with pytest.raises(AnalysisError, match=message):
        select(loose(folder, {"jets": JETS["jets"] | changes}, {"files": "tt.root", "data": True}))


@pytest.mark.parametrize("weights", [9, 8])
def test_scale_weights_keep_the_cross_section(tmp_path, events, weights):
    scales = np.array([event.LHEScaleWeight for event in events])[:, [n for n in range(9) if weights == 9 or n != 4]]
    generator, x = np.array([event.genWeight for event in events]), np.arange(200.0)
    columns = {"genWeight": generator, "x": x, "LHEScaleWeight": ak.from_regular(scales)}
    runs = {"genEventSumw": [generator.sum()], "genEventCount": [200]}
    runs["LHEScaleSumw"] = [np.average(scales, axis=0, weights=generator)]
    write_root(tmp_path / "whole.root", columns, runs)
    write_root(tmp_path / "skim.root", {name: values[:90] for name, values in columns.items()}, runs)
    scale = VARIED["uncertainties"]["scale"] | {"processes": "S"}
    keys = {"selection": {"cuts": "x < 50", "features": "x"}, "uncertainties": {"scale": scale}}
    expected = (generator * scales[:, -1])[:50] * generator.sum() / (generator @ scales[:, -1])
    for name in ("whole.root", "skim.root"):
        found = vary(configure(tmp_path, {"files": name, "cross_section": 1}, **keys), chunk_size=60)
        assert found["scale:up"].weight == pytest.approx(expected)
    keys["uncertainties"]["scale"] = scale | {"weight": {"up": "1 + x", "down": 1}}
    with pytest.raises(AnalysisError, match="needs all generated events"):
        vary(configure(tmp_path, {"files": "skim.root", "cross_section": 1}, **keys))


def test_means_that_a_merge_has_added_up(shared_data, tmp_path):
    """The tree Runs of this file has 43 as the mean of the central weight."""
    path, scale = shared_data / "public/nanoaod/nano_dy.root", VARIED["uncertainties"]["scale"] | {"processes": "S"}
    keys = {"selection": {"features": "MET_pt"}, "uncertainties": {"scale": scale}}
    found = vary(configure(tmp_path, {"files": path, "cross_section": 1}, **keys))
    factor = uproot.open(path)["Events/LHEScaleWeight"].array()[:, 8].to_numpy()
    assert found["scale:up"].weight == pytest.approx(found["nominal"].weight * factor * 43 / 43.66255813)


@pytest.mark.slow
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: "-".join(example))
def test_the_manuals_examples_run_with_vh_bb(shared_data, folder, example):
    dataset = DATASET | {"files": shared_data / "public/nanoaod/nano_tt_v12.root", "process": "TT"}
    options = {"triggers": [], "met": "PuppiMET"} | example.get("selection_options", {})
    processes = {"TT": {"signal": True}, "B": {}}
    config = configure(folder, dataset, processes=processes, **example | {"selection_options": options})
    found, summary = vary(config), summary_of(config)
    assert summary["sources"]["d"]["events"] == len(found["nominal"].entry) > 5
    assert {name.partition(":")[0] for name in found} == {"nominal", *shape_uncertainties(config)}
    for each in found.values():
        assert each.warnings == []
        assert each.weight.sum() == pytest.approx(found["nominal"].weight.sum(), rel=0.3)


def test_met_filters_where_the_file_has_them(tmp_path):
    columns = nano_columns()
    flags = {"Flag_goodVertices": columns["event"] % 2 == 0, "Flag_BadPFMuonFilter": columns["event"] % 3 > 0}
    write_root(tmp_path / "a.root", columns | flags | {"Flag_ecalLaserCorrFilter": columns["event"] < 0})
    passed = passes_vh_bb(columns)
    for option, expected in [
        (None, passed & flags["Flag_goodVertices"] & flags["Flag_BadPFMuonFilter"]),
        ("goodVertices", passed & flags["Flag_goodVertices"]),
        ([], passed),
    ]:
        config = configure(tmp_path, {"files": "a.root", "data": True}, selection_options={"met_filters": option})
        assert column(select(config)[0], "entry").tolist() == np.flatnonzero(expected).tolist()
