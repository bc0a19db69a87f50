"""A frozen analysis keeps its networks and bins, and refuses what no longer fits them."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from analysis.binning import Bins, make_binning
from analysis.config.classifier import DNN
from analysis.config.frozen import Frozen
from analysis.errors import AnalysisError
from analysis.events.random_numbers import mix
from analysis.steps.freezing.feature_probe import SelectedPart, check_features, draw_probe
from tests.binning.toys import templates
from tests.tasks.law_runner import Law, named_file, tasks_done
from tests.tasks.studies import write_scores

FEATURES = ["mass", "pt"]


def selected(file="a", seed=0, chunks=1, first_id=0, **factors):
    rng = np.random.default_rng(seed)
    columns = {"mass": rng.normal(100, 20, 3000), "pt": np.where(rng.random(3000) < 0.2, np.nan, rng.pareto(3, 3000))}
    features = {f"feature:{name}": (each * factors.get(name, 1)).astype(np.float32) for name, each in columns.items()}
    table = pa.table(
        {"entry": np.arange(3000), "event_id": mix(np.arange(3000, dtype=np.uint64) + first_id), **features}
    )
    size = 3000 // chunks
    stored = [SimpleNamespace(load=lambda start=start: table.slice(start, size)) for start in range(0, 3000, size)]
    return [SelectedPart(file, i * size, (i + 1) * size, each) for i, each in enumerate(stored)]


def check(datasets, known=FEATURES, recalibrated=False):
    frozen = Frozen(folder="frozen", recalibrated=recalibrated)
    config = SimpleNamespace(frozen=frozen, classifier=DNN(), where=lambda *key: "frozen")
    return check_features(config, draw_probe({"top": selected()}, FEATURES), datasets, known)


def test_the_same_events_are_found_in_other_chunks_and_under_another_name():
    assert check({"renamed": selected(chunks=10)}, [*FEATURES, "new"]).same_events == 300


@pytest.mark.parametrize("seed", range(1, 6))
def test_new_files_pass_by_their_distributions(seed):
    assert check({"old/top": selected(), "new/top": selected("b", seed)}).by_distribution == ["new/top"]


def test_a_new_dataset_may_read_the_same_files_with_other_options():
    assert check({"top": selected(), "other": selected(mass=2)}).same_events == 300


def test_a_recalibration_passes_only_if_it_is_declared():
    with pytest.raises(AnalysisError, match="other values of 'mass' than"):
        check({"top": selected(mass=1.002)})
    assert check({"top": selected(mass=1.02)}, recalibrated=True).by_distribution == ["top"]


@pytest.mark.parametrize(
    ("datasets", "options", "message"),
    [
        ({"top": selected()}, {"known": ["mass", "pT"]}, "takes 'pt', which .* did you mean 'pT'"),
        ({"top": selected(first_id=7)}, {"recalibrated": True}, "other numbers"),
        ({"top": selected("b", 1, pt=1000)}, {}, "distribution of 'pt' is far"),
        ({"top": selected(mass=1000)}, {"recalibrated": True}, "distribution of 'mass' is far"),
    ],
)
def test_features_that_no_longer_match_are_refused(datasets, options, message):
    with pytest.raises(AnalysisError, match=message):
        check(datasets, **options)


def test_the_variance_model_follows_its_processes(tmp_path):
    events = write_scores(tmp_path / "scores.parquet")
    scores, process = events[list("sab")].to_numpy(), events["process"].map("SAB".index).to_numpy()
    weight = events["weight"].to_numpy() * np.where(process == 2, np.random.default_rng(0).lognormal(0, 1, 6000), 1)
    bins = make_binning("kmeans", k=20).fit(scores, process, weight).bins_
    yields, variances = templates(bins.predict(scores), process, weight)
    expected = bins.mc_variances(yields, variances, 0)
    assert not np.allclose(expected, variances, rtol=0.01)

    def moved(rows):
        return np.array([rows[2], np.zeros_like(rows[0]), rows[0], rows[1]])

    model = bins.variance_model.renumbered([2, None, 0, 1])
    renumbered = Bins.from_dict(bins.to_dict() | {"variance_model": model.to_dict()})
    np.testing.assert_allclose(renumbered.mc_variances(moved(yields), moved(variances), 2), moved(expected))


def study(**changes):
    rows = {"files": "scores.parquet", "weight": "weight"}
    config = {
        "processes": {"S": {"signal": True}, "A": {"norm_uncertainty": 0.1}, "B": {"norm_uncertainty": 0.2}},
        "selection": {"features": {"x": "s", "y": "a"}},
        "classifier": {"folds": 2, "layers": [8], "epochs": 3},
        "datasets": {"all": rows | {"process_column": "process"}, "data": {"files": "data.parquet", "data": True}},
    }
    return yaml.safe_dump(config | changes, sort_keys=False)


@pytest.fixture(scope="module")
def approved(tmp_path_factory):
    law = Law(tmp_path_factory.mktemp("approved"))
    events = write_scores(law.folder / "scores.parquet")
    data = events[events["process"] != "S"][::2].drop(columns=["process", "weight"])
    pq.write_table(pa.Table.from_pandas(data), law.folder / "data.parquet")
    law.write(study())
    assert "frozen: frozen" in law.run("Freeze", "--method", "fisher", "--k", 10)
    assert not (law.output / "runs").exists()  # or `clusterbin clean` would remove the folder's files
    law.limit = law.result("ComputeLimit", "--method", "fisher", "--k", 10, "--unblind")
    return law


@pytest.fixture
def checkout(approved, tmp_path):
    """What git would give a colleague: no outputs."""
    shutil.copytree(approved.folder, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("output"))
    return Law(tmp_path)


@pytest.mark.slow
def test_a_frozen_analysis_only_fills_and_fits(approved, checkout):
    checkout.write(study(frozen="frozen"))
    log = checkout.run("ComputeLimit", "--unblind")
    assert not tasks_done(log) & {"TrainDNN", "SampleEvents", "SampleScores"}
    limit = json.loads(named_file(log, ".json").read_text())
    assert (limit["observed"], limit["expected"]) == (approved.limit["observed"], approved.limit["expected"])

    without_toys = "ComputeLimit", "--unblind", "--calculator", "asymptotic"
    limit = checkout.result(*without_toys)

    # The same likelihood, but for a signal that is 0.7% larger, with its processes in another order.
    config = yaml.safe_load(study())
    config["datasets"]["all"]["weight"] = "weight * where(process == 'S', 1.007, 1)"
    processes = dict(reversed(config["processes"].items()))
    checkout.write(study(frozen="frozen", processes=processes, datasets=config["datasets"]))
    scaled = checkout.result(*without_toys)
    assert scaled["observed"] == pytest.approx(limit["observed"] / 1.007, rel=2e-4)


@pytest.mark.slow
def test_a_frozen_report_studies_no_other_binning(checkout):
    checkout.write(study(frozen="frozen"))
    log = checkout.run("Report")
    assert not tasks_done(log) & {"TrainDNN", "KScan", "BiasTestSplit"}
    assert "The classifier and the bins are frozen." in named_file(log, "report.html").read_text()


@pytest.mark.slow
def test_what_does_not_fit_a_frozen_analysis_is_refused(checkout):
    checkout.write(study(frozen="frozen", selection={"features": {"x": "s", "y": "b"}}))
    assert "other values of 'y'" in checkout.fail("ComputeLimit")
    checkout.write(study(frozen="frozen", selection={"features": {"x": "s", "y": "a"}, "cuts": "event < 150"}))
    assert "too small for" in checkout.fail("ComputeLimit")
    assert "frozen as fisher with k = 10" in checkout.fail("ComputeLimit", "--k", 11)
    checkout.write(study(frozen="frozen", classifier={"epochs": 4}))
    assert "classifier.epochs: the frozen classifier has 3" in checkout.fail("ComputeLimit")
    checkout.write(study(frozen="frozen"))
    (checkout.folder / "frozen/bins.json").write_text("{}")
    assert "bins.json has changed" in checkout.fail("ComputeLimit")
    checkout.write(study())
    assert "never overwritten" in checkout.fail("Freeze")
