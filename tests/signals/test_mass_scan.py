"""The mass-scan example, made small, with an excess at 200 GeV in its pseudo-data."""

import json

import numpy as np
import onnxruntime
import pyarrow.parquet as pq
import pytest
import uproot
import yaml

from analysis.binning import Bins
from analysis.records.hypotheses import HypothesisScan
from tasks.cli import init
from tests.tasks.law_runner import Law, named_file, tasks_done

pytestmark = pytest.mark.slow
MASSES, BACKGROUNDS = [80, 200, 400], ["TT", "WJets"]
QUICK = ["--calculator", "asymptotic", "--workers", 1]


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    law = Law(tmp_path_factory.mktemp("scan"))
    init(law.folder, "mass-scan")
    config = yaml.safe_load((law.folder / "analysis.yaml").read_text())
    signals = {
        f"WH{mass}": {"process": "WX", "cross_section": pb} for mass, pb in zip(MASSES, (60, 20, 1), strict=True)
    }
    law.config = config | {
        "luminosity": 0.02,
        "processes": {name: config["processes"][name] for name in ["WX", *BACKGROUNDS]},
        "datasets": signals | {name: config["datasets"][name] for name in [*BACKGROUNDS, "data"]},
        "hypotheses": config["hypotheses"] | {"points": {mass: f"WH{mass}" for mass in MASSES}},
        "uncertainties": {"scale": {"shift": {"Jet_pt": {"up": "Jet_pt * 1.02", "down": "Jet_pt * 0.98"}}}},
        "binning": {"method": "fisher", "k": 8},
        "classifier": {"folds": 2, "layers": [16], "epochs": 8},
        "scan": {"k": [8], "methods": ["fisher"], "splits": 2},
        "bias_test": {"k": [8], "splits": 2},
        "simulation": {"events": 40_000, "signal_strength": 1},
    }
    law.write(yaml.safe_dump(law.config, sort_keys=False))
    law.log = law.run("Report", *QUICK)
    return law


def stored(law, task, mass, name):
    return json.loads(next(law.output.glob(f"{task}/{mass}_*/{name}")).read_text())


def scores(law, dataset, mass):
    """A hypothesis's scores and the weights, by plain numpy from the stored table."""
    table = pq.read_table(next(law.output.glob(f"ScoreEvents/*/{dataset}_*.parquet"))).to_pandas()
    own = table[[f"score_{name}" for name in [f"WX:{mass}", *BACKGROUNDS]]].to_numpy()
    return own / own.sum(axis=1, keepdims=True), table


def bins_of(law, mass):
    return Bins.from_dict(stored(law, "ClusterScores", mass, "bins.json")["channels"]["inclusive"]["bins"])


def test_the_report_has_the_limit_of_each_mass_in_pb(scan):
    result = HypothesisScan.load(next(scan.output.glob("ScanHypotheses/*/hypotheses.json")))
    assert [(point.value, point.cross_section) for point in result.points] == [(80, 60), (200, 20), (400, 1)]
    assert [p.expected for p in result.points] == [
        stored(scan, "ComputeLimit", m, "limit.json")["expected"] for m in MASSES
    ]
    assert result.expected.points == ["80", "200"] and result.observed is None
    assert not any(low <= 140 <= high for low, high in result.expected.ranges)  # many widths from either point
    assert "Expected to be excluded at 95% CL: mass" in next(scan.output.glob("Report/*/report.html")).read_text()
    assert len(list(scan.output.glob("TrainDNN/*"))) == 1


@pytest.mark.parametrize("mass", MASSES)
def test_each_mass_has_its_own_signal_and_hides_all_others(scan, mass):
    bins, channel = (
        bins_of(scan, mass),
        stored(scan, "BuildHistograms", mass, "histograms.json")["channels"]["inclusive"],
    )
    background, visible = (
        np.sum(channel["yields"][1:], axis=0),
        np.array([each is not None for each in channel["data"]]),
    )
    for other in MASSES:
        own, events = scores(scan, f"WH{other}", mass)
        signal = np.bincount(bins.predict(own), events["weight"], bins.n_bins)
        assert (signal**2 / background)[visible].sum() <= 0.02 * (signal**2 / background).sum()
        assert np.allclose(channel["yields"][0], signal, rtol=0.01) == (other == mass)


def test_no_control_plot_shows_what_may_be_another_masses_signal(scan):
    plots = json.loads(next(scan.output.glob("CompareDistributions/*/distributions.json")).read_text())
    shown = [*plots["regions"][0]["variables"], *(each for cut in plots["cuts"].values() for each in cut)]
    assert {count for each in shown for count in each["data"]} == {None}


def test_the_exported_model_gives_the_scores_of_one_mass(scan):
    session = onnxruntime.InferenceSession(named_file(scan.run("ExportModel", "--hypothesis", 400), ".onnx"))
    names = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    assert names["scores"] == ["WX", *BACKGROUNDS]
    selected = pq.read_table(next(scan.output.glob("SelectEvents/*/WH400_*.parquet"))).to_pandas()
    numbers = uproot.open(next(scan.output.rglob("WH400*.root")))["Events"].arrays(names["event_numbers"], library="np")
    inputs = {
        "features": selected[[f"feature:{name}" for name in names["features"]]].to_numpy(),
        "event_numbers": np.column_stack(list(numbers.values())).astype(np.int64)[selected["entry"]],
    }
    np.testing.assert_allclose(session.run(["scores"], inputs)[0], scores(scan, "WH400", 400)[0], atol=1e-3)


def test_a_frozen_scan_finds_the_excess(scan):
    scan.run("Freeze")
    (scan.folder / "frozen.yaml").write_text(yaml.safe_dump(scan.config | {"frozen": "frozen"}, sort_keys=False))
    log = scan.run("ScanHypotheses", "--config", "frozen.yaml", "--unblind", *QUICK)
    assert "CheckFrozen" in tasks_done(log) and "SampleScores" not in tasks_done(log)
    result = HypothesisScan.load(named_file(log, ".json"))
    assert result.observed.points == ["80"] and result.points[1].observed > result.points[1].expected[4]
    assert result.largest_excess.name == "200"
