import awkward as ak
import numpy as np
import pytest
import uproot

from analysis.config import load_config
from analysis.errors import AnalysisError
from tests.events.helpers import column, configure, nano_columns, passes_vh_bb, select, summary_of, vary, write_root
from tests.events.manual_corrections import JETS
from tests.events.plain_coffea import plain_coffea

PYTHIA = {
    "WH": (62263, 56.563),
    "ZH": (49894, 17.121),
    "TT": (229952, 152801.6),
    "ST": (29816, 9374.12),
    "ttH": (8819, 126.356),
    "WJets": (93810, 26297.2),
    "DY": (73621, 10107.5),
    "VV": (23069, 1149.89),
    "QCD": (12055, 15741.5),
}
UNSKIMMED = {"cross_section": 3.0, "unskimmed": True}


@pytest.fixture(scope="module")
def nano(tmp_path_factory):
    columns = nano_columns(400)
    return columns, write_root(tmp_path_factory.mktemp("nano") / "a.root", columns)


@pytest.mark.parametrize("names", [["ttH"], pytest.param(list(PYTHIA), marks=pytest.mark.slow)])
def test_pythia_counts_and_yields(shared_data, names):
    summary = summary_of(load_config(shared_data / "pythia/analysis.yaml"), names)
    for name in names:
        assert summary["sources"][name]["events"] == PYTHIA[name][0]
        assert summary["sources"][name]["yield"] == pytest.approx(PYTHIA[name][1], rel=1e-4)
    assert summary["warnings"] == []


def test_every_feature_equals_coffeas(tmp_path, nano):
    table, cutflow = select(configure(tmp_path, {"files": nano[1], **UNSKIMMED}))
    expected = plain_coffea(nano[1])
    assert column(table, "entry").tolist() == expected["event"].tolist()
    assert len(table) > 100
    sets = cutflow.feature_sets
    named = sets["low-level"] + sets["high-level"]
    for name in named:
        np.testing.assert_allclose(column(table, f"feature:{name}"), expected[name], 2e-3, 2e-3, err_msg=name)
    assert named == cutflow.features[:49] and sets["all"] == cutflow.features
    assert set(sets["subset"]) < set(sets["all"])


def test_the_objects_are_those_of_an_event_loop(tmp_path, nano):
    table, _ = select(configure(tmp_path, {"files": nano[1], **UNSKIMMED}))
    for row in table.to_pylist():
        event = {name: values[row["entry"]] for name, values in nano[0].items()}
        found = {name.removeprefix("feature:"): value for name, value in row.items()}
        assert (found["b_jets[0].pt"], found["b_jets[1].tag"]) == (found["b1_pt"], found["b2_tag"])
        assert (found["leptons[1].pt"], found["missing_pt[0].pt"]) == (found["lepton2_pt"], found["met"])
        leptons = [(found[f"leptons[{i}].eta"], found[f"leptons[{i}].phi"]) for i in range(int(found["n_leptons"]))]
        others = [
            pt
            for pt, eta, phi, flags in zip(*(event[f"Jet_{f}"] for f in ("pt", "eta", "phi", "jetId")), strict=True)
            if pt > 20 and abs(eta) < 4.7 and flags & 2 and pt not in (found["b1_pt"], found["b2_pt"])
            if all(np.hypot(eta - each[0], np.arccos(np.cos(phi - each[1]))) > 0.4 for each in leptons)
        ]
        assert [found[f"other_jets[{i}].pt"] for i in range(3)] == sorted([*others, 0, 0, 0], reverse=True)[:3]
        isolated = [*(event["Muon_pfRelIso04_all"] < 0.4), *(event["Electron_pfRelIso03_all"] < 0.4)]
        assert found["loose_leptons.count"] == sum(isolated) - found["n_leptons"]


def test_chunking_changes_nothing(tmp_path, nano):
    columns = {name: values[:25] for name, values in nano[0].items()}
    config = configure(tmp_path, {"files": write_root(tmp_path / "a.root", columns), **UNSKIMMED})
    (whole, cutflow), (single, singles) = select(config), select(config, chunk_size=1)
    assert whole.equals(single)
    assert column(whole, "entry").tolist() == np.flatnonzero(passes_vh_bb(columns)).tolist()
    assert singles.generator_sum == pytest.approx(cutflow.generator_sum, rel=1e-12)


