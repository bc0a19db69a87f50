"""What `law run` writes, against independent calculations."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyhf
import pytest

from analysis.binning import Bins
from tests.tasks.law_runner import named_file, tasks_done
from tests.tasks.studies import own_scores, small_demo, write_scores

pytestmark = pytest.mark.slow


def only(law, name):
    (path,) = law.output.rglob(name)
    return json.loads(path.read_text())


def assign(law, events, channel="inclusive"):
    return Bins.from_dict(only(law, "bins.json")["channels"][channel]["bins"]).predict(events[list("sab")].to_numpy())


def test_templates_hold_all_events_though_the_bins_are_fitted_on_a_sample(law):
    events = write_scores(law.folder / "scores.parquet")
    law.write(own_scores(binning={"max_events": 2000}, fit={"model_variances": False}, batch={"chunk_size": 1700}))
    limit = law.result("ComputeLimit", "--k", 6, "--method", "fisher", "--calculator", "asymptotic")

    workspace, bins = only(law, "workspace.json"), assign(law, events)
    assert [sample["name"] for sample in workspace["channels"][0]["samples"]] == ["S", "A", "B"]
    for sample in workspace["channels"][0]["samples"]:
        weight = events.weight * (events.process == sample["name"])
        errors = [each["data"] for each in sample["modifiers"] if each["type"] == "staterror"]
        assert sample["data"] == pytest.approx(np.bincount(bins, weight).clip(0))
        variances = [] if sample["name"] == "S" else [np.bincount(bins, weight**2)]
        assert np.square(errors) == pytest.approx(np.array(variances))
    model = pyhf.Workspace(workspace).model()
    assert pyhf.infer.hypotest(limit["expected"][2], pyhf.Workspace(workspace).data(model), model) == pytest.approx(
        0.05, abs=2e-4
    )
    assert limit["observed"] is None


def test_channels_eras_and_shapes(law):
    events = {era: write_scores(law.folder / f"{era}.parquet", seed=seed) for seed, era in enumerate(["early", "late"])}
    dataset = {"process_column": "process", "weight": "weight"}
    uncertainties = {
        "lumi": {"rate": {"up": 0.03, "down": -0.02}, "eras": "late"},
        "slope": {"weight": {"up": "1 + a", "down": "1 - a"}, "processes": "A", "channels": "muon"},
        "swap": {
            "shift": {"flavour": {"up": "1 - flavour", "down": "flavour"}},
            "processes": "B",
            "scores_unaffected": True,
        },
    }
    config = own_scores(
        datasets={},
        eras={era: {"datasets": {"all": {"files": f"{era}.parquet", **dataset}}} for era in events},
        selection={"channels": {"electron": "flavour == 0", "muon": "flavour == 1"}},
        uncertainties=uncertainties,
        fit={"smooth_shapes": False},
    )
    law.write(config)
    law.run("ComputeLimit", "--k", 3, "--method", "fisher")

    channels = {each["name"]: each["samples"] for each in only(law, "workspace.json")["channels"]}
    assert list(channels) == ["early_electron", "early_muon", "late_electron", "late_muon"]
    for name, samples in channels.items():
        era, category = name.split("_")
        frame, bins = events[era], assign(law, events[era], name)
        inside = frame.flavour == (category == "muon")
        for sample in samples:
            weight = frame.weight * (frame.process == sample["name"])
            expected = {"lumi": 1.03 * weight * inside} if era == "late" else {}
            expected |= (
                {"slope": weight * inside * (1 + frame.a)} if (sample["name"], category) == ("A", "muon") else {}
            )
            expected |= {"swap": weight * ~inside} if sample["name"] == "B" else {}
            assert {each["name"] for each in sample["modifiers"]} & set(uncertainties) == set(expected)
            for uncertainty, varied in expected.items():
                found = {each["type"]: each["data"] for each in sample["modifiers"] if each["name"] == uncertainty}
                up = np.array(found.get("histosys", {"hi_data": sample["data"]})["hi_data"])
                up *= found.get("normsys", {"hi": 1})["hi"]
                assert up == pytest.approx(np.bincount(bins, varied), rel=1e-5, abs=1e-9)
    assert law.result("BiasTestSplit", "--k", 3, "--method", "fisher")["tests"][0]["verdict"] != "biased"


def test_a_collision_in_two_datasets_counts_once(law):
    frame = write_scores(law.folder / "scores.parquet")
    for name, rows in (("muons", slice(0, 700)), ("electrons", slice(400, 1000))):
        data = frame[rows][["event", *"sab"]].assign(run=1, luminosityBlock=1)
        pq.write_table(pa.Table.from_pandas(data), law.folder / f"{name}.parquet")
    datasets = {name: {"data": True, "files": f"{name}.parquet"} for name in ("muons", "electrons")}
    simulation = {"all": {"files": "scores.parquet", "process_column": "process", "weight": "weight"}}
    law.write(own_scores(datasets=simulation | datasets, batch={"chunk_size": 450}))
    law.run("BuildHistograms", "--k", 5, "--unblind")

    assert only(law, "workspace.json")["observations"][0]["data"] == np.bincount(assign(law, frame[:1000])).tolist()
    assert list(only(law, "cutflow.json")["sources"]) == ["all"]
    shown = law.result("SelectEvents", "--unblind")["sources"]
    assert [shown[name]["events"] for name in datasets] == [700, 300]


def test_blind_until_unblinded(demo):
    demo.write(small_demo(simulation={"events": 20_000, "signal_strength": 500}))
    log = demo.run("BuildHistograms", "--k", 20)
    assert not {"TrainDNN", "ClusterScores"} & tasks_done(log)
    workspace = json.loads(named_file(log, "workspace.json").read_text())
    histograms = json.loads(named_file(log, "histograms.json").read_text())["channels"]["inclusive"]
    signal, *backgrounds = (np.array(sample["data"]) for sample in workspace["channels"][0]["samples"])
    assert workspace["observations"][0]["data"] == pytest.approx(sum(backgrounds))
    hidden = [count is None for count in histograms["data"]]
    sensitivity = signal**2 / sum(backgrounds)
    assert sensitivity[np.logical_not(hidden)].sum() <= 0.02 * sensitivity.sum()
    assert 0 < sum(hidden) < len(hidden)

    fit = demo.result("FitSignalStrength", "--k", 20, "--unblind")
    assert abs(fit["mu"] - 500) < 1.5 * (fit["high"] - fit["low"]) < 500


def test_the_scan_reuses_limits_and_the_report_gathers_all(demo):
    log = demo.run("Report", "--k", 20)
    assert "ComputeLimit kmeans_k20" not in log
    scan = only(demo, "scan.json")
    assert {point["method"] for point in scan["points"]} == {"kmeans", "maxscore", "transfod", "fisher"}
    (same,) = (point for point in scan["points"] if (point["method"], point["k"]) == ("kmeans", 20))
    assert same["expected"][2] == pytest.approx(demo.limit["expected"][2], rel=0.03)  # only the limit takes toys
    assert (scan["standard"]["method"], scan["standard"]["k"]) == ("maxscore", 30)
    assert len(list((demo.output / "splits").iterdir())) == 1  # the bias test and the scan share their fits
    page = named_file(log, "report.html")
    assert f"{demo.limit['expected'][2]:.3g}" in page.read_text()
    assert len(list(page.parent.rglob("*.pdf"))) == len(list(page.parent.rglob("*.png"))) > 10

    again = demo.run("Report", "--k", 20)
    assert not tasks_done(again)
    assert named_file(again, "report.html") == page


def test_anyones_workspace(law, shared_data):
    folder = shared_data / "public" / "workspaces"
    workspace = folder / "cabinetry_tutorial_built.json"
    limit = law.result("ComputeLimit", "--workspace", workspace, "--calculator", "asymptotic")
    assert (limit["observed"], limit["expected"][2]) == pytest.approx((3.1082, 1.9838), rel=2e-3)
    message = law.fail("ComputeLimit", "--workspace", folder / "1Lbb_simplified_BkgOnly.json")
    assert "1Lbb_simplified_BkgOnly.json" in message
    assert "mu_Sig" in message


def test_a_parameter_that_the_bins_cannot_determine_is_named(law):
    write_scores(law.folder / "scores.parquet")
    law.write(own_scores(processes={"S": {"signal": True}, "A": {"floating": True}, "B": {}}))
    assert "'mu_A' is confined only by its bounds" in law.run("ComputeImpacts", "--k", 1)
