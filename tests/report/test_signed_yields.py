"""A signal with a peak and a dip, over a background with a negative interference term, from its files to the report."""

import csv
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
import yaml

from analysis.records.totals import YieldSummary
from tests.tasks.law_runner import Law, named_file

pytestmark = pytest.mark.slow
EDGES = list(range(100, 301, 20))


def events(rng, count, mass, weight):
    return pd.DataFrame({"mass": rng.normal(mass, 12, count), "weight": weight})


@pytest.mark.parametrize("peak", [150, 0])
def test_the_report_keeps_every_sign(tmp_path, peak):
    rng, law = np.random.default_rng(0), Law(tmp_path)
    samples = {
        "S": pd.concat([events(rng, 2000, 170, peak / 2000), events(rng, 2000, 230, -0.1)]),
        "I": events(rng, 2000, 200, -0.25),
        "B": pd.DataFrame({"mass": rng.uniform(100, 300, 50_000), "weight": 0.1}),
    }
    yields = {name: np.histogram(table["mass"], EDGES, weights=table["weight"])[0] for name, table in samples.items()}
    counts = sum(yields.values()).round().astype(int)
    samples["data"] = pd.DataFrame({"mass": np.repeat(np.array(EDGES[:-1]) + 10.0, counts)})
    for name, table in samples.items():
        table.to_parquet(tmp_path / f"{name}.parquet")
    datasets = {name: {"files": f"{name}.parquet", "weight": "weight"} for name in yields}
    config = {
        "event_id": [],
        "selection": {"features": ["mass"]},
        "classifier": "none",
        "processes": {"S": {"signal": True}, "I": {"norm_uncertainty": 0.1}, "B": {"norm_uncertainty": 0.1}},
        "regions": {"inclusive": {"variable": "mass", "edges": EDGES}},
        "datasets": datasets | {"data": {"files": "data.parquet", "data": True}},
    }
    law.write(yaml.safe_dump(config, sort_keys=False))
    page = named_file(law.run("Report", "--unblind", "--calculator", "asymptotic", "--workers", 1), "report.html")

    rows = csv.DictReader(page.with_name("yields.csv").read_text().splitlines())
    in_csv = {(row["stage"], row["process"]): float(row["yield"]) for row in rows}
    with zipfile.ZipFile(page.with_name("hepdata.zip")) as archive:
        columns = yaml.safe_load(archive.read("yields_before_fit.yaml"))["dependent_variables"]
    in_hepdata = {column["header"]["name"]: column["values"][0]["value"] for column in columns}
    for name, values in yields.items():
        assert in_csv["before", name] == in_hepdata[name] == pytest.approx(values.sum())
        assert in_csv["after", name] == pytest.approx(values.sum(), abs=3)  # the counts are rounded
    assert "<td>-500 ± " in page.read_text() and "$-$500" in page.with_name("yields.tex").read_text()

    summary = YieldSummary.load(next(law.output.rglob("yields.json")))
    dip = summary.ranked_negative if peak else summary.ranked
    assert dip.name == "log10(-S / B)" and page.with_name("ranked_negative_bins.png").exists() == bool(peak)
    assert sum(dip.before.yields["S"]) == pytest.approx(yields["S"].clip(max=0).sum())
    control_plot = json.loads(next(law.output.rglob("distributions.json")).read_text())["regions"][0]["variables"][0]
    assert sum(control_plot["before"]["yields"]["I"]) == pytest.approx(-500)