def test_categories_split_the_events_by_leptons_and_tags(tmp_path, nano):
    config = configure(tmp_path, {"files": nano[1], **UNSKIMMED}, selection_options={"categories": "yes"})
    table, _ = select(config)
    leptons, muons, tags = (column(table, f"feature:n_{name}").astype(int) for name in ("leptons", "muons", "tags"))
    names = {(1, 0): "1e", (1, 1): "1mu", (2, 0): "2e", (2, 1): "emu", (2, 2): "2mu"}
    assert table["channel"].to_pylist() == [
        f"{names[n, m]}_{min(b, 2)}b" for n, m, b in zip(leptons, muons, tags, strict=True)
    ]
    assert len(table) == passes_vh_bb(nano[0]).sum()


def test_a_trigger_missing_from_one_file(tmp_path, nano):
    without = {name: values for name, values in nano[0].items() if name != "HLT_IsoMu24"}
    files = [str(nano[1]), str(write_root(tmp_path / "b.root", without))]
    options = {"triggers": ["IsoMu24", "HLT_Ele27_WPTight_Gsf"]}
    summary = summary_of(configure(tmp_path, {"files": files, **UNSKIMMED}, selection_options=options))
    assert (
        summary["events"]["S"]
        == passes_vh_bb(nano[0]).sum() + passes_vh_bb(without, triggers=["Ele27_WPTight_Gsf"]).sum()
    )
    assert summary["warnings"] == [
        "dataset d: in 50% of the events, the trigger IsoMu24 is absent, and the others decide"
    ]
    with pytest.raises(AnalysisError, match=r"b\.root: the file has none of the triggers IsoMu24"):
        select(configure(tmp_path, {"files": files, **UNSKIMMED}, selection_options={"triggers": "IsoMu24"}))


def test_a_shift_equals_a_file_with_shifted_jets(tmp_path, nano):
    expression = "Jet_pt * where(abs(Jet_eta) > 1, 1.3, 1)"  # changes the order of the jets
    shift = {"jes": {"shift": {"Jet_pt": {"up": expression, "down": "Jet_pt"}}}}
    config = configure(tmp_path, {"files": nano[1], **UNSKIMMED}, uncertainties=shift)
    found = vary(config)
    np.testing.assert_equal(vars(found["jes:down"]), vars(found["nominal"]))
    pt = ak.values_astype(nano[0]["Jet_pt"] * ak.where(abs(nano[0]["Jet_eta"]) > 1, 1.3, 1), np.float32)
    order = ak.argsort(pt, ascending=False)
    columns = {name: v[order] if name.startswith("Jet") else v for name, v in (nano[0] | {"Jet_pt": pt}).items()}
    expected = vary(configure(tmp_path, {"files": write_root(tmp_path / "b.root", columns), **UNSKIMMED}))["nominal"]
    np.testing.assert_equal(vars(found["jes:up"]), vars(expected))
    assert len(expected.entry) > len(found["nominal"].entry)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"taggr": "x"}, "no option 'taggr'; did you mean 'tagger'"),
        ({"working_point": "medium"}, "working_point: expected a valid number, but found 'medium'"),
        ({"tagger": "btagDeepFlav"}, "no Jet_btagDeepFlav .option 'tagger'; did you mean 'Jet_btagDeepFlavB'"),
        ({"jet_id": "Muon_tightId"}, "must be a condition on each Jet"),
        ({"working_point": 2}, "the cut 'b tag' rejects all .* in dataset 'd'"),
    ],
)
def test_wrong_options(tmp_path, nano, options, message):
    with pytest.raises(AnalysisError, match=message):
        summary_of(configure(tmp_path, {"files": nano[1], **UNSKIMMED}, selection_options=options))


def branches(path):
    """Lazily, straight from uproot."""
    tree = uproot.open(path)["Events"]
    return type("Branches", (), {"__getitem__": lambda self, name: tree[name].array()})()


