"""One analysis with every kind of region, through `law run`."""

import json
import shutil

import numpy as np
import pyhf
import pytest
from pytest import approx

from analysis.inference import fit_parameters
from analysis.records.bins import FittedBins
from tests.regions import ntuples
from tests.regions.ntuples import EDGES, PROCESSES, configuration, counted, histograms_and_workspace, sample_of
from tests.tasks.law_runner import Law, named_file, tasks_done

TRUE_FACTORS = [0.0, 1.3, 0.8]
SHIFT = {"scale": {"shift": {"mass": {"up": "mass * 1.1", "down": "mass * 0.9"}}, "scores_unaffected": True}}
SETTINGS = {"uncertainties": SHIFT, "fit": {"smooth_shapes": False}}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    law = Law(tmp_path_factory.mktemp("regions"))
    law.events, law.data = ntuples.simulation(0), ntuples.collisions(1, TRUE_FACTORS)
    on_edges = law.events.query("region == 'top' and process == 'A'").index[:5]
    law.events.loc[on_edges, "mass"] = [*EDGES, np.nan]
    law.events.to_parquet(law.folder / "simulation.parquet")
    law.data.to_parquet(law.folder / "data.parquet")
    law.write(configuration(**SETTINGS))
    law.fit = law.result("FitRegions")
    (folder,) = (law.output / "BuildHistograms").iterdir()
    law.channels = json.loads((folder / "histograms.json").read_text())["channels"]
    law.workspace = json.loads((folder / "workspace.json").read_text())
    law.bins = FittedBins.load(next(law.output.glob("ClusterScores/fisher_k6_*/bins.json")))
    return law


@pytest.fixture
def copy(study, law):
    shutil.copytree(study.folder, law.folder, dirs_exist_ok=True)
    return law


def test_each_region_has_its_own_bins(study):
    counts = {name: len(each["centres"]) for name, each in study.channels.items()}
    assert counts == {"main": 6, "own": 3, "top": 3, "count": 1, "check": 2}
    assert [study.bins.channels[name].bins.rule.kind for name in ("main", "own")] == ["discriminant", "nearest"]
    top = study.bins.channels["top"]
    assert (top.kind, top.learned, top.edges, top.label, top.bins) == ("control", False, EDGES, "m [GeV]", None)
    assert [study.channels["check"][key] for key in ("kind", "label")] == ["validation", "mass / 2"]


@pytest.mark.parametrize("process", PROCESSES)
def test_fixed_templates_equal_numpys(study, process):
    row, events = PROCESSES.index(process), study.events.query(f"process == '{process}'")
    top, check = events.query("region == 'top'"), events.query("region == 'check'")
    assert study.channels["top"]["yields"][row] == approx(counted(top), rel=1e-12)
    assert study.channels["top"]["variances"][row] == approx(counted(top, weight="weight ** 2"), rel=1e-12)
    assert study.channels["check"]["yields"][row] == approx(counted(check, [0, 40, np.inf]), rel=1e-12)
    assert study.channels["count"]["yields"][row] == approx([events.query("region == 'count'").weight.sum()])
    shifted = sample_of(study.workspace, "top", process)[1]["scale"]
    assert shifted["hi_data"] == approx(counted(top, variable="mass * 1.1"), rel=1e-12)
    assert shifted["lo_data"] == approx(counted(top, variable="mass * 0.9"), rel=1e-12)


def test_only_signal_regions_are_blind_and_validation_is_not_fitted(study):
    assert study.channels["top"]["data"] == counted(study.data.query("region == 'top'"), weight=None).tolist()
    assert sum(study.channels["check"]["data"]) == (study.data.region == "check").sum()
    assert study.channels["main"]["data"][-1] is None
    assert [each["name"] for each in study.workspace["channels"]] == ["count", "main", "own", "top"]
    for each in study.workspace["observations"]:
        assert each["data"] == approx(np.sum(study.channels[each["name"]]["yields"][1:], axis=0))


