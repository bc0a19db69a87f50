"""A scan whose points reweight one sample, from its file to the report."""

import zipfile

import numpy as np
import pandas as pd
import pytest
import yaml

from analysis.records.hypotheses import HypothesisScan
from tests.tasks.law_runner import Law, named_file

pytestmark = pytest.mark.slow
QUICK = ["--calculator", "asymptotic", "--workers", 1]
SIGNAL = {"process": "X", "files": "X.parquet", "cross_section": 0.1}
WHOLE = SIGNAL | {"unskimmed": True}


@pytest.fixture
def law(tmp_path):
    rng = np.random.default_rng(0)
    # By the generator weights the mean of `reweight` is 3, and without them 2.5.
    signal = pd.DataFrame({"mass": rng.normal(200, 8, 2000), "genWeight": [1.0, 2.0] * 1000, "reweight": [1, 4] * 1000})
    signal.to_parquet(tmp_path / "X.parquet")
    background = pd.DataFrame({"mass": np.linspace(100, 300, 20_000, endpoint=False)})
    background.to_parquet(tmp_path / "B.parquet")
    pd.concat([background, signal[["mass"]][:200]]).to_parquet(tmp_path / "data.parquet")
    return Law(tmp_path)


def configure(law, points, data=False, **sections):
    datasets = {f"X{name}": dataset for name, dataset in points.items()} | {"B": {"files": "B.parquet", "weight": 1}}
    if data:
        datasets["data"] = {"files": "data.parquet", "data": True}
    config = {
        "luminosity": 10,
        "event_id": [],
        "selection": {"features": ["mass"]},
        "classifier": "none",
        "processes": {"X": {"signal": True}, "B": {"norm_uncertainty": 0.1}},
        "regions": {"inclusive": {"variable": "mass", "edges": list(range(100, 301, 20))}},
        "datasets": datasets,
        "hypotheses": {"parameter": "g", "points": {name: f"X{name}" for name in points}},
        "plots": {"control_plots": False},
    }
    law.write(yaml.safe_dump(config | sections, sort_keys=False))


def scan_of(law):
    return HypothesisScan.load(named_file(law.run("ScanHypotheses", *QUICK), ".json"))


def test_a_weight_changes_the_theory_and_not_the_limit_in_pb(law):
    skimmed = SIGNAL | {"sum_of_weights": 6000}
    configure(law, {1: WHOLE, 2: WHOLE | {"weight": "reweight"}, 3: WHOLE | {"weight": 4}, 4: skimmed | {"weight": 9}})
    scan = scan_of(law)
    assert [point.cross_section for point in scan.points] == pytest.approx([0.1, 0.3, 0.4, 0.9])
    plain, _, scaled, half_lost = (point.cross_section * point.expected[2] for point in scan.points)
    assert [scaled, half_lost] == pytest.approx([plain, 2 * plain], rel=1e-3)
    assert scan.expected.ranges == [(1, 4)]

    configure(law, {1: WHOLE, 2: skimmed | {"weight": "2 * reweight"}})
    scan = scan_of(law)
    assert not scan.in_pb and "for g 2" in scan.warnings[0]


def test_every_output_calls_the_significance_local_and_gives_the_global_one(law):
    configure(law, {1: WHOLE, 2: WHOLE | {"weight": "exp((mass - 200) / 5 - 1)"}}, data=True)
    log = law.run("Report", "--unblind", *QUICK)
    scan = HypothesisScan.load(next(law.output.glob("ScanHypotheses/*/hypotheses.json")))
    excess, page = scan.largest_excess, named_file(log, "report.html")
    assert 0 < excess.global_significance < excess.local_significance == scan.points[0].local_significance
    words = f"local significance of {excess.local_significance:.2f} sigma, and a global one of"
    assert words in " ".join(log.split()) and words in page.read_text()
    assert "Observed local significance" in page.read_text()

    with zipfile.ZipFile(page.with_name("hepdata.zip")) as archive:
        local, overall = yaml.safe_load(archive.read("significances_by_hypothesis.yaml"))["dependent_variables"]
    assert local["values"] == [{"value": point.local_significance} for point in scan.points]
    assert overall["values"] == [{"value": excess.global_significance}, {"value": "-"}]

    log = law.run("ComputeSignificance", "--unblind", *QUICK)
    assert "Local significance" in log and '"local": true' in named_file(log, ".json").read_text()