NO_TRIGGER = {"triggers": []}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options", "truth"),
    [
        ("nano_dy.root", {"working_point": 0.01}, {"cut": 0.01}),
        ("nano_dy_rntuple.root", {"working_point": 0.01}, {"cut": 0.01}),
        ("nano_dy.parquet", {"working_point": 0.01}, {"cut": 0.01}),
        ("nano_tt_v12.root", NO_TRIGGER, NO_TRIGGER),
        (
            "nanoAOD_2015_CMS_Open_Data_ttbar.root",
            {"tagger": "btagCSVV2", "working_point": 0.8, "triggers": ["IsoMu20", "Ele23_WPLoose_Gsf"]},
            {"tagger": "btagCSVV2", "cut": 0.8, "triggers": ["IsoMu20", "Ele23_WPLoose_Gsf"]},
        ),
    ],
)
def test_real_files(shared_data, tmp_path, name, options, truth):
    folder = shared_data / "public/nanoaod"
    summary = summary_of(configure(tmp_path, {"files": folder / name, **UNSKIMMED}, selection_options=options))
    columns = branches(folder / ("nano_dy.root" if name.startswith("nano_dy") else name))
    passed, weights = passes_vh_bb(columns, **truth), np.asarray(columns["genWeight"], float)
    assert summary["events"]["S"] == passed.sum() > 0
    assert summary["yields"]["S"] == pytest.approx(3.0 * 2000 * weights[passed].sum() / weights.sum(), rel=1e-9)
    assert any("'unskimmed' is set, but" in each for each in summary["warnings"]) == (name == "nano_dy.root")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nano_tt_v12.root", "none of the triggers IsoMu24, .*option 'triggers'"),
        ("nano_tt_v15.root", "finds no Jet_jetId .option 'jet_id'"),
        ("nanoAOD_2015_CMS_Open_Data_ttbar.root", "dataset 'd'.*cut 'b tag'.*negative for every jet.*btagCSVV2"),
        ("scouting_nano.root", "has no Jet_pt, Muon_pt, Electron_pt"),
        ("nano_dy_empty.root", "the sum of generator weights over its 0 events is 0"),
        ("nano_dimuon.root", "no column 'genWeight'.*data: true"),
        ("missing_luminosityBlock.root", "the cut '.*' rejects all . events that reach it in dataset 'd'"),
    ],
)
def test_real_files_that_need_a_change(shared_data, tmp_path, name, message):
    with pytest.raises(AnalysisError, match=message):
        summary_of(configure(tmp_path, {"files": shared_data / "public/nanoaod" / name, **UNSKIMMED}))


@pytest.mark.slow
def test_real_runs_tree_and_real_data(shared_data, tmp_path):
    folder, options = shared_data / "public/nanoaod", {"working_point": 0.0}
    config = configure(tmp_path, {"files": folder / "nano_dy.root", "cross_section": 3.0}, selection_options=options)
    assert summary_of(config)["sources"]["d"]["scale"] == pytest.approx(6000 / 15166686735.858717)
    golden = str(shared_data / "public/corrections/golden_2018_Legacy.json")
    dataset = {"files": folder / "nano_dimuon.root", "data": True}
    table, cutflow = select(configure(tmp_path, dataset, golden_json=golden, selection_options=options))
    assert cutflow.cuts["golden JSON"][""] == (40, 40)
    assert column(table, "event_weight").tolist() == [1] * passes_vh_bb(branches(dataset["files"]), cut=0).sum()


def test_nan_in_the_input_is_reported(tmp_path, nano):
    met = np.where(np.arange(400) % 20, nano[0]["MET_pt"], np.float32(np.nan))
    config = configure(tmp_path, {"files": write_root(tmp_path / "a.root", nano[0] | {"MET_pt": met}), **UNSKIMMED})
    table, cutflow = select(config)
    passed = passes_vh_bb(nano[0])
    assert len(table) == passed.sum()
    assert cutflow.non_finite["met"] == passed[::20].sum() > 0
    assert cutflow.bad_inputs == {"MET_pt": 20}


@pytest.mark.slow
def test_v15_is_read_with_options_but_has_no_isolated_lepton(shared_data, tmp_path):
    path, options = shared_data / "public/nanoaod/nano_tt_v15.root", {"jet_id": None} | NO_TRIGGER
    assert not passes_vh_bb(branches(path), jet_id=False, triggers=[]).any()
    with pytest.raises(AnalysisError, match="the cut 'one or two leptons' rejects all 200 events"):
        summary_of(configure(tmp_path, {"files": path, **UNSKIMMED}, selection_options=options))