def test_the_control_fit_equals_pyhfs_and_predicts_the_validation_region(study):
    observed = [{"name": name, "data": study.channels[name]["data"]} for name in ("count", "top")]
    control = pyhf.Workspace(study.workspace).prune(channels=["main", "own"])
    control = pyhf.Workspace(dict(control) | {"observations": observed})
    model = control.model()
    theirs = pyhf.infer.mle.fixed_poi_fit(0.0, control.data(model), model, tolerance=1e-10)
    ours = {each["name"]: each for each in study.fit["parameters"]}
    assert (study.fit["fitted_to"], study.fit["background_only"]) == (["count", "top"], True)
    for name, truth in ("mu_A", TRUE_FACTORS[1]), ("mu_B", TRUE_FACTORS[2]):
        assert ours[name]["value"] == approx(theirs[model.config.par_slice(name)][0], abs=0.05 * ours[name]["error"])
        assert ours[name]["value"] == approx(truth, abs=3 * ours[name]["error"])
        assert ours[name]["error"] < 0.06

    check, data = study.fit["channels"]["check"], np.array(study.channels["check"]["data"])
    assert check["before"]["samples"]["A"] == approx(study.channels["check"]["yields"][1])
    assert sum(check["after"]["samples"]["A"]) == approx(ours["mu_A"]["value"] * sum(check["before"]["samples"]["A"]))
    pulls = (data - check["after"]["total"]) / np.hypot(check["after"]["total_error"], np.sqrt(data))
    assert np.abs(pulls).max() < 3


def test_expected_results_start_from_the_control_fit_and_see_no_other_data(study, copy):
    copy.write(configuration(uncertainties=SHIFT, fit={"smooth_shapes": False, "expected_from": "control_fit"}))
    workspace = histograms_and_workspace(copy)[1]
    observed = {each["name"]: each["data"] for each in workspace["observations"]}
    assert observed["top"] == study.channels["top"]["data"]
    assert observed["main"] == approx(study.fit["channels"]["main"]["after"]["total"])
    whole = fit_parameters(workspace, {"mu": 0}).values
    assert all(whole[each["name"]] == approx(each["value"], abs=1e-3) for each in study.fit["parameters"])


@pytest.mark.slow
def test_a_new_variable_fills_again_and_thin_bins_are_named_not_merged(study, copy):
    regions = {"top": {"control": True, "variable": "2 * mass", "edges": [0, 100, 101, 400]}, "check": {"k": 1}}
    regions["main"] = {"validation": True}
    copy.write(configuration(regions=regions))
    histograms = histograms_and_workspace(copy)[0]
    top = study.events.query("region == 'top' and process == 'B'")
    assert histograms["channels"]["top"]["yields"][2] == approx(counted(top, [0, 50, 50.5, 200]))
    copy.write(configuration(regions={"count": {"variable": "mass", "edges": [0, 100, 100.1, 400]}} | regions))
    warnings = " ".join(copy.result("ComputeLimit")["warnings"])
    assert "the bin from 100 to 100.1 of channel 'count' rests on" in warnings
    assert "validation region 'main' is never blinded" in warnings


def test_a_fixed_bin_with_signal_alone_is_refused(study, copy):
    mass = study.events.query("region == 'main' and process == 'S' and weight > 0").mass.tolist()[0]
    copy.write(configuration(regions={"main": {"variable": "mass", "edges": [0, mass, mass + 1e-9, 1000]}}))
    message = copy.fail("BuildHistograms")
    assert "regions.main" in message and "has signal and a background of 0" in message


@pytest.mark.slow
def test_control_regions_stay_out_of_the_training(study, copy):
    import pyarrow.parquet as pq

    selection = {"features": ["mass", "s", "a"], "channels": {name: f"region == '{name}'" for name in ntuples.REGIONS}}
    settings = {"selection": selection, "classifier": {"folds": 2, "layers": [8], "epochs": 2}}
    regions = {"top": {"control": True}, "count": {"control": True, "train": True}, "check": {"validation": True}}
    copy.write(configuration(regions=regions, **settings))
    sample = pq.read_table(named_file(copy.run("SampleEvents"), ".parquet"))
    assert set(sample["channel"].to_pylist()) == {"main", "own", "count"}
    copy.run("BiasTestSplit")
    regions["top"] |= {"variable": "mass", "edges": EDGES}
    copy.write(configuration(regions=regions, **settings))
    done = tasks_done(copy.run("ComputeLimit"))
    assert "ScoreEvents" in done and "TrainDNN" not in done


@pytest.mark.slow
def test_the_exported_model_knows_every_region(study, copy):
    import onnxruntime

    session = onnxruntime.InferenceSession(named_file(copy.run("ExportModel"), ".onnx"))
    names = json.loads(session.get_modelmeta().custom_metadata_map["channel"])
    scores = np.full((len(names), 3), 1 / 3, np.float32)
    (found,) = session.run(["bin"], {"scores": scores, "channel": np.arange(len(names))})
    assert [name for name, index in zip(names, found, strict=True) if index < 0] == ["check", "count", "top"]
