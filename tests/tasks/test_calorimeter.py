import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.cluster import DBSCAN

from tests.tasks.law_runner import named_file, tasks_done


def write_hits(path, seed):
    rng = np.random.default_rng(seed)
    rows = np.column_stack([rng.integers(3, size=400), rng.uniform(0, 10, (400, 2)), rng.uniform(1, 2, 400)])
    np.savetxt(path, rows, "%.4g", ",", header="event,u,v,energy", comments="")


@pytest.mark.slow
def test_files_of_hits_need_no_other_section(law):
    law.write("calorimeter: {files: '*.csv', columns: {x: u, y: v, layer: null}, dbscan: {radius: 1, min_points: 5}}")
    write_hits(law.folder / "a.csv", 0)
    assert tasks_done(law.run("ClusterHits")) == {"ClusterHits"}
    (path,) = law.output.glob("ClusterHits/*/a_*_hits.parquet")
    hits, clusters = pq.read_table(path), pq.read_table(str(path).replace("_hits.", "_clusters."))
    event, x, y, energy, cluster = (hits[name].to_numpy() for name in ("event", "x", "y", "energy", "cluster"))
    for each in range(3):
        expected = DBSCAN(1, min_samples=5).fit_predict(np.column_stack([x, y])[event == each])
        np.testing.assert_array_equal(cluster[event == each], expected)
    assert clusters["energy"].to_numpy().sum() == pytest.approx(energy[cluster >= 0].sum())

    assert not tasks_done(law.run("ClusterHits"))
    write_hits(law.folder / "b.csv", 1)
    assert law.run("ClusterHits").count("400 hits") == 1
    write_hits(law.folder / "a.csv", 2)
    assert law.run("ClusterHits").count("400 hits") == 1


@pytest.mark.slow
def test_simulated_hits_rerun_only_with_their_own_settings(law):
    law.write("calorimeter: {simulation: {events: 3}}")
    arguments = "ClusterHits", "--algorithm", "cone", "--pileup", 0
    assert " 3 clusters" in law.run(*arguments)
    law.write("calorimeter: {simulation: {events: 3}, dbscan: {radius: 2}}")
    assert not tasks_done(law.run(*arguments))
    law.write("calorimeter: {simulation: {events: 3}, cone: {seed_energy: 100}}")
    assert " 0 clusters" in law.run(*arguments)


def test_pileup_study(law):
    law.write("calorimeter: {simulation: {events: 5, pileup: [0, 100]}}")
    log = law.run("PileupStudy")
    result = named_file(log, ".json")
    found = [(p["pileup"], p["algorithm"], len(p["width"]["values"])) for p in json.loads(result.read_text())["points"]]
    assert found == [(0, "dbscan", 5), (0, "cone", 5), (100, "dbscan", 5), (100, "cone", 5)]
    assert [path.read_bytes()[:4] for path in result.parent.glob("*.png")] == [b"\x89PNG"] * 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("calorimter: {}", "did you mean 'calorimeter'"),
        ("calorimeter: {dbscan: {min_points: 3, min_energy: 1}}", "calorimeter.dbscan: give either"),
        ("calorimeter: {files: absent.csv}", "calorimeter.files: no file matches"),
        ("calorimeter: {files: a.csv}", "a.csv: the file has no column 'x'"),
    ],
)
def test_mistakes_get_one_message(law, text, message):
    law.write(text)
    write_hits(law.folder / "a.csv", 0)
    assert message in law.fail("ClusterHits")