PUPPI_MET = {"PuppiMET_pt": np.full(400, 77.0), "PuppiMET_phi": np.zeros(400)}
NEW_LAYOUT = {"Rho_fixedGridRhoFastjetAll": np.ones(400)} | PUPPI_MET


@pytest.mark.parametrize(
    ("run", "more_columns", "is_run_3"),
    [
        (1, {}, False),
        (1, NEW_LAYOUT, True),
        (1, NEW_LAYOUT | {"L1PreFiringWeight_Nom": np.ones(400)}, False),
        (325_000, NEW_LAYOUT, False),
        (356_000, {}, True),
    ],
)
def test_the_recipes_of_run_3_apply_to_it_alone(tmp_path, nano, run, more_columns, is_run_3):
    """It has dropped the HBHE filters, and its forward jets fail the tight ID if they are all neutral."""
    quiet = {"Flag_HBHENoiseFilter": np.arange(400) % 2 == 0, "Flag_HBHENoiseIsoFilter": np.arange(400) % 3 == 0}
    neutral = dict.fromkeys(["Jet_neHEF", "Jet_neEmEF"], ak.ones_like(nano[0]["Jet_pt"]))
    write_root(tmp_path / "a.root", nano[0] | quiet | neutral | more_columns | {"run": np.full(400, run)})
    dataset = {"files": "a.root", "weight": 1}
    passed = passes_vh_bb(nano[0])

    table, _ = select(configure(tmp_path, dataset))
    assert column(table, "entry").tolist() == np.flatnonzero(passed & (is_run_3 | (np.arange(400) % 6 == 0))).tolist()
    table, _ = select(configure(tmp_path, dataset, selection_options={"met_filters": "HBHENoiseFilter"}))
    assert column(table, "entry").tolist() == np.flatnonzero(passed & quiet["Flag_HBHENoiseFilter"]).tolist()
    other_eta = np.abs([column(table, f"feature:other_jets[{position}].eta") for position in range(3)])
    assert (other_eta > 2.7).any() != is_run_3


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


@pytest.mark.parametrize(
    ("more_columns", "options", "met"),
    [(PUPPI_MET, {}, "MET"), (NEW_LAYOUT, {}, "PuppiMET"), (NEW_LAYOUT, {"met": "MET"}, "MET")],
)
def test_met_is_by_default_that_of_the_files_jets(tmp_path, nano, more_columns, options, met):
    columns = nano[0] | more_columns
    dataset = {"files": write_root(tmp_path / "a.root", columns), "weight": 1}
    table, _ = select(configure(tmp_path, dataset, selection_options=options))
    assert len(table) > 0
    assert column(table, "feature:met").tolist() == columns[f"{met}_pt"][column(table, "entry")].tolist()


def test_a_shift_of_only_another_met_is_refused(tmp_path, nano):
    dataset = {"files": write_root(tmp_path / "a.root", nano[0] | NEW_LAYOUT), "weight": 1}

    def shifting(*names):
        shift = {name: {"up": f"{name} * 2", "down": f"{name} / 2"} for name in names}
        return vary(configure(tmp_path, dataset, uncertainties={"unclustered": {"shift": shift}}))

    with pytest.raises(AnalysisError, match=r"reads PuppiMET, so a change of MET_pt would have no effect.*unclustered"):
        shifting("MET_pt")
    assert set(shifting("MET_pt", "PuppiMET_pt")["unclustered:up"].features["met"]) == {154}


@pytest.mark.slow
def test_the_manuals_jet_correction_rebuilds_the_default_met(shared_data, cms_folder):
    dataset = {"files": shared_data / "public/nanoaod/nano_tt_v12.root", **UNSKIMMED}

    def selected(jets, **options):
        return select(configure(cms_folder, dataset, jets=jets, selection_options=NO_TRIGGER | options))

    table, cutflow = selected(JETS["jets"])
    puppi, _ = selected(JETS["jets"], met="PuppiMET")
    assert column(table, "feature:met").tolist() == column(puppi, "feature:met").tolist() != []
    assert not any("cannot be rebuilt" in sentence for sentence in cutflow.warnings)
    with pytest.raises(AnalysisError, match="reads PuppiMET, so a change of MET_phi, MET_pt would have no effect"):
        selected(JETS["jets"] | {"met": "MET"})
