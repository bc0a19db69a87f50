"""Two signal strengths in one fit."""

import json
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyhf
import pytest
import yaml
from scipy.special import softmax

from analysis.config import load_config
from analysis.errors import AnalysisError
from analysis.plots.strengths import strength_contours
from analysis.plots.style import Style, render
from analysis.records.strengths import StrengthsRecord
from analysis.steps.likelihood.blinding import visible_bins
from analysis.steps.likelihood.histograms import Histograms
from tests.tasks.law_runner import Law, named_file

YIELDS = {"W": 400, "Z": 250, "top": 6000, "jets": 5000}
TRUTH = {"W": 1.6, "Z": 0.4, "top": 1.2, "jets": 1.0}
CENTRES = np.array([[1.5, 0.5, 0], [1.5, -0.5, 0], [0, 0, 0.6], [0, 0, -0.6]])


def draw(rng, counts):
    """Events with the scores of an ideal classifier."""
    process = np.repeat(np.arange(4), counts)
    features = CENTRES[process] + rng.normal(size=(len(process), 3))
    return process, softmax(features @ CENTRES.T - (CENTRES**2).sum(axis=1) / 2, axis=1).astype(np.float32)


def study(**changes):
    config = {
        "processes": {
            "W": {"signal": True},
            "Z": {"signal": True},
            "top": {"floating": True},
            "jets": {"norm_uncertainty": 0.1},
        },
        "strengths": ["W", "Z"],
        "binning": {"method": "fisher", "k": 20},
        "classifier": {"scores": list(YIELDS)},
        "datasets": {
            "all": {"files": "simulation.parquet", "process_column": "process", "weight": "weight"},
            "data": {"files": "data.parquet", "data": True},
        },
    }
    return yaml.safe_dump(config | changes, sort_keys=False)


@pytest.mark.parametrize(
    ("strengths", "message"),
    [
        (["W"], "give 2 to 20"),
        (["W", "top"], "unknown signal process 'top'"),
        ({"a": ["W", "Z"], "b": "Z"}, "'Z' already has a strength"),
        ({"mu": "W", "b": "Z"}, "its own parameters"),
        ({"a": "W", "b": []}, "name the processes"),
    ],
)
def test_mistakes(tmp_path, strengths, message):
    (tmp_path / "analysis.yaml").write_text(study(strengths=strengths))
    with pytest.raises(AnalysisError, match=message):
        load_config(tmp_path / "analysis.yaml")


def test_a_small_signal_with_a_strength_of_its_own_is_blinded_too():
    sums = Histograms(np.array([[10, 0, 0], [0, 0.1, 0], [100, 100, 100.0]]), np.ones((3, 3)), np.zeros(3))
    is_signal = np.array([True, True, False])
    assert visible_bins([sums], is_signal)[0].tolist() == [False, True, True]
    assert visible_bins([sums], is_signal, strengths=[[0], [1]])[0].tolist() == [False, False, True]


def write_study(law, rng, simulated=20_000):
    process, scores = draw(rng, [simulated] * 4)
    labels = {
        "process": np.array(list(YIELDS))[process],
        "weight": np.array(list(YIELDS.values()))[process] / simulated,
    }
    columns = {"event": np.arange(len(process)), **dict(zip(YIELDS, scores.T, strict=True))}
    pq.write_table(pa.table(columns | labels), law.folder / "simulation.parquet")
    _, scores = draw(rng, rng.poisson([YIELDS[name] * TRUTH[name] for name in YIELDS]))
    pq.write_table(pa.table(dict(zip(YIELDS, scores.T, strict=True))), law.folder / "data.parquet")
    law.write(study())


@pytest.mark.slow
def test_the_report_holds_the_strengths(tmp_path):
    law = Law(tmp_path)
    write_study(law, np.random.default_rng(0), simulated=4_000)
    page = named_file(law.run("Report", "--k", 5), "report.html")
    assert "correlation with mu_Z" in page.read_text()
    assert page.with_name("strengths_0.pdf").exists()


@pytest.mark.slow
def test_two_known_strengths_come_back(tmp_path):
    law = Law(tmp_path)
    write_study(law, np.random.default_rng(0))
    fit = StrengthsRecord.load(named_file(law.run("FitStrengths", "--unblind"), ".json"))
    assert [each.name for each in fit.strengths] == ["mu_W", "mu_Z"]
    for each, truth in zip(fit.strengths, (TRUTH["W"], TRUTH["Z"]), strict=True):
        error = (each.high - each.low) / 2
        assert error < 0.4 and abs(each.value - truth) < 3 * error
    (pair,) = fit.pairs
    assert fit.correlation[0][1] == pytest.approx(pair.correlation, abs=1e-3) and pair.correlation < -0.3
    assert render(strength_contours(pair, Style()))["png"]

    workspace = pyhf.Workspace(json.loads(next(law.output.rglob("strengths_workspace.json")).read_text()))
    model, data = workspace.model(), workspace.data(workspace.model())

    def twice_nll(**held):
        start, fixed = model.config.suggested_init(), model.config.suggested_fixed()
        for name, value in held.items():
            start[model.config.par_slice(name).start], fixed[model.config.par_slice(name).start] = value, True
        return pyhf.infer.mle.fit(data, model, start, fixed_params=fixed, return_fitted_val=True, tolerance=1e-9)[1]

    best = twice_nll()
    for each in fit.strengths:
        assert [twice_nll(**{each.name: end}) - best for end in (each.low, each.high)] == pytest.approx(
            [1, 1], abs=0.02
        )
    for i, j in combinations((10, 18, 22), 2):
        assert twice_nll(mu_W=pair.x[i], mu_Z=pair.y[j]) - best == pytest.approx(pair.q[i][j], abs=0.02)

    blind = law.result("FitStrengths")
    assert blind["blind"] and [each["value"] for each in blind["strengths"]] == pytest.approx([1, 1], abs=2e-3)
